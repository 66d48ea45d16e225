"""A table in the formats that programs read, at full precision."""

import csv
import io
import json
from datetime import date
from typing import TYPE_CHECKING

from anyreg.report.columns import Columns, is_text, plain, records
from anyreg.report.escape import spreadsheet_text

if TYPE_CHECKING:
    from anyreg.report.table import Table


def to_json(table: "Table") -> str:
    """One strict JSON object, in which an unbounded end is null."""
    document = {
        "alerts": table.alerts,
        "title": table.title,
        "alpha": table.alpha,
        "guarantee": table.guarantee,
        "notes": table.notes,
        "rows": records(table.columns, finite=True),
    }
    return json.dumps(document, allow_nan=False, default=_json_text)


def _json_text(value: object) -> str:
    return value.isoformat() if isinstance(value, date) else str(value)


def to_csv(columns: Columns) -> str:
    """A header and a line for each row."""
    values = (
        map(_csv_cell, plain(column)) if is_text(column) else plain(column)
        for column in columns.values()
    )
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(map(spreadsheet_text, columns))
    writer.writerows(zip(*values, strict=True))
    return output.getvalue()


def _csv_cell(value: object) -> object:
    return spreadsheet_text(value) if isinstance(value, str) else value
