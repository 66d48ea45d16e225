"""Summaries added up look by look: each arm's totals so far, and its sums in each block."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from anyreg.arrays import Floats, Integers, grown
from anyreg.experiment.levels import joined_blocks
from anyreg.experiment.record import Stream
from anyreg.experiment.summaries import ARM, ENTRY, LOOK, SEGMENT, Summaries, added
from anyreg.experiment.timeline import SHORTEST_BLOCK, saved_tallies
from anyreg.inference.moments import Moments


class SegmentSeries(NamedTuple):
    """The series that each segment belongs to, and how many looks make one of theirs."""

    of_segment: Integers = np.zeros(1, np.int64)
    stride: int = 1

    @property
    def number(self) -> int:
        return int(self.of_segment.max()) + 1

    def places(self, keys: Integers, length: int) -> Integers:
        """Of cells, among `length` looks of one series after another. Later looks get -1."""
        look = keys[:, LOOK] // self.stride
        return np.where(look < length, self.of_segment[keys[:, SEGMENT]] * length + look, -1)

    def sizes(self, summaries: Summaries, length: int) -> Integers:
        """Each one's members at the last of so many looks."""
        places = self.places(summaries.keys, length)
        counts = summaries.moments.count[places >= 0]
        return np.bincount(places[places >= 0] // length, counts, self.number).astype(np.int64)


class LookSums:
    """For the outcomes that share these `summaries`. Arrays start with the axes (looks, arms).

    The `looks` run through each of the `series` in turn, which has `length` of them.
    """

    def __init__(
        self, summaries: Summaries, stream: Stream, arms: int, series: SegmentSeries
    ) -> None:
        self._summaries, self._arrivals, self._series = summaries, stream.arrivals, series
        self.length, self.arms = len(stream.tallies), arms
        self.looks = self.length * series.number
        self.origin: Floats = grown(summaries.origin, (arms, summaries.origin.shape[1]))
        tallies = grown(saved_tallies(stream.tallies), (self.length, 3 + arms))
        tallies = np.tile(tallies, (series.number, 1))
        (self.members, self.steps, self.switches), self.last_rows = tallies.T[:3], tallies[:, 3:]
        self._totals: dict[int, Moments] = {}

    def running(self, combine: np.ufunc, array: Any) -> Any:
        """Accumulated along each series."""
        series = array.reshape(self._series.number, self.length, *array.shape[1:])
        return combine.accumulate(series, axis=1).reshape(array.shape)

    def totals(self, arms: Iterable[int] = ()) -> Moments:
        """Over the rows since all of these `arms` had started."""
        cohort = self._cohort(arms)
        if cohort not in self._totals:
            sums = [
                self.running(np.add, self._by_look(array, cohort))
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

    def blocks(self, looks: Integers) -> Iterator[tuple[int, Floats]]:
        """At each of these rising looks, Σu (blocks, arms, m). It holds only until the next."""
        if not len(looks):
            return
        places, block, arm, sums = self._block_cells
        cells = np.zeros((block.max(initial=0) + 1, *self.origin.shape))
        ends, series = np.searchsorted(places, np.arange(self.looks + 1)).tolist(), -1
        for look in looks.tolist():
            if series != look // self.length:
                series, reached, cells[:] = look // self.length, 0, 0.0
                done = ends[series * self.length]
            part = slice(done, done := ends[look + 1])
            np.add.at(cells, (block[part], arm[part]), sums[part])
            reached = max(reached, block[part].max(initial=-1) + 1)
            # An outcome that few rows have needs longer blocks.
            joined = SHORTEST_BLOCK * reached // max(self.sizes[look], 1)
            if joined > 1 and self.sizes[look] < self.members[look]:
                yield look, np.add.reduceat(cells[:reached], np.arange(0, reached, joined))
            else:
                yield look, cells[:reached]

    def added_block_counts(self) -> Iterator[Floats]:
        """For each look, the members (blocks, arms) that it added."""
        places, block, arm, sums = self._block_cells
        for start, end in pairwise(np.searchsorted(places, np.arange(self.looks + 1))):
            own = np.unique(block[start:end], return_inverse=True)[1]
            counts = np.zeros((own.max(initial=0) + 1, self.arms))
            np.add.at(counts, (own, arm[start:end]), sums[start:end, 0])
            yield counts

    def last_block_counts(self) -> Floats:
        """(series, blocks, arms), at the last look."""
        places, block, arm, sums = self._block_cells
        counts, own = (
            np.zeros((self._series.number, block.max(initial=0) + 1, self.arms)),
            places >= 0,
        )
        np.add.at(counts, (places[own] // self.length, block[own], arm[own]), sums[own, 0])
        return counts

    @cached_property
    def _block_cells(self) -> tuple[Integers, Integers, Integers, Floats]:
        """Their looks, which rise, and their blocks, arms and sums."""
        keys, sums = self._summaries.block_keys, self._summaries.block_sums
        places = self._series.places(keys, self.length)
        order = np.argsort(places, kind="stable")
        blocks = keys[:, ENTRY] // joined_blocks(len(self._series.of_segment))
        block = np.unique(blocks, return_inverse=True)[1]
        return places[order], block[order], keys[order, ARM], sums[order]

    def _cohort(self, arms: Iterable[int]) -> int:
        return max(map(self._arrivals.cohort_of, arms), default=0)

    def _by_look(self, array: Any, cohort: int) -> Any:
        keys = self._summaries.keys
        places = self._series.places(keys, self.length)
        own = np.flatnonzero((places >= 0) & (keys[:, ENTRY] >= cohort))
        cells, sums = added((places[own] * self.arms + keys[own, ARM])[:, None], array[own])
        found = np.zeros((self.looks * self.arms, *array.shape[1:]), array.dtype)
        found[cells[:, 0]] = sums[0]
        return found.reshape(self.looks, self.arms, *array.shape[1:])
