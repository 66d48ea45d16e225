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
    has no sum either."""

    name: str
    use: Use
    argument: Expression
    observed: bool

    def of_units(self, totals: Floats, counts: Floats) -> Floats:
        """From each unit's sum, least or greatest value, and its number of values."""
        values = {
            "count": counts,
            "any": 1.0 * (totals > 0),
            "mean": totals / np.maximum(counts, 1),
        }
        needs_a_value = self.observed or self.name in ("mean", "min", "max")
        found = np.asarray(values.get(self.name, totals), np.float64)
        return np.where(counts > 0, found, np.nan) if needs_a_value else found


@dataclass(frozen=True)
class UnitMetrics:
    """Each metric's sides, as expressions on a table of the aggregates."""

    aggregates: list[Aggregate]
    sides: list[list[Expression]]

    @classmethod
    def of(cls, metrics: Sequence[Metric]) -> "UnitMetrics":
        found: list[Aggregate] = []

        def lifted(node: Node, observed: bool = False) -> Node:
            if node.kind != "aggregate":
                observed = observed or node.kind == "observed"
                return node._replace(
                    arguments=tuple(lifted(part, observed) for part in node.arguments)
                )
            (name, text), (argument,) = node.value, node.arguments or (Node("constant", 1.0),)
            use = Use(text, f"aggregate {len(found)}")
            found.append(Aggregate(name, use, Expression(text, argument), observed))
            return Node("column", use)

        sides = [
            [Expression(side.text, lifted(side.root)) for side in metric.expressions]
            for metric in metrics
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

    @np.errstate(all="ignore")
    def values(self, table: Rows) -> tuple[Floats, Flags, list[int]]:
        """As `measured` gives them, and for each metric the units at which it is undefined.

        Those are no error, since log(sum(spend)) may be defined once more of their rows have come.
        """
        values, present, undefined = [], [], []
        for sides in self.sides:
            found = np.array(
                [np.broadcast_to(compute(side.root, table, {}), len(table)) for side in sides]
            )
            known, defined = complete(sides, table), (np.abs(found) <= LARGEST).all(axis=0)
            excused = any(side.root.kind == "observed" for side in sides)
            undefined.append(0 if excused else int(np.count_nonzero(known & ~defined)))
            values.append(np.where(known & defined, found, 0.0))
            present += [known & defined] * len(sides)
        return np.vstack(values), np.array(present), undefined


def aggregated_cells(aggregates: Sequence[Aggregate], rows: Rows) -> tuple[Floats, Flags]:
    """What each aggregate takes from each row, and whether it takes anything."""
    one = Expression("1", Node("constant", 1.0))
    values, present = measured(
        [[one if a.name == "count" else a.argument] for a in aggregates], rows
    )
    for at, aggregate in enumerate(aggregates):
        if aggregate.name == "count":
            present[at] = has_value(aggregate.argument.root, rows)
        elif aggregate.name == "any":
            values[at] = values[at] != 0
    return values, present
