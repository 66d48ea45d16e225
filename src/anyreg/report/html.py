"""A table as an HTML fragment."""

from html import escape
from typing import TYPE_CHECKING

from anyreg.report.cells import excerpt
from anyreg.report.columns import is_text
from anyreg.report.escape import visible

if TYPE_CHECKING:
    from anyreg.report.table import Table


def to_html(table: "Table") -> str:
    """The title, rows, guarantee and notes, with all text escaped."""
    rows, omitted = excerpt(table.columns, len(table))

    def line(tag: str, row: dict[str, str]) -> str:
        cells = (
            _element(tag, text, "left" if is_text(table[name]) else "right")
            for name, text in row.items()
        )
        return f"<tr>{''.join(cells)}</tr>"

    remarks = (*omitted, table.guarantee, *table.notes)
    return "".join(
        [
            # The classes keep notebooks from typesetting whatever lies between two dollar signs.
            '<div class="tex2jax_ignore mathjax_ignore"><table>',
            _element("caption", table.title) if table.title else "",
            f"<thead>{line('th', {name: name for name in table.columns})}</thead><tbody>",
            *(line("td", row) for row in rows),
            "</tbody></table>",
            *(_element("p", remark) for remark in remarks if remark),
            "</div>",
        ]
    )


def _element(tag: str, text: str, align: str = "left") -> str:
    return f'<{tag} style="text-align: {align}">{escape(visible(text))}</{tag}>'
