"""Least squares from a square root of the rows seen, and the rule of rank for each new row."""

from dataclasses import dataclass

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.online.rank import INPUT_ROUNDING, ROW_ROUNDING
from anyreg.regression.epochs.shift import Shift

# Stands for the slack of a column that has been all zeros, so that it can be divided by.
LEAST_SLACK = 1e-150


def compress(*blocks: Floats) -> Floats:
    """At most as many rows as columns, with the same cross-products as all the blocks."""
    rows = np.concatenate(blocks)
    return rows if len(rows) <= rows.shape[1] else _triangle(rows)


@dataclass(frozen=True)
class Frame:
    """The coordinates in which the design so far is white, and the fit that they centre on.

    `basis` maps a shifted row [x, y] to [z, e, leftovers]. z has `rank` entries and Σ zzᵀ = I,
    so ‖z‖² is the leverage. e is the residual. A leftover is the part of a dependent column that
    the independent ones do not explain, zero for a row inside the span. `slack` is the size that
    rounding alone gives to e and to each leftover, over all the rows.
    """

    shift: Shift
    basis: Floats
    rank: int
    slack: Floats

    def excess(self, leftovers: Floats, leverage: Floats) -> Floats:
        """Leftovers (dependent columns, rows) squared, less what rounding explains."""
        return leftovers**2 - self.slack[1:, None] ** 2 * leverage

    def inside(self, mapped: Floats) -> Flags:
        """Which rows, given as columns of [z, e, leftovers], lie in the span."""
        leverage = np.sum(mapped[: self.rank] ** 2, axis=0)
        return np.asarray((self.excess(mapped[self.rank + 1 :], leverage) <= 0).all(axis=0))

    def locate(self, contrasts: Floats) -> tuple[Floats, Floats, Flags]:
        """For contrasts (q, width): whitened (rank, q), estimates, and which are estimable."""
        width, rank = len(self.basis) - 1, self.rank
        known = contrasts[:, :width]
        amounts = self.shift.amounts(known)
        shifted = known - amounts[:, None] * self.shift.offset[:-1]
        mapped = shifted @ self.basis[:-1, : rank + 1]
        estimable = np.count_nonzero(contrasts[:, width:], axis=1) == 0
        if rank < width:
            # A shifted intercept has huge entries, which must not excuse a dependence among
            # other columns. So rounding is judged entry by entry.
            null = self.basis[:-1, rank + 1 :]
            error = np.outer(np.linalg.norm(self.basis[:-1, :rank], axis=1), self.slack[1:])
            real = np.abs(null) > error
            null, error = null * real, error * real
            allowed = np.abs(shifted) @ error + INPUT_ROUNDING * np.abs(known) @ np.abs(null)
            estimable &= (np.abs(shifted @ null) <= allowed).all(axis=1)
        estimates = amounts * self.shift.offset[-1] - mapped[:, rank]
        return mapped[:, :rank].T * estimable, estimates, estimable


@dataclass(frozen=True)
class LeastSquares:
    """A triangular root of the shifted rows [x, y], and the frame that it defines.

    `order` lists the independent columns in the order in which they became so, then y, then the
    dependent columns. The root is triangular in that order.
    """

    root: Floats
    order: Integers
    frame: Frame

    @classmethod
    def of(cls, rows: Floats, pivots: Integers, shift: Shift) -> "LeastSquares":
        """Factor any rows with the right cross-products; `pivots` are the independent columns."""
        size, rank = rows.shape[1], len(pivots)
        dependent = np.ones(size - 1, dtype=bool)
        dependent[pivots] = False
        order = np.concatenate([pivots, [size - 1], dependent.nonzero()[0]])
        triangle = _triangle(rows[:, order])
        # A positive diagonal makes the whitened coordinates unique.
        triangle *= np.copysign(1.0, triangle.diagonal())[:, None]
        square = np.eye(size)
        square[:rank] = triangle[:rank]
        root, basis = np.empty_like(triangle), np.empty_like(square)
        root[:, order], basis[order] = triangle, np.linalg.inv(square)
        rounding = ROW_ROUNDING * np.sqrt(np.einsum("ij,ij->j", root, root))
        rounding += INPUT_ROUNDING * np.abs(shift.offset * shift.amounts(root[:1]).sum())
        return cls(root, order, Frame(shift, basis, rank, rounding @ np.abs(basis[:, rank:])))

    @property
    def pivots(self) -> Integers:
        return self.order[: self.frame.rank]

    @property
    def residual_sum(self) -> float:
        """The residual sum of squares."""
        return float(np.sum(self.root[self.frame.rank :, -1] ** 2))

    def first_new_direction(self, rows: Floats) -> tuple[int, int] | None:
        """The first shifted row outside the span, and the column that it makes independent."""
        frame, rank = self.frame, self.frame.rank
        mapped = frame.basis.T @ rows.T
        leftovers = mapped[rank + 1 :]
        excess = frame.excess(leftovers, np.sum(mapped[:rank] ** 2, axis=0))
        outside = np.flatnonzero((excess > 0).any(axis=0))
        if not len(outside):
            return None
        row = int(outside[0])
        clearness = (
            np.abs(leftovers[:, row]) / (frame.slack[1:] + LEAST_SLACK) * (excess[:, row] > 0)
        )
        # Among columns that were all zero, size means nothing, and the anchor must come first.
        clearness = np.minimum(clearness, 1 / ROW_ROUNDING)
        columns = self.order[rank + 1 :]
        clearness[columns == frame.shift.anchor] *= 2
        return row, int(columns[np.argmax(clearness)])

    def extended(self, products: Floats) -> Floats:
        """A root of these rows and of further ones, given as cross-products in this frame."""
        rank = self.frame.rank
        lower = np.linalg.cholesky(np.eye(rank) + products[:rank, :rank])
        explained = np.linalg.solve(lower, products[:rank, rank:])
        unexplained = _root(products[rank:, rank:] - explained.T @ explained)
        rows = np.zeros((len(products), len(products)))
        rows[:rank] = lower.T @ self.root[:rank]
        rows[:, self.order[rank:]] += np.concatenate([explained, unexplained])
        return np.concatenate([rows, self.root[rank:]])


def _triangle(rows: Floats) -> Floats:
    return np.asarray(np.linalg.qr(rows, mode="r"))


def _root(products: Floats) -> Floats:
    """A square root of a matrix that is positive semi-definite up to rounding, in any units."""
    scale: Floats = np.sqrt(np.maximum(products.diagonal(), 0.0))
    if len(products) == 1:
        return scale[:, None]
    divisor = np.where(scale > 0, scale, np.inf)
    values, vectors = np.linalg.eigh(np.clip(products / divisor / divisor[:, None], -1.0, 1.0))
    root: Floats = np.sqrt(np.maximum(values, 0.0))[:, None] * vectors.T * scale
    return root
