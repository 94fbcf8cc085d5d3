"""Run an outside program on a case."""

import csv
import json
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from cepsim.errors import CepsimError
from cepsim.events.sources import json_objects
from cepsim.properties.case import Case, Finding, Subject
from cepsim.properties.trial import Answer, against_spec
from cepsim.results.reading import Record, checked_records

_MOST_OUTPUT_BYTES = 64 << 20


def command_words(command: str) -> list[str]:
    """The command is split here and never given to a shell."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise CepsimError(f"Cannot read the command: {error}.") from None
    if not words or shutil.which(words[0]) is None:
        raise CepsimError(f"Cannot run '{words[0] if words else ''}': there is no such program.")
    if "{events}" not in command:
        raise CepsimError("The command needs {events}, which stands for the CSV file of events.")
    if operators := {"|", ">", "<", "&&", ";"} & set(words):
        raise CepsimError(
            f"The command runs without a shell, so '{min(operators)}' does nothing. Use a script."
        )
    return words


def check_program(subject: Subject, case: Case, expected: Answer) -> Finding | None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "query.cep").write_text(case.query + "\n", encoding="utf-8")
        _write_events(case.events, folder / "events.csv")
        times = [event["ts"] for event in case.events] or [0]
        fills = {
            "{query}": folder / "query.cep",
            "{events}": folder / "events.csv",
            "{slack}": max(times) - min(times) if case.slack is None else case.slack,
            "{time_unit}": case.time_unit or "s",
        }
        words = command_words(subject.command or "")
        for placeholder, fill in fills.items():
            words = [word.replace(placeholder, str(fill)) for word in words]
        status = _run(words, folder, subject.timeout_s)
        if status is None:
            return Finding(
                broke="hang", message=f"The program ran for over {subject.timeout_s:g} s."
            )
        if status != 0:
            said = (folder / "stderr").read_text(errors="replace").strip().splitlines()[-3:]
            message = "\n".join([f"The program exited with status {status}.", *said])
            return None if isinstance(expected, str) else Finding(broke="crash", message=message)
        try:
            if (folder / "stdout").stat().st_size > _MOST_OUTPUT_BYTES:
                raise CepsimError(f"The program printed over {_MOST_OUTPUT_BYTES >> 20} MB.")
            output = "The program's output"
            actual = list(checked_records(json_objects(folder / "stdout", output), output))
        except CepsimError as error:
            return Finding(broke="crash", message=str(error))
    if subject.ignore_order and not isinstance(expected, str):
        expected, actual = sorted(expected, key=_canonical), sorted(actual, key=_canonical)
    return against_spec(expected, actual, "the program")


def _canonical(record: Record) -> str:
    return json.dumps([record["query"], record["window"], record["events"]], sort_keys=True)


def _write_events(events: list[dict[str, Any]], path: Path) -> None:
    def cell(value: Any) -> str:
        return "" if value is None else value if isinstance(value, str) else json.dumps(value)

    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(
            file, list(events[0] if events else ["ts", "type"]), lineterminator="\n"
        )
        writer.writeheader()
        writer.writerows({name: cell(value) for name, value in row.items()} for row in events)


def _run(words: list[str], folder: Path, timeout_s: float) -> int | None:
    """The exit status, or None on a timeout. Whatever the program started ends with it."""
    with (folder / "stdout").open("wb") as out, (folder / "stderr").open("wb") as errors:
        try:
            process = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=out, stderr=errors, start_new_session=True
            )
        except OSError as error:
            raise CepsimError(f"Cannot run '{words[0]}': {error.strerror}.") from None
        try:
            return process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            return None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
