"""The variance that each row is given.

The epochs keep sums by four terms, 1, r², λ and λm: r is a row's shrunken residual, λ the share
that it borrows from other rows, and m its epoch's start. Its variance is a mix of the first three.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from anyreg.arrays import Flags, Floats
from anyreg.inference.bets import Bets
from anyreg.inference.guard import is_settled, student_factor
from anyreg.inference.numerics import jitable
from anyreg.regression.epochs.carriers import Carriers, guarded, pooled_shape

# The terms, and those of them that a variance mixes.
KINDS, MIXED = 4, 3
# Against a level with one row, which cannot show its variance: the most of a contrast that the rows
# that raised the rank may carry. It is not round, so that whole-number designs never tie with it.
LONE_SHARE = 0.77
# An open-ended boundary's z² is about this much more than twice the surprise.
BOUNDARY_EXCESS = 6.0

# The Gaussian mode's grid of a: the best is about √(surprise/rows).
TILTS = 3.0 ** np.arange(-8, 4)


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
        mean_square: Floats = mean_square_of(self.sum_of_squares, self.n, self.rank)
        return mean_square


@jitable
def mean_square_of(sum_of_squares: Any, n: Any, rank: int) -> Any:
    """s²."""
    return sum_of_squares / np.maximum(n - rank, 1)


@jitable
def equal_mix(variance: Any) -> tuple[Any, ...]:
    """The mix that gives every row the same variance."""
    return variance, 0.0, 0.0


@jitable
def robust_mix(mean_square: Any) -> tuple[Any, ...]:
    """r² + λs²."""
    return 0.0, 1.0, mean_square


@jitable
def student_allowance(freedom: Any, surprise: Any) -> Any:
    """Student's t²/z² at the edge of this level."""
    return student_factor(2 * surprise + BOUNDARY_EXCESS, freedom)


def _by_look(mix: tuple[Any, ...], looks: int) -> Floats:
    table = np.empty((looks, MIXED))
    for kind, weight in enumerate(mix):
        table[:, kind] = weight
    return table


