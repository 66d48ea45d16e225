"""A table as lines of text.

Laid out here because rich's own tables make room by cutting or folding cells, numbers included.
"""

import math
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.text import Text

from anyreg.report.escape import visible
from anyreg.report.grid import Grid, grid

if TYPE_CHECKING:
    from anyreg.report.table import Table

GAP = "  "
INDENT = 2
# Labels that take more of the width go above their numbers.
LABEL_SHARE = 0.4


def to_text(table: "Table", width: float = math.inf) -> Text:
    """The alerts, title, rows, guarantee and notes, fitted to `width` characters."""
    shown = grid(table.columns)
    paragraphs = [_prose(f"Alert: {alert}", width, "bold red") for alert in table.alerts]
    paragraphs += [_prose(table.title, width, "bold")] if table.title else []
    paragraphs += _grids(shown, width)
    remarks = [remark for remark in (*shown.notes, table.guarantee, *table.notes) if remark]
    if remarks:
        paragraphs.append(Text("\n").join(_prose(remark, width) for remark in remarks))
    return Text("\n\n").join(paragraphs)


def _prose(text: str, width: float, style: str = "") -> Text:
    text = visible(text)
    if len(text) > width:
        text = textwrap.fill(text, int(width), break_long_words=False, break_on_hyphens=False)
    return Text(text, style)


def _grids(shown: Grid, width: float) -> Iterator[Text]:
    """The header and rows. A label with no room beside its numbers goes on the line above them."""
    rows, labels = [shown.header, *shown.rows], shown.labels
    sizes = {name: max(cell_len(row[name]) for row in rows) for name in shown.header}

    def join(row: dict[str, str], names: list[str]) -> str:
        cells = []
        for name in names:
            fill = " " * (sizes[name] - cell_len(row[name]))
            cells.append(row[name] + fill if name in shown.left else fill + row[name])
        return GAP.join(cells)

    if cell_len(join(rows[0], list(sizes))) <= width or len(labels) == len(sizes):
        yield _under_header([join(row, list(sizes)) for row in rows])
        return

    stubs = [join(row, labels).rstrip() for row in rows]
    values = {name: size for name, size in sizes.items() if name not in labels}
    # Short labels stay beside their numbers, even if that takes another block.
    longest = max(cell_len(stub + GAP) for stub in stubs)
    beside = longest <= width * LABEL_SHARE and longest + max(values.values()) <= width
    for block in _blocks(values, width - (longest if beside else INDENT)):
        room = width - cell_len(join(rows[0], block))
        needs = [cell_len(stub + GAP) for stub in stubs]
        margin = max((need for need in needs if need <= room), default=INDENT)
        starts = [
            stub + " " * (margin - cell_len(stub)) if need <= margin else f"{stub}\n{' ' * margin}"
            for stub, need in zip(stubs, needs, strict=True)
        ]
        yield _under_header([a + join(row, block) for a, row in zip(starts, rows, strict=True)])


def _blocks(sizes: dict[str, int], width: float) -> Iterator[list[str]]:
    """Split the columns into runs that each fit the width."""
    block: list[str] = []
    for name, size in sizes.items():
        if block and sum(sizes[other] + len(GAP) for other in block) + size > width:
            yield block
            block = []
        block.append(name)
    yield block


def _under_header(lines: list[str]) -> Text:
    header, *body = (line.rstrip() for line in lines)
    return Text("\n").join([Text(header, "bold"), *map(Text, body)])
