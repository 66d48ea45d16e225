"""An experiment's rows as numbers, and several tables' rows as one stream in time order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Flags, Integers, grown
from anyreg.experiment.summaries import ArmRows


@dataclass(frozen=True)
class NumberedRows:
    """`present` (outcomes, rows) says where each has a value, and `index` is each row's place in
    its table. An event has the arm -1. `levels` (columns, rows) numbers its segments."""

    rows: ArmRows
    present: Flags
    index: Integers
    units: Integers | None
    time: NDArray[Any] | None
    levels: Integers | None = None

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, which: Any) -> "NumberedRows":
        parts: list[Any] = [self.present, self.index, self.units, self.time, self.levels]
        parts = [None if part is None else part[..., which] for part in parts]
        return NumberedRows(self.rows[which], *parts)


def merged(streams: Sequence[Iterator[NumberedRows]]) -> Iterator[NumberedRows]:
    """Of streams that are each in time order. At one time, the first stream's rows come first."""
    heads: dict[int, Any] = dict.fromkeys(range(len(streams)))
    while True:
        for at in list(heads):
            if not heads[at]:
                heads[at] = next((batch for batch in streams[at] if len(batch)), None)
        heads = {at: head for at, head in heads.items() if head}
        if not heads:
            return
        (until, first), parts = min((head.time[-1], at) for at, head in heads.items()), []
        for at, head in heads.items():
            # The stream that has run out may go on at that very time.
            cut = np.searchsorted(head.time, until, "right" if at <= first else "left")
            parts.append(head[:cut])
            heads[at] = head[cut:]
        joined: Any = _joined(parts)
        yield joined[np.argsort(joined.time, kind="stable")] if len(parts) > 1 else joined


def _joined(parts: Sequence[NumberedRows]) -> NumberedRows:
    def each(arrays: Sequence[Any]) -> Any:
        if arrays[0] is None:
            return None
        shape = max(array.shape[:-1] for array in arrays)
        return np.concatenate([grown(one, (*shape, one.shape[-1])) for one in arrays], axis=-1)

    rows = zip(*(vars(part.rows).values() for part in parts), strict=True)
    rest = zip(*(list(vars(part).values())[1:] for part in parts), strict=True)
    return NumberedRows(ArmRows(*map(each, rows)), *map(each, rest))
