"""One arm against the control at every look: their means, pooled or weighted."""

from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property

import numpy as np

from anyreg.arrays import Floats, Integers
from anyreg.experiment.look_sums import LookSums
from anyreg.inference.moments import Moments
from anyreg.inference.numerics import or_one
from anyreg.online.rank import CENTRED_ROUNDING, SUMMED_ROUNDING, exceeds_rounding, pseudo_inverse

# Weights may fall short of the rows by this share, as rounded propensities make them,
LACKING = 0.05
# or by this many standard errors.
CLEARLY_LACKING = 4.5


class Method(IntEnum):
    """How two arms were compared or, from `NO_ROWS` on, why they could not be."""

    POOLED = auto()
    WEIGHTED = auto()
    BLOCKS = auto()
    SORTED = auto()
    UNEVEN_PASSES = auto()
    NO_ROWS = auto()
    NO_SHARED_PERIOD = auto()
    NO_OVERLAP = auto()


@dataclass(frozen=True)
class Pair:
    """At each look, means (2, m) and one row's covariances (2, m, m), the control's first.

    A mean's covariance is `scale` times its rows', and rests on 1/`share` of them. `within` is the
    scatter over all arms that covariates' slopes are fitted to, with `freedom` degrees of freedom.
    `scatter` is 0, or the covariance of the means' difference as blocks show it. `totals` are all
    the arms', and these two are the `arms`.
    """

    method: Integers
    means: Floats
    covariances: Floats
    scale: Floats
    share: Floats
    within: Floats
    freedom: Floats
    scatter: Floats
    totals: Moments
    arms: list[int]

    @property
    def known(self) -> slice:
        """The covariates."""
        return slice(self.totals.outcomes, None)

    @cached_property
    def own(self) -> Moments:
        return self.totals[:, self.arms]

    @cached_property
    def central(self) -> Floats:
        return self.own.central()

    @cached_property
    def inverse(self) -> tuple[Floats, Integers]:
        """The pseudo-inverse and rank of the covariates' scatter, in any units."""
        scatter = self.within[:, self.known, self.known]
        if not scatter.size:
            return scatter, np.zeros(len(scatter), np.int64)
        lengths = np.sqrt(np.maximum(scatter.diagonal(axis1=1, axis2=2), 0.0))
        # A column that is constant within blocks is left with rounding error alone.
        first, second = self.totals.products.diagonal(axis1=3, axis2=4).sum(axis=1).swapaxes(0, 1)
        sizes = np.sqrt(np.abs(first[:, 1:][:, self.known]) * first[:, :1] / or_one(second[:, :1]))
        lengths = np.where(exceeds_rounding(lengths, CENTRED_ROUNDING, sizes), lengths, np.inf)
        return pseudo_inverse(scatter, lengths, SUMMED_ROUNDING, scale=1.0)


def pooled(history: LookSums, arms: list[int], *, weighted: bool) -> Pair:
    """Plain or inverse-propensity means, over the rows since both arms had started."""
    totals = history.totals(arms)
    first, second, rows = totals.products[:, :, 0], totals.products[:, :, 1], totals.count.sum(1)
    means = first[:, :, 0] / or_one(first[:, :, 0, :1])
    within = np.sum(first - first[:, :, 0, :, None] * means[:, :, None], axis=1)[:, 1:, 1:]
    within *= (first[..., 0, 0].sum(axis=1) / or_one(second[..., 0, 0].sum(axis=1)))[:, None, None]
    identity = np.eye(means.shape[2])
    centring = identity[1:] - means[:, arms, 1:, None] * identity[0]
    mass, squares = first[:, arms, 0, 0], second[:, arms, 0, 0]
    scale = or_one(squares) / or_one(mass) ** 2
    scatters = centring @ second[:, arms] @ centring.mT
    # Values that were taken out again leave rounding error behind, which is no noise.
    largest = history.running(np.maximum, second[:, arms].diagonal(axis1=2, axis2=3)[..., 1:])
    varies = exceeds_rounding(scatters.diagonal(axis1=2, axis2=3), CENTRED_ROUNDING**2, largest)
    scatters *= varies[..., None] & varies[..., None, :]
    method = np.full(history.looks, Method.WEIGHTED if weighted else Method.POOLED)
    if weighted:
        # Each arm's weights should add up to all the rows, unless some could never have had it.
        lacking, noise = rows[:, None] - mass, CLEARLY_LACKING**2 * (squares - mass)
        gaps = (lacking > LACKING * rows[:, None]) & (lacking**2 > noise)
        method[gaps.any(axis=1)] = Method.NO_OVERLAP
    method[~totals.count[:, arms].all(axis=1)] = Method.NO_ROWS
    return Pair(
        method=method,
        means=means[:, arms, 1:] + history.origins(arms),
        covariances=scatters / (or_one(squares) * or_one(1 - scale))[..., None, None],
        scale=scale,
        share=totals.fourth[:, arms] / or_one(squares) ** 2,
        within=within,
        freedom=1.0 * (rows - np.count_nonzero(totals.count, axis=1)),
        scatter=np.zeros_like(within),
        totals=totals,
        arms=arms,
    )
