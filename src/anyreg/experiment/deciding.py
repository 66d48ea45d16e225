"""Decisions at every look, with errors controlled over all comparisons."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Floats
from anyreg.inference.effects import Effects

CORRECTIONS = ("family-wise", "e-bh", "none")


@dataclass(frozen=True)
class Goal:
    """What is wanted of a metric. A `relative` margin is on the lift."""

    lower_is_better: bool = False
    guardrail: bool = False
    margin: float | None = None
    relative: bool = False

    def surprise(self, level: Floats | float) -> Floats:
        """What the two-sided evidence must reach. A one-sided e-value is at least 2e − 1."""
        needed: Floats = np.log((1 / level + 1) / 2 if self.guardrail else 1 / level)
        return needed


def levels(
    effects: Sequence[Effects], goals: Sequence[Goal], alpha: float, correction: str
) -> Floats:
    """The level at which each look tests every comparison for a difference."""
    count, looks = len(effects), len(effects[0].clock)
    if correction != "e-bh":
        return np.full(looks, alpha / (count if correction == "family-wise" else 1))
    # e-BH: the largest k for which k e-values reach count/(alpha·k).
    evidence = [
        np.where(goal.guardrail & (_gains(one, goal).estimate >= 0), -np.inf, one.log_evidence())
        for one, goal in zip(effects, goals, strict=True)
    ]
    found = np.full(looks, alpha / count)
    for k in range(2, count + 1):
        reached = sum(
            own > goal.surprise(alpha * k / count)
            for own, goal in zip(evidence, goals, strict=True)
        )
        found[np.greater_equal(reached, k)] = alpha * k / count
    return found


def decide(effects: Effects, goal: Goal, level: Floats, margin_level: float) -> NDArray[np.object_]:
    """better, worse, equivalent or continue. A guardrail asks only about harm."""
    gains = _gains(effects, goal)
    lower, upper = gains.ends(goal.surprise(level))
    decision = np.full(len(lower), "continue", dtype=object)
    decision[upper < 0] = "worse"
    decision[(lower > 0) & (not goal.guardrail)] = "better"
    if goal.margin is not None:
        lower, upper = (gains.lift_ends if goal.relative else gains.ends)(
            goal.surprise(margin_level)
        )
        decision[(-goal.margin < lower) & ((upper < goal.margin) | goal.guardrail)] = "equivalent"
    return decision


def _gains(effects: Effects, goal: Goal) -> Effects:
    return effects.negated() if goal.lower_is_better else effects
