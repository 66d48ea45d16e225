"""Caps on outliers."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from anyreg.arrays import Floats, Integers
from anyreg.inference.schedule import next_scheduled_end

# Bins 1% apart, which reach a factor of 4e8 either side of the first value.
STEP, BINS = 1.01, 4001
# Keeps round numbers away from the edges of the bins.
OFFSET = 0.37
# A percentile of fewer values would cap ordinary ones.
LEAST_VALUES = 10


@dataclass(frozen=True)
class Cap:
    """A fixed `value`, or a `quantile` of the positive values, from a histogram of 1% steps.

    Zeros do not count, so the cap of a rare purchase is not 0. The steps are counted from `unit`,
    or if that is 0 from the first value.
    """

    value: float = np.inf
    quantile: float | None = None
    unit: float = 0.0
    histogram: Integers = field(default_factory=lambda: np.zeros(0, np.int64))
    rows: int = 0
    due: int = 1

    def over_stream(self, values: Floats) -> tuple[Floats, "Cap"]:
        """Cap each row by earlier epochs alone, so that no row sets its own. NaN before any cap."""
        if self.quantile is None:
            return np.minimum(values, self.value), self
        cap, capped, done = self, values.copy(), 0
        while done < len(values):
            part = slice(done, done := min(len(values), done + cap.due - cap.rows))
            capped[part] = np.minimum(values[part], cap.value if cap.value < np.inf else np.nan)
            cap = cap._counting(values[part])
            if cap.rows == cap.due:
                cap = replace(cap._renewed(), due=next_scheduled_end(cap.due))
        return capped, cap

    def over_all(self, values: Floats) -> "Cap":
        """The one cap for all these values, for units whose totals change from look to look."""
        positive = values[values > 0]
        if self.quantile is None or len(positive) < LEAST_VALUES:
            return replace(self, value=np.inf) if self.quantile else self
        unit, rank = self.unit or positive[0], math.ceil(self.quantile * len(positive)) - 1
        top = np.floor(_steps(np.partition(positive, rank)[rank], unit)) + 1
        return replace(self, value=float(unit * STEP ** (top - OFFSET)))

    def saved(self) -> dict[str, Any]:
        return {
            "value": self.value if self.value < np.inf else None,
            "quantile": self.quantile,
            "first_value": self.unit,
            "histogram": self.histogram,
            "rows": self.rows,
            "next_renewal": self.due,
        }

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Cap":
        if saved["next_renewal"] <= saved["rows"]:
            raise ValueError("a cap is past its renewal")
        names = ("quantile", "first_value", "histogram", "rows", "next_renewal")
        return cls(
            np.inf if saved["value"] is None else saved["value"], *map(saved.__getitem__, names)
        )

    def _counting(self, values: Floats) -> "Cap":
        positive, rows = values[values > 0], self.rows + len(values)
        if not len(positive):
            return replace(self, rows=rows)
        unit = self.unit or float(positive[0])
        bins = np.clip(_steps(positive, unit) + BINS // 2, 0, BINS - 1)
        histogram = np.bincount(bins.astype(np.int64), minlength=BINS)
        histogram[: len(self.histogram)] += self.histogram
        return replace(self, unit=unit, histogram=histogram, rows=rows)

    def _renewed(self) -> "Cap":
        counts = np.cumsum(self.histogram)
        if self.quantile is None or self.histogram.sum() < LEAST_VALUES:
            return self
        top = np.searchsorted(counts, self.quantile * counts[-1]) + 1
        return replace(self, value=float(self.unit * STEP ** (top - BINS // 2 - OFFSET)))


def _steps(positive: Any, unit: float) -> Any:
    return (np.log(positive) - np.log(unit)) / np.log(STEP) + OFFSET
