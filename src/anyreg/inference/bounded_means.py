"""Exact bounds on the difference and the ratio of two means of outcomes in [0, 1].

To show that one mean is the higher, one bettor stakes on its outcomes y, and another on the other's
1 − y. The product of their wealths is a supermartingale however the rows were dealt to the two.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from anyreg.arrays import Flags, Floats
from anyreg.inference.numerics import bisect, log_sum, or_one
from anyreg.online.bernstein import least_log_winnings

Ends = tuple[Floats, Floats]
# The best bet is about 2.7/(sd·√n), so the prior centres on a sum of squares of about 3,000.
_LOGS = np.arange(-9.5, 6, 0.5)
BETS = np.append(np.exp(_LOGS), 0.0)
# The share of the money that is never staked, which limits what one bettor can lose the other.
UNSTAKED = 0.03
_PRIOR = (1 + ((_LOGS + 3) / 3.5) ** 2) ** -2
SHARES = np.append((1 - UNSTAKED) * _PRIOR / _PRIOR.sum(), UNSTAKED)
# The log wealths, above the least, at which each mean is worked out. Tangents serve in between.
BUDGETS = np.append(0.4 * np.arange(2, 15), 6 * 1.15 ** np.arange(7)) ** 2 / 2
# Newton's steps towards them. A tangent is valid wherever they end.
STEPS = 3
# Log odds beyond this are a mean of 0 or 1.
FARTHEST = 40.0


@dataclass(frozen=True)
class BoundedMeans:
    """Σ1, Σx and Σx², each (looks, 2, 2): the control and then the arm, x = y and then 1 − y.

    With propensities, x is that times the row's weight, and 0 in the other arms' rows.
    """

    rows: Floats
    totals: Floats
    squares: Floats

    @classmethod
    def of_rates(cls, shares: Floats, rows: Floats) -> "BoundedMeans":
        """From the shares of yeses and the numbers of rows, (looks, 2)."""
        totals = rows[..., None] * np.stack([shares, 1 - shares], axis=-1)
        return cls(np.stack([rows, rows], axis=-1), totals, totals)

    def difference(self, surprise: Floats | float) -> Ends:
        """The arm's mean less the control's."""
        control, arm = self._corners(surprise)
        gaps = arm - control
        return gaps[..., 0].min(axis=0), gaps[..., 1].max(axis=0)

    @np.errstate(divide="ignore", invalid="ignore")
    def ratio(self, surprise: Floats | float, floor: float = 0.0) -> Ends:
        """The arm's mean over the control's, when `floor` ≥ 0 is added to every outcome."""
        control, arm = self._corners(surprise)
        ratios = (floor + arm) / (floor + control)
        lower, upper = np.nan_to_num(ratios[..., 0], posinf=np.inf), ratios[..., 1].max(axis=0)
        return lower.min(axis=0), np.where(np.isnan(upper), np.inf, upper)

    @property
    def direction(self) -> Floats:
        """Positive where the arm's mean looks the higher."""
        return self._mean(1, 0) + self._mean(0, 1) - self._mean(0, 0) - self._mean(1, 1)

    @cached_property
    def log_evidence(self) -> Floats:
        """The largest surprise at which the means cannot be equal."""
        higher = self.direction > 0
        looks, top = np.arange(len(higher))[:, None], np.c_[higher, ~higher].astype(np.int64)
        own = BoundedMeans(
            *(sums[looks, top, [0, 1]] for sums in (self.rows, self.totals, self.squares))
        )

        def at(odds: Floats) -> tuple[Floats, Floats]:
            return own._log_wealth(expit(odds[:, None] * [1, -1]))

        def is_rising(odds: Floats) -> Flags:
            slopes = at(odds)[1]
            return np.asarray(slopes[:, 0] > slopes[:, 1])

        least = bisect(is_rising, np.full(len(higher), -FARTHEST), np.array(FARTHEST))
        return np.asarray(at(least)[0].sum(axis=1) - np.log(2))

    def _mean(self, arm: int, side: int) -> Floats:
        return self.totals[:, arm, side] / or_one(self.rows[:, arm, side])

    @cached_property
    def _log_winnings(self) -> Floats:
        """(..., bets), with each bet's share."""
        sums = self.totals[..., None], self.squares[..., None]
        return np.asarray(least_log_winnings(BETS, *sums) + np.log(SHARES))

    def _log_wealth(self, means: Floats) -> tuple[Floats, Floats]:
        """Each bettor's against these means, and its slope in them."""
        prices = BETS * means[..., None]
        logs = self._log_winnings - self.rows[..., None] * np.log1p(prices)
        total, shares = log_sum(np.moveaxis(logs, -1, 0))
        return total, -self.rows * np.vecdot(np.moveaxis(shares, 0, -1), BETS / (1 + prices))

    @cached_property
    def _tangents(self) -> tuple[Floats, Floats]:
        """Lines below the least mean that each budget allows, which is convex in it.

        They are intercepts and slopes, (lines, looks, 2, 2), and the last is the mean's floor of 0.
        """
        rows, budgets = or_one(self.rows), BUDGETS[:, None, None, None]
        # Alone, each bet would reach the budget at one mean. Their mixture does so just above all.
        ahead = (self._log_winnings[..., :-1] - np.log(UNSTAKED)) - budgets[..., None]
        means = np.max(np.expm1(ahead / rows[..., None]) / BETS[:-1], axis=-1).clip(0, None)
        for _ in range(STEPS):
            wealth, slopes = self._log_wealth(means)
            spent, falls = wealth - np.log(UNSTAKED), or_one(-slopes)
            starts = means + spent / falls
            means = np.maximum(starts - budgets / falls, 0.0)
        floor = np.zeros((1, *rows.shape))
        return np.vstack([starts * (self.rows > 0), floor]), np.vstack([-1 / falls, floor])

    def _corners(self, surprise: Floats | float) -> tuple[Floats, Floats]:
        """The control's and the arm's means, (corners, looks, 2), for the lower and the upper end.

        The two bettors share a budget, and the worst split is at a corner of one's tangents.
        """
        budget = (np.asarray(surprise) + np.log(2 / UNSTAKED**2))[..., None]
        control, arm = (
            [part[:, :, at, sides] for part in self._tangents]
            for at, sides in ((0, [1, 0]), (1, [0, 1]))
        )
        bends = [
            -np.diff(start, axis=0) / or_one(np.diff(fall, axis=0))
            for start, fall in (control, arm)
        ]
        ends = np.broadcast_to(np.array([0, np.inf])[:, None, None], (2, *arm[0].shape[1:]))
        # No mean is above 1, which limits what a bettor can have lost.
        floors = self._log_wealth(np.ones_like(self.rows))[0] - np.log(UNSTAKED)
        corners = np.vstack([budget - bends[0], bends[1], ends])
        spent = np.clip(corners, floors[:, 1], budget - floors[:, 0, ::-1])
        least = [
            np.max(start[:, None] + fall[:, None] * own, axis=0).clip(0, 1)
            for (start, fall), own in ((control, budget - spent), (arm, spent))
        ]
        return np.where([True, False], 1 - least[0], least[0]), np.where(
            [True, False], least[1], 1 - least[1]
        )
