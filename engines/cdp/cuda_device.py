"""A real GPU: CuPy holds the arrays, and numba-cuda runs the kernels."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np

from cepsim.engines.cdp.device_columns import with_arrays
from cepsim.engines.cdp.rings import Array
from cepsim.engines.cdp.shape import Shape
from cepsim.engines.cdp.threads import BLOCK, Launch
from cepsim.errors import Unsupported
from cepsim.sim.gpu import WARP
from cepsim.sim.primitives import Process

_LEAST_THREAD_ROOM = 32  # enough for nearly every query, so that few need kernels of their own
_STAGED_BYTES = 1 << 22  # from this size on, copies go through page-locked memory
_COPY_THREADS = 8
_INSTEAD = "The engine cdp-gpu runs the same kernels on a modelled GPU, and needs none."


def thread_room(shape: Shape) -> int:
    needed = max(shape.steps + 1, shape.plan.registers, _LEAST_THREAD_ROOM)
    return 1 << (needed - 1).bit_length()


class Cuda:
    """What a real device and Numba's simulator have in common."""

    xp: Any
    name: str
    memory_bytes: int
    launches = 0

    def launch(self, kernel: int, launch: Launch, shape: Shape) -> Process:
        from cepsim.engines.cdp.cuda_kernels import kernel_for

        self.launches += 1
        count = launch.items * launch.width
        block = min(BLOCK, max(WARP, 1 << (count - 1).bit_length()))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Grid size.*under-utilization")
            grid = kernel_for(kernel, thread_room(shape))[-(-count // block), block]
            grid(with_arrays(launch, self._argument))
        yield from ()

    def array_work(self, items: int, passes: int = 1) -> None:
        """Nothing to count: real work takes its own time."""

    def probe(self, name: str) -> None:
        """Only a modelled machine has probes."""

    def _argument(self, array: Array) -> Array:
        return array


class CudaSimulator(Cuda):
    """For tests. Its memory is the host's."""

    xp: Any = np
    name, memory_bytes = "Numba's CUDA simulator", 1 << 30

    def upload(self, array: np.ndarray) -> Array:
        return array.copy()

    download = constant = upload


class CudaDevice(Cuda):
    """Both libraries use the default stream, so their work keeps its order without waiting."""

    def __init__(self) -> None:
        import cupy
        import cupyx
        from numba import cuda

        self.xp, self._cuda, self._pinned = cupy, cuda, cupyx.empty_pinned
        device = cupy.cuda.Device()
        self.name = cupy.cuda.runtime.getDeviceProperties(device.id)["name"].decode()
        self.memory_bytes = device.mem_info[0] + cupy.get_default_memory_pool().free_bytes()

    def upload(self, array: np.ndarray) -> Array:
        if array.nbytes < _STAGED_BYTES:
            return self.xp.asarray(array)
        # One core cannot copy as fast as the bus carries.
        staged = self._pinned(array.shape, array.dtype)
        with ThreadPoolExecutor(_COPY_THREADS) as pool:
            list(pool.map(np.copyto, *(np.array_split(x, _COPY_THREADS) for x in (staged, array))))
        uploaded = self.xp.empty(array.shape, array.dtype)
        uploaded.set(staged)
        self.xp.cuda.get_current_stream().synchronize()  # before the staging memory is used again
        return uploaded

    def download(self, array: Array) -> np.ndarray:
        is_large = array.nbytes >= _STAGED_BYTES
        return array.get(out=self._pinned(array.shape, array.dtype) if is_large else None)

    def constant(self, array: np.ndarray) -> Array:
        return self._cuda.to_device(array) if array.dtype.names else self.xp.asarray(array)

    def _argument(self, array: Array) -> Array:
        is_cupy = isinstance(array, self.xp.ndarray)
        return self._cuda.as_cuda_array(array, sync=False) if is_cupy else array


def open_device() -> CudaDevice | CudaSimulator:
    if numba.config.ENABLE_CUDASIM:
        if not numba.config.DISABLE_JIT:
            raise Unsupported("The CUDA simulator runs plain Python. Also set NUMBA_DISABLE_JIT=1.")
        return CudaSimulator()
    try:
        import numba_cuda  # noqa: F401 (Numba's own CUDA target lacks what the kernels use)

        return CudaDevice()
    except ImportError as error:
        raise Unsupported(
            f"cdp-cuda needs an Nvidia GPU and cepsim's gpu extra, and {error.name or error} is "
            f"not installed. {_INSTEAD}"
        ) from None
    except RuntimeError as error:
        raise Unsupported(f"cdp-cuda finds no usable GPU ({error}). {_INSTEAD}") from None
