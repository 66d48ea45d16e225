"""From two arms' means at every look to the effect on one metric, and its variances."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.experiment.pairs import Method, Pair
from anyreg.inference.effects import Measure
from anyreg.inference.guard import Sides, kurtosis_of
from anyreg.inference.numerics import or_one

# Residual variance below this share of the outcome's is rounding error.
EXACT_FIT = 1e-11


class PairMeasure(NamedTuple):
    """One metric at each look. `means` (2,) are those of its first column, before adjustment.

    `gradient` (2, m) is the effect's, in each arm's means of the metric's columns and of the
    covariates. `imbalance` is the z² of each covariate's difference, and `source` the look whose
    rows were used, which is an earlier one once an arm has been retired.
    """

    method: Integers
    measure: Measure
    means: Floats
    gradient: Floats
    imbalance: Floats
    source: Integers

    def where(self, looks: Flags, other: "PairMeasure") -> "PairMeasure":
        """This one at these looks, and the other one elsewhere."""
        found: PairMeasure = _each(lambda own, rest: np.where(looks, own.T, rest.T).T, self, other)
        return found

    def at(self, looks: Any) -> "PairMeasure":
        found: PairMeasure = _each(lambda own: own[looks], self)
        return found


def _each(apply: Callable[..., Any], *trees: Any) -> Any:
    if not isinstance(trees[0], tuple):
        return apply(*trees)
    return type(trees[0])(*(_each(apply, *parts) for parts in zip(*trees, strict=True)))


def measure(pair: Pair, columns: list[int]) -> PairMeasure:
    """The mean of one column, or the ratio of two, adjusted for the covariates by least squares."""
    (inverse, rank), known, looks = pair.inverse, pair.known, np.arange(len(pair.method))
    used = np.append(columns, np.arange(pair.means.shape[2])[known]).astype(np.int64)
    means, covariances = pair.means[..., columns], pair.covariances[..., used[:, None], used]
    slopes = inverse @ pair.within[:, known][..., columns]
    gap = pair.means[:, 1, known] - pair.means[:, 0, known]
    # Each arm is moved to the covariates' mean over both.
    moves = pair.scale / pair.scale.sum(axis=1, keepdims=True) * [1, -1]
    adjusted = means + moves[..., None] * (gap[:, None] @ slopes)
    defined = (pair.method < Method.NO_ROWS) & adjusted[..., 1:].all(axis=(1, 2))
    levels, gradients, denominator_error = _levels(adjusted, defined)
    own = covariances.diagonal(axis1=2, axis2=3)[..., : len(columns)]
    denominator_error = np.max(pair.scale * own[..., -1] * denominator_error, axis=1)
    # How each arm's level (second axis) depends on each arm's means (third).
    jacobian = np.zeros((len(looks), 2, 2, len(used)))
    jacobian[:, [0, 1], [0, 1], : len(columns)] = gradients
    jacobian[..., len(columns) :] = (moves[..., None] * gradients @ slopes.mT)[:, :, None] * [
        [-1],
        [1],
    ]
    jacobian = np.stack([jacobian[:, 1] - jacobian[:, 0], jacobian[:, 0]], axis=2)
    by_arm = jacobian @ covariances @ jacobian.mT
    covariance = np.einsum("la,laij->lij", pair.scale, by_arm)
    counts, variances = pair.own.count.astype(np.float64), np.maximum(by_arm[..., 0, 0], 0.0)
    variance = np.vecdot(counts, variances) / or_one(counts.sum(axis=1))
    raw = np.sum(gradients**2 * own, axis=(1, 2))
    noisy = defined & (variance > EXACT_FIT * raw) & (pair.freedom > rank)
    covariance[:, 0, 0] += variance * np.einsum("li,lij,lj->l", gap, inverse, gap)  # of the slopes
    covariance *= (noisy * pair.freedom / or_one(pair.freedom - rank))[:, None, None]
    along = (jacobian[:, 1, 0] - jacobian[:, 0, 0]) / 2
    shown = np.einsum("li,lij,lj->l", along, pair.scatter[:, used[:, None], used], along)
    covariance *= np.maximum(shown / or_one(covariance[:, 0, 0]), 1.0)[:, None, None]
    found = Measure(
        effect=np.where(defined, levels[:, 1] - levels[:, 0], np.nan),
        baseline=np.where(defined, levels[:, 0], np.nan),
        var_effect=covariance[:, 0, 0],
        var_baseline=covariance[:, 1, 1],
        covariance=covariance[:, 0, 1],
        denominator_error=noisy * denominator_error,
        information=noisy / pair.scale.sum(axis=1),
        sides=Sides(
            counts,
            noisy[:, None] * variances,
            pair.scale,
            pair.scale * pair.share,
            *_tails(pair, columns),
        ),
    )
    gradient = noisy[:, None, None] * jacobian[:, :, 0]
    return PairMeasure(pair.method, found, means[..., 0], gradient, _imbalance(pair, gap), looks)


def _levels(means: Floats, defined: Flags) -> tuple[Floats, Floats, Floats]:
    """Each arm's mean or ratio, its gradient in the means, and 1/denominator² or 0."""
    if means.shape[-1] == 1:
        return means[..., 0], np.ones_like(means), np.zeros(means.shape[:-1])
    below = np.where(defined[:, None], means[..., 1], 1.0)
    levels = means[..., 0] / below
    return levels, np.stack([1 / below, -levels / below], axis=-1), below**-2


def _tails(pair: Pair, columns: list[int]) -> Floats:
    """Each arm's Σr², Σr³ and Σr⁴ for the column with the heavier tail."""
    central, rows = pair.central[..., columns], pair.own.count.sum(axis=1)
    squares, _, fourths = central.sum(axis=2)
    heavier = kurtosis_of(rows[:, None], squares, fourths).argmax(axis=1)
    return np.take_along_axis(central, heavier[None, :, None, None], axis=3)[..., 0]


def _imbalance(pair: Pair, gap: Floats) -> Floats:
    own, scale = pair.covariances.diagonal(axis1=2, axis2=3)[..., pair.known], pair.scale[..., None]
    equal = scale.sum(axis=1) * np.sum(own / scale, axis=1) / np.sum(1 / scale, axis=1)
    shown = pair.scatter.diagonal(axis1=1, axis2=2)[:, pair.known]
    variance = np.max([np.sum(scale * own, axis=1), equal, shown], axis=0)
    apart = np.abs(gap) > 1e-9 * np.abs(pair.means[..., pair.known]).max(axis=1)
    return np.where(apart, np.where(variance > 0, gap**2 / or_one(variance), np.inf), 0.0)


def describe(alone: Pair, columns: list[int]) -> tuple[float, float, float]:
    """One arm's last mean or ratio, and one row's standard deviation, plain and adjusted."""
    means, known = alone.means[-1, 0], alone.known
    if alone.method[-1] == Method.NO_ROWS or not means[columns[1:]].all():
        return np.nan, np.nan, np.nan
    level, gradient, _ = _levels(means[None, None, columns], np.ones(1, bool))
    plain = np.zeros(len(means))
    plain[columns] = gradient[0, 0]
    adjusted = plain.copy()
    adjusted[known] = -alone.inverse[0][-1] @ alone.within[-1, known] @ plain
    plain_sd, adjusted_sd = (
        max(row @ alone.covariances[-1, 0] @ row, 0.0) ** 0.5 for row in (plain, adjusted)
    )
    return level.item(), plain_sd, adjusted_sd
