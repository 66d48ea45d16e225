"""Before an experiment: the rows it needs, the effect it can detect, or its power."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from anyreg.arguments import amount, count, is_number, one_of
from anyreg.arrays import Floats
from anyreg.errors import DataError, OptionError
from anyreg.experiment import health
from anyreg.experiment import power as engine
from anyreg.experiment.ab_model import Experiment
from anyreg.experiment.analysis_plan import Split, names
from anyreg.experiment.collector import MOST_ARMS
from anyreg.experiment.control import first_regular_arm, recognised_control
from anyreg.experiment.deciding import Goal
from anyreg.experiment.measuring import measure
from anyreg.experiment.pairs import pooled
from anyreg.experiment.power import Outcome
from anyreg.experiment.rows import ExperimentReader
from anyreg.inference.monitoring import Monitoring
from anyreg.report.table import Table

MONITORING = ("open-ended", "horizon", "stop_at")
# Where the search for the rows gives up.
MOST_ROWS = 10**12
# In standard deviations. A larger effect is in the wrong units.
LARGEST_EFFECT = 1e6
MEANING = (
    "Power is the chance that Experiment reaches the right decision at some look by that row, on "
    "its default looks; power_at_end counts only the last look. Both are approximate.",
    "open-ended needs no option. Pass the rows as horizon to be narrowest there and still be free "
    "to go on, or as stop_at to end there.",
)


def plan(
    *,
    effect: float | str | None = None,
    rows: int | None = None,
    power: float | None = None,
    baseline: float | None = None,
    sd: float | None = None,
    pilot: object = None,
    metric: str | None = None,
    covariates: str | Iterable[str] | None = (),
    unit: str | None = None,
    alpha: float = 0.05,
    split: Split | None = None,
    control: object = None,
    arms: int | None = None,
    metrics: int = 1,
) -> Table:
    """Of `effect`, `rows` and `power`, find the one not given, for each way of monitoring.

    Parameters
    ----------
    effect
        The true difference from the control: a number, or a lift such as "5%". A fall is negative.
    rows
        The total over all arms. With `unit` it counts units.
    power
        The wanted chance of the right decision, 0.8 by default.
    baseline
        The control's rate of a yes/no metric or, with `sd`, its mean.
    sd
        The standard deviation of one row.
    pilot
        Earlier rows, as a file or a frame, in place of `baseline` and `sd`. Arms are ignored.
    metric, covariates, unit
        What to measure in the pilot, as for `Experiment`.
    alpha, split, control
        As for `Experiment`. The plan is for the smallest arm against the control.
    arms
        The number of equal arms, the control included. 2 by default.
    metrics
        How many metrics and guardrails share alpha.

    >>> table = plan(baseline=0.1, effect="10%")
    >>> [(row["monitoring"], round(row["rows"], -4)) for row in table]
    [('open-ended', 60000), ('horizon', 50000), ('stop_at', 30000)]
    """
    if effect is None and rows is None:
        raise OptionError("Give effect to find the rows, rows to find the effect, or both.")
    if not (effect is None or rows is None or power is None):
        raise OptionError("effect and rows settle the power: leave out one of the three.")
    power = 0.8 if power is None else power
    alpha = Monitoring(alpha=alpha).alpha
    if not (is_number(power) and alpha < power <= 0.9999):
        raise OptionError(f"power must be above alpha and at most 0.9999, not {power!r}.")
    if rows is not None and (rows := count("rows", rows)) > MOST_ROWS:
        raise OptionError(f"rows must be at most {MOST_ROWS:,}.")
    shares = _shares(split, control, arms)
    comparisons = count("metrics", metrics) * (len(shares) - 1)
    notes: list[str] = []
    if pilot is None:
        if metric is not None or unit is not None or names("covariates", covariates):
            raise OptionError("metric, covariates and unit describe a pilot: give pilot too.")
        outcome = _declared(baseline, sd)
    elif baseline is None and sd is None:
        outcome, notes = _Pilot(metric, covariates, unit).update(pilot).outcome()
    else:
        raise OptionError("A pilot gives its own baseline and sd: leave them out.")

    size = None if effect is None else _effect(effect, outcome)
    compared = np.array([shares[0], shares[1:].min()])
    found = [
        _Study(outcome, compared, alpha, comparisons, monitoring).solve(size, rows, power)
        for monitoring in MONITORING
    ]
    totals, effects, powers, at_end = np.transpose(found)
    if np.isnan(effects).any():
        notes.append(f"Where no effect is shown, {rows:,} rows are too few to detect any rise.")
    if comparisons > 1:
        notes.append(
            f"{comparisons} comparisons share alpha. The power is that of one of them: the "
            "smallest arm against the control."
        )
    columns = {
        "monitoring": np.array(MONITORING, object),
        "rows": totals.astype(np.int64),
        "smallest_arm": np.rint(totals * shares.min()).astype(np.int64),
        "effect": effects,
        "lift": effects / (abs(outcome.mean) or np.nan),
        "power": powers,
        "power_at_end": at_end,
    }
    sought = "Smallest detectable rise" if size is None else "Power" if rows else "Rows needed"
    noise = (
        f"a rate of {outcome.mean:.4g}"
        if outcome.rate
        else f"a standard deviation of {outcome.sd:.4g} in every arm"
    )
    title = f"{sought} for {noise}, at alpha {alpha:g}"
    return Table(
        columns, title=title, guarantee=MEANING[0], notes=[MEANING[1], *notes], alpha=alpha
    )


@dataclass(frozen=True)
class _Study:
    """One comparison under one way of monitoring."""

    outcome: Outcome
    shares: Floats
    alpha: float
    comparisons: int
    monitoring: str

    def power(self, effect: float, rows: int) -> tuple[float, float]:
        planned: dict[str, Any] = {} if self.monitoring == "open-ended" else {self.monitoring: rows}
        boundary = Monitoring(alpha=self.alpha, **planned).boundary()
        surprise = float(Goal().surprise(self.alpha / self.comparisons))
        return engine.power(self.outcome, effect, rows, self.shares, boundary, surprise)

    def solve(self, effect: float | None, rows: int | None, power: float) -> tuple[float, ...]:
        """Rows, effect, power, and power at the last look."""
        outcome, total = self.outcome, rows or 0
        # The searches start where the effect is four standard errors.
        start = 4 * outcome.sd * math.sqrt(outcome.unexplained * np.sum(1 / self.shares))
        if effect is None:
            limit = (1 - outcome.mean) * (1 - 1e-6) if outcome.rate else LARGEST_EFFECT * outcome.sd
            effect = engine.least(
                lambda size: self.power(size, total)[0] >= power, start / math.sqrt(total), limit
            )
            if math.isnan(effect):
                return total, effect, math.nan, math.nan
        elif rows is None:
            needed = engine.least(
                lambda n: self.power(effect, math.ceil(n))[0] >= power,
                max(start / effect * start / effect, 1.0),
                MOST_ROWS,
            )
            if math.isnan(needed):
                raise OptionError(f"An effect of {effect:g} needs over {MOST_ROWS:,} rows.")
            total = math.ceil(needed)
        return total, effect, *self.power(effect, total)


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


def _effect(effect: Any, outcome: Outcome) -> float:
    """The effect in the metric's own units."""
    size, relative = amount(effect)
    if not (is_number(size) and size):
        raise OptionError(f"effect is a number other than 0 or a lift like '5%', not {effect!r}.")
    if relative:
        if not abs(outcome.mean) > 0:
            raise OptionError(f"A lift of {effect} needs a baseline mean other than 0.")
        size *= abs(outcome.mean) / 100
    if outcome.rate and not 0 < outcome.mean + size < 1:
        raise OptionError(
            f"An effect of {size:g} takes the rate from {outcome.mean:g} to "
            f"{outcome.mean + size:g}, which is not between 0 and 1. Write a lift as '5%'."
        )
    if abs(size) > LARGEST_EFFECT * outcome.sd:
        raise OptionError(f"An effect of {size:g} dwarfs an sd of {outcome.sd:g}. Check the units.")
    return float(size)


