"""The comparisons within the segments of one column, and whether their effects differ."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from anyreg.arrays import Flags, Floats
from anyreg.experiment.analysis import Analysis, Measured
from anyreg.experiment.comparisons import Comparison
from anyreg.experiment.levels import pooled_levels
from anyreg.experiment.look_sums import LookSums, SegmentSeries
from anyreg.experiment.splits import Choice
from anyreg.inference.heterogeneity import log_evidence
from anyreg.inference.numerics import or_one

# The z² at which an arm has another share of a level. It rises with the log of the levels' number.
SHIFTED = 22.0
# A look that adds this many times the usual share of a metric's variance is unusual.
UNUSUAL = 1.5


class SegmentAnalysis(Analysis):
    """Each comparison runs through the looks of one of the `levels` after another.

    The whole experiment decides between pooling and blocks, since it has the rows to tell.
    """

    def __init__(self, whole: Analysis, at: int, names: list[str]) -> None:
        record, members = whole.record, whole.record.members
        self._whole, self.column, last = whole, whole.reader.by[at], len(record.rows) - 1
        looks = np.minimum(np.arange(0, last + 1, members.stride) + members.stride - 1, last)
        tallies = tuple(members.tallies[look] for look in looks)
        own = replace(
            record,
            rows=record.rows[looks],
            times=None if record.times is None else record.times[looks],
            members=replace(members, kept=members.segments[at], tallies=tallies),
        )
        super().__init__(whole.plan, whole.boundary, whole.reader, own, whole.names, [])
        self.sorted_by, each = (
            whole.sorted_by,
            SegmentSeries(np.arange(max(len(names), 1)), members.stride),
        )
        shared = dict.fromkeys(own.members.kept.columns)
        sizes = np.max([each.sizes(one.summaries, len(tallies)) for one in shared], axis=0)
        self.levels, of_segment = pooled_levels(names or [""], sizes)
        self.series, self.cut, self.looks = SegmentSeries(of_segment, members.stride), at + 1, looks

    def last(self, array: Any) -> Any:
        """At each segment's last look."""
        return array[len(self.looks) - 1 :: len(self.looks)]

    def log_evidence_of_differing(self, one: Comparison) -> float:
        """Against one effect that all the segments share, under every reading."""
        return min(
            log_evidence(*map(self.last, (reading.effects.estimate, reading.variance, 1.0 * one.n)))
            for reading in one.readings
        )

    @cached_property
    def shifted(self) -> dict[str, str]:
        """The arms that have clearly another share of some level than the control, in words."""
        found: dict[str, str] = {}
        history = max(
            map(self.history, self.columns), key=lambda one: one.sizes.sum(), default=None
        )
        if history is None:
            return found
        for arm in self.others:
            squares, shares = _imbalance(*self._strata(history, self.places(arm)))
            if squares.max() > SHIFTED + 2 * np.log(len(squares)):
                at = int(squares.argmax())
                found[arm] = (
                    f"{self.column} is {self.levels[at]!r} in {shares[at, 1]:.1%} of {arm} but "
                    f"{shares[at, 0]:.1%} of {self.control}"
                )
        return found

    def _strata(self, history: LookSums, arms: list[int]) -> tuple[Floats, Floats]:
        """Σw and Σw², each (levels, strata, arms). Unweighted rows may need their blocks."""
        if not self.record.weighted:
            counts = history.last_block_counts()[..., arms]
            return counts, counts
        sums = self.last(history.totals(arms).products[..., 0, 0])[:, None, arms]
        return sums[..., 0], sums[..., 1]

    def steady_looks(self, metric: str, arm: str) -> Flags:
        return self._whole.steady_looks(metric, arm)

    def _links(self, measured: list[Measured]) -> list[Floats]:
        """An arm's metrics share their least correlation, which errs wide, and so one boundary."""
        links, arms = np.array(super()._links(measured)), np.array([one.arm for one in measured])
        for arm in () if self.record.changing else set(arms):
            own = links[arms == arm]
            # One that has had an outlier keeps its own, and does not hold up the rest.
            usual = 1 - own**2 <= UNUSUAL * (1 - np.median(own, axis=0) ** 2)
            links[arms == arm] = np.where(usual, np.where(usual, own, 1.0).min(axis=0), own)
        return list(links)

    def _may_move(self, metric: str, arm: str) -> Flags | Choice:
        choice, looks = (
            self._whole.pairing(metric, arm).choice,
            np.tile(self.looks, len(self.levels)),
        )
        return Choice(choice.needs[looks], choice.method[looks])


def _imbalance(mass: Floats, squares: Floats) -> tuple[Floats, Floats]:
    """Each level's z² by Mantel and Haenszel's test, and its share of both arms."""
    totals = mass.sum(axis=0)
    weights = totals.prod(axis=1) / or_one(totals.sum(axis=1))
    shares, common = mass / or_one(totals), mass.sum(axis=2) / or_one(totals.sum(axis=1))
    heaviness = squares.sum(axis=2) / or_one(squares.sum(axis=(0, 2)))
    spread = heaviness * (1 - common) ** 2 + (1 - heaviness) * common**2
    noise = spread @ (weights**2 * np.sum(squares.sum(axis=0) / or_one(totals) ** 2, axis=1))
    # Two members of slack keep a rare level's Poisson tail from passing for a shift.
    excess = np.maximum(np.abs(np.diff(shares, axis=2)[..., 0] @ weights) - 2, 0.0)
    return excess**2 / or_one(noise), mass.sum(axis=1) / or_one(totals.sum(axis=0))
