"""Notice rows that come in groups, such as users, when no `cluster` names them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from anyreg.formula.syntax import Expression, uses_of
from anyreg.reading.cells import Source
from anyreg.reading.column_types import Labels
from anyreg.reading.intake import Rows
from anyreg.reading.unit_search import UnitSearch

# A variable with more levels than this is not one that was assigned.
_MOST_ARMS = 20
# So many leading numbers tell a 0/1 treatment from a measurement.
_TELLING_ROWS = 1000
# Fewer groups are more likely a finer category, as towns are of regions, than sampled units.
_FEWEST_GROUPS = 50
# Each variable costs a pass over a sample of the rows.
_MOST_VARIABLES = 4


@dataclass(frozen=True)
class GroupSearch:
    """For each variable with few values, the search for a column whose repeated values fix it."""

    searches: Mapping[str, UnitSearch] = field(default_factory=dict)

    def with_variables(self, factors: Sequence[Expression], rows: Rows) -> Self:
        if self.searches:
            return self
        few = [use.column for use in uses_of(factors) if _has_few_values(rows.values[use])]
        return type(self)(dict.fromkeys(few[:_MOST_VARIABLES], UnitSearch())) if few else self

    def after(self, source: Source, used: Collection[str], time: str | None) -> Self:
        return type(self)(UnitSearch.each_after(self.searches, source, used, time))

    def alerts(self, rows: int) -> list[str]:
        return [
            found.finding("cluster", arm)
            for arm, search in self.searches.items()
            if (found := search.found) and rows >= _FEWEST_GROUPS * found.rows_each
        ][:1]

    def saved(self) -> dict[str, Any]:
        return {arm: search.saved() for arm, search in self.searches.items()}

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Self:
        return cls({arm: UnitSearch.restored(search) for arm, search in saved.items()})


def _has_few_values(values: Any) -> bool:
    if isinstance(values, Labels):
        return len(values.names) <= _MOST_ARMS
    if values.dtype.kind == "f" and len(values) and values[0] not in (0, 1):
        return False
    return bool(np.isin(values[:_TELLING_ROWS], (0, 1)).all())
