"""Takes an experiment's data, of whichever kind, and keeps what its results need."""

import copy
import itertools
from collections.abc import Generator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any, Self

import numpy as np

from anyreg.arrays import Flags, Integers
from anyreg.errors import DataError, OptionError
from anyreg.experiment.aggregate_monitor import AggregateMonitor
from anyreg.experiment.aggregates import Aggregates
from anyreg.experiment.analysis_plan import AnalysisPlan
from anyreg.experiment.caps import Cap
from anyreg.experiment.levels import BLANK, check_levels
from anyreg.experiment.monitor import Monitor, Outcomes
from anyreg.experiment.numbered_rows import NumberedRows, merged
from anyreg.experiment.record import Record
from anyreg.experiment.rows import ExperimentReader, Observations
from anyreg.experiment.sql.query import require_extra
from anyreg.experiment.sql.query_monitor import QueryMonitor
from anyreg.experiment.summaries import ArmRows
from anyreg.experiment.unit_metrics import UnitMetrics
from anyreg.experiment.unit_monitor import UnitMonitor, WindowMonitor
from anyreg.experiment.units import UnitTable
from anyreg.inference.order import OrderCheck
from anyreg.reading.column_types import Labels
from anyreg.reading.durations import DAY_SECONDS, HOUR_SECONDS
from anyreg.reading.intake import Progress
from anyreg.reading.numbering import Numbering

# More different values than this make a column an id.
MOST_ARMS = 200


