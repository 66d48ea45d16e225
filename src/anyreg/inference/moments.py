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
    >>> (early + late - early).about(late.origin).count.tolist(), late.scatter(0)
    ([2], 2.0)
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
        moments = cls.zeros(np.append(0.0, values[:, 0])[None], outcomes)
        moments.include(0, np.vstack([np.ones(values.shape[1]), values - values[:, :1]]), weights)
        return moments

    @classmethod
    def running(cls, y: Floats, weights: Floats, origin: float, ends: Integers) -> Self:
        """One outcome's rows up to and including each of the `ends`, as a group for each."""
        u = y - origin
        square, heavy = u * u, weights * weights
        terms = (
            *(w * power for w in (weights, heavy) for power in (1.0, u, square)),
            *(heavy * heavy, u, square, square * u, square * square),
        )
        sums = np.array([np.cumsum(term)[ends] for term in terms]).T
        products = sums[:, [0, 1, 1, 2, 3, 4, 4, 5]].reshape(-1, 2, 2, 2)
        origins = np.tile([0.0, origin], (len(ends), 1))
        return cls(origins, ends + 1, products, sums[:, 6], sums[:, 7:, None])

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """The groups of all the parts, one after another."""
        return cls(*map(np.concatenate, zip(*(part._arrays for part in parts), strict=True)))

    def include(self, group: int, u: Floats, weights: Floats | None) -> None:
        """Add, in place, rows (m, rows) that are measured from the group's origin."""
        self.count[group] += u.shape[1]
        if weights is None:
            self.products[group] += u @ u.T
            self.fourth[group] += u.shape[1]
        else:
            weighted = u * weights
            self.products[group] += [weighted @ u.T, weighted @ weighted.T]
            self.fourth[group] += np.sum(weights**4)
        y = u[1 : 1 + self.outcomes]
        square = y * y
        self.powers[group] += [
            np.vecdot(*pair) for pair in ((y, u[0]), (y, y), (square, y), (square, square))
        ]

    @property
    def outcomes(self) -> int:
        return int(self.powers.shape[2])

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
        step = (self.origin - origin) * (self.count != 0)[:, None]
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
        return Moments(own.origin, *map(np.add, own._arrays[1:], more._arrays[1:]))

    def __sub__(self, earlier: "Moments") -> "Moments":
        own, less = self._aligned(earlier)
        return Moments(own.origin, *map(np.subtract, own._arrays[1:], less._arrays[1:]))

    def __getitem__(self, groups: Any) -> "Moments":
        return Moments(*(array[groups] for array in self._arrays))

    def scatter(self, column: int) -> float:
        """An outcome's squared distances from its groups' means."""
        sums, squares = self.powers[:, :2, column].T
        return float(np.sum(squares - sums**2 / np.maximum(self.count, 1)))

    def skew_and_kurtosis(self, groups: list[int], columns: list[int]) -> tuple[float, float]:
        """About each group's mean, of the outcome with the heavier tail."""
        counts, powers = self.count[groups], self.powers[groups][..., columns]
        mean, second, third, fourth = (powers / counts[:, None, None]).transpose(1, 0, 2)
        central = [
            second - mean**2,
            third - 3 * mean * second + 2 * mean**3,
            fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4,
        ]
        second, third, fourth = counts @ np.array(central) / counts.sum()
        kurtosis = fourth / or_one(second) / or_one(second)
        column = kurtosis.argmax()
        return float(third[column] / or_one(second)[column] ** 1.5), max(
            float(kurtosis[column]), 1.0
        )

    def saved(self) -> dict[str, Any]:
        return dict(zip(_SAVED_AS, self._arrays, strict=True))

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Self:
        return cls(*(saved[name] for name in _SAVED_AS))

    @property
    def _arrays(self) -> tuple[Any, ...]:
        return self.origin, self.count, self.products, self.fourth, self.powers

    def _aligned(self, other: "Moments") -> tuple["Moments", "Moments"]:
        shape = np.maximum(self.origin.shape, other.origin.shape)
        own, other = self.sized(*shape), other.sized(*shape)
        origin = np.where(own.count[:, None] != 0, own.origin, other.origin)
        return own.about(origin), other.about(origin)


_SAVED_AS = ("origin", "counts", "products", "fourth_weights", "powers")
