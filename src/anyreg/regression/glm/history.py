"""The rows of a logistic or Poisson stream, from which the fit at any look is rebuilt."""

import copy
from bisect import bisect_right
from dataclasses import replace
from typing import Any

import numpy as np

from anyreg.arrays import Floats, Integers
from anyreg.inference.schedule import scheduled_ends
from anyreg.online.families import Family
from anyreg.regression.epochs.epoch import Epoch
from anyreg.regression.epochs.ledger import Ledger
from anyreg.regression.estimator import DesignRows
from anyreg.regression.glm.sample import Coefficients, Maximum, Sample
from anyreg.regression.kept_rows import KeptRows, Piece

# A kept row is these numbers and then x. All but the offset add up when equal rows are merged.
# With weight w, mass m = w × trials and a mean outcome y: w, m, my, then m², m²y and m²y².
WEIGHT, MASS, HITS, SQUARES, OFFSET, DESIGN = 0, 1, 2, slice(3, 6), 6, 7
# Enough rows to tell whether any repeat, and few enough to cost nothing.
PROBE_ROWS = 2048


class History:
    """Kept rows, and a ledger of the design alone for its rank, coordinates and prior."""

    def __init__(self, family: Family, width: int, every: int | None) -> None:
        self.family, self.design, self.kept = family, Ledger(width, every), KeptRows(_merge)
        self.first_offset = 0.0
        self._latest: tuple[int, Maximum] | None = None

    def copy(self) -> "History":
        twin = copy.copy(self)
        twin.design = self.design.copy()
        return twin

    def at_last_mark(self) -> "History":
        view = copy.copy(self)
        view.design = self.design.at_last_mark()
        return view

    def saved(self) -> dict[str, Any]:
        return {
            "design": self.design.saved(),
            "rows": self.kept.saved(),
            "first_offset": self.first_offset,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.design.restore(saved["design"])
        self.kept, self.first_offset = self.kept.restored(saved["rows"]), saved["first_offset"]

    def add(self, rows: DesignRows) -> None:
        count, start = len(rows.y), self.design.n
        kept = np.empty((count, DESIGN + rows.X.shape[1]))
        kept[:, DESIGN:], kept[:, OFFSET] = rows.X, 0.0 if rows.offset is None else rows.offset
        mass = rows.mass
        hits = mass * rows.y
        weight = np.ones(count) if rows.weights is None else rows.weights
        kept[:, :OFFSET] = np.array([weight, mass, hits, mass**2, mass * hits, hits**2]).T
        if not start:
            self.first_offset = float(kept[0, OFFSET])
        self.design.add(rows.X, np.zeros(count))
        piece = Piece(kept, rows.clusters, start + 1 + np.arange(count))
        self.kept = self.kept.with_rows(piece, self.look_rows)

    def look_rows(self, after: int) -> list[int]:
        if self.design.every:
            return self.design.look_rows(after)
        return [end for end in scheduled_ends(self.design.n) if end > after]

    def sample(self, n: int) -> Sample:
        """The rows up to the look at row `n`, whitened."""
        epoch = self._epoch_at(n)
        frame, pieces = epoch.frame, self.kept.through(n)
        whitener, origin = frame.basis[:-1, : frame.rank], frame.shift.offset[:-1]
        ends = np.cumsum([0, *map(len, pieces)])
        Z, numbers = np.empty((frame.rank, ends[-1])), np.empty((DESIGN, ends[-1]))
        for piece, start, end in zip(pieces, ends, ends[1:], strict=False):
            X = piece.rows[:, DESIGN : DESIGN + len(origin)]
            Z[:, start:end] = whitener[: X.shape[1]].T @ (X - origin[: X.shape[1]]).T
            numbers[:, start:end] = piece.rows[:, :DESIGN].T
        # Weights have no scale of their own, so they are given a mean of 1.
        scale = float(numbers[WEIGHT].sum() / n) if n else 1.0
        return Sample(
            family=self.family,
            n=n,
            frame=frame,
            Z=Z,
            y=numbers[HITS] / numbers[MASS],
            mass=numbers[MASS] / scale,
            offset=numbers[OFFSET],
            cluster=np.concatenate([np.zeros(0, np.int64), *(piece.cluster for piece in pieces)]),
            anchors=np.sqrt(np.arange(1, frame.rank + 1))[:, None]
            * (epoch.prior.root @ frame.basis[:, : frame.rank]),
            centre=-self.first_offset,
            weight_scale=scale,
            squares=numbers[SQUARES] / scale**2,
        )

    def maximum(self, sample: Sample, start: Coefficients | None) -> Maximum:
        """The maximum-likelihood fit. That of the last row is remembered."""
        if sample.n != self.design.n:
            return sample.maximum(start)
        if self._latest is None or self._latest[0] != sample.n:
            self._latest = sample.n, sample.maximum(start)
        return self._latest[1]

    def residual_sum(self, start: Coefficients | None) -> float:
        if self._latest is None or self._latest[0] != self.design.n:
            return self.maximum(self.sample(self.design.n), start).residual_sum
        return self._latest[1].residual_sum

    def _epoch_at(self, n: int) -> Epoch:
        """A record whose span is that of the rows up to the look at row `n`."""
        if n == self.design.n:
            return self.design.latest().base
        if self.design.every:
            runs = self.design.runs
            return runs[bisect_right(runs, n, key=lambda run: run.base.end) - 1].base
        epochs = self.design.epochs
        return epochs[bisect_right(epochs, n, key=lambda epoch: epoch.end) - 1]


def _merge(piece: Piece, group: Integers) -> Piece:
    """Equal rows of a group as one. Rows that hardly ever repeat are not worth sorting."""
    probe = _fingerprints(piece.rows[-PROBE_ROWS:, OFFSET:])
    if len(np.unique(probe)) > 0.98 * len(probe):
        return piece
    order = np.lexsort((_fingerprints(piece.rows[:, OFFSET:]), group))
    rows = piece.rows[order]
    differs = (rows[1:, OFFSET:] != rows[:-1, OFFSET:]).any(axis=1) | (np.diff(group[order]) != 0)
    starts = np.flatnonzero(np.append(True, differs))
    merged = rows[starts]
    merged[:, :OFFSET] = np.add.reduceat(rows[:, :OFFSET], starts)
    last = order[np.append(starts[1:], len(rows)) - 1]
    return replace(piece[last], rows=merged)[np.argsort(last)]


def _fingerprints(rows: Floats) -> Floats:
    """Equal rows get equal numbers, and others almost never do."""
    prints: Floats = np.einsum("ij,j->i", rows - rows[0], np.sqrt(np.arange(rows.shape[1]) + np.pi))
    return prints
