"""`round-robin`: the framework with the simplest scheduler."""

import numpy as np
from pydantic import Field

from cepsim.engines.batch_scheduling.instance import Shared, instance
from cepsim.engines.batch_scheduling.merger import merger
from cepsim.engines.batch_scheduling.processing import HELD
from cepsim.engines.batch_scheduling.splitter import splitter
from cepsim.engines.batch_scheduling.stream import stream_for
from cepsim.query.compile import Shortcuts
from cepsim.query.outline import Outline
from cepsim.sim import settings
from cepsim.sim.engine import Engine, Job
from cepsim.sim.primitives import Link, Machine


class RoundRobinOptions(settings.Options):
    column_filters: bool = Field(
        True, description="the splitter tests one-event conditions, and drops what no step can use"
    )
    key_groups: bool = Field(
        True, description="the splitter treats a.key = b.key like PARTITION BY key"
    )


class RoundRobin(Engine):
    """A splitter deals windows in turn to operator instances, and a merger orders their matches."""

    Options = RoundRobinOptions
    probes = (
        "back pressure", "match held for order", "out-of-order arrival", "partial matches repacked",
        "purge",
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
        return Shortcuts(self.options.column_filters, self.options.key_groups)

    def build(self, job: Job, machine: Machine) -> None:
        streams = [stream_for(plan, job.events, job.allowance) for plan in job.plans]
        shared = [Shared(stream, np.zeros(len(stream.windows), HELD)) for stream in streams]
        count, reports = len(machine.workers), machine.queue("reports")
        inboxes = [machine.queue(f"inbox {index}") for index in range(count)]
        links = [Link(f"splitter to {inbox.name}", inbox) for inbox in inboxes]
        splitting = splitter(job, machine, streams, links, lambda windows: windows % count)
        machine.start("splitter", machine.helper("splitter"), splitting)
        for index, (core, inbox) in enumerate(zip(machine.workers, inboxes, strict=True)):
            out = Link(f"instance {index} to merger", reports)
            machine.start(f"instance {index}", core, instance(job, machine, shared, inbox, out))
        machine.start("merger", machine.helper("merger"), merger(job, machine, reports, count))
