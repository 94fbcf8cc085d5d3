"""The report's kinds of figure. A mark is a mean over seeds, and whiskers span the seeds."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from itertools import chain, pairwise
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D
from matplotlib.ticker import (
    AutoLocator,
    EngFormatter,
    FuncFormatter,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    NullLocator,
    PercentFormatter,
)

from cepsim.events.kinds import Floats
from cepsim.report.plots import Guide
from cepsim.report.rows import (
    LATENCY_LEVELS,
    MEASURES,
    SEEDS,
    Row,
    is_number,
    is_setting,
    is_worker,
    reworded,
)
from cepsim.report.rows import setting_names as settings_of
from cepsim.report.series import WHO, grouped, shown

# Okabe and Ito's colours, without the yellow, which is lost on white. Markers tell lines apart too.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^DvPX<>p*h"
_DASHES = ("-", "--", "-.")
_GREY, _NAMELESS = "#666666", "#708090"
_WIDTH = 8.5
_WIDE_RANGE = 30  # values that span this ratio get a logarithmic axis
_MOST_TICKS = 12
_SUFFIXES = {
    "_s": "s",
    "_ns": "ns",
    "_us": "µs",
    "_bytes": "bytes",
    "_mb": "MB",
    "_eps": "events/s",
}

Lines = Mapping[str, Sequence[Row]]
LOW, HIGH = "low whisker", "high whisker"  # cells of a row that has its own


class Styles:
    """A line keeps its look in every figure."""

    def __init__(self, joins_marks: bool = True) -> None:
        self._dashes = _DASHES if joins_marks else ("",)
        self._numbers: dict[str, int] = {}
        self._likened: dict[str, str] = {}

    def liken(self, name: str, to: str) -> None:
        self.of(to)
        self._likened[name] = to

    def of(self, name: str) -> dict[str, Any]:
        if not name:
            return {"color": _NAMELESS, "marker": "o", "linestyle": self._dashes[0]}
        number = self._numbers.setdefault(self._likened.get(name, name), len(self._numbers))
        return {
            "color": _COLOURS[number % len(_COLOURS)],
            "marker": _MARKERS[number % len(_MARKERS)],
            "linestyle": self._dashes[number // len(_COLOURS) % len(self._dashes)],
        }


class Scale(NamedTuple):
    column: str
    label: str = ""
    is_log: bool | None = None


class Panel(NamedTuple):
    """One chart of lines or bars."""

    title: str
    lines: Lines
    x: Scale
    y: Scale
    ideal_from: int | None = None  # with it, y is a speed-up over that many cores
    guides: Sequence[Guide] = ()
    bars: bool = False
    joins_marks: bool = True


def axis_label(column: str) -> str:
    if column in MEASURES:
        words, unit, _ = MEASURES[column]
        return f"{words} ({unit})" if unit else words
    name = "worker cores" if column == "cores" else column.partition(".")[2] or column
    name = column if column.startswith(("generator.", "disorder.", "work.")) else name
    if name.endswith("_gbit_s"):
        return f"{name.removesuffix('_gbit_s')} (Gbit/s)"
    suffix = next((suffix for suffix in _SUFFIXES if name.endswith(suffix)), "")
    return f"{name.removesuffix(suffix)} ({_SUFFIXES[suffix]})" if suffix else name


def _frame(figure: Figure, title: str, height: float) -> Axes:
    figure.set_size_inches(_WIDTH, height)
    figure.set_dpi(150)
    axes = figure.subplots()
    dress(axes, textwrap.fill(title, 70), 11)
    return axes


def dress(axes: Axes, title: str, size: float) -> None:
    axes.set_title(title, loc="left", fontsize=size)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e6e6", linewidth=0.6)
    axes.set_axisbelow(True)


def _wrapped(name: str, width: int = 32) -> str:
    return textwrap.fill(name, width, break_long_words=False, break_on_hyphens=False)


def add_legend(
    figure: FigureBase, keys: Mapping[str, Any], width: int = 32, size: float = 9
) -> None:
    """Given by hand, since Matplotlib would hide a name that starts with an underscore."""
    if any(keys):
        figure.legend(
            list(keys.values()), [_wrapped(name, width) for name in keys],
            loc="outside right center", frameon=False, fontsize=size, handlelength=3,
        )  # fmt: skip


def _numbers_on(axis: Axis, values: Sequence[float], is_log: bool | None) -> bool:
    """Picks the scale and the ticks. Returns whether it is logarithmic."""
    positive = [value for value in values if value > 0]
    is_wide = bool(positive) and max(positive) >= _WIDE_RANGE * min(positive)
    is_log = bool(positive) and min(values) >= 0 and (is_wide if is_log is None else is_log)
    set_scale = getattr(axis.axes, f"set_{axis.axis_name}scale")  # type: ignore[attr-defined]
    if is_log and len(positive) < len(values):  # so that a zero has a place
        set_scale("symlog", linthresh=10 ** math.floor(math.log10(min(positive))), linscale=0.5)
    elif is_log:
        set_scale("log")
        if max(positive) < 300 * min(positive):
            is_narrow = max(positive) < 6 * min(positive)
            axis.set_major_locator(
                LogLocator(subs=(1, 1.5, 2, 3, 5, 7) if is_narrow else (1, 2, 5))
            )
    elif all(float(value).is_integer() for value in values):
        axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    with_prefix = EngFormatter(sep=" ")
    is_plain = all(0.001 <= abs(value) < 10_000 for value in values if value)
    axis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:g}") if is_plain else with_prefix)
    axis.set_minor_formatter(NullFormatter())
    return is_log


def _marks(rows: Sequence[Row], x: str, y: str, places: Mapping[Any, int]) -> list[list[float]]:
    """For each mark: x, and the mean, least and most of y."""
    keys = [x] if is_setting(x) else [name for name in settings_of(rows) if name not in SEEDS]
    marks = []
    for alike in grouped(rows, keys):
        at = places[alike[0].get(x)] if places else fmean(row[x] for row in alike)
        values = [row[y] for row in alike]
        least = min(*values, *(row.get(LOW, row[y]) for row in alike))
        most = max(*values, *(row.get(HIGH, row[y]) for row in alike))
        marks.append([at, min(max(fmean(values), least), most), least, most])
    return sorted(marks)


def line_chart(panel: Panel, styles: Styles, figure: Figure) -> None:
    height = max(4.2, 0.8 + 0.22 * sum(len(name) // 32 + 1 for name in panel.lines))
    add_legend(figure, draw_panel(_frame(figure, panel.title, height), panel, styles, 45))


def draw_panel(axes: Axes, panel: Panel, styles: Styles, label_width: int) -> dict[str, Any]:
    """Returns the legend's keys, by their names."""
    lines, x = panel.lines, panel.x
    xs: list[Any] = [*dict.fromkeys(row.get(x.column) for rows in lines.values() for row in rows)]
    is_numeric = all(map(is_number, xs)) and not panel.bars
    places = {} if is_numeric else {value: place for place, value in enumerate(xs)}
    keys, ys = {}, []
    for number, (name, rows) in enumerate(lines.items()):
        marks = _marks(rows, x.column, panel.y.column, places)
        keys[name] = _draw_marks(axes, panel, number, np.array(marks).T, styles.of(name))
        ys += [end for mark in marks for end in mark[2:]]
    if list(keys) == xs or list(keys) == [""]:
        keys = {}
    if panel.ideal_from and is_numeric:
        ideal = [cores / panel.ideal_from for cores in sorted(xs)]
        (keys["ideal"],) = axes.plot(sorted(xs), ideal, ":", color=_GREY)
        ys += ideal
    for guide in panel.guides:
        ys += _draw_guide(axes, guide, places, keys)
    _x_axis(axes, x, xs, is_numeric, label_width)
    _y_axis(axes, panel, ys, label_width)
    return keys


