"""From two arms' means to the effect on one metric, its lift, and their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.experiment.pairs import Method, Pair
from anyreg.inference.boundary import Boundary
from anyreg.inference.guards import experiment_guard
from anyreg.inference.numerics import or_one
from anyreg.online.rank import CENTRED_ROUNDING, SUMMED_ROUNDING, exceeds_rounding, pseudo_inverse

# Residual variance below this share of the outcome's is rounding error.
EXACT_FIT = 1e-11
# Information's growth is measured from this share of the rows: long enough to average out noise.
GROWTH_FROM = 0.7


class Measure(NamedTuple):
    """One look, before the small-sample guards. The covariances are of effect and baseline.

    `vagueness` is the squared relative error of a ratio's denominator. The residuals of `rows` rows
    have `variance`, `skew` and `kurtosis`, and the rarer arm rests on 1/`share` of them. One
    residual of unit size would add `reach_effect` and `reach_baseline` to the two variances.
    """

    method: float = Method.POOLED
    effect: float = np.nan
    baseline: float = np.nan
    var_effect: float = 0.0
    var_baseline: float = 0.0
    covariance: float = 0.0
    vagueness: float = 0.0
    rows: float = 1.0
    variance: float = 0.0
    skew: float = 0.0
    kurtosis: float = 0.0
    share: float = 1.0
    reach_effect: float = 0.0
    reach_baseline: float = 0.0
    information: float = 0.0


def measure(pair: Pair | None, arms: list[int], columns: list[int]) -> Measure:
    """The mean of one column, or the ratio of two, adjusted for the covariates by least squares."""
    if pair is None:
        return Measure()
    if pair.method == Method.NO_OVERLAP:
        return Measure(pair.method)
    known = slice(pair.totals.powers.shape[2], None)
    inverse, rank = _inverse(pair, known)
    slopes, gap = inverse @ pair.within[known, columns], pair.means[1, known] - pair.means[0, known]
    # Each arm is moved to the covariates' mean over both.
    moves = pair.scale / pair.scale.sum() * [1, -1]
    adjusted = pair.means[:, columns] + np.outer(moves, gap @ slopes)
    levels, gradients, vagueness = adjusted[:, 0], np.ones((2, 1)), 0.0
    if len(columns) == 2:
        if not adjusted[:, 1].all():
            return Measure(pair.method)
        levels = adjusted[:, 0] / adjusted[:, 1]
        gradients = np.array([np.ones(2), -levels]).T / adjusted[:, 1:]
        below = pair.covariances[:, columns[1], columns[1]]
        vagueness = np.max(pair.scale * below / adjusted[:, 1] ** 2)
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
        return Measure(pair.method, levels[1] - levels[0], levels[0])
    covariance[0, 0] += variance * (gap @ inverse @ gap)  # the slopes' own error
    covariance *= pair.freedom / (pair.freedom - rank)
    if pair.scatter is not None:
        along = (jacobian[0, 1] - jacobian[0, 0]) / 2
        covariance *= max(along @ pair.scatter @ along / covariance[0, 0], 1.0)
    skew, kurtosis = skew_and_kurtosis(pair.totals.powers[arms][..., columns], counts)
    reach = pair.scale * pair.share
    return Measure(
        pair.method, levels[1] - levels[0], levels[0],
        covariance[0, 0], covariance[1, 1], covariance[0, 1], vagueness,
        counts.sum(), variance, skew, kurtosis, pair.scale.max(),
        reach.sum(), reach[0], 1 / pair.scale.sum(),
    )  # fmt: skip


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


def skew_and_kurtosis(powers: Floats, counts: Integers) -> tuple[float, float]:
    """Skewness and kurtosis about each arm's mean, of the column with the heavier tail."""
    mean, second, third, fourth = (powers / counts[:, None, None]).transpose(1, 0, 2)
    central = [
        second - mean**2,
        third - 3 * mean * second + 2 * mean**3,
        fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4,
    ]
    second, third, fourth = counts @ np.array(central) / counts.sum()
    kurtosis = fourth / or_one(second) / or_one(second)
    column = kurtosis.argmax()
    return float(third[column] / or_one(second)[column] ** 1.5), max(float(kurtosis[column]), 1.0)


class Timing(NamedTuple):
    n: Integers
    waited: Integers
    energy: Floats


