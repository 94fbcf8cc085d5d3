"""The engine that every scheduler shares: a splitter, operator instances and a merger."""

from typing import TYPE_CHECKING, Any, ClassVar, cast

from cepsim.engines.batch_scheduling import picture, summary
from cepsim.engines.batch_scheduling.costs import WindowCosts
from cepsim.engines.batch_scheduling.instance import Connections, Deployed, Instance
from cepsim.engines.batch_scheduling.merger import merger
from cepsim.engines.batch_scheduling.options import FrameworkOptions
from cepsim.engines.batch_scheduling.query_operator import Blueprint
from cepsim.engines.batch_scheduling.scheduler import Scheduler
from cepsim.engines.batch_scheduling.splitter import QuerySplitter, listener, splitter
from cepsim.engines.batch_scheduling.timing import Latencies
from cepsim.engines.stream import Stream, preparation, stream_for
from cepsim.query.compile import Shortcuts
from cepsim.query.outline import Outline
from cepsim.query.plan import Plan
from cepsim.sim.engine import Engine, Job
from cepsim.sim.primitives import Link, Machine

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Framework(Engine):
    """A subclass adds `scheduler`."""

    Options: ClassVar[type[FrameworkOptions]] = FrameworkOptions
    Costs = WindowCosts
    probes: ClassVar[tuple[str, ...]] = (
        "back pressure", "match held for order", "out-of-order arrival", "partial matches repacked",
        "partial match woken by its value", "purge",
    )  # fmt: skip

    @classmethod
    def refusal(cls, query: Outline) -> str | None:
        if query.consumed:
            return (
                "it consumes events, so each window depends on the earlier ones, "
                "and the instances match their windows independently"
            )
        return None

    def shortcuts(self) -> Shortcuts:
        return self.options.shortcuts()

    def scheduler(self, job: Job, machine: Machine, plan: Plan, stream: Stream) -> Scheduler:
        raise NotImplementedError

    def build(self, job: Job, machine: Machine) -> None:
        costs, count = cast(WindowCosts, machine.costs), len(machine.workers)
        feedback_s = getattr(self.options, "feedback_s", None)
        splitters, deployed = [], []
        self._summaries: list[summary.QuerySummary] = []
        for plan, sink in zip(job.plans, job.sinks, strict=True):
            stream = stream_for(plan, job.events, job.allowance)
            machine.prepare(**preparation(plan, stream.rows, job.events))
            scheduler = self.scheduler(job, machine, plan, stream)
            splitters.append(QuerySplitter(job, machine, plan, stream, scheduler, feedback_s))
            latencies = Latencies(len(stream.rows.cells), count * scheduler.needs_samples)
            self._summaries.append(summary.QuerySummary(job, splitters[-1], latencies))
            blueprint = Blueprint(job, plan, stream, costs, not machine.settings.is_threaded)
            deployed.append(Deployed(blueprint, sink, latencies, type(scheduler)))
        _start(job, machine, splitters, deployed)

    def own_metrics(self) -> dict[str, Any]:
        options = self.options
        return summary.metrics(self._summaries, options.latency_bound_s, options.latency_lists)

    def draw_run(self, figure: "Figure") -> None:
        picture.draw(figure, self._summaries, self.own_metrics())


def _start(
    job: Job, machine: Machine, splitters: list[QuerySplitter], deployed: list[Deployed]
) -> None:
    count, reports = len(machine.workers), machine.queue("reports")
    feedback = machine.queue("feedback") if splitters[0].scheduler.needs_feedback else None
    inboxes = [machine.queue(f"inbox {index}") for index in range(count)]
    links = [Link(f"splitter to {inbox.name}", inbox) for inbox in inboxes]
    splitter_core = machine.helper("splitter")
    machine.start("splitter", splitter_core, splitter(job, machine, splitters, links))
    for index, (core, inbox) in enumerate(zip(machine.workers, inboxes, strict=True)):
        name = f"instance {index}"
        back = Link(f"{name} to splitter", feedback) if feedback else None
        connections = Connections(inbox, Link(f"{name} to merger", reports), back)
        machine.start(name, core, Instance(index, machine, deployed, connections).run())
    merging = merger(job, machine, reports, count, [len(each.opens) for each in splitters])
    machine.start("merger", machine.helper("merger"), merging)
    if feedback:
        machine.start("listener", splitter_core, listener(machine, feedback, splitters, count))
