"""What blocks of neighbouring rows show of the split, and two arms compared within them."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.experiment.look_sums import LookSums
from anyreg.experiment.pairs import Method, Pair
from anyreg.inference.numerics import or_one

# The split is moving once its standardised CUSUM, or its blocks' scatter, passes this.
MOVING = 4.5
# Slower drift is caught by comparing within a few long stretches: pooling is dropped when that
# moves the estimate by this many standard errors.
STRETCHES, TOLERATED_BIAS = 12, 0.5
# Arms in runs this long, as a factor on the variance of their counts, were sorted.
SORTED = 20.0
# Fewer neighbouring rows cannot show whether arms come in runs.
LEAST_STEPS = 50
# How many rows' worth of an arm's total variance backs its variance within blocks.
PRIOR_ROWS = 10
# With fewer effective blocks, their scatter is too noisy to raise the variance.
LEAST_BLOCKS = 10


class Choice(NamedTuple):
    """Where each outcome `needs` blocks (looks, outcomes), and each look's `method` if one does."""

    needs: Flags
    method: Integers


class Blocks:
    """Pooling is kept while the split is steady: blocks are biased where arms follow outcomes."""

    def __init__(self, history: LookSums) -> None:
        self._history = history
        # Arms that come in runs, as households do, make their counts vary more.
        shares = history.totals().count / or_one(history.sizes)[:, None]
        chance = np.maximum(history.steps * (1 - np.vecdot(shares, shares)), 1e-9)
        factor = 2 * chance / np.maximum(history.switches, 1) - 1
        self._stickiness = np.where(history.steps >= LEAST_STEPS, np.maximum(factor, 1.0), 1.0)
        self.sorted: Flags = self._stickiness > SORTED

    @cached_property
    def _in_runs(self) -> Flags:
        return np.asarray((self._stickiness - 1) ** 2 * self._history.switches > MOVING**2)

    def moves(self, arms: list[int]) -> Flags:
        """At each look, whether the rows are sorted by arm or the split has moved."""
        found = self.sorted.copy()
        looks = np.flatnonzero(self._history.totals().count[:, arms].all(axis=1) & ~found)
        for look, cells in self._history.blocks(looks):
            found[look] = self._split_moves(look, cells[:, arms, 0])
        return found

    def steady(self, arms: list[int]) -> Flags:
        """Whether the split stayed as it was among the members that each look added."""
        found = np.ones(self._history.looks, bool)
        for look, counts in enumerate(self._history.added_block_counts()):
            added = counts[:, arms]
            found[look] = not (added.sum(axis=0).all() and self._split_moves(look, added))
        return found

    def allowing_for_runs(self, plain: Pair) -> Pair:
        """Rows in a run of one arm may be one user's, so the blocks show the variance too."""
        looks = np.flatnonzero(self._in_runs & (plain.method == Method.POOLED))
        scatter = plain.scatter.copy()
        for look, everyone in self._history.blocks(looks):
            cells, total = everyone[:, plain.arms], plain.own.count[look]
            errors = cells[..., 1:] - cells[..., :1] * cells[..., 1:].sum(axis=0) / total[:, None]
            weights = np.max(cells[..., 0] / total, axis=1)
            errors = errors[:, 1] / total[1] - errors[:, 0] / total[0]
            scatter[look] = _scatter(errors, weights / weights.sum())
        return replace(plain, scatter=scatter)

    def choose(self, plain: Pair, looks: Flags) -> Choice:
        """Where pooling will not do, among these `looks`."""
        needs, method = np.zeros((len(looks), plain.totals.outcomes), bool), plain.method.copy()
        origin, effects = self._history.origins(plain.arms), np.diff(plain.means, axis=1)[:, 0]
        variances = np.einsum("la,lamm->lm", plain.scale, plain.covariances)
        tolerated = np.where(variances > 0, TOLERATED_BIAS**2 * variances, np.inf)
        for look, everyone in self._history.blocks(np.flatnonzero(looks)):
            cells = everyone[:, plain.arms]
            moves = len(cells) > 1 and self._split_moves(look, cells[..., 0])
            if moves or self.sorted[look]:
                needs[look] = True
            elif len(cells) > 1:
                gaps = _within_stretches(cells, origin) - effects[look]
                needs[look] = (gaps**2 > tolerated[look])[: needs.shape[1]]
            passes = Method.UNEVEN_PASSES if moves else Method.SORTED
            method[look] = passes if self.sorted[look] else Method.BLOCKS
        return Choice(needs, method)

    def compare(self, plain: Pair, choice: Choice) -> Pair:
        """Within blocks, at the looks where an outcome needs that."""
        origin, fields = self._history.origins(plain.arms), dict[str, Any]()
        looks = choice.needs.any(axis=1) & (plain.method == Method.POOLED)
        for look, everyone in self._history.blocks(np.flatnonzero(looks)):
            found = {"method": choice.method[look]} | _within(everyone, origin, plain, look)
            for name, value in found.items():
                if name not in fields:
                    fields[name] = getattr(plain, name).copy()
                fields[name][look] = value
        return replace(plain, **fields)

    def _split_moves(self, look: int, counts: Floats) -> bool:
        sizes = counts[:, 0] + counts[:, 1]
        before, used = np.cumsum(sizes), sizes > 0
        share = counts[:, 1].sum() / (total := before[-1])
        variance, excess = share * (1 - share), counts[:, 1] - share * sizes
        if self._in_runs[look] and not self.sorted[look]:
            variance *= self._stickiness[look]
        # Two rows of slack keep a rare arm's Poisson tail from passing for drift.
        cusum = np.maximum(np.abs(np.cumsum(excess)) - 2, 0) ** 2
        if (cusum > MOVING**2 * variance / total * before * (total - before)).any():
            return True
        inverse = 1 / (variance * sizes[used])
        noise = np.sqrt(2 * len(inverse) + inverse.sum())
        return bool(excess[used] ** 2 @ inverse > len(inverse) + MOVING * noise)


