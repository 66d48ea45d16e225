"""Sums over blocks of neighbouring rows, which show whether their errors are related.

Blocks lie at fixed row numbers, so their sums add up across batches and partitions. An array of
them is (2, blocks, k + 1): Σ[r·z, 1] and Σ[z, e] over each block's ordinary rows. Once an epoch
has closed, the count has served and its place means nothing.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from anyreg.arrays import Floats, Integers
from anyreg.inference.schedule import GROWTH

# Blocks double in size to keep between this many and twice as many, which bounds time and memory.
LEAST_BLOCKS = 128
# The most blocks that one epoch touches.
EPOCH_BLOCKS = 2 * LEAST_BLOCKS // GROWTH + 2
# Scores move only this far towards the new fit, since all the way would shrink their sum. It keeps
# that sum's variance within a tenth of the truth, up to an epoch that quadruples a level's rows.
RECENTRING = 2 / 3


def block_size(start: Any) -> Any:
    """The rows in a block of the epoch that starts after `start` rows."""
    return 1 << np.int64(np.log2(np.maximum(start // LEAST_BLOCKS, 1)))


def block_starts(starts: Integers, ends: Integers) -> tuple[Integers, Integers]:
    """For epochs between these row counts: the rows before each block, and each epoch's count."""
    sizes = block_size(starts)
    firsts = starts // sizes
    counts = -(-ends // sizes) - firsts
    numbers = np.arange(counts.sum()) + (firsts + counts - counts.cumsum()).repeat(counts)
    return np.maximum(numbers * sizes.repeat(counts), starts.repeat(counts)), counts


def add_to_blocks(
    blocks: Floats, start: int, position: Integers, scores: Floats, rows: Floats
) -> None:
    """Add the columns r·z and [z, e] of the rows at these rising positions in their epoch."""
    if not len(position):
        return
    size, rank = block_size(start), len(scores)
    edges = np.searchsorted(position, size * np.arange(EPOCH_BLOCKS + 1) - start % size)
    counts = edges[1:] - edges[:-1]
    filled = counts.nonzero()[0]
    blocks[0, :, rank] += counts
    blocks[0, filled, :rank] += np.add.reduceat(scores, edges[filled], axis=1).T
    blocks[1, filled, : rank + 1] += np.add.reduceat(rows, edges[filled], axis=1).T


def closed_blocks(blocks: Floats, start: int, end: int, transport: Floats) -> Floats:
    """An epoch's blocks in the frame at its end."""
    size, rank = block_size(start), len(transport) - 1
    own = blocks[:, : -(-end // size) - start // size, : rank + 1]
    return recentred(own, transport[:rank, -1]) @ transport


def recentred(blocks: Floats, step: Floats) -> Floats:
    """With residuals moved by zᵀ`step`, (k,) or (blocks, k), to the fit at their epoch's end.

    Rows of one level share the error of its frozen fit, which would pass for correlation.
    """
    blocks = blocks.copy()
    scores, sums = blocks
    # A block's scores move as if each of its rows were its mean row.
    mean = sums[:, :-1] / np.maximum(scores[:, -1:], 1.0)
    moved = np.einsum("...k,...k", sums[:, :-1], step) / (1 + np.einsum("bk,bk->b", mean, mean))
    scores[:, :-1] += RECENTRING * moved[:, None] * mean
    scores[:, -1] = 0.0
    return blocks


@dataclass(frozen=True)
class Neighbours:
    """The blocks of `size` rows of a whole stream, in its last frame."""

    blocks: Floats
    size: Any = 1

    def then(self, later: Floats, before: Integers, size: int) -> "Neighbours":
        """With later blocks in the same frame, after so many rows, all joined to this size."""
        if not len(before):
            return self
        numbers = np.concatenate([self.size * np.arange(self.blocks.shape[1]), before]) // size
        edges = numbers.searchsorted(np.arange(numbers[-1] + 1))
        both = np.concatenate([self.blocks, later], axis=1)
        return Neighbours(_block_sums(both, edges), size)


def _block_sums(blocks: Floats, edges: Integers) -> Floats:
    """Most blocks stay as they are, and `reduceat` is slow to copy them."""
    same = int(np.count_nonzero(edges == np.arange(len(edges)))) - 1
    return np.concatenate([blocks[:, :same], np.add.reduceat(blocks, edges[same:], axis=1)], axis=1)
