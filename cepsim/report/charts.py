"""The report's kinds of figure. A mark is a mean over seeds, and whiskers span the seeds."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import (
    EngFormatter,
    FuncFormatter,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    NullLocator,
    PercentFormatter,
)

from cepsim.report.rows import (
    LATENCY_LEVELS,
    MEASURES,
    SEEDS,
    Row,
    is_number,
    is_setting,
    is_worker,
)
from cepsim.report.rows import setting_names as settings_of
from cepsim.report.series import grouped, shown

# Okabe and Ito's colours, without the yellow, which is lost on white. Markers tell lines apart too.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^DvPX<>p*h"
_DASHES = ("-", "--", "-.")
_GREY = "#666666"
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
    axes.set_title(textwrap.fill(title, 70), loc="left", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e6e6", linewidth=0.6)
    axes.set_axisbelow(True)
    return axes


def _wrapped(name: str) -> str:
    return textwrap.fill(name, 32, break_long_words=False, break_on_hyphens=False)


def _legend(figure: Figure, handles: Sequence[Any], names: Sequence[str]) -> None:
    """Given by hand, since Matplotlib would hide a name that starts with an underscore."""
    wrapped = list(map(_wrapped, names))
    figure.legend(
        handles, wrapped, loc="outside right center", frameon=False, fontsize=9, handlelength=3
    )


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
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    elif all(float(value).is_integer() for value in values):
        axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    with_prefix = EngFormatter(sep=" ")
    is_plain = all(0.01 <= abs(value) < 10_000 for value in values if value)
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
        least, most = min(values), max(values)
        marks.append([at, min(max(fmean(values), least), most), least, most])
    return sorted(marks)


def line_chart(
    lines: Lines, x: Scale, y: Scale, ideal_from: int | None, title: str, styles: Styles,
    figure: Figure,
) -> None:  # fmt: skip
    """With `ideal_from`, it is a speed-up over that many cores."""
    axes = _frame(figure, title, max(4.2, 0.8 + 0.22 * sum(len(n) // 32 + 1 for n in lines)))
    xs = list(dict.fromkeys(row.get(x.column) for rows in lines.values() for row in rows))
    is_numeric = all(map(is_number, xs))
    places = {} if is_numeric else {value: place for place, value in enumerate(xs)}
    handles, names, ys = [], list(lines), []
    for name, rows in lines.items():
        at, mean, least, most = zip(*_marks(rows, x.column, y.column, places), strict=True)
        style = styles.of(name)
        if x.column in ("engine", "label"):  # nothing lies between two of these
            style["linestyle"] = ""
        handles += axes.plot(at, mean, markersize=5.5, linewidth=1.4, fillstyle="none", **style)
        if least != most:
            below = [m - low for m, low in zip(mean, least, strict=True)]
            above = [high - m for m, high in zip(mean, most, strict=True)]
            axes.errorbar(at, mean, [below, above], fmt="none", ecolor=style["color"], capsize=3)
        ys += [*least, *most]
    if ideal_from:
        ideal = [cores / ideal_from for cores in sorted(xs)]  # type: ignore[operator, type-var]
        handles += axes.plot(sorted(xs), ideal, ":", color=_GREY)  # type: ignore[type-var, arg-type]
        names, ys = [*names, "ideal"], [*ys, *ideal]
    _x_axis(axes, x, xs, is_numeric)
    is_log = _numbers_on(axes.yaxis, ys, axes.get_xscale() == "log" if ideal_from else y.is_log)
    if ideal_from and is_log:
        axes.yaxis.set_major_locator(LogLocator(2))
        axes.yaxis.set_minor_locator(NullLocator())
    if (y.label or axis_label(y.column)).endswith("(s)"):
        axes.yaxis.set_major_formatter(EngFormatter(unit="s"))
    if min(ys) >= 0 and (not is_log or min(ys) == 0):
        top = max(ys) * (2 if is_log else 1.06) or 1
        axes.set_ylim(-0.02 * (min(v for v in ys if v) if is_log else top), top)
    axes.set_ylabel(textwrap.fill(y.label or axis_label(y.column), 45))
    if any(names) and names != xs:
        _legend(figure, handles, names)


def _x_axis(axes: Axes, x: Scale, values: list[Any], is_numeric: bool) -> None:
    axes.set_xlabel(x.label or axis_label(x.column))
    if not is_numeric:
        labels = [shown(value, 24) for value in values]
        slant = {"rotation": 35, "ha": "right"} if len("  ".join(labels)) > 60 else {}
        axes.set_xticks(range(len(values)), labels, **slant)  # type: ignore[arg-type]
        axes.set_xlim(-0.5, len(values) - 0.5)
        return
    ordered = sorted(values)
    doubles = len(ordered) > 2 and all(0 < 2 * a <= b for a, b in pairwise(ordered))
    _numbers_on(axes.xaxis, ordered, True if doubles and x.is_log is None else x.is_log)
    if is_setting(x.column) and len(ordered) <= _MOST_TICKS and _are_spread(axes, ordered):
        axes.set_xticks(ordered)
        axes.xaxis.set_minor_locator(NullLocator())


def _are_spread(axes: Axes, ordered: list[float]) -> bool:
    at = axes.xaxis.get_transform().transform(ordered)
    return all(b - a >= (at[-1] - at[0]) / 20 for a, b in pairwise(at))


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
    axes.set_xlabel("simulated latency of a match, from its last event's arrival")
    keys = {
        "min to max": Line2D([], [], marker="|", color=_GREY, linewidth=1),
        "p25 to p75": Line2D([], [], color=_GREY, alpha=0.45, linewidth=8),
        "median": Line2D([], [], marker="o", color="black", markerfacecolor="white", linestyle=""),
        "p99": Line2D([], [], marker="d", color="black", markersize=4, linestyle=""),
    }
    if any(len(rows) > 1 for rows in lines.values()):
        keys["range of medians"] = Line2D([], [], color="black", linewidth=3)
    _legend(figure, list(keys.values()), list(keys))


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
    axes.set_xlabel("simulated utilisation (share of the run in which a core is busy)")
    keys = [Line2D([], [], color=_GREY, **worker), Line2D([], [], **helper)]  # type: ignore[arg-type]
    _legend(figure, keys, ["a worker", "any other core"])
