"""The logistic and Poisson losses, for the game."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from anyreg.arrays import Flags, Floats
from anyreg.errors import DataError, OptionError
from anyreg.online import checks, quadrature
from anyreg.online.factors import stacked
from anyreg.online.families import Family, Logistic, Poisson
from anyreg.online.glm_loss import GlmLoss
from anyreg.online.losses import Fit
from anyreg.online.newton import penalised_fit
from anyreg.online.span import Span
from anyreg.online.sublevel import SublevelSet
from anyreg.online.variational import log_loss_bound

# Every point of a quadrature costs a pass over the rows, so a third dimension takes minutes.
MOST_RANK = 2
# Bounds the memory of the losses at many points.
BLOCK_CELLS = 2**15


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Σ family.loss(xᵀθ, y) over rows X (n, d) and y (n,), all of which it keeps.

    Against a Gaussian it is integrated by quadrature while X has rank 2 or less. Beyond that the
    log loss and the information gain are certified upper bounds, or refused unless `may_bound`.
    """

    family: Family
    X: Floats
    y: Floats
    may_bound: bool = True

    def __post_init__(self) -> None:
        # Forecasters are handed the game's own total, and a view would show them later rows.
        object.__setattr__(self, "X", checks.finite(self.X, "X"))
        object.__setattr__(self, "y", checks.finite(self.y, "y"))

    @property
    def n(self) -> int:
        return len(self.y)

    @property
    def n_features(self) -> int:
        return int(self.X.shape[1])

    def __call__(self, theta: Floats) -> Floats:
        return _values(self.as_glm(), theta)

    def __add__(self, other: Self) -> Self:
        X, y = np.vstack([self.X, other.X]), np.r_[self.y, other.y]
        return type(self)(self.family, X, y, self.may_bound and other.may_bound)

    def without_bounds(self) -> Self:
        return replace(self, may_bound=False)

    def gaussian_fit(self, mean: Floats, root: Floats) -> Fit:
        fit = penalised_fit(self.as_glm(), mean, root)
        theta = mean + fit.theta + fit.step
        return Fit(theta, fit.value, lambda: self._log_loss(mean, root) - fit.value)

    def sublevel_set(self, level: float) -> SublevelSet:
        return SublevelSet(self.as_glm(), level)

    def as_glm(self) -> GlmLoss:
        return GlmLoss(self.family, self.X, self.y)

    def _log_loss(self, mean: Floats, root: Floats) -> float:
        factor = stacked(self.X)
        rank = Span(factor).rank
        if rank > MOST_RANK:
            if not self.may_bound:
                raise OptionError(
                    f"A Gaussian's posterior under the {self.family.name} loss can be scored only "
                    f"while the rows have rank {MOST_RANK} or less, not {rank}. Play EWA on its "
                    "own, with a Mixture of priors if you like, or commit to a Gaussian."
                )
            return log_loss_bound(self.as_glm(), mean, root)[0]
        # Coordinates in which the prior is N(0, I), less those that the loss ignores.
        inverse = np.linalg.inv(root)
        seen = self.as_glm().along(mean, inverse @ np.linalg.svd(factor @ inverse)[2][:rank].T)
        if not rank:
            return seen(np.zeros(0))
        start = penalised_fit(seen, np.zeros(rank), np.eye(rank)).theta
        _, least, log_mass = quadrature.integrate(
            lambda u: _values(seen, u) + np.square(u).sum(axis=-1) / 2, start
        )
        return least - log_mass + rank * float(np.log(2 * np.pi)) / 2


@np.errstate(over="ignore")
def _values(total: GlmLoss, theta: Floats) -> Floats:
    """L (...) at points (..., d), a block at a time to bound the memory."""
    points = theta.reshape(-1, theta.shape[-1])
    values, size = np.empty(len(points)), 1 + BLOCK_CELLS // (1 + len(total.y))
    for first in range(0, len(points), size):
        eta = points[first : first + size] @ total.X.T + total.offset
        values[first : first + size] = total.family.loss(eta, total.y) @ total.mass
    return values.reshape(theta.shape[:-1])


@dataclass(frozen=True)
class LogisticLoss:
    """ℓ(θ) = log(1 + exp(xᵀθ)) − y xᵀθ, for y in [0, 1] whose mean has log odds xᵀθ*.

    >>> from anyreg.online import EWA, Game, GaussianPrior
    >>> game = Game(EWA(GaussianPrior([0], 1)), loss=LogisticLoss()).play([1], 1)
    >>> round(game.log_loss, 4), game.confidence_set(0.05).interval([1])[1]  # log 2
    (0.6931, inf)
    """

    def total(self, X: Floats, y: Floats) -> Likelihood:
        return _checked(Logistic(), X, y, (y >= 0) & (y <= 1), "between 0 and 1")


@dataclass(frozen=True)
class PoissonLoss:
    """ℓ(θ) = exp(xᵀθ) − y xᵀθ + y log y − y, for y that is Poisson with log mean xᵀθ*.

    >>> float(PoissonLoss().total(np.ones((2, 1)), np.array([0.0, 1.0]))(np.zeros(1)))
    1.0
    """

    def total(self, X: Floats, y: Floats) -> Likelihood:
        return _checked(Poisson(), X, y, (y >= 0) & (y == np.floor(y)), "a count: 0, 1, 2, ...")


def _checked(family: Family, X: Floats, y: Floats, possible: Flags, rule: str) -> Likelihood:
    if not possible.all():
        row = int(possible.argmin())
        raise DataError(f"y[{row}] is {y[row]}, but a {family.name} outcome must be {rule}.")
    return Likelihood(family, X, y)
