"""Named settings that users give as keywords, or with `--set`."""

from collections.abc import Collection, Iterable
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from cepsim.errors import CepsimError, did_you_mean

M = TypeVar("M", bound="Options")


class Options(BaseModel):
    """Base of all settings, an engine's own included."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def picked_from(cls: type[M], given: dict[str, Any]) -> M:
        """An instance made of those of the given values that are its fields."""
        try:
            return cls(**{name: given[name] for name in given.keys() & cls.model_fields.keys()})
        except ValidationError as error:
            fault = error.errors()[0]
            if not fault["loc"]:  # a rule about several options
                raise CepsimError(f"{fault['msg'].removeprefix('Value error, ')}.") from None
            name = ".".join(map(str, fault["loc"]))
            raise CepsimError(f"{name}={fault['input']}: {fault['msg']}.") from None


def check_names(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise CepsimError(
                f"There is no option '{name}'. {did_you_mean(name, known, 'options')}"
            )


def whole_number(given: Any, name: str, most: int) -> int:
    if not (str(given).isdecimal() and 1 <= int(given) <= most):
        raise CepsimError(f"{name} must be a whole number from 1 to {most:,}, not {given!r}.")
    return int(given)
