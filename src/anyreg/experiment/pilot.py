"""Earlier rows, measured as an experiment would measure them, to show what a plan may expect."""

from collections.abc import Generator, Iterable
from typing import Any

import numpy as np

from anyreg.arrays import Floats, grown
from anyreg.errors import DataError, OptionError
from anyreg.experiment import health
from anyreg.experiment.ab_model import Experiment
from anyreg.experiment.analysis import Analysis
from anyreg.experiment.analysis_plan import AnalysisPlan, names
from anyreg.experiment.collector import Collector
from anyreg.experiment.measuring import measure
from anyreg.experiment.numbered_rows import NumberedRows
from anyreg.experiment.outcome import Bins, Outcome
from anyreg.experiment.pairs import pooled
from anyreg.experiment.rows import ExperimentReader
from anyreg.experiment.unit_monitor import UnitMonitor
from anyreg.experiment.windows import Span
from anyreg.inference.numerics import or_one

# A relative error of the variance that moves a power of 80% by about four points.
NOTABLE_ERROR = 0.06


class _KeepingCollector(Collector):
    """Moments do not show how a long tail is made up, so this keeps the rows as well."""

    def __init__(self, plan: AnalysisPlan, reader: ExperimentReader) -> None:
        super().__init__(plan, reader)
        self.kept: list[NumberedRows] = []

    def batches(self, *args: Any, **options: Any) -> Generator[NumberedRows, None, None]:
        for batch in super().batches(*args, **options):
            if not self.plan.has_units:
                self.kept.append(batch)  # which the monitor caps in place
            yield batch


class Pilot(Experiment):
    """An experiment in which every row has the same arm."""

    def __init__(
        self,
        metric: str | None,
        covariates: str | Iterable[str] | None,
        unit: str | None,
        time: str | None,
        window: Span | None,
    ) -> None:
        if not isinstance(metric, str):
            raise OptionError("A pilot needs one metric: a column or an expression.")
        super().__init__("(no arm)", metric, unit=unit, time=time, window=window)
        covariates, windowed = names("covariates", covariates), window is not None
        reader = ExperimentReader(
            None, [metric], covariates, unit=unit, time=time, windowed=windowed
        )
        self._data = _KeepingCollector(self.protocol, reader)
        self._batches = self._data.kept

    def outcome(self, data: object) -> tuple[Outcome, list[str]]:
        """What these data show of one row or unit, and notes on it."""
        self._update(data, None)
        if not self.n:
            raise DataError("The pilot has no usable rows.")
        analysis = self._analysis()
        if any(one.quantile for one in analysis.metrics.values()):
            raise OptionError(
                "A plan is for a mean or a rate, not a quantile. Plan for the share of rows beyond "
                "it instead, as in 'latency > 300'."
            )
        if self.protocol.windows and not analysis.record.rows[-1]:
            raise DataError("No unit's window closes within the pilot. Give a longer pilot.")
        (arm,), (metric,) = self.arms(), analysis.columns
        if failed := [check for check in health.checks(analysis) if check.check == "Blanks"]:
            raise DataError(failed[0].finding)
        n, mean, sd, adjusted = arm["n"], arm["mean"], arm["sd"], arm["adjusted_sd"]
        twice = pooled(analysis.history(metric), [0, 0], weighted=False)
        own = measure(twice, analysis.own_columns(metric)).at(-1).measure
        if not own.sides.row_variance > 0:
            raise DataError(f"{arm['metric']!r} shows no noise in the pilot, so it gives no sd.")
        what = "units" if self.protocol.has_units else "rows"
        notes = [
            f"The pilot's {n:,} {what} give {arm['metric']} a mean of {mean:.4g} and an sd of "
            f"{sd:.4g}" + (f", or {adjusted:.4g} after the covariates." if adjusted < sd else ".")
        ]
        if left_out := self._counts().left_out:
            notes.append(f"Pilot rows left out for a missing cell: {left_out:,}.")
        values, covariates = np.split(self._values(analysis), [len(analysis.columns[metric])])
        log_scale = analysis.metrics[metric].log_scale
        rate = len(values) == 1 and bool(np.all((values == 0) | (values == 1))) and not log_scale
        outcome = Outcome(
            mean,
            sd * np.sqrt((n - 1) / n) if rate else sd,
            rate=rate,
            bins=_bins(values, covariates, mean),
            multiplied=bool(values.min() >= 0) and not (rate or log_scale),
            unexplained=(adjusted / sd) ** 2,
            denominator_error=own.denominator_error * n,
            log_scale=log_scale,
        )
        if (error := np.sqrt(max(outcome.bins.shape[1] - 1, 0.0) / n)) > NOTABLE_ERROR:
            notes.append(
                f"The pilot's variance has a standard error of {error:.0%}, and the rows needed "
                "are at least as uncertain. A longer pilot would help."
            )
        return outcome, notes

    def _values(self, analysis: Analysis) -> Floats:
        """The metric's columns and then the covariates, for the rows or units that have it."""
        monitor, record = self._data.monitor, analysis.record
        if isinstance(monitor, UnitMonitor):
            units, present = monitor.table.values(np.arange(record.members.tallies[-1].n))
            for column, cap in zip(units.values, record.caps, strict=False):
                np.minimum(column, cap.value, out=column)
            return units.values[:, present.all(axis=0)]
        parts = [batch.rows.values[:, batch.present.all(axis=0)] for batch in self._batches]
        width = max(map(len, parts))
        return np.hstack([grown(part, (width, part.shape[1])) for part in parts])


def _bins(values: Floats, covariates: Floats, level: float) -> Bins:
    """A ratio's residual is the delta method's. The guard sees its column of heavier tails."""
    residuals = values[0] - (level * values[1] if len(values) > 1 else level)
    if len(covariates):
        known = _standardised(covariates)
        residuals -= np.linalg.lstsq(known @ known.T, known @ residuals)[0] @ known
    return Bins.of(residuals, values[np.square(_standardised(values) ** 2).sum(axis=1).argmax()])


def _standardised(columns: Floats) -> Floats:
    centred = columns - columns.mean(axis=1, keepdims=True)
    return np.asarray(centred / or_one(centred.std(axis=1, keepdims=True)))
