"""How kernels are compiled and cached."""

import hashlib
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event
from numba.extending import intrinsic, overload

from cepsim.cache_folder import cache_folder

F = TypeVar("F", bound=Callable[..., Any])

# Widens a field or fixes a literal's type, so that Numba compiles one version of a function.
int64 = cast(Callable[[Any], int], np.int64)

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


def helper(function: F) -> F:
    """A part of a kernel that may allocate. Only a kernel or another helper may call it."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_COMMON)(function)


def pointer(array: np.ndarray) -> np.ndarray:
    """A contiguous array for flat indexing only. Compiled, it is one word where an array is seven,
    which decides the cost of a call that is not inlined."""
    return array.reshape(-1)


@intrinsic
def _data(_context: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return numba.types.CPointer(array.dtype)(array), generate


@overload(pointer)
def _pointer(array):  # type: ignore[no-untyped-def]
    return lambda array: _data(array)


def prefetch(array: np.ndarray, index: int) -> None:
    """Start loading the cache line at a flat index, which may be out of bounds."""


@intrinsic
def _start_load(_context: Any, items: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        read, keep_close, data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(hint, [address, read, keep_close, data])
        return context.get_dummy_value()

    return numba.types.none(items, index), generate


@overload(prefetch)
def _prefetch(array, index):  # type: ignore[no-untyped-def]
    return lambda array, index: _start_load(_data(array), np.int64(index))


def kernel(function: F) -> F:
    """An entry point: it may allocate, releases the GIL, and is cached on disk."""
    return _cached(function, _COMMON)


def hot_kernel(function: F) -> F:
    """An entry point that cannot allocate, for a loop that hands many arrays to its parts."""
    return _cached(function, _COMMON | {"_nrt": False})


def _cached(function: F, options: dict[str, Any]) -> F:
    # Numba notices edits only in the function's own file, so the folder is named after the rest.
    configured = numba.config.CACHE_DIR
    root = cache_folder(configured)
    numba.config.CACHE_DIR = str(root / _fingerprint(Path(function.__code__.co_filename).parent))
    try:
        return numba.njit(cache=True, nogil=True, **options)(function)
    finally:
        numba.config.CACHE_DIR = configured


class _CompileNotice(event.Listener):
    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("cepsim."):
            self.said = True
            logging.getLogger("cepsim").warning(
                "Compiling kernels. This takes some seconds, once: they are kept for every query."
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


@cache
def _fingerprint(folder: Path) -> str:
    shared = [*sorted(_PACKAGE.glob("kernels/*.py")), _PACKAGE / "query" / "plan.py"]
    if folder.parent.name == "engines":  # their kernels take tuples that are defined beside them
        shared += sorted(folder.parent.glob("*.py"))
    sources = b"".join(path.read_bytes() for path in shared + sorted(folder.glob("*.py")))
    return hashlib.sha256(sources + numba.__version__.encode()).hexdigest()[:16]
