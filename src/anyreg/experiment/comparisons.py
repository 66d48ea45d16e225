"""One arm against the control on one metric, at every look, under each reading of the rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.experiment.arm_pairs import Pairing
from anyreg.experiment.measuring import PairMeasure
from anyreg.experiment.pairs import Method
from anyreg.inference.bounded_means import BoundedMeans, Ends
from anyreg.inference.declared import Bounded
from anyreg.inference.effects import Effects
from anyreg.inference.guard import student_factor

# Fewer numbers that are all 0 may be revenue before its first sale, and not a yes/no metric.
MANY_ZEROS = 2000
# The z² of a usual boundary.
ORDINARY_SQUARE = 12.0
_RATE = Bounded(0, 1)


@dataclass(frozen=True)
class Wagers:
    """Bounds at some `looks` that need no variance. Each look has its own `charge`, in nats."""

    looks: Flags
    means: BoundedMeans
    bounds: Bounded
    charge: Floats

    @classmethod
    def declared(
        cls, pairing: Pairing, found: PairMeasure, column: int, bounds: Bounded, charge: Floats
    ) -> "Wagers":
        looks = found.method < Method.NO_ROWS
        means = pairing.bounded(column, bounds, found.source[looks])
        return cls(looks, means, bounds, charge[looks])

    @classmethod
    def on_rates(
        cls, pairing: Pairing, found: PairMeasure, columns: list[int], usable: Flags, surely: bool
    ) -> "Wagers":
        """Where a yes/no metric shows too little noise, by the arms' effective rows."""
        binary, constant = (flags[found.source] for flags in pairing.yes_no(columns))
        shares, rows = found.means.clip(0, 1), 1 / found.measure.sides.scale
        looks = binary & (found.method < Method.NO_ROWS) & (constant | ~usable)
        looks &= surely | (shares > 1e-12).any(axis=1) | (rows.sum(axis=1) >= MANY_ZEROS)
        means = BoundedMeans.of_rates(shares[looks], rows[looks])
        return cls(looks, means, _RATE, np.zeros(np.count_nonzero(looks)))

    def at(self, looks: Integers) -> "Wagers":
        own = np.isin(np.flatnonzero(self.looks), looks)
        means = BoundedMeans(self.means.rows[own], self.means.totals[own], self.means.squares[own])
        return Wagers(self.looks[looks], means, self.bounds, self.charge[own])

    def ends(self, surprise: Floats | float) -> Ends:
        lower, upper = self.means.difference(self._surprise(surprise))
        span = self.bounds.high - self.bounds.low
        return span * lower, span * upper

    def lift_ends(self, surprise: Floats | float) -> Ends:
        low, span = self.bounds.low, self.bounds.high - self.bounds.low
        if low < 0:
            return np.full(len(self.charge), -np.inf), np.full(len(self.charge), np.inf)
        lower, upper = self.means.ratio(self._surprise(surprise), low / span)
        return lower - 1, upper - 1

    def _surprise(self, surprise: Floats | float) -> Floats:
        return np.asarray(np.broadcast_to(surprise, len(self.looks))[self.looks] + self.charge)


