"""Read batch after batch into design matrices."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from anyreg.arrays import MOST_COLUMNS, Floats
from anyreg.errors import DataError, FormulaError
from anyreg.formula import expressions
from anyreg.formula.coding import too_wide
from anyreg.formula.design import Design
from anyreg.formula.parsing import Terms
from anyreg.formula.syntax import Expression, Node, uses_of
from anyreg.reading.cells import Source
from anyreg.reading.column_types import Labels
from anyreg.reading.intake import Intake, Progress, Rows, Uses, gather
from anyreg.reading.sorting import in_time_order, sorted_whole
from anyreg.reading.sources import open_source

T = TypeVar("T")
# The most columns that one transform, such as bs, may give.
_TRANSFORM_WIDTH = 120


class FormulaReader:
    """What is remembered between batches: types and counts, levels, and learnt constants.

    Attributes are replaced and never changed in place, which is what makes `copy` cheap. After an
    error, a reader is fit only to be thrown away.
    """

    def __init__(self, terms: Terms, intake: Intake) -> None:
        self.design, self.intake = Design.of(terms), intake
        self.learnt: expressions.Learnt = {}

    @property
    def notes(self) -> list[str]:
        return [*self.intake.counts.notes, *self.design.notes, *self.intake.notes]

    def copy(self) -> Self:
        """An independent reader in the same state."""
        other = _shallow(self)
        other.intake = _shallow(self.intake)
        return other

    def ordered(
        self,
        source: Source,
        uses: Uses,
        progress: Progress | None = None,
        beside: Sequence[Expression] = (),
        keep: Callable[[Rows], Rows] = lambda rows: rows,
    ) -> Iterator[Rows]:
        """The rows of a batch that the intake and then `keep` let through, in time order.

        They hold `uses`, and what the factors and the expressions `beside` them need.
        """
        parts = (*beside, *self.design.factors)
        learners = [node for part in parts for node in expressions.learners(part)]
        width = sum(_TRANSFORM_WIDTH if part.root.kind == "transform" else 1 for part in parts)
        chunks: Iterable[Rows] = self.intake.read(source, {**uses, **uses_of(parts)}, progress)
        if learners or not self.intake.in_order(source):
            chunks = self._gathered(chunks, learners)
        for chunk in chunks:
            self.intake.advance(chunk)
            yield from self.intake.before_stop(keep(chunk)).cut(width)

    def matrices(self, chunks: Iterable[Rows]) -> Iterator[tuple[Rows, Floats]]:
        """Complete rows, part by part, each with its matrix."""
        for rows in chunks:
            values = self._factor_values(rows)
            self.design = self.design.ranking(values).admitting(values, rows)
            yield from self.design.matrices(values, rows)

    def known_matrices(
        self, data: object, beside: Sequence[Expression] = ()
    ) -> tuple[list[tuple[Rows, Floats]], int]:
        """`matrices` for a question, which changes nothing, and the number of rows given."""
        design = self.design
        intake = Intake(kinds=self.intake.kinds, log_exposure=self.intake.log_exposure)
        if not design.seen and design.factors:
            raise DataError("Cannot predict before the model has had a complete row.")
        parts: list[tuple[Rows, Floats]] = []
        with open_source(data) as source:
            uses = uses_of((*design.factors, *beside))
            for rows in intake.read(source, uses) if source.size != 0 else ():
                values = self._factor_values(rows)
                design.require_seen(values, rows)
                parts += design.matrices(values, rows)
        return parts, intake.counts.read

    def evaluate(self, expression: Expression, rows: Rows) -> Any:
        return expressions.evaluate(expression, rows, self.learnt)

    def saved(self) -> dict[str, Any]:
        return {
            "columns": self.intake.saved(),
            "design": self.design.saved(),
            "constants": dict(self.learnt),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.intake.restore(saved["columns"])
        self.design, self.learnt = Design.restored(saved["design"]), saved["constants"]

    def _factor_values(self, rows: Rows) -> list[Any]:
        return [self.evaluate(factor, rows) for factor in self.design.factors]

    def _gathered(self, chunks: Iterable[Rows], learners: list[Node]) -> Iterable[Rows]:
        """A batch that must be read whole, to be sorted or learnt from."""
        chunks = (self._gatherable(chunk, learners) for chunk in chunks)
        if not learners:
            return in_time_order(chunks, self.intake.time)
        if (rows := gather(chunks)) is None:
            return ()
        for node in learners:
            known = expressions.has_value(node, rows)
            constants = expressions.learn(
                node, rows[known] if np.ndim(known) else rows, self.learnt
            )
            self.learnt = {**self.learnt, node.value[2]: constants}
        return sorted_whole(rows, self.intake.time)

    def _gatherable(self, rows: Rows, learners: list[Node]) -> Rows:
        """Refuse a batch on its first chunks, if it would be refused once all were gathered."""
        if self.learnt:
            changes = dict.fromkeys(
                f"{node.value[2]} as {expressions.replacement(node, self.learnt)}"
                for node in learners
            )
            raise FormulaError(
                "The formula learnt constants from the first batch, and more rows would change "
                f"them. To keep them fixed, start again and write {', and '.join(changes)}."
            )
        for factor in self.design.factors:
            value = rows.values.get(factor.root.value) if factor.root.kind == "column" else None
            if isinstance(value, Labels) and (count := len(value.used())) > MOST_COLUMNS:
                raise too_wide(factor.text, count, count)
        return rows


def _shallow(original: T) -> T:
    """copy.copy, at a fifth of the cost."""
    other = object.__new__(type(original))
    other.__dict__.update(original.__dict__)
    return other
