"""What a cell can hold, and how each kind is stored in one 64-bit integer.

Every stored form orders like its value, so one integer comparison serves all kinds.
"""

from enum import Enum

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

INT_MIN = -(2**63)
INT_MAX = 2**63 - 1


class Kind(Enum):
    INT = "an integer"
    FLOAT = "a float"
    BOOL = "a boolean"
    STRING = "a string"  # its rank in the table's sorted strings
    LIST = "a list"  # its index in the table's lists
    INSTANT = "a date-time"  # ticks since 1970
    SPAN = "a duration"  # ticks
    EMPTY = "always null"


def store_floats(values: Floats) -> Ints:
    """Sign and magnitude become two's complement, which also makes -0.0 equal to 0.0."""
    bits = values.view(np.int64)
    return np.where(bits < 0, -(bits & INT_MAX), bits)


def stored(value: bool | int | float) -> int:
    """The cell of one number."""
    return int(store_floats(np.array([value]))[0]) if isinstance(value, float) else int(value)


def load_floats(cells: Ints) -> Floats:
    return np.where(cells < 0, -cells | INT_MIN, cells).view(np.float64)
