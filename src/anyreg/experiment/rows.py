"""An experiment's columns: arm, unit, propensity, covariates and metrics."""

import copy
import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Flags, Floats, Integers
from anyreg.errors import DataError, FormulaError
from anyreg.experiment.blanks import BlankCounts, columns_of, complete, measured
from anyreg.experiment.covariates import Indicators, with_gaps
from anyreg.experiment.events import EXPOSURES, EventTables, blamed, within
from anyreg.experiment.metrics import Metric, parse_metric
from anyreg.experiment.sample_ratio import DayCounts, counted_by_day, days_of
from anyreg.experiment.unit_metrics import Aggregate, UnitMetrics, aggregated_cells
from anyreg.formula.batches import FormulaReader
from anyreg.formula.design import Design
from anyreg.formula.parsing import Terms, parse_terms
from anyreg.formula.syntax import spelt_column, uses_of
from anyreg.inference.monitoring import Monitoring
from anyreg.reading.cells import Source
from anyreg.reading.column_types import Ids, Labels, is_missing
from anyreg.reading.counts import RowCounts, added
from anyreg.reading.intake import Intake, Progress, Rows, Use, Uses, quote
from anyreg.reading.periods import LARGEST_TICK, Periods
from anyreg.reading.propensities import read_propensities
from anyreg.reading.sources import open_source
from anyreg.reading.unit_search import UnitSearch


@dataclass(frozen=True)
class Observations:
    """Consecutive rows. `outcomes` (quantities, rows) is 0 where they are not `present`.

    With units, the outcomes are what each aggregate takes from the rows.
    """

    arms: Labels
    units: Labels | Ids | None
    time: NDArray[Any] | None
    weights: Floats | None
    covariates: Floats
    outcomes: Floats
    present: Flags
    index: Integers
    levels: Sequence[Labels] = ()


