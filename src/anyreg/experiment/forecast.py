"""How an arm's comparisons may go on, from their uncertainty and the recent traffic.

True effects are drawn around the estimates, and later members add independent noise. It is a guide
for the calendar, and no guarantee rests on it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Flags, Floats
from anyreg.experiment.analysis import Analysis
from anyreg.experiment.comparisons import ORDINARY_SQUARE, Comparison
from anyreg.experiment.deciding import from_ends
from anyreg.experiment.units import as_numbers
from anyreg.reading.durations import DAY, DAY_SECONDS

HORIZON = 365
# Every day at first, and then ever fewer.
DAYS = np.unique(np.geomspace(1, HORIZON, 70).round())
# Enough for the tenth and the ninetieth percentile. They are seeded, so a result repeats.
DRAWS = 600
# Traffic is that of the last so many days, which evens out the weekdays.
RECENT = 7


class Days(NamedTuple):
    """The median, and an 80% range. Beyond `HORIZON` they are infinite."""

    likely: float
    fewest: float
    most: float


@dataclass(frozen=True)
class Futures:
    """`decisions` (comparisons, draws, days), and the days until a planned end."""

    decisions: NDArray[Any]
    last_day: float

    def days_until(self, ended: Flags) -> Days:
        days = np.where(ended.any(axis=1), DAYS[ended.argmax(axis=1)], np.inf)
        found = np.quantile(np.minimum(days, self.last_day), [0.5, 0.1, 0.9], method="nearest")
        return Days(*found.tolist())


def futures(analysis: Analysis, comparisons: Sequence[Comparison]) -> Futures | None:
    """None if there is no calendar, or too little to go by."""
    if (days := _days(analysis)) is None or days[-1] <= 0:
        return None
    members = analysis.history(comparisons[0].metric).members
    since = max(days[-1] - RECENT, 0.0)
    daily = (members[-1] - np.interp(since, [0.0, *days], [0, *members])) / (days[-1] - since)
    if daily <= 0:
        return None
    growth, last_day, narrowing = 1 + DAYS * daily / members[-1], np.inf, np.ones(len(DAYS))
    if analysis.plan.monitoring.stop_at and (progress := analysis.progress) is not None:
        by_rows = analysis.plan.monitoring.last_row
        elapsed = members[-1] / daily if by_rows else days[-1] + _before_first(analysis)
        last_day = np.ceil(elapsed * (1 / progress[-1] - 1) - 0.01)
        narrowing = np.sqrt(elapsed / (elapsed + np.minimum(DAYS, last_day)))
    rng, found = np.random.default_rng(0), []
    for one in comparisons:
        goal, effects = analysis.plan.goals[one.metric], one.readings[0].effects
        surprise = goal.surprise(analysis.plan.monitoring.alpha / analysis.sharing())
        half = np.ptp([end[-1] for end in one.ends(surprise)]) / 2
        if not np.isfinite(half):
            return None
        # Seen from now, the estimate wanders until all of its variance has been spent.
        steps = rng.standard_normal((DRAWS, len(DAYS))) * np.sqrt(-np.diff(1 / growth, prepend=1))
        estimate = one.estimate[-1] + np.sqrt(
            effects.var_effect[-1] if effects.usable[-1] else half**2 / ORDINARY_SQUARE
        ) * np.cumsum(steps, axis=1)
        reach = half * narrowing / np.sqrt(growth)
        ends, scale = (estimate - reach, estimate + reach), 1.0
        if goal.relative and one.readings[0].log_scale is None:
            scale = abs(effects.baseline[-1]) or np.nan
        found.append(from_ends(goal, ends, (ends[0] / scale, ends[1] / scale)))
    return Futures(np.array(found), last_day)


def _days(analysis: Analysis) -> Floats | None:
    """At each look, the days since members began to count."""
    times, looks = analysis.record.times, analysis.plan.monitoring.looks
    if times is None or not analysis.record.rows[-1] or not (looks or times.dtype.kind == "M"):
        return None
    dated = times.dtype.kind == "M"
    days = as_numbers(times) / (DAY if dated else 24 if looks == "hour" else 1)
    first = {"hour": 1 / 24, "day": 1, "week": 7}.get(
        looks or "", bool(analysis.reader.intake.whole_days)
    )
    return np.asarray(days - days[0] + first)


def _before_first(analysis: Analysis) -> float:
    return (
        max((window.closes for window in analysis.plan.windows.values()), default=0) / DAY_SECONDS
    )
