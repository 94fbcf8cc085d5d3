"""Read figures off a sweep's table, and judge a claim by them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from cepsim.report.rows import Row
from cepsim.report.series import matching, relative

_NEAR = 1.5
_GROUPS = ("", "parameters.", "options.", "generator.", "disorder.")


@dataclass(frozen=True)
class Table:
    """A point that a smaller size leaves out gives NaN, which meets no target."""

    rows: Sequence[Row]

    def _keys(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """`q` stands for `parameters.q`, and so on."""
        known = {key for row in self.rows for key in row}
        return {
            next((group + name for group in _GROUPS if group + name in known), name): value
            for name, value in settings.items()
        }

    def where(self, **settings: Any) -> "Table":
        keys = self._keys(settings)
        return Table([row for row in self.rows if matching(row, keys)])

    def values(self, column: str = "throughput_eps") -> list[float]:
        return [row[column] for row in self.rows if column in row] or [math.nan]

    def mean(self, column: str = "throughput_eps", **settings: Any) -> float:
        return fmean(self.where(**settings).values(column))

    def over(self, column: str = "throughput_eps", **baseline: Any) -> "Table":
        """With the column divided by that of each row's baseline, as `relative_to` does."""
        return Table(relative(self.rows, self.rows, column, self._keys(baseline)))


Tables = Mapping[str, Table]  # by the file's name, without .toml


class Finding(NamedTuple):
    claim: str  # the first cell of its row on the page
    ours: str
    verdict: str


def judged(has_direction: bool, has_size: bool = True) -> str:
    return "not" if not has_direction else "reproduced" if has_size else "partly"


def target(is_met: bool) -> str:
    return "met" if is_met else "missed"


def near(ours: float, papers: float) -> bool:
    return papers / _NEAR <= ours <= papers * _NEAR


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 1 else f"{value:.2g}"


def times(value: float) -> str:
    return f"{number(value)}x"


def listed(values: Iterable[float], unit: str = "x") -> str:
    return ", ".join(_with(value, unit) for value in values)


def span(values: Iterable[float], unit: str = "x") -> str:
    least, *_, most = sorted([*values] * 2)
    return " to ".join(dict.fromkeys([_with(least, unit), _with(most, unit)]))


def _with(value: float, unit: str) -> str:
    return f"{value:.0%}" if unit == "%" else number(value) + unit
