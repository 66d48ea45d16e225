"""Lay out the internal columns, fill them, and map their coefficients to the user's terms.

Internally each factor's reference is its first-seen level, so a late level only appends columns
that were zero on all earlier rows. The user's coding spans the same space, and appears only in
`Layout.contrasts`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product as grid
from math import prod
from typing import Any

import numpy as np

from anyreg.arrays import MOST_COLUMNS, Floats, Integers
from anyreg.errors import DataError
from anyreg.formula.level_order import in_order
from anyreg.formula.parsing import Product, Terms, reduced_coding
from anyreg.reading.intake import quote

# A product, and for each of its factors a level or one of its numeric columns.
Place = tuple[Product, tuple[int, ...]]


@dataclass(frozen=True)
class Layout:
    """The columns for the levels known so far. Growing gives a new layout.

    `fields` has, for each factor, its levels in internal order, or its numeric columns' suffixes.
    `orders` has, by a factor's text, the categories of a column that declares their order.
    """

    formula: Terms
    products: Sequence[Sequence[Product]] = ()
    categorical: tuple[bool, ...] = ()
    fields: tuple[tuple[str, ...], ...] = ()
    columns: tuple[Place, ...] = ()
    orders: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def grow(self, fields: tuple[tuple[str, ...], ...]) -> "Layout":
        """Append the columns that new levels bring."""
        flat = [product for term in self.products for product in term]
        sizes = [prod(len(fields[f]) - reduced for f, reduced in product) for product in flat]
        if sum(sizes) > MOST_COLUMNS:
            widest = max((f for f, _ in flat[int(np.argmax(sizes))]), key=lambda f: len(fields[f]))
            raise too_wide(self.formula.factors[widest].text, len(fields[widest]), sum(sizes))
        places = (place for product in flat for place in _places(product, fields))
        columns = tuple(dict.fromkeys((*self.columns, *places)))
        return replace(self, fields=fields, columns=columns)

    @cached_property
    def positions(self) -> list[dict[str, int]]:
        """For each factor, the internal code of each level."""
        return [{name: code for code, name in enumerate(names)} for names in self.fields]

    @cached_property
    def multiplies(self) -> bool:
        """Whether any column is a product of numbers, which can be larger than they are."""
        return any(sum(not self.categorical[f] for f, _ in product) > 1 for product in self._slots)

    @cached_property
    def _slots(self) -> dict[Product, Integers]:
        """For each product, the column of each combination of fields, or -1 if it has none."""
        slots = {}
        for column, (product, indices) in enumerate(self.columns):
            if product not in slots:
                slots[product] = np.full([len(self.fields[f]) for f, _ in product], -1)
            slots[product][indices] = column
        return slots

    @cached_property
    def _recipes(self) -> list[tuple[list[int], list[int], dict[tuple[int, ...], int]]]:
        """For each product: its categorical factors, its numeric ones, and its columns by level."""
        recipes: dict[Product, tuple[list[int], list[int], dict[tuple[int, ...], int]]] = {}
        for column, (product, indices) in enumerate(self.columns):
            labelled = [f for f, _ in product if self.categorical[f]]
            numeric = [f for f, _ in product if not self.categorical[f]]
            levels = tuple(i for (f, _), i in zip(product, indices, strict=True) if f in labelled)
            recipes.setdefault(product, (labelled, numeric, {}))[2][levels] = column
        return list(recipes.values())

    def fill_one(self, values: Sequence[Any]) -> Floats:
        """`fill` for one row of numbers and codes, where no factor has several columns."""
        row, value_of = np.zeros(len(self.columns)), values.__getitem__
        for labelled, numeric, columns in self._recipes:
            if (column := columns.get(tuple(map(value_of, labelled)))) is not None:
                row[column] = prod(map(value_of, numeric), start=1.0)
        return row

    def fill(self, values: Sequence[Any], size: int) -> Floats:
        """The (size, width) matrix, from each factor's numbers or internal codes."""
        # Rows at a reference level write to slot -1, a spare column that is cut off.
        matrix = np.empty((size, len(self.columns) + 1), order="F")
        matrix[:, self._indicators] = 0.0
        flat = matrix.reshape(-1, order="F")
        for product, slots in self._slots.items():
            choices: list[list[tuple[Any, Any]]] = []
            for factor, _ in product:
                value = values[factor]
                if self.categorical[factor]:
                    choices.append([(value, None)])
                else:
                    choices.append([(0, value)] if value.ndim == 1 else list(enumerate(value.T)))
            for choice in grid(*choices):
                numbers = [number for _, number in choice if number is not None]
                cells = prod(numbers[1:], start=numbers[0]) if numbers else 1.0
                at = tuple(index for index, _ in choice)
                if len(numbers) == len(choice):
                    matrix[:, slots[at]] = cells
                    continue
                starts = slots * size
                places = starts.take(at[0]) if len(at) == 1 else starts[at]
                places += np.arange(size)
                flat[places] = cells
        return matrix[:, :-1]

    @cached_property
    def _indicators(self) -> list[int]:
        """The columns that are zero but for the rows of some levels."""
        return [
            column
            for column, (product, _) in enumerate(self.columns)
            if any(self.categorical[f] for f, _ in product)
        ]

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """The user's column names, by formula term."""
        groups: dict[str, list[str]] = {}
        for term, products in zip(self.formula.terms, self.products, strict=False):
            key = ":".join(self.formula.factors[factor].text for factor in term)
            groups.setdefault(key or "Intercept", []).extend(
                self._name(place) for product in products for place in _places(product, self.fields)
            )
        return groups

    @cached_property
    def contrasts(self) -> Floats:
        """(terms, width): each internal column, written in the user's columns.

        Every column is a product of one vector for each factor, so the change of basis is an
        elementwise product of one small change of basis for each factor.
        """
        user = [p for term in self.products for one in term for p in _places(one, self.fields)]
        count = len(self.fields)
        # Index 0 means that the column does not involve the factor.
        rows, columns = np.zeros((2, count, len(user)), int)
        for at, (product, indices) in enumerate(user):
            for (factor, reduced), index in zip(product, indices, strict=True):
                rows[factor, at] = index if reduced else len(self.fields[factor]) + index
        for at, (product, indices) in enumerate(self.columns):
            for (factor, _), index in zip(product, indices, strict=True):
                columns[factor, at] = 1 + index
        # A number's change of basis is the identity, so columns match if all their numbers do.
        kinds: dict[frozenset[tuple[int, int]], int] = {}
        own, internal = (
            np.array([kinds.setdefault(self._numbers_in(place), len(kinds)) for place in places])
            for places in (user, self.columns)
        )
        result: Floats = np.equal.outer(own, internal).astype(float)
        for factor in self._codings:
            row, column, change = rows[factor], columns[factor], self._change_of_basis(factor)
            result[row > 0] *= change[np.ix_(row[row > 0], column)]
            result[np.ix_(row == 0, column > 0)] *= change[0, column[column > 0]]
        result += 0.0  # no negative zeros
        result.flags.writeable = False
        return result

    def _numbers_in(self, place: Place) -> frozenset[tuple[int, int]]:
        """Each numeric factor of a column, with which of its fields."""
        pairs = zip(*place, strict=True)
        return frozenset((f, index) for (f, _), index in pairs if not self.categorical[f])

    def _change_of_basis(self, factor: int) -> Floats:
        """Columns: the constant, then each internal field.

        Rows: their coordinates in the user's constant and reduced columns, then in the full ones.
        """
        size = len(self.fields[factor])
        levels, _, coding = self._codings[factor]
        order = np.argsort([self.positions[factor][level] for level in levels])
        vectors = np.column_stack([np.ones(size), np.eye(size)[:, order]])
        solved = np.linalg.solve(np.column_stack([np.ones(size), coding]), vectors)
        whole = np.round(solved)
        return np.vstack([np.where(np.abs(solved - whole) < 1e-11, whole, solved), vectors])

    @cached_property
    def _codings(self) -> dict[int, tuple[list[str], list[str], Floats]]:
        """For each categorical factor: the user's order of levels, reduced names and matrix."""
        codings = {}
        for position in np.flatnonzero(self.categorical).tolist():
            factor = self.formula.factors[position]
            order = self.orders.get(factor.text, ())
            levels = list(factor.levels or in_order(self.fields[position], order))
            codings[position] = (levels, *reduced_coding(factor, levels))
        return codings

    def _name(self, place: Place) -> str:
        parts = []
        for (factor, reduced), index in zip(*place, strict=True):
            text = self.formula.factors[factor].text
            if not self.categorical[factor]:
                parts.append(text + self.fields[factor][index])
            else:
                levels, names, _ = self._codings[factor]
                parts.append(names[index - 1] if reduced else f"{text}[{levels[index]}]")
        return ":".join(parts) or "Intercept"


def too_wide(text: str, levels: int, width: int) -> DataError:
    """The error for a design beyond the limit, which names the factor most to blame."""
    column = text[2:-1].partition(",")[0] if text.startswith("C(") else quote(text)
    return DataError(
        f"The design needs at least {width:,} columns, and the limit is {MOST_COLUMNS:,}: {text!r} "
        f"has {levels:,} or more levels. If it is an id, a linear regression can absorb it: write "
        f"'| {column}' after the other terms. Otherwise leave it out, or merge rare levels."
    )


def _places(product: Product, fields: Sequence[Sequence[str]]) -> Iterator[Place]:
    """A product's columns in formulaic's order, where the first factor changes fastest."""
    ranges = [range(reduced, len(fields[factor])) for factor, reduced in reversed(product)]
    return ((product, indices[::-1]) for indices in grid(*ranges))
