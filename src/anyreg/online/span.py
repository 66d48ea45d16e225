"""What a design of any rank identifies."""

import math

import numpy as np

from anyreg.arrays import Floats
from anyreg.online.rank import SPAN_TOLERANCE, exceeds_rounding


class Span:
    """The row space of A (k, d). A `axes`ᵀ, for `axes` (rank, d), has orthonormal columns.

    Those are the first `rank` columns of the orthogonal `left` (k, k).
    """

    def __init__(self, A: Floats) -> None:
        # Scaled columns make the rank free of the covariates' units.
        sizes = np.abs(A).max(axis=0, initial=0)
        self._unseen, self._scale = sizes == 0, np.where(sizes > 0, sizes, 1.0)
        self.left, values, right = np.linalg.svd(A / self._scale)
        self.rank = int(exceeds_rounding(values).sum())
        self._null = right[self.rank :]
        self.axes: Floats = right[: self.rank] / values[: self.rank, None] / self._scale

    def identifies(self, c: Floats) -> bool:
        """Whether Aθ determines cᵀθ, for c (d,)."""
        scaled = c / self._scale
        outside = math.hypot(*self._null @ scaled) > SPAN_TOLERANCE * math.hypot(*scaled)
        return not (outside or c[self._unseen].any())
