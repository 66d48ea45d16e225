"""A band for an unknown function."""

from copy import deepcopy
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from anyreg.arguments import is_number
from anyreg.arrays import LARGEST, Floats
from anyreg.errors import DataError, OptionError, StateError
from anyreg.inference.declared import Bounded, SubGaussian
from anyreg.inference.monitoring import Monitoring
from anyreg.locking import thread_safe
from anyreg.online import checks
from anyreg.online.forecasters import KernelForecaster
from anyreg.online.game import Game
from anyreg.online.kernel_loss import KernelBand, KernelLoss, KernelTotal
from anyreg.online.kernel_values import KernelFunction, from_sklearn
from anyreg.reading.counts import RowCounts
from anyreg.reading.matrices import as_matrix, as_numbers, gaps_in, read_batch
from anyreg.regression import kernel_descriptions
from anyreg.regression.outcomes import within_bounds
from anyreg.report.notes import with_probability
from anyreg.report.table import Table
from anyreg.state.saveable import Saveable
from anyreg.wording import listed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The chance that the test of the noise ever fires wrongly, and the λ over which it is split.
FALSE_ALARM, _TILTS = 1e-3, np.array([0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 0.95])[:, None]
# A file holds the kernel's values between every row and this many of them, to know it again by.
_LANDMARKS = 8


