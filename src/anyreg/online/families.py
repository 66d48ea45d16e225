"""The normal, logistic and Poisson families, row by row, as functions of the linear predictor η."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from anyreg.arrays import Floats

# Added to an outcome so that 0 has a finite link, from which a fit can start.
NUDGE = 0.2


class Family(Protocol):
    """An exponential family with its canonical link. y may be a mean of several outcomes."""

    name: ClassVar[str]

    def loss(self, eta: Floats, y: Floats) -> Floats:
        """Minus the log likelihood, up to a term in y alone. Never negative."""

    def mean(self, eta: Floats) -> Floats: ...

    def derivatives(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The loss's slope μ − y and its curvature, the variance."""

    def skew(self, eta: Floats) -> Floats:
        """The loss's third derivative over its second."""

    def start(self, y: Floats) -> Floats:
        """A finite η near the outcome, from which to start a fit."""

    def escape(self, y: Floats) -> Floats:
        """The way, −1 or 1, that η can go for ever without raising the loss. 0 if there is none."""

    def expected(self, eta: Floats, variance: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        """An upper bound B on the mean loss over N(η, variance), ∂B/∂η and 2 ∂B/∂variance."""


@dataclass(frozen=True)
class Normal:
    """Outcomes with the mean η and variance 1."""

    name: ClassVar[str] = "normal"

    def loss(self, eta: Floats, y: Floats) -> Floats:
        return np.square(eta - y) / 2

    def mean(self, eta: Floats) -> Floats:
        return eta

    def derivatives(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        return eta - y, np.ones_like(eta)

    def skew(self, eta: Floats) -> Floats:
        return np.zeros_like(eta)

    def start(self, y: Floats) -> Floats:
        return y

    def escape(self, y: Floats) -> Floats:
        return np.zeros_like(y)

    def expected(self, eta: Floats, variance: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        return self.loss(eta, y) + variance / 2, *self.derivatives(eta, y)


@dataclass(frozen=True)
class Logistic:
    """Outcomes of 0 or 1, with log odds η."""

    name: ClassVar[str] = "logistic"

    def loss(self, eta: Floats, y: Floats) -> Floats:
        # SciPy's log_expit takes a quarter longer on many rows.
        loss: Floats = np.log1p(np.exp(-np.abs(eta))) + ((eta > 0) - y) * eta
        return loss

    @np.errstate(over="ignore")
    def mean(self, eta: Floats) -> Floats:
        # SciPy's expit takes three times as long on many rows.
        mean: Floats = 1 / (1 + np.exp(-eta))
        return mean

    def derivatives(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        # Through the rarer outcome's chance, which keeps its digits where μ rounds to 1.
        rarer = np.exp(-np.abs(eta))
        rarer /= 1 + rarer
        return (~np.signbit(eta) - y) - np.copysign(rarer, eta), rarer * (1 - rarer)

    def skew(self, eta: Floats) -> Floats:
        return -np.tanh(eta / 2)

    def start(self, y: Floats) -> Floats:
        return np.log((y + NUDGE) / (1 + NUDGE - y))

    def escape(self, y: Floats) -> Floats:
        return np.where(y <= 0, -1.0, np.where(y >= 1, 1.0, 0.0))

    def expected(self, eta: Floats, variance: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        # E log(1 + eᶻ) ≤ a²v/2 + log(1 + exp(Ez + (½ − a)v)) for every a. We take z = ∓η with
        # Ez ≤ 0, and approach the best a by Newton's method on its log odds.
        tilted = variance / 2 - np.abs(eta)
        log_odds = np.minimum(tilted, 0)
        for _ in range(4):
            a = self.mean(log_odds)
            log_odds -= (log_odds + variance * a - tilted) / (1 + variance * a * (1 - a))
        a, sure = self.mean(log_odds), ~np.signbit(eta) - y
        bound = a * a * variance / 2 + self.loss(tilted - a * variance, np.zeros(1)) + sure * eta
        return bound, sure - np.copysign(a, eta), a * (1 - a)


@dataclass(frozen=True)
class Poisson:
    """Counts, with log mean η."""

    name: ClassVar[str] = "poisson"

    def loss(self, eta: Floats, y: Floats) -> Floats:
        return self.mean(eta) - y * (eta + 1 - np.log(np.where(y > 0, y, 1.0)))

    @np.errstate(over="ignore")
    def mean(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def derivatives(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        mean = self.mean(eta)
        return mean - y, mean

    def skew(self, eta: Floats) -> Floats:
        return np.ones_like(eta)

    def start(self, y: Floats) -> Floats:
        return np.log(y + NUDGE)

    def escape(self, y: Floats) -> Floats:
        return np.where(y <= 0, -1.0, 0.0)

    def expected(self, eta: Floats, variance: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        shifted = eta + variance / 2
        return self.loss(shifted, y) + y * variance / 2, *self.derivatives(shifted, y)
