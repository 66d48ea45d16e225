"""A whole table as one figure."""

import math
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from anyreg.errors import OptionError
from anyreg.report.columns import rows_by_label, take
from anyreg.report.forest import draw_forest
from anyreg.report.panels import draw_band, draw_evidence, look_axis
from anyreg.report.plots import LITERAL, InlineFigure, wrap

if TYPE_CHECKING:
    from anyreg.report.table import Table

# More would be too small to read.
MOST_PANELS, MOST_BARS = 24, 200
PANELS = {"path": draw_band, "evidence": draw_evidence}


def plot(table: "Table", kind: str | None) -> Figure:
    """See `Table.plot`."""
    if kind not in (None, "forest", *PANELS):
        raise OptionError(f"kind must be 'path', 'evidence' or 'forest', not {kind!r}.")
    columns = table.columns
    needed = ["p_value"] if kind == "evidence" else ["estimate", "lower", "upper"]
    if not len(table) or not set(needed) <= set(columns):
        raise OptionError(f"This plot needs at least one row with {', '.join(needed)}.")
    groups = rows_by_label(columns)
    axis = look_axis(take(columns, next(iter(groups.values()))))
    figure = InlineFigure(layout="constrained")
    if axis and kind != "forest":
        total, most = len(groups), MOST_PANELS
        _draw_panels(figure, table, dict(list(groups.items())[:most]), axis, kind or "path")
    elif kind in PANELS:
        raise OptionError(f"The {kind} plot needs several looks, such as those of path().")
    else:
        last = [rows[-1] for rows in groups.values()] if axis else list(range(len(table)))
        total, most = len(last), MOST_BARS
        draw_forest(figure, take(columns, last[:most]))

    caption = f"Estimates and {100 * (1 - table.alpha):.10g}% anytime-valid intervals"
    if kind == "evidence":
        caption = "Evidence that the effect is not zero"
    if total > most:
        caption += f" (the first {most} of {total:,})"
    lines = [*(f"Alert: {alert}" for alert in table.alerts), table.title, caption]
    title = "\n".join(wrap(line, int(10 * figure.get_figwidth())) for line in lines if line)
    figure.set_figheight(figure.get_figheight() + 0.2 * (title.count("\n") - 1))
    figure.suptitle(title, fontsize=11, **LITERAL)
    return figure


def _draw_panels(
    figure: Figure, table: "Table", groups: dict[str, list[int]], axis: str, kind: str
) -> None:
    across = min(math.ceil(math.sqrt(len(groups))), 3)
    down = math.ceil(len(groups) / across)
    figure.set_size_inches(max(7, 4.6 * across), max(4, 2.7 * down + 0.7))
    first = None
    for place, (label, rows) in enumerate(groups.items(), start=1):
        axes = figure.add_subplot(down, across, place, sharex=first)
        first = first or axes
        last = PANELS[kind](axes, table, rows, axis)
        decision = table[rows[-1]].get("decision", "")
        title = f"{wrap(label, 52)}\n{last}  {decision}".rstrip()
        axes.set_title(title, loc="left", fontsize=9, **LITERAL)
