"""The options, shared by every product, that say when the data are looked at."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Literal

from anyreg.arguments import count, is_number, one_of
from anyreg.errors import OptionError
from anyreg.inference.boundary import Boundary, FlatBoundary, MixtureBoundary

Looks = Literal["hour", "day", "week"]
StopAt = int | str | date | timedelta
_HOURS = {"h": 1, "d": 24, "w": 168}


@dataclass(frozen=True, kw_only=True)
class Monitoring:
    """The level, and the plan of looks."""

    alpha: float = 0.05
    horizon: int | None = None
    stop_at: StopAt | None = None
    every: int | None = None
    looks: Looks | None = None

    def __post_init__(self) -> None:
        if not (is_number(self.alpha) and 0 < self.alpha < 1):
            raise OptionError(f"alpha must be between 0 and 1, such as 0.05, not {self.alpha!r}.")
        object.__setattr__(self, "alpha", float(self.alpha))
        for name in ("horizon", "every"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, count(name, getattr(self, name)))
        object.__setattr__(
            self, "stop_at", None if self.stop_at is None else _checked_end(self.stop_at)
        )
        if self.looks is not None:
            one_of("looks", self.looks, ("hour", "day", "week"))
            if self.horizon or self.every:
                raise OptionError("looks says when the looks are: leave out horizon and every.")
            if re.fullmatch(r"\d\d?|20\d\d(0[1-9]|1[0-2])[0-3]\d", str(self.stop_at)):
                raise OptionError(
                    f"stop_at={self.stop_at} would count rows. Write a duration such as '14d', or "
                    "a date such as '2027-02-01'."
                )
        elif self.last_time:
            raise OptionError(f"stop_at={self.stop_at!r} needs looks, such as looks='day'.")
        if self.horizon and self.stop_at:
            raise OptionError("Give horizon or stop_at, not both: stop_at is narrowest at its row.")

    @property
    def last_row(self) -> int | None:
        return self.stop_at if isinstance(self.stop_at, int) else None

    @property
    def last_time(self) -> str | None:
        """An ISO date, or a number of hours such as "672h"."""
        return self.stop_at if isinstance(self.stop_at, str) else None

    @property
    def when(self) -> str:
        """The looks that a guarantee covers."""
        end = (
            f" up to row {self.last_row:,}"
            if self.last_row
            else " up to the planned end" * bool(self.stop_at)
        )
        return (f"at the end of every {self.looks}" if self.looks else "at every look") + end

    def boundary(self, cost: float = 0.0) -> Boundary:
        """That of a test which starts now, at a level below alpha by the factor exp(`cost`)."""
        if self.last_row:
            return FlatBoundary(self.last_row)
        if self.horizon:
            return MixtureBoundary.narrowest_at(self.horizon, cost - math.log(self.alpha))
        return MixtureBoundary.open_ended()


def _checked_end(given: Any) -> int | str:
    """
    >>> _checked_end("4 weeks"), _checked_end("2027-02-01"), _checked_end("3e4")
    ('672h', '2027-02-01', 30000)
    """
    if isinstance(given, timedelta):
        return f"{count('The hours of stop_at', given / timedelta(hours=1))}h"
    if is_number(given):
        return count("stop_at", given)
    text = str(given).strip().lower()
    if found := re.fullmatch(r"0*([1-9]\d{0,5}) ?(h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?)", text):
        return f"{int(found[1]) * _HOURS[found[2][0]]}h"
    with suppress(ValueError):
        if day := re.fullmatch(r"(\d{4}-\d\d-\d\d)([ t]00:00:00)?", text):
            return date.fromisoformat(day[1]).isoformat()
        given = float(text)
    if is_number(given):
        return count("stop_at", given)
    raise OptionError(
        "stop_at is a whole number of rows, a date such as '2027-02-01' or a duration such as "
        f"'28d', not {str(given)[:40]!r}."
    )
