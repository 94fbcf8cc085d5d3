"""`cepsim examples`."""

import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from cepsim.errors import CepsimError


def examples(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to.")] = Path("examples"),
) -> None:
    """Copy the example queries, flights and sweep into a folder."""
    from cepsim.results.files import replacing

    folder = folder.expanduser()
    shipped = files("cepsim.examples").iterdir()
    contents = {
        folder / each.name: each.read_bytes() for each in shipped if not each.name.startswith("__")
    }
    try:
        changed = [x.name for x in contents if x.exists() and x.read_bytes() != contents[x]]
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CepsimError(f"Cannot write to the folder {folder}: {error.strerror}.") from None
    if changed:
        raise CepsimError(f"{folder} already has another {min(changed)}. Name a new folder.")
    for path, content in contents.items():
        with replacing(path) as file:
            file.write(content)
    query, events, sweep = (
        shlex.quote(str(folder / name))
        for name in ("spreading-delay.cep", "flights-2013-07.parquet", "flights.toml")
    )
    print(f"Copied {len(contents)} files, which {folder / 'README.md'} describes. Try:\n")
    print(f"  cepsim compare {query} {events} --engine round-robin")
    print(f"  cepsim sweep {sweep} -o demo")
