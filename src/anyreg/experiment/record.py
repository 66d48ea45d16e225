"""All that an experiment's results are made from, whether rows, a query or aggregates gave it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Flags, Integers
from anyreg.experiment.blanks import BlankCounts
from anyreg.experiment.caps import Cap
from anyreg.experiment.keeping import Kept
from anyreg.experiment.summaries import ArmRows
from anyreg.experiment.timeline import Arrivals, Tally, Ticks, restored_tallies, saved_tallies


@dataclass(frozen=True)
class Stream:
    """Rows or units as they arrived: their summaries, their blocks, and a tally for each look."""

    kept: Kept
    arrivals: Arrivals = field(default_factory=Arrivals)
    tallies: tuple[Tally, ...] = ()

    @classmethod
    def empty(cls, metrics: Sequence[list[int]]) -> "Stream":
        return cls(Kept.empty(metrics))

    def adding(self, rows: ArmRows, present: Flags, ticks: Ticks, ends: Sequence[int]) -> "Stream":
        """With a look after each of `ends` of these rows."""
        stream, start = self, self.arrivals.tally.n
        for first, end in zip([0, *ends], [*ends, None], strict=True):
            part = slice(first, end)
            stream = stream.arriving(rows[part], ticks.of(part))
            stream = stream if end is None else stream.looked_at()
        places = [start + end for end in ends]
        stretches = stream.arrivals.stretches(start, len(self.tallies), places)
        return replace(stream, kept=self.kept.adding(rows, present, stretches))

    def arriving(self, rows: ArmRows, ticks: Ticks) -> "Stream":
        return Stream(self.kept, self.arrivals.after(rows.arm, ticks, rows.weights), self.tallies)

    def looked_at(self) -> "Stream":
        return Stream(self.kept, self.arrivals, (*self.tallies, self.arrivals.tally))

    def saved(self) -> dict[str, Any]:
        return self.kept.saved() | self.arrivals.saved() | {"tallies": saved_tallies(self.tallies)}

    def restored(self, saved: dict[str, Any]) -> "Stream":
        tallies = tuple(restored_tallies(saved["tallies"]))
        return Stream(self.kept.restored(saved), Arrivals.restored(saved), tallies)


class UnitCounts(NamedTuple):
    """Of the units `seen`, those that have `entered` an arm, and those `crossed` into another.

    `blanks` are those of the units that count, and `undefined` gives for each metric the units at
    which it has no finite value.
    """

    seen: int
    entered: int
    crossed: int
    blanks: BlankCounts
    undefined: list[int]


@dataclass(frozen=True)
class Record:
    """At each look, the `rows` so far and the time of the last.

    `members` are the rows or the units, and their summaries' later looks are ignored. With units,
    `row_arms` sums the rows' arms alone, and `changing` says that a unit's totals may change after
    it has been counted.
    """

    rows: Integers
    times: NDArray[Any] | None
    members: Stream
    caps: Sequence[Cap] = ()
    weighted: bool = False
    row_arms: Stream | None = None
    units: UnitCounts | None = None
    changing: bool = False
    waiting: int = 0  # rows of an unfinished period

    @classmethod
    def empty(cls, metrics: Sequence[list[int]] = ()) -> "Record":
        return cls(np.zeros(1, np.int64), None, Stream.empty(metrics).looked_at())
