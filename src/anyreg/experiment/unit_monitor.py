"""Looks at units, whose totals change as their rows come, or count once their window closes."""

import copy
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from anyreg.arrays import Flags, Integers
from anyreg.experiment.caps import Cap
from anyreg.experiment.monitor import Monitor, Outcomes
from anyreg.experiment.numbered_rows import NumberedRows
from anyreg.experiment.record import Record, Stream
from anyreg.experiment.sample_ratio import DayCounts, counted_by_day, days_of
from anyreg.experiment.summaries import ArmRows
from anyreg.experiment.timeline import parts_until
from anyreg.experiment.unit_changes import UnitChange, Waiting
from anyreg.experiment.unit_values import UnitValues
from anyreg.experiment.units import UnitTable, as_numbers, in_parts
from anyreg.inference.monitoring import Monitoring
from anyreg.reading.column_types import Labels
from anyreg.reading.counts import RowCounts
from anyreg.reading.intake import Intake


class UnitMonitor(Monitor):
    """At each look, units whose totals have changed are taken out of the sums and added anew."""

    def __init__(
        self, outcomes: Outcomes, caps: Sequence[Cap], monitoring: Monitoring, table: UnitTable
    ) -> None:
        super().__init__(outcomes, caps, monitoring)
        self.table, self.row_arms = table, Stream.empty([])
        self._linked, self._most, self._counts_units = (
            bool(monitoring.looks),
            monitoring.last_row,
            True,
        )
        of_rows = [at for at in outcomes.binned.values() if at is not None]
        self._values = UnitValues.empty(outcomes.by, of_rows)
        self._waiting = Waiting()  # only while a batch is added

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.table = self.table.copy()
        return twin

    def add(self, batch: NumberedRows, intake: Intake) -> None:
        if self._most and self._counts_units:
            kept = 0 if self.ended else self.table.rows_before(batch, self._most)
            intake.counts += RowCounts(past_stop=len(batch) - kept)
            self.ended, batch = self.ended or kept < len(batch), batch[:kept]
            if not kept:
                return
        rows, (ticks, ends) = batch.rows, self._advance(batch, intake)
        armed = np.flatnonzero(rows.arm >= 0)
        self.row_arms = self.row_arms.adding(
            ArmRows(rows.arm[armed], np.zeros((0, len(armed)))),
            np.zeros((0, len(armed)), bool),
            ticks if len(armed) == len(rows) else ticks.of(armed),
            np.searchsorted(armed, ends).tolist(),
        )
        for part, closes in parts_until(ends):
            if len(own := batch[part]):
                new = self.table.add(own)
                self._values = self._values.adding(own, new)
                entering = replace(own.rows, values=own.rows.values[:0])[new]
                self.members = self.members.arriving(entering, ticks.of(part.start + new))
            if closes:
                self._look()
        self._catch_up()

    def finish(self, intake: Intake) -> None:
        self.ended = self._counts_units and self.table.entered == self._most

    def by_day(self, names: list[str], intake: Intake) -> DayCounts:
        """The units that entered."""
        arms, starts = self.table.assigned(np.arange(self.table.entered)).arm, self.table.starts()
        dated = intake.has_dates
        times = starts.astype(np.int64).view("datetime64[us]") if dated else starts
        return counted_by_day(days_of(times, intake.zone), Labels(arms.astype(np.int32), names))

    def record(self, names: list[str], *, finished: bool) -> Record:
        record, row_arms = super().record(names, finished=finished), self.row_arms
        if finished and self.calendar.has_open_look:
            twin, row_arms = copy.copy(self), row_arms.looked_at()
            twin._look(settling=False)
            twin._catch_up()
            record = replace(record, members=twin.members, caps=twin.caps)
        units, blanks = self.table.counts(names, record.members.tallies[-1].n, settled=not finished)
        return replace(
            record,
            row_arms=row_arms if row_arms.tallies else None,
            units=units,
            blanks=blanks,
            changing=True,
            counts_units=self._counts_units,
            ended=self.ended,
        )

    def saved(self) -> dict[str, Any]:
        row_arms = (
            self.row_arms.saved()
            if self.row_arms.arrivals.tally.n or self.row_arms.tallies
            else None
        )
        return super().saved() | {
            "units": self.table.saved()
            | self._values.saved()
            | {"row_arms": row_arms, "counts_units": self._counts_units, "ended": self.ended}
        }

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        self.table.restore(saved["units"])
        self._values = self._values.restored(saved["units"])
        self._counts_units, self.ended = saved["units"]["counts_units"], saved["units"]["ended"]
        if saved["units"]["row_arms"]:
            self.row_arms = self.row_arms.restored(saved["units"]["row_arms"])

    def _look(self, *, settling: bool = True) -> None:
        """Take a look now. Unless it is `settling`, the table is left as it is."""
        self.members, table, caps = self._with_snapshot(self.members), self.table, self._caps_now()
        arrivals = self.members.arrivals
        stretches = arrivals.stretches(0, len(self.members.tallies), [])
        # A percentile moves the cap of every unit.
        old = table.changed(all_=any(cap.quantile for cap in caps))
        for places in itertools.chain(old, in_parts(table.settled, arrivals.tally.n)):
            now, before = _capped(caps, *table.values(places)), None
            self.outcomes.check(*now, places)
            if places[0] < table.settled:
                before = _capped(self.caps, *table.values(places, settled=True))
            change = UnitChange(
                now, before, stretches.among(places), self._values.levels_at(places)
            )
            if not self._waiting.has_room_for(change):
                self._catch_up()
            self._waiting = self._waiting.plus(change)
            if self._linked:
                self._catch_up()
            if settling:
                table.settle(places)
        self.members, self.caps = self.members.looked_at(), caps

    def _catch_up(self) -> None:
        self.members = self._waiting.added_to(self.members, linked=self._linked)
        self._waiting = Waiting()

    def _binned(self, members: Stream, first: int, looks: Integers) -> Stream:
        """With the values of the units from the `first` place on, each at one of the `looks`."""
        places = first + np.arange(len(looks))
        if totals := [column for column, at in self.outcomes.binned.items() if at is None]:
            own = _capped(self.caps, *self.table.values(places))
            members = members.binning(totals, *own, looks, self._values.levels_at(places))
        histograms = dict(members.histograms)
        for column, at in self.outcomes.binned.items():
            if at is not None:
                units, times, values = self._values.rows[at].whole
                found = self.table.places_of(at, units.astype(np.int64), times)
                counted = (first <= found) & (found < first + len(looks))
                found = found[counted]
                rows = replace(self.table.assigned(found), values=values[None, counted])
                levels = self._values.levels_at(found)
                histograms[column] = histograms[column].adding(
                    rows, looks[found - first], levels, found - first
                )
        return replace(members, histograms=histograms)

    def _with_snapshot(self, members: Stream) -> Stream:
        """Totals change, so each look has a histogram of all the units."""
        if not self.outcomes.binned:
            return members
        return self._binned(members, 0, np.full(members.arrivals.tally.n, len(members.tallies)))

    def _caps_now(self) -> list[Cap]:
        values = {at: [np.zeros(0)] for at, cap in enumerate(self.caps) if cap.quantile is not None}
        for places in in_parts(0, self.members.arrivals.tally.n) if values else ():
            rows, present = self.table.values(places)
            for column, parts in values.items():
                parts.append(rows.values[column, present[column]])
        return [
            cap.over_all(np.concatenate(values[column])) if column in values else cap
            for column, cap in enumerate(self.caps)
        ]


