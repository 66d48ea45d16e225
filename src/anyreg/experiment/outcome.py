"""What a plan takes one row or unit to be like, in the control and under an effect."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from anyreg.arrays import Floats

# The bins of a pilot start this many standard deviations from its median, and grow by this factor.
NARROWEST_BIN, BIN_GROWTH = 0.1, 1.6


class Bins(NamedTuple):
    """A distribution: each bin's chance, and its rows' mean first to fourth powers (bins, 4, 2).

    The last axis has the residual, which the estimate averages, and the value whose tails the guard
    sees. Both are standardised.
    """

    chances: Floats
    powers: Floats

    @classmethod
    def of(cls, residuals: Floats, values: Floats) -> "Bins":
        """Bins widen with the distance from the median, so that a long tail keeps its shape."""
        both = [(one - one.mean()) / one.std() for one in (residuals, values)]
        away = (both[0] - np.median(both[0])) / NARROWEST_BIN
        steps = np.sign(away) * np.floor(np.log1p(np.abs(away)) / math.log(BIN_GROWTH))
        bins = (steps - steps.min()).astype(np.int64)
        sums = np.ones((bins.max() + 1, 5, 2))
        for side, one in enumerate(both):
            for order, power in enumerate(np.vander(one, 5, increasing=True).T):
                sums[:, order, side] = np.bincount(bins, power)
        sums = sums[sums[:, 0, 0] > 0]
        return cls(sums[:, 0, 0] / len(bins), sums[:, 1:] / sums[:, :1])

    @classmethod
    def of_points(cls, values: Floats, weights: Floats) -> "Bins":
        """Each of these standardised values is a bin."""
        powers = values[:, None, None] ** np.arange(1, 5)[:, None] * np.ones(2)
        return cls(weights / weights.sum(), powers)

    @property
    def shape(self) -> Floats:
        """The values' skewness and kurtosis."""
        return self.chances @ self.powers[:, 2:, 1]


# Gauss and Hermite's points have the normal's first 21 moments.
NORMAL = Bins.of_points(*np.polynomial.hermite_e.hermegauss(11))


@dataclass(frozen=True)
class Outcome:
    """One row of the control, which is normal unless it is a `rate` or has a pilot's `bins`.

    An effect changes a rate's chance of a yes. It shifts any other metric, unless that is
    `multiplied`. Covariates leave the share `unexplained` of the variance. `denominator_error` is
    the squared relative spread of a ratio's denominator, and `log_scale` is a logarithm's.
    """

    mean: float
    sd: float
    rate: bool = False
    bins: Bins = NORMAL
    multiplied: bool = False
    unexplained: float = 1.0
    denominator_error: float = 0.0
    log_scale: float | None = None

    def arm_bins(self, effect: float) -> Bins:
        if not self.rate:
            return self.bins
        chances = np.array([self.mean + effect, 1 - self.mean - effect])
        return Bins.of_points(chances[::-1] * [1, -1] / math.sqrt(chances.prod()), chances)

    def shapes(self, effect: float) -> Floats:
        """The skewness and the kurtosis (2, 2) of the control and the arm."""
        return np.transpose([self.arm_bins(0.0).shape, self.arm_bins(effect).shape])

    def spreads(self, effect: float) -> Floats:
        """The standard deviations of the control and the arm, in units of `sd`."""
        treated = self.mean + effect
        if self.rate:
            return np.array([1.0, math.sqrt(treated * (1 - treated)) / self.sd])
        return np.array([1.0, treated / self.mean if self.multiplied else 1.0])

    def residual_variances(self, effect: float, shares: Floats) -> Floats:
        """The arms share the covariates' slopes, which fit neither if one is multiplied."""
        spreads = self.spreads(effect)
        misfit = self.multiplied * (spreads - np.average(spreads, weights=shares))
        return self.unexplained * spreads**2 + (1 - self.unexplained) * misfit**2

    def effect_of(self, lift: float) -> float:
        """A logarithm's lift is that of the geometric mean."""
        return math.log1p(lift) / self.log_scale if self.log_scale else lift * abs(self.mean)

    @np.errstate(over="ignore")
    def lifts_of(self, effects: Floats) -> Floats:
        if self.log_scale:
            return np.asarray(np.expm1(effects * self.log_scale))
        return effects / (abs(self.mean) or np.nan)
