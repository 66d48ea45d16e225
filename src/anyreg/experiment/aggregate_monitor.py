"""From a table of aggregates to the summaries that rows would have given."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from anyreg.arguments import refuse
from anyreg.arrays import Floats, Integers
from anyreg.errors import OptionError
from anyreg.experiment.aggregate_table import ROUNDED, AggregateTable, check_growth, read_aggregates
from anyreg.experiment.aggregates import Aggregates
from anyreg.experiment.blanks import BlankCounts
from anyreg.experiment.caps import Cap
from anyreg.experiment.keeping import Kept
from anyreg.experiment.monitor import Calendar, Monitor, Outcomes
from anyreg.experiment.record import AggregateFacts, Record, Stream
from anyreg.experiment.sample_ratio import days_of
from anyreg.experiment.summaries import Summaries
from anyreg.inference.moments import Moments
from anyreg.inference.monitoring import Monitoring
from anyreg.inference.numerics import or_one
from anyreg.reading.counts import added
from anyreg.reading.intake import Intake
from anyreg.reading.numbering import Numbering

# Tails are not known. A positive metric is given a gamma's, whose sd is at most so many means.
LARGEST_SPREAD = 10.0
# Counts that never fall over so many times may be cumulative. Steady traffic gives that to two
# arms in under 1 of 10,000 tests, and traffic that swings by the day in 1 of 120.
RISING_TIMES = 5
# Over fewer times, they must have grown by this factor too.
RISING_FACTOR = 1.5


class AggregateMonitor(Monitor):
    """Keeps the table, and sums it anew after each update. Every time is a look of its own."""

    takes = "Aggregates"

    def __init__(self, outcomes: Outcomes, monitoring: Monitoring) -> None:
        super().__init__(outcomes, [Cap()] * len(outcomes.columns), monitoring)
        self._monitoring, self._timed = monitoring, False
        self.table: AggregateTable | None = None
        self.cumulative: bool | None = None
        self._by_day: dict[str, Mapping[str, int]] = {}
        self._facts: AggregateFacts | None = None

    def read(self, given: Aggregates, intake: Intake, arms: Numbering, control: str | None) -> None:
        if self.table and bool(given.cumulative) != bool(self.cumulative):
            raise OptionError("Aggregates must be cumulative in every update, or in none.")
        self.cumulative = given.cumulative
        at = float(self.table.time[-1] + 1) if self.table and not intake.time else 0.0
        new = read_aggregates(
            given, intake, list(self.outcomes.columns), arms, control=control, at=at
        )
        if new is None:
            return
        if bounds := self.outcomes.bounds:
            outside = (new.mean < bounds.low) | (new.mean > bounds.high)
            refuse(outside, "A mean", new.mean, np.arange(len(new)), "outside the declared bounds")
        self.table = self.table.updated(new) if self.table else new
        if self.cumulative:
            check_growth(self.table, arms.names)
        if intake.periods and intake.time:
            periods = replace(intake.periods, first=None)
            intake.periods = periods.reaching(intake.time, self.table.time, intake.zone)
        self.sum(intake, arms.names)

    def sum(self, intake: Intake, arms: Sequence[str]) -> None:
        if self.table is None:
            return
        table = self.table[intake.is_in_time(self.table.time)]
        intake.counts = replace(intake.counts, past_stop=len(self.table) - len(table))
        times, step = np.unique(table.time, return_inverse=True)
        shape = len(self.outcomes.columns), len(times), len(arms)
        known, counts = np.zeros(shape, bool), np.zeros(shape, np.int64)
        known[table.metric, step, table.arm] = ~np.isnan(table.variance)
        counts[table.metric, step, table.arm] = table.count
        sizes = counts.max(axis=0)
        if self.cumulative:
            sizes = np.diff(np.maximum.accumulate(sizes), axis=0, prepend=0)
        periods = intake.period_numbers(times)
        self.calendar, looks = Calendar.of_steps(times, sizes.sum(axis=1), periods)
        members, blocks = Stream.empty([]).of_steps(sizes, looks, len(self.calendar.look_rows))
        each = []
        for metric in range(shape[0]):
            own = (table.metric == metric) & ~np.isnan(table.variance)
            each.append(self._summaries(table[own], looks[step[own]], blocks[step[own]]))
        self.members, self._timed = replace(members, kept=Kept.of(each)), bool(intake.time)
        self.rows, self._by_day = self.calendar.rows, {}
        for day, own in zip(days_of(times, intake.zone).tolist(), sizes.tolist(), strict=True):
            counted = self._by_day.get(str(day), {})
            self._by_day[str(day)] = added(counted, dict(zip(arms, own, strict=True)))
        ends = np.flatnonzero(np.diff(looks, append=-1))
        self._facts = AggregateFacts(
            cumulative=bool(self.cumulative),
            known=known[:, ends],
            may_be_cumulative=self.cumulative is None and _only_rise(counts),
            sizes=np.cumsum(sizes, axis=0)[ends],
        )

    def record(self, names: list[str], *, finished: bool) -> Record:
        record = super().record(names, finished=finished)
        if self._facts is None:
            return record
        looks = len(record.rows) if record.rows[-1] else 0
        facts = self._facts._replace(
            known=self._facts.known[:, : len(record.rows)], sizes=self._facts.sizes[:looks]
        )
        sizes = dict(zip(names, facts.sizes[-1].tolist(), strict=True)) if looks else {}
        return replace(
            record,
            times=record.times if self._timed else None,
            blanks=BlankCounts(({},) * len(self.caps), sizes),
            changing=facts.cumulative,
            aggregates=facts,
            by_day=self._by_day,
        )

    def saved(self) -> dict[str, Any]:
        table = vars(self.table) if self.table else None
        return {"kind": "aggregates", "cumulative": self.cumulative, "table": table}

    def restore(self, saved: dict[str, Any]) -> None:
        self.cumulative, self.table = (
            saved["cumulative"],
            saved["table"] and AggregateTable(**saved["table"]),
        )

    def _summaries(self, table: AggregateTable, looks: Integers, blocks: Integers) -> Summaries:
        if not len(table):
            return Summaries.empty(1)
        moments, none = _moments(table), 0 * looks
        if self.cumulative:
            order = np.argsort(table.arm, kind="stable")
            follows = np.flatnonzero(np.diff(table.arm[order]) == 0)
            for array in moments.arrays[1:]:
                array[order[follows + 1]] -= array[order[follows]]
        return Summaries.of_cells(np.column_stack([looks, none, table.arm, none, blocks]), moments)


def _moments(table: AggregateTable) -> Moments:
    """Of each row. Those of yes and no are exact, and the others' tails are presumed."""
    n, mean = table.count, table.mean
    if table.yes_no.all():
        yeses = np.round(n * mean)
        if (np.abs(yeses - n * mean) <= ROUNDED * yeses).all():
            return _of_powers(n, np.tile(yeses, (4, 1)), 0 * n)
    variance = table.variance * (n - 1) / n
    # Values that are never negative have an sd of at most √n means.
    positive = ((mean >= 0) & (variance <= n * mean**2)).all()
    spread = np.minimum(np.sqrt(variance) / or_one(mean), LARGEST_SPREAD) * positive
    central = [0 * n, variance, 2 * spread * variance**1.5, (3 + 6 * spread**2) * variance**2]
    return _of_powers(n, np.array(central) * n, mean).about(np.tile([0.0, mean[0]], (len(n), 1)))


def _of_powers(n: Floats, powers: Floats, origin: Floats) -> Moments:
    products = np.array([[n, powers[0]], [powers[0], powers[1]]]).transpose(2, 0, 1)
    both = np.stack([products, products], axis=1)
    return Moments(
        np.c_[0 * n, origin], n.astype(np.int64), both, n.copy(), powers.T[..., None].copy()
    )


def _only_rise(counts: Integers) -> bool:
    """Of (metrics, times, arms)."""
    sizes = counts.max(axis=0)
    growth = sizes[-1].sum() / sizes[0].sum()
    started = np.where(sizes[1:] > 0, np.diff(sizes, axis=0), 0)
    least = RISING_FACTOR if len(sizes) < RISING_TIMES else 1.0
    return bool((started >= -1e-3 * sizes[1:]).all() and growth > least)
