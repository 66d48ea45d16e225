"""A bandit's contexts, from arrays or through a formula."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anyreg.arguments import check_column_names
from anyreg.arrays import LARGEST, Floats
from anyreg.errors import DataError
from anyreg.experiment.covariates import filled
from anyreg.formula.batches import FormulaReader
from anyreg.formula.design import Design
from anyreg.formula.expressions import has_value
from anyreg.formula.parsing import Terms, parse_terms
from anyreg.formula.syntax import column_expression
from anyreg.reading.column_types import Labels, as_numbers
from anyreg.reading.intake import Intake, Rows, Use, Uses
from anyreg.reading.matrices import as_matrix
from anyreg.reading.sources import open_source


@dataclass(frozen=True)
class Contexts:
    """Immutable, so that a failed call leaves no trace. With no `reader`, arrays of `width`."""

    width: int
    formula: str = ""
    reader: FormulaReader | None = None
    rows: Sequence[Rows] = ()  # those of the last `read`

    @classmethod
    def of_formula(cls, formula: str) -> "Contexts":
        right = str(formula).rpartition("~")[2]
        reader = FormulaReader(parse_terms(right), Intake())
        return cls(max(reader.design.width, 1), right, reader)

    @property
    def terms(self) -> list[str]:
        return self.reader.design.terms if self.reader else [f"x{j}" for j in range(self.width)]

    @property
    def contrasts(self) -> Floats:
        return self.reader.design.contrasts if self.reader else np.eye(self.width)

    def cells(self) -> list[dict[str, Any]]:
        """The contexts of the last `read`, as the formula's columns."""
        return [
            {use.column: _cell(column, row) for use, column in part.values.items()}
            for part in self.rows
            for row in range(len(part))
        ]

    def read(self, contexts: Any) -> tuple[Floats, "Contexts"]:
        """Rows (n, width) with NaN where a value is missing, and the state after them."""
        if self.reader is None:
            return _checked(as_matrix(contexts, self.width), gaps=True), self
        return self._through(self.reader, contexts, {})

    def points(self, contexts: Any) -> Floats:
        """`read` for a question: a gap, or a level that no round has had, is an error."""
        if self.reader is None:
            return _checked(as_matrix(contexts, self.width))
        parts, size = self.reader.known_matrices(contexts)
        matrix = np.full((size, self.reader.design.width), np.nan)
        for rows, part in parts:
            matrix[rows.index] = part
        return _checked(matrix)

    def read_log(
        self, log: Any, arm: str, reward: str
    ) -> tuple[Floats, list[str], Floats, "Contexts"]:
        """The contexts, arms' labels and rewards of the rows that have the last two."""
        check_column_names(arm=arm, reward=reward)
        reader = self.reader
        if reader is None:
            factors = tuple(column_expression(term, "number") for term in self.terms)
            reader = FormulaReader(Terms(factors, tuple(zip(range(self.width)))), Intake())
        matrix, after = self._through(
            reader, log, {Use(arm, "label"): (), Use(reward, "number"): ()}
        )
        labels = [part.labels(arm) for part in after.rows]
        arms = [part.names[code] for part in labels for code in part.codes]
        rewards = np.concatenate([[], *(as_numbers(part.numbers(reward)) for part in after.rows)])
        return matrix, arms, rewards, after if self.reader else self

    def restored(self, saved: dict[str, Any] | None) -> "Contexts":
        if self.reader is None or saved is None:
            return self
        (reader := self.reader.copy()).restore(saved)
        return Contexts(max(reader.design.width, 1), self.formula, reader)

    def _through(self, reader: FormulaReader, data: Any, uses: Uses) -> tuple[Floats, "Contexts"]:
        reader = reader.copy()
        reader.intake.required = frozenset(use.column for use in uses)
        with open_source(data) as source:
            if reader.design.has_dot and source.size != 0:
                source.require(taken := [use.column for use in uses])
                columns = [name for name in source.names if name and name not in taken]
                reader.design = Design.of(parse_terms(self.formula, columns))
            chunks = reader.ordered(source, uses) if source.size != 0 else ()
            parts = [part for rows in chunks for part in _with_gaps(reader, rows)]
        width, start = max(reader.design.width, self.width), 0
        matrix = np.zeros((sum(len(rows) for rows, _ in parts), width))
        for rows, part in parts:
            matrix[start : (start := start + len(rows)), : part.shape[1]] = part
        return matrix, Contexts(width, self.formula, reader, [rows for rows, _ in parts])


def _cell(column: Any, row: int) -> Any:
    if isinstance(column, Labels):
        return column.names[column.codes[row]] if column.codes[row] >= 0 else None
    return column[row] if column[row] == column[row] else None


def _with_gaps(reader: FormulaReader, rows: Rows) -> Iterator[tuple[Rows, Floats]]:
    """The rows' matrices, with NaN in the columns of each factor that a row lacks."""
    known = [has_value(factor.root, rows) for factor in reader.design.factors]
    if all(where.all() for where in known):
        yield from reader.matrices([rows])
        return
    values = [filled(reader.design, at, rows, has, reader.learnt) for at, has in enumerate(known)]
    design = reader.design = reader.design.ranking(values).admitting(values, rows)
    lacking = ~np.column_stack([np.broadcast_to(where, len(rows)) for where in known])
    needs = np.zeros((len(known), design.width), bool)
    for column, (product, _) in enumerate(design.layout.columns):
        # The intercept marks every gap, since a factor may have no column yet.
        needs[[at for at, _ in product] or slice(None), column] = True
    done = 0
    for part, matrix in design.matrices(values, rows):
        yield part, np.where(lacking[done : (done := done + len(part))] @ needs, np.nan, matrix)


def _checked(matrix: Floats, *, gaps: bool = False) -> Floats:
    if matrix.size and max(matrix.max(), -matrix.min()) <= LARGEST:
        return np.require(matrix, requirements=["C", "W"])
    if (wrong := (np.abs(matrix) > LARGEST) | (np.isnan(matrix) & (not gaps))).any():
        row, column = np.argwhere(wrong)[0]
        raise DataError(
            f"Feature {column} of context {row + 1:,} is {matrix[row, column]:g}. Contexts must be "
            f"finite, and within ±{LARGEST:g}."
        )
    return np.array(matrix, order="C")
