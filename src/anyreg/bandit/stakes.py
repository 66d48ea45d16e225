"""Exact lower bounds on means of weighted rewards, from bets on their histograms.

For x ≥ 0 with a mean of at most μ, and any b ≥ 0, Π(1 + bx)/(1 + bμ) is a supermartingale. Unlike
a bound from Σx and Σx² alone, it loses nothing to a huge x.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from anyreg.arrays import Floats, Integers
from anyreg.inference.numerics import crossing, log_sum, or_one
from anyreg.online.bernstein import least_log_winnings

# A bet is the odds λ/(1 − λ) of the share λ of the wealth that is staked. The best λ is about
# 3·mean/(sd·√n), so the prior centres on n·sd²/mean² of about 1,000, and serves up to 1e10.
_POWERS = np.arange(-15.0, 5.0)
ODDS = 2**_POWERS
_PRIOR = 1 / (1 + ((_POWERS + 3) / 4) ** 2)
SHARES = _PRIOR / _PRIOR.sum()
# Values below 2 to this power share one bin.
LOWEST_OCTAVE = -16
# Stands for a mean of 0, against which any gain wins without limit.
NO_MEAN = 1e-30
# Looks that are solved together, which bounds the memory.
LOOKS_AT_ONCE = 500


@dataclass(frozen=True)
class Stakes:
    """`sums` (looks, series, 2, bins) is Σx and Σx² in each of the `octaves` that has had a row."""

    odds: Floats
    shares: Floats
    octaves: Integers
    sums: Floats

    @classmethod
    def empty(cls, series: int) -> Self:
        return cls(ODDS, SHARES, np.zeros(0, np.int64), np.zeros((1, series, 2, 0)))

    def add(self, x: Floats, ends: Integers) -> Self:
        """With the last look replaced by one at each of the `ends` of the rows x (series, rows)."""
        series, rows = np.nonzero(x)
        values = x[series, rows]
        own = np.maximum(np.frexp(values)[1], LOWEST_OCTAVE) - LOWEST_OCTAVE
        octaves = np.union1d(self.octaves, np.flatnonzero(np.bincount(own)) + LOWEST_OCTAVE)
        shape = len(ends), len(x), len(octaves)
        places = np.searchsorted(ends, rows), series, np.searchsorted(octaves, own + LOWEST_OCTAVE)
        cells = np.ravel_multi_index(places, shape)
        added = [
            np.bincount(cells, term, np.prod(shape)).reshape(shape) for term in (values, values**2)
        ]
        before = np.zeros((*self.sums.shape[:-1], len(octaves)))
        before[..., np.searchsorted(octaves, self.octaves)] = self.sums
        after = before[-1] + np.stack(added, axis=2).cumsum(axis=0)
        return replace(self, octaves=octaves, sums=np.concatenate([before[:-1], after]))

    def at(self, looks: Integers, series: slice, limits: Floats) -> Self:
        """Those looks and series, without the bins above each look's limit.

        That only lowers the wealth, so it is valid however the limits were chosen. One freak row
        would otherwise win enough to rule out the truth.
        """
        sums = self.sums[looks, series]
        heights = sums[:, :, 1:] / or_one(sums[:, :, :1])
        return replace(self, sums=sums * (heights <= limits[:, None, None, None]))

    def least_means(self, n: Integers, surprise: float, *, drifting: bool) -> Floats:
        """(looks, series): each is ever above its mean with a chance of at most exp(−surprise).

        A steady mean μ is met with b = odds/μ, which suits any scale. For a `drifting` one b is the
        odds themselves, and the bound is on its average over the `n` rows of the look.
        """
        parts = (slice(at, at + LOOKS_AT_ONCE) for at in range(0, len(n), LOOKS_AT_ONCE))
        found = [self._solved(self.sums[at], n[at], surprise, drifting) for at in parts]
        return np.concatenate([np.zeros((0, self.sums.shape[1])), *found])

    def _solved(self, sums: Floats, n: Integers, surprise: float, drifting: bool) -> Floats:
        rows = np.repeat(n, sums.shape[1])
        totals, squares = np.concatenate(sums).transpose(1, 0, 2)

        def wealth_short_by(means: Floats, at: Integers) -> Floats:
            means = means + NO_MEAN
            bets = self.odds[:, None] / (1.0 if drifting else means)
            won = least_log_winnings(bets[..., None], totals[at], squares[at]).sum(axis=-1)
            logs = np.log(self.shares)[:, None] + won - rows[at] * np.log1p(bets * means)
            return surprise - log_sum(logs)[0]

        # No bet wins against the sample's own mean.
        return crossing(wealth_short_by, totals.sum(axis=1) / or_one(rows)).reshape(len(n), -1)

    def saved(self) -> dict[str, Any]:
        return {
            "odds": self.odds,
            "shares": self.shares,
            "octaves": self.octaves,
            "sums": self.sums,
        }

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Self:
        return cls(saved["odds"], saved["shares"], saved["octaves"], saved["sums"])
