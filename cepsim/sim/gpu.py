"""A modelled GPU: a profile turns counted kernel work and transfers into time."""

from collections import Counter
from typing import Any, Literal

from pydantic import Field

from cepsim.options import Options
from cepsim.sim.primitives import Core, Machine, Process, Receive, Send, Work
from cepsim.sim.profile import load_profile
from cepsim.sim.settings import Costs, cost

WARP = 32  # threads that move in step


class GpuProfile(Options):
    version: Literal[1]
    name: str
    multiprocessors: int = Field(ge=1, le=10**6)
    resident_warps: int = Field(ge=1, le=10**6)  # on one multiprocessor, hiding each other's waits
    memory_mb: float = Field(gt=0, le=2**30)
    lanes: int = Field(ge=1, le=10**6)  # of one multiprocessor
    clock_ghz: float = Field(ge=1e-3)
    step_cycles: float = Field(ge=0, le=1e6)  # to issue one counted step
    latency_cycles: float = Field(ge=0, le=1e6)  # until that step's result is there
    atomic_ns: float = Field(ge=0, le=1e6)
    launch_us: float = Field(ge=0, le=1e6)
    transfer_us: float = Field(ge=0, le=1e6)  # for a transfer that the host waits for
    bus_gb_s: float = Field(ge=1e-6)


def load_gpu_profile(name: str) -> GpuProfile:
    return load_profile(GpuProfile, name, "gpus", "GPU profile")


class Gpu:
    """It adds up the time that it owes for the work that it is told of."""

    def __init__(self, profile: GpuProfile) -> None:
        self.profile, self.memory_bytes = profile, int(profile.memory_mb * 2**20)
        self._counts: Counter[str] = Counter()
        self._owed_ns = self._kernel_ns = self._transfer_ns = 0.0
        # A multiprocessor is held up by its lanes, or by too few warps to hide memory's latency.
        cycles = profile.step_cycles * WARP / profile.lanes
        cycles = max(cycles, profile.latency_cycles / profile.resident_warps)
        self._warp_step_ns = cycles / profile.clock_ghz / profile.multiprocessors

    def kernel(self, warp_steps: int, longest_thread: int, atomics: int) -> None:
        """A launch lasts as long as the slowest of all warps, one thread, and its atomics."""
        profile = self.profile
        time_ns = profile.launch_us * 1000 + max(
            warp_steps * self._warp_step_ns,
            longest_thread * profile.latency_cycles / profile.clock_ghz,
            atomics * profile.atomic_ns,
        )
        self._counts["launches"] += 1
        self._counts["warp_steps"] += warp_steps
        self._counts["atomics"] += atomics
        self._kernel_ns, self._owed_ns = self._kernel_ns + time_ns, self._owed_ns + time_ns

    def transfer(self, size_bytes: int, waits: bool = True) -> None:
        time_ns = waits * self.profile.transfer_us * 1000 + size_bytes / self.profile.bus_gb_s
        self._counts["transfers"] += size_bytes > 0
        self._counts["transferred_bytes"] += size_bytes
        self._transfer_ns, self._owed_ns = self._transfer_ns + time_ns, self._owed_ns + time_ns

    def take_owed_ns(self) -> float:
        owed, self._owed_ns = self._owed_ns, 0
        return owed

    def metrics(self) -> dict[str, Any]:
        names = "launches", "warp_steps", "atomics", "transfers", "transferred_bytes"
        times = {"kernel_s": self._kernel_ns / 1e9, "transfer_s": self._transfer_ns / 1e9}
        return {"gpu": self.profile.name} | {name: self._counts[name] for name in names} | times


class GpuCosts(Costs):
    gpu_ns: float = cost(1, "a nanosecond of the GPU's profile; 2 makes the device half as fast")


class GpuQueue:
    """The device as a process of a machine with `GpuCosts`. The host's core is free meanwhile."""

    def __init__(self, gpu: Gpu, machine: Machine, core: Core) -> None:
        self._gpu, self._machine, self._core = gpu, machine, core
        self._todo, self._done = machine.queue("GPU commands"), machine.queue("GPU results")

    def start(self) -> None:
        self._machine.start("GPU", self._core, self._serve())

    def wait(self) -> Process:
        """Until the device has done all that it was told of."""
        yield Send(self._todo, self._gpu.take_owed_ns(), items=0)
        yield Receive(self._done)

    def close(self) -> Process:
        yield Send(self._todo, None, items=0)

    def _serve(self) -> Process:
        while (time_ns := (yield Receive(self._todo))) is not None:
            yield Work(gpu=round(time_ns))
            yield Send(self._done, None, items=0)
