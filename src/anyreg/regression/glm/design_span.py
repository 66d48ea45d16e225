"""What a fit needs of the design: its rank, the rows that raised it, and near-white coordinates."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anyreg.arrays import Floats
from anyreg.inference.schedule import scheduled_ends
from anyreg.regression.epochs.least_squares import Frame, LeastSquares
from anyreg.regression.epochs.ledger import WHEN_MARKED
from anyreg.regression.epochs.saved_epochs import restored_frame, saved_frame
from anyreg.regression.epochs.shift import Shift

# Coordinates serve until the rows have grown by this factor, or one has a higher leverage in them.
# They only keep Newton's method well conditioned, and no result depends on them.
GROWTH, MOST_LEVERAGE = 8, 97.3
# Rows are mapped so many numbers at a time, which keeps them in the processor's cache.
BLOCK_CELLS = 2**16


@dataclass(frozen=True)
class Stage:
    """The frame for looks from row `start` on. `anchors` are the rows that raised the rank.

    They are shifted rows [x, 0].
    """

    start: int
    frame: Frame
    anchors: Floats


class DesignSpan:
    """The design's stages, and the schedule of looks. Its fields are replaced, never changed."""

    def __init__(self, width: int, every: int | None) -> None:
        self.every, self.n = every, 0
        self.marks: tuple[int, ...] = ()
        self._stages: tuple[Stage, ...] = ()
        self._start_from(Shift(np.zeros(width + 1)))

    @property
    def width(self) -> int:
        return len(self._products) - 1

    def saved(self) -> dict[str, Any]:
        return {
            "rows": self.n,
            "marks": list(self.marks),
            "stages": [
                saved_frame(stage.frame) | {"start": stage.start, "anchors": stage.anchors}
                for stage in self._stages
            ],
            "root": self._fit.root,
            "column_order": self._fit.order,
            "products": self._products,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.n, self.marks, self._products = saved["rows"], tuple(saved["marks"]), saved["products"]
        self._stages = tuple(
            Stage(one["start"], restored_frame(one), one["anchors"]) for one in saved["stages"]
        )
        if not self._stages or len(self._stages[-1].frame.basis) != len(self._products):
            raise ValueError("its design has two widths")
        for rows in ([stage.start for stage in self._stages], self.marks):
            if (np.diff([0, *rows, self.n]) < 0).any():
                raise ValueError("its design's rows are out of order")
        self._fit = LeastSquares(saved["root"], saved["column_order"], self._stages[-1].frame)

    def mark(self) -> None:
        self.marks = (*self.marks, self.n)

    def look_rows(self, after: int) -> list[int]:
        """The row counts above `after` at which a look is scheduled."""
        if self.every == WHEN_MARKED:
            return list(self.marks[bisect_right(self.marks, after) :])
        if self.every:
            return list(range(after + self.every - after % self.every, self.n + 1, self.every))
        return [end for end in scheduled_ends(self.n) if end > after]

    def fitted_rows(self, after: int) -> list[int]:
        """Those at which a fit may be made: the looks, and the ends of epochs."""
        ends = (end for end in scheduled_ends(self.n) if end > after)
        return sorted({*ends, *self.look_rows(after)} if self.every else ends)

    def stage_at(self, n: int) -> Stage:
        """That of the last row, or of one of `fitted_rows`."""
        return self._stages[max(bisect_right(self._stages, n, key=lambda one: one.start) - 1, 0)]

    @np.errstate(over="ignore", invalid="ignore")  # such a leverage starts a stage
    def add(self, X: Floats) -> None:
        if X.shape[1] > self.width:
            self._widen(X.shape[1])
        if not self.n:
            self._start_from(Shift.from_row(np.append(X[0], 0.0), np.ones(self.width, dtype=bool)))
        first, size = self.n, max(BLOCK_CELLS // X.shape[1], X.shape[1])
        while (done := self.n - first) < len(X):
            spare = max(GROWTH * self._stages[-1].start - self.n, 0)
            block = X[done : done + min(size, spare)]
            taken = self._add_ordinary(block) if spare else 0
            if taken < len(block) or not spare:
                self._add_novel(np.append(X[done + taken], 0.0))

    def _start_from(self, shift: Shift) -> None:
        nothing = np.zeros((1, len(shift.offset)))
        self._stages = ()
        self._begin(LeastSquares.of(nothing, np.zeros(0, dtype=np.int64), shift), nothing[:0])

    def _add_ordinary(self, X: Floats) -> int:
        """Take the leading rows that the present frame serves, and count them."""
        frame, shift = self._fit.frame, self._fit.frame.shift
        mapped = frame.basis[:-1].T @ (X - shift.offset[:-1]).T
        z = mapped[: frame.rank]
        ordinary = np.einsum("ij,ij->j", z, z) <= MOST_LEVERAGE
        if frame.rank < self.width:
            ordinary &= frame.inside(mapped)
        if shift.constant:
            ordinary &= X[:, shift.anchor] == shift.constant
        taken = mapped if ordinary.all() else mapped[:, : np.argmin(ordinary)]
        self._products = self._products + taken @ taken.T
        self.n += taken.shape[1]
        return int(taken.shape[1])

    def _add_novel(self, row: Floats) -> None:
        """Start a stage with this row [x, 0]."""
        fit, anchors = self._fit, self._stages[-1].anchors
        root = fit.extended(self._products) if self._products.any() else fit.root
        shift = old = fit.frame.shift
        if not old.holds(row[None]):
            constant = ~root[:, :-1].any(axis=0) & (old.origin[:-1] == row[:-1])
            shift, pivots = Shift.from_row(old.origin, constant), fit.pivots.copy()
            if shift.constant:
                pivots[:1] = shift.anchor
            root, anchors = old.reshift(root, shift), old.reshift(anchors, shift)
            fit = LeastSquares.of(root, pivots, shift)
        shifted, pivots = row[None] - shift.offset, fit.pivots
        if len(pivots) < self.width and (found := fit.first_new_direction(shifted)):
            pivots, anchors = np.append(pivots, found[1]), np.concatenate([anchors, shifted])
        if not self.fitted_rows(self._stages[-1].start - 1):
            self._stages = self._stages[:-1]
        self.n += 1
        self._begin(LeastSquares.of(np.concatenate([root, shifted]), pivots, shift), anchors)

    def _begin(self, fit: LeastSquares, anchors: Floats) -> None:
        self._fit, self._products = fit, np.zeros_like(fit.frame.basis)
        self._stages = (*self._stages, Stage(self.n, fit.frame, anchors))

    def _widen(self, width: int) -> None:
        """Append columns that were zero in every row so far. The coordinates stay as they are."""
        where, last = [self.width] * (width - self.width), self._stages[-1]
        shift = replace(last.frame.shift, offset=np.insert(last.frame.shift.offset, where, 0.0))
        root, anchors = (np.insert(part, where, 0.0, 1) for part in (self._fit.root, last.anchors))
        self._fit = LeastSquares.of(root, self._fit.pivots, shift)
        self._products = np.pad(self._products, (0, len(where)))
        self._stages = (*self._stages[:-1], Stage(last.start, self._fit.frame, anchors))
