"""The hours, days or weeks at whose ends the data are looked at, by the time column's own clock."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Floats, Integers
from anyreg.errors import DataError, OptionError
from anyreg.inference.monitoring import Monitoring
from anyreg.reading.durations import HOUR
from anyreg.reading.zones import Zone

# Numbers that span more periods than this are seconds, and not the days or hours that they must be.
MOST_PERIODS = 20_000
# A larger number is a date such as 20270201, or seconds since 1970.
LARGEST_TICK = 10**7


@dataclass(frozen=True)
class Periods:
    """Times count in *ticks*: hours if the periods are, and otherwise days. A number is a tick.

    Weeks run from the `first` row's tick, so that the first is a whole one.
    """

    length: str
    end: str | None = None  # as `Monitoring.last_time`
    first: int | None = None

    @classmethod
    def of(cls, monitoring: Monitoring, time: str | None) -> "Periods | None":
        if monitoring.looks is None:
            return None
        if time is None:
            raise OptionError("looks needs time, the column that says when each row came.")
        periods = cls(monitoring.looks, monitoring.last_time)
        if (end := periods.end) and end.endswith("h") and int(end[:-1]) % periods._tick_hours:
            raise OptionError(f"With looks={periods.length!r}, stop_at is a whole number of days.")
        return periods

    @property
    def _tick_hours(self) -> int:
        return 1 if self.length == "hour" else 24

    @property
    def _ticks_each(self) -> int:
        return 7 if self.length == "week" else 1

    @property
    def _ticks_name(self) -> str:
        return "hours" if self.length == "hour" else "days"

    @property
    def last(self) -> int | None:
        """The planned last tick. A date is included."""
        if self.end is None or self.first is None:
            return None
        if self.end.endswith("h"):
            return self.first + int(self.end[:-1]) // self._tick_hours - 1
        return (int(np.datetime64(self.end, "D").view(np.int64)) + 1) * 24 // self._tick_hours - 1

    def ticks(self, times: NDArray[Any], zone: Zone) -> Integers:
        if times.dtype.kind == "M":
            return zone.wall_clock(times) // (self._tick_hours * HOUR)
        return np.asarray(np.floor(times), np.int64)

    def reaching(self, column: str, times: NDArray[Any], zone: Zone) -> "Periods":
        """These periods, once they have had rows that are in time order."""
        if times.dtype.kind != "M" and (largest := np.abs(times[[0, -1]]).max()) > LARGEST_TICK:
            raise DataError(
                f"With looks, numbers in {column!r} count {self._ticks_name}, which {largest:.0f} "
                "cannot. Write the times as dates, such as 2027-02-01."
            )
        start, end = self.ticks(times[[0, -1]], zone).tolist()
        periods = self if self.first is not None else replace(self, first=start)
        if times.dtype.kind != "M" and self.end and not self.end.endswith("h"):
            raise DataError(f"stop_at is a date, but {column!r} holds numbers. Give a duration.")
        if (last := periods.last) is not None and self.first is None and last < start:
            raise DataError(f"stop_at is {self.end}, which is before the first row.")
        if periods.numbers(np.array([end]))[0] >= MOST_PERIODS:
            raise DataError(
                f"{column!r} spans over {MOST_PERIODS:,} {self.length}s, the limit for looks. "
                f"Mend any stray time, and give it as dates or as numbers of {self._ticks_name}."
            )
        return periods

    def numbers(self, ticks: Integers) -> Integers:
        """The periods that hold these ticks, from 0."""
        return (ticks - (self.first or 0)) // self._ticks_each

    def closing(self, ticks: Integers) -> Integers:
        """The last tick of each one's period."""
        ends = (self.first or 0) + (self.numbers(ticks) + 1) * self._ticks_each - 1
        return ends if self.last is None else np.minimum(ends, self.last)

    def has_ended(self, time: Any, latest: Any, zone: Zone) -> bool:
        """Whether the period of `time` is over, by the `latest` row that has come or by the
        clock."""
        times = np.array([time, latest])
        if times.dtype.kind == "M":
            times[1] = max(latest, np.datetime64(now().replace(tzinfo=None)))
        own, reached = self.ticks(times, zone)
        return bool(reached > self.closing(np.array([own]))[0])

    def progress(self, ticks: Integers) -> Floats:
        """The share of the planned time that has passed when each one's period ends."""
        first = self.first or 0
        return (self.closing(ticks) + 1 - first) / ((self.last or 0) + 1 - first)


def now() -> datetime:
    return datetime.now(UTC)
