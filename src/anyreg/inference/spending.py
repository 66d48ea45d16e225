"""A boundary that pays only for the looks that are taken, each with its own share of the level.

The looks' statistics are taken as standard normal and Markov, so this is asymptotic. Each edge is
found by carrying the density of the paths that have not crossed from one look to the next
(Armitage, McPherson and Rowe, 1969).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from anyreg.arrays import Flags, Floats, Integers
from anyreg.inference.numerics import MOST_STEPS, bisect

# A look that adds less than this standard deviation is charged as if it added so much, which errs
# wide and bounds the grid. Equal looks reach it after 400.
LEAST_STEP = 0.05
# Quadrature nodes for each step's width in the density's range, which gives z to 1e-4.
NODES_PER_STEP, LEAST_NODES = 1.1, 16
# No mass that matters lies beyond this z, and a look that spends less than this needs no search.
FARTHEST, LEAST_SHARE = 8.0, 1e-10
# The surprises between which p-values are interpolated. From the last on, no look gains from the
# earlier ones, which errs high.
SURPRISES = np.array([0.05, 0.7, 1.5, 3.0, 5.0, 8.0, 12.0, 17.0, 40.0])
LEAST_EXPONENT = np.float32(-40)


@dataclass(frozen=True)
class Spending:
    """By the k-th look, the share k^power / (k^power + half_spent^power) of the level is spent.

    With a planned end, it is Lan and DeMets' function of the O'Brien–Fleming type instead.
    """

    power: float = 1.5
    half_spent: float = 14.0

    @np.errstate(divide="ignore")
    def log_spent(self, surprise: Floats, looks: Floats, progress: Floats | None) -> Floats:
        """After so many `looks`, or at this share of the way to a planned end."""
        spent: Floats = (
            -surprise - np.log1p((self.half_spent / looks) ** self.power)
            if progress is None
            else math.log(4) + log_ndtr(ndtri_exp(-surprise - math.log(4)) / np.sqrt(progress))
        )
        return spent


@dataclass(frozen=True)
class LookSeries:
    """One statistic's looks: which are `taken`, and each one's correlation with the one before.

    `progress` is each look's share of the way to a planned end, if there is one.
    """

    taken: Flags
    correlations: Floats
    progress: Floats | None = None


class PeriodBoundary:
    """For several series of equally many looks. Its clock is a place in (looks, series)."""

    def __init__(self, spending: Spending, series: Sequence[LookSeries]) -> None:
        self._spending, self._series = spending, series
        taken = np.array([one.taken for one in series]).T
        self._shape = taken.shape
        self._counts = np.maximum(np.cumsum(taken, axis=0), 1.0).ravel()
        self._progress: Floats | None = None
        if (progress := series[0].progress) is not None:
            reached = np.maximum.accumulate(np.where(taken, progress[:, None], 0.0))
            before = np.vstack([np.zeros(len(series)), reached[:-1]])
            self._progress = np.array([np.repeat(progress, len(series)), before.ravel()])
        self._known: dict[float, Floats] = {}

    def square(self, surprise: Floats | float, clock: Floats) -> Floats:
        at, levels = clock.astype(np.int64), np.unique(surprise)
        if len(levels) != 1:
            return _edge(self._log_level(np.asarray(surprise), at)) ** 2
        if (level := float(levels[0])) not in self._known:
            self._known[level] = self._edges(levels)[0]
        square: Floats = self._known[level][at] ** 2
        return square

    def surprise(self, square: Floats, clock: Floats) -> Floats:
        """0 where even a level of 1 would not be crossed."""
        at, log_level = clock.astype(np.int64), math.log(2) + log_ndtr(-np.sqrt(square))
        most = -log_level
        return bisect(lambda surprise: self._log_level(surprise, at) > log_level, most, 0 * most)

    def _log_shares(self, surprise: Floats, at: Integers | slice) -> Floats:
        """What these looks may spend."""
        counts, progress = self._counts[at], self._progress
        now, before = (
            self._spending.log_spent(
                surprise, counts - lag, None if progress is None else progress[lag, at]
            )
            for lag in (0, 1)
        )
        shares: Floats = now + np.log(-np.expm1(np.minimum(before - now, -1e-12)))
        return shares

    def _edges(self, surprises: Floats) -> Floats:
        """z, (surprises, places)."""
        shares = self._log_shares(surprises[:, None], slice(None)).reshape(-1, *self._shape)
        found = _edge(shares)
        for column, one in enumerate(self._series):
            taken = np.flatnonzero(one.taken)
            if len(taken):
                chained = np.multiply.reduceat(
                    one.correlations[: taken[-1] + 1], np.append(0, taken[:-1] + 1)
                )
                found[:, taken, column] = edges(shares[:, taken, column], chained)
        return found.reshape(len(surprises), -1)

    @cached_property
    def _gains(self) -> Floats:
        """The log of each look's own level over its share, at each of `SURPRISES`."""
        own = math.log(2) + log_ndtr(-self._edges(SURPRISES[:-1]))
        gains = own - self._log_shares(SURPRISES[:-1, None], slice(None))
        return np.vstack([np.maximum(gains, 0.0), np.zeros(gains.shape[1])])

    def _log_level(self, surprise: Floats, at: Integers) -> Floats:
        """The level at which each look alone is tested, interpolated between the surprises."""
        place = np.interp(surprise, SURPRISES, np.arange(len(SURPRISES)))
        below = np.minimum(place.astype(np.int64), len(SURPRISES) - 2)
        lower, upper = self._gains[below, at], self._gains[below + 1, at]
        level: Floats = (
            self._log_shares(np.maximum(surprise, 0.0), at)
            + lower
            + (place - below) * (upper - lower)
        )
        return level


