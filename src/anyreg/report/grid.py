"""Which cells of a table people see, and under what headings."""

from typing import NamedTuple

import numpy as np

from anyreg.report.columns import Columns, intervals, is_text, label_names, records, take
from anyreg.report.escape import visible
from anyreg.report.formatting import format_rows

# A longer table shows only so many rows at each end.
MOST_ROWS = 1000
END_ROWS = 10
NO_VALUE = "-"


class Grid(NamedTuple):
    """`labels` names the columns that say what a row is about, and `left` all that align left."""

    header: dict[str, str]
    rows: list[dict[str, str]]
    labels: list[str]
    left: set[str]
    notes: list[str]


def grid(columns: Columns) -> Grid:
    """The formatted rows, without the middle of a long table. A wide table is condensed."""
    length = len(next(iter(columns.values())))
    cut = length > MOST_ROWS
    rows = format_rows(records(take(columns, np.r_[:END_ROWS, -END_ROWS:0]) if cut else columns))
    header, labels = {name: visible(name) for name in columns}, label_names(columns)
    left = {name for name, column in columns.items() if is_text(column)} - {"decided_at"}
    pairs = {name: ends for name, ends in intervals(columns).items() if name in columns}
    if len(pairs) > 1:
        header, *rows = _condense([header, *rows], pairs, labels)
        left |= set(pairs)
    if not cut:
        return Grid(header, rows, labels, left, [])
    rows.insert(END_ROWS, dict.fromkeys(header, "..."))
    note = f"Showing the first and last {END_ROWS} of {length:,} rows; CSV and JSON hold them all."
    return Grid(header, rows, labels, left, [note])


def _condense(
    lines: list[dict[str, str]], pairs: dict[str, tuple[str, str]], labels: list[str]
) -> list[dict[str, str]]:
    """Join each estimate with its ends, bring the decision forward, and drop empty columns."""
    header, *rows = lines
    for name, ends in pairs.items():
        header.update(zip(ends, ("lower", "upper"), strict=True))
        size = max(len(line[name]) for line in lines)
        for line in lines:
            line[name] = f"{line[name]:>{size}} [{', '.join(map(line.pop, ends))}]"
    order = dict.fromkeys(name for name in (*labels, "time", "decision", *header) if name in header)
    empty = {name for name in order if {row[name] for row in rows} == {NO_VALUE}} - set(labels)
    return [{name: line[name] for name in order if name not in empty} for line in lines]
