"""One effect, averaged over rows, as a function of the coefficients near their estimate."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from anyreg.arrays import Floats
from anyreg.online.families import Family, Logistic
from anyreg.regression.fitted import GlmFit, Shares


@dataclass(frozen=True)
class Change:
    """Design rows (n, width), and the `difference` that a step makes to them, or their slope."""

    rows: Floats
    difference: Floats
    is_step: bool


@dataclass(frozen=True)
class Average:
    """`contrast` is the gradient in the coefficients, or 0 if there is no interval to be had.

    `mix_variance` is what drawing the rows anew would add. `is_fixed` says that the contrast
    depends on neither them nor the fit. Without an `estimate`, the average is the contrast itself.
    With one, `curve(t)` is its value once the contrast has moved by t, and lies within ±`limit`.
    """

    contrast: Floats
    mix_variance: float = 0.0
    is_fixed: bool = False
    estimate: float | None = None
    curve: Callable[[float], float] | None = None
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
    curvature = weights * _curvature(family, eta)
    if is_step:
        after = weights * _curvature(family, other)
        contrast = after @ difference + (after - curvature) @ X
    else:
        contrast = curvature @ difference + (curvature * family.skew(eta) * rise) @ X
    move = fit.cheapest_move(contrast)
    speed = X @ move
    other_speed = difference @ move + is_step * speed

    @np.errstate(over="ignore", invalid="ignore")
    def curve(t: float) -> float:
        return float(weights @ _each(family, eta + t * speed, other + t * other_speed, is_step))

    mix_variance = float(shares.squares @ (each - estimate) ** 2 / shares.mass.sum() ** 2)
    return Average(contrast, mix_variance, estimate=estimate, curve=curve, limit=limit)


def _each(family: Family, eta: Floats, other: Floats, is_step: bool) -> Floats:
    """Each row's effect. `other` is its predictor after the step, or the predictor's slope."""
    return family.mean(other) - family.mean(eta) if is_step else _curvature(family, eta) * other


def _curvature(family: Family, eta: Floats) -> Floats:
    return family.derivatives(eta, np.zeros(1))[1]


def _without_slope(change: Change) -> Average:
    return Average(np.zeros(change.rows.shape[1]), estimate=np.nan, undefined=True)
