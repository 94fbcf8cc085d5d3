"""How kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import platformdirs

F = TypeVar("F", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent.parent
_COMMON = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Reference counts on array arguments would cost more than the matching itself. Without the
# runtime that keeps them a function cannot allocate, which also keeps it fit for CUDA.
_PART = _COMMON | {"_nrt": False, "no_cpython_wrapper": True}


def inlined(function: F) -> F:
    """A small part of a kernel. Only compiled code may call it."""
    return numba.njit(forceinline=True, **_PART)(function)


def part(function: F) -> F:
    """A part of a kernel that stays a call. Only compiled code may call it."""
    return numba.njit(**_PART)(function)


def kernel(function: F) -> F:
    """An entry point: it may allocate, releases the GIL, and is cached on disk."""
    # Numba notices edits only in the function's own file, so the folder is named after the rest.
    configured = numba.config.CACHE_DIR
    root = Path(configured or platformdirs.user_cache_dir("cepsim"))
    numba.config.CACHE_DIR = str(root / _fingerprint(Path(function.__code__.co_filename).parent))
    try:
        return numba.njit(cache=True, nogil=True, **_COMMON)(function)
    finally:
        numba.config.CACHE_DIR = configured


@cache
def _fingerprint(folder: Path) -> str:
    shared = [*sorted(_PACKAGE.glob("kernels/*.py")), _PACKAGE / "query" / "plan.py"]
    sources = b"".join(path.read_bytes() for path in shared + sorted(folder.glob("*.py")))
    return hashlib.sha256(sources + numba.__version__.encode()).hexdigest()[:16]
