"""Which values are believed. A round with any other is set aside until more like it come."""

import numpy as np

from anyreg.arrays import Flags, Floats

# A column's spread is this quantile of its distances from the median, among those that are not 0,
SPREAD_QUANTILE = 0.9
# once there are this many.
LEAST_DISTANCES = 4
# A value is wild beyond this many spreads, which is 10 standard deviations of a normal column.
SPREADS = 6.0
# Each further wild reward of about one size makes one this many times as far out believable.
CORROBORATION = 4.0
# The features are judged on so many rounds from all over, and so many of the latest.
SAMPLE = 128
# Until so many rounds, each refit judges them all anew.
EARLY = 16


def limits(contexts: Floats, rewards: Floats) -> Floats:
    """The lowest and highest believable value (2, features + 1), or NaN where it is too early."""
    step = len(contexts) // SAMPLE + 1
    features = feature_limits(np.vstack([contexts[:-SAMPLE:step], contexts[-SAMPLE:]]))
    middle, distances, far = _spread(rewards[None])
    # An arm may pay seldom but well, so a few rewards vouch for each other.
    largest = distances[0, :-100:-1]
    far = np.maximum(far, np.minimum(2 * largest, far * CORROBORATION ** np.arange(len(largest))))
    return np.column_stack([features, middle + np.array([-1, 1]) * far.max()])


def feature_limits(contexts: Floats) -> Floats:
    middles, _, reach = _spread(contexts.T)
    ends: Floats = middles + np.outer([-1, 1], reach)
    return ends


def outside(values: Floats, ends: Floats) -> Flags:
    """Which rows have a value beyond its column's ends. A missing one is not."""
    return np.asarray(((values < ends[0]) | (values > ends[1])).any(axis=1))


def _spread(columns: Floats) -> tuple[Floats, Floats, Floats]:
    """Each column's median, its sorted distances from that, and how far a value may lie."""
    ordered, each = np.sort(columns), np.arange(len(columns))
    known = np.count_nonzero(ordered == ordered, axis=1)
    middles = ordered[each, known // 2]
    distances = np.sort(np.abs(ordered - middles[:, None]))
    moved = np.count_nonzero(distances > 0, axis=1)
    beyond = np.ceil((1 - SPREAD_QUANTILE) * moved).astype(np.int64)
    spreads = distances[each, known - 1 - beyond]
    return middles, distances, np.where(moved >= LEAST_DISTANCES, SPREADS * spreads, np.nan)
