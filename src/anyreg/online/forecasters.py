"""Strategies for the game."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from anyreg.arrays import Floats
from anyreg.errors import OptionError
from anyreg.online import checks
from anyreg.online.distributions import Distribution, Mixture, PointMass, Posterior, checked
from anyreg.online.kernel_loss import KernelTotal
from anyreg.online.losses import TotalLoss
from anyreg.online.priors import Gaussian, Prior, as_prior


class Forecaster(Protocol):
    """Anything with `commit`. If it also has `observe(x, y, loss)`, that is called after each round
    is scored, with the outcome and the round's loss as a function of θ.
    """

    def commit(self, x: Floats, past: TotalLoss) -> Distribution:
        """This round's Q, from its covariates x (d,) and the total loss of the earlier rounds."""


def enlist(forecaster: Forecaster) -> Forecaster:
    """A private copy, so that outcomes seen in one game are not known in advance in another."""
    if isinstance(forecaster, type) or not callable(getattr(forecaster, "commit", None)):
        raise OptionError(
            f"A forecaster is an object with commit(x, past), such as EWA(prior), not {forecaster}."
        )
    return deepcopy(forecaster)


def reveal(forecaster: Forecaster, x: Floats, y: float, loss: TotalLoss) -> None:
    if hasattr(forecaster, "observe"):
        forecaster.observe(x.copy(), y, loss)


class EWA:
    """The exponentially weighted average: Qₜ ∝ exp(−ℓ₁ − … − ℓₜ₋₁) Q₁, for any distribution Q₁.

    Its total log loss telescopes to −log ∫exp(−Σℓ) dQ₁.

    >>> from anyreg.online import Game, GaussianPrior
    >>> round(Game(EWA(GaussianPrior([0], 1))).play([1], 2).log_loss, 4)  # 1 + ½ log 2
    1.3466
    """

    def __init__(self, prior: Distribution) -> None:
        self.prior = checked(prior)

    def commit(self, x: Floats, past: TotalLoss) -> Posterior:
        return Posterior(self.prior, past)


class PlugIn:
    """A point mass on the minimiser of Σℓ + ρ so far: ridge regression, for a Gaussian prior.

    >>> from anyreg.online import Game, GaussianPrior
    >>> round(Game(PlugIn(GaussianPrior([0], 1))).play([[1], [1]], [2, 2]).log_loss, 4)
    2.5
    """

    def __init__(self, prior: Prior) -> None:
        self.prior = as_prior(prior, "PlugIn")

    def commit(self, x: Floats, past: TotalLoss) -> PointMass:
        return PointMass(self.prior.fit(past).theta)


class KernelForecaster:
    """EWA over functions, for a `KernelLoss`: its prior is the Gaussian process of norm²·k.

    It commits to the posterior of f(x), which is kernel ridge regression with the ridge σ²/norm².

    >>> from anyreg.online import Game, KernelLoss
    >>> linear = KernelLoss(lambda A, B: A @ B.T, norm=1)
    >>> round(Game(KernelForecaster(), loss=linear).play([1], 2).log_loss, 4)  # 1 + ½ log 2
    1.3466
    """

    def commit(self, x: Floats, past: TotalLoss) -> Gaussian:
        if not isinstance(past, KernelTotal):
            raise OptionError(
                "KernelForecaster needs Game(..., loss=KernelLoss(kernel, norm=...))."
            )
        return past.posterior(x)


class MixtureForecaster:
    """Mixes forecasters by wₖ exp(−Lₖ), so its log loss is at most Lₖ + log(1/wₖ) for every k.

    >>> from anyreg.online import GaussianPrior
    >>> any_scale = MixtureForecaster(EWA(GaussianPrior([0], 100.0**k)) for k in (-1, 0, 1))
    """

    def __init__(self, forecasters: Iterable[Forecaster], weights: ArrayLike | None = None) -> None:
        self._members = [enlist(forecaster) for forecaster in forecasters]
        with np.errstate(divide="ignore"):
            self._log_weights = np.log(checks.probabilities(weights, len(self._members)))
        self._commitments: list[Distribution] = []

    @property
    def weights(self) -> Floats:
        # The floor keeps underflow from dropping a member that may yet come back.
        weights = np.exp(np.maximum(self._log_weights - self._log_weights.max(), -700))
        shares: Floats = weights / weights.sum()
        return shares

    def commit(self, x: Floats, past: TotalLoss) -> Mixture:
        self._commitments = [member.commit(x.copy(), past) for member in self._members]
        return Mixture(self._commitments, self.weights)

    def observe(self, x: Floats, y: float, loss: TotalLoss) -> None:
        self._log_weights -= [commitment.log_loss(loss) for commitment in self._commitments]
        for member in self._members:
            reveal(member, x, y, loss)
