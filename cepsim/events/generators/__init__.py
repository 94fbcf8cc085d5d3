"""Synthetic streams. Each module here defines some kinds, as subclasses of `Scenario`."""

from typing import ClassVar

import numpy as np
import pyarrow as pa

from cepsim.options import Options


class Scenario(Options):
    """Its fields are its options, and its docstring's first line describes it."""

    kind: ClassVar[str]
    default_events: ClassVar[int] = 100_000

    def stream(self, events: int, random: np.random.Generator) -> pa.Table:
        """Exactly that many events, in stream order."""
        raise NotImplementedError
