"""`cepsim diff`."""

from typing import Annotated

import typer

from cepsim.cli.progress import Reporter


def diff(
    expected: Annotated[str, typer.Argument(help="A .jsonl, .csv or .parquet result.")],
    actual: Annotated[str, typer.Argument(help="The result to check against it.")],
) -> None:
    """Check that two result files hold the same matches in the same order."""
    from cepsim.results.diff import first_difference
    from cepsim.results.reading import read_file

    with Reporter("comparing"):
        wanted, found = read_file(expected), read_file(actual)
        difference = first_difference(wanted, found)
    if difference is None:
        print(f"Equivalent: {len(wanted):,} matches.")
        return
    print(f"Different: {expected} has {len(wanted):,} matches and {actual} has {len(found):,}.")
    print(difference.describe(expected, actual))
    raise typer.Exit(1)