def edges(log_shares: Floats, correlations: Floats) -> Floats:
    """The z (levels, looks) that each look is the first to cross with the chance of its share.

    >>> spent = Spending().log_spent(-np.log([0.05]), np.arange(6), np.arange(6) / 5)
    >>> shares = np.log(np.diff(np.exp(spent)))
    >>> edges(shares[None], np.sqrt(np.arange(5) / np.arange(1, 6))).round(3).tolist()
    [[4.877, 3.357, 2.68, 2.29, 2.031]]
    """
    found = _edge(log_shares)
    steps = np.maximum(np.sqrt(np.maximum(1 - correlations**2, 0.0)), LEAST_STEP)
    steps[0] = 1.0
    # The density is even, so only its upper half is worked out.
    points, mass = np.zeros((len(found), 1)), np.ones((len(found), 1))
    for look, step in enumerate(steps.tolist()):
        centres = points * math.sqrt(1 - step**2)
        if look:
            found[:, look] = _searched(
                centres, mass, step, log_shares[:, look], found[:, look - 1], found[:, look]
            )
        if look + 1 == len(steps):
            break
        reach = np.minimum(found[:, look, None], FARTHEST)
        nodes, weights = _upper_nodes(NODES_PER_STEP * reach.max() / min(step, steps[look + 1]))
        # Single precision is enough, and a floor keeps exp from the slow numbers near underflow.
        gaps = (reach * nodes / step).astype(np.float32)[:, :, None] - (centres / step).astype(
            np.float32
        )[:, None]
        kernel = np.exp(np.maximum(np.float32(-0.5) * gaps * gaps, LEAST_EXPONENT))
        density = (kernel @ mass.astype(np.float32)[:, :, None])[..., 0]
        upper = density * weights * reach / (step * math.sqrt(2 * math.pi))
        points, mass = np.hstack([reach * nodes, -reach * nodes]), np.hstack([upper, upper])
    return found


def _searched(
    centres: Floats, mass: Floats, step: float, target: Floats, last: Floats, alone: Floats
) -> Floats:
    """By Newton's method on the log of the chance to cross. `alone` is the edge of a first look."""
    logs, edge = np.log(2 * mass + 1e-300), np.minimum(last, alone)
    settled = target < math.log(LEAST_SHARE)
    for _ in range(MOST_STEPS):
        scores = (centres - edge[:, None]) / step
        tails = logs + log_ndtr(scores)
        top = tails.max(axis=1)
        total = np.exp(tails - top[:, None]).sum(axis=1)
        slope = np.exp(logs - 0.5 * scores * scores - top[:, None]).sum(axis=1) / total
        move = (top + np.log(total) - target) * step * math.sqrt(2 * math.pi) / slope
        edge, before = np.minimum(np.maximum(edge + move, 0.0), alone), edge
        if np.all(settled | (np.abs(edge - before) < 1e-3 * step)):
            break
    return np.where(settled, alone, edge)


def _edge(log_level: Floats) -> Floats:
    """The z of a two-sided test alone."""
    edge: Floats = -ndtri_exp(np.minimum(log_level, 0.0) - math.log(2))
    return edge


def _upper_nodes(wanted: float) -> tuple[Floats, Floats]:
    """The positive half of Gauss–Legendre's rule on [−1, 1], in sizes that recur."""
    return _half_rule(max(LEAST_NODES, 8 * math.ceil(wanted / 8)))


@cache
def _half_rule(count: int) -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.legendre.leggauss(2 * count)
    return nodes[count:], weights[count:]
