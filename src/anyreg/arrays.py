"""The array types, and the limits on their sizes, that every layer shares."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
Values = TypeVar("Values", float, Floats)

MOST_COLUMNS = 2_000  # of a design, whose every epoch keeps several matrices of their square
LARGEST_COUNT = 10**18  # of rows, so that sums of two still fit in an int64
LARGEST = 1e60  # the fourth powers that variances need must not overflow
_FEW_KEYS = 1000


def grown(array: Any, shape: tuple[int, ...]) -> Any:
    """A copy of this shape, with zeros for the entries that are new."""
    larger = np.zeros(shape, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


def stable_order(keys: NDArray[Any]) -> Integers:
    """A stable argsort, from a far quicker plain sort of the keys with their places appended.

    No key may be NaN or NaT.
    """
    if len(keys) < _FEW_KEYS:
        return np.argsort(keys, kind="stable")
    keys, bits = keys.view(np.int64) if keys.dtype.kind == "M" else keys, len(keys).bit_length()
    if keys.dtype != np.int64 or (int(keys.max()) - int(keys.min())) >> (63 - bits):
        keys = np.unique(keys, return_inverse=True)[1]
    packed: Integers = (keys - keys.min()) << bits | np.arange(len(keys))
    packed.sort()
    packed &= (1 << bits) - 1
    return packed
