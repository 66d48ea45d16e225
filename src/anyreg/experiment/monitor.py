"""Takes an experiment's rows in order, and keeps their summaries by look."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Flags, Integers
from anyreg.experiment.caps import Cap
from anyreg.experiment.numbered_rows import NumberedRows
from anyreg.experiment.record import Record, Stream
from anyreg.experiment.summaries import ArmRows
from anyreg.experiment.timeline import Clock, Ticks, look_ends
from anyreg.inference.declared import Bounded
from anyreg.inference.monitoring import Monitoring
from anyreg.reading.intake import Intake

# Segments are many, so they get only one in so many of the scheduled looks, and the last.
SEGMENT_STRIDE = 4


@dataclass(frozen=True)
class Calendar:
    """A look is taken at the end of each period, or else on schedule, once its step is over."""

    every: int | None
    due: int
    rows: int = 0
    clock: Clock = field(default_factory=Clock)
    look_rows: tuple[int, ...] = ()
    look_times: tuple[Any, ...] = ()

    @classmethod
    def of_steps(
        cls,
        times: NDArray[Any],
        sizes: Integers,
        periods: Integers | None,
        due: int | None = None,
        every: int | None = None,
    ) -> tuple["Calendar", Integers]:
        """From the last times and rows of steps that were summed elsewhere. Also each one's look.

        Looks keep the schedule of rows if the first is `due`, and otherwise every step ends one.
        """
        reached = np.cumsum(sizes)
        marks = np.arange(len(times)) if periods is None else np.maximum.accumulate(periods)
        last = np.flatnonzero(np.diff(marks))
        if due and periods is None:
            ends, due = look_ends(due, reached[last], every, periods=False)
            last = np.searchsorted(reached, ends)
        looks = tuple(reached[last].tolist()), tuple(times[last])
        calendar = cls(every, due or 1, int(reached[-1]), Clock(times[-1]), *looks)
        return calendar, np.searchsorted(last, np.arange(len(times)))

    def after(
        self, count: int, times: NDArray[Any] | None, periods: Integers | None
    ) -> tuple["Calendar", Ticks, list[int]]:
        """Also the ticks of these further rows, and how many of them precede each new look."""
        clock, ticks, breaks = self.clock, Ticks(), np.arange(1, count + 1)
        if times is not None:
            clock, ticks = clock.after(times, periods, coarse=not self.every)
            marks: Any = ticks.step if periods is None else ticks.period
            last = self.clock.step if periods is None else self.clock.period
            breaks = np.flatnonzero(np.diff(marks, prepend=last if self.rows else marks[0]))
        rows, due = look_ends(self.due, self.rows + breaks, self.every, periods=periods is not None)
        ends = [end - self.rows for end in rows]
        at = [] if times is None else [times[end - 1] if end else self.clock.time for end in ends]
        looks = (*self.look_rows, *rows), (*self.look_times, *at)
        return Calendar(self.every, due, self.rows + count, clock, *looks), ticks, ends

    @property
    def has_open_look(self) -> bool:
        """With times, a look is closed only by a later one."""
        return self.clock.time is not None or self.look_rows[-1:] != (self.rows,)

    def looks(self, *, with_open: bool) -> tuple[Integers, NDArray[Any] | None]:
        """The rows and times of the looks. With none, one of no rows stands in."""
        more = with_open or not self.look_rows
        rows = np.array([*self.look_rows, *[self.rows * with_open] * more])
        times = [*self.look_times, *[self.clock.time] * more]
        return rows, None if self.clock.time is None else np.array(times)

    def saved(self) -> dict[str, Any]:
        return {
            "next_look": self.due,
            "rows": self.rows,
            "clock": self.clock.saved(),
            "look_rows": np.array(self.look_rows, np.int64),
            "look_times": np.array(self.look_times) if self.look_times else None,
        }

    def restored(self, saved: dict[str, Any]) -> "Calendar":
        times = () if saved["look_times"] is None else tuple(saved["look_times"])
        looks = tuple(saved["look_rows"].tolist()), times
        clock = Clock.restored(saved["clock"])
        return Calendar(self.every, saved["next_look"], saved["rows"], clock, *looks)


@dataclass(frozen=True)
class Outcomes:
    """Each metric's name and columns, the bounds of them all, and how many columns divide them.

    `binned` has the columns of quantiles, each with any aggregate whose rows it is of.
    """

    columns: dict[str, list[int]]
    bounds: Bounded | None = None
    by: int = 0
    binned: dict[int, int | None] = field(default_factory=dict)

    def empty(self, stride: int = 1) -> Stream:
        return Stream.empty(list(self.columns.values()), self.by, stride, self.binned)

    def check(self, rows: ArmRows, present: Flags, index: Integers) -> None:
        if self.bounds is None:
            return
        for name, (column, *_) in self.columns.items():
            where = present[column]
            self.bounds.check(name, rows.values[column, where], index[where])


class Monitor:
    """Each row is a unit. Attributes are replaced and never changed, so a copy is cheap."""

    takes = "rows"

    def __init__(self, outcomes: Outcomes, caps: Sequence[Cap], monitoring: Monitoring) -> None:
        self.outcomes, self.caps, self.weighted = outcomes, list(caps), False
        self.rows = 0
        self.ended = False  # at a planned number of units
        self.calendar = Calendar(monitoring.every, monitoring.every or 1)
        stride = 1 if monitoring.looks or monitoring.every else SEGMENT_STRIDE
        self.members = outcomes.empty(stride)

    def copy(self) -> Self:
        return copy.copy(self)

    def add(self, batch: NumberedRows, intake: Intake) -> None:
        self.check(batch)
        self.members = self.members.adding(
            batch.rows, batch.present, *self._advance(batch, intake), batch.levels
        )

    def check(self, batch: NumberedRows) -> None:
        """Cap its values, and refuse those outside the declared bounds."""
        self._cap(batch.rows, batch.present)
        self.outcomes.check(batch.rows, batch.present, batch.index)

    def finish(self, intake: Intake) -> None:
        """After the last batch of an update."""

    def record(self, names: list[str], *, finished: bool) -> Record:
        """Every look so far and, if their period has `finished`, the rows since."""
        with_open = finished and self.calendar.has_open_look
        rows, times = self.calendar.looks(with_open=with_open)
        members = self.members.looked_at() if with_open else self.members
        if not members.tallies:
            members = self.outcomes.empty().looked_at()
        waiting = self.calendar.rows - int(rows[-1])
        return Record(rows, times, members, self.caps, self.weighted, waiting=waiting)

    def saved(self) -> dict[str, Any]:
        return {
            "kind": "rows",
            "rows": self.rows,
            "calendar": self.calendar.saved(),
            "caps": [cap.saved() for cap in self.caps],
            "weighted": self.weighted,
            "members": self.members.saved(),
            "units": None,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.calendar, self.weighted = self.calendar.restored(saved["calendar"]), saved["weighted"]
        self.members, caps = self.members.restored(saved["members"]), saved["caps"]
        if len(caps) != len(self.caps):
            raise ValueError("its sums are not those of its metrics")
        self.rows, self.caps = saved["rows"], list(map(Cap.restored, caps))

    def _advance(self, batch: NumberedRows, intake: Intake) -> tuple[Ticks, list[int]]:
        self.rows, self.weighted = self.rows + len(batch), batch.rows.weights is not None
        periods = intake.period_numbers(batch.time)
        self.calendar, ticks, ends = self.calendar.after(len(batch), batch.time, periods)
        return ticks, ends

    def _cap(self, rows: ArmRows, present: Flags) -> None:
        """In place. A metric starts once its cap is known, or an early outlier would stay."""
        self.caps = self.caps[:]
        for column, cap in enumerate(self.caps):
            if cap.quantile is not None or cap.value < np.inf:
                values, where = rows.values[column], present[column]
                values[where], self.caps[column] = cap.over_stream(values[where])
        for columns in self.outcomes.columns.values():
            if any(self.caps[column].quantile for column in columns):
                present[columns] &= ~np.isnan(rows.values[columns]).any(axis=0)
                rows.values[columns] = np.nan_to_num(rows.values[columns])
