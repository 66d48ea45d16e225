"""Regression from a formula, on files and frames."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self, Unpack, cast

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Floats
from anyreg.locking import thread_safe
from anyreg.reading.counts import RowCounts
from anyreg.reading.intake import Progress
from anyreg.reading.numbering import Numbering
from anyreg.regression.base import Model
from anyreg.regression.blocks import BlockReader
from anyreg.regression.epochs.ledger import DENSE_LOOKS
from anyreg.regression.epochs.linear import LinearEstimator
from anyreg.regression.estimator import Answers, DesignRows, Estimator
from anyreg.regression.groups import GroupSearch
from anyreg.regression.options import Options, OptionValues
from anyreg.regression.parallel import add_steady
from anyreg.regression.period_looks import PeriodAnswers
from anyreg.report.notes import about_looks
from anyreg.report.table import Table
from anyreg.updatable import Partitions, Updatable, spread


@thread_safe
class Regression(Model, Updatable):
    """A regression whose intervals and p-values hold however often you look.

    Parameters
    ----------
    formula
        Such as "spend ~ arm * device + history".
    weights
        A column of weights, as in weighted least squares.
    time
        A column that orders each batch and labels the looks. It must not go back across batches.
    cluster
        A column that groups rows whose errors may be related. It implies `design="fixed"`.
    independent
        Declare that rows are unrelated, although a column that repeats fixes one of the variables.
    offset
        A column that is added to the linear predictor, or "log(column)" for an exposure.
    trials
        For the logistic family, a column of trials, of which the outcome counts the successes.
    family
        "linear", "logistic" or "poisson".
    alpha
        The chance that an interval ever misses its coefficient; 0.05 by default.
    noise
        "robust" (asymptotic), or "gaussian", `SubGaussian(sigma)` or `Bounded(low, high)` (exact).
        For the logistic and Poisson families the exact one is "model".
    design
        "adaptive", or "fixed" if no covariate depends on an earlier outcome.
    looks
        "hour", "day" or "week": look only when such a period of `time` ends, and pay only for that.
    stop_at
        The planned last row or, with `looks`, a date or a duration such as "28d". Intervals are
        narrowest there, and later rows are ignored.
    horizon
        The row count at which intervals should be narrowest. They stay valid before and after.
    every
        Rows between the looks of `path`. By default looks are at most 10% of the rows apart.

    >>> rng = np.random.default_rng(0)
    >>> arm = rng.choice(["a", "b"], 4000)
    >>> rows = {"arm": arm, "y": (arm == "b") + rng.standard_normal(4000)}
    >>> effect = Regression("y ~ arm").update(rows).summary()[1]
    >>> effect["term"], effect["lower"] < 1 < effect["upper"], effect["p_value"] < 0.05
    ('arm[T.b]', True, True)
    """

    _saved_kind = "formula_regression"
    DECLARATIONS = ("independent",)

    def __init__(
        self,
        formula: str,
        *,
        weights: str | None = None,
        time: str | None = None,
        cluster: str | None = None,
        independent: bool = False,
        offset: str | None = None,
        trials: str | None = None,
        **options: Unpack[OptionValues],
    ) -> None:
        checked = Options.of(options, clustered=cluster is not None)
        checked.check_columns(weights=weights is not None, trials=trials is not None)
        self._reader = BlockReader(
            formula,
            weights,
            time,
            cluster,
            offset,
            trials,
            checked,
            counts_events=checked.family != "linear",
            independent=independent,
        )
        super().__init__(
            self._reader.design.width,
            checked,
            formula=formula,
            weights=weights,
            time=time,
            cluster=cluster,
            independent=bool(independent),
            offset=offset,
            trials=trials,
        )
        self._clusters = Numbering()
        self._look_times: list[NDArray[Any]] = []
        self._last_time: NDArray[Any] | None = None

    @property
    def formula(self) -> str:
        return self._reader.formula

    @property
    def terms(self) -> list[str]:
        """The coefficients' names. A new level adds one."""
        return self._reader.design.terms

    def declare(self, *, independent: bool) -> Self:
        """Settle the alert on groups of rows, without reading the rows again."""
        self.settings = self.settings | {"independent": bool(independent)}
        return self

    def _update(self, data: object, progress: Progress | None) -> None:
        if type(data) is dict and self.n and (reader := self._reader.row_reader):
            row = reader.read(data)
            if row and self._add_row(*row):
                return
        draft = copy.copy(self)
        draft._reader, draft._estimator = self._reader.copy(), self._estimator.copy()
        draft._order, draft._clusters = copy.copy(self._order), copy.copy(self._clusters)
        times = []
        for block in draft._reader.read(data, progress):
            before, last = draft.n, draft._last_time
            if self.options.looks and last is not None and draft._starts_period(last, block.time):
                draft._estimator.mark()
                times.append(last)
            cluster = None if block.cluster is None else draft._clusters.number(block.cluster)
            rows = DesignRows(block.X, block.y, block.weights, cluster, block.offset, block.trials)
            draft._add(rows, draft._reader.outcome.text, block.index)
            if block.time is not None:
                if looks := draft._estimator.look_rows(after=before):
                    times.append(block.time[np.array(looks) - before - 1])
                draft._last_time = block.time[-1:].copy()
        vars(self).update(vars(draft))
        self._look_times += times

    def _starts_period(self, last: Any, times: Any) -> bool:
        periods: Any = self._reader.intake.period_numbers(np.append(last, times[:1]))
        return bool(periods[1] > periods[0])

    def _looked_at(self) -> Estimator:
        """The estimator without the rows that wait for the end of their period."""
        estimator, last = self._estimator, self._last_time
        if last is None or self._reader.intake.look_is_due(last[0]):
            return estimator
        if estimator.look_rows(after=0):
            return estimator.at_last_mark()
        return self.options.estimator(self._reader.design.width, self._boundaries)

    def _progress(self, estimator: Estimator) -> Floats | None:
        rows = np.unique([*estimator.look_rows(after=0), estimator.n])
        return self._reader.intake.progress(cast(Any, self._times())[: len(rows)], rows)

    def _answering(self) -> Answers:
        estimator = self._in_order(self._looked_at())
        if not (self.options.spends and estimator.n):
            return estimator
        return PeriodAnswers(
            cast(LinearEstimator, estimator),
            self._boundaries.spending,
            self._progress(estimator),
            self.options.clustered,
        )

    def _about_looks(self) -> list[str]:
        estimator, intake = self._looked_at(), self._reader.intake
        progress = self._progress(estimator) if estimator.n and intake.periods else None
        final = self.n == self.options.last_row or (progress is not None and progress[-1] == 1)
        return about_looks(self.options, intake, waiting=self.n - estimator.n, final=final)

    def _keeps_rows(self) -> str | None:
        options = self.options
        keeping = {
            f"family={options.family!r}": options.family != "linear",
            "cluster": options.clustered,
            f"every below {DENSE_LOOKS}": (options.every or DENSE_LOOKS) < DENSE_LOOKS,
        }
        return next((option for option, keeps in keeping.items() if keeps), None)

    def _spread(self, parts: Partitions) -> "Regression":
        return super()._spread(parts) if self.options.looks else spread(self, parts, add_steady)

    def margins(self, data: object = None, *, simultaneous: bool = False) -> Table:
        """Each variable's effect on the mean outcome, averaged over the model's rows or `data`.

        A number has one slope, however many terms hold it, and a category a step from its
        reference to each other level. Where the model keeps too little, it asks for `data`.
        """
        from anyreg.regression.margins.of_formulas import formula_margins

        return self._margins(lambda fit: formula_margins(self._reader, fit, data), simultaneous)

    def predict(self, data: object, *, simultaneous: bool = False) -> Table:
        """The mean outcome at each row. With `simultaneous`, a band for all points at once."""
        return self._predict(*self._reader.points(data), simultaneous)

    def _contrasts(self) -> Floats:
        return self._reader.design.contrasts

    def _groups(self) -> Mapping[str, Sequence[str]]:
        return self._reader.design.groups

    def _look_labels(self, n: NDArray[Any]) -> dict[str, NDArray[Any]]:
        if (times := self._times()) is None:
            return {}
        looks = np.searchsorted(self._estimator.look_rows(after=0), n)
        return {"time": self._reader.intake.zone.local(times[looks])}

    def _title(self) -> str:
        clusters = f" ({self._clusters.count:,} clusters)" if self.options.clustered else ""
        return self.formula + clusters

    def _counts(self) -> RowCounts:
        return self._reader.intake.counts

    def _data_notes(self) -> list[str]:
        return self._reader.notes

    def _alerts(self, widening: Floats) -> list[str]:
        groups = None if self.settings["independent"] else self._reader.groups
        return [*super()._alerts(widening), *(groups.alerts(self.n) if groups else ())]

    def _times(self) -> NDArray[Any] | None:
        """The time at each look, and then at the last row."""
        return (
            None
            if self._last_time is None
            else np.concatenate([*self._look_times, self._last_time])
        )

    def _saved(self) -> dict[str, Any]:
        own = {
            "reader": self._reader.saved(),
            "groups": self._reader.groups and self._reader.groups.saved(),
            "clusters": self._clusters.names,
            "look_times": self._times(),
        }
        return super()._saved() | own

    def _restore(self, saved: dict[str, Any]) -> None:
        super()._restore(saved)
        self._reader.restore(saved["reader"])
        if self._reader.groups and saved["groups"]:
            self._reader.groups = GroupSearch.restored(saved["groups"])
        self._clusters = Numbering.of(saved["clusters"])
        if (times := saved["look_times"]) is not None:
            self._look_times, self._last_time = [times[:-1]], times[-1:]

    def __repr__(self) -> str:
        return f"Regression({self.formula!r}, n={self.n})"


def fit(formula: str, data: object, **options: Any) -> Regression:
    """Fit a formula to a frame, a file or dicts. The options are those of `Regression`.

    The model that comes back takes more rows through `update`.
    """
    return Regression(formula, **options).update(data)
