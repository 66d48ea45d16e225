"""Cluster-robust variances, for clusters whose rows may be spread over the whole stream."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from anyreg.arrays import Floats, Integers
from anyreg.inference.guard import Sides, presumed_tail, unshown_tail
from anyreg.inference.numerics import or_one
from anyreg.regression.epochs.carriers import LEAST_FREEDOM
from anyreg.regression.epochs.geometry import Geometry
from anyreg.regression.epochs.intervals import ConfidenceSequence
from anyreg.regression.epochs.least_squares import compress
from anyreg.regression.epochs.ledger import Ledger
from anyreg.regression.epochs.linear import LinearEstimator
from anyreg.regression.epochs.looks import Look, Stack, std_error_of
from anyreg.regression.epochs.variances import Classical
from anyreg.regression.estimator import DesignRows
from anyreg.regression.kept_rows import KeptRows, Piece
from anyreg.regression.unbounded import Cause

# Scores cancel when a term singles out whole clusters. A variance below this share of the
# classical one is then rounding error.
CANCELLED = 1e-12
# A cluster with less than this share of a contrast's weight has only rounding error as its score.
WEIGHTLESS = 1e-12
# Clusters that weigh less than this share of all are no side of their own, as for an intercept.
LEAST_SIDE = 0.23
# A cluster with fewer rows saves too little memory to pay for a factorisation.
WORTH_PACKING = 128
# Bounds the memory of the weights, which have an entry for each row and contrast.
CONTRASTS_AT_ONCE = 64


@dataclass(frozen=True)
class Scores:
    """Σ w·e, Σ w² and Σ w for each cluster and contrast, where the estimate's error is Σ w·e."""

    scores: Floats
    sizes: Floats
    totals: Floats

    @classmethod
    def of(cls, cluster: Integers, weights: Floats, residuals: Floats, ones: Floats) -> "Scores":
        """From each row's cluster, weights (n, q) and residual, and a 1 on the residual's scale."""
        n = len(cluster)
        member = csc_array(
            (np.ones(n), cluster, np.arange(n + 1)), (cluster.max(initial=-1) + 1, n)
        )
        terms = weights * residuals[:, None], weights**2, weights * ones[:, None]
        return cls(*(np.asarray(member @ term) for term in terms))

    def applied_to(self, model: Geometry) -> Geometry:
        """One look's geometry with the CR1 sandwich, guarded for few or skewed clusters."""
        count = len(self.scores)
        correction = count / max(count - 1, 1) * (model.n - 1) / np.maximum(model.n - model.rank, 1)
        plain = correction * np.sum(self.scores**2, axis=0)
        sides = self._sides()
        freedom = np.minimum(sides.freedom, count - 1)
        alone = np.where(sides.counts[:, 1] == 0, unshown_tail(sides.rows, 1.0), 0.0)
        known = model.usable & (plain > CANCELLED * model.variance)
        cause = np.where(known | (count < 2), Cause.FEW_CLUSTERS, Cause.SINGLED_OUT)
        return replace(
            model,
            cause=np.where(model.usable, cause, model.cause),
            widening=np.ones(len(plain)),
            units=np.full(len(plain), count),
            freedom=freedom,
            weight_squares=np.zeros(len(plain)),
            std_error=std_error_of(np.where(known, plain, 0.0)),
            variance=plain,
            inflation=sides.factor(np.maximum(presumed_tail(np.maximum(model.n, 1)), alone)),
            usable=known & (freedom > LEAST_FREEDOM),
        )

    def _sides(self) -> Sides:
        """The clusters that each contrast adds, and those that it subtracts, as two weighted means.

        A cluster's weight is √Σw², and its residual is its score for each unit of that.
        """
        sizes, scores, totals = self.sizes.T, self.scores.T, self.totals.T
        weights = np.sqrt(sizes * (sizes > WEIGHTLESS * sizes.sum(axis=1, keepdims=True)))
        below = totals < -np.sqrt(WEIGHTLESS) * weights
        share = np.vecdot(weights, below) / or_one(weights.sum(axis=1))
        two = np.minimum(share, 1 - share) >= LEAST_SIDE
        # From here on the axes are the contrast, the side and the cluster.
        below &= two[:, None]
        weights = weights[:, None] * np.stack([~below, below], axis=1)
        weights /= or_one(weights.sum(axis=-1, keepdims=True))
        # Residuals of about 1 keep their fourth powers finite in any units.
        scores = scores / or_one(np.abs(scores).max(axis=1, keepdims=True, initial=0.0))
        scores = np.where(below, -scores, scores)[:, None] * (weights > 0)
        residuals, shares = scores / or_one(weights), weights**2
        squares, scale = residuals**2, shares.sum(axis=-1)
        return Sides(
            counts=np.sum(weights > 0, axis=-1, dtype=float),
            variance=np.vecdot(scores, scores) / or_one(scale),
            scale=scale,
            reach=np.vecdot(shares, shares) / or_one(scale),
            squares=squares.sum(axis=-1),
            cubes=np.vecdot(squares, residuals),
            fourths=np.vecdot(squares, squares),
        )

    def covariances(self) -> tuple[Floats, Floats]:
        products = self.scores.T @ self.scores
        return products, np.zeros((1, *products.shape))


