"""The columns of a formula's right side, which keep their meaning as levels arrive."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from anyreg.arrays import LARGEST, Floats
from anyreg.errors import DataError
from anyreg.formula import parsing
from anyreg.formula.coding import Layout
from anyreg.formula.level_order import order_after
from anyreg.formula.parsing import Terms
from anyreg.formula.syntax import Expression, column_expression, parse_expression
from anyreg.reading.cells import chunk_rows
from anyreg.reading.column_types import Labels
from anyreg.reading.intake import Rows, quote
from anyreg.reading.spelling import WHOLE, lookalikes, parse
from anyreg.wording import suggest

# A text column with more different numbers than this is numbers with a stray word.
_MANY_NUMBERS = 20


@dataclass(frozen=True)
class Design:
    """`seen` has the levels that rows have had of each factor, once any row has come."""

    layout: Layout
    seen: tuple[frozenset[str], ...] = ()

    @classmethod
    def of(cls, terms: Terms) -> Self:
        return cls(Layout(terms, [[()]] if () in terms.terms else []).grow(()))

    @property
    def factors(self) -> tuple[Expression, ...]:
        return self.layout.formula.factors

    @property
    def has_dot(self) -> bool:
        """Whether `.` still waits for the first batch to say which columns it stands for."""
        return self.layout.formula.has_dot

    @property
    def width(self) -> int:
        """The number of internal columns. Until a row is kept there is at most the intercept."""
        return len(self.layout.columns)

    @property
    def groups(self) -> dict[str, list[str]]:
        """The names in `terms`, by the formula term that gives them."""
        return {term: list(names) for term, names in self.layout.groups.items()}

    @property
    def terms(self) -> list[str]:
        """The coefficients' names, as formulaic would give them on all the rows so far."""
        return [name for names in self.layout.groups.values() for name in names]

    @property
    def contrasts(self) -> Floats:
        """(terms, width), read-only: a term's coefficient is its row @ the internal ones."""
        return self.layout.contrasts

    @property
    def unseen(self) -> list[str]:
        """A sentence for each level that the formula names and no row has had."""
        return [
            f"No row has had the level {level!r} of {factor.text}. {suggest(level, sorted(seen))}"
            for factor, seen in zip(self.factors, self.seen, strict=False)
            for level in factor.declared
            if level not in seen
        ]

    @property
    def notes(self) -> list[str]:
        """`unseen`, and sentences on factors of one level or of levels that look alike."""
        levels = list(zip(self.factors, self.seen, strict=False))
        lone = [
            f"{factor.text} has had only the level {min(seen)!r}, so there is nothing to compare."
            for factor, seen in levels
            if len(seen) == 1
        ]
        alike = [
            f"{' and '.join(map(repr, group))} are counted as different levels of {factor.text}."
            for factor, seen in levels
            if (group := lookalikes(seen))
        ]
        return self.unseen + lone + alike

    def ranking(self, values: list[Any]) -> "Design":
        """This design, with the orders of levels that rows declare before they are admitted."""
        layout = self.layout
        for at, (factor, value) in enumerate(zip(self.factors, values, strict=True)):
            if isinstance(value, Labels):
                known = layout.orders.get(factor.text, ())
                seen = self.seen[at] if self.seen else frozenset()
                if (order := order_after(factor, known, seen, value)) != known:
                    layout = replace(layout, orders={**layout.orders, factor.text: order})
        return self if layout is self.layout else Design(layout, self.seen)

    def admitting(self, values: list[Any], rows: Rows) -> "Design":
        """This design, with columns for the levels that these rows bring."""
        layout, seen, factors = self.layout, self.seen, self.factors
        # A factor that no row has had is given as no columns, and gets its type later.
        untyped = [
            not seen or not (layout.fields[at] or layout.categorical[at])
            for at in range(len(factors))
        ]
        if any(untyped):
            categorical = tuple(isinstance(value, Labels) for value in values)
            fields = tuple(
                _suffixes(factor, value) if untyped[at] else layout.fields[at]
                for at, (factor, value) in enumerate(zip(factors, values, strict=True))
            )
            if (categorical, fields) != (layout.categorical, layout.fields):
                products = parsing.products(layout.formula, categorical)
                layout = replace(layout, products=products, categorical=categorical, fields=fields)
            seen = seen or (frozenset(),) * len(factors)
        fields = layout.fields
        for at, value in enumerate(values):
            if not isinstance(value, Labels) or seen[at].issuperset(value.names):
                continue
            factor, used = factors[at], value.used()
            if factor.levels:
                self._require_levels(at, value, frozenset(factor.levels), rows)
            levels = tuple(dict.fromkeys((*fields[at], *used, *factor.declared)))
            if factor.coding is None:
                _check_not_numbers(factor.text, levels, value, rows)
            fields = (*fields[:at], levels, *fields[at + 1 :])
            seen = (*seen[:at], seen[at].union(used), *seen[at + 1 :])
        if layout is not self.layout or fields != layout.fields:
            layout = layout.grow(fields)
        return Design(layout, seen)

    def require_seen(self, values: list[Any], rows: Rows) -> None:
        """Refuse a level that no earlier row has had."""
        for at, value in enumerate(values):
            if isinstance(value, Labels):
                self._require_levels(at, value, self.seen[at], rows)

    def _require_levels(self, at: int, labels: Labels, known: frozenset[str], rows: Rows) -> None:
        unknown = labels.recode(dict.fromkeys(known, 0)) < 0
        if unknown.any():
            row = int(unknown.argmax())
            level = labels.names[labels.codes[row]]
            raise DataError(
                f"{self.factors[at].text}, row {rows.index[row] + 1:,}: {level!r} "
                f"is not one of the model's levels. {suggest(level, sorted(known))}"
            )

    def matrices(self, values: list[Any], rows: Rows) -> Iterator[tuple[Rows, Floats]]:
        """The rows in parts, each with its matrix, from the factors' `values`."""
        layout = self.layout
        coded = [
            value.recode(positions) if isinstance(value, Labels) else value
            for value, positions in zip(values, layout.positions, strict=True)
        ]
        step = chunk_rows(self.width)
        for start, part in zip(range(0, len(rows), step), rows.cut(self.width), strict=True):
            cut = [value[start : start + step] for value in coded]
            if not layout.multiplies:
                yield part, layout.fill(cut, len(part))
                continue
            with np.errstate(all="ignore"):
                matrix = layout.fill(cut, len(part))
            if not (usable := np.abs(matrix) <= LARGEST).all():
                row, column = np.argwhere(~usable)[0]
                term = ":".join(
                    layout.formula.factors[f].text for f, _ in layout.columns[column][0]
                )
                raise DataError(
                    f"{term} is {matrix[row, column]:g} in row {part.index[row] + 1:,}, "
                    f"beyond ±{LARGEST:g}. Rescale its columns."
                )
            yield part, matrix

    def saved(self) -> dict[str, Any]:
        layout, levels = (
            self.layout,
            zip(self.layout.categorical, self.layout.fields, self.seen, strict=True),
        )
        return {
            "factors": [{"text": one.text, "is_column": one.is_column} for one in self.factors],
            "terms": layout.formula.terms,
            "awaits_columns": self.has_dot,
            "levels": [
                {"categorical": categorical, "names": names, "seen": sorted(seen)}
                for categorical, names, seen in levels
            ],
            "orders": dict(layout.orders),
            "products": [[_saved_product(one) for one in term] for term in layout.products],
            "columns": [
                {**_saved_product(product), "levels": indices}
                for product, indices in layout.columns
            ],
        }

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Self:
        """Each factor passes the allow-list again."""
        factors = tuple(
            column_expression(one["text"], "either")
            if one["is_column"]
            else parse_expression(one["text"], factor=True)
            for one in saved["factors"]
        )
        terms = Terms(factors, tuple(map(tuple, saved["terms"])), saved["awaits_columns"])
        levels = saved["levels"]
        layout = Layout(
            terms,
            [[_product(one) for one in term] for term in saved["products"]],
            tuple(one["categorical"] for one in levels),
            tuple(tuple(one["names"]) for one in levels),
            tuple((_product(one), tuple(one["levels"])) for one in saved["columns"]),
            {text: tuple(order) for text, order in saved["orders"].items()},
        )
        if layout.grow(layout.fields) != layout or sum(map(len, layout.groups.values())) != len(
            layout.columns
        ):
            raise ValueError("the design's columns are not those of its levels")
        return cls(layout, tuple(frozenset(one["seen"]) for one in levels))


