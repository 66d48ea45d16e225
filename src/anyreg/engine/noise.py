"""The variance that each row is given.

A row's variance is a mix of four terms, 1, r², λ and λm, whose sums the epochs keep: r is its
shrunken residual, λ the share that it borrows from other rows, and m its epoch's start.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.special import exprel

from anyreg.arrays import Flags, Floats
from anyreg.engine.solve import or_one

KINDS = 4

# The robust mode's guards.
UNSEEN_OUTLIERS = 1.5
STUDENT_ROWS = 25.0
SKEWED_ROWS = 35.0
LONGEST_TAIL = 4.0
HEAVIEST_TAIL = 12.3
LEAST_SPREAD = 5.0
PATIENCE = 1000
LONE_SHARE = 0.77

# The Gaussian mode's grid of a: the best is about √(surprise/rows).
TILTS = 3.0 ** np.arange(-8, 4)[:, None]


@dataclass(frozen=True)
class Residuals:
    """What the residuals show at each of L looks. `tallies` is (TALLIES, L)."""

    n: Floats
    rank: int
    sum_of_squares: Floats
    tallies: Floats
    noisy: Flags
    best_spread: Floats | float
    noisy_since: float

    @property
    def mean_square(self) -> Floats:
        return self.sum_of_squares / np.maximum(self.n - self.rank, 1)

    @property
    def spread(self) -> Floats:
        return spread_of(self.tallies[0], self.tallies[2])

    @property
    def settled(self) -> Flags:
        """Whether enough rows have shown the noise. One early outlier holds the spread down for
        long, so patience also ends the wait."""
        enough = np.maximum(self.spread, self.best_spread) >= LEAST_SPREAD
        return self.noisy & (self.spread > 0) & (enough | (self.n >= self.noisy_since + PATIENCE))

    @property
    def shape(self) -> tuple[Floats, Floats]:
        """The squared skewness and the kurtosis."""
        squares, cubes, fourths = self.tallies[:3] / self.n
        variance = or_one(squares)
        return (cubes / variance) ** 2 / variance, fourths / variance / variance


@dataclass(frozen=True)
class Variance:
    """Each look's mix of the four terms, (L, KINDS), for intervals and for the standard error.

    `scale` (L,) sizes the ellipsoid's prior. The interval is infinite where `usable` is false, or
    where the rows that raised the rank carry more than `lone_share` of the contrast.
    Averaged over the rows that carry a contrast, the variance counts as at least `floor`.
    """

    mix: Floats
    plain_mix: Floats
    scale: Floats
    usable: Flags
    lone_share: float = np.inf
    floor: float = 0.0


class Noise(ABC):
    """A way to give every row a variance. `share` is the part of α that it spends on that."""

    share: ClassVar[float] = 0.0

    @abstractmethod
    def variance(self, residuals: Residuals) -> Variance: ...

    def inflation(self, residuals: Residuals, energy: Floats) -> Floats:
        """The factor (L, q) on squared widths. `energy` (L, KINDS, q) is Σ w² by term."""
        return np.ones_like(energy[:, 0])

    def allowance(self, predicted: Floats, surprise: Floats | float) -> Floats:
        """A further factor that depends on the level, after `predicted` well-predicted rows."""
        return np.ones_like(predicted)


@dataclass(frozen=True)
class Known(Noise):
    """Errors that are sub-Gaussian with this variance. Exact."""

    value: float

    def variance(self, residuals: Residuals) -> Variance:
        variance = np.full(len(residuals.n), self.value)
        return _equal(variance, variance, variance > 0)


@dataclass(frozen=True)
class Classical(Noise):
    """One variance, estimated by s². For boundaries that allow for the estimate themselves."""

    def variance(self, residuals: Residuals) -> Variance:
        return _equal(residuals.mean_square, residuals.mean_square, residuals.noisy)


@dataclass(frozen=True)
class Gaussian(Noise):
    """Normal errors of one unknown variance, bounded above at every n. Exact.

    An error e of a frozen fit is noise plus a predictable shift, so E exp(−a e²/σ²) is at most
    (1 + 2a)^(−½). Ville's inequality for each a of a grid then bounds σ².
    """

    share: ClassVar[float] = 0.1

    def variance(self, residuals: Residuals) -> Variance:
        rows, squares = residuals.tallies[3:]
        usable = residuals.noisy & (squares > 0)
        return _equal(squares / np.maximum(rows, 1), residuals.mean_square, usable)

    def allowance(self, predicted: Floats, surprise: Floats | float) -> Floats:
        spent = surprise + np.log(len(TILTS) / self.share)
        least = np.max((predicted / 2 * np.log1p(2 * TILTS) - spent) / TILTS, axis=0)
        factor: Floats = np.full_like(least, np.inf)
        np.divide(predicted, least, out=factor, where=least > 0)
        return factor


def _equal(variance: Floats, plain: Floats, usable: Flags) -> Variance:
    only_ones = np.eye(KINDS)[0]
    return Variance(
        np.outer(variance, only_ones), np.outer(plain * usable, only_ones), variance, usable
    )


@dataclass(frozen=True)
class Robust(Noise):
    """Each row's own squared residual, guarded for small samples. Asymptotic."""

    def variance(self, residuals: Residuals) -> Variance:
        squares, _, fourths = residuals.tallies[:3]
        s2, one = residuals.mean_square, np.ones_like(squares)
        # One large residual that a small arm has not shown yet.
        outlier = UNSEEN_OUTLIERS * fourths / or_one(squares) / residuals.n
        return Variance(
            mix=np.array([0 * one, one, s2, outlier]).T,
            plain_mix=np.array([0 * one, one, s2, 0 * one]).T * residuals.noisy[:, None],
            scale=s2,
            usable=residuals.settled,
            lone_share=LONE_SHARE,
        )

    def inflation(self, residuals: Residuals, energy: Floats) -> Floats:
        rarity = np.maximum(1.0, energy[:, 3] / or_one(energy[:, 0]) - residuals.rank + 2)
        return tail_factor(residuals, rarity)


