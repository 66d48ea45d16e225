"""Close many short epochs in one pass, where one by one they would mostly pay for Python.

An epoch's frozen fit depends only on the rows before it. So all the fits come first, and then every
row is judged by its own. The records are those of `OpenEpoch`, up to rounding.
"""

from itertools import pairwise

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.regression.epochs.charges import row_extremes
from anyreg.regression.epochs.epoch import OpenEpoch, is_noisy
from anyreg.regression.epochs.least_squares import (
    Frames,
    LeastSquares,
    column_order,
    compress,
    excess_of,
    stacked,
)
from anyreg.regression.epochs.neighbours import block_starts, recentred
from anyreg.regression.epochs.records import Swept
from anyreg.regression.epochs.row_terms import LEVERAGE_LIMIT, tally_terms, variance_terms

# The search for a new direction tries so many rows, and then so many times more at each miss.
FIRST_TRY = 8


def new_directions(fit: LeastSquares, rows: Floats) -> list[tuple[int, int]]:
    """Each of these shifted rows [x, y] that raises the rank, and the column that it frees."""
    found: list[tuple[int, int]] = []
    start, tried = 0, FIRST_TRY
    while start < len(rows) and fit.frame.rank + 1 < rows.shape[1]:
        if rise := fit.first_new_direction(rows[start : start + tried]):
            found.append((start + rise[0], rise[1]))
            start, tried = start + rise[0] + 1, FIRST_TRY
            root = np.concatenate([fit.root, rows[start - 1 : start]])
            fit = LeastSquares.of(root, np.append(fit.pivots, rise[1]), fit.frame.shift)
        else:
            start, tried = start + tried, tried * FIRST_TRY
    return found


