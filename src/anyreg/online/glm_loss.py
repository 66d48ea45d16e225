"""The total loss of a generalised linear model."""

from typing import Self

import numpy as np

from anyreg.arrays import Floats
from anyreg.online.factors import stacked
from anyreg.online.families import Family

# XᵀWX is factored directly only while that costs at most eight digits.
LEAST_PIVOT = 1e-4
# Rows are weighted so many at a time, which keeps them in the processor's cache.
BLOCK_ROWS = 8192
# The same for the predictors of several points.
BLOCK_CELLS = 2**14


class GlmLoss:
    """L(θ) = Σ mass · family.loss(Xθ + offset, y), for X (n, k) and the rest (n,).

    A row may stand for many: `mass` > 0 counts them, and y is their mean outcome.

    >>> from anyreg.online.families import Logistic
    >>> total = GlmLoss(Logistic(), np.ones((1, 1)), np.array([0.5]), mass=np.array([2.0]))
    >>> round(total(np.zeros(1)), 4)  # 2 log 2
    1.3863
    """

    def __init__(
        self,
        family: Family,
        X: Floats,
        y: Floats,
        mass: Floats | None = None,
        offset: Floats | None = None,
    ) -> None:
        self.family, self.y = family, y
        self.X = X if X.strides[0] == X.itemsize else np.asfortranarray(X)
        self.mass = np.ones(len(y)) if mass is None else mass
        self.offset = np.zeros(len(y)) if offset is None else offset

    def __call__(self, theta: Floats) -> float:
        return float(self.mass @ self.family.loss(self.predictor(theta), self.y))

    def predictor(self, theta: Floats) -> Floats:
        return self.X @ theta + self.offset

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        """Each row's slope and curvature, at the predictors `eta`."""
        if len(eta) <= BLOCK_ROWS:
            return self.family.derivatives(eta, self.y)
        slope, curvature = np.empty((2, len(eta)))
        for start in range(0, len(eta), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            slope[block], curvature[block] = self.family.derivatives(eta[block], self.y[block])
        return slope, curvature

    def expanded(self, thetas: Floats) -> tuple[Floats, Floats, Floats]:
        """The values (m,), gradients (m, k) and Hessians (m, k, k) at m points."""
        (m, k), size = thetas.shape, BLOCK_CELLS // len(thetas) + thetas.shape[1]
        values, gradients, hessians = np.zeros(m), np.zeros((m, k)), np.zeros((m, k, k))
        # With more points than half the columns, the columns' products are worth sharing.
        first, second = np.triu_indices(k if 2 * m > k else 0)
        shared = np.zeros((m, len(first)))
        for start in range(0, len(self.y), size):
            block = slice(start, start + size)
            Z, y, mass = self.X[block].T, self.y[block], self.mass[block]
            eta = thetas @ Z + self.offset[block]
            slope, curvature = self.family.derivatives(eta, y)
            values += self.family.loss(eta, y) @ mass
            gradients += slope @ (Z * mass).T
            if len(first):
                shared += curvature @ ((Z * mass)[first] * Z[second]).T
            else:
                hessians += ((curvature * mass)[:, None] * Z) @ Z.T
        hessians[:, first, second] = hessians[:, second, first] = shared
        return values, gradients, hessians

    def along(self, origin: Floats, axes: Floats) -> Self:
        """The function u ↦ L(origin + axes u), for `origin` (k,) and `axes` (k, j)."""
        X = (axes.T @ self.X.T).T
        return type(self)(self.family, X, self.y, self.mass, self.predictor(origin))

    def products(self, weights: Floats) -> Floats:
        """Σ weight · xxᵀ."""
        total, scale = np.zeros((self.X.shape[1],) * 2), np.sqrt(weights)
        for start in range(0, len(scale), BLOCK_ROWS):
            block = self.X[start : start + BLOCK_ROWS].T * scale[start : start + BLOCK_ROWS]
            total += block @ block.T
        return total

    def root(self, curvature: Floats, extra: Floats) -> Floats:
        """The upper-triangular R with RᵀR = Σ mass · curvature · xxᵀ + extraᵀextra."""
        weights = self.mass * curvature
        gram = self.products(weights) + extra.T @ extra
        try:
            root = np.asarray(np.linalg.cholesky(gram).T, np.float64)
            if (root.diagonal() > LEAST_PIVOT * np.sqrt(gram.diagonal())).all():
                return root
        except np.linalg.LinAlgError:
            pass
        # The products have lost the flattest direction, but the rows still hold it.
        return stacked(self.X * np.sqrt(weights)[:, None], extra)
