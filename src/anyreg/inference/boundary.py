"""How many standard deviations a running sum may reach, at any time, at a given level."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from anyreg.arrays import Floats, Integers
from anyreg.inference.numerics import descend, log_sum
from anyreg.online.theorem import log_martingale, threshold


class Progress(Protocol):
    """How far each look has come: its rows, those before its contrast began, and W."""

    @property
    def n(self) -> Integers: ...
    @property
    def waited(self) -> Integers: ...
    @property
    def energy(self) -> Floats: ...


class Boundary(Protocol):
    """Links z² to the surprise log(1/level), at a time that `clock` reads from each look."""

    def clock(self, looks: Progress) -> Floats: ...

    def surprise(self, square: Floats, clock: Floats) -> Floats: ...

    def square(self, surprise: Floats | float, clock: Floats) -> Floats: ...


@dataclass(frozen=True)
class Flat:
    """A flat boundary up to a planned last row, by the reflection principle. Asymptotic."""

    last_row: int

    def clock(self, looks: Progress) -> Floats:
        """The sum's variance at the last row over its variance now, erring high.

        Weights of mean square k mean that information has grown like the k-th power of the rows.
        """
        rows = np.maximum(looks.n - looks.waited, 1)
        power = np.clip(looks.energy / rows, 1.0, 8.0)
        ratio: Floats = (1 + (self.last_row - looks.n) / rows) ** power
        return ratio

    def surprise(self, square: Floats, clock: Floats) -> Floats:
        surprise: Floats = -log_ndtr(-np.sqrt(square / clock)) - np.log(4)
        return surprise

    def square(self, surprise: Floats | float, clock: Floats) -> Floats:
        square: Floats = clock * ndtri_exp(-surprise - np.log(4)) ** 2
        return square


@dataclass(frozen=True)
class Line:
    """The two straight boundaries that are tightest at a planned last row, by Ville. Exact."""

    last_row: int

    def clock(self, looks: Progress) -> Floats:
        rows = slab_rows(looks)
        return (self.last_row + rows) ** 2 / (4 * self.last_row * rows)

    def surprise(self, square: Floats, clock: Floats) -> Floats:
        surprise: Floats = square / (2 * clock) - np.log(2)
        return surprise

    def square(self, surprise: Floats | float, clock: Floats) -> Floats:
        square: Floats = 2 * clock * (surprise + np.log(2))
        return square


@dataclass(frozen=True)
class Mixture:
    """Theorem 1 in one dimension, averaged over priors U = ρ with the given shares."""

    priors: Floats
    shares: Floats

    @classmethod
    def open_ended(cls) -> "Mixture":
        """At level 0.05, z is 3.4 to 3.6 from a hundred rows to ten million."""
        shares = np.array([0.10, 0.18, 0.22, 0.20, 0.15, 0.09, 0.04, 0.02])
        return cls(10.0 ** np.arange(0.5, 8), shares)

    @classmethod
    def narrowest_at(cls, rows: int, surprise: float) -> "Mixture":
        """The one prior that is best at `rows`: rows/ρ solves r = 2·surprise + log(1 + r)."""
        ratio = 2 * surprise + 1
        for _ in range(100):
            ratio = 2 * surprise + np.log1p(ratio)
        return cls(np.array([rows / ratio]), np.ones(1))

    def clock(self, looks: Progress) -> Floats:
        return slab_rows(looks)

    def surprise(self, square: Floats, clock: Floats) -> Floats:
        slopes, penalties = self._parts(clock)
        return log_sum(log_martingale(square * slopes, penalties))[0]

    def square(self, surprise: Floats | float, clock: Floats) -> Floats:
        slopes, penalties = self._parts(clock)
        return descend(
            lambda square: (log_martingale(square * slopes, penalties), slopes / 2),
            np.min(threshold(penalties, surprise) / slopes, axis=0),
            surprise,
        )

    def _parts(self, rows: Floats) -> tuple[Floats, Floats]:
        """For each prior: the statistic per unit of z², and the penalty with the prior's share."""
        ratio = rows / self.priors[:, None]
        return ratio / (1 + ratio), np.log1p(ratio) - 2 * np.log(self.shares[:, None])


def slab_rows(looks: Progress) -> Floats:
    """W. Without a slab z is idle, and any count serves to index the levels by it."""
    return np.where(looks.energy > 0, looks.energy, 1000.0)
