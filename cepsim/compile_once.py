"""Let processes that share a kernel cache share the compiling too."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher


def compile_once() -> None:
    """From now on, wait for a kernel that another process is compiling, and load it from the cache.

    Numba has no hook before its look in the cache, so this wraps its method. It is meant for
    processes that cepsim starts.
    """
    compile_alone = Dispatcher.compile

    def compile_in_turn(dispatcher: Any, signature: Any) -> Any:
        with global_compiler_lock, _turn_at(dispatcher):
            return compile_alone(dispatcher, signature)

    Dispatcher.compile = compile_in_turn  # type: ignore[method-assign, assignment]


@contextmanager
def _turn_at(dispatcher: Any) -> Iterator[None]:
    """Kernels call each other in no cycle, so these locks cannot deadlock."""
    with ExitStack() as held:
        if folder := dispatcher.stats.cache_path:
            with suppress(OSError):  # without the lock, only time is lost
                lock = Path(folder, f"{dispatcher.py_func.__qualname__}.lock")
                fcntl.lockf(held.enter_context(lock.open("w")), fcntl.LOCK_EX)
        yield