@dataclass(frozen=True)
class Variance:
    """Each look's mix, (L, MIXED), for intervals and for the standard error.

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
    # Whether variances allow for errors that follow their neighbours.
    serial: ClassVar[bool] = False

    @abstractmethod
    def variance(self, residuals: Residuals) -> Variance: ...

    def guard(
        self,
        residuals: Residuals,
        carriers: Callable[[], Carriers],
        weight_squares: Floats,
        variance: Floats,
    ) -> tuple[Floats, Floats]:
        """The factor on each `variance` (…, L, q), and its degrees of freedom.

        `weight_squares` (…, L, KINDS, q) is Σ w² by term.
        """
        ones = np.ones_like(variance)
        return ones, ones * self.freedom(residuals)[:, None]

    def freedom(self, residuals: Residuals) -> Floats:
        """That of one variance for all rows."""
        return residuals.n - residuals.rank

    def allowance(self, freedom: Floats, surprise: Floats | float) -> Floats:
        """A further factor, which depends on the level, for a variance that was estimated."""
        return np.ones_like(freedom)


@dataclass(frozen=True)
class Known(Noise):
    """Errors that are sub-Gaussian with this variance. Exact."""

    value: float

    def variance(self, residuals: Residuals) -> Variance:
        variance = np.full(len(residuals.n), self.value)
        return _equal(variance, variance, variance > 0)


@dataclass(frozen=True)
class Betting(Known):
    """A bounded outcome, with Hoeffding's variance, whose slab also has these bets. Exact.

    Its standard error follows the residuals, up to Hoeffding's.
    """

    bets: Bets

    def variance(self, residuals: Residuals) -> Variance:
        mix = observed_mix(residuals.sum_of_squares, residuals.n, residuals.rank, self.value)
        return replace(super().variance(residuals), plain_mix=_by_look(mix, len(residuals.n)))


@jitable
def observed_mix(sum_of_squares: Any, n: Any, rank: int, variance: float) -> tuple[Any, ...]:
    """r² + λs², and a share of one more row of this `variance`, lest no noise mean none."""
    return variance / n, 1.0, mean_square_of(sum_of_squares, n, rank)


@dataclass(frozen=True)
class Classical(Noise):
    """One variance, estimated by s². For boundaries that allow for the estimate themselves."""

    def variance(self, residuals: Residuals) -> Variance:
        return _equal(residuals.mean_square, residuals.mean_square, residuals.noisy)


@dataclass(frozen=True)
class NormalNoise(Noise):
    """Normal errors of one unknown variance, bounded above at every n. Exact.

    An error e of a frozen fit is noise plus a predictable shift, so E exp(−a e²/σ²) is at most
    (1 + 2a)^(−½). Ville's inequality for each a of a grid then bounds σ².
    """

    # Pays for the chance that σ² exceeds its bound.
    share: ClassVar[float] = 0.1

    def variance(self, residuals: Residuals) -> Variance:
        rows, squares = residuals.tallies[3:]
        usable = residuals.noisy & (squares > 0)
        return _equal(squares / np.maximum(rows, 1), residuals.mean_square, usable)

    def freedom(self, residuals: Residuals) -> Floats:
        """The well-predicted rows."""
        rows: Floats = residuals.tallies[3]
        return rows

    def allowance(self, freedom: Floats, surprise: Floats | float) -> Floats:
        spent = np.expand_dims(surprise + np.log(len(TILTS) / self.share), -1)
        least = np.max((freedom[..., None] / 2 * np.log1p(2 * TILTS) - spent) / TILTS, axis=-1)
        factor: Floats = np.full_like(least, np.inf)
        np.divide(freedom, least, out=factor, where=least > 0)
        return factor


def _equal(variance: Floats, plain: Floats, usable: Flags) -> Variance:
    mix, plain_mix = (_by_look(equal_mix(each), len(usable)) for each in (variance, plain * usable))
    return Variance(mix, plain_mix, variance, usable)


@dataclass(frozen=True)
class Robust(Noise):
    """Each row's own squared residual, guarded for small samples. Asymptotic."""

    serial: ClassVar[bool] = True

    def variance(self, residuals: Residuals) -> Variance:
        squares, _, fourths = residuals.tallies[:3]
        n, s2, noisy = residuals.n, residuals.mean_square, residuals.noisy
        mix = _by_look(robust_mix(s2), len(n))
        earlier = residuals.best_spread, residuals.noisy_since
        return Variance(
            mix=mix,
            plain_mix=mix * noisy[:, None],
            scale=s2,
            usable=is_settled(n, squares, fourths, noisy, *earlier),
            lone_share=LONE_SHARE,
        )

    def guard(
        self,
        residuals: Residuals,
        carriers: Callable[[], Carriers],
        weight_squares: Floats,
        variance: Floats,
    ) -> tuple[Floats, Floats]:
        ones, lent = weight_squares[..., 0, :], weight_squares[..., 3, :]
        return guarded(
            residuals.n[:, None], residuals.rank, residuals.mean_square[:, None],
            self.shape(residuals), carriers(), ones, lent, variance,
        )  # fmt: skip

    def shape(self, residuals: Residuals) -> tuple[Floats, Floats, Floats]:
        """`pooled_shape`, each (L, 1)."""
        return pooled_shape(residuals.n[:, None], residuals.rank, *residuals.tallies[:3, :, None])

    def allowance(self, freedom: Floats, surprise: Floats | float) -> Floats:
        factor: Floats = student_allowance(freedom, surprise)
        return factor


@dataclass(frozen=True)
class Floored(Robust):
    """For working rows, whose variance under the model is 1: rare events often show less.

    Its share of α goes to the exact set that stands in while events are few.
    """

    share: ClassVar[float] = 0.02
    # The working rows of a yes/no outcome differ in size, which would pass for a long tail.
    yes_no: bool = False

    def shape(self, residuals: Residuals) -> tuple[Floats, Floats, Floats]:
        tail, hidden, kurtosis = super().shape(residuals)
        return tail * (not self.yes_no), hidden * (not self.yes_no), kurtosis

    def variance(self, residuals: Residuals) -> Variance:
        floored = np.maximum(residuals.sum_of_squares, residuals.n - residuals.rank)
        return replace(super().variance(replace(residuals, sum_of_squares=floored)), floor=1.0)
