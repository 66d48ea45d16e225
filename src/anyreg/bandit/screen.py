"""Which rounds the arms' regressions take: those whose features are neither missing nor wild.

One wild value would set a slope by itself. The rewards have no say, so the intervals still hold.
"""

from typing import Any

import numpy as np

from anyreg.arrays import Flags, Floats, grown
from anyreg.bandit.rounds import X
from anyreg.bandit.saved_rounds import restored_rounds, saved_rounds
from anyreg.bandit.wild_values import SAMPLE, feature_limits, outside

# Limits are set after so many rounds, and widened whenever those have doubled or grown by the
# second figure. These counts are fixed, so that it makes no difference when answers are asked for.
FIRST, LONGEST_GAP = 32, 2048


class Screen:
    """`_ends` (2, 2, features) has the limits, and then the extremes of the values within them.

    The limits are NaN for a feature that has not varied enough to be judged.
    """

    def __init__(self) -> None:
        self.seen = self.incomplete = self.wild = 0
        self.recent, self._ends = np.zeros((0, X)), np.zeros((2, 2, 0))

    def ends_first_rounds(self, count: int) -> bool:
        """Whether so many more rounds give the first limits, which must judge `recent` too."""
        return 0 < len(self.recent) == self.seen < FIRST <= self.seen + count

    def passed(self, rows: Floats) -> Flags:
        width, wild, start = rows.shape[1], np.zeros(len(rows), bool), 0
        self.recent = grown(self.recent, (len(self.recent), width))
        lacking = np.full((2, 2, width - X - self._ends.shape[-1]), np.nan)
        self._ends = np.dstack([self._ends, lacking])
        if not self.seen and len(rows) >= FIRST:
            self._widen(rows[:FIRST])
        while start < len(rows):
            gap = min(max(FIRST, 1 << self.seen.bit_length()), LONGEST_GAP)
            part = rows[start : start + gap - self.seen % gap]
            wild[start : start + len(part)] = own = outside(part[:, X:], self._ends[0])
            self._ends[1] = _extremes(self._ends[1], (part[~own] if own.any() else part)[:, X:])
            self.recent = np.vstack([self.recent, part[-SAMPLE:]])[-SAMPLE:]
            start, self.seen = start + len(part), self.seen + len(part)
            if self.seen % gap == 0:
                self._widen(self.recent)
        incomplete = np.isnan(rows[:, X:]).any(axis=1)
        self.incomplete += int(incomplete.sum())
        self.wild += int(np.sum(wild & ~incomplete))
        return np.asarray(~(wild | incomplete))

    @property
    def notes(self) -> list[str]:
        reasons = {"that lack a feature": self.incomplete, "with a wild feature": self.wild}
        return [
            f"The coefficients leave out {count:,} of the rounds: those {reason}."
            for reason, count in reasons.items()
            if count
        ]

    def saved(self) -> dict[str, Any]:
        return {
            "rounds": self.seen,
            "incomplete": self.incomplete,
            "wild": self.wild,
            "recent": saved_rounds(self.recent),
            "believed": self._ends,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.seen, self.incomplete, self.wild = saved["rounds"], saved["incomplete"], saved["wild"]
        self.recent, self._ends = restored_rounds(saved["recent"]), saved["believed"]

    def _widen(self, rows: Floats) -> None:
        """A feature that keeps rising, as a time does, may go twice as far again as it has."""
        (low, high), limits = self._ends[1], feature_limits(rows[:, X:])
        onward = np.array([low - 2 * (high - low), high + 2 * (high - low)])
        judged = ~np.isnan(limits[0])
        self._ends[0] = _extremes(
            self._ends[0], np.vstack([limits, np.where(judged, onward, np.nan)])
        )


def _extremes(ends: Floats, values: Floats) -> Floats:
    low, high = (each.reduce(values, initial=np.nan) for each in (np.fmin, np.fmax))
    return np.array([np.fmin(ends[0], low), np.fmax(ends[1], high)])
