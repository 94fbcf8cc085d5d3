"""`ais`: its options, its costs, and the queries that it runs."""

from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from cepsim.engines.ais.automaton import Optimisations, automaton_of
from cepsim.engines.ais.merger import merger
from cepsim.engines.ais.meter import BEHIND, TALLY_NAMES
from cepsim.engines.ais.operator import PROBES, Operator, operate
from cepsim.engines.ais.picture import History
from cepsim.events.slack import assumed_slack
from cepsim.query import syntax as s
from cepsim.query.compile import Shortcuts
from cepsim.query.outline import Outline, RuleOutline
from cepsim.sim import settings
from cepsim.sim.engine import Engine, Job
from cepsim.sim.primitives import Machine
from cepsim.sim.settings import cost_like

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class AisOptions(settings.Options):
    ais_clock: bool = Field(
        True, description="append an event that follows all of its key's, without a search"
    )
    stack_partition: bool = Field(
        True, description="keep outdated instances out of sequence construction"
    )
    lazy_purge: bool = Field(
        True, description="watch only the last stack, and purge the others along its RIPs"
    )
    key_groups: bool = Field(True, description="treat a.key = b.key like PARTITION BY key")


class AisCosts(settings.Costs):
    stack_push_ns: float = cost_like("ingest", "write an instance into a stack")
    stack_search_ns: float = cost_like(
        "visit", "one step in the search for an instance's place or RIP"
    )
    stack_shift_ns: float = cost_like("filter", "move an instance up its stack")
    rip_repair_ns: float = cost_like("filter", "repair one RIP")
    purge_test_ns: float = cost_like("visit", "one test of the purge")


class Ais(Engine):
    """One worker matches a disordered stream as it arrives, in sorted stacks, with no buffer."""

    Options = AisOptions
    Costs = AisCosts
    probes = tuple(PROBES)

    @classmethod
    def refusal(cls, query: Outline) -> str | None:
        if isinstance(query, RuleOutline):
            return "it is a TESLA rule, and the stacks match PATTERN sequences"
        stages = query.alternatives[0].stages
        if isinstance(query.query.window.size, s.Count):
            return "it has a count window, which a late event would move"
        if query.until:
            return "it has UNTIL, so a late event could end a window earlier"
        if not query.anchored:
            return "it has FROM, and here a window opens at a sequence's first event"
        if query.consumed:
            return "it consumes events, and a late event could change which"
        if len(query.alternatives) > 1:
            return "it has OR, and the stacks hold one sequence"
        if not all(stage.plain for stage in stages):
            return "it has a repeat or a SET, and each stack gives one event to a sequence"
        if any(stage.policy != "each" for stage in stages[1:]):
            return "it selects FIRST or NEXT, and a late event could change the choice"
        return None

    def shortcuts(self) -> Shortcuts:
        return Shortcuts(key_groups=self.options.key_groups)

    def build(self, job: Job, machine: Machine) -> None:
        slack = assumed_slack(job.events, job.slack)
        optimisations = Optimisations(*(getattr(self.options, x) for x in Optimisations._fields))
        automata = [automaton_of(plan, slack, optimisations) for plan in job.plans]
        operators = [
            Operator(plan, automaton, job, machine)
            for plan, automaton in zip(job.plans, automata, strict=True)
        ]
        # A result keeps the engine for its picture, so the engine does not keep the stacks.
        self._tallies = [operator.meter.tallies for operator in operators]
        self._history = History(len(job.events))
        reports = machine.queue("reports")
        machine.start(
            "operator", machine.workers[0], operate(job, machine, operators, reports, self._history)
        )
        machine.start("merger", machine.helper("merger"), merger(job, machine, automata, reports))

    def own_metrics(self) -> dict[str, Any]:
        totals = np.sum(self._tallies, axis=0)
        totals[BEHIND] = self._tallies[0][BEHIND]  # every query sees the same events
        return dict(zip(TALLY_NAMES, totals.tolist(), strict=True))

    def draw_run(self, figure: "Figure") -> None:
        self._history.draw(figure)
