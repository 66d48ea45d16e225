"""Sequences for designs in which no covariate depends on an earlier outcome.

The e-value is that of Lindon, Ham, Tingley and Bojinov (arXiv 2210.08589): with ν degrees of
freedom, r = g/(g+n) and the Wald statistic Q of q contrasts, e = r^(q/2) [(ν+Q)/(ν+rQ)]^((ν+q)/2).
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from scipy.special import log_ndtr, stdtr, stdtrit

from anyreg.arrays import Floats, Integers
from anyreg.inference.boundary import FlatBoundary, MixtureBoundary
from anyreg.inference.numerics import MOST_STEPS, log_sum, wald
from anyreg.regression.epochs.geometry import Geometry

# A root is settled once both its last step and its miss of the target are such small shares. The
# second matters next to t = 1, where a tiny step still changes the width.
SETTLED_STEP, SETTLED_MISS = 1e-8, 1e-6
# The best log r is searched this far below its limit, which covers horizons up to 1e12 rows.
LOG_R_RANGE = 30


@dataclass(frozen=True)
class Fixed:
    """Mixes over g, or takes the one g that is best at `horizon` rows and level `alpha`.

    `share` of every level is spent elsewhere.
    """

    horizon: int | None = None
    alpha: float = 0.05
    share: float = 0.0
    open_ended: MixtureBoundary = field(default_factory=MixtureBoundary.open_ended)

    def reach(self, looks: Geometry, surprise: float) -> tuple[Floats, Floats]:
        half = self._half_width(looks, surprise, 1)
        return half, half

    def band(self, looks: Geometry, surprise: float) -> Floats:
        return self._half_width(looks, surprise, looks.rank)

    def log_evidence(self, looks: Geometry, value: float) -> Floats:
        return self._log_e(looks, (looks.estimate - value) ** 2 / looks.inflated_variance, 1)

    def joint_log_evidence(self, look: Geometry, covariance: Floats, priors: Floats) -> float:
        statistic = wald(look.estimate, look.inflated_variance, covariance)
        weakest = look[[np.argmin(look.freedom)]]
        return float(self._log_e(weakest, statistic, len(covariance))[0])

    def _mixture(self, looks: Geometry) -> tuple[Floats, Floats]:
        """r and the log share, for each g and look."""
        if self.horizon is None:
            mixture = self.open_ended
            priors = mixture.priors[:, None]
            return priors / (priors + looks.units), np.log(
                mixture.shares[:, None] * (1 - self.share)
            )
        ranks, which = np.unique(looks.rank, return_inverse=True)
        best = [_best_prior(self.horizon, int(rank), self.alpha) for rank in ranks]
        priors = np.array(best)[None, which]
        return priors / (priors + looks.n), np.log([[1 - self.share]])

    def _log_e(self, looks: Geometry, statistic: Floats, q: int) -> Floats:
        (r, shares), freedom = self._mixture(looks), _freedom(looks, q)
        ratio = statistic / looks.freedom
        logs = (
            shares + q / 2 * np.log(r) + (freedom + q) / 2 * (np.log1p(ratio) - np.log1p(r * ratio))
        )
        return np.where(freedom > 0, log_sum(logs)[0], 0.0)

    def _half_width(self, looks: Geometry, surprise: float, q: Integers | int) -> Floats:
        # In t = Q/(ν+Q) each log is convex, and t = 1 is an infinite interval.
        (r, shares), freedom = self._mixture(looks), _freedom(looks, q)
        base, power = shares + q / 2 * np.log(r), (freedom + q) / 2
        alone = -np.expm1((base - surprise) / power) / (1 - r)
        t = _mixture_root(
            lambda t: (base - power * np.log1p(t * (r - 1)), power * (1 - r) / (1 + t * (r - 1))),
            np.minimum(alone.min(axis=0), 1.0),
            surprise,
        )
        odds = np.divide(t, 1 - t, out=np.full_like(t, np.inf), where=(t < 1) & (freedom > 0))
        return np.sqrt(looks.freedom * odds * looks.inflated_variance)


@dataclass(frozen=True)
class FixedToLastRow(Fixed):
    """The flat boundary with Student's tails. Bands and joint tests stay open-ended."""

    last_row: int = 1

    def reach(self, looks: Geometry, surprise: float) -> tuple[Floats, Floats]:
        half = -stdtrit(looks.freedom, np.exp(-surprise) * (1 - self.share) / 4) * self._scale(
            looks
        )
        return half, half

    def log_evidence(self, looks: Geometry, value: float) -> Floats:
        t = np.abs(looks.estimate - value) / self._scale(looks)
        evidence: Floats = -log_student_tail(looks.freedom, t) - np.log(4 / (1 - self.share))
        return evidence

    def _scale(self, looks: Geometry) -> Floats:
        return np.sqrt(looks.inflated_variance * FlatBoundary(self.last_row).clock(looks))


def _mixture_root(
    parts: Callable[[Floats], tuple[Floats, Floats]], start: Floats, target: float
) -> Floats:
    """Where a mixture's log reaches `target`, by Newton's method from a `start` above it.

    `parts` gives the components' logs and slopes. They are convex, so the steps only descend.
    """
    point = start
    for _ in range(MOST_STEPS):
        logs, slopes = parts(point)
        reached, shares = log_sum(logs)
        step = np.maximum(reached - target, 0.0) / (shares * slopes).sum(axis=0)
        point = point - step
        close = reached - target < SETTLED_MISS * (1 + np.abs(reached))
        if np.all((step <= SETTLED_STEP * point) & close):
            break
    return point


def log_student_tail(freedom: Floats, t: Floats) -> Floats:
    """The normal's where Student's underflows, since the p-value is then at its floor anyway."""
    tail = stdtr(freedom, -t)
    logs: Floats = np.log(tail, out=log_ndtr(-t), where=tail > 0)
    return logs


def _freedom(looks: Geometry, q: Integers | int) -> Floats:
    """A covariance from clusters loses a degree for each contrast, as Hotelling's does."""
    freedom: Floats = np.minimum(looks.freedom, looks.units - q)
    return freedom


@lru_cache
def _best_prior(horizon: int, rank: int, alpha: float) -> float:
    """The g whose interval is narrowest at `horizon` rows."""
    from scipy.optimize import minimize_scalar

    freedom = max(horizon - rank, 1)

    def t(log_r: float) -> float:
        return float(np.expm1((log_r + 2 * np.log(alpha)) / (freedom + 1)) / np.expm1(log_r))

    # Above this r the interval is infinite.
    limit = 2 * np.log(alpha) / freedom
    log_r = minimize_scalar(t, bounds=(limit - LOG_R_RANGE, limit), options={"xatol": 1e-9}).x
    return float(horizon / np.expm1(-log_r))
