"""Bring a failure on a worker back as the one message that it would be on a single machine."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager

from cepsim import errors
from cepsim.errors import CepsimError

_MARK = "cepsim-failure:"


@contextmanager
def on_worker() -> Iterator[None]:
    """Spark hands on only an exception's text, so the class and the message travel in that."""
    try:
        yield
    except CepsimError as error:
        content = json.dumps([type(error).__name__, str(error)]).encode().hex()
        raise RuntimeError(f"{_MARK}{content}") from None


@contextmanager
def on_driver() -> Iterator[None]:
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException

    try:
        yield
    except (Py4JError, PySparkException) as error:
        raise _explained(str(error)) from None


def _explained(text: str) -> CepsimError:
    if sent := re.search(f"{_MARK}([0-9a-f]+)", text):
        name, message = json.loads(bytes.fromhex(sent[1]))
        return getattr(errors, name, CepsimError)(message)
    if missing := re.search(r"No module named '([\w.]+)'", text):
        return CepsimError(
            f"A Spark worker cannot import {missing[1]}. Install cepsim in the workers' Python, "
            "and name that Python in PYSPARK_PYTHON."
        )
    if "OutOfMemoryError" in text or "\nMemoryError" in text:
        return CepsimError("Spark ran out of memory. Give it more, or make the pieces smaller.")
    causes = re.findall(r"^(?:: |Caused by: )?[\w.]+(?:Error|Exception): (.+)", text, re.MULTILINE)
    return CepsimError(f"Spark failed: {(causes or text.splitlines() or ['no reason'])[-1][:500]}")
