"""Replay closed epochs for a set of contrasts, many at a time."""

from typing import Any

import numpy as np

from anyreg.arrays import Floats, grown
from anyreg.inference.guard import spread_of
from anyreg.inference.numerics import or_one
from anyreg.regression.epochs.charges import epoch_charges
from anyreg.regression.epochs.neighbours import Neighbours, block_size, block_starts
from anyreg.regression.epochs.records import EpochArrays, places
from anyreg.regression.epochs.scan import Scan, aim_and_steering, split_along


class Replay:
    """The `epochs` that follow a scan. Arrays have them on a first axis, padded as theirs are."""

    def __init__(self, scan: Scan, epochs: EpochArrays) -> None:
        self.epochs, self.scan, self.done = epochs, scan, 0
        self._rank = rank = int(epochs.ranks[-1])
        self._target, self._estimate, self._estimable = epochs.locate(scan.contrasts)
        waited = np.where(self._estimable, scan.waited, epochs.ends[:, None])
        self._waited = np.maximum.accumulate(waited)
        # Each epoch is weighted by what was known at the end of the one before.
        target = _after(grown(scan.target, self._target.shape[1:]), self._target)
        aim, steering = aim_and_steering(
            epochs.starts,
            _after(np.array(len(scan.target)), epochs.ranks),
            target,
            _after(grown(scan.fresh, (rank, rank)), epochs.transport[:, :rank, :rank]),
            _after(scan.waited, self._waited),
        )
        self._weighted_rows = self._steer(target, aim, steering)
        self._weights = a = aim - steering @ split_along(self._weighted_rows[:-1, :rank], target)[1]
        added = np.einsum("eckq,ekq->ecq", epochs.sums[..., :rank, :rank] @ a[:, None], a)
        added = np.concatenate([added, added[:, 2:] * epochs.starts[:, None, None]], axis=1)
        self._weight_squares = scan.weight_squares + added.cumsum(axis=0)
        self._charges = np.zeros((0, *waited.shape))
        if scan.betting and epochs.extremes is not None:
            paid = epoch_charges(scan.betting, epochs.extremes, a, added)
            self._charges = scan.charges[:, None] + paid.cumsum(axis=1)
        self._blocks = block_starts(epochs.starts, epochs.ends)
        self._spread = spread_of(epochs.tallies[:, 0], epochs.tallies[:, 2])

    def _steer(self, target: Floats, aim: Floats, steering: Floats) -> Floats:
        """Σ w[z, e] before and after each epoch. Only this must go one epoch at a time."""
        epochs, rank = self.epochs, self._rank
        found = np.zeros((len(epochs) + 1, rank + 1, target.shape[2]))
        found[0, places(len(self.scan.target), rank)] = self.scan.weighted_rows
        # G ↦ Tᵀ(G + Σuzᵀ a), with a = aim − steering · (G − along · target).
        gain, kept = epochs.transport.mT @ epochs.sums[:, 0, :, :rank], epochs.transport.mT.copy()
        pull = gain @ steering
        kept[..., :rank] -= pull
        found[1:], unit = gain @ aim, np.zeros_like(found[1:])
        unit[:, :rank] = target / or_one(np.einsum("ekq,ekq->eq", target, target))[:, None]
        before = found[0]
        for after, matrix, toward, direction in zip(
            found[1:], kept, pull @ target, unit.mT, strict=True
        ):
            after += matrix.dot(before)
            after += toward * np.vecdot(direction, before.T)
            before = after
        return found

    def to(self, count: int) -> Scan:
        """The scan after so many of the epochs, which must be no fewer than last time."""
        if count == self.done:
            return self.scan
        epochs, scan, part, at = self.epochs, self.scan, slice(self.done, count), count - 1
        rank = int(epochs.ranks[at])
        own = places(rank, self._rank)
        moments, neighbours = self._carried(count)
        noisy_ends = epochs.ends[part][epochs.noisy[part]]
        self.done, self.scan = (
            count,
            Scan(
                contrasts=scan.contrasts,
                n=int(epochs.ends[at]),
                target=self._target[at, :rank],
                estimate=self._estimate[at],
                estimable=self._estimable[at],
                waited=self._waited[at],
                weighted_rows=self._weighted_rows[count, own],
                weight_squares=self._weight_squares[at],
                moments=moments,
                fresh=epochs.transport[at, :rank, :rank],
                neighbours=neighbours,
                residual_sum=float(epochs.residual_sums[at]),
                spread=float(self._spread[at]),
                best_spread=max(scan.best_spread, float(self._spread[part].max())),
                noisy_since=min([scan.noisy_since, *noisy_ends[:1].tolist()]),
                betting=scan.betting,
                charges=self._charges[:, at],
                last=epochs.record(at),
                next_weights=self._weights[count, :rank] if count < len(epochs) else None,
            ),
        )
        return self.scan

    def _carried(self, count: int) -> tuple[Floats, Neighbours]:
        """The moments and the blocks so far, in the frame at the end of so many epochs."""
        epochs, scan, first, padded = self.epochs, self.scan, self.done, self._rank
        rank, old, part = int(epochs.ranks[count - 1]), len(scan.target), slice(first, count)
        onward, blocks = [np.eye(padded + 1)[:, places(rank, padded)]], []
        for transport, own in zip(
            epochs.transport[part][::-1], epochs.blocks[part][::-1], strict=True
        ):
            blocks.append(own @ onward[-1])
            onward.append(transport.dot(onward[-1]))
        carry = np.array(onward[::-1])[:, None, :padded, :rank]
        sums = carry[:-1].mT @ epochs.sums[part, 1:, :padded, :padded] @ carry[:-1]
        sums[:, 1:] += carry[1:].mT @ epochs.novel[part, None] @ carry[1:]
        moments = carry[0, :, :old].mT @ scan.moments @ carry[0, :, :old]
        moments[0] = np.eye(rank)
        moments[1:3] += sums.sum(axis=0)
        moments[3] += (sums[:, 1].T @ epochs.starts[part]).T
        moved = scan.neighbours.blocks @ onward[-1][places(old, padded)]
        neighbours = Neighbours(moved, scan.neighbours.size)
        later = np.concatenate(blocks[::-1], axis=1)
        before, counts = self._blocks
        skipped = counts[:first].sum()
        size = block_size(int(epochs.starts[count - 1]))
        return moments, neighbours.then(
            later, before[skipped : skipped + later.shape[1]], int(size)
        )


def _after(first: Any, later: Any) -> Any:
    """`later` moved on by one place along its first axis, with `first` in front."""
    return np.concatenate([first[None], later[:-1]])