class ClusteredEstimator(LinearEstimator):
    """Scores depend on the fit, so rows are kept, as √weight·[1, y, x] less the stream's first."""

    contrasts_at_once = CONTRASTS_AT_ONCE

    def __init__(self, ledger: Ledger, sequence: ConfidenceSequence) -> None:
        super().__init__(ledger, Classical(), sequence)
        self.kept, self.origin = KeptRows(pack_groups), np.zeros(2)

    @property
    def residual_sum(self) -> float:
        return 0.0

    def saved(self) -> dict[str, Any]:
        own = {"kind": "clustered", "rows": self.kept.saved(), "first_row": self.origin}
        return super().saved() | own

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        self.kept, self.origin = self.kept.restored(saved["rows"]), saved["first_row"]

    def add(self, rows: DesignRows) -> None:
        kept = np.column_stack([np.ones(len(rows.y)), rows.y, rows.X])
        if not self.n:
            self.origin = np.append(0.0, kept[0, 1:])
        kept[:, : len(self.origin)] -= self.origin
        if rows.weights is not None:
            kept *= np.sqrt(rows.weights[:, None])
        piece = Piece(kept, rows.clusters, self.n + 1 + np.arange(len(kept)))
        super().add(rows)
        self.kept = self.kept.with_rows(piece, self.look_rows)

    def _look(self, stack: Stack) -> Look:
        return ClusteredLook(stack, self) if stack.n[0] else super()._look(stack)


class ClusteredLook(Look):
    """Looks whose variances come from the clusters' scores at each one's own fit."""

    def __init__(self, stack: Stack, source: ClusteredEstimator) -> None:
        super().__init__(stack, source.noise)
        self._source = source

    def geometry(self) -> Geometry:
        looks = super().geometry().by_look(len(self.stack.n))
        return Geometry.join(self._scores(at).applied_to(look) for at, look in enumerate(looks))

    def covariances(self) -> tuple[Floats, Floats]:
        return self._scores(0).covariances()

    def _scores(self, look: int) -> Scores:
        frame, origin = self.stack.base.frame, self._source.origin
        whitener = frame.basis[:, : frame.rank]
        residual = frame.basis[:, frame.rank] - whitener @ self.step[look]
        maps = np.column_stack(
            [residual, whitener @ self.solved[look, :, : self.estimate.shape[1]]]
        )
        first = np.zeros(len(maps))
        first[: len(origin) - 2], first[-1] = origin[2:], origin[1]
        maps = np.vstack([(first - frame.shift.offset) @ maps, maps[-1], maps[:-1]])
        pieces = self._source.kept.through(int(self.stack.n[look]))
        mapped = np.concatenate(
            [piece.rows[:, : len(maps)] @ maps[: piece.rows.shape[1]] for piece in pieces]
        )
        cluster = np.concatenate([piece.cluster for piece in pieces])
        ones = np.concatenate([piece.rows[:, 0] for piece in pieces])
        return Scores.of(cluster, mapped[:, 1:], mapped[:, 0], ones)


def pack_groups(piece: Piece, group: Integers) -> Piece:
    """The same cross-products for each group, in fewer rows where that pays."""
    order, size = np.argsort(group, kind="stable"), piece.rows.shape[1]
    edges = np.flatnonzero(np.diff(group[order], prepend=-1, append=-1))
    rows, keep = piece.rows.copy(), np.ones(len(piece), dtype=bool)
    for large in np.flatnonzero(np.diff(edges) >= max(WORTH_PACKING, 2 * size)):
        members = order[edges[large] : edges[large + 1]]
        rows[members[-size:]], keep[members[:-size]] = compress(rows[members]), False
    return replace(piece, rows=rows)[keep]
