"""Evidence that arms do not come in their declared shares."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from anyreg.arrays import Floats, Integers
from anyreg.inference.numerics import log_mean
from anyreg.reading.column_types import Labels
from anyreg.reading.counts import added
from anyreg.reading.durations import DAY
from anyreg.reading.zones import Zone

# Of the Dirichlet priors: loose ones find a gross mismatch soon, and tight ones a slight one.
CONCENTRATIONS = 10.0 ** np.arange(1, 8)[:, None]
# For each day, as a number in text, the rows or units of each arm.
DayCounts = Mapping[str, Mapping[str, int]]


def days_of(times: NDArray[Any], zone: Zone) -> Integers:
    """Since 1970 by the times' own clock. A number is taken for a day."""
    dated = times.dtype.kind == "M"
    return np.asarray(zone.wall_clock(times) // DAY if dated else np.floor(times), np.int64)


def counted_by_day(days: Integers, arms: Labels, before: DayCounts | None = None) -> DayCounts:
    found = dict(before or {})
    edges = [*np.flatnonzero(np.diff(days, prepend=days[:1] - 1)).tolist(), len(days)]
    for start, end in pairwise(edges):
        day = str(days[start])
        found[day] = added(found.get(day, {}), arms[start:end].counts())
    return found


def log_evidence(counts: Integers, shares: Floats) -> float:
    """The log of a likelihood ratio, mixed over Dirichlet priors that centre on `shares`.

    If each row's arm is drawn with these shares it is a martingale, so it is exact at every n.

    >>> log_evidence(np.array([950, 50]), np.array([0.95, 0.05])) < 0
    True
    """
    if counts[shares == 0].any():
        return np.inf
    counts, shares = counts[shares > 0], shares[shares > 0]
    prior, total = CONCENTRATIONS * shares, CONCENTRATIONS[:, 0]
    mixed = np.sum(gammaln(prior + counts) - gammaln(prior), axis=1)
    return log_mean(
        mixed + gammaln(total) - gammaln(total + counts.sum()) - counts @ np.log(shares)
    )
