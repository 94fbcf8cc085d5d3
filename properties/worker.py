"""The process in which `IsolatedChecker` runs its subject."""

import os
import signal
import sys
import threading
import warnings
from multiprocessing.connection import Connection
from typing import Any

from numba.core import event

from cepsim.compile_once import compile_once
from cepsim.errors import CepsimError
from cepsim.properties.checker import Checker, engine_of
from cepsim.properties.faults import plant
from cepsim.properties.isolation import COMPILING, RUNNING


class _PauseTheClock(event.Listener):
    """Compiling is not hanging."""

    def __init__(self, pipe: Connection) -> None:
        self.pipe, self.depth = pipe, 0

    def on_start(self, started: Any) -> None:
        self.depth += 1
        if self.depth == 1:
            self.pipe.send(COMPILING)

    def on_end(self, ended: Any) -> None:
        self.depth -= 1
        if self.depth == 0:
            self.pipe.send(RUNNING)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    compile_once()
    subject = pipe.recv()
    try:
        if subject.fault:
            plant(subject.fault)
            warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's scalars warn when they wrap
        checker = Checker(subject, engine_of(subject), lambda: pipe.send(RUNNING))
    except CepsimError as error:
        pipe.send(CepsimError(str(error)))
        return
    pipe.send(None)
    event.register("numba:compiler_lock", _PauseTheClock(pipe))
    while True:
        try:
            pipe.send(checker.check(*pipe.recv()))
        except CepsimError as error:
            pipe.send(type(error)(str(error)))
        except EOFError:
            return


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
