"""The distributions over θ that a forecaster can commit to.

Each is normalised when it is made, and `log_loss(total)` is −log ∫exp(−total(θ)) dQ(θ), or an
upper bound on it.
"""

from collections.abc import Iterable
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from anyreg.arrays import Floats
from anyreg.errors import DataError, OptionError
from anyreg.online import checks
from anyreg.online.losses import TotalLoss
from anyreg.online.priors import ConvexPrior, Gaussian
from anyreg.online.separable import SeparablePrior


class WeightedPoints:
    """Mass `weights` (k,), equal by default, on `points` (k, d).

    >>> WeightedPoints([[0, 0], [1, 2]], [0.9, 0.1]).n_features
    2
    """

    def __init__(self, points: ArrayLike, weights: ArrayLike | None = None) -> None:
        self._points = checks.finite(points, "points")
        if self._points.ndim != 2:
            raise DataError(f"points must have shape (k, d), not {self._points.shape}.")
        self._weights = checks.probabilities(weights, len(self._points))
        self.n_features: int = self._points.shape[1]

    def log_loss(self, total: TotalLoss) -> float:
        return _mix(total(self._points), self._weights)


class PointMass(WeightedPoints):
    """All the mass on `theta` (d,), so that the log loss is ℓ(θ)."""

    def __init__(self, theta: ArrayLike) -> None:
        self._points, self._weights = checks.vector(theta, "theta")[None], np.ones(1)
        self.n_features = self._points.shape[1]


class Mixture:
    """Σ wₖQₖ, with equal weights by default.

    >>> spike_and_slab = Mixture([PointMass([0]), Gaussian([0], 0.01)], [0.9, 0.1])
    """

    def __init__(self, components: Iterable["Distribution"], weights: ArrayLike | None = None):
        self._components = tuple(components)
        self._weights = checks.probabilities(weights, len(self._components))
        self.n_features: int = checked(self._components[0]).n_features
        for component in self._components:
            checked(component, self.n_features)

    def log_loss(self, total: TotalLoss) -> float:
        return _mix(np.array([part.log_loss(total) for part in self._components]), self._weights)


class Posterior:
    """The distribution ∝ exp(−past(θ)) dQ₁(θ), for any `prior` Q₁ without a `SeparablePrior`."""

    def __init__(self, prior: "Distribution", past: TotalLoss) -> None:
        self._prior, self._past = checked(prior, past.n_features), past
        self.n_features: int = past.n_features
        if _holds_separable(prior):
            raise OptionError(
                "A SeparablePrior's posterior cannot be scored: that would subtract one upper "
                "bound from another. Play EWA on its own. To hedge, use EWA(Mixture([prior, ...]))."
            )

    def log_loss(self, total: TotalLoss) -> float:
        # A difference of two upper bounds could understate the log loss.
        past = self._past.without_bounds() if hasattr(self._past, "without_bounds") else self._past
        return self._prior.log_loss(past + total) - self._prior.log_loss(past)


Distribution = (
    PointMass | WeightedPoints | Gaussian | ConvexPrior | SeparablePrior | Mixture | Posterior
)


def checked(distribution: Distribution, n_features: int | None = None) -> Distribution:
    """Refuse any other type, even a subclass: it could report a log loss that no Q has."""
    kinds = get_args(Distribution)
    if type(distribution) not in kinds:
        names = ", ".join(kind.__name__ for kind in kinds)
        raise OptionError(
            f"A distribution over theta must be one of {names}, not {type(distribution).__name__}."
        )
    if n_features not in (None, distribution.n_features):
        raise OptionError(
            f"The distribution has {distribution.n_features} dimensions, not {n_features}."
        )
    return distribution


def _holds_separable(distribution: Distribution) -> bool:
    if isinstance(distribution, Mixture):
        return any(map(_holds_separable, distribution._components))
    return isinstance(distribution, SeparablePrior)


def _mix(losses: Floats, weights: Floats) -> float:
    used = weights > 0
    return -float(np.logaddexp.reduce(np.log(weights[used]) - losses[used]))
