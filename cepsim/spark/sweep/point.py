"""A point of a sweep: all that one run depends on."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from cepsim.spark.code import Files


def key_of(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Point:
    settings: dict[str, Any]  # by dotted key, each with one value; they make this point again
    text: str  # of the queries, with the parameters filled in
    attributes: list[str]  # that the queries and the disorder model read
    inputs: dict[str, str]  # a digest of each file, by the key that names it
    code: str
    all_options: dict[str, Any] = field(default_factory=dict)  # defaults included
    files: dict[str, Files] = field(default_factory=dict)  # that workers need, by that key
    refusal: str | None = None

    def group(self, name: str) -> dict[str, Any]:
        return group_of(self.settings, name)

    @cached_property
    def id(self) -> str:
        """It changes with the settings, the content of the inputs, and the code."""
        return key_of(self.settings, self.text, self.inputs, self.code)[:12]

    @cached_property
    def generator(self) -> dict[str, Any]:
        given = self.group("generator")
        return given and {"seed": self.settings["seed"]} | given

    @cached_property
    def source_key(self) -> str:
        """Points with the same key have the same file or generated table."""
        return key_of(self.inputs.get("events"), self.generator, self.group("columns"))

    @cached_property
    def stream_key(self) -> str:
        """... and the same attributes of it, arriving in the same way."""
        disorder = self.group("disorder")
        is_drawn = disorder.get("model", "none") not in ("none", "trace") and "seed" not in disorder
        seed = self.settings["seed"] if is_drawn else None
        return key_of(self.source_key, self.attributes, disorder, seed)

    @cached_property
    def task_key(self) -> str:
        """... and the same reference result."""
        limits = [self.settings.get(key) for key in ("slack", "late", "max_match_mb")]
        return key_of(self.stream_key, self.text, limits)

    @property
    def is_on_threads(self) -> bool:
        return self.settings.get("options.machine") == "threads"

    def columns(self) -> dict[str, Any]:
        """Its part of a row. There `events` is a count, so the file is called `stream`."""
        shown = {"stream" if key == "events" else key: v for key, v in self.settings.items()}
        return {"point": self.id, **shown, "query_text": self.text, "code": self.code} | {
            "settings": json.dumps(self.settings),
            "all_options": json.dumps(self.all_options),
            "inputs": json.dumps(self.inputs),
        }


def group_of(settings: dict[str, Any], name: str) -> dict[str, Any]:
    prefix = f"{name}."
    return {k.removeprefix(prefix): v for k, v in settings.items() if k.startswith(prefix)}
