"""Two broken lines around a function rho of one number, whose integrals have closed forms.

No finite set of values certifies an integral of an unknown function. So rho is read once, before
any row, and everything after is computed from the lines. exp(−upper)/∫exp(−lower) has a mass of at
most 1 whatever rho does between the points read, which is all that Theorem 2 needs of a prior.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from anyreg.arrays import Floats
from anyreg.errors import OptionError

# The first knots are 9% apart, at every distance from the mode between 1e-140 and 1e140.
RUNGS = 2.0 ** (np.arange(-465 * 8, 465 * 8) / 8)
LADDER = np.r_[-RUNGS[::-1], 0.0, RUNGS]
# Where rho has risen by this much, or overflowed, the lines go straight on, as far as `EDGE`.
HIGHEST, EDGE = 1e100, 1e150
# exp(rho) overflows near 700. An infinity that follows a lesser rise than this is a wall.
LEAST_OVERFLOW = 500
# The share of the mass that the outermost knots may hold, for the integral to count as finite.
MOST_TAIL = 1e-9
# A panel is halved while rho strays this far from its chord, and further where rho is high: at
# most 0.3% of its height, which a quadratic meets without halving.
TOLERANCE, MOST_EASING = 1e-4, 300
# Halving ends at so many knots, or at this share of the peak's width. The lines then lie wider.
MOST_KNOTS, NARROWEST = 100_000, 1e-9
# The relative rounding error of rho's values, and an allowance for that of a mean over the panels.
VALUE_ROUNDING, MEAN_ROUNDING = 1e-14, 1e-9
# A normal's mass beyond so many standard deviations underflows.
REACH = 39
# Over a panel of fewer standard deviations, the normal density is straight to ten digits.
THIN = 1e-5

IMPROPER = (
    "exp(-rho) must have a finite integral: on both sides, rho must come to rise at least as fast "
    "as 1.1 log|t|."
)


class Envelope:
    """Lines with lower ≤ rho − `least` ≤ upper on each panel where rho is convex or concave.

    Elsewhere that holds at three points of the panel, with twice the margin that they need.
    `log_mass` is log ∫exp(−lower), and `width` is about that integral.

    >>> laplace = Envelope(abs)
    >>> round(laplace.log_mass, 6), laplace.is_convex  # log 2
    (0.693147, True)
    """

    @np.errstate(all="ignore")
    def __init__(self, rho: Callable[[Any], Any]) -> None:
        self.mode, self.least = _mode(rho)

        def rise(points: Floats) -> Floats:
            return _read(rho, points) - self.least

        knots, values = _first_knots(rise, self.mode)
        self.width = math.exp(_log_mass(knots, values))
        apart = (np.abs(knots - self.mode) > self.width / 1024) | np.isin(knots, [0, self.mode])
        knots, values, strays = self._refined(rise, knots[apart], values[apart])
        # A convex or concave function strays from its chord by at most twice what its middle does.
        above, below = 2 * strays.max(axis=1), -2 * strays.min(axis=1)
        rounding = VALUE_ROUNDING * (abs(self.least) + np.abs(values))
        self._knots = np.r_[-EDGE, knots, EDGE]
        self._upper = _continued(knots, values, _at_knots(above) + rounding)
        # The margin of a high jump would reach far below any value that rho takes.
        drop = np.minimum(_at_knots(below), values - values.min() + 1)
        self._lower = _continued(knots, values, -drop - rounding)
        self.log_mass = _log_mass(self._knots, self._lower)
        share = np.diff(knots)[:-1] / (knots[2:] - knots[:-2])
        bulge = values[1:-1] - (1 - share) * values[:-2] - share * values[2:]
        self.is_convex = bool((bulge <= TOLERANCE / 1e4 + rounding[1:-1]).all())
        falls = np.diff(values) * np.where(knots[1:] > self.mode, -1, 1)
        # The distance from the mode to the last place where rho falls away from it, or 0.
        self.extent = float(
            np.abs(knots[1:] - self.mode)[falls > TOLERANCE + rounding[1:]].max(initial=0)
        )

    def _refined(
        self, rise: Callable[[Floats], Floats], knots: Floats, values: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """More knots, their values, and rho less its chord at each panel's quarters (k − 1, 3)."""
        quarters = np.array([0.25, 0.5, 0.75])
        rounding = VALUE_ROUNDING * abs(self.least)
        while True:
            gaps = np.diff(knots)
            points = knots[:-1, None] + gaps[:, None] * quarters
            found = rise(points.ravel()).reshape(points.shape)
            if not np.isfinite(found).all():
                raise _not_finite(points[~np.isfinite(found)][0])
            shares = (points - knots[:-1, None]) / gaps[:, None]
            strays = found - (values[:-1, None] + np.diff(values)[:, None] * shares)
            height = np.maximum(found.min(axis=1), 0)
            allowed = TOLERANCE * (1 + height / 10) * np.minimum(1 + height / 1e4, MOST_EASING)
            # A panel shares its margin with its neighbours, so those beside a jump must be short.
            worst = np.abs(strays).max(axis=1)
            shared = _at_knots(worst) / 8
            split = np.max([worst, shared[:-1], shared[1:]], axis=0) > allowed + rounding
            split &= gaps > NARROWEST * self.width + VALUE_ROUNDING * np.abs(knots[1:])
            if not split.any() or len(knots) > MOST_KNOTS:
                return knots, values, strays
            places = np.flatnonzero(split) + 1
            knots = np.insert(knots, places, points[split, 1])
            values = np.insert(values, places, found[split, 1])

    def upper(self, points: Floats) -> Floats:
        right = np.searchsorted(self._knots, points).clip(1, len(self._knots) - 1)
        a, b = self._knots[right - 1], self._knots[right]
        # np.interp starts from the left end, whose value may swamp the answer.
        left_share, right_share = (b - points) / (b - a), (points - a) / (b - a)
        values: Floats = left_share * self._upper[right - 1] + right_share * self._upper[right]
        return values

    def least_tilted(self, slopes: Floats) -> float:
        """Σ over `slopes` of the least lower(t) + slope · (t − mode)."""
        offsets = self._knots - self.mode
        return sum(float((self._lower + slope * offsets).min()) for slope in slopes)

    def steepest(self) -> Floats:
        """How fast the lines rise towards −∞ and towards +∞."""
        rates: Floats = self._lower[[0, -1]] / EDGE
        return rates

    @np.errstate(all="ignore")
    def expected(self, mean: float, deviation: float) -> tuple[float, float, float]:
        """The mean of the upper line over N(mean, deviation²), and its two derivatives in mean."""
        from scipy.special import ndtr

        if not (deviation > 0 and abs(mean) + REACH * deviation < EDGE):
            return math.inf, 0.0, 0.0
        first = np.searchsorted(self._knots, mean - REACH * deviation) - 1
        last = np.searchsorted(self._knots, mean + REACH * deviation, side="right") + 1
        knots, values = self._knots[first:last], self._upper[first:last]
        z, gaps = (knots - mean) / deviation, np.diff(knots) / deviation
        a, b = z[:-1], z[1:]
        density, tail = np.exp(-z * z / 2) / math.sqrt(2 * math.pi), ndtr(-np.abs(z))
        # Each panel's chance, its E[z], and the shares of that chance that go to its two ends.
        chance = np.where((a < 0) & (b > 0), 1 - tail[:-1] - tail[1:], np.abs(np.diff(tail)))
        moment = -np.diff(density)
        left, right = (b * chance - moment) / gaps, (moment - a * chance) / gaps
        if (thin := gaps < THIN).any():
            near, far = (density[:-1] * gaps)[thin], (density[1:] * gaps)[thin]
            left[thin], right[thin] = near / 3 + far / 6, near / 6 + far / 3
            chance[thin] = (near + far) / 2
            moment[thin] = (a[thin] * near + b[thin] * far) / 2
        value, slopes = float(left @ values[:-1] + right @ values[1:]), np.diff(values) / gaps
        return (
            value + MEAN_ROUNDING * (1 + abs(value)),
            float(slopes @ chance / deviation),
            float(slopes @ moment / deviation / deviation),
        )


