"""Write picture files."""

from collections.abc import Callable
from os import PathLike
from typing import TYPE_CHECKING

from cepsim.results.files import check_destination, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURES = (".png", ".svg", ".pdf")

Drawing = Callable[["Figure"], None]


def save_picture(draw: Drawing, path: str | PathLike[str]) -> None:
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogFormatterSciNotation, NullFormatter

    destination = check_destination(path, PICTURES)
    with matplotlib.rc_context({"text.parse_math": False}):  # a user's `$` stays text
        figure = Figure(figsize=(10, 6), dpi=110, layout="constrained")
        draw(figure)
        for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
            if isinstance(axis.get_major_formatter(), LogFormatterSciNotation):  # it writes math
                axis.set_major_formatter("{x:g}")
            if isinstance(axis.get_minor_formatter(), LogFormatterSciNotation):
                axis.set_minor_formatter(NullFormatter())
        with replacing(destination) as file:
            figure.savefig(file, format=destination.suffix[1:].lower())
