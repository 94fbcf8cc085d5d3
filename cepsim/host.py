"""The computer that this process runs on."""

import os


def host_processors() -> list[int]:
    """Those that it may use."""
    affinity = getattr(os, "sched_getaffinity", None)
    return sorted(affinity(0) if affinity else range(os.cpu_count() or 1))
