"""Which code a result came from, and how a user's own engine reaches the workers."""

import ast
import hashlib
import re
import socket
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from cepsim.errors import CepsimError

_PACKAGES = ("cepsim", "cepsim.engines", "cepsim.properties", "cepsim.reference")
_SOURCES = (".py", ".lark", ".toml")
_PRESENTATION = re.compile(r"cepsim/(cli/|examples/|report/(?!rows))")  # no row depends on these
_LIBRARIES = ("numba", "numpy", "pyarrow", "simpy")

Files = Mapping[str, bytes]  # by name


def digest_of(files: Files) -> str:
    digest = hashlib.sha256()
    for name in sorted(files):
        digest.update(name.encode() + b"\0" + hashlib.sha256(files[name]).digest())
    return digest.hexdigest()[:16]


def package_sources(package: str) -> dict[str, bytes]:
    spec = find_spec(package)
    assert spec
    if not spec.submodule_search_locations:
        return {package: Path(spec.origin or "").read_bytes()}
    folder = Path(next(iter(spec.submodule_search_locations)))
    return {
        f"{package.replace('.', '/')}/{path.relative_to(folder).as_posix()}": path.read_bytes()
        for path in folder.rglob("*")
        if path.suffix in _SOURCES and not path.name.startswith(".")
    }


@cache
def code_version() -> str:
    """A digest of cepsim's source, and of the versions of the libraries that shape results."""
    files = {
        name: content.replace(b"\r\n", b"\n")
        for package in _PACKAGES
        for name, content in package_sources(package).items()
        if not _PRESENTATION.match(name)
    }
    return digest_of(files | {name: version(name).encode() for name in _LIBRARIES})


def check_code(drivers: str) -> None:
    """On a worker, with the driver's `code_version`."""
    if code_version() != drivers:
        raise CepsimError(
            f"The worker on {socket.gethostname()} has other code than the driver: "
            f"{code_version()} in {Path(__file__).parent.parent}, against {drivers}. Give both "
            f"the same cepsim, and the same versions of {', '.join(_LIBRARIES)}."
        )


def engine_file(engine: str) -> str | None:
    """The file in `file.py:Class`."""
    file = engine.rpartition(":")[0]
    return file if file.endswith(".py") else None


def with_imports(file: Path) -> dict[str, bytes]:
    """A Python file, and those modules and packages beside it that it imports, however deeply."""
    files: dict[str, bytes] = {}
    waiting = [file]
    while waiting:
        path = waiting.pop()
        name = path.relative_to(file.parent).as_posix()
        if name not in files and path.is_file():
            files[name] = path.read_bytes()
            for module in _imported(files[name]) - {"cepsim"}:
                waiting.append(file.with_name(f"{module}.py"))
                if (file.parent / module / "__init__.py").is_file():
                    waiting += (file.parent / module).rglob("*.py")
    return files


def _imported(source: bytes) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:  # loading it will say where
        return set()
    names = [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]
    names += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    return {name.partition(".")[0] for name in names if name}


def write_files(files: Files, folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
