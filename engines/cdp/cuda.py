"""`cdp-cuda`."""

from collections.abc import Callable
from typing import Any

from pydantic import Field

from cepsim.engines.cdp.cpu import ColumnEngine
from cepsim.engines.cdp.cuda_device import open_device
from cepsim.engines.cdp.cuda_feed import CudaColumns, Uploads
from cepsim.engines.cdp.device import GpuOptions
from cepsim.engines.cdp.launches import GpuRule, finished
from cepsim.engines.cdp.output import matches_of, order_of
from cepsim.engines.cdp.residence import Residence
from cepsim.engines.cdp.rings import Array
from cepsim.engines.cdp.shape import Batch, Shape
from cepsim.events.table import EventTable
from cepsim.kernels.matches import Matches, joined
from cepsim.kernels.state import Allowance
from cepsim.query.plan import Plan
from cepsim.sim.engine import RealEngine

_MOST_UPLOAD_EVENTS = 1 << 24
_COPIES = 8  # of an upload's events that may exist at once, in rings and on their way to them


class CdpCudaOptions(GpuOptions):
    upload_events: int | None = Field(
        None,
        ge=1,
        le=2**30,
        examples=[1, 3, 7],
        description="events copied to the device at once; by default it fits the memory",
    )


class CdpCuda(ColumnEngine, RealEngine):
    """CDP's kernels on a real Nvidia GPU."""

    Options = CdpCudaOptions

    def run(
        self,
        plans: list[Plan],
        events: EventTable,
        allowance: Allowance,
        progress: Callable[[float], None],
    ) -> list[Matches]:
        self._device = device = open_device()
        self._residence = residence = Residence(device, self.options)
        uploads = Uploads(events, device)
        shapes = [Shape(plan, events, self.options.key_index) for plan in plans]
        rules = [
            GpuRule(CudaColumns(shape, residence, uploads), self.options, allowance)
            for shape in shapes
        ]
        size = self.options.upload_events or self._fitting_upload(shapes)
        found: list[list[Array]] = [[] for _ in rules]
        done = [0] * len(rules)
        for start in range(0, len(events), size):
            stop = min(start + size, len(events))
            uploads.move_to(start, stop)
            for index, rule in enumerate(rules):
                batch = Batch(done[index], rule.shape.ready(stop, stop == len(events)), stop)
                found[index] += finished(rule.detect(batch))
                done[index] = batch.stop
            progress(stop - start)
        return [self._in_order(*each) for each in zip(shapes, found, strict=True)]

    def own_metrics(self) -> dict[str, Any]:
        device = self._device
        return {"gpu": device.name, "launches": device.launches} | self._residence.metrics()

    def _fitting_upload(self, shapes: list[Shape]) -> int:
        event_bytes = 8 * max(shape.width * len(shape.lanes) for shape in shapes)
        fitting = self._residence.working_bytes // (_COPIES * event_bytes)
        return max(1, min(fitting, _MOST_UPLOAD_EVENTS))

    def _in_order(self, shape: Shape, parts: list[Array]) -> Matches:
        if not parts:
            return joined([], shape.query)
        xp = self._device.xp
        found = xp.concatenate(parts)
        matches = matches_of(xp, shape, found[order_of(xp, shape, found)])
        return Matches(*map(self._device.download, matches))
