"""Regression from a formula, on files and frames."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Floats
from anyreg.formula.design import Design
from anyreg.reading.intake import Progress
from anyreg.reading.numbering import Numbering
from anyreg.regression import explanations
from anyreg.regression.base import Model
from anyreg.regression.epochs.ledger import DENSE_LOOKS
from anyreg.regression.estimator import Rows
from anyreg.regression.options import Options, OptionValues
from anyreg.regression.parallel import spread
from anyreg.report.table import Table
from anyreg.updatable import Partitions, Updatable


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
    stop_at
        The planned last row. Intervals are narrowest there, and later rows are ignored.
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
        cluster: str | None = None,
        offset: str | None = None,
        trials: str | None = None,
        **options: Unpack[OptionValues],
    ) -> None:
        checked = Options.of(options, clustered=cluster is not None)
        checked.check_columns(weights=weights is not None, trials=trials is not None)
        self._design = Design(formula, weights, time, cluster, offset, trials, checked.stop_at)
        super().__init__(
            self._design.width,
            checked,
            formula=formula,
            weights=weights,
            time=time,
            cluster=cluster,
            offset=offset,
            trials=trials,
        )
        self._clusters = Numbering()
        self._look_times: list[NDArray[Any]] = []
        self._last_time: NDArray[Any] | None = None

    @property
    def formula(self) -> str:
        return self._design.formula

    @property
    def terms(self) -> list[str]:
        """The coefficients' names. A new level adds one."""
        return self._design.terms

    def _update(self, data: object, progress: Progress | None) -> None:
        if type(data) is dict and self.n and (reader := self._design.row_reader):
            row = reader.read(data)
            if row and self._add_row(*row):
                return
        draft = copy.copy(self)
        draft._design, draft._estimator = self._design.copy(), self._estimator.copy()
        draft._order, draft._clusters = copy.copy(self._order), copy.copy(self._clusters)
        times = []
        for block in draft._design.read(data, progress):
            before = draft.n
            cluster = None if block.cluster is None else draft._clusters.number(block.cluster)
            rows = Rows(block.X, block.y, block.weights, cluster, block.offset, block.trials)
            draft._add(rows, draft._design.outcome, block.index)
            if block.time is not None:
                if looks := draft._estimator.look_rows(after=before):
                    times.append(block.time[np.array(looks) - before - 1])
                draft._last_time = block.time[-1:].copy()
        draft._past_stop = draft._design.past_stop
        vars(self).update(vars(draft))
        self._look_times += times

    def _keeps_rows(self) -> str | None:
        options = self.options
        keeping = {
            f"family={options.family!r}": options.family != "linear",
            "cluster": options.clustered,
            f"every below {DENSE_LOOKS}": (options.every or DENSE_LOOKS) < DENSE_LOOKS,
        }
        return next((option for option, keeps in keeping.items() if keeps), None)

    def _spread(self, parts: Partitions) -> "Regression":
        return spread(self, parts)

    def predict(self, data: object, *, simultaneous: bool = False) -> Table:
        """The mean outcome at each row. With `simultaneous`, a band for all points at once."""
        return self._predict(*self._design.points(data), simultaneous)

    def _contrasts(self) -> Floats:
        return self._design.contrasts

    def _groups(self) -> Mapping[str, Sequence[str]]:
        return self._design.groups

    def _look_labels(self, n: NDArray[Any]) -> dict[str, NDArray[Any]]:
        if self._last_time is None:
            return {}
        times = np.concatenate([*self._look_times, self._last_time])
        return {"time": times[np.searchsorted(self._estimator.look_rows(after=0), n)]}

    def _title(self) -> str:
        clusters = f" ({self._clusters.count:,} clusters)" if self.options.clustered else ""
        return self.formula + clusters

    def _data_notes(self) -> list[str]:
        design = self._design
        return [
            *explanations.left_out(design.left_out, design.missing, design.zero_weight),
            *design.notes,
        ]

    def __repr__(self) -> str:
        return f"Regression({self.formula!r}, n={self.n})"


def fit(formula: str, data: object, **options: Any) -> Regression:
    """Fit a formula to a frame, a file or dicts. The options are those of `Regression`.

    The model that comes back takes more rows through `update`.
    """
    return Regression(formula, **options).update(data)
