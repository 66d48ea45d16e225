"""One effect, averaged over rows, as a function of the coefficients near their estimate."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from anyreg.arrays import Floats
from anyreg.online.families import Family, Logistic
from anyreg.regression.fitted import GlmFit, Shares

# The angles tried are this far apart, which misses at most 0.3% of a move.
ANGLE_STEP = 0.15
# The search for an effect of 0 ends this many doublings beyond where the tangent finds it.
MOST_DOUBLINGS = 8


@dataclass(frozen=True)
class Change:
    """Design rows (n, width), and the `difference` that a step makes to them, or their slope."""

    rows: Floats
    difference: Floats
    is_step: bool


@dataclass(frozen=True)
class Curve:
    """An average on the plane of coefficients that its gradient spans as it turns.

    Where events are few, the tangent alone is too narrow on one side and too wide on the other.
    `start` (2, n) holds the arguments of `_each`. `forward` and `sideways` are their changes for a
    standard error along the gradient and across it. The first moves the contrast by `scale`, and
    turns the gradient by `turn`.
    """

    family: Family
    is_step: bool
    weights: Floats
    start: Floats
    forward: Floats
    sideways: Floats
    scale: float
    turn: float

    @np.errstate(over="ignore", invalid="ignore")
    def extreme(self, move: float) -> float:
        """The furthest value, on that side, at the distance that moves the contrast so far."""
        radius, side = abs(move) / self.scale, np.copysign(1.0, move)
        widest = min(2 * np.arctan(radius * self.turn), np.pi / 2)
        values = []
        for angle in ANGLE_STEP * np.arange(widest // ANGLE_STEP + 1):
            eta, other = (
                self.start
                + side * radius * np.cos(angle) * self.forward
                + radius * np.sin(angle) * self.sideways
            )
            values.append(side * self.weights @ _each(self.family, eta, other, self.is_step))
        return float(side * np.where(np.isnan(values), np.inf, values).max())

    def end(self, move: float) -> float:
        """The furthest value within that distance: a slope can rise and then fall again."""
        if not np.isfinite(move):
            return move
        value = self.extreme(move)
        if abs(move) <= 4 * self.scale:
            return value
        return (max if move > 0 else min)(value, self.end(move / 2))

    def move_to_zero(self, estimate: float, mix: float) -> float:
        """The least move that reaches 0, when `mix` times the move is added in quadrature."""
        from scipy.optimize import brentq

        @cache
        def left(share: float) -> float:
            gone = max(1 - self.extreme(-share * estimate) / estimate, 0.0) if share else 0.0
            return max(1 - float(np.hypot(gone, mix * share)), -1.0)

        near, far = 0.0, 1.0
        for _ in range(MOST_DOUBLINGS if estimate else 0):
            if left(far) <= 0:
                return -estimate * float(brentq(left, near, far, xtol=1e-7))
            near, far = far, 2 * far
        return -estimate * near


@dataclass(frozen=True)
class Average:
    """`contrast` is the gradient in the coefficients, or 0 if there is no interval to be had.

    `mix_variance` is what drawing the rows anew would add. `is_fixed` says that the contrast
    depends on neither them nor the fit. Without an `estimate`, the average is the contrast itself.
    With one, it follows `curve`, and lies within ±`limit`.
    """

    contrast: Floats
    mix_variance: float = 0.0
    is_fixed: bool = False
    estimate: float | None = None
    curve: Curve | None = None
    limit: float = np.inf
    separated: bool = False
    undefined: bool = False


def linear_average(change: Change, coefficients: Floats) -> Average:
    if not np.isfinite(change.difference).all():
        return _without_slope(change)
    each = change.difference @ coefficients
    return Average(change.difference.mean(axis=0), float(each.var() / len(each)))


@np.errstate(over="ignore", invalid="ignore")
def glm_average(change: Change, shares: Shares, fit: GlmFit) -> Average:
    if not np.isfinite(change.difference).all():
        return _without_slope(change)
    X, difference, family = change.rows, change.difference, fit.family
    weights, is_step = shares.mass / shares.mass.sum(), change.is_step
    limit = 1.0 if is_step and isinstance(family, Logistic) else np.inf
    eta, rise = fit.predictor(X) + shares.offset, fit.predictor(difference)
    other = fit.predictor(X + difference) + shares.offset if is_step else rise
    each = _each(family, eta, other, is_step)
    estimate = float(weights @ each)
    if not (np.isfinite(rise).all() and np.isfinite(estimate)):
        # A level with no events has a chance of 0, where the gradient says nothing of its error.
        separated = bool(np.isinf([eta, other]).any())
        estimate = estimate if is_step else np.nan
        return Average(np.zeros(X.shape[1]), estimate=estimate, limit=limit, separated=separated)

    def gradient(eta: Floats, other: Floats) -> Floats:
        curvature = weights * _curvature(family, eta)
        if not is_step:
            return np.asarray(curvature @ difference + (curvature * family.skew(eta) * other) @ X)
        after = weights * _curvature(family, other)
        return np.asarray(after @ difference + (after - curvature) @ X)

    def speeds(direction: Floats) -> Floats:
        move = root @ direction
        speed = X @ move
        return np.array([speed, difference @ move + is_step * speed])

    contrast, root, start = gradient(eta, other), fit.root, np.array([eta, other])
    if not (scale := float(np.linalg.norm(ahead := contrast @ root))):
        return Average(0 * contrast, estimate=estimate, limit=limit)
    forward = speeds(ahead / scale)
    aside = gradient(*(start + forward)) @ root / scale
    aside = np.nan_to_num(aside - ahead * (aside @ ahead) / scale**2, posinf=0.0, neginf=0.0)
    turn = float(np.linalg.norm(aside))
    curve = Curve(
        family, is_step, weights, start, forward, speeds(aside / (turn or 1)), scale, turn
    )
    mix_variance = float(shares.squares @ (each - estimate) ** 2 / shares.mass.sum() ** 2)
    return Average(contrast, mix_variance, estimate=estimate, curve=curve, limit=limit)


def _each(family: Family, eta: Floats, other: Floats, is_step: bool) -> Floats:
    """Each row's effect. `other` is its predictor after the step, or the predictor's slope."""
    return family.mean(other) - family.mean(eta) if is_step else _curvature(family, eta) * other


def _curvature(family: Family, eta: Floats) -> Floats:
    return family.derivatives(eta, np.zeros(1))[1]


def _without_slope(change: Change) -> Average:
    return Average(np.zeros(change.rows.shape[1]), estimate=np.nan, undefined=True)
