"""A table as an HTML fragment."""

from html import escape
from typing import TYPE_CHECKING

from anyreg.report.escape import visible
from anyreg.report.grid import grid

if TYPE_CHECKING:
    from anyreg.report.table import Table


def to_html(table: "Table") -> str:
    """The alerts, title, rows, guarantee and notes, with all text escaped."""
    shown = grid(table.columns)

    def line(tag: str, row: dict[str, str]) -> str:
        cells = (
            _element(tag, text, "left" if name in shown.left else "right")
            for name, text in row.items()
        )
        return f"<tr>{''.join(cells)}</tr>"

    remarks = (*shown.notes, table.guarantee, *table.notes)
    return "".join(
        [
            # The classes keep notebooks from typesetting whatever lies between two dollar signs.
            '<div class="tex2jax_ignore mathjax_ignore">',
            *(f"<strong>{_element('p', f'Alert: {alert}')}</strong>" for alert in table.alerts),
            "<table>",
            _element("caption", table.title) if table.title else "",
            f"<thead>{line('th', shown.header)}</thead><tbody>",
            *(line("td", row) for row in shown.rows),
            "</tbody></table>",
            *(_element("p", remark) for remark in remarks if remark),
            "</div>",
        ]
    )


def _element(tag: str, text: str, align: str = "left") -> str:
    return f'<{tag} style="text-align: {align}">{escape(visible(text))}</{tag}>'
