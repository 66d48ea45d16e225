"""`anyreg plan`."""

from typing import Annotated, Any

from cyclopts import Parameter

from anyreg.cli.experiment_command import parse_split
from anyreg.cli.output import Format, show
from anyreg.cli.shared_flags import Names


def plan(
    *,
    effect: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    rows: float | None = None,
    power: float | None = None,
    baseline: float | None = None,
    sd: float | None = None,
    pilot: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    metric: str | None = None,
    covariate: Names = None,
    unit: str | None = None,
    alpha: float = 0.05,
    split: str | None = None,
    control: str | None = None,
    arms: int | None = None,
    metrics: int = 1,
    format: Format = "table",
) -> None:
    """Find the rows that an experiment needs, the effect it can detect, or its power.

    Example: anyreg plan --baseline 0.1 --effect 5%

    Parameters
    ----------
    effect
        The true difference from the control: a number, or a lift such as 5%. A fall is negative.
    rows
        The total over all arms. Alone it gives the smallest effect, and with --effect the power.
    power
        The wanted chance of the right decision, 0.8 by default.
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
    alpha
        The chance of any false decision.
    split
        The arms' shares: 90/10 with the control's first, or a=90,b=10.
    control
        Which of the arms named in --split is the control.
    arms
        The number of equal arms, the control included. 2 by default.
    metrics
        How many metrics and guardrails share alpha.
    format
        How to print the result.
    """
    from anyreg.experiment import planning

    total: Any = rows  # read as a float, so that 1e5 is allowed
    table = planning.plan(
        effect=effect,
        rows=total,
        power=power,
        baseline=baseline,
        sd=sd,
        pilot=pilot,
        metric=metric,
        covariates=covariate,
        unit=unit,
        alpha=alpha,
        split=parse_split(split) if split else None,
        control=control,
        arms=arms,
        metrics=metrics,
    )
    show(table, format)
