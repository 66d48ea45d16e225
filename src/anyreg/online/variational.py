"""A certified upper bound on EWA's log loss under a Gaussian prior π.

For every distribution q, −log ∫exp(−L) dπ ≤ E_q L + KL(q‖π). We search over Gaussian q, and every
q tried gives a valid bound. Each rule of the search is unchanged by a linear change of coordinates.
"""

import math
from dataclasses import dataclass

import numpy as np

from anyreg.arrays import Floats
from anyreg.online.factors import log_det, stacked
from anyreg.online.glm_loss import GlmLoss
from anyreg.online.newton import penalised_fit

# The search ends at a gain that no interval can show, or after so many steps or halvings of one.
# Ending early only loosens the bound.
LEAST_GAIN, MOST_STEPS, MOST_HALVINGS = 1e-3, 200, 40
# A loss this small says that the search is over, whichever way rounding went.
ROUNDING_LOSS = 1e-6


@dataclass(frozen=True)
class Approximation:
    """q = N(mean, (rootᵀroot)⁻¹), with a bound on E_q L and its rows' slopes and curvatures."""

    mean: Floats
    root: Floats
    inverse: Floats
    loss: float
    slope: Floats
    curvature: Floats


@np.errstate(all="ignore")
def log_loss_bound(
    total: GlmLoss, mean: Floats, root: Floats, start: Approximation | None = None
) -> tuple[float, Approximation]:
    """F ≥ −log ∫exp(−L) dπ for π = N(mean, (rootᵀroot)⁻¹) and a triangular root, and its q."""

    def bound(q: Approximation) -> float:
        spread = np.square(root @ q.inverse).sum() + np.square(root @ (q.mean - mean)).sum()
        value = q.loss + float(spread - len(mean) + log_det(q.root) - log_det(root)) / 2
        return math.inf if math.isnan(value) else value

    if start is None:
        fit = penalised_fit(total, mean, root)
        start = _approximation(total, mean + fit.theta + fit.step, fit.root)
        # Laplace's variance is far too large where outcomes are rare.
        for _ in range(MOST_STEPS):
            narrower = _approximation(total, start.mean, start.root * 2)
            if bound(narrower) > bound(start):
                break
            start = narrower
    q, best, share = start, bound(start), 1.0
    for _ in range(MOST_STEPS):
        target = total.root(q.curvature, root)
        gradient = (total.mass * q.slope) @ total.X + root @ (q.mean - mean) @ root
        for _ in range(MOST_HALVINGS):
            mixed = target
            if share < 1:
                mixed = stacked(math.sqrt(1 - share) * q.root, math.sqrt(share) * target)
            step = np.linalg.solve(mixed, np.linalg.solve(mixed.T, gradient))
            trial = _approximation(total, q.mean - share * step, mixed)
            gain = best - bound(trial)
            if gain > -ROUNDING_LOSS:
                break
            share /= 2
        if gain > 0:
            q, best = trial, bound(trial)
        if not gain > LEAST_GAIN * share:
            break
        share = min(1.0, 1.5 * share)
    return best, q


def _approximation(total: GlmLoss, mean: Floats, root: Floats) -> Approximation:
    inverse = np.linalg.inv(root).astype(np.float64)
    white = inverse.T @ total.X.T
    variance = np.einsum("ij,ij->j", white, white)
    loss, slope, curvature = total.family.expected(total.predictor(mean), variance, total.y)
    return Approximation(mean, root, inverse, float(total.mass @ loss), slope, curvature)
