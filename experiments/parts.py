"""The command line of a script that has several parts."""

import argparse
from collections.abc import Callable, Mapping

from experiments.targets import Targets


def parser_for(description: str | None, names: list[str]) -> argparse.ArgumentParser:
    def part(name: str) -> str:
        if name not in names:
            raise argparse.ArgumentTypeError(f"there is no '{name}'; they are {', '.join(names)}")
        return name

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "parts", nargs="*", type=part, default=names, metavar="PART", help=", ".join(names)
    )
    return parser


def run_parts(description: str | None, parts: Mapping[str, Callable[[Targets], None]]) -> None:
    targets = Targets()
    for name in parser_for(description, list(parts)).parse_args().parts:
        parts[name](targets)
    targets.finish()
