"""A second Python process for work that may hang or crash hard. `child_main` is its other end.

This module does not import Numba, so the parent need not either.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

from cepsim.errors import CepsimError

COMPILING, COMPILED, RUNNING = "compiling", "compiled", "running"
PATIENCE_S = 1800  # to import, or to compile one kernel, on a machine that may be very busy


class Died(Exception):
    def __init__(self, status: int) -> None:
        how = f"of {signal.Signals(-status).name}" if status < 0 else f"with status {status}"
        super().__init__(f"process died {how}")
        self.status = status


class Child:
    """Runs a module that calls `child_main.serve_parent`, with further variables if any."""

    def __init__(self, module: str, *arguments: str, **variables: str) -> None:
        self._pipe, theirs = Pipe()
        self.compile_s, self._is_compiling = 0.0, False
        variables["PYTHONPATH"] = os.pathsep.join(path or "." for path in sys.path)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, str(theirs.fileno()), *arguments],
            pass_fds=[theirs.fileno()], stdin=subprocess.PIPE, stdout=2, env=os.environ | variables,
        )  # fmt: skip
        theirs.close()

    def clock_s(self) -> float:
        """It stands still while the child compiles."""
        return time.monotonic() - self.compile_s

    def send(self, message: Any) -> None:
        with suppress(OSError):  # `receive` will say how it died
            self._pipe.send(message)

    def send_bytes(self, content: bytes) -> None:
        with suppress(OSError):
            self._pipe.send_bytes(content)

    def receive(self, timeout_s: float) -> Any:
        """Raises TimeoutError, `Died`, or the CepsimError that the child has sent."""
        deadline_s = self.clock_s() + timeout_s
        while True:
            since = time.monotonic()
            message = self._next(PATIENCE_S if self._is_compiling else deadline_s - self.clock_s())
            self.compile_s += (time.monotonic() - since) * self._is_compiling
            if message not in (COMPILING, COMPILED):
                break
            self._is_compiling = message == COMPILING
        if isinstance(message, CepsimError):
            raise message
        return message

    def stop(self, grace_s: float = 0) -> int:
        assert self._process.stdin
        self._process.stdin.close()  # at which it tidies up and ends, unless it is stuck
        self._wait(grace_s)
        self._process.kill()
        self._pipe.close()
        return self._process.wait()

    def _next(self, timeout_s: float) -> Any:
        if not self._pipe.poll(max(timeout_s, 0)):
            raise TimeoutError
        try:
            return self._pipe.recv()
        except (EOFError, OSError):
            self._wait(1)  # let it finish dying, so that the status is its own
            raise Died(self.stop()) from None

    def _wait(self, timeout_s: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout_s)
