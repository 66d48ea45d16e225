"""A bandit's contexts, from arrays or through a formula."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anyreg.arguments import check_column_names
from anyreg.arrays import LARGEST, Floats
from anyreg.errors import DataError
from anyreg.formula.batches import FormulaReader
from anyreg.formula.design import Design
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
        """Complete rows (n, width), and the state after them, which new levels make wider."""
        if self.reader is None:
            return _checked(as_matrix(contexts, self.width)), self
        matrix, after = self._through(self.reader, contexts, {})
        before, now = self.reader.intake.counts, (after.reader or self.reader).intake.counts
        for column, count in now.missing.items():
            if count > before.missing.get(column, 0):
                raise DataError(f"A context has no value for {column!r}.")
        return matrix, after

    def points(self, contexts: Any) -> Floats:
        """`read` for a question: a level that no round has had is an error."""
        if self.reader is None:
            return self.read(contexts)[0]
        parts, size = self.reader.known_matrices(contexts)
        matrix = np.full((size, self.reader.design.width), np.nan)
        for rows, part in parts:
            matrix[rows.index] = part
        return _checked(matrix)

    def read_log(
        self, log: Any, arm: str, reward: str
    ) -> tuple[Floats, list[str], Floats, "Contexts"]:
        """The contexts, arms' labels and rewards of the rows that have them all."""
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
        with open_source(data) as source:
            if reader.design.has_dot and source.size != 0:
                source.require(taken := [use.column for use in uses])
                columns = [name for name in source.names if name and name not in taken]
                reader.design = Design.of(parse_terms(self.formula, columns))
            parts = list(reader.matrices(reader.ordered(source, uses))) if source.size != 0 else []
        width, start = max(reader.design.width, self.width), 0
        matrix = np.zeros((sum(len(rows) for rows, _ in parts), width))
        for rows, part in parts:
            matrix[start : (start := start + len(rows)), : part.shape[1]] = part
        return matrix, Contexts(width, self.formula, reader, [rows for rows, _ in parts])


def _cell(column: Any, row: int) -> Any:
    return column.names[column.codes[row]] if isinstance(column, Labels) else column[row]


def _checked(matrix: Floats) -> Floats:
    if not (usable := np.abs(matrix) <= LARGEST).all():
        row, column = np.argwhere(~usable)[0]
        raise DataError(
            f"Feature {column} of context {row + 1:,} is {matrix[row, column]:g}. Contexts must be "
            f"finite, and within ±{LARGEST:g}."
        )
    return np.array(matrix, order="C")
