"""How many standard deviations a running sum may reach, at any time, at a given level."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.special import lambertw, log_ndtr, ndtri_exp

from anyreg.arrays import Floats, Integers
from anyreg.inference.numerics import MOST_STEPS, each, everywhere, jitable, pick, summed
from anyreg.online.theorem import log_martingale, threshold

# Caps the power of the rows by which information is taken to grow, lest one early burst of it
# make a flat boundary useless.
STEEPEST_GROWTH = 8.0
# A Newton step below this share of z² is the last: it leaves an error of about its square.
LAST_STEP = 1e-5
# Stands for W where there is no slab, since W = 0 would make z infinite.
IDLE_ROWS = 1000.0
# A prior is tuned for at most this surprise, a level of 1e-152, beyond which exp underflows.
LARGEST_SURPRISE = 350.0


class LookProgress(Protocol):
    """How far each look has come: its rows, those before its contrast began, and W."""

    @property
    def n(self) -> Integers: ...
    @property
    def waited(self) -> Integers: ...
    @property
    def weight_squares(self) -> Floats: ...


class Edges(Protocol):
    """Links z² to the surprise log(1/level), at each time of a clock."""

    def surprise(self, square: Floats, clock: Floats) -> Floats: ...

    def square(self, surprise: Floats | float, clock: Floats) -> Floats: ...


class Boundary(Edges, Protocol):
    """Edges whose clock can be read from any look alone."""

    def clock(self, looks: LookProgress) -> Floats: ...


@dataclass(frozen=True)
class FlatBoundary:
    """A flat boundary up to a planned last row, by the reflection principle. Asymptotic."""

    last_row: int

    def clock(self, looks: LookProgress) -> Floats:
        """The sum's variance at the last row over its variance now, erring high.

        Weights of mean square k mean that information has grown like the k-th power of the rows.
        """
        rows = np.maximum(looks.n - looks.waited, 1)
        power = np.clip(looks.weight_squares / rows, 1.0, STEEPEST_GROWTH)
        ratio: Floats = (1 + (self.last_row - looks.n) / rows) ** power
        return ratio

    def surprise(self, square: Floats, clock: Floats) -> Floats:
        surprise: Floats = -log_ndtr(-np.sqrt(square / clock)) - np.log(4)
        return surprise

    def square(self, surprise: Floats | float, clock: Floats) -> Floats:
        square: Floats = clock * ndtri_exp(-surprise - np.log(4)) ** 2
        return square


@dataclass(frozen=True)
class LineBoundary:
    """The two straight boundaries that are tightest at a planned last row, by Ville. Exact."""

    last_row: int

    def clock(self, looks: LookProgress) -> Floats:
        rows: Floats = slab_rows(looks.weight_squares)
        return (self.last_row + rows) ** 2 / (4 * self.last_row * rows)

    def surprise(self, square: Floats, clock: Floats) -> Floats:
        surprise: Floats = square / (2 * clock) - np.log(2)
        return surprise

    def square(self, surprise: Floats | float, clock: Floats) -> Floats:
        square: Floats = 2 * clock * (surprise + np.log(2))
        return square


@dataclass(frozen=True)
class MixtureBoundary:
    """Theorem 1 in one dimension, averaged over priors U = ρ with the given shares.

    The smallest prior comes first.
    """

    priors: Floats
    shares: Floats

    @classmethod
    def open_ended(cls) -> "MixtureBoundary":
        """At level 0.05, z is 3.4 to 3.6 from a hundred rows to ten million."""
        shares = np.array([0.10, 0.18, 0.22, 0.20, 0.15, 0.09, 0.04, 0.02])
        return cls(10.0 ** np.arange(0.5, 8), shares)

    @classmethod
    def narrowest_at(cls, rows: int, surprise: float) -> "MixtureBoundary":
        """The one prior that is best at `rows`: rows/ρ solves r = 2·surprise + log(1 + r)."""
        ratio = -1 - lambertw(-np.exp(-1 - 2 * min(surprise, LARGEST_SURPRISE)), -1).real
        return cls(np.array([rows / ratio]), np.ones(1))

    def clock(self, looks: LookProgress) -> Floats:
        rows: Floats = slab_rows(looks.weight_squares)
        return rows

    def surprise(self, square: Floats, clock: Floats) -> Floats:
        surprise: Floats = log_mixture(self.priors[:, None], self.shares[:, None], clock, square)[0]
        return surprise

    def square(self, surprise: Floats | float, clock: Floats) -> Floats:
        priors, shares = self.priors[:, None], self.shares[:, None]
        square: Floats = mixture_square(priors, shares, clock, surprise, 0.0)
        return square


class LastLookBoundary:
    """Half of the level for the last look alone, whose clock is 0, and half for all before it."""

    def surprise(self, square: Floats, clock: Floats) -> Floats:
        earlier = MixtureBoundary.open_ended().surprise(square, clock) - np.log(2)
        return np.where(clock > 0, earlier, FlatBoundary(1).surprise(square, np.ones(1)))

    def square(self, surprise: Floats | float, clock: Floats) -> Floats:
        earlier = MixtureBoundary.open_ended().square(surprise + np.log(2), slab_rows(clock))
        return np.where(clock > 0, earlier, FlatBoundary(1).square(surprise, np.ones(1)))


@jitable
def log_mixture(priors: Floats, shares: Floats, rows: Any, square: Any) -> tuple[Any, Any]:
    """The log of the mixed martingale where z² = `square` and W = `rows`, and its slope in z²."""
    # The smallest prior has the largest exponent. Taking that out keeps the sum from overflowing.
    steepest = rows * (1 / (rows + priors[0]))
    total, slope = 0.0, 0.0
    for at in each(len(priors)):
        inverse = 1 / (rows + priors[at])
        # The height holds exp(−½ penalty), as a root because that is cheaper than a log.
        gain, height = rows * inverse, shares[at] * np.sqrt(priors[at] * inverse)
        part = height * np.exp(log_martingale(square * (gain - steepest), 0.0))
        total, slope = total + summed(part), slope + summed(part * gain)
    return log_martingale(square * steepest, 0.0) + np.log(total), slope / (2 * total)


@jitable
def mixture_square(priors: Floats, shares: Floats, rows: Any, surprise: Any, guess: Any) -> Any:
    """The z² at which `log_mixture` reaches `surprise`. It is convex, so any `guess` will do."""
    square = np.maximum(guess, threshold(0.0, surprise))
    for _ in range(MOST_STEPS):
        reached, slope = log_mixture(priors, shares, rows, square)
        step = (reached - surprise) / slope
        square = square - step
        if everywhere(np.abs(step) <= LAST_STEP * np.abs(square)):
            break
    return square


@jitable
def slab_rows(weight_squares: Any) -> Any:
    """W. Without a slab z is idle, and any count serves to index the levels by it."""
    return pick(weight_squares > 0, weight_squares, IDLE_ROWS)
