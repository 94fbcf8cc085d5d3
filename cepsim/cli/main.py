"""The entry point: commands, exit statuses, and errors without tracebacks."""

import atexit
import gc
import os
import sys
import warnings
from typing import Annotated

import typer

from cepsim.cli import (
    about,
    calibrate,
    compare,
    diff,
    disorder,
    examples,
    generate,
    run,
    size,
    sweep,
    verify,
)
from cepsim.cli.common import note, with_spark_values
from cepsim.errors import CepsimError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    run.run,
    compare.compare,
    sweep.sweep,
    sweep.rerun,
    size.size,
    verify.verify,
    verify.replay,
    diff.diff,
    generate.generate,
    disorder.disorder,
    calibrate.calibrate,
    about.explain,
    about.engines,
    examples.examples,
):
    app.command(short_help=command.__doc__)(command)  # or else the list cuts it short


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"cepsim {version('cepsim')}")
        raise typer.Exit


@app.callback()
def cepsim(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Simulate and verify parallel complex event processing engines.

    Exit status: 0 fine, 1 results differ, 2 bad input or an unsupported query.
    """


def _flush() -> None:
    """Here, so that a full disk is an error like any other. Python would try again as it exits."""
    try:
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise CepsimError(f"Cannot write to standard output: {error.strerror}.") from None


def main() -> None:
    # Collecting among Numba's many long-lived objects would be a third of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
    status = 0
    try:
        try:
            app(with_spark_values(sys.argv[1:]), prog_name="cepsim")
        finally:
            _flush()
    except SystemExit as ended:
        status = ended.code if isinstance(ended.code, int) else int(ended.code is not None)
    except CepsimError as error:
        note(f"error: {error}")
        status = 2
    except MemoryError:
        note("error: Out of memory. Use fewer events, or a lower --max-match-mb.")
        status = 2
    except OSError as error:
        note(f"error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}.")
        status = 2
    except KeyboardInterrupt:
        status = 130
    if status == 130:
        note("Interrupted.")
        os._exit(status)  # without waiting for a thread that is still compiling
    sys.exit(status)
