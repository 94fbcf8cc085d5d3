"""Fill in parameters: `${window}` in a query or a setting, and Jinja's `{% ... %}` blocks."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from functools import lru_cache
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateError, meta, nodes, pass_context
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

from cepsim.errors import CepsimError, did_you_mean
from cepsim.query.limits import MAX_CHARACTERS

MAX_STEPS = 100_000  # turns of loops, and calls
_MAX_BITS = 10_000
_STEPS = "steps left"  # no template can spell this name


def _step(context: Context) -> None:
    if next(context[_STEPS], None) is None:
        raise CepsimError(f"Its loops and calls take more than the limit of {MAX_STEPS:,} steps.")


@pass_context
def _counted(context: Context, items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        _step(context)
        yield item


def _check_length(length: float) -> None:
    if length > MAX_CHARACTERS:
        raise CepsimError(f"Filled in, it is over the limit of {MAX_CHARACTERS:,} characters.")


class _Bounded(SandboxedEnvironment):
    """A slip such as `10 ** 10000000000` ends in a message, before it takes the time or memory."""

    intercepted_binops = frozenset({"*", "**", "+"})

    def call(self, context: Context, function: Any, /, *given: Any, **named: Any) -> Any:
        _step(context)
        return super().call(context, function, *given, **named)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            bits = (left.bit_length() - 1) * right if operator == "**" else left.bit_length()
            if bits > _MAX_BITS:
                raise OverflowError("a number is too large")
        for items, other in ((left, right), (right, left)):
            if isinstance(items, Sized):
                _check_length(len(items) * (other if isinstance(other, int) else 1))
        return super().call_binop(context, operator, left, right)


# Queries have braces and dollars of their own, as in Quote{4} and $k, but never the two together.
_JINJA = _Bounded(variable_start_string="${", variable_end_string="}", undefined=StrictUndefined)
_JINJA.filters["counted"] = _counted
del _JINJA.globals["lipsum"]


def is_template(value: Any) -> bool:
    return isinstance(value, str) and ("${" in value or "{%" in value)


@lru_cache(256)
def _compiled(text: str) -> tuple[Template, set[str]]:
    _check_length(len(text))
    tree = _JINJA.parse(text)
    for loop in list(tree.find_all(nodes.For)):
        loop.iter = nodes.Filter(loop.iter, "counted", [], [], None, None, lineno=loop.lineno)
    tree.set_environment(_JINJA)
    return _JINJA.from_string(tree), meta.find_undeclared_variables(tree)


def filled(text: str, parameters: Mapping[str, Any]) -> tuple[str, set[str]]:
    """The text, and the names of the parameters that it reads."""
    if not is_template(text):
        return text, set()
    try:
        template, names = _compiled(text)
        for name in sorted(names - parameters.keys()):
            hint = did_you_mean(name, parameters, "parameters")
            raise CepsimError(f"There is no key 'parameters.{name}'. {hint}")
        pieces, length = [], 0
        for piece in template.generate({**parameters, _STEPS: iter(range(MAX_STEPS))}):
            _check_length(length := length + len(piece))
            pieces.append(piece)
        return "".join(pieces), names
    except (MemoryError, RecursionError, SyntaxError):
        raise CepsimError("Cannot fill in the parameters: it is too large or too deep.") from None
    except (TemplateError, ArithmeticError, LookupError, TypeError, ValueError) as error:
        line = f" at line {error.lineno}" if hasattr(error, "lineno") else ""
        raise CepsimError(f"Cannot fill in the parameters{line}: {error}") from None
