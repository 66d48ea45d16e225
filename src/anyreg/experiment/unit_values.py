"""What is kept of units beside their totals: their segments, and the values behind quantiles."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from anyreg.arrays import Floats, Integers
from anyreg.experiment.keeping import LOOSE_PARTS
from anyreg.experiment.numbered_rows import NumberedRows
from anyreg.experiment.units import as_numbers


@dataclass(frozen=True)
class Growing:
    """Arrays that lie end to end along their last axis, and are joined when they are read."""

    parts: list[Any] = field(default_factory=list)

    def plus(self, more: Any) -> "Growing":
        return Growing([*(self.parts if len(self.parts) < LOOSE_PARTS else [self.whole]), more])

    @property
    def whole(self) -> Any:
        if len(self.parts) > 1:
            self.parts[:] = [np.concatenate(self.parts, axis=-1)]
        return self.parts[0]


@dataclass(frozen=True)
class UnitValues:
    """`levels` (columns, places), and for some aggregates the unit, time and value of each row."""

    levels: Growing
    rows: Mapping[int, Growing]

    @classmethod
    def empty(cls, by: int, aggregates: list[int]) -> "UnitValues":
        levels = Growing([np.zeros((by, 0), np.int16)])
        return cls(levels, {at: Growing([np.zeros((3, 0))]) for at in aggregates})

    def adding(self, batch: NumberedRows, entering: Integers) -> "UnitValues":
        levels, rows = self.levels, dict(self.rows)
        if batch.levels is not None and len(entering):
            levels = levels.plus(batch.levels[:, entering].astype(np.int16))
        for at, kept in self.rows.items():
            times = np.zeros(len(batch)) if batch.time is None else as_numbers(batch.time)
            rows[at] = kept.plus(
                np.array([batch.units, times, batch.rows.values[at]])[:, batch.present[at]]
            )
        return UnitValues(levels, rows)

    def levels_at(self, places: Integers) -> Integers:
        whole = self.levels.whole
        return np.asarray(whole[:, places] if len(whole) else np.zeros((0, len(places))), np.int64)

    def keeping(self, at: int, rows: Floats) -> "UnitValues":
        return replace(self, rows={**self.rows, at: Growing([rows])})

    def saved(self) -> dict[str, Any]:
        rows = [kept.whole for kept in self.rows.values()]
        return {"levels": self.levels.whole.astype(np.int64), "values": rows}

    def restored(self, saved: dict[str, Any]) -> "UnitValues":
        rows = {at: Growing([own]) for at, own in zip(self.rows, saved["values"], strict=True)}
        return UnitValues(Growing([saved["levels"].astype(np.int16)]), rows)
