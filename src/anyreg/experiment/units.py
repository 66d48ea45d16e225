"""What an experiment keeps when units have several rows: a table of the units."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Flags, Floats, Integers, grown
from anyreg.experiment.batches import Batch
from anyreg.experiment.blanks import BlankCounts
from anyreg.experiment.record import UnitCounts
from anyreg.experiment.summaries import ArmRows
from anyreg.experiment.unit_metrics import UnitMetrics
from anyreg.reading.column_types import Labels
from anyreg.reading.intake import Rows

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
        self.seen = self.entered = self.settled = self.matched = 0
        # Units are on the last axes, which have room to spare.
        self._by_unit: dict[str, Any] = {
            "arms": np.zeros(0, np.int16),  # plus 1, or 0 before it enters
            "counted_from": np.zeros(0),
            "crossed": np.zeros(0, bool),
            "changed": np.zeros(0, bool),
            "totals": np.zeros((2, len(metrics.aggregates), 0)),  # the values, and their number
        }
        self._by_place: dict[str, Any] = {
            "entered": np.zeros(0, np.int64),
            "covariates": np.zeros((0, 0)),
            "weights": np.zeros((0, 0)),  # with one row if there are any
            "settled_totals": self._by_unit["totals"],
        }

    def copy(self) -> "UnitTable":
        twin = copy.copy(self)
        twin._by_unit, twin._by_place = copy.deepcopy((self._by_unit, self._by_place))
        return twin

    def add(self, batch: Batch) -> Integers:
        """The rows at which units enter. Rows with an arm must come in time order."""
        rows, present, own = batch.rows, batch.present, self._by_unit
        units = batch.index if batch.units is None else batch.units
        self.seen = max(self.seen, int(units.max()) + 1)
        _make_room(own, self.seen)
        clock = None if batch.time is None else as_numbers(batch.time)
        new = self._enter(rows, units, clock)
        arms, armed = own["arms"][units], rows.arm >= 0
        own["crossed"][units[armed & (arms != rows.arm + 1)]] = True
        if clock is not None:
            start = own["counted_from"][units]
            self.matched += int(np.count_nonzero(~armed & (arms > 0) & (clock >= start)))
            if self._windows is None:
                present = present & (clock >= start)
            else:
                opens, closes = self._windows.T[..., None]
                present = present & (start + opens <= clock) & (clock < start + closes)
        for column, aggregate in enumerate(self.metrics.aggregates):
            (totals, counts), where = own["totals"][:, column], present[column]
            members, (combine, start) = units[where], _EXTREMES.get(aggregate.name, (np.add, 0.0))
            if start:
                totals[members[counts[members] == 0]] = start
            combine.at(totals, members, rows.values[column, where])
            np.add.at(counts, members, 1.0)
            own["changed"][members] = True
        return new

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
        arms = self._by_unit["arms"][self._by_place["entered"][places]].astype(np.int64) - 1
        weights = self._by_place["weights"]
        return ArmRows(arms, np.zeros((0, len(arms))), weights[0, places] if len(weights) else None)

    def changed(self, count: int, *, all_: bool) -> tuple[Integers, Integers]:
        """Of the first `count` places, the settled ones whose totals have changed, and the rest."""
        units = self._by_place["entered"][: self.settled]
        old = np.flatnonzero(self._by_unit["changed"][units] | all_)
        return old, np.arange(self.settled, count)

    def settle(self, count: int) -> None:
        places = np.concatenate(self.changed(count, all_=False))
        units, self.settled = self._by_place["entered"][places], count
        self._by_place["settled_totals"][..., places] = self._by_unit["totals"].take(units, -1)
        self._by_unit["changed"][units] = False

    def values(self, places: Integers, *, settled: bool = False) -> tuple[ArmRows, Flags]:
        """The units at these places as rows, and where their outcomes are present."""
        values, present, _ = self.metrics.values(self._table(places, settled))
        values = np.vstack([values, self._by_place["covariates"][:, places]])
        return replace(self.assigned(places), values=values), present

    def counts(
        self, names: list[str], count: int, *, settled: bool
    ) -> tuple[UnitCounts, BlankCounts]:
        """Also the blanks of the first `count` places."""
        table = self._table(np.arange(count), settled)
        arms = Labels(self.assigned(np.arange(self.entered)).arm.astype(np.int32), names)
        units = UnitCounts(
            seen=self.seen,
            entered=self.entered,
            crossed=int(np.count_nonzero(self._by_unit["crossed"])),
            undefined=self.metrics.values(table)[2],
            open={} if self._windows is None else arms[count:].counts(),
            matched=self.matched,
        )
        return units, BlankCounts.of(self.metrics.sides, table, arms[:count])

    def saved(self) -> dict[str, Any]:
        own = {name: array[..., : self.seen] for name, array in self._by_unit.items()}
        own |= {name: array[..., : self.entered] for name, array in self._by_place.items()}
        return own | {
            "arms": own["arms"].astype(np.int64),
            "settled": self.settled,
            "matched": self.matched,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        for own in (self._by_unit, self._by_place):
            own |= {name: saved[name].astype(array.dtype) for name, array in own.items()}
        self.seen, self.entered = len(saved["arms"]), len(saved["entered"])
        self.settled, self.matched = saved["settled"], saved["matched"]
        if saved["totals"].shape[1] != len(self.metrics.aggregates):
            raise ValueError("its units' totals are not those of its metrics")

    def _enter(self, rows: ArmRows, units: Integers, clock: Floats | None) -> Integers:
        arms, since, own = self._by_unit["arms"], self._by_unit["counted_from"], self._by_place
        outside = np.flatnonzero(arms[units] == 0)
        armed = outside[rows.arm[outside] >= 0]
        new = np.sort(armed[np.unique(units[armed], return_index=True)[1]])
        arms[units[new]] = rows.arm[new] + 1
        places = slice(self.entered, self.entered + len(new))
        _make_room(own, places.stop)
        self.entered, own["entered"][places] = places.stop, units[new]
        weights = np.zeros((0, len(rows))) if rows.weights is None else rows.weights[None]
        covariates = rows.values[len(self.metrics.aggregates) :]
        for name, values in (("covariates", covariates), ("weights", weights)):
            if len(values) > len(own[name]):
                own[name] = grown(own[name], (len(values), own[name].shape[1]))
            own[name][: len(values), places] = values[:, new]
        if clock is not None:
            waiting, before = units[outside], since[units[outside]]
            since[waiting], since[units[new]] = np.maximum(before, clock.max()), clock[new]
            self._by_unit["totals"][..., waiting[since[waiting] != before]] = 0.0
        return new

    def _table(self, places: Integers, settled: bool) -> Rows:
        if settled:
            return self.metrics.table(*self._by_place["settled_totals"].take(places, -1))
        units = self._by_place["entered"][places]
        return self.metrics.table(*self._by_unit["totals"].take(units, -1))


def as_numbers(times: NDArray[Any]) -> Floats:
    """Timestamps in microseconds, which doubles hold exactly until the year 2255."""
    return np.asarray(times.view(np.int64) if times.dtype.kind == "M" else times, np.float64)


def _make_room(arrays: dict[str, Any], count: int) -> None:
    for name, array in arrays.items():
        if count > array.shape[-1]:
            arrays[name] = grown(array, (*array.shape[:-1], count + count // 2))
