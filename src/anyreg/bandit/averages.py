"""Differences between arms' mean rewards over all contexts, whatever the shape of the rewards.

Each reward is weighted by one over its propensity, which undoes the policy's taste in contexts.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from anyreg.arrays import Floats, Integers, grown
from anyreg.bandit.rounds import ARM, ID, PROPENSITY, REWARD
from anyreg.inference.boundary import Boundary
from anyreg.inference.bounded_means import BoundedMeans
from anyreg.inference.declared import Bounded
from anyreg.inference.effects import Effects, Measure
from anyreg.inference.guard import SHOWING_ROWS, UNSEEN_OUTLIERS, Sides
from anyreg.inference.moments import Moments
from anyreg.inference.numerics import or_one

_COUNTS = ("first_ids", "rounds", "barred")


class Gaps(NamedTuple):
    estimate: Floats
    lower: Floats
    upper: Floats


class Averages:
    """Each arm's weighted moments, over the decisions from its `first_ids` on.

    `rounds` counts those that have had a reward, whichever arm they went to. `barred` counts those
    for which `eligible` left the arm out.
    """

    def __init__(self, floor: float, bounds: Bounded | None) -> None:
        self.floor, self.bounds = floor, bounds
        self.moments = Moments.zeros(np.zeros((0, 2)), 1)
        self.first_ids: Integers = np.zeros(0, np.int64)
        self.rounds: Integers = np.zeros(0, np.int64)
        self.barred: Integers = np.zeros(0, np.int64)
        self.range = np.array([np.inf, -np.inf])

    def resize(self, arms: int, next_id: int) -> None:
        old = len(self.rounds)
        for name in _COUNTS:
            setattr(self, name, grown(getattr(self, name), (arms,)))
        self.first_ids[old:], self.moments = next_id, self.moments.sized(arms, 2)

    def bar(self, active: Floats, eligible: Floats, decisions: int) -> None:
        self.barred += decisions * (active > eligible)

    def add(self, rows: Floats) -> None:
        """Rows of a warm start, whose id is −1, have no propensity and do not count."""
        if not self.floor:
            return
        self.rounds += len(rows) - np.searchsorted(np.sort(rows[:, ID]), self.first_ids)
        arms = rows[:, ARM].astype(np.int64)
        own = np.flatnonzero(rows[:, ID] >= self.first_ids[arms])
        if not len(own):
            return
        own = own[np.argsort(arms[own], kind="stable")]
        played, starts, counts = np.unique(arms[own], return_index=True, return_counts=True)
        rewards = rows[own, REWARD]
        u = np.array([np.ones(len(own)), rewards - np.repeat(rewards[starts], counts)])
        origins = np.column_stack([np.zeros(len(played)), rewards[starts]])
        runs = Moments.of_runs(u, starts, 1 / rows[own, PROPENSITY], origins, 1)
        added = Moments.zeros(np.zeros((len(self.rounds), 2)), 1)
        for whole, part in zip(added.arrays, runs.arrays, strict=True):
            whole[played] = part
        self.moments += added
        self.range[:] = min(self.range[0], rewards.min()), max(self.range[1], rewards.max())

    @property
    def means(self) -> Floats:
        total, weighted = self.moments.products[:, 0, 0].T
        return np.where(total > 0, self.moments.origin[:, 1] + weighted / or_one(total), np.nan)

    def barred_shares(self, next_id: int) -> Floats:
        return np.minimum(self.barred / or_one(1.0 * next_id - self.first_ids), 1.0)

    def gaps(self, pairs: Integers, surprise: float, boundary: Boundary, next_id: int) -> Gaps:
        """For each of the `pairs` (n, 2) of arms, the second less the first."""
        estimate = np.diff(self.means[pairs])[:, 0]
        if self.bounds:
            ends = self._scaled_sums(pairs, self.bounds).difference(surprise)
            lower, upper = (self.bounds.high - self.bounds.low) * np.array(ends)
            return Gaps(estimate, np.fmin(lower, estimate), np.fmax(upper, estimate))
        rows = self.rounds.max(keepdims=True)
        effects = Effects.of(measure := self._measure(pairs), rows, boundary, False)
        # Arms that always pay the same show no noise. Only unseen rounds could close their gap.
        fewest = measure.sides.counts.min(axis=1)
        steady = ~measure.sides.squares.any(axis=1) & (fewest >= SHOWING_ROWS) & (estimate != 0)
        lower, upper = replace(
            effects,
            var_effect=~steady * effects.var_effect + self._unseen(pairs, measure),
            usable=effects.usable | steady,
            freedom=np.where(steady, fewest, effects.freedom),
        ).ends(surprise)
        # Where an arm was not eligible, it might have earned anything that any arm has.
        shares = self.barred_shares(next_id)[pairs, None]
        down, up = np.moveaxis(shares * np.nan_to_num(self.range - self.means[pairs, None]), -1, 0)
        return Gaps(estimate, lower + down[:, 1] - up[:, 0], upper + up[:, 1] - down[:, 0])

    def _scaled_sums(self, pairs: Integers, bounds: Bounded) -> BoundedMeans:
        """Of w·(y − low) and w·(high − y), over the range. They are 0 in other arms' rounds."""
        origin, products = self.moments.origin[pairs, 1], self.moments.products[pairs]
        starts = np.stack([origin - bounds.low, bounds.high - origin], axis=-1)
        forms = np.stack(np.broadcast_arrays(starts, [1.0, -1.0]), axis=-1)
        forms /= bounds.high - bounds.low
        totals = np.einsum("pasi,pai->pas", forms, products[:, :, 0, 0])
        squares = np.einsum("pasi,paij,pasj->pas", forms, products[:, :, 1], forms)
        rows = np.repeat(1.0 * self.rounds[pairs, None], 2, axis=-1)
        # A sum that should be 0 may keep some rounding.
        real = (totals > 1e-12 * rows) & (squares > 0)
        return BoundedMeans(rows, real * totals, real * squares)

    def _unseen(self, pairs: Integers, measure: Measure) -> Floats:
        """An arm is seldom played where it does badly, so a few such rounds may not have shown."""
        sides, totals = measure.sides, or_one(self.moments.products[pairs, 0, 0, 0])
        large_square = np.max(sides.fourths / or_one(sides.squares), axis=1) + measure.effect**2
        heaviest = 1 / (min(self.floor, 1 / len(self.rounds)) * totals.min(axis=1))
        return np.asarray(UNSEEN_OUTLIERS * large_square * heaviest**2)

    def _measure(self, pairs: Integers) -> Measure:
        moments, means = self.moments, np.nan_to_num(self.means)
        total, second = or_one(moments.products[:, 0, 0, 0]), moments.products[:, 1]
        squares, counts = or_one(second[:, 0, 0]), moments.count.astype(float)
        mean, central = means - moments.origin[:, 1], moments.central()[..., 0]
        effect = np.diff(means[pairs])[:, 0]
        variance = (central[0] / or_one(counts))[pairs] * counts[pairs].all(axis=1, keepdims=True)
        scale = (squares / total**2)[pairs]
        zeros = np.zeros(len(pairs))
        return Measure(
            effect=effect,
            baseline=zeros,
            var_effect=np.sum((moments.scatter(mean) / total**2)[pairs], axis=1),
            var_baseline=zeros,
            covariance=zeros,
            denominator_error=zeros,
            information=zeros + 1,
            sides=Sides(counts[pairs], variance, scale, scale**2, *central[:, pairs]),
        )

    def saved(self) -> dict[str, Any]:
        counts = {name: getattr(self, name) for name in _COUNTS}
        return {**counts, "moments": self.moments.saved(), "reward_range": self.range}

    def restore(self, saved: dict[str, Any]) -> None:
        for name in _COUNTS:
            getattr(self, name)[:] = saved[name]
        self.moments, self.range[:] = Moments.restored(saved["moments"]), saved["reward_range"]
        if self.moments.origin.shape[1] != 2 or self.moments.outcomes != 1:
            raise ValueError("its averages are not those of one reward")
