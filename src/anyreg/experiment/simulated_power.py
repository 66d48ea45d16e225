"""The chance of the right decision where a few rows carry the variance, by drawing experiments.

Only each look's sums are drawn, from the counts in a few bins, so the cost hardly grows with rows.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.experiment.outcome import Bins
from anyreg.experiment.planned_looks import CROWDED, PlannedLooks, Timetable
from anyreg.experiment.power import Contest
from anyreg.inference.bounded_means import BoundedMeans
from anyreg.inference.effects import Effects
from anyreg.inference.guard import Sides
from anyreg.inference.moments import Moments
from anyreg.inference.numerics import or_one

# They give a power of 80% a standard error of 0.9 points.
RUNS = 2000
# The draws serve every length up to a power of two, and leave out looks this many times earlier.
REACH = 24


class _Arm(NamedTuple):
    """At each look of each run: the residuals' mean and variance, and the values' Σr² to Σr⁴."""

    counts: Floats
    mean: Floats
    variance: Floats
    squares: Floats
    cubes: Floats
    fourths: Floats

    @classmethod
    def drawn(cls, bins: Bins, added: Integers, rng: np.random.Generator) -> "_Arm":
        """`added` (runs, looks) counts the rows since the look before."""
        in_bins = rng.multinomial(added, bins.chances).astype(np.float64)
        powers = np.tensordot(in_bins, bins.powers, 1)
        within = np.maximum(bins.powers[:, 1, 0] - bins.powers[:, 0, 0] ** 2, 0.0)
        # Rows vary within their bins too, which moves the mean, and the squares only with it.
        noise = np.sqrt(in_bins @ within) * rng.standard_normal(added.shape)
        counts, unused = added.cumsum(axis=1).ravel(), np.zeros(0)
        sums = powers.cumsum(axis=1).reshape(-1, 4, 2)
        central = Moments(unused, counts, unused, unused, sums).central()
        mean = (sums[:, 0, 0] + noise.cumsum(axis=1).ravel()) / or_one(counts)
        return cls(1.0 * counts, mean, central[0, :, 0] / or_one(counts - 1), *central[..., 1])


class _Runs(NamedTuple):
    """Each run's looks in turn. Where a rate is `bounded`, the `effects` do not count."""

    effects: Effects
    bounded: Flags
    bounds_decide: Flags


