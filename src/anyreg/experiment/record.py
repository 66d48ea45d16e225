"""All that an experiment's results are made from, whether rows, a query or aggregates gave it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Flags, Integers
from anyreg.experiment.blanks import BlankCounts
from anyreg.experiment.caps import Cap
from anyreg.experiment.histograms import Histogram
from anyreg.experiment.keeping import Kept
from anyreg.experiment.levels import joined_blocks
from anyreg.experiment.sample_ratio import DayCounts
from anyreg.experiment.summaries import ArmRows, Stretches
from anyreg.experiment.timeline import (
    Arrivals,
    Tally,
    Ticks,
    restored_tallies,
    saved_tallies,
)
from anyreg.reading.unit_search import FoundUnit


@dataclass(frozen=True)
class Stream:
    """Rows or units as they arrived: their summaries, their blocks, and a tally for each look.

    `segments` has them again for each column that divides them, with `stride` looks as one.
    """

    kept: Kept
    arrivals: Arrivals = field(default_factory=Arrivals)
    tallies: tuple[Tally, ...] = ()
    segments: tuple[Kept, ...] = ()
    stride: int = 1
    histograms: Mapping[int, Histogram] = field(default_factory=dict)  # by outcome column

    @classmethod
    def empty(
        cls, metrics: Sequence[list[int]], by: int = 0, stride: int = 1, binned: Iterable[int] = ()
    ) -> "Stream":
        """The outcomes that are `binned` get histograms too."""
        kept, histograms = Kept.empty(metrics), dict.fromkeys(binned, Histogram())
        return cls(kept, segments=(kept,) * by, stride=stride, histograms=histograms)

    def adding(
        self,
        rows: ArmRows,
        present: Flags,
        ticks: Ticks,
        ends: Sequence[int],
        levels: Integers | None = None,
    ) -> "Stream":
        """With a look after each of `ends` of these rows."""
        stream, start = self.arriving(rows, ticks, ends), self.arrivals.tally.n
        places = [start + end for end in ends]
        stretches = stream.arrivals.stretches(start, len(self.tallies), places)
        if self.histograms:
            looks = np.repeat(stretches.look, np.diff(stretches.starts, append=len(rows)))
            stream = stream.binning(self.histograms, rows, present, looks, levels)
        return stream.summing(rows, present, stretches, levels)

    def binning(
        self,
        columns: Iterable[int],
        rows: ArmRows,
        present: Flags,
        looks: Integers,
        levels: Integers | None,
    ) -> "Stream":
        """With these outcomes in their histograms."""
        found = dict(self.histograms)
        for column in columns:
            own, where = replace(rows, values=rows.values[[column]]), present[column]
            segments = None if levels is None else levels[:, where]
            found[column] = found[column].adding(own[where], looks[where], segments)
        return replace(self, histograms=found)

    def summing(
        self,
        rows: ArmRows,
        present: Flags,
        stretches: Stretches,
        levels: Integers | None,
        before: tuple[ArmRows, Flags] | None = None,
        *,
        linked: bool = False,
    ) -> "Stream":
        """As `Kept.adding`, for members that have arrived. Their `levels` are (columns, rows)."""
        segments = []
        for kept, segment in zip(self.segments, () if levels is None else levels, strict=True):
            longer = stretches.joined(self.stride, joined_blocks(int(segment.max(initial=0)) + 1))
            earlier = before and (replace(before[0], segment=segment), before[1])
            own = replace(rows, segment=segment)
            segments.append(kept.adding(own, present, longer, earlier, linked=linked))
        whole = self.kept.adding(rows, present, stretches, before, linked=linked)
        return replace(self, kept=whole, segments=tuple(segments))

    def of_steps(self, sizes: Integers, looks: Integers, closed: int) -> tuple["Stream", Integers]:
        """From the members (steps, arms) that were summed elsewhere, and each step's look, of which
        so many are `closed`. Also each step's block."""
        ends = np.cumsum(sizes.sum(axis=1))
        starts = np.append(0, ends[:-1])
        last_rows = np.maximum.accumulate(np.where(sizes > 0, ends[:, None], 0)).tolist()
        last_steps = np.searchsorted(looks, np.arange(closed + 1), "right") - 1
        *tallies, last = (
            Tally(int(ends[at]), 0, 0, tuple(last_rows[at])) if at >= 0 else Tally()
            for at in last_steps
        )
        arrivals = Arrivals(last).cut_at(np.unique(starts[starts < ends[-1]]))
        blocks = np.searchsorted(arrivals.block_starts, starts, "right") - 1
        return replace(self, arrivals=arrivals, tallies=tuple(tallies)), blocks

    def arriving(self, rows: ArmRows, ticks: Ticks, ends: Sequence[int] = ()) -> "Stream":
        arrivals, tallies = self.arrivals.after(rows.arm, ticks, rows.weights, ends)
        return replace(self, arrivals=arrivals, tallies=(*self.tallies, *tallies))

    def looked_at(self) -> "Stream":
        return replace(self, tallies=(*self.tallies, self.arrivals.tally))

    def saved(self) -> dict[str, Any]:
        return (
            self.kept.saved()
            | self.arrivals.saved()
            | {
                "tallies": saved_tallies(self.tallies),
                "segments": [kept.saved() for kept in self.segments],
                "histograms": [one.saved() for one in self.histograms.values()],
            }
        )

    def restored(self, saved: dict[str, Any]) -> "Stream":
        tallies = tuple(restored_tallies(saved["tallies"]))
        histograms = dict(
            zip(self.histograms, map(Histogram.restored, saved["histograms"]), strict=True)
        )
        each = zip(self.segments, saved["segments"], strict=True)
        segments = tuple(kept.restored(own) for kept, own in each)
        return Stream(
            self.kept.restored(saved),
            Arrivals.restored(saved),
            tallies,
            segments,
            self.stride,
            histograms,
        )