def tail_factor(residuals: Residuals, rarity: Floats) -> Floats:
    """The factor (L, q) on squared widths, for contrasts that one row in `rarity` carries."""
    share = rarity / residuals.n[:, None]
    # A skewed sample that has not shown its tail yet has both a low mean and a low variance.
    # A yes/no outcome has no such tail: its kurtosis is 1 + skew². What the other rows have shown
    # of the tail is allowed for already.
    skew2, kurtosis = (moment[:, None] for moment in residuals.shape)
    tail = np.clip(np.minimum(skew2, kurtosis - skew2 - 1), 0.0, LONGEST_TAIL)
    unseen = np.maximum(SKEWED_ROWS * tail - UNSEEN_OUTLIERS * kurtosis * (1 - 1 / rarity), 0.0)
    factor: Floats = small_sample_factor(residuals.spread[:, None], share) * (1 + unseen * share)
    return factor


@dataclass(frozen=True)
class Floored(Robust):
    """For working rows, whose variance under the model is 1: rare events often show less.

    Its share of α goes to the exact set that stands in while events are few.
    """

    share: ClassVar[float] = 0.02

    def variance(self, residuals: Residuals) -> Variance:
        floored = np.maximum(residuals.sum_of_squares, residuals.n - residuals.rank)
        return replace(super().variance(replace(residuals, sum_of_squares=floored)), floor=1.0)


def small_sample_factor(spread: Floats, share: Floats) -> Floats:
    """Student-like tails, for a variance that rests on ν = `spread` residuals and a contrast that
    rests on 1/`share` rows."""
    tail = STUDENT_ROWS * share
    factor: Floats = (1 + 2 / np.maximum(spread, 1.0)) * exprel(np.minimum(tail, HEAVIEST_TAIL))
    return np.where(tail < HEAVIEST_TAIL, factor, np.inf)


def spread_of(squares: Floats, fourths: Floats) -> Floats:
    """ν = (Σr²)²/Σr⁴, the number of rows that the residual variance effectively rests on."""
    spread: Floats = squares**2 / np.where(fourths > 0, fourths, np.inf)
    return spread
