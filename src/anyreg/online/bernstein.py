"""The empirical Bernstein inequality, for outcomes in an interval of length 1.

For ξ ≥ −1 and 0 ≤ λ < 1, exp(λξ − ψ(λ)ξ²) ≤ 1 + λξ. So with ε = y − E y given the past, a
predictable weight w, a predictable guess ŷ and a fixed bet b > 0,

    log M = b Σ wε − Σ ψ(b|w|) (y − ŷ)²

is the log of a supermartingale while every *stake* b|w| is below 1. A row whose stake is too large
pays Hoeffding's b²w²/8 instead. What the rows pay in all is the *charge*. Every function here works
on numbers and on arrays alike.
"""

from typing import Any

import numpy as np

# Above this stake a row pays Hoeffding's charge. It is not round, so that no design ties with it.
LARGEST_STAKE = 0.873
# Below this, ψ(λ)/λ² loses its digits. It rises with λ, so a larger stake is a safe stand-in.
LEAST_STAKE = 1e-4


def psi(bet: Any) -> Any:
    """ψ(λ) = −log(1 − λ) − λ, for 0 ≤ λ < 1. It is about λ²/2."""
    return -np.log1p(-bet) - bet


def charge(bet: Any, largest_weight: Any, error_squares: Any, weight_squares: Any) -> Any:
    """At least what some rows pay, from upper bounds on their |w|, Σ w²(y − ŷ)² and Σ w².

    The bounds need not be predictable. Where a stake may be too large, the sums cannot tell which
    rows paid which charge, so both are counted.
    """
    stake = np.minimum(np.maximum(bet * largest_weight, LEAST_STAKE), LARGEST_STAKE)
    hoeffding = (bet * largest_weight > LARGEST_STAKE) * weight_squares / 8
    return bet**2 * (psi(stake) / stake**2 * error_squares + hoeffding)


def least_log_winnings(bet: Any, total: Any, squares: Any) -> Any:
    """At most Σ log(1 + bx), for outcomes x ≥ 0 with this Σx and Σx².

    If μ is their mean, the product of (1 + bx)/(1 + bμ) is a martingale for any `bet` b ≥ 0.
    Outcomes that are 0 or Σx²/Σx win least, so for yes and no this is no bound but the sum itself.
    """
    height = np.where(total > 0, squares, 1.0) / np.where(total > 0, total, 1.0)
    return total / height * np.log1p(bet * height)
