"""The level of a question, and p-values from e-values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anyreg.arrays import Floats


@dataclass(frozen=True)
class Question:
    """At which level to answer, for how many intervals at once, and against which value.

    With `band`, the intervals hold for every contrast at once. With no `value`, nothing is tested.
    """

    alpha: float
    value: float | None = 0.0
    together: int = 1
    band: bool = False

    @cached_property
    def surprise(self) -> float:
        """log(1/level) of one interval."""
        return float(np.log(self.together / self.alpha))

    def evidence(self, log_e_value: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """The p-value and log e-value from one interval's own e-value and ends."""
        if self.value is None:
            return np.full(len(lower), np.nan), np.full(len(lower), np.nan)
        left_out = (self.value < lower) | (upper < self.value)
        shared = log_e_value - np.log(self.together)
        # The two are inverses; this settles the last digit when an end touches the value.
        below = np.minimum(p_value(shared), np.nextafter(self.alpha, 0))
        return np.where(left_out, below, np.maximum(p_value(shared), self.alpha)), shared


def p_value(log_e_value: Floats) -> Floats:
    """min(1, 1/e), kept above zero so that strong evidence never prints as impossible."""
    p: Floats = np.maximum(np.exp(-np.maximum(log_e_value, 0.0)), np.finfo(float).tiny)
    return p
