"""Takes an experiment's rows in order, and keeps their summaries by look."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Flags, Integers
from anyreg.experiment.caps import Cap
from anyreg.experiment.record import Record, Stream
from anyreg.experiment.rows import Observations
from anyreg.experiment.summaries import ArmRows
from anyreg.experiment.timeline import Clock, Ticks, look_ends
from anyreg.experiment.units import UnitTable
from anyreg.inference.declared import Bounded
from anyreg.inference.monitoring import Monitoring


@dataclass(frozen=True)
class Calendar:
    """A look is taken at the end of each period, or else on schedule, once its step is over."""

    every: int | None
    due: int
    rows: int = 0
    clock: Clock = field(default_factory=Clock)
    look_rows: tuple[int, ...] = ()
    look_times: tuple[Any, ...] = ()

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
        return self.look_rows[-1:] != (self.rows,)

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
    """Each metric's name and columns, and the bounds that are declared for them all."""

    columns: dict[str, list[int]]
    bounds: Bounded | None = None

    def check(self, rows: ArmRows, present: Flags, index: Integers) -> None:
        if self.bounds is None:
            return
        for name, (column, *_) in self.columns.items():
            where = present[column]
            self.bounds.check(name, rows.values[column, where], index[where])


class Monitor:
    """Each row is a unit. Attributes are replaced and never changed, so a copy is cheap."""

    def __init__(self, outcomes: Outcomes, caps: Sequence[Cap], monitoring: Monitoring) -> None:
        self.outcomes, self.caps, self.weighted = outcomes, list(caps), False
        self.calendar = Calendar(monitoring.every, monitoring.every or 1)
        self.members = Stream.empty(list(outcomes.columns.values()))

    def copy(self) -> Self:
        return copy.copy(self)

    @property
    def rows(self) -> int:
        return self.calendar.rows

    def add(self, rows: ArmRows, block: Observations, units: Integers | None) -> None:
        present, self.weighted = block.present, rows.weights is not None
        self._cap(rows, present)
        self.outcomes.check(rows, present, block.index)
        self.calendar, ticks, ends = self.calendar.after(len(rows), block.time, block.periods)
        self.members = self.members.adding(rows, present, ticks, ends)

    def record(self, names: list[str], *, finished: bool) -> Record:
        """Every look so far and, if their period has `finished`, the rows since."""
        with_open = finished and self.calendar.has_open_look
        rows, times = self.calendar.looks(with_open=with_open)
        members = self.members.looked_at() if with_open else self.members
        if not members.tallies:
            members = Record.empty(list(self.outcomes.columns.values())).members
        waiting = self.calendar.rows - int(rows[-1])
        return Record(rows, times, members, self.caps, self.weighted, waiting=waiting)

    def saved(self) -> dict[str, Any]:
        return {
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
        if bool(saved["units"]) != isinstance(self, UnitMonitor):
            raise ValueError("its sums are not those of its unit")
        self.caps = list(map(Cap.restored, caps))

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


class UnitMonitor(Monitor):
    """At each look, units whose totals have changed are taken out of the sums and added anew."""

    def __init__(
        self, outcomes: Outcomes, caps: Sequence[Cap], monitoring: Monitoring, table: UnitTable
    ) -> None:
        super().__init__(outcomes, caps, monitoring)
        self.table, self.row_arms = table, Stream.empty([])
        self._linked = bool(monitoring.looks)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.table = self.table.copy()
        return twin

    def add(self, rows: ArmRows, block: Observations, units: Integers | None) -> None:
        units = block.index if units is None else units
        self.weighted = rows.weights is not None
        self.calendar, ticks, ends = self.calendar.after(len(rows), block.time, block.periods)
        armed = np.flatnonzero(rows.arm >= 0)
        self.row_arms = self.row_arms.adding(
            ArmRows(rows.arm[armed], np.zeros((0, len(armed)))),
            np.zeros((0, len(armed)), bool),
            ticks.of(armed),
            np.searchsorted(armed, ends).tolist(),
        )
        for first, end in zip([0, *ends], [*ends, None], strict=True):
            part = slice(first, end)
            if len(own := rows[part]):
                times = None if block.time is None else block.time[part]
                new = self.table.add(own, block.present[:, part], units[part], times)
                self.members = self.members.arriving(own[new], ticks.of(first + new))
            if end is not None:
                self.members, self.caps = self._look()
                self.table.settle(self.members.arrivals.tally.n)

    def record(self, names: list[str], *, finished: bool) -> Record:
        record, row_arms = super().record(names, finished=finished), self.row_arms
        if finished and self.calendar.has_open_look:
            (members, caps), row_arms = self._look(), row_arms.looked_at()
            record = replace(record, members=members, caps=caps)
        units = self.table.counts(names, record.members.tallies[-1].n, settled=not finished)
        return replace(
            record, row_arms=row_arms if row_arms.tallies else None, units=units, changing=True
        )

    def saved(self) -> dict[str, Any]:
        return super().saved() | {"units": self.table.saved() | {"row_arms": self.row_arms.saved()}}

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        self.table.restore(saved["units"])
        self.row_arms = self.row_arms.restored(saved["units"]["row_arms"])

    def _look(self) -> tuple[Stream, list[Cap]]:
        """The members' sums and the caps, after a look now."""
        members, caps, table = self.members, self.caps[:], self.table
        # A percentile moves the cap of every unit.
        old, new = table.changed(members.arrivals.tally.n, all_=any(cap.quantile for cap in caps))
        places = np.concatenate([old, new])
        (rows, present), before = table.values(places), table.values(old, settled=True)
        for column, cap in enumerate(self.caps):
            if cap.quantile is not None or cap.value < np.inf:
                caps[column] = cap.over_all(rows.values[column, present[column]])
                np.minimum(rows.values[column], caps[column].value, out=rows.values[column])
                np.minimum(before[0].values[column], cap.value, out=before[0].values[column])
        self.outcomes.check(rows, present, places)
        kept, stretches = members.kept, members.arrivals.stretches(0, len(members.tallies), [])
        if len(old):
            now = rows[: len(old)], present[:, : len(old)]
            kept = kept.adding(*now, stretches.among(old), before, linked=self._linked)
        if len(new):
            kept = kept.adding(rows[len(old) :], present[:, len(old) :], stretches.among(new))
        return replace(members, kept=kept).looked_at(), caps
