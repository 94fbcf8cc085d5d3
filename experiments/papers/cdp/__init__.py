"""The claims of the CDP paper. Pairs of figures are for `each` and for `last`."""

from collections.abc import Iterator
from typing import Any

from experiments.papers.findings import Finding, Table, Tables, judged, listed, near, span

_TIME = "steady_time_per_event_s"
_POLICIES = ("each", "last")
_SLOW = "cdp, slow CPU"


def findings(tables: Tables) -> Iterator[Finding]:
    yield from _base(tables["figure-08"])
    yield from _windows(tables["figure-10"])
    yield from _one_rule(tables["figure-09"], tables["figure-11"], tables["figure-12"])
    yield from _many_rules(tables["figures-13-14"], tables["figure-15"])
    gains = [_gpu_gain(tables["figure-16"], share=share) for share in (0.001, 1)]
    verdict = judged(min(gains) > 1, gains[0] > gains[1])
    yield Finding("16: the GPU leads, by less the more is accepted", listed(gains), verdict)


def _time(table: Table, who: str, **settings: Any) -> float:
    """`who` is an engine at the default costs, or the slow CPU."""
    runs = table.where(label=_SLOW) if who == _SLOW else table.where(engine=who, label=None)
    return runs.mean(_TIME, **settings)


def _gpu_gain(table: Table, cpu: str = "cdp", **settings: Any) -> float:
    return _time(table, cpu, **settings) / _time(table, "cdp-gpu", **settings)


def _lead(claim: str, table: Table, papers: float, **settings: Any) -> Finding:
    fast, slow = (
        [_gpu_gain(table, cpu, policy=policy, **settings) for policy in _POLICIES]
        for cpu in ("cdp", _SLOW)
    )
    verdict = judged(max(fast + slow) > 1, all(near(gain, papers) for gain in fast))
    return Finding(claim, f"{listed(fast)}; slow CPU {listed(slow)}", verdict)


def _base(table: Table) -> Iterator[Finding]:
    gains = [_time(table, "aip", policy=x) / _time(table, "cdp", policy=x) for x in _POLICIES]
    yield Finding(
        "8: CDP is ahead of AIP", listed(gains), judged(max(gains) > 1.05, min(gains) > 1.05)
    )
    yield _lead("8: the GPU is far ahead of the CPU", table, 27)


def _windows(table: Table) -> Iterator[Finding]:
    floors = [1e6 * _time(table, "cdp-gpu", window=window) for window in (1000, 4000)]
    verdict = judged(near(floors[1], floors[0]), near(floors[0], 17))
    yield Finding("10: the GPU has a fixed cost", listed(floors, " us"), verdict)
    windows = sorted(set(table.values("parameters.window")))
    fast, slow = (
        next((w for w in windows if _gpu_gain(table, cpu, window=w) > 1), float("inf"))
        for cpu in ("cdp", _SLOW)
    )
    verdict = judged(windows[0] < fast <= windows[-1], fast <= 4000)
    yield Finding("10: it wins from some window on", f"{fast:,}; slow CPU {slow:,}", verdict)
    yield _lead("10: its lead grows to window 250,000", table, 35, window=250_000)


def _one_rule(lengths: Table, values: Table, aggregates: Table) -> Iterator[Finding]:
    def change(table: Table, name: str, ends: tuple[int, int], **fixed: Any) -> list[float]:
        """For AIP, CDP and the GPU: the time at the second end, over that at the first."""
        first, last = ({name: end} | fixed for end in ends)
        engines = ("aip", "cdp", "cdp-gpu")
        return [_time(table, each, **last) / _time(table, each, **first) for each in engines]

    ratios = change(lengths, "states", (2, 5))
    yield Finding("9: longer sequences take less time", listed(ratios), judged(max(ratios) < 1))
    ratios = change(values, "values", (10_000, 100_000), policy="each")
    verdict = judged(max(ratios) < 1, ratios[2] == min(ratios))
    yield Finding("11: with each, more values help, most of all the GPU", listed(ratios), verdict)
    ratios = change(values, "values", (10_000, 100_000), policy="last")
    verdict = judged(ratios[2] < 1, all(near(ratio, 1) for ratio in ratios[:2]))
    yield Finding("11: with last, they help only the GPU", listed(ratios), verdict)
    ratios = change(aggregates, "aggregates", (0, 3))
    verdict = judged(1 < min(ratios) <= max(ratios) < 3, max(ratios) < 1.5)
    yield Finding("12: aggregates cost little", listed(ratios), verdict)


def _many_rules(tenths: Table, hundredths: Table) -> Iterator[Finding]:
    gains = tenths.where(label=None).over(_TIME, cores=6).where(cores=1).values(_TIME)
    verdict = judged(min(gains) > 1, near(max(gains), 2.5))
    yield Finding("13: six threads gain on many rules", span(gains), verdict)
    ratios = [
        _time(tenths, who, rules=200, cores=6) / _time(tenths, who, rules=50, cores=6)
        for who in ("aip", "cdp", "cdp-gpu")
    ]
    verdict = judged(min(ratios) > 1, all(near(ratio, 4) for ratio in ratios))
    yield Finding("14a: time is linear in the rules", listed(ratios), verdict)
    ten, twenty = (_time(tenths, "cdp-gpu", rules=count) / count for count in (10, 20))
    slow = [_gpu_gain(tenths, _SLOW, rules=count, cores=6) for count in (10, 20)]
    ours = f"{twenty / ten:.1f}x the time for each rule; over the slow CPU {listed(slow)}"
    yield Finding(
        "14b: the GPU's lead drops past ten rules", ours, judged(twenty > 1.2 * ten, min(slow) > 1)
    )
    leads = [1 / _gpu_gain(hundredths, rules=count) for count in (20, 50, 250)]
    verdict = judged(min(leads[1:]) > 1, leads[0] < 1)
    yield Finding("15: the CPU wins on many simple rules", listed(leads), verdict)