@dataclass(frozen=True)
class Effects:
    """One comparison at every look, with guarded variances. Asymptotic."""

    boundary: Boundary
    clock: Floats
    method: Integers
    usable: Flags
    share: Floats
    estimate: Floats
    baseline: Floats
    var_effect: Floats
    var_baseline: Floats
    covariance: Floats
    vagueness: Floats

    @classmethod
    def of(
        cls, measures: Sequence[Measure], n: Integers, boundary: Boundary, planned: bool
    ) -> "Effects":
        """`n` counts the rows at each look. A `planned` last row needs the information's growth."""
        m = Measure(*np.array(measures, dtype=np.float64).T)
        residuals = m.rows, m.variance, m.skew, m.kurtosis, m.share
        usable, factor, unseen = experiment_guard(*map(np.asarray, residuals))
        return cls(
            boundary=boundary,
            clock=boundary.clock(_timing(n, np.asarray(m.information), planned)),
            method=np.asarray(m.method, dtype=np.int64),
            usable=usable,
            share=np.asarray(m.share),
            estimate=np.asarray(m.effect),
            baseline=np.asarray(m.baseline),
            var_effect=or_one(factor * (m.var_effect + unseen * m.reach_effect)),
            var_baseline=factor * (m.var_baseline + unseen * m.reach_baseline),
            covariance=factor * (m.covariance - unseen * m.reach_baseline),
            vagueness=factor * m.vagueness,
        )

    @property
    def lift(self) -> Floats:
        """The effect over the size of the control's mean, so that it keeps the effect's sign."""
        return self.estimate / np.where(self.baseline != 0, np.abs(self.baseline), np.nan)

    def negated(self) -> "Effects":
        return replace(self, estimate=-self.estimate, covariance=-self.covariance)

    def ends(self, surprise: Floats | float) -> tuple[Floats, Floats]:
        square, bounded = self._square(surprise)
        half = np.sqrt(square * self.var_effect)
        return _or_unbounded(bounded, self.estimate, half)

    def lift_ends(self, surprise: Floats | float) -> tuple[Floats, Floats]:
        """Fieller's interval: the lifts L for which effect − L·|baseline| could be zero."""
        square, bounded = self._square(surprise)
        a = self.baseline**2 - square * self.var_baseline
        b = (
            np.abs(self.baseline) * self.estimate
            - square * np.sign(self.baseline) * self.covariance
        )
        c = self.estimate**2 - square * self.var_effect
        half = np.sqrt(np.maximum(b**2 - a * c, 0.0))
        return _or_unbounded(bounded & (a > 0), b / or_one(a), half / or_one(a))

    def log_evidence(self) -> Floats:
        """The largest surprise whose interval leaves out 0."""
        t2 = np.where(self.usable, self.estimate**2 / self.var_effect, 0.0)
        square = 4 * t2 / (1 + np.sqrt(1 + 4 * self.vagueness * t2)) ** 2
        return np.where(self.usable, self.boundary.surprise(square, self.clock), 0.0)

    def _square(self, surprise: Floats | float) -> tuple[Floats, Flags]:
        """z², widened as in Fieller's method until a ratio's denominator could be zero."""
        square = self.boundary.square(surprise, self.clock)
        margin = 1 - square * self.vagueness
        return square / or_one(margin) ** 2, self.usable & (margin > 0)


def _or_unbounded(bounded: Flags, centre: Floats, half: Floats) -> tuple[Floats, Floats]:
    return np.where(bounded, centre - half, -np.inf), np.where(bounded, centre + half, np.inf)


def _timing(n: Integers, information: Floats, planned: bool) -> Timing:
    """A comparison's clock starts when both arms have begun."""
    waited = np.maximum.accumulate(np.where(information > 0, 0, n))
    rows = np.maximum(n - waited, 1.0)
    if not planned:
        return Timing(n, waited, rows)
    earlier = np.searchsorted(n, waited + GROWTH_FROM * rows, "right").clip(1) - 1
    growth = np.log(or_one(information) / or_one(information[earlier]))
    return Timing(n, waited, rows * np.maximum(growth / or_one(np.log(rows / rows[earlier])), 1.0))


def describe(alone: Pair | None, columns: list[int]) -> tuple[float, float, float]:
    """One arm's mean or ratio, and one row's standard deviation before and after adjustment."""
    if alone is None or not alone.means[0, columns[1:]].all():
        return np.nan, np.nan, np.nan
    means, known = alone.means[0], slice(alone.totals.powers.shape[2], None)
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
