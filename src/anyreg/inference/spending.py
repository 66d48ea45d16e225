"""A boundary that pays only for the looks that are taken, each with its own share of the level.

The looks' statistics are taken as standard normal and Markov, so this is asymptotic. Each edge is
found by carrying the density of the paths that have not crossed from one look to the next
(Armitage, McPherson and Rowe, 1969).
"""

import math
from collections import defaultdict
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
# So many give a level to a few percent, which is enough for a p-value.
ROUGH_NODES_PER_STEP = 0.8
# Paths that are this many steps away do not reach a point.
OUT_OF_REACH = 6.0
# No mass that matters lies beyond this z, and a look that spends less than this needs no search.
FARTHEST, LEAST_SHARE = 8.0, 1e-10
# The surprises between which p-values are interpolated. From the last on, no look gains from the
# earlier ones, which errs high.
SURPRISES = np.array([0.1, 0.5, 1.4, 3.0, 5.2, 8.0, 12.0, 40.0])
LEAST_EXPONENT = np.float32(-40)


@dataclass(frozen=True)
class Spending:
    """By the k-th look, the share k^power / (k^power + half_spent^power) of the level is spent.

    With a planned end, it is Lan and DeMets' function of the O'Brien–Fleming type instead.
    """

    power: float = 1.7
    half_spent: float = 15.0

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

    def _edges(self, surprises: Floats, fineness: float = NODES_PER_STEP) -> Floats:
        """z, (surprises, places). Series whose looks are the same ones are solved together."""
        shares = self._log_shares(surprises[:, None], slice(None)).reshape(-1, *self._shape)
        found, alike = _edge(shares), defaultdict(list)
        for column, one in enumerate(self._series):
            alike[one.taken.tobytes()].append(column)
        for columns in alike.values():
            taken = np.flatnonzero(self._series[columns[0]].taken)
            if len(taken):
                links = np.array([self._series[at].correlations[: taken[-1] + 1] for at in columns])
                chained = np.multiply.reduceat(links, np.append(0, taken[:-1] + 1), axis=1)
                chained, kinds = np.unique(chained, axis=0, return_inverse=True)
                own = np.repeat(shares[:, taken, columns[0]], len(chained), axis=0)
                solved = edges(own, np.tile(chained, (len(surprises), 1)), fineness)
                found[:, taken[:, None], columns] = solved.reshape(-1, *chained.shape)[:, kinds].mT
        return found.reshape(len(surprises), -1)

    @cached_property
    def _gains(self) -> Floats:
        """The log of each look's own level over its share, at each of `SURPRISES`."""
        # Far edges need more nodes, which the near ones should not wait for.
        batches = np.split(SURPRISES[:-1], [4] if len(self._series) > 2 else [])
        found = np.vstack([self._edges(batch, ROUGH_NODES_PER_STEP) for batch in batches])
        own = math.log(2) + log_ndtr(-found)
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


def edges(log_shares: Floats, correlations: Floats, fineness: float = NODES_PER_STEP) -> Floats:
    """The z (series, looks) that each look is the first to cross with the chance of its share.

    >>> spent = Spending().log_spent(-np.log([0.05]), np.arange(6), np.arange(6) / 5)
    >>> shares = np.log(np.diff(np.exp(spent)))
    >>> edges(shares[None], np.sqrt(np.arange(5) / np.arange(1, 6))).round(3).tolist()
    [[4.877, 3.357, 2.68, 2.29, 2.031]]
    """
    found = _edge(log_shares)
    # Rounding keeps the last digits of a sum, which follow its order, from reaching the result.
    steps = np.sqrt(np.maximum(1 - correlations**2, 0.0)).round(5).clip(LEAST_STEP)
    steps = np.broadcast_to(steps, found.shape).T[..., None].copy()
    steps[0] = 1.0
    # The density is even, so only its upper half is carried, and mirrored as far as it reaches.
    points, mass = np.zeros((len(found), 1)), np.full((len(found), 1), 0.5)
    for look, step in enumerate(steps):
        centres = points * (np.sqrt(1 - step**2) / step)  # in steps
        near = np.count_nonzero(centres.min(axis=0) < OUT_OF_REACH)
        centres, mass = np.hstack([-centres[:, :near], centres]), np.hstack([mass[:, :near], mass])
        if look:
            alone, last = found[:, look] / step[:, 0], found[:, look - 1] / step[:, 0]
            found[:, look] = step[:, 0] * _searched(centres, mass, log_shares[:, look], last, alone)
        if look + 1 == len(steps):
            break
        reach = np.minimum(found[:, look, None], FARTHEST)
        nodes, weights = _upper_nodes(fineness * np.max(reach / np.minimum(step, steps[look + 1])))
        points = reach * nodes
        # Single precision is enough, and a floor keeps exp from the slow numbers near underflow.
        kernel = (points / step).astype(np.float32)[..., None] - centres.astype(np.float32)[:, None]
        kernel *= kernel
        kernel *= np.float32(-0.5)
        np.exp(np.maximum(kernel, LEAST_EXPONENT, out=kernel), out=kernel)
        density = (kernel @ mass.astype(np.float32)[..., None])[..., 0]
        mass = density * weights * (reach / (step * math.sqrt(2 * math.pi)))
    return found


def _searched(centres: Floats, mass: Floats, target: Floats, last: Floats, alone: Floats) -> Floats:
    """By Newton's method on the log of the chance to cross, in units of the step.

    `alone` is the edge of a first look.
    """
    settled, edge = target < math.log(LEAST_SHARE), np.minimum(last, alone)
    # The edge is no lower than the point above which twice its share lies already.
    above = np.cumsum(mass[:, ::-1], axis=1)[:, ::-1] >= np.exp(target)[:, None]
    lowest = np.where(above, centres, -np.inf).max(axis=1, keepdims=True) - OUT_OF_REACH
    first = int(np.argmax((centres >= lowest).any(axis=0)))
    centres, logs = centres[:, first:], np.log(2 * mass[:, first:] + 1e-300)
    for _ in range(MOST_STEPS):
        scores = centres - edge[:, None]
        tails = logs + log_ndtr(scores)
        top = tails.max(axis=1)
        total = np.exp(tails - top[:, None]).sum(axis=1)
        slope = np.exp(logs - 0.5 * scores * scores - top[:, None]).sum(axis=1) / total
        move = (top + np.log(total) - target) * math.sqrt(2 * math.pi) / slope
        edge, before = np.minimum(np.maximum(edge + move, 0.0), alone), edge
        if np.all(settled | (np.abs(edge - before) < 0.02)):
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
