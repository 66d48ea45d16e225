"""Which coefficients should leave a prior's peak: stepwise regression on a quadratic model.

Under a spike or a heavy tail, the variational bound has a local minimum for each such choice. This
only proposes where its search starts, so a poor choice loosens the bound and cannot break it.
"""

import math
from collections.abc import Callable

import numpy as np

from anyreg.arrays import Flags, Floats

# A column with less than this share of its squared length outside the chosen ones adds nothing.
LEAST_NEW = 1e-13
# A change must gain this much, so that rounding cannot undo it.
LEAST_GAIN = 0.01


class Stepwise:
    """The loss ½uᵀHu − bᵀu, for H (d, d) and b (d,), with u held at 0 outside `chosen`."""

    def __init__(self, H: Floats, b: Floats) -> None:
        self._scale = np.sqrt(np.where(H.diagonal() > 0, H.diagonal(), 1.0))
        self._swept = np.column_stack([H / self._scale, b]) / self._scale[:, None]
        self.chosen = np.zeros(len(b), dtype=bool)

    def clear_in_full_fit(self) -> Flags:
        """Coefficients that stand out when all are fitted, as a pair that cancels does."""
        d = len(self.chosen)
        inverse = np.linalg.inv(self._swept[:, :-1] + d * LEAST_NEW * np.eye(d))
        clear: Flags = (inverse @ self._swept[:, -1]) ** 2 > 2 * math.log(d) * inverse.diagonal()
        return clear

    def estimates(self) -> tuple[Floats, Floats]:
        """Each coefficient's estimate and standard error, were it fitted with the chosen ones."""
        pivots, last = np.abs(self._swept.diagonal()), self._swept[:, -1]
        estimates = np.where(self.chosen, last, last / pivots)
        errors = np.sqrt(np.where(self.chosen, pivots, 1 / pivots))
        return estimates / self._scale, errors / self._scale

    def search(self, start: Flags, worth: Callable[[Floats, Floats], Floats], most: int) -> None:
        """From `start`, add or drop the best coefficient until none gains. It adds up to `most`.

        `worth` is the gain from choosing each, given the `estimates`.
        """
        for column in np.flatnonzero(start).tolist():
            if self._swept[column, column] > LEAST_NEW:
                self._toggle(column)
        for _ in range(4 * len(start)):
            gains = np.where(self.chosen, -1, 1) * worth(*self.estimates())
            new = (self._swept.diagonal() > LEAST_NEW) & (self.chosen.sum() < start.sum() + most)
            possible = (self.chosen | new) & np.isfinite(gains)
            column = int(np.where(possible, gains, 0).argmax())
            if not (possible[column] and gains[column] > LEAST_GAIN):
                break
            self._toggle(column)

    def _toggle(self, k: int) -> None:
        """The sweep operator, which is its own inverse."""
        swept, pivot = self._swept, self._swept[k, k]
        row, column = swept[k] / pivot, swept[:, k].copy()
        swept -= np.outer(column, row)
        swept[k], swept[:, k] = row, -column / pivot
        swept[k, k] = 1 / pivot
        self.chosen[k] = not self.chosen[k]