def _read(rho: Callable[[Any], Any], points: Floats) -> Floats:
    """rho at each point, in one call if it takes arrays. NaN and overflow are read as +∞."""
    try:
        values = np.asarray(rho(points.copy()))
    except (TypeError, ValueError, IndexError):
        values = np.empty(0)
    if values.shape != points.shape:
        values = np.array([_read_one(rho, point) for point in points.tolist()])
    if values.shape != points.shape or values.dtype.kind not in "fiu":
        raise OptionError("rho must map each number to one real number, as abs does.")
    return np.where(np.isnan(values), np.inf, values.astype(np.float64))


def _read_one(rho: Callable[[Any], Any], point: float) -> Any:
    try:
        return rho(np.float64(point))
    except (ArithmeticError, ValueError):
        return math.inf
    except (TypeError, IndexError) as error:
        raise OptionError(f"rho must be a function of one number, as abs is: {error}.") from error


def _mode(rho: Callable[[Any], Any]) -> tuple[float, float]:
    """The lowest point found and rho there. Each ladder comes twenty times nearer than the last."""
    mode, least = 0.0, float(_read(rho, np.zeros(1))[0])
    for _ in range(20):
        values = _read(rho, mode + LADDER)
        best = int(values.argmin())
        if not values[best] < least - TOLERANCE / 100:
            break
        mode, least = mode + float(LADDER[best]), float(values[best])
    if least < -HIGHEST and abs(mode) > 1:
        raise OptionError(IMPROPER)
    if not math.isfinite(least):
        raise _not_finite(mode)
    return mode, least