def _draw_marks(axes: Axes, panel: Panel, number: int, marks: Floats, style: dict[str, Any]) -> Any:
    at, mean, least, most = marks
    if panel.bars:
        width = 0.75 / len(panel.lines)
        at += width * (number + 0.5) - 0.375
        key: Any = axes.bar(at, mean, width, color=style["color"])
        axes.grid(visible=False, axis="x")
    else:
        if panel.x.column in WHO or not panel.joins_marks:  # nothing lies between two of these
            style = style | {"linestyle": ""}
        (key,) = axes.plot(at, mean, markersize=5.5, linewidth=1.4, fillstyle="none", **style)
    if (least != most).any():
        colour, spans = "black" if panel.bars else style["color"], [mean - least, most - mean]
        axes.errorbar(at, mean, spans, fmt="none", ecolor=colour, elinewidth=1, capsize=2.5)
    return key


def _draw_guide(
    axes: Axes, guide: Guide, places: Mapping[Any, int], keys: dict[str, Any]
) -> list[float]:
    """Returns the heights that it has drawn."""
    if not isinstance(guide.y, list):
        keys[guide.label] = axes.axhline(guide.y, color=_GREY, linestyle="--", linewidth=1)
        return [guide.y]
    at = [places.get(x) for x in guide.x] if places else guide.x
    marks = [(x, y) for x, y in zip(at, guide.y, strict=True) if is_number(x)]
    if marks:
        look = {"color": "black", "markerfacecolor": "white", "markersize": 9, "zorder": 4}
        (keys[guide.label],) = axes.plot(*zip(*marks, strict=True), "*", **look)  # type: ignore[arg-type]
    return [y for _, y in marks]


