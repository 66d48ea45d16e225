"""Values to the strings that people read, shared by the terminal, HTML and plots."""

import math
from datetime import datetime, time
from typing import Any

from anyreg.report.columns import intervals
from anyreg.report.escape import visible

DIGITS = 4
# Below this a p-value is at the floor of a float, and prints as a bound.
SMALLEST_P = 1e-300
TIMES = ("time", "decided_on")


def format_rows(rows: list[dict[str, Any]]) -> list[dict[str, str]]:
    """Format rows. A column whose times are all midnight is shown as dates."""
    for name in TIMES:
        times = [row[name] for row in rows if row.get(name) is not None]
        if times and all(isinstance(one, datetime) and one.time() == time() for one in times):
            rows = [row | {name: row[name] and row[name].date()} for row in rows]
    return list(map(format_row, rows))


def format_row(row: dict[str, Any]) -> dict[str, str]:
    """Format a row, with enough digits to tell the ends of each interval apart.

    The ends `lower` and `upper` go with `estimate`; `lift_lower` and `lift_upper` with `lift`.

    >>> format_row({"estimate": 1000000.02, "lower": 1000000.01, "upper": 1000000.03})
    {'estimate': '1000000.020', 'lower': '1000000.010', 'upper': '1000000.030'}
    """
    digits: dict[str, int] = {}
    for name, (lower, upper) in intervals(row).items():
        digits |= dict.fromkeys([name, lower, upper], _digits_to_separate(row[lower], row[upper]))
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
    if name in TIMES:
        return f"{value:.16g}"
    if name.endswith("p_value"):
        return f"<{SMALLEST_P}" if value < SMALLEST_P else f"{value:#.3g}"
    if name in ("lift", "lift_lower", "lift_upper") and math.isfinite(value):
        return f"{_number(100 * value, digits - 1, '+')}%"
    return _number(value, digits)


def _number(value: float, digits: int, sign: str = "") -> str:
    if value == 0:
        return "0"
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:{sign}.0f}"  # No longer than the same number with an exponent.
    return f"{value:{sign}#.{digits}g}".removesuffix(".")
