"""Run points in a child process, so that a hang or a hard crash costs one row and no more.

Spark keeps its Python workers between tasks, and each keeps its child. So Numba is imported, and
the kernels are loaded, once for each core. This module imports neither.
"""

import atexit
import shutil
import signal
import socket
import tempfile
from collections.abc import Mapping
from typing import Any, NamedTuple

from cepsim.child_process import PATIENCE_S, RUNNING, Child, Died
from cepsim.spark.fanout import Shared
from cepsim.spark.sweep.point import Point

NEEDS_STREAM = "needs stream"
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM)


class Order(NamedTuple):
    point: Point
    expected: str | None  # the digest of the reference's result; None asks for that


class _Child(Child):
    def __init__(self, code: str) -> None:
        self.own_code: str | None = None  # the digest of the user's engine that it has loaded
        self.scratch = tempfile.mkdtemp(prefix="cepsim-")  # whichever outlives the other removes it
        super().__init__("cepsim.spark.sweep.child", code, self.scratch)

    def run(self, order: Order, stream: Shared, timeout_s: float) -> dict[str, Any]:
        """Starting up, compiling and fetching the stream are off the clock."""
        left_s, is_timed = timeout_s, False
        self.send(order)
        while True:
            since_s = self.clock_s()
            reply = self.receive(left_s if is_timed else PATIENCE_S)
            left_s -= (self.clock_s() - since_s) * is_timed
            if isinstance(reply, dict):
                return reply
            if reply == NEEDS_STREAM:
                self.send_bytes(stream.value)
            is_timed = reply == RUNNING


_child: _Child | None = None


@atexit.register
def stop_child() -> None:
    global _child
    child, _child = _child, None
    if child:
        child.stop(grace_s=1)
        shutil.rmtree(child.scratch, ignore_errors=True)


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
        except Died as died:
            stop_child()
            status, message = died.status, f"The point's {died}."
        except BaseException:  # its next reply would be taken for another point's
            stop_child()
            raise
        if -status not in _FROM_OUTSIDE:  # which may be no fault of this point's
            break
    hint = " It may have run out of memory." * (status == -signal.SIGKILL)
    return {"status": "failed", "error": message + hint} | host
