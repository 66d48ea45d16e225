"""What one row adds to an epoch. These functions take numbers or arrays, compiled or not."""

from typing import Any

from anyreg.arrays import Values
from anyreg.inference.schedule import GROWTH

# A row of higher leverage is treated as outside the span: its residual says little, and its weight
# would swamp the slab. The cuts are not round, so that whole-number designs never tie with them.
LEVERAGE_LIMIT = 1.473
WELL_PREDICTED = 0.973

# For rows below this leverage, λ only tells how rare rows of their kind are. The first eighth of
# an epoch can tell that for all of it, which saves one of the four matrix products.
COMMON = 0.973e-3
SAMPLED = 8

# The number of `tally_terms`.
TALLIES = 5


def variance_terms(
    leverage: Values, residual: Values, start: Any, position: Any
) -> tuple[Values, Values]:
    """r and λ: the row's shrunken residual, and the share of its variance that it borrows.

    The row is at `position`, from 0, in the epoch that started after `start` rows.
    """
    kept = 1.0 / (1.0 + leverage)
    common, sampled = leverage < COMMON, position < start // (GROWTH * SAMPLED)
    stands_for: Any = 1.0 - common + SAMPLED * (common & sampled)
    return residual * kept, leverage * kept * stands_for


def tally_terms(
    leverage: Values, residual: Values, shrunken: Values
) -> tuple[Values, Values, Values, Values, Values]:
    """r², r³, r⁴, whether the row was well predicted, and its squared residual if it was."""
    square = shrunken * shrunken
    predicted: Any = 1.0 * (leverage < WELL_PREDICTED)
    return square, square * shrunken, square * square, predicted, predicted * residual * residual
