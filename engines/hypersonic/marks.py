"""Progress marks, which say what can no longer come, and the channels that carry them.

The mark m on an event stream promises that all later events are at positions from m on. On a match
stream it promises the same of each later partial match's last event.
"""

from collections import Counter
from heapq import heappop, heappush
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cepsim.engines.hypersonic.automaton import Part
from cepsim.engines.hypersonic.items import EVENTS, earliest, pointers, stacked
from cepsim.engines.stream import MARK_BYTES
from cepsim.events.kinds import INT_MAX, Ints
from cepsim.sim.primitives import Link, Queue, Send

if TYPE_CHECKING:
    from cepsim.engines.hypersonic.agent import Agent


class Message(NamedTuple):
    channel: "Channel"
    number: int
    mark: int  # it holds once this message and all with lower numbers have been dealt with
    parts: list[Part]


class Channel:
    """A stream with many senders and many takers. Messages may be sent, and finished, in any order.

    The sending side numbers messages under its lock, and the taking side ticks them off under its.
    """

    def __init__(self, queue: Queue, over_link: bool, agent: "Agent | None" = None) -> None:
        self.queue, self.agent = queue, agent
        self.route = Link(f"link to {queue.name}", queue) if over_link else queue
        self._numbered = 0
        self.mark = 0
        self._awaited = 0
        self._finished: dict[int, int] = {}

    def send(self, parts: list[Part], mark: int) -> Send:
        message = Message(self, self._numbered, mark, parts)
        self._numbered += 1
        events = sum(len(part.items) for part in parts if part.side == EVENTS)
        size = sum(pointers(side, items) * state.query.event_bytes for state, side, items in parts)
        return Send(self.route, message, item_count(message), events, size + MARK_BYTES)

    def finish(self, message: Message) -> None:
        self._finished[message.number] = message.mark
        while self._awaited in self._finished:
            self.mark = max(self.mark, self._finished.pop(self._awaited))
            self._awaited += 1


def item_count(message: Message) -> int:
    """A mark rides on items, or else counts as one."""
    return sum(len(part.items) for part in message.parts) or 1


class Floors:
    """The marks that items under way hold progress down to."""

    def __init__(self) -> None:
        self._heap: list[int] = []
        self._gone: Counter[int] = Counter()

    def add(self, floor: int) -> None:
        heappush(self._heap, floor)

    def remove(self, floor: int) -> None:
        self._gone[floor] += 1
        while self._heap and self._heap[0] in self._gone:
            gone = heappop(self._heap)
            self._gone[gone] -= 1
            if self._gone[gone] == 0:
                del self._gone[gone]

    def lowest(self) -> int:
        return self._heap[0] if self._heap else INT_MAX


class Waiting:
    """Partial matches that each wait for a mark."""

    def __init__(self, floors: Floors) -> None:
        self._floors, self._added = floors, 0
        self._batches: list[tuple[int, int, int, Ints, Ints]] = []

    def add(self, partials: Ints, due: Ints) -> None:
        order, floor = np.argsort(due, kind="stable"), earliest(partials)
        self._floors.add(floor)
        self._added += 1
        heappush(self._batches, (int(due.min()), self._added, floor, due[order], partials[order]))

    def take(self, mark: int) -> Ints | None:
        """Those that are due at a mark."""
        ready = []
        while self._batches and self._batches[0][0] <= mark:
            _, number, floor, due, partials = heappop(self._batches)
            count = due.searchsorted(mark, "right")
            ready.append(partials[:count])
            if count < len(due):
                rest = due[count:], partials[count:]
                heappush(self._batches, (int(due[count]), number, floor, *rest))
            else:
                self._floors.remove(floor)
        return stacked(ready) if ready else None
