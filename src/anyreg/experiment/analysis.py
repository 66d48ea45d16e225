"""An experiment's comparisons at every look, as tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Integers
from anyreg.errors import DataError
from anyreg.experiment import deciding, health, measuring, pairs
from anyreg.experiment.analysis_plan import AnalysisPlan
from anyreg.experiment.measuring import PairMeasure
from anyreg.experiment.monitor import Monitor
from anyreg.experiment.rows import ExperimentReader
from anyreg.inference.boundary import Boundary
from anyreg.inference.effects import Effects
from anyreg.inference.evidence import Question
from anyreg.inference.order import OrderCheck
from anyreg.reading.spelling import sort_labels
from anyreg.report.table import Table
from anyreg.wording import suggest

# A control that has not appeared among this many rows of other arms was misnamed.
PATIENCE = 100
NUMBERS = (
    "estimate",
    "lower",
    "upper",
    "lift",
    "lift_lower",
    "lift_upper",
    "p_value",
    "log_e_value",
)


@dataclass(frozen=True)
class Comparison:
    """One arm against the control on one metric. `n` counts its rows or units at each look."""

    metric: str
    arm: str
    n: Integers
    effects: Effects
    last: PairMeasure


class Analysis:
    """`names` lists the arms in order of first appearance."""

    def __init__(
        self,
        arm: str,
        protocol: AnalysisPlan,
        boundary: Boundary,
        reader: ExperimentReader,
        monitor: Monitor,
        names: list[str],
        orders: list[OrderCheck],
    ) -> None:
        self.arm, self.protocol, self.reader, self.monitor = arm, protocol, reader, monitor
        self.boundary, self.names, self.looks = boundary, names, monitor.looks()
        self.control = protocol.control_among(names)
        if self.control not in names and len(names) > 1 and monitor.rows >= PATIENCE:
            raise DataError(
                f"No row has the control {self.control!r}. {suggest(str(self.control), names)}"
            )
        self.others = [name for name in sort_labels(names) if name != self.control]
        self.columns = (
            dict(zip(protocol.goals, reader.columns, strict=False)) if monitor.rows else {}
        )
        self.sorted_by = [
            metric
            for (metric, (column, *_)), order in zip(self.columns.items(), orders, strict=False)
            if order.was_sorted(self.looks[-1].views[column].snapshot.totals.scatter(column))
        ]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        names, protocol, found = self.names, self.protocol, []
        control = names.index(self.control) if self.control in names else len(names)
        rows, arms = (
            np.array([look.rows for look in self.looks]),
            list(map(names.index, self.others)),
        )
        for metric, columns in self.columns.items():
            n = np.array([look.views[columns[0]].snapshot.n for look in self.looks])
            pool = protocol.pooled or metric in self.sorted_by
            measures = self.monitor.measures(self.looks, columns, control, arms, pool=pool)
            for arm, series in zip(self.others, measures, strict=True):
                planned = protocol.monitoring.stop_at is not None
                effects = Effects.of([one.measure for one in series], rows, self.boundary, planned)
                found.append(Comparison(metric, arm, n, effects, series[-1]))
        return found

    @cached_property
    def decisions(self) -> NDArray[np.object_]:
        """(looks, comparisons)."""
        protocol, all_effects = self.protocol, [one.effects for one in self.comparisons]
        if not all_effects:
            return np.empty((len(self.looks), 0), dtype=object)
        goals, alpha = (
            [protocol.goals[one.metric] for one in self.comparisons],
            protocol.monitoring.alpha,
        )
        level = deciding.levels(all_effects, goals, alpha, protocol.correction)
        each = zip(all_effects, goals, strict=True)
        return np.array(
            [deciding.decide(one, goal, level, alpha / self.sharing) for one, goal in each]
        ).T

    @property
    def sharing(self) -> int:
        """How many comparisons share alpha in a decision."""
        return 1 if self.protocol.correction == "none" else max(len(self.comparisons), 1)

    def summary(self, simultaneous: bool) -> Table:
        columns = self._columns(simultaneous)
        last = {name: column[-1] for name, column in columns.items() if name != "time"}
        first = (self.decisions == self.decisions[-1]).argmax(axis=0)
        first[[one.metric in self.sorted_by for one in self.comparisons]] = len(self.looks) - 1
        for name, source in (("decided_at", "n"), ("decided_on", "time")):
            if source in columns:
                when = columns[source][first, np.arange(len(first))].astype(object)
                last[name] = np.where(self.decisions[-1] == "continue", None, when)
        return self._table(last, simultaneous)

    def path(self, simultaneous: bool) -> Table:
        columns = {name: column.ravel() for name, column in self._columns(simultaneous).items()}
        return self._table(columns, simultaneous)

    def arms(self) -> Table:
        rows = []
        for metric, columns in self.columns.items():
            view = self.looks[-1].views[columns[0]]
            stream, counts = self.monitor.stream(view, columns[0]), view.snapshot.totals.count
            for name in sorted(self.names, key=[self.control, *self.others].index):
                arm = self.names.index(name)
                alone = measuring.describe(pairs.pooled(stream, view.snapshot, [arm]), columns)
                rows.append((metric, name, int(counts[arm : arm + 1].sum()), *alone))
        kinds = {
            "metric": object,
            "arm": object,
            "n": np.int64,
            "mean": float,
            "sd": float,
            "adjusted_sd": float,
        }
        table = {
            name: np.array([row[at] for row in rows], kind)
            for at, (name, kind) in enumerate(kinds.items())
        }
        return Table(table, title=f"The arms of {self.arm}", alpha=self.protocol.monitoring.alpha)

    def checks(self) -> Table:
        found = health.checks(self)
        kinds = {"check": object, "passed": bool, "finding": object}
        columns = {
            name: np.array([getattr(c, name) for c in found], kind) for name, kind in kinds.items()
        }
        return Table(columns, title="Health checks")

    def _columns(self, simultaneous: bool) -> dict[str, NDArray[Any]]:
        """Each column as (looks, comparisons)."""
        shape, monitoring = self.decisions.shape, self.protocol.monitoring
        question = Question(monitoring.alpha, together=max(shape[1], 1) if simultaneous else 1)
        numbers = np.empty((len(NUMBERS), *shape))
        for at, one in enumerate(comparison.effects for comparison in self.comparisons):
            ends = one.ends(question.surprise)
            evidence = question.evidence(one.log_evidence(), *ends)
            numbers[..., at] = (
                one.estimate,
                *ends,
                one.lift,
                *one.lift_ends(question.surprise),
                *evidence,
            )
        if monitoring.stop_at:
            numbers[-1] = np.nan
        columns: dict[str, NDArray[Any]] = {
            name: np.broadcast_to(
                np.array([getattr(one, name) for one in self.comparisons], object), shape
            )
            for name in ("metric", "arm")
        }
        columns["n"] = (
            np.array([one.n for one in self.comparisons], np.int64).reshape(shape[::-1]).T
        )
        if self.looks[-1].time is not None:
            columns["time"] = np.broadcast_to(np.array([[look.time] for look in self.looks]), shape)
        return columns | dict(zip(NUMBERS, numbers, strict=True)) | {"decision": self.decisions}

    def _table(self, columns: dict[str, NDArray[Any]], simultaneous: bool) -> Table:
        alpha, found = self.protocol.monitoring.alpha, health.checks(self)
        alerts = [check.finding for check in found if not check.passed]
        return Table(
            columns,
            title=f"{self.arm}: each arm against {self.control}" if self.control else self.arm,
            guarantee=health.guarantee(self, simultaneous),
            alerts=alerts,
            notes=health.remarks(self),
            alpha=alpha,
            threshold=float(np.log((1 if simultaneous else self.sharing) / alpha)),
        )
