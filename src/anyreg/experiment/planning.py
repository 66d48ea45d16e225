"""Before an experiment: the rows or days it needs, the effect it can detect, or its power."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anyreg.arguments import amount, count, is_number, one_of
from anyreg.arrays import Floats
from anyreg.errors import OptionError
from anyreg.experiment.ab_model import Experiment
from anyreg.experiment.analysis_plan import Margin, Split, names
from anyreg.experiment.collector import MOST_ARMS
from anyreg.experiment.control import first_regular_arm, recognised_control
from anyreg.experiment.deciding import Goal
from anyreg.experiment.outcome import Outcome
from anyreg.experiment.pilot import Pilot
from anyreg.experiment.planned_looks import HOURS, MOST_ROWS, PeriodLooks, RowLooks, Timetable
from anyreg.experiment.power import Contest, normal_power
from anyreg.experiment.sizing import LARGEST_EFFECT, Sizer, Sizes
from anyreg.experiment.windows import Span, Window
from anyreg.inference.monitoring import Looks, Monitoring
from anyreg.reading.durations import DAY_SECONDS
from anyreg.reading.periods import MOST_PERIODS
from anyreg.report.table import Table

# Keeps rounding error from adding a day to a whole number of them.
ROUNDING = 1e-9


def plan(
    *,
    effect: float | str | None = None,
    rows: int | None = None,
    days: float | None = None,
    power: float | None = None,
    per_day: float | None = None,
    looks: Looks | None = None,
    window: Span | None = None,
    margin: Margin | None = None,
    lower_is_better: bool = False,
    baseline: float | None = None,
    sd: float | None = None,
    pilot: object = None,
    metric: str | None = None,
    covariates: str | Iterable[str] | None = (),
    unit: str | None = None,
    time: str | None = None,
    alpha: float = 0.05,
    split: Split | None = None,
    control: object = None,
    arms: int | None = None,
    metrics: int = 1,
) -> Table:
    """Of the effect, the length and the power, find the one not given, for each way of monitoring.

    Parameters
    ----------
    effect
        The true difference from the control: a number, or a lift such as "5%". A fall is negative.
    rows, days
        The length: the total over all arms, which with `unit` counts units, or the days.
    power
        The wanted chance of the right decision, 0.8 by default.
    per_day
        The rows or new units of a day, over all arms. It adds the column `days`.
    looks
        "hour", "day" or "week", for an `Experiment` that looks only when such a period ends.
    window
        As for `Experiment`. A unit counts only once its window has closed.
    margin
        Plan to clear a guardrail: the harm to rule out, as a number or a lift such as "2%". The
        true `effect` is then 0 by default.
    lower_is_better
        Whether the harm that `margin` limits is a rise.
    baseline
        The control's rate of a yes/no metric or, with `sd`, its mean.
    sd
        The standard deviation of one row.
    pilot
        Earlier rows, as a file or a frame, in place of `baseline` and `sd`. Arms are ignored.
    metric, covariates, unit, time
        What to measure in the pilot, as for `Experiment`. `time` applies the `window` to it.
    alpha, split, control
        As for `Experiment`. The plan is for the smallest arm against the control.
    arms
        The number of equal arms, the control included. 2 by default.
    metrics
        How many metrics and guardrails share alpha, this one included.

    >>> table = plan(baseline=0.1, effect="10%")
    >>> [(row["monitoring"], round(row["rows"], -4)) for row in table]
    [('open-ended', 60000), ('horizon', 50000), ('stop_at', 30000)]
    >>> plan(baseline=0.1, effect="10%", per_day=5000, looks="day")["days"].tolist()
    [10, 7]
    """
    has_length = rows is not None or days is not None
    has_aim = effect is not None or margin is not None
    if not (has_length or has_aim):
        raise OptionError(
            "Give effect or margin to find the length, rows or days to find the effect, or both."
        )
    if has_length and has_aim and power is not None:
        raise OptionError(
            f"{'effect' if margin is None else 'margin'} and {'rows' if days is None else 'days'} "
            "settle the power: leave out one of the three."
        )
    power = 0.8 if power is None else power
    alpha = Monitoring(alpha=alpha, looks=looks).alpha
    if not (is_number(power) and alpha < power <= 0.9999):
        raise OptionError(f"power must be above alpha and at most 0.9999, not {power!r}.")
    pace = _Pace.of(per_day, looks, window, applied=time is not None)
    length, shares = pace.length(rows, days), _shares(split, control, arms)
    comparisons = count("metrics", metrics) * (len(shares) - 1)
    notes: list[str] = []
    if pilot is None:
        if (metric, unit, time) != (None,) * 3 or names("covariates", covariates):
            raise OptionError("metric, covariates, unit and time describe a pilot: give pilot too.")
        outcome = _declared(baseline, sd)
    elif baseline is None and sd is None:
        measured = Pilot(metric, covariates, unit, time, None if time is None else window)
        outcome, notes = measured.outcome(pilot)
    else:
        raise OptionError("A pilot gives its own baseline and sd: leave them out.")
    if has_aim and not amount(effect)[1]:
        outcome = replace(outcome, multiplied=False)

    goal = _goal(margin, lower_is_better, outcome)
    size = _effect(0 if effect is None else effect, outcome, goal) if has_aim else None
    surprise = float(goal.surprise(alpha / comparisons))
    contest = Contest(outcome, np.array([shares[0], shares[1:].min()]), goal, surprise)
    if size is not None and contest.distance(size) <= ROUNDING * abs(size):
        raise OptionError(f"An effect of {effect} is not within the margin, so it cannot clear it.")
    timetable = pace.timetable(alpha, contest)
    sizer = Sizer(contest, timetable)
    answers = [
        sizer.solve(monitoring, size, pace.last_look(length, monitoring), power)
        for monitoring in timetable.monitorings
    ]
    if any(math.isnan(answer.length) for answer in answers):
        aim = f"An effect of {size:g}" if margin is None else f"A margin of {margin}"
        raise OptionError(f"{aim} needs over {pace.spelt(timetable.longest)}.")
    columns = _columns(answers, timetable, pace, outcome, shares.min())
    notes = [pace.advice(answers[-1].length), *notes, *_remarks(contest, comparisons)]
    if looks and _loses_by_looking(contest, timetable, answers[0], alpha):
        notes.append("Over so many periods, an open-ended test has more power without looks.")
    if unit is not None or window is not None:
        notes.append(_on_units(window, time, from_pilot=pilot is not None))
    if np.isnan(columns["effect"]).any():
        notes.append("Where no effect is shown, the rows are too few to detect any rise.")
    needed = "Rows needed" if per_day is None else "Days needed"
    sought = "Smallest detectable rise" if size is None else "Power" if has_length else needed
    if margin is not None:
        sought += f" to rule out a {'rise' if lower_is_better else 'fall'} of {margin}"
    when = f"looking every {looks}" if looks else "on its default looks"
    return Table(
        columns,
        title=f"{sought} for {_noise(outcome)}, at alpha {alpha:g}",
        guarantee=(
            "Power is the chance that Experiment reaches the right decision at some look by that "
            f"row, {when}; power_at_end counts only the last look. Both are approximate."
        ),
        notes=notes,
        alpha=alpha,
    )


@dataclass(frozen=True)
class _Pace:
    """Links days and rows to a length, which counts rows or, with `looks`, periods.

    The first rows count after `wait` days.
    """

    per_day: float | None
    looks: Looks | None
    wait: float

    @classmethod
    def of(cls, per_day: Any, looks: Looks | None, window: Any, *, applied: bool) -> "_Pace":
        """A window that is `applied` to the pilot has a use without days."""
        if per_day is None and (looks or (window is not None and not applied)):
            raise OptionError(f"{'looks' if looks else 'window'} needs per_day, the rows of a day.")
        if not (per_day is None or (is_number(per_day) and 1e-3 <= per_day <= MOST_ROWS)):
            raise OptionError(f"per_day is the rows of a day, such as 5000, not {per_day!r}.")
        return cls(
            per_day, looks, 0.0 if window is None else Window.of(window).closes / DAY_SECONDS
        )

    @property
    def _periods_a_day(self) -> float:
        return 24 / HOURS[self.looks or "day"]

    def timetable(self, alpha: float, contest: Contest) -> Timetable:
        if not (self.looks and self.per_day):
            return RowLooks(alpha, contest.surprise)
        periods, kurtosis = self._periods_a_day, contest.outcome.shapes(0.0)[1, 0]
        return PeriodLooks(contest.surprise, self.per_day / periods, self.wait * periods, kurtosis)

    def length(self, rows: Any, days: Any) -> float | None:
        if days is not None:
            if rows is not None:
                raise OptionError("Give rows or days, not both: per_day turns one into the other.")
            if self.per_day is None:
                raise OptionError("days needs per_day, the rows of a day.")
            hourly = self.looks == "hour" and is_number(days) and days * 24 >= 1 - ROUNDING
            days = round(min(days, MOST_ROWS) * 24) / 24 if hourly else count("days", days)
            if days <= self.wait:
                raise OptionError(f"No window closes in {days:g} days, so no unit would count.")
            rows = max(round(self.per_day * (days - self.wait)), 1)
        elif rows is None:
            return None
        else:
            rows = count("rows", rows)
        if rows > MOST_ROWS:
            raise OptionError(f"rows must be at most {MOST_ROWS:,}.")
        if not self.looks:
            return int(rows)
        periods = (self._days_for(rows) if days is None else days) * self._periods_a_day
        if periods > MOST_PERIODS:
            raise OptionError(f"That is over {self.spelt(MOST_PERIODS)}.")
        return float(round(periods, 9) if self.looks == "week" else round(periods))

    def last_look(self, length: float | None, monitoring: str) -> float | None:
        """Only a planned end brings a look before its period is over."""
        return length if length is None or monitoring == "stop_at" else math.floor(length)

    def days(self, length: float) -> float:
        """Whole ones, unless the looks are hourly."""
        if self.looks == "hour":
            return length / 24
        return round(length / self._periods_a_day) if self.looks else self._days_for(length)

    def spelt(self, length: int) -> str:
        """Of the longest experiment."""
        if self.looks:
            return f"{length:,} {self.looks}s, the limit for looks. Check per_day"
        return f"{length:,} rows"

    def advice(self, length: float) -> str:
        """What to give `Experiment` for each way of monitoring, from the length with `stop_at`."""
        if not self.looks:
            return (
                "open-ended needs no option. Pass the rows as horizon to be narrowest there and "
                "still be free to go on, or as stop_at to end there."
            )
        end = f"{length:.0f}h" if self.looks == "hour" else f"{self.days(length)}d"
        return f"open-ended needs only looks={self.looks!r}. Add stop_at={end!r} to end there."

    def _days_for(self, rows: float) -> float:
        """Rounded up to a day, or with hourly looks to an hour."""
        days = self.wait + rows / (self.per_day or 1.0)
        if self.looks == "hour":
            return math.ceil(24 * days * (1 - ROUNDING)) / 24
        return math.ceil(days * (1 - ROUNDING))


def _columns(
    answers: list[Sizes], timetable: Timetable, pace: _Pace, outcome: Outcome, smallest: float
) -> dict[str, Any]:
    _, effects, powers, at_end = np.transpose(answers)
    rows = np.array([timetable.rows(answer.length) for answer in answers])
    days = np.array([pace.days(answer.length) for answer in answers])
    return {
        "monitoring": np.array(timetable.monitorings, object),
        **({} if pace.per_day is None else {"days": days}),
        "rows": rows,
        "smallest_arm": np.rint(rows * smallest).astype(np.int64),
        "effect": effects,
        "lift": outcome.lifts_of(effects),
        "power": powers,
        "power_at_end": at_end,
    }


def _loses_by_looking(contest: Contest, timetable: Timetable, found: Sizes, alpha: float) -> bool:
    """Whether the default looks have more open-ended power at the same rows."""
    if not found.power > 0:
        return False
    own = timetable.looks("open-ended", found.length)
    default = RowLooks(alpha, contest.surprise).looks("open-ended", own.n[-1])
    with_looks, without = (normal_power(contest, found.effect, one)[0] for one in (own, default))
    return without > with_looks + 0.01


def _noise(outcome: Outcome) -> str:
    if outcome.rate:
        return f"a rate of {outcome.mean:.4g}"
    where = "the control" if outcome.multiplied else "every arm"
    return f"a standard deviation of {outcome.sd:.4g} in {where}"


def _remarks(contest: Contest, comparisons: int) -> list[str]:
    notes, goal = [], contest.goal
    if goal.guardrail:
        direction = "lower_is_better" if goal.lower_is_better else "higher_is_better"
        notes.append(
            f"Give Experiment this metric in guardrails and in {direction}, and its margin."
            + " If it has other metrics, count them all in metrics." * (comparisons == 1)
        )
    elif contest.outcome.multiplied:
        notes.append("A lift multiplies the pilot's values, and so their spread. A number shifts.")
    if comparisons > 1:
        notes.append(
            f"{comparisons} comparisons share alpha. The power is that of one of them: the "
            "smallest arm against the control."
        )
    return notes


def _on_units(window: Span | None, time: str | None, *, from_pilot: bool) -> str:
    note = "rows, smallest_arm and per_day count units here."
    if window is None:
        return f"{note} Each is taken to have as much data as one in the pilot."
    note += " rows has only those whose window has closed."
    if from_pilot and time is None:
        note += " The pilot is taken to hold one window of each: give time to cut it to that."
    return note


def _shares(split: Split | None, control: object, arms: int | None) -> Floats:
    """Each arm's share, the control's first."""
    if arms is not None and not 2 <= (arms := count("arms", arms)) <= MOST_ARMS:
        raise OptionError(f"arms counts the control too: give 2 to {MOST_ARMS}, not {arms}.")
    split = [1] * (arms or 2) if split is None else split
    protocol = Experiment("arm", "metric", control, split=split).protocol
    shares: Any = protocol.split
    if arms and arms != len(shares):
        raise OptionError(f"arms is {arms}, but split has {len(shares)} shares.")
    if isinstance(shares, dict):
        first = protocol.control or recognised_control(shares) or first_regular_arm(shares)
        one_of("control", first, shares)
        shares = [shares[arm] for arm in dict.fromkeys([first, *shares])]
    elif control is not None:
        raise OptionError("control names an arm of split. In a plain list, put its share first.")
    return np.array(shares)


def _declared(baseline: float | None, sd: float | None) -> Outcome:
    if baseline is not None and not is_number(baseline):
        raise OptionError(f"baseline must be a number, such as 0.05, not {baseline!r}.")
    if sd is not None:
        if not (is_number(sd) and sd > 0):
            raise OptionError(f"sd must be a positive number, not {sd!r}.")
        return Outcome(math.nan if baseline is None else baseline, sd)
    if baseline is None:
        raise OptionError("Say how noisy the metric is: give a baseline rate, an sd or a pilot.")
    if not 1e-12 <= baseline < 1:
        raise OptionError(
            f"baseline is a rate between 0 and 1, not {baseline!r}. For a mean, give sd too."
        )
    return Outcome(baseline, math.sqrt(baseline * (1 - baseline)), rate=True)


def _goal(margin: Margin | None, lower_is_better: Any, outcome: Outcome) -> Goal:
    """A guardrail whose direction is declared, if there is a margin."""
    if not isinstance(lower_is_better, bool | np.bool_):
        raise OptionError(f"In a plan, lower_is_better is True or False, not {lower_is_better!r}.")
    if margin is None:
        if lower_is_better:
            raise OptionError("lower_is_better goes with margin. Write a fall as effect='-5%'.")
        return Goal()
    goal = Experiment("arm", [], guardrails="y", margin={"y": margin}).protocol.goals["y"]
    goal = replace(goal, lower_is_better=bool(lower_is_better), declared=True)
    harm = (goal.margin or 0.0) * (1 if lower_is_better else -1)
    harm = _lifted(harm, f"A margin of {margin}", outcome) if goal.relative else harm
    if outcome.rate and not 0 < outcome.mean + harm < 1:
        raise OptionError(
            f"A rate of {outcome.mean:g} cannot {'rise' if lower_is_better else 'fall'} by "
            f"{margin}. Write a lift as '2%', and give lower_is_better only if a rise is the harm."
        )
    if (size := abs(harm)) > LARGEST_EFFECT * outcome.sd:
        raise OptionError(f"A margin of {size:g} dwarfs an sd of {outcome.sd:g}. Check the units.")
    return replace(goal, margin=size, relative=False) if outcome.log_scale else goal


def _effect(effect: Any, outcome: Outcome, goal: Goal) -> float:
    """The effect in the metric's own units."""
    size, relative = amount(effect)
    if not (is_number(size) and (size or goal.guardrail)):
        kind = "a number" if goal.guardrail else "a number other than 0"
        raise OptionError(f"effect is {kind} or a lift like '5%', not {effect!r}.")
    if relative:
        if outcome.multiplied and size <= -100:
            raise OptionError(f"A lift of {effect} leaves nothing of the pilot's values.")
        size = _lifted(size / 100, f"A lift of {effect}", outcome)
    if outcome.rate and not 0 < outcome.mean + size < 1:
        raise OptionError(
            f"An effect of {size:g} takes the rate from {outcome.mean:g} to "
            f"{outcome.mean + size:g}, which is not between 0 and 1. Write a lift as '5%'."
        )
    if abs(size) > LARGEST_EFFECT * outcome.sd:
        raise OptionError(f"An effect of {size:g} dwarfs an sd of {outcome.sd:g}. Check the units.")
    return float(size)


def _lifted(lift: float, subject: str, outcome: Outcome) -> float:
    if outcome.log_scale and lift <= -1:
        raise OptionError(f"{subject} leaves nothing of a geometric mean.")
    if not (outcome.log_scale or abs(outcome.mean) > 0):
        raise OptionError(f"{subject} needs a baseline mean other than 0.")
    return outcome.effect_of(lift)
