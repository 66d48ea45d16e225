"""Where lifts and their intervals lie along an axis that several of them share."""

import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from anyreg.report.figures import tick

# An interval this many times as wide as is usual runs off the axis, to keep the others legible.
MOST_SPREAD = 3
ROUND = (1, 1.5, 2, 3, 4, 5, 6, 8, 10)


class Lift(NamedTuple):
    """`margins` are the lifts at which a margin lies."""

    estimate: float
    lower: float
    upper: float
    margins: tuple[float, ...] = ()

    @property
    def has_range(self) -> bool:
        return math.isfinite(self.lower) or math.isfinite(self.upper)


class Bar(NamedTuple):
    """Places in percent of the axis. An end that is `open` lies beyond it."""

    dot: float | None
    start: float
    end: float
    open_start: bool
    open_end: bool
    margins: list[float]


class Scale(NamedTuple):
    low: float
    high: float

    @classmethod
    def fitting(cls, lifts: Sequence[Lift], decided: Sequence[Lift]) -> "Scale":
        """It holds the `decided` estimates, and goes below −100% only if some interval does."""
        lifts = [lift for lift in lifts if lift.has_range]
        sizes = [max(abs(end) for end in lift[:3] if math.isfinite(end)) for lift in lifts] or [0]
        needed = [abs(lift.estimate) * 1.1 for lift in decided if lift.has_range]
        needed += [abs(margin) * 1.1 for lift in lifts for margin in lift.margins]
        reach = max(filter(math.isfinite, [min(max(sizes), MOST_SPREAD * median(sizes)), *needed]))
        power = 10.0 ** math.floor(math.log10(reach := reach or 0.1))
        reach = min((step * power for step in ROUND if step * power >= reach), default=reach)
        return cls(-reach if any(lift.lower < -1 for lift in lifts) else max(-reach, -1), reach)

    @property
    def labels(self) -> list[str]:
        return list(map(tick, self))

    def place(self, lift: float) -> float:
        return round(100 * min(max((lift - self.low) / (self.high - self.low), 0), 1), 1)

    def bar(self, lift: Lift) -> Bar:
        def holds(value: float) -> bool:
            return self.low <= value <= self.high

        return Bar(
            self.place(lift.estimate) if holds(lift.estimate) else None,
            self.place(lift.lower),
            self.place(lift.upper),
            lift.lower < self.low,
            lift.upper > self.high,
            [self.place(margin) for margin in lift.margins if holds(margin)],
        )
