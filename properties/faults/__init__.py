"""Planted faults: realistic bugs that the verifier must catch. Each system has a module of them.

Each replaces one small decision of a real engine, in a process of its own with the JIT off.
"""

import pkgutil
from importlib import import_module

from cepsim.properties.faults.planting import FAULTS, fault_named, plant

__all__ = ["FAULTS", "fault_named", "plant"]

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
