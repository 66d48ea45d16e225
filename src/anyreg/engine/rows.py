"""What one row adds to an epoch. These functions take numbers or arrays, compiled or not."""

from typing import Any, TypeVar

from anyreg.arrays import Floats

Values = TypeVar("Values", float, Floats)

# A row of higher leverage is treated as outside the span: its residual says little, and summing
# it would cost digits. The cuts are not round, so that whole-number designs never tie with them.
LEVERAGE_LIMIT = 97.3
WELL_PREDICTED = 0.973

TALLIES = 4


def variance_terms(leverage: Values, residual: Values) -> tuple[Values, Values]:
    """r² and λ: the row's shrunken squared residual, and the share that is borrowed instead."""
    kept = 1.0 / (1.0 + leverage)
    return (residual * kept) ** 2, leverage * kept


def tally_terms(
    leverage: Values, residual: Values, square: Values
) -> tuple[Values, Values, Values, Values]:
    """r², r⁴, whether the row was well predicted, and its squared residual if it was."""
    predicted: Any = 1.0 * (leverage < WELL_PREDICTED)
    return square, square * square, predicted, predicted * residual * residual
