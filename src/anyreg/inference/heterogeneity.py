"""Evidence that independent groups do not share one effect, which may be looked at any time."""

import numpy as np

from anyreg.arrays import Floats
from anyreg.inference.numerics import log_mean
from anyreg.online.theorem import log_martingale

# The prior lets effects differ by the standard error of so many rows.
PRIOR_ROWS = 10.0 ** np.arange(0.5, 8.1, 0.5)[:, None]


def log_evidence(estimates: Floats, variances: Floats, rows: Floats) -> float:
    """The log of an asymptotic e-value. A group of infinite variance takes no part.

    If all share the effect δ, the product of their martingales of Theorem 1 is a martingale, and so
    is its mean over the priors. Each term is at least its least value over δ.

    >>> same = log_evidence(np.array([1.0, 1.1]), np.array([0.01, 0.01]), np.array([400.0, 400]))
    >>> apart = log_evidence(np.array([1.0, 2.1]), np.array([0.01, 0.01]), np.array([400.0, 400]))
    >>> same < 0, apart > 20
    (True, True)
    """
    used = np.isfinite(variances) & np.isfinite(estimates)
    if np.count_nonzero(used) < 2:
        return 0.0
    estimates, rows = estimates[used], rows[used]
    weights = rows / (rows + PRIOR_ROWS) / variances[used]
    common = weights @ estimates / weights.sum(axis=1)
    squares = np.sum(weights * (estimates - common[:, None]) ** 2, axis=1)
    return log_mean(log_martingale(squares, np.log1p(rows / PRIOR_ROWS).sum(axis=1)))
