"""An experiment's numbers with no more digits than a reader needs."""

import math
from collections.abc import Callable, Iterable
from datetime import date
from itertools import pairwise

NO_VALUE = "–"
# Outside these sizes, a figure is shorter with an exponent.
SMALLEST, LARGEST = 1e-6, 1e12
MOST_EXTRA_DECIMALS = 3


def decimals_for(values: Iterable[float], digits: int) -> int:
    """For so many digits of the largest value, and a few more if two would look the same.

    >>> decimals_for([2.8, 3.1], 3), decimals_for([99.97, 100], 3), decimals_for([1234.5], 3)
    (2, 2, 0)
    """
    finite = sorted({value for value in values if math.isfinite(value)})
    largest = max(map(abs, finite), default=0) or 1
    least = max(digits - 1 - math.floor(math.log10(largest)), 0)
    for decimals in range(least, least + MOST_EXTRA_DECIMALS + 1):
        if all(round(a, decimals) != round(b, decimals) for a, b in pairwise(finite)):
            return decimals
    return least


def figure(value: float, decimals: int, unit: str = "", *, signed: bool = False) -> str:
    """
    >>> figure(-1234.56, 1, "%"), figure(0.0, 2, signed=True), figure(3e15, 0)
    ('−1,234.6%', '0.00', '3e+15')
    """
    if not math.isfinite(value):
        return NO_VALUE
    size = abs(value)
    text = f"{size:.3g}" if size and not SMALLEST <= size < LARGEST else f"{size:,.{decimals}f}"
    return f"{'−' if value < 0 else '+' * (signed and value > 0)}{text}{unit}"


def change(value: float, decimals: int, unit: str) -> str:
    """With its sign. Whether an end is beyond 0 matters, so none is rounded to 0.

    >>> change(0.004, 1, "%"), change(250.0, 1, "%"), change(-100.0, 1, "%")
    ('+0.004%', '+250%', '−100%')
    """
    if value and math.isfinite(value):
        decimals = max(decimals, -math.floor(math.log10(abs(value))))
    return figure(value, 0 if unit and abs(value) >= 100 else decimals, unit, signed=True)


def tick(share: float, unit: str = "%") -> str:
    """A round share on an axis.

    >>> tick(-0.015), tick(0.1 + 0.2 - 0.3), tick(15)
    ('−1.5%', '0', '+1,500%')
    """
    percent = round(100 * share, 12)
    return f"{percent:+,g}{unit}".replace("-", "−") if percent else "0"


def span(lower: float, upper: float, show: Callable[[float], str]) -> str:
    """
    >>> span(1, 2, str), span(1, math.inf, str), span(-math.inf, math.inf, str)
    ('1 to 2', 'at least 1', 'no range yet')
    """
    if math.isfinite(lower):
        return (
            f"{show(lower)} to {show(upper)}" if math.isfinite(upper) else f"at least {show(lower)}"
        )
    return f"at most {show(upper)}" if math.isfinite(upper) else "no range yet"


def day(when: date) -> str:
    return f"{when:%Y-%m-%d}"
