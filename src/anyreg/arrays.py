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


def grown(array: Any, shape: tuple[int, ...]) -> Any:
    """A copy of this shape, with zeros for the entries that are new."""
    larger = np.zeros(shape, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger
