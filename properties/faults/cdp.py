"""Faults in CDP on the GPU."""

from typing import Any

from cepsim.properties.faults.planting import fault


@fault("cdp-gpu", "engines.cdp.modelled.atomic")
def counter_not_atomic(original: Any, launch: Any, request: int, *rest: Any) -> Any:
    """A thread reads the output counter, and writes it back increased in a later step."""
    from cepsim.engines.cdp.threads import INCREMENT
    from cepsim.sim.primitives import Work

    if request != INCREMENT:
        return (yield from original(launch, request, *rest))
    slot = int(launch.counter[0])
    yield Work()
    launch.counter[0] = slot + 1
    return slot


@fault("cdp-gpu", "engines.cdp.threads.single_selection")
def maximum_for_minimum(original: Any, policy: int) -> int:
    """The kernel for `first` takes the atomic maximum, as the one for `last` does."""
    from cepsim.query.plan import LAST

    return original(LAST)


@fault("cdp-gpu", "engines.cdp.rings.has_room")
def ring_overwrites(original: Any, items: int, capacity: int) -> bool:
    """A full ring takes one more event before it grows, in place of its oldest."""
    return original(items - 1, capacity)


@fault("cdp-gpu", "engines.cdp.launches.is_exact_in_any_order")
def floats_summed_as_a_tree(original: Any, *arguments: Any) -> bool:
    """Floats go through the block reduction too, which rounds in another order."""
    return True


@fault("cdp-gpu", "engines.cdp.search.flag_copies")
def stale_consumed_flag(original: Any, rule: Any, partial: Any, step: int, position: int) -> None:
    """Only the consuming step's own column is flagged, so other copies of the event stay free."""
    from cepsim.engines.cdp.search import flag_copy

    flag_copy(rule, partial, rule.links[step].column, position)
