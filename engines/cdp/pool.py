"""The thread pool of section 5.6: every worker sees all events, and has some of the rules."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cepsim.engines.cdp.columns import Columns
from cepsim.engines.cdp.output import Output
from cepsim.engines.cdp.sequences import CpuRule
from cepsim.engines.cdp.shape import Batch
from cepsim.events.kinds import INT_MAX
from cepsim.sim.engine import Job
from cepsim.sim.primitives import Core, Machine, Process, Queue, Receive, Request, Send, Work

PROBES = ("back pressure", "match held for order", "out-of-order arrival", "purge")

_POINTER_BYTES = 8


@dataclass
class Inbox:
    queue: Queue
    waiting: int = 0  # messages

    def take(self, everything: bool) -> Generator[Request, Any, tuple[int, bool]]:
        """How many more events have come, and whether the stream has ended."""
        counts: list[int] = []
        for _ in range(max(self.waiting, 1) if everything else 1):
            counts.append((yield Receive(self.queue)))
            self.waiting -= 1
        return sum(counts), counts[-1] == 0


def start_dispatcher(job: Job, machine: Machine, inboxes: list[Inbox]) -> None:
    machine.start("dispatcher", machine.helper("dispatcher"), _dispatcher(job, machine, inboxes))


def _dispatcher(job: Job, machine: Machine, inboxes: list[Inbox]) -> Process:
    source, count = job.in_order(machine), -1
    while count:
        count = len((yield from source.take()))
        for inbox in inboxes:
            yield Send(inbox.queue, count, max(count, 1), count, count * _POINTER_BYTES)
            inbox.waiting += 1


class Deployed:
    """A rule on a worker. Subclasses say how its terminators are processed."""

    def __init__(self, job: Job, machine: Machine, query: int, columns: Columns) -> None:
        self.machine, self.columns, self.shape = machine, columns, columns.shape
        self.output, self.name = Output(self.shape, job.sinks[query]), f"rule {query}"
        self.pending = Batch(0, 0, 0)

    def add_events(self, count: int, has_ended: bool) -> Work:
        _, done, before = self.pending
        self.pending = Batch(done, self.shape.ready(before + count, has_ended), before + count)
        return self.columns.add(before, before + count)

    def detect(self, batch: Batch) -> Process:
        raise NotImplementedError

    def own_state_bytes(self, position: int) -> int:
        return 0

    def finish_batch(self, has_ended: bool) -> Process:
        """Let out the matches that nothing can still precede, and forget what is out of reach."""
        shape, first_open, held = self.shape, INT_MAX, 0
        if not has_ended:
            position = min(self.pending.stop, self.pending.arrived - 1)
            if shape.is_pattern:
                first_open = shape.earliest(position, shape.query.windowing.span)
            if self.columns.delete_old_events(position):
                self.machine.probe("purge")
            held = self.columns.state_bytes() + self.own_state_bytes(position)
        tickets = self.output.release(first_open)
        if self.output.state_bytes():
            self.machine.probe("match held for order")
        self.machine.hold(self.name, held + self.output.state_bytes())
        if tickets:
            yield Work(merge=len(tickets))
            self.output.sink.emit(tickets)


class OnCpu(Deployed):
    def __init__(self, job: Job, machine: Machine, query: int, rule: CpuRule) -> None:
        super().__init__(job, machine, query, rule.columns)
        self.rule = rule

    def detect(self, batch: Batch) -> Process:
        found, spent_ns, work = self.rule.detect(batch)
        if any(work.values()):
            start, end = yield Work(**work)
            share = np.minimum(spent_ns / (self.machine.costs.of({**work}) or 1), 1)
            self.output.confirm(found, start + (share * (end - start)).astype(np.int64))

    def own_state_bytes(self, position: int) -> int:
        return self.rule.state_bytes(position)


def cpu_worker(inbox: Inbox, rules: Sequence[Deployed]) -> Process:
    has_ended = False
    while not has_ended:
        count, has_ended = yield from inbox.take(everything=False)
        for rule in rules:
            yield rule.add_events(count, has_ended)
            yield from rule.detect(rule.pending)
            yield from rule.finish_batch(has_ended)


def start_pool(machine: Machine, cores: list[Core], rules: Sequence[Deployed]) -> list[Inbox]:
    """Deal the rules to the cores in turn. One rule never uses more than one."""
    inboxes = []
    for index, core in enumerate(cores[: len(rules)]):
        inboxes.append(Inbox(machine.queue(f"inbox {index}")))
        machine.start(f"thread {index}", core, cpu_worker(inboxes[-1], rules[index :: len(cores)]))
    return inboxes
