"""How many standard deviations a running sum may reach, at any time, at a given level."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from anyreg.arrays import Floats
from anyreg.online.theorem import log_martingale, threshold


class Boundary(Protocol):
    """Links z² to the surprise log(1/level), for a sum that has had `rows` rows' worth."""

    def surprise(self, square: Floats, rows: Floats) -> Floats: ...

    def square(self, surprise: Floats | float, rows: Floats) -> Floats: ...


@dataclass(frozen=True)
class Mixture:
    """Theorem 1 in one dimension, averaged over priors U = ρ with the given shares."""

    priors: Floats
    shares: Floats

    @classmethod
    def open_ended(cls) -> "Mixture":
        """At level 0.05, z is 3.3 to 3.5 from a hundred rows to a million, and 3.9 at 10⁸."""
        shares = np.array([0.10, 0.18, 0.22, 0.20, 0.15, 0.09, 0.04, 0.02])
        return cls(10.0 ** np.arange(0.5, 8), shares)

    @classmethod
    def narrowest_at(cls, rows: int, surprise: float) -> "Mixture":
        """The one prior that is best at `rows`: rows/ρ solves r = 2·surprise + log(1 + r)."""
        ratio = 2 * surprise + 1
        for _ in range(100):
            ratio = 2 * surprise + np.log1p(ratio)
        return cls(np.array([rows / ratio]), np.ones(1))

    def _parts(self, rows: Floats) -> tuple[Floats, Floats]:
        """For each prior: the statistic per unit of z², and the penalty with the prior's share."""
        ratio = rows / self.priors[:, None]
        return ratio / (1 + ratio), np.log1p(ratio) - 2 * np.log(self.shares[:, None])

    def surprise(self, square: Floats, rows: Floats) -> Floats:
        return _log_mixture(square, *self._parts(rows))[0]

    def square(self, surprise: Floats | float, rows: Floats) -> Floats:
        slopes, penalties = self._parts(rows)
        # Each part alone bounds z² from above, and from there Newton's steps only descend.
        square: Floats = np.min(threshold(penalties, surprise) / slopes, axis=0)
        for _ in range(50):
            reached, slope = _log_mixture(square, slopes, penalties)
            step = (reached - surprise) / slope
            square = square - step
            if np.all(step <= 1e-8 * square):
                break
        return square


def _log_mixture(square: Floats, slopes: Floats, penalties: Floats) -> tuple[Floats, Floats]:
    """The log of the mixed martingale at z², and its derivative."""
    logs = log_martingale(square * slopes, penalties)
    top = logs.max(axis=0)
    parts = np.exp(logs - top)
    total = parts.sum(axis=0)
    return top + np.log(total), 0.5 * (parts * slopes).sum(axis=0) / total
