"""Counts of a metric's values in narrow bins, for its quantiles. They add up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from anyreg.arrays import Floats, Integers
from anyreg.experiment.keeping import LOOSE_PARTS
from anyreg.experiment.summaries import ArmRows, added
from anyreg.experiment.timeline import rounded

# A bin holds the values that are equal to ten binary digits: whole numbers up to 1,024 stay exact.
ROUNDER, HALF_BIN = 2.0**43 + 1, 2.0**-10
# A key is that of `Summaries`, with the column of `by` from 1, or 0 for none, and then the bin.
CUT, BIN = 3, 4
# The sums in a bin. For the j-th smallest of a unit's N values, with the unit's weight w, they are
# w, w²(2j − 1), w²N, w², and 1 if the value is not the bin's own.
MASS, BELOW_SQUARES, BELOW_TIMES_ALL, WEIGHT_SQUARES, INEXACT = range(5)


def binned(values: Floats) -> Floats:
    """
    >>> binned(np.array([-3.0, 0, 1023, 1025, 0.1])).tolist()
    [-3.0, 0.0, 1023.0, 1024.0, 0.0999755859375]
    """
    return rounded(values, ROUNDER) + 0.0


@dataclass(frozen=True)
class Histogram:
    """Each of the `parts` has keys and sums. A bin is the bits of its value."""

    parts: tuple[tuple[Integers, Floats], ...] = ()

    def adding(
        self, rows: ArmRows, looks: Integers, levels: Integers | None, units: Integers | None = None
    ) -> "Histogram":
        """Rows with one value each. With `units`, they must be all the rows of those."""
        if not len(rows):
            return self
        (values,), ranks, sizes = rows.values, np.ones(len(rows)), np.ones(len(rows))
        bins, weights = binned(values), np.ones(len(rows)) if rows.weights is None else rows.weights
        if units is not None:
            order, counts = np.lexsort((bins, units)), np.bincount(units)
            sizes = counts[units].astype(np.float64)
            ranks[order] = np.arange(1, len(rows) + 1) - (np.cumsum(counts) - counts)[units[order]]
        squares = weights**2
        sums = weights, squares * (2 * ranks - 1), squares * sizes, squares, bins != values
        values, place = np.unique(bins, return_inverse=True)
        parts: list[Any] = []
        for cut, segment in enumerate([0 * looks, *(() if levels is None else levels)]):
            keys = looks - looks.min(), segment, rows.arm, place
            shape = [int(key.max()) + 1 for key in keys]
            cells, cell = np.unique(np.ravel_multi_index(keys, shape), return_inverse=True)
            look, segment, arm, at = np.unravel_index(cells, shape)
            own = [look + looks.min(), segment, arm, 0 * at + cut, values[at].view(np.int64)]
            parts.append((np.array(own).T, np.array([np.bincount(cell, one) for one in sums]).T))
        return self.plus(parts)

    def plus(self, more: Sequence[tuple[Integers, Floats]]) -> "Histogram":
        both = Histogram((*self.parts, *more))
        return both if len(both.parts) <= LOOSE_PARTS else Histogram((_summed(*both.cells),))

    @cached_property
    def cells(self) -> tuple[Integers, Floats]:
        """A key may recur."""
        keys, sums = zip(*self.parts, (np.zeros((0, 5), np.int64), np.zeros((0, 5))), strict=True)
        return np.vstack(keys), np.vstack(sums)

    def saved(self) -> dict[str, Any]:
        return dict(zip(("keys", "sums"), _summed(*self.cells), strict=True))

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Histogram":
        return cls(((saved["keys"], saved["sums"]),))


def _summed(keys: Integers, sums: Floats) -> tuple[Integers, Floats]:
    keys, (sums,) = added(keys, sums)
    return keys, sums
