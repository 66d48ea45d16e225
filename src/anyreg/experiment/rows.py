"""An experiment's columns: arm, unit, propensity, covariates and metrics."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Flags, Floats
from anyreg.errors import FormulaError
from anyreg.experiment.metrics import Quantity, parse_metric
from anyreg.formula.batches import FormulaReader
from anyreg.formula.design import Design
from anyreg.formula.parsing import Terms, parse_terms
from anyreg.formula.syntax import spelt_column, uses_of
from anyreg.reading.cells import Source
from anyreg.reading.column_types import Labels, is_missing
from anyreg.reading.intake import Intake, Progress, Rows, Use, Uses, quote
from anyreg.reading.propensities import read_propensities
from anyreg.reading.sources import open_source


@dataclass(frozen=True)
class Observations:
    """Consecutive rows. `outcomes` (quantities, rows) is 0 where they are not `present`."""

    arms: Labels
    units: Labels | None
    time: NDArray[Any] | None
    weights: Floats | None
    covariates: Floats
    outcomes: Floats
    present: Flags


class ExperimentReader(FormulaReader):
    """Its design is an intercept and the covariates. With no `arm`, all rows have the same one.

    A row that lacks only some metrics is kept for the others.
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
        stop_at: int | None = None,
    ) -> None:
        super().__init__(Terms((), ((),)), Intake(time, room=stop_at))
        self._arm, self._propensity, self._unit = arm, propensity, unit
        self._texts, self._covariates, self._control = metrics, covariates, control
        self.definitions: Sequence[str] = ()
        self.metrics: tuple[tuple[Quantity, ...], ...] = ()
        self._uses: Uses = {}

    @property
    def columns(self) -> list[list[int]]:
        """Each metric's places among all the quantities."""
        places = itertools.count()
        return [[next(places) for _ in metric] for metric in self.metrics]

    def read(self, data: object, progress: Progress | None = None) -> Iterator[Observations]:
        with open_source(data) as source:
            if source.size == 0:
                return
            if not self.metrics:
                self._meet(source)
            for rows, matrix in self.matrices(source, self._uses, progress):
                chances = read_propensities(rows, self._propensity) if self._propensity else None
                yield Observations(
                    rows.labels(self._arm) or Labels(np.zeros(len(rows), np.int32), ["all"]),
                    rows.labels(self._unit),
                    rows.numbers(self.intake.time),
                    None if chances is None else 1 / chances,
                    matrix.T[1:],
                    *self._measured(rows),
                )

    def define(self, definitions: Sequence[str]) -> None:
        """Fix what each metric means, once the covariates are known."""
        self.definitions, self.metrics = definitions, tuple(map(parse_metric, definitions))
        adjusting = uses_of(self.design.factors)
        needed: dict[Use, tuple[str, ...]] = {}
        if self._arm:
            needed[Use(self._arm, "label")] = (self._control,) if self._control else ()
        if self._propensity:
            needed[Use(self._propensity, "number")] = ()
        if self._unit:
            needed.setdefault(Use(self._unit, "label"), ())
        groups = [uses_of(part.expression for part in metric) for metric in self.metrics]
        measured = {use: named for group in groups for use, named in group.items()}
        later = {self._arm, *(use.column for use in measured)}
        if clash := sorted(use.column for use in adjusting if use.column in later):
            raise FormulaError(
                f"{clash[0]!r} cannot be a covariate, which is known before the arm is chosen."
            )
        self._uses = measured | needed
        self.intake.options = tuple(map(frozenset, groups))
        self.intake.optional = frozenset(measured) - set(needed)

    def _meet(self, source: Source) -> None:
        """In the first batch, a column's exact name comes before an expression."""
        if self._arm:
            source.require([self._arm])  # which also finds the header below any titles
        names = source.names
        if self._covariates:
            terms = [c if "(" in c and c not in names else quote(c) for c in self._covariates]
            self.design = Design.of(parse_terms(" + ".join(["1", *terms])))
        self.define([spelt_column(text) if text in names else text for text in self._texts])

    def _measured(self, rows: Rows) -> tuple[Floats, Flags]:
        count = sum(map(len, self.metrics))
        values, present = np.zeros((count, len(rows))), np.ones((count, len(rows)), dtype=bool)
        for metric, columns in zip(self.metrics, self.columns, strict=True):
            complete = np.ones(len(rows), dtype=bool)
            for use in uses_of(part.expression for part in metric):
                complete &= ~is_missing(rows.values[use])
            present[columns], where = complete, slice(None) if complete.all() else complete
            for part, column in zip(metric, columns, strict=True):
                values[column, where] = self.evaluate(part.expression, rows[where])
        return values, present
