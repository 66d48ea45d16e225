"""Values to the strings that people read, shared by the terminal, HTML and plots."""

import math
from typing import Any

import numpy as np

from anyreg.report.columns import Columns, records, take
from anyreg.report.escape import visible

DIGITS = 4
MOST_ROWS = 1000
END_ROWS = 10
SMALLEST_P = 1e-300


def excerpt(columns: Columns, length: int) -> tuple[list[dict[str, str]], list[str]]:
    """The formatted rows to show, and a note if the middle of a long table is left out."""
    if length <= MOST_ROWS:
        return [format_row(row) for row in records(columns)], []
    rows = [format_row(row) for row in records(take(columns, np.r_[-END_ROWS:END_ROWS]))]
    note = f"Showing the first and last {END_ROWS} of {length:,} rows; CSV and JSON hold them all."
    return [*rows[END_ROWS:], dict.fromkeys(columns, "..."), *rows[:END_ROWS]], [note]


def format_row(row: dict[str, Any]) -> dict[str, str]:
    """Format a row, with enough digits to tell the ends of each interval apart.

    The ends `lower` and `upper` go with `estimate`; `lift_lower` and `lift_upper` with `lift`.

    >>> format_row({"estimate": 1000000.02, "lower": 1000000.01, "upper": 1000000.03})
    {'estimate': '1000000.020', 'lower': '1000000.010', 'upper': '1000000.030'}
    """
    digits: dict[str, int] = {}
    for lower in row:
        prefix = lower.removesuffix("lower")
        if prefix != lower and (upper := f"{prefix}upper") in row:
            interval = [prefix.rstrip("_") or "estimate", lower, upper]
            digits |= dict.fromkeys(interval, _digits_to_separate(row[lower], row[upper]))
    return {name: _cell(name, value, digits.get(name, DIGITS)) for name, value in row.items()}


def _digits_to_separate(lower: object, upper: object) -> int:
    if not (isinstance(lower, float) and isinstance(upper, float) and 0 < upper - lower < math.inf):
        return DIGITS
    shared = _exponent(max(abs(lower), abs(upper))) - _exponent(upper - lower)
    return min(max(DIGITS, shared + 2), 17)


def _exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def _cell(name: str, value: object, digits: int) -> str:
    if value is None:
        return "-"
    if not isinstance(value, float):
        return visible(str(value))
    if name == "time":
        return f"{value:.16g}"
    if name.endswith("p_value"):
        return f"<{SMALLEST_P}" if value < SMALLEST_P else f"{value:#.3g}"
    if value == 0:
        return "0"
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:.0f}"  # No longer than the same number with an exponent.
    return f"{value:#.{digits}g}".removesuffix(".")
