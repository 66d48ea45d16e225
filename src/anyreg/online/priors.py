"""Distributions with density ∝ exp(−ρ), for a regulariser ρ."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from anyreg.arrays import Floats
from anyreg.errors import OptionError
from anyreg.online import checks, quadrature
from anyreg.online.losses import Fit, TotalLoss

# Rounding may lift a convex function above its chord by this share.
BULGE_ROUNDING = 1e-9


class Prior(ABC):
    """Q₁ ∝ exp(−ρ)."""

    n_features: int

    @abstractmethod
    def rho(self, theta: Floats) -> Floats:
        """The regulariser's values (m,) at points (m, d)."""

    @abstractmethod
    def fit(self, total: TotalLoss) -> Fit:
        """Minimise and integrate Z = total + ρ."""

    def log_loss(self, total: TotalLoss) -> float:
        return self.fit(total).log_loss

    def regret_bound(self, total: TotalLoss, theta: Floats) -> float:
        """Proposition 3's ρ(θ) + γ, for θ (d,)."""
        return self.fit(total).information_gain + float(self.rho(theta[None])[0])


class Gaussian(Prior):
    """N(mean, precision⁻¹), so ρ(θ) = ½ (θ − mean)ᵀ precision (θ − mean). Also `GaussianPrior`.

    `mean` is (d,). `precision` is (d, d) and positive definite, or a number that multiplies I.

    >>> GaussianPrior([0, 0], 4).rho(np.array([[1.0, 0.0]]))
    array([2.])
    """

    def __init__(self, mean: ArrayLike, precision: ArrayLike) -> None:
        self._mean = checks.vector(mean, "mean")
        self.n_features = len(self._mean)
        self._root = checks.matrix_root(precision, "precision", self.n_features)

    def rho(self, theta: Floats) -> Floats:
        values: Floats = 0.5 * np.square((theta - self._mean) @ self._root.T).sum(axis=-1)
        return values

    def fit(self, total: TotalLoss) -> Fit:
        return total.gaussian_fit(self._mean, self._root)


GaussianPrior = Gaussian


class ConvexPrior(Prior):
    """The density ∝ exp(−rho), integrated numerically in up to three dimensions.

    `rho` maps points (m, d) to values (m,). It must be convex and differentiable, and exp(−rho)
    must have a finite integral. Convexity is only spot-checked.

    >>> quartic = ConvexPrior(lambda theta: (theta**4).sum(axis=-1), n_features=1)
    >>> round(quartic.log_normaliser, 8)  # log 2Γ(5/4)
    0.59487534
    """

    def __init__(self, rho: Callable[[Floats], ArrayLike], n_features: int) -> None:
        self._rho, self.n_features = rho, checks.dimension(n_features)
        if n_features > quadrature.MOST_DIMENSIONS:
            raise OptionError(
                f"Quadrature handles at most {quadrature.MOST_DIMENSIONS} dimensions, not "
                f"{n_features}. Use a SeparablePrior, a GaussianPrior or WeightedPoints."
            )
        self._check_convex()
        self._mode, least, log_mass = quadrature.integrate(self.rho, np.zeros(n_features))
        self.log_normaliser = log_mass - least

    def _check_convex(self) -> None:
        ends = np.concatenate(
            [2.0**k * quadrature.directions(self.n_features) for k in range(-9, 9)]
        )
        with np.errstate(over="ignore", invalid="ignore"):
            near, middle, far = (self.rho(share * ends) for share in (0.0, 0.5, 1.0))
            bulge = middle - (near + far) / 2 > BULGE_ROUNDING * (1 + np.abs(near) + np.abs(far))
        if bulge.any():
            raise OptionError(f"rho is not convex between 0 and {ends[bulge][0].tolist()}.")

    def rho(self, theta: Floats) -> Floats:
        values = np.asarray(self._rho(theta) if callable(self._rho) else None, dtype=np.float64)
        if values.shape != theta.shape[:-1]:
            raise OptionError(
                f"rho must be a function from points {theta.shape} to values {theta.shape[:-1]}, "
                f"but gave shape {values.shape}. Sum over axis=-1."
            )
        return values

    def fit(self, total: TotalLoss) -> Fit:
        theta, least, log_mass = quadrature.integrate(lambda t: total(t) + self.rho(t), self._mode)
        # Z's gradient is 0 at θ̂, so the Bregman divergence from θ̂ is Z − Z(θ̂).
        return Fit(theta, least, lambda: self.log_normaliser - log_mass)


def as_prior(prior: object, purpose: str) -> Prior:
    if not isinstance(prior, Prior):
        raise OptionError(f"{purpose} needs a GaussianPrior, a ConvexPrior or a SeparablePrior.")
    return prior
