"""Sums over blocks of neighbouring rows, which show whether their errors are related.

Blocks lie at fixed row numbers, so their sums add up across batches and partitions. An array of
them is (2, blocks, k + 1): Σ[r·z, 1] and Σ[z, e] over each block's ordinary rows. Once an epoch
has closed, the count has served and its place means nothing.
"""

from dataclasses import dataclass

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


def block_size(start: int) -> int:
    """The rows in a block of the epoch that starts after `start` rows."""
    size = 1
    while 2 * size * LEAST_BLOCKS <= start:
        size *= 2
    return size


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
    """An epoch's blocks in the frame at its end, with residuals moved to the fit at its end.

    Rows of one level share the error of its frozen fit, which would pass for correlation.
    """
    size, rank = block_size(start), len(transport) - 1
    scores, sums = blocks[:, : -(-end // size) - start // size, : rank + 1]
    # A block's scores move as if each of its rows were its mean row.
    mean = sums[:, :rank] / np.maximum(scores[:, rank:], 1.0)
    moved = sums[:, :rank] @ transport[:rank, -1] / (1 + np.einsum("bk,bk->b", mean, mean))
    moved_scores = scores[:, :rank] + RECENTRING * mean * moved[:, None]
    return np.array([moved_scores @ transport[:rank], sums @ transport])


@dataclass(frozen=True)
class Neighbours:
    """The blocks of `size` rows of a whole stream, in its last frame."""

    blocks: Floats
    size: int = 1

    def then(self, later: Floats, start: int, transport: Floats) -> "Neighbours":
        """With the blocks of the epoch after row `start`, into whose frame `transport` leads."""
        size, earlier = block_size(start), self.blocks
        if size > self.size:
            earlier = np.add.reduceat(earlier, np.arange(0, earlier.shape[1], 2), axis=1)
        first, count = start // size, earlier.shape[1]
        blocks = np.zeros((2, max(first + later.shape[1], count), later.shape[2]))
        blocks[:, :count] = earlier @ transport
        blocks[:, first : first + later.shape[1]] += later
        return Neighbours(blocks, size)
