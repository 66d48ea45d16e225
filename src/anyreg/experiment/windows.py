"""The stretch of time after a unit's first exposure in which its rows count."""

import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from anyreg.arguments import is_number, one_of
from anyreg.errors import OptionError
from anyreg.reading.durations import DAY_SECONDS, HOUR_SECONDS

Duration = str | timedelta
Span = Duration | tuple[Duration, Duration]
_SECONDS = {"d": DAY_SECONDS, "h": HOUR_SECONDS, "min": 60, "s": 1, "w": 7 * DAY_SECONDS}
_DURATION = (
    r"(\d+\.?\d*) ?(d(?:ays?)?|h(?:ours?|rs?)?|min(?:utes?|s)?|s(?:ec(?:ond)?s?)?|w(?:eeks?)?)"
)
# A century, so that no time overflows.
LONGEST = 36_500 * _SECONDS["d"]


class Window(NamedTuple):
    """In seconds. A row counts from `opens` on, and no longer at `closes`."""

    opens: int
    closes: int

    @classmethod
    def of(cls, given: Any) -> "Window":
        """
        >>> [str(Window.of(one)) for one in ("1 week", "7-14d", ("1h", timedelta(hours=36)))]
        ['7d', '7d-14d', '1h-36h']
        """
        parts = list(given) if isinstance(given, tuple | list) else [given]
        if isinstance(given, str):
            text = re.sub(r"^([\d.]+) ?(?=-.*?([a-z]+)$)", r"\1\2", given.strip().lower())
            parts = re.split(r" ?(?:-|–|\bto\b) ?", text)
        ends = [0.0] * (len(parts) == 1) + [_seconds(part) for part in parts]
        if len(ends) != 2 or not 0 <= ends[0] <= ends[1] - 1 < LONGEST:
            raise OptionError(
                "A window is a duration such as '7d', '36h' or '30min', or two of them such as "
                f"'7d-14d' for one that opens later, not {str(given)[:40]!r}."
            )
        return cls(round(ends[0]), round(ends[1]))

    def __str__(self) -> str:
        return "-".join(_spelt(end) for end in self if end)


def spelt_windows(given: Any, metrics: Sequence[str]) -> str | dict[str, str] | None:
    """The option `window`, checked and in one spelling."""
    if not isinstance(given, Mapping):
        return None if given is None else str(Window.of(given))
    for name in given:
        one_of("metric", name, metrics)
    if lacking := [name for name in metrics if name not in given]:
        raise OptionError(f"window names some of the metrics. Give {lacking[0]!r} one too.")
    found = {name: str(Window.of(given[name])) for name in metrics}
    return found if len(set(found.values())) > 1 else next(iter(found.values()), None)


def _seconds(duration: Any) -> float:
    """-1 for what is no duration."""
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    if duration == "0" or (is_number(duration) and duration == 0):
        return 0.0
    found = re.fullmatch(_DURATION, str(duration).strip().lower())
    return float(found[1]) * _SECONDS["min" if found[2][0] == "m" else found[2][0]] if found else -1


def _spelt(seconds: int) -> str:
    name = next(name for name, size in _SECONDS.items() if seconds % size == 0)
    return f"{seconds // _SECONDS[name]}{name}"
