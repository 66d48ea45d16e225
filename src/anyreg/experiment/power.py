"""The chance that a comparison reaches the right decision, from the moments expected of it."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from anyreg.arrays import Flags, Floats, Integers
from anyreg.experiment.deciding import Goal, from_ends
from anyreg.experiment.outcome import Outcome
from anyreg.experiment.planned_looks import MOST_ROWS, PlannedLooks
from anyreg.inference.boundary import FlatBoundary
from anyreg.inference.bounded_means import Ends
from anyreg.inference.effects import Effects, Measure
from anyreg.inference.guard import Sides

# A standard normal is taken to stay within ±FAR.
FAR = 5.5
# Enough nodes for the density of a walk whose steps add a twentieth to its variance.
NODES, WEIGHTS = np.polynomial.legendre.leggauss(64)
# Rounds of the fixed point between a skewed arm's estimate and its variance.
REFINEMENTS = 3
# Its z² is proportional to its clock, so with the right clock it stands for any boundary.
_FLAT = FlatBoundary(MOST_ROWS)


@dataclass(frozen=True)
class Contest:
    """One arm against the control, whose `shares` (2,) of the rows come first.

    The right decision is on the effect's sign or, if the `goal` has a margin, that it is cleared.
    """

    outcome: Outcome
    shares: Floats
    goal: Goal
    surprise: float

    def direction(self, effect: float) -> float:
        """1 if a high estimate brings the right decision, and -1 if a low one does."""
        falls = effect < 0 if self.goal.margin is None else self.goal.lower_is_better
        return -1.0 if falls else 1.0

    def distance(self, effect: float) -> float:
        """From the effect to what the interval must leave out."""
        margin = (self.goal.margin or 0.0) * (abs(self.outcome.mean) if self.goal.relative else 1)
        return self.direction(effect) * effect + margin

    def is_right(self, ends: Ends, effect: float) -> Flags:
        """Of intervals for the effect or, with a relative margin, for the lift."""
        right = "equivalent" if self.goal.guardrail else "better" if effect > 0 else "worse"
        return np.asarray(from_ends(self.goal, ends, ends) == right)

    def guarded(self, n: Integers, means: Floats, sides: Sides) -> Effects:
        """From the arms' means less the control's true one (looks, 2), in units of its sd.

        They may run through the looks `n` several times.
        """
        outcome, parts = self.outcome, sides.scale * sides.variance
        measure = Measure(
            effect=means[:, 1] - means[:, 0],
            baseline=means[:, 0] + outcome.mean / outcome.sd,
            var_effect=parts.sum(axis=1),
            var_baseline=parts[:, 0],
            covariance=-parts[:, 0],
            denominator_error=outcome.denominator_error * sides.scale.max(axis=1),
            information=1 / sides.scale.sum(axis=1),
            sides=sides,
        )
        return Effects.of(measure, n, _FLAT, planned=False)

    def clock(self, squares: Floats) -> Floats:
        """That at which `guarded` effects need these z²."""
        return squares / _FLAT.square(self.surprise, np.ones(1))


def normal_power(contest: Contest, effect: float, looks: PlannedLooks) -> tuple[float, float]:
    """The chance of the right decision at some look, and at the last, for a normal estimate."""
    outcome, shares, goal = contest.outcome, contest.shares, contest.goal
    n, squares = np.append(looks.n, looks.n[-1]), np.append(looks.squares, looks.last_square)
    counts = np.outer(n, shares)
    (skew, kurtosis), spreads = outcome.shapes(effect), outcome.spreads(effect)
    each, direction = outcome.residual_variances(effect, shares), contest.direction(effect)
    # A lift's margin moves with the control's mean, by this factor.
    moves = direction * (goal.margin or 0.0) * np.sign(outcome.mean) if goal.relative else 0.0
    contrast = direction * np.array([moves - 1, 1.0])
    parts = contrast**2 * each / counts
    variance, size = parts.sum(axis=1), contest.distance(effect) / outcome.sd
    sums = counts * spreads**2, counts * skew * spreads**3, counts * kurtosis * spreads**4
    # A skewed arm's variance moves with its mean, so the deciding estimate is a fixed point.
    tilt = contrast * each / counts / variance[:, None] * skew / spreads
    scale, needed = 1 / counts, np.full(len(n), size)
    for _ in range(REFINEMENTS):
        beyond = np.nan_to_num(needed, posinf=size) - size
        seen = each * np.maximum(1 + tilt * beyond[:, None], 0)
        sides = Sides(counts, seen, scale, scale**2, *sums)
        effects = replace(contest.guarded(n, 0 * counts, sides), clock=contest.clock(squares))
        moved = moves * (2 * effects.covariance + moves * effects.var_baseline)
        needed = replace(effects, var_effect=effects.var_effect + moved).ends(contest.surprise)[1]
    if goal.relative:
        needed[np.isinf(effects.lift_ends(contest.surprise)[1])] = np.inf
    # The rest of the variance's own error blurs the boundary.
    blur = ((parts / variance[:, None]) ** 2 / counts) @ (kurtosis - 1 - skew**2) / 4
    spread = np.sqrt(variance + np.nan_to_num(needed, posinf=0.0) ** 2 * np.maximum(blur, 0.0))
    barrier = (needed - size) / spread
    return crossing(looks.n, barrier[:-1]), float(ndtr(-barrier[-1]))


def crossing(n: Integers, barrier: Floats) -> float:
    """The chance that a standardised Gaussian random walk is above `barrier` at some step in `n`.

    The density of the paths that have not crossed is carried from look to look by quadrature.
    """
    points, mass, before, crossed = np.zeros(1), np.ones(1), 0, 0.0
    for now, top in zip(n[barrier < FAR], barrier[barrier < FAR], strict=True):
        if top <= -FAR:
            return 1.0
        centres, step = points * math.sqrt(before / now), math.sqrt(1 - before / now)
        crossed += mass @ ndtr((centres - top) / step)
        half = (top + FAR) / 2
        points, before = half * (NODES + 1) - FAR, now
        density = np.exp(-(((points[:, None] - centres) / step) ** 2) / 2) @ mass
        mass = density * half * WEIGHTS / (step * math.sqrt(2 * math.pi))
    return min(float(crossed), 1.0)
