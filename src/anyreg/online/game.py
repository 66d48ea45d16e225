"""Sequential probability assignment, and Theorem 2."""

import math
from collections.abc import Callable
from typing import Self, cast

import numpy as np
from numpy.typing import ArrayLike

from anyreg.arrays import Floats
from anyreg.errors import DataError, OptionError
from anyreg.locking import ModelLock, thread_safe
from anyreg.online import checks
from anyreg.online.distributions import checked
from anyreg.online.forecasters import EWA, Forecaster, KernelForecaster, PlugIn, enlist, reveal
from anyreg.online.kernel_loss import KernelTotal, check_rows
from anyreg.online.losses import ConfidenceSet, Loss, TotalLoss
from anyreg.online.priors import as_prior
from anyreg.online.squared import SQUARED


@thread_safe
class Game:
    """Each round the forecaster sees x and commits to Q, then pays −log ∫exp(−ℓ(θ)) dQ(θ).

    The game works out that log loss itself, and only then reveals y. It plays its own copy of the
    forecaster, `game.forecaster`. `n_features` defaults to the prior's, or else the first row's.

    >>> from anyreg.online import GaussianPrior
    >>> game = Game(EWA(GaussianPrior([0], 1))).play(np.ones((99, 1)), np.full(99, 2.0))
    >>> np.round(game.confidence_set(0.05).interval([1]), 3)
    array([1.617, 2.383])
    """

    def __init__(
        self, forecaster: Forecaster, *, loss: Loss = SQUARED, n_features: int | None = None
    ) -> None:
        if isinstance(loss, type):
            raise OptionError(f"loss must be an instance: write {loss.__name__}().")
        self._forecaster, self._loss = enlist(forecaster), loss
        self._log_loss, self._lock = 0.0, ModelLock()
        self._total: TotalLoss | None = None
        if isinstance(forecaster, EWA | PlugIn):
            if n_features not in (None, forecaster.prior.n_features):
                raise OptionError(f"n_features is {n_features}, which is not the prior's.")
            n_features = forecaster.prior.n_features
        if n_features is not None:
            self._total = self._no_rows(checks.dimension(n_features))

    def play(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Play a batch, (n, d) and (n,), in order, or one row and a number.

        Bad rows change nothing. If the forecaster fails, the rounds already scored stand, since
        it has seen their outcomes: go on from row `n`.
        """
        X, y = checks.rows(X, y, self._total.n_features if self._total else None)
        batch = self._loss.total(X, y)
        past = self._total or self._no_rows(X.shape[1])
        if type(self._forecaster) is EWA and len(y):
            # Its log losses telescope, so one integral scores every round.
            total = past + batch
            self._record(total, checked(self._forecaster.prior).log_loss(total))
            return self
        if isinstance(past, KernelTotal):
            check_rows(past.n + len(y))
            if type(self._forecaster) is KernelForecaster and len(y):
                # So do these, and one factorisation gives them all.
                joined = past + cast(KernelTotal, batch)
                self._record(joined, float(joined.log_losses()[-1]))
                return self
        self._total = past
        for x, outcome in zip(X, y.tolist(), strict=True):
            self._round(x, outcome)
        return self

    def _round(self, x: Floats, y: float) -> None:
        # A view of x would carry the later rows with it.
        commitment = self._forecaster.commit(x.copy(), self.total_loss)
        row = self._loss.total(x[None], np.array([y]))
        loss = row.of_value() if isinstance(row, KernelTotal) else row
        checked(commitment, loss.n_features)
        self._record(self.total_loss + row, self._log_loss + commitment.log_loss(loss))
        reveal(self._forecaster, x, y, loss)

    def _record(self, total: TotalLoss, log_loss: float) -> None:
        if not math.isfinite(log_loss):
            raise DataError(f"The log loss is {log_loss} by round {total.n}: Q is too far from y.")
        self._total, self._log_loss = total, log_loss

    def _no_rows(self, n_features: int) -> TotalLoss:
        return self._loss.total(np.empty((0, n_features)), np.empty(0))

    @property
    def forecaster(self) -> Forecaster:
        return self._forecaster

    @property
    def n(self) -> int:
        return self._total.n if self._total else 0

    @property
    def log_loss(self) -> float:
        """L, the forecaster's total log loss, or an upper bound, as for a `SeparablePrior`."""
        return self._log_loss

    @property
    def total_loss(self) -> TotalLoss:
        """The function θ ↦ Σℓ(θ)."""
        if self._total is None:
            raise OptionError("The dimension is not known yet: play a row, or pass n_features.")
        return self._total

    def regret(self, theta: ArrayLike | Callable[[Floats], ArrayLike]) -> float:
        """L − Σℓ(θ), for a comparator θ (d,) or, under a `KernelLoss`, a function of points."""
        if isinstance(total := self.total_loss, KernelTotal):
            return self._log_loss - float(total(theta))
        point = checks.vector(cast(ArrayLike, theta), "theta", total.n_features)
        return self._log_loss - float(total(point))

    @property
    def information_gain(self) -> float:
        """The Bregman information gain γ under the forecaster's `prior`, or an upper bound."""
        if type(self._forecaster) is KernelForecaster and isinstance(self.total_loss, KernelTotal):
            return float(self.total_loss.information_gains()[-1]) if self.n else 0.0
        prior = as_prior(getattr(self._forecaster, "prior", None), "The information gain")
        return prior.fit(self.total_loss).information_gain

    def confidence_set(self, delta: float) -> ConfidenceSet:
        """{θ: Σℓ(θ) ≤ L + log(1/δ)}, which holds θ* at every n with probability at least 1 − δ."""
        return self.total_loss.sublevel_set(self._log_loss + checks.surprise(delta))
