"""Fill in parameters: `${window}` in a query or a setting, and Jinja's `{% ... %}` blocks."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateError, meta
from jinja2.sandbox import SandboxedEnvironment

from cepsim.errors import CepsimError, did_you_mean

# Queries have braces and dollars of their own, as in Quote{4} and $k, but never the two together.
_JINJA = SandboxedEnvironment(
    variable_start_string="${", variable_end_string="}", undefined=StrictUndefined
)


def is_template(value: Any) -> bool:
    return isinstance(value, str) and ("${" in value or "{%" in value)


@lru_cache(256)
def _compiled(text: str) -> tuple[Template, set[str]]:
    return _JINJA.from_string(text), meta.find_undeclared_variables(_JINJA.parse(text))


def filled(text: str, parameters: Mapping[str, Any]) -> tuple[str, set[str]]:
    """The text, and the names of the parameters that it reads."""
    if not is_template(text):
        return text, set()
    try:
        template, names = _compiled(text)
        for name in sorted(names - parameters.keys()):
            hint = did_you_mean(name, parameters, "parameters")
            raise CepsimError(f"There is no key 'parameters.{name}'. {hint}")
        return template.render(parameters), names
    except (TemplateError, ArithmeticError, TypeError, ValueError) as error:
        line = f" at line {error.lineno}" if hasattr(error, "lineno") else ""
        raise CepsimError(f"Cannot fill in the parameters{line}: {error}") from None
