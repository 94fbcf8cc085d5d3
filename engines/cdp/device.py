"""What the host needs of a GPU, modelled or real."""

from typing import Any, Protocol

import numpy as np
from pydantic import Field

from cepsim.engines.cdp.cpu import CdpOptions
from cepsim.engines.cdp.rings import Array
from cepsim.engines.cdp.shape import Shape
from cepsim.engines.cdp.threads import Launch
from cepsim.sim.primitives import Process


class GpuOptions(CdpOptions):
    many_terminators: bool = Field(
        True, description="process all waiting terminators in one launch, instead of one by one"
    )
    gpu_memory_mb: float | None = Field(
        None, gt=0, le=2**30, examples=[64], description="device memory to use; by default, all"
    )
    resident_rules: int | None = Field(
        None, ge=1, examples=[1], description="most rules on the device; by default, all that fit"
    )
    sequence_buffer: int | None = Field(
        None,
        ge=1,
        le=2**31,
        examples=[1, 3],
        description="most partial sequences that a launch writes; by default it fits the memory",
    )


class Device(Protocol):
    xp: Any  # the module that makes its arrays
    memory_bytes: int

    def upload(self, array: np.ndarray) -> Array: ...

    def download(self, array: Array) -> np.ndarray: ...

    def constant(self, array: np.ndarray) -> Array:
        """Upload what only kernels read. It may hold records."""

    def launch(self, kernel: int, launch: Launch, shape: Shape) -> Process: ...

    def array_work(self, items: int, passes: int = 1) -> None:
        """Note work that the array library does: a copy, a sum, a sort."""

    def probe(self, name: str) -> None: ...
