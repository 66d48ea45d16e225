"""Small numerical routines that the sequences share.

A `jitable` formula serves NumPy's arrays and compiled code's numbers alike. Where the two need
different words it uses `pick`, `each`, `summed`, `lowest` and `everywhere`, whose compiled
counterparts are in `jit.py`.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.online.rank import PRODUCT_ROUNDING, pseudo_inverse

F = TypeVar("F", bound=Callable[..., Any])

JITABLE: list[Callable[..., Any]] = []
# Roots are found to this error, so that a p-value and its interval agree to rounding.
ROOT_TOLERANCE = 1e-12
# Ends a search that NaN keeps from settling. Newton's method needs about five steps.
MOST_STEPS = 100
# Of a bisection, which leave 1e-12 of its range.
HALVINGS = 40
# Keeps 0/0 and 0·inf out of a formula whose limit at zero is wanted.
TINY = 1e-300


def jitable(function: F) -> F:
    """Lists a function for compiled code to call, without importing numba."""
    JITABLE.append(function)
    return function


def pick(condition: Any, yes: Any, no: Any) -> Any:
    """`np.where`, which in compiled code gives a plain number."""
    return np.where(condition, yes, no)


def each(count: int) -> Iterable[Any]:
    """Indices of a first axis: NumPy takes them all at once, and compiled code one at a time."""
    return (slice(count),)


def summed(values: Any) -> Any:
    """The sum over what one index from `each` took."""
    return values.sum(axis=0)


def lowest(values: Any) -> Any:
    """The minimum over what one index from `each` took."""
    return values.min(axis=0)


def everywhere(condition: Any) -> Any:
    return condition.all()


@jitable
def or_one(divisor: Any) -> Floats:
    """A divisor that is safe where it, and so its numerator, is zero."""
    safe: Floats = pick(divisor > 0, divisor, 1.0)
    return safe


def log_sum(logs: Floats) -> tuple[Floats, Floats]:
    """log Σ exp over the first axis, and each term's share of the sum."""
    # SciPy's logsumexp takes 15 times as long on arrays this small, and root searches repeat it.
    top = logs.max(axis=0)
    parts = np.exp(logs - top)
    total = parts.sum(axis=0)
    return top + np.log(total), parts / total


def log_mean(logs: Floats) -> float:
    return float(log_sum(logs)[0] - np.log(len(logs)))


def crossing(rising: Callable[[Floats, Integers], Floats], most: Floats) -> Floats:
    """For each i, where `rising(x, i)` reaches 0 in [0, most[i]], or 0 if it starts there."""
    points, index = np.zeros(len(most)), np.arange(len(most))
    index = index[(start := rising(points, index)) < 0]
    if not len(index):
        return points
    # Chandrupatla's method, since SciPy's spends 2 ms on its own bookkeeping. The root lies between
    # the newest point a and b, and c is the one before.
    a, b, at_a = points[index], most[index], start[index]
    at_b, share = rising(b, index), np.full(len(index), 0.5)
    for _ in range(MOST_STEPS):
        at_new = rising(new := a + share * (b - a), index)
        same = (at_new < 0) == (at_a < 0)
        c, at_c, b, at_b = np.where(same, [a, at_a, b, at_b], [b, at_b, a, at_a])
        a, at_a = new, at_new
        points[index] = best = np.where(np.abs(at_a) < np.abs(at_b), a, b)
        with np.errstate(all="ignore"):
            least = ROOT_TOLERANCE * (1 + best) / np.abs(b - a) / 2
            place, rise = (a - b) / (c - b), (at_a - at_b) / (at_c - at_b)
            quadratic = (
                at_a
                / (at_b - at_c)
                * (at_c / (at_b - at_a) - (c - a) / (b - a) * at_b / (at_c - at_a))
            )
            smooth = (rise**2 < place) & ((1 - rise) ** 2 < 1 - place)
            share = np.minimum(np.maximum(np.where(smooth, quadratic, 0.5), least), 1 - least)
        if not (going := (least < 0.5) & (at_a != 0)).all():
            if not going.any():
                break
            index, a, b, at_a, at_b, share = (
                part[going] for part in (index, a, b, at_a, at_b, share)
            )
    return points


def wald(estimates: Floats, variances: Floats, covariance: Floats) -> Floats:
    """The Wald statistic for these `variances` and the correlations of `covariance`, or a stack."""
    scale = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
    inverse, _ = pseudo_inverse(covariance, scale, PRODUCT_ROUNDING)
    scores = scale * estimates / np.sqrt(variances)
    statistic: Floats = np.einsum("...i,...ij,...j", scores, inverse, scores)
    return statistic


def bisect(beyond: Callable[[Floats], Flags], near: Floats, far: Floats) -> Floats:
    """The point from which `beyond` holds, erring towards `far`. SciPy's search costs 2 ms."""
    near, far = np.broadcast_arrays(near, far)
    for _ in range(HALVINGS):
        middle = (near + far) / 2
        passed = beyond(middle)
        near, far = np.where(passed, near, middle), np.where(passed, middle, far)
    return far
