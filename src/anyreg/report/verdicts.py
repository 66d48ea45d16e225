"""Each term of a regression in plain words."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from anyreg.report.columns import records, row_labels
from anyreg.report.formatting import format_rows

if TYPE_CHECKING:
    from anyreg.report.table import Table

RATIOS = {"odds_ratio": "odds ratio", "rate_ratio": "rate ratio"}


class Verdict(NamedTuple):
    """`label` names the row as plots do."""

    label: str
    decision: str
    headline: str
    detail: str


def verdicts(table: "Table") -> list[Verdict]:
    """A regression has no decisions of its own, so an alert withholds all of its verdicts."""
    rows, labels = records(table.columns), row_labels(table.columns)
    found = list(map(_of_term, labels, rows, format_rows(rows)))
    withheld = (
        one._replace(decision="withheld", headline=f"No verdict on {one.label}: see the alerts")
        for one in found
    )
    return list(withheld) if table.alerts else found


def _of_term(label: str, row: dict[str, Any], cells: dict[str, str]) -> Verdict:
    sign = _sign(row)
    unsigned = "has no estimate" if row["estimate"] is None else "may be zero"
    headline = f"{label} is {sign}" if sign else f"{label} {unsigned}"
    return Verdict(label, sign or "continue", headline, _sizes(row, cells))


def _sign(row: dict[str, Any]) -> str:
    return "positive" if (row["lower"] or 0) > 0 else "negative" if (row["upper"] or 0) < 0 else ""


def _sizes(row: dict[str, Any], cells: dict[str, str]) -> str:
    if row["estimate"] is None:
        return "The data so far cannot estimate the coefficient. The notes say why."

    def size(noun: str, name: str, prefix: str) -> str:
        ends = [
            f"{word} {cells[prefix + end]}"
            for word, end in (("at least", "lower"), ("at most", "upper"))
            if row[prefix + end] is not None and math.isfinite(row[prefix + end])
        ]
        between = f"between {cells[prefix + 'lower']} and {cells[prefix + 'upper']}"
        extent = ["with no bounds yet", "".join(ends), between][len(ends)]
        return f"The {noun} is about {cells[name]} ({extent})."

    ratios = [
        size(words, name, f"{name}_") for name, words in RATIOS.items() if row.get(name) is not None
    ]
    return " ".join([size("coefficient", "estimate", ""), *ratios])
