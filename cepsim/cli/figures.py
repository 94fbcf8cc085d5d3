"""Numbers as people read them."""

from typing import Any


def seconds(value: float) -> str:
    units = ((3600, "h"), (60, "min"), (1, "s"), (1e-3, "ms"), (1e-6, "us"))
    size, unit = next(((size, unit) for size, unit in units if value >= size), (1e-9, "ns"))
    return f"{_three_digits(value / size)} {unit}"


def amount(value: float, unit: str = "") -> str:
    prefixes = ((1e9, "G"), (1e6, "M"), (1e3, "k"))
    size, prefix = next(((size, prefix) for size, prefix in prefixes if value >= size), (1, ""))
    return f"{_three_digits(value / size)} {prefix}{unit}".strip()


def _three_digits(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def busiest(metrics: dict[str, Any]) -> str:
    core, share = max(metrics["utilisation"].items(), key=lambda item: item[1])
    return f"{core} {share:.0%}"


def latencies(metrics: dict[str, Any], matches: int) -> list[str]:
    levels = ("median", "p99", "max")
    return [seconds(metrics[f"latency_{level}_s"]) if matches else "-" for level in levels]
