"""`spectre`: the engine."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cepsim.engines.spectre import memory as m
from cepsim.engines.spectre.operator import Operator
from cepsim.engines.spectre.options import SpectreCosts, SpectreOptions
from cepsim.engines.spectre.picture import Camera, draw_trees
from cepsim.engines.spectre.processes import Processes
from cepsim.query.compile import Shortcuts
from cepsim.sim.engine import Engine, Job
from cepsim.sim.primitives import Machine, Process

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COUNTED_PROBES = {
    "dropped version": m.DROPPED,
    "rollback": m.ROLLBACKS,
    "rollback to a checkpoint": m.REPAIRS,
    "conflict found by the final check": m.LATE_CONFLICTS,
    "version displaced": m.PREEMPTIONS,
}
_TOTALS = {
    "groups_created": m.GROUPS,
    "groups_completed": m.GROUPS_COMPLETED,
    "versions_created": m.CREATED,
    "versions_dropped": m.DROPPED,
    "versions_displaced": m.PREEMPTIONS,
    "peak_tree_size": m.PEAK_VERSIONS,
    "rollbacks": m.ROLLBACKS,
    "rollbacks_to_checkpoint": m.REPAIRS,
    "final_check_conflicts": m.LATE_CONFLICTS,
    "events_processed": m.PROCESSED,
    "events_wasted": m.WASTED,
    "scheduling_cycles": m.CYCLES,
    "model_updates": m.MODEL_UPDATES,
}


class Spectre(Engine):
    """Instances on shared memory match windows in parallel, speculating on what is consumed."""

    Options = SpectreOptions
    Costs = SpectreCosts
    probes = ("back pressure", "out-of-order arrival", *_COUNTED_PROBES)

    def shortcuts(self) -> Shortcuts:
        return self.options.shortcuts()

    def build(self, job: Job, machine: Machine) -> None:
        operators = [Operator(query, job, machine, self.options) for query in range(len(job.plans))]
        # A result keeps its engine for the picture, so the engine keeps nothing large.
        self._counters = [operator.counters for operator in operators]
        cameras = [Camera(operator, job.events, self.options.picture_at) for operator in operators]
        self._snapshots = [camera.snapshot for camera in cameras]
        processes = Processes(job, machine, operators, cameras)
        machine.start("splitter", machine.helper("splitter"), processes.splitter())
        machine.start("scheduler", machine.helper("scheduler"), self._schedule(processes, machine))
        for number, core in enumerate(machine.workers):
            machine.start(f"instance {number}", core, processes.instance(number))

    def _schedule(self, processes: Processes, machine: Machine) -> Process:
        yield from processes.scheduler()
        totals = np.sum(self._counters, axis=0)
        for name, counter in _COUNTED_PROBES.items():
            if totals[counter]:
                machine.probe(name)

    def own_metrics(self) -> dict[str, Any]:
        totals = np.sum(self._counters, axis=0).tolist()
        groups, processed = totals[m.GROUPS], totals[m.PROCESSED]
        return {
            "completion_probability": totals[m.GROUPS_COMPLETED] / groups if groups else None,
            "wasted_share": totals[m.WASTED] / max(processed, 1),
        } | {name: totals[counter] for name, counter in _TOTALS.items()}

    def draw_run(self, figure: "Figure") -> None:
        draw_trees(figure, self._snapshots)
