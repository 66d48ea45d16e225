"""Notice rows that come in groups, such as users, when no `cluster` names them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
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


@dataclass(frozen=True)
class GroupSearch:
    """Looks for a column whose repeated values fix `arm`, the first variable with few values."""

    arm: str | None = None
    search: UnitSearch = field(default_factory=UnitSearch)

    def with_arm(self, factors: Sequence[Expression], rows: Rows) -> Self:
        if self.arm:
            return self
        uses = uses_of(factors)
        arm = next((use.column for use in uses if _has_few_values(rows.values[use])), None)
        return replace(self, arm=arm) if arm else self

    def after(self, source: Source, used: Collection[str], time: str | None) -> Self:
        if not self.arm:
            return self
        return replace(self, search=self.search.after(source, arm=self.arm, ignore=used, time=time))

    def alerts(self, rows: int) -> list[str]:
        found = self.search.found
        if not (self.arm and found) or rows < _FEWEST_GROUPS * found.rows_each:
            return []
        return [found.finding("cluster", self.arm)]

    def saved(self) -> dict[str, Any]:
        return {"arm": self.arm, "unit_search": self.search.saved()}

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Self:
        return cls(saved["arm"], UnitSearch.restored(saved["unit_search"]))


def _has_few_values(values: Any) -> bool:
    if isinstance(values, Labels):
        return len(values.names) <= _MOST_ARMS
    leading = values[:_TELLING_ROWS]
    return bool(np.isin(leading, (0, 1)).all())
