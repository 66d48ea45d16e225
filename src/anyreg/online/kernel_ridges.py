"""Kernel ridge regression at several ridges at once, extended a block of rows at a time.

Rows are divided by their noise σ and functions by the norm B. The Gram matrix is then
G = B²K/σ², and the ridge c in these units is cσ²/B² in the usual ones.
"""

import math
from typing import Self

import numpy as np

from anyreg.arrays import Floats, grown
from anyreg.locking import ModelLock
from anyreg.online.kernel_values import KERNEL_ROUNDING, CheckedKernel, not_positive

# The forecaster's comes first. Each costs a factor, and a finer grid narrows bands by about 2%.
RIDGES = np.array([1.0, 10.0, 50.0, 250.0, 2000.0])
MOST_ROWS = 5_000
# A row's noise counts as at least this share of B√k(x, x), or G + I could not be factored.
LEAST_NOISE = 1e-5
_BLOCK = 512
# Points that are asked about again cost O(n) each, within these limits on what is kept of them.
_MOST_KEPT_SETS, _MOST_KEPT_NUMBERS = 4, 2**25
# What subtracting from k(x, x) may lose, as a share of it.
_CANCELLATION = 16 * np.finfo(float).eps


class RidgeFactors:
    """For each ridge c, the Cholesky factor L of G + cI, and L⁻¹(y/σ).

    Rows are only ever appended, so the first n serve every total of n rows that shares them.
    """

    def __init__(self, kernel: CheckedKernel, sigma: float, norm: float, n_features: int) -> None:
        self.kernel, self._sigma, self._norm = kernel, sigma, norm
        self.n, self.X = 0, np.empty((0, n_features))
        self.y, self.diagonal, self.noise = np.empty(0), np.empty(0), np.empty(0)
        self.factors = np.empty((len(RIDGES), 0, 0))
        self.innovations = np.empty((len(RIDGES), 0))
        self._kept: dict[bytes, _Projection] = {}
        self._lock = ModelLock()

    def extended(self, n: int, X: Floats, y: Floats) -> Self:
        """The factors of the first n rows and then these: in place, unless others follow them."""
        with self._lock:
            if n < self.n:
                fresh = type(self)(self.kernel, self._sigma, self._norm, X.shape[1])
                return fresh.extended(0, np.vstack([self.X[:n], X]), np.r_[self.y[:n], y])
            self._make_room(n + len(y))
            for start in range(0, len(y), _BLOCK):
                self._write(n + start, X[start : start + _BLOCK], y[start : start + _BLOCK])
            self.n += len(y)
            return self

    def _make_room(self, rows: int) -> None:
        if rows > len(self.y):
            room = _room_for(rows)
            self.factors = grown(self.factors, (len(RIDGES), room, room))
            self.innovations = grown(self.innovations, (len(RIDGES), room))
            self.X = grown(self.X, (room, self.X.shape[1]))
            self.diagonal, self.noise, self.y = (
                grown(column, (room,)) for column in (self.diagonal, self.noise, self.y)
            )

    def _write(self, n: int, X: Floats, y: Floats) -> None:
        end = n + len(y)
        self.X[n:end], self.y[n:end], self.diagonal[n:end] = X, y, self.kernel.diagonal(X)
        self.noise[n:end] = row_noise(self.diagonal[n:end], self._sigma, self._norm)
        scale = self._norm / self.noise[:end]
        gram = self.kernel.against(self.X[:end], self.diagonal[:end], len(y))
        gram = gram * scale[:, None] * scale[n:]
        least = -KERNEL_ROUNDING * gram[n:].diagonal() - 1e-9
        for ridge, factor, innovations in zip(RIDGES, self.factors, self.innovations, strict=True):
            across = _solved(factor[:n], gram[:n]).T
            try:
                corner = np.linalg.cholesky(gram[n:] + ridge * np.eye(len(y)) - across @ across.T)
            except np.linalg.LinAlgError:
                corner = None
            if corner is None or (corner.diagonal() ** 2 - ridge < least).any():
                raise not_positive("at these rows")
            factor[n:end, :n], factor[n:end, n:end] = across, corner
            errors = y / self.noise[n:end] - across @ innovations[:n]
            innovations[n:end] = _solved(corner, errors[:, None])[:, 0]

    def posterior(self, n: int, points: Floats) -> tuple[Floats, Floats, Floats]:
        """After n rows, B√k(x, x) (m,), and μ and Bs (ridges, m), at one or more points."""
        step = _MOST_KEPT_NUMBERS // (len(RIDGES) * _room_for(n))
        if len(points) > step:
            starts = range(0, len(points), step)
            parts = [self._at(n, _Projection(self, points[at : at + step])) for at in starts]
            reach, mean, spread = (np.hstack(part) for part in zip(*parts, strict=True))
            return reach, mean, spread
        with self._lock:
            projection = self._kept.pop(key := points.tobytes(), None)
            if projection is None or projection.n > n:
                projection = _Projection(self, points)
            found = self._at(n, projection)
            self._kept[key] = projection
            while len(self._kept) > _MOST_KEPT_SETS or (
                sum(kept.solved.size for kept in self._kept.values()) > _MOST_KEPT_NUMBERS
            ):
                del self._kept[next(iter(self._kept))]
            return found

    def _at(self, n: int, projection: "_Projection") -> tuple[Floats, Floats, Floats]:
        if n > projection.n:
            new = slice(projection.n, n)
            values = self.kernel(self.X[new], projection.points)
            projection.add(self, values * (self._norm / self.noise[new, None]))
        prior, variance = projection.diagonal, projection.diagonal - projection.explained
        if (variance < -KERNEL_ROUNDING * prior).any():
            raise not_positive("at these points")
        spread = np.sqrt(np.abs(variance) + _CANCELLATION * prior)
        return self._norm * np.sqrt(prior), self._norm * projection.mean, self._norm * spread


