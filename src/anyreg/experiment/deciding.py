"""Decisions at every look, with errors controlled over all comparisons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Flags, Floats
from anyreg.experiment.comparisons import Comparison
from anyreg.inference.bounded_means import Ends

CORRECTIONS = ("family-wise", "e-bh", "none")
DECIDED = ("better", "worse", "equivalent")


@dataclass(frozen=True)
class Goal:
    """What is wanted of a metric. Until it is `declared`, higher is taken for better.

    A `relative` margin is on the lift. A `secondary` metric has no say in a verdict.
    """

    lower_is_better: bool = False
    declared: bool = False
    guardrail: bool = False
    margin: float | None = None
    relative: bool = False
    secondary: bool = False

    @property
    def role(self) -> str:
        return "guardrail" if self.guardrail else "secondary" if self.secondary else "primary"

    def surprise(self, level: Floats | float) -> Floats:
        """What the two-sided evidence must reach. A one-sided e-value is at least 2e − 1."""
        needed: Floats = np.log((1 / level + 1) / 2 if self.guardrail else 1 / level)
        return needed

    def gains(self, ends: Ends) -> Ends:
        return (-ends[1], -ends[0]) if self.lower_is_better else ends


@dataclass(frozen=True)
class Ruling:
    """The decision at each look, and the looks at which it is withheld for either of two reasons:
    a guardrail with no direction has risen, or the readings of the rows conflict."""

    decisions: NDArray[np.object_]
    undirected: Flags
    conflicting: Flags


def levels(
    comparisons: Sequence[Comparison], goals: Sequence[Goal], alpha: float, correction: str
) -> Floats:
    """The level at which each look tests every comparison for a difference."""
    count, looks = len(comparisons), len(comparisons[0].n)
    if correction != "e-bh":
        return np.full(looks, alpha / (count if correction == "family-wise" else 1))
    # e-BH: the largest k for which k e-values reach count/(alpha·k).
    evidence = [
        np.where(
            goal.guardrail & (goal.gains((one.estimate,) * 2)[0] >= 0), -np.inf, one.log_evidence
        )
        for one, goal in zip(comparisons, goals, strict=True)
    ]
    found = np.full(looks, alpha / count)
    for k in range(2, count + 1):
        reached = sum(
            own > goal.surprise(alpha * k / count)
            for own, goal in zip(evidence, goals, strict=True)
        )
        found[np.greater_equal(reached, k)] = alpha * k / count
    return found


def rulings(
    comparisons: Sequence[Comparison], goals: Mapping[str, Goal], alpha: float, correction: str
) -> list[Ruling]:
    """Secondary metrics share an alpha of their own, and so take none from the others."""
    found: dict[int, Ruling] = {}
    for secondary in (False, True):
        family = [one for one in comparisons if goals[one.metric].secondary == secondary]
        if family:
            level = levels(family, [goals[one.metric] for one in family], alpha, correction)
            each = alpha / (1 if correction == "none" else len(family))
            found |= {id(one): decide(one, goals[one.metric], level, each) for one in family}
    return [found[id(one)] for one in comparisons]


def from_ends(goal: Goal, ends: Ends, margin_ends: Ends | None) -> NDArray[np.object_]:
    """The decisions for these intervals, and for those that are set against the margin."""
    lower, upper = goal.gains(ends)
    decisions = np.full(lower.shape, "continue", dtype=object)
    decisions[upper < 0] = "worse"
    decisions[(lower > 0) & (not goal.guardrail)] = "better"
    if goal.margin is not None and margin_ends is not None:
        least, most = goal.gains(margin_ends)
        may_rise = goal.guardrail and goal.declared
        decisions[(-goal.margin < least) & ((most < goal.margin) | may_rise)] = "equivalent"
    return decisions


def decide(one: Comparison, goal: Goal, level: Floats | float, margin_level: float) -> Ruling:
    """better, worse, equivalent, continue or withheld. A guardrail asks only about harm."""
    ends, margin_ends = one.ends(goal.surprise(level)), None
    if goal.margin is not None:
        margin_ends = (one.lift_ends if goal.relative else one.ends)(goal.surprise(margin_level))
    lower, decisions = goal.gains(ends)[0], from_ends(goal, ends, margin_ends)
    waiting = decisions == "continue"
    undirected = waiting & (lower > 0) & (goal.guardrail and not goal.declared)
    conflicting = np.zeros(len(lower), dtype=bool)
    if len(one.readings) > 1:
        # More rows will not help once one reading decides and rules out the other's estimate.
        for own, other in zip(one.readings, one.readings[::-1], strict=True):
            alone, estimate = replace(one, readings=(own,)), other.effects.estimate
            least, most = own.ends(goal.surprise(level))
            decides = decide(alone, goal, level, margin_level).decisions != "continue"
            conflicting |= waiting & decides & ((estimate < least) | (most < estimate))
    decisions[undirected | conflicting] = "withheld"
    return Ruling(decisions, undirected, conflicting)
