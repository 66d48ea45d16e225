"""Another policy's mean reward, and its difference from the logging policy's, at each look."""

from typing import NamedTuple

import numpy as np

from anyreg.arrays import Floats, Integers
from anyreg.bandit.reward_sums import RewardSums, limits_at
from anyreg.inference.boundary import Boundary
from anyreg.inference.effects import Effects, Measure
from anyreg.inference.guard import Sides, kurtosis_of, unshown_tail
from anyreg.inference.moments import Moments
from anyreg.inference.numerics import or_one

# A mean weight this near 1 may come from propensities that were rounded.
ROUNDING = 1e-3
# For yes/no rewards the default is where the exact and the asymptotic interval overlap. This is
# the exact one's share of alpha.
EXACT_SHARE = 0.5


class Weights(NamedTuple):
    """At each look: the moments in use, their limit on weights, their mean and its variance.

    `mismatch` is −1 or 1 where that mean is clearly below or above 1.
    """

    moments: Moments
    limit: Floats
    mean: Floats
    error: Floats
    mismatch: Floats


def weights_of(sums: RewardSums, boundary: Boundary, surprise: float) -> Weights:
    """Huge weights are set aside at the looks where the weights average nearer 1 without them."""
    rows, looks = sums.moments.count, np.arange(len(sums.moments.count))
    off = np.array([abs(own.products[:, 0, 0, 0] - rows) for own in sums.by_limit])
    # Of limits that leave the same rows, the lowest: the others may have outgrown an early freak.
    best = (len(off) - 1 - off[::-1].argmin(axis=0)) * (off.min(axis=0) < off[0])
    moments = Moments.join(list(sums.by_limit))[looks + len(looks) * best]
    (total, squares), n = moments.products[:, :, 0, 0].T, or_one(1.0 * rows)
    mean, square = total / n, boundary.square(surprise, n)
    error = np.maximum(squares / n - mean**2, 0.0) / n
    # One large weight can explain an excess, but never a shortfall.
    jump = np.where(mean > 1, square * squares / or_one(total) / n, 0.0)
    slack = np.sqrt(square * error) + jump + ROUNDING
    mismatch = np.sign(mean - 1) * (np.abs(mean - 1) > slack) * (rows > 0)
    return Weights(moments, limits_at(rows)[best, looks], mean, error, mismatch)


def values(
    sums: RewardSums,
    weights: Weights,
    looks: Integers,
    boundary: Boundary,
    surprise: float,
    yes_or_no: bool,
) -> Floats:
    """The estimates, lower ends and upper ends, (3, looks, terms).

    Intervals are exact if the rewards have declared bounds, and otherwise asymptotic.
    """
    count, found = sums.moments.count, []
    stakes = sums.stakes if sums.bounds or yes_or_no else None
    exact_share = 1.0 if sums.bounds else EXACT_SHARE if stakes else 0.0
    low, high = sums.bounds or (0.0, 1.0)
    for is_difference, offset in enumerate(sums.offsets):
        measure = _measure(weights, offset)
        estimate, lower, upper = measure.effect[looks], np.array(-np.inf), np.array(np.inf)
        if exact_share < 1:
            effects = Effects.of(measure, count, boundary, False).at(looks)
            lower, upper = effects.ends(surprise - np.log1p(-exact_share))
        if stakes:
            each = surprise + np.log(2 / exact_share)
            # A logging policy that learns has no steady value, and so nor has the difference.
            series = slice(2, 4) if is_difference else slice(2)
            own = stakes.at(looks, series, weights.limit[looks])
            start, end = own.least_means(count[looks], each, drifting=bool(is_difference)).T
            least, most = (low - high, high - low) if is_difference else (low, high)
            estimate = np.clip(estimate, least, most)
            lower = np.fmin(np.maximum(lower, least + (high - low) * start), estimate)
            upper = np.fmax(np.minimum(upper, most - (high - low) * end), estimate)
            lower, upper = np.clip([lower, upper], least, most)
        found.append([estimate, lower, upper])
    return np.moveaxis(np.array(found), 0, -1)


def _measure(weights: Weights, offset: int | None) -> Measure:
    """A ratio of means, with one side for the guard, plus the mean of any offset."""
    moments, second = weights.moments, weights.moments.products[:, 1]
    total, weighted = moments.products[:, 0, 0, :2].T
    trusted = (weights.mismatch == 0) & (second[:, 0, 0] > 0)
    estimate = np.where(total > 0, moments.origin[:, 1] + weighted / or_one(total), np.nan)
    n, total, squares = or_one(1.0 * moments.count), or_one(total), or_one(second[:, 0, 0])
    mean, central = weighted / total, moments.central()[..., 0]
    variance = trusted * central[0] / n
    error = moments.scatter(mean) / total**2
    if offset is not None:
        shift, more = _offset(moments, offset, mean)
        # The two parts cancel where the policies agree, but one more row might not.
        estimate, error = estimate + shift, np.maximum(error + more, variance / n**2)
    # Weight that has not shown yet counts as one more row. Its residual is of ordinary size, and
    # large for the part that chance hardly explains.
    shortfall = np.maximum(1 - total / n, 0.0)
    unexplained = np.maximum(shortfall - 2 * weights.error**0.5, 0.0)
    unshown = shortfall**2 + unexplained**2 * kurtosis_of(n, central[0], central[2])
    side = n, variance, squares / total**2, moments.fourth / squares / total**2, *central
    return Measure(
        effect=estimate,
        baseline=0 * n,
        var_effect=error + unshown * variance,
        var_baseline=0 * n,
        covariance=0 * n,
        denominator_error=weights.error * (n / total) ** 2,
        information=trusted * n,
        sides=Sides(*np.array(side)[..., None]),
    )


def _offset(moments: Moments, offset: int, residual: Floats) -> tuple[Floats, Floats]:
    """Its mean, and what it adds to the variance: its own, guarded, and twice the covariance."""
    n, at, first = or_one(1.0 * moments.count), 1 + offset, moments.products[:, 0]
    mean, central = moments.powers[:, 0, offset] / n, moments.central()[..., offset]
    side = Sides(*np.array([n, central[0] / n, 1 / n, 1 / n**2, *central])[..., None])
    own = side.factor(unshown_tail(n, 1.0)) * central[0] / n**2
    covariance = (first[:, 1, at] - residual * first[:, 0, at]) / or_one(first[:, 0, 0]) / n
    return moments.origin[:, at] + mean, own + 2 * covariance
