"""The process in which `isolation` runs points."""

import gc
import logging
import pickle
import shutil
import signal
import sys
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from cepsim.child_main import serve_parent
from cepsim.child_process import RUNNING
from cepsim.errors import CepsimError
from cepsim.events.table import EventTable
from cepsim.spark.code import check_code
from cepsim.spark.sweep.bench import Bench
from cepsim.spark.sweep.isolation import NEEDS_STREAM
from cepsim.spark.sweep.point import Point


def serve(code: str, scratch: Path, pipe: Connection) -> None:
    def stream_of(point: Point) -> EventTable:
        pipe.send(NEEDS_STREAM)
        events = pickle.loads(pipe.recv_bytes())
        pipe.send(RUNNING)
        return events

    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # so that it lives to tidy up
    logging.getLogger("cepsim").setLevel(logging.ERROR)  # every core would say that it compiles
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
    code, scratch = sys.argv[2], Path(sys.argv[3])
    serve_parent(partial(serve, code, scratch), partial(shutil.rmtree, scratch, ignore_errors=True))
