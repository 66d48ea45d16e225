"""What every regression answers, whether it was fed arrays or frames."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from anyreg.arguments import is_number
from anyreg.arrays import Floats, Integers
from anyreg.errors import DataError, OptionError
from anyreg.inference.declared import Bounded
from anyreg.inference.evidence import Question, p_value
from anyreg.inference.order import OrderCheck
from anyreg.locking import thread_safe
from anyreg.reading.counts import RowCounts
from anyreg.regression import explanations, outcomes
from anyreg.regression.epochs.linear import LinearEstimator
from anyreg.regression.estimator import Answers, DesignRows, Estimates, Estimator
from anyreg.regression.options import Boundaries, Options
from anyreg.report.notes import final_row
from anyreg.report.table import Table
from anyreg.state.saveable import Saveable
from anyreg.wording import suggest

if TYPE_CHECKING:
    import pandas as pd

    from anyreg.regression.margins.effect_intervals import Margins

# Declared independence that is off by less than this factor on the width is not worth an alert.
NOTABLE_WIDENING = 1.1


@thread_safe
class Model(Saveable):
    """An estimator, and the names of the contrasts that users call its terms."""

    def __init__(self, width: int, options: Options, **settings: Any) -> None:
        given = {name: value for name, value in vars(options).items() if name != "clustered"}
        super().__init__(**settings, **given)
        self.options = options
        self._boundaries = options.boundaries()
        self._estimator: Estimator = options.estimator(width, self._boundaries)
        self._order = OrderCheck()

    @property
    def n(self) -> int:
        """The number of rows used."""
        return self._estimator.n

    @property
    @abstractmethod
    def terms(self) -> list[str]:
        """The coefficients' names."""

    @abstractmethod
    def _contrasts(self) -> Floats:
        """Each term as a contrast of the estimator's coefficients."""

    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _counts(self) -> RowCounts: ...

    def _data_notes(self) -> list[str]:
        """Sentences about how the rows were read."""
        return self._counts().notes

    def _about_looks(self) -> list[str]:
        final = self.n == self.options.last_row
        return final_row(self.options, self._counts().past_stop) if final else []

    def _saved(self) -> dict[str, Any]:
        return {
            "boundaries": self._boundaries.saved(),
            "estimator": self._estimator.saved(),
            "order": self._order.saved(),
        }

    def _restore(self, saved: dict[str, Any]) -> None:
        self._boundaries = Boundaries.restored(saved["boundaries"])
        self._estimator = self.options.estimator(0, self._boundaries)
        self._estimator.restore(saved["estimator"])
        self._order = OrderCheck.restored(saved["order"])

    def _groups(self) -> Mapping[str, Sequence[str]]:
        """Names that stand for several terms."""
        return {}

    def _look_labels(self, n: NDArray[Any]) -> dict[str, NDArray[Any]]:
        return {}

    def summary(self, *, simultaneous: bool = False) -> Table:
        """A row for each term: its estimate, its interval and the evidence that it is not zero.

        With `simultaneous`, alpha is the chance that any of the intervals ever misses.
        """
        names, question = self.terms, self._question(self.terms, simultaneous)
        found, wide = self._answering().summary(self._contrasts(), question)
        found = self._bounded(found, self._contrasts(), question)
        return self._term_table(names, found, question, explanations.narrower_if_fixed(names, wide))

    def contrast(self, weights: Mapping[str, float], value: float = 0.0) -> Table:
        """One row for a weighted sum of terms, tested against `value`.

        The guarantee is for a contrast that was chosen without seeing the outcomes.
        """
        if not isinstance(weights, Mapping) or not all(map(is_number, weights.values())):
            raise OptionError(
                f"A contrast maps terms to finite numbers, as {{'a': 1}} does, not {weights!r}."
            )
        if not any(weights.values()):
            raise OptionError("A contrast needs at least one weight that is not zero.")
        if not is_number(value):
            raise OptionError(f"value must be a finite number, not {value!r}.")
        contrast = np.array([list(weights.values())], dtype=float) @ self._rows_of(weights)
        question = Question(self.options.alpha, float(value))
        tested = [f"The p-value tests whether the contrast is {value:g}."] if value else []
        found = self._bounded(self._answering().current(contrast, question), contrast, question)
        return self._term_table([_spell(weights)], found, question, tested)

    def test(self, terms: str | Iterable[str]) -> Table:
        """The evidence that the terms are not all zero. A category's name means its terms."""
        names, question = self._expand(terms), Question(self.options.alpha)
        contrasts = self._rows_of(names)
        each = self._bounded(self._answering().current(contrasts, question), contrasts, question)
        if len(names) == 1:
            return self._term_table(names, each, question)
        log_e, blank = (
            np.array([self._answering().joint_log_evidence(contrasts)]),
            np.array([np.nan]),
        )
        numbers = each.n[:1], blank, blank, blank, blank, p_value(log_e), log_e
        joint = Estimates(*numbers, each.widening[:1], each.cause[:1])
        columns = {"term": np.array([", ".join(names)], dtype=object), **joint.columns}
        subject = "the p-value stays above alpha, if the terms are all zero,"
        return self._table(
            columns, subject, explanations.about_terms(names, each), names, each.widening
        )

    def path(
        self, terms: str | Iterable[str] | None = None, *, simultaneous: bool = False
    ) -> Table:
        """A row for each look and term, the last row included. `.plot()` draws it."""
        names = self.terms if terms is None else self._expand(terms)
        question = self._question(names, simultaneous)
        contrasts = self._rows_of(names)
        found = self._bounded(self._answering().path(contrasts, question), contrasts, question)
        columns = {
            "term": np.tile(np.array(names, dtype=object), len(found.n) // max(len(names), 1)),
            "n": found.n,
            **self._look_labels(found.n),
            **found.columns,
        }
        columns |= outcomes.ratio_columns(self.options.family, columns)
        return self._table(
            columns, _subject(question), [], names, found.widening[len(found.n) - len(names) :]
        )

    def report(
        self,
        path: str | PathLike[str] | None = None,
        *,
        terms: str | Iterable[str] | None = None,
        simultaneous: bool = False,
    ) -> str:
        """One self-contained HTML page, with pictures of `terms`. It is also written to `path`."""
        from anyreg.report.page import page, written

        summary = self.summary(simultaneous=simultaneous)
        return written(page(summary, self.path(terms, simultaneous=simultaneous)), path)

    @property
    def params(self) -> "pd.Series":
        """The summary's estimates by term, with NaN for a term that is not identified."""
        import pandas as pd

        return pd.Series(self._untested(self.options).estimate, self.terms)

    def conf_int(self, alpha: float | None = None) -> "pd.DataFrame":
        """The anytime-valid intervals by term, with their ends in the columns 0 and 1.

        They are the summary's, and so wider than those of statsmodels, which hold for one look.
        `alpha` is the model's by default. `.attrs` holds the guarantee, and alerts are warnings.
        """
        import pandas as pd

        options = self.options if alpha is None else replace(self.options, alpha=alpha)
        found = self._untested(options)
        ends = pd.DataFrame({0: found.lower, 1: found.upper}, self.terms)
        guarantee = explanations.guarantee(options, _subject(Question(options.alpha)))
        ends.attrs = {"guarantee": guarantee, "alerts": self._alerts(found.widening)}
        for alert in ends.attrs["alerts"]:
            warnings.warn(alert, stacklevel=3)
        return ends

    def cov_params(self) -> "pd.DataFrame":
        """The estimates' covariance by term. Its diagonal is the summary's `std_error` squared.

        It is for scale: an interval of ±1.96 standard errors does not survive a second look.
        """
        import pandas as pd

        from anyreg.regression.fitted import covariance

        found = self._untested(self.options)
        std_error = np.where(np.isnan(found.estimate), np.nan, found.std_error)
        matrix = covariance(self._looked_at(), self._contrasts(), std_error)
        return pd.DataFrame(matrix, self.terms, self.terms)

    def _untested(self, options: Options) -> Estimates:
        contrasts, question = self._contrasts(), Question(options.alpha, None)
        return self._bounded(self._answering().current(contrasts, question), contrasts, question)

    def _margins(self, find: Callable[[Estimator], "Margins"], simultaneous: bool) -> Table:
        estimator = self._looked_at()
        if not estimator.n:
            lack = "the first period has ended" if self.n else "the model has had a complete row"
            raise DataError(f"There are no marginal effects before {lack}.")
        margins = find(estimator)
        if not margins.names:
            raise OptionError(" ".join(["The model has no variable to change.", *margins.notes]))
        question = self._question(margins.names, simultaneous)
        # The mix of related rows varies by more than their number shows.
        population = margins.over.is_sample and not self.options.clustered
        found, fixed, notes = margins.answer(self._answering(), question, population=population)
        labels = {"term": margins.names, "change": margins.changes}
        columns = {name: np.array(words, dtype=object) for name, words in labels.items()}
        subject = _subject(question)
        table = self._table(columns | found.columns, subject, notes, margins.names, found.widening)
        guarantee = explanations.guarantee(self.options, subject, approximate=not fixed)
        if not fixed:
            guarantee += explanations.averaged(margins.over.rows, population=population)
        return replace(table, title=f"Average marginal effects: {table.title}", guarantee=guarantee)

    def _predict(self, rows: Floats, offset: Floats, simultaneous: bool) -> Table:
        """The mean outcome at design rows; a row that holds NaN has no estimate."""
        complete = ~(np.isnan(rows).any(axis=1) | np.isnan(offset))
        question = Question(self.options.alpha, None, band=simultaneous)
        found = self._answering().current(rows[complete], question)
        columns = {}
        for name in ("estimate", "std_error", "lower", "upper"):
            columns[name] = np.full(len(rows), np.nan)
            columns[name][complete] = getattr(found, name)
        more = ["Each interval is for one row's mean, not for its outcome."]
        means = outcomes.mean_columns(self.options.family, columns, offset)
        places = [f"row {row + 1}" for row in np.flatnonzero(complete)]
        if isinstance(noise := self.options.noise, Bounded):
            means |= outcomes.within_bounds(noise, means)
        return self._table(means, _subject(question), more, places, found.widening)

    def _add(self, rows: DesignRows, outcome: str, index: Integers | Sequence[int]) -> None:
        """`index` is each row's place in its batch, for errors."""
        rows = checked_rows(rows, self.options, outcome, index)
        self._estimator.add(rows)
        self._order.add(rows.y, rows.weights if rows.trials is None else rows.mass)

    def _add_row(self, x: Floats, y: float) -> bool:
        """The compiled way, for one float64 row with nothing new or wrong in it."""
        engine, options = self._estimator, self.options
        if (
            type(engine) is LinearEstimator
            and engine.ledger.n != options.last_row
            and (type(noise := options.noise) is not Bounded or noise.low <= y <= noise.high)
            and engine.ledger.add_row(x, y)
        ):
            self._order.add_one(y, 1.0)
            return True
        return False

    def _bounded(self, found: Estimates, contrasts: Floats, question: Question) -> Estimates:
        """With the intervals of mean outcomes cut to the declared bounds."""
        noise, engine = self.options.noise, self._estimator
        # Less an offset, a mean may lie anywhere. Arrays may bring one with any batch.
        if not isinstance(noise, Bounded) or self.settings.get("offset", "any") is not None:
            return found
        is_mean = np.resize(cast(LinearEstimator, engine).averages_rows(contrasts), len(found.n))
        ends = outcomes.within_bounds(noise, found.columns, is_mean)
        found = replace(found, lower=ends["lower"], upper=ends["upper"])
        value = question.value or 0.0
        if noise.low <= value <= noise.high or not is_mean.any():
            return found
        # No mean can have this value, so any evidence against it is valid.
        own = Table(found.columns)["log_e_value"] + np.log(question.together)
        left_out = (value < found.lower) | (found.upper < value)
        own = np.where(left_out, np.maximum(own, np.nextafter(question.surprise, np.inf)), own)
        p, log_e = question.evidence(own, found.lower, found.upper)
        return replace(found, p_value=p, log_e_value=log_e)

    def _sorted(self) -> bool:
        return self._order.may_be_sorted and self._order.looks_sorted(self._estimator.residual_sum)

    def _looked_at(self) -> Estimator:
        """The estimator as it was at the last look."""
        return self._estimator

    def _answering(self) -> Answers:
        return self._in_order(self._estimator)

    def _in_order(self, estimator: Estimator) -> Estimator:
        return estimator.as_sorted() if self._sorted() else estimator

    def _question(self, names: Sequence[str], simultaneous: bool) -> Question:
        return Question(self.options.alpha, together=max(len(names), 1) if simultaneous else 1)

    def _expand(self, terms: str | Iterable[str]) -> list[str]:
        given = (
            list(terms) if isinstance(terms, Iterable) and not isinstance(terms, str) else [terms]
        )
        groups = self._groups()
        names = [name for term in map(str, given) for name in groups.get(term) or [term]]
        if not names:
            raise OptionError("Name at least one term.")
        return list(dict.fromkeys(names))

    def _rows_of(self, names: Iterable[str]) -> Floats:
        positions = {term: position for position, term in enumerate(self.terms)}
        for name in names:
            if name not in positions:
                raise OptionError(
                    f"The model has no term {name!r}. {suggest(str(name), self.terms)}"
                )
        return self._contrasts()[[positions[name] for name in names]]

    def _term_table(
        self, names: list[str], found: Estimates, question: Question, more: Sequence[str] = ()
    ) -> Table:
        columns = {"term": np.array(names, dtype=object), **found.columns}
        columns |= outcomes.ratio_columns(self.options.family, columns)
        return self._table(
            columns,
            _subject(question),
            [*explanations.about_terms(names, found), *more],
            names,
            found.widening,
        )

    def _table(
        self,
        columns: dict[str, NDArray[Any]],
        subject: str,
        more: list[str],
        names: Sequence[str],
        widening: Floats,
    ) -> Table:
        """`widening` is that of each of `names` at the last look."""
        alerts = self._alerts(widening)
        if self.options.noise == "robust":
            more = [*explanations.widened(names, widening), *more]
        if (self.options.last_row or self.options.spends) and "log_e_value" in columns:
            # A p-value that holds only at some rows is not the inverse of an e-value.
            columns["log_e_value"] = np.full(len(columns["n"]), np.nan)
        family = self.options.family
        implied = [*self._about_looks(), *explanations.about_options(self.options, self.n)]
        return Table(
            columns,
            title=self._title() + ("" if family == "linear" else f" ({family})"),
            guarantee=explanations.guarantee(self.options, subject),
            alerts=alerts,
            notes=[*implied, *self._data_notes(), *more],
            alpha=self.options.alpha,
        )

    def _alerts(self, widening: Floats) -> list[str]:
        if self._sorted():
            return [explanations.SORTED]
        if self.options.noise == "robust":
            return []
        refuted = self._order.refutes_independence(self._estimator.residual_sum)
        return [explanations.REFUTED] if refuted or (widening > NOTABLE_WIDENING).any() else []


def checked_rows(
    rows: DesignRows, options: Options, outcome: str, index: Integers | Sequence[int]
) -> DesignRows:
    """The rows as the engine takes them, once their outcomes are known to be possible."""
    if isinstance(options.noise, Bounded):
        options.noise.check(outcome, rows.y, index)
    if options.family != "linear":
        outcomes.check_outcome(options.family, outcome, rows.y, rows.trials, index)
        if rows.offset is not None:
            outcomes.check_offset(rows.offset, index)
    elif rows.offset is not None:
        rows = replace(rows, y=rows.y - rows.offset)
    if rows.trials is not None:
        rows = replace(rows, y=rows.y / rows.trials)
    return rows


def _subject(question: Question) -> str:
    if question.band:
        return "the band holds the true mean at all points at once"
    if question.together > 1:
        return f"all {question.together} intervals hold their true values at once"
    return "each interval holds its true value"


def _spell(weights: Mapping[str, float]) -> str:
    """A contrast as a person would write it: a - 0.5*b."""
    parts = [
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):g}*'}{term}"
        for term, weight in weights.items()
        if weight
    ]
    return " ".join(parts).removeprefix("+ ")
