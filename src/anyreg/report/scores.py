"""One comparison as a line of a scorecard, and which lines a reader sees first."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from anyreg.report.bars import Lift, Scale
from anyreg.report.columns import Columns
from anyreg.report.figures import change, decimals_for, figure, span
from anyreg.report.findings import Findings, MetricFacts

ROLES = ("primary", "guardrail", "secondary")
# In the order in which they matter.
DECISIONS = ("worse", "withheld", "better", "equivalent", "continue")
# A lift that is further than this from that of the arms' plain values needs a word of explanation.
ADJUSTED = 0.001


@dataclass(frozen=True, eq=False)
class Score:
    """A `row` of the summary or of the segments, with NaN for no value."""

    row: dict[str, Any]
    facts: MetricFacts
    control: str

    @property
    def decision(self) -> str:
        return str(self.row["decision"])

    @property
    def is_decided(self) -> bool:
        return self.decision not in ("continue", "withheld")

    @property
    def _plain(self) -> list[float]:
        return [self.facts.values.get(arm, math.nan) for arm in (self.control, self.row["arm"])]

    @property
    def least_lift(self) -> float:
        """What is positive can fall by no more than all of it. A segment may not be positive."""
        positive = all(value >= 0 for value in self._plain) and not self.row["lift"] < -1
        return -1 if positive or self.facts.rate or self.facts.log_scale else -math.inf

    @cached_property
    def lift(self) -> Lift:
        ends = [self.row[name] for name in ("lift", "lift_lower", "lift_upper")]
        if self.decision == "withheld":
            return Lift(math.nan, -math.inf, math.inf)
        least = self.least_lift
        estimate, lower, upper = (least if end < least else end for end in ends)
        # That a lift is at least −100% says nothing.
        if not math.isfinite(upper) and not lower > least:
            return Lift(estimate, -math.inf, math.inf)
        return Lift(estimate, lower, upper, self._margins)

    @property
    def _margins(self) -> tuple[float, ...]:
        """A margin on the difference is drawn where it lies at the control's estimated value."""
        facts, estimate, lift = self.facts, self.row["estimate"], self.row["lift"]
        if facts.margin is None:
            return ()
        harm = facts.margin if facts.lower_is_better else -facts.margin
        sides = (harm,) if facts.one_sided else (harm, -harm)
        if facts.relative:
            return sides
        if facts.log_scale:
            # Any larger one is off every axis, and would overflow.
            return tuple(math.expm1(min(side * facts.log_scale, 100)) for side in sides)
        baseline = abs(estimate / lift if estimate and lift else self._plain[0])
        return tuple(side / baseline for side in sides if baseline > 0)

    @property
    def _scale(self) -> float:
        return 100 if self.facts.rate else 1

    @property
    def values(self) -> list[str]:
        """The control's and the arm's."""
        own = [self._scale * value for value in self._plain]
        if self.facts.rate:
            # A rate that is nearly 0 or 100% must not look like it.
            decimals = decimals_for([*own, 100], 4) if max(own) > 90 else decimals_for([*own, 0], 3)
        else:
            decimals = decimals_for(own, 3 if max(map(abs, own)) < 1 else 4)
        return [figure(value, decimals, "%" * self.facts.rate) for value in own]

    @property
    def lift_words(self) -> tuple[str, str]:
        """The estimate, and its range."""
        estimate, lower, upper = (100 * end for end in self.lift[:3])
        decimals = max(decimals_for([upper - lower], 2), 1) if upper - lower < 1 else 1
        return change(estimate, decimals, "%"), span(
            lower, upper, lambda end: change(end, decimals, "%")
        )

    @property
    def difference(self) -> str:
        """With its range. That of two rates is in percentage points."""
        estimate, lower, upper = (
            self._scale * self.row[name] for name in ("estimate", "lower", "upper")
        )
        if math.isnan(estimate):
            return "not known yet"
        width = upper - lower if 0 < upper - lower < math.inf else estimate
        decimals = decimals_for([width], 3)
        ends = span(lower, upper, lambda end: change(end, decimals, ""))
        return f"{change(estimate, decimals, '')}{' points' * self.facts.rate} ({ends})"

    @property
    def margin(self) -> str:
        facts = self.facts
        if facts.margin is None:
            return ""
        if facts.relative or facts.rate:
            return f"{100 * facts.margin:.6g}{'%' if facts.relative else ' points'}"
        return f"{facts.margin:,.10g}"

    @property
    def is_adjusted(self) -> bool:
        """Whether the lift is not what a reader would work out from the two values."""
        control, arm = self._plain
        if not control or not self.lift.has_range or "level" in self.row:
            return False
        plain = (arm - control) / abs(control)
        return bool(self.facts.log_scale) or abs(plain - self.row["lift"]) > ADJUSTED

    @property
    def leans(self) -> bool:
        """Whether its own interval leaves out 0 on a side that could be decided, yet it is not."""
        lower, upper = self.row["lower"], self.row["upper"]
        harm, gain = (lower > 0, upper < 0)[:: 1 if self.facts.lower_is_better else -1]
        return self.decision == "continue" and (harm or (gain and self.facts.role != "guardrail"))

    @property
    def urgency(self) -> tuple[int, int]:
        """A guardrail that is not yet cleared holds up a launch, as one that is does not."""
        rank = len(DECISIONS) if self.decision == "equivalent" else DECISIONS.index(self.decision)
        return rank, ROLES.index(self.facts.role)


class Group(NamedTuple):
    """Lines that share an axis."""

    shown: list[Score]
    folded: list[Score]
    scale: Scale

    @classmethod
    def of(
        cls, members: list[Score], first: list[Score], most: int, beside: Sequence[Score] = ()
    ) -> "Group":
        """If there is no room for all, the `first` are shown. Both parts stay in order."""
        # A fold takes as much room as the line or two that it would hide.
        chosen = set(members if len(members) <= most + 2 else first[:most])
        drawn = [*members, *beside]
        return cls(
            [one for one in members if one in chosen],
            [one for one in members if one not in chosen],
            Scale.fitting(
                [one.lift for one in drawn], [one.lift for one in drawn if one.is_decided]
            ),
        )


def scores(columns: Columns, findings: Findings) -> list[Score]:
    values = (column.tolist() for column in columns.values())
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True))
    return [Score(row, findings.metrics[row["metric"]], findings.control) for row in rows]