def _y_axis(axes: Axes, panel: Panel, ys: list[float], label_width: int) -> None:
    label, is_speed_up = panel.y.label or axis_label(panel.y.column), bool(panel.ideal_from)
    is_log = _numbers_on(
        axes.yaxis, ys, axes.get_xscale() == "log" if is_speed_up else panel.y.is_log
    )
    if is_speed_up and is_log:
        axes.yaxis.set_major_locator(LogLocator(2))
        axes.yaxis.set_minor_locator(NullLocator())
    if label.endswith("(s)"):
        axes.yaxis.set_major_formatter(EngFormatter(unit="s"))
    if label.endswith("(%)"):
        axes.yaxis.set_major_locator(AutoLocator())
        axes.yaxis.set_major_formatter(PercentFormatter(1, symbol=None))
    if min(ys) >= 0 and (not is_log or min(ys) == 0):
        top = max(ys) * (2 if is_log else 1.06) or 1
        margin = 0.02 * (min(v for v in ys if v) if is_log else top)
        axes.set_ylim(0 if panel.bars else -margin, top)
    axes.set_ylabel(textwrap.fill(label, label_width))


def _x_axis(axes: Axes, x: Scale, values: list[Any], is_numeric: bool, width: int) -> None:
    axes.set_xlabel(x.label or axis_label(x.column))
    if not is_numeric:
        labels = [shown(value, 24) for value in values]
        widest = max((len(a + b) / 2 + 1 for a, b in pairwise(labels)), default=0)
        slant = {"rotation": 35, "ha": "right"} if widest * len(labels) > 1.3 * width else {}
        axes.set_xticks(range(len(values)), labels, **slant)  # type: ignore[arg-type]
        axes.set_xlim(-0.5, len(values) - 0.5)
        return
    ordered = sorted(values)
    doubles = len(ordered) > 2 and all(0 < 2 * a <= b for a, b in pairwise(ordered))
    _numbers_on(axes.xaxis, ordered, True if doubles and x.is_log is None else x.is_log)
    if is_setting(x.column) and len(ordered) <= _MOST_TICKS:
        ticks = _with_room(axes, ordered, width)
        if 4 * len(ticks) >= 3 * len(ordered):
            axes.set_xticks(ticks)
            axes.xaxis.set_minor_locator(NullLocator())


