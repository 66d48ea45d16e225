"""The plain data from which an experiment's page is made."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date

from anyreg.report.table import Table


@dataclass(frozen=True)
class MetricFacts:
    """`values` gives each arm's plain figure, and a `rate` is the mean of a yes or no.

    A `relative` margin is on the lift, and a `one_sided` one only limits harm. `log_scale` is the
    natural logarithm of the base, if the metric is a logarithm.
    """

    role: str
    values: Mapping[str, float]
    rate: bool = False
    log_scale: float | None = None
    lower_is_better: bool = False
    margin: float | None = None
    relative: bool = False
    one_sided: bool = False


@dataclass(frozen=True)
class Findings:
    """The tables are those of `Experiment`'s methods.

    `sizes` counts each arm's `members`, which are rows or units, with the control first.
    `differing` holds each (column, metric, arm) whose effect is shown to differ between segments.
    """

    control: str
    members: str
    sizes: Mapping[str, int]
    first_day: date | None
    last_day: date | None
    metrics: Mapping[str, MetricFacts]
    verdict: Table
    checks: Table
    summary: Table
    path: Table
    segments: Table | None
    differing: Collection[tuple[str, str, str]]
