"""Several charts in one figure, as in a paper."""

import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from cepsim.report.charts import Panel, Styles, add_legend, draw_panel, dress

_PANEL_WIDTH, _PANEL_HEIGHT, _LEGEND_WIDTH = 3.5, 3.1, 1.5  # inches


def draw_panels(panels: Sequence[Panel], figure: Figure) -> None:
    """Rows that have the same lines share a legend. Otherwise each row has its own."""
    count = len(panels)
    across = 2 if count % 3 and count % 2 == 0 else min(count, 3)
    rows = [panels[first : first + across] for first in range(0, count, across)]
    names = [{name for panel in row for name in panel.lines if name} for row in rows]
    is_shared = all(each <= names[0] for each in names)
    width = across * _PANEL_WIDTH + _LEGEND_WIDTH
    figure.set_size_inches(width, _PANEL_HEIGHT * len(rows))
    figure.set_dpi(130)
    figure.set_layout_engine("constrained", w_pad=0.08, h_pad=0.08)
    parts = [figure] if is_shared else figure.subfigures(len(rows), squeeze=False)[:, 0]
    grids = [part.add_gridspec(len(rows) if is_shared else 1, across) for part in parts]
    keys: list[dict[str, Any]] = [{} for _ in parts]
    styles, seen = Styles(), set[str]()
    for number, row in enumerate(rows):
        part = 0 if is_shared else number
        if seen.isdisjoint(names[number]):
            styles, seen = Styles(), set()
        seen |= names[number]
        for place, panel in enumerate(row):
            axes = parts[part].add_subplot(grids[part][number - part, place])
            dress(axes, textwrap.fill(panel.title, 38), 9.5)
            keys[part] |= draw_panel(axes, panel, styles, 34)
            axes.tick_params(labelsize=8)
            axes.xaxis.label.set_fontsize(9)
            axes.yaxis.label.set_fontsize(9)
    for part_of_figure, own in zip(parts, keys, strict=True):
        add_legend(part_of_figure, own, 20, 8.5)
