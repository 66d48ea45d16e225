"""The confidence sets of the logistic and Poisson losses."""

import numpy as np
from numpy.typing import ArrayLike

from anyreg.arrays import Floats
from anyreg.online import checks
from anyreg.online.factors import stacked
from anyreg.online.glm_loss import GlmLoss
from anyreg.online.newton import descend, penalised_fit
from anyreg.online.profiles import Profiles
from anyreg.online.region import Region

# A slight penalty gives a finite place to start from, even under separation.
START_PENALTY = 0.01


class SublevelSet(Region):
    """{θ: L(θ) ≤ level}, for X (n, d) of any rank. Separation leaves it unbounded on some sides."""

    def __init__(self, total: GlmLoss, level: float) -> None:
        super().__init__(stacked(total.X))
        self._total, self._level = total, level
        self._white = total.along(np.zeros(self.n_features), self._span.axes.T)
        rank = self._span.rank
        self._start = penalised_fit(self._white, np.zeros(rank), START_PENALTY * np.eye(rank))
        self._profiles = Profiles(self._white, self._start.theta, self._start.root)

    @property
    def is_empty(self) -> bool:
        return self._profiles.minimum > self._level

    @np.errstate(all="ignore")
    def contains(self, theta: ArrayLike) -> bool:
        return self._total(checks.vector(theta, "theta", self.n_features)) <= self._level

    def _ends(self, c: Floats) -> tuple[float, float]:
        return self._profiles.interval(self._span.axes @ c, self._level)

    def _boundary(self, circle: Floats) -> Floats:
        fit, curve = descend(self._white, self._start.theta), []
        for ray in circle @ np.linalg.inv(fit.root).T:
            line = Profiles(self._white.along(fit.theta, ray[:, None]), np.zeros(1), np.eye(1))
            curve.append(fit.theta + line.end(np.ones(1), self._level) * ray)
        return np.array([point @ self._span.axes for point in curve])
