"""Rows that must be kept, packed so that every look can still be rebuilt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anyreg.arrays import Floats, Integers
from anyreg.inference.schedule import GROWTH

# Packing fewer rows would cost more time than the memory is worth.
PACK_AT_ROWS = 2**13
# Rows that come one at a time are joined, so that a look does not visit each.
LOOSE_PIECES = 64


@dataclass(frozen=True)
class Piece:
    """Rows, their clusters, and their rising row numbers. Later pieces may have more columns."""

    rows: Floats
    cluster: Integers
    stamp: Integers

    @classmethod
    def join(cls, pieces: Sequence["Piece"]) -> "Piece":
        if len(pieces) == 1:
            return pieces[0]
        width = pieces[-1].rows.shape[1]
        rows = [
            np.pad(piece.rows, [(0, 0), (0, lacking)])
            if (lacking := width - piece.rows.shape[1])
            else piece.rows
            for piece in pieces
        ]
        cluster, stamp = zip(*((piece.cluster, piece.stamp) for piece in pieces), strict=True)
        return cls(np.concatenate(rows), np.concatenate(cluster), np.concatenate(stamp))

    def __len__(self) -> int:
        return len(self.stamp)

    def __getitem__(self, index: Any) -> "Piece":
        return Piece(self.rows[index], self.cluster[index], self.stamp[index])

    def through(self, n: int) -> int:
        """How many of the rows came by row `n`."""
        return int(np.searchsorted(self.stamp, n, "right"))


@dataclass(frozen=True)
class KeptRows:
    """An immutable store. `pack(piece, group)` may merge the rows of a group into its last ones.

    A group is one cluster's rows between two looks. The rows since the last look are packed again
    whenever they have doubled, so a row costs constant time on average.
    """

    pack: Callable[[Piece, Integers], Piece]
    settled: tuple[Piece, ...] = ()
    loose: tuple[Piece, ...] = ()
    loose_rows: int = 0
    pack_at: int = PACK_AT_ROWS

    def with_rows(self, piece: Piece, look_rows: Callable[[int], list[int]]) -> "KeptRows":
        """These rows and `piece`. `look_rows(n)` lists the looks after row n, up to the last
        row."""
        loose, count = (*self.loose, piece), self.loose_rows + len(piece)
        if count < self.pack_at:
            if len(loose) > LOOSE_PIECES:
                # The first piece may be long, and is spared until the next packing.
                loose = (loose[0], Piece.join(loose[1:]))
            return KeptRows(self.pack, self.settled, loose, count, self.pack_at)
        joined = Piece.join(loose)
        looks = look_rows(int(joined.stamp[0]) - 1)
        group = np.searchsorted(looks, joined.stamp) * (joined.cluster.max() + 1) + joined.cluster
        packed = self.pack(joined, group)
        end = packed.through(looks[-1]) if looks else 0
        # A long batch with nothing worth merging stays whole, and is read without a copy.
        if packed is joined and end >= len(packed) - len(packed) // GROWTH:
            end = len(packed)
        settled = (*self.settled, packed[:end]) if end else self.settled
        rest = packed[np.arange(end, len(packed))]
        return KeptRows(
            self.pack,
            settled,
            (rest,) if len(rest) else (),
            len(rest),
            max(PACK_AT_ROWS, 2 * len(rest)),
        )

    def through(self, n: int) -> list[Piece]:
        """What stands for the rows up to the look at row `n`."""
        pieces = (
            *self.settled,
            *self.loose[:1],
            *([Piece.join(self.loose[1:])] if self.loose[1:] else ()),
        )
        return [piece[: piece.through(n)] for piece in pieces if piece.stamp[0] <= n]

    def saved(self) -> dict[str, Any]:
        settled, loose = (
            [
                {"values": one.rows, "clusters": one.cluster, "row_numbers": one.stamp}
                for one in pieces
            ]
            for pieces in (self.settled, self.loose)
        )
        return {"settled": settled, "loose": loose, "pack_at": self.pack_at}

    def restored(self, saved: dict[str, Any]) -> "KeptRows":
        """These rows, to be packed as this store's are."""
        settled, loose = (
            tuple(Piece(one["values"], one["clusters"], one["row_numbers"]) for one in saved[name])
            for name in ("settled", "loose")
        )
        return KeptRows(self.pack, settled, loose, sum(map(len, loose)), saved["pack_at"])
