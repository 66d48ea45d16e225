"""Cluster-robust variances, for clusters whose rows may be spread over the whole stream."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csc_array

from anyreg.arrays import Floats, Integers
from anyreg.engine.geometry import Geometry
from anyreg.engine.least_squares import compress
from anyreg.engine.looks import Look, Stack
from anyreg.engine.noise import UNSEEN_OUTLIERS, Classical, small_sample_factor, spread_of
from anyreg.engine.solve import or_one

PACK_AT_ROWS = 2**17
WORTH_PACKING = 128


@dataclass(frozen=True)
class Piece:
    """Rows √weight·[1, y, x] less the stream's first, their clusters, and their row numbers."""

    rows: Floats
    cluster: Integers
    stamp: Integers

    @classmethod
    def join(cls, pieces: Sequence["Piece"]) -> "Piece":
        width = pieces[-1].rows.shape[1]
        rows = [np.pad(piece.rows, [(0, 0), (0, width - piece.rows.shape[1])]) for piece in pieces]
        cluster, stamp = zip(*((piece.cluster, piece.stamp) for piece in pieces), strict=True)
        return cls(np.concatenate(rows), np.concatenate(cluster), np.concatenate(stamp))

    def packed(self, looks: list[int]) -> "Piece":
        """The same cross-products for each cluster between looks, in fewer rows where it pays."""
        key = np.searchsorted(looks, self.stamp) * (self.cluster.max() + 1) + self.cluster
        order = np.argsort(key, kind="stable")
        edges = np.flatnonzero(np.diff(key[order], prepend=-1, append=-1))
        size = self.rows.shape[1]
        rows, keep = self.rows.copy(), np.ones(len(key), dtype=bool)
        for group in np.flatnonzero(np.diff(edges) >= max(WORTH_PACKING, 2 * size)):
            members = order[edges[group] : edges[group + 1]]
            rows[members[-size:]], keep[members[:-size]] = compress(rows[members]), False
        return Piece(rows[keep], self.cluster[keep], self.stamp[keep])


class ClusterRows:
    """What the clusters' scores need. Scores depend on the fit, so they are summed at each look.

    Attributes are replaced and never changed in place, so a shallow copy is independent.
    """

    def __init__(self) -> None:
        self._origin = np.zeros(0)
        self._packed: tuple[Piece, ...] = ()
        self._recent: tuple[Piece, ...] = ()
        self._recent_rows = 0

    def add(self, X: Floats, y: Floats, weights: Floats | None, cluster: Integers, n: int) -> None:
        """Add the rows after row `n`. Clusters are numbered from 0."""
        rows = np.column_stack([np.ones(len(y)), y, X])
        if not n:
            self._origin = np.append(0.0, rows[0, 1:])
        rows[:, : len(self._origin)] -= self._origin
        if weights is not None:
            rows *= np.sqrt(weights[:, None])
        recent = (*self._recent, Piece(rows, cluster, np.arange(n + 1, n + 1 + len(y))))
        self._recent = recent if len(recent) < 64 else (Piece.join(recent),)
        self._recent_rows += len(y)

    @property
    def due(self) -> int | None:
        """The row after which the rows that are due to be packed start, if any are."""
        return int(self._recent[0].stamp[0]) - 1 if self._recent_rows >= PACK_AT_ROWS else None

    def pack(self, looks: list[int]) -> None:
        self._packed = (*self._packed, Piece.join(self._recent).packed(looks))
        self._recent, self._recent_rows = (), 0

    def sums(self, n: int, origin: Floats, residual: Floats, weights: Floats) -> Floats:
        """Σ w·e and Σ w² for each cluster seen by row `n`: (2, clusters, q).

        e = ([x, y] − `origin`) @ `residual`, and the q weights w likewise from `weights`.
        """
        maps = np.column_stack([residual, weights])
        first = np.zeros(len(maps))
        first[: len(self._origin) - 2], first[-1] = self._origin[2:], self._origin[1]
        maps = np.vstack([(first - origin) @ maps, maps[-1], maps[:-1]])
        if len(self._recent) > 1:
            self._recent = (Piece.join(self._recent),)
        parts = [(piece, np.searchsorted(piece.stamp, n, "right")) for piece in self._pieces(n)]
        count = max(int(piece.cluster[:end].max()) for piece, end in parts) + 1
        sums = np.zeros((2, count, weights.shape[1]))
        for piece, end in parts:
            width = min(len(maps), piece.rows.shape[1])
            mapped = piece.rows[:end, :width] @ maps[:width]
            member = csc_array(
                (np.ones(end), piece.cluster[:end], np.arange(end + 1)), (count, end)
            )
            sums[0] += member @ (mapped[:, 1:] * mapped[:, :1])
            sums[1] += member @ mapped[:, 1:] ** 2
        return sums

    def _pieces(self, n: int) -> list[Piece]:
        return [piece for piece in (*self._packed, *self._recent) if piece.stamp[0] <= n]


