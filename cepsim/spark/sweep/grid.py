"""Turn nested tables and lists into flat settings. A list is a choice, and a table a product."""

import math
import random
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

from cepsim.errors import CepsimError, did_you_mean

MAX_POINTS = 200_000
_RANGE_KEYS = ("from", "to", "step", "log")

Settings = dict[str, Any]  # by dotted key


def is_range(value: Any) -> bool:
    return isinstance(value, Mapping) and ("from" in value or "to" in value)


def _joined(key: str, name: str) -> str:
    return f"{key}.{name}" if key else name


def keys_of(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, list):
        for choice in value:
            yield from keys_of(choice, key)
    elif isinstance(value, Mapping) and not (key and is_range(value)):
        for name, inner in value.items():
            yield from keys_of(inner, _joined(key, name))
    else:
        yield key


def check_size(count: int) -> None:
    if count > MAX_POINTS:
        raise CepsimError(
            f"That is {min(count, 10**18):,} points or more, and the limit is {MAX_POINTS:,}. "
            "Draw from it with [sample], or split it."
        )


def count(value: Any, key: str = "") -> int:
    """How many combinations there are, without making them."""
    if isinstance(value, list):
        return sum(count(choice, key) for choice in _choices(value, key))
    if key and is_range(value):
        return _steps(value, key).size
    if isinstance(value, Mapping):
        return math.prod(count(inner, _joined(key, name)) for name, inner in value.items())
    return 1


def thinned(value: Any, most: int, key: str = "") -> Any:
    """With at most so many values of each range and list of numbers, from its first to its last."""

    def spread(size: int) -> list[int]:
        kept = min(most, size)
        return [index * (size - 1) // max(kept - 1, 1) for index in range(kept)]

    if isinstance(value, list):
        if all(type(each) in (int, float) for each in value):
            return [value[index] for index in spread(len(value))]
        return [thinned(choice, most, key) for choice in value]
    if key and is_range(value):
        steps = _steps(value, key)
        return [steps.at(index) for index in spread(steps.size)]
    if isinstance(value, Mapping):
        return {name: thinned(inner, most, _joined(key, name)) for name, inner in value.items()}
    return value


def expand(value: Any, key: str = "") -> list[Settings]:
    """Every combination, with the last key changing fastest."""
    if isinstance(value, list):
        return [each for choice in _choices(value, key) for each in expand(choice, key)]
    if key and is_range(value):
        steps = _steps(value, key)
        return [{key: steps.at(index)} for index in range(steps.size)]
    if isinstance(value, Mapping):
        axes = [expand(inner, _joined(key, name)) for name, inner in value.items()]
        return [{k: v for part in parts for k, v in part.items()} for parts in product(*axes)]
    return [{key: value}]


def sample(table: Mapping[str, Any], draws: int, seed: int) -> list[Settings]:
    """Distinct draws; fewer only if there are no more. More draws keep the earlier ones."""
    source, repeats = random.Random(seed), 0
    drawn: dict[str, Settings] = {}
    # A value that is left comes about once in as many draws as there are values.
    while len(drawn) < draws and repeats < 1000 + 20 * len(drawn):
        settings = _draw(table, "", source)
        repeats = repeats + 1 if repr(settings) in drawn else 0
        drawn[repr(settings)] = settings
    return list(drawn.values())


def _draw(value: Any, key: str, source: random.Random) -> Settings:
    """Only `random()` is used, since Python promises to keep only its sequence."""
    if key and is_range(value):
        if "step" not in value:
            return {key: _between(value, key, source.random())}
        steps = _steps(value, key)
        return {key: steps.at(int(source.random() * steps.size))}
    if isinstance(value, list):
        return _draw(_choices(value, key)[int(source.random() * len(value))], key, source)
    if isinstance(value, Mapping):
        parts = [_draw(value[name], _joined(key, name), source) for name in value]
        return {k: v for part in parts for k, v in part.items()}
    return {key: value}


def _choices(listed: list[Any], key: str) -> list[Any]:
    if not listed:
        raise CepsimError(f"{key} is an empty list, which leaves no points.")
    return listed


def _ends(span: Mapping[str, Any], key: str) -> tuple[float, float, bool]:
    """The ends of a range, and whether its values are whole."""
    for name in span:
        if name not in _RANGE_KEYS:
            hint = did_you_mean(name, _RANGE_KEYS, "keys of a range")
            raise CepsimError(f"There is no key '{key}.{name}'. {hint}")
    low, high, step = numbers = span.get("from", ""), span.get("to", ""), span.get("step", 1)
    if any(type(x) not in (int, float) for x in numbers):
        raise CepsimError(f"{key}: a range takes numbers, as in {{ from = 1, to = 8 }}.")
    if not all(x == 0 or 1e-100 < abs(x) < 1e100 for x in numbers):
        raise CepsimError(f"{key}: a range takes numbers of a size from 1e-100 to 1e100.")
    if not isinstance(span.get("log", False), bool):
        raise CepsimError(f"{key}.log must be true or false.")
    if low > high or step <= 0 or (span.get("log") and low <= 0):
        raise CepsimError(f"{key}: a range must rise, and with log it must start above zero.")
    return low, high, all(isinstance(x, int) for x in numbers)


class _Steps(NamedTuple):
    low: float
    step: float
    size: int
    is_log: bool
    is_whole: bool

    def at(self, index: int) -> float:
        value = self.low * self.step**index if self.is_log else self.low + self.step * index
        return value if self.is_whole else float(f"{value:.12g}")


def _steps(span: Mapping[str, Any], key: str) -> _Steps:
    low, high, is_whole = _ends(span, key)
    is_log = span.get("log", False)
    if not is_whole and "step" not in span:
        raise CepsimError(f"{key}: outside [sample], a range of fractions needs a step.")
    step = span.get("step", 2 if is_log else 1)
    if is_log and step <= 1:
        raise CepsimError(f"{key}: with log, the step is a factor, and must be above 1.")
    size = math.floor((math.log(high / low, step) if is_log else (high - low) / step) + 1e-9) + 1
    return _Steps(low, step, size, is_log, is_whole)


def _between(span: Mapping[str, Any], key: str, share: float) -> float:
    low, high, is_whole = _ends(span, key)
    top = high + is_whole
    value = low * (top / low) ** share if span.get("log") else low + (top - low) * share
    return min(math.floor(value), high) if is_whole else min(max(float(f"{value:.6g}"), low), high)
