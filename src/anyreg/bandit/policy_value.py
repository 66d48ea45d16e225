"""Another policy's mean reward, from running sums of rewards r and importance weights w."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.inference.boundary import Boundary
from anyreg.inference.effects import Effects, Measure
from anyreg.inference.guard import Sides, kurtosis_of
from anyreg.inference.moments import Moments
from anyreg.inference.numerics import or_one
from anyreg.inference.schedule import next_scheduled_end
from anyreg.online.bernstein import psi

# The best bet is about mean/sd · √(2·surprise/n), so these serve up to n·sd²/mean² = 1e10.
BETS = 0.8 * 0.5 ** np.arange(16)[:, None]
# A mean weight this near 1 may come from propensities that were rounded.
ROUNDING = 1e-3


@dataclass(frozen=True)
class RewardSums:
    """The rewards' moments at each scheduled look, and then at the last row.

    With r scaled to [0, 1] by declared bounds, a row's gain is w·r and its loss w·(1 − r).
    `stakes` (4, looks) sums the gains, their squares, the losses and their squares.
    """

    every: int | None = None
    bounds: tuple[float, float] | None = None
    due: int = 1
    moments: Moments = field(default_factory=lambda: Moments.zeros(np.zeros((1, 2)), 1))
    stakes: Floats = field(default_factory=lambda: np.zeros((4, 1)))

    @property
    def n(self) -> int:
        return int(self.moments.count[-1])

    def add(self, w: Floats, r: Floats) -> tuple["RewardSums", Integers]:
        """The sums after these rows, and the places among them of the new looks."""
        start, due, places = self.n, self.due if self.n else self.every or 1, []
        while due <= start + len(r):
            places.append(due - start - 1)
            due = due + self.every if self.every else next_scheduled_end(due)
        ends = np.array([*places, len(r) - 1])
        origin = float(self.moments.origin[-1, 1] if start else r[0])
        added = self.moments[np.full(len(ends), -1)] + Moments.running(r, w, origin, ends)
        stakes = np.tile(self.stakes[:, -1:], len(ends))
        if self.bounds:
            low, high = self.bounds
            gain, loss = w * (r - low) / (high - low), w * (high - r) / (high - low)
            stakes += [np.cumsum(term)[ends] for term in (gain, gain**2, loss, loss**2)]
        moments = Moments.join([self.moments[:-1], added])
        stakes = np.hstack([self.stakes[:, :-1], stakes])
        return RewardSums(self.every, self.bounds, due, moments, stakes), ends


class Values(NamedTuple):
    """At each look. `mismatch` is −1 or 1 where the mean weight is clearly below or above 1."""

    estimate: Floats
    lower: Floats
    upper: Floats
    mean_weight: Floats
    mismatch: Floats


def values(sums: RewardSums, boundary: Boundary, surprise: float) -> Values:
    """Σwr/Σw and its interval: exact if the rewards have bounds, and otherwise asymptotic."""
    moments, rows = sums.moments, sums.moments.count.astype(np.float64)
    (total, weighted), squares = moments.products[:, 0, 0].T, moments.products[:, 1, 0, 0]
    n = or_one(rows)
    estimate = np.where(total > 0, moments.origin[:, 1] + weighted / or_one(total), np.nan)
    mean_weight, square = total / n, boundary.square(surprise, n)
    weight_error = np.maximum(squares / n - mean_weight**2, 0.0) / n
    # One large weight can explain an excess, but never a shortfall.
    jump = np.where(mean_weight > 1, square * squares / or_one(total) / n, 0.0)
    slack = np.sqrt(square * weight_error) + jump + ROUNDING
    mismatch = np.sign(mean_weight - 1) * (np.abs(mean_weight - 1) > slack) * (rows > 0)
    if sums.bounds:
        (low, high), each = sums.bounds, surprise + np.log(2)
        gain, loss = (
            least_mean(rows, stakes, second, each)
            for stakes, second in sums.stakes.reshape(2, 2, -1)
        )
        lower = np.fmin(low + (high - low) * gain, estimate)
        upper = np.fmax(high - (high - low) * loss, estimate)
        lower, upper = np.clip([lower, upper], low, high)
    else:
        measure = _measure(moments, estimate, weight_error, (mismatch == 0) & (squares > 0))
        lower, upper = Effects.of(measure, moments.count, boundary, False).ends(surprise)
    return Values(estimate, lower, upper, mean_weight, mismatch)


def least_mean(n: Floats, total: Floats, squares: Floats, surprise: float) -> Floats:
    """A lower bound at every n for any μ ≥ E[x | past], where x ≥ 0. Exact.

    With ξ = x/μ − 1 ≥ −1, the wealth Π(1 + λξ) is a supermartingale that falls as μ rises. By Fan's
    inequality its log is at least λΣξ − ψΣξ², for ψ = −log(1 − λ) − λ. The bets λ share the level,
    and each rules out every μ up to the larger root of a quadratic.
    """
    cost = psi(BETS)
    a = (BETS + cost) * n + surprise + np.log(len(BETS))
    b = (BETS / 2 + cost) * total
    discriminant = b**2 - a * cost * squares
    roots = np.where(discriminant > 0, b + np.sqrt(np.abs(discriminant)), 0.0) / a
    least: Floats = roots.max(axis=0)
    return least


def _measure(moments: Moments, estimate: Floats, weight_error: Floats, trusted: Flags) -> Measure:
    """A ratio of means, with one side for the guard."""
    (total, weighted), second = moments.products[:, 0, 0].T, moments.products[:, 1]
    n, total, squares = or_one(1.0 * moments.count), or_one(total), or_one(second[:, 0, 0])
    mean, central = weighted / total, moments.central()[..., 0]
    variance = trusted * central[0] / n
    scatter = np.maximum(second[:, 1, 1] - 2 * mean * second[:, 0, 1] + mean**2 * squares, 0.0)
    # Weight that has not shown yet counts as one more row. Its residual is of ordinary size, and
    # large for the part that chance hardly explains.
    shortfall = np.maximum(1 - total / n, 0.0)
    unexplained = np.maximum(shortfall - 2 * weight_error**0.5, 0.0)
    unshown = shortfall**2 + unexplained**2 * kurtosis_of(n, central[0], central[2])
    side = n, variance, squares / total**2, moments.fourth / squares / total**2, *central
    return Measure(
        effect=estimate,
        baseline=0 * n,
        var_effect=scatter / total**2 + unshown * variance,
        var_baseline=0 * n,
        covariance=0 * n,
        denominator_error=weight_error * (n / total) ** 2,
        information=trusted * n,
        sides=Sides(*np.array(side)[..., None]),
    )
