"""Campaigns and counterexamples in words."""

import json
import textwrap
from collections.abc import Iterator
from typing import Any

from cepsim.properties.campaign import Report
from cepsim.properties.case import Case, Counterexample
from cepsim.properties.checker import MOST_SCHEDULES
from cepsim.properties.race import Parting
from cepsim.sim.machine import Step

_WIDTH = 100


def summary(report: Report) -> Iterator[str]:
    verdict = "FAILED" if report.counterexample else "no difference"
    cases = max(report.cases, 1)
    yield (
        f"{report.subject.name}: {verdict} in {_counted(report.cases, 'case')} "
        f"({report.search_s:.1f} s), {report.with_matches / cases:.0%} with matches, "
        f"{report.disordered / cases:.0%} out of order."
    )
    if report.set_aside:
        yield f"  {_counted(report.set_aside, 'more case')} too large for the spec, and set aside."
    if report.schedules:
        yield f"  Explored {_counted(report.schedules, 'schedule')}."
    if report.incomplete:
        cut_short = _counted(report.incomplete, "case")
        yield f"  In {cut_short} the search was cut short, by time or at {MOST_SCHEDULES:,}."
    if report.counterexample is None:
        reached = [f"{name} ({count:,})" for name, count in report.probes.items() if count]
        yield from _listed("Probes reached", reached)
        yield from _listed("NEVER reached", report.unreached)
        if report.with_matches == 0:
            yield "  No case had a match, so this says little."


def _listed(title: str, items: list[str]) -> Iterator[str]:
    """Lines that break only between items."""
    line = f"  {title}:"
    for number, item in enumerate(items, 1):
        if number > 1 and len(line) + len(item) + 2 > _WIDTH:
            yield line
            line = "   "
        line += f" {item}{'.' if number == len(items) else ','}"
    yield from [line] * bool(items)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def story(found: Counterexample, is_simulated: bool, parted: Parting | None) -> Iterator[str]:
    case = found.case
    yield found.finding.message
    yield "\nQuery:"
    yield textwrap.indent(case.query.strip(), "  ")
    yield "\nEvents, as they arrive:" if case.events else "\nEvents: none"
    yield from _event_table(case)
    setting = [f"{name}={value}" for name, value in case.options.items()]
    if is_simulated:
        setting = [_counted(case.cores, "core"), *setting]
    setting += [f"slack {case.slack}, late events dropped"] * (case.slack is not None)
    setting += [f"ts in {case.time_unit}"] * (case.time_unit is not None)
    if setting:
        yield f"\nRun with: {', '.join(setting)}"
    if is_simulated:
        yield f"Schedule: {', '.join(f'{name}={value}' for name, value in case.schedule.items())}"
    if parted:
        yield f"\nThis is a race: another schedule passes. The two part at step {parted.place + 1}."
        yield f"  failing: {_step(parted.failing)}"
        yield f"  passing: {_step(parted.passing)}"


def _step(step: Step | None) -> str:
    return (
        "the run ends" if step is None else f"{step.process} goes next: {step.action} ({step.line})"
    )


def _event_table(case: Case) -> Iterator[str]:
    def text(cell: Any) -> str:
        return cell if isinstance(cell, str) else json.dumps(cell)

    rows = [{"id": number} | row for number, row in enumerate(case.events)]
    names = list(dict.fromkeys(name for row in rows for name in row))
    table = [names, *([text(row.get(name)) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table if rows else ():
        yield "  " + "  ".join(cell.rjust(width) for cell, width in zip(line, widths, strict=True))
