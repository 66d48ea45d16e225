"""The rows up to one look, in whitened coordinates, and their fits by Newton's method."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.inference.numerics import or_one
from anyreg.online.factors import stacked
from anyreg.online.families import Family
from anyreg.online.glm_loss import GlmLoss
from anyreg.online.newton import RUNNING, approach
from anyreg.online.rank import exceeds_rounding, inverse_root
from anyreg.regression.epochs.least_squares import Frame

# The linearisation's ridge, in units of U₀, so that the columns' units do not matter.
RIDGE = 0.05
# The last move in η of the linearisation's fit, which may be rough, and of the reported one.
ROUGH, PRECISE = 0.05, 1e-7
# A row with less than this share of the largest curvature has been separated.
FLAT = 1e-11
# A contrast with more than this share along the separated directions has no finite estimate.
ESCAPING = 1e-6
# Its sign is known only if its speed is above this share of the fastest possible.
CLEAR_HEADING = 1e-5
# An expanded square below this share of its terms is rounding error.
CANCELLED = 1e-14
# Keeps the dispersion finite when the model expects no variance at all.
LEAST_EXPECTED = 1e-9
# An earlier fit whose η lies further below or above the outcomes is slower than a fresh start.
WILD_BELOW, WILD_ABOVE = 15, 8
# A fresh start further above every outcome would take a step for each unit to come down.
HIGHEST_START = 30


@dataclass(frozen=True)
class Coefficients:
    """A fit θ in the whitened coordinates of `frame`."""

    frame: Frame
    theta: Floats

    def within(self, frame: Frame) -> Floats | None:
        """The same fit in a later frame, unless the columns have been shifted anew."""
        if frame is self.frame:
            return self.theta
        old, new = self.frame.shift, frame.shift
        if (old.anchor, old.constant) != (new.anchor, new.constant) or frame.rank < self.frame.rank:
            return None
        plain = np.zeros(len(frame.basis))
        plain[: len(self.frame.basis)] = self.frame.basis[:, : self.frame.rank] @ self.theta
        whitener = frame.basis[:, : frame.rank]
        pivots = whitener.any(axis=1)
        return np.asarray(np.linalg.solve(whitener[pivots], plain[pivots]), dtype=np.float64)


@dataclass(frozen=True)
class Maximum:
    """The maximum-likelihood fit. `root` is a root of its covariance under the model.

    Under separation it runs off to infinity along `free` @ `heading`. `residual_sum` is NaN
    for a fit that did not visit the rows.
    """

    coefficients: Coefficients
    root: Floats
    free: Floats
    heading: Floats
    score_products: Floats
    residual_sum: float

    @property
    def is_regular(self) -> bool:
        """Whether the fit is finite, and has a covariance in every direction."""
        return not self.free.size and bool(self.root.any(axis=0).all())

    def at(self, target: Floats, estimable: Flags) -> tuple[Floats, Floats]:
        """For whitened contrasts (k, q): estimates, NaN or ±inf if none exist, and V⁻¹c."""
        theta, escaping = self.coefficients.theta, self.free.T @ target
        separated = np.sum(escaping**2, axis=0) > ESCAPING**2 * np.sum(target**2, axis=0)
        speed, most = (
            self.heading @ escaping,
            np.linalg.norm(escaping, axis=0) * np.linalg.norm(self.heading),
        )
        # Two groups that both run off leave their difference open.
        heading = np.where(np.abs(speed) > CLEAR_HEADING * most, np.copysign(np.inf, speed), np.nan)
        estimates = np.where(estimable, np.where(separated, heading, theta @ target), np.nan)
        return estimates, self.root @ (self.root.T @ target) * np.isfinite(estimates)


@dataclass(frozen=True)
class Sample:
    """Z is (k, rows). A row stands for `mass` outcomes whose mean is y. `squares` (3, rows)
    holds Σm², Σm²y and Σm²y² over the rows that it merges.

    `anchors` are the rows that raised the rank, and `centre` is the first row's offset, negated:
    priors on `anchors` @ θ around it are free of the units of columns and of exposure.
    """

    family: Family
    n: int
    frame: Frame
    Z: Floats
    y: Floats
    mass: Floats
    offset: Floats
    cluster: Integers
    anchors: Floats
    centre: float
    weight_scale: float
    squares: Floats

    @cached_property
    def _total(self) -> GlmLoss:
        return GlmLoss(self.family, self.Z.T, self.y, self.mass, self.offset)

    def part(self, rows: slice | Integers, weight_scale: float, n: int | None = None) -> "Sample":
        """Some of the kept rows, with weights in units of `weight_scale`, for the look at `n`."""
        mass, squares = self.mass[rows], self.squares[:, rows]
        if (factor := self.weight_scale / weight_scale) != 1:
            mass, squares = mass * factor, squares * factor**2
        return replace(
            self,
            n=self.n if n is None else n,
            Z=self.Z[:, rows],
            y=self.y[rows],
            mass=mass,
            offset=self.offset[rows],
            cluster=self.cluster[rows],
            weight_scale=weight_scale,
            squares=squares,
        )

    def predictor(self, theta: Floats) -> Floats:
        return theta @ self.Z + self.offset

    def ridge_fit(self, start: Coefficients | None) -> tuple[Coefficients, Floats, float]:
        """A rough fit that always exists, a root of its covariance, and the dispersion."""
        ridge = np.sqrt(RIDGE / np.arange(1, len(self.Z) + 1))
        theta, eta, root, _ = self._fit(start, ridge, ROUGH)
        # A ratio of sums, which one badly fitted row cannot blow up. Uneven weights raise it too.
        expected = self.mass @ self._total.derivatives(eta)[1] * (1 - len(theta) / self.n)
        dispersion = max(self.score_squares(eta).sum() / max(expected, LEAST_EXPECTED), 1.0)
        return Coefficients(self.frame, theta), root, dispersion

    def maximum(self, start: Coefficients | None) -> Maximum:
        theta, eta, root, step = self._fit(start, np.zeros(len(self.Z)), PRECISE)
        free = np.zeros((len(theta), 0))
        # A separated row is still moving, or has gone so far that it no longer counts.
        curvature = self._total.derivatives(eta)[1]
        gone = (np.abs(step @ self.Z) > RUNNING) | (
            curvature < FLAT * max(1.0, curvature.max(initial=0.0))
        )
        if gone.any():
            _, values, vectors = np.linalg.svd(stacked(self.Z[:, ~gone].T))
            free = vectors[~exceeds_rounding(values, scale=1.0)].T
        root -= free @ (free.T @ root)
        squares = self.score_squares(eta)
        typical = self.squares[0].sum() / or_one(self.mass.sum())
        residual_sum = float(squares.sum() / or_one(typical) * self.weight_scale)
        fit = Coefficients(self.frame, theta)
        return Maximum(fit, root, free, free.T @ step, self._total.products(squares), residual_sum)

    def score_squares(self, eta: Floats) -> Floats:
        """Σ m²(y − μ)² for each kept row, or 0 where that is only rounding error."""
        mean, (ones, hits, squares) = self.family.mean(eta), self.squares
        found: Floats = squares - mean * (2 * hits - mean * ones)
        return np.where(found > CANCELLED * (squares + ones), found, 0.0)

    def _fit(
        self, start: Coefficients | None, ridge: Floats, tolerance: float
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """θ, its predictors, a root of the inverse information, and the last step."""
        prior, centre = ridge[:, None] * self.anchors, ridge * self.centre
        return approach(self._total, *self._start(start), prior, centre, tolerance)

    def _start(self, start: Coefficients | None) -> tuple[Floats, Floats]:
        """An earlier fit, unless it is wild on these rows; then least squares on the link scale."""
        if len(self.y) and start is not None and (theta := start.within(self.frame)) is not None:
            eta = self.predictor(theta)
            least, most = self.family.start(np.array([self.y.min(), self.y.max()]))
            if least - WILD_BELOW < eta.min() and eta.max() < most + WILD_ABOVE:
                return theta, eta
        near = self.family.start(self.y)
        curvature = self.family.derivatives(near, self.y)[1]
        root = inverse_root(self._total.root(curvature, self.anchors[:0]))
        theta = root @ (self.Z @ (self.mass * curvature * (near - self.offset)) @ root)
        limit = max(near.max(initial=0.0), self.offset.max(initial=0.0)) + HIGHEST_START
        while (eta := self.predictor(theta)).max(initial=0.0) > limit:
            theta = theta / 2
        return theta, eta