def _capped(caps: Sequence[Cap], rows: ArmRows, present: Flags) -> tuple[ArmRows, Flags]:
    """In place."""
    for values, cap in zip(rows.values, caps, strict=False):
        if cap.value < np.inf:
            np.minimum(values, cap.value, out=values)
    return rows, present


class WindowMonitor(UnitMonitor):
    """A unit is like a row that arrives when its window closes. Events may come in any order."""

    def add(self, batch: NumberedRows, intake: Intake) -> None:
        self.rows += len(batch)
        self.weighted = batch.rows.weights is not None
        self._values = self._values.adding(batch, self.table.add(batch))

    def finish(self, intake: Intake) -> None:
        done, table = self.calendar.rows, self.table
        times = table.closing_times(done, intake.last_time)
        times = times[intake.is_in_time(times)][: self._most - done if self._most else None]
        if not len(times):
            return
        self.calendar, ticks, ends = self.calendar.after(
            len(times), times, intake.period_numbers(times)
        )
        self.ended = self.calendar.rows == self._most
        if self.outcomes.binned:
            looks = len(self.members.tallies) + np.searchsorted(
                ends, np.arange(len(times)), "right"
            )
            self.members = self._binned(self.members, done, looks)
            self._forget(done + len(times), as_numbers(times[-1:])[0])
        for part, closes in parts_until(ends):
            places = done + np.arange(*part.indices(len(times)))
            self.members = self.members.arriving(table.assigned(places), ticks.of(part))
            if closes:
                self._look()
        self._catch_up()

    def record(self, names: list[str], *, finished: bool) -> Record:
        return replace(super().record(names, finished=finished), row_arms=None, changing=False)

    def _with_snapshot(self, members: Stream) -> Stream:
        return members

    def _forget(self, closed: int, time: float) -> None:
        """The values from before this time that belong to no open window."""
        for at, kept in self._values.rows.items():
            units, times, _ = kept.whole
            needed = (self.table.places_of(at, units.astype(np.int64), times) >= closed) | (
                times >= time
            )
            self._values = self._values.keeping(at, kept.whole[:, needed])
