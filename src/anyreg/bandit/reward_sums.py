"""A log's running sums of rewards r and importance weights w, at each look."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from anyreg.arrays import Floats, Integers
from anyreg.bandit.logged_rows import Predicted
from anyreg.bandit.stakes import Stakes
from anyreg.inference.moments import Moments
from anyreg.inference.schedule import next_scheduled_end

# Weights are also summed without those above each of these limits. The second lets one freak go
# while the heavy weights of a thin log stay.
LIMITS = np.array([np.inf, 2500.0, 100.0])
# The limits grow in step with the rows from this one on, so that no weight stays huge for ever.
GROWING_FROM = 5000


def limits_at(rows: Integers) -> Floats:
    """(limits, rows): the largest weights that count at these row numbers."""
    return np.outer(LIMITS, np.maximum(rows / GROWING_FROM, 1.0))


@dataclass(frozen=True)
class RewardSums:
    """Sums at each scheduled look, and then at the last row.

    The value, and then any difference from the logging policy, is Σwe/Σw plus the mean of an
    *offset*. The residual e is r less any prediction. The value's offset is the target's predicted
    reward, if there is one, and the difference's is that less r. `by_limit` has the moments of e
    and the offsets for each of the `LIMITS`, with 0 for a weight above it.

    With r scaled to [0, 1] by the `bounds`, `stakes` has the series wr and w(1 − r) and, to
    `compare`, wr + 1 − r and w(1 − r) + r. With no bounds it lasts while every r is 0 or 1.
    """

    every: int | None
    bounds: tuple[float, float] | None
    compare: bool
    by_limit: tuple[Moments, ...]
    stakes: Stakes | None
    due: int = 1
    ones: int = 0
    zeros: int = 0

    @classmethod
    def empty(
        cls, every: int | None, bounds: tuple[float, float] | None, compare: bool, predicted: bool
    ) -> Self:
        outcomes = 1 + predicted + compare
        moments = Moments.zeros(np.zeros((1, 1 + outcomes)), outcomes)
        return cls(every, bounds, compare, (moments,) * len(LIMITS), Stakes.empty(2 + 2 * compare))

    @property
    def moments(self) -> Moments:
        """With every weight."""
        return self.by_limit[0]

    @property
    def n(self) -> int:
        return int(self.moments.count[-1])

    @property
    def offsets(self) -> list[int | None]:
        """For the value and any difference, which of the moments' outcomes is its offset."""
        last = self.moments.outcomes - 1
        return [last - self.compare or None, *[last] * self.compare]

    def add(self, w: Floats, r: Floats, predicted: Predicted | None) -> tuple[Self, Integers]:
        """The sums after these rows, and the places among them of the new looks."""
        start, due, places = self.n, self.due if self.n else self.every or 1, []
        while due <= start + len(r):
            places.append(due - start - 1)
            due = due + self.every if self.every else next_scheduled_end(due)
        ends = np.array([*places, len(r) - 1])

        columns = [r - predicted.logged, predicted.target] if predicted else [r]
        if self.compare:
            columns.append(predicted.target - r if predicted else -r)
        values = np.array(columns)
        origin = self.moments.origin[-1, 1:] if start else values[:, 0]
        whole = Moments.running(values, w, origin, ends)
        added = (
            whole if kept.all() else Moments.running(values, w * kept, origin, ends)
            for kept in w <= limits_at(start + 1 + np.arange(len(w)))
        )
        return replace(
            self,
            by_limit=tuple(map(_continued, self.by_limit, added)),
            stakes=self._staked(w, r, ends),
            due=due,
            ones=self.ones + int(np.count_nonzero(r == 1)),
            zeros=self.zeros + int(np.count_nonzero(r == 0)),
        ), ends

    def _staked(self, w: Floats, r: Floats, ends: Integers) -> Stakes | None:
        if self.stakes is None or not (self.bounds or np.all((r == 0) | (r == 1))):
            return None
        low, high = self.bounds or (0.0, 1.0)
        gain, loss = (r - low) / (high - low), (high - r) / (high - low)
        series = [w * gain, w * loss]
        if self.compare:
            series += [w * gain + loss, w * loss + gain]
        return self.stakes.add(np.array(series), ends)

    def saved(self) -> dict[str, Any]:
        return {
            "moments": [moments.saved() for moments in self.by_limit],
            "stakes": self.stakes and self.stakes.saved(),
            "next_look": self.due,
            "ones": self.ones,
            "zeros": self.zeros,
        }

    def restored(self, saved: dict[str, Any]) -> Self:
        return replace(
            self,
            by_limit=tuple(map(Moments.restored, saved["moments"])),
            stakes=saved["stakes"] and Stakes.restored(saved["stakes"]),
            due=saved["next_look"],
            ones=saved["ones"],
            zeros=saved["zeros"],
        )


def _continued(moments: Moments, added: Moments) -> Moments:
    return Moments.join([moments[:-1], moments[np.full(len(added.count), -1)] + added])
