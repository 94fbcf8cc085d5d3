"""Faults in SPECTRE."""

from typing import Any

from cepsim.properties.faults.planting import fault

_SPECTRE = "engines.spectre"

# Each of these faults shows only where a race meets one particular overlap of two windows.
_TWO_CLAIMS = "PATTERN SEQ(A a, B b) WITHIN 5 CONSUME b"
_NEGATES_ONLY = "PATTERN SEQ(A a, !B n, B b) WHERE b.x > a.x WITHIN 5 CONSUME b"
_BLOCKS_ONLY = "PATTERN SEQ(A a, B b, NEXT C c) WHERE c.x > a.x WITHIN 6 CONSUME c"


@fault("spectre", f"{_SPECTRE}.consistency.final_conflict")
def no_final_check(original: Any, shared: Any, version: Any) -> int:
    """A version is valid as soon as it is the root, whatever happened since its last check."""
    return -1


@fault("spectre", f"{_SPECTRE}.groups.note_update", _TWO_CLAIMS)
def suppression_misses_late_addition(original: Any, forest: Any, version: Any) -> None:
    """Versions learn of a group's first events, but not of those that are added later."""
    if version.changed_at == 0:
        original(forest, version)


@fault("spectre", f"{_SPECTRE}.tree.may_release")
def output_before_validation(original: Any, version: Any) -> bool:
    """A root's matches go out although its final check is still to come, or has failed."""
    return True


@fault("spectre", f"{_SPECTRE}.tree.surviving_edge")
def wrong_subtree_dropped(original: Any, version: Any) -> int:
    """A decided group keeps the versions that assumed the opposite."""
    return 1 - original(version)


@fault("spectre", "kernels.window._first_seen", _NEGATES_ONLY)
def negation_not_counted_as_use(original: Any, *arguments: Any) -> int:
    """An event that only negated a partial match is not marked as used."""
    partial, step = arguments[3:5]
    before = partial.marks.copy()
    row = original(*arguments)
    if step.variable < 0:
        partial.marks[:] = before
    return row


@fault("spectre", "kernels.window.next_seen", _BLOCKS_ONLY)
def next_not_counted_as_use(original: Any, visible: Any, partial: Any, *span: int) -> int:
    """An event that only stood in the way of a NEXT step is not marked as used."""
    before = partial.marks.copy()
    row = original(visible, partial, *span)
    partial.marks[:] = before
    return row
