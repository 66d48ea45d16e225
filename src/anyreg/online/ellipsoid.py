"""The confidence sets of the squared loss."""

import math

import numpy as np
from numpy.typing import ArrayLike

from anyreg.arrays import Floats
from anyreg.errors import OptionError
from anyreg.online import checks
from anyreg.online.losses import Outlined
from anyreg.online.span import Span


class Ellipsoid:
    """{θ: ‖Aθ − b‖² ≤ level}, for A (k, d) and b (k,). It is unbounded along A's null space.

    `centre` (d,) minimises ‖Aθ − b‖, and `squared_radius` is what that minimum leaves of the level.

    >>> strip = Ellipsoid([[2, 0]], [2], level=1)
    >>> strip.interval([1, 0]), strip.interval([0, 1]), strip.contains([1.2, 99])
    ((0.5, 1.5), (-inf, inf), True)
    """

    def __init__(self, A: ArrayLike, b: ArrayLike, level: float) -> None:
        A, b = checks.rows(A, b, None, "b")
        self.n_features = A.shape[1]
        self._A, self._b, self._level = A, b, level
        self._span = Span(A)
        left, rank, self._axes = self._span.left, self._span.rank, self._span.axes
        self.centre: Floats = b @ left[:, :rank] @ self._axes
        self.squared_radius = level - float(np.sum((b @ left[:, rank:]) ** 2))

    @property
    def is_empty(self) -> bool:
        """Whether every θ is ruled out. Under the model that has probability at most δ."""
        return self.squared_radius < 0

    @property
    def is_bounded(self) -> bool:
        return self.is_empty or self._span.rank == self.n_features

    def contains(self, theta: ArrayLike) -> bool:
        gap = self._A @ checks.vector(theta, "theta", self.n_features) - self._b
        return not self.is_empty and math.hypot(*gap) <= math.sqrt(self._level)

    def interval(self, c: ArrayLike) -> tuple[float, float]:
        """The least and greatest cᵀθ in the set, for c (d,).

        (−inf, inf) if c is not identified. (inf, −inf), which holds no number, if the set is empty.
        """
        c = checks.vector(c, "c", self.n_features)
        if self.is_empty:
            return math.inf, -math.inf
        if not self._span.identifies(c):
            return -math.inf, math.inf
        middle = float(c @ self.centre)
        reach = math.sqrt(self.squared_radius) * math.hypot(*self._axes @ c)
        return middle - reach, middle + reach

    def outline(self, points: int = 200) -> Floats:
        """A closed curve, (points, 2), around a set in two dimensions."""
        headings = circle(self, points)
        curve: Floats = self.centre + math.sqrt(self.squared_radius) * headings @ self._axes
        return curve


def circle(region: Outlined, points: int) -> Floats:
    """The closed unit circle, (points, 2), from which to outline a region that has an outline."""
    if region.n_features != 2 or region.is_empty or not region.is_bounded:
        raise OptionError("Only a bounded, non-empty set in two dimensions has an outline.")
    angles = np.linspace(0, 2 * np.pi, points)
    return np.column_stack([np.cos(angles), np.sin(angles)])
