"""What the library's own confidence sets have in common."""

import math
from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from anyreg.arrays import Floats
from anyreg.errors import OptionError
from anyreg.online import checks
from anyreg.online.span import Span


class Region(ABC):
    """A convex set of θ that depends on θ only through Aθ, for A (k, d)."""

    def __init__(self, A: Floats) -> None:
        self.n_features: int = A.shape[1]
        self._span = Span(A)

    @property
    @abstractmethod
    def is_empty(self) -> bool:
        """Whether every θ is ruled out. Under the model that has probability at most δ."""

    @property
    def is_bounded(self) -> bool:
        ends = [self.interval(c) for c in np.eye(self.n_features)]
        return self.is_empty or bool(np.isfinite(ends).all())

    def interval(self, c: ArrayLike) -> tuple[float, float]:
        """The least and greatest cᵀθ in the set, for c (d,).

        (−inf, inf) if c is not identified. (inf, −inf), which holds no number, if the set is empty.
        """
        c = checks.vector(c, "c", self.n_features)
        if self.is_empty:
            return math.inf, -math.inf
        return self._ends(c) if self._span.identifies(c) else (-math.inf, math.inf)

    def outline(self, points: int = 200) -> Floats:
        """A closed curve, (points, 2), around a set in two dimensions."""
        if self.n_features != 2 or self.is_empty or not self.is_bounded:
            raise OptionError("Only a bounded, non-empty set in two dimensions has an outline.")
        angles = np.linspace(0, 2 * np.pi, points)
        return self._boundary(np.column_stack([np.cos(angles), np.sin(angles)]))

    @abstractmethod
    def _ends(self, c: Floats) -> tuple[float, float]:
        """The interval of an identified c."""

    @abstractmethod
    def _boundary(self, circle: Floats) -> Floats:
        """The boundary's points (m, 2) that match points (m, 2) of the unit circle."""
