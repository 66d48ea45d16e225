"""Numbers for the levels of absorbed factors and of clusters."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from anyreg.arrays import Integers
from anyreg.formula.absorbed_factors import Factor
from anyreg.reading.column_types import Ids, Labels
from anyreg.reading.numbering import Numbering


class Levels:
    """A numbering for each column, and for each combination of columns on the way to a factor."""

    def __init__(self, factors: Sequence[Factor]) -> None:
        singles = [(column,) for factor in factors for column in factor]
        joint = [factor[:end] for factor in factors for end in range(2, len(factor) + 1)]
        self._numberings = {factor: Numbering() for factor in (*singles, *joint)}

    def copy(self) -> "Levels":
        """As with a `Numbering`, only one copy may go on adding."""
        other = Levels(())
        other._numberings = {key: copy.copy(one) for key, one in self._numberings.items()}
        return other

    def count(self, factor: Factor) -> int:
        return self._numberings[factor].count

    def number(self, ids: Mapping[str, Labels | Ids]) -> dict[Factor, Integers]:
        """Each row's level of each factor whose columns are given. New levels are added."""
        numbers: dict[Factor, Integers] = {}
        for factor, numbering in self._numberings.items():
            if not ids.keys() >= set(factor):
                continue
            if len(factor) == 1:
                numbers[factor] = numbering.number(ids[factor[0]])
            else:
                import pyarrow as pa

                pairs = numbers[factor[:-1]] << 32 | numbers[factor[-1:]]
                numbers[factor] = numbering.number(Ids(pa.array(pairs)))
        return numbers

    def find(self, ids: Mapping[str, Labels | Ids]) -> dict[Factor, Integers]:
        """`number` for a question, which adds nothing. New levels lie beyond the count."""
        return self.copy().number(ids)

    def saved(self) -> list[list[str]]:
        return [numbering.names for numbering in self._numberings.values()]

    def restore(self, saved: list[Any]) -> None:
        self._numberings = dict(zip(self._numberings, map(Numbering.of, saved), strict=True))