class ClusteredLook(Look):
    """Looks whose variances are the CR1 sandwich, guarded for few or skewed clusters."""

    def __init__(self, stack: Stack, rows: ClusterRows) -> None:
        super().__init__(stack, Classical())
        self._rows = rows

    def geometry(self) -> Geometry:
        classical = super().geometry()
        parts = [self._variances(look) for look in range(len(self.stack.n))]
        units, plain, variance, inflation = map(np.concatenate, zip(*parts, strict=True))
        # Scores cancel to rounding error when a term singles out whole clusters.
        known = classical.usable & (plain > 1e-12 * classical.variance)
        return replace(
            classical,
            units=units,
            freedom=units - 1,
            energy=np.zeros(len(units)),
            std_error=np.sqrt(np.where(known, plain, np.inf)),
            variance=variance,
            inflation=inflation,
            usable=known & np.isfinite(inflation),
        )

    def covariances(self) -> tuple[Floats, Floats]:
        scores = self._sums(0)[0]
        products = scores.T @ scores
        scale = np.sqrt(self._variances(0)[2] / or_one(products.diagonal()))
        return products * scale * scale[:, None], np.zeros((1, *products.shape))

    def _sums(self, look: int) -> Floats:
        frame, q = self.stack.base.frame, self.estimate.shape[1]
        if not self.stack.n[look]:
            return np.zeros((2, 0, q))
        whitener = frame.basis[:, : frame.rank]
        residual = frame.basis[:, frame.rank] - whitener @ self.step[look]
        weights = whitener @ self.solved[look, :, :q]
        return self._rows.sums(int(self.stack.n[look]), frame.shift.offset, residual, weights)

    def _variances(self, look: int) -> tuple[Integers, Floats, Floats, Floats]:
        scores, sizes = self._sums(look)
        count, n = len(scores), int(self.stack.n[look])
        correction = count / max(count - 1, 1) * (n - 1) / max(n - self.residuals.rank, 1)
        plain = correction * np.sum(scores**2, axis=0)
        # The row guards, with a cluster's score per unit of weight as its residual. They count
        # only what exceeds normal scores of equal weight, which Student's tails already cover.
        total = or_one(sizes.sum(axis=0))
        squares = scores**2 / (sizes + 1e-12 * total)
        squares /= (unit := or_one(squares.max(axis=0, initial=0.0)))
        second, fourth = squares.sum(axis=0), np.sum(squares**2, axis=0)
        outlier = fourth / or_one(second) - 3 * second / max(count, 1)
        share = np.sum((sizes / total) ** 2, axis=0)
        guard = UNSEEN_OUTLIERS * np.maximum(outlier, 0.0) * unit * total * share
        inflation = small_sample_factor(
            spread_of(second, fourth), np.maximum(share - 1 / max(count, 1), 0)
        )
        return np.full(len(plain), count), plain, plain + guard, inflation
