"""`hypersonic`, and `state-parallel`, which is its outer layer alone."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from cepsim.engines.hypersonic import automaton, report
from cepsim.engines.hypersonic.agent import Agent
from cepsim.engines.hypersonic.automaton import Chain, Query
from cepsim.engines.hypersonic.balancing import Allotment, Balancer, CostModel
from cepsim.engines.hypersonic.items import EVENTS, MATCHES
from cepsim.engines.hypersonic.marks import Channel
from cepsim.engines.hypersonic.merger import merger
from cepsim.engines.hypersonic.report import Placed
from cepsim.engines.hypersonic.splitter import splitter
from cepsim.engines.hypersonic.statistics import measure, prefix_length
from cepsim.engines.hypersonic.worker import Duty, Worker
from cepsim.engines.options import ShortcutOptions
from cepsim.engines.stream import preparation
from cepsim.events.kinds import Ints
from cepsim.query.compile import Shortcuts
from cepsim.query.outline import Outline
from cepsim.sim.engine import Engine, Job
from cepsim.sim.primitives import Machine, Queue

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class StateParallelOptions(ShortcutOptions):
    hosts: int = Field(
        1,
        ge=1,
        le=1024,
        description="hosts that the agents are spread over; links join them",
        examples=[2, 3, 8],
    )
    prefix_events: int | None = Field(
        None,
        ge=1,
        description="events on which rates and selectivities are measured before the run",
        examples=[1, 4],
    )


class HypersonicOptions(StateParallelOptions):
    allocation: Literal["cost", "equal"] = Field(
        "cost", description="share the workers out by the cost model, or equally"
    )
    role_dynamic: bool = Field(
        True, description="an idle event worker takes partial matches, and the other way round"
    )
    agent_dynamic: bool = Field(True, description="an idle worker migrates to another agent")
    fusion: bool = Field(
        True, description="an agent with a share of under two workers joins a neighbour"
    )
    workers_per_core: int = Field(
        1, ge=1, le=8, description="workers that take turns on each core", examples=[2, 3, 3]
    )


def _connect(
    placed: list[Placed], found: Queue
) -> tuple[dict[Chain, list[Agent]], dict[Query, list[Channel]]]:
    """Give each agent its output. Returns each chain's agents, and the channels to the merger."""
    agents: dict[Chain, list[Agent]] = {}
    channels: dict[Query, list[Channel]] = {}
    for each, following in zip(placed, [*placed[1:], None], strict=True):
        agent = each.agent
        agents.setdefault(each.chain, []).append(agent)
        if following and following.chain is each.chain:
            agent.output, agent.receiver = following.agent.matches, following.agent.states[0]
        else:
            agent.output, agent.receiver = Channel(found, each.host > 0), agent.states[-1]
            channels.setdefault(agent.query, []).append(agent.output)
    return agents, channels


