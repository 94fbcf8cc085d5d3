"""`cdp-gpu`."""

from typing import Any, Literal

from pydantic import Field

from cepsim.engines.cdp import placement, pool
from cepsim.engines.cdp.columns import Columns
from cepsim.engines.cdp.cpu import ColumnEngine, columns_of
from cepsim.engines.cdp.device import GpuOptions
from cepsim.engines.cdp.launches import GpuRule
from cepsim.engines.cdp.modelled import ModelledDevice, modelled_columns
from cepsim.engines.cdp.residence import Residence
from cepsim.engines.cdp.sequences import CpuRule
from cepsim.engines.cdp.shape import TERMINATORS, Batch
from cepsim.sim.engine import Job
from cepsim.sim.gpu import Gpu, GpuCosts, GpuQueue, load_gpu_profile
from cepsim.sim.primitives import Machine, Process


class CdpGpuOptions(GpuOptions):
    placement: Literal["gpu", "auto"] = Field(
        "gpu", description="all rules on the GPU, or each where a sample of the stream costs less"
    )
    gpu_profile: str = Field("gtx460", description="the device: a shipped profile, or a .toml file")


class OnGpu(pool.Deployed):
    def __init__(
        self, job: Job, machine: Machine, query: int, columns: Columns, rule: GpuRule, gpu: GpuQueue
    ) -> None:
        super().__init__(job, machine, query, columns)
        self.rule, self.gpu = rule, gpu

    def batches(self) -> list[Batch]:
        """The host has the columns too, so it leaves the GPU alone until a terminator comes."""
        numbers, arrived = self.columns.terminators(self.pending), self.pending.arrived
        positions = self.columns.positions[TERMINATORS][numbers.start : numbers.stop]
        if self.rule.options.many_terminators and numbers:
            return [self.pending._replace(start=int(positions[0]))]
        return [Batch(position, position + 1, arrived) for position in positions.tolist()]

    def detect(self, batch: Batch) -> Process:
        parts = yield from self.rule.detect(batch)
        parts = [self.rule.device.download(found) for found in parts]
        yield from self.gpu.wait()
        for found in parts:
            self.output.confirm(found, None)


def gpu_host(inbox: pool.Inbox, rules: list[OnGpu], gpu: GpuQueue) -> Process:
    """One thread drives the GPU, since kernels from several would only take turns (5.6)."""
    has_ended = False
    while not has_ended:
        count, has_ended = yield from inbox.take(rules[0].rule.options.many_terminators)
        for rule in rules:
            yield rule.add_events(count, has_ended)
        batches = [(batch, rule) for rule in rules for batch in rule.batches()]
        for batch, rule in sorted(batches, key=lambda pair: pair[0].start):
            yield from rule.detect(batch)
        for rule in rules:
            yield from rule.finish_batch(has_ended)
    yield from gpu.close()


class CdpGpu(ColumnEngine):
    """CDP's kernels on a modelled GPU. It needs no real one."""

    Options = CdpGpuOptions
    Costs = GpuCosts
    probes = (
        *pool.PROBES, "block reduction", "key index sorted", "launch split", "output buffer grown",
        "ring grown", "ring wrapped", "rule placed on the CPU", "rule swapped out",
        "terminators share a launch", "threads interleaved",
    )  # fmt: skip

    def __init__(self, options: CdpGpuOptions) -> None:
        super().__init__(options)
        self._gpu = Gpu(load_gpu_profile(options.gpu_profile))
        self._placed: dict[str, dict[str, Any]] = {}

    def build(self, job: Job, machine: Machine) -> None:
        device = ModelledDevice(self._gpu, job.allowance.halt, machine)
        self._residence = Residence(device, self.options)
        all_columns = columns_of(job, self.options.key_index)
        places = self._place(job, machine, all_columns)
        queue, on_gpu, on_cpu = GpuQueue(self._gpu, machine, device.core), [], []
        for query, (columns, is_on_gpu) in enumerate(zip(all_columns, places, strict=True)):
            if is_on_gpu:
                rule = GpuRule(
                    modelled_columns(columns, self._residence), self.options, job.allowance
                )
                on_gpu.append(OnGpu(job, machine, query, columns, rule, queue))
            else:
                machine.probe("rule placed on the CPU")
                cpu_rule = CpuRule(columns, machine.costs, job.allowance)
                on_cpu.append(pool.OnCpu(job, machine, query, cpu_rule))
        host, *others = machine.workers
        inboxes = pool.start_pool(machine, others if on_gpu and others else [host, *others], on_cpu)
        if on_gpu:
            inboxes.append(pool.Inbox(machine.queue("GPU host's inbox")))
            queue.start()
            machine.start("GPU host", host, gpu_host(inboxes[-1], on_gpu, queue))
        pool.start_dispatcher(job, machine, inboxes)

    def _place(self, job: Job, machine: Machine, all_columns: list[Columns]) -> list[bool]:
        if self.options.placement == "gpu":
            return [True] * len(all_columns)
        trials = [
            placement.try_both(columns, machine, self._gpu.profile, self.options, job.allowance)
            for columns in all_columns
        ]
        places = placement.on_gpu(trials, self._residence)
        for plan, trial, is_on_gpu in zip(job.plans, trials, places, strict=True):
            self._placed[plan.name] = {
                "on": "gpu" if is_on_gpu else "cpu",
                "cpu_ns_per_event": trial.cpu_ns,
                "gpu_ns_per_event": trial.gpu_ns,
            }
        return places

    def own_metrics(self) -> dict[str, Any]:
        return self._gpu.metrics() | self._residence.metrics() | {"placement": self._placed}
