"""Which levels of a column are segments of their own."""

from collections.abc import Sequence

import numpy as np

from anyreg.arrays import Integers
from anyreg.errors import DataError
from anyreg.reading.spelling import sort_labels

BLANK, POOLED = "(blank)", "(other)"
# More different values make a column an id, as do this many if most rows have their own.
MOST_LEVELS, MANY_LEVELS = 1000, 50
# A level is rare if it has both fewer members and a smaller share, or if so many others have more.
RARE_MEMBERS, RARE_SHARE, MOST_SEGMENTS = 100, 0.05, 100


def check_levels(column: str, levels: int, rows: float = np.inf) -> None:
    if levels > MOST_LEVELS or levels > max(MANY_LEVELS, rows / 2):
        raise DataError(
            f"{column!r} has {'over ' * (rows == np.inf)}{min(levels, MOST_LEVELS):,} values, too "
            "many for by. Is it an id, or a number? Put its values into a few groups first."
        )


def joined_blocks(levels: int) -> int:
    """How many blocks make one in a segment, whose standard error is √levels times as large.

    It is a power of two, so that blocks which were joined for fewer levels can be joined again.
    """
    return 1 << (levels.bit_length() - 1) // 2


def pooled_levels(names: Sequence[str], sizes: Integers) -> tuple[list[str], Integers]:
    """The segments' names in order, and each level's segment.

    >>> pooled_levels(["uk", "is", "de", "mt"], np.array([900, 20, 700, 5]))
    (['de', 'uk', '(other)'], array([1, 2, 0, 2]))
    """
    large = np.argsort(np.argsort(-sizes, kind="stable")) < MOST_SEGMENTS
    own = large & ((sizes >= RARE_MEMBERS) | (sizes >= RARE_SHARE * sizes.sum())) & (sizes > 0)
    rare = ~own & (sizes > 0)
    own |= rare & (np.count_nonzero(rare) == 1)
    shown = sort_labels([name for name, kept in zip(names, own, strict=True) if kept])
    shown.sort(key=BLANK.__eq__)
    places = {name: at for at, name in enumerate(shown)}
    shown += [POOLED] * int(np.count_nonzero(rare) > 1 or not shown)
    return shown, np.array([places.get(name, len(shown) - 1) for name in names], np.int64)
