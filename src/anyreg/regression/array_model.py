"""Regression on plain arrays."""

from functools import cache, partial
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from anyreg.arguments import count
from anyreg.arrays import MOST_COLUMNS, Floats
from anyreg.errors import DataError, OptionError
from anyreg.inference.evidence import Question
from anyreg.locking import thread_safe
from anyreg.pairing import require_same_index
from anyreg.reading.counts import RowCounts
from anyreg.reading.matrices import as_column, as_matrix, as_numbers, gaps_in, read_batch
from anyreg.regression.base import Model
from anyreg.regression.estimator import DesignRows
from anyreg.regression.options import Options, OptionValues
from anyreg.report.table import Table

_FLOAT = np.dtype(np.float64)


@cache
def _ends_alone(alpha: float) -> Question:
    return Question(alpha, None)


@thread_safe
class LinearModel(Model):
    """Anytime-valid regression on `n_features` columns, named x0, x1, …

    No intercept is added: give it a column of ones. The options are `Regression`'s, less those
    that name columns.

    >>> rng = np.random.default_rng(0)
    >>> X = np.c_[np.ones(5000), rng.standard_normal(5000)]
    >>> model = LinearModel(2).update(X, X @ [1.0, 2.0] + rng.standard_normal(5000))
    >>> lower, upper = model.interval(1)
    >>> 1.9 < lower < 2.0 < upper < 2.1
    True
    """

    _saved_kind = "array_regression"

    def __init__(self, n_features: int, **options: Unpack[OptionValues]) -> None:
        self.n_features = count("n_features", n_features)
        if self.n_features > MOST_COLUMNS:
            raise OptionError(f"n_features is {n_features:,}, above the limit of {MOST_COLUMNS:,}.")
        if options.get("looks"):
            raise OptionError("looks needs a column of times, which only Regression takes.")
        super().__init__(self.n_features, Options.of(options), n_features=self.n_features)
        self._row_counts = RowCounts()

    @property
    def terms(self) -> list[str]:
        return [f"x{j}" for j in range(self.n_features)]

    def update(
        self,
        X: ArrayLike,
        y: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        trials: ArrayLike | None = None,
    ) -> Self:
        """Add a batch, X (n, n_features) and y (n,), or one row and a float.

        Rows that hold NaN are left out and counted. After an error the model is as it was.
        """
        if (
            type(X) is np.ndarray
            and X.dtype is _FLOAT
            and X.ndim == 1
            and isinstance(y, float)
            and weights is offset is trials is None
            and self._add_row(X, float(y))
        ):
            return self
        self.options.check_columns(weights=weights is not None, trials=trials is not None)
        batch = read_batch(
            X,
            self.n_features,
            y,
            counts_events=self.options.family != "linear",
            weights=weights,
            offset=offset,
            trials=trials,
        )
        given = map(batch.columns.get, ("weights", "offset", "trials"))
        rows = DesignRows(batch.X, batch.columns["y"], next(given), None, *given)
        rows = rows[: self.options.last_row and self.options.last_row - self.n]
        if len(rows.y):
            self._add(rows, "y", batch.index)
        self._row_counts += batch.counts + RowCounts(past_stop=len(batch.X) - len(rows.y))
        return self

    def interval(self, j: int | str | ArrayLike) -> tuple[float, float]:
        """(lower, upper) of a coefficient, by index or name, or of a contrast vector."""
        width = self.n_features
        if isinstance(j, str):
            contrast = self._rows_of([j])[0]
        elif isinstance(j, int | np.integer):
            if not -width <= int(j) < width:
                raise OptionError(f"There is no coefficient {j}: the model has {width}.")
            contrast = np.zeros(width)
            contrast[int(j)] = 1.0
        else:
            contrast = as_numbers("The contrast", j)
            if contrast.shape != (width,) or not np.isfinite(contrast).all():
                raise OptionError(f"Give an index, or {width} finite weights, not {j!r}.")
        return self._in_order(self._estimator).interval(contrast, _ends_alone(self.options.alpha))

    def predict(
        self, X: ArrayLike, *, offset: ArrayLike | None = None, simultaneous: bool = False
    ) -> Table:
        """The mean outcome at each row of X. With `simultaneous`, a band for all points."""
        return self._predict(*self._points(X, offset), simultaneous)

    def margins(
        self,
        X: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        simultaneous: bool = False,
    ) -> Table:
        """Each column's effect on the mean outcome, averaged over the model's rows or those of X.

        It is a slope or, for a column of 0s and 1s, the step between them. Each column changes
        alone: for squares, products and categories, use a formula.
        """
        from anyreg.regression.fitted import Shares
        from anyreg.regression.margins.effect_intervals import NO_ROWS
        from anyreg.regression.margins.of_arrays import array_margins

        given = None
        if X is not None:
            matrix, offsets = self._points(X, offset)
            complete = ~(np.isnan(matrix).any(axis=1) | np.isnan(offsets))
            if not complete.any():
                raise DataError(NO_ROWS)
            given = matrix[complete], Shares.of(offsets[complete])
        elif offset is not None:
            raise OptionError("offset belongs to the rows of X. Give both, or neither.")
        return self._margins(partial(array_margins, terms=self.terms, given=given), simultaneous)

    def _points(self, X: ArrayLike, offset: ArrayLike | None) -> tuple[Floats, Floats]:
        require_same_index({"X": X, "offset": offset})
        matrix = as_matrix(X, self.n_features)
        for name, column in zip(self.terms, matrix.T, strict=True):
            gaps_in(name, column)
        offsets = (
            np.zeros(len(matrix)) if offset is None else as_column("offset", offset, len(matrix))
        )
        if self.options.family != "linear":
            offsets = np.where(offsets == -np.inf, np.nan, offsets)  # no exposure, so no estimate
        gaps_in("offset", offsets)
        return matrix, offsets

    def _contrasts(self) -> Floats:
        return np.eye(self.n_features)

    def _title(self) -> str:
        return f"Linear model of {self.n_features} features"

    def _counts(self) -> RowCounts:
        return self._row_counts

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | {"counts": self._row_counts.saved()}

    def _restore(self, saved: dict[str, Any]) -> None:
        super()._restore(saved)
        self._row_counts = RowCounts.restored(saved["counts"])

    def __repr__(self) -> str:
        return f"LinearModel({self.n_features}, n={self.n})"
