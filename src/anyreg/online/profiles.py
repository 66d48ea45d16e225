"""A GLM's loss with some contrasts held: its least value, and the ends of its sublevel sets.

Both follow a convex profile p(s) = inf over u of L(origin + free u + s · direction).
"""

import math
import sys
from functools import cached_property

import numpy as np

from anyreg.arrays import Floats
from anyreg.online.glm_loss import GlmLoss
from anyreg.online.newton import Descent, descend
from anyreg.online.rank import SPAN_TOLERANCE, exceeds_rounding
from anyreg.online.separation import Separation
from anyreg.online.tangents import Tangents

# Ends a search that does not settle. What it has found by then is still an outer bound.
MOST_STAGES = 200
# One stage may multiply the loss by this much, which Newton's method can still undo.
MOST_GROWTH = 1e3
# A move in η that one stage can make from the origin, and one beyond which rounding takes over.
FIRST_MOVE, LAST_MOVE = 16.0, 1e10
# Beyond these a loss, or a held value, would overflow at the next stage.
LARGEST_LOSS, LARGEST_VALUE = 1e100, 1e290
# Within this of the level, a tangent errs by about its square, which is `SOLVED`.
NEAR_LEVEL, SOLVED = 1e-5, 1e-10
# A move below this share of the place is lost in rounding, and would repeat for ever.
LEAST_MOVE = 1e-14
# With a gap below this, Newton's next step may be all rounding error, and is not taken.
NOISY_GAP = 1e-9


