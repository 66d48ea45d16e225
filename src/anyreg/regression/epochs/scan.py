"""Replay the epochs for a set of contrasts: the slab's weights, and the sums that they lead to."""

from dataclasses import dataclass

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.inference.guards import spread_of
from anyreg.inference.numerics import or_one
from anyreg.regression.epochs.epoch import Epoch
from anyreg.regression.epochs.variances import KINDS

# How hard the weights steer Σ wx back to the contrast.
FEEDBACK = 3.6


@dataclass(frozen=True)
class Scan:
    """The state after some epochs, in the frame at the last one's end, for q contrasts.

    Each row has the weight w = aᵀz, with `a` fixed at its epoch's start. `weighted_rows` (k+1, q)
    is Σ w[z, e], `weight_squares` (KINDS, q) is Σ w² and `moments` (KINDS, k, k) is Σ zzᵀ, each
    times the row's 1, r², λ and λm. `target` (k, q) is the whitened contrasts, zero where not
    estimable. `fresh` (k_before, k) is the transport that led here.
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
    best_spread: float
    noisy_since: float

    @classmethod
    def start(cls, contrasts: Floats) -> "Scan":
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
            best_spread=0.0,
            noisy_since=np.inf,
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
        return Scan(
            contrasts=self.contrasts,
            n=epoch.end,
            target=target,
            estimate=estimate,
            estimable=estimable,
            waited=np.where(estimable, self.waited, epoch.end),
            weighted_rows=epoch.transport.T @ (self.weighted_rows + products[0]),
            weight_squares=self.weight_squares
            + by_kind * np.einsum("ckq,kq->cq", products[:, :rank], a),
            moments=moments,
            fresh=carry,
            best_spread=max(self.best_spread, float(spread_of(epoch.tallies[0], epoch.tallies[2]))),
            noisy_since=min(self.noisy_since, epoch.end if epoch.noisy else np.inf),
        )


def split_along(vectors: Floats, target: Floats) -> tuple[Floats, Floats]:
    """Each column of `vectors` (..., k, q) as a multiple of `target`'s, and what is left."""
    length = or_one(np.einsum("kq,kq->q", target, target))
    along = np.einsum("...kq,kq->...q", vectors, target) / length
    return along, vectors - along[..., None, :] * target
