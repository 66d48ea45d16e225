"""Measure every column from its first value, so that timestamps and years keep their digits."""

from dataclasses import dataclass

import numpy as np

from anyreg.arrays import Flags, Floats


@dataclass(frozen=True)
class Shift:
    """Subtracts `offset` from each row [x, y].

    That is a linear recoding of the design only while some column, the anchor, is a non-zero
    constant. With no such column the offset is zero.
    """

    offset: Floats
    anchor: int = 0
    constant: float = 0.0

    @classmethod
    def from_row(cls, row: Floats, constant_columns: Flags) -> "Shift":
        """Shift by `row`, anchored on the first of the constant columns that is not zero."""
        candidates = np.flatnonzero(constant_columns & (row[:-1] != 0))
        if not len(candidates):
            return cls(np.zeros_like(row))
        anchor, offset = int(candidates[0]), row.copy()
        offset[anchor] = 0.0
        return cls(offset, anchor, float(row[anchor]))

    @property
    def origin(self) -> Floats:
        """The row that this shift was taken from."""
        row = self.offset.copy()
        row[self.anchor] = self.constant
        return row

    def holds(self, X: Floats) -> bool:
        """Whether the anchor is still constant in these rows."""
        return not self.constant or bool((X[:, self.anchor] == self.constant).all())

    def amounts(self, rows: Floats) -> Floats:
        """How many times the offset each linear combination of rows contains."""
        return rows[:, self.anchor] / self.constant if self.constant else np.zeros(len(rows))

    def reshift(self, rows: Floats, new: "Shift") -> Floats:
        """Combinations of shifted rows, as they are under another shift from the same origin."""
        change = self.offset - new.offset
        return rows + np.outer(self.amounts(rows), change)
