"""Least squares from a square root of the rows seen, and the rule of rank for each new row."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dtpqrt, dtrtri, dtrtrs

from anyreg.arrays import Flags, Floats, Integers
from anyreg.online.rank import INPUT_ROUNDING, ROW_ROUNDING
from anyreg.regression.epochs.shift import Shift

# Stands for the slack of a column that has been all zeros, so that it can be divided by.
LEAST_SLACK = 1e-150
# Columns that a QR factorisation takes at a time.
PANEL = 4


def compress(*blocks: Floats) -> Floats:
    """At most as many rows as columns, with the same cross-products as all the blocks."""
    rows = np.concatenate(blocks)
    return rows if len(rows) <= rows.shape[1] else stacked(np.zeros((rows.shape[1],) * 2), rows)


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
        return excess_of(leftovers, self.slack[1:, None], leverage)

    def inside(self, mapped: Floats) -> Flags:
        """Which rows, given as columns of [z, e, leftovers], lie in the span."""
        leverage = np.sum(mapped[: self.rank] ** 2, axis=0)
        return np.asarray((self.excess(mapped[self.rank + 1 :], leverage) <= 0).all(axis=0))

    def locate(self, contrasts: Floats) -> tuple[Floats, Floats, Flags]:
        """For contrasts (q, width): whitened (rank, q), estimates, and which are estimable."""
        target, estimates, estimable = Frames.joined([self]).locate(contrasts)
        return target[0], estimates[0], estimable[0]


def excess_of(leftovers: Floats, slack: Floats, leverage: Floats) -> Floats:
    return leftovers**2 - slack**2 * leverage


@dataclass(frozen=True)
class Frames:
    """`Frame`s along a first axis, whose `ranks` never fall.

    All have e where the last has it, so a frame of lower rank has some leftovers before e.
    `slack` has an entry for every column of `basis`.
    """

    shift: Shift
    basis: Floats
    ranks: Integers
    slack: Floats

    @classmethod
    def of(cls, triangles: Floats, order: Integers, ranks: Integers, shift: Shift) -> "Frames":
        """From square roots that are triangular in `order`, whose signs this sets in place."""
        # A positive diagonal makes the whitened coordinates unique.
        triangles *= np.copysign(1.0, triangles.diagonal(axis1=1, axis2=2))[..., None]
        independent = np.arange(len(order)) < ranks[:, None]
        inverses = np.where(independent[..., None], triangles, np.eye(len(order))).copy(order="C")
        for square in inverses.mT:
            dtrtri(square, 1, 0, 1)  # lower, in place
        rounding = ROW_ROUNDING * np.sqrt(np.einsum("eij,eij->ej", triangles, triangles))
        places = order.argsort()
        if shift.constant:
            amounts = triangles[:, :1, places[shift.anchor]] / shift.constant
            rounding += INPUT_ROUNDING * np.abs(shift.offset[order] * amounts)
        return cls(shift, inverses[:, places], ranks, (rounding[:, None] @ np.abs(inverses))[:, 0])

    @classmethod
    def joined(cls, frames: list[Frame]) -> "Frames":
        """Frames of one shift and one rank."""
        first, basis = frames[0], np.array([frame.basis for frame in frames])
        slack = np.zeros(basis.shape[:2])
        slack[:, first.rank :] = [frame.slack for frame in frames]
        return cls(first.shift, basis, np.full(len(frames), first.rank), slack)

    @property
    def rank(self) -> int:
        return int(self.ranks[-1])

    def __getitem__(self, at: int) -> Frame:
        rank, basis, slack = int(self.ranks[at]), self.basis[at], self.slack[at]
        if rank < self.rank:
            columns = np.r_[:rank, self.rank, rank : self.rank, self.rank + 1 : len(slack)]
            basis, slack = basis[:, columns], slack[columns]
        return Frame(self.shift, basis, rank, slack[rank:])

    def kinds(self) -> tuple[Flags, Flags]:
        """Which columns are z, and which are leftovers, in the first frames, which have any."""
        columns = np.arange(self.basis.shape[1])
        is_z = columns < self.ranks[: self.ranks.searchsorted(len(columns) - 1), None]
        return is_z, ~is_z & (columns != self.rank)

    def locate(self, contrasts: Floats) -> tuple[Floats, Floats, Flags]:
        """`Frame.locate` for each frame. Whitened contrasts have the last one's length."""
        width, rank = self.basis.shape[1] - 1, self.rank
        known = contrasts[:, :width]
        amounts = self.shift.amounts(known)
        shifted = (known - amounts[:, None] * self.shift.offset[:-1]).T
        mapped = self.basis[:, :-1, : rank + 1].mT @ shifted
        target, estimable = mapped[:, :rank], np.empty((len(mapped), len(contrasts)), dtype=bool)
        estimable[:] = ~contrasts[:, width:].any(axis=1)
        if self.ranks[0] < width:
            # A shifted intercept has huge entries, which must not excuse a dependence among
            # other columns. So rounding is judged entry by entry.
            is_z, is_left = self.kinds()
            count, first = len(is_z), int(self.ranks[0])
            basis = self.basis[:count, :-1].mT
            lengths = np.sqrt(is_z[:, None] @ basis**2)
            null, error = basis[:, first:], self.slack[:count, first:, None] * lengths
            real = (np.abs(null) > error) & is_left[:, first:, None]
            null, error = null * real, error * real
            allowed = error @ np.abs(shifted) + INPUT_ROUNDING * np.abs(null) @ np.abs(known.T)
            estimable[:count] &= (np.abs(null @ shifted) <= allowed).all(axis=1)
            target[:count] *= is_z[:, :rank, None]
        return (
            target * estimable[:, None],
            amounts * self.shift.offset[-1] - mapped[:, rank],
            estimable,
        )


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
        order = column_order(pivots, rows.shape[1])
        triangle = stacked(np.zeros((len(order), len(order))), rows[:, order])[None]
        frames = Frames.of(triangle, order, np.array([len(pivots)]), shift)
        return cls.of_triangle(triangle[0], order, frames[0])

    @classmethod
    def of_triangle(cls, triangle: Floats, order: Integers, frame: Frame) -> "LeastSquares":
        return cls(triangle[:, order.argsort()], order, frame)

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
        if not rank:
            return np.concatenate([_root(products)[:, self.order.argsort()], self.root])
        upper, failed = dpotrf(np.eye(rank) + products[:rank, :rank])
        if failed:
            raise np.linalg.LinAlgError("The products are not those of any rows.")
        explained = dtrtrs(upper, products[:rank, rank:], 0, 1)[0]
        unexplained = _root(products[rank:, rank:] - explained.T @ explained)
        rows = np.zeros((len(products), len(products)))
        rows[:rank] = upper @ self.root[:rank]
        rows[:, self.order[rank:]] += np.concatenate([explained, unexplained])
        return np.concatenate([rows, self.root[rank:]])


def column_order(pivots: Integers, size: int) -> Integers:
    """The independent columns, y, and then the others."""
    first = [*pivots.tolist(), size - 1]
    return np.array([*first, *sorted(set(range(size)).difference(first))])


def stacked(triangle: Floats, rows: Floats) -> Floats:
    """The triangular root of a square triangle and more rows."""
    if not len(rows):
        return triangle.copy()
    root: Floats = dtpqrt(0, min(len(triangle), PANEL), triangle, rows)[0]
    return root


def _root(products: Floats) -> Floats:
    """A square root of a matrix that is positive semi-definite up to rounding, in any units."""
    scale: Floats = np.sqrt(np.maximum(products.diagonal(), 0.0))
    if len(products) == 1:
        return scale[:, None]
    divisor = np.where(scale > 0, scale, np.inf)
    values, vectors = np.linalg.eigh(np.clip(products / divisor / divisor[:, None], -1.0, 1.0))
    root: Floats = np.sqrt(np.maximum(values, 0.0))[:, None] * vectors.T * scale
    return root
