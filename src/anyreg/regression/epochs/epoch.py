"""One epoch: a run of rows that are all judged by the fit frozen at its start."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anyreg.arrays import Floats, Integers
from anyreg.inference.numerics import jitable
from anyreg.regression.epochs.charges import no_extremes, row_extremes
from anyreg.regression.epochs.least_squares import Frame, LeastSquares, compress
from anyreg.regression.epochs.neighbours import (
    EPOCH_BLOCKS,
    add_to_blocks,
    block_size,
    closed_blocks,
)
from anyreg.regression.epochs.row_terms import LEVERAGE_LIMIT, TALLIES, tally_terms, variance_terms
from anyreg.regression.epochs.shift import Shift


@jitable
def is_noisy(residual_sum: Any, slack: Any) -> Any:
    """Whether residuals are more than the `slack` that rounding alone gives them."""
    return residual_sum > slack**2


@dataclass(frozen=True)
class AnchorPrior:
    """U₀ = Σ xxᵀ/k over the rows that raised the rank, the k-th with its own k, as a root."""

    root: Floats
    log_det: float = 0.0

    @classmethod
    def of(cls, root: Floats, pivots: Integers) -> "AnchorPrior":
        return cls(root, 2.0 * float(np.linalg.slogdet(root[:, pivots]).logabsdet))


@dataclass(frozen=True)
class Epoch:
    """All that is kept of rows `start` + 1 to `end`.

    `sums` (3, k+1, k+1) holds Σ uuᵀ, Σ r² uuᵀ and Σ λ uuᵀ over the ordinary rows, where
    u = [z, e] in the frame at `start`. `transport` carries such a u into `frame`, the one at `end`.
    `novel` is a root, in `frame`, of the rows that were outside the span or of very high leverage.
    `blocks` are the sums of `neighbours.py`, in `frame`.
    `tallies` and `residual_sum` count every row up to `end`.
    `extremes` are those of `charges.py`, in the frame at `start`. Only bounded outcomes have them.
    """

    start: int
    end: int
    sums: Floats
    blocks: Floats
    transport: Floats
    novel: Floats
    frame: Frame
    prior: AnchorPrior
    log_det_whitener: float
    tallies: Floats
    residual_sum: float
    extremes: Floats | None

    @property
    def noisy(self) -> bool:
        """Whether any residual so far is more than rounding."""
        return bool(is_noisy(self.residual_sum, self.frame.slack[0]))

    def followed_by_nothing(self) -> "Epoch":
        """The next epoch, had it ended before its first row."""
        rank = self.frame.rank
        return replace(
            self,
            start=self.end,
            sums=np.zeros((3, rank + 1, rank + 1)),
            blocks=np.zeros((2, int(self.end % block_size(self.end) > 0), rank + 1)),
            transport=np.eye(rank + 1),
            novel=np.zeros((0, rank)),
            extremes=None if self.extremes is None else no_extremes(rank),
        )


@dataclass
class OpenEpoch:
    """The epoch that rows are being added to. `span` is `frozen` with any new directions."""

    start: int
    frozen: LeastSquares
    span: LeastSquares
    prior: AnchorPrior
    sums: Floats
    blocks: Floats
    novel: Floats
    tallies: Floats
    extremes: Floats | None

    @classmethod
    def first(cls, width: int, shift: Shift, *, bounded: bool) -> "OpenEpoch":
        nothing = np.zeros((0, width + 1))
        fit = LeastSquares.of(np.zeros((1, width + 1)), np.zeros(0, dtype=np.int64), shift)
        return cls.after(0, fit, AnchorPrior(nothing), np.zeros(TALLIES), bounded=bounded)

    @classmethod
    def after(
        cls, start: int, fit: LeastSquares, prior: AnchorPrior, tallies: Floats, *, bounded: bool
    ) -> "OpenEpoch":
        size = len(fit.order)
        sums, blocks = np.zeros((3, size, size)), np.zeros((2, EPOCH_BLOCKS, size))
        extremes = no_extremes(fit.frame.rank) if bounded else None
        novel = np.zeros((0, size))
        return cls(start, fit, fit, prior, sums, blocks, novel, tallies.copy(), extremes)

    @property
    def bounded(self) -> bool:
        return self.extremes is not None

    def copy(self) -> "OpenEpoch":
        return replace(
            self,
            sums=self.sums.copy(),
            blocks=self.blocks.copy(),
            tallies=self.tallies.copy(),
            extremes=copy.copy(self.extremes),
        )

    def emptied(self) -> "OpenEpoch":
        """This epoch with none of its rows."""
        empty = self.after(
            self.start, self.frozen, self.prior, 0 * self.tallies, bounded=self.bounded
        )
        return replace(empty, span=self.span)

    def absorb(self, part: "OpenEpoch") -> None:
        """Take the rows that were added to an emptied copy."""
        self.sums += part.sums
        self.blocks += part.blocks
        self.tallies += part.tallies
        self.novel = compress(self.novel, part.novel)
        if self.extremes is not None and part.extremes is not None:
            np.maximum(self.extremes, part.extremes, out=self.extremes)

    def add(self, X: Floats, y: Floats, n: int, *, stop_at_novel: bool) -> tuple[Floats, bool]:
        """Add the shifted rows after row `n`, up to the first that raises the rank (or is novel).

        Returns the rows taken as columns of [z, e], and whether the last of them was novel.
        """
        frame, rank = self.frozen.frame, self.frozen.frame.rank
        mapped = frame.basis[:-1].T @ X.T
        mapped[rank] += y
        leverage = np.einsum("ij,ij->j", mapped[:rank], mapped[:rank])
        ordinary = leverage <= LEVERAGE_LIMIT
        if rank + 1 < len(mapped):
            ordinary &= frame.inside(mapped)
        position = np.arange(n - self.start, n - self.start + len(y))
        if ordinary.all():
            self._add_ordinary(mapped, leverage, position)
            return mapped[: rank + 1], False
        if stop_at_novel:
            ordinary = ordinary[: np.argmin(ordinary) + 1]
        where = np.flatnonzero(~ordinary)
        raised = self._add_novel(np.column_stack([X[where], y[where]]))
        if raised is not None:
            ordinary = ordinary[: where[raised] + 1]
        kept = np.flatnonzero(ordinary)
        self._add_ordinary(mapped[:, kept], leverage[kept], position[kept])
        return mapped[: rank + 1, : len(ordinary)], not ordinary[-1]

    def _add_ordinary(self, mapped: Floats, leverage: Floats, position: Integers) -> None:
        rank = self.frozen.frame.rank
        shrunken, borrowed = variance_terms(leverage, mapped[rank], self.start, position)
        self.tallies += [term.sum() for term in tally_terms(leverage, mapped[rank], shrunken)]
        z = mapped[:rank]
        if self.extremes is not None:
            reached = row_extremes(z, leverage).max(axis=1, initial=0.0)
            np.maximum(self.extremes, reached, out=self.extremes)
        self.sums[0] += mapped @ mapped.T
        # Most of a long epoch has λ = 0, so the rows after the last that borrows are skipped.
        borrowing = (borrowed != 0).nonzero()[0]
        last = borrowing[-1] + 1 if len(borrowing) else 0
        scores = z * shrunken
        add_to_blocks(self.blocks, self.start, position, scores, mapped[: rank + 1])
        for kind, weighted in enumerate((scores, z[:, :last] * np.sqrt(borrowed[:last])), 1):
            self.sums[kind, :rank, :rank] += weighted @ weighted.T

    def _add_novel(self, rows: Floats) -> int | None:
        """Take novel rows up to the first that raises the rank, and return its index."""
        found = self.span.first_new_direction(rows)
        if found is None:
            self.novel = compress(self.novel, rows)
            return None
        index, column = found
        self.novel = compress(self.novel, rows[: index + 1])
        pivots = np.append(self.span.pivots, column)
        self.span = self._fit(self.frozen.root, pivots)
        root = np.concatenate([self.prior.root, rows[index, None] / np.sqrt(len(pivots))])
        self.prior = AnchorPrior.of(root, pivots)
        return index

    def _fit(self, root: Floats, pivots: Integers) -> LeastSquares:
        return LeastSquares.of(np.concatenate([root, self.novel]), pivots, self.frozen.frame.shift)

    def close(self, end: int) -> tuple[Epoch, LeastSquares]:
        """The epoch's record and the fit to every row, if it ended here. Changes nothing."""
        old = self.frozen.frame.rank
        fit = self._fit(self.frozen.extended(self.sums[0]), self.span.pivots)
        new = fit.frame.rank
        basis = fit.frame.basis[:, : new + 1]
        transport = np.zeros((old + 1, new + 1))
        transport[:old] = self.frozen.root[:old] @ basis
        transport[old, new] = 1.0
        diagonal = fit.root[np.arange(new), fit.pivots]
        epoch = Epoch(
            start=self.start,
            end=end,
            sums=self.sums[:, : old + 1, : old + 1].copy(),
            blocks=closed_blocks(self.blocks, self.start, end, transport),
            transport=transport,
            novel=self.novel @ basis[:, :new],
            frame=fit.frame,
            prior=self.prior,
            log_det_whitener=-float(np.log(diagonal).sum()),
            tallies=self.tallies.copy(),
            residual_sum=fit.residual_sum,
            extremes=copy.copy(self.extremes),
        )
        if not epoch.noisy:
            # Rounding errors must not pass for a sample of the noise.
            epoch.tallies[:3] = 0.0
        return epoch, fit

    def widen(self, width: int) -> None:
        """Append columns that were zero in every row so far."""
        shift = self.frozen.frame.shift
        where = [len(shift.offset) - 1] * (width + 1 - len(shift.offset))
        wider = replace(shift, offset=np.insert(shift.offset, where, 0.0))
        self._recode(lambda rows: np.insert(rows, where, 0.0, axis=1), wider)

    def reanchor(self, X: Floats) -> Shift:
        """Move the shift to a column that is still constant in X too, or else drop it."""
        old = self.frozen.frame.shift
        constant = ~np.concatenate([self.frozen.root, self.novel])[:, :-1].any(axis=0)
        new = Shift.from_row(old.origin, constant & (old.origin[:-1] == X).all(axis=0))
        self._recode(lambda rows: old.reshift(rows, new), new)
        return new

    def _recode(self, recode: Callable[[Floats], Floats], shift: Shift) -> None:
        """Change the columns. The whitened coordinates stay as they are, and so the sums do."""

        def refit(fit: LeastSquares) -> LeastSquares:
            pivots = fit.pivots.copy()
            if shift.constant:
                pivots[:1] = shift.anchor
            return LeastSquares.of(recode(fit.root), pivots, shift)

        kept = self.frozen.frame.rank + 1
        self.frozen, self.span = refit(self.frozen), refit(self.span)
        self.novel = recode(self.novel)
        self.prior = AnchorPrior.of(recode(self.prior.root), self.span.pivots)
        added = (0, len(shift.offset) - kept)
        self.sums = np.pad(self.sums[:, :kept, :kept], [(0, 0), added, added])
        self.blocks = np.pad(self.blocks[..., :kept], [(0, 0), (0, 0), added])
