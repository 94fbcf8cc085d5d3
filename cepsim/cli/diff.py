"""`cepsim diff`."""

from typing import Annotated

import typer

from cepsim.cli.progress import Reporter


def diff(
    expected: Annotated[
        str, typer.Argument(help="A .jsonl, .csv or .parquet result, or a folder from Spark.")
    ],
    actual: Annotated[str, typer.Argument(help="The result to check against it.")],
) -> None:
    """Check that two result files hold the same matches in the same order."""
    from cepsim.results.diff import first_difference
    from cepsim.results.reading import ResultFile

    with Reporter("comparing"):
        wanted, found = ResultFile(expected), ResultFile(actual)
        difference = first_difference(wanted, found)
        sizes = len(wanted), len(found)
    if difference is None:
        print(f"Equivalent: {sizes[0]:,} matches.")
        return
    print(f"Different: {expected} has {sizes[0]:,} matches and {actual} has {sizes[1]:,}.")
    print(difference.describe(expected, actual))
    raise typer.Exit(1)
