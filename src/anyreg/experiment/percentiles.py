"""A quantile metric: from its histogram to both arms' quantiles at every look."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.experiment import histograms as columns
from anyreg.experiment.comparisons import ORDINARY_SQUARE, Reading
from anyreg.experiment.histograms import BIN, CUT, HALF_BIN, Histogram
from anyreg.experiment.look_sums import SegmentSeries
from anyreg.experiment.summaries import ARM, LOOK
from anyreg.inference.bounded_means import Ends
from anyreg.inference.effects import Effects
from anyreg.inference.guard import normal_square, student_factor
from anyreg.inference.numerics import or_one
from anyreg.inference.quantiles import QuantilePair, shares_reached

# A unit whose values are all extreme may not have come yet. So how alike a unit's values are is
# also judged where this many times as much lies beyond.
NEARER = 2.0
# Student's freedom for each effective row beyond the quantile,
FREEDOM_EACH = 6.0
# and for a variance that needs no estimate.
_KNOWN = 1e9


class BinChoice(NamedTuple):
    """Which cells of a histogram count, and how. With `snapshots` a look's cells are all there is.

    The last of `looks` is the latest of the experiment's own. With `strata`, arms are compared
    within what each of its looks adds, if that is flagged.
    """

    histogram: Histogram
    cut: int
    series: SegmentSeries
    looks: Integers
    snapshots: bool
    strata: Flags | None


class Quantiles(NamedTuple):
    """At each look, also the `information` of both arms' effective rows, and Student's freedom."""

    pair: QuantilePair
    information: Floats
    freedom: Floats

    def replacing(self, effects: Effects) -> Effects:
        """These in place of the means."""
        control, arm = self.pair.estimates.T
        lower, upper = self.pair.difference(np.full(len(arm), ORDINARY_SQUARE**0.5))
        first, last = self.pair.difference(np.full(len(arm), 2.0))
        return replace(
            effects,
            usable=np.isfinite(last - first) & (self.freedom > 1.5),
            freedom=np.maximum(self.freedom, 2.0),
            estimate=arm - control,
            baseline=control,
            var_effect=(upper - lower) ** 2 / (4 * ORDINARY_SQUARE),
            denominator_error=np.zeros(len(arm)),
        )


def quantiles(bins: BinChoice, share: float, arms: list[int]) -> Quantiles:
    found = [_at_look(values, sums, share) for values, sums in _totals(bins, arms)]
    estimates, ends, rows, freedom = (
        np.stack(parts, axis=1).reshape(-1, *parts[0].shape[1:])
        for parts in zip(*found, strict=True)
    )
    information = rows.prod(axis=1) / or_one(rows.sum(axis=1))
    return Quantiles(QuantilePair(estimates, ends), information, freedom.min(axis=1) * len(arms))


def _totals(bins: BinChoice, arms: list[int]) -> Iterator[tuple[Floats, Floats]]:
    """The bins' values, and at each look their sums (series, arms, sums, bins)."""
    keys, sums = bins.histogram.cells
    own = np.flatnonzero((keys[:, CUT] == bins.cut) & np.isin(keys[:, ARM], arms))
    own = own[np.argsort(keys[own, LOOK], kind="stable")]
    keys, sums = keys[own], sums[own]
    values, place = np.unique(
        np.append(keys[:, BIN].copy().view(np.float64), 0.0), return_inverse=True
    )
    shape = bins.series.number, len(arms), sums.shape[1], len(values)
    group = bins.series.of_segment[keys[:, 1]] * len(arms) + (keys[:, ARM] != arms[0])
    if bins.strata is not None:
        stratum = keys[:, LOOK] * shape[0] * 2 + group
        mass = np.bincount(
            stratum, sums[:, columns.MASS], (keys[:, LOOK].max(initial=0) + 1) * shape[0] * 2
        ).reshape(-1, 2)
        weights = (mass[:, ::-1] / or_one(mass.sum(axis=1, keepdims=True))).ravel()[stratum]
        weights *= bins.strata[np.minimum(keys[:, LOOK], len(bins.strata) - 1)]
        sums = sums * weights[:, None] ** [1, 2, 2, 2, 1]
    cells = (group * shape[2])[:, None] + np.arange(shape[2])
    cells, totals, done = cells * len(values) + place[:-1, None], np.zeros(shape), 0
    for look in bins.looks:
        start = np.searchsorted(keys[:, LOOK], look) if bins.snapshots else done
        part = slice(start, done := np.searchsorted(keys[:, LOOK], look, "right"))
        more: Any = np.bincount(cells[part].ravel(), sums[part].ravel(), totals.size).reshape(shape)
        totals = more if bins.snapshots else totals + more
        yield values, totals


