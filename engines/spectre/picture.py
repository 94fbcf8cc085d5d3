"""A picture of the dependency trees at one moment, in the manner of the paper's Figure 3."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cepsim.engines.spectre import memory as m
from cepsim.engines.spectre.operator import Operator
from cepsim.errors import CepsimError
from cepsim.events.table import EventTable
from cepsim.query.plan import HOPPING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_DEPTH, _MOST_LEAVES, _MOST_QUERIES = 12, 16, 4
# Okabe and Ito's colours, which readers with colour blindness can tell apart.
_STATES = {"running": "#56B4E9", "waiting": "#FFFFFF", "done": "#F0E442"}
_EDGES: dict[int, tuple[str, Any, str]] = {
    m.COMPLETED: ("#009E73", "-", "completes"),
    m.ABANDONED: ("#D55E00", "--", "is abandoned"),
}
_OUTCOMES = {m.COMPLETED: "completed", m.ABANDONED: "abandoned", m.NO_GROUP: "no group"}


@dataclass
class Snapshot:
    query: str
    repairs: bool
    time_ns: int = 0
    versions: np.ndarray = field(default_factory=lambda: np.zeros(0, m.VERSION))
    names: list[int] = field(default_factory=list)  # of each version's window, as in the output
    progress: list[float] = field(default_factory=list)


class Camera:
    """Keeps the first moment, from the chosen one on, at which some version is speculative.

    Until then it has the first such moment of all, in case no other comes.
    """

    def __init__(self, operator: Operator, events: EventTable, share: float) -> None:
        self._operator, self._ids = operator, events.ids
        self._due = share * len(operator.windows)
        self.snapshot = Snapshot(operator.plan.name, operator.shared.policy.repairs)

    def look(self, now_ns: int) -> None:
        operator, counters = self._operator, self._operator.counters
        snapshot, is_due = self.snapshot, counters[m.OLDEST] >= self._due
        if not counters[m.SPECULATIVE] or (len(snapshot.versions) and not is_due):
            return
        versions, hands = operator.shared.forest.versions, operator.hands
        if versions["is_gone"][hands[hands >= 0]].any():
            return  # just after a drop, the instances are about to move
        self._due = np.inf if is_due else self._due
        snapshot.time_ns, snapshot.versions = now_ns, versions.copy()
        numbers = snapshot.versions["window"]
        names, windows = operator.stream.windows["name"][numbers], operator.windows[numbers]
        is_hopping = operator.plan.windowing.kind == HOPPING
        snapshot.names = (names if is_hopping else self._ids[names]).tolist()
        read = snapshot.versions["cursor"] - windows["origin"]
        snapshot.progress = (read / (windows["stop"] - windows["origin"])).tolist()


class _Place(NamedTuple):
    depth: int
    height: int


def draw_trees(figure: "Figure", snapshots: list[Snapshot]) -> None:
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    taken = [each for each in snapshots if len(each.versions)][:_MOST_QUERIES]
    if not taken:
        raise CepsimError(
            "There is no dependency tree to draw: no window version was ever speculative. That "
            "takes a query that consumes, windows that overlap, and two cores or more."
        )
    for axes, snapshot in zip(figure.subplots(len(taken), squeeze=False)[:, 0], taken, strict=True):
        _draw(axes, snapshot)
    keys: list[Patch | Line2D] = [
        Patch(facecolor=colour, edgecolor="black", label=state) for state, colour in _STATES.items()
    ]
    if not taken[0].repairs:
        keys += [
            Line2D([], [], color=colour, linestyle=style, label=f"assumes that the group {verb}")
            for colour, style, verb in _EDGES.values()
        ]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)


def _lay_out(versions: np.ndarray) -> dict[int, _Place]:
    """Depth first, a line for each leaf. Trees with dependent versions come first."""
    roots = np.flatnonzero(~versions["is_gone"] & (versions["parent"] < 0)).tolist()
    roots.sort(key=lambda root: (versions[root].children.max() < 0, versions[root].window))
    places, pending, height = {}, [(root, 0) for root in reversed(roots)], 0
    while pending and height < _MOST_LEAVES:
        index, depth = pending.pop()
        places[index] = _Place(depth, height)
        children = [
            x for x in versions[index].children.tolist() if x >= 0 and depth + 1 < _MOST_DEPTH
        ]
        pending += [(child, depth + 1) for child in children]
        height += not children
    return places


def _draw(axes: "Axes", snapshot: Snapshot) -> None:
    versions, places = snapshot.versions, _lay_out(snapshot.versions)
    deepest = max(place.depth for place in places.values())
    size = 9 if deepest < 8 and len(places) < 20 else 6.5
    for index, (depth, height) in places.items():
        version = versions[index]
        if version.parent >= 0:
            colour, style, _ = ("black", "-", "") if snapshot.repairs else _EDGES[version.edge]
            across = [depth - 1, depth - 1, depth]
            down = [places[version.parent].height, height, height]
            axes.plot(across, down, color=colour, linestyle=style)
        state = "running" if version.holder >= 0 else "done" if version.is_done else "waiting"
        group = _OUTCOMES.get(version.outcome, f"p = {version.probability:.2f}")
        label = f"{snapshot.names[index]}: {snapshot.progress[index]:.0%}\n{group}"
        box = {"boxstyle": "round", "facecolor": _STATES[state]}
        axes.text(depth, height, label, ha="center", va="center", size=size, bbox=box)
    live = int(np.count_nonzero(~versions["is_gone"]))
    axes.set_title(
        f"{snapshot.query} at {snapshot.time_ns / 1e6:,.3f} ms (simulated): {len(places)} of "
        f"{live} versions, each with its window, the share read, and its group",
        loc="left",
        size=10,
    )
    axes.set_xlim(-0.6, max(deepest, 4) + 0.6)
    axes.set_ylim(max(place.height for place in places.values()) + 0.6, -0.6)
    axes.set_axis_off()
