"""The `Engine` protocol."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from cepsim.errors import CepsimError
from cepsim.events.table import EventTable
from cepsim.kernels.matches import Matches
from cepsim.kernels.state import Allowance
from cepsim.query.compile import Shortcuts
from cepsim.query.outline import Outline
from cepsim.query.plan import Plan
from cepsim.sim import settings
from cepsim.sim.primitives import Machine
from cepsim.sim.sink import Sink
from cepsim.sim.source import InOrder, Source

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Job:
    plans: list[Plan]
    sinks: list[Sink]  # one for each plan
    events: EventTable  # an engine may read an event only once the source has handed it out
    source: Source
    slack: int | None  # in ticks; late events are already left out
    allowance: Allowance

    def event(self, position: int) -> dict[str, Any]:
        """An event's attributes, for engines in plain Python. Date-times are in ticks."""
        return self._rows[position]

    @cached_property
    def _rows(self) -> list[dict[str, Any]]:
        return self.events.rows()

    def in_order(self, machine: Machine) -> InOrder:
        """The source behind a K-slack buffer."""
        return InOrder(self.source, self.events, self.slack, machine)


class Engine(Protocol):
    """Subclass this and write `build`. The docstring's first line describes the engine."""

    Options: ClassVar[type[settings.Options]] = settings.Options
    Costs: ClassVar[type[settings.Costs]] = settings.Costs  # a subclass adds kinds of work
    probes: ClassVar[tuple[str, ...]] = ()  # the names it passes to `machine.probe`
    # Set by an engine whose processes share state only under locks, and so can run on real threads.
    # It names the engine's overheads in a profile.
    threads_name: ClassVar[str | None] = None
    options: Any

    def __init__(self, options: Any) -> None:
        self.options = options

    @classmethod
    def refusal(cls, query: Outline) -> str | None:
        """Why the engine cannot run a query, or None if it can."""
        return None

    def shortcuts(self) -> Shortcuts:
        """How the job's plans are compiled."""
        return Shortcuts()

    def build(self, job: Job, machine: Machine) -> None:
        """Start the engine's processes."""
        raise NotImplementedError

    def own_metrics(self) -> dict[str, Any]:
        """Asked for once the run has ended, and kept as `metrics["engine"]`. Plain JSON values."""
        return {}

    def draw_run(self, figure: "Figure") -> None:
        """Draw the run that has ended, for `Result.plot`."""
        raise CepsimError("This engine has no picture of its run.")


class RealEngine(Engine):
    """One that runs on hardware of its own, and not on the modelled machine."""

    def run(
        self,
        plans: list[Plan],
        events: EventTable,
        allowance: Allowance,
        progress: Callable[[float], None],
    ) -> list[Matches]:
        """Each plan's matches. `progress` is told how many more events are done."""
        raise NotImplementedError


def is_real(engine: type[Engine]) -> bool:
    return RealEngine in engine.__mro__