class ExperimentReader(FormulaReader):
    """Its design is an intercept and the covariates. With no `arm`, all rows have the same one.

    A row that lacks only some metrics is kept for the others. With units, a row needs no arm.
    """

    def __init__(
        self,
        arm: str | None,
        metrics: Sequence[str],
        covariates: Sequence[str],
        *,
        control: str | None = None,
        propensity: str | None = None,
        unit: str | None = None,
        time: str | None = None,
        monitoring: Monitoring | None = None,
        independent: bool = False,
        windowed: bool = False,
        by: Sequence[str] = (),
        scheduled: bool = False,
    ) -> None:
        monitoring = monitoring or Monitoring()
        needed = (time, unit) if unit else (time, arm, propensity)
        required = frozenset(name for name in needed if name)
        super().__init__(
            Terms((), ((),)),
            Intake(
                time,
                room=None if unit else monitoring.last_row,
                periods=Periods.of(monitoring, time),
                required=required,
                groups=arm,
                group_names=(),
            ),
        )
        self._arm, self.propensity, self.unit = arm, propensity, unit
        self._texts, self._covariates, self._control = metrics, covariates, control
        self.by, self._scheduled = by, scheduled
        self.by_day: DayCounts = {}
        self.definitions: Sequence[str] = ()
        self.metrics: tuple[Metric, ...] = ()
        self.blanks, self.indicators = BlankCounts(({},) * len(metrics)), Indicators()
        self._period, self._earlier_blanks = (
            0,
            self.blanks,
        )  # the latest one, and the counts before it
        self.events, self._windowed = EventTables(unit or "", time or ""), windowed
        self.search = None if independent else UnitSearch()

    @property
    def columns(self) -> list[list[int]]:
        """Each metric's places among all the quantities."""
        return columns_of([metric.expressions for metric in self.metrics])

    @property
    def kinds(self) -> dict[Use, str]:
        """The types of the columns, in every table."""
        intakes = [self.intake, *(reader.intake for reader in self.events.readers.values())]
        return {use: kind for intake in intakes for use, kind in intake.kinds.items()}

    @property
    def blanks_at_look(self) -> BlankCounts:
        """Without the rows of an unfinished period, whose outcomes may be still to come."""
        last = self.intake.last_time
        due = last is None or self.intake.look_is_due(last)
        return self.blanks if due else self._earlier_blanks

    def copy(self) -> Self:
        twin = super().copy()
        twin.events = copy.copy(self.events)
        return twin

    def read(
        self,
        data: object,
        events: Mapping[str, object],
        progress: Progress | None,
        tables: ExitStack,
    ) -> list[Iterator[Observations]]:
        """The exposures' rows, and then each table of events'. `tables` holds them open."""
        sources, holders = {}, {}
        for name, table in ({EXPOSURES: data} | dict(events)).items():
            # Each is held apart, since a folder puts its own files' names into any error.
            with blamed(name), ExitStack() as holder:
                source = None if table is None else holder.enter_context(open_source(table))
                if source is not None and source.size != 0:
                    if name != EXPOSURES:
                        source.require([self.events.unit, self.events.time])
                    elif not self.metrics and self._arm:
                        source.require([self._arm])  # which also finds the header below any titles
                    sources[name], holders[name] = source, holder.pop_all()
                    tables.callback(holders[name].close)
        if not self.metrics and EXPOSURES not in sources:
            if sources:
                raise DataError("The first update needs exposures, beside the events.")
            return []
        if not self.metrics:
            self.meet({name: source.names for name, source in sources.items()})
        self.events.check(events)
        since = self.intake.last_time

        def blocks(name: str, source: Source) -> Iterator[Observations]:
            with blamed(name), holders[name]:
                if name == EXPOSURES:
                    yield from self._exposures(source, progress)
                else:
                    # An event in a window may come late, if it is known not to come twice.
                    new = self._windowed and getattr(events[name], "is_counted", False)
                    yield from self._events(name, source, None if new else since)

        return list(itertools.starmap(blocks, sources.items()))

    def finish(self) -> None:
        """After an update's last rows. Until then the events may run ahead of the exposures."""
        if self.events.latest is not None:
            self.intake.reach(self.events.latest)

    def take_as_labels(self) -> None:
        """The metrics are names, and no expressions."""
        self._define(list(map(spelt_column, self._texts)))

    def _exposures(self, source: Source, progress: Progress | None) -> Iterator[Observations]:
        self._search_for_unit(source)
        keep = (lambda rows: rows) if self.unit else self._with_a_metric
        for chunk in self.ordered(source, self._uses(), progress, keep=keep):
            if self.events.readers and self.events.first_exposure is None and len(chunk):
                self.events.first_exposure = chunk.numbers(self.intake.time)[0]
            if self._windowed or self.events.readers:
                self._count_days(EXPOSURES, chunk.numbers(self.intake.time))
            self.design, self.indicators, parts = with_gaps(
                self.design, self.indicators, chunk, self.learnt
            )
            yield from itertools.starmap(self._observations, parts)

    def _events(self, name: str, source: Source, since: Any) -> Iterator[Observations]:
        own = self.aggregates_of(name)
        for rows in self.events.rows(name, source, own, since=since, ordered=not self._windowed):
            if not len(rows := self._in_time(name, rows)):
                continue
            yield Observations(
                Labels(np.full(len(rows), -1, np.int32), []),
                rows.ids(self.unit),
                rows.numbers(self.intake.time),
                np.ones(len(rows)) if self.propensity else None,
                np.zeros((0, len(rows))),
                *aggregated_cells(own, rows),
                rows.index,
            )

    def _count_days(self, table: str, times: NDArray[Any]) -> None:
        if times.dtype.kind == "M" or self._windowed:
            self.check_days(times)
            self.events.count(table, times)

    def check_days(self, times: NDArray[Any]) -> None:
        if times.dtype.kind != "M" and (largest := np.abs(times).max(initial=0)) > LARGEST_TICK:
            raise DataError(
                f"With window, numbers in {self.intake.time!r} count days, which {largest:.0f} "
                "cannot. Write the times as dates, such as 2027-02-01 14:30:00."
            )

    def _in_time(self, name: str, events: Rows) -> Rows:
        """Events count from the first exposure to the planned end."""
        intake, first, times = (
            self.intake,
            self.events.first_exposure,
            events.numbers(self.intake.time),
        )
        if first is None:
            return events[:0]
        if (first.dtype.kind == "M") != (times.dtype.kind == "M"):
            raise DataError(f"{intake.time!r} must hold dates in every table, or in none.")
        self.events.latest = (
            times.max() if self.events.latest is None else max(self.events.latest, times.max())
        )
        if late := int(np.count_nonzero(~(kept := intake.is_in_time(times)))):
            intake.counts += RowCounts(read=late, past_stop=late)
        kept &= times >= first
        self._count_days(name, times[kept])
        return events if kept.all() else events[kept]

    def aggregates_of(self, table: str) -> list[Aggregate | None]:
        """All the metrics' aggregates, with None for those that read another table."""
        homes = self.events.homes or [EXPOSURES] * len(self._aggregates)
        each = zip(self._aggregates, homes, strict=True)
        return [within(one, table) if home == table else None for one, home in each]

    @property
    def learning(self) -> tuple[Any, ...]:
        """What rows teach it, and later rows are read by."""
        design, intake = self.design, self.intake
        return intake.kinds, intake.group_names, design.seen, design.width, self.indicators

    def blank(self) -> Self:
        """A copy that reads as this one does, but has counted nothing yet."""
        twin = self.copy()
        twin.intake, twin.search = self.intake.blank(), self.search and self.search.blank()
        twin.by_day = {}
        twin.blanks = twin._earlier_blanks = BlankCounts(({},) * len(self._texts))
        return twin

    def absorb(self, later: Self) -> None:
        """Count what a blank copy has read."""
        self.intake.absorb(later.intake)
        if later._period > self._period:
            self._period, self._earlier_blanks = later._period, self.blanks + later._earlier_blanks
        self.blanks += later.blanks
        more = {day: added(self.by_day.get(day, {}), own) for day, own in later.by_day.items()}
        self.by_day = {**self.by_day, **more}
        if self.search and later.search:
            self.search += later.search

    def saved(self) -> dict[str, Any]:
        gaps = zip(self.indicators.factors, self.indicators.places, strict=True)
        return super().saved() | {
            "definitions": self.definitions,
            "events": self.events.saved(),
            "blanks": self.blanks.saved(),
            "period": self._period,
            "by_day": dict(self.by_day),
            "earlier_blanks": self._earlier_blanks.saved(),
            "unit_search": self.search and self.search.saved(),
            "indicators": [{"factor": factor, "place": place} for factor, place in gaps],
        }

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        self._define(saved["definitions"])
        self.events.restore(saved["events"])
        self.blanks = BlankCounts.restored(saved["blanks"])
        self._period, self.by_day = saved["period"], saved["by_day"]
        self._earlier_blanks = BlankCounts.restored(saved["earlier_blanks"])
        if self.search and saved["unit_search"]:
            self.search = UnitSearch.restored(saved["unit_search"])
        factors, places = (
            tuple(one[name] for one in saved["indicators"]) for name in ("factor", "place")
        )
        self.indicators = Indicators(factors, places)
        self.indicators.names(self.design)  # which fails unless they fit it

    def know_arms(self, arms: Sequence[str]) -> None:
        """After `restore`: later rows take these spellings, and those of arms with only blanks."""
        known = (*arms, *self.blanks.rows, *self.intake.counts.left_out_by)
        self.intake.group_names = tuple(dict.fromkeys(known))

    def meet(self, columns: Mapping[str, Sequence[str]]) -> None:
        """Settle what metrics and covariates mean. A column's name comes before an expression."""
        names = {name.casefold() for own in columns.values() for name in own}
        if self._covariates:
            terms = [
                c if "(" in c and c.casefold() not in names else quote(c) for c in self._covariates
            ]
            self.design = Design.of(parse_terms(" + ".join(["1", *terms])))
        self._define(
            [spelt_column(text) if text.casefold() in names else text for text in self._texts]
        )
        if len(columns) > 1:
            self.events.meet(self._aggregates, columns)
        later = {self._arm, *(use.column for use in self._measured_uses())}
        for name in self.by:
            if name in (self._arm, self.unit) or Use(name, "number") in self._measured_uses():
                raise FormulaError(
                    f"by cannot be {name!r}. It takes a column with a few levels, which are known "
                    "before the arm is chosen."
                )
        if clash := sorted(
            use.column for use in uses_of(self.design.factors) if use.column in later
        ):
            raise FormulaError(
                f"{clash[0]!r} cannot be a covariate, which is known before the arm is chosen."
            )

    def _define(self, definitions: Sequence[str]) -> None:
        self.definitions = definitions
        self.metrics = tuple(parse_metric(text, units=bool(self.unit)) for text in definitions)
        self._sides = [metric.expressions for metric in self.metrics]
        self._aggregates = UnitMetrics.of(self.metrics).aggregates

    def _measured_uses(self) -> dict[Use, tuple[str, ...]]:
        """What the metrics read from the exposures."""
        if self.unit:
            return uses_of(one.argument for one in self.aggregates_of(EXPOSURES) if one)
        return uses_of(itertools.chain(*self._sides))

    def _uses(self) -> Uses:
        uses = self._measured_uses()
        if self._arm:
            uses[Use(self._arm, "label")] = (self._control,) if self._control else ()
        for name in self.by:
            uses.setdefault(Use(name, "label"), ())
        if self.propensity:
            uses[Use(self.propensity, "number")] = ()
        if self.unit:
            uses[Use(self.unit, "id")] = uses.get(Use(self.unit, "label"), ())
        return uses

    def _search_for_unit(self, source: Source) -> None:
        if self.search and self._arm and not self.intake.stopped:
            used = [use.column for use in (*self._uses(), *uses_of(self.design.factors))]
            source.require([*used, *filter(None, [self.intake.time])])  # which settles the header
            later = {use.column for use in self._measured_uses() if use.role != "either"}
            ignore = {*later, self.propensity or ""}
            self.search = self.search.after(
                source, arm=self._arm, ignore=ignore, unit=self.unit, time=self.intake.time
            )

    def _arms(self, rows: Rows) -> Labels:
        return rows.labels(self._arm) or Labels(np.zeros(len(rows), np.int32), ["all"])

    def _with_a_metric(self, rows: Rows) -> Rows:
        """Count the blanks up to the planned last row, and leave out the rows with no metric."""
        kept = reduce(np.logical_or, (complete(sides, rows) for sides in self._sides))
        seen = self.intake.in_time(rows)
        if (room := self.intake.room) is not None:
            seen = rows[np.cumsum(np.broadcast_to(kept, len(rows))) - kept < room]
        self._count_blanks(seen)
        # A schedule of splits may be declared later, but numbers need not be days until it is.
        times = seen.numbers(self.intake.time)
        if times is not None and (self._scheduled or times.dtype.kind == "M"):
            days = days_of(times, self.intake.zone)
            self.by_day = counted_by_day(days, self._arms(seen), self.by_day)
        if kept.all():
            return rows
        dropped, uses = rows[~kept], uses_of(itertools.chain(*self._sides))
        missing = {use.column: int(is_missing(dropped.values[use]).sum()) for use in uses}
        self.intake.counts += RowCounts(left_out=len(dropped), missing=missing)
        return rows[kept]

    def _count_blanks(self, rows: Rows) -> None:
        periods = self.intake.period_numbers(rows.numbers(self.intake.time))
        if periods is not None and len(rows) and periods[-1] > self._period:
            self._period = int(periods[-1])
            start = int(np.argmax(periods == self._period))
            self._count_blanks(rows[:start])
            self._earlier_blanks, rows = self.blanks, rows[start:]
        self.blanks += BlankCounts.of(self._sides, rows, self._arms(rows))

    def _observations(self, rows: Rows, covariates: Floats) -> Observations:
        arms, weights = self._arms(rows), None
        if self.propensity:
            weights = 1 / read_propensities(rows, self.propensity)
            arms = Labels(np.where(np.isnan(weights), np.int32(-1), arms.codes), arms.names)
        outcomes, present = (
            aggregated_cells(self.aggregates_of(EXPOSURES), rows)
            if self.unit
            else measured(self._sides, rows)
        )
        time = rows.numbers(self.intake.time)
        return Observations(
            arms,
            rows.ids(self.unit),
            time,
            weights,
            covariates,
            outcomes,
            present,
            rows.index,
            [rows.labels(name) for name in self.by],
        )
