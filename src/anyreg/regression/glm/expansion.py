"""Maximum-likelihood fits at close looks, from a cubic expansion of the loss about an earlier fit.

Let a fit move the predictors by δ, with |δ| ≤ r. In both families the loss's fourth derivative is at
most its second, which changes by at most the factor eʳ. So the expansion's information is off by at
most r²eʳ/2 of itself, and its estimate by r²eʳ/6 of the move, both in the model's standard errors.
"""

from dataclasses import dataclass

import numpy as np

from anyreg.arrays import Floats
from anyreg.regression.glm.sample import Coefficients, Maximum, Sample

# The largest r, and the largest move in standard errors. They keep both errors below 0.001.
MOST_REACH, MOST_MOVE = 0.04, 3.5
# Each step on the cubic cuts its error by the factor r or more.
STEPS = 4
# The pairs of columns are formed so many numbers at a time, which keeps them in the cache.
BLOCK_CELLS = 2**17


@dataclass
class Expansion:
    """Sums over the first `rows` kept rows at the fit `about`, with the weights as they were given.

    `squares` (2, k, k) holds the information and the scores' products, and `cubes` (2, k, k, k)
    their derivatives. `widest` is the most that a move of one standard error, at `about`, does to
    any predictor.
    """

    about: Maximum
    weight_scale: float
    gradient: Floats
    squares: Floats
    cubes: Floats
    widest: float = 0.0
    rows: int = 0

    @classmethod
    def around(cls, maximum: Maximum, sample: Sample) -> "Expansion":
        k = len(sample.Z)
        sums = np.zeros(k), np.zeros((2, k, k)), np.zeros((2, k, k, k))
        return cls(maximum, sample.weight_scale, *sums)

    @np.errstate(all="ignore")  # a wild new row fails the tests of reach
    def maximum(self, sample: Sample) -> Maximum | None:
        """The fit to `sample`, which has the same frame and more rows, unless it is too far off."""
        self._add(sample.part(slice(self.rows, None), self.weight_scale))
        self.rows = len(sample.y)
        if not self.widest < 1 / MOST_REACH or not np.isfinite(self.cubes).all():
            return None
        inverse, step = np.linalg.inv(self.squares[0]), np.zeros(len(self.gradient))
        for _ in range(STEPS):
            step = -inverse @ (self.gradient + self.cubes[0] @ step @ step / 2)
        # The information has only grown, so this is at least the move at `about`.
        move = np.sqrt(step @ self.squares[0] @ step)
        if not (move <= MOST_MOVE and move * self.widest <= MOST_REACH):
            return None
        rescale = self.weight_scale / sample.weight_scale
        information, products = self.squares + self.cubes @ step
        root = np.linalg.inv(np.linalg.cholesky(information * rescale)).T.astype(np.float64)
        fit = Coefficients(sample.frame, self.about.coefficients.theta + step)
        free, heading = self.about.free, self.about.heading
        return Maximum(fit, root, free, heading, products * rescale**2, np.nan)

    def _add(self, sample: Sample) -> None:
        eta = sample.predictor(self.about.coefficients.theta)
        family, (ones, hits, _), k = sample.family, sample.squares, len(sample.Z)
        slope, curvature = family.derivatives(eta, sample.y)
        information = sample.mass * curvature
        levels = np.array([information, sample.score_squares(eta)])
        changes = np.array(
            [information * family.skew(eta), 2 * curvature * (family.mean(eta) * ones - hits)]
        )
        self.gradient += sample.Z @ (sample.mass * slope)
        # A move also shows in a row's squared score, in proportion to the row's own information.
        stress = np.maximum(curvature * ones / sample.mass, 1.0)
        size = BLOCK_CELLS // k**2
        for start in range(0, len(eta), size):
            block = slice(start, start + size)
            Z = sample.Z[:, block]
            self.squares += (levels[:, None, block] * Z) @ Z.T
            pairs = (Z[:, None] * Z).reshape(k * k, -1)
            weighted = (changes[:, None, block] * Z).reshape(2 * k, -1)
            self.cubes += (weighted @ pairs.T).reshape(self.cubes.shape)
            spread = np.square(self.about.root.T @ Z).sum(axis=0) * stress[block]
            self.widest = float(np.maximum(self.widest, np.sqrt(spread.max())))
