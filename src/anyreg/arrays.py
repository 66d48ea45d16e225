"""The array types, and the limit on their values, that every layer shares."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
Values = TypeVar("Values", float, Floats)

LARGEST = 1e60  # the fourth powers that variances need must not overflow
