"""The guards and the interval's cut, on numbers or on arrays, compiled or not."""

from typing import Any

import numpy as np

from anyreg.inference.numerics import or_one, pick

UNSEEN_OUTLIERS = 1.5
NORMAL_KURTOSIS = 3.0
STUDENT_ROWS = 25.0
SKEWED_ROWS = 35.0
LONGEST_TAIL = 4.0
HEAVIEST_TAIL = 12.3
LEAST_SPREAD = 5.0
PATIENCE = 1000
LONE_SHARE = 0.77


def spread_of(squares: Any, fourths: Any) -> Any:
    """ν = (Σr²)²/Σr⁴, the number of rows that the residual variance effectively rests on."""
    return squares**2 / pick(fourths > 0, fourths, np.inf)


def is_settled(n: Any, spread: Any, best_spread: Any, noisy_since: Any) -> Any:
    """Whether enough rows have shown the noise. One early outlier holds the spread down for long,
    so patience also ends the wait."""
    enough = np.maximum(spread, best_spread) >= LEAST_SPREAD
    return (spread > 0) & (enough | (n >= noisy_since + PATIENCE))


def excess_square(n: Any, squares: Any, fourths: Any) -> Any:
    """κ, the size of a large squared residual beyond what normal errors give."""
    return np.maximum(fourths / or_one(squares) - NORMAL_KURTOSIS * squares / n, 0.0)


def unseen_outlier(n: Any, squares: Any, fourths: Any) -> Any:
    """The weight of λm: one large residual that a small arm has not shown yet."""
    return UNSEEN_OUTLIERS * excess_square(n, squares, fourths) / n


def rarity_of(energy: Any, borrowed: Any, rank: Any) -> Any:
    """One row in so many carries the contrast, from Σw² and Σw²λm."""
    return np.maximum(1.0, borrowed / or_one(energy) - rank + 2)


def small_sample_factor(spread: Any, share: Any) -> Any:
    """Student-like tails, for a variance that rests on ν = `spread` residuals and a contrast that
    rests on 1/`share` rows."""
    tail = np.minimum(np.maximum(STUDENT_ROWS * share, 1e-300), HEAVIEST_TAIL)
    factor = (1 + 2 / np.maximum(spread, 1.0)) * (np.expm1(tail) / tail)
    return pick(tail < HEAVIEST_TAIL, factor, np.inf)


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


def cut(
    along: Any, cc: Any, cp: Any, pp: Any, middle: Any, half_slab: Any, radius: Any, side: Any
) -> Any:
    """The most of `side`·cᵀ(θ − θ̂) over the slab and one ellipsoid, in `Geometry`'s terms."""
    cg = along * cc + cp
    gg = along * (cg + cp) + pp
    length = np.sqrt(or_one(gg))
    # Where the ellipsoid is a ball, c has these parts along G and across it.
    parallel = side * cg / length
    across = np.sqrt(np.maximum(cc * pp - cp**2, 0.0)) / length
    height = np.maximum(radius * parallel / np.sqrt(cc), (middle - half_slab) / length)
    height = np.minimum(
        np.maximum(np.minimum(height, (middle + half_slab) / length), -radius), radius
    )
    reach = height * parallel + across * np.sqrt((radius - height) * (radius + height))
    return pick((gg > 0) & (half_slab < np.inf), reach, radius * np.sqrt(cc))


JITABLE = (
    spread_of,
    is_settled,
    excess_square,
    unseen_outlier,
    rarity_of,
    small_sample_factor,
    tail_factor,
    cut,
)
