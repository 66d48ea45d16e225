"""What every regression answers, whether it was fed arrays or frames."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Floats
from anyreg.data.cells import suggest
from anyreg.engine.inference import Estimates, p_value
from anyreg.engine.ledger import Ledger
from anyreg.errors import OptionError
from anyreg.models import notes
from anyreg.models.options import Options, is_number
from anyreg.models.order import OrderCheck
from anyreg.report.table import Table


class Model(ABC):
    """A ledger of rows, and the names of the contrasts that users call its terms."""

    def __init__(self, width: int, options: Options) -> None:
        self.options = options
        self._ledger = Ledger(width, options.every)
        self._order = OrderCheck()
        self._inference = options.inference()

    @property
    def n(self) -> int:
        """The number of rows used."""
        return self._ledger.n

    @property
    @abstractmethod
    def terms(self) -> list[str]:
        """The coefficients' names."""

    @abstractmethod
    def _contrasts(self) -> Floats:
        """Each term as a contrast of the ledger's coefficients."""

    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _data_notes(self) -> list[str]:
        """Sentences about rows that were left out."""

    def _groups(self) -> Mapping[str, Sequence[str]]:
        """Names that stand for several terms."""
        return {}

    def _look_labels(self, n: NDArray[Any]) -> dict[str, NDArray[Any]]:
        return {}

    def summary(self) -> Table:
        """A row for each term: its estimate, its interval and the evidence that it is not zero."""
        return self._term_table(
            self.terms, self._inference.current(self._ledger, self._contrasts())
        )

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
        estimates = self._inference.current(self._ledger, contrast, float(value))
        tested = [f"The p-value tests whether the contrast is {value:g}."] if value else []
        return self._term_table([_spell(weights)], estimates, tested)

    def test(self, terms: str | Iterable[str]) -> Table:
        """The evidence that the terms are not all zero. A category's name means its terms."""
        names = self._expand(terms)
        contrasts = self._rows_of(names)
        each = self._inference.current(self._ledger, contrasts)
        if len(names) == 1:
            return self._term_table(names, each)
        log_e = np.array([self._inference.joint_log_evidence(self._ledger, contrasts)])
        blank = np.array([np.nan])
        joint = Estimates(each.n[:1], blank, blank, blank, blank, p_value(log_e), log_e)
        columns = {"term": np.array([", ".join(names)], dtype=object), **vars(joint)}
        return self._table(columns, notes.about_terms(names, each))

    def path(self, terms: str | Iterable[str] | None = None) -> Table:
        """A row for each look and term, the last row included. `.plot()` draws it."""
        names = self.terms if terms is None else self._expand(terms)
        estimates = self._inference.path(self._ledger, self._rows_of(names))
        columns = {
            "term": np.resize(np.array(names, dtype=object), len(estimates.n)),
            "n": estimates.n,
            **self._look_labels(estimates.n),
            **vars(estimates),
        }
        return self._table(columns, [])

    def _predict(self, rows: Floats) -> Table:
        """The mean outcome at design rows; a row that holds NaN has no estimate."""
        complete = ~np.isnan(rows).any(axis=1)
        found = self._inference.current(self._ledger, rows[complete], None)
        columns = {}
        for name in ("estimate", "std_error", "lower", "upper"):
            columns[name] = np.full(len(rows), np.nan)
            columns[name][complete] = getattr(found, name)
        return self._table(columns, ["Each interval is for one row's mean, not for its outcome."])

    def _add(self, X: Floats, y: Floats, weights: Floats | None) -> None:
        self._ledger.add(X, y, weights)
        self._order.add(y, weights)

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

    def _term_table(self, names: list[str], found: Estimates, more: Sequence[str] = ()) -> Table:
        columns = {"term": np.array(names, dtype=object), **vars(found)}
        return self._table(columns, [*more, *notes.about_terms(names, found)])

    def _table(self, columns: dict[str, NDArray[Any]], more: list[str]) -> Table:
        last = self._ledger.latest().base
        if self._order.looks_sorted(last.residual_sum * last.noisy):
            more = [notes.SORTED, *more]
        return Table(
            columns,
            title=self._title(),
            guarantee=self.options.guarantee(),
            notes=[*self._data_notes(), *more],
            alpha=self.options.alpha,
        )


def _spell(weights: Mapping[str, float]) -> str:
    """A contrast as a person would write it: a - 0.5*b."""
    parts = [
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):g}*'}{term}"
        for term, weight in weights.items()
        if weight
    ]
    return " ".join(parts).removeprefix("+ ")
