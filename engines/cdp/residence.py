"""Which rules are in device memory (section 5.5). The one used longest ago makes way."""

from typing import Protocol

from cepsim.engines.cdp.device import Device, GpuOptions
from cepsim.errors import LimitExceeded

_WORKING_SHARE = 4  # a quarter of the memory is kept for partial sequences


class Tenant(Protocol):
    name: str

    def swap_out(self) -> None: ...


class Residence:
    def __init__(self, device: Device, options: GpuOptions) -> None:
        self.device, self.most = device, options.resident_rules
        self.memory_bytes = device.memory_bytes
        if options.gpu_memory_mb:
            self.memory_bytes = int(options.gpu_memory_mb * 2**20)
        self.working_bytes = self.memory_bytes // _WORKING_SHARE
        self.column_bytes = self.memory_bytes - self.working_bytes
        self.swaps = self.peak_bytes = self._used = 0
        self._sizes: dict[Tenant, int] = {}

    def admit(self, rule: Tenant, size_bytes: int) -> None:
        if size_bytes > self.column_bytes:
            raise LimitExceeded(
                f"The columns of query '{rule.name}' need {size_bytes / 2**20:.3g} MB, and the "
                f"GPU has {self.column_bytes / 2**20:.3g} MB for columns. Shorten its windows, "
                "raise gpu_memory_mb, or use the engine cdp."
            )
        self._used += size_bytes - self._sizes.pop(rule, 0)
        while self._used > self.column_bytes or len(self._sizes) == self.most:
            leaving = next(iter(self._sizes))
            self._used -= self._sizes.pop(leaving)
            leaving.swap_out()
            self.swaps += 1
            self.device.probe("rule swapped out")
        self._sizes[rule] = size_bytes
        self.peak_bytes = max(self.peak_bytes, self._used)

    def metrics(self) -> dict[str, int]:
        return {"swaps": self.swaps, "peak_column_bytes": self.peak_bytes}
