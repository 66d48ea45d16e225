"""Where a set of contrasts stands after some epochs, and the slab's weights for the next."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.inference.numerics import or_one
from anyreg.inference.serial import Series, refuted_ratio, serial_factor
from anyreg.regression.epochs.carriers import Carriers, mean_fourth
from anyreg.regression.epochs.epoch import Epoch
from anyreg.regression.epochs.neighbours import Neighbours
from anyreg.regression.epochs.variances import KINDS, Betting

# How hard the weights steer Σ wx back to the contrast.
FEEDBACK = 3.6


@dataclass(frozen=True)
class Scan:
    """The state after some epochs, in the frame at the last one's end, for q contrasts.

    Each row has the weight w = aᵀz, with `a` fixed at its epoch's start. `weighted_rows` (k+1, q)
    is Σ w[z, e], `weight_squares` (KINDS, q) is Σ w² and `moments` (KINDS, k, k) is Σ zzᵀ, each
    times the row's 1, r², λ and λm. `target` (k, q) is the whitened contrasts, zero where not
    estimable. `fresh` (k_before, k) is the transport that led here. The residuals' squares add up
    to `residual_sum`, and their variance rests on `spread` rows. `charges` (bets, q) is what the
    bets of `betting` have paid. `last` is the last of the epochs. `next_weights` are `weights()`,
    if a replay has had them already.
    """

    contrasts: Floats
    n: int
    target: Floats
    estimate: Floats
    estimable: Flags
    waited: Integers
    weighted_rows: Floats
    weight_squares: Floats
    moments: Floats
    fresh: Floats
    neighbours: Neighbours
    residual_sum: float
    spread: float
    best_spread: float
    noisy_since: float
    betting: Betting | None
    charges: Floats
    last: Epoch | None = None
    next_weights: Floats | None = None

    @classmethod
    def start(cls, contrasts: Floats, betting: Betting | None) -> "Scan":
        q = len(contrasts)
        return cls(
            contrasts=contrasts,
            n=0,
            target=np.zeros((0, q)),
            estimate=np.zeros(q),
            estimable=np.zeros(q, dtype=bool),
            waited=np.zeros(q, dtype=np.int64),
            weighted_rows=np.zeros((1, q)),
            weight_squares=np.zeros((KINDS, q)),
            moments=np.zeros((KINDS, 0, 0)),
            fresh=np.zeros((0, 0)),
            neighbours=Neighbours(np.zeros((2, 0, 1))),
            residual_sum=0.0,
            spread=0.0,
            best_spread=0.0,
            noisy_since=np.inf,
            betting=betting,
            charges=np.zeros((len(betting.bets.sizes) if betting else 0, q)),
        )

    def weights(self) -> Floats:
        """The next epoch's `a`, (k, q). Any predictable choice is valid; this one gives w² ≈ 1."""
        if self.next_weights is not None:
            return self.next_weights
        n, rank = np.array([self.n]), np.array([len(self.target)])
        aim, steering = aim_and_steering(n, rank, self.target[None], self.fresh[None], self.waited)
        weights: Floats = (
            aim[0] - steering[0] @ split_along(self.weighted_rows[:-1], self.target)[1]
        )
        return weights

    @cached_property
    def _seat(self) -> tuple["Panel", int]:
        return Panel([self]), 0

    @property
    def carriers(self) -> Carriers:
        if not self.n:
            return Carriers.unknown(len(self.contrasts))
        panel, at = self._seat
        return Carriers(*(part[at] for part in panel.carriers))

    @property
    def serial_factor(self) -> Floats:
        """The factor (q,) on variances for errors that follow their neighbours."""
        panel, at = self._seat if self.spread else (None, 0)
        return panel.serial_factor[at] if panel else np.ones(len(self.contrasts))

    @property
    def refuted_ratio(self) -> Floats:
        """Long-run over row-by-row variance (q,), where the rows refute their independence."""
        panel, at = self._seat if self.spread else (None, 0)
        return panel.refuted_ratio[at] if panel else np.ones(len(self.contrasts))


