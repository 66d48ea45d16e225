"""Evidence that arms do not come in their declared shares."""

import numpy as np
from scipy.special import gammaln

from anyreg.arrays import Floats, Integers
from anyreg.inference.numerics import log_mean

# Of the Dirichlet priors: loose ones find a gross mismatch soon, and tight ones a slight one.
CONCENTRATIONS = 10.0 ** np.arange(1, 8)[:, None]


def log_evidence(counts: Integers, shares: Floats) -> float:
    """The log of a likelihood ratio, mixed over Dirichlet priors that centre on `shares`.

    If each row's arm is drawn with these shares it is a martingale, so it is exact at every n.

    >>> log_evidence(np.array([950, 50]), np.array([0.95, 0.05])) < 0
    True
    """
    prior, total = CONCENTRATIONS * shares, CONCENTRATIONS[:, 0]
    mixed = np.sum(gammaln(prior + counts) - gammaln(prior), axis=1)
    return log_mean(
        mixed + gammaln(total) - gammaln(total + counts.sum()) - counts @ np.log(shares)
    )
