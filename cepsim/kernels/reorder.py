"""The K-slack buffer: a binary heap of positions, which order like `(ts, id)`."""

from cepsim.events.kinds import Ints
from cepsim.kernels.jit import inlined, kernel

HELD, CLOCK, STEPS = range(3)


@inlined
def may_release(ticks: int, clock: int, slack: int) -> bool:
    """An event with the same `ts` and a smaller id can still come at exactly K behind the clock."""
    return clock - ticks > slack


@inlined
def precedes(ticks: Ints, one: int, other: int) -> bool:
    return one < other


@inlined
def push(heap: Ints, state: Ints, ticks: Ints, position: int) -> None:
    at = state[HELD]
    state[HELD] += 1
    while at and precedes(ticks, position, heap[(at - 1) // 2]):
        heap[at], at = heap[(at - 1) // 2], (at - 1) // 2
        state[STEPS] += 1
    heap[at] = position


@inlined
def pop(heap: Ints, state: Ints, ticks: Ints) -> int:
    state[HELD] -= 1
    earliest, moved, at = heap[0], heap[state[HELD]], 0
    while 2 * at + 1 < state[HELD]:
        child = 2 * at + 1
        child += child + 1 < state[HELD] and precedes(ticks, heap[child + 1], heap[child])
        state[STEPS] += 1
        if not precedes(ticks, heap[child], moved):
            break
        heap[at], at = heap[child], child
    heap[at] = moved
    return earliest


@kernel
def reorder(heap: Ints, state: Ints, ticks: Ints, slack: int, arrived: Ints, released: Ints) -> int:
    """Take in arrivals, and return how many events may go. With no arrivals, all may."""
    count = 0
    for position in arrived:
        push(heap, state, ticks, position)
        state[CLOCK] = max(state[CLOCK], ticks[position])
        state[STEPS] += 1
        while state[HELD] and may_release(ticks[heap[0]], state[CLOCK], slack):
            released[count], count = pop(heap, state, ticks), count + 1
    while state[HELD] and len(arrived) == 0:
        released[count], count = pop(heap, state, ticks), count + 1
    return count
