"""Run points in a child process, so that a hang or a hard crash costs one row and no more.

Spark keeps its Python workers between tasks, and each keeps its child. So Numba is imported, and
the kernels are loaded, once for each core. This module imports neither.
"""

import atexit
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any, NamedTuple

from cepsim.errors import CepsimError
from cepsim.spark.fanout import Shared
from cepsim.spark.sweep.point import Point

COMPILING, RUNNING, NEEDS_STREAM = "compiling", "running", "needs stream"

_PATIENCE_S = 1800  # to import, or to compile one kernel, on a machine that may be very busy
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM)


class Order(NamedTuple):
    point: Point
    expected: str | None  # the digest of the reference's result; None asks for that


class _Child:
    def __init__(self, code: str) -> None:
        self.pipe, theirs = Pipe()
        self.own_code: str | None = None  # the digest of the user's engine that it has loaded
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(path or "." for path in sys.path)}
        module = "cepsim.spark.sweep.child"
        self.scratch = tempfile.mkdtemp(prefix="cepsim-")  # whichever outlives the other removes it
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, str(theirs.fileno()), code, self.scratch],
            pass_fds=[theirs.fileno()], stdin=subprocess.PIPE, stdout=2, env=environment,
        )  # fmt: skip
        theirs.close()

    def run(self, order: Order, stream: Shared, timeout_s: float) -> dict[str, Any]:
        """Raises TimeoutError. Starting up, compiling and fetching the stream are off the clock."""
        left_s, is_timed = timeout_s, False
        self.pipe.send(order)
        while True:
            since = time.monotonic()
            if not self.pipe.poll(max(left_s, 0) if is_timed else _PATIENCE_S):
                raise TimeoutError
            left_s -= (time.monotonic() - since) * is_timed
            reply = self.pipe.recv()
            if isinstance(reply, CepsimError):
                raise reply
            if isinstance(reply, dict):
                return reply
            if reply == NEEDS_STREAM:
                self.pipe.send_bytes(stream.value)
            is_timed = reply == RUNNING

    def stop(self, grace_s: float = 0) -> int:
        assert self.process.stdin
        self.process.stdin.close()  # at which it tidies up and ends, unless it is stuck
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(grace_s)
        self.process.kill()
        self.pipe.close()
        shutil.rmtree(self.scratch, ignore_errors=True)
        return self.process.wait()


_child: _Child | None = None


@atexit.register
def stop_child() -> int:
    global _child
    child, _child = _child, None
    return child.stop(grace_s=1) if child else 0


def _child_for(point: Point) -> _Child:
    """Python imports a module once, so other code of a user's needs a fresh child."""
    global _child
    digest = point.inputs.get("engine")
    if _child and digest and _child.own_code not in (None, digest):
        stop_child()
    _child = _child or _Child(point.code)
    _child.own_code = digest or _child.own_code
    return _child


def run_isolated(streams: Mapping[str, Shared], timeout_s: float, order: Order) -> dict[str, Any]:
    stream, host = streams[order.point.stream_key], {"host": socket.gethostname()}
    for _ in range(2):
        try:
            return _child_for(order.point).run(order, stream, timeout_s) | host
        except TimeoutError:
            stop_child()
            return {"status": "timeout", "error": f"Stopped after {timeout_s:g} s."} | host
        except (EOFError, OSError):
            status = stop_child()
        except BaseException:  # its next reply would be taken for another point's
            stop_child()
            raise
        if -status not in _FROM_OUTSIDE:  # which may be no fault of this point's
            break
    how = f"of {signal.Signals(-status).name}" if status < 0 else f"with status {status}"
    hint = " It may have run out of memory." * (status == -signal.SIGKILL)
    return {"status": "failed", "error": f"The point's process died {how}.{hint}"} | host
