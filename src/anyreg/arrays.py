"""The array types, and the limit on their values, that every layer shares."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

LARGEST = 1e60  # the fourth powers that variances need must not overflow
