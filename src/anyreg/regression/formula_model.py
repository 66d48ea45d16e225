"""Regression from a formula, on files and frames."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self, Unpack, cast

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Floats
from anyreg.formula.absorbed_factors import split_effects
from anyreg.locking import thread_safe
from anyreg.reading.counts import RowCounts
from anyreg.reading.intake import Progress
from anyreg.regression import explanations
from anyreg.regression.absorbed import AbsorbedEstimator
from anyreg.regression.base import Model
from anyreg.regression.blocks import Block, BlockReader
from anyreg.regression.epochs.ledger import DENSE_LOOKS
from anyreg.regression.epochs.linear import LinearEstimator
from anyreg.regression.estimator import Answers, DesignRows, Estimator
from anyreg.regression.factor_levels import Levels
from anyreg.regression.groups import GroupSearch
from anyreg.regression.options import AbsorbingOptions, Options, OptionValues
from anyreg.regression.parallel import add_steady
from anyreg.regression.period_looks import PeriodAnswers
from anyreg.regression.within import WithinFit
from anyreg.report.notes import about_looks
from anyreg.report.table import Table
from anyreg.updatable import Partitions, Updatable, spread


@thread_safe
class Regression(Model, Updatable):
    """A regression whose intervals and p-values hold however often you look.

    Parameters
    ----------
    formula
        Such as "spend ~ arm * device + history". Factors after a bar, as in
        "y ~ x | user + year", have their effects absorbed.
    weights
        A column of weights, as in weighted least squares.
    time
        A column that orders each batch and labels the looks. It must not go back across batches.
    cluster
        A column that groups rows whose errors may be related. It implies `design="fixed"`.
        With absorbed effects it is the first factor by default.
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
        absorbs = bool(split_effects(formula)[1])
        kind = AbsorbingOptions if absorbs else Options
        checked = kind.of(options, clustered=absorbs or cluster is not None)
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
        self._levels = Levels(self._reader.grouping)
        self._look_times: list[NDArray[Any]] = []
        self._last_time: NDArray[Any] | None = None

    @property
    def formula(self) -> str:
        return self._reader.formula

    @property
    def terms(self) -> list[str]:
        """The coefficients' names. A new level adds one."""
        return self._reader.design.terms[self.options.absorbs :]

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
        draft._order, draft._levels = copy.copy(self._order), self._levels.copy()
        times = []
        for block in draft._reader.read(data, progress):
            before, last = draft.n, draft._last_time
            if self.options.looks and last is not None and draft._starts_period(last, block.time):
                draft._estimator.mark()
                times.append(last)
            draft._add(draft._numbered(block), draft._reader.outcome.text, block.index)
            if block.time is not None:
                if looks := draft._estimator.look_rows(after=before):
                    times.append(block.time[np.array(looks) - before - 1])
                draft._last_time = block.time[-1:].copy()
        vars(self).update(vars(draft))
        self._look_times += times

    def _numbered(self, block: Block) -> DesignRows:
        reader, levels = self._reader, self._levels.number(block.ids)
        cluster = levels[reader.cluster] if reader.cluster else None
        effects = np.array([levels[one] for one in reader.effects]).T if reader.effects else None
        return DesignRows(
            block.X, block.y, block.weights, cluster, block.offset, block.trials, effects=effects
        )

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
            "A factor after |": options.absorbs,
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
        if self.options.absorbs:
            return self._predict_with_effects(data)
        return self._predict(*self._reader.points(data), simultaneous)

    def _predict_with_effects(self, data: object) -> Table:
        blocks, size = self._reader.points_with_levels(data)
        means, fit = np.full(size, np.nan), self._within_fit()
        for block in blocks if fit else ():
            levels = self._levels.find(block.ids)
            factors = [levels[factor] for factor in self._reader.effects]
            found = cast(WithinFit, fit).means(block.X[:, 1:], factors)
            means[block.index] = found if block.offset is None else found + block.offset
        reach = np.where(np.isnan(means), np.nan, np.inf)
        columns = {"estimate": means, "std_error": reach, "lower": -reach, "upper": reach}
        subject = "each interval holds its true value"
        return self._table(columns, subject, [explanations.PREDICTED_EFFECTS], [], np.ones(0))

    def _within_fit(self) -> WithinFit | None:
        estimator = cast(AbsorbedEstimator, self._looked_at())
        return estimator.fit(self._reader.design.width) if estimator.n else None

    def _contrasts(self) -> Floats:
        return self._reader.design.contrasts[self.options.absorbs :]

    def _groups(self) -> Mapping[str, Sequence[str]]:
        return self._reader.design.groups

    def _look_labels(self, n: NDArray[Any]) -> dict[str, NDArray[Any]]:
        if (times := self._times()) is None:
            return {}
        looks = np.searchsorted(self._estimator.look_rows(after=0), n)
        return {"time": self._reader.intake.zone.local(times[looks])}

    def _title(self) -> str:
        cluster = self._reader.cluster
        return self.formula + (f" ({self._levels.count(cluster):,} clusters)" if cluster else "")

    def _counts(self) -> RowCounts:
        return self._reader.intake.counts

    def _data_notes(self) -> list[str]:
        reader = self._reader
        if not (reader.effects and reader.cluster and (fit := self._within_fit())):
            return reader.notes
        levels = {":".join(factor): self._levels.count(factor) for factor in reader.effects}
        effects = explanations.about_effects(levels, ":".join(reader.cluster), fit.singletons)
        return [*effects, *reader.notes]

    def _alerts(self, widening: Floats) -> list[str]:
        groups = None if self.settings["independent"] else self._reader.groups
        alerts = [*super()._alerts(widening), *(groups.alerts(self.n) if groups else ())]
        if self._reader.effects and (fit := self._within_fit()):
            against = (self._contrasts()[:, 1:] != 0) * fit.negative_weights()
            alerts += explanations.staggered(self.terms, against.max(axis=1, initial=0.0))
        return alerts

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
            "levels": self._levels.saved(),
            "look_times": self._times(),
        }
        return super()._saved() | own

    def _restore(self, saved: dict[str, Any]) -> None:
        super()._restore(saved)
        self._reader.restore(saved["reader"])
        if self._reader.groups and saved["groups"]:
            self._reader.groups = GroupSearch.restored(saved["groups"])
        self._levels.restore(saved["levels"])
        if (times := saved["look_times"]) is not None:
            self._look_times, self._last_time = [times[:-1]], times[-1:]

    def __repr__(self) -> str:
        return f"Regression({self.formula!r}, n={self.n})"


def fit(formula: str, data: object, **options: Any) -> Regression:
    """Fit a formula to a frame, a file or dicts. The options are those of `Regression`.

    The model that comes back takes more rows through `update`.
    """
    return Regression(formula, **options).update(data)
