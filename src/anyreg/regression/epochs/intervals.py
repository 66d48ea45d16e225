"""The interval for any design, a slab cut by ellipsoids, and the evidence that inverts it."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.special import ndtri_exp

from anyreg.arrays import Floats, Integers
from anyreg.inference.bets import BettingBoundary
from anyreg.inference.boundary import Boundary
from anyreg.inference.numerics import (
    TINY,
    crossing,
    each,
    jitable,
    log_mean,
    lowest,
    or_one,
    pick,
    wald,
)
from anyreg.online.theorem import log_martingale, threshold
from anyreg.regression.epochs.geometry import PRIOR_SCALES, Geometry
from anyreg.regression.epochs.variances import Noise

# The slab's part of α. The rest pays for the ellipsoids, which guard against hostile designs.
SLAB_SHARE = 0.95
# Stands for an infinite variance where the arithmetic needs a number.
BOUNDLESS = 1e20
# Keeps the root of the evidence inside its bracket, which must pass a single look's z².
BRACKET_MARGIN = 5


class ConfidenceSequence(Protocol):
    """A confidence sequence, for looks that are usable. A *surprise* is log(1/α)."""

    def reach(self, looks: Geometry, surprise: float) -> tuple[Floats, Floats]:
        """How far the interval extends below and above the estimate."""

    def band(self, looks: Geometry, surprise: float) -> Floats:
        """A half-width that holds for every contrast at once."""

    def log_evidence(self, looks: Geometry, value: float) -> Floats:
        """The largest surprise whose interval leaves `value` out."""

    def joint_log_evidence(self, look: Geometry, covariance: Floats, priors: Floats) -> float:
        """Evidence that the contrasts of one look are not all zero."""


def slab_cost(noise: Noise) -> float:
    """How much the slab's surprise exceeds the interval's."""
    return -float(np.log(SLAB_SHARE * (1 - noise.share)))


@dataclass(frozen=True)
class Adaptive:
    """Theorem 1 in one dimension and in all, intersected. Assumes nothing about the design.

    Each end lies at least as far from the estimate as z² = a single look's + `least_excess`. That
    keeps the last look right when the rows were sorted, which moves the slab off the estimate.
    """

    boundary: Boundary | BettingBoundary
    noise: Noise
    least_excess: float = 0.0

    def reach(self, looks: Geometry, surprise: float) -> tuple[Floats, Floats]:
        square = self.boundary.square(surprise + slab_cost(self.noise), self.boundary.clock(looks))
        return self._reach(looks, square, surprise, -1.0), self._reach(looks, square, surprise, 1.0)

    def band(self, looks: Geometry, surprise: float) -> Floats:
        allowance = self.noise.allowance(looks.freedom, surprise)
        radius = radius_of(looks.penalty, surprise + self.ellipsoid_cost(1.0), looks.inflation)
        half: Floats = np.sqrt(allowance) * (radius * np.sqrt(looks.cc)).min(axis=0)
        return half + np.abs(looks.centre)

    def log_evidence(self, looks: Geometry, value: float) -> Floats:
        """At most the log of the larger weighted martingale at any θ of the null: an e-process."""
        clock, gap, cost = self.boundary.clock(looks), value - looks.estimate, slab_cost(self.noise)
        side, gap2 = np.where(gap < 0, -1.0, 1.0), gap**2

        def surplus(square: Floats, index: Integers) -> Floats:
            surprise = self.boundary.surprise(square, clock[index]) - cost
            own = looks if len(index) == len(gap) else looks[index]
            reach = self._reach(own, square, surprise, side[index])
            return np.minimum(reach**2 - gap2[index], 4 * gap2[index])

        # At this surprise the fixed-sample interval alone holds the value.
        most = self.boundary.square(gap2 / looks.variance + BRACKET_MARGIN, clock)
        return self.boundary.surprise(crossing(surplus, most), clock) - cost

    def joint_log_evidence(self, look: Geometry, covariance: Floats, priors: Floats) -> float:
        """A mean of e-values: the contrasts' own find a few large effects, the ellipsoids' many
        small ones."""
        estimates = look.estimate + look.centre
        statistic = wald(estimates, look.cc * look.inflation, covariance + priors)
        penalty, kept = look.penalty[:, 0], np.log1p(-self.noise.share)
        least = log_mean(log_martingale(0 * statistic, penalty)) + kept

        def surplus(rise: Floats, _: Integers) -> Floats:
            allowance = self.noise.allowance(look.freedom.min(keepdims=True), least + rise)
            reached = log_mean(log_martingale(statistic / allowance, penalty)) + kept
            return np.asarray(least + rise - reached)

        # The allowance is above 1/100 at every surprise that is searched.
        jointly = least + crossing(surplus, 100 * statistic.max(keepdims=True))[0]
        return log_mean(np.array([log_mean(self.log_evidence(look, 0.0)), jointly]))

    def ellipsoid_cost(self, share: float) -> float:
        """How much each ellipsoid's surprise exceeds the interval's, when they get this share."""
        return float(np.log(len(PRIOR_SCALES) / (share * (1 - self.noise.share))))

    def least_square(self, surprise: Floats | float) -> Floats:
        square: Floats = ndtri_exp(-np.maximum(surprise, 0.0) - np.log(2)) ** 2 + self.least_excess
        return square

    def _reach(
        self, looks: Geometry, square: Floats, surprise: Floats | float, side: Floats | float
    ) -> Floats:
        """How far the interval extends from the estimate, upward (`side` 1) or downward (−1)."""
        freedom = np.array([looks.freedom, looks.slab_freedom])
        allowance, for_slab = np.minimum(self.noise.allowance(freedom, surprise), BOUNDLESS)
        reach = reach_of(
            (looks.cc, looks.cp, looks.pp, looks.penalty),
            (looks.along, looks.middle, for_slab * looks.slab_variance),
            (square, surprise + self.ellipsoid_cost(1 - SLAB_SHARE), self.least_square(surprise)),
            looks.variance, allowance * looks.inflation, looks.centre, side,
        )  # fmt: skip
        return np.where(allowance < BOUNDLESS, reach, np.inf)


@jitable
def reach_of(
    ellipsoids: tuple[Any, Any, Any, Any], slab: tuple[Any, Any, Any], levels: tuple[Any, Any, Any],
    variance: Any, inflation: Any, centre: Any, side: Any,
) -> Any:  # fmt: skip
    """One end's distance from the estimate: the slab's tightest cut, widened to the least z².

    `levels` holds the slab's z², each ellipsoid's surprise and that least z². The rest is named as
    in `Geometry`.
    """
    cc, cp, pp, penalty = ellipsoids
    along, middle, slab_variance = slab
    square, surprise, least_square = levels
    half_slab, tightest = np.sqrt(np.maximum(square, TINY) * slab_variance), np.inf
    for at in each(len(PRIOR_SCALES)):
        radius = radius_of(penalty[at], surprise, inflation)
        reach = cut(along, cc[at], cp[at], pp[at], middle, half_slab, radius, side)
        tightest = np.minimum(tightest, lowest(reach))
    return np.maximum(side * centre + tightest, np.sqrt(least_square * variance))


@jitable
def radius_of(penalty: Any, surprise: Any, inflation: Any) -> Any:
    """An ellipsoid's radius, by Theorem 1."""
    return np.sqrt(np.maximum(threshold(penalty, surprise), 0.0) * inflation)


@jitable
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
