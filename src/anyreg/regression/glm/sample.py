"""The rows up to one look, in whitened coordinates, and their fits by Newton's method."""

from dataclasses import dataclass

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.inference.numerics import or_one
from anyreg.online.families import Family
from anyreg.regression.epochs.least_squares import Frame, compress

BLOCK_ROWS = 8192
MOST_STEPS = 200
# The linearisation's ridge, in units of U₀, so that the columns' units do not matter.
RIDGE = 0.05


@dataclass(frozen=True)
class Coefficients:
    """A fit θ in the whitened coordinates of `frame`."""

    frame: Frame
    theta: Floats

    def within(self, frame: Frame) -> Floats | None:
        """The same fit in a later frame, unless the columns have been shifted anew."""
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

    Under separation it runs off to infinity along `free` @ `heading`.
    """

    coefficients: Coefficients
    root: Floats
    free: Floats
    heading: Floats
    score_products: Floats
    residual_sum: float

    def at(self, target: Floats, estimable: Flags) -> tuple[Floats, Floats]:
        """For whitened contrasts (k, q): estimates, NaN or ±inf if none exist, and V⁻¹c."""
        theta, escaping = self.coefficients.theta, self.free.T @ target
        separated = np.sum(escaping**2, axis=0) > 1e-12 * np.sum(target**2, axis=0)
        speed, most = (
            self.heading @ escaping,
            np.linalg.norm(escaping, axis=0) * np.linalg.norm(self.heading),
        )
        # Two groups that both run off leave their difference open.
        heading = np.where(np.abs(speed) > 1e-5 * most, np.copysign(np.inf, speed), np.nan)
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

    def predictor(self, theta: Floats) -> Floats:
        return theta @ self.Z + self.offset

    def ridge_fit(self, start: Coefficients | None) -> tuple[Coefficients, Floats, float]:
        """A rough fit that always exists, a root of its covariance, and the dispersion."""
        ridge = np.sqrt(RIDGE / np.arange(1, len(self.Z) + 1))
        theta, root, _ = self._newton(start, ridge, 0.05)
        eta = self.predictor(theta)
        # A ratio of sums, which one badly fitted row cannot blow up. Uneven weights raise it too.
        expected = self.mass @ self.family.derivatives(eta, self.y)[1] * (1 - len(theta) / self.n)
        dispersion = max(self._score_squares(eta).sum() / max(expected, 1e-9), 1.0)
        return Coefficients(self.frame, theta), root, dispersion

    def maximum(self, start: Coefficients | None) -> Maximum:
        theta, root, step = self._newton(start, np.zeros(len(self.Z)), 1e-7)
        eta, free = self.predictor(theta), np.zeros((len(theta), 0))
        # A separated row is still moving, or has gone so far that it no longer counts.
        curvature = self.family.derivatives(eta, self.y)[1]
        gone = (np.abs(step @ self.Z) > 0.01) | (
            curvature < 1e-11 * max(1.0, curvature.max(initial=0.0))
        )
        if gone.any():
            values, vectors = _singular(self.Z[:, ~gone].T)
            free = vectors[:, values < 1e-12]
        root -= free @ (free.T @ root)
        squares = self._score_squares(eta)
        typical = self.squares[0].sum() / or_one(self.mass.sum())
        residual_sum = float(squares.sum() / or_one(typical) * self.weight_scale)
        fit = Coefficients(self.frame, theta)
        return Maximum(fit, root, free, free.T @ step, self._products(squares), residual_sum)

    def _score_squares(self, eta: Floats) -> Floats:
        """Σ m²(y − μ)² for each kept row, or 0 where that is only rounding error."""
        mean, (ones, hits, squares) = self.family.mean(eta), self.squares
        found: Floats = squares - mean * (2 * hits - mean * ones)
        return np.where(found > 1e-14 * (squares + ones), found, 0.0)

    def _newton(
        self, start: Coefficients | None, ridge: Floats, tolerance: float
    ) -> tuple[Floats, Floats, Floats]:
        """θ, a root of the inverse information, and the last step."""
        prior, centre = ridge[:, None] * self.anchors, ridge * self.centre

        def objective(theta: Floats, eta: Floats) -> float:
            penalty = np.sum((prior @ theta - centre) ** 2) / 2
            return float(self.mass @ self.family.loss(eta, self.y) + penalty)

        theta, eta = self._start(start)
        for _ in range(MOST_STEPS):
            slope, curvature = self.family.derivatives(eta, self.y)
            gradient = self.Z @ (self.mass * slope) + prior.T @ (prior @ theta - centre)
            root = self._inverse_root(self.mass * curvature, prior)
            step = -root @ (gradient @ root)
            moved, gain = step @ self.Z, -float(gradient @ step)
            farthest = np.abs(moved).max(initial=0.0)
            # A step that moves no predictor by more than 1 always descends.
            if farthest > 1:
                before = objective(theta, eta)
                while farthest > 1 and not objective(theta + step, eta + moved) <= before:
                    step, moved, farthest = step / 2, moved / 2, farthest / 2
            theta, eta = theta + step, eta + moved
            if farthest < tolerance or gain < (1e-11 if farthest > 0.01 else 1e-18):
                break
        return theta, root, step

    def _start(self, start: Coefficients | None) -> tuple[Floats, Floats]:
        """An earlier fit, unless it is wild on these rows; then least squares on the link scale."""
        near = self.family.start(self.y)
        if start is not None and (theta := start.within(self.frame)) is not None:
            eta = self.predictor(theta)
            if np.all((near.min() - 15 < eta) & (eta < near.max() + 8)):
                return theta, eta
        weights = self.mass * self.family.derivatives(near, self.y)[1]
        root = self._inverse_root(weights, self.anchors[:0])
        theta = root @ (self.Z @ (weights * (near - self.offset)) @ root)
        # An extrapolation far above every outcome would take a step for each unit to come down.
        limit = max(near.max(initial=0.0), self.offset.max(initial=0.0)) + 30
        while (eta := self.predictor(theta)).max(initial=0.0) > limit:
            theta = theta / 2
        return theta, eta

    def _inverse_root(self, weights: Floats, prior: Floats) -> Floats:
        """R with RRᵀ = (Σ weight·zzᵀ + priorᵀprior)⁻¹."""
        values, vectors = np.linalg.eigh(self._products(weights) + prior.T @ prior)
        if values.min(initial=np.inf) > 1e-12 * values.max(initial=0.0):
            return np.asarray(vectors / np.sqrt(values))
        # The products have lost the flattest direction, but the rows still hold it.
        values, vectors = _singular(np.concatenate([(self.Z * np.sqrt(weights)).T, prior]))
        return np.asarray(vectors / np.where(values > 1e-13 * values.max(), values, np.inf))

    def _products(self, weights: Floats) -> Floats:
        """Σ weight·zzᵀ."""
        total, scale = np.zeros((len(self.Z), len(self.Z))), np.sqrt(weights)
        for start in range(0, len(scale), BLOCK_ROWS):
            block = self.Z[:, start : start + BLOCK_ROWS] * scale[start : start + BLOCK_ROWS]
            total += block @ block.T
        return total


def _singular(rows: Floats) -> tuple[Floats, Floats]:
    """A singular value and a right singular vector for every column."""
    _, values, vectors = np.linalg.svd(compress(rows, np.zeros((rows.shape[1],) * 2)))
    return values, vectors.T