class _Pilot(Experiment):
    """An experiment in which every row has the same arm."""

    def __init__(
        self, metric: str | None, covariates: str | Iterable[str] | None, unit: str | None
    ) -> None:
        if not isinstance(metric, str):
            raise OptionError("A pilot needs one metric: a column or an expression.")
        super().__init__("(no arm)", metric, unit=unit)
        self._data.reader = ExperimentReader(
            None, [metric], names("covariates", covariates), unit=unit
        )

    def outcome(self) -> tuple[Outcome, list[str]]:
        """What the pilot shows of one row or unit, and notes on it."""
        if not self.n:
            raise DataError("The pilot has no usable rows.")
        analysis = self._analysis()
        (arm,), (metric,) = self.arms(), analysis.columns
        if failed := [check for check in health.checks(analysis) if check.check == "Blanks"]:
            raise DataError(failed[0].finding)
        n, mean, sd, adjusted = arm["n"], arm["mean"], arm["sd"], arm["adjusted_sd"]
        # Compared with itself, the pilot shows its tails as the guards will see them.
        twice, columns = (
            pooled(analysis.history(metric), [0, 0], weighted=False),
            analysis.own_columns(metric),
        )
        own = measure(twice, columns).at(-1).measure
        if not own.sides.row_variance > 0:
            raise DataError(f"{arm['metric']!r} shows no noise in the pilot, so it gives no sd.")
        second, third, fourth = (sums[0] / n for sums in own.sides[-3:])
        skew, kurtosis = third / second**1.5, fourth / second**2
        rate = len(columns) == 1 and np.allclose(
            [sd**2 * (n - 1) / n, kurtosis], [mean * (1 - mean), 1 + skew**2], atol=0
        )
        what = "units" if self.protocol.has_units else "rows"
        notes = [
            f"The pilot's {n:,} {what} give {arm['metric']} a mean of {mean:.4g} and an sd of "
            f"{sd:.4g}" + (f", or {adjusted:.4g} after the covariates." if adjusted < sd else ".")
        ]
        if left_out := self._counts().left_out:
            notes.append(f"Pilot rows left out for a missing cell: {left_out:,}.")
        if self.protocol.has_units:
            notes.append(
                "rows and smallest_arm count units here. horizon and stop_at count rows: the "
                f"pilot has {self.n / n:.3g} for each unit."
            )
        unexplained, denominator_error = (adjusted / sd) ** 2, own.denominator_error * n
        return Outcome(mean, sd, skew, kurtosis, rate, unexplained, denominator_error), notes
