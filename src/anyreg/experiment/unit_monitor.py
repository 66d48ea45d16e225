"""Looks at units, whose totals change as their rows come, or count once their window closes."""

import copy
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from anyreg.arrays import Flags
from anyreg.experiment.batches import Batch
from anyreg.experiment.caps import Cap
from anyreg.experiment.monitor import Monitor, Outcomes
from anyreg.experiment.record import Record, Stream
from anyreg.experiment.summaries import ArmRows
from anyreg.experiment.timeline import parts_until
from anyreg.experiment.units import UnitTable, in_parts
from anyreg.inference.monitoring import Monitoring
from anyreg.reading.intake import Intake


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

    def add(self, batch: Batch, intake: Intake) -> None:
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
                entering = replace(own.rows, values=own.rows.values[:0])[new]
                self.members = self.members.arriving(entering, ticks.of(part.start + new))
            if closes:
                self._close_look()

    def record(self, names: list[str], *, finished: bool) -> Record:
        record, row_arms = super().record(names, finished=finished), self.row_arms
        if finished and self.calendar.has_open_look:
            (members, caps), row_arms = self._look(), row_arms.looked_at()
            record = replace(record, members=members, caps=caps)
        units, blanks = self.table.counts(names, record.members.tallies[-1].n, settled=not finished)
        return replace(
            record,
            row_arms=row_arms if row_arms.tallies else None,
            units=units,
            blanks=blanks,
            changing=True,
        )

    def saved(self) -> dict[str, Any]:
        row_arms = (
            self.row_arms.saved()
            if self.row_arms.arrivals.tally.n or self.row_arms.tallies
            else None
        )
        return super().saved() | {"units": self.table.saved() | {"row_arms": row_arms}}

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        self.table.restore(saved["units"])
        if saved["units"]["row_arms"]:
            self.row_arms = self.row_arms.restored(saved["units"]["row_arms"])

    def _close_look(self) -> None:
        self.members, self.caps = self._look(settling=True)

    def _look(self, *, settling: bool = False) -> tuple[Stream, list[Cap]]:
        """The members' sums and the caps, after a look now."""
        members, table, caps = self.members, self.table, self._caps_now()
        kept, stretches = members.kept, members.arrivals.stretches(0, len(members.tallies), [])
        # A percentile moves the cap of every unit.
        old = table.changed(all_=any(cap.quantile for cap in caps))
        for places in itertools.chain(old, in_parts(table.settled, members.arrivals.tally.n)):
            now, before = _capped(caps, *table.values(places)), None
            self.outcomes.check(*now, places)
            if places[0] < table.settled:
                before = _capped(self.caps, *table.values(places, settled=True))
            kept = kept.adding(*now, stretches.among(places), before, linked=self._linked)
            if settling:
                table.settle(places)
        return replace(members, kept=kept).looked_at(), caps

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

    def __init__(
        self, outcomes: Outcomes, caps: Sequence[Cap], monitoring: Monitoring, table: UnitTable
    ) -> None:
        super().__init__(outcomes, caps, monitoring, table)
        self._most = monitoring.last_row

    def add(self, batch: Batch, intake: Intake) -> None:
        self.rows += len(batch)
        self.weighted = batch.rows.weights is not None
        self.table.add(batch)

    def finish(self, intake: Intake) -> None:
        done, table = self.calendar.rows, self.table
        times = table.closing_times(done, intake.last_time)
        times = times[intake.is_in_time(times)][: self._most - done if self._most else None]
        if not len(times):
            return
        self.calendar, ticks, ends = self.calendar.after(
            len(times), times, intake.period_numbers(times)
        )
        for part, closes in parts_until(ends):
            places = done + np.arange(*part.indices(len(times)))
            self.members = self.members.arriving(table.assigned(places), ticks.of(part))
            if closes:
                self._close_look()

    def record(self, names: list[str], *, finished: bool) -> Record:
        return replace(super().record(names, finished=finished), row_arms=None, changing=False)
