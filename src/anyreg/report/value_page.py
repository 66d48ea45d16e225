"""The HTML page of a policy's value."""

from functools import partial

from anyreg.report.columns import rows_by_label, take
from anyreg.report.frame import rendered, svg
from anyreg.report.grid import grid
from anyreg.report.panels import draw_band, look_axis
from anyreg.report.table import Table


def value_page(summary: Table, path: Table) -> str:
    """The table, each term's path if there are several looks, and the assumptions."""
    pictures = {
        term: svg(partial(draw_band, table=path, rows=rows, axis=axis))
        for term, rows in rows_by_label(path.columns).items()
        if (axis := look_axis(take(path.columns, rows)))
    }
    return rendered(
        "value.html.jinja",
        summary.alpha,
        title=summary.title,
        summary=summary,
        pictures=pictures,
        table=grid(summary.columns),
    )
