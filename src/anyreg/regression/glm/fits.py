"""The maximum-likelihood fits at one look after another, each built on those before."""

import numpy as np

from anyreg.regression.glm.expansion import MOST_REACH, Expansion
from anyreg.regression.glm.history import History, Samples
from anyreg.regression.glm.sample import Coefficients, Maximum, Sample

# An expansion costs about one fit for each ten columns, and its memory is their cube.
MOST_COLUMNS = 64
# It is made where looks add at most this share to the rows, and the last moved no predictor by
# more than this. Elsewhere it would serve too few looks.
CLOSE_LOOKS, SMALL_CHANGE = 0.05, MOST_REACH / 4


class Fits:
    """Asked for looks in their order. The fit at the last row is never an expansion's."""

    def __init__(self, history: History, start: Coefficients | None = None) -> None:
        self._history, self._start = history, start
        self._samples = Samples(history)
        self._expansion: Expansion | None = None
        self._last_look = 0

    def at(self, n: int) -> tuple[Sample, Maximum]:
        sample, maximum = self._samples.at(n), None
        expansion, follows = self._expansion, self._last_look < n < self._history.design.n
        if follows and expansion and expansion.about.coefficients.frame is sample.frame:
            maximum = expansion.maximum(sample)
        if maximum is None:
            maximum = self._history.maximum(sample, self._start)
            worth = follows and self._is_settling(sample, maximum)
            self._expansion = Expansion.around(maximum, sample) if worth else None
        self._start, self._last_look = maximum.coefficients, n
        return sample, maximum

    def _is_settling(self, sample: Sample, maximum: Maximum) -> bool:
        close = sample.n - self._last_look <= CLOSE_LOOKS * sample.n
        if not close or maximum.free.size or not 0 < len(sample.Z) <= MOST_COLUMNS:
            return False
        before = self._start.within(sample.frame) if self._start else None
        if before is None:
            return False
        return bool(np.abs((maximum.coefficients.theta - before) @ sample.Z).max() < SMALL_CHANGE)
