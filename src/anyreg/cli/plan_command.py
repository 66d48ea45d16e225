"""`anyreg plan`."""

from typing import Annotated, Any, Literal

from cyclopts import Parameter

from anyreg.cli.experiment_command import parse_split
from anyreg.cli.output import Format, show
from anyreg.cli.shared_flags import Names


def plan(
    *,
    effect: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    rows: float | None = None,
    days: float | None = None,
    power: float | None = None,
    per_day: float | None = None,
    looks: Literal["hour", "day", "week"] | None = None,
    window: str | None = None,
    margin: str | None = None,
    lower_is_better: bool = False,
    baseline: float | None = None,
    sd: float | None = None,
    pilot: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    metric: str | None = None,
    covariate: Names = None,
    unit: str | None = None,
    time: str | None = None,
    alpha: float = 0.05,
    split: str | None = None,
    control: str | None = None,
    arms: int | None = None,
    metrics: int = 1,
    format: Format = "table",
) -> None:
    """Find the rows or days that an experiment needs, the effect it can detect, or its power.

    Example: anyreg plan --baseline 0.1 --effect 5% --per-day 5000 --looks day

    Parameters
    ----------
    effect
        The true difference from the control: a number, or a lift such as 5%. A fall is negative.
    rows
        The total over all arms. Alone it gives the smallest effect, and with --effect the power.
    days
        The length in days, in place of --rows.
    power
        The wanted chance of the right decision, 0.8 by default.
    per_day
        The rows or new units of a day, over all arms. The plan then gives days too.
    looks
        Plan for an experiment that looks only when each such period ends.
    window
        How long after its first exposure a unit's rows count, such as 7d. It counts only then.
    margin
        Plan to clear a guardrail: the harm to rule out, as a number or a lift such as 2%.
    lower_is_better
        The harm that --margin limits is a rise.
    baseline
        The control's rate of a yes/no metric or, with --sd, its mean.
    sd
        The standard deviation of one row.
    pilot
        Earlier rows as CSV or Parquet, in place of --baseline and --sd; - for standard input.
    metric
        The pilot's column or expression to plan for.
    covariate
        The pilot's columns that the experiment will adjust for.
    unit
        The pilot's column that names who is randomised. The plan then counts units.
    time
        The pilot's column of times, by which --window cuts each unit's rows.
    alpha
        The chance of any false decision.
    split
        The arms' shares: 90/10 with the control's first, or a=90,b=10.
    control
        Which of the arms named in --split is the control.
    arms
        The number of equal arms, the control included. 2 by default.
    metrics
        How many metrics and guardrails share alpha, this one included.
    format
        How to print the result.
    """
    from anyreg.experiment import planning

    total: Any = rows  # read as a float, so that 1e5 is allowed
    table = planning.plan(
        effect=effect,
        rows=total,
        days=days,
        power=power,
        per_day=per_day,
        looks=looks,
        window=window,
        margin=margin,
        lower_is_better=lower_is_better,
        baseline=baseline,
        sd=sd,
        pilot=pilot,
        metric=metric,
        covariates=covariate,
        unit=unit,
        time=time,
        alpha=alpha,
        split=parse_split(split) if split else None,
        control=control,
        arms=arms,
        metrics=metrics,
    )
    show(table, format)
