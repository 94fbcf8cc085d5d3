"""Numbers and tables as people read them."""

import textwrap
from collections.abc import Container, Mapping, Sequence
from typing import Any

_WIDTH = 100


def seconds(value: float) -> str:
    units = ((3600, "h"), (60, "min"), (1, "s"), (1e-3, "ms"), (1e-6, "us"))
    size, unit = next(((size, unit) for size, unit in units if value >= size), (1e-9, "ns"))
    return f"{_three_digits(value / size)} {unit}"


def amount(value: float, unit: str = "") -> str:
    prefixes = ((1e9, "G"), (1e6, "M"), (1e3, "k"))
    size, prefix = next(((size, prefix) for size, prefix in prefixes if value >= size), (1, ""))
    return f"{_three_digits(value / size)} {prefix}{unit}".strip()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{('es' if noun.endswith('ch') else 's') * (count != 1)}"


def share(part: int, whole: int) -> str:
    """A part that is there never reads as none."""
    return "<0.1%" if 0 < 1000 * part < whole else f"{part / max(whole, 1):.1%}"


def _three_digits(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def busiest(metrics: dict[str, Any]) -> str:
    core, share = max(metrics["utilisation"].items(), key=lambda item: item[1])
    return f"{core} {share:.0%}"


def latencies(metrics: dict[str, Any], matches: int) -> list[str]:
    levels = ("median", "p99", "max")
    return [seconds(metrics[f"latency_{level}_s"]) if matches else "-" for level in levels]


def print_table(headers: Sequence[str], rows: list[list[str]], left: Container[str] = ()) -> None:
    """Padded by hand, since a table library cuts figures short to fit a narrow terminal."""
    used = max(map(len, rows))
    table = [list(headers[:used]), *(row + [""] * (used - len(row)) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        cells = zip(row, widths, headers, strict=False)
        print("  ".join(c.ljust(w) if h in left else c.rjust(w) for c, w, h in cells).rstrip())


def wrapped(text: str, indent: str) -> str:
    return textwrap.fill(
        text, _WIDTH, initial_indent=indent, subsequent_indent=indent + "  ", break_on_hyphens=False
    )


def not_here(engine: str, message: str) -> str:
    """A reason for `grouped`, from a message that may start with the engine's name."""
    rest = message.removeprefix(f"{engine} ")
    return f"cannot run here: {'it ' * (rest != message)}{rest}"


def grouped(reasons: Mapping[str, str | None], indent: str = "  ") -> list[str]:
    """Engines' refusals, each reason once. A reason reads on from a name: "cannot run ..."."""
    names: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        if reason:
            names.setdefault(reason, []).append(name)
    return [wrapped(f"{', '.join(alike)} {reason}", indent) for reason, alike in names.items()]
