"""The confidence sets of the squared loss."""

import math

import numpy as np
from numpy.typing import ArrayLike

from anyreg.arrays import Floats
from anyreg.online import checks
from anyreg.online.region import Region


class Ellipsoid(Region):
    """{θ: ‖Aθ − b‖² ≤ level}, for A (k, d) and b (k,). It is unbounded along A's null space.

    `centre` (d,) minimises ‖Aθ − b‖, and `squared_radius` is what that minimum leaves of the level.

    >>> strip = Ellipsoid([[2, 0]], [2], level=1)
    >>> strip.interval([1, 0]), strip.interval([0, 1]), strip.contains([1.2, 99])
    ((0.5, 1.5), (-inf, inf), True)
    """

    def __init__(self, A: ArrayLike, b: ArrayLike, level: float) -> None:
        A, b = checks.rows(A, b, None, "b")
        super().__init__(A)
        self._A, self._b, self._level = A, b, level
        left, rank, self._axes = self._span.left, self._span.rank, self._span.axes
        self.centre: Floats = b @ left[:, :rank] @ self._axes
        self.squared_radius = level - float(np.sum((b @ left[:, rank:]) ** 2))

    @property
    def is_empty(self) -> bool:
        return self.squared_radius < 0

    def contains(self, theta: ArrayLike) -> bool:
        """Whether these coefficients are in the set."""
        gap = self._A @ checks.vector(theta, "theta", self.n_features) - self._b
        return not self.is_empty and math.hypot(*gap) <= math.sqrt(self._level)

    def _ends(self, c: Floats) -> tuple[float, float]:
        middle = float(c @ self.centre)
        reach = math.sqrt(self.squared_radius) * math.hypot(*self._axes @ c)
        return middle - reach, middle + reach

    def _boundary(self, circle: Floats) -> Floats:
        curve: Floats = self.centre + math.sqrt(self.squared_radius) * circle @ self._axes
        return curve
