"""A/B/n tests and bandit rollouts, from rows to decisions."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from os import PathLike
from typing import Any, Literal, Self

import numpy as np

from anyreg.arguments import check_column_names, one_of
from anyreg.errors import DataError, OptionError
from anyreg.experiment import analysis_plan as checked
from anyreg.experiment.analysis import Analysis
from anyreg.experiment.analysis_plan import AnalysisPlan, Margin, Split
from anyreg.experiment.caps import Cap
from anyreg.experiment.monitor import Monitor, Outcomes, UnitMonitor
from anyreg.experiment.readout import Readout
from anyreg.experiment.record import Record
from anyreg.experiment.rows import ExperimentReader, Observations
from anyreg.experiment.summaries import ArmRows
from anyreg.experiment.unit_metrics import UnitMetrics
from anyreg.experiment.units import UnitTable
from anyreg.inference.declared import Bounded
from anyreg.inference.monitoring import Looks, Monitoring, StopAt
from anyreg.inference.order import OrderCheck
from anyreg.inference.spending import Spending
from anyreg.locking import thread_safe
from anyreg.reading.counts import RowCounts
from anyreg.reading.intake import Progress
from anyreg.reading.numbering import Numbering
from anyreg.reading.spelling import label
from anyreg.report.table import Table
from anyreg.state.boundaries import (
    restored_boundary,
    restored_spending,
    saved_boundary,
    saved_spending,
)
from anyreg.updatable import Updatable

# More different values than this make a column an id.
MOST_ARMS = 200


@thread_safe
class Experiment(Updatable):
    """Compares each arm with the control on each metric, at as many looks as you like.

    Parameters
    ----------
    arm
        The column that says which arm a row was given.
    metrics
        Columns or expressions: "revenue", "revenue / orders", "cap(revenue, 99%)",
        "coalesce(revenue, 0)", "observed(rating)", and with `unit` aggregates of its rows, as in
        "any(spend > 0)", "mean(rating)" and "sum(spend) / count()".
    control
        The arm to compare with. By default the one with a usual name, such as control, old or A.
    covariates
        Columns known before the arm was chosen. They narrow the intervals.
    propensity
        A column with the chance that each row had of its own arm, for adaptive assignment.
    split
        The intended shares, such as {"a": 95, "b": 5}, for the sample-ratio check.
    unit
        A column that names who was randomised. A bare column is summed over its rows.
    time
        A column that orders each batch. Rows of one time value have no order among themselves.
    pooled
        Declares that the split never changed.
    independent
        Declares that rows are unrelated, although a column that repeats seems to fix their arm.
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
        As for `Regression`. Their numbers count rows, also when there are units.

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
        pooled: bool = False,
        independent: bool = False,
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
            "lower_is_better": lower_is_better,
            "higher_is_better": higher_is_better,
        }
        super().__init__(
            arm=arm, control=label(control), propensity=propensity, split=checked.split_of(split),
            unit=unit, time=time, pooled=pooled, independent=independent, correction=correction,
            margin=dict(margin) if isinstance(margin, Mapping) else margin, noise=noise,
            **asdict(monitoring),
            **{option: checked.names(option, given) for option, given in lists.items()},
        )  # fmt: skip
        self.arm, self.protocol = arm, AnalysisPlan.of(self.settings)
        self._boundary, self._spending = monitoring.boundary(), Spending()
        self._reader = ExperimentReader(
            arm,
            list(self.protocol.goals),
            self.settings["covariates"],
            control=self.protocol.control,
            propensity=propensity,
            unit=unit,
            time=time,
            monitoring=monitoring,
            independent=independent,
        )
        self._earlier_control: str | None = None  # the one that a saved state has been using
        self._monitor: Monitor | None = None
        self._arms, self._units = Numbering(), Numbering()
        self._orders = [OrderCheck() for _ in self.protocol.goals]

    @property
    def n(self) -> int:
        """The number of rows used."""
        return self._monitor.rows if self._monitor else 0

    def declare(self, **options: Any) -> Self:
        """Settle what a withheld decision asks about, without reading the rows again.

        It takes `control`, `split`, `pooled`, `independent`, `lower_is_better` and
        `higher_is_better`. Declare what was true from the start, not what the results suggest.
        """
        for option in options:
            one_of("declaration", option, self.DECLARATIONS)
        declared = Experiment(**self.settings | options)
        declared.protocol.spelt_as(self._arms.names).shares(self._arms.names, None)
        self.settings, self.protocol = declared.settings, declared.protocol
        return self

    def _update(self, data: object, progress: Progress | None) -> None:
        draft = copy.copy(self)
        draft._reader, draft._monitor = self._reader.copy(), self._monitor and self._monitor.copy()
        draft._arms, draft._units = copy.copy(self._arms), copy.copy(self._units)
        draft._orders = list(map(copy.copy, self._orders))
        for block in draft._reader.read(data, progress):
            draft._add(block)
        if self.protocol.noise and self.protocol.has_units:
            draft._record(finished=True)  # which checks the units' totals so far
        vars(self).update(vars(draft))

    def _keeps_rows(self) -> str | None:
        return "unit" if self.protocol.has_units else None

    def _counts(self) -> RowCounts:
        return self._reader.intake.counts

    def _saved(self) -> dict[str, Any]:
        return {
            "boundary": saved_boundary(self._boundary),
            "spending": saved_spending(self._spending),
            "reader": self._reader.saved(),
            "control": self._earlier_control,
            "arms": self._arms.names,
            "units": self._units.names,
            "orders": [order.saved() for order in self._orders],
            "monitor": self._monitor and self._monitor.saved(),
        }

    def _restore(self, saved: dict[str, Any]) -> None:
        self._boundary = restored_boundary(saved["boundary"])
        self._spending = restored_spending(saved["spending"])
        self._reader.restore(saved["reader"])
        self._earlier_control = saved["control"]
        self._arms, self._units = Numbering.of(saved["arms"]), Numbering.of(saved["units"])
        self._reader.know_arms(self._arms.names)
        self._orders = list(map(OrderCheck.restored, saved["orders"]))
        if saved["monitor"]:
            self._monitor = self._new_monitor()
            self._monitor.restore(saved["monitor"])
            if len({len(self._reader.metrics), len(self._orders), len(self.protocol.goals)}) > 1:
                raise ValueError("its sums are not those of its metrics")

    def summary(self, *, simultaneous: bool = False) -> Table:
        """A row for each metric and arm, with its decision and the n at which that was first seen.

        The intervals and p-values are each comparison's own, unless `simultaneous`.
        """
        return self._readout().summary(simultaneous)

    def path(self, *, simultaneous: bool = False) -> Table:
        """A row for each look, metric and arm. `.plot()` draws it."""
        return self._readout().path(simultaneous)

    def arms(self) -> Table:
        """Each arm's count, plain mean and standard deviation for each metric."""
        return self._readout().arms()

    def checks(self) -> Table:
        """The health checks: a row for each, with `passed` and what was found."""
        return self._readout().checks()

    def report(self, path: str | PathLike[str] | None = None, *, simultaneous: bool = False) -> str:
        """One self-contained HTML page of the results, which is also written to `path`."""
        from anyreg.report.page import page, written

        found = self._readout()
        tables = found.summary(simultaneous), found.path(simultaneous), found.arms(), found.checks()
        return written(page(*tables), path)

    def _add(self, block: Observations) -> None:
        known, arms = self._arms.count, self._arms.number(block.arms)
        if self._arms.count > MOST_ARMS:
            raise DataError(
                f"{self.arm!r} has over {MOST_ARMS} values, the limit for arms. Is it an id?"
            )
        if self._arms.count > known:
            self.protocol.spelt_as(self._arms.names).shares(self._arms.names, None)
        outcomes, present = block.outcomes, block.present
        if block.time is None and block.units is None:
            for order, (column, *_) in zip(self._orders, self._reader.columns, strict=True):
                if present[column].any():
                    order.add(
                        outcomes[column]
                        if present[column].all()
                        else outcomes[column, present[column]],
                        None,
                    )
        rows = ArmRows(arms, np.vstack([outcomes, block.covariates]), block.weights)
        units = None if block.units is None else self._units.number(block.units)
        self._monitor = self._monitor or self._new_monitor()
        self._monitor.add(rows, block, units)

    def _new_monitor(self) -> Monitor:
        metrics, plan = self._reader.metrics, self.protocol
        outcomes = Outcomes(dict(zip(plan.goals, self._reader.columns, strict=False)), plan.noise)
        for name, columns in outcomes.columns.items():
            if plan.noise and len(columns) > 1:
                raise OptionError(
                    f"Bounded is for means, and {name!r} is a ratio of totals. Leave out noise, or "
                    f"write I({name}) for the mean of the ratios."
                )
        # Units' caps do not depend on their order, so that a database finds the same.
        caps = [
            Cap(np.inf if part.cap is None else part.cap, part.quantile, float(plan.has_units))
            for metric in metrics
            for part in metric.quantities
        ]
        if plan.has_units:
            return UnitMonitor(outcomes, caps, plan.monitoring, UnitTable(UnitMetrics.of(metrics)))
        return Monitor(outcomes, caps, plan.monitoring)

    def _record(self, *, finished: bool = False) -> Record:
        if not (monitor := self._monitor):
            return Record.empty(self._reader.columns)
        finished = finished or self._reader.intake.look_is_due(monitor.calendar.clock.time)
        return monitor.record(self._arms.names, finished=finished)

    def _analysis(self) -> Analysis:
        plan = replace(self.protocol, control=self.protocol.control or self._earlier_control)
        plan = plan.spelt_as(self._reader.intake.group_names or ())
        boundary = self._spending if plan.monitoring.looks else self._boundary
        record = self._record()
        return Analysis(plan, boundary, self._reader, record, self._arms.names, self._orders)

    def _readout(self) -> Readout:
        return Readout(self.arm, self._analysis())

    def __repr__(self) -> str:
        return f"Experiment({self.arm!r}, {list(self.protocol.goals)!r}, n={self.n})"
