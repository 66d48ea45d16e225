"""The confidence sets of the logistic and Poisson losses."""

import math

import numpy as np
from numpy.typing import ArrayLike

from anyreg.arrays import Floats
from anyreg.online import checks
from anyreg.online.ellipsoid import circle
from anyreg.online.factors import stacked
from anyreg.online.glm import GlmLoss
from anyreg.online.newton import descend, penalised_fit
from anyreg.online.profiles import Profiles
from anyreg.online.span import Span


class SublevelSet:
    """{θ: L(θ) ≤ level}, for X (n, d) of any rank. Separation leaves it unbounded on some sides."""

    def __init__(self, total: GlmLoss, level: float) -> None:
        self._total, self._level, self.n_features = total, level, total.X.shape[1]
        self._span = Span(stacked(total.X))
        self._white = total.along(np.zeros(self.n_features), self._span.axes.T)
        # A slight penalty gives a finite place to start from, even under separation.
        rank = self._span.rank
        self._start = penalised_fit(self._white, np.zeros(rank), 0.01 * np.eye(rank))
        self._profiles = Profiles(self._white, self._start.theta, self._start.root)

    @property
    def is_empty(self) -> bool:
        """Whether every θ is ruled out. Under the model that has probability at most δ."""
        return self._profiles.minimum > self._level

    @property
    def is_bounded(self) -> bool:
        ends = [self.interval(c) for c in np.eye(self.n_features)]
        return self.is_empty or bool(np.isfinite(ends).all())

    @np.errstate(all="ignore")
    def contains(self, theta: ArrayLike) -> bool:
        return self._total(checks.vector(theta, "theta", self.n_features)) <= self._level

    def interval(self, c: ArrayLike) -> tuple[float, float]:
        """The least and greatest cᵀθ in the set, erring outward, for c (d,).

        (−inf, inf) if c is not identified. (inf, −inf), which holds no number, if the set is empty.
        """
        c = checks.vector(c, "c", self.n_features)
        if self.is_empty:
            return math.inf, -math.inf
        if not self._span.identifies(c):
            return -math.inf, math.inf
        return self._profiles.interval(self._span.axes @ c, self._level)

    def outline(self, points: int = 200) -> Floats:
        """A closed curve, (points, 2), around a set in two dimensions."""
        headings = circle(self, points)
        fit, curve = descend(self._white, self._start.theta), []
        for ray in headings @ np.linalg.inv(fit.root).T:
            line = Profiles(self._white.along(fit.theta, ray[:, None]), np.zeros(1), np.eye(1))
            curve.append(fit.theta + line.end(np.ones(1), self._level) * ray)
        return np.array([point @ self._span.axes for point in curve])
