"""The guard that widens an estimated variance while it rests on few, skewed or heavy-tailed rows.

Regression, clusters, experiments and policy values share it. A sample that has not shown its tail
yet has both a wrong mean and a low variance. A contrast between like groups cancels most of that,
so the charge follows how far its two *sides*, the rows that it adds and subtracts, are unlike.
Sums of the residuals' powers are `squares`, `cubes` and `fourths`.
"""

from typing import Any, NamedTuple

import numpy as np

from anyreg.arrays import Floats
from anyreg.inference.numerics import TINY, jitable, or_one, pick

# Large residuals allowed for that a small side has not shown yet, as with rare conversions.
UNSEEN_OUTLIERS = 2.0
# Only kurtosis beyond this is charged for, so that normal errors pay nothing.
NORMAL_KURTOSIS = 3.0
# Against an unseen tail: at skewness 1, it doubles the variance of a small side of this many rows.
SKEWED_ROWS = 100.0
# Caps the squared skewness that is charged for, lest one outlier hold the interval open.
LONGEST_TAIL = 5.0
# Fewer rows can show neither their skew nor that it cancels.
FEW_ROWS = 20.0
# Fewer pooled residuals may have a long tail and show none of it, so some is presumed.
SHOWING_ROWS = 60.0
# Against a variance from too few residuals: the interval is infinite until this many carry it,
LEAST_SPREAD = 5.0
# or until this many rows after the first noise, since one early outlier can carry it for long.
PATIENCE = 1000


@jitable
def guard_factor(
    rows: Any, rarity: Any, tail: Any, kurtosis: Any, unlike: Any, outlier_reach: Any
) -> Any:
    """The factor on the variance of a contrast that one in `rarity` of the `rows` carries.

    `tail` is from `tail_of`. `unlike` is 0 if the sides have one size, variance and skew, and 1 or
    more if nothing cancels. One more ordinary residual would add `outlier_reach` of the variance.
    """
    # A small side misses while its tail is unseen, so a long one that it has shown costs less.
    longest = LONGEST_TAIL * np.maximum(3 / np.maximum(rarity, 3.0), 0.3)
    # Even normal rows show a squared skewness of 6/n.
    charged = np.maximum(np.minimum(tail - 6 / rows, longest), 0.0)
    # Heavy tails blur the sides' variances, and so the evidence that they are alike.
    left = np.minimum(unlike + (FEW_ROWS + kurtosis / 2) / rows, 1.0) ** 2
    skewed = SKEWED_ROWS * charged * left * (rarity + np.minimum(rarity, 2.0)) / rows
    outliers = UNSEEN_OUTLIERS * np.maximum(kurtosis - NORMAL_KURTOSIS, 0.0) * outlier_reach
    return 1 + np.maximum(skewed, outliers)


@jitable
def tail_of(n: Any, squares: Any, cubes: Any, fourths: Any) -> Any:
    """The squared skewness, unless the outcome has two values: its kurtosis is then 1 + skew²."""
    variance = or_one(squares / n)
    skew2 = (cubes / n / variance) ** 2 / variance
    beyond = kurtosis_of(n, squares, fourths) - skew2 - 1
    return np.maximum(np.minimum(skew2, 4 * beyond), 0.0)


@jitable
def presumed_tail(rows: Any) -> Any:
    """The least `tail` for rows that are too few to show one."""
    return pick(rows < FEW_ROWS, 1 - rows / FEW_ROWS + 6 / rows, 0.0)


@jitable
def unshown_tail(n: Any, one_sided: Any) -> Any:
    """The least tail. A plain mean has no other side to dilute it, and presumes twice as much."""
    return 6 / n + (1 - n / SHOWING_ROWS) * (1 + one_sided) / 3


@jitable
def kurtosis_of(n: Any, squares: Any, fourths: Any) -> Any:
    return np.maximum(n * (fourths / or_one(squares)) / or_one(squares), 1.0)


@jitable
def student_factor(square: Any, freedom: Any) -> Any:
    """t²/z² at the same tail probability, by Wallace's z² = (ν − ½) log(1 + t²/ν).

    It is infinite for a variance that rests on about two rows or fewer.
    """
    exponent = np.minimum(np.maximum(square, TINY) / np.maximum(freedom - 0.5, 1.0), 300.0)
    factor = np.expm1(exponent) / exponent * (1 + 0.5 / np.maximum(freedom - 0.5, 1.0))
    return pick(freedom > 1.5, factor, np.inf)


