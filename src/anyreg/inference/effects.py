"""From a measured effect at each look to its intervals, its lift and its evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.inference.boundary import Boundary, Edges
from anyreg.inference.guards import experiment_guard
from anyreg.inference.numerics import or_one

# Information's growth is measured from this share of the rows: long enough to average out noise.
GROWTH_FROM = 0.7


class Measure(NamedTuple):
    """One look, before the small-sample guards. The covariances are of effect and baseline.

    `denominator_error` is the squared relative error of a ratio's denominator. The residuals of
    `rows` rows have `variance`, `skew` and `kurtosis`, and the rarer arm rests on 1/`share` of
    them. One residual of unit size would add `reach_effect` and `reach_baseline` to the two
    variances.
    """

    effect: float = np.nan
    baseline: float = np.nan
    var_effect: float = 0.0
    var_baseline: float = 0.0
    covariance: float = 0.0
    denominator_error: float = 0.0
    rows: float = 1.0
    variance: float = 0.0
    skew: float = 0.0
    kurtosis: float = 0.0
    share: float = 1.0
    reach_effect: float = 0.0
    reach_baseline: float = 0.0
    information: float = 0.0


class Timing(NamedTuple):
    n: Integers
    waited: Integers
    weight_squares: Floats


@dataclass(frozen=True)
class Effects:
    """One comparison at every look, with guarded variances. Asymptotic."""

    boundary: Edges
    clock: Floats
    usable: Flags
    estimate: Floats
    baseline: Floats
    var_effect: Floats
    var_baseline: Floats
    covariance: Floats
    denominator_error: Floats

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
            usable=usable,
            estimate=np.asarray(m.effect),
            baseline=np.asarray(m.baseline),
            var_effect=or_one(factor * (m.var_effect + unseen * m.reach_effect)),
            var_baseline=factor * (m.var_baseline + unseen * m.reach_baseline),
            covariance=factor * (m.covariance - unseen * m.reach_baseline),
            denominator_error=factor * m.denominator_error,
        )

    @property
    def lift(self) -> Floats:
        """The effect over the size of the control's mean, so that it keeps the effect's sign."""
        return self.estimate / np.where(self.baseline != 0, np.abs(self.baseline), np.nan)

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
        square = 4 * t2 / (1 + np.sqrt(1 + 4 * self.denominator_error * t2)) ** 2
        return np.where(self.usable, self.boundary.surprise(square, self.clock), 0.0)

    def _square(self, surprise: Floats | float) -> tuple[Floats, Flags]:
        """z², widened as in Fieller's method until a ratio's denominator could be zero."""
        square = self.boundary.square(surprise, self.clock)
        margin = 1 - square * self.denominator_error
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
