"""The process in which `IsolatedChecker` runs its subject."""

import warnings
from multiprocessing.connection import Connection

from cepsim.child_main import serve_parent
from cepsim.child_process import RUNNING
from cepsim.errors import CepsimError
from cepsim.properties.checker import Checker, engine_of
from cepsim.properties.faults import plant


def serve(pipe: Connection) -> None:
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
    while True:
        try:
            pipe.send(checker.check(*pipe.recv()))
        except CepsimError as error:
            pipe.send(type(error)(str(error)))


if __name__ == "__main__":
    serve_parent(serve)
