"""Work out from a query what its attributes hold, and which values are worth trying."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

from cepsim.events.kinds import INT_MAX, INT_MIN
from cepsim.events.timebase import unit_ns
from cepsim.query import syntax as s
from cepsim.query.outline import Outline, RuleOutline, attributes, conditions, mentions

SPECIAL = ("ts", "type", "id")

_PLAIN: dict[type, list[Any]] = {
    int: [0, 1, 2, 3, 4],
    float: [0.0, 1.0, 1.5, 2.0, 0.1, 2.7, -0.3, 0.7, 1.1, 0.2],
    str: ["p", "q", "r"],
    bool: [False, True],
    list: [[1.0, 2.0, 3.0], [1.0, 2.5, 2.0], [3.0, 0.1, 0.2], [2.0, 2.0, 2.0], [1.0, 2.0]],
}
EXTREMES: dict[type, list[Any]] = {
    int: [INT_MAX, INT_MIN, INT_MAX - 1, 2**53 + 1, -(2**62), 3_037_000_500],
    float: [1e308, -1e308, 2.0**63, 2.0**53, 5e-324],
}
# What the generated queries mean by their attributes, where a condition does not show it.
_CONVENTIONS = {"y": float, "s": str, "f": bool, "v": list}


class Domains:
    def __init__(self, queries: Sequence[Outline], conventional: bool = False) -> None:
        names = {name.text for query in queries for name in attributes(query)}
        self.names = sorted(names - set(SPECIAL) - {"arrival"})
        self.reads_arrival = "arrival" in names
        self._hints: dict[str, set[type]] = defaultdict(set)
        self._constants: dict[str, list[Any]] = defaultdict(list)
        self._linked: list[set[str]] = []
        for query in queries:
            for part in conditions(query):
                self._learn(part, bool)
            for output in query.outputs:
                self._learn(output.value, None)
        for _ in self._linked:
            for linked in self._linked:
                shared = set().union(*(self._hints[name] for name in linked)) - {float}
                for name in linked:
                    self._hints[name] |= shared
        self.kinds = {name: self._kind(name, conventional) for name in self.names}
        self.values = {name: self._values(name) for name in self.names}

    def _learn(self, node: s.Expression, wanted: type | None) -> None:
        if isinstance(node, s.Attribute) and wanted:
            self._hints[node.name.text].add(wanted)
        if not isinstance(node, s.Operation):
            return
        if node.operator in (*s.COMPARISONS, "in"):
            direct = [x for x in node.operands if isinstance(x, s.Attribute | s.Aggregate)]
            names = {x.name.text for x in direct if x.name}
            self._linked.append(names)
            literals = [x.value for x in node.operands if isinstance(x, s.Literal)]
            for name in names:
                self._hints[name] |= {type(value) for value in literals}
                self._hints[name] |= {str} if "type" in names else set()
            for name in {leaf.name.text for leaf in mentions(node) if leaf.name}:
                self._constants[name] += [
                    x.value for x in s.leaves(node) if isinstance(x, s.Literal)
                ]
        inner = {"and": bool, "or": bool, "not": bool, "corr": list}.get(node.operator)
        for operand in node.operands:
            self._learn(operand, inner)

    def _kind(self, name: str, conventional: bool) -> type:
        if conventional:
            return _CONVENTIONS.get(name, int)
        return next((kind for kind in (list, str, bool, float) if kind in self._hints[name]), int)

    def _values(self, name: str) -> list[Any]:
        kind, constants = self.kinds[name], self._constants[name]
        if kind is str:
            near = [constant for constant in constants if isinstance(constant, str)]
        else:
            near = self.around(name, 0) if kind in (int, float) else []
        return _PLAIN[kind] + [value for value in dict.fromkeys(near) if value not in _PLAIN[kind]]

    def around(self, name: str, base: float) -> list[Any]:
        """Numbers on each side of where an attribute's conditions turn, seen from `base`."""
        kind = self.kinds[name]
        shifts = [0, *(c for c in dict.fromkeys(self._constants[name]) if type(c) in (int, float))]
        centres = [base + shift for shift in shifts]
        if base:
            centres += [x for shift in shifts[1:] for x in (base - shift, base * shift)]
        steps = (0, 1, -1) if kind is int else (0, 0.5, -0.5)
        return [kind(c + step) for c in centres for step in steps if abs(c) < INT_MAX - 1]


def durations(query: Outline) -> Iterator[s.Duration]:
    if isinstance(query, RuleOutline):
        ranges = (lookback.range for lookback in query.lookbacks())
        yield from (within.duration for within in ranges if isinstance(within, s.Within))
    else:
        sizes = (query.query.window.size, query.query.window.every)
        yield from (size for size in sizes if isinstance(size, s.Duration))


def time_unit_for(queries: Sequence[Outline]) -> str | None:
    """What `ts` should count: the longest of s, ms, us and ns that makes all durations whole."""
    parts = (part for q in queries for part in (*conditions(q), *(out.value for out in q.outputs)))
    found = [leaf for part in parts for leaf in s.leaves(part) if isinstance(leaf, s.Duration)]
    found += [duration for query in queries for duration in durations(query)]
    lengths = [each.amount * unit_ns(each.unit) for each in found if each.unit]
    whole = (
        u
        for u in ("s", "ms", "us")
        if all(Fraction(n, unit_ns(u)).denominator == 1 for n in lengths)
    )
    return next(whole, "ns") if lengths else None
