"""Between rounds: learn the scales, the noise and the prior, and rebuild the models from sums."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from anyreg.arrays import Floats, Integers
from anyreg.bandit import rounds
from anyreg.bandit.rounds import BASE, FLAT, LOGISTIC, OFUL, POLICY, WORKING, X, features
from anyreg.inference.numerics import or_one

# The default bonus is √(BONUS_GROWTH · log rounds) standard errors: 1.6 after 2,000 rounds.
BONUS_GROWTH = 0.32
# With a kernel every context is somewhat new, which explores by itself.
KERNEL_BONUS_GROWTH = 0.16
# A feature's scale is range^0.75 · sd^0.25. The sd alone would blow up features that are rarely on.
RANGE_POWER = 0.75
# Intercepts, and slopes together, start with half the rewards' variance each, a guess that is worth
# 4 coefficients. They never get less than a tenth, or exploration could stop for good.
PRIOR_SHARE, PRIOR_WORTH, LEAST_SHARE = 0.5, 4.0, 0.1
# Stands for the rewards' variance where they are 0 or 1 and the model is of log odds.
LOG_ODDS_VARIANCE = 2.0
# The least share of √(rows per arm) that every arm is played, however poor it looks.
LEAST_PLAYS = 0.25
# And this much more for each high reward that was set aside, to see whether it comes again.
WINDFALL_PLAYS = 5.0
# From this size on, a call for each model is faster than one general inverse of them all.
CHOLESKY_FROM = 24


@dataclass
class ModelSums:
    """Each model's Σ w·uuᵀ for u = [1, x − centre, y − base], and the range of each feature.

    `rows` counts the rows, discounted as the products are. `prior` is the prior variance of the
    intercept, of a slope, and of a slope on the first `lifted` features, which are a kernel's, in
    units of σ². `counts` is each model's rows, and `noise` its own
    residual standard deviation over σ.
    """

    products: Floats
    extremes: Floats
    prior: Floats
    counts: Floats
    noise: Floats
    rows: float = 0.0
    lifted: int = 0

    def add(self, state: Floats, rows: Floats, memory: float) -> None:
        """Take in new rows. Earlier ones are discounted by `memory`."""
        contexts, centre = rows[:, X:], features(state)[rounds.CENTRES]
        low, high = np.fmin.reduce(contexts), np.fmax.reduce(contexts)
        seen = np.isfinite(self.extremes[0])
        if state[POLICY] < OFUL:
            np.copyto(centre, low, where=~seen & ~np.isnan(low))
            if not self.rows:
                state[BASE] = 0.0 if state[LOGISTIC] else rows[0, WORKING]
        self.products *= memory
        self.rows = self.rows * memory + len(rows)
        models = np.minimum(rows[:, rounds.ARM].astype(np.int64), len(self.products) - 1)
        self.counts = self.counts * memory + np.bincount(models, minlength=len(self.counts))
        for model in np.flatnonzero(np.bincount(models)):
            own = rows[models == model]
            u = np.empty((len(own), len(centre) + 2))
            u[:, 0], u[:, -1] = 1.0, own[:, WORKING] - state[BASE]
            np.subtract(own[:, X:], centre, out=u[:, 1:-1])
            u[np.isnan(u)] = 0.0
            if state[LOGISTIC]:
                u *= np.sqrt(own[:, rounds.WEIGHT, None])
            self.products[model] += u.T @ u
        if memory < 1:
            self.extremes = centre + (self.extremes - centre) * np.where(seen, memory**0.25, 1.0)
        self.extremes[0] = np.fmin(self.extremes[0], low)
        self.extremes[1] = np.fmax(self.extremes[1], high)

    def emptied(self) -> "ModelSums":
        extremes = np.full_like(self.extremes, np.inf) * [[1], [-1]]
        products, counts, noise = map(np.zeros_like, (self.products, self.counts, self.noise))
        return ModelSums(products, extremes, np.ones(3), counts, noise, lifted=self.lifted)

    @property
    def prior_variances(self) -> Floats:
        return self.prior[self.groups]

    @property
    def groups(self) -> Integers:
        """For each coefficient, the place of its variance in `prior`."""
        return np.repeat([0, 2, 1], [1, self.lifted, self.extremes.shape[1] - self.lifted])

    def standardised(self, state: Floats) -> Floats:
        scale = np.concatenate([[1.0], features(state)[rounds.INVERSE_SCALES], [1.0]])
        products: Floats = self.products * scale * scale[:, None]
        return products

    def recentre(self, state: Floats) -> Floats:
        """Move the centres to the means, and return the variance of each feature and of y."""
        centre, first = features(state)[rounds.CENTRES], self.products[:, 0].sum(axis=0)
        origin = np.append(centre, state[BASE])
        moved = origin + first[1:] / first[0]
        step = np.append(0.0, moved - origin)
        self.products -= self.products[:, :, :1] * step
        self.products -= step[:, None] * self.products[:, :1]
        centre[:], state[BASE] = moved[:-1], moved[-1]
        variances: Floats = np.maximum(np.einsum("mii->i", self.products)[1:] / first[0], 0.0)
        return variances


def _inverses(precisions: Floats) -> Floats:
    if precisions.shape[-1] < CHOLESKY_FROM:
        return np.asarray(np.linalg.inv(precisions))
    inverses = np.empty_like(precisions)
    for precision, inverse in zip(precisions, inverses, strict=True):
        factor, failed = dpotrf(precision.T)  # as it may, by rounding, for collinear features
        root = dtrtri(factor)[0]
        inverse[:] = np.linalg.inv(precision) if failed else root @ root.T
    return inverses


def solve(sums: ModelSums, state: Floats, models: Floats, windfalls: Integers) -> None:
    """Each model's posterior. `windfalls` counts its high rewards that are not believed yet."""
    size, products = len(sums.prior_variances), sums.standardised(state)
    scale = np.sqrt(np.outer(sums.prior_variances, sums.prior_variances))
    precision = np.eye(size) + products[:, :size, :size] * scale
    covariance = _inverses(precision) * scale
    models[:, : -2 - size] = covariance[:, np.tri(size, dtype=bool)]
    models[:, -2 - size : -2] = np.einsum("mij,mj->mi", covariance, products[:, :size, size])
    if state[POLICY] >= OFUL:
        models[:, -1] = np.linalg.slogdet(precision).logabsdet
    else:
        # An arm that pays seldom but well looks poor at first, so each keeps getting a few plays.
        # Until it pays it also looks quiet, so an arm with the usual noise gets fewer.
        share = np.clip(1 + LEAST_PLAYS - sums.noise, LEAST_PLAYS, 1.0)
        plays = sums.counts + rounds.waiting(state)[: len(models)]
        share += WINDFALL_PLAYS * windfalls
        models[:, -2] = np.floor(share * np.sqrt(sums.rows / len(models)) - plays)
        models[:, -1] = np.maximum(sums.noise, 1.0)
    if state[POLICY] == rounds.UCB:
        # An awaited round informs one of the directions that a model has to learn.
        directions = np.sum(1 - np.einsum("mii->mi", covariance) / sums.prior_variances, axis=1)
        weight = products[:, 0, 0].sum() / sums.rows if sums.rows else 1.0
        state[rounds.WORTH] = weight / max(directions.max(), 1.0)


