"""What an experiment keeps when units have several rows: a table of the units."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Flags, Floats, Integers, grown, stable_order
from anyreg.experiment.blanks import BlankCounts, Counts
from anyreg.experiment.numbered_rows import NumberedRows
from anyreg.experiment.record import UnitCounts
from anyreg.experiment.summaries import ArmRows
from anyreg.experiment.unit_arrays import UnitArrays
from anyreg.experiment.unit_metrics import UnitMetrics
from anyreg.reading.column_types import Labels
from anyreg.reading.counts import added
from anyreg.reading.intake import Rows

# Units are worked on so many at a time, which fit in the processor's cache.
PART = 1 << 15
_COUNT = np.uint32
_EXTREMES = {"max": (np.maximum, -np.inf), "min": (np.minimum, np.inf)}


class UnitTable:
    """A unit enters at its first row with an arm, and keeps that row's propensity and covariates.

    Its other rows count unless their time is earlier. So rows with no arm are kept for a unit that
    has not entered, for as long as it may still do so at their time. A unit's *place* is its rank
    in the order of entry, and its *settled* totals are those of the last look.
    """

    def __init__(self, metrics: UnitMetrics, windows: Floats | None = None) -> None:
        """`windows` (aggregates, 2) are in the times' own numbers, or in microseconds."""
        self.metrics, self._windows = metrics, windows
        self.matched = 0
        sums, counts = (np.zeros((len(metrics.aggregates), 0), kind) for kind in (float, _COUNT))
        self._by_unit = UnitArrays(
            arms=np.zeros(0, np.int16),  # plus 1, or 0 before it enters
            counted_from=np.zeros(0),
            crossed=np.zeros(0, bool),
            changed=np.zeros(0, bool),
            totals=sums,
            counts=counts,  # of the values in each total
        )
        self._by_place = UnitArrays(
            entered=np.zeros(0, np.int64),
            covariates=np.zeros((0, 0)),
            weights=np.zeros((0, 0)),  # with one row if there are any
        )
        self._settled = UnitArrays(totals=sums, counts=counts)  # by place

    @property
    def seen(self) -> int:
        return self._by_unit.size

    @property
    def entered(self) -> int:
        return self._by_place.size

    @property
    def settled(self) -> int:
        return self._settled.size

    def copy(self) -> "UnitTable":
        twin = copy.copy(self)
        twin._by_unit, twin._by_place = self._by_unit.copy(), self._by_place.copy()
        twin._settled = self._settled.copy()
        return twin

    def add(self, batch: NumberedRows) -> Integers:
        """The rows at which units enter. Rows with an arm must come in time order."""
        rows, present, own = batch.rows, batch.present, self._by_unit
        units = batch.index if batch.units is None else batch.units
        own.prepare(max(self.seen, int(units.max()) + 1), units)
        clock = None if batch.time is None else as_numbers(batch.time)
        new = self._enter(rows, units, clock)
        arms, armed = own["arms"].take(units), rows.arm >= 0
        own["crossed"][units[armed & (arms != rows.arm + 1)]] = True
        # A row with an arm cannot be earlier than its unit's first.
        if clock is not None and (self._windows is not None or not armed.all()):
            start = own["counted_from"].take(units)
            self.matched += int(np.count_nonzero(~armed & (arms > 0) & (clock >= start)))
            if self._windows is None:
                present = present & (clock >= start)
            else:
                opens, closes = self._windows.T[..., None]
                present = present & (start + opens <= clock) & (clock < start + closes)
        each = self.metrics.aggregates, own["totals"], own["counts"], rows.values, present
        for aggregate, totals, counts, values, where in zip(*each, strict=False):
            members, values = _among(where, units, values)
            combine, start = _EXTREMES.get(aggregate.name, (np.add, 0.0))
            if start:
                totals[members[counts[members] == 0]] = start
            combine.at(totals, members, values)
            np.add.at(counts, members, _COUNT(1))
        own["changed"][_among(present.any(axis=0), units)[0]] = True
        return new

    def rows_before(self, batch: NumberedRows, count: int) -> int:
        """How many of these rows come before more than `count` units would have entered."""
        units, arms = batch.index if batch.units is None else batch.units, self._by_unit["arms"]
        entered = np.append(arms[: self.seen], 0)[np.minimum(units, self.seen)] > 0
        armed = np.flatnonzero((batch.rows.arm >= 0) & ~entered)
        return int(
            np.append(armed[_firsts(units[armed])], len(batch))[count - self.entered :][:1].min(
                initial=len(batch)
            )
        )

    @property
    def has_entered(self) -> Flags:
        return np.asarray(self._by_unit["arms"][: self.seen] > 0)

    def starts(self) -> Floats:
        """By place."""
        return np.asarray(self._by_unit["counted_from"].take(self._units(np.arange(self.entered))))

    def places_of(self, aggregate: int, units: Integers, clock: Floats) -> Integers:
        """For rows of these units and times. -1 for one that does not count for the aggregate."""
        places = np.full(self.seen, -1)
        places[self._units(np.arange(self.entered))] = np.arange(self.entered)
        opens, closes = (0.0, np.inf) if self._windows is None else self._windows[aggregate]
        start = self._by_unit["counted_from"].take(units)
        return np.where((start + opens <= clock) & (clock < start + closes), places[units], -1)

    def closing_times(self, first: int, latest: Any) -> NDArray[Any]:
        """When the windows close, of the units from this place on whose last has by `latest`."""
        if self._windows is None or latest is None:
            return np.zeros(0)
        latest = np.array([latest])
        units = self._by_place["entered"][first : self.entered]
        times = self._by_unit["counted_from"][units] + self._windows[:, 1].max()
        times = times[: np.searchsorted(times, as_numbers(latest)[0], "right")]
        return np.asarray(
            times.astype(np.int64).view(latest.dtype) if latest.dtype.kind == "M" else times
        )

    def assigned(self, places: Integers) -> ArmRows:
        """The units at these places, with no values."""
        arms = self._by_unit["arms"].take(self._units(places)).astype(np.int64) - 1
        weights = self._by_place["weights"]
        return ArmRows(arms, np.zeros((0, len(arms))), weights[0, places] if len(weights) else None)

    def changed(self, *, all_: bool) -> Iterator[Integers]:
        """In parts, the settled places whose totals have changed."""
        if all_:
            return in_parts(0, self.settled)
        units = self._by_place["entered"][: self.settled]
        places = np.flatnonzero(self._by_unit["changed"].take(units))
        return (places[start : start + PART] for start in range(0, len(places), PART))

    def settle(self, places: Integers) -> None:
        """These rising places, of which any new ones follow the settled."""
        units = self._units(places)
        self._settled.prepare(max(self.settled, int(places[-1]) + 1), places)
        self._by_unit.prepare(self.seen, units)
        for name in ("totals", "counts"):
            for settled, now in zip(self._settled[name], self._by_unit[name], strict=True):
                settled[places] = now.take(units)
        self._by_unit["changed"][units] = False

    def values(self, places: Integers, *, settled: bool = False) -> tuple[ArmRows, Flags]:
        """The units at these places as rows, and where their outcomes are present."""
        values, present = self.metrics.values(self._table(places, settled))
        values = np.vstack([values, self._by_place["covariates"].take(places, -1)])
        return replace(self.assigned(places), values=values), present

    def counts(
        self, names: list[str], count: int, *, settled: bool
    ) -> tuple[UnitCounts, BlankCounts]:
        """Also the blanks of the first `count` places."""

        def arms(places: Integers) -> Labels:
            return Labels(self.assigned(places).arm.astype(np.int32), names)

        sides = self.metrics.sides
        still_open: Counts = {}
        fed = np.zeros(len(self.metrics.aggregates), int)
        undefined, blanks = np.zeros(len(sides), int), BlankCounts(({},) * len(sides))
        for places in in_parts(0, count):
            table = self._table(places, settled)
            undefined += self.metrics.undefined(table)
            fed += np.count_nonzero(self._by_unit["counts"].take(self._units(places), -1), axis=1)
            blanks += BlankCounts.of(sides, table, arms(places))
        for places in () if self._windows is None else in_parts(count, self.entered):
            still_open = added(still_open, arms(places).counts())
        units = UnitCounts(
            seen=self.seen,
            entered=self.entered,
            crossed=int(np.count_nonzero(self._by_unit["crossed"][: self.seen])),
            undefined=undefined.tolist(),
            open={name: still_open[name] for name in names if name in still_open},
            matched=self.matched,
            fed=fed.tolist(),
            lookalikes=0,  # the collector has the ids
        )
        return units, blanks

    def saved(self) -> dict[str, Any]:
        own, settled = self._by_unit.used() | self._by_place.used(), self._settled.used()
        totals = np.array([own["totals"], own.pop("counts")])
        return own | {
            "arms": own["arms"].astype(np.int64),
            "totals": totals,
            "settled_totals": grown(
                np.array([settled["totals"], settled["counts"]]), (*totals.shape[:2], self.entered)
            ),
            "settled": self.settled,
            "matched": self.matched,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        if saved["totals"].shape[1] != len(self.metrics.aggregates):
            raise ValueError("its units' totals are not those of its metrics")

        def restored(empty: UnitArrays, totals: Floats) -> UnitArrays:
            if not ((totals[1] >= 0) & (totals[1] <= np.iinfo(_COUNT).max)).all():
                raise ValueError("its units' counts are no counts")
            given = saved | {"totals": totals[0], "counts": totals[1]}
            return UnitArrays(
                **{name: given[name].astype(like.dtype) for name, like in empty.used().items()}
            )

        self._by_unit = restored(self._by_unit, saved["totals"])
        self._by_place = restored(self._by_place, saved["totals"][..., :0])
        self._settled = restored(self._settled, saved["settled_totals"][..., : saved["settled"]])
        self.matched = saved["matched"]

    def _enter(self, rows: ArmRows, units: Integers, clock: Floats | None) -> Integers:
        arms, since = self._by_unit["arms"], self._by_unit["counted_from"]
        outside = np.flatnonzero(arms.take(units) == 0)
        if not len(outside):
            return outside
        armed = outside[rows.arm[outside] >= 0]
        new = armed[_firsts(units[armed])]
        arms[units[new]] = rows.arm[new] + 1
        self._place(rows, units, new)
        if clock is not None:
            waiting, before = units[outside], since[units[outside]]
            since[waiting], since[units[new]] = np.maximum(before, clock.max()), clock[new]
            # Only those that have had a value are `changed`.
            stale = waiting[(since[waiting] != before) & self._by_unit["changed"][waiting]]
            self._by_unit["totals"][:, stale] = self._by_unit["counts"][:, stale] = 0
        return new

    def _place(self, rows: ArmRows, units: Integers, new: Integers) -> None:
        own, places = self._by_place, slice(self.entered, self.entered + len(new))
        weights = np.zeros((0, len(rows))) if rows.weights is None else rows.weights[None]
        given = {"covariates": rows.values[len(self.metrics.aggregates) :], "weights": weights}
        for name, values in given.items():
            own.widen(name, len(values))
        own.prepare(places.stop, np.arange(places.start, places.stop))
        own["entered"][places] = units[new]
        for name, values in given.items():
            own[name][: len(values), places] = values.take(new, -1)

    def _units(self, places: Integers) -> Integers:
        return np.asarray(self._by_place["entered"].take(places))

    def _table(self, places: Integers, settled: bool) -> Rows:
        own, at = (self._settled, places) if settled else (self._by_unit, self._units(places))
        return self.metrics.table(own["totals"].take(at, -1), own["counts"].take(at, -1))


def in_parts(start: int, stop: int) -> Iterator[Integers]:
    return (np.arange(first, min(first + PART, stop)) for first in range(start, stop, PART))


def as_numbers(times: NDArray[Any]) -> Floats:
    """Timestamps in microseconds, which doubles hold exactly until the year 2255."""
    return np.asarray(times.view(np.int64) if times.dtype.kind == "M" else times, np.float64)


def _among(where: Any, *arrays: Any) -> Sequence[Any]:
    if where.all():
        return arrays
    members = np.flatnonzero(where)
    return [array.take(members) for array in arrays]


def _firsts(units: Integers) -> Flags:
    """Which are the first of their unit."""
    order, firsts = stable_order(units), np.ones(len(units), bool)
    ranked = units[order]
    firsts[order[1:]] = ranked[1:] != ranked[:-1]
    return firsts