def _within_stretches(cells: Floats, origin: Floats) -> Floats:
    """The effects, as a few long stretches give them."""
    count = min(STRETCHES, len(cells))
    edges = np.arange(count) * len(cells) // count
    weights, _, means = _means(np.add.reduceat(cells, edges), origin)
    return np.asarray(weights @ (means[:, 1] - means[:, 0]) / (weights.sum() or 1.0))


def _within(everyone: Floats, origin: Floats, plain: Pair, look: int) -> dict[str, Any]:
    """A pair's fields at one look: each block's difference, weighted by its precision."""
    weights, counts, means = _means(everyone[:, plain.arms], origin)
    if not weights.any():
        return {"method": Method.NO_SHARED_PERIOD}
    weights /= weights.sum()
    by_arm, arms = everyone.transpose(1, 0, 2), plain.arms
    between = (by_arm / or_one(by_arm[..., :1])).mT @ by_arm
    within = (plain.totals.products[look, :, 0] - between)[:, 1:, 1:]
    freedom = plain.totals.count[look] - np.count_nonzero(by_arm[..., 0], axis=1)
    backed = (within[arms] + PRIOR_ROWS * plain.covariances[look]) * (plain.covariances[look] != 0)
    mean = np.tensordot(weights, means, 1)
    errors = weights[:, None] * (means[:, 1] - means[:, 0] - (mean[1] - mean[0]))
    scale = weights**2 @ (1 / counts)
    return {
        "means": mean,
        "covariances": backed / (freedom[arms] + PRIOR_ROWS)[:, None, None],
        "scale": scale,
        "share": weights**4 @ counts**-3 / scale**2,
        "within": within.sum(axis=0),
        "freedom": freedom.sum(),
        "scatter": _scatter(errors, weights),
    }


def _means(cells: Floats, origin: Floats) -> tuple[Floats, Floats, Floats]:
    """Each block's precision n₀n₁/(n₀ + n₁), counts and means."""
    counts = np.maximum(cells[..., 0], 1.0)
    weights = cells[:, 0, 0] * cells[:, 1, 0] / (counts[:, 0] + counts[:, 1])
    return weights, counts, cells[..., 1:] / counts[..., None] + origin


def _scatter(errors: Floats, weights: Floats) -> Floats | float:
    """A sum's covariance from its blocks' errors, less that estimate's own standard error."""
    concentration = weights @ weights
    if concentration >= 1 / LEAST_BLOCKS:
        return 0.0
    scatter: Floats = errors.T @ errors / ((1 - concentration) * (1 + np.sqrt(2 * concentration)))
    return scatter
