"""What an experiment keeps when units have several rows: a table of the units."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from anyreg.arrays import Flags, Floats, Integers, grown
from anyreg.experiment.aggregates import UnitMetrics
from anyreg.experiment.blanks import BlankCounts
from anyreg.experiment.caps import Cap
from anyreg.experiment.keeping import RowSums, View
from anyreg.experiment.stream import ArmRows, ArmStream
from anyreg.reading.column_types import Labels
from anyreg.reading.intake import Rows

# Units that enter one at a time are joined now and then, so that a look does not visit each.
LOOSE_ENTRIES = 64
_EXTREMES = {"max": (np.maximum, -np.inf), "min": (np.minimum, np.inf)}


class _UnitSums(RowSums):
    def _capped(self, cap: Cap, values: Floats) -> tuple[Floats, Cap]:
        return cap.over_all(values)


class UnitTable:
    """A unit enters at its first row with an arm, and keeps that row's propensity and covariates.

    Its other rows count unless their time is earlier. So rows with no arm are kept for a unit that
    has not entered, for as long as it may still do so at their time.
    """

    def __init__(self, caps: Sequence[Cap], metrics: UnitMetrics, *, lags: bool) -> None:
        self.caps, self.metrics, self._lags = list(caps), metrics, lags
        self._last_look: tuple[Floats, Flags] | None = None  # the units' values, if `lags`
        self.streams = [ArmStream(0)]  # the rows' arms alone
        self.count = 0
        self._entries: tuple[tuple[Integers, ArmRows], ...] = ()  # units, and their first rows
        # For each unit: its arm plus 1, or 0; the moment from which its rows count; whether it has
        # been seen in another arm.
        self._marks = np.zeros((3, 0), np.int64)
        self._totals = np.zeros((2, len(metrics.aggregates), 0))  # the values, and their number

    def copy(self) -> "UnitTable":
        twin = copy.copy(self)
        twin._marks, twin._totals = self._marks.copy(), self._totals.copy()
        return twin

    @property
    def entered(self) -> int:
        return int(np.count_nonzero(self._marks[0]))

    @property
    def crossed(self) -> int:
        """How many units have been seen in more than one arm."""
        return int(self._marks[2].sum())

    def add(self, rows: ArmRows, present: Flags, units: Integers | None = None) -> None:
        """`units` numbers them from 0 in order of first appearance. A row with no arm has -1."""
        units = np.arange(self.count, self.count + len(rows)) if units is None else units
        self.count = max(self.count, int(units.max()) + 1)
        if self.count > self._marks.shape[1]:
            size = self.count + self.count // 2
            self._marks = grown(self._marks, (3, size))
            self._totals = grown(self._totals, (*self._totals.shape[:2], size))
        self._enter(rows, units)
        (arms, since, crossed), armed = self._marks, rows.arm >= 0
        self.streams = [self.streams[0].copy()]
        self.streams[0].add(
            replace(rows, values=rows.values[:0])[slice(None) if armed.all() else armed]
        )
        crossed[units[armed & (arms[units] != rows.arm + 1)]] = True
        if rows.moment is not None:
            present = present & (rows.moment >= since[units])
        for column, aggregate in enumerate(self.metrics.aggregates):
            (totals, counts), where = self._totals[:, column], present[column]
            members, (combine, start) = units[where], _EXTREMES.get(aggregate.name, (np.add, 0.0))
            if start:
                totals[members[counts[members] == 0]] = start
            combine.at(totals, members, rows.values[column, where])
            np.add.at(counts, members, 1.0)

    def look(self, *, kept: bool) -> tuple[list[View], list[Floats]]:
        """A view for each outcome and, with `lags`, each metric's link to the last `kept` look."""
        self._entries = (self._joined(),)
        (_, firsts), (values, present, _) = self._entries[0], self.metrics.values(self._table())
        sums, rows = (
            _UnitSums(self.caps, self.metrics.columns),
            replace(firsts, values=np.vstack([values, firsts.values])),
        )
        sums.add(rows, present)
        self.caps, now = sums.caps, (rows.values[: len(values)], present)  # which are capped by now
        lagged = (
            [_lagged(firsts, self._last_look, now, columns) for columns in self.metrics.columns]
            if self._last_look
            else []
        )
        if kept and self._lags:
            self._last_look = now[0].copy(), present
        each = zip(sums.views(), sums.streams, strict=True)
        return [
            replace(view, stream=stream, rows=self.streams[0].now) for view, stream in each
        ], lagged

    def gaps(self, names: list[str]) -> tuple[BlankCounts, list[int]]:
        """The units' blanks, and for each metric the units at which it is undefined."""
        table, arms = self._table(), Labels(self._joined()[1].arm.astype(np.int32), names)
        return BlankCounts.of(self.metrics.sides, table, arms), self.metrics.values(table)[2]

    def saved(self) -> dict[str, Any]:
        (units, firsts), (totals, counts) = self._joined(), self._totals[..., : self.count]
        return {
            "kind": "units",
            "caps": [cap.saved() for cap in self.caps],
            "row_arms": self.streams[0].saved(),
            "counted_from": self._marks[1, : self.count],
            "crossed": self._marks[2, : self.count] > 0,
            "totals": totals,
            "value_counts": counts,
            "entered": units,
            "arms": firsts.arm,
            "covariates": firsts.values,
            "weights": firsts.weights,
            "moments": firsts.moment,
            "last_look": self._last_look
            and dict(zip(("values", "present"), self._last_look, strict=True)),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.caps = list(map(Cap.restored, saved["caps"]))
        self.streams, self.count = [ArmStream.restored(saved["row_arms"])], len(saved["crossed"])
        firsts = ArmRows(saved["arms"], saved["covariates"], saved["weights"], saved["moments"])
        self._entries, last = ((saved["entered"], firsts),), saved["last_look"]
        self._last_look = last and (last["values"], last["present"])
        self._marks = np.array(
            [np.zeros(self.count, np.int64), saved["counted_from"], saved["crossed"]]
        )
        self._marks[0, saved["entered"]] = saved["arms"] + 1
        self._totals = np.array([saved["totals"], saved["value_counts"]])
        if len(saved["totals"]) != len(self.metrics.aggregates):
            raise ValueError("its units' totals are not those of its metrics")

    def _enter(self, rows: ArmRows, units: Integers) -> None:
        arms, since, _ = self._marks
        outside = np.flatnonzero(arms[units] == 0)
        if not len(outside):
            return
        armed = outside[rows.arm[outside] >= 0]
        new = np.sort(armed[np.unique(units[armed], return_index=True)[1]])
        arms[units[new]] = rows.arm[new] + 1
        firsts = replace(rows, values=rows.values[len(self.metrics.aggregates) :])[new]
        earlier = self._entries if len(self._entries) < LOOSE_ENTRIES else (self._joined(),)
        self._entries = (*earlier, (units[new], firsts))
        if rows.moment is not None:
            waiting, before = units[outside], since[units[outside]]
            since[waiting], since[units[new]] = rows.moment[-1], rows.moment[new]
            self._totals[..., waiting[since[waiting] != before]] = 0.0

    def _table(self) -> Rows:
        totals, counts = self._totals[..., self._joined()[0]]
        return self.metrics.table(totals, counts)

    def _joined(self) -> tuple[Integers, ArmRows]:
        if len(self._entries) == 1:
            return self._entries[0]
        units, firsts = zip(*self._entries, strict=True)
        return np.concatenate(units), ArmRows.join(firsts)


def _lagged(
    firsts: ArmRows, before: tuple[Floats, Flags], now: tuple[Floats, Flags], columns: list[int]
) -> Floats:
    """(arms, 3, m, m): covariances of an arm's means of a metric's columns and the covariates.

    They are those at the earlier look, between the two looks, and at the later one.
    """
    size = len(columns) + len(firsts.values)
    found = np.zeros((firsts.arm.max(initial=-1) + 1, 3, size, size))
    for arm in range(len(found)):
        members, shares = np.flatnonzero(firsts.arm == arm), []
        for values, present in (before, now):
            places = np.flatnonzero(members < present.shape[1])
            places = places[present[columns[0], members[places]]]
            own = np.vstack(
                [values[columns][:, members[places]], firsts.values[:, members[places]]]
            )
            shares.append(np.zeros((size, len(members))))
            if len(places):
                shares[-1][:, places] = (own - own.mean(axis=1, keepdims=True)) / len(places)
        early, late = shares
        found[arm] = early @ early.T, early @ late.T, late @ late.T
    return found
