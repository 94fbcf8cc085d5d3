"""Narrow each step's column filters by what the other steps' comparisons leave possible.

With x in 0..999, `b.x > a.x + 200 AND c.x > b.x + 200` needs a.x <= 597. This reads the whole
table's least and greatest cells, so a modelled engine must not use it.
"""

from cepsim.query import plan as p
from cepsim.query.code import Coder
from cepsim.query.comparisons import Range, as_range, as_relation
from cepsim.query.outline import Alternative

_WORTHWHILE = 0.9  # a filter that keeps more of a column's range than this saves nothing
_ROUNDS = 32


def implied_ranges(
    alternative: Alternative, anchored: bool, coder: Coder
) -> dict[str, list[Range]]:
    stages = alternative.stages
    # Under any other policy, leaving out a hopeless event would change what is selected.
    if any(stage.policy != "each" for stage in stages[anchored and stages[0].plain :]):
        return {}
    members = {member.variable: member for stage in stages for member in stage.members}
    whole: dict[tuple[str, int], tuple[int, int]] = {}
    at_least = []  # (x, y, gap): x >= y + gap
    for name, member in members.items():
        for part in member.parts:
            relation = as_relation(part, name, coder.types)
            if not relation or relation.other.previous or relation.other.variable not in members:
                continue
            ends = []
            for side in (relation.own, relation.other):
                column = coder.types.column(side.name)
                ends.append((side.variable, column.slot))
                whole[ends[-1]] = column.least, column.most
            strict = not relation.accepts & p.ACCEPTS["="]
            if not relation.accepts & p.ACCEPTS["<"]:
                at_least.append((ends[0], ends[1], relation.offset + strict))
            if not relation.accepts & p.ACCEPTS[">"]:
                at_least.append((ends[1], ends[0], strict - relation.offset))
    low = {cell: least for cell, (least, _) in whole.items()}
    high = {cell: most for cell, (_, most) in whole.items()}
    for name, member in members.items():
        for kept in filter(None, (as_range(part, name, coder) for part in member.parts)):
            if kept.action == p.KEEP_RANGE and (cell := (name, kept.slot)) in whole:
                low[cell], high[cell] = max(low[cell], kept.low), min(high[cell], kept.high)
    for _ in range(min(len(at_least), _ROUNDS)):
        for larger, smaller, gap in at_least:
            low[larger] = max(low[larger], low[smaller] + gap)
            high[smaller] = min(high[smaller], high[larger] - gap)
    ranges: dict[str, list[Range]] = {}
    for cell, (least, most) in whole.items():
        if high[cell] - low[cell] + 1 <= _WORTHWHILE * (most - least + 1):
            limits = (low[cell], high[cell]) if low[cell] <= high[cell] else (1, 0)
            ranges.setdefault(cell[0], []).append(Range(p.KEEP_RANGE, cell[1], *limits))
    return ranges
