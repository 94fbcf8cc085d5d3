"""An agent: what the workers of one state, or of several fused states, share under one lock.

An item is stamped as it is stored, and only then compared with the opposite buffer's items of lower
stamps. So each pair is compared once, by whichever of the two came second.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from cepsim.engines.hypersonic.automaton import TRAILING, Part, State
from cepsim.engines.hypersonic.buffers import Fragment, GlobalBuffer
from cepsim.engines.hypersonic.items import (
    ALLOWANCE_BYTES,
    EVENTS,
    LAST,
    MATCHES,
    POINTER_BYTES,
    WINDOW,
    earliest,
    pointers,
    stacked,
)
from cepsim.engines.hypersonic.marks import Channel, Floors, Message, Waiting
from cepsim.events.kinds import INT_MAX, Ints
from cepsim.kernels.state import Allowance
from cepsim.sim.primitives import Lock, Machine, Queue, Send

_FIRST_EVENTS = 8  # so that the first few events do not decide how coarse messages are


class Visit(NamedTuple):
    """Leave to look at the opposite buffer."""

    stamp: int
    fragments: list[Fragment]
    marks: tuple[int, int]  # by side: how far its buffer may be purged


class _Listing(NamedTuple):
    owner: int
    expiry: int  # its items' latest


@dataclass
class Outbox:
    """What a worker has made, and not yet handed over."""

    onward: list[Ints] = field(default_factory=list)
    looping: dict[State, list[Ints]] = field(default_factory=dict)
    items: int = 0
    pointers: int = 0  # the change in what the buffers hold


class Agent:
    """Call its methods only under `lock`."""

    output: Channel
    receiver: State  # of its output: the next agent's first state, or else its own last

    def __init__(
        self,
        name: str,
        states: list[State],
        links: tuple[bool, bool],
        machine: Machine,
        allowance: Allowance,
    ) -> None:
        """`links` says for each side whether its stream comes from another host."""
        self.name, self.states, self.query = name, states, states[0].query
        self._machine, self._allowance, self._windows = machine, allowance, self.query.windows
        self.lock = Lock(name)
        self.events = Channel(machine.queue(f"events of {name}"), links[EVENTS], self)
        self.matches = Channel(machine.queue(f"matches of {name}"), links[MATCHES], self)
        # A worker that waited for room in its own agent's queue could wait for itself.
        self.loop = Channel(machine.queue(f"self-loop of {name}", INT_MAX), False, self)
        self.after = dict(pairwise(states))
        self.bells: list[Queue] = []  # of the workers that must hear of its end
        self.residents: set[int] = set()
        self.staying: tuple[set[int], set[int]] = set(), set()  # by role: those not free to leave
        self.progress = self.peak_bytes = 0
        self._floors = Floors()
        self._waiting = {state: Waiting(self._floors) for state in states if state.is_negation}
        self._buffers: dict[State, list[dict[Fragment, _Listing]]] = {
            state: [{}, {}] for state in states
        }
        self._global = GlobalBuffer(self.query)
        self._stamp = self._pointers = self._looping = self._spent = self._items_sent = 0
        self._oldest_open = 0

    @property
    def has_ended(self) -> bool:
        return self.progress == self._windows.end

    # ---- Buffers

    def expiries(self, part: Part) -> Ints:
        """The purge mark from which on nothing needs each item. Needs no lock."""
        if part.side == EVENTS:
            return part.items[:, LAST] + 1
        return self._windows.closes[part.items[:, WINDOW]]

    def bearing(self, part: Part) -> tuple[int, int]:
        """The positions at which these items can meet the opposite buffer's. Needs no lock."""
        if part.side == EVENTS:
            return earliest(part.items), INT_MAX
        windows = part.items[:, WINDOW]
        low = self._windows.opens[windows.min()] if part.state.is_negation else earliest(part.items)
        return int(low), int(self._windows.closes[windows].max())

    def purge_marks(self, state: State) -> tuple[int, int]:
        """An event serves partial matches that end before it, or as a negation those whose window
        holds it. A partial match is of no use once all its window's events have been dealt with."""
        return self._oldest_open if state.is_negation else self.progress, self.events.mark

    def enter(self, part: Part, fragment: Fragment, owner: int, expiry: int) -> Visit:
        """Stamp items that their worker is about to store. It holds the fragment's lock."""
        listed = self._buffers[part.state][part.side]
        if fragment in listed:
            expiry = max(expiry, listed[fragment].expiry)
        listed[fragment] = _Listing(owner, expiry)
        self._global.admit(part.side, part.items)
        return self.visit(part)

    def visit(self, part: Part) -> Visit:
        self._stamp += 1
        listed, marks = self._buffers[part.state][1 - part.side], self.purge_marks(part.state)
        visit = Visit(self._stamp, list(listed), marks)
        for fragment in visit.fragments:
            owner, expiry = listed[fragment]
            if owner not in self.residents:
                self._machine.probe("fragment left behind")
                if may_forget(expiry, marks[1 - part.side]):  # this last visit empties it
                    del listed[fragment]
        return visit

    # ---- Negation

    def due_marks(self, part: Part) -> Ints:
        """How far the negated events must have come for each partial match to be judged."""
        return self.expiries(part) if part.state.following == TRAILING else part.items[:, LAST]

    def hold_back(self, part: Part) -> Part:
        """Keep the partial matches whose negating event may still come, and return the others."""
        self._global.admit(MATCHES, part.items)
        due = self.due_marks(part)
        is_early = due > self.events.mark
        if not is_early.any():
            return part
        self._machine.probe("match waits for negated events")
        self._waiting[part.state].add(early := part.items[is_early], due[is_early])
        self._pointers += pointers(MATCHES, early)
        return part._replace(items=part.items[~is_early])

    # ---- Output

    def piece(self) -> int:
        """Partial matches to a message: a quantum, or more where they far outnumber the events."""
        usual = max(2, len(self._machine.workers) // 8) * (self.events.mark + _FIRST_EVENTS)
        return self._machine.quantum * max(1, self._items_sent // usual)

    def hand_over(self, outbox: Outbox, finished: Message | None) -> list[Send]:
        """Number a worker's output, and move the marks if it has finished a message."""
        self._pointers += outbox.pointers
        self._items_sent += outbox.items
        sends = [
            send
            for state, batches in outbox.looping.items()
            for send in self._loop_back(state, stacked(batches))
        ]
        self._account()
        before = self.progress
        if finished:
            sends += self._finish(finished)
        pieces = []
        if outbox.onward:
            onward = stacked(outbox.onward)
            pieces = self._pieces(onward) if self.output.agent else [onward]
        messages = [[Part(self.receiver, MATCHES, items)] for items in pieces]
        sends += [self.output.send(parts, before) for parts in messages[:-1]]
        if messages or self.progress > before:
            sends.append(self.output.send(messages[-1] if messages else [], self.progress))
        return sends + [Send(bell, self) for bell in self.bells if self.has_ended]

    def _pieces(self, partials: Ints) -> list[Ints]:
        size = self.piece()
        return [partials[start : start + size] for start in range(0, len(partials), size)]

    def _loop_back(self, state: State, partials: Ints) -> list[Send]:
        """On the self-loop a message's mark is its own floor."""
        sends = []
        self._looping += pointers(MATCHES, partials)
        for items in self._pieces(partials):
            self._floors.add(floor := earliest(items))
            sends.append(self.loop.send([Part(state, MATCHES, items)], floor))
        return sends

    def _finish(self, message: Message) -> list[Send]:
        sends = []
        if message.channel is self.loop:
            self._floors.remove(message.mark)
            self._looping -= pointers(MATCHES, message.parts[0].items)
        else:
            message.channel.finish(message)
        for state, waiting in self._waiting.items():
            if (ready := waiting.take(self.events.mark)) is not None:
                self._pointers -= pointers(MATCHES, ready)
                sends += self._loop_back(state, ready)
        progress = min(self.events.mark, self.matches.mark, self._floors.lowest())
        if progress > self.progress:
            self.progress, self._oldest_open = progress, self._windows.oldest_open(progress)
            self._global.purge(self._oldest_open)
            if self.has_ended:
                self._buffers.clear()
                self._pointers = 0
            self._account()
        return sends

    def _account(self) -> None:
        size = self._global.events * self.query.event_bytes + self._pointers * POINTER_BYTES
        self.peak_bytes = max(self.peak_bytes, size)
        self._machine.hold(self.name, size)
        before, self._spent = self._spent, (self._pointers + self._looping) * ALLOWANCE_BYTES
        self._allowance.spend(self._spent - before, self.query.plan.name, "partial matches")

    # ---- Migration

    def lets_go(self, worker: int, role: int, free_from: int) -> bool:
        """Whether a worker that has finished a message may take its next one elsewhere."""
        staying = self.staying[role]
        staying.add(worker)
        if self.progress < free_from:
            return False
        if len(staying) == 1:
            self._machine.probe("last worker of a role stays")
            return False
        staying.remove(worker)
        return True


def may_forget(expiry: int, mark: int) -> bool:
    """A fragment whose owner has migrated is visited until all its items have expired."""
    return expiry <= mark
