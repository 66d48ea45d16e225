"""Replay the epochs for a set of contrasts: the slab's weights, and the sums that they lead to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.inference.guard import spread_of
from anyreg.inference.numerics import or_one
from anyreg.inference.serial import Series, refuted_ratio, serial_factor
from anyreg.regression.epochs.carriers import Carriers, mean_fourth
from anyreg.regression.epochs.charges import epoch_charges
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
    bets of `betting` have paid. `last` is the last of the epochs.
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
        rank = len(self.target)
        if self.n < rank + 2:
            return np.zeros_like(self.target)
        length = or_one(np.einsum("kq,kq->q", self.target, self.target))
        off_target = split_along(self.weighted_rows[:-1], self.target)[1]
        # Steering overshoots in a direction that is filling quickly, so it is damped by the
        # square of the share that the direction already had an epoch ago.
        for _ in range(2):
            off_target = self.fresh.T @ (self.fresh @ off_target)
        rows = np.maximum(self.n - self.waited, 0)
        aim = self.target * np.sqrt(rows / length)
        weights: Floats = (1 - rank / self.n) ** 2 * (aim - FEEDBACK * off_target)
        return weights

    @cached_property
    def carriers(self) -> Carriers:
        if self.last is None:
            return Carriers.unknown(len(self.contrasts))
        rank, predicted = len(self.target), self.last.tallies[3]
        anchors = self.last.prior.root @ self.last.frame.basis[:, :rank]
        anchors *= np.sqrt(np.arange(1, rank + 1))[:, None]
        return Carriers.of(self.n, predicted, self.target, self._products, self.neighbours, anchors)

    @cached_property
    def _products(self) -> Floats:
        return self.moments @ self.target

    @cached_property
    def serial_factor(self) -> Floats:
        """The factor (q,) on variances for errors that follow their neighbours."""
        if not self.spread:
            return np.ones(len(self.contrasts))
        sums, size = self.neighbours.blocks[1, :, -1:], self.neighbours.size
        residuals = Series(sums, size, np.array([self.residual_sum]))
        return serial_factor(*self._series(), residuals, self.n, self.spread)

    @cached_property
    def refuted_ratio(self) -> Floats:
        """Long-run over row-by-row variance (q,), where the rows refute their independence."""
        if not self.spread:
            return np.ones(len(self.contrasts))
        return refuted_ratio(*self._series(), self.n, self.spread)

    def _series(self) -> tuple[Series, Series, Floats]:
        """The scores and weights of least squares, and the rows that each contrast rests on."""
        direct = np.einsum("kq,ckq->cq", self.target, self._products)
        (scores, weights), size = (
            self.neighbours.blocks[..., :-1] @ self.target,
            self.neighbours.size,
        )
        rows = self.n / (1 + mean_fourth(len(self.target), 0.0, direct[3] / or_one(direct[0])))
        return Series(scores, size, direct[1]), Series(weights, size, direct[0]), rows

    def after(self, epoch: Epoch) -> "Scan":
        """The state at the end of `epoch`, which starts where this one stands."""
        rank, a = len(self.target), self.weights()
        carry = epoch.transport[:rank, :-1]
        by_kind = np.array([1.0, 1.0, 1.0, epoch.start])[:, None]
        sums = epoch.sums[[0, 1, 2, 2], :, :rank]
        products = sums @ a
        moments = carry.T @ (self.moments + by_kind[..., None] * sums[:, :rank]) @ carry
        if len(epoch.novel):
            novel = epoch.novel.T @ epoch.novel
            moments[2:] += by_kind[2:, None] * novel
        moments[0] = np.eye(epoch.frame.rank)
        target, estimate, estimable = epoch.frame.locate(self.contrasts)
        spread = float(spread_of(epoch.tallies[0], epoch.tallies[2]))
        added, charges = by_kind * np.einsum("ckq,kq->cq", products[:, :rank], a), self.charges
        if self.betting and epoch.extremes is not None:
            charges = (
                charges + epoch_charges(self.betting, epoch.extremes[None], a, added[None])[:, 0]
            )
        return Scan(
            contrasts=self.contrasts,
            n=epoch.end,
            target=target,
            estimate=estimate,
            estimable=estimable,
            waited=np.where(estimable, self.waited, epoch.end),
            weighted_rows=epoch.transport.T @ (self.weighted_rows + products[0]),
            weight_squares=self.weight_squares + added,
            moments=moments,
            fresh=carry,
            neighbours=self.neighbours.then(epoch.blocks, epoch.start, epoch.transport),
            residual_sum=epoch.residual_sum,
            spread=spread,
            best_spread=max(self.best_spread, spread),
            noisy_since=min(self.noisy_since, epoch.end if epoch.noisy else np.inf),
            betting=self.betting,
            charges=charges,
            last=epoch,
        )


def split_along(vectors: Floats, target: Floats) -> tuple[Floats, Floats]:
    """Each column of `vectors` (..., k, q) as a multiple of `target`'s, and what is left."""
    length = or_one(np.einsum("kq,kq->q", target, target))
    along = np.einsum("...kq,kq->...q", vectors, target) / length
    return along, vectors - along[..., None, :] * target
