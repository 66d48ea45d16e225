"""What an experiment keeps: sums of its rows, or a table of its units."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anyreg.arrays import Flags, Floats, Integers, grown
from anyreg.experiment.caps import Cap
from anyreg.experiment.stream import ArmRows, ArmStream, Snapshot
from anyreg.state.saveable import distinct


@dataclass(frozen=True)
class View:
    """One outcome column's rows at one look.

    Only units keep a `stream` of that look alone, and a snapshot of their `rows`' arms.
    """

    snapshot: Snapshot
    stream: ArmStream | None = None
    rows: Snapshot | None = None


class RowSums:
    """Each row is a unit. Outcomes share a stream for as long as they miss the same rows."""

    def __init__(self, caps: Sequence[Cap], metrics: Sequence[list[int]] = ()) -> None:
        self.caps, self.metrics = list(caps), metrics
        self.streams = [ArmStream(len(caps))] * len(caps)
        self.arm_counts = np.zeros(0, np.int64)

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
        counts = np.bincount(rows.arm, minlength=len(self.arm_counts))
        self.arm_counts = counts + grown(self.arm_counts, counts.shape)
        added: dict[tuple[int, bytes], ArmStream] = {}
        for column, (stream, where) in enumerate(zip(self.streams[:], present, strict=True)):
            key = id(stream), b"" if where.all() else where.tobytes()
            if key not in added:
                added[key] = stream.copy()
                added[key].add(rows[where] if key[1] else rows)
            self.streams[column] = added[key]

    def views(self) -> list[View]:
        return [View(stream.now) for stream in self.streams]

    def saved(self) -> dict[str, Any]:
        streams, positions = distinct(self.streams)
        return {
            "kind": "rows",
            "caps": [cap.saved() for cap in self.caps],
            "streams": [stream.saved() for stream in streams],
            "stream_of": positions,
            "arm_counts": self.arm_counts,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        streams = list(map(ArmStream.restored, saved["streams"]))
        self.caps, self.arm_counts = list(map(Cap.restored, saved["caps"])), saved["arm_counts"]
        self.streams = [streams[at] for at in saved["stream_of"]]

    def _capped(self, cap: Cap, values: Floats) -> tuple[Floats, Cap]:
        return cap.over_stream(values)


class _UnitSums(RowSums):
    def _capped(self, cap: Cap, values: Floats) -> tuple[Floats, Cap]:
        return cap.over_all(values)


class UnitTable:
    """One row for each unit, in order of first appearance.

    A unit keeps the arm, propensity and covariates of its first row. `combine` says for each
    outcome whether its rows give their "sum", "mean" or "max".
    """

    def __init__(self, caps: Sequence[Cap], combine: Sequence[str]) -> None:
        self.caps, self.combine = list(caps), combine
        self.streams = [ArmStream(0)]  # the rows' arms alone
        self.count = 0
        self._firsts: tuple[ArmRows, ...] = ()
        self._arm, self._crossed = np.zeros(0, np.int64), np.zeros(0, dtype=bool)
        self._totals = np.zeros((2, len(caps), 0))  # the combined values, and how many there were

    def copy(self) -> "UnitTable":
        twin = copy.copy(self)
        twin._arm, twin._crossed, twin._totals = (
            self._arm.copy(),
            self._crossed.copy(),
            self._totals.copy(),
        )
        return twin

    @property
    def arm_counts(self) -> Integers:
        return np.bincount(self._arm[: self.count])

    @property
    def crossed(self) -> int:
        """How many units have been seen in more than one arm."""
        return int(self._crossed.sum())

    def add(self, rows: ArmRows, present: Flags, units: Integers | None = None) -> None:
        """`units` numbers them from 0 in order of first appearance."""
        units = np.arange(self.count, self.count + len(rows)) if units is None else units
        highest = np.maximum.accumulate(np.append(self.count - 1, units))
        new, count = np.flatnonzero(np.diff(highest)), int(highest[-1]) + 1
        if count > len(self._arm):
            size = count + count // 2
            self._arm, self._crossed = grown(self._arm, (size,)), grown(self._crossed, (size,))
            self._totals = grown(self._totals, (2, len(self.caps), size))
        if len(new):
            self._arm[self.count : count] = rows.arm[new]
            firsts = replace(rows, values=rows.values[len(self.caps) :])[new]
            self._firsts = (*(self._firsts if len(self._firsts) < 64 else [self._joined()]), firsts)
        self.streams = [self.streams[0].copy()]
        self.streams[0].add(replace(rows, values=rows.values[:0]))
        self._crossed[units[self._arm[units] != rows.arm]] = True
        for column, combine in enumerate(self.combine):
            (totals, counts), where = self._totals[:, column], present[column]
            members, values = units[where], rows.values[column, where]
            if combine == "max":
                totals[members[counts[members] == 0]] = -np.inf
            (np.maximum if combine == "max" else np.add).at(totals, members, values)
            np.add.at(counts, members, 1.0)
        self.count = count

    def views(self) -> list[View]:
        sums = _UnitSums(self.caps)
        if self.count:
            self._firsts = (firsts := self._joined(),)
            totals, counts = self._totals[..., : self.count]
            averaged = np.array([combine == "mean" for combine in self.combine])[:, None]
            values = totals / np.where(averaged, np.maximum(counts, 1), 1.0)
            sums.add(replace(firsts, values=np.vstack([values, firsts.values])), counts > 0)
        self.caps = sums.caps
        return [View(stream.now, stream, self.streams[0].now) for stream in sums.streams]

    def saved(self) -> dict[str, Any]:
        firsts, (totals, counts) = self._joined(), self._totals[..., : self.count]
        return {
            "kind": "units",
            "caps": [cap.saved() for cap in self.caps],
            "row_arms": self.streams[0].saved(),
            "arms": firsts.arm,
            "crossed": self._crossed[: self.count],
            "totals": totals,
            "value_counts": counts,
            "covariates": firsts.values,
            "weights": firsts.weights,
            "moments": firsts.moment,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.caps = list(map(Cap.restored, saved["caps"]))
        self.streams, self.count = [ArmStream.restored(saved["row_arms"])], len(saved["arms"])
        self._firsts = (
            ArmRows(saved["arms"], saved["covariates"], saved["weights"], saved["moments"]),
        )
        self._arm, self._crossed = saved["arms"].copy(), saved["crossed"]
        self._totals = np.array([saved["totals"], saved["value_counts"]])

    def _joined(self) -> ArmRows:
        width = len(self._firsts[-1].values)
        parts = [
            replace(part, values=grown(part.values, (width, len(part)))) for part in self._firsts
        ]
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return ArmRows(*(None if c[0] is None else np.concatenate(c, axis=-1) for c in columns))  # type: ignore[arg-type]
