"""Regression from a formula, on files and frames."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Floats
from anyreg.data.design import Design
from anyreg.data.intake import Progress
from anyreg.models import notes
from anyreg.models.model import Model
from anyreg.models.options import Options, OptionValues
from anyreg.report.table import Table


class Regression(Model):
    """A regression whose intervals and p-values hold however often you look.

    Parameters
    ----------
    formula
        Such as "spend ~ arm * device + history".
    weights
        A column of precision weights, as in weighted least squares.
    time
        A column that orders each batch and labels the looks. It must not go back across batches.
    alpha
        The chance that an interval ever misses its coefficient; 0.05 by default.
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

    def __init__(
        self,
        formula: str,
        *,
        weights: str | None = None,
        time: str | None = None,
        **options: Unpack[OptionValues],
    ) -> None:
        self.formula = formula
        self._design = Design(formula, weights, time)
        super().__init__(self._design.width, Options.of(options))
        self._look_times: list[NDArray[Any]] = []
        self._last_time: NDArray[Any] | None = None

    @property
    def terms(self) -> list[str]:
        return self._design.terms

    def update(self, data: object, *, progress: Progress | None = None) -> Self:
        """Add the rows of a CSV or Parquet file, a frame, a dict of columns, or one dict.

        `progress(rows_read, fraction)` is called as a file is read. After an error the model is
        as it was.
        """
        draft = copy.copy(self)
        draft._design, draft._ledger = self._design.copy(), self._ledger.copy()
        draft._order = copy.copy(self._order)
        times = []
        for block in draft._design.read(data, progress):
            before = draft.n
            draft._add(block.X, block.y, block.weights)
            if block.time is not None:
                if looks := draft._ledger.look_rows(after=before):
                    times.append(block.time[np.array(looks) - before - 1])
                draft._last_time = block.time[-1:].copy()
        vars(self).update(vars(draft))
        self._look_times += times
        return self

    def predict(self, data: object) -> Table:
        """The estimate and interval of the mean outcome at each row of `data`."""
        return self._predict(self._design.rows(data))

    def _contrasts(self) -> Floats:
        return self._design.contrasts

    def _groups(self) -> Mapping[str, Sequence[str]]:
        return self._design.groups

    def _look_labels(self, n: NDArray[Any]) -> dict[str, NDArray[Any]]:
        if self._last_time is None:
            return {}
        times = np.concatenate([*self._look_times, self._last_time])
        return {"time": times[np.searchsorted(self._ledger.look_rows(after=0), n)]}

    def _title(self) -> str:
        return self.formula

    def _data_notes(self) -> list[str]:
        design = self._design
        return [*notes.left_out(design.left_out, design.missing, design.zero_weight), *design.notes]

    def __repr__(self) -> str:
        return f"Regression({self.formula!r}, n={self.n})"


def fit(formula: str, data: object, **options: Any) -> Regression:
    """`Regression(formula, **options).update(data)`."""
    return Regression(formula, **options).update(data)
