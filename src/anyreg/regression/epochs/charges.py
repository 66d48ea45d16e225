"""What the bets on a bounded outcome pay for one epoch's rows, from the epoch's sums.

Besides its sums such an epoch keeps *extremes* (2k + 1,): the largest z, −z and leverage of its
ordinary rows, or 0. They bound |w| for any contrast.
"""

from typing import Any

import numpy as np

from anyreg.arrays import Floats
from anyreg.inference.numerics import jitable
from anyreg.online.bernstein import charge
from anyreg.regression.epochs.row_terms import COMMON
from anyreg.regression.epochs.variances import Betting


def no_extremes(rank: int) -> Floats:
    return np.zeros(2 * rank + 1)


def row_extremes(z: Floats, leverage: Floats) -> Floats:
    """Each row's own, (2k + 1, rows), for z (k, rows)."""
    return np.vstack([z, -z, leverage])


def raise_extremes(extremes: Floats, z: Floats, leverage: float) -> None:
    """Take in one row, which starts with its z."""
    rank = len(extremes) // 2
    for j in range(rank):
        extremes[j], extremes[rank + j] = max(extremes[j], z[j]), max(extremes[rank + j], -z[j])
    extremes[-1] = max(extremes[-1], leverage)


def epoch_charges(noise: Betting, extremes: Floats, a: Floats, weight_squares: Floats) -> Floats:
    """(bets, L, q), from `extremes` (L, 2k + 1), `a` (k, q) or (L, k, q), and Σ w² by term."""
    plus, minus, box = np.maximum(a, 0.0), np.maximum(-a, 0.0), extremes[:, None, :-1]
    up, down = (box @ np.concatenate(pair, axis=-2) for pair in ((plus, minus), (minus, plus)))
    bounds = epoch_bounds(
        np.maximum(up, down)[:, 0], np.sum(a**2, axis=-2), extremes[:, -1:], noise.value,
        weight_squares[:, 0], weight_squares[:, 1], weight_squares[:, 2],
    )  # fmt: skip
    charges: Floats = charge(noise.bets.sizes[:, None, None], *bounds)
    return charges


@jitable
def epoch_bounds(
    corner: Any, length: Any, leverage: Any, variance: float, ones: Any, own: Any, lent: Any
) -> tuple[Any, Any, Any]:
    """Bounds on |w|, Σw²(y − ŷ)² and Σw², for a fit ŷ cut to the bounds and a range of 1.

    `corner` is the largest |w| in the box of the extremes, `length` is ‖a‖², and `variance` is
    Hoeffding's. The last three are Σw², Σw²r² and Σw²λ.
    """
    ones, own = np.maximum(ones, 0.0), np.maximum(own, 0.0) / (4 * variance)
    largest = np.minimum(corner, np.sqrt(np.minimum(length * leverage, ones)))
    # An error is (1 + h)·r. It is also at most 1, so its square exceeds r² by at most 2λ, which
    # the sums hold in full for every row that is not common.
    errors = np.minimum(
        (1 + leverage) ** 2 * own, (1 + COMMON) ** 2 * own + 2 * np.maximum(lent, 0.0)
    )
    return largest, np.minimum(errors, ones), ones
