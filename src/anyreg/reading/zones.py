"""The zone that a time column came in. Times are held in UTC, and the zone only shows them."""

import re
from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from numpy.typing import NDArray

from anyreg.reading.column_types import distinct_cells
from anyreg.reading.durations import DAY, DAY_SECONDS

_OFFSET = r"[T ]\d\d[\d:.,]* ?(?P<offset>[-+]\d\d(?::?\d\d)?)\s*$"
# No one place changes its clocks twice in a week. In microseconds.
_WEEK = 7 * DAY
_QUARTER_HOUR = 900 * 10**6  # clocks change only at a multiple of it


class Stamps(NamedTuple):
    """What some cells say of their zone: its name, or else each one's seconds ahead of UTC."""

    name: str | None = None
    offsets: Any = 0


@dataclass(frozen=True)
class Zone:
    """A named zone, or else `changes`: from each instant on, an offset in seconds.

    Text has only offsets, which change with summer time. If they come from many places at once,
    the zone is named UTC.
    """

    name: str | None = None
    changes: tuple[tuple[int, int], ...] = ()

    @classmethod
    def of(cls, times: NDArray[Any], offsets: NDArray[Any]) -> "Zone":
        """From rows in time order."""
        firsts = np.flatnonzero(np.append(True, offsets[1:] != offsets[:-1]))
        starts = times[firsts].view(np.int64)
        return cls(None, tuple(zip(starts.tolist(), offsets[firsts].tolist(), strict=True)))

    def __add__(self, later: "Zone") -> "Zone":
        if name := self.name or later.name:
            return Zone(name)
        runs = groupby((*self.changes, *later.changes), itemgetter(1))
        changes = tuple(next(run) for _, run in runs)
        mixed = any(after[0] - before[0] < _WEEK for before, after in pairwise(changes[1:]))
        return Zone("UTC") if mixed else Zone(None, changes)

    @property
    def is_given(self) -> bool:
        """Whether it is any but UTC, which times with no zone are taken for."""
        return bool(self.name or any(offset for _, offset in self.changes))

    def local(self, times: NDArray[Any]) -> NDArray[Any]:
        """Datetimes that know their zone, or the times as they are if it was UTC or none."""
        if times.dtype.kind != "M" or not self.is_given:
            return times
        instants, places = np.unique(times.astype("datetime64[us]"), return_inverse=True)
        shown = [
            time.replace(tzinfo=UTC).astimezone(self._at(instant))
            for time, instant in zip(instants.tolist(), instants.view(np.int64), strict=True)
        ]
        return np.array(shown, object)[places].reshape(times.shape)

    def wall_clock(self, times: NDArray[Any]) -> NDArray[np.int64]:
        """What a clock in this zone shows, in microseconds since 1970."""
        instants = times.astype("datetime64[us]").view(np.int64)
        if not self.is_given:
            return instants
        quarters, places = np.unique(instants // _QUARTER_HOUR, return_inverse=True)
        shown = self.local((quarters * _QUARTER_HOUR + _QUARTER_HOUR - 1).view("datetime64[us]"))
        offsets = np.array([time.utcoffset() for time in shown], "timedelta64[us]")
        wall: NDArray[np.int64] = instants + offsets.view(np.int64)[places]
        return wall

    def _at(self, instant: int) -> tzinfo:
        if self.name:
            with suppress(ZoneInfoNotFoundError, ValueError, OSError):
                return ZoneInfo(self.name)
            return UTC  # this machine does not know the zone, and the instant is still right
        at = max(bisect_right(self.changes, instant, key=itemgetter(0)) - 1, 0)
        return timezone(timedelta(seconds=self.changes[at][1]))

    def saved(self) -> dict[str, Any]:
        return {"name": self.name, "changes": np.array(self.changes, np.int64).reshape(-1, 2)}

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Zone":
        if (np.abs(saved["changes"][:, 1]) >= DAY_SECONDS).any():
            raise ValueError("a time zone is a day or more from UTC")
        return cls(saved["name"], tuple(map(tuple, saved["changes"].tolist())))


def read_stamps(values: Any) -> Stamps:
    """Of raw cells that have been read as dates."""
    if isinstance(values, np.ndarray):
        return Stamps()
    kind = getattr(values, "type", None)
    if str(kind) in ("string", "large_string"):
        return Stamps(None, _text_offsets(values))
    if str(kind).startswith(("timestamp", "date")):
        name = getattr(kind, "tz", None) or "UTC"
        if name[0] in "+-":
            return Stamps(None, _seconds(name))
        return Stamps(None if name == "UTC" else name)
    codes, cells = distinct_cells(values)
    names = {getattr(getattr(cell, "tzinfo", None), "key", "UTC") for cell in cells} - {"UTC"}
    if len(names) == 1:
        return Stamps(names.pop())
    return Stamps(None, np.array(list(map(_cell_offset, cells)), np.int32)[codes])


def states_zone(values: Any) -> bool:
    """Whether the first of some cells that have been read as dates has a zone, UTC included."""
    if isinstance(values, np.ndarray):
        return False
    if hasattr(values, "drop_null"):
        values = values.drop_null()[:1].to_pylist()
    cell = next(
        (one for one in values if isinstance(one, str | datetime) and one == one != ""), None
    )
    if isinstance(cell, str):
        return bool(re.search(_OFFSET, cell) or cell.rstrip().endswith(("Z", "UTC", "GMT")))
    return getattr(cell, "tzinfo", None) is not None


def _text_offsets(values: Any) -> Any:
    """Searching each cell is slow, so first see whether one offset, or none, serves them all."""
    import pyarrow.compute as pc

    if found := re.search(_OFFSET, values[0].as_py() or ""):
        if pc.all(pc.ends_with(values, found["offset"])).as_py():
            return _seconds(found["offset"])
    elif not _has_offsets(values):
        return 0
    codes, texts = distinct_cells(pc.struct_field(pc.extract_regex(values, _OFFSET), "offset"))
    return np.array([_seconds(text) if text else 0 for text in texts], np.int32)[codes]


def _has_offsets(values: Any) -> bool:
    import pyarrow.compute as pc

    shortest, longest = pc.min_max(pc.binary_length(values)).as_py().values()
    if shortest == longest and values[0].is_valid:
        return False  # all are written like the first, which has none
    signs = pc.or_(pc.match_substring(values, "+"), pc.greater(pc.count_substring(values, "-"), 2))
    return bool(pc.any(signs).as_py())


def _cell_offset(cell: Any) -> int:
    if isinstance(cell, str):
        return _seconds(found["offset"]) if (found := re.search(_OFFSET, cell)) else 0
    offset = cell.utcoffset() if isinstance(cell, datetime) and cell.tzinfo else None
    return int(offset.total_seconds()) if offset else 0


def _seconds(offset: str) -> int:
    """
    >>> _seconds("-03:30"), _seconds("+0100"), _seconds("+01")
    (-12600, 3600, 3600)
    """
    minutes = 60 * int(offset[1:3]) + int(offset[3:].lstrip(":") or 0)
    return 60 * (-minutes if offset[0] == "-" else minutes)
