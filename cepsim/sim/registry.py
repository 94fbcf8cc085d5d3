"""Find an engine by name: built in, an entry point, or `file.py:Class`."""

import importlib.util
import pkgutil
import sys
from importlib.metadata import entry_points
from pathlib import Path

from cepsim.errors import CepsimError, describe_crash, did_you_mean
from cepsim.sim.engine import Engine

_SYSTEMS = ("batch_scheduling", "spectre", "hypersonic", "cdp", "ais")


def _listed(table: str) -> dict[str, str]:
    systems = (importlib.import_module(f"cepsim.engines.{system}") for system in _SYSTEMS)
    return {
        name: f"{system.__name__}.{target}"
        for system in systems
        for name, target in getattr(system, table, {}).items()
    }


REAL_ENGINES = _listed("REAL_ENGINES")  # they need hardware, so they run only when named
_BUILT_IN = _listed("ENGINES") | REAL_ENGINES


def _registered() -> dict[str, str]:
    plugged = {point.name: point.value for point in entry_points(group="cepsim.engines")}
    return _BUILT_IN | {name: plugged[name] for name in sorted(plugged.keys() - _BUILT_IN.keys())}


def engine_names() -> list[str]:
    """The simulated ones."""
    return [name for name in _registered() if name not in REAL_ENGINES]


def load_engine(name: str | type[Engine]) -> type[Engine]:
    if isinstance(name, type):
        found: object = name
    elif name.rpartition(":")[0].endswith(".py"):
        found = _from_file(*name.rsplit(":", 1))
    elif target := _BUILT_IN.get(name) or _registered().get(name, name * (":" in name)):
        try:
            found = pkgutil.resolve_name(target)
        except Exception as error:
            raise CepsimError(f"Cannot load engine '{name}' from {target}: {error!r}") from error
    else:
        hint = did_you_mean(name, ["spec", "reference", *engine_names(), *REAL_ENGINES], "engines")
        raise CepsimError(f"There is no engine '{name}'. {hint} Name your own as file.py:Class.")
    if not (isinstance(found, type) and Engine in found.__mro__):
        raise CepsimError(f"{name} is not a subclass of cepsim.sim.engine.Engine.")
    return found


def _from_file(file: str, attribute: str) -> object:
    path = Path(file).resolve()
    if not path.is_file():
        raise CepsimError(f"Cannot load an engine from {file}: there is no such file.")
    spec = importlib.util.spec_from_file_location(f"cepsim_user_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for the files beside it
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise CepsimError(f"Cannot load {file}: {describe_crash(error)}") from error
    if not hasattr(module, attribute):
        classes = (name for name, value in vars(module).items() if isinstance(value, type))
        raise CepsimError(
            f"{file} has no '{attribute}'. {did_you_mean(attribute, classes, 'classes')}"
        )
    return getattr(module, attribute)
