"""A regression's HTML page of verdicts, pictures, its table and its assumptions."""

from collections import Counter
from functools import partial
from os import PathLike

from markupsafe import Markup

from anyreg.replacing import write_whole
from anyreg.report.columns import Column, rows_by_label, take
from anyreg.report.frame import rendered, svg
from anyreg.report.grid import grid
from anyreg.report.panels import look_axis
from anyreg.report.pictures import PANELS
from anyreg.report.table import Table
from anyreg.report.verdicts import Verdict, verdicts

# Each card takes two pictures, so further verdicts are only listed.
MOST_CARDS = 12


def page(summary: Table, path: Table) -> str:
    """The page's HTML. Rows of `summary` that `path` also has may get pictures."""
    found, looks = verdicts(summary), rows_by_label(path.columns)
    pictured = _most_telling(found, summary["p_value"], looks)
    return rendered(
        "regression.html.jinja",
        summary.alpha,
        title=summary.title,
        summary=summary,
        counts=Counter(verdict.decision for verdict in found),
        cards=[(found[row], _panels(path, looks[found[row].label])) for row in pictured],
        others=[verdict for row, verdict in enumerate(found) if row not in pictured],
        table=grid(summary.columns),
    )


def written(html: str, path: str | PathLike[str] | None) -> str:
    if path is not None:
        write_whole(path, lambda file: file.write(html.encode()))
    return html


def _most_telling(found: list[Verdict], p_values: Column, looks: dict[str, list[int]]) -> list[int]:
    """Terms with a sign, then those with the strongest evidence; in the table's order."""
    rows = [row for row, verdict in enumerate(found) if verdict.label in looks]
    rows.sort(key=lambda row: (found[row].decision == "continue", p_values[row]))
    return sorted(rows[:MOST_CARDS])


def _panels(path: Table, rows: list[int]) -> dict[str, Markup]:
    axis = look_axis(take(path.columns, rows))
    if axis is None:
        return {}
    return {
        kind: svg(partial(draw, table=path, rows=rows, axis=axis)) for kind, draw in PANELS.items()
    }
