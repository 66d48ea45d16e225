"""The estimator for absorbed effects. Clustered errors need the rows, so each look fits those."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from anyreg.arrays import Floats, Integers, grown
from anyreg.inference.evidence import Question
from anyreg.inference.schedule import next_scheduled_end
from anyreg.regression.clusters import WORTH_PACKING, pack_groups
from anyreg.regression.epochs.geometry import Geometry
from anyreg.regression.epochs.intervals import ConfidenceSequence
from anyreg.regression.epochs.ledger import WHEN_MARKED, Ledger
from anyreg.regression.epochs.linear import LinearEstimator
from anyreg.regression.epochs.variances import Classical
from anyreg.regression.estimator import DesignRows, Estimates
from anyreg.regression.kept_rows import KeptRows, Piece
from anyreg.regression.within import WithinFit, unknown_geometry

# Bounds the memory of the weights, which have an entry for each row and contrast.
WEIGHTS_AT_ONCE = 2**23


class AbsorbedEstimator(LinearEstimator):
    """Keeps each row as its levels' numbers, and then √weight·[1, y, x] less the stream's first.

    The design's first column is the intercept, which the effects absorb. The ledger stays empty.
    """

    def __init__(self, every: int | None, sequence: ConfidenceSequence) -> None:
        super().__init__(Ledger(0), Classical(), sequence)
        self.every, self.rows, self.factors = every, 0, 0
        self.marks: tuple[int, ...] = ()
        self.kept, self.origin = KeptRows(pack_groups), np.zeros(2)
        self._fits: dict[tuple[int, int], WithinFit] = {}  # only the latest

    @property
    def n(self) -> int:
        return self.rows

    @property
    def residual_sum(self) -> float:
        return 0.0

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._fits = {}
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fits": {}}

    def mark(self) -> None:
        self.marks += (self.rows,)

    def at_last_mark(self) -> Self:
        view = copy.copy(self)
        view.rows, view._fits = self.marks[-1], self._fits
        return view

    def saved(self) -> dict[str, Any]:
        return {
            "kind": "absorbed",
            "count": self.rows,
            "factors": self.factors,
            "marks": self.marks,
            "rows": self.kept.saved(),
            "first_row": self.origin,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.rows, self.marks = saved["count"], tuple(saved["marks"])
        self._begin(saved["factors"], saved["first_row"])
        self.kept = self.kept.restored(saved["rows"])
        for piece in self.kept.through(self.rows):
            levels = np.column_stack([piece.rows[:, : self.factors], piece.cluster])
            if not ((levels >= 0) & (levels < self.rows)).all():
                raise ValueError("its levels do not fit its rows")

    def _begin(self, factors: int, origin: Floats) -> None:
        self.factors, self.origin = factors, origin
        self.kept = KeptRows(partial(_pack, factors))

    def add(self, rows: DesignRows) -> None:
        levels = () if rows.effects is None else rows.effects.T
        if not self.rows:
            self._begin(len(levels), np.concatenate([[0.0], rows.y[:1], rows.X[0, 1:]]))
        kept = np.vstack([*levels, rows.X[:, 0], rows.y, *rows.X.T[1:]])
        values = kept[self.factors :]
        values[: len(self.origin)] -= self.origin[:, None]
        if rows.weights is not None:
            values *= np.sqrt(rows.weights)
        piece = Piece(kept.T, rows.clusters, self.rows + 1 + np.arange(len(rows.y)))
        self.rows += len(piece)
        self.kept = self.kept.with_rows(piece, self.look_rows)

    def look_rows(self, after: int) -> list[int]:
        if self.every == WHEN_MARKED:
            return [mark for mark in self.marks if mark > after]
        if self.every:
            return list(range(after + self.every - after % self.every, self.rows + 1, self.every))
        ends = [1]
        while ends[-1] <= self.rows:
            ends.append(next_scheduled_end(ends[-1]))
        return [end for end in ends[:-1] if end > after]

    def fit(self, width: int, n: int | None = None) -> WithinFit:
        """At the look at row `n`, or at the last row, for a design of `width` columns."""
        key = (n := n or self.rows, width)
        if key not in self._fits:
            self._fits.clear()
            piece = Piece.join(self.kept.through(n))
            factors = list(piece.rows.T[: self.factors].astype(np.int64, order="C"))
            values = piece.rows.T[self.factors :]
            columns, origin = (
                grown(values, (width + 1, len(piece))),
                grown(self.origin, (width + 1,)),
            )
            self._fits[key] = WithinFit(n, columns, origin, factors, piece.cluster)
        return self._fits[key]

    def _at(self, n: int, contrasts: Floats) -> Geometry:
        if not n or not len(contrasts):
            return unknown_geometry(len(contrasts), n=n)
        fit = self.fit(contrasts.shape[1], n)
        count = min(len(contrasts) * n // WEIGHTS_AT_ONCE + 1, len(contrasts))
        return Geometry.join(map(fit.geometry, np.array_split(contrasts[:, 1:], count)))

    def _now(self, contrasts: Floats) -> Iterator[Geometry]:
        yield self._at(self.rows, contrasts)

    def all_looks(self, contrasts: Floats) -> Geometry:
        looks = dict.fromkeys([*self.look_rows(after=0), self.rows])
        return Geometry.join(self._at(n, contrasts) for n in looks)

    def path(self, contrasts: Floats, question: Question) -> Estimates:
        return self.estimates(self.all_looks(contrasts), contrasts, question)

    def interval(self, contrast: Floats, question: Question) -> tuple[float, float]:
        found = self.current(contrast[None], question)
        return float(found.lower[0]), float(found.upper[0])

    def joint_log_evidence(self, contrasts: Floats) -> float:
        look = self._at(self.rows, contrasts)
        if not look.usable.any():
            return 0.0
        covariances = self._covariances(contrasts[look.usable])
        return self.sequence.joint_log_evidence(look.known, *covariances)

    def covariance(self, contrasts: Floats) -> Floats:
        return self._covariances(contrasts)[0]

    def _covariances(self, contrasts: Floats) -> tuple[Floats, Floats]:
        return self.fit(contrasts.shape[1]).scores(contrasts[:, 1:]).covariances()


def _pack(factors: int, piece: Piece, group: Integers) -> Piece:
    """Only rows that share all their levels can be merged."""
    if np.bincount(piece.cluster).max() < WORTH_PACKING:
        return piece
    for levels in piece.rows.T[:factors].astype(np.int64):
        group = np.unique(group * (levels.max() + 1) + levels, return_inverse=True)[1]
    packed = pack_groups(replace(piece, rows=piece.rows[:, factors:]), group)
    levels = piece.rows[np.searchsorted(piece.stamp, packed.stamp), :factors]
    return replace(packed, rows=np.column_stack([levels, packed.rows]))
