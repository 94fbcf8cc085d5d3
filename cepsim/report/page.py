"""Write the report: one HTML file that needs no other, and its figures as PNG and PDF beside it."""

import base64
import os
import re
import shlex
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from cepsim.errors import CepsimError
from cepsim.report import series
from cepsim.report.plots import Plot
from cepsim.report.rows import SEEDS, STATUSES, TROUBLE, Row, is_measured, rows_of, setting_names
from cepsim.results.files import check_destination, replacing
from cepsim.results.pictures import Drawing, save_picture

if TYPE_CHECKING:
    from cepsim.api import Comparison

PAGES = (".html",)
_MOST_ROWS, _MOST_TROUBLES = 1000, 50
_OWN_FIGURE = re.compile(r"\d\d+-[a-z0-9-]+\.(png|pdf)")
_FIGURES = {
    "matches": ("matches", None), "throughput_eps": ("events/s", ""),
    "latency_median_s": ("latency p50", "s"), "latency_p99_s": ("p99", "s"),
    "peak_state_bytes": ("peak state", "B"), "bytes_sent": ("sent", "B"),
}  # fmt: skip


def report_comparisons(
    comparisons: Iterable["Comparison"],
    path: str | os.PathLike[str],
    title: str = "Comparison",
    settings: Mapping[str, Any] | None = None,
) -> None:
    """Write what `compare` returned as an HTML page. `settings` are listed on it."""
    write_report(rows_of(comparisons, settings or {}), path, title)


def write_report(
    rows: Sequence[Row],
    path: str | os.PathLike[str],
    title: str,
    plots: Sequence[Plot] = (),
    sweep_folder: Path | None = None,
    standard_figures: bool = True,
) -> None:
    from cepsim.report.sections import sections

    page, numbers = check_destination(path, PAGES), count(1)
    folder = page.with_name(f"{page.stem}-figures")
    earlier = _own_figures(folder)
    drawn = [
        (section, [
            (chart.caption, *_saved(chart.draw, folder / f"{next(numbers):02}-{chart.name}"))
            for chart in section.charts
        ])
        for section in sections(rows, plots, standard_figures)
    ]  # fmt: skip
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(
        files("cepsim.report").joinpath("page.html").read_text("utf-8")
    )
    html = template.render(
        title=title, sections=drawn, figures_folder=folder.name, **_verdicts(rows, sweep_folder),
        **_listing(rows),
    )  # fmt: skip
    with replacing(page) as file:
        file.write(html.encode(errors="replace"))
    present = {name for _, figures in drawn for _, name, _ in figures}
    for stale in (each for each in earlier if each.stem not in present):
        stale.unlink(missing_ok=True)


def _own_figures(folder: Path) -> list[Path]:
    """Those of an earlier report. The folder is made if it is missing."""
    try:
        folder.mkdir(exist_ok=True)
        return [path for path in folder.iterdir() if _OWN_FIGURE.fullmatch(path.name)]
    except OSError as error:
        raise CepsimError(f"Cannot write figures to {folder}: {error.strerror}.") from None


def _saved(draw: Drawing, stem: Path) -> tuple[str, str]:
    """The files' name, and the PNG as text."""
    import matplotlib

    # Publishers refuse the default, Type 3 fonts.
    with matplotlib.rc_context({"pdf.fonttype": 42}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page has the text too
        for suffix in (".png", ".pdf"):
            save_picture(draw, stem.with_suffix(suffix))
    return stem.name, base64.b64encode(stem.with_suffix(".png").read_bytes()).decode()


def _verdicts(rows: Sequence[Row], sweep_folder: Path | None) -> dict[str, Any]:
    totals, names = Counter(row["status"] for row in rows), series.varying(rows)
    troubled = [row for status in TROUBLE for row in rows if row["status"] == status]
    kinds = series.grouped(troubled, ["status", "engine", "error"])
    command = sweep_folder and f"cepsim rerun {shlex.quote(str(sweep_folder))}"
    troubles = [
        {
            "status": row["status"], "engine": row["engine"], "error": row.get("error", ""),
            "settings": series.described(row, [name for name in names if name != "engine"]),
            "command": command and f"{command} {row['point']}", "alike": len(alike),
        }
        for row, *alike in kinds[:_MOST_TROUBLES]
    ]  # fmt: skip
    engines = [
        {
            "name": alike[0]["engine"],
            "counts": Counter(row["status"] for row in alike),
            "refusals": list(
                dict.fromkeys(r["error"] for r in alike if r["status"] == "unsupported")
            ),
        }
        for alike in series.grouped(rows, ["engine"])
    ]
    return {
        "totals": totals, "statuses": [status for status in STATUSES if totals[status]],
        "engines": engines, "troubles": troubles, "trouble_count": len(troubled),
        "has_seeds": not set(names).isdisjoint(SEEDS), "trouble_kinds": len(kinds),
        "has_simulated": any(row.get("simulated") for row in rows),
        "has_measured": any(map(is_measured, rows)),
    }  # fmt: skip


def _listing(rows: Sequence[Row]) -> dict[str, Any]:
    """The settings that all rows share, and a table of the rest."""
    ran = [row for row in rows if row["status"] != "unsupported"]
    names = [*dict.fromkeys(["engine", *series.varying(ran)])]
    ids = ["point"] * any("point" in row for row in ran)
    table = [
        {
            "status": row["status"],
            "settings": [series.shown(row.get(name, ""), 40) for name in ids + names],
            "figures": [_figure(row.get(name), unit) for name, (_, unit) in _FIGURES.items()],
        }
        for row in ran[:_MOST_ROWS]
    ]
    shared = [name for name in [*setting_names(ran), "code"] if ran and name in ran[0]]
    return {
        "shared": {name: series.shown(ran[0][name], 200) for name in shared if name not in names},
        "setting_headers": ids + names,
        "figure_headers": [header for header, _ in _FIGURES.values()],
        "table": table,
        "row_count": len(ran),
    }


def _figure(value: float | None, unit: str | None) -> str:
    from matplotlib.ticker import EngFormatter

    if value is None or unit is None:
        return "" if value is None else f"{value:,}"
    return EngFormatter(unit).format_data(float(f"{value:.3g}")).strip()
