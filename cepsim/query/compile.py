"""Compile an outline against a table of events into a `Plan`."""

import math
from dataclasses import dataclass

import numpy as np

from cepsim.events.kinds import INT_MAX, Ints, Kind
from cepsim.events.table import EventTable
from cepsim.events.timebase import MAX_TICKS
from cepsim.query import plan as p
from cepsim.query import syntax as s
from cepsim.query.bounds import implied_ranges
from cepsim.query.code import Coder, Scope, text_of
from cepsim.query.comparisons import reads_only
from cepsim.query.keys import implied_keys
from cepsim.query.outline import (
    Alternative,
    Lookback,
    Negation,
    Outline,
    PatternOutline,
    Role,
    RuleOutline,
    conditions,
    mentions,
)
from cepsim.query.rules import range_steps
from cepsim.query.steps import StepTable
from cepsim.query.typecheck import Types


@dataclass(frozen=True)
class Shortcuts:
    """Ways to do less work. None of them changes a result."""

    column_filters: bool = True
    key_groups: bool = True  # from equalities; PARTITION BY always groups
    look_ahead: bool = False  # rule events out by later ones, which no streaming engine can
    guides: bool = False  # prepare for guides and running totals, whose upkeep is not counted


def compile_plan(outline: Outline, events: EventTable, shortcuts: Shortcuts) -> p.Plan:
    types = Types(events)
    types.check(outline)
    variables = {name: index for index, name in enumerate(outline.variables)}
    keys = implied_keys(outline) if shortcuts.key_groups else []
    if isinstance(outline, RuleOutline):
        coder = Coder(types, variables, (), reserved=len(outline.aggregates))
        table = StepTable(coder, keys, shortcuts.column_filters, shortcuts.guides)
        entries, windowing = _rule_steps(outline, table)
        partition, clock = [], p.TICKS
    else:
        if outline.opener:
            variables[outline.opener.variable] = len(variables)
        coder = Coder(types, variables, outline.repeated)
        if shortcuts.guides:
            coder.keep_totals(conditions(outline))
        table = StepTable(coder, keys, shortcuts.column_filters, shortcuts.guides)
        entries, windowing = _pattern_steps(outline, table, shortcuts)
        partition, clock = list(outline.query.partition), _clock(outline)
    outputs = [coder.compile(output.value, Scope()) for output in outline.outputs]
    program = p.Program(
        table.step_array(),
        np.array(table.tests, p.TEST),
        np.array(coder.instructions, p.INSTRUCTION),
        _ints(entries),
        _ints(outputs),
        np.array([name in outline.consumed for name in outline.variables] + [False]),
        windowing.kind,
        any(step.get("most", 1) > 1 for step in table.steps) or bool(outline.repeated),
    )
    values = [
        p.Value(output.name.text, types.kind(output.value), text_of(output.value))
        for output in outline.outputs
    ]
    grouping = list(dict.fromkeys(partition + keys))
    layout = _layout(table, grouping, partition, clock)
    if shortcuts.look_ahead:
        layout = layout._replace(required=_required_lanes(program))
    return p.Plan(outline, program, layout, windowing, values, coder.registers)


def _ints(values: list, width: int = 0) -> Ints:
    array = np.array(values, np.int64)
    return array.reshape(-1, width) if width else array


def _layout(table: StepTable, keys: list[s.Name], partition: list[s.Name], clock: int) -> p.Layout:
    types = table.coder.types
    for key in partition:
        if types.column(key).kind is Kind.LIST:
            raise key.at.error(f"Cannot partition by '{key.text}': it holds lists.")
    lanes, null = list(enumerate(table.lanes)), types.events.null
    nullable = [key.slot for key in map(types.column, partition) if key.nullable]
    return p.Layout(
        np.array([(lane, *kept) for lane, (ranges, _) in lanes for kept in ranges], p.FILTER),
        _ints([(lane, entry) for lane, (_, entries) in lanes for entry in entries], 2),
        len(lanes),
        _ints(table.coder.slots),
        _ints([(key.slot, key.least, key.most) for key in map(types.column, keys)], 3),
        np.array([(0, p.REMOVE_RANGE, slot, null, null) for slot in nullable], p.FILTER),
        clock,
        _ints([]),
    )


