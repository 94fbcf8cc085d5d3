"""Turn nested tables and lists into flat settings. A list is a choice, and a table a product."""

import math
import random
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from cepsim.errors import CepsimError, did_you_mean

MAX_POINTS = 200_000
_RANGE_KEYS = ("from", "to", "step", "log")

Settings = dict[str, Any]  # by dotted key


def _is_range(value: Any) -> bool:
    return isinstance(value, Mapping) and ("from" in value or "to" in value)


def _joined(key: str, name: str) -> str:
    return f"{key}.{name}" if key else name


def keys_of(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, list):
        for choice in value:
            yield from keys_of(choice, key)
    elif isinstance(value, Mapping) and not (key and _is_range(value)):
        for name, inner in value.items():
            yield from keys_of(inner, _joined(key, name))
    else:
        yield key


def check_size(count: int) -> None:
    if count > MAX_POINTS:
        raise CepsimError(
            f"That is {count:,} points or more, and the limit is {MAX_POINTS:,}. "
            "Draw from it with [sample], or split it."
        )


def expand(value: Any, key: str = "") -> list[Settings]:
    """Every combination, with the last key changing fastest."""
    if isinstance(value, list):
        return [each for choice in _choices(value, key) for each in expand(choice, key)]
    if key and _is_range(value):
        return [{key: step} for step in _steps(value, key)]
    if isinstance(value, Mapping):
        axes = [expand(inner, _joined(key, name)) for name, inner in value.items()]
        check_size(math.prod(map(len, axes)))
        return [{k: v for part in parts for k, v in part.items()} for parts in product(*axes)]
    return [{key: value}]


def sample(table: Mapping[str, Any], draws: int, seed: int) -> list[Settings]:
    """Distinct draws; fewer only if there are no more. More draws keep the earlier ones."""
    source, drawn = random.Random(seed), {}
    for _ in range(100 * draws):
        settings = _draw(table, "", source)
        drawn[repr(settings)] = settings
        if len(drawn) == draws:
            break
    return list(drawn.values())


def _draw(value: Any, key: str, source: random.Random) -> Settings:
    """Only `random()` is used, since Python promises to keep only its sequence."""
    if key and _is_range(value):
        if "step" not in value:
            return {key: _between(value, key, source.random())}
        value = _steps(value, key)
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
    if any(type(x) not in (int, float) or not math.isfinite(x) for x in numbers):
        raise CepsimError(f"{key}: a range takes numbers, as in {{ from = 1, to = 8 }}.")
    if not isinstance(span.get("log", False), bool):
        raise CepsimError(f"{key}.log must be true or false.")
    if low > high or step <= 0 or (span.get("log") and low <= 0):
        raise CepsimError(f"{key}: a range must rise, and with log it must start above zero.")
    return low, high, all(isinstance(x, int) for x in numbers)


def _steps(span: Mapping[str, Any], key: str) -> list[float]:
    low, high, is_whole = _ends(span, key)
    is_log = span.get("log")
    if not is_whole and "step" not in span:
        raise CepsimError(f"{key}: outside [sample], a range of fractions needs a step.")
    step = span.get("step", 2 if is_log else 1)
    if is_log and step <= 1:
        raise CepsimError(f"{key}: with log, the step is a factor, and must be above 1.")
    count = math.floor((math.log(high / low, step) if is_log else (high - low) / step) + 1e-9) + 1
    check_size(count)
    values = [low * step**index if is_log else low + step * index for index in range(count)]
    return values if is_whole else [float(f"{value:.12g}") for value in values]


def _between(span: Mapping[str, Any], key: str, share: float) -> float:
    low, high, is_whole = _ends(span, key)
    top = high + is_whole
    value = low * (top / low) ** share if span.get("log") else low + (top - low) * share
    return min(math.floor(value), high) if is_whole else min(max(float(f"{value:.6g}"), low), high)