class UnitCounts(NamedTuple):
    """Of the units `seen`, those that have `entered` an arm, and those `crossed` into another.

    `undefined` gives for each metric the units at which it has no finite value, and `open` counts
    by arm those whose window has not closed. `matched` counts the events that follow an entry.
    """

    seen: int
    entered: int
    crossed: int
    undefined: list[int]
    open: Mapping[str, int]
    matched: int
    fed: Sequence[int]  # for each aggregate, the counted units that have had a value
    lookalikes: int  # units with no arm whose ids are an entered one's but for their spelling


class AggregateFacts(NamedTuple):
    """`known` (metrics, looks, arms) says where a row was given whole, and `sizes` (looks, arms)
    counts the units so far."""

    cumulative: bool
    may_be_cumulative: bool
    known: Flags
    sizes: Integers


class QueryFacts(NamedTuple):
    """What a database `found` to be a hidden unit, and the times along which the split changes.

    `coarsened` says that times which would each be a step share them, and `zoned` names the tables
    whose times came with a zone that may not have been UTC."""

    found: FoundUnit | None = None
    ramped_along: str | None = None
    coarsened: bool = False
    zoned: Sequence[str] = ()


@dataclass(frozen=True)
class Record:
    """At each look, the `rows` so far and the time of the last.

    `members` are the rows or the units, and their summaries' later looks are ignored. With units,
    `row_arms` sums the rows' arms alone, and `changing` says that a unit's totals may change after
    it has been counted. `blanks` are the members', unless the reader has counted them.
    """

    rows: Integers
    times: NDArray[Any] | None
    members: Stream
    caps: Sequence[Cap] = ()
    weighted: bool = False
    row_arms: Stream | None = None
    units: UnitCounts | None = None
    aggregates: AggregateFacts | None = None
    query: QueryFacts | None = None
    blanks: BlankCounts | None = None
    changing: bool = False
    counts_units: bool = False  # whether `stop_at` and `horizon` do, where they are not the `rows`
    ended: bool = False  # at a planned number of units
    by_day: DayCounts | None = None  # unless the reader has counted them
    waiting: int = 0  # rows of an unfinished period

    @classmethod
    def empty(cls, metrics: Sequence[list[int]] = ()) -> "Record":
        return cls(np.zeros(1, np.int64), None, Stream.empty(metrics).looked_at())
