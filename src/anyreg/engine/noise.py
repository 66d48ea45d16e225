"""The variance that each row is given.

A row's variance is a mix of four terms, 1, r², λ and λm, whose sums the epochs keep: r is its
shrunken residual, λ the share that it borrows from other rows, and m its epoch's start.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from anyreg.arrays import Flags, Floats

KINDS = 4

# The robust mode's guards.
UNSEEN_OUTLIERS = 1.5
STUDENT_ROWS = 25.0
HEAVIEST_TAIL = 12.3
LEAST_SPREAD = 5.0
PATIENCE = 1000
LONE_SHARE = 0.77


@dataclass(frozen=True)
class Residuals:
    """What the residuals show at each of L looks. `tallies` is (TALLIES, L)."""

    n: Floats
    rank: int
    sum_of_squares: Floats
    tallies: Floats
    noisy: Flags
    best_spread: float
    noisy_since: float

    @property
    def mean_square(self) -> Floats:
        return self.sum_of_squares / np.maximum(self.n - self.rank, 1)


@dataclass(frozen=True)
class Variance:
    """Each look's mix of the four terms, (L, KINDS), for intervals and for the standard error.

    `scale` (L,) sizes the ellipsoid's prior. The interval is infinite where `usable` is false, or
    where the rows that raised the rank carry more than `lone_share` of the contrast.
    """

    mix: Floats
    plain_mix: Floats
    scale: Floats
    usable: Flags
    lone_share: float = np.inf


class Noise(Protocol):
    """A way to give every row a variance."""

    def variance(self, residuals: Residuals) -> Variance: ...

    def inflation(self, residuals: Residuals, energy: Floats) -> Floats:
        """The factor (L, q) on squared widths. `energy` (L, KINDS, q) is Σ w² by term."""


@dataclass(frozen=True)
class Robust:
    """Each row's own squared residual, guarded for small samples. Asymptotic."""

    def variance(self, residuals: Residuals) -> Variance:
        squares, fourths = residuals.tallies[:2]
        s2, one = residuals.mean_square, np.ones_like(squares)
        # One large residual that a small arm has not shown yet.
        outlier = UNSEEN_OUTLIERS * fourths / np.where(squares > 0, squares, 1.0) / residuals.n
        spread = spread_of(residuals.tallies)
        # One early outlier holds the spread down for long, so patience also ends the wait.
        settled = (np.maximum(spread, residuals.best_spread) >= LEAST_SPREAD) | (
            residuals.n >= residuals.noisy_since + PATIENCE
        )
        return Variance(
            mix=np.array([0 * one, one, s2, outlier]).T,
            plain_mix=np.array([0 * one, one, s2, 0 * one]).T * residuals.noisy[:, None],
            scale=s2,
            usable=residuals.noisy & settled & (spread > 0),
            lone_share=LONE_SHARE,
        )

    def inflation(self, residuals: Residuals, energy: Floats) -> Floats:
        total = np.where(energy[:, 0] > 0, energy[:, 0], 1.0)
        # n over this is about the number of rows that carry the contrast.
        rarity = np.maximum(1.0, energy[:, 3] / total - residuals.rank + 2)
        tail = STUDENT_ROWS * rarity / residuals.n[:, None]
        tails = np.where(tail < HEAVIEST_TAIL, np.expm1(np.minimum(tail, HEAVIEST_TAIL)), np.inf)
        spread = np.maximum(spread_of(residuals.tallies), 1.0)
        inflation: Floats = (1 + 2 / spread[:, None]) * tails / tail
        return inflation


def spread_of(tallies: Floats) -> Floats:
    """ν = (Σr²)²/Σr⁴, the number of rows that the residual variance effectively rests on."""
    spread: Floats = tallies[0] ** 2 / np.where(tallies[1] > 0, tallies[1], np.inf)
    return spread
