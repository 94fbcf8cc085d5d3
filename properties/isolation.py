"""Check cases in a second process, so that an engine's hang or hard crash is only a finding."""

from cepsim.child_process import PATIENCE_S, RUNNING, Child, Died
from cepsim.errors import CepsimError
from cepsim.properties.case import Case, Finding, Subject
from cepsim.properties.checker import Outcome, Search

_SPEC_S = 30


class IsolatedChecker:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self._child: Child | None = None

    def __enter__(self) -> "IsolatedChecker":
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def check(self, case: Case, record: bool = False, search: Search | None = None) -> Outcome:
        child = self._child or self._start()
        is_running, compiled_s = False, child.compile_s
        child.send((case, record, search))
        try:
            reply = child.receive(_SPEC_S)
            while is_running := reply == RUNNING:
                reply = child.receive(self.subject.timeout_s)
        except Died as died:
            self._stop()
            return Outcome(Finding(broke="crash", message=f"The engine's {died}."))
        except TimeoutError:
            self._stop()
            message = "The engine went on without yielding until it was stopped."
            hang = Finding(broke="hang", message=message)
            return Outcome(hang) if is_running else Outcome(set_aside=True)
        reply.compile_s = child.compile_s - compiled_s
        return reply

    def _start(self) -> Child:
        # Compiled code would not see a replaced function.
        variables = {"NUMBA_DISABLE_JIT": "1"} if self.subject.fault else {}
        self._child = child = Child("cepsim.properties.worker", **variables)
        child.send(self.subject)
        try:
            child.receive(PATIENCE_S)
        except (CepsimError, Died, TimeoutError) as error:
            self._stop()
            unexplained = CepsimError(f"Cannot load {self.subject.name}.")
            raise (error if isinstance(error, CepsimError) else unexplained) from None
        return child

    def _stop(self) -> None:
        child, self._child = self._child, None
        if child:
            child.stop()
