"""Small numerical routines that the sequences share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from anyreg.arrays import Floats, Integers


def pick(condition: Any, yes: Any, no: Any) -> Any:
    """`np.where`, which in compiled code gives a plain number."""
    return np.where(condition, yes, no)


def or_one(divisor: Any) -> Floats:
    """A divisor that is safe where it, and so its numerator, is zero."""
    safe: Floats = pick(divisor > 0, divisor, 1.0)
    return safe


def log_sum(logs: Floats) -> tuple[Floats, Floats]:
    """log Σ exp over the first axis, and each term's share of the sum."""
    top = logs.max(axis=0)
    parts = np.exp(logs - top)
    total = parts.sum(axis=0)
    return top + np.log(total), parts / total


def log_mean(logs: Floats) -> float:
    return float(log_sum(logs)[0] - np.log(len(logs)))


def descend(
    parts: Callable[[Floats], tuple[Floats, Floats]], start: Floats, target: Floats | float
) -> Floats:
    """Where a mixture's log reaches `target`, by Newton's method from a `start` above it.

    `parts` gives the components' logs and slopes. They are convex, so the steps only descend.
    """
    point = start
    for _ in range(100):
        logs, slopes = parts(point)
        reached, shares = log_sum(logs)
        step = np.maximum(reached - target, 0.0) / (shares * slopes).sum(axis=0)
        point = point - step
        if np.all((step <= 1e-8 * point) & (reached - target < 1e-6 * (1 + np.abs(reached)))):
            break
    return point


def crossing(rising: Callable[[Floats, Integers], Floats], most: Floats) -> Floats:
    """For each i, where `rising(x, i)` reaches 0 in [0, most[i]], or 0 if it starts there."""
    from scipy.optimize.elementwise import find_root

    points = np.zeros(len(most))
    index = np.flatnonzero(rising(points, np.arange(len(most))) < 0)
    if len(index):
        points[index] = find_root(
            rising,
            (points[index], most[index]),
            args=(index,),
            tolerances={"xatol": 1e-12, "xrtol": 1e-12},
        ).x
    return points


def wald(estimates: Floats, variances: Floats, covariance: Floats) -> Floats:
    """The Wald statistic for these `variances` and the correlations of `covariance`, or a stack."""
    scale = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
    inverse = np.linalg.pinv(covariance / scale[..., None] / scale[..., None, :], hermitian=True)
    scores = estimates / np.sqrt(variances)
    statistic: Floats = np.einsum("...i,...ij,...j", scores, inverse, scores)
    return statistic
