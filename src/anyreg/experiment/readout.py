"""An experiment's results as tables. A failed health check may withhold a decision."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyreg.experiment import health, measuring, pairs, remarks
from anyreg.experiment.analysis import Analysis
from anyreg.experiment.percentiles import quantiles
from anyreg.experiment.results import NUMBERS, first_decided, numbers
from anyreg.experiment.segment_table import segment_table
from anyreg.experiment.shipping import verdicts
from anyreg.inference.evidence import Question
from anyreg.report.table import Table

DAYS_LEFT = ("days_left", "days_left_lower", "days_left_upper")


class Readout:
    def __init__(self, arm: str, analysis: Analysis) -> None:
        self._arm, self._analysis = arm, analysis

    @cached_property
    def _checks(self) -> list[health.Check]:
        return health.checks(self._analysis)

    @cached_property
    def _decisions(self) -> NDArray[np.object_]:
        """(looks, comparisons). A doubt about the data is one about the earlier looks too."""
        analysis = self._analysis
        decisions = np.empty((len(analysis.record.rows), len(analysis.comparisons)), dtype=object)
        for at, (one, ruling) in enumerate(
            zip(analysis.comparisons, analysis.rulings, strict=True)
        ):
            doubted = any(check.withholds(one) for check in self._checks)
            decisions[:, at] = "withheld" if doubted else ruling.decisions
        return decisions

    def summary(self, simultaneous: bool) -> Table:
        analysis, decisions, columns = self._analysis, self._decisions, self._columns(simultaneous)
        last = {name: column[-1] for name, column in columns.items() if name != "time"}
        only_last = list(map(analysis.only_last_look_counts, analysis.comparisons))
        last |= first_decided(analysis, decisions, columns["n"], only_last)
        return self._table(last, simultaneous)

    def path(self, simultaneous: bool) -> Table:
        columns = {name: column.ravel() for name, column in self._columns(simultaneous).items()}
        return self._table(columns, simultaneous)

    def segments(self, levels: list[list[str]], simultaneous: bool) -> Table:
        return segment_table(self._analysis, levels, self._checks, simultaneous=simultaneous)

    def verdict(self) -> Table:
        analysis = self._analysis
        found = verdicts(analysis, self._decisions[-1].tolist(), self._checks)
        kinds = dict.fromkeys(("arm", "verdict", "reason"), object) | dict.fromkeys(
            DAYS_LEFT, float
        )
        rows = [(arm, verdict, reason, *days) for arm, verdict, reason, days in found]
        return Table(
            _of_rows(rows, kinds),
            title=f"{self._arm}: the verdict on each arm",
            alerts=[check.finding for check in self._checks if not check.passed],
            alpha=analysis.plan.monitoring.alpha,
        )

    def arms(self) -> Table:
        analysis, rows = self._analysis, []
        for metric in analysis.columns:
            history, columns = analysis.history(metric), analysis.own_columns(metric)
            for name in sorted(analysis.names, key=[analysis.control, *analysis.others].index):
                arm = analysis.names.index(name)
                alone = pairs.pooled(history, [arm], weighted=analysis.record.weighted)
                count = int(history.totals().count[-1, arm])
                found = measuring.describe(alone, columns)
                if share := analysis.metrics[metric].quantile:
                    last = analysis.bins(metric)._replace(looks=analysis.looks[-1:])
                    found = quantiles(last, share, [arm]).pair.estimates.item(), np.nan, np.nan
                rows.append((metric, name, count, *found))
        kinds = {
            "metric": object,
            "arm": object,
            "n": np.int64,
            "mean": float,
            "sd": float,
            "adjusted_sd": float,
        }
        return Table(
            _of_rows(rows, kinds),
            title=f"The arms of {self._arm}",
            notes=remarks.per_unit(analysis),
            alpha=analysis.plan.monitoring.alpha,
        )

    def checks(self) -> Table:
        kinds = {"check": object, "passed": bool, "finding": object}
        columns = {
            name: np.array([getattr(check, name) for check in self._checks], kind)
            for name, kind in kinds.items()
        }
        return Table(columns, title="Health checks")

    def _columns(self, simultaneous: bool) -> dict[str, NDArray[Any]]:
        """Each column as (looks, comparisons)."""
        analysis, shape = self._analysis, self._decisions.shape
        monitoring, comparisons = analysis.plan.monitoring, analysis.comparisons
        question = Question(monitoring.alpha, together=max(shape[1], 1) if simultaneous else 1)
        found = np.empty((len(NUMBERS), *shape))
        for at, one in enumerate(comparisons):
            found[..., at] = numbers(one, question, monitoring)
        columns: dict[str, NDArray[Any]] = {
            name: np.broadcast_to(
                np.array([getattr(one, name) for one in comparisons], object), shape
            )
            for name in ("metric", "arm")
        }
        columns["n"] = np.array([one.n for one in comparisons], np.int64).reshape(shape[::-1]).T
        if analysis.record.times is not None:
            times = analysis.reader.intake.zone.local(analysis.record.times[:, None])
            columns["time"] = np.broadcast_to(times, shape)
        return columns | dict(zip(NUMBERS, found, strict=True)) | {"decision": self._decisions}

    def _table(self, columns: dict[str, NDArray[Any]], simultaneous: bool) -> Table:
        analysis, alpha = self._analysis, self._analysis.plan.monitoring.alpha
        against = f": each arm against {analysis.control}" if analysis.control else ""
        return Table(
            columns,
            title=self._arm + against,
            guarantee=remarks.guarantee(analysis, simultaneous),
            alerts=[check.finding for check in self._checks if not check.passed],
            notes=remarks.notes(analysis, self._decisions),
            alpha=alpha,
            threshold=float(np.log((1 if simultaneous else analysis.sharing()) / alpha)),
        )


def _of_rows(rows: list[Any], kinds: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    return {name: np.array([row[at] for row in rows], kinds[name]) for at, name in enumerate(kinds)}
