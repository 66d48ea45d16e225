"""The quick way from one dict to a design row, when nothing about it is new or wrong."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anyreg.arrays import Floats
from anyreg.formula.coding import Layout
from anyreg.formula.design import Design
from anyreg.formula.syntax import Expression
from anyreg.reading.intake import Use

_NUMBERS = frozenset({float, int, bool, np.float64, np.int64})


@dataclass(frozen=True)
class RowReader:
    """Each factor's column and its known levels' codes, or None for numbers."""

    outcome: str
    factors: Sequence[tuple[str, Mapping[str, int] | None]]
    layout: Layout

    @classmethod
    def of(
        cls, outcome: Expression, design: Design, kinds: Mapping[Use, str]
    ) -> "RowReader | None":
        """None unless the formula is made of plain columns of numbers and labels."""

        def plain(part: Expression) -> bool:
            kind = part.root.kind == "column" and kinds.get(part.root.value, "text")
            return kind in ("number", "text")

        layout, seen = design.layout, design.seen
        if len(seen) != len(design.factors) or not all(map(plain, (outcome, *design.factors))):
            return None
        factors = [
            (factor.root.value.column, {name: codes[name] for name in names} if labelled else None)
            for factor, labelled, codes, names in zip(
                design.factors, layout.categorical, layout.positions, seen, strict=True
            )
        ]
        return cls(outcome.root.value.column, factors, layout)

    def read(self, row: Mapping[str, Any]) -> tuple[Floats, float] | None:
        """x and y, or None for the general reader."""
        values = []
        for name, codes in self.factors:
            cell: Any = row.get(name)
            if codes is not None:
                cell = codes.get(cell) if type(cell) is str else None
            if type(cell) not in _NUMBERS or not abs(cell) < 1e15:
                return None
            values.append(cell)
        y: Any = row.get(self.outcome)
        if type(y) not in _NUMBERS or not abs(y) < 1e15:
            return None
        return self.layout.fill_one(values), float(y)
