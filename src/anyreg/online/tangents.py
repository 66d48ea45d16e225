"""Many profiles of a GLM's loss at once, where Newton's method needs no care.

At θ, take the Newton step that leaves cᵀθ alone, with decrement λ² and the profile's slope s. If it
moves no predictor by more than 1, `newton.py`'s tangents give L(θ′) ≥ L(θ) − λ² + s·cᵀ(θ′ − θ) for
every θ′. What does not settle quickly is NaN here, and is left to the search in `profiles.py`.
"""

import numpy as np

from anyreg.arrays import Floats
from anyreg.online.glm_loss import BLOCK_CELLS, GlmLoss

# A bound is final once it is this close to the profile, in log likelihood.
SETTLED = 1e-8
# The most steps, and the most that one of them may move a predictor.
MOST_STEPS, MOST_REACH = 24, 4.0
# A Hessian of a higher condition number loses digits that the bound needs.
MOST_CONDITION = 1e7
# A contrast with a smaller variance is close to underflow.
LEAST_VARIANCE = 1e-200
# Bounds the memory of the Hessians.
HESSIAN_CELLS = 2**20


class Tangents:
    """For coordinates in which the Hessian at 0 is near the identity, and contrasts C (m, k)."""

    def __init__(self, total: GlmLoss) -> None:
        self._total = total
        self._at_origin = total.expanded(np.zeros((1, total.X.shape[1])))

    def ends(self, C: Floats, level: float) -> Floats:
        """Upper bounds on each cᵀθ over {L ≤ level}."""
        return self._in_parts(C, np.full(len(C), level), to_level=True)

    def least(self, C: Floats, values: Floats) -> Floats:
        """Lower bounds on each inf{L(θ): cᵀθ = value}."""
        return self._in_parts(C, values, to_level=False)

    def _in_parts(self, C: Floats, goals: Floats, *, to_level: bool) -> Floats:
        found, size = np.full(len(C), np.nan), max(HESSIAN_CELLS // C.shape[1] ** 2, 1)
        for start in range(0, len(C), size):
            part = slice(start, start + size)
            found[part] = self._follow(C[part], goals[part], to_level=to_level)
        return found

    @np.errstate(all="ignore")
    def _follow(self, C: Floats, goals: Floats, *, to_level: bool) -> Floats:
        found, places, theta = np.full(len(C), np.nan), np.arange(len(C)), np.zeros(C.shape)
        value, gradient, hessian = self._at_origin
        for _ in range(MOST_STEPS):
            try:
                inverse = np.linalg.inv(hessian)
            except np.linalg.LinAlgError:
                break
            aim, pull = (inverse @ C[..., None])[..., 0], (inverse @ gradient[..., None])[..., 0]
            variance, place = np.vecdot(C, aim), np.vecdot(C, theta)
            slope = np.vecdot(C, pull) / variance
            held = slope[:, None] * aim - pull
            decrement = np.vecdot(held, (hessian @ held[..., None])[..., 0])
            if to_level:
                room = np.maximum(slope**2 + (2 * (goals - value) + decrement) / variance, 0)
                move = variance * (np.sqrt(room) - slope)
                bound = np.where(slope > 0, place + (goals - value + decrement) / slope, np.nan)
            else:
                move = goals - place
                bound = value - decrement + slope * move
            step = held + (move / variance)[:, None] * aim
            reach = self._reach(step)
            done = (decrement + move**2 / variance < SETTLED) & (reach <= 1)
            condition = np.abs(hessian).max(axis=(1, 2)) * np.abs(inverse).max(axis=(1, 2))
            going = (condition < MOST_CONDITION) & np.isfinite(reach) & (variance > LEAST_VARIANCE)
            if (final := going & done).any():
                found[places[final]] = np.where(self._reach(held[final]) <= 1, bound[final], np.nan)
            if not (going := going & ~done).any():
                break
            theta = (theta + step * np.minimum(MOST_REACH / reach, 1)[:, None])[going]
            C, goals, places = C[going], goals[going], places[going]
            value, gradient, hessian = self._total.expanded(theta)
        return found

    def _reach(self, steps: Floats) -> Floats:
        """The most that each step (m, k) moves a predictor."""
        X, size = self._total.X, BLOCK_CELLS // len(steps) + 1
        blocks = (X[start : start + size] for start in range(0, len(X), size))
        return np.asarray(np.max([np.abs(steps @ block.T).max(axis=1) for block in blocks], axis=0))
