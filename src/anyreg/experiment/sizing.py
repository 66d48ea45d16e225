"""The search for the length or the effect that gives a planned experiment its power."""

import math
from collections.abc import Callable
from functools import cache, partial
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from anyreg.experiment.planned_looks import PlannedLooks, Timetable
from anyreg.experiment.power import Contest, normal_power
from anyreg.experiment.simulated_power import Simulation

# In standard deviations. A larger effect is in the wrong units.
LARGEST_EFFECT = 1e6
# An estimate is taken to be normal once each arm has this many times its kurtosis in rows.
NORMAL_FROM = 100
# How far a search may overshoot the power's normal score: well within each method's own error.
NORMAL_SLACK, SIMULATED_SLACK = 0.001, 0.02
# After so many secant steps a search halves its bracket, which noise cannot mislead.
SECANT_STEPS = 6

_Method = Callable[[float, PlannedLooks], tuple[float, float]]


class Sizes(NamedTuple):
    """The length or the effect is NaN if none has the power."""

    length: float
    effect: float
    power: float
    power_at_end: float


class Sizer:
    def __init__(self, contest: Contest, timetable: Timetable) -> None:
        self._contest, self._timetable = contest, timetable
        self._looks, self._simulation = cache(timetable.looks), Simulation(contest, timetable)

    def solve(
        self, monitoring: str, effect: float | None, length: float | None, power: float
    ) -> Sizes:
        """Find the effect or the length, if one is None. The normal answer starts the other."""
        contest, timetable, outcome = self._contest, self._timetable, self._contest.outcome
        # The searches start where the effect is four standard errors.
        four = 4 * outcome.sd * math.sqrt(outcome.unexplained * np.sum(1 / contest.shares))
        ratio = 0.0 if effect is None else four / contest.distance(effect)
        first = min(timetable.length_for(max(ratio * ratio, 1.0)), timetable.longest)
        first = first if length is None else length
        size = four / math.sqrt(max(timetable.rows(first), 1)) if effect is None else effect
        search = partial(self._search, monitoring, effect, length, power)
        found = search(partial(normal_power, contest), NORMAL_SLACK, size, first)
        if math.isnan(found.length):
            return found
        kurtosis = outcome.shapes(0.0 if math.isnan(found.effect) else found.effect)[1]
        if np.all(timetable.rows(found.length) * contest.shares >= NORMAL_FROM * kurtosis):
            return found
        size = size if math.isnan(found.effect) else found.effect
        return search(self._simulation.power, SIMULATED_SLACK, size, found.length)

    def _search(
        self,
        monitoring: str,
        effect: float | None,
        length: float | None,
        wanted: float,
        method: _Method,
        slack: float,
        size: float,
        span: float,
    ) -> Sizes:
        """From an effect of this `size` and a length of this `span`."""
        outcome = self._contest.outcome

        @cache
        def power(size: float, span: float) -> tuple[float, float]:
            looks = self._looks(monitoring, span)
            return method(size, looks) if len(looks.n) else (0.0, 0.0)

        if effect is None:
            limit = (1 - outcome.mean) * (1 - 1e-6) if outcome.rate else LARGEST_EFFECT * outcome.sd
            size = least(lambda size: power(size, span)[0], wanted, size, limit, slack, whole=False)
        elif length is None:
            limit = self._timetable.longest
            span = least(lambda span: power(size, span)[0], wanted, span, limit, slack, whole=True)
        powers = (math.nan, math.nan) if math.isnan(size + span) else power(size, span)
        return Sizes(span, size, *powers)


def least(
    power: Callable[[float], float],
    wanted: float,
    start: float,
    limit: float,
    slack: float,
    *,
    whole: bool,
) -> float:
    """About the least positive value that has the `wanted` power. NaN if `limit` has not.

    It takes secant steps on the power's normal score, which is nearly linear in the value's log.

    >>> least(lambda n: n / 100, 0.795, 3.0, 100.0, 1e-3, whole=True)
    80.0
    """
    low, high, value, before = 0.0, math.inf, start, None
    slope = 2.0 if whole else 4.0
    for step in count():
        value = min(float(np.clip(np.ceil(value), low + 1, high - 1)) if whole else value, limit)
        reached = power(value)
        excess = float(ndtri(np.clip(reached, 1e-6, 1 - 1e-6)) - ndtri(wanted))
        low, high = (low, value) if reached >= wanted else (value, high)
        if low == limit or (reached >= wanted and excess <= slack):
            break
        if high - low <= max(slack * low / 4, 1.0 if whole else 1e-9 * start):
            break
        if before is not None:
            slope = max((excess - before[1]) / math.log(value / before[0]), 0.5)
        before = value, excess
        value *= math.exp(np.clip((slack / 2 - excess) / slope, -1.4, 1.4))
        if step >= SECANT_STEPS or not low < value < high:
            value = 2 * low if high == math.inf else (low + high) / 2
    return high if high <= limit else math.nan
