"""A picture of what each core did, step by step."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from cepsim.properties.race import Parting
from cepsim.results.files import replacing
from cepsim.sim.machine import Step

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
_STYLES = {
    "work": ("#0072B2", "W"),
    "send": ("#E69F00", "S"),
    "receive": ("#009E73", "R"),
    "acquire": ("#D55E00", "L"),
    "release": ("#CC79A7", "U"),
    "sleep": ("#999999", "Z"),
}
_MOST_STEPS = 90


def draw_timeline(
    failing: list[Step], passing: list[Step], parted: Parting | None, path: Path
) -> None:
    """Steps are evenly spaced, since stalls would crush everything else on a time axis."""
    runs = {"Failing run": failing} | ({"Passing run": passing} if parted else {})
    cores = sorted(
        {step.core for step in failing + passing}, key=lambda name: (_rank(name), len(name), name)
    )
    longest = max(map(len, runs.values()))
    centre = parted.place if parted else longest
    start = max(0, min(centre - _MOST_STEPS // 2, longest - _MOST_STEPS))
    stop = min(longest, start + _MOST_STEPS)
    size = max(7, 2 + 0.15 * (stop - start)), 1.1 + len(runs) * (0.6 + 0.32 * len(cores))
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(len(runs), sharex=True, squeeze=False)[:, 0]
    for axes, (title, steps) in zip(panels, runs.items(), strict=True):
        _draw_run(axes, steps[start:stop], start, cores)
        axes.set_title(title, loc="left")
        axes.set_xlim(start + 0.4, stop + 0.6)
        if parted:
            axes.axvline(parted.place + 0.5, color="black", linestyle="--")
    shown = f"; {start + 1} to {stop} of {longest} shown" * (stop - start < longest)
    panels[-1].set_xlabel(
        f"step, in the order taken{shown}{'; the runs part at the dashed line' * bool(parted)}"
    )
    used = {step.action.split()[0] for step in failing + passing}
    keys = [
        Patch(color=colour, label=f"{letter}: {kind}")
        for kind, (colour, letter) in _STYLES.items()
        if kind in used
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(_STYLES), frameon=False)
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=110)


def _rank(core: str) -> int:
    return 1 if core.startswith("worker") else 2 if core == "merger" else 0


def _draw_run(axes: Axes, steps: list[Step], start: int, cores: list[str]) -> None:
    for number, step in enumerate(steps, start + 1):
        (colour, letter), lane = _STYLES[step.action.split()[0]], cores.index(step.core)
        axes.barh(lane, 0.9, 0.7, number - 0.45, color=colour, zorder=2)
        axes.text(
            number, lane, letter, ha="center", va="center", color="white", size=7, weight="bold"
        )
    axes.set_yticks(range(len(cores)), cores, parse_math=False)
    axes.set_ylim(len(cores) - 0.5, -0.5)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(axis="y", color="#DDDDDD")
    axes.spines[["top", "right"]].set_visible(False)
