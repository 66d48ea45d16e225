"""Newton's method for a GLM's loss.

There is one iteration and two ways to end it. `approach` wants θ, and stops when the predictors are
at rest. `descend` wants a lower bound on the infimum, which it finds as follows.

Let a Newton step change the rows' predictors by δ, and let λ² = Σwδ² for curvatures w. The slopes
α = ℓ′ + wδ are orthogonal to the free columns. If every |δ| ≤ 1, each α is a slope that its ℓ takes
somewhere, and the tangent there is at most wδ² below ℓ(η). Their sum gives inf L ≥ L − λ².
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from anyreg.arrays import Floats
from anyreg.online.glm_loss import GlmLoss
from anyreg.online.rank import inverse_root

# Ends a fit that does not settle. Under separation each step moves η by about 1.
MOST_STEPS = 500
# The relative error of a sum of losses or slopes.
ROUNDING = 1e-15
# Keeps the floor on curvatures above zero when every slope has vanished.
LEAST_SLOPE = 1e-9
# A gap, or a gain in log likelihood, that no interval can show.
NEGLIGIBLE = 1e-11
# A gain that is all rounding error, even for a fit that has nearly stopped.
NO_GAIN = 1e-18
# A predictor that still moves this far once the gain is negligible is running off to infinity.
RUNNING = 0.01
# A search starts with at most this move in η, lest exp overflow. It ends where this share of the
# slope is left, or after so many trials.
FIRST_REACH, SLOPE_LEFT, MOST_TRIALS = 8, 0.1, 120
# Under separation some |δ| stays above 1. We then go on until λ² is lost in rounding, when the rows
# concerned weigh less than that in all, and allow this multiple of it.
SEPARATED_MARGIN = 10


@dataclass(frozen=True)
class Descent:
    """Where Newton's method stopped. The infimum lies between `value − gap` and `value`.

    `step` (k,) is the next step, `root` (k, k) the Hessian's upper-triangular factor, and
    `held_slope` (held,) the infimum's slope in the held coordinates: that tangent, too, is a lower
    bound.
    """

    theta: Floats
    value: float
    gap: float
    step: Floats
    root: Floats
    held_slope: Floats


@dataclass
class _Iterate:
    """A point and the Newton `step` from it, which moves the predictors `eta` by `change`.

    `strain` is the penalty's residual, `reach` the largest |δ| and `decrement` λ².
    """

    total: GlmLoss
    penalty: Floats
    eta: Floats
    strain: Floats
    slope: Floats
    root: Floats
    inverse: Floats
    held_slope: Floats
    step: Floats
    change: Floats
    reach: float
    decrement: float

    def value(self, length: float = 0.0) -> float:
        """The objective after this multiple of the step."""
        eta, strain = self.eta, self.strain
        if length:
            eta, strain = eta + length * self.change, strain + length * (self.penalty @ self.step)
        loss = self.total.mass @ self.total.family.loss(eta, self.total.y)
        return float(loss + strain @ strain / 2)


def _iterate(
    total: GlmLoss, theta: Floats, eta: Floats, penalty: Floats, centre: Floats | float = 0.0,
    *, held: int = 0, floored: bool,
) -> _Iterate:  # fmt: skip
    """Newton's step for L(θ) + ½‖penalty θ − centre‖², leaving θ's last `held` entries alone.

    Rounding in the gradient must not drive steps where the loss is flat. So either the curvatures
    are `floored`, which keeps a bound valid, or the flat directions are left out.
    """
    free, strain = len(theta) - held, penalty @ theta - centre
    slope, curvature = total.derivatives(eta)
    if floored:
        curvature = curvature + ROUNDING * (np.abs(slope).max(initial=0) + LEAST_SLOPE)
    root = total.root(curvature, penalty)
    invert: Callable[[Floats], Any] = np.linalg.inv if floored else inverse_root
    inverse = invert(root[:free, :free])
    gradient = (total.mass * slope) @ total.X + strain @ penalty
    white = gradient[:free] @ inverse
    step = np.concatenate([-inverse @ white, np.zeros(held)])
    change, held_slope = total.X @ step, gradient[free:] - white @ root[:free, free:]
    reach, decrement = float(np.abs(change).max(initial=0)), float(white @ white)
    return _Iterate(
        total,
        penalty,
        eta,
        strain,
        slope,
        root,
        inverse,
        held_slope,
        step,
        change,
        reach,
        decrement,
    )


def approach(
    total: GlmLoss, theta: Floats, eta: Floats, penalty: Floats, centre: Floats, tolerance: float
) -> tuple[Floats, Floats, Floats, Floats]:
    """Minimise L(θ) + ½‖penalty θ − centre‖² until no predictor moves by `tolerance`.

    It starts from `theta`, whose predictors are `eta`. It gives the new θ and predictors, a root of
    the inverse Hessian, and the last step. Steps are never lengthened, so that the last one shows
    what is running off.
    """
    for _ in range(MOST_STEPS):
        at = _iterate(total, theta, eta, penalty, centre, floored=False)
        length = _halved(at)
        theta, eta, reach = theta + length * at.step, eta + length * at.change, length * at.reach
        if reach < tolerance or at.decrement < (NEGLIGIBLE if reach > RUNNING else NO_GAIN):
            break
    return theta, eta, at.inverse, length * at.step


@np.errstate(all="ignore")
def descend(
    total: GlmLoss,
    theta: Floats,
    *,
    held: int = 0,
    penalty: Floats | None = None,
    enough: Callable[[float], float] = lambda value: NEGLIGIBLE,
) -> Descent:
    """Minimise L(θ) + ½‖penalty θ‖² from `theta` (k,), leaving its last `held` entries alone.

    `enough` gives the gap at which to stop, from the current value.
    """
    penalty = np.empty((0, len(theta))) if penalty is None else penalty
    for remaining in reversed(range(MOST_STEPS)):
        at = _iterate(total, theta, total.predictor(theta), penalty, held=held, floored=True)
        value, decrement = at.value(), at.decrement
        if at.reach <= 1 and decrement <= enough(value):
            gap = decrement
        elif decrement <= ROUNDING * (100 + total.mass @ np.abs(at.slope) + value):
            gap = decrement * (1 if at.reach <= 1 else SEPARATED_MARGIN)
        elif not remaining or not math.isfinite(decrement):
            gap = math.inf
        else:
            theta = theta + _searched(at) * at.step
            continue
        break
    return Descent(theta, value, gap, at.step, at.root, at.held_slope)


def _halved(at: _Iterate) -> float:
    """The first of 1, ½, ¼, … at which the step descends, as it must once no |δ| exceeds 1."""
    length = 1.0
    if at.reach > 1:
        before = at.value()
        while length * at.reach > 1 and not at.value(length) <= before:
            length /= 2
    return length


def _searched(at: _Iterate) -> float:
    """A multiple of the step at which the slope, −λ² at first, has nearly vanished."""
    # The curvature changes by at most exp(reach), so a short step is sure to gain.
    if at.reach < 0.5:
        return 1.0
    total, stretch = at.total, at.penalty @ at.step
    weighted = total.mass * at.change
    low, high, length = 0.0, math.inf, min(1.0, FIRST_REACH / at.reach)
    for _ in range(MOST_TRIALS):
        slopes, _ = total.derivatives(at.eta + length * at.change)
        slope = (weighted @ slopes + stretch @ (at.strain + length * stretch)) / at.decrement
        # A long step must not pass the minimum, beyond which the loss may have risen all the way.
        if -SLOPE_LEFT <= slope <= (SLOPE_LEFT if length * at.reach < 2 else 0):
            return length
        low, high = (length, high) if slope < 0 else (low, length)
        length = min(2 * low, (low + high) / 2) if low else high / 2
    return low


def penalised_fit(total: GlmLoss, mean: Floats, root: Floats) -> Descent:
    """Minimise L(mean + u) + ½‖root u‖² over u (k,), for any `root` (k, k) of full rank."""
    centred = total.along(mean, np.eye(len(mean)))
    # Least squares on the outcomes, since the prior's mean may be too far off to start from.
    gaps = total.family.start(total.y) - centred.offset
    scale = np.sqrt(total.mass)
    rows, targets = np.vstack([total.X * scale[:, None], root]), np.r_[gaps * scale, 0 * mean]
    start = np.linalg.lstsq(rows, targets)[0].astype(np.float64)
    return descend(centred, start, penalty=root)
