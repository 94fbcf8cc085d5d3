"""The picture of a run: how full the stacks were, and how many matches waited."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SAMPLES = 2000


class History:
    def __init__(self, events: int) -> None:
        self._stride, self._due = max(events // _SAMPLES, 1), 0
        self._samples = [(0, 0, 0)]

    def note(self, events_taken: int, sizes: Iterable[tuple[int, int]]) -> None:
        """`sizes` has each query's instances and held matches. It is read only now and then."""
        if events_taken >= self._due:
            instances, held = map(sum, zip(*sizes, strict=True))
            self._samples.append((events_taken, instances, held))
            self._due = events_taken + self._stride

    def draw(self, figure: "Figure") -> None:
        from matplotlib.ticker import MaxNLocator

        taken, instances, held = zip(*self._samples, strict=True)
        series = {"instances in the stacks": instances}
        series |= {"matches held for late events": held} if any(held) else {}
        panels = figure.subplots(len(series), sharex=True, squeeze=False)[:, 0]
        for axes, (name, counts) in zip(panels, series.items(), strict=True):
            axes.plot(taken, counts, color="#0072B2", linewidth=1)
            axes.set_ylabel(name)
            axes.set_ylim(bottom=0)
            axes.grid(color="#DDDDDD")
            axes.spines[["top", "right"]].set_visible(False)
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_locator(MaxNLocator(integer=True))
                axis.set_major_formatter("{x:,.0f}")
        panels[0].set_title("The state of ais (simulated)", loc="left")
        panels[-1].set_xlabel("events arrived")
