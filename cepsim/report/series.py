"""Sort rows into the lines of a figure, whatever the settings that vary among them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from cepsim.report.rows import SEEDS, Row, is_number, setting_names

WHO = ("label", "engine")
_FEW = 6


def grouped(rows: Iterable[Row], names: Sequence[str]) -> list[list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(map(row.get, names))].append(row)
    return list(groups.values())


def telling(rows: Sequence[Row], names: Iterable[str], given: Sequence[str] = ()) -> list[str]:
    """Those of the names that tell rows apart which the given and the earlier names do not."""
    kept, count = list(given), len(grouped(rows, given))
    for name in names:
        if (finer := len(grouped(rows, [*kept, name]))) > count:
            kept, count = [*kept, name], finer
    return kept[len(given) :]


def varying(rows: Sequence[Row]) -> list[str]:
    return [name for name in setting_names(rows) if len({row.get(name) for row in rows}) > 1]


def shown(value: Any, most: int = 60) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    text = "none" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def described(row: Row, names: Iterable[str], with_unset: bool = False) -> str:
    return ", ".join(
        f"{name.removeprefix('options.').removeprefix('parameters.')}={shown(row.get(name))}"
        for name in names
        if with_unset or name in row
    )


def lines(
    rows: Sequence[Row], along: Sequence[str], by: Sequence[str] | None = None
) -> dict[str, list[Row]]:
    """Rows by the name of their line. By default those in a line differ only in their seeds and
    in the settings that it runs along."""
    found: dict[str, list[Row]] = {}
    who = [name for name in WHO if name not in along]
    for alike in grouped(rows, who):
        others = [name for name in setting_names(alike) if name not in SEEDS]
        names = telling(alike, others, along) if by is None else [n for n in by if n not in who]
        is_shared = "engine" in who and len(grouped(_labelled_as(alike[0], rows), who)) > 1
        heads = [shown(alike[0][name]) for name in who if name in alike[0]]
        for line in grouped(alike, names):
            parts = [*(heads if is_shared else heads[:1]), described(line[0], names)]
            name = ", ".join(filter(None, parts))
            while name in found:  # two long values were shortened alike
                name += "'"
            found[name] = line
    return found


def _labelled_as(row: Row, rows: Sequence[Row]) -> list[Row]:
    return [each for each in rows if each.get("label") == row.get("label")]


def main_axis(rows: Sequence[Row]) -> str:
    """Cores; or, if they are fixed, the setting with the most values, and a number if possible."""
    names = [name for name in varying(rows) if name not in (*WHO, *SEEDS)]
    if "cores" in names or not names:
        return "cores"

    def merit(name: str) -> tuple[bool, int]:
        values = {row[name] for row in rows if name in row}
        return len(values) > 1 and all(map(is_number, values)), len(values)

    return max(names, key=merit)


def scenarios(rows: Sequence[Row], axis: str) -> tuple[list[str], list[list[Row]]]:
    """The settings that part workloads and machines, and the rows of each such scenario."""
    names = [
        name
        for name in setting_names(rows)
        if name not in (*WHO, *SEEDS)
        and (not name.startswith("options.") or all(name in row for row in rows))
    ]
    parting = telling(rows, names, [axis, "label"])
    return parting, grouped(rows, parting)


def is_scattered(rows: Sequence[Row], axis: str, scenarios: Sequence[Sequence[Row]]) -> bool:
    """Whether few rows differ in the axis alone, as in a random sample. A setting that rises or
    falls with the axis, as one computed from it would, does not count."""
    lone = sum(len(grouped(alike, [axis])) == 1 for alike in scenarios)
    if len(scenarios) > _FEW:
        return 2 * lone > len(scenarios)
    steps = grouped(scenarios[0], [axis])
    if len(steps) <= _FEW or not all(is_number(step[0].get(axis)) for step in steps):
        return False
    steps.sort(key=lambda step: step[0][axis])
    for name in varying(scenarios[0]):
        values = [step[0].get(name) for step in steps]
        is_tied = all(len(grouped(step, [name])) == 1 for step in steps)
        if is_tied and not _is_monotone(values):
            return True
    return False


def _is_monotone(values: list[Any]) -> bool:
    if not all(map(is_number, values)):
        return len(set(values)) == 1 + sum(a != b for a, b in pairwise(values))
    return sorted(values) in (values, values[::-1])


def matching(row: Row, wanted: Mapping[str, Any]) -> bool:
    """A list stands for any of its values."""
    return all(
        row.get(name) in value if isinstance(value, list) else row.get(name) == value
        for name, value in wanted.items()
    )


def relative(rows: Sequence[Row], among: Sequence[Row], y: str, to: Mapping[str, Any]) -> list[Row]:
    """Each row with `y` divided by that of its baseline: the row that has the settings `to`, and
    is otherwise like it in every setting that tells baselines apart."""
    baselines = [row for row in among if matching(row, to) and is_number(row.get(y)) and row[y]]
    is_named = not to.keys().isdisjoint(WHO)
    others = [n for n in setting_names(baselines) if n not in to and not (is_named and n in WHO)]
    names = [name for name in others if not is_named or name in varying(baselines)]
    by_key = {tuple(map(row.get, names)): row[y] for row in baselines}
    return [
        row | {y: row[y] / base}
        for row in rows
        if is_number(row.get(y)) and (base := by_key.get(tuple(map(row.get, names))))
    ]
