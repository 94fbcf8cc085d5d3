"""A query as chains of states: one chain for each alternative of its pattern."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cepsim.engines.hypersonic.windows import Windows
from cepsim.engines.stream import event_bytes, stream_for
from cepsim.events.kinds import Ints
from cepsim.kernels.bits import Bits
from cepsim.query.outline import Alternative, Outline, PatternOutline
from cepsim.query.plan import END, Plan
from cepsim.sim.engine import Job
from cepsim.sim.sink import Sink

TRAILING = -1


def refusal(query: Outline) -> str | None:
    if not isinstance(query, PatternOutline):
        return "it is a rule, which looks back from a terminator, and agents extend matches forward"
    if not query.anchored:
        return "its windows open by FROM, and an agent's partial match starts its own window"
    for alternative in query.alternatives:
        # An anchored window's first event is its opener, whatever the policy.
        for stage in alternative.stages[alternative.stages[0].plain :]:
            if stage.policy != "each":
                return (
                    f"'{stage.members[0].variable}' selects {stage.policy.upper()}, which depends "
                    "on the order of events, and an agent's workers take them in any order"
                )
    return None


class Query:
    """What every part of the engine may read of one query. Nothing here changes in a run."""

    def __init__(self, plan: Plan, sink: Sink, job: Job) -> None:
        assert isinstance(plan.outline, PatternOutline)
        stream = stream_for(plan, job.events, job.allowance)
        self.plan, self.sink, self.rows, self.row_at = plan, sink, stream.rows, stream.row_at
        self.event_bytes = event_bytes(stream)
        self.windows = Windows(plan, stream, job.events, job.allowance)
        self.openers = np.bitwise_or.reduce(self.rows.lanes[plan.windowing.openers])
        alternatives = plan.outline.alternatives
        self.chains = [
            Chain(self, alternative, entry)
            for alternative, entry in zip(alternatives, plan.program.entries.tolist(), strict=True)
        ]
        # Alternatives that differ only in their negations can find the same candidate.
        self.has_twins = len({tuple(each.stage_of()) for each in alternatives}) < len(alternatives)
        self.needs_settling = plan.consumes or self.has_twins
        self.consumable = self.rows_of(
            [
                index
                for index, step in enumerate(plan.program.steps)
                if step.members and plan.program.consumes[step.variable]
            ]
        )

    def rows_of(self, steps: list[int]) -> Bits:
        """The rows that pass the column filters of any of these steps."""
        lanes = sorted({self.plan.program.steps[index].lane for index in steps})
        if len(lanes) == 1:
            return self.rows.lanes[lanes[0]]
        return np.bitwise_or.reduce(self.rows.lanes[lanes])


@dataclass(frozen=True, eq=False)
class State:
    """A step, a SET or a negation: what one agent does, unless it is fused with another."""

    query: Query
    name: str
    step: int
    wanted: Bits  # its event stream
    # For a negation, the first variable after its gap, or TRAILING.
    following: int | None = None

    @property
    def is_negation(self) -> bool:
        return self.following is not None


class Part(NamedTuple):
    """Items on their way into a state."""

    state: State
    side: int  # EVENTS or MATCHES
    items: Ints


class Chain:
    def __init__(self, query: Query, alternative: Alternative, entry: int) -> None:
        self.query, self._alternative = query, alternative
        self.states = list(self._states(entry))
        self.openers = self.states[0].wanted & query.openers
        # The variable that the splitter binds, if the first step needs no agent.
        self.opens_as: int | None = None
        first, second = query.plan.program.steps[entry : entry + 2]
        has_checks = first.tests_to > first.tests_from or (
            second.policy == END and second.tests_to > second.tests_from
        )
        if first.most == 1 and not has_checks and len(self.states) > 1:
            self.opens_as, self.states = int(first.variable), self.states[1:]

    def _states(self, index: int) -> Iterator[State]:
        """A negation follows the stages that bound its gap, and those that its conditions read."""
        query, steps = self.query, self.query.plan.program.steps
        while True:
            step = steps[index]
            negations = range(step.negations_from, step.negations_to)
            for negation in negations:
                if steps[negation].reference >= 0 or step.policy == END:
                    yield self._negation(negation, int(steps[negation].reference))
            if step.policy == END:
                return
            members = list(range(index, index + step.members))
            names = (query.plan.outline.variables[steps[member].variable] for member in members)
            yield State(query, "&".join(names), index, query.rows_of(members))
            for negation in negations:
                if steps[negation].reference < 0:
                    yield self._negation(negation, int(step.variable))
            index += len(members)

    def _negation(self, step: int, following: int) -> State:
        alternative = self._alternative
        before = len(alternative.stages)
        if following != TRAILING:
            before = alternative.stage_of()[self.query.plan.outline.variables[following]]
        names = (each.role.variable for each in alternative.negations if each.before == before)
        return State(self.query, "!" + "/".join(names), step, self.query.rows_of([step]), following)
