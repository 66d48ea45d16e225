"""An experiment's columns: arm, unit, propensity, covariates and metrics."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Flags, Floats, Integers
from anyreg.errors import FormulaError
from anyreg.experiment.blanks import BlankCounts, columns_of, complete, measured
from anyreg.experiment.covariates import Indicators, with_gaps
from anyreg.experiment.metrics import Metric, parse_metric
from anyreg.experiment.unit_metrics import UnitMetrics, aggregated_cells
from anyreg.formula.batches import FormulaReader
from anyreg.formula.design import Design
from anyreg.formula.parsing import Terms, parse_terms
from anyreg.formula.syntax import spelt_column, uses_of
from anyreg.inference.monitoring import Monitoring
from anyreg.reading.cells import Source
from anyreg.reading.column_types import Labels, is_missing
from anyreg.reading.counts import RowCounts
from anyreg.reading.intake import Intake, Progress, Rows, Use, Uses, quote
from anyreg.reading.periods import Periods
from anyreg.reading.propensities import read_propensities
from anyreg.reading.sources import open_source
from anyreg.reading.unit_search import UnitSearch


@dataclass(frozen=True)
class Observations:
    """Consecutive rows. `outcomes` (quantities, rows) is 0 where they are not `present`.

    With units, the outcomes are what each aggregate takes from the rows.
    """

    arms: Labels
    units: Labels | None
    time: NDArray[Any] | None
    periods: Integers | None
    weights: Floats | None
    covariates: Floats
    outcomes: Floats
    present: Flags
    index: Integers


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
    ) -> None:
        monitoring = monitoring or Monitoring()
        needed = (time, unit) if unit else (time, arm, propensity)
        required = frozenset(name for name in needed if name)
        super().__init__(
            Terms((), ((),)),
            Intake(
                time,
                room=monitoring.last_row,
                periods=Periods.of(monitoring, time),
                required=required,
                groups=arm,
                group_names=(),
            ),
        )
        self._arm, self._propensity, self.unit = arm, propensity, unit
        self._texts, self._covariates, self._control = metrics, covariates, control
        self.definitions: Sequence[str] = ()
        self.metrics: tuple[Metric, ...] = ()
        self.blanks, self.indicators = BlankCounts(({},) * len(metrics)), Indicators()
        self._period, self._earlier_blanks = (
            0,
            self.blanks,
        )  # the latest one, and the counts before it
        self.search = None if independent else UnitSearch()

    @property
    def columns(self) -> list[list[int]]:
        """Each metric's places among all the quantities."""
        return columns_of([metric.expressions for metric in self.metrics])

    @property
    def blanks_at_look(self) -> BlankCounts:
        """Without the rows of an unfinished period, whose outcomes may be still to come."""
        last = self.intake.last_time
        due = last is None or self.intake.look_is_due(last)
        return self.blanks if due else self._earlier_blanks

    def read(self, data: object, progress: Progress | None = None) -> Iterator[Observations]:
        with open_source(data) as source:
            if source.size == 0:
                return
            if not self.metrics:
                self._meet(source)
            self._search_for_unit(source)
            keep = (lambda rows: rows) if self.unit else self._with_a_metric
            for chunk in self.ordered(source, self._uses(), progress, keep=keep):
                self.design, self.indicators, parts = with_gaps(
                    self.design, self.indicators, chunk, self.learnt
                )
                yield from itertools.starmap(self._observations, parts)

    def saved(self) -> dict[str, Any]:
        gaps = zip(self.indicators.factors, self.indicators.places, strict=True)
        return super().saved() | {
            "definitions": self.definitions,
            "blanks": self.blanks.saved(),
            "period": self._period,
            "earlier_blanks": self._earlier_blanks.saved(),
            "unit_search": self.search and self.search.saved(),
            "indicators": [{"factor": factor, "place": place} for factor, place in gaps],
        }

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        self._define(saved["definitions"])
        self.blanks = BlankCounts.restored(saved["blanks"])
        self._period = saved["period"]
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

    def _meet(self, source: Source) -> None:
        """In the first batch, a column's name comes before an expression."""
        if self._arm:
            source.require([self._arm])  # which also finds the header below any titles
        names = {name.casefold() for name in source.names}
        if self._covariates:
            terms = [
                c if "(" in c and c.casefold() not in names else quote(c) for c in self._covariates
            ]
            self.design = Design.of(parse_terms(" + ".join(["1", *terms])))
        self._define(
            [spelt_column(text) if text.casefold() in names else text for text in self._texts]
        )

    def _define(self, definitions: Sequence[str]) -> None:
        self.definitions = definitions
        self.metrics = tuple(parse_metric(text, units=bool(self.unit)) for text in definitions)
        self._sides = [metric.expressions for metric in self.metrics]
        self._aggregates = UnitMetrics.of(self.metrics).aggregates
        later = {self._arm, *(use.column for use in uses_of(itertools.chain(*self._sides)))}
        if clash := sorted(
            use.column for use in uses_of(self.design.factors) if use.column in later
        ):
            raise FormulaError(
                f"{clash[0]!r} cannot be a covariate, which is known before the arm is chosen."
            )

    def _uses(self) -> Uses:
        uses = uses_of(itertools.chain(*self._sides))
        if self._arm:
            uses[Use(self._arm, "label")] = (self._control,) if self._control else ()
        if self._propensity:
            uses[Use(self._propensity, "number")] = ()
        if self.unit:
            uses.setdefault(Use(self.unit, "label"), ())
        return uses

    def _search_for_unit(self, source: Source) -> None:
        if self.search and self._arm and not self.intake.stopped:
            used = [use.column for use in (*self._uses(), *uses_of(self.design.factors))]
            source.require([*used, *filter(None, [self.intake.time])])  # which settles the header
            later = {
                use.column for use in uses_of(itertools.chain(*self._sides)) if use.role != "either"
            }
            ignore = {*later, self._propensity or ""}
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
        if self._propensity:
            weights = 1 / read_propensities(rows, self._propensity)
            arms = Labels(np.where(np.isnan(weights), np.int32(-1), arms.codes), arms.names)
        outcomes, present = (
            aggregated_cells(self._aggregates, rows) if self.unit else measured(self._sides, rows)
        )
        time = rows.numbers(self.intake.time)
        return Observations(
            arms,
            rows.labels(self.unit),
            time,
            self.intake.period_numbers(time),
            weights,
            covariates,
            outcomes,
            present,
            rows.index,
        )
