"""Whether the split between the arms changes along a column of times that the model was not
told."""

from collections.abc import Sequence

import numpy as np
from pandas import factorize
from scipy.special import chdtrc

from anyreg.arrays import Integers
from anyreg.reading.id_hashes import BLANK

# The chance of a false alarm, for each column and batch.
_LEVEL = 1e-6
# Pearson's statistic needs about so many rows expected in each cell.
_LEAST_EXPECTED = 5


def is_ramped(entries: Sequence[Integers]) -> bool:
    """From parts (3, rows) that hash each row's day, itself and its arm.

    A time that some rows lack is that of a later event, and not of their assignment.
    """
    days, _, arms = np.hstack(entries)
    if (days == BLANK).any():
        return False
    day, arm = (factorize(hashes[arms != BLANK])[0] for hashes in (days, arms))
    shares = np.bincount(arm) / max(len(arm), 1)
    common = shares >= 0.01
    sizes = np.bincount(day)
    kept = common[arm] & (sizes[day] * shares[common].min(initial=1.0) >= _LEAST_EXPECTED)
    day, arm = (factorize(codes[kept])[0] for codes in (day, arm))
    if not (day.any() and arm.any()):
        return False
    seen = np.zeros((day.max() + 1, arm.max() + 1))
    np.add.at(seen, (day, arm), 1)
    expected = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / len(day)
    statistic = np.sum((seen - expected) ** 2 / expected)
    return bool(chdtrc(day.max() * arm.max(), statistic) < _LEVEL)
