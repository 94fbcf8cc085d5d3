"""The CUDA kernels. They only give `threads` its indexes, memory, atomics and barriers."""

from functools import cache
from typing import Any

import numpy as np
from numba import config, cuda

from cepsim.engines.cdp.search import COUNTS
from cepsim.engines.cdp.threads import (
    BLOCK,
    END,
    INCREMENT,
    MAXIMUM,
    REDUCE,
    STARTING,
    Launch,
    reduce_pair,
    reduce_share,
    reduce_store,
    resume,
)
from cepsim.kernels.jit import int64
from cepsim.kernels.state import Partial


@cache
def kernel_for(kernel: int, size: int) -> Any:
    """`size` is the most steps or registers that a thread has room for."""

    def run_thread(launch: Launch) -> None:
        counts, bound = cuda.local.array(COUNTS, np.int64), cuda.local.array(size, np.int64)
        partial = Partial(bound, bound, cuda.local.array((size, 2), np.int64), counts)
        thread = int64(cuda.grid(1))
        item, rank, reply = thread // launch.width, thread % launch.width, int64(STARTING)
        while item < launch.items:
            request, rank, operand = resume(kernel, launch, partial, item, rank, reply)
            reply = 0
            if request == END:
                break
            if request == INCREMENT:
                reply = cuda.atomic.add(launch.counter, 0, 1)
            elif request == MAXIMUM:
                cuda.atomic.max(launch.chosen, item, operand)
            else:
                cuda.atomic.min(launch.chosen, item, operand)

    def reduce_in_block(launch: Launch) -> None:
        counts, bound = cuda.local.array(COUNTS, np.int64), cuda.local.array(size, np.int64)
        partial = Partial(bound, bound, cuda.local.array((size, 2), np.int64), counts)
        shared, own = cuda.shared.array((BLOCK, 3), np.int64), cuda.threadIdx.x
        thread = int64(cuda.grid(1))
        item, lane, stride = thread // launch.width, thread % launch.width, launch.width >> 1
        if item < launch.items:
            reduce_share(launch, partial, item, lane, shared[own])
        while stride > 0:
            cuda.syncthreads()
            if item < launch.items and lane < stride:
                reduce_pair(launch, shared[own], shared[own + stride])
            stride >>= 1
        if item < launch.items and lane == 0:
            reduce_store(launch, item, shared[own])

    # Without link-time optimisation, the device runs the PTX that the tests inspect.
    options = {} if config.ENABLE_CUDASIM else {"lto": False}
    return cuda.jit(reduce_in_block if kernel == REDUCE else run_thread, **options)