def judge_together(scans: Iterable[Scan]) -> None:
    """Have scans of the same contrasts work out their guards in few calls, when first asked."""

    def kind(scan: Scan) -> Any:
        return len(scan.target), Series.kind(scan.neighbours.blocks.shape[1], scan.neighbours.size)

    for _, group in groupby(sorted(scans, key=kind), kind):
        panel = Panel(alike := list(group))
        for at, scan in enumerate(alike):
            vars(scan)["_seat"] = panel, at


class Panel:
    """Scans of one rank and one kind of series, along a first axis."""

    def __init__(self, scans: list[Scan]) -> None:
        lasts = [scan.last for scan in scans if scan.last]
        self._target = np.array([scan.target for scan in scans])
        self._products = np.array([scan.moments for scan in scans]) @ self._target[:, None]
        rank, counts = self._target.shape[1], [scan.neighbours.blocks.shape[1] for scan in scans]
        self._anchors = np.array([last.prior.root @ last.frame.basis[:, :rank] for last in lasts])
        self._anchors *= np.sqrt(np.arange(1, rank + 1))[:, None]
        self._blocks = np.zeros((len(scans), 2, max(counts), rank + 1))
        for blocks, count, scan in zip(self._blocks, counts, scans, strict=True):
            blocks[:, :count] = scan.neighbours.blocks
        numbers = [
            (scan.n, scan.neighbours.size, scan.spread, scan.residual_sum, last.tallies[3])
            for scan, last in zip(scans, lasts, strict=True)
        ]
        self._numbers = np.array(numbers).T

    @cached_property
    def carriers(self) -> Carriers:
        n, size, _, _, predicted = self._numbers[..., None]
        neighbours = Neighbours(self._blocks, size)
        return Carriers.of(n, predicted, self._target, self._products, neighbours, self._anchors)

    @cached_property
    def serial_factor(self) -> Floats:
        q = self._target.shape[2]
        n, size, spread, residual_sum, _ = self._numbers.repeat(q, axis=1)
        residuals = Series(self._blocks[:, 1, :, -1].T.repeat(q, axis=1), size, residual_sum)
        found = serial_factor(*self._series(n, size), residuals, n, spread)
        return found.reshape(len(self._target), q)

    @cached_property
    def refuted_ratio(self) -> Floats:
        q = self._target.shape[2]
        n, size, spread, _, _ = self._numbers.repeat(q, axis=1)
        return refuted_ratio(*self._series(n, size), n, spread).reshape(len(self._target), q)

    def _series(self, n: Floats, size: Floats) -> tuple[Series, Series, Floats]:
        """The scores and weights of least squares, and the rows that each contrast rests on."""
        target, count = self._target, self._blocks.shape[2]
        direct = np.einsum("ekq,eckq->ceq", target, self._products).reshape(KINDS, len(n))
        sums = self._blocks[..., :-1] @ target[:, None]
        scores, weights = sums.transpose(1, 2, 0, 3).reshape(2, count, len(n))
        rows = n / (1 + mean_fourth(target.shape[1], 0.0, direct[3] / or_one(direct[0])))
        return Series(scores, size, direct[1]), Series(weights, size, direct[0]), rows


def aim_and_steering(
    n: Integers, ranks: Integers, target: Floats, fresh: Floats, waited: Integers
) -> tuple[Floats, Floats]:
    """For several scans, the parts of a = aim − steering · G⊥, (scans, k, q) and (scans, k, k)."""
    share = np.where(n < ranks + 2, 0.0, (1 - ranks / np.maximum(n, 1)) ** 2)[:, None, None]
    length = or_one(np.einsum("ekq,ekq->eq", target, target))
    rows = np.maximum(n[:, None] - waited, 0)
    # Steering overshoots in a direction that is filling quickly, so it is damped by the
    # square of the share that the direction already had an epoch ago.
    damping = fresh.mT @ fresh
    return target * (share * np.sqrt(rows / length)[:, None]), FEEDBACK * share * damping @ damping


def split_along(vectors: Floats, target: Floats) -> tuple[Floats, Floats]:
    """Each column of `vectors` (..., k, q) as a multiple of `target`'s, and what is left."""
    length = or_one(np.einsum("...kq,...kq->...q", target, target))
    along = np.einsum("...kq,...kq->...q", vectors, target) / length
    return along, vectors - along[..., None, :] * target
