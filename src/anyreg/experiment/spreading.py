"""An experiment over partitions, in two parallel passes.

The first counts each partition's rows, and checks that it brings no new arm, level or type. The
second sums it from its place in the whole. Any other partition is visited by the experiment itself.
"""

import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from anyreg.arrays import Integers
from anyreg.errors import AnyregError
from anyreg.experiment.collector import Collector
from anyreg.experiment.keeping import Kept, Shared
from anyreg.experiment.monitor import Calendar, Monitor
from anyreg.experiment.numbered_rows import NumberedRows
from anyreg.experiment.record import Stream
from anyreg.experiment.rows import ExperimentReader
from anyreg.experiment.summaries import ENTRY, LOOK, Summaries
from anyreg.experiment.timeline import Arrivals, Tally, block_marks
from anyreg.inference.order import OrderCheck
from anyreg.inference.schedule import scheduled_ends
from anyreg.updatable import Partitions

# The search for the unit numbers rows, and gives each partition so many numbers.
_PARTITION_ROWS = 2**32


class _Outline(NamedTuple):
    """One partition, read on its own."""

    reader: ExperimentReader
    orders: list[OrderCheck]
    rows: int
    first_time: Any
    last_time: Any
    last_arm: int


def add_steady(data: Collector, parts: Partitions, first: int, count: int) -> int:
    """Add partitions in parallel, up to the first that changes anything. Returns how many."""
    # A percentile's cap needs all the rows before.
    if not (monitor := data.monitor) or any(cap.quantile for cap in monitor.caps):
        return 0
    steps = _Steps(data.blank())
    place, starts = _Place.of(monitor), []
    outline_of = partial(steps.outline, place.monitor(monitor))
    outlines = parts.each(first, [partial(outline_of, at) for at in range(count)])
    for outline in outlines:
        if outline is None or not data.reader.intake.admits(outline.rows, outline.first_time):
            break
        starts.append(place)
        data.reader.absorb(outline.reader)
        for order, later in zip(data.orders, outline.orders, strict=True):
            order.absorb(later)
        if outline.rows:
            times = None if outline.last_time is None else np.array([outline.last_time])
            periods = data.reader.intake.period_numbers(times)
            period = 0 if periods is None else int(periods[0])
            place = _Place(place.rows + outline.rows, outline.last_arm, outline.last_time, period)
    calls = [partial(steps.sums, start.monitor(monitor)) for start in starts]
    for summed in parts.each(first, calls):
        _absorb(monitor, summed)
    return len(starts)


@dataclass(frozen=True)
class _Steps:
    """What runs on the workers."""

    blank: Collector

    def outline(self, checker: Monitor, at: int, partition: object) -> _Outline | None:
        """None for a partition that brings something new, an error included."""
        data, rows, ends = copy.deepcopy(self.blank), 0, list[NumberedRows]()
        reader = data.reader
        if reader.search:
            reader.search = replace(reader.search, rows=reader.search.rows + at * _PARTITION_ROWS)
        try:
            for batch in data.batches(partition):
                checker.copy().check(batch)
                rows, ends = rows + len(batch), [*ends[:1], batch[[0, -1]]]
        except AnyregError:
            return None
        if reader.intake.counts.past_stop or data.learning != self.blank.learning:
            return None
        times: list[Any] = [end.time for end in ends if end.time is not None] or [[None]]
        arm = int(ends[-1].rows.arm[-1]) if ends else 0
        return _Outline(reader, data.orders, rows, times[0][0], times[-1][-1], arm)

    def sums(self, monitor: Monitor, partition: object) -> Monitor:
        data, monitor = copy.deepcopy(self.blank), monitor.copy()
        data.reader.search = None
        for batch in data.batches(partition):
            monitor.add(batch, data.reader.intake)
        return monitor


class _Place(NamedTuple):
    """Where the rows before a partition end."""

    rows: int
    arm: int
    time: Any
    period: int

    @classmethod
    def of(cls, monitor: Monitor) -> "_Place":
        clock, (arm, _, _) = monitor.calendar.clock, monitor.members.arrivals.last or (0, 0, 0)
        return cls(monitor.members.arrivals.tally.n, arm, clock.time, clock.period)

    def monitor(self, like: Monitor) -> Monitor:
        """With no sums. A look and a block are overdue, as earlier rows may have left them."""
        monitor, calendar, arrivals = like.copy(), like.calendar, like.members.arrivals
        every, rows = calendar.every, self.rows + calendar.rows - arrivals.tally.n
        due = rows // every * every if every else max(scheduled_ends(rows))
        clock = replace(calendar.clock, time=self.time, moment=0, step=0, period=self.period)
        monitor.rows, monitor.calendar = 0, Calendar(every, due, rows, clock)
        monitor.members = replace(
            like.outcomes.empty(),
            arrivals=Arrivals(
                Tally(self.rows, last_rows=arrivals.tally.last_rows),
                late=arrivals.late,
                due=max(block_marks(Arrivals.due, self.rows)[:-1], default=Arrivals.due),
                last=(self.arm, 0, 0),
            ),
        )
        return monitor


def _absorb(monitor: Monitor, later: Monitor) -> None:
    """The later rows' first look and block stay only if they were due."""
    if not later.rows:
        return
    calendar, members, arrivals = monitor.calendar, monitor.members, monitor.members.arrivals
    own, added = later.calendar, later.members.arrivals
    early_look = sum(rows < calendar.due for rows in own.look_rows[:1])
    early_block = int(np.count_nonzero(added.block_starts[1:2] < arrivals.due))

    def renumbered(keys: Integers, *, blocks: bool) -> Integers:
        keys = keys.copy()
        keys[:, LOOK] = len(members.tallies) + np.maximum(keys[:, LOOK] - early_look, 0)
        if blocks:
            block = np.maximum(keys[:, ENTRY] - early_block, 0)
            keys[:, ENTRY] = len(arrivals.block_starts) - 1 + block
        return keys

    def summed(earlier: Kept, own: Kept) -> Kept:
        pairs, sums = list(zip(earlier.columns, own.columns, strict=True)), {}
        for before, more in dict.fromkeys(pairs):
            part = replace(
                more.summaries,
                keys=renumbered(more.summaries.keys, blocks=False),
                block_keys=renumbered(more.summaries.block_keys, blocks=True),
            )
            sums[before, more] = Shared.of(before.first, Summaries.sum([*before.parts, part]))
        return Kept(tuple(sums[pair] for pair in pairs))

    histograms = {
        column: members.histograms[column].plus(
            [(renumbered(keys, blocks=False), sums) for keys, sums in more.parts]
        )
        for column, more in later.members.histograms.items()
    }
    *tallies, tally = (arrivals.tally.then(one) for one in (*later.members.tallies, added.tally))
    monitor.members = Stream(
        summed(members.kept, later.members.kept),
        replace(
            added,
            tally=tally,
            block_starts=np.append(arrivals.block_starts, added.block_starts[1 + early_block :]),
            due=added.due if len(added.block_starts) > 1 else arrivals.due,
        ),
        (*members.tallies, *tallies[early_look:]),
        tuple(map(summed, members.segments, later.members.segments)),
        members.stride,
        histograms,
    )
    monitor.rows += later.rows
    monitor.calendar = replace(
        own,
        due=own.due if own.look_rows else calendar.due,
        look_rows=calendar.look_rows + own.look_rows[early_look:],
        look_times=calendar.look_times + own.look_times[early_look:],
    )
