"""When an experiment is looked at, and which of its rows or units are neighbours.

A *moment* is one value of the time column, whose rows have no order among themselves. A *step* is
a run of moments that is short beside the time so far. Looks and blocks end only where steps do, so
sums by step, which a database can make, give what the rows themselves give.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, zip_longest
from math import isqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Flags, Floats, Integers
from anyreg.experiment.summaries import Stretches
from anyreg.inference.schedule import next_scheduled_end
from anyreg.reading.durations import DAY_SECONDS

# Shorter blocks would often lack an arm.
SHORTEST_BLOCK = 64
# An arm whose first row was this unlikely to come so late, in nats, had not started.
LATE = 12.0
# Veltkamp's factor, which keeps eight binary digits: a step lasts under 1% of the time so far.
ROUNDER = 2.0**45 + 1


def rounded(values: Floats, rounder: float = ROUNDER) -> Floats:
    """To the binary digits that `rounder` keeps, by arithmetic that every database does alike.

    >>> rounded(np.array([3.0, 1000, 1001, 1003])).tolist()
    [3.0, 1000.0, 1000.0, 1004.0]
    """
    scaled = values * rounder
    return scaled - (scaled - values)


class Ticks(NamedTuple):
    """Rising numbers for some rows' moments, steps and periods, of those that there are."""

    moment: Integers | None = None
    step: Integers | None = None
    period: Integers | None = None

    def of(self, rows: Any) -> "Ticks":
        return Ticks(*(None if part is None else part[rows] for part in self))


