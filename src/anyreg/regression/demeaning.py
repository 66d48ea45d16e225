"""Take the effects of several factors out of columns, without a dummy for any level."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import coo_array

from anyreg.arrays import Flags, Floats, Integers
from anyreg.errors import DataError

# The search ends when a further sweep would move a column by this share of its length.
SETTLED = 1e-11
# Summing a level's rows leaves about this share of a column, so nothing smaller can be searched.
SUMMING_ERROR = 1e-13
# What is left of an absorbed column may be this many times the last sweep, if levels link weakly.
WEAK_LINKS = 1e3
# A chain of levels takes a step for each. Panels take tens of steps.
MOST_STEPS = 20_000
# A table of levels against levels is dense if it has at most so many cells for each row,
CELLS_PER_ROW = 8
# and so many columns.
DENSE_LEVELS = 200


class Demeaner:
    """For rows that were multiplied by `ones`, the roots of their weights.

    The factor with most levels goes out exactly, by its means. That leaves one equation for each
    level of the others, which conjugate gradients solve.
    """

    def __init__(self, factors: Sequence[Integers], ones: Floats) -> None:
        self.factors, self.ones = factors, ones
        weights = ones * ones
        self.totals = [np.bincount(factor, weights) for factor in factors]
        self.largest = int(np.argmax(list(map(len, self.totals))))
        self.others = [at for at in range(len(factors)) if at != self.largest]
        if self.others:
            self._diagonal = np.concatenate([self.totals[at] for at in self.others])
            self._starts = np.cumsum([0, *(len(self.totals[at]) for at in self.others)])
            self._links, self._times = self._equations(weights)

    def take_out(self, column: Floats) -> tuple[list[Floats], float]:
        """Demean in place. Gives each factor's effects, and the length that errors could leave."""
        ones, main, totals = self.ones, self.factors[self.largest], self.totals[self.largest]
        error = SUMMING_ERROR * float(np.linalg.norm(column))
        means = np.bincount(main, ones * column) / totals
        column -= ones * means.take(main)
        if not self.others:
            return [means], 10 * error
        error += SETTLED * float(np.linalg.norm(column))
        weighted = ones * column
        sums = np.concatenate([np.bincount(self.factors[at], weighted) for at in self.others])
        solved = self._solve(np.asarray(sums, float), error)
        effects = np.split(solved, self._starts[1:-1])
        effects.insert(self.largest, -(self._links @ solved) / totals)
        column -= ones * total_effect(effects, self.factors)
        effects[self.largest] += means
        return effects, WEAK_LINKS * error

    def _equations(self, weights: Floats) -> tuple[Any, Callable[[Floats], Floats]]:
        """The weight that each main level shares with each other one, and v ↦ DᵀMDv.

        D is the other factors' dummies, and M takes out the main factor's means.
        """
        main, totals = self.factors[self.largest], self.totals[self.largest]
        size = len(self._diagonal)
        levels = [self.factors[at] + self._starts[k] for k, at in enumerate(self.others)]
        dense = size <= DENSE_LEVELS and len(totals) * size <= CELLS_PER_ROW * len(main)

        def shared(rows: Integers, count: int, columns: Integers) -> Any:
            table = coo_array((weights, (rows, columns)), (count, size))
            return table.toarray() if dense else table.tocsr()

        links: Any = sum(shared(main, len(totals), own) for own in levels)
        pairs = [shared(one, size, two) for k, one in enumerate(levels) for two in levels[:k]]
        among: Any = sum(pair + pair.T for pair in pairs) if pairs else coo_array((size, size))
        if dense:
            matrix = np.diag(self._diagonal) + among - links.T @ (links / totals[:, None])
            return links, lambda v: matrix @ v
        back = links.T
        return links, lambda v: self._diagonal * v + among @ v - back @ (links @ v / totals)

    def _solve(self, sums: Floats, error: float) -> Floats:
        """The equations are singular, and SciPy's solver would chase rounding along their null
        space."""
        solved, direction, before = np.zeros(len(sums)), np.zeros(len(sums)), 1.0
        for _ in range(MOST_STEPS):
            means = sums / self._diagonal
            if (left := float(sums @ means)) <= error**2:
                return solved
            direction, before = means + left / before * direction, left
            change = self._times(direction)
            curvature = direction @ change
            if curvature <= SUMMING_ERROR * (direction**2 @ self._diagonal):
                return solved
            solved += left / curvature * direction
            sums = sums - left / curvature * change
        raise DataError(
            f"The absorbed effects did not settle in {MOST_STEPS:,} steps, since few rows link "
            "the levels of one factor through those of another. Leave one of the factors out."
        )


def total_effect(effects: Sequence[Floats], factors: Sequence[Integers]) -> Floats:
    """For each row, the sum of its levels' effects."""
    total = effects[0].take(factors[0])
    for own, factor in zip(effects[1:], factors[1:], strict=True):
        total += own.take(factor)
    return total


def singletons(factors: Sequence[Integers]) -> Flags:
    """The rows that are alone in a level, or are so once such rows are gone."""
    alone = np.zeros(len(factors[0]), dtype=bool)
    counts = [np.bincount(factor) for factor in factors]
    if not any((count == 1).any() for count in counts):
        return alone
    # Where one row of a level is left, the sum of its rows' numbers says which.
    sums = [np.bincount(factor, np.arange(len(alone), dtype=float)) for factor in factors]
    touched: list[Any] = [slice(None)] * len(factors)
    while True:
        found = [
            own[at][count[at] == 1] for own, count, at in zip(sums, counts, touched, strict=True)
        ]
        if not len(rows := np.unique(np.concatenate(found)).astype(np.int64)):
            return alone
        alone[rows], touched = True, [factor[rows] for factor in factors]
        for own, count, at in zip(sums, counts, touched, strict=True):
            np.subtract.at(own, at, rows.astype(float))
            np.subtract.at(count, at, 1)
