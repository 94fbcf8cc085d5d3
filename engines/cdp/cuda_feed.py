"""Sort events into columns on the device, so that the host does nothing for each event."""

import numpy as np

from cepsim.engines.cdp.device import Device
from cepsim.engines.cdp.device_columns import DeviceColumns
from cepsim.engines.cdp.launches import finished
from cepsim.engines.cdp.residence import Residence
from cepsim.engines.cdp.rings import Array
from cepsim.engines.cdp.shape import Shape
from cepsim.engines.cdp.threads import SIFT
from cepsim.events.table import EventTable
from cepsim.query import plan as p


class Uploads:
    """A stretch of the event table. Each attribute crosses the bus once, for all rules."""

    def __init__(self, events: EventTable, device: Device) -> None:
        self._events, self._device = events, device
        self.move_to(0, 0)

    def move_to(self, start: int, stop: int) -> None:
        self._start, self._stop = start, stop
        self._by_slot: dict[int, Array] = {}

    def attribute(self, slot: int, start: int) -> Array:
        if slot not in self._by_slot:
            cells = self._events.cells[slot, self._start : self._stop]
            self._by_slot[slot] = self._device.upload(cells)
        return self._by_slot[slot][start - self._start :]


class CudaColumns(DeviceColumns):
    def __init__(self, shape: Shape, residence: Residence, uploads: Uploads) -> None:
        super().__init__(shape, residence, self._arrivals)
        self._uploads, self._layout = uploads, shape.plan.layout

    def _arrivals(self, start: int, stop: int) -> list[Array]:
        by_lane = {lane: self._lane(lane, start, stop) for lane in set(self.shape.lanes)}
        return [by_lane[lane] for lane in self.shape.lanes]

    def _lane(self, lane: int, start: int, stop: int) -> Array:
        xp, layout, uploads = self.device.xp, self._layout, self._uploads
        members = xp.flatnonzero(self._filtered(lane, start, stop))
        cells = xp.zeros((len(members), self.shape.width), np.int64)
        cells[:, p.CLOCK] = cells[:, p.POSITION] = members + start
        for column, slot in enumerate(layout.slots.tolist()):
            if column > p.POSITION or (column == p.CLOCK and layout.clock == p.TICKS):
                cells[:, column] = uploads.attribute(slot, start)[members]
        for owner, entry in layout.residuals.tolist():
            if owner == lane and len(cells):
                passed = xp.empty(len(cells), np.int64)
                launch = self.over(cells)._replace(step=entry, items=len(cells), chosen=passed)
                finished(self.device.launch(SIFT, launch, self.shape))
                cells = cells[passed != 0]
        return cells

    def _filtered(self, lane: int, start: int, stop: int) -> Array:
        kept, filters = self.device.xp.zeros(stop - start, bool), self._layout.filters
        for _, action, slot, low, high in filters[filters["lane"] == lane].tolist():
            cells = self._uploads.attribute(slot, start)
            inside = (cells >= low) & (cells <= high)
            if action == p.ADD_RANGE:
                kept |= inside
            else:
                kept &= inside if action == p.KEEP_RANGE else ~inside
        return kept
