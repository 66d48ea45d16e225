"""A bandit's contexts, from arrays or through a formula."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anyreg.arrays import LARGEST, Floats, Integers
from anyreg.errors import DataError
from anyreg.formula.design import Block, Design
from anyreg.reading.column_types import Labels
from anyreg.reading.intake import quote
from anyreg.reading.matrices import as_matrix


@dataclass(frozen=True)
class Contexts:
    """Immutable, so that a failed call leaves no trace. With no `design`, arrays of `width`."""

    width: int
    design: Design | None = None
    blocks: Sequence[Block] = ()  # those of the last `read`

    @classmethod
    def of_formula(cls, formula: str) -> "Contexts":
        design = Design(f"I(0) ~ {str(formula).rpartition('~')[2]}")
        return cls(max(design.width, 1), design)

    @property
    def terms(self) -> list[str]:
        return self.design.terms if self.design else [f"x{j}" for j in range(self.width)]

    @property
    def contrasts(self) -> Floats:
        return self.design.contrasts if self.design else np.eye(self.width)

    def cells(self) -> list[dict[str, Any]]:
        """The contexts of the last `read`, as the formula's columns."""
        return [
            {use.column: _cell(column, row) for use, column in block.rows.values.items()}
            for block in self.blocks
            for row in range(len(block.y))
        ]

    def read(self, contexts: Any) -> tuple[Floats, "Contexts"]:
        """Complete rows (n, width), and the state after them, which new levels make wider."""
        if self.design is None:
            return _checked(as_matrix(contexts, self.width)), self
        matrix, _, after = self._rows(self.design, contexts)
        if after.design and after.design.left_out > self.design.left_out:
            lacking = [
                c for c, n in after.design.missing.items() if n > self.design.missing.get(c, 0)
            ]
            raise DataError(f"A context has no value for {lacking[0]!r}.")
        return matrix, after

    def points(self, contexts: Any) -> Floats:
        """`read` for a question: a level that no round has had is an error."""
        return _checked(self.design.points(contexts)[0]) if self.design else self.read(contexts)[0]

    def read_log(
        self, log: Any, arm: str, reward: str
    ) -> tuple[Floats, list[str], Floats, "Contexts"]:
        """The contexts, arms' labels and rewards of the rows that have them all."""
        design = self.design or Design(
            "I(0) ~ 0 + " + " + ".join(f"I({term})" for term in self.terms)
        )
        matrix, index, after = self._rows(design, log)
        blocks = list(Design(f"{quote(reward)} ~ 1", cluster=arm).read(log))
        arms = [b.cluster.names[code] for b in blocks if b.cluster for code in b.cluster.codes]
        rewards = np.concatenate([[], *(block.y for block in blocks)])
        places = np.concatenate([index[:0], *(block.index for block in blocks)])
        _, left, right = np.intersect1d(index, places, return_indices=True)
        return (
            matrix[left],
            [arms[at] for at in right],
            rewards[right],
            after if self.design else self,
        )

    def _rows(self, design: Design, data: Any) -> tuple[Floats, Integers, "Contexts"]:
        design = design.copy()
        blocks = list(design.read(data))
        width, start = max(design.width, self.width), 0
        matrix = np.zeros((sum(len(block.y) for block in blocks), width))
        for block in blocks:
            matrix[start : (start := start + len(block.y)), : block.X.shape[1]] = block.X
        index = np.concatenate([np.zeros(0, np.int64), *(block.index for block in blocks)])
        return matrix, index, Contexts(width, design, blocks)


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
