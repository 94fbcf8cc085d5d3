"""A counterexample can name a command or a Python file to run, and may come from anyone.

So `replay` runs unasked only what this user has already given to `verify`.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

import platformdirs

from cepsim.errors import CepsimError
from cepsim.properties.case import Subject


def _marker(subject: Subject) -> Path | None:
    if subject.command is None and ":" not in (subject.engine or ""):
        return None
    digest = hashlib.sha256(f"{Path.cwd()}\0{subject.name}".encode()).hexdigest()
    return platformdirs.user_cache_path("cepsim") / "trusted" / digest


def remember(subject: Subject) -> None:
    if marker := _marker(subject):
        with suppress(OSError):  # then replay will ask
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()


def is_trusted(subject: Subject) -> bool:
    marker = _marker(subject)
    return marker is None or marker.exists()


def check_trusted(subject: Subject, file: str | Path) -> None:
    if not is_trusted(subject):
        raise CepsimError(
            f"{file} would run {subject.name!r}, which you have not verified from this folder. "
            "If you trust it, add --trust (trust=True in Python)."
        )
