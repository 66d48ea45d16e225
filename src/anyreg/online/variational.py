"""A certified upper bound on EWA's log loss under a prior π.

For every distribution q, −log ∫exp(−L) dπ ≤ E_q L + KL(q‖π). We search over Gaussian q, and every
q tried gives a valid bound. Each rule of the search is unchanged by a linear change of coordinates.
"""

import math
from collections.abc import Callable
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
class Divergence:
    """KL(q‖π) or more, its gradient (k,) in q's mean, and a root (k, k) of π's curvature near q."""

    value: float
    gradient: Floats
    root: Floats


@dataclass(frozen=True)
class Approximation:
    """q = N(mean, (rootᵀroot)⁻¹), with a bound on E_q L and its rows' slopes and curvatures."""

    mean: Floats
    root: Floats
    inverse: Floats
    loss: float
    slope: Floats
    curvature: Floats

    def bound(self, divergence: Divergence) -> float:
        value = self.loss + divergence.value
        return math.inf if math.isnan(value) else value


Penalty = Callable[[Approximation], Divergence]


@np.errstate(all="ignore")
def log_loss_bound(
    total: GlmLoss, mean: Floats, root: Floats, start: Approximation | None = None
) -> tuple[float, Approximation]:
    """F ≥ −log ∫exp(−L) dπ for π = N(mean, (rootᵀroot)⁻¹) and a triangular root, and its q."""

    def penalty(q: Approximation) -> Divergence:
        strain = root @ (q.mean - mean)
        spread = np.square(root @ q.inverse).sum() + np.square(strain).sum()
        value = float(spread - len(mean) + log_det(q.root) - log_det(root)) / 2
        return Divergence(value, strain @ root, root)

    return tightened(total, penalty, start or laplace(total, penalty, mean, root))


def laplace(total: GlmLoss, penalty: Penalty, mean: Floats, root: Floats) -> Approximation:
    """A q to start from: Laplace's approximation under the prior N(mean, (rootᵀroot)⁻¹)."""
    fit = penalised_fit(total, mean, root)
    q = approximation(total, mean + fit.theta + fit.step, fit.root)
    best = q.bound(penalty(q))
    # Laplace's variance is far too large where outcomes are rare.
    for _ in range(MOST_STEPS):
        narrower = approximation(total, q.mean, q.root * 2)
        if (bound := narrower.bound(penalty(narrower))) > best:
            break
        q, best = narrower, bound
    return q


def tightened(total: GlmLoss, penalty: Penalty, q: Approximation) -> tuple[float, Approximation]:
    """The least bound that natural-gradient steps reach from q, and the q that gives it."""
    divergence, share = penalty(q), 1.0
    for _ in range(MOST_STEPS):
        target = total.root(q.curvature, divergence.root)
        gradient = (total.mass * q.slope) @ total.X + divergence.gradient
        for _ in range(MOST_HALVINGS):
            mixed = target
            if share < 1:
                mixed = stacked(math.sqrt(1 - share) * q.root, math.sqrt(share) * target)
            step = np.linalg.solve(mixed, np.linalg.solve(mixed.T, gradient))
            trial = approximation(total, q.mean - share * step, mixed)
            trial_divergence = penalty(trial)
            gain = q.bound(divergence) - trial.bound(trial_divergence)
            if gain > -ROUNDING_LOSS:
                break
            share /= 2
        if gain > 0:
            q, divergence = trial, trial_divergence
        if not gain > LEAST_GAIN * share:
            break
        share = min(1.0, 1.5 * share)
    return q.bound(divergence), q


def approximation(total: GlmLoss, mean: Floats, root: Floats) -> Approximation:
    inverse = np.linalg.inv(root).astype(np.float64)
    white = inverse.T @ total.X.T
    variance = np.einsum("ij,ij->j", white, white)
    loss, slope, curvature = total.family.expected(total.predictor(mean), variance, total.y)
    return Approximation(mean, root, inverse, float(total.mass @ loss), slope, curvature)
