"""Where windows end. Each test is a function of its own, so that a fault can be planted in it."""

from cepsim.kernels.jit import inlined


@inlined
def reaches(distance: int, span: int) -> bool:
    """Whether an event this far from a window's origin is inside it. The edge is."""
    return distance <= span
