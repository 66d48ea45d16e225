"""The long-run variance of a series whose terms follow their neighbours, from its block sums.

A *ratio* is the long-run variance over the row-by-row one. It is 1 unless the rows show more.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from anyreg.arrays import Floats
from anyreg.inference.guard import NORMAL_KURTOSIS, spread_of, student_factor
from anyreg.inference.numerics import TINY, or_one

# Standard deviations by which a window must exceed the shorter ones before it starts to count, so
# that independent rows keep their width. One more and it counts in full.
SUSPECT = 2.3
# The same once a shorter window has counted: correlation is then known, and only its reach is not.
CONVINCED = 0.0
# Windows dilute a season, which shows at single lags. These are many, so their gate is this higher.
MANY_LAGS = 1.5
# The same for refuting declared independence, where a false alarm costs more than width.
REFUTED = 4.0
# A few rows cannot reach `SUSPECT` even if they move as one. There this correlation is enough.
STRONG_CORRELATION = 0.18
# A short series hides its slow swings. On this many rows its ratio is doubted twice as much.
SHORT_SERIES = 200.0
# So is that of a series with this many swings, which may be a random walk that never returns.
FEW_SWINGS = 10.0
# Swings are doubted as Student doubts rows at this z², twice a boundary's: they are miscounted too.
SWING_SQUARE = 24.0
# Caps a swing's length as a multiple of the ratio, so that a slight correlation costs little.
SLOWEST = 4.0
# A window is at most one of this many, since a longer one is mostly noise.
LEAST_WINDOWS = 4
# A contrast on fewer windows than this cannot show its own ratio, and borrows the residuals'.
FEW_WINDOWS = 30.0
# The weights' smoothness is judged over this many times the residuals' ratio in rows.
MEMORY = 4.0


@dataclass(frozen=True)
class Series:
    """Sums (blocks, q) over `size` rows each, and the sums of the rows' own `squares` (q,).

    Here and below a number may also be one for each series, among those of one `kind`. A shorter
    series then ends in zeros.
    """

    sums: Floats
    size: Any
    squares: Floats

    @staticmethod
    def kind(blocks: int, size: int) -> tuple[int, int]:
        """The range of the windows' logs, in blocks. One row would only give the rows' variance."""
        return int(size == 1), max(blocks // LEAST_WINDOWS, 2).bit_length()

    @cached_property
    def _lengths(self) -> Floats:
        logs = np.arange(*self.kind(len(self.sums), np.max(self.size)))
        return np.asarray(2.0 ** logs[:, None])

    @cached_property
    def windows(self) -> Floats:
        """Lengths in rows, which double along the first axis."""
        return np.asarray(self._lengths * self.size)

    def extent(self) -> Floats:
        """About how many rows the series is spread over."""
        blocks = np.abs(self.sums).sum(axis=0) ** 2 / or_one(np.sum(self.sums**2, axis=0))
        rows: Floats = self.size * np.maximum(blocks, 1.0)
        return rows

    @cached_property
    def lagged(self) -> Floats:
        """The sums of products of blocks 0, 1, … apart, within the longest window."""
        spectrum = np.fft.rfft(self.sums, 2 << len(self.sums).bit_length(), axis=0)
        return np.fft.irfft(np.abs(spectrum) ** 2, axis=0)[: int(self._lengths[-1, 0])]

    @cached_property
    def bartlett(self) -> Floats:
        """For each window, the mean square of its moving sums over that of independent rows."""
        apart = np.arange(len(self.lagged))
        kernel = np.maximum(1 - apart / self._lengths, 0.0) * (1 + (apart > 0))
        squares = self.lagged[0] if self._lengths[0, 0] > 1 else self.squares
        ratios: Floats = kernel @ self.lagged / or_one(squares)
        return ratios

    def ratio(self, rows: Any, lumpiness: Any, gate: Any) -> Floats:
        """The ratio of the longest window that shows more than the shorter ones.

        The series rests on `rows` rows, and chance neighbours among its few large terms move a
        ratio by `lumpiness`.
        """
        windows, found = self.windows, self.bartlett
        # An outlier also echoes through the fits after it, by a sum that grows as the rows' log.
        echo = lumpiness * np.maximum(np.log(windows), 1.0)
        chance = np.sqrt((windows - 1) * (4 * windows - 2) / (3 * windows * rows) + echo**2)
        ratio = np.ones(found.shape[1])
        peak = self.lagged[1:].max(axis=0) / or_one(self.lagged[0])
        peak /= np.sqrt(self.size / rows + lumpiness**2)
        gates = gate - _share(peak - np.maximum(gate, SUSPECT) - MANY_LAGS) * (gate - CONVINCED)
        if not _belief(found, chance, gates).any():
            return ratio
        # A window misses what lies beyond it. This restores an AR(1) series' ratio exactly from
        # two rows, and errs high from more.
        whole = found * (windows - 1) / np.maximum(windows - found, windows / rows)
        for seen, aim, spread in zip(found, whole, chance, strict=True):
            belief = _belief(seen / ratio, spread, gates)
            ratio += belief * np.maximum(aim - ratio, 0.0)
            gates -= belief * (gates - CONVINCED)
        return ratio

    def reach(self, ratio: Floats) -> Floats:
        """The rows that one swing lasts: an AR(1) series' ratio, or more if noise hides it."""
        shown = np.maximum(self.bartlett[0] - 1, np.sqrt(TINY))
        slow = (self.windows[0] - 1) * ((ratio - 1) / shown - 1)
        rows: Floats = np.clip(slow, ratio - 1, SLOWEST * (ratio - 1))
        return rows


