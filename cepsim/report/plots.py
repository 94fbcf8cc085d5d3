"""A figure that a user asks for: any column against any other."""

from collections.abc import Collection
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from cepsim.errors import CepsimError, did_you_mean
from cepsim.report.rows import MEASURES, is_setting


class Plot(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    x: str
    y: list[str] = Field(min_length=1)
    title: str = ""
    lines: list[str] | None = None  # by default, every other setting that varies but the seeds
    panels: list[str] = []  # a figure for each of their values
    where: dict[str, Any] = {}
    relative_to: dict[str, Any] = {}
    log_x: bool | None = None  # by default, if the values span a wide range
    log_y: bool | None = None
    x_label: str = ""
    y_label: str = ""

    @field_validator("y", "lines", "panels", mode="before")
    @classmethod
    def _listed(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @field_validator("where", "relative_to")
    @classmethod
    def _dotted(cls, table: dict[str, Any]) -> dict[str, Any]:
        flat = {key: value for key, value in table.items() if not isinstance(value, dict)}
        return flat | {
            f"{key}.{name}": value
            for key in table.keys() - flat
            for name, value in table[key].items()
        }

    def check_names(self, columns: Collection[str], place: str) -> None:
        """Which metrics of its own an engine has is known only once it has run."""
        settings = [name for name in columns if is_setting(name)]
        for key in ("x", "y", "lines", "panels", "where", "relative_to"):
            may_measure = key in ("x", "y")
            known = [*settings, *(MEASURES if may_measure else ())]
            for name in [self.x] if key == "x" else getattr(self, key) or ():
                is_own = may_measure and name.startswith(("engine.", "work."))
                if name not in known and not is_own:
                    hint = did_you_mean(name, known, "columns")
                    raise CepsimError(f"{place}.{key}: there is no column '{name}'. {hint}")