class _Agents(Engine):
    """A splitter, chains of agents and a merger. A subclass decides who works where."""

    takes_locks = True

    @classmethod
    def refusal(cls, query: Outline) -> str | None:
        return automaton.refusal(query)

    def shortcuts(self) -> Shortcuts:
        return self.options.shortcuts()

    def worker_count(self, cores: int) -> int:
        return cores

    def allot(self, model: CostModel, chain_of: Ints, workers: int) -> list[Allotment]:
        raise NotImplementedError

    def duties(self, placed: list[Placed]) -> list[Duty]:
        raise NotImplementedError

    def build(self, job: Job, machine: Machine) -> None:
        queries = [Query(*each, job) for each in zip(job.plans, job.sinks, strict=True)]
        for query in queries:
            machine.prepare(**preparation(query.plan, query.rows, job.events))
        self._machine, self._events = machine, len(job.events)
        self._placed = self._place(job, machine, [c for query in queries for c in query.chains])
        found = machine.queue("candidates")
        agents, channels = _connect(self._placed, found)
        self._workers = [
            Worker(number, duty, machine, job.allowance)
            for number, duty in enumerate(self.duties(self._placed))
        ]
        splitting = splitter(job, machine, queries, agents)
        machine.start("splitter", machine.helper("splitter"), splitting)
        for worker in self._workers:
            core = machine.workers[worker.number % len(machine.workers)]
            machine.start(f"worker {worker.number}", core, worker.run())
        merging = merger(machine, job.allowance, found, channels)
        machine.start("merger", machine.helper("merger"), merging)

    def _place(self, job: Job, machine: Machine, chains: list[Chain]) -> list[Placed]:
        """Make the agents. The splitter and the merger are on the first host."""
        prefix = prefix_length(len(job.events), self.options.prefix_events)
        measured = [
            x for each in chains for x in measure(each, prefix, machine.costs, job.allowance)
        ]
        states = [state for chain in chains for state in chain.states]
        chain_of = np.repeat(np.arange(len(chains)), [len(chain.states) for chain in chains])
        workers = self.worker_count(len(machine.workers))
        model = CostModel(measured, machine.costs, workers, self.takes_locks)
        allotments, placed = self.allot(model, chain_of, workers), list[Placed]()
        hosts = min(self.options.hosts, len(allotments))
        for number, allotment in enumerate(allotments):
            own = slice(allotment.states.start, allotment.states.stop)
            chain, host = chains[chain_of[own.start]], number * hosts // len(allotments)
            feeder = placed[-1].host if placed and placed[-1].chain is chain else 0
            name = f"agent {number + 1} ({', '.join(state.name for state in states[own])})"
            agent = Agent(name, states[own], (host > 0, host != feeder), machine, job.allowance)
            placed.append(Placed(agent, chain, host, allotment, measured[own]))
        return placed

    def own_metrics(self) -> dict[str, Any]:
        return report.metrics(self._placed, self._workers, self._events, self._machine.now_ns)

    def draw_run(self, figure: "Figure") -> None:
        report.draw(self.own_metrics(), figure, self._machine.settings.is_measured)


_COMMON_PROBES = (
    "back pressure", "fusion", "match a window late", "match a window late over a link",
    "match held for order", "match waits for negated events", "negating event consumed",
    "out-of-order arrival", "purge", "self-loop",
)  # fmt: skip


class Hypersonic(_Agents):
    """A chain of agents, one to a state, whose workers share its buffers and follow the load."""

    Options = HypersonicOptions
    threads_name = "hypersonic"
    probes = (
        *_COMMON_PROBES, "fragment left behind", "last worker of a role stays", "migration",
        "secondary role",
    )  # fmt: skip

    def worker_count(self, cores: int) -> int:
        return cores * self.options.workers_per_core

    def allot(self, model: CostModel, chain_of: Ints, workers: int) -> list[Allotment]:
        balancer = Balancer(model, chain_of, self.options.allocation == "cost")
        starts = np.arange(len(chain_of))
        if self.options.fusion:
            starts = balancer.fused(starts, workers)
        return balancer.allot(starts, workers, least=2)

    def duties(self, placed: list[Placed]) -> list[Duty]:
        """Workers migrate within a host, if it has more than the two that each agent keeps."""
        duties, options = [], self.options
        for host in range(placed[-1].host + 1):
            local = [each for each in placed if each.host == host]
            agents = [each.agent for each in local]
            migrates = options.agent_dynamic and any(each.allotment.workers > 2 for each in local)
            duties += [
                Duty(
                    each.agent,
                    (MATCHES, EVENTS)[index % 2],
                    options.role_dynamic,
                    agents if migrates else [each.agent],
                    is_alone=False,
                )
                for each in local
                for index in range(each.allotment.workers)
            ]
        return duties


class StateParallel(_Agents):
    """A core for each state of the automaton. Further cores stay idle."""

    Options = StateParallelOptions
    probes = _COMMON_PROBES
    takes_locks = False

    def allot(self, model: CostModel, chain_of: Ints, workers: int) -> list[Allotment]:
        balancer = Balancer(model, chain_of, by_load=True)
        return balancer.allot(balancer.fitted(np.arange(len(chain_of)), workers), 0, least=1)

    def duties(self, placed: list[Placed]) -> list[Duty]:
        return [Duty(each.agent, EVENTS, True, [each.agent], is_alone=True) for each in placed]