class Sweep:
    """The epochs that cut the shifted rows [x, y] after an empty open one at these `edges`, from 0.

    `mapped` (rank + 1, rows) is each row as [z, e] in its epoch's frozen frame.
    """

    def __init__(
        self, epoch: OpenEpoch, rows: Floats, edges: list[int], rises: list[tuple[int, int]]
    ) -> None:
        self._epoch, self._rows = epoch, rows[: edges[-1]]
        self._edges, self._spans = np.array(edges), list(pairwise(edges))
        self._lengths = np.diff(self._edges)
        self._rises, columns = (
            np.array([rise for rise in rises if rise[0] < edges[-1]], int).reshape(-1, 2).T
        )
        self._pivots = np.append(epoch.frozen.pivots, columns)
        self._order = column_order(self._pivots, rows.shape[1])
        self._fit_all()
        self._judge_rows()

    def _fit_all(self) -> None:
        frozen, size = self._epoch.frozen, len(self._order)
        ordered = self._rows[:, self._order]
        triangles = [stacked(np.zeros((size, size)), frozen.root[:, self._order])]
        for start, end in self._spans:
            triangles.append(stacked(triangles[-1], ordered[start:end]))
        ranks = frozen.frame.rank + self._rises.searchsorted(self._edges)
        self._triangles = np.array(triangles)
        self._frames = Frames.of(self._triangles, self._order, ranks, frozen.frame.shift)

    def _judge_rows(self) -> None:
        frames, rank, columns = self._frames, self._frames.rank, self._rows.T
        mapped = np.empty(columns.shape)
        for basis, (start, end) in zip(frames.basis.mT, self._spans, strict=False):
            np.matmul(basis, columns[:, start:end], out=mapped[:, start:end])
        # Only the first epochs, before the rank is full, have leftovers.
        is_z, is_left = (kind[: len(self._spans)] for kind in frames.kinds())
        lengths, early = self._lengths[: len(is_z)], self._edges[len(is_z)]
        is_left = is_left.T.repeat(lengths, axis=1)
        leftovers = np.where(is_left, mapped[:, :early], 0.0)
        mapped[:, :early][is_left] = 0.0
        self.mapped = mapped[: rank + 1]
        self._leverage = np.einsum("ij,ij->j", mapped[:rank], mapped[:rank])
        slack = frames.slack[: len(is_z)].T.repeat(lengths, axis=1)
        inside = (excess_of(leftovers, slack, self._leverage[:early]) <= 0).all(axis=0)
        self._outside: Flags = ~np.asarray(inside)
        self._ordinary = self._leverage <= LEVERAGE_LIMIT
        self._ordinary[:early] &= ~self._outside

    def sound(self, *, ending_at_novel: bool) -> int:
        """How many epochs stand. The search for new directions judged by rougher fits than theirs.

        With `ending_at_novel`, only an epoch's last row may be novel.
        """
        outside = self._outside.nonzero()[0]
        starts = self._edges[self._edges.searchsorted(outside, "right") - 1]
        unexplained = self._rises.searchsorted(outside, "right") == self._rises.searchsorted(starts)
        wrong = [outside[unexplained], self._rises[~self._outside[self._rises]], self._edges[-1:]]
        if ending_at_novel:
            wrong.append(np.setdiff1d((~self._ordinary).nonzero()[0], self._edges - 1))
        return int(self._edges.searchsorted(np.concatenate(wrong).min(), "right") - 1)

    def close(self) -> tuple[Swept, LeastSquares]:
        """The epochs' records, and the fit to every row."""
        epoch, frames, rank = self._epoch, self._frames, self._frames.rank
        starts, ends = epoch.start + self._edges[:-1], epoch.start + self._edges[1:]
        novel = (~self._ordinary).nonzero()[0]
        # Columns of [z, e], of [r·z, 1] and of √λ·z, which are zero for novel rows.
        terms = np.empty((3, *self.mapped.shape))
        terms[0], terms[1, rank], terms[2, rank] = self.mapped, self._ordinary, 0.0
        terms[0][:, novel] = self._leverage[novel] = 0.0
        z, residual, leverage = terms[0, :rank], terms[0, rank], self._leverage
        start = starts.repeat(self._lengths)
        shrunken, borrowed = variance_terms(
            leverage, residual, start, np.arange(epoch.start, ends[-1]) - start
        )
        np.multiply(z, shrunken, out=terms[1, :rank])
        np.multiply(z, np.sqrt(borrowed), out=terms[2, :rank])
        sums = np.empty((len(ends), 3, rank + 1, rank + 1))
        for own, (first, last) in zip(sums, self._spans, strict=True):
            part = terms[..., first:last]
            np.matmul(part, part.mT, out=own)
        sums[:, 1, rank] = sums[:, 1, :, rank] = 0.0

        is_z = np.arange(rank + 1) < frames.ranks[:, None]
        left = np.where(is_z, 0.0, self._triangles[:, : rank + 1, rank])[1:]
        residual_sums = np.vecdot(left, left)
        noisy = is_noisy(residual_sums, frames.slack[1:, rank])
        counted = np.array(tally_terms(leverage, residual, shrunken))
        counted[:, novel] = 0.0
        transport, novel_roots = self._transport(is_z), self._novel_roots(novel)
        novel_products = np.zeros((len(ends), rank, rank))
        for at, root in novel_roots.items():
            novel_products[at, : root.shape[1], : root.shape[1]] = root.T @ root
        extremes = None
        if epoch.bounded:
            reached = np.maximum.reduceat(row_extremes(z, leverage), self._edges[:-1], axis=1)
            extremes = np.maximum(reached.T, 0.0)
        numbers = np.arange(len(epoch.prior.root), rank)[:, None] + 1
        swept = Swept(
            starts, ends, frames.ranks[1:], sums, self._blocks(terms[1::-1], transport), transport,
            novel_products, self._tallies(counted, noisy), residual_sums, noisy, extremes,
            frames=frames,
            diagonals=self._triangles.diagonal(axis1=1, axis2=2).copy(),
            pivots=self._pivots,
            anchors=np.concatenate([epoch.prior.root, self._rows[self._rises] / np.sqrt(numbers)]),
            novel_roots=novel_roots,
            made={},
        )  # fmt: skip
        return swept, LeastSquares.of_triangle(self._triangles[-1], self._order, frames[-1])

    def _transport(self, is_z: Flags) -> Floats:
        rank = self._frames.rank
        basis = self._frames.basis[1:, self._order, : rank + 1]
        transport: Floats = (self._triangles[:-1, : rank + 1] * is_z[:-1, :, None]) @ basis
        transport[..., :rank] *= is_z[1:, None, :rank]
        transport[:, rank, rank] = 1.0
        return transport

    def _novel_roots(self, novel: Integers) -> dict[int, Floats]:
        rows, cuts = self._rows[novel], novel.searchsorted(self._edges).tolist()
        basis, ranks = self._frames.basis[1:], self._frames.ranks[1:].tolist()
        return {
            at: compress(rows[first:last]) @ basis[at, :, : ranks[at]]
            for at, (first, last) in enumerate(pairwise(cuts))
            if last > first
        }

    def _tallies(self, counted: Floats, noisy: Flags) -> Floats:
        added = np.add.reduceat(counted, self._edges[:-1], axis=1).T
        tallies: Floats = self._epoch.tallies + added.cumsum(axis=0)
        # As in `OpenEpoch.close`, an epoch with no noise wipes the powers of rounding errors.
        quiet = np.maximum.accumulate(np.where(noisy, -1, np.arange(len(noisy))))
        tallies[:, :3] -= np.where(quiet[:, None] < 0, 0.0, tallies[quiet, :3])
        return tallies

    def _blocks(self, terms: Floats, transport: Floats) -> list[Floats]:
        edges = self._epoch.start + self._edges
        before, counts = block_starts(edges[:-1], edges[1:])
        sums = np.add.reduceat(terms, before - edges[0], axis=2).mT
        blocks = recentred(sums, transport[:, :-1, -1].repeat(counts, axis=0))
        cuts = pairwise([0, *counts.cumsum().tolist()])
        return [
            blocks[:, first:last] @ own for (first, last), own in zip(cuts, transport, strict=True)
        ]
