"""One arm against the control on one metric, at every look, under each reading of the rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.experiment.measuring import PairMeasure
from anyreg.inference.effects import Effects
from anyreg.inference.yes_no import Rates

Ends = tuple[Floats, Floats]
# Fewer numbers that are all 0 may be revenue before its first sale, and not a yes/no metric.
MANY_ZEROS = 2000


@dataclass(frozen=True)
class Reading:
    """At the `exact` looks a yes/no metric shows too little noise, and `rates` bound it instead.

    `log_scale` turns the effect on a logarithm into one on natural logarithms.
    """

    last: PairMeasure
    effects: Effects
    exact: Flags
    rates: Rates
    log_scale: float | None

    @classmethod
    def of(
        cls,
        series: Sequence[PairMeasure],
        effects: Effects,
        *,
        log_scale: float | None,
        surely_yes_no: bool,
    ) -> "Reading":
        exact = np.zeros(len(series), dtype=bool)
        for at, one in enumerate(series if series[-1].rates is not None else ()):
            if one.rates is not None and (one.constant_arm or not effects.usable[at]):
                exact[at] = surely_yes_no or one.rates[0].any() or one.rates[1].sum() >= MANY_ZEROS
        rates = np.array([one.rates for one, used in zip(series, exact, strict=True) if used])
        shares, counts = rates.reshape(-1, 2, 2).transpose(1, 2, 0)
        return cls(series[-1], effects, exact, Rates(shares, counts), log_scale)

    @property
    def lift(self) -> Floats:
        return (
            self.effects.lift if self.log_scale is None else self._geometric(self.effects.estimate)
        )

    def ends(self, surprise: Floats | float) -> Ends:
        lower, upper = self.effects.ends(surprise)
        if self.exact.any():
            least, most = self._bounds(surprise)
            estimate = self.effects.estimate[self.exact]  # which covariates may have moved
            lower[self.exact] = np.fmin(least[1] - most[0], estimate)
            upper[self.exact] = np.fmax(most[1] - least[0], estimate)
        return lower, upper

    def lift_ends(self, surprise: Floats | float) -> Ends:
        if self.log_scale is not None:
            lower, upper = self.ends(surprise)
            return self._geometric(lower), self._geometric(upper)
        lower, upper = self.effects.lift_ends(surprise)
        if self.exact.any():
            least, most = self._bounds(surprise)
            with np.errstate(divide="ignore"):
                lower[self.exact], upper[self.exact] = (
                    least[1] / most[0] - 1,
                    most[1] / least[0] - 1,
                )
        return lower, upper

    @cached_property
    def log_evidence(self) -> Floats:
        evidence = self.effects.log_evidence()
        if self.exact.any():
            agrees = np.diff(self.rates.shares, axis=0)[0] * self.effects.estimate[self.exact] > 0
            evidence[self.exact] = np.minimum(
                self.rates.log_evidence(), np.where(agrees, np.inf, 0.0)
            )
        return evidence

    def _bounds(self, surprise: Floats | float) -> Ends:
        return self.rates.bounds(np.broadcast_to(surprise, len(self.exact))[self.exact])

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
    def last(self) -> PairMeasure:
        return self.readings[0].last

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
