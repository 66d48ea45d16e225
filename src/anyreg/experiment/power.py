"""The chance that a comparison reaches the right decision, from the moments expected of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from anyreg.arrays import Floats, Integers
from anyreg.inference.boundary import Boundary
from anyreg.inference.effects import Effects, Measure
from anyreg.inference.guard import Sides
from anyreg.inference.numerics import TINY
from anyreg.inference.schedule import scheduled_ends

# A standard normal is taken to stay within ±FAR.
FAR = 5.5
# Enough nodes for the density of a walk whose steps add a tenth to its variance.
NODES, WEIGHTS = np.polynomial.legendre.leggauss(64)
# Rounds of the fixed point between a skewed arm's estimate and its variance.
REFINEMENTS = 3
# Relative, and far finer than the approximation of power itself.
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Outcome:
    """One row of the control. An effect shifts it, or for a `rate` changes its chance of a 1.

    Covariates leave the share `unexplained` of its variance. `denominator_error` is the squared
    relative spread of a ratio's denominator.
    """

    mean: float
    sd: float
    skew: float = 0.0
    kurtosis: float = 3.0
    rate: bool = False
    unexplained: float = 1.0
    denominator_error: float = 0.0

    def moments(self, effect: float) -> Floats:
        """The second to fourth central moments (3, 2) of both arms, in units of `sd`."""
        if not self.rate:
            return np.outer([1.0, self.skew, self.kurtosis], np.ones(2))
        p = self.mean + np.array([0.0, effect])
        v = p * (1 - p)
        return np.array(
            [v / self.sd**2, v * (1 - 2 * p) / self.sd**3, v * (1 - 3 * v) / self.sd**4]
        )


def power(
    outcome: Outcome,
    effect: float,
    rows: int,
    shares: Floats,
    boundary: Boundary,
    surprise: float,
) -> tuple[float, float]:
    """The chance of the right decision at some look up to `rows`, and at that row alone.

    `shares` (2,) are the control's and the arm's. The estimate is taken to be normal.
    """
    n = np.array([*scheduled_ends(rows - 1), rows])
    # Assignment is random, and the harmonic mean of a binomial count is 1 − share below its mean.
    counts = np.maximum(np.outer(n, shares) - (1 - shares), 0.5)
    second, third, fourth = outcome.moments(effect)
    parts = outcome.unexplained * second / counts
    variance = parts.sum(axis=1)
    weights, size = parts / variance[:, None], abs(effect) / outcome.sd
    each = np.broadcast_to(outcome.unexplained * second, counts.shape)
    # Even normal rows show a squared skewness of 6/n.
    cubes = counts * np.copysign(np.sqrt(third**2 + 6 * second**3 / counts), third + TINY)
    sizes = _expected_sizes(counts)
    sides = Sides(counts, each, 1 / sizes, sizes**-2, counts * second, cubes, counts * fourth)
    denominator_error, nothing = outcome.denominator_error / counts.min(axis=1), 0.0 * n
    information = 1 / np.sum(1 / counts, axis=1)
    # A skewed arm's variance moves with its mean, so the deciding estimate is a fixed point.
    tilt = np.sign(effect) * weights * [-1, 1] * third / second**2
    needed = np.full(len(n), size)
    for _ in range(REFINEMENTS):
        seen = parts * np.maximum(
            1 + tilt * (np.nan_to_num(needed, posinf=size) - size)[:, None], 0
        )
        expected = Measure(
            nothing,
            nothing,
            seen.sum(axis=1),
            nothing,
            nothing,
            denominator_error,
            information,
            sides,
        )
        needed = Effects.of(expected, n, boundary, planned=False).ends(surprise)[1]
    # The rest of the variance's own error blurs the boundary.
    blur = (weights**2 / counts) @ (fourth / second**2 - 1 - third**2 / second**3) / 4
    spread = np.sqrt(variance + np.nan_to_num(needed, posinf=0.0) ** 2 * np.maximum(blur, 0.0))
    barrier = (needed - size) / spread
    return crossing(n, barrier), float(ndtr(-barrier[-1]))


def crossing(n: Integers, barrier: Floats) -> float:
    """The chance that a standardised Gaussian random walk is above `barrier` at some step in `n`.

    The density of the paths that have not crossed is carried from look to look by quadrature.
    """
    points, mass, before, crossed = np.zeros(1), np.ones(1), 0, 0.0
    for now, top in zip(n[barrier < FAR], barrier[barrier < FAR], strict=True):
        if top <= -FAR:
            return 1.0
        centres, step = points * math.sqrt(before / now), math.sqrt(1 - before / now)
        crossed += mass @ ndtr((centres - top) / step)
        half = (top + FAR) / 2
        points, before = half * (NODES + 1) - FAR, now
        density = np.exp(-(((points[:, None] - centres) / step) ** 2) / 2) @ mass
        mass = density * half * WEIGHTS / (step * math.sqrt(2 * math.pi))
    return min(float(crossed), 1.0)


def least(enough: Callable[[float], bool], start: float, limit: float) -> float:
    """The least positive value that is enough, to `TOLERANCE` above. NaN if `limit` is not."""
    low, high = 0.0, min(start, limit)
    while not enough(high):
        if high == limit:
            return math.nan
        low, high = high, min(2 * high, limit)
    while high - low > TOLERANCE * high:
        middle = (low + high) / 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


def _expected_sizes(counts: Floats) -> Floats:
    """Two random counts, as far apart as they are expected to be. Their gap is about normal."""
    spread = np.sqrt(counts.sum(axis=1))
    gap = np.ptp(counts, axis=1) / spread
    shortfall = np.exp(-(gap**2) / 2) / math.sqrt(2 * math.pi) - gap * ndtr(-gap)
    signs = np.where(counts[:, :1] <= counts[:, 1:], [-1, 1], [1, -1])
    return np.asarray(np.maximum(counts + signs * (spread * shortfall)[:, None], 0.5))
