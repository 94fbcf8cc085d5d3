"""Choose the report's figures from its rows."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from cepsim.errors import CepsimWarning, did_you_mean
from cepsim.report import charts, series
from cepsim.report.charts import Lines, Panel, Scale, Styles
from cepsim.report.panels import draw_panels
from cepsim.report.plots import Plot
from cepsim.report.rows import SEEDS, Row, is_measured, is_number, is_setting, reworded
from cepsim.results.pictures import Drawing

MOST_SCENARIOS, MOST_LINES, _MOST_OVERVIEWS, _MOST_PANELS = 6, 21, 6, 24


class Chart(NamedTuple):
    name: str  # part of its files' names
    caption: str
    draw: Drawing


@dataclass
class Section:
    title: str
    charts: list[Chart] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    query: str = ""
    suffix: str = ""  # of each figure's own title, since its file stands alone

    def add(self, name: str, title: str, chart: Callable[..., None], styles: Styles) -> None:
        self.charts.append(Chart(name, title, partial(chart, title + self.suffix, styles)))

    def add_lines(
        self, name: str, title: str, lines: Lines, x: Scale, y: Scale, styles: Styles,
        ideal_from: int | None = None,
    ) -> None:  # fmt: skip
        if drawn := _having(lines, y.column):
            label = reworded(y.label or charts.axis_label(y.column), chain(*drawn.values()))
            panel = Panel(title + self.suffix, drawn, x, y._replace(label=label), ideal_from)
            self.charts.append(Chart(name, title, partial(charts.line_chart, panel, styles)))

    def capped(self, lines: Lines) -> Lines:
        note = f"Only the first {MOST_LINES} of {len(lines):,} lines are drawn."
        if len(lines) > MOST_LINES and note not in self.notes:
            self.notes.append(note)
        return dict(islice(lines.items(), MOST_LINES))


def sections(
    rows: Sequence[Row], plots: Sequence[Plot], standard_figures: bool = True
) -> Iterator[Section]:
    """The costs of a wrong result mean nothing, so only rows that equal the reference are drawn."""
    right = [row for row in rows if row["status"] == "equal"]
    if standard_figures:
        styles = Styles()
        yield from _standard([row for row in right if row.get("simulated")], styles)
        for section in _standard(list(filter(is_measured, right)), styles):
            yield replace(section, title=f"{section.title}, measured on real threads")
    figures = defaultdict(list)
    for number, plot in enumerate(plots):
        figures[plot.figure or number].append(plot)
    for together in figures.values():
        yield _asked_for(together, right)


def _standard(rows: list[Row], styles: Styles) -> Iterator[Section]:
    if not rows:
        return
    axis = series.main_axis(rows)
    parting, scenarios = series.scenarios(rows, axis)
    if series.is_scattered(rows, axis, scenarios):
        styles = Styles(joins_marks=False)
        yield _pooled_costs(rows, axis, styles)
        parting = [name for name in series.varying(rows) if name not in (axis, *series.WHO, *SEEDS)]
        yield _overview(rows, parting, 0, styles)
    else:
        for alike in scenarios[:MOST_SCENARIOS]:
            title = series.described(alike[0], parting, with_unset=True)
            yield _costs(alike, axis, title, styles)
        if len(scenarios) > 1:
            yield _overview(rows, parting, len(scenarios) - MOST_SCENARIOS, styles)


def _having(lines: Lines, *columns: str) -> Lines:
    kept = {
        name: [row for row in rows if all(is_number(row.get(column)) for column in columns)]
        for name, rows in lines.items()
    }
    return {name: rows for name, rows in kept.items() if rows}


def _costs(rows: list[Row], axis: str, scenario: str, styles: Styles) -> Section:
    texts = {row.get("query_text", "") for row in rows}
    section = Section(f"Costs with {scenario}" if scenario else "Costs")
    section.query = texts.pop() if len(texts) == 1 else ""
    section.suffix = f" ({scenario})" * bool(scenario)
    lines, x = section.capped(series.lines(rows, [axis])), Scale(axis)
    last, at = _at_the_end(lines, axis, styles)
    if len(series.grouped(rows, [axis])) == 1:  # so the lines stand side by side
        lines = {name: [row | {"label": name} for row in each] for name, each in lines.items()}
        x = Scale("label", at)
    elif axis == "cores":
        fewest = min(row["cores"] for row in rows)
        base = f"{fewest} core{'s' * (fewest > 1)}"
        y = Scale("throughput_eps", f"simulated speed-up (times its own on {base})")
        gains = _speed_ups(lines, fewest)
        section.add_lines("speed-up", "Speed-up against the ideal", gains, x, y, styles, fewest)
    if any(row["pace"] != "fast" for row in rows):
        section.notes.append("The trace's pace caps throughput, so it has no speed-up.")
    _add_costs(section, lines, x, last, at, styles)
    return section


def _pooled_costs(rows: list[Row], axis: str, styles: Styles) -> Section:
    section = Section("Costs")
    section.notes.append(
        "Few points differ in one setting alone, so these figures pool all other settings like "
        "seeds, and there is no speed-up."
    )
    lines = section.capped(series.lines(rows, [axis], []))
    _add_costs(section, lines, Scale(axis), lines, "over all points", styles)
    return section


def _add_costs(
    section: Section, lines: Lines, x: Scale, last: Lines, at: str, styles: Styles
) -> None:
    """`last` are the rows whose distributions are drawn, and `at` says which they are."""
    section.add_lines("throughput", "Throughput", lines, x, Scale("throughput_eps"), styles)
    if timed := _having(last, "latency_p25_s"):
        section.add(
            "latency", f"Latency distribution {at}", partial(charts.latency_chart, timed), styles
        )
    else:
        section.notes.append("There is no latency distribution, since there are no matches.")
    for name, title, y in (
        ("latency-p99", "Latency, 99th percentile", Scale("latency_p99_s")),
        ("memory", "Memory", Scale("peak_state_bytes")),
        ("traffic", "Traffic", Scale("bytes_sent", "simulated traffic over links (bytes)")),
    ):
        section.add_lines(name, title, lines, x, y, styles)
    section.add(
        "utilisation", f"Core utilisation {at}", partial(charts.utilisation_chart, last), styles
    )


def _speed_ups(lines: Lines, fewest: int) -> Lines:
    fast = {name: [row for row in rows if row["pace"] == "fast"] for name, rows in lines.items()}
    to = {"cores": fewest}
    return {name: series.relative(rows, rows, "throughput_eps", to) for name, rows in fast.items()}


def _at_the_end(lines: Lines, axis: str, styles: Styles) -> tuple[Lines, str]:
    """Each line's rows at the axis's last value, and words for that. A line that stops short of it
    gives its own last, and says so."""

    def last_of(rows: Sequence[Row]) -> object:
        values = [row.get(axis) for row in rows]
        return max(values) if all(map(is_number, values)) else values[-1]  # type: ignore[type-var]

    end, ends = last_of([row for rows in lines.values() for row in rows]), {}
    for name, rows in lines.items():
        own = end if any(row.get(axis) == end for row in rows) else last_of(rows)
        remark = f" ({series.described({axis: own}, [axis])})" * (own != end)
        styles.liken(name + remark, name)
        ends[name + remark] = [row for row in rows if row.get(axis) == own]
    if axis == "cores":
        return ends, f"on {end} core{'s' * (end != 1)}"
    return ends, f"with {series.described({axis: end}, [axis])}"


def _overview(rows: list[Row], names: list[str], left_out: int, styles: Styles) -> Section:
    section = Section("Across all settings")
    section.notes.append("Here a mark is a mean over all other settings, and whiskers span them.")
    if left_out > 0:
        section.notes.append(
            f"Only the first {MOST_SCENARIOS} of {MOST_SCENARIOS + left_out:,} combinations of "
            "settings have figures of their own above. Choose others with [[plot]]."
        )
    for name in names[:_MOST_OVERVIEWS]:
        lines, title = section.capped(series.lines(rows, [name], [])), f"Throughput by {name}"
        section.add_lines("overview", title, lines, Scale(name), Scale("throughput_eps"), styles)
    return section


def _asked_for(plots: list[Plot], rows: list[Row]) -> Section:
    """One plot, or all that name the same figure."""
    name = plots[0].figure
    section = Section(name or _title(plots[0]))
    panels = [panel for plot in plots for panel in _panels(plot, rows, section)]
    if len(panels) > _MOST_PANELS:
        section.notes.append(f"Only the first {_MOST_PANELS} of {len(panels):,} panels are drawn.")
    panels, styles = panels[:_MOST_PANELS], Styles()
    if name and panels:
        section.charts.append(Chart(name, name, partial(draw_panels, panels)))
    else:
        draw = charts.line_chart
        section.charts += [Chart("plot", x.title, partial(draw, x, styles)) for x in panels]
    return section


def _title(plot: Plot) -> str:
    return plot.title or f"{', '.join(plot.y.values())} by {plot.x}"


def _panels(plot: Plot, every: list[Row], section: Section) -> list[Panel]:
    rows = [row for row in every if series.matching(row, plot.where)]
    x_label = plot.x_label or reworded(charts.axis_label(plot.x), rows)
    y_label = plot.y_label or reworded(" and ".join(map(charts.axis_label, plot.y.values())), rows)
    if plot.relative_to and not plot.y_label:
        baseline = series.described(plot.relative_to, plot.relative_to)
        y_label = f"{y_label.partition(' (')[0]} (times that with {baseline})"
    x, y = Scale(plot.x, x_label, plot.log_x), Scale("value", y_label, plot.log_y)
    base = plot.relative_to.get(plot.x, 1)
    ideal_from = base if plot.ideal and is_number(base) else None
    panels = [
        Panel(
            ", ".join(filter(None, [_title(plot), series.described(alike[0], plot.panels)])),
            lines, x, y, ideal_from, plot.guides, plot.bars, is_setting(plot.x),
        )
        for alike in series.grouped(rows, plot.panels)
        if (lines := section.capped(_lines_of(plot, alike, every)))
    ]  # fmt: skip
    columns = dict.fromkeys(name for row in rows for name in row if is_number(row[name]))
    wanted = [name for name in (plot.x, *plot.y.values(), *plot.whiskers) if not is_setting(name)]
    faults = [
        f"No point has a number for '{name}'. {did_you_mean(name, columns, 'columns')}"
        for name in wanted
        if rows and name not in columns
    ]
    for fault in faults or ["No point fits this plot."] * (not panels):
        section.notes.append(fault)
        warnings.warn(f"{_title(plot)}: {fault}", CepsimWarning, stacklevel=7)
    return panels


def _lines_of(plot: Plot, rows: list[Row], every: list[Row]) -> Lines:
    """Each row's `value` is what is drawn."""
    by = [] if plot.lines is None and not is_setting(plot.x) else plot.lines
    ends, found = list(zip((charts.LOW, charts.HIGH), plot.whiskers, strict=False)), {}
    for y_name, y in plot.y.items():
        chosen = series.relative(rows, every, y, plot.relative_to) if plot.relative_to else rows
        needed = [y, *plot.whiskers, *[plot.x] * (not is_setting(plot.x))]
        chosen = [
            row | {"value": row[y]} | {end: row[column] for end, column in ends}
            for row in _having({"": chosen}, *needed).get("", [])
        ]
        is_one = plot.x == "label" or len(series.grouped(chosen, series.WHO)) == 1
        is_plain = plot.figure and by is not None and is_one
        along = [plot.x, *series.WHO] if is_plain else [plot.x]  # the title can say who it is
        for name, line in series.lines(chosen, along, by).items():
            found[", ".join(filter(None, [name, y_name * (len(plot.y) > 1)]))] = line
    return found
