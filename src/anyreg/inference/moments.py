"""Sums of powers and products that add up, whatever point each was measured from."""

from dataclasses import dataclass, replace
from math import comb
from typing import Any, Self

import numpy as np

from anyreg.arrays import Floats, Integers, grown
from anyreg.inference.numerics import or_one


@dataclass(frozen=True)
class Moments:
    """For each group of rows, sums of u = [1, values] less its `origin` (groups, m).

    An origin near the values keeps their digits. With the rows' weights w, `products`
    (groups, 2, m, m) is Σ w·uuᵀ and Σ w²·uuᵀ, and `fourth` is Σ w⁴. `powers` (groups, 4, outcomes)
    is the unweighted Σ y, …, Σ y⁴ of the first values, the outcomes.

    >>> early, late = (Moments.of(np.array([rows]), 1) for rows in ([1.0, 2.0], [1e9, 1e9 + 2]))
    >>> (early + late - early).about(late.origin).count.item(), late.central()[0].item()
    (2, 2.0)
    """

    origin: Floats
    count: Integers
    products: Floats
    fourth: Floats
    powers: Floats

    @classmethod
    def zeros(cls, origin: Floats, outcomes: int) -> Self:
        groups, width = origin.shape
        return cls(
            origin,
            np.zeros(groups, np.int64),
            np.zeros((groups, 2, width, width)),
            np.zeros(groups),
            np.zeros((groups, 4, outcomes)),
        )

    @classmethod
    def of(cls, values: Floats, outcomes: int, weights: Floats | None = None) -> Self:
        """One group, from its values (columns, rows)."""
        u = np.vstack([np.ones(values.shape[1]), values - values[:, :1]])
        origin = np.append(0.0, values[:, 0])[None]
        return cls.of_runs(u, np.zeros(1, np.int64), weights, origin, outcomes)

    @classmethod
    def of_runs(
        cls, u: Floats, starts: Integers, weights: Floats | None, origin: Floats, outcomes: int
    ) -> Self:
        """A group for each run of the rows `u` (m, rows), which are measured from their origins."""
        edges = np.append(starts, u.shape[1])
        count, products = np.diff(edges), np.empty((len(starts), 2, len(u), len(u)))
        weighted = u if weights is None else u * weights
        for own, start, end in zip(products, starts.tolist(), edges[1:].tolist(), strict=True):
            part = weighted[:, start:end]
            own[:] = part @ part.T
            if weights is not None:
                own[0] = part @ u[:, start:end].T
        y = u[1 : 1 + outcomes]
        powers, power = np.empty((4, outcomes, len(starts))), y
        for order, sums in enumerate(powers):
            if order:
                power = np.multiply(power, y, out=None if order == 1 else power)
            sums[:] = np.add.reduceat(power, starts, axis=1)
        fourth = 1.0 * count if weights is None else np.add.reduceat(weighted[0] ** 4, starts)
        return cls(origin, count, products, fourth, powers.transpose(2, 0, 1))

    @classmethod
    def running(cls, values: Floats, weights: Floats, origin: Floats, ends: Integers) -> Self:
        """The outcomes' (columns, rows) up to and including each of the `ends`, a group for each.

        The ends never fall, and the last is the last row.
        """
        u = np.vstack([np.ones(len(weights)), values - origin[:, None]])
        distinct, groups = np.unique(ends, return_inverse=True)
        origins = np.tile(np.append(0.0, origin), (len(ends), 1))
        runs = cls.of_runs(u, np.append(0, distinct[:-1] + 1), weights, origins, len(values))
        return cls(origins, *(sums.cumsum(axis=0)[groups] for sums in runs.arrays[1:]))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """The groups of all the parts, one after another."""
        return cls(*map(np.concatenate, zip(*(part.arrays for part in parts), strict=True)))

    @property
    def outcomes(self) -> int:
        return int(self.powers.shape[-1])

    def sized(self, groups: int, width: int) -> "Moments":
        """A copy with more groups, which are empty, and more values, which were all zero."""
        return Moments(
            grown(self.origin, (groups, width)),
            grown(self.count, (groups,)),
            grown(self.products, (groups, 2, width, width)),
            grown(self.fourth, (groups,)),
            grown(self.powers, (groups, 4, self.outcomes)),
        )

    def about(self, origin: Floats) -> "Moments":
        """The same rows, measured from another origin."""
        step = self.origin - origin
        if not step.any():
            return replace(self, origin=origin)
        shift = np.eye(step.shape[1]) + step[:, None, :, None] * np.eye(step.shape[1])[0]
        moved = step[:, 1 : 1 + self.outcomes]
        sums = [self.count[:, None], *self.powers.transpose(1, 0, 2)]
        powers = [
            sum(comb(k, j) * moved ** (k - j) * sums[j] for j in range(k + 1)) for k in range(1, 5)
        ]
        products = shift @ self.products @ shift.mT
        return Moments(origin, self.count, products, self.fourth, np.stack(powers, axis=1))

    def __add__(self, other: "Moments") -> "Moments":
        """Both sets of rows, from this one's origin wherever it has rows."""
        own, more = self._aligned(other)
        return Moments(own.origin, *map(np.add, own.arrays[1:], more.arrays[1:]))

    def __sub__(self, earlier: "Moments") -> "Moments":
        own, less = self._aligned(earlier)
        return Moments(own.origin, *map(np.subtract, own.arrays[1:], less.arrays[1:]))

    def __getitem__(self, groups: Any) -> "Moments":
        return Moments(*(array[groups] for array in self.arrays))

    def central(self) -> Floats:
        """The outcomes' Σr², Σr³ and Σr⁴ about each group's mean, (3, groups, outcomes)."""
        first, second, third, fourth = np.moveaxis(self.powers, -2, 0)
        mean = first / or_one(self.count[..., None])
        return np.array(
            [
                np.maximum(second - mean * first, 0.0),
                third - mean * (3 * second - 2 * mean * first),
                np.maximum(
                    fourth - mean * (4 * third - mean * (6 * second - 3 * mean * first)), 0.0
                ),
            ]
        )

    def scatter(self, mean: Floats) -> Floats:
        """Σ w²·(y − mean)² of the first outcome, for a mean that is measured from the origin."""
        second = self.products[:, 1]
        about = second[:, 1, 1] - 2 * mean * second[:, 0, 1] + mean**2 * second[:, 0, 0]
        return np.asarray(np.maximum(about, 0.0))

    def saved(self) -> dict[str, Any]:
        return dict(zip(_SAVED_AS, self.arrays, strict=True))

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Self:
        return cls(*(saved[name] for name in _SAVED_AS))

    @property
    def arrays(self) -> tuple[Any, ...]:
        return self.origin, self.count, self.products, self.fourth, self.powers

    def _aligned(self, other: "Moments") -> tuple["Moments", "Moments"]:
        shape = np.maximum(self.origin.shape, other.origin.shape)
        own, other = self.sized(*shape), other.sized(*shape)
        origin = np.where(own.count[:, None] != 0, own.origin, other.origin)
        return own.about(origin), other.about(origin)


_SAVED_AS = ("origin", "counts", "products", "fourth_weights", "powers")