class Profiles:
    """For X (n, k) of full rank. The ellipsoid ‖root (θ − origin)‖ only guides the search."""

    def __init__(self, total: GlmLoss, origin: Floats, root: Floats) -> None:
        self._total, self._origin, self._value = total, origin, total(origin)
        self._axes = np.linalg.inv(root).astype(np.float64)

    @cached_property
    def _fit(self) -> Descent:
        return descend(self._total, self._origin)

    @cached_property
    def _separation(self) -> Separation:
        return Separation(self._total, self._fit)

    @cached_property
    def _tangents(self) -> Tangents:
        return Tangents(self._total.along(self._origin, self._axes))

    @property
    def minimum(self) -> float:
        """A lower bound on inf L."""
        return max(self._fit.value - self._fit.gap, 0.0)

    def interval(self, c: Floats, level: float) -> tuple[float, float]:
        """Outer bounds on cᵀθ over {L ≤ level}, which must not be empty, for c (k,)."""
        size = math.hypot(*c)
        if not size:
            return 0.0, 0.0
        return -size * self.end(-c / size, level), size * self.end(c / size, level)

    def intervals(self, C: Floats, level: float) -> Floats:
        """`interval` for each row of C (m, k), as (m, 2)."""
        ends = np.full((len(C), 2), np.nan)
        if self._separation.is_ruled_out:
            white = C @ self._axes
            found = self._tangents.ends(np.concatenate([-white, white]), level)
            ends = (C @ self._origin)[:, None] + found.reshape(2, -1).T * [-1, 1]
        for row in np.flatnonzero(~np.isfinite(ends).all(axis=1)):
            ends[row] = self.interval(C[row], level)
        return ends

    def each_least(self, C: Floats, values: Floats) -> Floats:
        """`least` for each row of C (m, k) alone."""
        found = np.full(len(C), np.nan)
        if self._separation.is_ruled_out:
            found = self._tangents.least(C @ self._axes, values - C @ self._origin)
        for row in np.flatnonzero(~np.isfinite(found)):
            found[row] = self.least(C[row, None], values[row, None])
        return found

    @np.errstate(all="ignore")
    def end(self, c: Floats, level: float) -> float:
        """The upper of those bounds, for a unit vector c (k,)."""
        if self._separation.is_unbounded(c):
            return math.inf
        basis = np.linalg.svd(c[None])[2]
        line, direction = self._line(basis, basis[:1] @ c)
        deviation = math.hypot(*c @ self._axes) / float(c @ direction)
        place = min(deviation * math.sqrt(2 * max(level - self._value, 1)), FIRST_MOVE)
        point, end = None, math.inf
        for _ in range(MOST_STAGES):
            point = _advance(line, point, place, level)
            place, excess = point.theta[-1], point.value - point.gap - level
            # Each tangent lies under p, so it reaches the level at or beyond the end.
            crossing = place - excess / point.held_slope[0] if point.held_slope[0] > 0 else math.inf
            # Far below the level p may be flat, and its slope all rounding error.
            if excess > -NEAR_LEVEL:
                settled, end = crossing >= end, min(end, crossing)
                if abs(excess) < NEAR_LEVEL and (point.gap < SOLVED or settled):
                    break
                if abs(crossing - place) < LEAST_MOVE * abs(place):
                    break
            place = min(crossing, place + 3 * abs(place) + deviation)
        return float(c @ self._origin + end * (c @ direction))

    @np.errstate(all="ignore")
    def least(self, C: Floats, values: Floats) -> float:
        """A lower bound on inf{L(θ): Cθ = values}, for C (q, k). inf if no θ solves that."""
        sizes = np.abs(C).max(axis=1, initial=0)
        sizes[sizes == 0] = 1
        C, values = C / sizes[:, None], np.clip(values / sizes, -LARGEST_VALUE, LARGEST_VALUE)
        left, singular, basis = np.linalg.svd(C)
        rank = int(exceeds_rounding(singular).sum())
        if math.hypot(*values @ left[:, rank:]) > SPAN_TOLERANCE * math.hypot(*values):
            return math.inf
        if not rank:
            return self.minimum
        shift = values @ left[:, :rank] / singular[:rank] - basis[:rank] @ self._origin
        distance = math.hypot(*shift)
        heading = shift / distance if distance else np.eye(rank)[0]
        line, direction = self._line(basis, heading)
        goal = distance / (heading @ basis[:rank] @ direction)
        point, place, least = None, FIRST_MOVE, self.minimum
        for _ in range(MOST_STAGES):
            point = _advance(line, point, min(place, goal), None)
            place, lower = point.theta[-1], point.value - point.gap
            if place == goal:
                return max(least, lower)
            # Beyond `place`, p lies above its chord from the origin.
            least = max(least, self._value + (lower - self._value) * (goal / place))
            if place > LAST_MOVE or lower > LARGEST_LOSS:
                break
            place *= 8
        return float(min(least, sys.float_info.max))

    def _line(self, basis: Floats, heading: Floats) -> tuple[GlmLoss, Floats]:
        """L in the coordinates (u, s), and the direction of s, scaled to move η by at most 1.

        The first rows of the orthogonal `basis` (k, k) are held, and move along `heading` (q,).
        """
        held, free = basis[: len(heading)], basis[len(heading) :]
        direction = self._axes @ np.linalg.lstsq(held @ self._axes, heading, rcond=0)[0]
        direction += (heading - held @ direction) @ held
        direction /= np.abs(self._total.X @ direction).max()
        return self._total.along(self._origin, np.column_stack([free.T, direction])), direction


def _advance(line: GlmLoss, last: Descent | None, place: float, level: float | None) -> Descent:
    """The profile at s = `place`, or as far towards it as is safe. It is rough far from `level`."""
    theta = np.zeros(line.X.shape[1])
    tangent: Floats = np.zeros(len(theta) - 1)
    if last is not None:
        theta = last.theta + (last.step if last.gap > NOISY_GAP and math.isfinite(last.gap) else 0)
        tangent = -np.linalg.solve(last.root[:-1, :-1], last.root[:-1, -1]).astype(np.float64)
    ceiling = MOST_GROWTH * (1 + (line(theta) if last is None else last.value))
    for _ in range(100):
        start = np.append(theta[:-1] + (place - theta[-1]) * tangent, place)
        if line(start) <= ceiling:
            break
        place = (place + theta[-1]) / 2
    if level is None:
        return descend(line, start, held=1)
    return descend(line, start, held=1, enough=lambda value: abs(value - level) / 100)
