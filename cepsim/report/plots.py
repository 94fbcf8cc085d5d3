"""A figure that a user asks for: any column against any other."""

from collections.abc import Collection
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from cepsim.errors import CepsimError, did_you_mean
from cepsim.report.rows import MEASURES, is_setting

_STRICT = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Guide(BaseModel):
    """Values from elsewhere to compare with: a level, or with `x`, marks."""

    model_config = _STRICT

    label: str
    x: list[int | float | str] = []
    y: float | list[float]

    @model_validator(mode="after")
    def _are_pairs(self) -> Self:
        if len(self.x) != (len(self.y) if isinstance(self.y, list) else 0):
            raise ValueError("A guide has one y, or lists x and y of the same length")
        return self


class Plot(BaseModel):
    model_config = _STRICT

    x: str
    y: dict[str, str] = Field(min_length=1)  # columns, by their names in the legend
    title: str = ""
    figure: str = Field("", pattern="^[a-z0-9-]{0,80}$")  # plots that name one are its panels
    lines: list[str] | None = None  # by default, every other setting that varies but the seeds
    panels: list[str] = []  # a chart for each of their values
    where: dict[str, Any] = {}
    relative_to: dict[str, Any] = {}
    whiskers: list[str] = []  # the columns of their ends; by default they span what is pooled
    bars: bool = False
    ideal: bool = False
    guides: list[Guide] = []
    log_x: bool | None = None  # by default, if the values span a wide range
    log_y: bool | None = None
    x_label: str = ""
    y_label: str = ""

    @field_validator("lines", "panels", mode="before")
    @classmethod
    def _listed(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @field_validator("y", mode="before")
    @classmethod
    def _named(cls, given: Any) -> Any:
        if isinstance(given, str | list):
            columns = [given] if isinstance(given, str) else given
            return {str(column).removeprefix("engine."): column for column in columns}
        return given

    @field_validator("where", "relative_to")
    @classmethod
    def _dotted(cls, table: dict[str, Any]) -> dict[str, Any]:
        flat = {key: value for key, value in table.items() if not isinstance(value, dict)}
        return flat | {
            f"{key}.{name}": value
            for key in table.keys() - flat
            for name, value in table[key].items()
        }

    @field_validator("whiskers")
    @classmethod
    def _are_ends(cls, ends: list[str], so_far: ValidationInfo) -> list[str]:
        if len(ends) != 2 or len(so_far.data.get("y", ())) > 1 or so_far.data.get("relative_to"):
            raise ValueError("Give two columns, in a plot with one y and no relative_to")
        return ends

    def check_names(self, columns: Collection[str], place: str) -> None:
        """Which metrics of its own an engine has is known only once it has run."""
        settings = [name for name in columns if is_setting(name)]
        measured = {"x": [self.x], "y": list(self.y.values()), "whiskers": self.whiskers}
        for key in (*measured, "lines", "panels", "where", "relative_to"):
            known = [*settings, *(MEASURES if key in measured else ())]
            for name in measured.get(key, getattr(self, key) or ()):
                is_own = key in measured and name.startswith(("engine.", "work."))
                if name not in known and not is_own:
                    hint = did_you_mean(name, known, "columns")
                    raise CepsimError(f"{place}.{key}: there is no column '{name}'. {hint}")
