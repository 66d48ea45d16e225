"""Metrics on rows that lack cells: their values, and counts of the blanks that are in doubt."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from anyreg.arrays import Flags, Floats
from anyreg.formula.expressions import evaluate, has_value
from anyreg.formula.syntax import Expression, Node, uses_of
from anyreg.reading.column_types import Labels, is_missing
from anyreg.reading.counts import added
from anyreg.reading.intake import Rows

Counts = Mapping[str, int]


def columns_of(metrics: Sequence[Sequence[Expression]]) -> list[list[int]]:
    """Each metric's places among the sides of all."""
    places = itertools.count()
    return [[next(places) for _ in sides] for sides in metrics]


def complete(metric: Sequence[Expression], rows: Rows) -> Any:
    """Which rows have a value for each side of a metric, or just True for all."""
    return reduce(np.logical_and, (has_value(side.root, rows) for side in metric))


def measured(metrics: Sequence[Sequence[Expression]], rows: Rows) -> tuple[Floats, Flags]:
    """The values (sides of all metrics, rows), 0 where a metric has none, and where it has."""
    shape = sum(map(len, metrics)), len(rows)
    values, present, at = np.zeros(shape), np.ones(shape, dtype=bool), 0
    for metric in metrics:
        known = complete(metric, rows)
        where: Any = slice(None)
        own = rows
        if np.ndim(known):
            where = np.flatnonzero(known)
            own = Rows({use: rows.values[use] for use in uses_of(metric)}, rows.index)[where]
        for side in metric:
            present[at], values[at, where] = known, np.asarray(evaluate(side, own, {}))
            at += 1
    return values, present


@dataclass(frozen=True)
class BlankCounts:
    """Of each arm's `rows`, or units, those that are `doubtful` for each metric: blank, with no
    word on what that means. `blanks` and `zeros` count cells by column."""

    doubtful: tuple[Counts, ...]
    rows: Counts = field(default_factory=dict)
    blanks: Counts = field(default_factory=dict)
    zeros: Counts = field(default_factory=dict)

    @classmethod
    def of(cls, metrics: Sequence[Sequence[Expression]], rows: Rows, arms: Labels) -> "BlankCounts":
        blanks, zeros = {}, {}
        for use in uses_of(side for metric in metrics for side in metric):
            cells = rows.values[use]
            blanks[use.column] = int(np.count_nonzero(is_missing(cells)))
            if not isinstance(cells, Labels) and cells.dtype.kind == "f":
                zeros[use.column] = int(np.count_nonzero(cells == 0))
        masks = [
            _doubtful(metric, rows) if any(blanks.values()) else np.False_ for metric in metrics
        ]
        doubtful = tuple(arms[mask].counts() if mask.any() else {} for mask in masks)
        return cls(doubtful, arms.counts(), blanks, zeros)

    def __add__(self, other: "BlankCounts") -> "BlankCounts":
        return BlankCounts(
            tuple(map(added, self.doubtful, other.doubtful)),
            added(self.rows, other.rows),
            added(self.blanks, other.blanks),
            added(self.zeros, other.zeros),
        )

    def saved(self) -> dict[str, Any]:
        return {
            "doubtful": self.doubtful,
            "rows": self.rows,
            "blanks": self.blanks,
            "zeros": self.zeros,
        }

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "BlankCounts":
        return cls(tuple(saved["doubtful"]), saved["rows"], saved["blanks"], saved["zeros"])


def _doubtful(metric: Sequence[Expression], rows: Rows) -> Any:
    sides = [has_value(side.root, rows) for side in metric]
    doubtful = reduce(
        np.logical_or,
        (~known & ~_excused(side.root, rows) for side, known in zip(metric, sides, strict=True)),
    )
    # A row that lacks both sides adds nothing to a ratio of totals, whatever a blank means.
    return doubtful & (sides[0] | sides[1]) if len(sides) == 2 else doubtful


def _excused(node: Node, rows: Rows) -> Any:
    """The rows that `observed` leaves out."""
    if node.kind == "observed":
        return ~has_value(node, rows)
    return reduce(np.logical_or, (_excused(part, rows) for part in node.arguments), np.False_)
