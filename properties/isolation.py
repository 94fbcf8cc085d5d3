"""Check cases in a second process, so that an engine's hang or hard crash is only a finding."""

import os
import signal
import subprocess
import sys
import time
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

from cepsim.errors import CepsimError
from cepsim.properties.case import Case, Finding, Subject
from cepsim.properties.checker import Outcome, Search

RUNNING, COMPILING = "running", "compiling"

_START_S = 300  # to import, or to compile one function
_SPEC_S = 30


class IsolatedChecker:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.timeout_s = subject.timeout_s
        self._process: subprocess.Popen[bytes] | None = None
        self._pipe: Connection

    def __enter__(self) -> "IsolatedChecker":
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def _start(self) -> None:
        self._pipe, theirs = Pipe()
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(path or "." for path in sys.path)}
        if self.subject.fault:  # compiled code would not see a replaced function
            environment["NUMBA_DISABLE_JIT"] = "1"
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "cepsim.properties.worker", str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            stdin=subprocess.PIPE,
            stdout=2,
            env=environment,
        )
        theirs.close()
        self._pipe.send(self.subject)
        try:
            reply = self._pipe.recv() if self._pipe.poll(_START_S) else EOFError()
        except (EOFError, OSError) as error:
            reply = error
        if reply is not None:
            self._stop()
            raise (
                reply
                if isinstance(reply, CepsimError)
                else CepsimError(f"Cannot load {self.subject.name}.")
            )

    def _stop(self) -> int:
        if self._process is None:
            return 0
        process, self._process = self._process, None
        process.kill()
        process.communicate()
        self._pipe.close()
        return process.returncode

    def check(self, case: Case, record: bool = False, search: Search | None = None) -> Outcome:
        if self._process is None:
            self._start()
        self._pipe.send((case, record, search))
        is_running, wait_s, compile_s, since = False, float(_SPEC_S), 0.0, time.monotonic()
        while self._pipe.poll(wait_s):
            compile_s += (time.monotonic() - since) * (wait_s == _START_S)
            since = time.monotonic()
            try:
                reply: Any = self._pipe.recv()
            except (EOFError, OSError):
                return self._died()
            if isinstance(reply, CepsimError):
                raise reply
            if isinstance(reply, Outcome):
                reply.compile_s = compile_s
                return reply
            is_running = is_running or reply == RUNNING
            wait_s = _START_S if reply == COMPILING else self.timeout_s
        self._stop()
        if not is_running:
            return Outcome(set_aside=True)
        return Outcome(
            Finding(
                broke="hang", message="The engine went on without yielding until it was stopped."
            )
        )

    def _died(self) -> Outcome:
        time.sleep(0.1)  # let it finish dying, so that the status is its own
        status = self._stop()
        how = f"of {signal.Signals(-status).name}" if status < 0 else f"with status {status}"
        return Outcome(Finding(broke="crash", message=f"The engine's process died {how}."))
