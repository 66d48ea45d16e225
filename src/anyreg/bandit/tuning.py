"""Between rounds: learn the scales, the noise and the prior, and rebuild the models from sums."""

from dataclasses import dataclass

import numpy as np

from anyreg.arrays import Floats
from anyreg.bandit import rounds
from anyreg.bandit.rounds import BASE, FEATURES, FLAT, LOGISTIC, OFUL, POLICY, WORKING, X
from anyreg.inference.numerics import or_one

# The default bonus is √(BONUS_GROWTH · log rounds) standard errors: 1.7 after 2,000 rounds.
BONUS_GROWTH = 0.4
# A feature's scale is range^0.75 · sd^0.25. The sd alone would blow up features that are rarely on.
RANGE_POWER = 0.75
# Intercepts, and slopes together, start with half the rewards' variance each, a guess that is worth
# 4 coefficients. They never get less than a tenth, or exploration could stop for good.
PRIOR_SHARE, PRIOR_WORTH, LEAST_SHARE = 0.5, 4.0, 0.1
# Stands for the rewards' variance where they are 0 or 1 and the model is of log odds.
LOG_ODDS_VARIANCE = 2.0
# The least share of √(rows per arm) that every arm is played, however poor it looks.
LEAST_PLAYS = 0.5


@dataclass
class ModelSums:
    """Each model's Σ w·uuᵀ for u = [1, x − centre, y − base], and the range of each feature.

    `rows` counts the rows, discounted as the products are. `prior` is the prior variance of the
    intercept and of a slope, in units of σ². `counts` is each model's rows, and `noise` its own
    residual standard deviation over σ.
    """

    products: Floats
    extremes: Floats
    prior: Floats
    counts: Floats
    noise: Floats
    rows: float = 0.0

    def add(self, state: Floats, rows: Floats, memory: float) -> None:
        """Take in new rows. Earlier ones are discounted by `memory`."""
        contexts, centre = rows[:, X:], state[FEATURES:].reshape(2, -1)[0]
        if not self.rows and state[POLICY] < OFUL:
            centre[:], state[BASE] = contexts[0], 0.0 if state[LOGISTIC] else rows[0, WORKING]
        u = np.column_stack([np.ones(len(rows)), contexts - centre, rows[:, WORKING] - state[BASE]])
        u *= np.sqrt(rows[:, rounds.WEIGHT, None])
        self.products *= memory
        self.rows = self.rows * memory + len(rows)
        models = np.minimum(rows[:, rounds.ARM].astype(np.int64), len(self.products) - 1)
        self.counts = self.counts * memory + np.bincount(models, minlength=len(self.counts))
        for model in np.flatnonzero(np.bincount(models)):
            own = u[models == model]
            self.products[model] += own.T @ own
        if memory < 1 and np.isfinite(self.extremes).all():
            self.extremes = centre + (self.extremes - centre) * memory**0.25
        self.extremes[0] = np.minimum(self.extremes[0], contexts.min(axis=0))
        self.extremes[1] = np.maximum(self.extremes[1], contexts.max(axis=0))

    @property
    def prior_variances(self) -> Floats:
        return np.repeat(self.prior, [1, self.extremes.shape[1]])

    def standardised(self, state: Floats) -> Floats:
        scale = np.concatenate([[1.0], state[FEATURES:].reshape(2, -1)[1], [1.0]])
        products: Floats = self.products * scale * scale[:, None]
        return products

    def recentre(self, state: Floats) -> Floats:
        """Move the centres to the means, and return the variance of each feature and of y."""
        centre, first = state[FEATURES:].reshape(2, -1)[0], self.products[:, 0].sum(axis=0)
        origin = np.append(centre, state[BASE])
        moved = origin + first[1:] / first[0]
        step = np.append(0.0, moved - origin)
        self.products -= self.products[:, :, :1] * step
        self.products -= step[:, None] * self.products[:, :1]
        centre[:], state[BASE] = moved[:-1], moved[-1]
        variances: Floats = np.maximum(np.einsum("mii->i", self.products)[1:] / first[0], 0.0)
        return variances


def solve(sums: ModelSums, state: Floats, models: Floats) -> None:
    """Each model's posterior, from the sums and the prior alone."""
    size, products = len(sums.prior_variances), sums.standardised(state)
    scale = np.sqrt(np.outer(sums.prior_variances, sums.prior_variances))
    precision = np.eye(size) + products[:, :size, :size] * scale
    covariance = np.linalg.inv(precision) * scale
    models[:, : -2 - size] = covariance[:, np.tri(size, dtype=bool)]
    models[:, -2 - size : -2] = np.einsum("mij,mj->mi", covariance, products[:, :size, size])
    if state[POLICY] >= OFUL:
        models[:, -1] = np.linalg.slogdet(precision).logabsdet
    else:
        # An arm that pays seldom but well looks poor at first, so each keeps getting a few plays.
        # Until it pays it also looks quiet, so an arm with the usual noise gets fewer.
        share = np.clip(1 + LEAST_PLAYS - sums.noise, LEAST_PLAYS, 1.0)
        models[:, -2] = np.floor(share * np.sqrt(sums.rows / len(models)) - sums.counts)
        models[:, -1] = np.maximum(sums.noise, 1.0)


def retune(sums: ModelSums, state: Floats, models: Floats) -> None:
    """One empirical-Bayes step from the fit as it stands. Every rule is free of units."""
    size, scale = len(sums.prior_variances), state[FEATURES:].reshape(2, -1)[1]
    theta, diagonal = models[:, -2 - size : -2], np.cumsum(np.arange(size) + 1) - 1
    errors = np.column_stack([-theta, np.ones(len(theta))])
    residuals = np.maximum(np.einsum("mi,mij,mj->m", errors, sums.standardised(state), errors), 0.0)
    used = np.sum(1 - models[:, diagonal] / sums.prior_variances, axis=0)
    slopes, fitted = theta[:, 1:] * scale, not state[FLAT] and sums.rows > 1

    variances = sums.recentre(state)
    spread = (
        variances[:-1] ** ((1 - RANGE_POWER) / 2) * np.ptp(sums.extremes, axis=0) ** RANGE_POWER
    )
    scale[:] = (spread > 1e-14 * np.abs(sums.extremes[0])) / or_one(spread)
    scale /= np.sqrt(or_one(variances[:-1] @ scale**2))
    reward = LOG_ODDS_VARIANCE if state[LOGISTIC] else variances[-1]
    state[FLAT] = reward <= max(1e-28 * state[BASE] ** 2, 1e-200)
    if state[FLAT]:
        return

    freedom = fitted * np.array([used[0], used[1:].sum()])
    slopes /= np.where(scale > 0, scale, np.inf)
    sizes = fitted * np.array([theta[:, 0] @ theta[:, 0], np.sum(slopes**2)])
    signal = (sizes + PRIOR_WORTH * PRIOR_SHARE * reward) / (freedom + PRIOR_WORTH)
    noise = (fitted * residuals.sum() + reward) / (max(sums.rows - freedom.sum(), 0.0) + 1)
    noise = 1.0 if state[LOGISTIC] else max(noise, 1e-8 * reward)
    own = (fitted * residuals + PRIOR_WORTH * noise) / (sums.counts + PRIOR_WORTH)
    sums.noise = np.sqrt(own / noise) * (not state[LOGISTIC])
    sums.prior = np.maximum(signal, LEAST_SHARE * reward) / noise
    state[rounds.SIGMA] = np.sqrt(noise)
    if state[POLICY] == rounds.UCB:
        state[rounds.BONUS] = np.sqrt(BONUS_GROWTH * np.log(sums.rows + 10))
