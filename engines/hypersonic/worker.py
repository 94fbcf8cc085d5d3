"""A worker: it takes events or partial matches, buffers them, and compares them with the others."""

import random
from collections import Counter, defaultdict
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from cepsim.engines.hypersonic.agent import Agent, Outbox, Visit
from cepsim.engines.hypersonic.automaton import Part, Query, State
from cepsim.engines.hypersonic.buffers import Fragment
from cepsim.engines.hypersonic.items import EVENTS, MATCHES, TICKET, stacked
from cepsim.engines.hypersonic.marks import Message, item_count
from cepsim.engines.hypersonic.matcher import NO_EVENTS, Matcher
from cepsim.events.kinds import INT_MAX, Ints
from cepsim.kernels.state import Allowance
from cepsim.sim.primitives import (
    Acquire,
    Link,
    Lock,
    Machine,
    Process,
    Queue,
    ReceiveAny,
    Release,
    Request,
    Work,
)

T = TypeVar("T")
Steps = Generator[Request, Any, T]

_BUFFER_NAMES = "event", "match"


class Scan(NamedTuple):
    """Comparisons to make."""

    state: State
    partials: Ints
    events: Ints
    trigger: int  # the side that has just arrived


class Duty(NamedTuple):
    """Where a worker starts, and what it may do."""

    agent: Agent
    role: int  # EVENTS or MATCHES
    role_dynamic: bool
    reach: list[Agent]  # all that it may work for
    is_alone: bool  # it has its agent to itself, and needs no lock


@dataclass
class Ledger:
    """What a worker has spent on one agent."""

    busy_ns: float = 0
    computation_ns: float = 0  # of that time: comparing, and making what passes
    lock_wait_ns: int = 0


class Hop(NamedTuple):
    time_ns: int
    source: Agent
    target: Agent


def _is_on_trial(part: Part) -> bool:
    """Partial matches at a negation are never stored: they are judged once, and go on or not."""
    return part.state.is_negation and part.side == MATCHES