def _required_lanes(program: p.Program) -> Ints:
    """Up to eight lanes in each of which every match has an event."""
    is_rule = program.window_kind == p.LOOKING_BACK
    lanes, policies = program.steps["lane"].tolist(), program.steps["policy"].tolist()
    starts = [0] if is_rule else program.entries.tolist()
    wanted = [set(lanes[start : policies.index(p.END, start)]) for start in starts]
    return _ints(sorted(set.intersection(*wanted))[:8])


# ---- PATTERN queries


def _clock(outline: PatternOutline) -> int:
    if not isinstance(outline.query.window.size, s.Count):
        return p.TICKS
    return p.PER_KEY if outline.query.partition else p.POSITIONS


def _pattern_steps(
    outline: PatternOutline, table: StepTable, shortcuts: Shortcuts
) -> tuple[list[int], p.Windowing]:
    entries, openers = [], []
    for alternative in outline.alternatives:
        ranges = {}
        if shortcuts.look_ahead:
            ranges = implied_ranges(alternative, outline.anchored, table.coder)
        entries.append(_add_alternative(alternative, table, ranges))
        if outline.anchored:
            firsts = alternative.stages[0].members
            openers += [table.lane(_alone(role), ranges.get(role.variable, ())) for role in firsts]
    if outline.opener:
        openers = [table.lane(outline.opener)]
    window = outline.query.window
    selecting = (
        stage
        for alternative in outline.alternatives
        for stage in alternative.stages[outline.anchored and alternative.stages[0].plain :]
    )
    # NEXT, counts per key and the order of hopping windows depend on events that no step wants.
    if window.every or _clock(outline) == p.PER_KEY or any(x.policy == "next" for x in selecting):
        table.every_row()
    until = table.add(outline.until) if outline.until else -1
    opener = outline.opener or outline.alternatives[0].stages[0].members[0]
    kind = p.HOPPING if window.every else p.OPENED if outline.opener else p.ANCHORED
    span, hop = _window_sizes(window, table.coder.types)
    reads = table.coder.variables[opener.variable]
    return entries, p.Windowing(kind, span, hop, _ints(sorted(set(openers))), until, reads)


def _alone(role: Role) -> Role:
    """A role with only the conditions that apply while nothing else is bound."""
    return Role(role.variable, role.types, [x for x in role.parts if reads_only(x, role.variable)])


def _window_sizes(window: s.Window, types: Types) -> tuple[int, int]:
    if isinstance(window.size, s.Count):
        return window.size.events - 1, window.every.events if isinstance(
            window.every, s.Count
        ) else 0
    if window.size is None:
        return INT_MAX, 0
    size = types.ticks(window.size)
    if not isinstance(window.every, s.Duration):
        return math.floor(size), 0
    hop = types.ticks(window.every)
    if hop.denominator != 1:
        raise window.every.at.error("This is not a whole number of the ticks that ts counts.")
    return math.ceil(size) - 1, int(hop)