class Collector:
    """An update works on a `copy`, which after an error is fit only to be thrown away."""

    def __init__(self, plan: AnalysisPlan, reader: ExperimentReader) -> None:
        self.plan, self.reader = plan, reader
        self._unread = reader.copy()
        self.monitor: Monitor | None = None
        self.arms, self._units = Numbering(), Numbering()
        self.levels = [Numbering() for _ in reader.by]
        self.orders = [OrderCheck() for _ in plan.goals]

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.reader, twin.monitor = self.reader.copy(), self.monitor and self.monitor.copy()
        twin.arms, twin._units = copy.copy(self.arms), copy.copy(self._units)
        twin.orders, twin.levels = (
            list(map(copy.copy, self.orders)),
            list(map(copy.copy, self.levels)),
        )
        return twin

    @property
    def learning(self) -> tuple[Any, ...]:
        """What rows teach it, and later rows are read by."""
        return self.reader.learning, [one.count for one in (self.arms, *self.levels)]

    def blank(self) -> Self:
        """A copy that reads as this one does, but has had no rows."""
        twin = copy.copy(self)
        twin.reader, twin.monitor = self.reader.blank(), None
        twin.orders = [OrderCheck() for _ in self.orders]
        return twin

    def saved(self) -> dict[str, Any]:
        return {
            "reader": self.reader.saved(),
            "arms": self.arms.names,
            "units": self._units.names,
            "levels": [levels.names for levels in self.levels],
            "orders": [order.saved() for order in self.orders],
            "monitor": self.monitor and self.monitor.saved(),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.reader.restore(saved["reader"])
        self.arms, self._units = Numbering.of(saved["arms"]), Numbering.of(saved["units"])
        each = zip(saved["levels"], self.reader.by, strict=True)
        self.levels = [Numbering.of(names) for names, _ in each]
        self.reader.know_arms(self.arms.names)
        self.orders = list(map(OrderCheck.restored, saved["orders"]))
        if not (monitor := saved["monitor"]):
            return
        if len({len(self.reader.metrics), len(self.orders), len(self.plan.goals)}) > 1:
            raise ValueError("its sums are not those of its metrics")
        if monitor["kind"] == "aggregates":
            self.monitor = self._aggregate_monitor()
            self.monitor.restore(monitor)
            self.monitor.sum(self.reader.intake, self.arms.names)
            return
        if monitor["kind"] == "query":
            self.monitor = self._query_monitor()
        elif bool(monitor["units"]) != self.plan.has_units:
            raise ValueError("its sums are not those of its unit")
        else:
            self.monitor = self._new_monitor()
        self.monitor.restore(monitor)

    def read_rows(
        self, data: object, events: Mapping[str, object], progress: Progress | None
    ) -> None:
        self._require(Monitor)
        intake = self.reader.intake
        if data is None and not events:
            raise DataError("Cannot read data of type NoneType. Pass a path or a data frame.")
        with closing(self.batches(data, events, progress)) as batches:
            for batch in batches:
                self.monitor = self.monitor or self._new_monitor()
                self.monitor.add(batch, intake)
        self.reader.finish()
        if self.monitor:
            self.monitor.finish(intake)
            for name, numbering in zip(self.reader.by, self.levels, strict=True):
                check_levels(name, numbering.count, self.monitor.rows)
        if self.plan.noise and self.plan.has_units:
            self.record(finished=True)  # which checks the units' totals so far

    def batches(
        self,
        data: object,
        events: Mapping[str, object] | None = None,
        progress: Progress | None = None,
    ) -> Generator[NumberedRows, None, None]:
        with ExitStack() as tables:
            blocks = self.reader.read(data, events or {}, progress, tables)
            streams = [map(self._numbered, one) for one in blocks]
            in_turn = len(streams) < 2 or self.plan.windows
            yield from filter(len, itertools.chain(*streams) if in_turn else merged(streams))

    def read_aggregates(self, given: Aggregates) -> None:
        self._require(AggregateMonitor)
        if self.plan.monitoring.last_row:
            raise OptionError("With Aggregates, stop_at is a date or a duration, beside looks.")
        self.reader.take_as_labels()
        monitor = (
            self.monitor
            if isinstance(self.monitor, AggregateMonitor)
            else self._aggregate_monitor()
        )
        monitor.read(given, self.reader.intake, self.arms, self.plan.control)
        self._check_arms()
        self.monitor = monitor

    def read_query(self, tables: Mapping[str, object]) -> None:
        """The tables are summed whole, so nothing of an earlier query stays."""
        from anyreg.experiment.sql.querying import Summing, connected

        self._require(QueryMonitor)
        self.reader, self.monitor = self._unread.copy(), None
        self.levels = [Numbering() for _ in self.levels]
        with connected(self.plan, self.reader, tables) as (blueprint, engine):
            monitor, summing = self._query_monitor(), Summing(blueprint, engine)
            self.arms = Numbering.of(summing.arms)
            self._check_arms()
            if summing.arms:
                summing.fill(monitor)
                self.arms, self.monitor = Numbering.of(summing.arms), monitor
                self.levels = list(map(Numbering.of, summing.levels))

    def sql(self, dialect: str, tables: Mapping[str, object]) -> str:
        require_extra()
        from anyreg.experiment.sql.querying import printed

        reader = self._unread.copy()
        return printed(self.plan, reader, dialect, tables, self.reader.events)

    def _check_arms(self) -> None:
        if self.arms.count > MOST_ARMS:
            raise DataError(
                f"{self.reader.intake.groups!r} has over {MOST_ARMS} values, the limit for arms. "
                "Is it an id?"
            )
        plan = self.plan.spelt_as(self.arms.names)
        plan.shares(self.arms.names, None)
        plan.phases(self.arms.names, None)

    def _numbered(self, block: Observations) -> NumberedRows:
        known, arms = self.arms.count, self.arms.number(block.arms)
        if self.arms.count > known:
            self._check_arms()
        outcomes, present = block.outcomes, block.present
        if block.time is None and block.units is None:
            for order, (column, *_) in zip(self.orders, self.reader.columns, strict=True):
                if present[column].any():
                    order.add(
                        outcomes[column]
                        if present[column].all()
                        else outcomes[column, present[column]],
                        None,
                    )
        rows = ArmRows(arms, np.vstack([outcomes, block.covariates]), block.weights)
        units = None if block.units is None else self._units.number(block.units)
        return NumberedRows(
            rows, present, block.index, units, block.time, self._levels(block, arms >= 0)
        )

    def _levels(self, block: Observations, armed: Flags) -> Integers | None:
        found = np.zeros((len(self.levels), len(armed)), np.int64)
        for name, numbering, labels, own in zip(
            self.reader.by, self.levels, block.levels, found, strict=False
        ):
            codes = np.where(labels.codes < 0, np.int32(len(labels.names)), labels.codes)
            own[armed] = numbering.number(Labels(codes[armed], [*labels.names, BLANK]))
            check_levels(name, numbering.count)
        return found if self.levels else None

    def _outcomes(self) -> Outcomes:
        columns = dict(zip(self.plan.goals, self.reader.columns, strict=False))
        places = {
            one.metric: at for at, one in enumerate(UnitMetrics.of(self.reader.metrics).aggregates)
        }
        binned = {
            own[0]: places[at] if metric.of_rows else None
            for at, (metric, own) in enumerate(
                zip(self.reader.metrics, columns.values(), strict=True)
            )
            if metric.quantile
        }
        for name, own in columns.items() if self.plan.noise else ():
            if own[0] in binned:
                raise OptionError(f"Bounded is for means, and not for {name!r}. Leave out noise.")
            if len(own) > 1:
                raise OptionError(
                    f"Bounded is for means, and {name!r} is a ratio of totals. Leave out noise, or "
                    f"write I({name}) for the mean of the ratios."
                )
        return Outcomes(columns, self.plan.noise, len(self.levels), binned)

    def _aggregate_monitor(self) -> AggregateMonitor:
        return AggregateMonitor(self._outcomes(), self.plan.monitoring)

    def _query_monitor(self) -> QueryMonitor:
        return QueryMonitor(self._outcomes(), self._caps(), self.plan.monitoring)

    def _caps(self) -> list[Cap]:
        # Units' caps do not depend on their order, so that a database finds the same.
        return [
            Cap(np.inf if part.cap is None else part.cap, part.quantile, float(self.plan.has_units))
            for metric in self.reader.metrics
            for part in metric.quantities
        ]

    def _new_monitor(self) -> Monitor:
        metrics, plan, outcomes, caps = (
            self.reader.metrics,
            self.plan,
            self._outcomes(),
            self._caps(),
        )
        if not plan.has_units:
            return Monitor(outcomes, caps, plan.monitoring)
        own = UnitMetrics.of(metrics)
        if not plan.windows:
            return UnitMonitor(outcomes, caps, plan.monitoring, UnitTable(own))
        seconds = np.array(list(plan.windows.values()))[[one.metric for one in own.aggregates]]
        dated = self.reader.intake.has_dates
        tick = HOUR_SECONDS if plan.monitoring.looks == "hour" else DAY_SECONDS
        table = UnitTable(own, seconds * 1e6 if dated else seconds / tick)
        return WindowMonitor(outcomes, caps, plan.monitoring, table)

    def record(self, *, finished: bool = False) -> Record:
        if not (monitor := self.monitor):
            return Record.empty(self.reader.columns)
        last = monitor.calendar.clock.time
        finished = finished or monitor.ended or last is None or self.reader.intake.look_is_due(last)
        record = monitor.record(self.arms.names, finished=finished)
        if self.reader.events.readers and isinstance(monitor, UnitMonitor) and record.units:
            alike = self._units.lookalikes(monitor.table.has_entered)
            record = replace(record, units=record.units._replace(lookalikes=alike))
        if self.plan.schedule and isinstance(monitor, UnitMonitor):
            return replace(record, by_day=monitor.by_day(self.arms.names, self.reader.intake))
        return record

    def _require(self, kind: type[Monitor]) -> None:
        if self.monitor and self.monitor.takes != kind.takes:
            raise OptionError(
                f"This experiment began with {self.monitor.takes}, so it cannot take {kind.takes}. "
                "Start another."
            )
