"""Summaries added up look by look: each arm's totals so far, and its sums in each block."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from anyreg.arrays import Floats, Integers, grown
from anyreg.experiment.record import Stream
from anyreg.experiment.summaries import ARM, ENTRY, LOOK, Summaries
from anyreg.experiment.timeline import SHORTEST_BLOCK, saved_tallies
from anyreg.inference.moments import Moments


class LookSums:
    """For the outcomes that share these `summaries`. Arrays start with the axes (looks, arms)."""

    def __init__(self, summaries: Summaries, stream: Stream, arms: int) -> None:
        self._summaries, self._arrivals = summaries, stream.arrivals
        self.looks, self.arms = len(stream.tallies), arms
        self.origin: Floats = grown(summaries.origin, (arms, summaries.origin.shape[1]))
        tallies = grown(saved_tallies(stream.tallies), (self.looks, 3 + arms))
        (self.members, self.steps, self.switches), self.last_rows = tallies.T[:3], tallies[:, 3:]
        self._totals: dict[int, Moments] = {}

    def totals(self, arms: Iterable[int] = ()) -> Moments:
        """Over the rows since all of these `arms` had started."""
        cohort = self._cohort(arms)
        if cohort not in self._totals:
            sums = [
                np.cumsum(self._by_look(array, cohort), axis=0)
                for array in self._summaries.moments.arrays[1:]
            ]
            origin = np.broadcast_to(self.origin, (self.looks, *self.origin.shape))
            self._totals[cohort] = Moments(origin, *sums)
        return self._totals[cohort]

    def changes(self, arms: list[int]) -> Floats | None:
        """Each look's own `Summaries.changes` for these arms, if there are any."""
        changes = self._summaries.changes
        return self._by_look(changes, self._cohort(arms))[:, arms] if changes.size else None

    @cached_property
    def sizes(self) -> Integers:
        """The rows or units of all arms at each look."""
        return np.asarray(self.totals().count.sum(axis=1))

    def origins(self, arms: list[int]) -> Floats:
        """What these arms' values were measured from. Only differences of covariates matter, and
        taking them here keeps a timestamp's digits."""
        origins, outcomes = self.origin[arms, 1:], self._summaries.outcomes
        origins[:, outcomes:] -= origins[0, outcomes:].copy()
        return origins

    def blocks(self, looks: Iterable[int]) -> Iterator[tuple[int, Floats]]:
        """At each of these rising looks, Σu (blocks, arms, m). It holds only until the next."""
        keys, sums = self._summaries.block_keys, self._summaries.block_sums
        used, block = np.unique(keys[:, ENTRY], return_inverse=True)
        cells, done, reached = np.zeros((len(used), *self.origin.shape)), 0, 0
        ends = np.searchsorted(keys[:, LOOK], np.arange(self.looks), "right").tolist()
        for look in looks:
            part = slice(done, done := ends[look])
            np.add.at(cells, (block[part], keys[part, ARM]), sums[part])
            reached = max(reached, block[part].max(initial=-1) + 1)
            # An outcome that few rows have needs longer blocks.
            joined = SHORTEST_BLOCK * reached // max(self.sizes[look], 1)
            if joined > 1 and self.sizes[look] < self.members[look]:
                yield look, np.add.reduceat(cells[:reached], np.arange(0, reached, joined))
            else:
                yield look, cells[:reached]

    def _cohort(self, arms: Iterable[int]) -> int:
        return max(map(self._arrivals.cohort_of, arms), default=0)

    def _by_look(self, array: Any, cohort: int) -> Any:
        keys = self._summaries.keys
        own = np.flatnonzero((keys[:, LOOK] < self.looks) & (keys[:, ENTRY] >= cohort))
        found = np.zeros((self.looks, self.arms, *array.shape[1:]), array.dtype)
        np.add.at(found, (keys[own, LOOK], keys[own, ARM]), array[own])
        return found