class Worker:
    def __init__(self, number: int, duty: Duty, machine: Machine, allowance: Allowance) -> None:
        self.number, self.duty, self.agent = number, duty, duty.agent
        self._machine, self._allowance = machine, allowance
        self.ledgers: defaultdict[Agent, Ledger] = defaultdict(Ledger)
        self.hops: list[Hop] = []
        self._bell = machine.queue(f"bell of worker {number}", INT_MAX)
        self._unfinished = list(duty.reach)
        self._fragments: dict[tuple[State, int], Fragment] = {}
        self._matchers: dict[Query, Matcher] = {}
        self._outbox, self._owed = Outbox(), Counter[str]()
        self._random = random.Random(number).random
        self._free_from, self._is_held_back, self._piece = 0, False, machine.quantum
        for agent in duty.reach:
            agent.bells.append(self._bell)
        self.agent.residents.add(number)
        self._is_free = len(duty.reach) > 1 and bool(self.agent.staying[duty.role])
        if not self._is_free:
            self.agent.staying[duty.role].add(number)

    def run(self) -> Process:
        while self._unfinished:
            message = yield ReceiveAny(self._inputs())
            if isinstance(message, Agent):
                self._unfinished.remove(message)
                continue
            if message.channel.agent is not self.agent:
                yield from self._migrate(message.channel.agent)
            yield from self._serve(message)
        self._fragments.clear()  # a result keeps its engine, for the picture
        self._matchers.clear()

    # ---- Choosing work: role-dynamic (section 3.3.2) and agent-dynamic (section 4.1)

    def _streams(self, agent: Agent) -> list[Queue]:
        by_role = [agent.events.queue], [agent.loop.queue, agent.matches.queue]
        role = self.duty.role
        return by_role[role] + by_role[1 - role] if self.duty.role_dynamic else by_role[role]

    def _inputs(self) -> list[Queue]:
        """Algorithm 1: the primary role, the secondary, then other agents from a random one on."""
        agent, inputs = self.agent, self._streams(self.agent)
        if self._is_free or agent not in self._unfinished:
            others = [other for other in self._unfinished if other is not agent]
            first = int(self._random() * len(others))
            for other in others[first:] + others[:first]:
                inputs += self._streams(other)
            if self._is_held_back and agent.output.agent in others:
                # More work here would only wait for room again.
                inputs = self._streams(agent.output.agent) + inputs
        return [*inputs, self._bell]

    def _migrate(self, target: Agent) -> Steps[None]:
        self._machine.probe("migration")
        yield from self._acquire(self.agent.lock)
        self.agent.residents.remove(self.number)
        yield from self._release(self.agent.lock)
        self.hops.append(Hop(self._machine.now_ns, self.agent, target))
        self.agent = target
        yield from self._acquire(target.lock)
        target.residents.add(self.number)
        self._free_from = target.query.windows.one_later(target.progress)
        yield from self._release(target.lock)

    # ---- One message

    def _serve(self, message: Message) -> Steps[None]:
        agent, scans = self.agent, []
        self.ledgers[agent].busy_ns += item_count(message) * self._machine.costs.hand_off_ns
        self._is_held_back = False
        if message.parts and message.channel is not agent.loop and not self.duty.is_alone:
            self._note_role(message)
        for part in message.parts:
            scans += yield from self.meet(part)
            while scans:  # depth first, so that few partial matches are in hand at once
                if self._outbox.items >= self._piece:
                    yield from self._hand_over(None)
                scans += yield from self._compare(scans.pop())
        yield from self._hand_over(message)

    def _note_role(self, message: Message) -> None:
        if message.parts[0].side != self.duty.role:
            self._machine.probe("secondary role")

    def meet(self, part: Part) -> Steps[list[Scan]]:
        """Take items into their state, and return the comparisons that fall to this worker."""
        if _is_on_trial(part):
            yield from self._acquire(self.agent.lock, len(part.items))
            part = self.agent.hold_back(part)
            visit = self.agent.visit(part) if len(part.items) else None
            yield from self._release(self.agent.lock)
        else:
            visit = yield from self.store(part)
        return (yield from self.look(part, visit)) if visit else []

    def store(self, part: Part) -> Steps[Visit]:
        """The fragment stays locked from before the stamp until the items are in it, so whoever
        gets a later stamp finds them."""
        (state, side, items), agent = part, self.agent
        if (state, side) not in self._fragments:
            name = f"{_BUFFER_NAMES[side]} buffer of {state.name} at worker {self.number}"
            self._fragments[state, side] = Fragment(name, side)
        fragment, expiries = self._fragments[state, side], agent.expiries(part)
        yield from self._acquire(fragment.lock, len(items))
        yield from self._acquire(agent.lock, len(items))
        visit = agent.enter(part, fragment, self.number, int(expiries.max()))
        yield from self._release(agent.lock)
        self._outbox.pointers += fragment.store(items, expiries, visit.stamp, visit.marks[side])
        yield from self._release(fragment.lock)
        self._owed["lookup"] += len(items)
        if side == MATCHES and expiries[0] <= visit.marks[side]:
            is_remote = isinstance(agent.matches.route, Link)
            self._machine.probe(f"match a window late{' over a link' * is_remote}")
        return visit

    def look(self, part: Part, visit: Visit) -> Steps[list[Scan]]:
        """Visit each fragment of the opposite buffer, purging it on the way."""
        (state, side, items), views = part, []
        low, high = self.agent.bearing(part)
        for fragment in visit.fragments:
            yield from self._acquire(fragment.lock, len(items))
            if purged := fragment.purge(visit.marks[1 - side]):
                self._machine.probe("purge")
                self._outbox.pointers += purged
            views.append(fragment.view(visit.stamp, low, high))
            yield from self._release(fragment.lock)
        self._owed["lookup"] += len(items) * len(views)
        if not (views := [view for view in views if len(view)]):
            return [Scan(state, items, NO_EVENTS, side)] if _is_on_trial(part) else []
        others = stacked(views)
        return [Scan(state, *((others, items) if side == EVENTS else (items, others)), side)]

    def _compare(self, scan: Scan) -> Steps[list[Scan]]:
        state, outbox, query = scan.state, self._outbox, scan.state.query
        if query not in self._matchers:
            self._matchers[query] = Matcher(query, self._allowance)
        done, looping, onward, work = self._matchers[query].compare(*scan[:3])
        left = [scan._replace(partials=scan.partials[done:])] if done < len(scan.partials) else []
        is_fused = state in self.agent.after
        confirms = not (is_fused or self.agent.output.agent or query.needs_settling)
        work["match"] = len(onward) * confirms
        self.ledgers[self.agent].computation_ns += self._machine.costs.of(dict(work))
        self._owed.update(work)
        yield from self._pay(
            judged_match=done * state.is_negation,
            scanned_match=done,
            scanned_event=len(scan.events),
            made_word=looping.size + onward.size,
            keyed_match=done * (len(query.plan.layout.keys) > 0),
        )
        if len(looping):
            self._machine.probe("self-loop")
            outbox.looping.setdefault(state, []).append(looping)
            outbox.items += len(looping)
        if len(onward) == 0:
            return left
        if is_fused:
            return left + (yield from self.pass_inside(scan, onward))
        if confirms:
            tickets = query.sink.confirm(self._matchers[query].matches(onward))
            onward[:, TICKET] = tickets
        outbox.onward.append(onward)
        outbox.items += len(onward)
        return left

    def pass_inside(self, scan: Scan, partials: Ints) -> Steps[list[Scan]]:
        """In a fused agent, a state's output enters the next state with no queue between."""
        self._machine.probe("fusion")
        return (yield from self.meet(Part(self.agent.after[scan.state], MATCHES, partials)))

    def _hand_over(self, finished: Message | None) -> Steps[None]:
        agent = self.agent
        if self._owed:
            yield from self._pay()
        yield from self._acquire(agent.lock)
        sends = agent.hand_over(self._outbox, finished)
        self._outbox, self._piece = Outbox(), agent.piece()
        if finished and len(self.duty.reach) > 1:
            self._is_free = agent.lets_go(self.number, self.duty.role, self._free_from)
        yield from self._release(agent.lock)
        for send in sends:
            self._is_held_back |= yield send
            self.ledgers[agent].busy_ns += send.items * self._machine.costs.hand_off_ns

    # ---- Costs

    def _acquire(self, lock: Lock, items: int = 1) -> Steps[None]:
        """A lock is held once for a quantum of items, but paid for as if taken for each."""
        if not self.duty.is_alone:
            ledger = self.ledgers[self.agent]
            ledger.lock_wait_ns += yield Acquire(lock)
            ledger.busy_ns += self._machine.costs.lock_ns
            if items > 1:
                self._owed["lock"] += items - 1

    def _release(self, lock: Lock) -> Steps[None]:
        if not self.duty.is_alone:
            yield Release(lock)

    def _pay(self, **overheads: float) -> Steps[None]:
        start, end = yield Work(**self._owed).besides(**overheads)
        self._owed.clear()
        self.ledgers[self.agent].busy_ns += end - start
