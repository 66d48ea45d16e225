"""The maximum-likelihood fits at one look after another, each built on those before."""

from anyreg.regression.glm.expansion import MOST_COLUMNS, Expansion
from anyreg.regression.glm.history import History, Samples
from anyreg.regression.glm.sample import Coefficients, Maximum, Sample

# Looks that add more than this share to the rows are so few that each can have its own fit.
CLOSE_LOOKS = 0.05


class Fits:
    """Asked for looks in their order. The fit at the last row is never an expansion's."""

    def __init__(self, history: History, start: Coefficients | None = None) -> None:
        self._history, self._start = history, start
        self._samples = Samples(history)
        self._expansion: Expansion | None = None
        self._last_look = 0

    def at(self, n: int) -> tuple[Sample, Maximum]:
        sample, maximum = self._samples.at(n), None
        close = 0 < n - self._last_look <= CLOSE_LOOKS * n and n < self._history.design.n
        if close and self._expansion:
            maximum = self._expansion.maximum(sample)
        if maximum is None:
            maximum = self._history.maximum(sample, self._start)
            self._expansion = self._expanded(sample, maximum) if close else None
        self._start, self._last_look = maximum.coefficients, n
        return sample, maximum

    def _expanded(self, sample: Sample, maximum: Maximum) -> Expansion | None:
        before = self._start.within(sample.frame) if self._start else None
        if before is None or not 0 < len(before) <= MOST_COLUMNS or not maximum.is_regular:
            return None
        expansion = Expansion(maximum, sample)
        return expansion if expansion.pays(before) else None
