"""Each row of a summary in plain words."""

import math
from typing import Any, NamedTuple

from anyreg.report.columns import Columns, records, row_labels
from anyreg.report.formatting import format_rows

HEADLINES = {
    "better": "{arm} is better than the control on {metric}",
    "worse": "{arm} is worse than the control on {metric}",
    "equivalent": "{arm} is within the margin on {metric}",
    "continue": "No decision yet for {arm} on {metric}",
}
RATIOS = {"lift": "relative change", "odds_ratio": "odds ratio", "rate_ratio": "rate ratio"}


class Verdict(NamedTuple):
    """`label` names the row as plots do."""

    label: str
    decision: str
    headline: str
    detail: str


def verdicts(columns: Columns) -> list[Verdict]:
    """A verdict for each comparison of an experiment, or each term of a regression."""
    rows = records(columns)
    verdict = _of_comparison if "decision" in columns else _of_term
    return list(map(verdict, row_labels(columns), rows, format_rows(rows)))


def _of_comparison(label: str, row: dict[str, Any], cells: dict[str, str]) -> Verdict:
    decision, detail = row["decision"], _sizes(row, cells, "difference")
    if row.get("decided_at") is not None:
        day = "" if row.get("decided_on") is None else f" ({cells['decided_on']})"
        detail += f" First reached after {row['decided_at']:,} observations{day}."
    elif _sign(row):
        detail += " That range leaves out zero, but the rule for a decision asks for more."
    return Verdict(label, decision, HEADLINES[decision].format_map(cells), detail)


def _of_term(label: str, row: dict[str, Any], cells: dict[str, str]) -> Verdict:
    sign = _sign(row)
    headline = f"{label} is {sign}" if sign else f"{label} may be zero"
    return Verdict(label, sign or "continue", headline, _sizes(row, cells, "coefficient"))


def _sign(row: dict[str, Any]) -> str:
    return "positive" if (row["lower"] or 0) > 0 else "negative" if (row["upper"] or 0) < 0 else ""


def _sizes(row: dict[str, Any], cells: dict[str, str], noun: str) -> str:
    if row["estimate"] is None:
        return f"The data so far cannot estimate the {noun}."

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
    return " ".join([size(noun, "estimate", ""), *ratios])