class _Projection:
    """L⁻¹ times the scaled k(rows, points), for the first n rows, and its sums over them."""

    def __init__(self, ridges: RidgeFactors, points: Floats) -> None:
        self.n, self.points, self.diagonal = 0, points.copy(), ridges.kernel.diagonal(points)
        self.solved = np.empty((len(RIDGES), 0, len(points)))
        self.mean, self.explained = np.zeros((2, len(RIDGES), len(points)))

    def add(self, ridges: RidgeFactors, values: Floats) -> None:
        n, end = self.n, self.n + len(values)
        if end > self.solved.shape[1]:
            self.solved = grown(self.solved, (len(RIDGES), _room_for(end), len(self.points)))
        parts = zip(ridges.factors[:, n:end], self.solved, strict=True)
        for rows, solved in parts:
            left = values - rows[:, :n] @ solved[:n] if n else values
            solved[n:end] = _solved(rows[:, n:], left)
        new = self.solved[:, n:end]
        self.mean += (ridges.innovations[:, None, n:end] @ new)[:, 0]
        self.explained += np.einsum("rnm,rnm->rm", new, new)
        self.n = end


def row_noise(diagonal: Floats, sigma: float, norm: float) -> Floats:
    """Each row's σ, from its k(x, x). Noise that is sub-Gaussian at one scale is at any larger."""
    return np.maximum(sigma, LEAST_NOISE * norm * np.sqrt(diagonal))


def _room_for(rows: int) -> int:
    return min(math.ceil(1.25 * rows) + 32, MOST_ROWS)


def _solved(rows: Floats, right: Floats) -> Floats:
    """L⁻¹ right, where L is the square at the left of `rows`. LAPACK reads it where it lies."""
    from scipy.linalg.lapack import dtrtrs

    if len(rows) <= 1:
        return right / rows[:, :1] if len(rows) else right
    solution: Floats = dtrtrs(rows.T, right, lower=0, trans=1)[0]
    return solution
