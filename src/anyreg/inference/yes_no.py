"""Bounds on the rates of yes/no outcomes, which need no estimate of the noise.

The likelihood mixed over Jeffreys' prior, over the likelihood at the true rate, is a martingale.
So by Ville's inequality the bounds are exact, at every n, for independent rows with one rate.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, expit, log_expit, logit

from anyreg.arrays import Flags, Floats
from anyreg.inference.numerics import bisect

# Log odds beyond this are a rate of 0 or 1.
FARTHEST = 40.0
# Each end of a difference rests on two bounds, and a guardrail spends its level on one end.
COST = float(np.log(4))


@dataclass(frozen=True)
class Rates:
    """The share of yeses and the number of rows, (2, looks) each, the control's first."""

    shares: Floats
    rows: Floats

    def bounds(self, surprise: Floats | float) -> tuple[Floats, Floats]:
        """Each arm's least and greatest rate."""
        far = np.array([-FARTHEST, FARTHEST])[:, None, None]
        ends = bisect(
            lambda odds: self._log_martingale(odds) > surprise + COST, self._log_odds, far
        )
        lower, upper = expit(ends)
        return np.where(self.shares > 0, lower, 0.0), np.where(self.shares < 1, upper, 1.0)

    def log_evidence(self) -> Floats:
        """The largest surprise at which the two arms' bounds do not meet."""

        def nearer_to_the_arm(odds: Floats) -> Flags:
            control, arm = self._log_martingale(odds)
            nearer: Flags = control > arm
            return nearer

        meeting = bisect(nearer_to_the_arm, self._log_odds[0], self._log_odds[1])
        evidence: Floats = self._log_martingale(meeting).max(axis=0) - COST
        return evidence

    @property
    def _log_odds(self) -> Floats:
        return np.clip(logit(self.shares), -FARTHEST, FARTHEST)

    def _log_martingale(self, log_odds: Floats) -> Floats:
        yeses, noes = self.shares * self.rows, (1 - self.shares) * self.rows
        mixed = betaln(yeses + 0.5, noes + 0.5) - np.log(np.pi)
        logs: Floats = mixed - yeses * log_expit(log_odds) - noes * log_expit(-log_odds)
        return logs
