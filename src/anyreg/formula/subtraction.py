"""A minus sign takes terms out of a formula. Where it takes none, the user meant something else."""

import re

from anyreg.errors import FormulaError
from anyreg.formula.lacking import without_quotes
from anyreg.formula.parsing import parse_terms
from anyreg.formula.syntax import uses_of

_ADVICE = "To subtract, write I(a - b). Put a name that holds a dash in backticks."


def columns_taken_from_dot(formula: str) -> list[str]:
    """Refuse a minus sign that does nothing. Those after `.` are for the caller to check."""
    if "-" not in formula:
        return []
    tilde = without_quotes(formula).index("~")
    if _signed(re.sub(r"^\((.*)\)$", r"\1", formula[:tilde].strip()))[1]:
        raise FormulaError(f"Write one outcome to the left of ~. {_ADVICE}")
    added, taken = _signed(formula[tilde + 1 :])
    taken = [term for term in taken if term not in ("0", "1")]
    if not taken:
        return []
    if (kept := parse_terms(whole := " + ".join(["1", *added]))).has_dot:
        return [use.column for term in taken for use in uses_of(parse_terms(term).factors)]
    for term in taken:
        if len(parse_terms(f"{whole} - {term}").terms) == len(kept.terms):
            raise FormulaError(f"The formula has no term {term!r} to take out. {_ADVICE}")
    return []


def _signed(side: str) -> tuple[list[str], list[str]]:
    """The parts that are added, and those that are subtracted, outside any brackets."""
    parts: dict[str, list[str]] = {"+": [], "-": []}
    sign, start, depth = "+", 0, 0
    for mark in re.finditer(r"[][(){}+-]", without_quotes(side) + "+"):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        if mark[0] in "+-" and not depth:
            parts[sign] += filter(None, [side[start : mark.start()].strip()])
            sign, start = mark[0], mark.end()
    return parts["+"], parts["-"]
