"""The directions in which a GLM's loss never rises."""

import numpy as np

from anyreg.arrays import Floats
from anyreg.online.glm_loss import GlmLoss
from anyreg.online.newton import Descent
from anyreg.online.rank import SPAN_TOLERANCE, WEIGHTED_ROUNDING, exceeds_rounding

# A fit's gap counts as at least this, and must be this share of what separation would give it.
# Both keep rounding from hiding a separation.
LEAST_GAP, CLEAR_SHARE = 1e-8, 0.01
# What is left of a unit vector once walls have built it, and each wall's own rounding error.
BUILT, WALL_ROUNDING = 1e-14, 1e-16


class Separation:
    """Tells where {L ≤ level} is unbounded, from the unconstrained `fit` of an X of full rank.

    By Farkas's lemma cᵀθ is bounded above exactly when c is a non-negative combination of walls:
    the rows, each signed towards a side on which its loss grows without limit.
    """

    def __init__(self, total: GlmLoss, fit: Descent) -> None:
        self._walls: Floats | None = None
        # Under separation the Newton decrement is at least 1/max xᵀH⁻¹x.
        variance = np.square(total.X @ np.linalg.inv(fit.root)).sum(axis=1).max(initial=0)
        if not variance * max(fit.gap, LEAST_GAP) < CLEAR_SHARE:
            escape = total.family.escape(total.y)
            walls = np.vstack([total.X[escape <= 0], -total.X[escape >= 0]])
            sizes = np.linalg.norm(walls, axis=1)
            # A row of zeros may come out of a change of coordinates as rounding error.
            real = exceeds_rounding(sizes, WEIGHTED_ROUNDING)
            self._walls = walls[real] / sizes[real, None]

    @property
    def is_ruled_out(self) -> bool:
        return self._walls is None

    def is_unbounded(self, c: Floats) -> bool:
        """Whether cᵀθ has no upper bound, for a unit vector c (k,)."""
        if self._walls is None:
            return False
        from scipy.optimize import nnls

        # At most k walls are needed, so we bring in only those that point towards what is missing.
        used, missing, shares = np.zeros(len(self._walls), dtype=bool), c, np.zeros(0)
        while (miss := np.linalg.norm(missing)) > BUILT:
            aid = np.where(used, 0, self._walls @ missing)
            best = np.argsort(aid)[-4 * len(c) :]
            if aid[best[-1]] <= BUILT * miss:
                break
            used[best] = True
            walls = self._walls[used].T
            shares, _ = nnls(walls, c, maxiter=100 * sum(walls.shape))
            missing = c - walls @ shares
        # Opposite walls differ by rounding, out of which vast shares could build any c.
        return bool(miss + WALL_ROUNDING * shares.sum() > SPAN_TOLERANCE)
