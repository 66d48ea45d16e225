"""The squared loss."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from anyreg.arrays import Floats
from anyreg.online import checks
from anyreg.online.ellipsoid import Ellipsoid
from anyreg.online.factors import log_det, stacked
from anyreg.online.families import Normal
from anyreg.online.glm_loss import GlmLoss
from anyreg.online.losses import Fit


@dataclass(frozen=True, eq=False)
class SumOfSquares:
    """½‖y − Xθ‖² in O(d²) memory. `factor` (d+1, d+1) is the triangular factor of [X y]."""

    factor: Floats
    n: int

    def __post_init__(self) -> None:
        # Forecasters are handed the game's own total.
        self.factor.flags.writeable = False

    @property
    def n_features(self) -> int:
        return len(self.factor) - 1

    def __call__(self, theta: Floats) -> Floats:
        gaps = theta @ self.factor[:, :-1].T - self.factor[:, -1]
        values: Floats = 0.5 * np.einsum("...i,...i", gaps, gaps)
        return values

    def __add__(self, other: Self) -> Self:
        return type(self)(stacked(self.factor, other.factor), self.n + other.n)

    def gaussian_fit(self, mean: Floats, root: Floats) -> Fit:
        joint = stacked(self.factor, np.column_stack([root, root @ mean]))
        posterior = joint[:-1, :-1]
        return Fit(
            theta=np.asarray(np.linalg.solve(posterior, joint[:-1, -1]), dtype=np.float64),
            minimum=0.5 * float(joint[-1, -1]) ** 2,
            gain=lambda: 0.5 * (log_det(posterior) - log_det(root)),  # Lemma 6
        )

    def sublevel_set(self, level: float) -> Ellipsoid:
        return Ellipsoid(self.factor[:, :-1], self.factor[:, -1], 2 * level)

    def as_glm(self) -> GlmLoss:
        return GlmLoss(Normal(), self.factor[:, :-1], self.factor[:, -1])


@dataclass(frozen=True)
class SquaredLoss:
    """ℓ(θ) = ½ (y − xᵀθ)²/σ², for noise that is σ-sub-Gaussian given the past.

    >>> total = SquaredLoss(sigma=2).total(np.array([[1.0]]), np.array([5.0]))
    >>> float(total(np.array([1.0])))
    2.0
    """

    sigma: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "sigma", checks.positive(self.sigma, "sigma"))

    def total(self, X: Floats, y: Floats) -> SumOfSquares:
        scaled = checks.finite(np.column_stack([X, y]) / self.sigma, "[X y]/sigma")
        return SumOfSquares(stacked(scaled), len(y))


SQUARED = SquaredLoss()
