"""Add rows that lie in several places to one ledger, without bringing them together.

The rows are cut into pieces at partitions, epoch ends and looks. A first pass takes each piece's
root, which gives every epoch's frozen fit. A second sums each piece under its epoch's fit. Neither
may meet a new column or direction: such a partition is added in the ordinary way.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from anyreg.arrays import Floats
from anyreg.regression.epochs.epoch import OpenEpoch
from anyreg.regression.epochs.least_squares import LeastSquares, compress
from anyreg.regression.epochs.ledger import Ledger
from anyreg.regression.epochs.shift import Shift
from anyreg.regression.estimator import DesignRows

ROWS_AT_ONCE = 4096


def _pieces(blocks: Iterable[DesignRows], edges: Sequence[int]) -> Iterator[tuple[int, DesignRows]]:
    """The rows after row `edges[0]`, each with the number of its piece."""
    n = edges[0]
    for rows in blocks:
        done = 0
        while done < len(rows.y):
            piece = bisect_right(edges, n) - 1
            size = min(edges[piece + 1] - n, len(rows.y) - done, ROWS_AT_ONCE)
            yield piece, rows[done : done + size]
            done, n = done + size, n + size


def roots(blocks: Iterable[DesignRows], edges: Sequence[int], shift: Shift) -> list[Floats]:
    """A root of each piece's shifted rows."""
    found = [np.zeros((0, len(shift.offset)))] * (len(edges) - 1)
    for piece, rows in _pieces(blocks, edges):
        shifted = (np.column_stack([rows.X, rows.y]) - shift.offset) * np.sqrt(rows.mass[:, None])
        found[piece] = compress(found[piece], shifted)
    return found


def empty_epochs(
    ledger: Ledger, ends: Sequence[int], piece_roots: Sequence[Floats]
) -> list[OpenEpoch]:
    """For the pieces that end at these rows, the epoch that each lies in, with no rows in it."""
    epoch, epoch_ends = ledger.open.emptied(), set(ledger.coming_ends(ends[-1]))
    root, found = ledger.open.close(ledger.n)[1].root, []
    for end, piece_root in zip(ends, piece_roots, strict=True):
        found.append(epoch)
        root = compress(root, piece_root)
        if end in epoch_ends:
            fit = LeastSquares.of(root, epoch.span.pivots, epoch.frozen.frame.shift)
            epoch = OpenEpoch.after(end, fit, epoch.prior, epoch.tallies, bounded=epoch.bounded)
    return found


def sums(
    blocks: Iterable[DesignRows], edges: Sequence[int], epochs: Sequence[OpenEpoch]
) -> list[OpenEpoch] | None:
    """Each piece added to its empty epoch, or None if a row raises the rank."""
    ledgers = [Ledger.within(epoch.copy(), n) for epoch, n in zip(epochs, edges, strict=False)]
    for piece, rows in _pieces(blocks, edges):
        ledgers[piece].add(rows.X, rows.y, rows.weights)
        if ledgers[piece].open.span is not epochs[piece].span:
            return None
    return [ledger.open for ledger in ledgers]