def retune(sums: ModelSums, state: Floats, models: Floats) -> None:
    """One empirical-Bayes step from the fit as it stands. Every rule is free of units."""
    size, scale = len(sums.prior_variances), features(state)[rounds.INVERSE_SCALES]
    theta, diagonal = models[:, -2 - size : -2], np.cumsum(np.arange(size) + 1) - 1
    errors = np.column_stack([-theta, np.ones(len(theta))])
    residuals = np.maximum(np.einsum("mi,mij,mj->m", errors, sums.standardised(state), errors), 0.0)
    used = np.sum(1 - models[:, diagonal] / sums.prior_variances, axis=0)
    slopes, fitted = theta[:, 1:] * scale, not state[FLAT] and sums.rows > 1

    variances = sums.recentre(state)
    ranges = np.maximum(sums.extremes[1] - sums.extremes[0], 0.0)
    spread = variances[:-1] ** ((1 - RANGE_POWER) / 2) * ranges**RANGE_POWER
    scale[:] = (spread > 1e-14 * np.abs(sums.extremes[0])) / or_one(spread)
    scale[: sums.lifted], groups = 1.0, sums.groups  # their own sizes are what makes the kernel
    scale /= np.sqrt(or_one(np.bincount(groups[1:], variances[:-1] * scale**2)))[groups[1:]]
    reward = LOG_ODDS_VARIANCE if state[LOGISTIC] else variances[-1]
    state[FLAT] = reward <= max(1e-28 * state[BASE] ** 2, 1e-200)
    if state[FLAT]:
        return

    freedom = fitted * np.bincount(groups, used, 3)
    slopes /= np.where(scale > 0, scale, np.inf)
    sizes = fitted * np.bincount(groups, np.sum(np.c_[theta[:, 0], slopes] ** 2, axis=0), 3)
    signal = (sizes + PRIOR_WORTH * PRIOR_SHARE * reward) / (freedom + PRIOR_WORTH)
    noise = (fitted * residuals.sum() + reward) / (max(sums.rows - freedom.sum(), 0.0) + 1)
    noise = 1.0 if state[LOGISTIC] else max(noise, 1e-8 * reward)
    own = (fitted * residuals + PRIOR_WORTH * noise) / (sums.counts + PRIOR_WORTH)
    sums.noise = np.sqrt(own / noise) * (not state[LOGISTIC])
    sums.prior = np.maximum(signal, LEAST_SHARE * reward) / noise
    state[rounds.SIGMA] = np.sqrt(noise)
    if state[POLICY] == rounds.UCB:
        state[rounds.BONUS] = np.sqrt(
            (KERNEL_BONUS_GROWTH if sums.lifted else BONUS_GROWTH) * np.log(sums.rows + 10)
        )
