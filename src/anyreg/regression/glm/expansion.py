"""Maximum-likelihood fits at close looks, from a cubic expansion of the loss about an earlier fit.

Let a fit move the predictors by at most r. In both families the loss's fourth derivative is at most
its second, which changes by at most the factor eʳ. So the expansion's information is off by at most
r²eʳ/2 of itself, and its estimate by r²eʳ/6 of the move, both in the model's standard errors.
The few rows whose predictors move most are not expanded.
"""

import numpy as np

from anyreg.arrays import Floats
from anyreg.regression.glm.sample import Coefficients, Maximum, Sample

# The largest r, and the largest move in standard errors. They keep both errors below 0.001.
MOST_REACH, MOST_MOVE = 0.04, 3.5
# A row is not expanded if its predictor can move this many times as far as a typical one.
FAR = 2.0
# Newton's method ends with a step below this, in standard errors and in those rows' predictors.
LAST_STEP, MOST_STEPS = 1e-4, 8
# The pairs of columns are formed so many numbers at a time, which keeps them in the cache.
BLOCK_CELLS = 2**16
# The memory of an expansion is the cube of its columns, and its cost that of 2 + k²/150 fits.
MOST_COLUMNS, LEAST_FITS, SQUARE_PER_FIT = 64, 2, 150


class Expansion:
    """Sums over the expanded rows at the fit `about`, which must be finite.

    `_squares` (2, k, k) holds the information and the scores' products, and `_cubes` (2, k, k, k)
    their derivatives. A move of one standard error shifts no such row by more than `_widest`.
    """

    def __init__(self, about: Maximum, sample: Sample) -> None:
        k = len(sample.Z)
        self._about, self._weight_scale = about, sample.weight_scale
        self._metric = np.linalg.inv(about.root)
        self._gradient, self._step = np.zeros((2, k))
        self._squares, self._cubes = np.zeros((2, k, k)), np.zeros((2, k, k, k))
        self._rows, self._far = 0, np.zeros(0, np.int64)
        spreads = self._spreads(sample, sample.predictor(about.coefficients.theta))
        typical = np.sqrt(sample.mass @ spreads**2 / sample.mass.sum())
        self._widest = float(min(FAR * typical, spreads.max()))

    def pays(self, before: Floats) -> bool:
        """Whether it would serve enough looks, if the fit goes on moving as from θ = `before`."""
        reach = self._widest * np.linalg.norm(
            self._metric @ (self._about.coefficients.theta - before)
        )
        return bool(reach**2 * (LEAST_FITS + len(before) ** 2 / SQUARE_PER_FIT) < MOST_REACH**2)

    @np.errstate(all="ignore")  # a wild new row fails the tests of the move
    def maximum(self, sample: Sample) -> Maximum | None:
        """The fit to `sample`, which has more rows, unless it is too far off."""
        about = self._about.coefficients
        if sample.frame is not about.frame:
            return None
        self._add(sample.part(slice(self._rows, None), self._weight_scale))
        far = sample.part(self._far, self._weight_scale)
        try:
            if (information := self._solve(far)) is None:
                return None
            rescale = self._weight_scale / sample.weight_scale
            root = np.linalg.inv(np.linalg.cholesky(information * rescale)).T.astype(np.float64)
        except np.linalg.LinAlgError:
            return None
        theta = about.theta + self._step
        products = self._squares[1] + self._cubes[1] @ self._step
        products += (far.Z * far.score_squares(far.predictor(theta))) @ far.Z.T
        fit, free, heading = Coefficients(about.frame, theta), self._about.free, self._about.heading
        return Maximum(fit, root, free, heading, products * rescale**2, np.nan)

    def _solve(self, far: Sample) -> Floats | None:
        """Move `_step` to the minimum, and give the information there if it is within reach."""
        for _ in range(MOST_STEPS):
            eta, bend = (
                far.predictor(self._about.coefficients.theta + self._step),
                self._cubes[0] @ self._step,
            )
            slope, curvature = far.family.derivatives(eta, far.y)
            gradient = self._gradient + (self._squares[0] + bend / 2) @ self._step
            gradient += far.Z @ (far.mass * slope)
            information: Floats = (
                self._squares[0] + bend + (far.Z * (far.mass * curvature)) @ far.Z.T
            )
            change = np.linalg.solve(information, gradient)
            self._step = self._step - change
            if np.abs(change @ far.Z).max(initial=np.sqrt(change @ gradient)) < LAST_STEP:
                reach = self._widest * np.linalg.norm(self._metric @ self._step)
                near = reach <= MOST_REACH and self._step @ information @ self._step <= MOST_MOVE**2
                return information if near else None
        return None

    def _spreads(self, sample: Sample, eta: Floats) -> Floats:
        """How far a move of one standard error can shift each predictor.

        A row that holds much information counts for more, as its squared score changes faster.
        """
        own = sample.family.derivatives(eta, sample.y)[1] * sample.squares[0] / sample.mass
        white = self._about.root.T @ sample.Z
        return np.asarray(np.sqrt(np.einsum("ij,ij->j", white, white) * np.maximum(own, 1.0)))

    def _add(self, sample: Sample) -> None:
        eta = sample.predictor(self._about.coefficients.theta)
        near = self._spreads(sample, eta) <= self._widest
        self._far = np.append(self._far, self._rows + np.flatnonzero(~near))
        self._rows += len(eta)
        eta = np.where(near, eta, 0.0)
        family, (ones, hits, _), k = sample.family, sample.squares, len(sample.Z)
        slope, curvature = family.derivatives(eta, sample.y)
        information = sample.mass * curvature
        levels = near * np.array([information, sample.score_squares(eta)])
        changes = near * np.array(
            [information * family.skew(eta), 2 * curvature * (family.mean(eta) * ones - hits)]
        )
        self._gradient += sample.Z @ (near * sample.mass * slope)
        size, (first, second) = BLOCK_CELLS // k**2 + 2 * k, np.tri(k).nonzero()
        cubes = np.zeros((2, k, len(first)))
        for start in range(0, len(eta), size):
            block = slice(start, start + size)
            Z = sample.Z[:, block]
            self._squares += (levels[:, None, block] * Z) @ Z.T
            cubes += (changes[:, None, block] * Z) @ (Z[first] * Z[second]).T
        self._cubes[..., first, second] += cubes
        self._cubes[..., second, first] = self._cubes[..., first, second]