def _saved_product(product: parsing.Product) -> dict[str, Any]:
    return {"factors": [at for at, _ in product], "reduced": [flag for _, flag in product]}


def _product(saved: dict[str, Any]) -> parsing.Product:
    return tuple(zip(saved["factors"], saved["reduced"], strict=True))


def _suffixes(factor: Expression, value: Any) -> tuple[str, ...]:
    """What follows a numeric factor's text in the names of its columns."""
    if isinstance(value, Labels) or not value.size:
        return ()
    if value.ndim == 1:
        return ("",)
    first = 0 if factor.root.value[1].get("raw") else 1  # as formulaic counts them
    return tuple(f"[{first + column}]" for column in range(value.shape[1]))


def _check_not_numbers(name: str, levels: tuple[str, ...], labels: Labels, rows: Rows) -> None:
    """Catch a column of numbers that passed for text, say because a word came first."""
    numbers = {level for level in levels if parse(level)[0] in ("number", "formatted")}
    if len(numbers) > max(_MANY_NUMBERS, len(levels) / 2) and not all(map(WHOLE.fullmatch, levels)):
        row = int(labels.recode(dict.fromkeys(numbers, 0)).argmax())
        word = next((level for level in levels if level not in numbers), levels[0])
        raise DataError(
            f"Column {name!r} is read as text, for cells such as {word!r}, but most of its values "
            f"are numbers, such as {labels.names[labels.codes[row]]!r} in row "
            f"{rows.index[row] + 1:,}. Correct the text or, for labels, write C({quote(name)})."
        )
