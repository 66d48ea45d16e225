"""The squared loss of a function in a kernel's space, and the bands that Theorem 2 gives for it."""

from collections.abc import Callable
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from anyreg.arrays import LARGEST, Floats
from anyreg.errors import DataError, OptionError
from anyreg.online import checks
from anyreg.online.kernel_ridges import MOST_ROWS, RIDGES, RidgeFactors, row_noise
from anyreg.online.kernel_values import CheckedKernel, KernelFunction
from anyreg.online.priors import Gaussian
from anyreg.online.squared import SquaredLoss, SumOfSquares


class KernelLoss:
    """ℓ(f) = ½ (y − f(x))²/σ², for a function f whose norm in the kernel's space is at most `norm`.

    `kernel` is any k(A, B), from points (n, d) and (m, d) to values (n, m). A round's loss depends
    on f only through the number f(x), so forecasters commit to a distribution in one dimension.

    >>> from anyreg.online import Game, KernelForecaster
    >>> loss = KernelLoss(lambda A, B: np.exp(-abs(A - B.T)), sigma=0.1, norm=2)
    >>> game = Game(KernelForecaster(), loss=loss).play(np.zeros((99, 1)), np.ones(99))
    >>> np.round(game.confidence_set(0.05).interval([0]), 2)
    array([0.96, 1.04])
    """

    def __init__(self, kernel: KernelFunction, *, sigma: float = 1.0, norm: float) -> None:
        self.kernel = CheckedKernel(kernel)
        self.sigma, self.norm = checks.positive(sigma, "sigma"), checks.positive(norm, "norm")

    def total(self, X: Floats, y: Floats) -> "KernelTotal":
        return KernelTotal(self, X, y)


class KernelTotal:
    """f ↦ Σℓ(f) over the rows X (n, d) and y (n,). Adding a row to it takes O(n²)."""

    def __init__(
        self, loss: KernelLoss, X: Floats, y: Floats, factors: RidgeFactors | None = None
    ) -> None:
        check_rows(len(y))
        self.loss, self.X, self.y, self._factors = loss, X.view(), y.view(), factors
        # Forecasters are handed the game's own total.
        self.X.flags.writeable = self.y.flags.writeable = False
        self.n, self.n_features = len(X), int(X.shape[1])

    @property
    def _ridges(self) -> RidgeFactors:
        if self._factors is None:
            empty = RidgeFactors(self.loss.kernel, self.loss.sigma, self.loss.norm, self.n_features)
            self._factors = empty.extended(0, self.X, self.y)
        return self._factors

    @property
    def noise(self) -> Floats:
        """Each row's σ, which is more than was declared if rounding would swamp that."""
        return self._ridges.noise[: self.n].copy()

    def __call__(self, theta: Any) -> Floats:
        """The value at a function from points (n, d) to values (n,)."""
        if not callable(theta):
            _needs_a_function()
        values = checks.vector(np.ravel(theta(self.X)), "f(X)", self.n) if self.n else self.y
        return np.asarray(0.5 * np.sum(((self.y - values) / self.noise) ** 2))

    def __add__(self, other: Self) -> Self:
        check_rows(n := self.n + other.n)
        factors = self._ridges.extended(self.n, other.X, other.y)
        return type(self)(self.loss, factors.X[:n], factors.y[:n], factors)

    def gaussian_fit(self, mean: Floats, root: Floats) -> NoReturn:
        _needs_a_function()

    def of_value(self) -> SumOfSquares:
        """The loss of one row, as a function of the number f(x)."""
        loss = self.loss
        (sigma,) = row_noise(loss.kernel.diagonal(self.X), loss.sigma, loss.norm)
        return SquaredLoss(sigma).total(np.ones((1, 1)), self.y)

    def posterior(self, x: Floats) -> Gaussian:
        """The distribution of f(x) given these rows, if f is a Gaussian process with kernel B²k."""
        _, mean, spread = self._ridges.posterior(self.n, x[None])
        return Gaussian(mean[0], max(spread[0, 0], 1 / LARGEST) ** -2)

    def information_gains(self) -> Floats:
        """½ log det(I + B²K/σ²), after each row."""
        return np.cumsum(np.log(self._ridges.factors[0].diagonal()[: self.n]))

    def log_losses(self) -> Floats:
        """That process's total log loss after each row, to which its rounds telescope."""
        gaps = self._ridges.innovations[0, : self.n]
        return 0.5 * np.cumsum(gaps**2) + self.information_gains()

    def least_losses(self) -> Floats:
        """After each row, a lower bound on Σℓ(f) over the functions within the norm."""
        squares = np.cumsum(self._ridges.innovations[:, : self.n] ** 2, axis=1)
        least: Floats = (0.5 * RIDGES[:, None] * (squares - 1)).max(axis=0)
        return least

    def sublevel_set(self, level: float) -> "KernelBand":
        return KernelBand(self, self._ridges, level)


class KernelBand:
    """The functions within the norm whose total loss is at most a level, seen at points."""

    def __init__(self, total: KernelTotal, ridges: RidgeFactors, level: float) -> None:
        self._total, self._ridges, self._level = total, ridges, level
        squares = np.sum(ridges.innovations[:, : total.n] ** 2, axis=1)
        self._squared_radii = 2 * level / RIDGES + 1 - squares

    @property
    def is_empty(self) -> bool:
        """Whether one of the ridges shows that no function is left."""
        return bool(self._squared_radii.min() < 0)

    def contains(self, theta: ArrayLike | Callable[[Floats], ArrayLike]) -> bool:
        """Whether a function of points (n, d) fits the rows. Its norm is taken on trust."""
        return bool(self._total(theta) <= self._level) and not self.is_empty

    def interval(self, c: ArrayLike) -> tuple[float, float]:
        """The ends for f(c), at one point (d,)."""
        _, lower, upper = self.at(checks.vector(c, "The point", self._total.n_features)[None])
        return float(lower[0]), float(upper[0])

    def at(self, points: ArrayLike) -> tuple[Floats, Floats, Floats]:
        """The posterior mean and both ends (m,) at points (m, d). An empty set's ends cross."""
        points, width = checks.finite(points, "points"), self._total.n_features
        if points.shape[1:] != (width,):
            raise DataError(f"points must have shape (m, {width}), not {points.shape}.")
        if not len(points):
            return np.empty(0), np.empty(0), np.empty(0)
        most, mean, spread = self._ridges.posterior(self._total.n, points)
        if self.is_empty:
            return mean[0], np.full(len(points), np.inf), np.full(len(points), -np.inf)
        reach = spread * np.sqrt(self._squared_radii)[:, None]
        lower, upper = (mean - reach).max(axis=0), (mean + reach).min(axis=0)
        return mean[0], np.maximum(lower, -most), np.minimum(upper, most)


def check_rows(n: int) -> None:
    if n > MOST_ROWS:
        raise DataError(
            f"That would make {n:,} rows, above the limit of {MOST_ROWS:,} for a kernel. "
            "For more, fit a LinearModel to a fixed set of features."
        )


def _needs_a_function() -> NoReturn:
    raise OptionError(
        "Under a KernelLoss, theta is a function of points, not a vector. Play KernelForecaster(), "
        "or a forecaster that commits to a distribution over the number f(x)."
    )