def _at_look(values: Floats, sums: Floats, share: float) -> tuple[Floats, Floats, Floats, Floats]:
    """Each group's quantile, its ends, its effective rows and its freedom."""
    mass, *products = np.moveaxis(np.cumsum(sums[:, :, : columns.WEIGHT_SQUARES], axis=3), 2, 0)
    total = mass[..., -1]
    below = mass / or_one(total)[..., None]
    independent = total**2 / or_one(sums[:, :, columns.WEIGHT_SQUARES].sum(axis=2))
    units = total**2 / or_one(products[1][..., -1])
    tail = min(share, 1 - share)
    nearer = share + np.sign(0.5 - share) * (min(NEARER * tail, 0.5) - tail)
    at = _reaching(below, np.broadcast_to([share, nearer], (*total.shape, 2)))
    # A threshold needs values on both sides.
    at = np.maximum(at - (np.take_along_axis(below, at, 2) > 1 - 1e-9), 0)
    found, squares, mixed = (np.take_along_axis(one, at, 2) for one in (below, *products))
    variance = squares - 2 * found * mixed + found**2 * products[1][..., -1:]
    spread = found * (1 - found)
    effective = np.where(
        spread > 1e-9, spread * total[..., None] ** 2 / or_one(variance), units[..., None]
    )
    rows = np.clip(effective.min(axis=2), np.minimum(units / NEARER, independent), independent)
    wanted = shares_reached(share, rows)
    places = _reaching(below, wanted.clip(0, 1).reshape(*total.shape, -1))
    slack = (
        np.take_along_axis(sums[:, :, columns.INEXACT] > 0, places, 2)
        * np.abs(values[places])
        * HALF_BIN
    )
    ends = values[places].reshape(wanted.shape) + slack.reshape(wanted.shape) * [[-1], [1]]
    ends = np.where(np.isinf(wanted), wanted, ends)
    estimates = np.where(total > 0, values[places[..., 0]], np.nan)
    clustered = units < (1 - 1e-9) * independent
    return (
        estimates,
        ends,
        rows,
        np.where(clustered, np.minimum(units - 1, FREEDOM_EACH * tail * rows), _KNOWN),
    )


def _reaching(below: Floats, shares: Floats) -> Integers:
    """In each group, the first bins up to which these shares of the values lie."""
    groups = np.arange(below[..., 0].size).reshape(*below.shape[:-1], 1)
    wanted = np.maximum(shares - 1e-10, 1e-12)
    found = np.searchsorted((below + 2 * groups).ravel(), wanted + 2 * groups)
    return np.asarray(np.minimum(found - groups * below.shape[-1], below.shape[-1] - 1))


@dataclass(frozen=True)
class QuantileReading(Reading):
    pair: QuantilePair

    def at(self, looks: Integers) -> "QuantileReading":
        return QuantileReading(**vars(super().at(looks)), pair=self.pair[looks])

    @property
    def variance(self) -> Floats:
        widened = self.effects.var_effect * student_factor(ORDINARY_SQUARE, self.effects.freedom)
        return np.where(self.effects.usable & (widened > 0), widened, np.inf)

    def ends(self, surprise: Floats | float) -> Ends:
        return self.pair.difference(self._reach(surprise))

    def lift_ends(self, surprise: Floats | float) -> Ends:
        return self.pair.lift(self._reach(surprise))

    @cached_property
    def log_evidence(self) -> Floats:
        effects = self.effects
        square = normal_square(self.pair.farthest**2, effects.freedom)
        return np.where(effects.usable, effects.boundary.surprise(square, effects.clock), 0.0)

    @np.errstate(over="ignore")
    def _reach(self, surprise: Floats | float) -> Floats:
        square = self.effects.boundary.square(surprise, self.effects.clock)
        widened = square * student_factor(square, self.effects.freedom)
        return np.where(self.effects.usable, np.sqrt(widened), np.inf)
