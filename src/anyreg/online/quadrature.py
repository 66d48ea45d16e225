"""∫exp(−f) for a convex f in few dimensions.

The mass may be anywhere and of any shape, so we first move to coordinates in which f is least at 0
and has risen by 1 near the unit sphere. Convexity then bounds the tails. Axes are integrated one
inside another, which stays cheap when f has kinks in its derivatives.
"""

import itertools
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from anyreg.arrays import Floats, Integers
from anyreg.errors import OptionError

Function = Callable[[Floats], Floats]

# Each further dimension multiplies the points by some hundreds.
MOST_DIMENSIONS = 3
# The error allowed in each panel, which keeps the log loss right to about nine digits.
TOLERANCE = 3e-11
# Ends, with an error, an integral that does not converge.
MOST_POINTS = 2e8
# Outer points that are integrated at once, which bounds the memory.
CHUNK = 1000
# One round may flatten the frame by at most this, lest it become singular.
FLATTEST = 1e-6
# The frame is settled once f falls by less than this, and no axis changes by this power of 2.
LEAST_FALL, LEAST_STRETCH = 1e-3, 0.3
# Each axis is z = sinh(u) for |u| up to this. At z = 122 no mass is left.
REACH = 5.5


def integrate(f: Function, start: Floats) -> tuple[Floats, float, float]:
    """The minimiser θ̂ of f, f(θ̂), and log ∫exp(f(θ̂) − f). f maps (m, d) to (m,)."""
    # Probes far from the mass may overflow, which only says that f is large there.
    with np.errstate(over="ignore", invalid="ignore"):
        mode, least, frame = _standardise(f, start)
        spent = 0

        def density(z: Floats) -> Floats:
            nonlocal spent
            spent += len(z)
            values = np.exp(least - f(mode + z @ frame))
            if spent > MOST_POINTS or not np.all(values < 2):
                raise OptionError(
                    "The quadrature did not converge: rho must be convex, smooth enough, never NaN."
                )
            return values

        # No rule can be more exact than f's own rounding error, which third differences show.
        line = np.outer(0.37 + 1e-5 * np.arange(32), np.ones(len(mode)))
        rounding = np.abs(np.diff(f(mode + line @ frame), 3))
        tolerance = TOLERANCE + float(np.nan_to_num(rounding.mean(), posinf=0)) / 4
        (mass,) = _marginal(density, np.empty((1, 0)), len(mode), tolerance)
    return mode, least, float(np.log(mass) + np.linalg.slogdet(frame).logabsdet)


def directions(d: int) -> Floats:
    """Unit vectors, close enough together that a thin ridge shows in one of them."""
    grid = itertools.product(range(-2, 3), repeat=d)
    steps = np.array([step for step in grid if 2 in map(abs, step)])
    unit: Floats = steps / np.linalg.norm(steps, axis=1, keepdims=True)
    return unit


def _standardise(f: Function, mode: Floats) -> tuple[Floats, float, Floats]:
    """Minimise f and fit a frame to its level set in turns, until neither changes."""
    d = len(mode)
    frame, fan, least = np.eye(d), directions(d), np.inf
    for _ in range(100):
        mode, value = _descend(f, mode, frame)
        gain, least = least - value, value
        # Bisect log₂ of the distance at which f has risen by 1.
        power = np.zeros((len(fan), 1))
        for step in 128 * 0.5 ** np.arange(14):
            inside = f(mode + 2**power * fan @ frame) < least + 1
            power += np.where(inside, step, -step)[:, None]
        if not np.isfinite(least) or np.abs(power).max() > 255:
            break
        _, sizes, axes = np.linalg.svd(2**power * fan * np.sqrt(d / len(fan)), full_matrices=False)
        frame = axes.T * np.maximum(sizes, FLATTEST * sizes[0]) @ axes @ frame
        if gain < LEAST_FALL and np.all(np.abs(np.log2(sizes)) < LEAST_STRETCH):
            return mode, least, frame
    raise OptionError(
        "The quadrature cannot locate the mass: rho must be convex and finite, exp(-rho) must have "
        "a finite integral, and the total loss must stay below about 1e15."
    )


def _descend(f: Function, origin: Floats, frame: Floats) -> tuple[Floats, float]:
    """A minimiser of f and its value, to 1e-7 of the frame, without derivatives."""
    from scipy.optimize import minimize

    def framed(z: Floats) -> float:
        return float(f(origin + z[None] @ frame)[0])

    simplex = np.eye(len(origin) + 1, len(origin), -1)
    options: Any = {"initial_simplex": simplex, "xatol": 1e-7, "fatol": np.inf}
    found = minimize(framed, simplex[0], method="Nelder-Mead", options=options)
    return origin + found.x @ frame, float(found.fun)


@cache
def _lobatto(order: int = 12) -> tuple[Floats, Floats]:
    """Nodes and weights on [0, 1]. They include the ends, so a kink cannot hide there."""
    legendre = np.polynomial.Legendre.basis(order - 1)
    nodes = np.r_[-1, legendre.deriv().roots().real, 1]
    return (nodes + 1) / 2, 1 / (order * (order - 1) * legendre(nodes) ** 2)


def _marginal(density: Function, fixed: Floats, d: int, tolerance: float) -> Floats:
    """For each row of leading coordinates in `fixed` (m, k), the integral over the other d − k."""
    if fixed.shape[1] == d:
        return density(fixed)
    if len(fixed) > CHUNK:
        parts = np.split(fixed, range(CHUNK, len(fixed), CHUNK))
        return np.concatenate([_marginal(density, part, d, tolerance) for part in parts])
    nodes, weights = _lobatto()

    def panels(owner: Integers, left: Floats, width: float) -> Floats:
        u = left[:, None] + width * nodes
        points = np.column_stack([fixed[owner.repeat(len(nodes))], np.sinh(u).ravel()])
        inner = _marginal(density, points, d, tolerance).reshape(u.shape)
        return width * (inner * np.cosh(u)) @ weights

    total, width = np.zeros(len(fixed)), REACH
    owner, left = np.arange(len(fixed)).repeat(2), np.tile([-REACH, 0.0], len(fixed))
    whole = panels(owner, left, width)
    while len(owner):
        width /= 2
        owner, left = owner.repeat(2), (left[:, None] + [0, width]).ravel()
        halves = panels(owner, left, width)
        done = (np.abs(halves[::2] + halves[1::2] - whole) <= tolerance).repeat(2)
        total += np.bincount(owner[done], halves[done], len(fixed))
        owner, left, whole = owner[~done], left[~done], halves[~done]
    return total
