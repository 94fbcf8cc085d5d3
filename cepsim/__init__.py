"""Simulate and verify parallel complex event processing engines."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cepsim.errors import CepsimError, CepsimWarning, Unsupported

if TYPE_CHECKING:
    from cepsim.api import compare, run
    from cepsim.calibration import calibrate
    from cepsim.disorder_profile import profile_disorder
    from cepsim.events.generate import generate
    from cepsim.events.read import read_events
    from cepsim.events.table import EventTable
    from cepsim.properties.verifier import assert_verified, replay, verify
    from cepsim.report.page import report_comparisons
    from cepsim.results.diff import first_difference
    from cepsim.results.result import Result
    from cepsim.sizing import fewest_instances
    from cepsim.spark.sweep.rerun import rerun
    from cepsim.spark.sweep.run import sweep, sweep_points

__all__ = [
    "CepsimError", "CepsimWarning", "EventTable", "Result", "Unsupported", "assert_verified",
    "calibrate", "compare", "fewest_instances", "first_difference", "generate", "profile_disorder",
    "read_events", "replay", "report_comparisons", "rerun", "run", "sweep", "sweep_points",
    "verify",
]  # fmt: skip

# Loaded on first use, so that `cepsim --help` does not wait for Numba and Arrow.
_HOMES = {
    "EventTable": "events.table",
    "Result": "results.result",
    "assert_verified": "properties.verifier",
    "calibrate": "calibration",
    "compare": "api",
    "fewest_instances": "sizing",
    "first_difference": "results.diff",
    "generate": "events.generate",
    "profile_disorder": "disorder_profile",
    "read_events": "events.read",
    "replay": "properties.verifier",
    "report_comparisons": "report.page",
    "rerun": "spark.sweep.rerun",
    "run": "api",
    "sweep": "spark.sweep.run",
    "sweep_points": "spark.sweep.run",
    "verify": "properties.verifier",
}


def __getattr__(name: str) -> Any:
    if name == "spark":
        return import_module("cepsim.spark")
    if name not in _HOMES:
        raise AttributeError(f"module 'cepsim' has no attribute '{name}'")
    return getattr(import_module(f"cepsim.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
