"""A/B/n tests and bandit rollouts, from rows to decisions."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from os import PathLike
from typing import Any, Literal, Self

from anyreg.arguments import check_column_names, one_of
from anyreg.errors import OptionError
from anyreg.experiment import analysis_plan as checked
from anyreg.experiment.aggregates import Aggregates
from anyreg.experiment.analysis import Analysis
from anyreg.experiment.analysis_plan import AnalysisPlan, Margin, Split
from anyreg.experiment.collector import Collector
from anyreg.experiment.events import EXPOSURES, named_tables
from anyreg.experiment.readout import Readout
from anyreg.experiment.rows import ExperimentReader
from anyreg.experiment.spreading import add_steady
from anyreg.experiment.sql.query import Query
from anyreg.experiment.windows import Span, spelt_windows
from anyreg.inference.declared import Bounded
from anyreg.inference.monitoring import Looks, Monitoring, StopAt
from anyreg.inference.spending import Spending
from anyreg.locking import thread_safe
from anyreg.reading.counts import RowCounts
from anyreg.reading.intake import Progress
from anyreg.reading.spelling import label
from anyreg.report.table import Table
from anyreg.state.boundaries import (
    restored_boundary,
    restored_spending,
    saved_boundary,
    saved_spending,
)
from anyreg.updatable import Partitions, Updatable, spread


@thread_safe
class Experiment(Updatable):
    """Compares each arm with the control on each metric, at as many looks as you like.

    Parameters
    ----------
    arm
        The column that says which arm a row was given.
    metrics
        Columns or expressions: "revenue", "revenue / orders", "cap(revenue, 99%)",
        "quantile(latency, 95%)",
        "coalesce(revenue, 0)", "observed(rating)", and with `unit` aggregates of its rows, as in
        "any(spend > 0)", "mean(rating)" and "sum(spend) / count()".
    control
        The arm to compare with. By default the one with a usual name, such as control, old or A.
    covariates
        Columns known before the arm was chosen. They narrow the intervals.
    propensity
        A column with the chance that each row had of its own arm, for adaptive assignment.
    split
        The intended shares, such as {"a": 95, "b": 5}, for the sample-ratio check. For a ramp-up,
        a dict of these by the date on which each began.
    unit
        A column that names who was randomised. A bare column is summed over its rows.
    time
        A column that orders each batch. Rows of one time value have no order among themselves.
    window
        With `unit` and `time`, how long after its first exposure a unit's rows count: "7d", or
        "7d-14d" to open later, or a dict of these by metric. Units count once it has closed.
    by
        Columns known before the arm was chosen. `segments` compares within each one's levels.
    pooled
        Declares that the split never changed.
    independent
        Declares that rows are unrelated, although a column that repeats seems to fix their arm.
    secondary
        Metrics that are shown, but take no alpha from the others and have no say in a verdict.
    guardrails
        Metrics that are only watched for harm.
    lower_is_better, higher_is_better
        The metrics and guardrails for which a rise is bad, or good. A guardrail needs one of them
        to pass on a rise.
    margin
        The largest difference that counts as equivalent: a number, a lift such as "2%", or a
        dict of these by metric.
    correction
        How decisions share alpha: "family-wise", "e-bh" for the false discovery rate, or "none".
    noise
        "robust", or `Bounded(low, high)` for metrics that always lie in that range, which makes
        the intervals exact.
    alpha, looks, horizon, stop_at, every
        As for `Regression`. With `unit`, `horizon` and `stop_at` count units.

    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> arm = rng.choice(["a", "b"], 4000)
    >>> rows = {"variant": arm, "revenue": rng.exponential(10 + 3 * (arm == "b"))}
    >>> result = Experiment("variant", ["revenue"], control="a").update(rows).summary()[0]
    >>> result["decision"], result["lift_lower"] < 0.3 < result["lift_upper"]
    ('better', True)
    """

    _saved_kind = "experiment"
    DECLARATIONS = (
        "control",
        "split",
        "pooled",
        "independent",
        "lower_is_better",
        "higher_is_better",
    )

    def __init__(
        self,
        arm: str,
        metrics: str | Iterable[str],
        control: object = None,
        *,
        covariates: str | Iterable[str] | None = (),
        propensity: str | None = None,
        split: Split | None = None,
        unit: str | None = None,
        time: str | None = None,
        window: Span | Mapping[str, Span] | None = None,
        by: str | Iterable[str] | None = (),
        pooled: bool = False,
        independent: bool = False,
        secondary: str | Iterable[str] | None = (),
        guardrails: str | Iterable[str] | None = (),
        lower_is_better: str | Iterable[str] | None = (),
        higher_is_better: str | Iterable[str] | None = (),
        margin: Margin | Mapping[str, Margin] | None = None,
        correction: Literal["family-wise", "e-bh", "none"] = "family-wise",
        noise: Literal["robust"] | Bounded = "robust",
        alpha: float = 0.05,
        horizon: int | None = None,
        stop_at: StopAt | None = None,
        every: int | None = None,
        looks: Looks | None = None,
    ) -> None:
        check_column_names(arm=arm or "", propensity=propensity, unit=unit, time=time)
        monitoring = Monitoring(
            alpha=alpha, horizon=horizon, stop_at=stop_at, every=every, looks=looks
        )
        lists = {
            "metrics": metrics,
            "covariates": covariates,
            "guardrails": guardrails,
            "secondary": secondary,
            "by": by,
            "lower_is_better": lower_is_better,
            "higher_is_better": higher_is_better,
        }
        listed = {option: checked.names(option, given) for option, given in lists.items()}
        measured = listed["metrics"] + listed["guardrails"] + listed["secondary"]
        super().__init__(
            arm=arm, control=label(control), propensity=propensity, split=checked.split_of(split),
            unit=unit, time=time, pooled=pooled, independent=independent, correction=correction,
            margin=dict(margin) if isinstance(margin, Mapping) else margin, noise=noise,
            **asdict(monitoring),
            window=spelt_windows(window, measured), **listed,
        )  # fmt: skip
        self.arm, self.protocol = arm, AnalysisPlan.of(self.settings)
        self._boundary, self._spending = monitoring.boundary(), Spending()
        reader = ExperimentReader(
            arm,
            list(self.protocol.goals),
            self.settings["covariates"],
            control=self.protocol.control,
            propensity=propensity,
            unit=unit,
            time=time,
            monitoring=monitoring,
            independent=independent,
            windowed=window is not None,
            scheduled=bool(self.protocol.schedule),
            by=self.settings["by"],
        )
        self._data = Collector(self.protocol, reader)
        self._earlier_control: str | None = None  # the one that a saved state has been using

    @property
    def n(self) -> int:
        """The number of rows used."""
        return self._data.monitor.rows if self._data.monitor else 0

    @property
    def replaces_rows(self) -> bool:
        return self._data.monitor is not None and self._data.monitor.takes != "rows"

    def declare(self, **options: Any) -> Self:
        """Settle what a withheld decision asks about, without reading the rows again.

        It takes `control`, `split`, `pooled`, `independent`, `lower_is_better` and
        `higher_is_better`. Declare what was true from the start, not what the results suggest.
        """
        for option in options:
            one_of("declaration", option, self.DECLARATIONS)
        declared = Experiment(**self.settings | options)
        declared.protocol.spelt_as(self._data.arms.names).shares(self._data.arms.names, None)
        self.settings, self.protocol = declared.settings, declared.protocol
        self._data = copy.copy(self._data)
        self._data.plan = self.protocol
        return self

    def update(
        self, data: object = None, *, events: object = None, progress: Progress | None = None
    ) -> Self:
        """Add rows from a file, a frame, a dict of columns or one dict, or add `Aggregates`.

        With `events`, `data` holds the exposures, and the metrics come from that table, or from a
        list or dict of them. A `Query` is summed whole, and replaces the one before.
        `progress(rows_read, fraction)` is called as a file is read. After an error the experiment
        is as it was.
        """
        if events is None:
            return super().update(data, progress=progress)
        self._update(data, progress, self._named(events))
        return self

    def sql(self, dialect: str, table: "str | Query", *, events: object = None) -> str:
        """The query that sums these tables for every look, in a dialect such as "bigquery".

        Each table is a name or a SELECT, whose columns' types are presumed, or else each is a
        `Query`, whose columns are looked up.
        """
        tables = {} if events is None else self._named(events)
        return self._data.sql(dialect, {EXPOSURES: table, **tables})

    def _named(self, events: object) -> dict[str, object]:
        unit = self.settings["unit"]
        if not (unit and self.settings["time"]):
            raise OptionError("events need unit and time, which both tables must hold.")
        return named_tables(events, unit)

    def _update(
        self, data: object, progress: Progress | None, events: Mapping[str, object] | None = None
    ) -> None:
        draft, tables = self._data.copy(), {EXPOSURES: data, **(events or {})}
        if isinstance(data, Aggregates):
            if isinstance(data.data, Query):
                raise OptionError("Aggregates are few, so fetch them into a frame, and give that.")
            for option in ("covariates", "propensity", "unit", "by", "every"):
                if self.settings[option]:
                    raise OptionError(f"{option} needs rows, and cannot be used with Aggregates.")
            draft.read_aggregates(data)
        elif any(isinstance(table, Query) for table in tables.values()):
            draft.read_query(tables)
        else:
            draft.read_rows(data, events or {}, progress)
        self._data = draft

    def _spread(self, parts: Partitions) -> Self:
        # A unit's totals need all the rows before.
        if self.protocol.has_units:
            return super()._spread(parts)

        def in_parallel(test: Self, held: Partitions, first: int, count: int) -> int:
            test._data = test._data.copy()
            return add_steady(test._data, held, first, count)

        return spread(self, parts, in_parallel)

    def _counts(self) -> RowCounts:
        return self._data.reader.intake.counts

    def _saved(self) -> dict[str, Any]:
        return self._data.saved() | {
            "boundary": saved_boundary(self._boundary),
            "spending": saved_spending(self._spending),
            "control": self._earlier_control,
        }

    def _restore(self, saved: dict[str, Any]) -> None:
        self._boundary = restored_boundary(saved["boundary"])
        self._spending = restored_spending(saved["spending"])
        self._earlier_control = saved["control"]
        self._data.restore(saved)

    def summary(self, *, simultaneous: bool = False) -> Table:
        """A row for each metric and arm, with its decision and the n at which that was first seen.

        The intervals and p-values are each comparison's own, unless `simultaneous`.
        """
        return self._readout().summary(simultaneous)

    def path(self, *, simultaneous: bool = False) -> Table:
        """A row for each look, metric and arm. `.plot()` draws it."""
        return self._readout().path(simultaneous)

    def segments(self, *, simultaneous: bool = False) -> Table:
        """The summary within each level of each column of `by`, and a test that they differ."""
        if not self.settings["by"]:
            raise OptionError("segments needs by, the columns whose levels they are.")
        return self._readout().segments([one.names for one in self._data.levels], simultaneous)

    def verdict(self) -> Table:
        """For each arm: ship, stop, continue or withheld, and why.

        While it continues, `days_left` is a forecast with an 80% range.
        """
        return self._readout().verdict()

    def arms(self) -> Table:
        """Each arm's count, plain mean and standard deviation for each metric."""
        return self._readout().arms()

    def checks(self) -> Table:
        """The health checks: a row for each, with `passed` and what was found."""
        return self._readout().checks()

    def report(
        self,
        path: str | PathLike[str] | None = None,
        *,
        name: str | None = None,
        simultaneous: bool = False,
    ) -> str:
        """One self-contained HTML page of the results, which is also written to `path`.

        Its heading is `name`, by default that of the arm's column.
        """
        from anyreg.experiment.reporting import findings
        from anyreg.report.experiment_page import experiment_page
        from anyreg.report.page import written

        analysis, levels = self._analysis(), [one.names for one in self._data.levels]
        found = findings(analysis, Readout(self.arm, analysis), levels, simultaneous=simultaneous)
        return written(experiment_page(name or self.arm, found), path)

    def _analysis(self) -> Analysis:
        plan = replace(self.protocol, control=self.protocol.control or self._earlier_control)
        plan = plan.spelt_as(self._data.reader.intake.group_names or ())
        boundary = self._spending if plan.monitoring.looks else self._boundary
        record = self._data.record()
        return Analysis(
            plan, boundary, self._data.reader, record, self._data.arms.names, self._data.orders
        )

    def _readout(self) -> Readout:
        return Readout(self.arm, self._analysis())

    def __repr__(self) -> str:
        return f"Experiment({self.arm!r}, {list(self.protocol.goals)!r}, n={self.n})"
