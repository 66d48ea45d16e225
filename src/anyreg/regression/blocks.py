"""A regression's columns: the formula's two sides, and those that options name."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from anyreg.arguments import check_column_names
from anyreg.arrays import Floats, Integers
from anyreg.errors import FormulaError
from anyreg.formula.absorbed_factors import split_effects
from anyreg.formula.batches import FormulaReader
from anyreg.formula.design import Design
from anyreg.formula.expressions import compute
from anyreg.formula.one_row import RowReader
from anyreg.formula.parsing import Formula, parse_formula
from anyreg.formula.subtraction import columns_taken_from_dot
from anyreg.formula.syntax import Expression, column_expression, uses_of
from anyreg.inference.monitoring import Monitoring
from anyreg.reading.cells import Source
from anyreg.reading.column_types import Ids, Labels
from anyreg.reading.exposure import exposed
from anyreg.reading.intake import Intake, Progress, Rows, Use, quote
from anyreg.reading.periods import Periods
from anyreg.reading.sources import open_source
from anyreg.regression.groups import GroupSearch


@dataclass(frozen=True)
class Block:
    """One or more rows, all finite: X is (rows, width), and the others are (rows,)."""

    X: Floats
    y: Floats
    weights: Floats | None
    time: NDArray[Any] | None
    ids: dict[str, Labels | Ids]  # by column, for clusters and absorbed effects
    offset: Floats | None
    trials: Floats | None
    index: Integers  # each row's place in its batch, from 0


class BlockReader(FormulaReader):
    """Turns batches of data into blocks.

    >>> reader = BlockReader("y ~ arm")
    >>> [block.X.tolist() for block in reader.read({"y": [1, 2], "arm": ["b", "a"]})]
    [[[1.0, 0.0], [1.0, 1.0]]]
    >>> reader.design.terms, reader.design.contrasts.tolist()
    (['Intercept', 'arm[T.b]'], [[1.0, 1.0], [0.0, -1.0]])
    """

    def __init__(
        self,
        formula: str,
        weights: str | None = None,
        time: str | None = None,
        cluster: str | None = None,
        offset: str | None = None,
        trials: str | None = None,
        monitoring: Monitoring | None = None,
        *,
        counts_events: bool = False,
        independent: bool = False,
    ) -> None:
        check_column_names(
            weights=weights, time=time, cluster=cluster, trials=trials, offset=offset
        )
        self.formula = formula
        self._terms_text, self.effects = split_effects(formula)
        self.cluster = (cluster,) if cluster else next(iter(self.effects), None)
        self.grouping = (*self.effects, self.cluster) if self.cluster else ()
        self._ids = {Use(column, "id"): () for factor in self.grouping for column in factor}
        self._offset: tuple[Expression, ...]
        self._offset = () if offset is None else (_offset_expression(offset),)
        self.outcome, terms = self._parsed()
        monitoring = monitoring or Monitoring()
        periods = Periods.of(monitoring, time)
        super().__init__(terms, Intake(time, weights, trials, monitoring.last_row, periods=periods))
        self.groups = None if independent or self.cluster else GroupSearch()
        self._has_exposure = counts_events and offset is not None
        if counts_events and self._offset and (root := self._offset[0].root).kind == "column":
            self.intake.log_exposure = root.value.column

    def copy(self) -> Self:
        other = super().copy()
        vars(other).pop("row_reader", None)
        return other

    @cached_property
    def row_reader(self) -> RowReader | None:
        """The quick reader of single dicts, if the formula and the options allow one."""
        if self._named_by_options or self.intake.room is not None:
            return None
        return RowReader.of(self.outcome, self.design, self.intake.kinds)

    def read(self, data: object, progress: Progress | None = None) -> Iterator[Block]:
        """Yield one batch as blocks."""
        with open_source(data) as source:
            if source.size == 0:
                return
            # Checked with the first rows, so that a state which holds such a formula still opens.
            removed = [] if self.intake.counts.read else columns_taken_from_dot(self._terms_text)
            if self.design.has_dot:
                self._expand_dot(source, removed)
            intake, beside = self.intake, (self.outcome, *self._offset)
            had_room = not intake.stopped
            chunks = self.ordered(source, self._ids, progress, beside, self._informative)
            for rows, matrix in self.matrices(self._by_period(chunks)):
                self.groups = self.groups and self.groups.with_variables(self.design.factors, rows)
                yield Block(
                    X=matrix,
                    y=self.evaluate(self.outcome, rows),
                    weights=rows.numbers(intake.weights),
                    time=rows.numbers(intake.time),
                    ids={use.column: rows.values[use] for use in self._ids},
                    offset=self.evaluate(self._offset[0], rows) if self._offset else None,
                    trials=rows.numbers(intake.trials),
                    index=rows.index,
                )
            if self.groups and had_room:
                used = {use.column for use in uses_of((*beside, *self.design.factors))}
                used |= self._named_by_options - {intake.time}
                self.groups = self.groups.after(source, used, intake.time)

    def points(self, data: object) -> tuple[Floats, Floats]:
        """The internal columns and offsets of new data.

        A row with a missing cell, or of no exposure, is all NaN.
        """
        parts, size = self.known_matrices(data, self._offset)
        result, offsets = np.full((size, self.design.width), np.nan), np.zeros(size)
        for rows, matrix in parts:
            known = self._log_exposures(rows) != -np.inf if self._has_exposure else slice(None)
            kept = rows[known]
            result[kept.index] = matrix[known]
            offsets[kept.index] = self.evaluate(self._offset[0], kept) if self._offset else 0.0
        return result, offsets

    def points_with_levels(self, data: object) -> tuple[list[Block], int]:
        """The complete rows of new data, with an outcome of 0, and the number of rows given."""
        columns = dict.fromkeys(column for factor in self.effects for column in factor)
        ids = tuple(column_expression(column, "id") for column in columns)
        parts, size = self.known_matrices(data, (*self._offset, *ids))
        blocks = [
            Block(
                X=matrix,
                y=np.zeros(len(rows)),
                weights=None,
                time=None,
                ids={column: rows.ids(column) for column in columns},
                offset=self.evaluate(self._offset[0], rows) if self._offset else None,
                trials=None,
                index=rows.index,
            )
            for rows, matrix in parts
        ]
        return blocks, size

    def _by_period(self, chunks: Iterable[Rows]) -> Iterator[Rows]:
        """Cut so that no part spans two periods."""
        for rows in chunks:
            periods = self.intake.period_numbers(rows.numbers(self.intake.time))
            if periods is None:
                yield rows
                continue
            edges = np.flatnonzero(np.diff(periods, prepend=-1, append=-1))
            yield from (rows[start:end] for start, end in pairwise(edges))

    @property
    def _named_by_options(self) -> set[str]:
        named = (self.intake.weights, self.intake.time, self.intake.trials)
        uses = (*uses_of(self._offset), *self._ids)
        return {name for name in named if name} | {use.column for use in uses}

    def _parsed(self, columns: Sequence[str] = ()) -> Formula:
        """Beside absorbed effects there is always an intercept, for them to absorb."""
        parsed = parse_formula(self._terms_text, columns)
        if not self.effects:
            return parsed
        if not parsed.right.factors and (columns or not parsed.right.has_dot):
            raise FormulaError("There is nothing to estimate before |. Write 'y ~ x | user'.")
        if any(parsed.outcome.text in factor for factor in self.effects):
            raise FormulaError(f"The outcome {parsed.outcome.text!r} is on both sides of ~.")
        has_intercept = () in parsed.right.terms
        return parsed if has_intercept else parse_formula(f"{self._terms_text} + 1", columns)

    def _expand_dot(self, source: Source, removed: list[str]) -> None:
        """Fix the meaning of `.` as the columns of the first batch that have no other role."""
        known = uses_of((self.outcome, *self.design.factors, *self._offset))
        taken = self._named_by_options
        source.require([*(use.column for use in known), *sorted(taken), *removed])
        columns = [name for name in source.names if name and name not in taken]
        self.design = Design.of(self._parsed(columns).right)

    @np.errstate(all="ignore")
    def _log_exposures(self, rows: Rows) -> Floats:
        """The offsets, before the check that they are finite."""
        return np.broadcast_to(compute(self._offset[0].root, rows, self.learnt), len(rows))

    @property
    def offset(self) -> tuple[Expression, ...]:
        """The offset's expression, if there is one."""
        return self._offset

    def with_exposure(self, rows: Rows) -> Rows:
        return rows[self._log_exposures(rows) != -np.inf] if self._has_exposure else rows

    def _informative(self, rows: Rows) -> Rows:
        rows = self._tried(rows)
        if not self._has_exposure:
            return rows
        counts = self.evaluate(self.outcome, rows)
        kept = exposed(self._log_exposures(rows), self.outcome.text, counts, rows.index)
        return self.intake.only(rows, kept)

    def _tried(self, rows: Rows) -> Rows:
        """A row of no trials is left out, unless it claims successes: that is refused later."""
        if not self.intake.trials:
            return rows
        successes = self.evaluate(self.outcome, rows)
        return self.intake.only(rows, (rows.numbers(self.intake.trials) > 0) | (successes != 0))


def _offset_expression(text: str) -> Expression:
    """A column's name, or else an expression that starts with log( or I(."""
    written = text if text.startswith(("log(", "np.log(", "I(")) else quote(text)
    return parse_formula(f"{written} ~ 1").outcome
