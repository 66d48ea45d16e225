"""The boundary for bounded outcomes: Bernstein's bets, mixed, or Hoeffding's where that is nearer.

Sums are in units of the outcome's range.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from anyreg.arrays import Floats
from anyreg.inference.boundary import LAST_STEP, Boundary, LookProgress, slab_rows
from anyreg.inference.numerics import MOST_STEPS, each, everywhere, jitable, lowest, summed

# The bets' part of the level. The rest keeps the boundary within a few percent of Hoeffding's.
BETTING_SHARE = 1 / 3
# The best bet is about z/√Σw²(y − ŷ)². These serve from no error at all up to a sum of 1e9.
SIZES = 0.8 / 1.6 ** np.arange(20)
# No variance makes a bet below this many times 1/√W the best one.
LEAST_USEFUL = 5.0


@dataclass(frozen=True)
class Bets:
    """Bets of these `sizes`, each with a share of the level, which its two sides halve."""

    sizes: Floats
    shares: Floats

    @classmethod
    def up_to(cls, rows: int | None) -> "Bets":
        """Those that can be best within so many rows, or at any time."""
        least = min(LEAST_USEFUL / np.sqrt(rows), SIZES[0]) if rows else 0.0
        sizes = SIZES[least <= SIZES]
        shares = 1 / (np.arange(len(sizes)) + 4)
        return cls(sizes, BETTING_SHARE * shares / shares.sum())

    @property
    def cost(self) -> float:
        """What the bets add to the surprise of Hoeffding's boundary."""
        return -float(np.log1p(-self.shares.sum()))

    @property
    def handicaps(self) -> Floats:
        """What one side of each bet starts behind by, in logs."""
        return np.log(2 / self.shares)


class ChargedLooks(LookProgress, Protocol):
    @property
    def charges(self) -> Floats:
        """What each bet has paid, (bets, looks)."""


@dataclass(frozen=True)
class BettingBoundary:
    """The nearer of two boundaries, with z in Hoeffding's standard deviations, √W/2. Exact.

    A look's clock is a row: the clock of `hoeffding`, W, and each bet's charge with its handicap.
    """

    hoeffding: Boundary
    bets: Bets

    def clock(self, looks: ChargedLooks) -> Floats:
        own, rows = self.hoeffding.clock(looks), slab_rows(looks.weight_squares)
        return np.column_stack([own, rows, looks.charges.T + self.bets.handicaps])

    def surprise(self, square: Floats, clock: Floats) -> Floats:
        total = np.sqrt(square * clock[:, 1]) / 2
        betting = log_wealth(self.bets.sizes[:, None], clock.T[2:], total)[0]
        surprise: Floats = np.maximum(
            self.hoeffding.surprise(square, clock[:, 0]) - self.bets.cost, betting
        )
        return surprise

    def square(self, surprise: Floats | float, clock: Floats) -> Floats:
        betting = betting_square(self.bets.sizes[:, None], clock.T[2:], clock[:, 1], surprise)
        square: Floats = np.minimum(
            self.hoeffding.square(surprise + self.bets.cost, clock[:, 0]), betting
        )
        return square


def without_bets(boundary: Boundary | BettingBoundary) -> Boundary:
    return boundary.hoeffding if isinstance(boundary, BettingBoundary) else boundary


@jitable
def log_wealth(sizes: Floats, debts: Floats, total: Any) -> tuple[Any, Any]:
    """log Σ exp(size·`total` − debt) over the bets, and its slope in `total`."""
    least, wealth, slope = np.inf, 0.0, 0.0
    for at in each(len(sizes)):
        least = np.minimum(least, lowest(debts[at] - sizes[at] * total))
    for at in each(len(sizes)):
        part = np.exp(sizes[at] * total - debts[at] + least)
        wealth, slope = wealth + summed(part), slope + summed(part * sizes[at])
    return np.log(wealth) - least, slope / wealth


@jitable
def betting_square(sizes: Floats, debts: Floats, rows: Any, surprise: Any) -> Any:
    """The z² at which `log_wealth` reaches `surprise`, where W = `rows`.

    It is convex, so Newton's steps descend from the best single bet and never pass the root.
    """
    total: Any = np.inf
    for at in each(len(sizes)):
        total = np.minimum(total, lowest((surprise + debts[at]) / sizes[at]))
    for _ in range(MOST_STEPS):
        reached, slope = log_wealth(sizes, debts, total)
        step = (reached - surprise) / slope
        total = total - step
        if everywhere(np.abs(step) <= LAST_STEP * np.abs(total)):
            break
    return 4 * total**2 / rows
