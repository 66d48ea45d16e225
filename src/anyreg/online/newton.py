"""Newton's method for a GLM's loss, with a lower bound on the infimum.

Let a Newton step change the rows' predictors by δ, and let λ² = Σwδ² for curvatures w. The slopes
α = ℓ′ + wδ are orthogonal to the free columns. If every |δ| ≤ 1, each α is a slope that its ℓ takes
somewhere, and the tangent there is at most wδ² below ℓ(η). Their sum gives inf L ≥ L − λ².
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from anyreg.arrays import Floats
from anyreg.online.glm_loss import GlmLoss

MOST_STEPS = 500
ROUNDING = 1e-15
# Under separation some |δ| stays above 1. We then go on until λ² is lost in rounding, when the rows
# concerned weigh less than that in all, and allow this multiple of it.
SEPARATED_MARGIN = 10


@dataclass(frozen=True)
class Descent:
    """Where Newton's method stopped. The infimum lies between `value − gap` and `value`.

    `step` (k,) is the next step, `root` (k, k) the Hessian's upper-triangular factor, and `pull`
    (held,) the infimum's slope in the held coordinates: that tangent, too, is a lower bound.
    """

    theta: Floats
    value: float
    gap: float
    step: Floats
    root: Floats
    pull: Floats


@np.errstate(all="ignore")
def descend(
    total: GlmLoss,
    theta: Floats,
    *,
    held: int = 0,
    penalty: Floats | None = None,
    enough: Callable[[float], float] = lambda value: 1e-11,
) -> Descent:
    """Minimise L(θ) + ½‖penalty θ‖² from `theta` (k,), leaving its last `held` entries alone.

    `enough` gives the gap at which to stop, from the current value.
    """
    free, mass = len(theta) - held, total.mass
    penalty = np.empty((0, len(theta))) if penalty is None else penalty
    for remaining in reversed(range(MOST_STEPS)):
        eta, strain = total.predictor(theta), penalty @ theta
        value = float(mass @ total.family.loss(eta, total.y) + strain @ strain / 2)
        slope, curvature = total.family.derivatives(eta, total.y)
        size = np.abs(slope)
        # The floor keeps rounding in the gradient from driving steps where the loss is flat.
        root = total.root(curvature + ROUNDING * (size.max(initial=0) + 1e-9), penalty)
        gradient = (mass * slope) @ total.X + strain @ penalty
        inverse = np.linalg.inv(root[:free, :free])
        white = gradient[:free] @ inverse
        step = np.concatenate([-inverse @ white, np.zeros(held)])
        decrement, reach = float(white @ white), np.abs(total.X @ step).max(initial=0)
        if reach <= 1 and decrement <= enough(value):
            gap = decrement
        elif decrement <= ROUNDING * (100 + mass @ size + value):
            gap = decrement * (1 if reach <= 1 else SEPARATED_MARGIN)
        elif not remaining or not math.isfinite(decrement):
            gap = math.inf
        else:
            # The curvature changes by at most exp(reach), so a short step is sure to gain.
            length = 1 if reach < 0.5 else _search(total, eta, step, strain, penalty, decrement)
            theta = theta + length * step
            continue
        break
    return Descent(theta, value, gap, step, root, gradient[free:] - white @ root[:free, free:])


def _search(
    total: GlmLoss, eta: Floats, step: Floats, strain: Floats, penalty: Floats, decrement: float
) -> float:
    """A multiple of `step` at which the slope, −`decrement` at first, has nearly vanished."""
    change, stretch = total.X @ step, penalty @ step
    reach, weighted = float(np.abs(change).max()), total.mass * change
    low, high, length = 0.0, math.inf, min(1.0, 8 / reach)
    for _ in range(120):
        slopes, _ = total.family.derivatives(eta + length * change, total.y)
        slope = (weighted @ slopes + stretch @ (strain + length * stretch)) / decrement
        # A long step must not pass the minimum, beyond which the loss may have risen all the way.
        if -0.1 <= slope <= (0.1 if length * reach < 2 else 0):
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
