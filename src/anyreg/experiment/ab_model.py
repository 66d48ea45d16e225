"""A/B/n tests and bandit rollouts, from rows to decisions."""

import copy
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any, Literal

import numpy as np

from anyreg.arguments import check_column_names
from anyreg.errors import DataError, OptionError
from anyreg.experiment import analysis_plan as checked
from anyreg.experiment.analysis import Analysis
from anyreg.experiment.analysis_plan import AnalysisPlan, Margin, Split
from anyreg.experiment.caps import Cap
from anyreg.experiment.keeping import RowSums, UnitTable
from anyreg.experiment.monitor import Monitor
from anyreg.experiment.rows import ExperimentReader, Observations
from anyreg.experiment.stream import ArmRows
from anyreg.inference.monitoring import Monitoring
from anyreg.inference.order import OrderCheck
from anyreg.reading.counts import RowCounts
from anyreg.reading.intake import Progress
from anyreg.reading.numbering import Numbering
from anyreg.reading.spelling import label
from anyreg.report.table import Table
from anyreg.state.boundaries import restored_boundary, saved_boundary
from anyreg.updatable import Updatable

# More different values than this make a column an id.
MOST_ARMS = 200


class Experiment(Updatable):
    """Compares each arm with the control on each metric, at as many looks as you like.

    Parameters
    ----------
    arm
        The column that says which arm a row was given.
    metrics
        Columns or expressions: "revenue", "revenue / orders", "cap(revenue, 99%)", and with
        `unit` also "mean(rating)" and "max(clicked)".
    control
        The arm to compare with. By default one called control, or else the first in order.
    covariates
        Columns known before the arm was chosen. They narrow the intervals.
    propensity
        A column with the chance that each row had of its own arm, for adaptive assignment.
    split
        The intended shares, such as {"a": 95, "b": 5}, for the sample-ratio check.
    unit
        A column that names who was randomised. A unit's rows are summed.
    time
        A column that orders each batch. Rows of one time value have no order among themselves.
    pooled
        Declares that the split never changed.
    guardrails
        Metrics that are only watched for harm.
    lower_is_better
        The metrics and guardrails for which a rise is bad.
    margin
        The largest difference that counts as equivalent: a number, a lift such as "2%", or a
        dict of these by metric.
    correction
        How decisions share alpha: "family-wise", "e-bh" for the false discovery rate, or "none".
    alpha, horizon, stop_at, every
        As for `Regression`. They count rows, also when there are units.

    >>> rng = np.random.default_rng(0)
    >>> arm = rng.choice(["a", "b"], 4000)
    >>> rows = {"variant": arm, "revenue": rng.exponential(10 + 3 * (arm == "b"))}
    >>> result = Experiment("variant", ["revenue"], control="a").update(rows).summary()[0]
    >>> result["decision"], result["lift_lower"] < 0.3 < result["lift_upper"]
    ('better', True)
    """

    _saved_kind = "experiment"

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
        guardrails: str | Iterable[str] | None = (),
        lower_is_better: str | Iterable[str] | None = (),
        margin: Margin | Mapping[str, Margin] | None = None,
        correction: Literal["family-wise", "e-bh", "none"] = "family-wise",
        alpha: float = 0.05,
        horizon: int | None = None,
        stop_at: int | None = None,
        every: int | None = None,
    ) -> None:
        check_column_names(arm=arm or "", propensity=propensity, unit=unit, time=time)
        if pooled and propensity:
            raise OptionError("pooled declares a steady split, which needs no propensity.")
        metrics, covariates = (
            checked.names("metrics", metrics),
            checked.names("covariates", covariates),
        )
        guardrails = checked.names("guardrails", guardrails)
        lower_is_better = checked.names("lower_is_better", lower_is_better)
        self.arm = arm
        self.protocol = AnalysisPlan(
            monitoring=Monitoring(alpha=alpha, horizon=horizon, stop_at=stop_at, every=every),
            goals=checked.goals(metrics, guardrails, lower_is_better, margin),
            control=label(control),
            split=checked.split_of(split),
            pooled=pooled,
            correction=correction,
            has_units=unit is not None,
        )
        protocol, monitoring = self.protocol, self.protocol.monitoring
        super().__init__(
            arm=arm, metrics=metrics, control=protocol.control, covariates=covariates,
            propensity=propensity, split=protocol.split, unit=unit, time=time, pooled=pooled,
            guardrails=guardrails, lower_is_better=lower_is_better, correction=correction,
            margin=dict(margin) if isinstance(margin, Mapping) else margin, alpha=monitoring.alpha,
            horizon=monitoring.horizon, stop_at=monitoring.stop_at, every=monitoring.every,
        )  # fmt: skip
        self._boundary = monitoring.boundary()
        self._reader = ExperimentReader(
            arm,
            list(self.protocol.goals),
            covariates,
            control=self.protocol.control,
            propensity=propensity,
            unit=unit,
            time=time,
            stop_at=self.protocol.monitoring.stop_at,
        )
        self._monitor: Monitor | None = None
        self._arms, self._units = Numbering(), Numbering()
        self._orders = [OrderCheck() for _ in self.protocol.goals]

    @property
    def n(self) -> int:
        """The number of rows used."""
        return self._monitor.rows if self._monitor else 0

    def _update(self, data: object, progress: Progress | None) -> None:
        draft = copy.copy(self)
        draft._reader, draft._monitor = self._reader.copy(), self._monitor and self._monitor.copy()
        draft._arms, draft._units = copy.copy(self._arms), copy.copy(self._units)
        draft._orders = list(map(copy.copy, self._orders))
        for block in draft._reader.read(data, progress):
            draft._add(block)
        vars(self).update(vars(draft))

    def _keeps_rows(self) -> str | None:
        return "unit" if self.protocol.has_units else None

    def _counts(self) -> RowCounts:
        return self._reader.intake.counts

    def _saved(self) -> dict[str, Any]:
        return {
            "boundary": saved_boundary(self._boundary),
            "reader": self._reader.saved(),
            "definitions": self._reader.definitions,
            "arms": self._arms.names,
            "units": self._units.names,
            "orders": [order.saved() for order in self._orders],
            "monitor": self._monitor and self._monitor.saved(),
        }

    def _restore(self, saved: dict[str, Any]) -> None:
        self._boundary = restored_boundary(saved["boundary"])
        self._reader.restore(saved["reader"])
        self._reader.define(saved["definitions"])
        self._arms, self._units = Numbering.of(saved["arms"]), Numbering.of(saved["units"])
        self._orders = list(map(OrderCheck.restored, saved["orders"]))
        if saved["monitor"]:
            self._monitor = self._new_monitor()
            self._monitor.restore(saved["monitor"])
            quantities = sum(map(len, self._reader.metrics))
            metrics = {len(self._reader.metrics), len(self._orders), len(self.protocol.goals)}
            if quantities != len(self._monitor.source.caps) or len(metrics) > 1:
                raise ValueError("its sums are not those of its metrics")

    def summary(self, *, simultaneous: bool = False) -> Table:
        """A row for each metric and arm, with its decision and the n at which that was first seen.

        The intervals and p-values are each comparison's own, unless `simultaneous`.
        """
        return self._analysis().summary(simultaneous)

    def path(self, *, simultaneous: bool = False) -> Table:
        """A row for each look, metric and arm. `.plot()` draws it."""
        return self._analysis().path(simultaneous)

    def arms(self) -> Table:
        """Each arm's count, plain mean and standard deviation for each metric."""
        return self._analysis().arms()

    def checks(self) -> Table:
        """The health checks: a row for each, with `passed` and what was found."""
        return self._analysis().checks()

    def report(self, path: str | PathLike[str] | None = None, *, simultaneous: bool = False) -> str:
        """One self-contained HTML page of the results, which is also written to `path`."""
        from anyreg.report.page import page, written

        found = self._analysis()
        tables = found.summary(simultaneous), found.path(simultaneous), found.arms(), found.checks()
        return written(page(*tables), path)

    def _add(self, block: Observations) -> None:
        arms = self._arms.number(block.arms)
        if self._arms.count > MOST_ARMS:
            raise DataError(
                f"{self.arm!r} has over {MOST_ARMS} values, the limit for arms. Is it an id?"
            )
        self.protocol.shares(self._arms.names)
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
        self._monitor.add(rows, present, units, block.time)

    def _new_monitor(self) -> Monitor:
        quantities = [part for metric in self._reader.metrics for part in metric]
        caps = [Cap(np.inf if part.cap is None else part.cap, part.quantile) for part in quantities]
        combine = [part.combine for part in quantities]
        if "max" in combine and not self.protocol.has_units:
            raise OptionError("max(...) combines a unit's rows, so it needs unit.")
        source = (
            UnitTable(caps, combine)
            if self.protocol.has_units
            else RowSums(caps, self._reader.columns)
        )
        return Monitor(source, self.protocol.monitoring.every)

    def _analysis(self) -> Analysis:
        monitor = self._monitor or Monitor(RowSums([]), None)
        return Analysis(
            self.arm,
            self.protocol,
            self._boundary,
            self._reader,
            monitor,
            self._arms.names,
            self._orders,
        )

    def __repr__(self) -> str:
        return f"Experiment({self.arm!r}, {list(self.protocol.goals)!r}, n={self.n})"