@thread_safe
class KernelModel(Saveable):
    """A band that holds an unknown function at all points and all times, however they were chosen.

    Parameters
    ----------
    kernel
        Any positive semi-definite k(A, B), from points (n, d) and (m, d) to values (n, m), such as
        scikit-learn's. Choose it before seeing the outcomes.
    noise
        `SubGaussian(sigma)` or `Bounded(low, high)`.
    norm
        A bound on the function's norm in the kernel's space.
    alpha
        The chance that the band ever misses anywhere. The guarantee is exact.

    Examples
    --------
    >>> def bell(A, B):
    ...     return np.exp(-((A - B.T) ** 2) / 2)
    >>> x = np.linspace(0, 6, 300)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.2, 300)
    >>> band = KernelModel(bell, noise=SubGaussian(0.2), norm=3).update(x, y).predict([1.5])
    >>> round(band[0]["lower"], 2), round(band[0]["upper"], 2)  # sin(1.5) is 0.997
    (0.74, 1.32)
    """

    _saved_kind = "kernel_regression"

    def __init__(
        self,
        kernel: KernelFunction,
        *,
        noise: SubGaussian | Bounded,
        norm: float,
        alpha: float = 0.05,
    ) -> None:
        if not isinstance(noise, SubGaussian | Bounded):
            raise OptionError(
                f"noise must be SubGaussian(sigma) or Bounded(low, high), not {noise!r}."
            )
        if not (is_number(norm) and 1 / LARGEST <= float(norm) <= LARGEST):
            raise OptionError(f"norm must be a positive number, not {norm!r}.")
        self._noise, self._alpha = noise, Monitoring(alpha=alpha).alpha
        self._loss = KernelLoss(kernel, sigma=noise.variance**0.5, norm=float(norm))
        super().__init__(noise=noise, norm=float(norm), alpha=self._alpha)
        self._description = kernel_descriptions.described(kernel)
        self._kernel = deepcopy(kernel) if from_sklearn(kernel) else kernel
        self._game = Game(KernelForecaster(), loss=self._loss)
        self._names: list[str] | None = None
        self._counts = RowCounts()

    @property
    def kernel(self) -> KernelFunction:
        """The kernel that was given."""
        return self._kernel

    @property
    def n(self) -> int:
        """The number of rows used."""
        return self._game.n

    @property
    def refuted(self) -> bool:
        """Whether the rows have ever ruled out the declared norm or noise."""
        return bool(self._refutation())

    def update(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Add a batch, X (n, d) and y (n,), or one row and a number. One feature may be (n,).

        Rows that hold NaN are left out and counted. After an error the model is as it was.
        """
        X, names = self._in_order(X), _column_names(X)
        batch = read_batch(X, self._width(X, one_row=as_numbers("y", y).size == 1), y)
        if isinstance(self._noise, Bounded):
            self._noise.check("y", batch.columns["y"], batch.index)
        if len(batch.X):
            self._game.play(batch.X, batch.columns["y"])
            self._names = self._names or names
        self._counts += batch.counts
        return self

    def predict(self, points: ArrayLike) -> Table:
        """The function's `estimate`, `lower` and `upper` at each point, (m, d) or (m,).

        If the rows refute what was declared, the table has an alert and its ends are unbounded.
        """
        points = self._points(points)
        complete = ~np.isnan(points).any(axis=1)
        game = self._game
        if not self.n:
            game = Game(KernelForecaster(), loss=self._loss, n_features=points.shape[1])
        band = cast(KernelBand, game.confidence_set(self._alpha))
        estimate, lower, upper = band.at(points[complete])
        alert = self._refutation() or ((lower > upper).any() and self._no_function("These rows"))
        if alert:
            lower, upper = np.full_like(lower, -np.inf), np.full_like(upper, np.inf)
        ends = {"lower": lower, "upper": upper}
        if isinstance(self._noise, Bounded):
            ends = within_bounds(self._noise, ends)
        columns = {}
        for name, values in {"estimate": np.clip(estimate, *ends.values()), **ends}.items():
            columns[name] = np.full(len(points), np.nan)
            columns[name][complete] = values
        return Table(
            columns,
            title=f"Kernel model of {self.n:,} {'row' if self.n == 1 else 'rows'}",
            guarantee="" if alert else self._guarantee(),
            alerts=[alert] if alert else [],
            notes=self._notes(),
            alpha=self._alpha,
        )

    def plot(self, points: ArrayLike | None = None) -> "Figure":
        """Draw the band in one dimension, or the estimate and the band's width in two.

        The picture covers the box that `points` span, by default the rows' own.
        """
        from anyreg.report.band_plots import plot_band

        if points is None and not self.n:
            raise OptionError("There are no rows yet: give the points to draw the band over.")
        span = self._total.X if points is None else self._points(points)
        X, y = (self._total.X, self._total.y) if self.n else (span[:0], np.empty(0))
        names = self._names or [f"x{j}" for j in range(span.shape[1])]
        return plot_band(self.predict, span, X, y, names)

    @property
    def _total(self) -> KernelTotal:
        return cast(KernelTotal, self._game.total_loss)

    def _width(self, X: ArrayLike, *, one_row: bool) -> int:
        if self.n:
            return self._total.n_features
        shape: tuple[int, ...] = as_numbers("X", X).shape
        if len(shape) > 1 and not shape[1]:
            raise DataError("X has no columns.")
        return max(shape[-1], 1) if len(shape) > 1 or (shape and one_row) else 1

    def _in_order(self, X: Any) -> Any:
        """A frame with its columns in the order of the first one's."""
        names = _column_names(X)
        if self._names and len(self._names) > 1 and getattr(X, "ndim", 2) == 1:
            names = _texts(getattr(X, "index", ()))  # a pandas row
        if not (names and self._names) or names == self._names:
            return X
        if sorted(names) != sorted(self._names):
            raise DataError(f"X must have the columns {listed(self._names)}, not {listed(names)}.")
        return X.select(self._names) if hasattr(type(X), "select") else X[self._names]

    def _points(self, points: ArrayLike) -> Floats:
        matrix = as_matrix(self._in_order(points), self._width(points, one_row=False))
        for j, column in enumerate(matrix.T):
            gaps_in(f"x{j}", column)
        return matrix

    def _refutation(self) -> str:
        if not self.n:
            return ""
        least, rows = self._total.least_losses(), np.arange(1, self.n + 1)
        # Sub-Gaussian noise has E exp(λℓ) ≤ (1 − λ)^(−½) at the true function.
        most = (np.log(len(_TILTS) / FALSE_ALARM) - 0.5 * rows * np.log1p(-_TILTS)) / _TILTS
        level = self._total.log_losses() + checks.surprise(self._alpha)
        wrong = least > np.minimum(level, most.min(axis=0))
        return (
            self._no_function(f"The rows up to row {wrong.argmax() + 1:,}") if wrong.any() else ""
        )

    def _no_function(self, rows: str) -> str:
        return (
            f"{rows} refute what was declared: no function of norm at most {self._loss.norm:g} "
            f"fits them with noise of scale {self._loss.sigma:g}, so there is no band. The norm or "
            "the noise is too small, the kernel is too smooth, or the function has changed."
        )

    def _guarantee(self) -> str:
        noise = self._noise
        errors = (
            f"outcomes in [{noise.low:g}, {noise.high:g}] that have it as their mean"
            if isinstance(noise, Bounded)
            else f"errors that are {float(noise.sigma):g}-sub-Gaussian given the past"
        )
        return (
            f"{with_probability(self._alpha)}, the band holds the true function at all points and "
            "all times, even if earlier outcomes steered the points; the guarantee is exact at "
            "every n, and assumes a kernel that was chosen in advance, a function of norm at most "
            f"{self._loss.norm:g} in its space, and {errors}."
        )

    def _notes(self) -> list[str]:
        notes = [*self._counts.notes, "The band is for the function, not for a new outcome."]
        if self._loss.kernel.had_white_noise:
            notes.append("The kernel's WhiteKernel is left out, since noise= declares the noise.")
        if self.n and (largest := self._total.noise.max()) > self._loss.sigma:
            notes.append(
                f"Beside the norm and the kernel's values, rounding would swamp noise of scale "
                f"{self._loss.sigma:g}, so the band allows for up to {largest:.3g}."
            )
        return notes

    def _landmark_values(self, X: Floats) -> Floats:
        if not len(X):
            return np.empty((0, _LANDMARKS))
        return self._loss.kernel(X, X[np.linspace(0, len(X) - 1, _LANDMARKS).astype(int)])

    def _saved(self) -> dict[str, Any]:
        X, y = (self._total.X, self._total.y) if self.n else (np.empty((0, 0)), np.empty(0))
        return {
            "kernel": self._description,
            "points": X,
            "outcomes": y,
            "kernel_values": self._landmark_values(X),
            "names": self._names,
            "counts": self._counts.saved(),
        }

    def _restore(self, saved: dict[str, Any]) -> None:
        X, expected = saved["points"], saved["kernel_values"]
        try:
            gap = np.abs(self._landmark_values(X) - expected).max(initial=0)
        except DataError as error:
            raise StateError(f"This is not the kernel of the saved model. {error}") from error
        if not gap <= 1e-9 * np.abs(expected).max(initial=0):
            raise StateError(
                f"This is not the kernel of the saved model: its values differ by up to {gap:.3g}."
            )
        if len(X):
            self.update(X, saved["outcomes"])
        self._names, self._counts = saved["names"], RowCounts.restored(saved["counts"])

    @classmethod
    def _from_document(cls, document: dict[str, Any]) -> Self:
        if "kernel" not in document["settings"]:
            if (steps := document["state"]["kernel"]) is None:
                raise StateError(
                    "This model's kernel is your own function, which a file cannot hold. "
                    "Pass it again: anyreg.load(path, kernel=k)."
                )
            document["settings"]["kernel"] = kernel_descriptions.rebuilt(steps)
        return super()._from_document(document)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Not by pickle, which a lambda would stop."""
        with self._lock:
            twin = self.__copy__()
            vars(twin).update(deepcopy(vars(self), memo))
            return twin

    def __repr__(self) -> str:
        kernel = getattr(self._kernel, "__name__", self._kernel)
        return f"KernelModel({kernel}, noise={self._noise}, norm={self._loss.norm:g}, n={self.n})"


def _column_names(X: Any) -> list[str] | None:
    return _texts(getattr(X, "column_names" if hasattr(type(X), "column_names") else "columns", ()))


def _texts(names: Any) -> list[str] | None:
    return list(names) if len(names) and all(isinstance(name, str) for name in names) else None
