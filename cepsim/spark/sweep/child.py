"""The process in which `isolation` runs points."""

import gc
import logging
import os
import pickle
import shutil
import signal
import sys
import threading
from multiprocessing.connection import Connection
from pathlib import Path

from cepsim.compile_once import compile_once
from cepsim.errors import CepsimError
from cepsim.events.table import EventTable
from cepsim.spark.code import check_code
from cepsim.spark.sweep.bench import Bench
from cepsim.spark.sweep.isolation import COMPILING, NEEDS_STREAM, RUNNING
from cepsim.spark.sweep.point import Point


def _end_with_parent(scratch: Path) -> None:
    os.read(0, 1)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def serve(pipe: Connection, code: str, scratch: Path) -> None:
    def stream_of(point: Point) -> EventTable:
        pipe.send(NEEDS_STREAM)
        events = pickle.loads(pipe.recv_bytes())
        pipe.send(RUNNING)
        return events

    for number in (signal.SIGINT, signal.SIGHUP):  # its parent gets these too
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, args=[scratch]).start()
    logging.getLogger("cepsim").setLevel(logging.ERROR)  # every core would say that it compiles
    compile_once(lambda is_compiling: pipe.send(COMPILING if is_compiling else RUNNING))
    gc.freeze()
    gc.set_threshold(100_000)  # as in the command line, because of Numba's many objects
    bench = Bench(scratch, stream_of)
    while True:
        order = pipe.recv()
        try:
            check_code(code)
            pipe.send(RUNNING)
            pipe.send(bench.attempt(*order))
        except CepsimError as error:
            pipe.send(CepsimError(str(error)))


if __name__ == "__main__":
    try:
        serve(Connection(int(sys.argv[1])), sys.argv[2], Path(sys.argv[3]))
    except (EOFError, BrokenPipeError, ConnectionResetError):
        sys.exit(0)  # the parent has gone
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)  # without waiting for the thread
