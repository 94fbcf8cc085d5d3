"""The errors that users can cause, and the hints that go with them."""

import difflib
from collections.abc import Iterable


class CepsimError(Exception):
    """Bad input. The message names the cause and the place."""


class Unsupported(CepsimError):
    """An engine cannot run a query. The message says why, and which engines can."""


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