def _with_room(axes: Axes, ordered: list[float], width: int) -> list[float]:
    """The values whose labels do not run into the one before."""
    at = axes.xaxis.get_transform().transform(ordered)
    letter, kept = (at[-1] - at[0]) / (1.2 * width), [0]
    for index, value in enumerate(ordered[1:], 1):
        if at[index] - at[kept[-1]] >= letter * (min(len(shown(value)), 5) + 0.5):
            kept.append(index)
    return [ordered[index] for index in kept]


def _strips(figure: Figure, lines: Lines, title: str) -> Axes:
    """A strip for each line, from the top down."""
    labels = list(map(_wrapped, lines))
    depth = max(0.3, 0.17 * max(label.count("\n") + 1 for label in labels))
    axes = _frame(figure, title, max(2.2, 1.2 + depth * len(lines)))
    axes.set_yticks(range(len(lines)), labels, fontsize=9)
    axes.set_ylim(len(lines) - 0.4, -0.6)
    return axes


def latency_chart(lines: Lines, title: str, styles: Styles, figure: Figure) -> None:
    axes, seen = _strips(figure, lines, title), []
    for place, (name, rows) in enumerate(lines.items()):
        least, p25, median, p75, p99, most = levels = [
            fmean(row[f"latency_{level}_s"] for row in rows) for level in LATENCY_LEVELS
        ]
        medians, colour = [row["latency_median_s"] for row in rows], styles.of(name)["color"]
        axes.plot([least, most], [place] * 2, "|-", color=colour, linewidth=1)
        axes.barh(place, p75 - p25, 0.5, p25, color=colour, alpha=0.45)
        axes.plot([min(medians), max(medians)], [place] * 2, color="black", linewidth=3)
        axes.plot(median, place, "o", color="black", markerfacecolor="white", markersize=5)
        axes.plot(p99, place, "d", color="black", markersize=4)
        seen += [*levels, min(medians), max(medians)]
    axes.use_sticky_edges = False
    if not (is_log := _numbers_on(axes.xaxis, seen, None)) or min(seen) == 0:
        axes.set_xlim(0, max(seen) * (2 if is_log else 1.05) or 1)
    if not is_log:
        axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.xaxis.set_major_formatter(EngFormatter(unit="s"))
    label = "simulated latency of a match, from its last event's arrival"
    axes.set_xlabel(reworded(label, chain(*lines.values())))
    keys = {
        "min to max": Line2D([], [], marker="|", color=_GREY, linewidth=1),
        "p25 to p75": Line2D([], [], color=_GREY, alpha=0.45, linewidth=8),
        "median": Line2D([], [], marker="o", color="black", markerfacecolor="white", linestyle=""),
        "p99": Line2D([], [], marker="d", color="black", markersize=4, linestyle=""),
    }
    if any(len(rows) > 1 for rows in lines.values()):
        keys["range of medians"] = Line2D([], [], color="black", linewidth=3)
    add_legend(figure, keys)


def utilisation_chart(lines: Lines, title: str, styles: Styles, figure: Figure) -> None:
    axes = _strips(figure, lines, title)
    worker = {"marker": "o", "linestyle": "", "alpha": 0.55, "markersize": 5}
    helper = {"marker": "x", "linestyle": "", "color": "black", "markersize": 5}
    for place, (name, rows) in enumerate(lines.items()):
        cores = [
            x for row in rows for x in zip(row["core_names"], row["core_utilisation"], strict=True)
        ]
        for is_working, style in (
            (True, worker | {"color": styles.of(name)["color"]}),
            (False, helper),
        ):
            shares = [share for core, share in cores if is_worker(core) == is_working]
            # Fanned out, so that cores with the same load do not hide each other.
            at = [place + 0.56 * ((n + 0.5) / len(shares) - 0.5) for n in range(len(shares))]
            axes.plot(shares, at, **style)  # type: ignore[arg-type]
    axes.set_xlim(-0.02, 1.02)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    label = "simulated utilisation (share of the run in which a core is busy)"
    axes.set_xlabel(reworded(label, chain(*lines.values())))
    keys = [Line2D([], [], color=_GREY, **worker), Line2D([], [], **helper)]  # type: ignore[arg-type]
    add_legend(figure, dict(zip(["a worker", "any other core"], keys, strict=True)))
