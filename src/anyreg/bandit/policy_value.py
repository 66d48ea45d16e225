"""Another policy's mean reward, from running sums of rewards r and importance weights w."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from anyreg.arrays import Floats, Integers
from anyreg.experiment.measuring import Effects, Measure, skew_and_kurtosis
from anyreg.inference.boundary import Boundary
from anyreg.inference.numerics import or_one
from anyreg.regression.epochs.ledger import next_scheduled_end

# The best bet is about mean/sd · √(2·surprise/n), so these serve up to n·sd²/mean² = 1e10.
BETS = 0.8 * 0.5 ** np.arange(16)[:, None]
# A mean weight this near 1 may come from propensities that were rounded.
ROUNDING = 1e-3


class Sums(NamedTuple):
    """Sums at each look, of u = r less the first reward.

    With r scaled to [0, 1] by its declared bounds, gain is w·r and loss is w·(1 − r).
    """

    n: Floats
    u: Floats
    u2: Floats
    u3: Floats
    u4: Floats
    w: Floats
    w2: Floats
    w4: Floats
    wu: Floats
    w2u: Floats
    w2u2: Floats
    gain: Floats
    gain2: Floats
    loss: Floats
    loss2: Floats


@dataclass(frozen=True)
class Tally:
    """The columns of `table` are the `Sums` at each scheduled look, and then at the last row."""

    every: int | None = None
    bounds: tuple[float, float] | None = None
    origin: float = 0.0
    due: int = 1
    table: Floats = field(default_factory=lambda: np.zeros((len(Sums._fields), 1)))

    @property
    def n(self) -> int:
        return int(self.table[0, -1])

    def add(self, w: Floats, r: Floats) -> tuple["Tally", Integers]:
        """The tally after these rows, and the places among them of its new columns."""
        start, places = self.n, []
        origin, due = (self.origin, self.due) if start else (float(r[0]), self.every or 1)
        while due <= start + len(r):
            places.append(due - start - 1)
            due = due + self.every if self.every else next_scheduled_end(due)
        places.append(len(r) - 1)
        u, gain, loss = r - origin, 0 * w, 0 * w
        if self.bounds:
            low, high = self.bounds
            gain, loss = w * (r - low) / (high - low), w * (high - r) / (high - low)
        u2, w2 = u * u, w * w
        terms = Sums(
            np.ones(len(r)), u, u2, u2 * u, u2 * u2, w, w2, w2 * w2, w * u, w2 * u, w2 * u2,
            gain, gain**2, loss, loss**2,
        )  # fmt: skip
        added = self.table[:, -1:] + np.array([np.cumsum(term)[places] for term in terms])
        table = np.hstack([self.table[:, :-1], added])
        return Tally(self.every, self.bounds, origin, due, table), np.array(places)


class Values(NamedTuple):
    """At each look. `mismatch` is −1 or 1 where the mean weight is clearly below or above 1."""

    estimate: Floats
    lower: Floats
    upper: Floats
    mean_weight: Floats
    mismatch: Floats


def values(tally: Tally, boundary: Boundary, surprise: float) -> Values:
    """Σwr/Σw and its interval: exact if the tally has bounds, and otherwise asymptotic."""
    s = Sums(*tally.table)
    n = or_one(s.n)
    estimate = np.where(s.w > 0, tally.origin + s.wu / or_one(s.w), np.nan)
    mean_weight, square = s.w / n, boundary.square(surprise, n)
    weight_error = np.maximum(s.w2 / n - mean_weight**2, 0.0) / n
    # One large weight can explain an excess, but never a shortfall.
    jump = np.where(mean_weight > 1, square * s.w2 / or_one(s.w) / n, 0.0)
    slack = np.sqrt(square * weight_error) + jump + ROUNDING
    mismatch = np.sign(mean_weight - 1) * (np.abs(mean_weight - 1) > slack) * (s.n > 0)
    if tally.bounds:
        low, high = tally.bounds
        each = surprise + np.log(2)
        lower = np.fmin(low + (high - low) * least_mean(s.n, s.gain, s.gain2, each), estimate)
        upper = np.fmax(high - (high - low) * least_mean(s.n, s.loss, s.loss2, each), estimate)
        lower, upper = np.clip([lower, upper], low, high)
    else:
        looks = zip(tally.table.T, estimate, weight_error, mismatch, strict=True)
        measures = [
            Measure() if wrong else _measure(Sums(*column), value, error)
            for column, value, error, wrong in looks
        ]
        lower, upper = Effects.of(measures, s.n.astype(np.int64), boundary, False).ends(surprise)
    return Values(estimate, lower, upper, mean_weight, mismatch)


def least_mean(n: Floats, total: Floats, squares: Floats, surprise: float) -> Floats:
    """A lower bound at every n for any μ ≥ E[x | past], where x ≥ 0. Exact.

    With ξ = x/μ − 1 ≥ −1, the wealth Π(1 + λξ) is a supermartingale that falls as μ rises. By Fan's
    inequality its log is at least λΣξ − ψΣξ², for ψ = −log(1 − λ) − λ. The bets λ share the level,
    and each rules out every μ up to the larger root of a quadratic.
    """
    psi = -np.log1p(-BETS) - BETS
    a = (BETS + psi) * n + surprise + np.log(len(BETS))
    b = (BETS / 2 + psi) * total
    discriminant = b**2 - a * psi * squares
    roots = np.where(discriminant > 0, b + np.sqrt(np.abs(discriminant)), 0.0) / a
    least: Floats = roots.max(axis=0)
    return least


def _measure(s: Sums, estimate: float, weight_error: float) -> Measure:
    """One look, as a ratio of means for the experiments' guards."""
    n, total = float(s.n), float(s.w)
    if not s.w2 > 0:
        return Measure()
    mean, variance = float(s.wu) / total, float(s.u2 / n - (s.u / n) ** 2)
    scatter = max(float(s.w2u2 - 2 * mean * s.w2u + mean**2 * s.w2), 0.0)
    skew, kurtosis = skew_and_kurtosis(
        np.array([s.u, s.u2, s.u3, s.u4]).reshape(1, 4, 1), np.array([int(n)])
    )
    # Weight that has not shown yet counts as one more row. Its residual is of ordinary size, and
    # large for the part that chance hardly explains.
    shortfall = max(1 - total / n, 0.0)
    unexplained = max(shortfall - 2 * weight_error**0.5, 0.0)
    return Measure(
        effect=estimate,
        var_effect=scatter / total**2 + (shortfall**2 + unexplained**2 * kurtosis) * variance,
        vagueness=weight_error * (n / total) ** 2,
        rows=n,
        variance=variance,
        skew=skew,
        kurtosis=kurtosis,
        share=float(s.w2) / total**2,
        reach_effect=float(s.w4 / s.w2) / total**2,
        information=n,
    )
