"""From a measured effect at each look to its intervals, its lift and its evidence."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.inference.boundary import Boundary, Edges
from anyreg.inference.guard import (
    Sides,
    is_settled,
    normal_square,
    presumed_tail,
    spread_of,
    student_factor,
    unshown_tail,
)
from anyreg.inference.numerics import or_one

# Information's growth is measured from this share of the rows: long enough to average out noise.
GROWTH_FROM = 0.7
# An arm's first row may come this late by chance, which should not show in a result.
SHORT_WAIT = 100


class Measure(NamedTuple):
    """An effect at each look, before the guard. The covariances are of effect and baseline.

    `sides` has the control first, and no variance at a look that has shown no noise.
    `denominator_error` is the squared relative error of a ratio's denominator.
    """

    effect: Floats
    baseline: Floats
    var_effect: Floats
    var_baseline: Floats
    covariance: Floats
    denominator_error: Floats
    information: Floats
    sides: Sides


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
    freedom: Floats
    estimate: Floats
    baseline: Floats
    var_effect: Floats
    var_baseline: Floats
    covariance: Floats
    denominator_error: Floats

    @classmethod
    def of(cls, measure: Measure, n: Integers, boundary: Boundary, planned: bool) -> "Effects":
        """`n` counts the rows at each look, and `measure` may run through those several times.

        A `planned` last row needs the information's growth.
        """
        sides, rows, freedom = measure.sides, measure.sides.rows, measure.sides.freedom
        squares, fourths = sides.squares.sum(axis=1), sides.fourths.sum(axis=1)
        noisy = sides.row_variance > 0
        spreads = (noisy * spread_of(squares, fourths)).reshape(-1, len(n))
        best_spread = np.maximum.accumulate(spreads, axis=1).ravel()
        noisy_rows = np.where(noisy, rows, np.inf).reshape(spreads.shape)
        noisy_since = np.minimum.accumulate(noisy_rows, axis=1).ravel()
        usable = is_settled(rows, squares, fourths, noisy, best_spread, noisy_since)
        usable &= np.isfinite(student_factor(1.0, freedom))
        least = unshown_tail(rows, 1.0) if sides.counts.shape[1] == 1 else presumed_tail(rows)
        factor = np.where(usable, sides.factor(least), 1.0)
        unseen = (factor - 1) * np.maximum(
            measure.var_effect, np.vecdot(sides.scale, sides.variance)
        )
        in_control = unseen * sides.reach[:, 0] / or_one(sides.reach.sum(axis=1))
        return cls(
            boundary=boundary,
            clock=boundary.clock(_timing(n, measure, planned)),
            usable=usable,
            freedom=np.where(usable, freedom, 2.0),
            estimate=measure.effect,
            baseline=measure.baseline,
            var_effect=or_one(measure.var_effect + unseen),
            var_baseline=measure.var_baseline + in_control,
            covariance=measure.covariance - in_control,
            denominator_error=factor * measure.denominator_error,
        )

    def at(self, looks: Integers) -> "Effects":
        boundary, *arrays = vars(self).values()
        return Effects(boundary, *(array[looks] for array in arrays))

    @property
    def lift(self) -> Floats:
        """The effect over the size of the control's mean, so that it keeps the effect's sign."""
        return self.estimate / np.where(self.baseline != 0, np.abs(self.baseline), np.nan)

    @np.errstate(over="ignore")
    def ends(self, surprise: Floats | float) -> tuple[Floats, Floats]:
        square, bounded = self._square(surprise)
        half = np.sqrt(square * self.var_effect)
        return _or_unbounded(bounded, self.estimate, half)

    @np.errstate(over="ignore", invalid="ignore")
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
        surprise = self.boundary.surprise(normal_square(square, self.freedom), self.clock)
        return np.where(self.usable, surprise, 0.0)

    def _square(self, surprise: Floats | float) -> tuple[Floats, Flags]:
        """Student's t², widened as in Fieller's method until a ratio's denominator could be 0."""
        square = self.boundary.square(surprise, self.clock)
        square = square * student_factor(square, self.freedom)
        margin = 1 - square * self.denominator_error
        return square / or_one(margin) ** 2, self.usable & (margin > 0)


def _or_unbounded(bounded: Flags, centre: Floats, half: Floats) -> tuple[Floats, Floats]:
    return np.where(bounded, centre - half, -np.inf), np.where(bounded, centre + half, np.inf)


def _timing(n: Integers, measure: Measure, planned: bool) -> Timing:
    """A comparison's clock starts when both arms have begun."""
    information = measure.information.reshape(-1, len(n))
    begun = (measure.sides.counts > 0).all(axis=1).reshape(information.shape)
    waited = np.maximum.accumulate(np.where(begun | (n <= SHORT_WAIT), 0, n), axis=1)
    rows = np.maximum(n - waited, 1.0)
    if planned:
        earlier = np.searchsorted(n, waited + GROWTH_FROM * rows, "right").clip(1) - 1
        gained, passed = (
            np.log(or_one(own) / or_one(np.take_along_axis(own, earlier, axis=1)))
            for own in (information, rows)
        )
        rows = rows * np.maximum(gained / or_one(passed), 1.0)
    return Timing(np.tile(n, len(rows)), waited.ravel(), rows.ravel())