class Simulation:
    """Its draws are seeded, so that a plan always gives the same answer."""

    def __init__(self, contest: Contest, timetable: Timetable) -> None:
        self._contest, self._timetable = contest, timetable
        self._arms: dict[tuple[bytes, int, float], _Arm] = {}
        self._runs: dict[tuple[bytes, float], _Runs] = {}
        self._bounds: dict[tuple[float, ...], tuple[float, float]] = {}

    def power(self, effect: float, looks: PlannedLooks) -> tuple[float, float]:
        """At some look, and at the last, which is interpolated between two that were drawn."""
        rows = int(looks.n[-1])
        grid = self._grid(rows)
        if (key := (grid.tobytes(), effect)) not in self._runs:
            self._runs[key] = self._run(grid, effect)
        earlier = int(np.searchsorted(grid, rows))
        around = [max(earlier - 1, 0), earlier]
        squares = np.append(
            np.interp(grid[:earlier], looks.n, looks.squares),
            np.repeat([looks.squares[-1], looks.last_square], 2),
        )
        right = self._decided(self._runs[key], [*range(earlier), *around, *around], squares, effect)
        right[earlier:-2] |= right[:earlier].any(axis=0)
        ever, at_end = right[earlier:].mean(axis=1).reshape(2, 2)
        return float(np.interp(rows, grid[around], ever)), float(
            np.interp(rows, grid[around], at_end)
        )

    def _grid(self, rows: int) -> Integers:
        most = 2 ** math.ceil(math.log2(rows))
        grid = self._timetable.grid(most)
        grid = grid[grid * REACH >= most]
        below, above = grid[grid <= rows], grid[grid >= rows]
        between = len(below) and len(above) and above[0] <= CROWDED**2 * below[-1]
        return grid if between else np.append(below[below < rows], rows)

    def _arm(self, grid: Integers, arm: int, effect: float) -> _Arm:
        contest = self._contest
        # Only a rate's shape depends on the effect.
        effect *= arm * contest.outcome.rate
        if (key := (grid.tobytes(), arm, effect)) not in self._arms:
            bins = contest.outcome.arm_bins(effect)
            shares = np.append(contest.shares, max(1 - contest.shares.sum(), 0.0))
            added = np.random.default_rng(0).multinomial(
                np.diff(grid, prepend=0), shares, (RUNS, len(grid))
            )
            self._arms[key] = _Arm.drawn(bins, added[..., arm], np.random.default_rng(1 + arm))
        return self._arms[key]

    def _run(self, grid: Integers, effect: float) -> _Runs:
        contest, outcome = self._contest, self._contest.outcome
        # With the arms apart in memory, the guard's sums over them are quick.
        pairs = zip(*(self._arm(grid, arm, effect) for arm in (0, 1)), strict=True)
        counts, mean, variance, *sums = (np.array(pair).T for pair in pairs)
        spreads, each = outcome.spreads(effect), outcome.residual_variances(effect, contest.shares)
        sums = [own * spreads**order for order, own in enumerate(sums, 2)]
        scale = 1 / or_one(counts)
        if outcome.rate:
            rates = outcome.sd * spreads * mean + [outcome.mean, outcome.mean + effect]
            yeses = np.rint(rates * counts)
            varied = (yeses > 0) & (yeses < counts)
            variance, sums = variance * varied, [own * varied for own in sums]
        variance = variance * each * (counts.min(axis=1, keepdims=True) > 0)
        sides = Sides(counts, variance, scale, scale**2, *sums)
        effects = contest.guarded(grid, mean * np.sqrt(each) + [0.0, effect / outcome.sd], sides)
        bounded, decide = np.zeros((2, len(counts)), bool)
        if outcome.rate:
            bounded = ~(varied.all(axis=1) & effects.usable) & counts.all(axis=1)
            shares, rows = yeses[bounded] / counts[bounded], np.tile(grid, RUNS)[bounded]
            decide[bounded] = self._by_bounds(shares, rows, effect)
        return _Runs(effects, bounded, decide)

    def _by_bounds(self, shares: Floats, rows: Integers, effect: float) -> Flags:
        """The exact bounds that serve while a rate shows too little noise, whatever the looks.

        They are costly, so arms take their expected sizes, and each case is worked out once.
        """
        contest, known = self._contest, self._bounds
        sizes = np.ceil(rows[:, None] * contest.shares)
        cases = list(map(tuple, np.hstack([np.rint(shares * sizes), sizes]).tolist()))
        if new := sorted(set(cases) - known.keys()):
            yeses, sizes = np.hsplit(np.array(new), 2)
            means = BoundedMeans.of_rates(yeses / sizes, sizes)
            if contest.goal.relative:
                lower, upper = (end - 1 for end in means.ratio(contest.surprise))
            else:
                lower, upper = means.difference(contest.surprise)
            known.update(zip(new, zip(lower, upper, strict=True), strict=True))
        lower, upper = np.reshape([known[case] for case in cases], (-1, 2)).T
        return contest.is_right((lower, upper), effect)

    def _decided(self, runs: _Runs, at: list[int], squares: Floats, effect: float) -> Flags:
        """(looks, runs), if the looks `at` these places of the grid need these z²."""
        contest = self._contest
        cells = np.add.outer(at, np.arange(RUNS) * (len(runs.bounded) // RUNS))
        effects = replace(runs.effects.at(cells), clock=contest.clock(squares)[:, None])
        if contest.goal.relative:
            lower, upper = effects.lift_ends(contest.surprise)
        else:
            lower, upper = (end * contest.outcome.sd for end in effects.ends(contest.surprise))
        right = contest.is_right((lower, upper), effect)
        return np.where(runs.bounded[cells], runs.bounds_decide[cells], right)
