"""The metrics and covariates of a row or a unit as SQL columns, with the counts of their blanks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from anyreg.errors import FormulaError
from anyreg.experiment.blanks import columns_of
from anyreg.experiment.sql.dialects import every, flag, negated, only, some
from anyreg.experiment.sql.relations import Relation
from anyreg.experiment.sql.scalars import Leaves, Scalars
from anyreg.experiment.unit_metrics import Aggregate
from anyreg.formula.design import Design
from anyreg.formula.syntax import Expression, uses_of
from anyreg.reading.intake import Use


@dataclass(frozen=True)
class Measures:
    """`values` are named y0, y1, …, and are NULL where their metric has none. `counts` are 0 or 1.

    `always` says for each metric that no value is NULL, and `any_known` is the condition for a row
    to have some metric.
    """

    values: dict[str, str]
    counts: dict[str, str]
    always: list[bool]
    any_known: str

    @classmethod
    def of(
        cls, metrics: Sequence[Sequence[Expression]], leaves: Leaves, *, units: bool
    ) -> "Measures":
        scalars, values, counts, always, knowns = Scalars(leaves), {}, {}, [], []
        for at, (sides, columns) in enumerate(zip(metrics, columns_of(metrics), strict=True)):
            known = every(*(scalars.known(side.root) for side in sides))
            # A row's undefined value is an error, which the census reports.
            finite = every(*map(scalars.finite, sides)) if units else "TRUE"
            for side, column in zip(sides, columns, strict=True):
                values[f"y{column}"] = only(every(known, finite), scalars.value(side))
            counts[f"doubtful_{at}"] = scalars.doubtful(sides)
            if not any(side.root.kind == "observed" for side in sides):
                counts[f"undefined_{at}"] = every(known, negated(finite))
            always.append(every(known, finite) == "TRUE")
            knowns.append(known)
        for at, use in enumerate(uses_of(side for sides in metrics for side in sides)):
            counts[f"blank_{at}"] = negated(leaves.has(use))
            if use.role != "label" and leaves.has(use) != "TRUE":
                counts[f"zero_{at}"] = f"{leaves.number(use)} = 0"
        counts = {name: flag(text) for name, text in counts.items() if text != "FALSE"}
        return cls(values, counts, always, some(*knowns))


class UnitLeaves:
    """A unit's aggregates, from its columns total_0 and cells_0, total_1 and cells_1, …"""

    def __init__(self, aggregates: Sequence[Aggregate]) -> None:
        self._aggregates = aggregates
        self._places = {one.use: (at, one) for at, one in enumerate(aggregates)}

    def number(self, use: Use) -> str:
        at, one = self._places[use]
        total, cells = f"total_{at}", f"CAST(cells_{at} AS DOUBLE)"
        if self.has(use) != "TRUE":
            forms = {"count": f"NULLIF({cells}, 0)", "mean": f"({total} / NULLIF({cells}, 0))"}
            return forms.get(one.name, total)
        return f"COALESCE({cells if one.name == 'count' else total}, 0)"

    def has(self, use: Use) -> str:
        at, one = self._places[use]
        if one.name == "count":
            return f"COALESCE(cells_{at}, 0) > 0" if one.observed else "TRUE"
        return f"total_{at} IS NOT NULL" if one.needs_a_value else "TRUE"

    def fed(self) -> dict[str, str]:
        """For each aggregate, 1 if the unit has had a value."""
        return {
            f"fed_{at}": flag(
                f"cells_{at} > 0" if one.name == "count" else f"total_{at} IS NOT NULL"
            )
            for at, one in enumerate(self._aggregates)
        }

    def among(self, use: Use, labels: Sequence[str]) -> str:
        raise FormulaError(f"{use.column} is a number, and cannot be compared with labels.")


def aggregated_cell(aggregate: Aggregate, table: Relation) -> str:
    """What an aggregate takes from a row, or NULL."""
    scalars, argument = Scalars(table), aggregate.argument
    if aggregate.name == "count":
        return only(scalars.known(argument.root), "CAST(1 AS DOUBLE)")
    value = scalars.value(argument)
    return f"CAST(ABS(SIGN({value})) AS DOUBLE)" if aggregate.name == "any" else value


@dataclass(frozen=True)
class Covariate:
    """A categorical one is a key of the sums, so its levels need not be known beforehand."""

    expression: Expression
    categorical: bool

    @classmethod
    def each(cls, design: Design, table: Relation) -> list["Covariate"]:
        if any(len(term) > 1 for term in design.layout.formula.terms):
            raise FormulaError(
                "A Query cannot take an interaction as a covariate. Write I(a * b) for numbers, or "
                "join the labels in a SELECT."
            )
        found = []
        for factor in design.factors:
            root = factor.root
            if root.kind == "transform" and root.value[0] not in ("poly", "bs"):
                # Centring and scaling a covariate changes no result.
                factor = replace(factor, root=root.arguments[0])
            labelled = root.kind == "column" and table.is_categorical(root.value)
            found.append(cls(factor, labelled or factor.coding is not None))
        return found

    def cell(self, table: Relation) -> str:
        root = self.expression.root
        if self.categorical and root.kind == "column":
            return table.label(root.value.column)
        return Scalars(table).value(self.expression)

    def may_lack(self, table: Relation) -> bool:
        return Scalars(table).known(self.expression.root) != "TRUE"
