"""Engines that let a test see, hold up or break the points of a sweep."""

import os
import signal
import time
from pathlib import Path

from cepsim.engines.batch_scheduling.round_robin import RoundRobin


class Scripted(RoundRobin):
    """For a run on N cores, it does what the file `N` in its folder says, and logs that it ran."""

    class Options(RoundRobin.Options):
        folder: str = ""

    def build(self, job, machine):
        folder, cores = Path(self.options.folder), len(machine.workers)
        with (folder / "log").open("a") as log:
            log.write(f"{cores} {os.getsid(0)}\n")
        script = folder / str(cores)
        action = script.read_text() if script.exists() else ""
        while action == "wait" and script.exists():
            time.sleep(0.05)
        if action == "segfault":
            os.kill(os.getpid(), signal.SIGSEGV)
        if action == "raise":
            raise ValueError("<b>scripted</b>")
        if action == "repeat":
            emit = job.sinks[0].emit
            job.sinks[0].emit = lambda tickets: emit([*tickets, *tickets[-1:]])
        super().build(job, machine)


def runs(folder):
    """The cores, and the session of the process, of each run so far."""
    lines = (folder / "log").read_text().split("\n")[:-1] if (folder / "log").exists() else []
    return [tuple(map(int, line.split())) for line in lines]
