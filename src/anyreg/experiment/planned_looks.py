"""The looks that a planned experiment will take, and the z² that each of them will need."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from anyreg.arrays import Floats, Integers
from anyreg.inference.effects import Timing
from anyreg.inference.guard import is_settled
from anyreg.inference.monitoring import Monitoring
from anyreg.inference.schedule import next_scheduled_end, scheduled_ends
from anyreg.inference.spending import LookSeries, PeriodBoundary, Spending
from anyreg.reading.periods import MOST_PERIODS

# Where the search for the rows gives up.
MOST_ROWS = 10**12
HOURS = {"hour": 1, "day": 24, "week": 168}
# Of the periods whose rows are within this factor, one stands for all.
CROWDED = 1.1
# A Gaussian walk passes a high barrier by this many steps' standard deviations (Siegmund).
OVERSHOOT = 0.5826


class PlannedLooks(NamedTuple):
    """The rows at some looks, and the z² at which these decide as often as all the looks would.

    `last_square` is what the last one needs in truth.
    """

    n: Integers
    squares: Floats
    last_square: float


@dataclass(frozen=True)
class RowLooks:
    """The default looks. An experiment's length is in rows."""

    alpha: float
    surprise: float
    monitorings: ClassVar[tuple[str, ...]] = ("open-ended", "horizon", "stop_at")
    longest: ClassVar[int] = MOST_ROWS

    def length_for(self, rows: float) -> float:
        return rows

    def rows(self, length: float) -> int:
        return int(length)

    def grid(self, rows: int) -> Integers:
        """The rows at the looks, as far as these and a little beyond."""
        return np.array([*scheduled_ends(next_scheduled_end(rows))])

    def looks(self, monitoring: str, length: float) -> PlannedLooks:
        rows = self.rows(length)
        planned: dict[str, Any] = {} if monitoring == "open-ended" else {monitoring: rows}
        boundary = Monitoring(alpha=self.alpha, **planned).boundary()
        n = np.array([*scheduled_ends(rows - 1), rows])
        squares = boundary.square(self.surprise, boundary.clock(Timing(n, 0 * n, 1.0 * n)))
        return PlannedLooks(n, squares, squares[-1])


@dataclass(frozen=True)
class PeriodLooks:
    """A look when each period ends. An experiment's length is in periods, and a planned end may
    cut the last one short. The first rows count after `wait` periods."""

    surprise: float
    per_period: float
    wait: float
    kurtosis: float
    _open_ended: dict[int, Floats] = field(default_factory=dict)
    monitorings: ClassVar[tuple[str, ...]] = ("open-ended", "stop_at")

    @property
    def longest(self) -> int:
        return math.ceil(min(MOST_PERIODS, self.length_for(MOST_ROWS)))

    def length_for(self, rows: float) -> float:
        return self.wait + rows / self.per_period

    def rows(self, length: float) -> int:
        return int(self._rows(np.array(length)))

    def grid(self, rows: int) -> Integers:
        """The rows at the looks that stand for the rest, as far as these and a little beyond."""
        n = self._ends(math.ceil(min(self.length_for(CROWDED**2 * rows), 2 * MOST_PERIODS)) + 1)[1]
        return n[_uncrowded(n)]

    def looks(self, monitoring: str, length: float) -> PlannedLooks:
        ends, n = self._ends(length)
        if not len(n):
            return PlannedLooks(n, np.zeros(0), math.inf)
        if monitoring == "stop_at":
            squares = self._squares(n, ends / length)
        else:
            # Later looks do not move earlier ones, so a search can share a few long series.
            periods = min(2 ** math.ceil(math.log2(length)), MOST_PERIODS)
            if periods not in self._open_ended:
                self._open_ended[periods] = self._squares(self._ends(periods)[1], None)
            squares = self._open_ended[periods][: len(n)]
        kept = np.union1d(_uncrowded(n), [len(n) - 1])
        own, longer = np.diff(n, prepend=0)[kept], np.diff(n[kept], prepend=0)
        # A look makes up for half of those that are left out on either side of it.
        lost = np.sqrt(longer) - np.sqrt(own)
        missed = OVERSHOOT * (lost + np.append(lost[1:], 0.0)) / 2 / np.sqrt(n[kept])
        return PlannedLooks(n[kept], (np.sqrt(squares[kept]) - missed) ** 2, squares[-1])

    def _squares(self, n: Integers, progress: Floats | None) -> Floats:
        # No level is spent while the guard waits for the noise to show.
        rows = 1.0 * n
        taken = is_settled(rows, rows, rows * self.kurtosis, n > 0, 0.0, self.kurtosis)
        series = LookSeries(taken, np.sqrt(np.append(0, n[:-1]) / n), progress)
        return PeriodBoundary(Spending(), [series]).square(
            self.surprise, np.arange(len(n), dtype=float)
        )

    def _rows(self, ends: Floats) -> Integers:
        return np.asarray(np.rint(self.per_period * np.maximum(ends - self.wait, 0.0)), np.int64)

    def _ends(self, length: float) -> tuple[Floats, Integers]:
        """When the periods end that have any rows, and the rows so far."""
        ends = np.minimum(np.arange(1.0, length + 1), length)
        n = self._rows(ends)
        new = np.diff(n, prepend=0) > 0
        return ends[new], n[new]


Timetable = RowLooks | PeriodLooks


def _uncrowded(n: Integers) -> Integers:
    return np.unique(np.floor(np.log(n) / math.log(CROWDED)), return_index=True)[1]
