"""The effects of a formula's variables, over rows that are given or that a model has kept."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anyreg.arrays import Floats
from anyreg.errors import DataError, OptionError
from anyreg.formula.syntax import uses_of
from anyreg.reading.column_types import Labels, as_numbers
from anyreg.reading.intake import Intake, Rows, Use, gather
from anyreg.reading.sources import open_source
from anyreg.regression.blocks import BlockReader
from anyreg.regression.estimator import Estimator
from anyreg.regression.fitted import GlmFit, Shares
from anyreg.regression.margins import slopes
from anyreg.regression.margins.averaging import Average, Change, glm_average, linear_average
from anyreg.regression.margins.effect_intervals import NO_ROWS, Margins, rows_given, rows_so_far
from anyreg.regression.margins.from_sums import Sums
from anyreg.regression.margins.products import NotKeptError, Products
from anyreg.regression.margins.variables import SLOPE, SWITCH, Effect, effects_of, is_switch


class RowsNeededError(OptionError):
    """The model keeps too little, and the rows must be given again."""


def formula_margins(reader: BlockReader, estimator: Estimator, data: object) -> Margins:
    effects, notes = effects_of(reader.design.layout)
    products, fit = Products(reader.design.layout), GlmFit.of(estimator, reader.design.width)
    given = None if data is None else Points.read(reader, data, weighted=fit is not None)
    over = rows_so_far(estimator.n) if given is None else rows_given(len(given), estimator.n)
    if fit is None:
        averages = list(_linear_averages(effects, Sums(reader, products, estimator), given))
        names, changes = [one.name for one in effects], [one.change for one in effects]
        return Margins(names, changes, averages, over, notes)
    kept = None
    with suppress(NotKeptError):
        kept = Points.recovered(reader, products, *fit.rows())
    points = given or kept
    if points is None or (lacking := [one for one in effects if not points.can_change(one)]):
        raise _needs_rows((effects if points is None else lacking)[0], "design columns")
    numbers = points.columns | (kept.columns if kept else {})
    effects = [
        replace(one, change=SWITCH)
        if one.change == SLOPE and points.has_columns(one) and is_switch(numbers[one.name])
        else one
        for one in effects
    ]
    curved = (glm_average(points.change(one), points.shares, fit) for one in effects)
    names, changes = [one.name for one in effects], [one.change for one in effects]
    return Margins(names, changes, curved, over, notes)


def _linear_averages(
    effects: list[Effect], sums: Sums, given: "Points | None"
) -> Iterator[Average]:
    for effect in effects:
        if fixed := sums.fixed_average(effect):
            yield fixed
        elif given:
            yield linear_average(given.change(effect), sums.coefficients)
        else:
            try:
                yield sums.average(effect)
            except NotKeptError:
                kept = "weighted sums" if sums.is_weighted else "sums"
                raise _needs_rows(effect, kept) from None


def _needs_rows(effect: Effect, kept: str) -> RowsNeededError:
    return RowsNeededError(
        f"The effect of {effect.name} differs from row to row, and the model's {kept} do not give "
        "its average. Give the rows to average over: margins(data)."
    )


@dataclass(frozen=True)
class Points:
    """Rows as each factor's numbers or internal codes, and the numeric `columns` behind those.

    `rows` holds what the expressions read, with zeros for a column that is not known.
    """

    reader: BlockReader
    values: list[Any]
    rows: Rows
    columns: dict[str, Floats]
    shares: Shares

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def read(cls, reader: BlockReader, data: object, *, weighted: bool) -> "Points":
        """The complete rows. If `weighted`, with their offsets and any weights and trials."""
        design, own, offsets = reader.design, reader.intake, reader.offset if weighted else ()
        with open_source(data) as source:
            present = source.names if weighted and source.size != 0 else ()
            weights, trials = (it if it in present else None for it in (own.weights, own.trials))
            intake = Intake(None, weights, trials, kinds=own.kinds, log_exposure=own.log_exposure)
            uses = uses_of((*design.factors, *offsets))
            rows = gather(intake.read(source, uses)) if source.size != 0 else None
        if not (rows := rows and reader.with_exposure(rows)):
            raise DataError(NO_ROWS)
        values = [reader.evaluate(factor, rows) for factor in design.factors]
        design.require_seen(values, rows)
        coded = [
            value.recode(positions) if isinstance(value, Labels) else value
            for value, positions in zip(values, design.layout.positions, strict=True)
        ]
        columns = {
            use.column: as_numbers(rows.values[use])
            for use in uses
            if not isinstance(rows.values[use], Labels)
        }
        mass = np.ones(len(rows))
        for name in filter(None, (weights, trials)):
            mass = mass * rows.numbers(name)
        offset = reader.evaluate(offsets[0], rows) if offsets else np.zeros(len(rows))
        return cls(reader, coded, rows, columns, Shares.of(offset, mass))

    @classmethod
    def recovered(
        cls, reader: BlockReader, products: Products, X: Floats, shares: Shares
    ) -> "Points":
        """From design rows, with those columns that some factor can be undone to give."""
        values: list[Any] = []
        layout, columns = reader.design.layout, {}
        for at, factor in enumerate(layout.formula.factors):
            fields = range(len(layout.fields[at]))
            weights = np.array([products.combination([(at, index)]) for index in fields[1:]])
            if layout.categorical[at]:
                codes = X @ (fields[1:] @ weights) if len(weights) else np.zeros(len(X))
                values.append(np.round(codes).astype(np.int32))
                continue
            first = X @ products.combination([(at, 0)])
            values.append(np.column_stack([first, X @ weights.T]) if len(weights) else first)
            for name in slopes.columns_of(factor.root):
                wanted = name not in columns or factor.is_column
                found = slopes.inverse(factor.root, name, first, reader.learnt) if wanted else None
                if found is not None:
                    columns[name] = found
        roots = [factor.root for factor in layout.formula.factors]
        return cls(reader, values, slopes.rows_of(roots, columns, len(X)), columns, shares)

    def has_columns(self, effect: Effect) -> bool:
        """Whether all that the effect's factors read is known."""
        uses = uses_of(self.reader.design.factors[at] for at in effect.factors)
        return all(
            use in self.rows.values and (use.role == "label" or use.column in self.columns)
            for use in uses
        )

    def can_change(self, effect: Effect) -> bool:
        roots = (self.reader.design.factors[at].root for at in effect.factors)
        straight = effect.change != SLOPE or max(map(slopes.degree, roots)) <= 1
        return straight or self.has_columns(effect)

    def change(self, effect: Effect) -> Change:
        if effect.change != SLOPE:
            before, after = (self._design(self._set(effect, side)) for side in (0, 1))
            return Change(before, after - before, is_step=True)
        difference, factors = np.zeros(1), self.reader.design.factors
        for at in effect.factors:
            rise = slopes.slope(factors[at].root, effect.name, self.rows, self.reader.learnt)
            rise = rise.reshape(self.values[at].shape)
            # Each column is linear in each factor.
            with np.errstate(invalid="ignore"):
                moved = self._design({at: rise}) - self._design({at: np.zeros_like(rise)})
            difference = difference + moved
        return Change(self._design({}), difference, is_step=False)

    def _set(self, effect: Effect, side: int) -> dict[int, Any]:
        """The values of the factors that a step changes, before it (0) or after it (1)."""
        if effect.after:
            settings = effect.after if side else effect.before
            return {at: np.full(len(self), value) for at, value in settings.items()}
        column, factors = np.full(len(self), float(side)), self.reader.design.factors
        changed = {Use(effect.name, role): column for role in ("number", "either")}
        rows = Rows(self.rows.values | changed, self.rows.index)
        return {at: self.reader.evaluate(factors[at], rows) for at in effect.factors}

    def _design(self, changed: dict[int, Any]) -> Floats:
        values = [changed.get(at, value) for at, value in enumerate(self.values)]
        return self.reader.design.layout.fill(values, len(self))
