"""Regret bounds, mixture supermartingales and confidence sets, for rows X (n, d) and y (n,).

>>> from anyreg.online import GaussianPrior
>>> prior, X, y = GaussianPrior([0], 1), [[1], [1], [1]], [2, 2, 4]
>>> round(information_gain(prior, X, y), 4), round(regret_bound(prior, X, y, [2]), 4)
(0.6931, 2.6931)
>>> round(log_loss_mixture(prior, X, y, [0]), 4), round(log_score_mixture(1, X, y), 4)
(7.3069, 7.3069)
>>> [round(end, 2) for end in regularised_set(prior, X, y, 0.05).interval([1])]
[0.61, 4.73]
>>> [round(end, 2) for end in self_normalised_ellipsoid(1, X, y, 0.05).interval([1])]
[0.86, 4.48]
>>> [round(end, 2) for end in ridge_ellipsoid(X, y, 0.05, norm_bound=3).interval([1])]
[-0.86, 4.86]
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from anyreg.arrays import Floats
from anyreg.online import checks, theorem
from anyreg.online.distributions import Distribution, checked
from anyreg.online.ellipsoid import Ellipsoid
from anyreg.online.factors import log_det, stacked
from anyreg.online.losses import ConfidenceSet, Loss, TotalLoss
from anyreg.online.priors import Prior, as_prior
from anyreg.online.process import SelfNormalisedProcess
from anyreg.online.squared import SQUARED


def bregman_divergence(
    f: Callable[[Floats], ArrayLike],
    gradient: Callable[[Floats], ArrayLike],
    theta: ArrayLike,
    reference: ArrayLike,
) -> float:
    """f(θ) − f(θ′) − (θ − θ′)ᵀ∇f(θ′), where θ′ is `reference` and both are (d,).

    >>> bregman_divergence(lambda t: t @ t, lambda t: 2 * t, [3, 1], [1, 1])
    4.0
    """
    theta = checks.vector(theta, "theta")
    reference = checks.vector(reference, "reference", len(theta))
    slope = checks.vector(gradient(reference), "the gradient", len(theta))
    here, there = (checks.vector(f(point), "f's value", 1)[0] for point in (theta, reference))
    return float(here - there - (theta - reference) @ slope)


def information_gain(prior: Prior, X: ArrayLike, y: ArrayLike, *, loss: Loss = SQUARED) -> float:
    """γ = log ∫exp(−ρ) − log ∫exp(−B(θ, θ̂)), where B is the Bregman divergence of Σℓ + ρ.

    That is EWA's log loss less min(Σℓ + ρ). For a `SeparablePrior` the result is an upper bound.
    """
    total = _total(as_prior(prior, "The information gain"), X, y, loss)
    return prior.fit(total).information_gain


def regret_bound(
    prior: Prior, X: ArrayLike, y: ArrayLike, theta: ArrayLike, *, loss: Loss = SQUARED
) -> float:
    """Proposition 3: EWA's regret against θ (d,) is at most ρ(θ) + γ.

    For a `SeparablePrior` that is not convex, it is the smaller F − Σℓ(θ), with F ≥ the log loss.
    """
    total = _total(as_prior(prior, "The regret bound"), X, y, loss)
    return prior.regret_bound(total, checks.vector(theta, "theta", prior.n_features))


def regularised_set(
    prior: Prior, X: ArrayLike, y: ArrayLike, delta: float, *, loss: Loss = SQUARED
) -> ConfidenceSet:
    """Corollary 4: {θ: Σℓ(θ) ≤ min(Σℓ + ρ) + γ + log(1/δ)}. It is also EWA's set in Theorem 2."""
    total = _total(as_prior(prior, "Corollary 4"), X, y, loss)
    return total.sublevel_set(prior.log_loss(total) + checks.surprise(delta))


def log_loss_mixture(
    prior: Distribution, X: ArrayLike, y: ArrayLike, theta: ArrayLike, *, loss: Loss = SQUARED
) -> float:
    """log ∫exp(Σℓ(θ) − Σℓ(t)) dQ₁(t), the log of a supermartingale if θ (d,) is the truth."""
    total = _total(checked(prior), X, y, loss)
    return float(total(checks.vector(theta, "theta", prior.n_features))) - prior.log_loss(total)


def log_score_mixture(U: ArrayLike, X: ArrayLike, noise: ArrayLike) -> float:
    """log ∫exp(λᵀS − ½ λᵀVλ) dN(λ; 0, U⁻¹), with S = Xᵀnoise and V = XᵀX."""
    return SelfNormalisedProcess(U).update(X, noise).log_martingale


def self_normalised_ellipsoid(
    U: ArrayLike, X: ArrayLike, y: ArrayLike, delta: float, *, sigma: float = 1.0
) -> Ellipsoid:
    """The θ whose residuals (y − Xθ)/σ satisfy Theorem 1. It needs no bound on ‖θ*‖."""
    X, y = checks.rows(X, y, None)
    root = checks.matrix_root(U, "U", X.shape[1])
    factor, radius = _regularised(root, X, y, delta, sigma)
    # With RᵀR = V + U, the statistic is ‖R⁻ᵀXᵀ(y − Xθ)‖²/σ².
    white = np.linalg.solve(factor[:, :-1].T, X.T)
    return Ellipsoid(white @ X, factor[:, -1], radius**2)


def ridge_ellipsoid(
    X: ArrayLike,
    y: ArrayLike,
    delta: float,
    *,
    norm_bound: float,
    ridge: float = 1.0,
    sigma: float = 1.0,
) -> Ellipsoid:
    """The set of Abbasi-Yadkori, Pál and Szepesvári (2011), valid if ‖θ*‖ ≤ B, the `norm_bound`.

    Around ridge regression θ̂ with penalty λ, in the norm of V + λI,
    ‖θ − θ̂‖ ≤ σ √(log det(I + V/λ) + 2 log(1/δ)) + √λ B.
    """
    X, y = checks.rows(X, y, None)
    root = math.sqrt(checks.positive(ridge, "ridge"))
    factor, radius = _regularised(root * np.eye(X.shape[1]), X, y, delta, sigma)
    bias = root * checks.positive(norm_bound, "norm_bound")
    return Ellipsoid(factor[:, :-1], factor[:, -1], (radius + bias) ** 2)


def _total(prior: Prior | Distribution, X: ArrayLike, y: ArrayLike, loss: Loss) -> TotalLoss:
    return loss.total(*checks.rows(X, y, prior.n_features))


def _regularised(
    root: Floats, X: Floats, y: Floats, delta: float, sigma: float
) -> tuple[Floats, float]:
    """[R z] with RᵀR = V + U and Rᵀz = Xᵀy, and σ times the root of Theorem 1's threshold."""
    factor = stacked(np.column_stack([X, y]), np.column_stack([root, np.zeros(len(root))]))[:-1]
    penalty = np.array(max(log_det(factor) - log_det(root), 0.0))
    threshold = theorem.threshold(penalty, checks.surprise(delta))
    return factor, checks.positive(sigma, "sigma") * math.sqrt(threshold)
