"""`aip` and `cdp`."""

from pydantic import Field

from cepsim.engines.cdp import patterns, pool
from cepsim.engines.cdp.automata import AipRule
from cepsim.engines.cdp.columns import Columns
from cepsim.engines.cdp.sequences import CpuRule
from cepsim.engines.cdp.shape import SHORTCUTS, Shape
from cepsim.query.compile import Shortcuts
from cepsim.query.outline import Outline, RuleOutline
from cepsim.query.rules import range_steps
from cepsim.sim import settings
from cepsim.sim.engine import Engine, Job
from cepsim.sim.primitives import Machine


class CdpOptions(settings.Options):
    key_index: bool = Field(
        True, description="look events up by their parameters, instead of scanning a column"
    )


class ColumnEngine(Engine):
    @classmethod
    def refusal(cls, query: Outline) -> str | None:
        return patterns.refusal(query)

    def shortcuts(self) -> Shortcuts:
        return SHORTCUTS


def columns_of(job: Job, key_index: bool) -> list[Columns]:
    return [Columns(Shape(plan, job.events, key_index), 0, len(job.events)) for plan in job.plans]


def _start(job: Job, machine: Machine, kind: type[CpuRule], key_index: bool) -> None:
    rules = [
        pool.OnCpu(job, machine, query, kind(columns, machine.costs, job.allowance))
        for query, columns in enumerate(columns_of(job, key_index))
    ]
    pool.start_dispatcher(job, machine, pool.start_pool(machine, machine.workers, rules))


class Cdp(ColumnEngine):
    """Events wait in columns until a terminator comes. Each rule runs on one core."""

    Options = CdpOptions
    probes = pool.PROBES

    def build(self, job: Job, machine: Machine) -> None:
        _start(job, machine, CpuRule, self.options.key_index)


class Aip(ColumnEngine):
    """The automata that CDP is compared with. Each rule runs on one core."""

    probes = pool.PROBES

    @classmethod
    def refusal(cls, query: Outline) -> str | None:
        if isinstance(query, RuleOutline):
            for earlier, step in zip(query.variables, query.steps[1:], strict=False):
                if range_steps(step.range)[0].text != earlier:
                    return (
                        f"step {step.role.variable} branches off an earlier step than {earlier}, "
                        "and an automaton is one chain of states"
                    )
        return super().refusal(query)

    def build(self, job: Job, machine: Machine) -> None:
        _start(job, machine, AipRule, key_index=False)
