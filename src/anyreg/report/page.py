"""One self-contained HTML page of verdicts, pictures, tables and assumptions."""

import io
import re
import warnings
from collections import Counter
from collections.abc import Callable
from os import PathLike
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from anyreg.replacing import write_whole
from anyreg.report.columns import Column, rows_by_label, take
from anyreg.report.escape import visible
from anyreg.report.forest import draw_forest
from anyreg.report.grid import grid
from anyreg.report.panels import look_axis
from anyreg.report.pictures import MOST_BARS, PANELS
from anyreg.report.plots import DRAWING, NARROW
from anyreg.report.table import Table
from anyreg.report.verdicts import Verdict, verdicts

# Each card takes two pictures, so further verdicts are only listed.
MOST_CARDS = 12
SVG_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "anyreg", "font.size": 9}


def page(
    summary: Table, path: Table, arms: Table | None = None, checks: Table | None = None
) -> str:
    """The page's HTML. Rows of `summary` that `path` also has may get pictures."""
    found, looks = verdicts(summary), rows_by_label(path.columns)
    pictured = _most_telling(found, summary["p_value"], looks)
    with DRAWING, matplotlib.rc_context(SVG_STYLE), warnings.catch_warnings():
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        cards = [(found[row], _panels(path, looks[found[row].label])) for row in pictured]
        forest = _forest(summary)
    environment = Environment(
        loader=PackageLoader("anyreg.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else visible(str(value)),
    )
    return environment.get_template("page.html.jinja").render(
        summary=summary,
        is_experiment="decision" in summary.columns,
        confidence=f"{100 * (1 - summary.alpha):.10g}%",
        counts=Counter(verdict.decision for verdict in found),
        cards=cards,
        others=[verdict for row, verdict in enumerate(found) if row not in pictured],
        forest=forest,
        table=grid(summary.columns),
        arms=arms and grid(arms.columns),
        checks=checks or (),
    )


def written(html: str, path: str | PathLike[str] | None) -> str:
    if path is not None:
        write_whole(path, lambda file: file.write(html.encode()))
    return html


def _most_telling(found: list[Verdict], p_values: Column, looks: dict[str, list[int]]) -> list[int]:
    """Harm comes first, then other decisions, then the strongest evidence; in the table's order."""
    rank = {"worse": 0, "continue": 2, "withheld": 2}
    rows = [row for row, verdict in enumerate(found) if verdict.label in looks]
    rows.sort(key=lambda row: (rank.get(found[row].decision, 1), p_values[row]))
    return sorted(rows[:MOST_CARDS])


def _panels(path: Table, rows: list[int]) -> dict[str, Markup]:
    axis = look_axis(take(path.columns, rows))
    if axis is None:
        return {}
    return {
        kind: _svg(lambda figure, draw=draw: draw(figure.add_subplot(), path, rows, axis))
        for kind, draw in PANELS.items()
    }


def _forest(summary: Table) -> Markup | None:
    """An experiment's comparisons. A regression's terms have no common unit to compare them in."""
    if "decision" not in summary.columns or len(summary) < 2:
        return None
    columns = take(summary.columns, slice(MOST_BARS))
    return _svg(lambda figure: draw_forest(figure, columns, narrow=True))


def _svg(draw: Callable[..., object]) -> Markup:
    figure, output = Figure((NARROW, 2.3), layout="constrained"), io.StringIO()
    draw(figure)
    metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(output, format="svg", metadata=metadata)
    text = output.getvalue()
    # Matplotlib has escaped the text. Its group ids would repeat from one picture to the next.
    return Markup(re.sub(r'<g id="[^"]*"', "<g", text[text.index("<svg") :]))
