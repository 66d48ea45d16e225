"""Closed epochs side by side, so that one call works on all of them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, overload

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.regression.epochs.epoch import AnchorPrior, Epoch
from anyreg.regression.epochs.least_squares import Frames

# Bounds the numbers in any one array of epochs that are side by side.
MOST_CELLS = 2**19


def places(rank: int, padded: int) -> Any:
    """Where [z, e] of this rank lies among those of the rank `padded`."""
    return slice(None) if rank == padded else np.array([*range(rank), padded])


def _extreme_places(rank: int, padded: int) -> Any:
    return np.array([*range(rank), *range(padded, padded + rank), 2 * padded])


@dataclass(frozen=True)
class EpochArrays:
    """The fields of consecutive `Epoch`s along a first axis, with z padded by zeros to the last's.

    `ranks` are those at the epochs' ends, and `novel` has cross-products in place of roots.
    """

    starts: Integers
    ends: Integers
    ranks: Integers
    sums: Floats
    blocks: list[Floats]
    transport: Floats
    novel: Floats
    tallies: Floats
    residual_sums: Floats
    noisy: Flags
    extremes: Floats | None

    def __len__(self) -> int:
        return len(self.ends)

    def record(self, at: int) -> Epoch:
        raise NotImplementedError

    def locate(self, contrasts: Floats) -> tuple[Floats, Floats, Flags]:
        """As `Frames.locate`, at each epoch's end."""
        raise NotImplementedError


@dataclass(frozen=True)
class Gathered(EpochArrays):
    """Epochs that were closed one by one."""

    epochs: Sequence[Epoch]

    @classmethod
    def of(cls, epochs: Sequence[Epoch]) -> "Gathered":
        count, rank = len(epochs), epochs[-1].frame.rank
        sums, transport = (
            np.zeros((count, 3, rank + 1, rank + 1)),
            np.zeros((count, rank + 1, rank + 1)),
        )
        novel, extremes, blocks = np.zeros((count, rank, rank)), np.zeros((count, 2 * rank + 1)), []
        for at, epoch in enumerate(epochs):
            old, new = len(epoch.transport) - 1, epoch.frame.rank
            if old == rank:
                sums[at], transport[at], own = epoch.sums, epoch.transport, epoch.blocks
            else:
                before, after = (np.array([*range(each), rank]) for each in (old, new))
                sums[at][:, before[:, None], before] = epoch.sums
                transport[at][before[:, None], after] = epoch.transport
                own = np.zeros((*epoch.blocks.shape[:2], rank + 1))
                own[..., after] = epoch.blocks
            blocks.append(own)
            if len(epoch.novel):
                novel[at, :new, :new] = epoch.novel.T @ epoch.novel
            if epoch.extremes is not None:
                extremes[at, _extreme_places(old, rank)] = epoch.extremes
        starts, ends, ranks = np.array([(one.start, one.end, one.frame.rank) for one in epochs]).T
        return cls(
            starts, ends, ranks, sums, blocks, transport, novel,
            tallies=np.array([epoch.tallies for epoch in epochs]),
            residual_sums=np.array([epoch.residual_sum for epoch in epochs]),
            noisy=np.array([epoch.noisy for epoch in epochs]),
            extremes=None if epochs[0].extremes is None else extremes,
            epochs=epochs,
        )  # fmt: skip

    def record(self, at: int) -> Epoch:
        return self.epochs[at]

    def locate(self, contrasts: Floats) -> tuple[Floats, Floats, Flags]:
        shape = len(self), len(contrasts)
        targets = np.zeros((len(self), self.ranks[-1], len(contrasts)))
        estimates, estimable = np.empty(shape), np.empty(shape, dtype=bool)
        done, frames = 0, (epoch.frame for epoch in self.epochs)
        for (_, rank), alike in groupby(frames, lambda frame: (id(frame.shift), frame.rank)):
            found = Frames.joined(list(alike)).locate(contrasts)
            part = slice(done, done := done + len(found[0]))
            targets[part, :rank], estimates[part], estimable[part] = found
        return targets, estimates, estimable


@dataclass(frozen=True)
class Swept(EpochArrays):
    """Epochs that were closed together. Each becomes an `Epoch` only when somebody asks for it.

    `frames` and `diagonals`, those of the triangular roots, start with the one before the first.
    """

    frames: Frames
    diagonals: Floats
    pivots: Integers
    anchors: Floats
    novel_roots: dict[int, Floats]
    made: dict[int, Epoch]

    def record(self, at: int) -> Epoch:
        if at not in self.made:
            self.made.setdefault(at, self._record(at))
        return self.made[at]

    def _record(self, at: int) -> Epoch:
        (old, new), padded = self.frames.ranks[at : at + 2].tolist(), self.frames.rank
        before, after = places(old, padded), places(new, padded)
        return Epoch(
            start=int(self.starts[at]),
            end=int(self.ends[at]),
            sums=self.sums[at][:, before][..., before],
            blocks=self.blocks[at][..., after],
            transport=self.transport[at][before][:, after],
            novel=self.novel_roots.get(at, np.zeros((0, new))),
            frame=self.frames[at + 1],
            prior=AnchorPrior.of(self.anchors[:new], self.pivots[:new]),
            log_det_whitener=-float(np.log(self.diagonals[at + 1, :new]).sum()),
            tallies=self.tallies[at],
            residual_sum=float(self.residual_sums[at]),
            extremes=None
            if self.extremes is None
            else self.extremes[at, _extreme_places(old, padded)],
        )

    def locate(self, contrasts: Floats) -> tuple[Floats, Floats, Flags]:
        targets, estimates, estimable = self.frames.locate(contrasts)
        return targets[1:], estimates[1:], estimable[1:]


class ClosedEpochs(Sequence[Epoch]):
    def __init__(self, epochs: Iterable[Epoch] = ()) -> None:
        self._entries: list[tuple[Swept | None, Any]] = [(None, epoch) for epoch in epochs]

    def __len__(self) -> int:
        return len(self._entries)

    @overload
    def __getitem__(self, at: int) -> Epoch: ...
    @overload
    def __getitem__(self, at: slice) -> "ClosedEpochs": ...
    def __getitem__(self, at: int | slice) -> "Epoch | ClosedEpochs":
        if isinstance(at, slice):
            part = ClosedEpochs()
            part._entries = self._entries[at]
            return part
        swept, own = self._entries[at]
        epoch: Epoch = own if swept is None else swept.record(own)
        return epoch

    @property
    def ends(self) -> list[int]:
        return [own.end if swept is None else int(swept.ends[own]) for swept, own in self._entries]

    def append(self, epoch: Epoch) -> None:
        self._entries.append((None, epoch))

    def extend(self, swept: Swept) -> None:
        self._entries += [(swept, at) for at in range(len(swept))]

    def side_by_side(self, contrasts: int) -> Iterator[EpochArrays]:
        """In runs that are small enough to be read for so many contrasts at once."""
        done = 0
        for _, group in groupby(self._entries, lambda entry: id(entry[0])):
            entries = list(group)
            swept, start, done = entries[0][0], done, done + len(entries)
            size = (self[done - 1].frame.rank if swept is None else swept.frames.rank) + 1
            step = max(MOST_CELLS // (size * max(size, contrasts)), 1)
            if swept is not None and len(swept) == len(entries) <= step:
                yield swept
            else:
                for at in range(start, done, step):
                    yield Gathered.of(list(self[at : min(at + step, done)]))
