"""The data pipeline, sweeps and verification campaigns on Spark."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cepsim.spark.pipeline.api import detect, run

__all__ = ["detect", "run"]


def __getattr__(name: str) -> Any:
    """Loaded on first use, so that a sweep's workers do not import the pipeline."""
    if name not in __all__:
        raise AttributeError(f"module 'cepsim.spark' has no attribute '{name}'")
    return getattr(import_module("cepsim.spark.pipeline.api"), name)
