"""From two arms' means at one look to the effect on one metric, and its variances."""

from typing import NamedTuple

import numpy as np

from anyreg.arrays import Floats
from anyreg.experiment.pairs import Method, Pair
from anyreg.inference.effects import Measure
from anyreg.online.rank import CENTRED_ROUNDING, SUMMED_ROUNDING, exceeds_rounding, pseudo_inverse

# Residual variance below this share of the outcome's is rounding error.
EXACT_FIT = 1e-11


class PairMeasure(NamedTuple):
    """One look, and the `pair` that it was measured from.

    For a yes/no metric, `rates` (2, 2) holds the arms' shares of yeses and their effective rows.
    `gradient` is the effect's, in each arm's means of the metric's columns and of the covariates.
    """

    method: Method
    measure: Measure
    pair: Pair | None = None
    rates: Floats | None = None
    constant_arm: bool = False
    gradient: Floats | None = None


def measure(pair: Pair | None, arms: list[int], columns: list[int]) -> PairMeasure:
    if pair is None or pair.method in (Method.NO_OVERLAP, Method.NO_SHARED_PERIOD):
        return PairMeasure(pair.method if pair else Method.NO_ROWS, Measure())
    effect, gradient = _effect(pair, arms, columns)
    found = PairMeasure(pair.method, effect, pair, gradient=gradient)
    first = pair.totals.origin[arms, 1 + columns[0]]
    if len(columns) > 1 or not set(first.tolist()) <= {0.0, 1.0}:
        return found
    # Measured from a first value of 0 or 1, the other one is s = ±1, and u²(u − s)² is 0 for both.
    _, squares, cubes, fourths = pair.totals.powers[arms, :, columns[0]].T
    if (fourths - 2 * (1 - 2 * first) * cubes + squares).any():
        return found
    shares = np.where(squares > 0, np.clip(pair.means[:, columns[0]], 0.0, 1.0), first)
    return found._replace(rates=np.array([shares, 1 / pair.scale]), constant_arm=not squares.all())


def _effect(pair: Pair, arms: list[int], columns: list[int]) -> tuple[Measure, Floats | None]:
    """The mean of one column, or the ratio of two, adjusted for the covariates by least squares."""
    known = slice(pair.totals.outcomes, None)
    inverse, rank = _inverse(pair, known)
    slopes, gap = inverse @ pair.within[known, columns], pair.means[1, known] - pair.means[0, known]
    # Each arm is moved to the covariates' mean over both.
    moves = pair.scale / pair.scale.sum() * [1, -1]
    adjusted = pair.means[:, columns] + np.outer(moves, gap @ slopes)
    levels, gradients, denominator_error = adjusted[:, 0], np.ones((2, 1)), 0.0
    if len(columns) == 2:
        if not adjusted[:, 1].all():
            return Measure(), None
        levels = adjusted[:, 0] / adjusted[:, 1]
        gradients = np.array([np.ones(2), -levels]).T / adjusted[:, 1:]
        below = pair.covariances[:, columns[1], columns[1]]
        denominator_error = np.max(pair.scale * below / adjusted[:, 1] ** 2)
    # How each arm's level (first axis) depends on each arm's means (second).
    jacobian = np.zeros((2, 2, pair.means.shape[1]))
    jacobian[np.arange(2)[:, None], np.arange(2)[:, None], columns] = gradients
    jacobian[:, :, known] = (moves[:, None] * gradients @ slopes.T)[:, None] * [[-1], [1]]
    jacobian = np.array([jacobian[1] - jacobian[0], jacobian[0]])
    by_arm = np.einsum("iam,amn,jan->aij", jacobian, pair.covariances, jacobian)
    covariance = np.tensordot(pair.scale, by_arm, 1)
    counts = pair.totals.count[arms]
    variance = counts @ by_arm[:, 0, 0] / counts.sum()
    raw = np.sum(gradients**2 * pair.covariances[:, columns, columns])
    if variance <= EXACT_FIT * raw or pair.freedom <= rank:
        return Measure(levels[1] - levels[0], levels[0]), None
    covariance[0, 0] += variance * (gap @ inverse @ gap)  # the slopes' own error
    covariance *= pair.freedom / (pair.freedom - rank)
    if pair.scatter is not None:
        along = (jacobian[0, 1] - jacobian[0, 0]) / 2
        covariance *= max(along @ pair.scatter @ along / covariance[0, 0], 1.0)
    skew, kurtosis = pair.totals.skew_and_kurtosis(arms, columns)
    reach = pair.scale * pair.share
    return Measure(
        levels[1] - levels[0], levels[0],
        covariance[0, 0], covariance[1, 1], covariance[0, 1], denominator_error,
        counts.sum(), variance, skew, kurtosis, pair.scale.max(),
        reach.sum(), reach[0], 1 / pair.scale.sum(),
    ), np.hstack([jacobian[0][:, columns], jacobian[0][:, known]])  # fmt: skip


def _inverse(pair: Pair, known: slice) -> tuple[Floats, int]:
    """The pseudo-inverse and rank of the covariates' scatter, in any units."""
    scatter = pair.within[known, known]
    if not len(scatter):
        return scatter, 0
    lengths = np.sqrt(np.maximum(scatter.diagonal(), 0.0))
    # A column that is constant within blocks is left with rounding error alone.
    first, second = pair.totals.products.sum(axis=0)
    sizes = np.sqrt(first.diagonal()[1:][known] * first[0, 0] / second[0, 0])
    lengths = np.where(exceeds_rounding(lengths, CENTRED_ROUNDING, sizes), lengths, np.inf)
    inverse, rank = pseudo_inverse(scatter, lengths, SUMMED_ROUNDING, scale=1.0)
    return inverse, int(rank)


def describe(alone: Pair | None, columns: list[int]) -> tuple[float, float, float]:
    """One arm's mean or ratio, and one row's standard deviation before and after adjustment."""
    if alone is None or not alone.means[0, columns[1:]].all():
        return np.nan, np.nan, np.nan
    means, known = alone.means[0], slice(alone.totals.outcomes, None)
    level, plain = means[columns[0]], np.zeros(len(means))
    plain[columns[0]] = 1.0
    if len(columns) == 2:
        level /= means[columns[1]]
        plain[columns[1]] = -level
        plain /= means[columns[1]]
    adjusted = plain.copy()
    adjusted[known] = -_inverse(alone, known)[0] @ alone.within[known] @ plain
    plain_sd, adjusted_sd = (
        max(row @ alone.covariances[0] @ row, 0.0) ** 0.5 for row in (plain, adjusted)
    )
    return level, plain_sd, adjusted_sd
