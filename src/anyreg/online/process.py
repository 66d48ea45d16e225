"""Theorem 1 followed along a stream."""

from array import array
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from anyreg.arrays import Floats
from anyreg.locking import ModelLock, thread_safe
from anyreg.online import checks, theorem
from anyreg.online.factors import log_det, stacked

# A block of rows is summed directly only while its leverage costs at most four digits.
MOST_LEVERAGE = 1e4
# Bounds the memory of a block, which holds a matrix for each row.
BLOCK_CELLS = 2**17


@thread_safe
class SelfNormalisedProcess:
    """Sᵀ(V+U)⁻¹S, with S = Σxε and V = Σxxᵀ, and the threshold that it stays under.

    `U` is (d, d), positive definite and fixed in advance. If each x is known before its ε, and ε is
    1-sub-Gaussian given the past, the threshold is ever crossed with probability at most δ.
    Entry i of a path is the value after i + 1 rows.

    >>> process = SelfNormalisedProcess([[1.0]]).update([[1], [1], [1]], [2, 2, 4])
    >>> round(process.statistic, 3), round(process.threshold(0.05), 3)
    (16.0, 7.378)
    >>> process.first_crossing(0.05)
    3
    """

    def __init__(self, U: ArrayLike) -> None:
        self._prior = checks.matrix_root(U, "U")
        self.n_features, self._lock = len(self._prior), ModelLock()
        # [R z], where RᵀR = V + U and Rᵀz = S.
        self._factor: Floats = np.column_stack([self._prior, np.zeros(self.n_features)])
        self._statistics, self._penalties = array("d"), array("d")

    def update(self, X: ArrayLike, noise: ArrayLike) -> Self:
        """Add a batch, (n, d) and (n,), or one row and a number."""
        rows = np.column_stack(checks.rows(X, noise, self.n_features, "noise"))
        while len(rows):
            taken = self._trace(rows[: 1 + BLOCK_CELLS // self.n_features**2][:-1]) + 1
            self._factor = stacked(rows[:taken], self._factor)[:-1]
            self._statistics.append(self.statistic)
            self._penalties.append(self.penalty)
            rows = rows[taken:]
        return self

    def _trace(self, rows: Floats) -> int:
        """Extend the paths over the leading rows of low leverage, and count them."""
        if not len(rows):
            return 0
        white = rows[:, :-1] @ np.linalg.inv(self._factor[:, :-1])
        leverage = np.square(np.clip(white, -MOST_LEVERAGE, MOST_LEVERAGE)).sum(axis=1)
        count = int(np.searchsorted(leverage.cumsum(), MOST_LEVERAGE))
        white, noise = white[:count, :, None], rows[:count, -1:, None]
        regularised = np.eye(self.n_features) + np.cumsum(white * white.mT, axis=0)
        score = self._factor[:, -1:] + np.cumsum(white * noise, axis=0)
        self._statistics.frombytes((score.mT @ np.linalg.solve(regularised, score)).tobytes())
        self._penalties.frombytes(theorem.determinant_penalty(regularised, -self.penalty).tobytes())
        return count

    @property
    def n(self) -> int:
        return len(self._statistics)

    @property
    def statistic(self) -> float:
        """Sᵀ(V+U)⁻¹S."""
        return float(self._factor[:, -1] @ self._factor[:, -1])

    @property
    def penalty(self) -> float:
        """log det(I + U⁻¹V)."""
        return log_det(self._factor) - log_det(self._prior)

    @property
    def log_martingale(self) -> float:
        """½ (statistic − penalty), the log of a supermartingale that starts at 1."""
        return float(theorem.log_martingale(np.array(self.statistic), np.array(self.penalty)))

    def threshold(self, delta: float) -> float:
        """log det(I + U⁻¹V) + 2 log(1/δ)."""
        return float(theorem.threshold(np.array(self.penalty), checks.surprise(delta)))

    @property
    def statistic_path(self) -> Floats:
        return np.array(self._statistics)

    @property
    def log_martingale_path(self) -> Floats:
        return theorem.log_martingale(self.statistic_path, np.array(self._penalties))

    def threshold_path(self, delta: float) -> Floats:
        return theorem.threshold(np.array(self._penalties), checks.surprise(delta))

    def first_crossing(self, delta: float) -> int | None:
        """The number of rows at which the statistic first exceeded the threshold, if it has."""
        crossed = self.statistic_path > self.threshold_path(delta)
        return int(crossed.argmax()) + 1 if crossed.any() else None
