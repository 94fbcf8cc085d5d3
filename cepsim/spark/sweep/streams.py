"""Read or make the stream of a point."""

import os
from pathlib import Path
from typing import Any

from cepsim.errors import CepsimError
from cepsim.events.disorder import disordered, read_model
from cepsim.events.generate import generate
from cepsim.events.read import read_events
from cepsim.events.sources import open_source
from cepsim.events.table import EventTable
from cepsim.events.wanted import Wanted
from cepsim.spark.sweep.planner import file_digest
from cepsim.spark.sweep.point import Point


class Streams:
    """It keeps only the last source, so ask for those of one source in a row."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._key: str | None = None
        self._source: Any = None

    def of(self, point: Point) -> EventTable:
        if point.source_key != self._key:
            self._key = self._source = None  # or else two are in memory at once
            self._source, self._key = self._open(point), point.source_key
        events = read_events(self._source, attributes=point.attributes, **point.group("columns"))
        model = read_model(point.group("disorder") or None)
        return disordered(events, model, point.settings["seed"])

    def _open(self, point: Point) -> Any:
        if point.generator:
            return generate(**point.generator)
        path = self._folder / os.path.expanduser(point.settings["events"])
        source = open_source(path, Wanted.of(point.group("columns"), None))
        if file_digest(path) != point.inputs["events"]:
            raise CepsimError(f"{path} has changed since the sweep began.")
        return source
