"""An experiment's looks, and each comparison's effects over them."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Flags, Floats, Integers
from anyreg.experiment import pairs
from anyreg.experiment.keeping import RowSums, View, places_in
from anyreg.experiment.measuring import PairMeasure, measure
from anyreg.experiment.stream import ArmRows, ArmStream, Snapshot
from anyreg.experiment.units import UnitTable
from anyreg.inference.schedule import next_scheduled_end
from anyreg.state.saveable import distinct

# An arm that should have had this many rows since its last one has been retired.
RETIRED = 25


@dataclass(frozen=True)
class Checkpoint:
    """After `rows` rows, at `time`, with a view for each outcome column."""

    rows: int
    time: Any
    views: list[View]
    lagged: Sequence[Floats] = ()  # see `UnitTable.lagged`

    def saved(self) -> dict[str, Any]:
        parts, positions = distinct(view.stream or view.snapshot for view in self.views)
        row_arms = self.views[0].rows
        kind, name = ("units", "stream") if row_arms else ("rows", "snapshot")
        return {
            "rows": self.rows,
            "time": _saved_time(self.time),
            "views": [{"kind": kind, name: part.saved()} for part in parts],
            "view_of": positions,
            "lagged": self.lagged,
            "row_arms": row_arms and row_arms.saved(),
        }

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Checkpoint":
        row_arms = saved["row_arms"] and Snapshot.restored(saved["row_arms"])
        streams = [
            ArmStream.restored(view["stream"]) if row_arms else None for view in saved["views"]
        ]
        snapshots = [
            stream.now if stream else Snapshot.restored(view["snapshot"])
            for stream, view in zip(streams, saved["views"], strict=True)
        ]
        places = places_in([snapshots[at] for at in saved["view_of"]])
        each = zip(saved["view_of"], places, strict=True)
        views = [View(snapshots[at], place, streams[at], row_arms) for at, place in each]
        return cls(saved["rows"], _restored_time(saved["time"]), views, saved["lagged"])


class Monitor:
    """Takes a look at the end of each period, or else on schedule, once its time value is over."""

    def __init__(self, source: RowSums | UnitTable, every: int | None) -> None:
        self.source, self.every = source, every
        self.rows, self._due = 0, every or 1
        self._looks: list[Checkpoint] = []
        self._time: Any = None
        self._moment = self._period = 0

    def copy(self) -> "Monitor":
        twin = copy.copy(self)
        twin.source, twin._looks = self.source.copy(), self._looks[:]
        return twin

    def saved(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "kept": self.source.saved(),
            "looks": [look.saved() for look in self._looks],
            "next_look": self._due,
            "time": _saved_time(self._time),
            "moment": self._moment,
            "period": self._period,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.source.restore(saved["kept"])
        self._period = saved["period"]
        self.rows, self._due, self._moment = saved["rows"], saved["next_look"], saved["moment"]
        self._looks, self._time = (
            list(map(Checkpoint.restored, saved["looks"])),
            _restored_time(saved["time"]),
        )

    def add(
        self,
        rows: ArmRows,
        present: Flags,
        units: Integers | None,
        time: NDArray[Any] | None,
        periods: Integers | None,
    ) -> None:
        start, done = self.rows, 0
        breaks = np.arange(1, len(rows) + 1)
        if time is not None:
            changes = time != np.append(time[0] if self._time is None else self._time, time[:-1])
            moment = self._moment + np.cumsum(changes)
            rows, self._moment = replace(rows, moment=moment), int(moment[-1])
            breaks = np.flatnonzero(changes)
        if periods is not None:
            reached = np.maximum.accumulate(
                np.append(self._period if start else periods[0], periods)
            )
            breaks, self._period = np.flatnonzero(np.diff(reached)), int(reached[-1])
        while True:
            at = np.searchsorted(breaks, self._due - start)
            part = slice(done, done := int(breaks[at]) if at < len(breaks) else len(rows))
            if part.start < done:
                self.source.add(
                    rows[part], present[:, part], None if units is None else units[part]
                )
                self.rows, self._time = start + done, None if time is None else time[done - 1]
            if at == len(breaks):
                return
            self._looks.append(self._look(kept=True))
            if periods is not None:
                self._due = self.rows + 1
            while self._due <= self.rows:
                self._due = self._due + self.every if self.every else next_scheduled_end(self._due)

    def looks(self) -> list[Checkpoint]:
        """Every look so far, and the last row."""
        current = self._looks and self._looks[-1].rows == self.rows
        return self._looks if current else [*self._looks, self._look()]

    def stream(self, view: View, column: int) -> ArmStream:
        return view.stream or self.source.streams[column]

    def measures(
        self,
        looks: list[Checkpoint],
        columns: list[int],
        control: int,
        arms: list[int],
        *,
        pool: bool,
    ) -> list[list[PairMeasure]]:
        """For each of `arms`, the metric of these outcome `columns` at every look."""
        found: list[list[PairMeasure]] = [[] for _ in arms]
        snapshots = [look.views[columns[0]].snapshot for look in looks]
        sizes = np.array([snapshot.n for snapshot in snapshots])
        for look, snapshot in zip(looks, snapshots, strict=True):
            stream, rows = self.stream(view := look.views[columns[0]], columns[0]), view.rows
            by_row = rows and pairs.Blocks(self.source.streams[0], rows)
            blocks = None if stream.weighted else pairs.Blocks(stream, snapshot)
            for arm, series in zip(arms, found, strict=True):
                both = [control, arm]
                pair = pairs.pooled(stream, snapshot, both)
                if pair and blocks:
                    pair = blocks.allowing_for_runs(pair, both)
                    # An arm that makes units busier makes them appear sooner. That is an effect,
                    # and no change of split: a real one shows in the rows' arms too.
                    if not pool and (not by_row or by_row.sorted or by_row.split_moves(both)):
                        pair = pairs.choose(pair, blocks, both, view.own(columns))
                series.append(measure(pair, both, view.own(columns)))
                if pair is not None and stream.weighted and (last := _retired_at(snapshot, both)):
                    # Weights cannot make up for rows that an arm had no chance of getting.
                    series[-1] = series[max(int(np.searchsorted(sizes, last, "right")) - 1, 0)]
        return found

    def _look(self, *, kept: bool = False) -> Checkpoint:
        if isinstance(self.source, UnitTable):
            return Checkpoint(self.rows, self._time, *self.source.look(kept=kept))
        return Checkpoint(self.rows, self._time, self.source.views())


def _retired_at(snapshot: Snapshot, arms: list[int]) -> int:
    """The last row of an arm that has since stopped, or 0."""
    last = snapshot.last_row[arms]
    stopped = (snapshot.n - last) * snapshot.totals.count[arms] > RETIRED * last
    return int(last[stopped].min()) if stopped.any() else 0


def _saved_time(time: Any) -> NDArray[Any] | None:
    return None if time is None else np.array([time])


def _restored_time(saved: NDArray[Any] | None) -> Any:
    return None if saved is None else saved[0]
