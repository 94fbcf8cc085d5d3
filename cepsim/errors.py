"""The errors that users can cause, and the hints that go with them."""

import difflib
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class CepsimError(Exception):
    """Bad input. The message names the cause and the place."""


class Unsupported(CepsimError):
    """An engine cannot run a query. The message says why, and which engines can."""


class LimitExceeded(CepsimError):
    """A run needs more memory than it is allowed."""


class EngineFailure(CepsimError):
    """A simulated engine crashed or deadlocked."""


class CepsimWarning(UserWarning):
    """Input that is valid but probably not what was meant."""


def did_you_mean(name: str, known: Iterable[str], label: str) -> str:
    """A sentence that offers the nearest known name, or else lists some."""
    names = list(known)
    by_folded = {candidate.casefold(): candidate for candidate in names}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    if not names:
        return f"There are no {label}."
    more = ", ..." if len(names) > 20 else ""
    return f"The {label} are: {', '.join(names[:20])}{more}."


def describe_crash(error: BaseException) -> str:
    """An exception from someone else's code, in one line with its place."""
    while error.__cause__ is not None and type(error.__cause__) is type(error):
        error = error.__cause__  # SimPy raises a copy
    frames = traceback.extract_tb(error.__traceback__)
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place * (not isinstance(error, SyntaxError))}"


@contextmanager
def engine_code() -> Iterator[None]:
    """Whatever an engine raises, `sys.exit` included, is that engine's failure."""
    try:
        yield
    except (CepsimError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise EngineFailure(f"The engine crashed: {describe_crash(error)}") from error
