"""The picture of a disorder profile."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

if TYPE_CHECKING:
    from cepsim.disorder_profile import DisorderProfile, SlackRow

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
_BLUE, _RED, _GREY = "#0072B2", "#D55E00", "#555555"
_MARKERS = "os^DvP*X"
_UNITS = ((2 * 86_400, 86_400, "days"), (7200, 3600, "hours"), (120, 60, "min"), (2, 1, "s"))
_MOST_LABELS = 14


def draw_profile(profile: "DisorderProfile", figure: Figure) -> None:
    queries = {
        name: [row for row in profile.rows if row.query == name] for name in profile.true_matches
    }
    rows = next(iter(queries.values()), profile.rows)
    figure.set_size_inches((11, 7.5) if queries else (13, 4.2))
    panels = list(figure.subplots(*((2, 2) if queries else (1, 3))).flat)
    _draw_lateness(panels[0], profile)
    _draw_dropped(panels[1], profile, rows)
    if queries:
        _draw_matches(panels[2], profile, queries)
    _draw_latency(panels[-1], profile, rows, queries)
    for axes in panels[1:]:
        _label_slacks(axes, rows)
    for axes in panels:
        axes.grid(color="#DDDDDD")
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(
        f"{profile.out_of_order / max(profile.events, 1):.1%} of {profile.events:,} events arrive "
        f"out of order. The smallest K that loses nothing is {profile.lossless_slack}."
    )


def _unit(profile: "DisorderProfile", longest: float) -> tuple[float, str]:
    if not profile.in_seconds:
        return 1, "units of ts"
    return next(((size, name) for least, size, name in _UNITS if longest >= least), (1e-3, "ms"))


def _draw_lateness(axes: Axes, profile: "DisorderProfile") -> None:
    size, unit = _unit(profile, profile.behind.max(initial=0))
    axes.set_title("Lateness of out-of-order events", loc="left")
    axes.set_xlabel(f"behind the clock ({unit})")
    axes.set_ylabel("events")
    if len(profile.behind):
        bins = min(60, len(np.unique(profile.behind[:10_000])) + 1)
        span = 0, profile.behind.max() / size
        axes.hist(profile.behind / size, bins, range=span, log=True, color=_BLUE)
        axes.set_ylim(0.7, max(axes.get_ylim()[1], 10))
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.yaxis.set_minor_formatter("")


def _draw_dropped(axes: Axes, profile: "DisorderProfile", rows: Sequence["SlackRow"]) -> None:
    shares = [100 * row.dropped / max(profile.events, 1) for row in rows]
    axes.plot(shares, marker="o", color=_BLUE, clip_on=False)
    axes.set_title("Events dropped", loc="left")
    axes.set_ylabel("% of all events")


def _draw_matches(
    axes: Axes, profile: "DisorderProfile", queries: dict[str, list["SlackRow"]]
) -> None:
    """As shares of the true matches, unless a query has none."""
    as_shares = all(profile.true_matches.values())
    for number, (name, rows) in enumerate(queries.items()):
        scale = 100 / profile.true_matches[name] if as_shares else 1
        style = {"marker": _MARKERS[number % len(_MARKERS)], "clip_on": False}
        for what, counts, colour in (
            ("true matches lost", [row.lost or 0 for row in rows], _BLUE),
            ("false matches gained", [row.gained or 0 for row in rows], _RED),
        ):
            axes.plot(np.array(counts) * scale, color=colour, label=f"{name}: {what}", **style)  # type: ignore[arg-type]
    axes.set_title("Matches", loc="left")
    axes.set_ylabel("% of the true matches" if as_shares else "matches")
    axes.set_ylim(top=axes.get_ylim()[1] * (1 + 0.2 * len(queries)))  # room for the legend
    axes.legend(frameon=False, loc="upper right")


def _draw_latency(
    axes: Axes,
    profile: "DisorderProfile",
    rows: Sequence["SlackRow"],
    queries: dict[str, list["SlackRow"]],
) -> None:
    size, unit = _unit(profile, max(row.event_wait_p99 for row in rows))
    medians, p99s = np.array([(row.event_wait_median, row.event_wait_p99) for row in rows]).T / size
    axes.plot(p99s, color=_GREY, linestyle=":", label="an event, p99")
    axes.plot(medians, color=_GREY, label="an event, median")
    for number, (name, own) in enumerate(queries.items()):
        waits = np.array([row.match_wait_median for row in own], float) / size
        marker = _MARKERS[number % len(_MARKERS)]
        axes.plot(waits, color=_BLUE, marker=marker, label=f"a match of {name}, median")
    axes.set_title("Latency that a K-slack buffer adds", loc="left")
    axes.set_ylabel(unit)
    axes.legend(frameon=False)


def _label_slacks(axes: Axes, rows: Sequence["SlackRow"]) -> None:
    places = range(0, len(rows), -(-len(rows) // _MOST_LABELS))
    labels = [rows[place].slack for place in places]
    axes.set_xticks(places, labels, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_xlabel("K (not to scale)")
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
