"""What the game needs from a loss. A new loss implements these and changes nothing else."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

from numpy.typing import ArrayLike

from anyreg.arrays import Floats


@dataclass(frozen=True)
class Fit:
    """The minimiser θ̂ (d,) of Z = Σℓ + ρ, the value Z(θ̂), and the Bregman information gain γ.

    `gain` computes γ, and is called only if that is wanted, since it may take an integral.
    A `SeparablePrior` gives a low point of Z, a lower bound on min Z, and an upper bound on γ.
    """

    theta: Floats
    minimum: float
    gain: Callable[[], float]

    @cached_property
    def information_gain(self) -> float:
        return self.gain()

    @property
    def log_loss(self) -> float:
        """−log ∫exp(−Σℓ) dQ₁ = Z(θ̂) + γ, for the prior Q₁ ∝ exp(−ρ)."""
        return self.minimum + self.information_gain


class ConfidenceSet(Protocol):
    """A convex set of θ."""

    @property
    def is_empty(self) -> bool: ...

    def contains(self, theta: ArrayLike) -> bool: ...

    def interval(self, c: ArrayLike) -> tuple[float, float]: ...


class TotalLoss(Protocol):
    """θ ↦ Σℓ(θ) over `n` rows. It is convex and never changes: `+` makes a new one.

    If `gaussian_fit` may overstate γ, also write `without_bounds()`: a copy that raises instead.
    """

    @property
    def n(self) -> int: ...

    @property
    def n_features(self) -> int: ...

    def __call__(self, theta: Floats) -> Floats:
        """The values (...) at points (..., d)."""

    def __add__(self, other: Self) -> Self: ...

    def gaussian_fit(self, mean: Floats, root: Floats) -> Fit:
        """The fit under ρ(θ) = ½‖root (θ − mean)‖², for an upper-triangular root."""

    def sublevel_set(self, level: float) -> ConfidenceSet:
        """{θ: Σℓ(θ) ≤ level}."""


class Loss(Protocol):
    """A loss with E exp(ℓ(θ*) − ℓ(θ)) ≤ 1 for every θ, which is all that Theorem 2 uses."""

    def total(self, X: Floats, y: Floats) -> TotalLoss:
        """The sum over rows (n, d) and (n,), n ≥ 0. Raises for an outcome that cannot occur."""
