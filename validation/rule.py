"""When a count of misses passes, and how often that verdict is wrong."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import binom

PROMISED_RATE, BROKEN_RATE = 0.05, 0.08
FALSE_ALARM = 0.01
# Most scenarios miss in 1 or 2% of runs, which a fifth of the runs tells from the broken rate.
BATCH, EARLY_PASS = 50, 0.002


@dataclass(frozen=True)
class Rule:
    """Runs come in batches, up to `runs`. If `early`, a scenario may pass after any batch."""

    runs: int
    early: bool

    def batches(self):
        return [range(at, min(at + BATCH, self.runs)) for at in range(0, self.runs, BATCH)]

    def most_misses(self, done):
        """The most misses that pass after so many runs, or −1 if none does."""
        if done == self.runs:
            return int(binom.isf(FALSE_ALARM, done, PROMISED_RATE))
        return int(binom.ppf(EARLY_PASS, done, BROKEN_RATE)) - 1 if self.early else -1

    def chance_to_fail(self, rate):
        """Exact: carries forward the chance of each count of misses that has not passed yet."""
        unsettled = np.ones(1)
        for batch in self.batches():
            size = len(batch)
            unsettled = np.convolve(unsettled, binom.pmf(np.arange(size + 1), size, rate))
            unsettled[: self.most_misses(batch.stop) + 1] = 0
        return unsettled.sum()

    def __str__(self):
        return (
            f"A scenario may miss in {self.most_misses(self.runs)} of {self.runs:,} runs"
            f"{', and passes sooner if it misses far less' * self.early}. A true rate of "
            f"{PROMISED_RATE:.0%} fails with chance {self.chance_to_fail(PROMISED_RATE):.1%}, and "
            f"one of {BROKEN_RATE:.0%} passes with {1 - self.chance_to_fail(BROKEN_RATE):.1%}."
        )
