"""Arrays for kernels to fill."""

from math import prod

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

_POOLED_BYTES = 1 << 16


def empty(*shape: int, dtype: DTypeLike = np.int64) -> np.ndarray:
    """`np.empty`, from Arrow's pool when large.

    The C allocator hands large blocks back to the system at once, and faulting their pages in
    again can cost more than the matching does. The pool keeps them for a moment.
    """
    size = prod(shape) * np.dtype(dtype).itemsize
    if size < _POOLED_BYTES:
        return np.empty(shape, dtype)
    return np.frombuffer(pa.allocate_buffer(size), dtype).reshape(shape)