def serial_factor(
    scores: Series, weights: Series, rows: Floats, residuals: Series, n: Any, spread: Any
) -> Floats:
    """The factor on each contrast's variance, whose error is the sum of its `scores`.

    A score is a weight times a residual. A contrast rests on `rows` of the `n` rows, and the
    residuals' variance on `spread` of them.
    """
    lumpiness = _lumpiness(n, spread)
    extent = weights.extent()
    ratio = scores.ratio(np.minimum(rows, extent), lumpiness, SUSPECT)
    shared = residuals.ratio(n, lumpiness, np.minimum(SUSPECT, STRONG_CORRELATION * np.sqrt(n)))
    if (shared > 1).any():
        ratio = np.maximum(ratio, _borrowed_ratio(weights, shared))
    share = scores.reach(ratio) / extent
    doubt = 1 + SHORT_SERIES / extent + FEW_SWINGS * share
    factor: Floats = ratio * student_factor(SWING_SQUARE, 1 / np.maximum(share * doubt, TINY))
    return factor


def refuted_ratio(scores: Series, weights: Series, rows: Floats, n: Any, spread: Any) -> Floats:
    """Each contrast's ratio, where chance cannot explain it."""
    return scores.ratio(np.minimum(rows, weights.extent()), _lumpiness(n, spread), REFUTED)


def _lumpiness(n: Any, spread: Any) -> Any:
    return 2 * np.maximum(1 / np.maximum(spread, np.sqrt(TINY)) - NORMAL_KURTOSIS / n, 0.0)


def _belief(ratio: Floats, chance: Floats, gate: Floats) -> Floats:
    """From 0 to 1 as a ratio passes the gate. Its cube root is close to normal."""
    return _share(3 * (np.cbrt(ratio) - 1) / chance - gate)


def _share(values: Floats) -> Floats:
    return np.minimum(np.maximum(values, 0.0), 1.0)


def _borrowed_ratio(weights: Series, shared: Floats) -> Floats:
    """The ratio of weight times residual if both were AR(1), as far as windows are few."""
    windows = np.broadcast_to(weights.windows, weights.bartlett.shape)
    at = np.sum(windows[:-1] < MEMORY * shared, axis=0), np.arange(windows.shape[1])
    found, squares = weights.bartlett[at], weights.sums**2
    count = spread_of(squares.sum(axis=0), np.sum(squares**2, axis=0)) * weights.size / windows[at]
    # Randomised weights have a ratio of 1, give or take this much.
    chance = np.sqrt(2 / 3 / np.maximum(count, 1.0))
    smooth = np.maximum(found / (1 + chance), 1.0)
    product = (smooth * shared + 1) / (smooth + shared)
    borrowed: Floats = 1 + (product - 1) * FEW_WINDOWS / np.maximum(count, FEW_WINDOWS)
    return borrowed
