"""`calibrate`: measure what work costs on this host."""

import platform
from collections.abc import Callable
from pathlib import Path

from cepsim.calibration.operations import operation_costs
from cepsim.calibration.overheads import thread_overheads
from cepsim.host import host_processors
from cepsim.options import whole_number
from cepsim.results.files import check_destination, replacing
from cepsim.sim.profile import CostProfile
from cepsim.sim.settings import Costs

_LEAST_NS = 0.01


def calibrate(
    output: str | Path | None = None,
    name: str | None = None,
    events: int = 1_000_000,
    repeats: int = 5,
    progress: Callable[[float], None] = lambda share: None,
) -> CostProfile:
    """Measure a cost profile, and write it to a .toml file if one is named.

    Each workload runs `repeats` times on real threads, with `events` events.
    """
    events, repeats = whole_number(events, "events", 10**7), whole_number(repeats, "repeats", 100)
    path = None if output is None else check_destination(Path(output), (".toml",))
    costs = {f"{kind}_ns": _rounded(ns) for kind, ns in operation_costs(10 * repeats).items()}
    threads = thread_overheads(Costs.picked_from(costs), events, repeats, progress)
    tables = {
        engine: {
            table: {f"{kind}_ns": _rounded(ns) for kind, ns in prices.items() if ns >= _LEAST_NS}
            for table, prices in own.items()
        }
        for engine, own in threads.items()
    }
    profile = CostProfile.picked_from(
        {"version": 1, "name": name or _hardware(), "costs": costs, "threads": tables}
    )
    if path:
        with replacing(path) as file:
            file.write(profile.as_toml().encode())
    return profile


def _rounded(nanoseconds: float) -> float:
    """Never to nothing: an engine should not get work for free because a clock missed it."""
    return max(float(f"{nanoseconds:.3g}"), _LEAST_NS)


def _hardware() -> str:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    processor = next(models, platform.machine())
    return f"{processor}, {len(host_processors())} cores, Python {platform.python_version()}"
