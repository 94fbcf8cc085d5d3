"""Send each rule to the processor on which a sample of the stream costs less."""

from typing import NamedTuple

from cepsim.engines.cdp.columns import Columns
from cepsim.engines.cdp.device import GpuOptions
from cepsim.engines.cdp.launches import GpuRule, finished
from cepsim.engines.cdp.modelled import ModelledDevice, modelled_columns
from cepsim.engines.cdp.residence import Residence
from cepsim.engines.cdp.sequences import CpuRule
from cepsim.engines.cdp.shape import TERMINATORS, Batch
from cepsim.errors import LimitExceeded
from cepsim.kernels.state import Allowance
from cepsim.sim.gpu import Gpu, GpuProfile
from cepsim.sim.primitives import Machine

_LONE_TERMINATORS = 32  # in a sample, where each has a launch of its own
_MOST_BATCH = 1 << 16


class Trial(NamedTuple):
    cpu_ns: float
    gpu_ns: float | None  # None if the rule does not fit
    size_bytes: int

    @property
    def gain_ns(self) -> float:
        return 0 if self.gpu_ns is None else self.cpu_ns - self.gpu_ns


def on_gpu(trials: list[Trial], residence: Residence) -> list[bool]:
    """Those that gain most go first, and only as many as fit, since swapping would undo it."""
    chosen, left = [False] * len(trials), residence.column_bytes
    for index in sorted(range(len(trials)), key=lambda index: -trials[index].gain_ns):
        trial = trials[index]
        if trial.gain_ns > 0 and trial.size_bytes <= left and sum(chosen) != residence.most:
            chosen[index], left = True, left - trial.size_bytes
    return chosen


def _sample(columns: Columns, machine: Machine, options: GpuOptions) -> list[Batch]:
    """Batches like the run's own, from where the columns have filled. The first warms up."""
    shape, total = columns.shape, len(columns.shape.events)
    start = 1
    while start < total // 2 and min(shape.oldest_needed(start)) == 0:
        start = min(start + start // 4 + 1, total // 2)
    if options.many_terminators and machine.settings.pace == "fast":
        size = min(machine.settings.queue_capacity, _MOST_BATCH, total // 4 + 1)
        stops = [min(start + size, total), min(start + 2 * size, total)]
    else:
        positions = columns.positions[TERMINATORS]
        stops = (positions[positions.searchsorted(start) :][: _LONE_TERMINATORS + 1] + 1).tolist()
    return [Batch(a, b, b) for a, b in zip([start, *stops], stops, strict=False) if a < b]


def try_both(
    columns: Columns, machine: Machine, profile: GpuProfile, options: GpuOptions, run: Allowance
) -> Trial:
    """Costs are for each event of the sample. Nothing is charged: this precedes the run."""
    shape, batches = columns.shape, _sample(columns, machine, options)
    if len(batches) < 2:
        return Trial(0, None, 0)
    allowance, events = Allowance(2 * run.megabytes), batches[-1].stop - batches[1].start
    allowance.halt = run.halt
    stretch = min(shape.oldest_needed(batches[0].start)), batches[-1].stop
    cpu, cpu_ns = CpuRule(Columns(shape, *stretch), machine.costs, allowance), []
    for batch in batches:
        cpu.columns.add(batch.start, batch.stop)
        cpu.columns.delete_old_events(batch.start)
        cpu_ns.append(machine.costs.of({**cpu.detect(batch).work}))
    device = ModelledDevice(Gpu(profile), run.halt)
    residence, gpu_ns = Residence(device, options), []
    rule = GpuRule(modelled_columns(columns, residence), options, allowance)
    try:
        for batch in batches:
            for found in finished(rule.detect(batch)):
                device.download(found)
            gpu_ns.append(device.gpu.take_owed_ns())
    except LimitExceeded:
        return Trial(sum(cpu_ns[1:]) / events, None, 0)
    return Trial(sum(cpu_ns[1:]) / events, sum(gpu_ns[1:]) / events, residence.peak_bytes)
