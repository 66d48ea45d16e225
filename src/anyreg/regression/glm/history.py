"""The rows of a logistic or Poisson stream, from which the fit at any look is rebuilt."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from anyreg.arrays import Floats, Integers
from anyreg.online.families import Family
from anyreg.regression.estimator import DesignRows
from anyreg.regression.glm.design_span import DesignSpan, Stage
from anyreg.regression.glm.sample import Coefficients, Maximum, Sample
from anyreg.regression.kept_rows import KeptRows, Piece

# A kept row is these numbers and then x. All but the offset add up when equal rows are merged.
# With weight w, mass m = w × trials and a mean outcome y: w, m, my, then m², m²y and m²y².
WEIGHT, MASS, HITS, SQUARES, OFFSET, DESIGN = 0, 1, 2, slice(3, 6), 6, 7
# Enough rows to tell whether any repeat, and few enough to cost nothing.
PROBE_ROWS = 2048
# Rows are copied and whitened so many numbers at a time, which keeps them in the processor's cache.
BLOCK_CELLS = 2**15


class History:
    """Kept rows, and the design's span for its rank, coordinates and prior."""

    def __init__(self, family: Family, width: int, every: int | None) -> None:
        self.family, self.design, self.kept = family, DesignSpan(width, every), KeptRows(_merge)
        self.first_offset = 0.0
        self._latest: tuple[int, Maximum] | None = None

    def copy(self) -> "History":
        twin = copy.copy(self)
        twin.design = copy.copy(self.design)
        return twin

    def at_last_mark(self) -> "History":
        view = self.copy()
        view.design.n = self.design.marks[-1]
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

    def add(self, rows: DesignRows) -> DesignRows:
        """Gives the rows back with X laid out by columns, on which all further work is quicker."""
        count, start = len(rows.y), self.design.n
        columns = np.empty((DESIGN + rows.X.shape[1], count))
        for block in _blocks(rows.X):
            columns[DESIGN:, block] = rows.X[block].T
        columns[OFFSET] = 0.0 if rows.offset is None else rows.offset
        columns[WEIGHT], columns[MASS] = 1.0 if rows.weights is None else rows.weights, rows.mass
        mass, hits = columns[MASS], np.multiply(columns[MASS], rows.y, out=columns[HITS])
        for square, pair in zip(
            columns[SQUARES], [(mass, mass), (mass, hits), (hits, hits)], strict=True
        ):
            np.multiply(*pair, out=square)
        if not start:
            self.first_offset = float(columns[OFFSET, 0])
        self.design.add(columns[DESIGN:].T)
        piece = Piece(columns.T, rows.clusters, np.arange(start + 1, start + 1 + count))
        self.kept = self.kept.with_rows(piece, self.design.fitted_rows)
        return replace(rows, X=columns[DESIGN:].T)

    def look_rows(self, after: int) -> list[int]:
        return self.design.look_rows(after)

    def sample(self, n: int) -> Sample:
        """The rows up to the look at row `n`, whitened."""
        return Samples(self).at(n)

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


class Samples:
    """Gives the samples of rising looks, and whitens each row once for all that share a frame."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._stage: Stage | None = None
        self._through = 0

    def at(self, n: int) -> Sample:
        stage = self._history.design.stage_at(n)
        if stage is not self._stage or n > self._through:
            # A frame that is asked for twice is likely to be asked for again.
            self._whiten(stage, 2 * n if stage is self._stage else n)
        rows = int(self._stamps.searchsorted(n, "right"))
        # Weights have no scale of their own, so they are given a mean of 1.
        scale = float(self._weights[rows - 1] / n) if n else 1.0
        return self._whole.part(slice(rows), scale, n)

    def _whiten(self, stage: Stage, through: int) -> None:
        history, frame = self._history, stage.frame
        pieces = history.kept.through(through)
        whitener, origin = frame.basis[:-1, : frame.rank], frame.shift.offset[:-1]
        ends = np.cumsum([0, *map(len, pieces)])
        Z = np.empty((frame.rank, ends[-1]))
        for piece, start, end in zip(pieces, ends, ends[1:], strict=False):
            X, white = piece.rows[:, DESIGN : DESIGN + len(origin)], Z[:, start:end]
            for block in _blocks(X):
                shifted = X[block] - origin[: X.shape[1]]
                np.matmul(whitener[: X.shape[1]].T, shifted.T, out=white[:, block])
        nothing = np.zeros(0, np.int64)
        parts = [replace(piece, rows=piece.rows[:, :DESIGN]) for piece in pieces]
        whole = Piece.join(parts or [Piece(np.zeros((0, DESIGN)), nothing, nothing)])
        numbers = whole.rows.T if whole.rows.strides[0] == Z.itemsize else whole.rows.T.copy()
        self._stage, self._through = stage, through
        self._stamps, self._weights = whole.stamp, np.cumsum(numbers[WEIGHT])
        self._whole = Sample(
            family=history.family,
            n=through,
            frame=frame,
            Z=Z,
            y=numbers[HITS] / numbers[MASS],
            mass=numbers[MASS],
            offset=numbers[OFFSET],
            cluster=whole.cluster,
            anchors=stage.anchors @ frame.basis[:, : frame.rank],
            centre=-history.first_offset,
            weight_scale=1.0,
            squares=numbers[SQUARES],
        )


def _blocks(X: Floats) -> list[slice]:
    size = max(BLOCK_CELLS // max(X.shape[1], 1), X.shape[1])
    return [slice(start, start + size) for start in range(0, len(X), size)]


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
