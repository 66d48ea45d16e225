"""A linear model's average effects, from the cross-products of its design."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np

from anyreg.arrays import Floats
from anyreg.regression.absorbed import AbsorbedEstimator
from anyreg.regression.blocks import BlockReader
from anyreg.regression.estimator import Estimator
from anyreg.regression.fitted import design_root, frame_of
from anyreg.regression.margins import slopes
from anyreg.regression.margins.averaging import Average
from anyreg.regression.margins.products import NotKeptError, Part, Products
from anyreg.regression.margins.variables import Effect

# A design's column, and a multiple of a product that an effect adds to it.
Addend = tuple[int, float, tuple[Part, ...]]
# The squares of a column of ones add up to the rows within this share.
COUNT_ROUNDING = 1e-6


class Sums:
    """They give an effect whose change to each column is a sum of the design's columns."""

    def __init__(self, reader: BlockReader, products: Products, estimator: Estimator) -> None:
        self._reader, self._products, self._width = reader, products, reader.design.width
        self._n = estimator.n
        self.is_weighted = reader.intake.weights is not None
        if isinstance(estimator, AbsorbedEstimator):
            self._frame = None
            self.coefficients = np.append(0.0, estimator.fit(self._width).coefficients)
        else:
            self._frame = frame_of(estimator)
            self.coefficients = self._frame.locate(np.eye(self._width))[1]

    def fixed_average(self, effect: Effect) -> Average | None:
        """That of an effect which is the same at every row."""
        with suppress(NotKeptError):
            contrast = np.zeros(self._width)
            for column, multiple, parts in self._addends(effect):
                if parts:
                    return None
                contrast[column] += multiple
            return Average(contrast, is_fixed=True)
        return None

    def average(self, effect: Effect) -> Average:
        root, ones = self._rows
        contrast, each = np.zeros(self._width), np.zeros(len(root))
        for column, multiple, parts in self._addends(effect):
            values = multiple * (root @ self._products.combination(parts))
            contrast[column] += values @ ones / self._n
            each += self.coefficients[column] * values
        each -= ones * (each @ ones / self._n)
        return Average(contrast, float(each @ each / self._n**2))

    @cached_property
    def _rows(self) -> tuple[Floats, Floats]:
        """A root of the design, and its column of ones."""
        if self._frame is None:
            raise NotKeptError
        root = design_root(self._frame, self._width)
        ones = root @ self._products.combination(())
        if self.is_weighted or abs(ones @ ones / self._n - 1) > COUNT_ROUNDING:
            raise NotKeptError
        return root, ones

    def _addends(self, effect: Effect) -> Iterator[Addend]:
        categorical = self._reader.design.layout.categorical
        for column, parts in enumerate(self._products.columns):
            changed = [part for part in parts if part[0] in effect.factors]
            if changed and effect.after:
                after, before = (
                    all(side[at] == index if categorical[at] else side[at] for at, index in changed)
                    for side in (effect.after, effect.before)
                )
                if after != before:
                    yield column, after - before, tuple(it for it in parts if it not in changed)
                continue
            for part in changed:
                others = tuple(it for it in parts if it != part)
                for multiple, more in self._slope(part, effect.name):
                    if multiple:
                        yield column, multiple, others + more

    def _slope(self, part: Part, column: str) -> Iterator[tuple[float, tuple[Part, ...]]]:
        """The slope of a quadratic: a constant, and multiples of factors that are straight."""
        node, learnt = self._reader.design.factors[part[0]].root, self._reader.learnt
        if slopes.degree(node) > 2:
            raise NotKeptError
        names = slopes.columns_of(node)
        # The origin, and then a step in each column.
        corners = np.eye(len(names), len(names) + 1, 1)
        rows = slopes.rows_of([node], dict(zip(names, corners, strict=True)), len(names) + 1)
        constant, *rises = (
            slopes.slope(node, column, rows, learnt).reshape(len(rows), -1).T[part[1]]
        )
        yield constant, ()
        for name, rise in zip(names, rises, strict=True):
            if rise != constant:
                at, (start, scale) = self._line(name)
                yield (rise - constant) * start, ()
                yield (rise - constant) * scale, ((at, 0),)

    def _line(self, column: str) -> tuple[int, tuple[float, float]]:
        design = self._reader.design
        for at, factor in enumerate(design.factors):
            numeric = not design.layout.categorical[at]
            if numeric and (line := slopes.line_of(factor.root, column, self._reader.learnt)):
                return at, line
        raise NotKeptError