def _first_knots(rise: Callable[[Floats], Floats], mode: float) -> tuple[Floats, Floats]:
    """The ladder and its values, as far out as they are of use."""
    knots = np.unique(np.r_[mode + LADDER, 0.0])
    values = rise(knots)
    first, last = np.flatnonzero(values < HIGHEST)[[0, -1]]
    for end, beyond in ((first, first - 1), (last, last + 1)):
        if 0 <= beyond < len(knots) and values[end] < LEAST_OVERFLOW:
            raise _not_finite(knots[beyond])
    knots, values = knots[first : last + 1], values[first : last + 1]
    if not np.isfinite(values).all():
        raise _not_finite(knots[~np.isfinite(values)][0])
    outermost = (np.log(np.abs(knots[[0, -1]] - mode)) - values[[0, -1]]).max()
    rising = values[0] > values[1] and values[-1] > values[-2]
    if not (rising and outermost < math.log(MOST_TAIL) + _log_mass(knots, values)):
        raise OptionError(IMPROPER)
    return knots, values


def _not_finite(point: float) -> OptionError:
    return OptionError(
        f"rho is infinite, NaN or too steep at {point:g}. It must be finite everywhere, since the "
        "bound averages it over a normal distribution. Use a steep slope in place of a wall."
    )


def _at_knots(margins: Floats) -> Floats:
    """For each knot, the greater margin of its two panels, and at least 0."""
    greater: Floats = np.maximum(np.r_[0, margins], np.r_[margins, 0]).clip(0)
    return greater


def _continued(knots: Floats, values: Floats, margins: Floats) -> Floats:
    """values + margins, between the values that their outermost chords reach at ±`EDGE`."""
    ends, inner = [0, -1], [1, -2]
    rates = (values[ends] - values[inner]) / np.abs(knots[ends] - knots[inner])
    line = values + margins
    left, right = np.minimum(line[ends] + rates * (EDGE - np.abs(knots[ends])), 1e300)
    continued: Floats = np.r_[left, line, right]
    return continued


def _log_mass(knots: Floats, values: Floats) -> float:
    """log ∫exp(−line) for the broken line through these points."""
    from scipy.special import exprel, logsumexp

    lengths = np.log(np.diff(knots)) + np.log(exprel(-np.abs(np.diff(values))))
    return float(logsumexp(lengths - np.minimum(values[:-1], values[1:])))
