"""Which products of a formula's factors are sums of its design's columns."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import product as grid
from math import prod

import numpy as np

from anyreg.arrays import Floats
from anyreg.formula.coding import Layout

# A factor, and one of its levels or numeric columns. A product is a sorted tuple of them.
Part = tuple[int, int]
# The columns' coordinates are 0 or ±1, so anything smaller than this is rounding.
ROUNDING = 1e-9


class NotKeptError(Exception):
    """What the model keeps does not give the answer."""


class Products:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.columns = [
            tuple(sorted((at, index) for (at, _), index in zip(*place, strict=True)))
            for place in layout.columns
        ]
        self._places = {parts: column for column, parts in enumerate(self.columns)}

    def combination(self, parts: Iterable[Part]) -> Floats:
        """The weights (width,) under which every design row adds up to its product of `parts`."""
        parts, weights = tuple(sorted(parts)), np.zeros(len(self.columns))
        if parts in self._places:
            weights[self._places[parts]] = 1.0
            return weights
        places, coordinates, inverse = self._span
        wanted = np.zeros(len(places))
        for plain, sign in self._expanded(parts):
            if plain not in places:
                raise NotKeptError
            wanted[places[plain]] += sign
        weights = np.round(wanted @ inverse)
        if np.abs(weights @ coordinates - wanted).max() > ROUNDING:
            raise NotKeptError
        return weights

    @cached_property
    def _span(self) -> tuple[dict[tuple[Part, ...], int], Floats, Floats]:
        """The products that hold no first level, the columns in terms of them, and the way back."""
        places: dict[tuple[Part, ...], int] = defaultdict(lambda: len(places))
        entries = [
            (column, places[plain], sign)
            for column, parts in enumerate(self.columns)
            for plain, sign in self._expanded(parts)
        ]
        coordinates = np.zeros((len(self.columns), len(places)))
        for column, place, sign in entries:
            coordinates[column, place] += sign
        return dict(places), coordinates, np.linalg.pinv(coordinates).astype(np.float64)

    def _expanded(self, parts: tuple[Part, ...]) -> list[tuple[tuple[Part, ...], int]]:
        """With each first level written as 1 less all the others."""
        choices: list[list[tuple[tuple[Part, ...], int]]] = [
            [((), 1), *((((at, level),), -1) for level in range(1, len(self._layout.fields[at])))]
            if self._layout.categorical[at] and index == 0
            else [(((at, index),), 1)]
            for at, index in parts
        ]
        return [
            (sum((some for some, _ in choice), ()), prod(sign for _, sign in choice))
            for choice in grid(*choices)
        ]
