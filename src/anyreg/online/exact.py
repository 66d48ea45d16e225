"""Theorem 2's confidence sets for logistic and Poisson regression, under a prior free of units."""

import math

import numpy as np

from anyreg.arrays import Floats
from anyreg.online.factors import stacked
from anyreg.online.glm_loss import GlmLoss
from anyreg.online.profiles import Profiles
from anyreg.online.variational import log_loss_bound

__all__ = ["ExactSets", "GlmLoss"]

# τ and κ: how far the anchors' predictors stray from one another, and together from the centre.
SCALES, COMMON_SCALE = (0.25, 1.0, 4.0), 3.0


class ExactSets:
    """The sets {θ: L(θ) ≤ F + surprise}, where F, the `log_loss`, is at least −log ∫exp(−L) dπ.

    Under a correct model and any design, they ever lose θ* with probability at most exp(−surprise).
    X (n, k) must have full column rank, and `anchors` (k, k) are the rows that raised that rank, in
    order. Under π, anchors θ ~ N(centre·1, τ²I + κ²11ᵀ), with equal odds on each τ in `SCALES`.
    `centre` must not depend on the outcomes.

    >>> from anyreg.online.families import Logistic
    >>> none_in_100 = GlmLoss(Logistic(), np.ones((1, 1)), np.zeros(1), mass=np.array([100.0]))
    >>> np.round(ExactSets(none_in_100, np.ones((1, 1))).interval(np.ones(1), math.log(20)), 1)
    array([-inf, -2.9])
    """

    def __init__(self, total: GlmLoss, anchors: Floats, centre: float = 0.0) -> None:
        k = len(anchors)
        mean = np.linalg.solve(anchors, np.full(k, centre)).astype(np.float64)
        bounds, q = [], None
        for scale in SCALES:
            spread = np.linalg.cholesky(scale**2 * np.eye(k) + COMMON_SCALE**2)
            bound, q = log_loss_bound(total, mean, stacked(np.linalg.solve(spread, anchors)), q)
            bounds.append((bound, q))
        self.log_loss = math.log(len(SCALES)) - float(np.logaddexp.reduce([-F for F, _ in bounds]))
        _, best = min(bounds, key=lambda pair: pair[0])
        self._profiles = Profiles(total, best.mean, best.root)

    def interval(self, c: Floats, surprise: float) -> tuple[float, float]:
        """The range of cᵀθ over the set, for c (k,). It errs outward, and may be infinite."""
        return self._profiles.interval(np.asarray(c, np.float64), self.log_loss + surprise)

    def log_evidence(self, C: Floats, values: Floats) -> float:
        """inf{L(θ): Cθ = values} − F from below, for C (q, k) and `values` (q,).

        It is finite unless the equations contradict each other, and only loose above 1e100.
        """
        least = self._profiles.least(np.asarray(C, np.float64), np.asarray(values, np.float64))
        return float(least - self.log_loss)

    def intervals(self, C: Floats, surprise: float) -> Floats:
        """`interval` for each row of C (m, k), as (m, 2)."""
        return self._profiles.intervals(np.asarray(C, np.float64), self.log_loss + surprise)

    def log_evidences(self, C: Floats, value: Floats | float) -> Floats:
        """`log_evidence` (m,) for each row of C (m, k) alone, against one value or (m,) of them."""
        values = np.full(len(C), value, np.float64)
        return self._profiles.each_least(np.asarray(C, np.float64), values) - self.log_loss
