"""The merger: it puts the last agents' output in order, and settles consumption."""

import numpy as np

from cepsim.engines.hypersonic.automaton import Query
from cepsim.engines.hypersonic.consumption import Consumption
from cepsim.engines.hypersonic.items import (
    ALLOWANCE_BYTES,
    BINDINGS,
    LAST,
    LENGTH,
    MATCHES,
    NEGATING,
    POINTER_BYTES,
    TICKET,
    WINDOW,
    pointers,
)
from cepsim.engines.hypersonic.marks import Channel, Floors, Message, Waiting
from cepsim.engines.hypersonic.matcher import Matcher
from cepsim.events.kinds import Ints
from cepsim.kernels.state import VARIABLE_BITS, VARIABLE_MASK, Allowance
from cepsim.sim.primitives import Machine, Process, Queue, Receive, Work


def merger(
    machine: Machine, allowance: Allowance, inbox: Queue, channels: dict[Query, list[Channel]]
) -> Process:
    orders: dict[Channel, _Order] = {}
    for number, (query, own) in enumerate(channels.items()):
        orders |= dict.fromkeys(own, _Order(f"merger {number}", query, own, machine, allowance))
    unfinished = len(channels)
    while unfinished:
        message = yield Receive(inbox)
        order = orders[message.channel]
        yield from order.take(message)
        unfinished -= order.mark() == order.query.windows.end


def in_order(candidates: Ints) -> Ints:
    """By window, then last event, then all events, then their variables."""
    if len(candidates) == 1:
        return candidates
    lengths = candidates[:, LENGTH]
    bindings = candidates[:, BINDINGS : BINDINGS + lengths.max()].T
    bindings = np.where(np.arange(len(bindings))[:, None] < lengths, bindings, 0)[::-1]
    keys = [*bindings & VARIABLE_MASK, *bindings >> VARIABLE_BITS]
    keys = [key for key in keys if (key != key[0]).any()]
    return candidates[np.lexsort([*keys, candidates[:, LAST], candidates[:, WINDOW]])]


class _Order:
    """One query's part of the merger."""

    def __init__(
        self,
        name: str,
        query: Query,
        channels: list[Channel],
        machine: Machine,
        allowance: Allowance,
    ) -> None:
        self.name, self.query, self._channels = name, query, channels
        self._machine, self._allowance = machine, allowance
        self._waiting, self._pointers = Waiting(Floors()), 0
        if query.needs_settling:
            self._consumption, self._matcher = Consumption(query), Matcher(query, allowance)

    def mark(self) -> int:
        return min(channel.mark for channel in self._channels)

    def due_marks(self, candidates: Ints) -> Ints:
        """Nothing can precede a candidate once all earlier windows have closed, and every candidate
        that ends with it or before it has come."""
        return np.maximum(self.query.windows.turns[candidates[:, WINDOW]], candidates[:, LAST] + 1)

    def take(self, message: Message) -> Process:
        for _, _, candidates in message.parts:
            self._waiting.add(candidates, self.due_marks(candidates))
            self._account(pointers(MATCHES, candidates))
        message.channel.finish(message)
        if (ready := self._waiting.take(self.mark())) is not None:
            self._account(-pointers(MATCHES, ready))
            yield from self._emit(in_order(ready))
        if self._pointers:
            self._machine.probe("match held for order")

    def _emit(self, candidates: Ints) -> Process:
        sink = self.query.sink
        if not self.query.needs_settling:
            yield Work(merge=len(candidates)).besides(sorted_word=candidates.size)
            sink.emit(candidates[:, TICKET])
            return
        matches, visits = self._consumption.settle(candidates)
        if matches[:, NEGATING].any():
            self._machine.probe("negating event consumed")
        work = Work(merge=len(candidates), visit=visits, match=len(matches))
        yield work.besides(sorted_word=candidates.size)
        sink.emit(sink.confirm(self._matcher.matches(matches)))

    def _account(self, change: int) -> None:
        self._pointers += change
        self._machine.hold(self.name, self._pointers * POINTER_BYTES)
        self._allowance.spend(change * ALLOWANCE_BYTES, self.query.plan.name)
