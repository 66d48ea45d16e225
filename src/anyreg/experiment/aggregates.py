"""Counts with means and variances, for experiments whose rows are not to be had."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from anyreg.arguments import check_column_names
from anyreg.errors import OptionError


@dataclass(frozen=True, eq=False)
class Aggregates:
    """A table with a row for each time and arm, and for each metric if `metric` names a column.

    Parameters
    ----------
    data
        A file or a frame. It has the experiment's `arm` and `time` columns too.
    count
        The column that counts the units.
    mean, total
        The column of their mean, or else of their sum.
    variance
        The column of one unit's sample variance. With none, the metric is yes or no.
    metric
        The column that names each row's metric. With none, the experiment has one metric.
    cumulative
        Whether a row covers all the units so far, or only its own time's new ones. If it is not
        said they are new ones, and counts that never fall withhold the decision.

    >>> from anyreg import Experiment
    >>> days = {"arm": ["a", "b"], "users": [9000, 9100], "buyers": [900, 1130]}
    >>> test = Experiment("arm", "bought").update(Aggregates(days, count="users", total="buyers"))
    >>> test.summary()[0]["decision"]
    'better'
    """

    data: Any
    _: KW_ONLY
    count: str
    mean: str | None = None
    total: str | None = None
    variance: str | None = None
    metric: str | None = None
    cumulative: bool | None = None

    def __post_init__(self) -> None:
        check_column_names(
            count=self.count or "",
            mean=self.mean,
            total=self.total,
            variance=self.variance,
            metric=self.metric,
        )
        if (self.mean is None) == (self.total is None):
            raise OptionError("Aggregates need one of mean and total.")