@dataclass(frozen=True)
class Reading:
    """At their looks the `bets` replace the `effects`' intervals, or cover them where `both` count.

    `log_scale` turns the effect on a logarithm into one on natural logarithms. A rate's finite
    ends are cut to what is possible.
    """

    found: PairMeasure
    effects: Effects
    bets: Wagers
    both: Flags
    log_scale: float | None
    is_rate: bool

    @property
    def method(self) -> Method:
        """At the last look."""
        return Method(self.found.method[-1])

    @property
    def lift(self) -> Floats:
        return (
            self.effects.lift if self.log_scale is None else self._geometric(self.effects.estimate)
        )

    def at(self, looks: Integers) -> "Reading":
        parts = self.found.at(looks), self.effects.at(looks), self.bets.at(looks)
        return Reading(*parts, self.both[looks], self.log_scale, self.is_rate)

    @property
    def variance(self) -> Floats:
        """The estimate's, with the guard and Student's tails. Infinite if it cannot be trusted."""
        effects, trusted = (
            self.effects,
            self.effects.usable & (self.found.measure.sides.variance > 0).all(axis=1),
        )
        widened = effects.var_effect * student_factor(ORDINARY_SQUARE, effects.freedom)
        return np.where(
            trusted & (effects.denominator_error * ORDINARY_SQUARE < 0.1), widened, np.inf
        )

    def ends(self, surprise: Floats | float) -> Ends:
        ends = self.effects.ends(surprise)
        if self.bets.looks.any():
            ends = self._joined(ends, self.bets.ends(surprise), self.effects.estimate)
        return self._possible(ends, 1.0, self.effects.estimate)

    def lift_ends(self, surprise: Floats | float) -> Ends:
        if self.log_scale is not None:
            lower, upper = self.ends(surprise)
            return self._geometric(lower), self._geometric(upper)
        ends = self.effects.lift_ends(surprise)
        if self.bets.looks.any():
            ends = self._joined(ends, self.bets.lift_ends(surprise), self.effects.lift)
        return self._possible(ends, np.inf, self.effects.lift)

    @cached_property
    def log_evidence(self) -> Floats:
        looks = self.bets.looks
        unneeded = np.all((looks & ~self.both) | ~self.effects.usable)
        evidence = np.zeros(len(looks)) if unneeded else self.effects.log_evidence()
        if looks.any():
            agrees = self.bets.means.direction * self.effects.estimate[looks] > 0
            most = np.where(agrees, np.where(self.both, evidence, np.inf)[looks], 0.0)
            evidence[looks] = np.minimum(self.bets.means.log_evidence - self.bets.charge, most)
        return evidence

    def _possible(self, ends: Ends, most: float, estimate: Floats) -> Ends:
        if not self.is_rate:
            return ends
        limits = np.fmin(-1.0, estimate), np.fmax(most, estimate)
        lower, upper = (np.where(np.isfinite(end), np.clip(end, *limits), end) for end in ends)
        return lower, upper

    def _joined(self, ends: Ends, bounds: Ends, estimate: Floats) -> Ends:
        """The bounds reach the estimate too, which covariates may have moved."""
        for own, bound, outer in zip(ends, bounds, (np.fmin, np.fmax), strict=True):
            own[self.bets.looks] = outer(bound, np.where(self.both, own, estimate)[self.bets.looks])
        return ends

    @np.errstate(over="ignore")
    def _geometric(self, effect: Floats) -> Floats:
        lift: Floats = np.expm1(effect * (self.log_scale or 1.0))
        return lift


@dataclass(frozen=True)
class Comparison:
    """`n` counts its rows or units at each look. The intervals cover all of the `readings`, and
    the estimate is the first one's."""

    metric: str
    arm: str
    n: Integers
    readings: tuple[Reading, ...]

    @property
    def label(self) -> str:
        return f"{self.metric} in {self.arm}"

    @property
    def estimate(self) -> Floats:
        return self.readings[0].effects.estimate

    @property
    def method(self) -> Method:
        return self.readings[0].method

    def at(self, looks: Integers) -> "Comparison":
        """With only these rising looks."""
        readings = tuple(reading.at(looks) for reading in self.readings)
        return replace(self, n=self.n[looks], readings=readings)

    @cached_property
    def last(self) -> PairMeasure:
        return self.readings[0].found.at(-1)

    def ends(self, surprise: Floats | float) -> Ends:
        return _hull(reading.ends(surprise) for reading in self.readings)

    def lift_ends(self, surprise: Floats | float) -> Ends:
        return _hull(reading.lift_ends(surprise) for reading in self.readings)

    @cached_property
    def log_evidence(self) -> Floats:
        """The largest surprise whose interval leaves out 0."""
        least: Floats = np.min([reading.log_evidence for reading in self.readings], axis=0)
        opposed = self.estimate * self.readings[-1].effects.estimate < 0
        return np.where(opposed, np.minimum(least, 0.0), least)


def _hull(intervals: Iterable[Ends]) -> Ends:
    lowers, uppers = zip(*intervals, strict=True)
    return np.min(lowers, axis=0), np.max(uppers, axis=0)
