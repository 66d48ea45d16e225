"""Theorem 1, the self-normalised concentration inequality.

With S = Σ xε, V = Σ xxᵀ, predictable x, conditionally 1-sub-Gaussian ε and a fixed U ≻ 0,

    log M = ½ Sᵀ(V+U)⁻¹S − ½ log det(I + U⁻¹V)

is the log of a supermartingale. So with probability 1 − δ, at every n,

    Sᵀ(V+U)⁻¹S ≤ log det(I + U⁻¹V) + 2 log(1/δ).

The left side is the *statistic* and the log determinant is the *penalty*. Every function here
works on numbers and on stacks alike.
"""

import numpy as np

from anyreg.arrays import Floats, Values


def log_martingale(statistic: Values, penalty: Values) -> Values:
    """log M."""
    return 0.5 * (statistic - penalty)


def threshold(penalty: Values, surprise: Values | float) -> Values:
    """The statistic at which log M reaches `surprise`, which is log(1/δ)."""
    return penalty + 2.0 * surprise


def determinant_penalty(regularised: Floats, log_det_prior: Floats | float) -> Floats:
    """log det(I + U⁻¹V), from V + U of shape (..., d, d) and log det U."""
    penalty: Floats = np.linalg.slogdet(regularised).logabsdet - log_det_prior
    return penalty