@dataclass(frozen=True)
class Clock:
    """Numbers the moments and steps of times that come in order.

    Timestamps' steps are their days and their `rounded` milliseconds since the `first`. With no
    first, as for numbers, every moment is a step.
    """

    time: Any = None
    moment: int = 0
    step: int = 0
    period: int = 0
    first: Any = None

    def after(
        self, times: NDArray[Any], periods: Integers | None, *, coarse: bool
    ) -> tuple["Clock", Ticks]:
        """`coarse` says whether timestamps, if these are the first, are to share steps."""
        fresh = self.time is None
        first = times[0] if fresh and coarse and times.dtype.kind == "M" else self.first
        both = np.append(times[0] if fresh else self.time, times)
        changes = both[1:] != both[:-1]
        moment = self.moment + np.cumsum(changes)
        if first is not None:
            new = np.flatnonzero(changes)
            milliseconds = np.append(both[0], times[new]).view(np.int64) // 1000
            keys = (
                rounded(1.0 * (milliseconds - first.view(np.int64) // 1000)),
                milliseconds // (1000 * DAY_SECONDS),
            )
            changes[new] = np.any([np.diff(key) != 0 for key in keys], axis=0)
        if periods is not None:
            # Clocks go back in autumn.
            periods = np.maximum.accumulate(
                np.append(periods[0] if fresh else self.period, periods)
            )
            changes, periods = changes | (np.diff(periods) > 0), periods[1:]
        step = self.step + np.cumsum(changes)
        period = 0 if periods is None else int(periods[-1])
        return Clock(times[-1], int(moment[-1]), int(step[-1]), period, first), Ticks(
            moment, step, periods
        )

    def saved(self) -> dict[str, Any]:
        return vars(self) | {"time": saved_time(self.time), "first": saved_time(self.first)}

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Clock":
        return cls(**saved | {name: restored_time(saved[name]) for name in ("time", "first")})


def look_ends(
    due: int, breaks: Integers, every: int | None, *, periods: bool
) -> tuple[list[int], int]:
    """Of the row counts at which a look may be taken, those at which one is, and the next due."""
    ends = []
    while (at := np.searchsorted(breaks, due)) < len(breaks):
        ends.append(int(breaks[at]))
        if periods or every:
            due = ends[-1] + 1 if periods else (ends[-1] // (every or 1) + 1) * (every or 1)
        while due <= ends[-1]:
            due = next_scheduled_end(due)
    return ends, due


def block_marks(due: int, end: int) -> list[int]:
    """The places from `due` to `end` at which a block should start, and then the next."""
    marks = [due]
    while marks[-1] <= end:
        marks.append(marks[-1] + max(SHORTEST_BLOCK, isqrt(marks[-1]) // 2))
    return marks


def parts_until(ends: Sequence[int]) -> Iterator[tuple[slice, bool]]:
    """The rows up to each look, and then the rest. Each with whether a look follows it."""
    for start, end in zip([0, *ends], [*ends, None], strict=True):
        yield slice(start, end), end is not None


class Tally(NamedTuple):
    """After `n` rows or units. `steps` counts the neighbours that have an order, and `switches`
    those of them whose arms differ. `last_rows` has each arm's latest."""

    n: int = 0
    steps: int = 0
    switches: int = 0
    last_rows: tuple[int, ...] = ()

    def then(self, later: "Tally") -> "Tally":
        """With later rows of the same arms, whose neighbours were counted from 0."""
        last_rows = tuple(map(max, self.last_rows, later.last_rows))
        return Tally(later.n, self.steps + later.steps, self.switches + later.switches, last_rows)

    def at_each(
        self, ends: Sequence[int], arm: Integers, switched: Flags, ordered: Flags | None
    ) -> Iterator["Tally"]:
        """After each of `ends` of these later rows, of which all or the `ordered` are steps."""
        steps, switches, last_rows = self.steps, self.switches, list(self.last_rows)
        switched = switched if ordered is None else switched & ordered
        for start, end in pairwise([0, *ends]):
            steps += end - start if ordered is None else int(np.count_nonzero(ordered[start:end]))
            switches += int(np.count_nonzero(switched[start:end]))
            latest = np.zeros(int(arm[start:end].max(initial=-1)) + 1, np.int64)
            latest[arm[start:end]] = np.arange(self.n + start + 1, self.n + end + 1)
            last_rows = list(map(max, zip_longest(last_rows, latest.tolist(), fillvalue=0)))
            yield Tally(self.n + end, steps, switches, tuple(last_rows))


def _differences(values: Integers, before: int) -> Integers:
    """np.diff with `prepend`, at a fraction of its cost for a few rows."""
    result = values.astype(np.int64)
    result[0] -= before
    result[1:] -= values[:-1]
    return result


@dataclass(frozen=True)
class Arrivals:
    """Cuts the rows, or the units as they enter, into blocks and cohorts.

    Blocks are max(64, √n/2) rows long, which keeps the bias of a change inside one a constant
    share of the standard error. A block is extended until the step changes or, without times,
    until the arms start over: a file sorted by day and then arm gets a block for each day.
    With propensities, `late` has the place of the first row of each arm that started late.
    """

    tally: Tally = field(default_factory=Tally)
    block_starts: Integers = field(default_factory=lambda: np.zeros(1, np.int64))
    late: dict[int, int] = field(default_factory=dict)
    due: int = SHORTEST_BLOCK
    last: tuple[int, int, int] | None = None  # the arm, moment and step

    def after(
        self, arm: Integers, ticks: Ticks, weights: Floats | None, ends: Sequence[int]
    ) -> tuple["Arrivals", list[Tally]]:
        """Also the tally after each of `ends` of these rows."""
        if not len(arm):
            return self, [self.tally] * len(ends)
        moment, step, start = ticks.moment, ticks.step, self.tally.n
        first, last = (
            (int(arm[at]), *(0 if part is None else int(part[at]) for part in (moment, step)))
            for at in (0, -1)
        )
        before = self.last or first
        change = _differences(arm, before[0])
        if moment is None or step is None:
            eligible, ordered = (change < 0).nonzero()[0], None
        else:
            eligible = _differences(step, before[2]).nonzero()[0]
            ordered = _differences(moment, before[1]) != 0
        *tallies, tally = self.tally.at_each([*ends, len(arm)], arm, change != 0, ordered)
        late = dict(self.late)
        for new, row in enumerate(tally.last_rows):
            if weights is not None and row and not any(self.tally.last_rows[new : new + 1]):
                at = int((arm == new).argmax())
                if start + at > LATE * weights[at]:
                    late[new] = start + at
        cut = self.cut_at(start + eligible)
        latest = last[0], last[1], last[2]
        return Arrivals(tally, cut.block_starts, late, cut.due, latest), tallies

    def cut_at(self, eligible: Integers) -> "Arrivals":
        """With the blocks that start at some of these rising places."""
        *marks, due = block_marks(self.due, int(eligible[-1]) if len(eligible) else -1)
        if not marks:
            return self
        starts = np.unique(eligible[np.searchsorted(eligible, marks)])
        return replace(self, block_starts=np.append(self.block_starts, starts), due=due)

    def cohort_of(self, arm: int) -> int:
        """The first that could have had this arm."""
        return sum(start <= self.late.get(arm, -1) for start in self.late.values())

    def stretches(self, start: int, first_look: int, ends: list[int]) -> Stretches:
        """Of those from place `start` on. They belong to `first_look` until the first of `ends`."""
        late, blocks = np.array(sorted(self.late.values()), np.int64), self.block_starts
        if not (len(ends) or len(late)) and blocks[-1] <= start:
            return Stretches(*np.array([[0], [first_look], [0], [len(blocks) - 1]]))
        cuts = np.concatenate(
            [[start], blocks[np.searchsorted(blocks, start) :], late[late > start], ends]
        )
        starts = np.unique(cuts).astype(np.int64)
        look, cohort, block = (
            np.searchsorted(one, starts, "right") for one in (ends, late, blocks)
        )
        return Stretches(starts - start, first_look + look, cohort, block - 1)

    def saved(self) -> dict[str, Any]:
        return {
            "tally": saved_tallies([self.tally]),
            "block_starts": self.block_starts,
            "late_arms": [{"arm": arm, "first_row": row} for arm, row in self.late.items()],
            "next_block": self.due,
            "last": self.last and dict(zip(("arm", "moment", "step"), self.last, strict=True)),
        }

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Arrivals":
        last, late = saved["last"], {one["arm"]: one["first_row"] for one in saved["late_arms"]}
        (tally,) = restored_tallies(saved["tally"])
        last = last and (last["arm"], last["moment"], last["step"])
        return cls(tally, saved["block_starts"], late, saved["next_block"], last)


def saved_tallies(tallies: Sequence[Tally]) -> Integers:
    """A row for each: n, steps, switches and the arms' last rows."""
    table = np.zeros(
        (len(tallies), 3 + max((len(one.last_rows) for one in tallies), default=0)), np.int64
    )
    for row, one in zip(table, tallies, strict=True):
        row[: 3 + len(one.last_rows)] = *one[:3], *one.last_rows
    return table


def restored_tallies(table: Integers) -> list[Tally]:
    return [Tally(n, steps, switches, tuple(last)) for n, steps, switches, *last in table.tolist()]


def saved_time(time: Any) -> NDArray[Any] | None:
    return None if time is None else np.array([time])


def restored_time(saved: NDArray[Any] | None) -> Any:
    return None if saved is None else saved[0]