def normal_square(student_square: Floats, freedom: Floats) -> Floats:
    """The z² that `student_factor` turns into this t²."""
    return (freedom - 0.5) * np.log1p(student_square / freedom)


@jitable
def spread_of(squares: Any, fourths: Any) -> Any:
    """(Σr²)²/Σr⁴, the number of rows that the residual variance effectively rests on."""
    return squares**2 / pick(fourths > 0, fourths, np.inf)


@jitable
def is_settled(
    n: Any, squares: Any, fourths: Any, noisy: Any, best_spread: Any, noisy_since: Any
) -> Any:
    """Whether enough rows have shown the noise, now or at an earlier look."""
    spread = spread_of(squares, fourths)
    enough = np.maximum(spread, best_spread) >= LEAST_SPREAD
    return noisy & (spread > 0) & (enough | (n >= noisy_since + PATIENCE))


class Sides(NamedTuple):
    """A contrast of one or two means, with the sides on the last axis. One may have no rows.

    A side's mean has `scale` times the `variance` of one of its `counts` rows. One more residual of
    unit size would add `reach` to that, which is scale² if the rows have equal weights.
    """

    counts: Floats
    variance: Floats
    scale: Floats
    reach: Floats
    squares: Floats
    cubes: Floats
    fourths: Floats

    @property
    def rows(self) -> Floats:
        return or_one(self.counts.sum(axis=-1))

    @property
    def row_variance(self) -> Floats:
        return np.asarray(np.vecdot(self.counts, self.variance) / self.rows)

    @property
    def freedom(self) -> Floats:
        """Satterthwaite's, but no more than for equal variances: a small side's is often low."""
        rows = np.maximum(1 / or_one(self.scale) - 1, TINY)
        own, equal = (_shares(part) for part in (self.scale * self.variance, self.scale))
        most = np.maximum(np.sum(own**2 / rows, axis=-1), np.sum(equal**2 / rows, axis=-1))
        return np.asarray(1 / or_one(most))

    def factor(self, least_tail: Floats | float) -> Floats:
        """`guard_factor`, and an ordinary residual on each row that outweighs its side's others."""
        rows, parts = self.rows, self.scale * self.variance
        tails = tail_of(or_one(self.counts), self.squares, self.cubes, self.fourths)
        kurtosis = kurtosis_of(rows, self.squares.sum(axis=-1), self.fourths.sum(axis=-1))
        uneven, unlike = self._imbalances()
        ordinary = self.row_variance / or_one(parts.sum(axis=-1))
        factor = guard_factor(
            rows,
            rows * self.scale.max(axis=-1),
            np.maximum(np.vecdot(_shares(parts), tails), least_tail),
            kurtosis,
            uneven + unlike,
            ordinary * np.sqrt(uneven) * np.sum(self.scale**2, axis=-1),
        )
        heavy = np.sum(np.maximum(self.reach - self.scale**2, 0.0), axis=-1)
        return np.asarray(factor + UNSEEN_OUTLIERS * kurtosis * ordinary * heavy)

    def _imbalances(self) -> tuple[Floats, Floats]:
        """Squared and from 0 to 1: that of the sizes, and those of variance and skew added up."""
        signs = np.array([1.0, -1.0])[: self.counts.shape[-1]]
        scale, variance = _shares(self.scale), _shares(self.variance)
        spread = or_one(self.squares / or_one(self.counts))
        skew = self.cubes / or_one(self.counts) / spread / np.sqrt(spread)
        sizes = (scale**2 @ signs) ** 2 / or_one(np.sum(scale**3, axis=-1))
        variances = (variance @ signs) ** 2 / or_one(
            np.vecdot(variance, scale) * np.sum(variance / or_one(scale), axis=-1)
        )
        skews = (skew @ signs) ** 2 / or_one(len(signs) * np.vecdot(skew, skew))
        return np.minimum(sizes, 1.0), variances + skews


def _shares(parts: Floats) -> Floats:
    return parts / or_one(parts.sum(axis=-1, keepdims=True))
