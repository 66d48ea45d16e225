"""Intervals for the difference and the ratio of two quantiles, with no estimate of a density.

In each group, the interval for the share of values below the quantile is turned into one for the
quantile. The two groups' distances to their ends add in squares (Zou and Donner, 2008). Asymptotic.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import rel_entr

from anyreg.arrays import Floats, Integers
from anyreg.inference.bounded_means import Ends
from anyreg.inference.numerics import or_one

# The numbers of standard errors at which ends are kept. Any other is rounded up to one of these.
REACHES = np.append(np.arange(0, 8, 0.02), 8 * 1.05 ** np.arange(42))


def shares_reached(share: float, rows: Floats) -> Floats:
    """(..., 2, reaches): the lowest and highest share of so many rows that each reach allows.

    These are by the binomial likelihood ratio, and infinite if a side's rows could all be missing.
    """
    roots, shares = _signed_roots(share)
    signed = np.array([-REACHES, REACHES]) / np.sqrt(or_one(rows))[..., None, None]
    return np.asarray(np.interp(signed, roots, shares, left=-np.inf, right=np.inf))


@cache
def _signed_roots(share: float) -> tuple[Floats, Floats]:
    steps = np.sin(np.linspace(0, np.pi / 2, 500)) ** 2
    shares = np.append(share * steps, share + (1 - share) * steps[1:])
    divergence = rel_entr(shares, share) + rel_entr(1 - shares, 1 - share)
    return np.sign(shares - share) * np.sqrt(2 * np.maximum(divergence, 0.0)), shares


@dataclass(frozen=True)
class QuantilePair:
    """`estimates` (looks, 2) has the control's first, and `ends` is (looks, 2, 2, reaches)."""

    estimates: Floats
    ends: Floats

    def __getitem__(self, looks: Integers) -> "QuantilePair":
        return QuantilePair(self.estimates[looks], self.ends[looks])

    def difference(self, reach: Floats) -> Ends:
        return _difference(self.estimates, self._at(reach))

    @np.errstate(divide="ignore", invalid="ignore")
    def lift(self, reach: Floats) -> Ends:
        """On logarithms where both are surely positive, and otherwise at the control's worst."""
        ends = self._at(reach)
        logs = _difference(np.log(self.estimates), np.log(ends))
        worst = np.array(self.difference(reach))[..., None] / np.abs(ends[:, 0])
        signed = ends[:, 0, 0] * ends[:, 0, 1] > 0
        lower, upper = (
            np.where((ends > 0).all(axis=(1, 2)), np.expm1(own), np.where(signed, plain, far))
            for own, plain, far in zip(
                logs, (np.fmin(*worst[0].T), np.fmax(*worst[1].T)), (-np.inf, np.inf), strict=True
            )
        )
        return lower, upper

    @property
    def farthest(self) -> Floats:
        """The largest reach whose interval leaves out 0, or 0."""
        lower, upper = _difference(self.estimates[..., None], self.ends)
        return np.asarray(np.where((lower > 0) | (upper < 0), REACHES, 0.0).max(axis=1))

    def _at(self, reach: Floats) -> Floats:
        at = np.searchsorted(REACHES, reach - 1e-9)
        ends = self.ends[np.arange(len(at)), ..., np.minimum(at, len(REACHES) - 1)]
        return np.where((at < len(REACHES))[:, None, None], ends, [-np.inf, np.inf])


def _difference(estimates: Floats, ends: Floats) -> Ends:
    gaps, effect = ends - estimates[:, :, None], estimates[:, 1] - estimates[:, 0]
    lower = effect - np.hypot(gaps[:, 1, 0], gaps[:, 0, 1])
    upper = effect + np.hypot(gaps[:, 1, 1], gaps[:, 0, 0])
    return np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)
