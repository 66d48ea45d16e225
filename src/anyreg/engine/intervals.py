"""The interval, a slab cut by ellipsoids, and the evidence that is its exact inverse."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri_exp

from anyreg.arrays import Floats, Integers
from anyreg.engine.boundary import Boundary
from anyreg.engine.looks import PRIOR_SCALES, Geometry
from anyreg.online.theorem import threshold

SLAB_SHARE = 0.95
SLAB_COST = -np.log(SLAB_SHARE)
ELLIPSOID_COST = -np.log((1 - SLAB_SHARE) / len(PRIOR_SCALES))


@dataclass(frozen=True)
class Sequence:
    """The confidence sequence of one boundary. A *surprise* is log(1/α)."""

    boundary: Boundary

    def ends(self, geometry: Geometry, surprise: float) -> tuple[Floats, Floats]:
        """Lower and upper ends, infinite where the look is not usable."""
        lower, upper = np.full((2, len(geometry.n)), [[-np.inf], [np.inf]])
        usable = geometry.usable
        known = geometry if usable.all() else geometry[usable]
        square = self.boundary.square(surprise + SLAB_COST, _rows(known))
        lower[usable] = known.estimate - _reach(known, square, surprise, -1.0)
        upper[usable] = known.estimate + _reach(known, square, surprise, 1.0)
        return lower, upper

    def log_evidence(self, geometry: Geometry, value: float) -> Floats:
        """The largest surprise whose interval leaves `value` out; 0 where the look is not usable.

        It is at most the log of the larger weighted martingale at any θ with cᵀθ = `value`,
        so it is the log of an e-process.
        """
        from scipy.optimize.elementwise import find_root

        known = geometry[geometry.usable]
        rows, gap = _rows(known), value - known.estimate
        side = np.where(gap < 0, -1.0, 1.0)

        def surplus(square: Floats, index: Integers) -> Floats:
            surprise = self.boundary.surprise(square, rows[index]) - SLAB_COST
            return _reach(known[index], square, surprise, side[index]) ** 2 - gap[index] ** 2

        # At this surprise the fixed-sample interval alone holds the value.
        most = self.boundary.square(gap**2 / known.variance + 5, rows)
        square = np.zeros(len(rows))
        index = np.flatnonzero(surplus(square, np.arange(len(rows))) < 0)
        if len(index):
            square[index] = find_root(
                surplus,
                (square[index], most[index]),
                args=(index,),
                tolerances={"xatol": 1e-12, "xrtol": 1e-12},
            ).x
        evidence = np.zeros(len(geometry.n))
        evidence[geometry.usable] = self.boundary.surprise(square, rows) - SLAB_COST
        return evidence


def _rows(geometry: Geometry) -> Floats:
    # Without a slab z is idle, and any count serves to index the levels by it.
    return np.where(geometry.energy > 0, geometry.energy, 1000.0)


def _reach(
    look: Geometry, square: Floats, surprise: Floats | float, side: Floats | float
) -> Floats:
    """How far the interval extends from the estimate, upward (`side` 1) or downward (−1)."""
    radius = np.sqrt(
        look.inflation * np.maximum(threshold(look.penalty, surprise + ELLIPSOID_COST), 0)
    )
    cg = look.along * look.cc + look.cp
    gg = look.along * (cg + look.cp) + look.pp
    has_slab = (gg > 0) & np.isfinite(look.slab_variance)
    length = np.sqrt(np.where(has_slab, gg, 1.0))
    half_slab = np.sqrt(square * np.where(has_slab, look.slab_variance, 0.0))
    # Where the ellipsoid is a ball, c has these parts along G and across it.
    parallel = side * cg / length
    across = np.sqrt(np.maximum(look.cc * look.pp - look.cp**2, 0.0)) / length
    best = radius * parallel / np.sqrt(look.cc)
    height = np.clip(best, (look.middle - half_slab) / length, (look.middle + half_slab) / length)
    height = np.clip(height, -radius, radius)
    cut = height * parallel + across * np.sqrt((radius - height) * (radius + height))
    reach = np.where(has_slab, cut, radius * np.sqrt(look.cc)).min(axis=0)
    # Holding the fixed-sample interval keeps the last look right when the order is not arrival's.
    normal = -ndtri_exp(-np.maximum(surprise, 0.0) - np.log(2))
    widened: Floats = np.maximum(reach, normal * np.sqrt(look.variance))
    return widened
