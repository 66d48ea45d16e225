"""Notices a stream whose order cannot be the order of arrival."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from anyreg.arrays import Floats

# Fewer steps than this can look sorted by chance.
LEAST_ROWS = 30
# An outcome that changes at under this share of its steps comes in runs.
IN_RUNS = 0.05
# Neighbours' correlation refutes independence if it exceeds the first by so many standard errors.
LEAST_CORRELATION, CLEAR_STEPS = 0.1, 4.0
_SAVED_AS = ("first", "last", "rows", "weight", "squares", "rises", "falls")


@dataclass
class OrderCheck:
    """Running sums over the steps from each outcome to the next."""

    first: float = 0.0
    last: float = 0.0
    rows: int = 0
    weight: float = 0.0
    squares: float = 0.0
    rises: int = 0
    falls: int = 0

    def add(self, y: Floats, weights: Floats | None) -> None:
        steps = np.diff(y)
        self.add_one(float(y[0]), float(len(y) if weights is None else weights.sum()))
        self._count(steps @ steps, np.count_nonzero(steps > 0), np.count_nonzero(steps < 0))
        self.last, self.rows = float(y[-1]), self.rows + len(steps)

    def add_one(self, y: float, weight: float) -> None:
        if self.rows:
            step = y - self.last
            self._count(step * step, step > 0, step < 0)
        else:
            self.first = y
        self.last, self.rows, self.weight = y, self.rows + 1, self.weight + weight

    def absorb(self, later: "OrderCheck") -> None:
        if later.rows:
            self.add_one(later.first, later.weight)
            self._count(later.squares, later.rises, later.falls)
            self.last, self.rows = later.last, self.rows + later.rows - 1

    def saved(self) -> dict[str, Any]:
        values = self.first, self.last, self.rows, self.weight, self.squares, self.rises, self.falls
        return dict(zip(_SAVED_AS, values, strict=True))

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "OrderCheck":
        return cls(*(saved[name] for name in _SAVED_AS))

    def _count(self, squares: Any, rises: Any, falls: Any) -> None:
        self.squares += squares
        self.rises += rises
        self.falls += falls

    @property
    def one_way(self) -> bool:
        changes = self.rises + self.falls
        return changes >= LEAST_ROWS and abs(self.rises - self.falls) > 0.8 * changes

    def was_sorted(self, residual_sum: float) -> bool:
        """`looks_sorted`, in a way that a drifting mean cannot imitate."""
        in_runs = self.rises + self.falls < IN_RUNS * self.rows
        return (self.one_way or in_runs) and self.looks_sorted(residual_sum)

    @property
    def may_be_sorted(self) -> bool:
        """Whether the steps are a sort's: nearly all one way, or only between a few values.

        Errors that follow their neighbours also give small steps, but many, and both ways.
        """
        return self.one_way or 0 < self.rises + self.falls < min(LEAST_ROWS, IN_RUNS * self.rows)

    def refutes_independence(self, residual_sum: float) -> bool:
        """Whether the steps are clearly smaller than independent errors would make them."""
        correlation = LEAST_CORRELATION + CLEAR_STEPS / np.sqrt(max(self.rows, 1))
        return bool(self.squares * self.weight < 2 * (1 - correlation) * residual_sum * self.rows)

    def looks_sorted(self, residual_sum: float) -> bool:
        """Whether the outcome moves less than its noise would move it.

        In arrival order a step's variance is at least twice the noise's. One giant value can hide
        that in a sorted file, so steps that nearly all go one way are held to a looser limit.
        """
        limit = (3.0 if self.one_way else 0.4) * residual_sum * self.rows
        return self.rows >= LEAST_ROWS and self.squares * self.weight < limit
