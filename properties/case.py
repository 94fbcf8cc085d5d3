"""A case, what a check can find in it, and the file that keeps both."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from cepsim.errors import CepsimError
from cepsim.results.files import replacing

FORMAT_VERSION = 1


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Case(_Model):
    """Everything that one run depends on, the engine aside."""

    query: str
    events: list[dict[str, Any]]  # in arrival order
    slack: int | None = None  # late events are dropped
    time_unit: str | None = None
    cores: int = 1
    options: dict[str, Any] = Field(default_factory=dict)  # the engine's and the machine's
    schedule: dict[str, Any] = Field(default_factory=lambda: {"kind": "ties", "seed": 0})
    also: str = ""  # a costlier property or law to check as well

    def changed(self, **fields: Any) -> "Case":
        return self.model_copy(update=fields)


class Subject(_Model):
    """What is being verified: an engine, perhaps with a planted fault, or an outside program."""

    engine: str | None = None
    fault: str | None = None
    command: str | None = None
    ignore_order: bool = False
    timeout_s: float = Field(10, gt=0, le=86_400)

    @property
    def name(self) -> str:
        return self.command or f"{self.engine}{f' with fault {self.fault}' if self.fault else ''}"


class Finding(_Model):
    # result, crash, hang, deadlock, early, state, repeat, or a law's name
    broke: str
    message: str


class Counterexample(_Model):
    format: Literal["cepsim counterexample"] = "cepsim counterexample"
    version: int = FORMAT_VERSION
    subject: Subject
    finding: Finding
    case: Case
    passing_schedule: dict[str, Any] | None = None  # present when the cause is a race

    def save(self, path: Path) -> None:
        """One event to a line, so that the file reads and diffs well."""
        content = self.model_dump()
        events = content["case"].pop("events")
        content["case"]["events"] = []
        head, _, tail = json.dumps(content, indent=2, ensure_ascii=False).rpartition('"events": []')
        lines = ",".join(f"\n      {json.dumps(event, ensure_ascii=False)}" for event in events)
        with replacing(path) as file:
            file.write(f'{head}"events": [{lines}\n    ]{tail}\n'.encode())

    @classmethod
    def load(cls, path: str | Path) -> "Counterexample":
        try:
            content = json.loads(Path(path).read_bytes())
        except OSError as error:
            raise CepsimError(f"Cannot read {path}: {error.strerror}.") from None
        except ValueError as error:
            raise CepsimError(f"{path} is not JSON: {error}.") from None
        if not isinstance(content, dict) or content.get("format") != "cepsim counterexample":
            raise CepsimError(f"{path} is not a counterexample saved by cepsim verify.")
        if content.get("version") != FORMAT_VERSION:
            raise CepsimError(
                f"{path} has format version {content.get('version')}, and this cepsim reads "
                f"version {FORMAT_VERSION}. Upgrade cepsim."
            )
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            fault = error.errors()[0]
            raise CepsimError(
                f"{path}, at {'.'.join(map(str, fault['loc']))}: {fault['msg']}."
            ) from None
