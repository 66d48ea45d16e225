"""The guards that widen an estimated variance while it rests on few, skewed or heavy-tailed rows.

They come in three forms, for regression, clusters and experiments, which are built from the same
parts but differ in result. Sums of the residuals' powers are `squares`, `cubes` and `fourths`.
"""

from typing import Any

import numpy as np

from anyreg.arrays import Flags, Floats
from anyreg.inference.numerics import jitable, or_one, pick

# Large residuals allowed for that a small arm has not shown yet, as with rare conversions.
UNSEEN_OUTLIERS = 1.5
# Only kurtosis beyond this is charged for, so that normal errors pay nothing.
NORMAL_KURTOSIS = 3.0
# Against Student's tails: a contrast that rests on this many rows has its variance raised by 70%.
STUDENT_ROWS = 25.0
# Against a skewed outcome's unseen tail: at skewness 1, this many rows double the variance.
SKEWED_ROWS = 35.0
# Caps the squared skewness that is charged for, lest one outlier hold the interval open.
LONGEST_TAIL = 4.0
# A tail this heavy means two rows or fewer, and the interval is infinite.
HEAVIEST_TAIL = 12.3
# Against a variance from too few residuals: the interval is infinite until this many carry it,
LEAST_SPREAD = 5.0
# or until this many rows after the first noise, since one early outlier can carry it for long.
PATIENCE = 1000
# Against a level with one row, which cannot show its variance: the most of a contrast that the rows
# that raised the rank may carry. It is not round, so that whole-number designs never tie with it.
LONE_SHARE = 0.77
# A cluster with less than this share of a contrast's weight has only rounding error as its score.
WEIGHTLESS = 1e-12
# Keeps 0/0 and 0·inf out of a formula whose limit at zero is wanted.
TINY = 1e-300


@jitable
def regression_guard(n: Any, squares: Any, fourths: Any, mean_square: Any) -> tuple[Any, ...]:
    """A row's variance, as the weights of its 1, r², λ and λm.

    The last is one large residual that a small arm has not shown yet.
    """
    return 0.0, 1.0, mean_square, UNSEEN_OUTLIERS * excess_square(n, squares, fourths) / n


@jitable
def regression_inflation(
    n: Any, rank: int, squares: Any, cubes: Any, fourths: Any, weight_squares: Any, borrowed: Any
) -> Any:
    """The factor on a regression's squared widths, for row weights with these Σw² and Σw²λm."""
    return tail_factor(n, squares, cubes, fourths, rarity_of(rank, weight_squares, borrowed))


@jitable
def rarity_of(rank: int, weight_squares: Any, borrowed: Any) -> Any:
    """One row in this many carries a contrast whose weights have these Σw² and Σw²λm."""
    return np.maximum(1.0, borrowed / or_one(weight_squares) - rank + 2)


def cluster_guard(scores: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """What to add to each contrast's variance, and the factor on its squared width.

    `scores` and `sizes` (clusters, contrasts) are Σw·e and Σw². A score per unit of weight is the
    residual. Only what exceeds normal scores of equal weight counts: Student's tails cover those.
    """
    count, total = max(len(scores), 1), or_one(sizes.sum(axis=0))
    squares = scores**2 / (sizes + WEIGHTLESS * total)
    squares /= (unit := or_one(squares.max(axis=0, initial=0.0)))
    second, fourth = squares.sum(axis=0), np.sum(squares**2, axis=0)
    share = np.sum((sizes / total) ** 2, axis=0)
    unseen = UNSEEN_OUTLIERS * excess_square(count, second, fourth) * unit * total * share
    excess = np.maximum(share - 1 / count, 0.0)
    return unseen, small_sample_factor(spread_of(second, fourth), excess)


def experiment_guard(
    rows: Floats, variance: Floats, skew: Floats, kurtosis: Floats, share: Floats
) -> tuple[Flags, Floats, Floats]:
    """For successive looks: which are usable, the factor on their variances, and an unseen square.

    The rarer arm rests on 1/`share` of the `rows`. Unlike the other two forms, this one charges for
    the whole kurtosis. Policy values use it too.
    """
    fourths, noisy = rows * kurtosis, variance > 0
    best_spread = np.maximum.accumulate(spread_of(rows, fourths))
    noisy_since = rows[noisy][0] if noisy.any() else np.inf
    factor = tail_factor(rows, rows, rows * skew, fourths, np.maximum(rows * share, 1.0))
    usable = is_settled(rows, rows, fourths, noisy, best_spread, noisy_since) & np.isfinite(factor)
    return usable, np.where(usable, factor, 1.0), UNSEEN_OUTLIERS * kurtosis * variance


@jitable
def spread_of(squares: Any, fourths: Any) -> Any:
    """ν = (Σr²)²/Σr⁴, the number of rows that the residual variance effectively rests on."""
    return squares**2 / pick(fourths > 0, fourths, np.inf)


@jitable
def is_settled(
    n: Any, squares: Any, fourths: Any, noisy: Any, best_spread: Any, noisy_since: Any
) -> Any:
    """Whether enough rows have shown the noise, now or at an earlier look."""
    spread = spread_of(squares, fourths)
    enough = np.maximum(spread, best_spread) >= LEAST_SPREAD
    return noisy & (spread > 0) & (enough | (n >= noisy_since + PATIENCE))


@jitable
def excess_square(n: Any, squares: Any, fourths: Any) -> Any:
    """κ, the size of a large squared residual beyond what normal errors give."""
    return np.maximum(fourths / or_one(squares) - NORMAL_KURTOSIS * squares / n, 0.0)


@jitable
def small_sample_factor(spread: Any, share: Any) -> Any:
    """Student-like tails, for a variance that rests on ν = `spread` residuals and a contrast that
    rests on 1/`share` rows."""
    return (1 + 2 / np.maximum(spread, 1.0)) * student_factor(share)


@jitable
def student_factor(share: Any) -> Any:
    """The part of `small_sample_factor` for a contrast that rests on 1/`share` rows."""
    tail = np.minimum(np.maximum(STUDENT_ROWS * share, TINY), HEAVIEST_TAIL)
    return pick(tail < HEAVIEST_TAIL, np.expm1(tail) / tail, np.inf)


@jitable
def tail_factor(n: Any, squares: Any, cubes: Any, fourths: Any, rarity: Any) -> Any:
    """The factor on squared widths, from the sums of n residuals' powers."""
    share, variance = rarity / n, or_one(squares / n)
    skew2, kurtosis = (cubes / n / variance) ** 2 / variance, fourths / n / variance / variance
    # A skewed sample that has not shown its tail yet has both a low mean and a low variance.
    # A yes/no outcome has no such tail: its kurtosis is 1 + skew². What the other rows have shown
    # of the tail is allowed for already.
    tail = np.minimum(np.minimum(skew2, kurtosis - skew2 - 1), LONGEST_TAIL)
    shown = UNSEEN_OUTLIERS * np.maximum(kurtosis - NORMAL_KURTOSIS, 0.0) * (1 - 1 / rarity)
    unseen = np.maximum(SKEWED_ROWS * tail * (1 + 2 / rarity) - shown, 0.0)
    return small_sample_factor(spread_of(squares, fourths), share) * (1 + unseen * share)
