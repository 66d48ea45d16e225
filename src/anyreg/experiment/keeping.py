"""What an experiment keeps of rows that are units of their own: only sums."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.experiment.caps import Cap
from anyreg.experiment.stream import ArmRows, ArmStream, Snapshot
from anyreg.state.saveable import distinct

# Outcomes that are summed together. More would be quicker, but their products grow as the square.
SHARED_COLUMNS = 8


@dataclass(frozen=True)
class View:
    """One outcome column's rows at one look.

    Only units keep a `stream` of that look alone, and a snapshot of their `rows`' arms.
    """

    snapshot: Snapshot
    place: int  # of this column among the snapshot's outcomes
    stream: ArmStream | None = None
    rows: Snapshot | None = None

    def own(self, columns: list[int]) -> list[int]:
        """The places of a metric's columns, of which this is the first."""
        return list(range(self.place, self.place + len(columns)))


class RowSums:
    """Each row is a unit. A few outcomes share a stream, while they miss the same rows."""

    def __init__(self, caps: Sequence[Cap], metrics: Sequence[list[int]]) -> None:
        self.caps, self.metrics = list(caps), metrics
        sizes = [0]
        for columns in metrics:
            if sizes[-1] + len(columns) > SHARED_COLUMNS:
                sizes.append(0)
            sizes[-1] += len(columns)
        self.streams = [stream for size in sizes for stream in [ArmStream(size)] * size]

    def copy(self) -> "RowSums":
        """Streams are copied when they are added to, so they can be shared."""
        twin = copy.copy(self)
        twin.caps, twin.streams = self.caps[:], self.streams[:]
        return twin

    def add(self, rows: ArmRows, present: Flags, units: Integers | None = None) -> None:
        """`present` (outcomes, rows) says where each outcome has a value. Caps act in place.

        A metric starts only once its cap is known, or an early outlier would stay for good.
        """
        for column, cap in enumerate(self.caps):
            if cap.quantile is not None or cap.value < np.inf:
                values, where = rows.values[column], present[column]
                values[where], self.caps[column] = self._capped(cap, values[where])
        for columns in self.metrics:
            if any(self.caps[column].quantile for column in columns):
                present[columns] &= ~np.isnan(rows.values[columns]).any(axis=0)
                rows.values[columns] = np.nan_to_num(rows.values[columns])
        added: dict[tuple[int, bytes], ArmStream] = {}
        places, covariates = (
            places_in([one.now for one in self.streams]),
            rows.values[len(self.caps) :],
        )
        for column, (stream, where) in enumerate(zip(self.streams[:], present, strict=True)):
            key = id(stream), b"" if where.all() else where.tobytes()
            if key not in added:
                own, first, size = rows, column - places[column], stream.now.totals.outcomes
                if size < len(self.caps):
                    own = replace(
                        rows, values=np.vstack([rows.values[first : first + size], covariates])
                    )
                added[key] = stream.copy()
                added[key].add(own[where] if key[1] else own)
            self.streams[column] = added[key]

    def views(self) -> list[View]:
        snapshots = [stream.now for stream in self.streams]
        return list(map(View, snapshots, places_in(snapshots)))

    def saved(self) -> dict[str, Any]:
        streams, positions = distinct(self.streams)
        return {
            "kind": "rows",
            "caps": [cap.saved() for cap in self.caps],
            "streams": [stream.saved() for stream in streams],
            "stream_of": positions,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        streams = list(map(ArmStream.restored, saved["streams"]))
        self.caps = list(map(Cap.restored, saved["caps"]))
        self.streams = [streams[at] for at in saved["stream_of"]]
        if any(cap.due <= cap.rows for cap in self.caps):
            raise ValueError("a cap is past its renewal")

    def _capped(self, cap: Cap, values: Floats) -> tuple[Floats, Cap]:
        return cap.over_stream(values)


def places_in(snapshots: Sequence[Snapshot]) -> list[int]:
    """From each column's snapshot, its place among the neighbouring columns that it holds."""
    places: list[int] = []
    while len(places) < len(snapshots):
        places += range(max(snapshots[len(places)].totals.outcomes, 1))
    return places
