"""Metrics of units: what each aggregate takes from rows, and the metrics from the aggregates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anyreg.arrays import LARGEST, Flags, Floats
from anyreg.experiment.blanks import columns_of, complete, measured
from anyreg.experiment.metrics import Metric
from anyreg.formula.expressions import compute, has_value
from anyreg.formula.syntax import Expression, Node
from anyreg.reading.intake import Rows, Use


@dataclass(frozen=True)
class Aggregate:
    """It stands for the column `use` of a table of units. Under `observed`, a unit with no values
    has no sum either. `metric` is the place of the one that it is part of."""

    name: str
    use: Use
    argument: Expression
    observed: bool
    metric: int

    @property
    def needs_a_value(self) -> bool:
        return self.observed or self.name in ("mean", "min", "max")

    def of_units(self, totals: Floats, counts: Floats) -> Floats:
        """From each unit's sum, least or greatest value, and its number of values."""
        if self.name == "mean":
            totals = totals / np.maximum(counts, 1)
        found = np.asarray(
            counts if self.name == "count" else totals > 0 if self.name == "any" else totals, float
        )
        return np.where(counts > 0, found, np.nan) if self.needs_a_value else found


@dataclass(frozen=True)
class UnitMetrics:
    """Each metric's sides, as expressions on a table of the aggregates."""

    aggregates: list[Aggregate]
    sides: list[list[Expression]]

    @classmethod
    def of(cls, metrics: Sequence[Metric]) -> "UnitMetrics":
        found: list[Aggregate] = []

        def lifted(node: Node, metric: int, observed: bool = False) -> Node:
            if node.kind != "aggregate":
                observed = observed or node.kind == "observed"
                return node._replace(
                    arguments=tuple(lifted(part, metric, observed) for part in node.arguments)
                )
            (name, text), (argument,) = node.value, node.arguments or (Node("constant", 1.0),)
            use = Use(text, f"aggregate {len(found)}")
            found.append(Aggregate(name, use, Expression(text, argument), observed, metric))
            return Node("column", use)

        sides = [
            [Expression(side.text, lifted(side.root, at)) for side in metric.expressions]
            for at, metric in enumerate(metrics)
        ]
        return cls(found, sides)

    @property
    def columns(self) -> list[list[int]]:
        return columns_of(self.sides)

    def table(self, totals: Floats, counts: Floats) -> Rows:
        """From (aggregates, units) of each."""
        parts = zip(self.aggregates, totals, counts, strict=True)
        return Rows(
            {one.use: one.of_units(*sums) for one, *sums in parts}, np.arange(totals.shape[1])
        )

    def values(self, table: Rows) -> tuple[Floats, Flags]:
        """As `measured` gives them. A metric that is undefined for a unit has no value there."""
        shape = sum(map(len, self.sides)), len(table)
        values, present = np.empty(shape), np.empty(shape, bool)
        for sides, (first, *_) in zip(self.sides, self.columns, strict=True):
            own = slice(first, first + len(sides))
            present[own] = where = _defined(sides, table, values[own]) & complete(sides, table)
            if not where.all():
                values[own] = np.where(where, values[own], 0.0)
        return values, present

    def undefined(self, table: Rows) -> list[int]:
        """For each metric, the units that have what it needs and still no finite value.

        Those are no error, since log(sum(spend)) may be defined once more of their rows have come.
        """
        found = []
        for sides in self.sides:
            lacking = ~_defined(sides, table, np.empty((len(sides), len(table))))
            excused = any(side.root.kind == "observed" for side in sides)
            found.append(0 if excused else int(np.count_nonzero(lacking & complete(sides, table))))
        return found


@np.errstate(all="ignore")
def _defined(sides: Sequence[Expression], table: Rows, out: Floats) -> Flags:
    """Where all the sides are finite. Their values go to `out`."""
    for values, side in zip(out, sides, strict=True):
        values[:] = compute(side.root, table, {})
    return np.asarray((np.abs(out) <= LARGEST).all(axis=0))


def aggregated_cells(aggregates: Sequence[Aggregate | None], rows: Rows) -> tuple[Floats, Flags]:
    """What each aggregate takes from each row, and whether it does. None takes nothing."""
    shape = len(aggregates), len(rows)
    values, present = np.zeros(shape), np.zeros(shape, bool)
    for at, aggregate in enumerate(aggregates):
        if aggregate and aggregate.name == "count":
            values[at], present[at] = 1.0, has_value(aggregate.argument.root, rows)
        elif aggregate:
            (own,), (present[at],) = measured([[aggregate.argument]], rows)
            values[at] = own != 0 if aggregate.name == "any" else own
    return values, present