def _add_alternative(alternative: Alternative, table: StepTable, ranges: dict) -> int:
    """Add its negations, its stages and its END step. Returns the first stage's step."""
    stages, stage_of = alternative.stages, alternative.stage_of()

    def checked_at(negation: Negation) -> int:
        """The first stage on entering which the gap and all that it mentions are known."""
        parts = negation.role.parts
        mentioned = (stage_of.get(leaf.variable, -1) for part in parts for leaf in mentions(part))
        return max(negation.before, 1 + max(mentioned, default=-1))

    checks = [{"negations_from": 0, "negations_to": 0} for _ in range(len(stages) + 1)]
    for negation in sorted(alternative.negations, key=checked_at):
        at, gap = checked_at(negation), -1
        if at > negation.before:
            gap = table.coder.variables[stages[negation.before].members[0].variable]
        index = table.add(negation.role, reference=gap)
        if checks[at]["negations_to"] == 0:
            checks[at]["negations_from"] = index
        checks[at]["negations_to"] = index + 1
    entry = len(table.steps)
    for stage, check in zip(stages, checks, strict=False):
        names = {member.variable for member in stage.members}
        for member in stage.members:
            table.add(
                member,
                names - {member.variable},
                ranges.get(member.variable, ()),
                policy=p.POLICIES[stage.policy],
                least=stage.least,
                most=stage.most or p.UNBOUNDED,
                members=len(stage.members),
                **check,
            )
    table.add_checks(alternative.final_parts, Scope(), policy=p.END, **checks[-1])
    return entry


# ---- TESLA rules


def _rule_steps(outline: RuleOutline, table: StepTable) -> tuple[list[int], p.Windowing]:
    coder = table.coder
    filtered = {leaf.variable for part in outline.filters for leaf in mentions(part)}
    aggregates = sorted(outline.aggregates, key=lambda each: each.role.variable not in filtered)
    coder.computed = {each.role.variable: register for register, each in enumerate(aggregates)}
    filters_step = len(outline.steps)
    negations_from = first_negation = filters_step + 1 + len(aggregates)
    for step in outline.steps:
        negations_to = negations_from + len(step.negations)
        _add_lookback(step, table, negations_from=negations_from, negations_to=negations_to)
        negations_from = negations_to
    table.add_checks(outline.filters, Scope(), policy=p.END)
    for each in aggregates:
        _add_lookback(
            each,
            table,
            function=p.FUNCTIONS[each.function],
            reads_to=_last_read(each, table),
            column=coder.column(each.attribute) if each.attribute else p.POSITION,
            is_float=coder.is_float(each.attribute),
        )
    for step in outline.steps:
        for negation in step.negations:
            _add_lookback(negation, table)
    for_outputs = filters_step + 1 + len(filtered & coder.computed.keys())
    openers = _ints([table.lane(outline.steps[0].role)])
    windowing = p.Windowing(p.LOOKING_BACK, _reach(outline, coder.types), 0, openers, -1, 0)
    return [filters_step, for_outputs, first_negation], windowing


def _last_read(aggregate: Lookback, table: StepTable) -> int:
    role = aggregate.role
    tested = (part for part in role.parts if not table.settled_key(part, role.variable))
    names = {leaf.variable for part in tested for leaf in mentions(part)} - {role.variable}
    names |= {name.text for name in range_steps(aggregate.range)}
    return max(table.coder.variables[name] for name in names)


def _add_lookback(lookback: Lookback, table: StepTable, **fields: int) -> None:
    ends = [table.coder.variables[name.text] for name in range_steps(lookback.range)]
    fields |= dict(zip(("reference", "other"), [*ends, -1, -1], strict=False))
    if isinstance(lookback.range, s.Within):
        fields["span"] = math.floor(table.coder.types.ticks(lookback.range.duration))
    table.add(lookback.role, (), (), policy=p.POLICIES[lookback.policy], **fields)


def _reach(outline: RuleOutline, types: Types) -> int:
    """The largest sum of `within` durations along a chain back from the terminator."""
    behind = {outline.variables[0]: 0}
    for lookback in outline.lookbacks():
        if isinstance(within := lookback.range, s.Within):
            reach = behind[within.reference.text] + math.floor(types.ticks(within.duration))
            if reach > MAX_TICKS:
                raise within.at.error("The rule reaches too far back: the limit is 2^62 ticks.")
            behind[lookback.role.variable] = reach
    return max(behind.values())
