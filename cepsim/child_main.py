"""What a `child_process.Child` does around its work."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from numba.core import event

from cepsim.child_process import COMPILED, COMPILING
from cepsim.compile_once import compile_once


class _PauseTheClock(event.Listener):
    """Compiling is not hanging. Threads that wait for the compiler count as one pause."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe, self._depth, self._counting = pipe, 0, threading.Lock()

    def on_start(self, started: Any) -> None:
        with self._counting:
            self._depth += 1
            if self._depth == 1:
                self._pipe.send(COMPILING)

    def on_end(self, ended: Any) -> None:
        with self._counting:
            self._depth -= 1
            if self._depth == 0:
                self._pipe.send(COMPILED)


def serve_parent(
    serve: Callable[[Connection], None], tidy_up: Callable[[], None] = lambda: None
) -> None:
    """The process ends when its parent stops it or dies, even in the middle of its work."""

    def end_with_parent() -> None:
        os.read(0, 1)
        tidy_up()
        os._exit(0)

    pipe = Connection(int(sys.argv[1]))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # its parent gets that too
    threading.Thread(target=end_with_parent).start()
    compile_once()
    event.register("numba:compiler_lock", _PauseTheClock(pipe))
    try:
        serve(pipe)
    except (EOFError, BrokenPipeError, ConnectionResetError):
        pass  # the parent has gone
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)  # without waiting for the thread
