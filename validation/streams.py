"""Simulated rows with a known effect. A stream takes a random generator and gives its rows."""

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

from tests.experiment_streams import rows
from tests.helpers import greedy_log, split_design

# An outcome takes a generator and each row's arm, 0 or 1.


def normal(effect=0.0, noisier=1):
    return lambda rng, arm: effect * arm + (1 + (noisier - 1) * arm) * rng.standard_normal(len(arm))


def centred_lognormal(rng, n, sigma):
    return rng.lognormal(0, sigma, n) - np.exp(sigma**2 / 2)


def skewed(sigma, effect=0.0, noisier=1):
    def outcome(rng, arm):
        return effect * arm + (1 + (noisier - 1) * arm) * centred_lognormal(rng, len(arm), sigma)

    return outcome


def opposite_skews(rng, arm):
    return (2 * arm - 1) * centred_lognormal(rng, len(arm), 1.5)


def conversions(rate):
    return lambda rng, arm: 1.0 * (rng.random(len(arm)) < rate)


def log_odds(base, effect):
    return lambda rng, arm: 1.0 * (rng.random(len(arm)) < expit(base + effect * arm))


def counts(effect):
    return lambda rng, arm: rng.poisson(2 * np.exp(effect * arm))


def bursty_counts(effect):
    """Negative binomial, with three times a Poisson count's variance in the control."""
    return lambda rng, arm: rng.geometric(1 / (1 + 2 * np.exp(effect * arm))) - 1


def split(n, outcome, share=0.5, columns=2):
    """(X, y) of a randomised test, with the arm as x0."""

    def draw(rng):
        X = split_design(rng, n, columns, share)
        return X, outcome(rng, X[:, 0])

    return draw


def skewed_mean(n, mean=0.0):
    return lambda rng: (np.ones((n, 1)), mean + centred_lognormal(rng, n, 1.5))


def late_arm(n, effect=0.0):
    """An arm with three times the noise that starts halfway."""

    def draw(rng):
        arm = (rng.random(n) < 0.3) & (np.arange(n) > n / 2)
        return np.c_[arm, np.ones(n)], normal(effect, 3)(rng, arm)

    return draw


def persistent(rng, n, persistence, lag=1):
    """A stationary series of variance 1 that follows its value `lag` rows earlier."""
    shocks = np.sqrt(1 - persistence**2) * rng.standard_normal(n + 200)
    return lfilter([1], [1, *[0] * (lag - 1), -persistence], shocks)[200:]


def serial(n, covariate, persistence, effect=0.0, lag=1):
    """Errors that follow their neighbours, beside `covariate(rng, n)` and an intercept."""

    def draw(rng):
        x = covariate(rng, n)
        return np.c_[x, np.ones(n)], effect * x + persistent(rng, n, persistence, lag)

    return draw


def serial_mean(n, persistence):
    return lambda rng: (np.ones((n, 1)), persistent(rng, n, persistence))


def sorted_by_user(rng, n=2000, rows_each=10):
    user = np.arange(n) // rows_each
    X = np.c_[(rng.random(n) < 0.5)[user], np.ones(n)]
    return X, rng.standard_normal(n)[user] + rng.standard_normal(n)


def drifting_counts(rng, n=1500):
    X = np.c_[persistent(rng, n, 0.9), np.ones(n)]
    return X, rng.poisson(np.exp(1 + 0.5 * persistent(rng, n, 0.9)))


def greedy(rng):
    """Eight arms of mean 1.5, played by their running means."""
    return greedy_log(rng, 600, 8, rng.normal(1.5, 1, 600))


def greedy_coins(rng):
    return greedy_log(rng, 600, 8, 1.0 * (rng.random(600) < 0.5))


def clustered(n, clusters, outcome, unevenness=0.0):
    """Whole clusters are randomised, and each adds a level of its own to `outcome`."""

    def draw(rng):
        sizes = rng.lognormal(0, unevenness, clusters)
        cluster = rng.choice(clusters, n, p=sizes / sizes.sum())
        arm = np.arange(clusters) % 2
        y = outcome(rng, arm)[cluster] + rng.standard_normal(n)
        return {"x0": arm[cluster], "y": y, "cluster": cluster}

    return draw


def clustered_conversions(rng, n=800, clusters=80):
    """The arms convert at 30% and 60% on average, which is a log odds ratio of log 3.5."""
    cluster = rng.integers(clusters, size=n)
    rate = 0.3 + 0.3 * (cluster % 2) + rng.uniform(-0.25, 0.25, clusters)[cluster]
    return {"x0": cluster % 2, "y": 1.0 * (rng.random(n) < rate), "cluster": cluster}


def two_arms(n, outcome, share=0.5):
    """An experiment's rows."""

    def draw(rng):
        treated = rng.random(n) < share
        return rows(treated, outcome(rng, treated))

    return draw


def predicted_log(n, spread):
    """Skewed rewards that a prediction mostly explains. A uniform policy earns 1 + `spread`/2,
    which is 0.35 × `spread` more than the logger."""

    def draw(rng):
        chances = np.array([0.8, 0.1, 0.1])
        arm, level = rng.choice(3, n, p=chances), rng.lognormal(-0.5, size=n)
        reward = level + spread * arm / 2 + 0.3 * rng.standard_normal(n)
        return {"propensity": chances[arm], "reward": reward, "level": level}

    return draw


def contrary_log(n, floor, rates=(0.2, 0.4, 0.9)):
    """A logger that turns to the worst arm so far, so large weights go with high rewards."""

    def draw(rng):
        wins, plays, batches = np.zeros(len(rates)), np.ones(len(rates)), []
        for _ in range(n // 250):
            chances = np.full(len(rates), floor)
            chances[np.argmin(wins / plays)] += 1 - chances.sum()
            arm = rng.choice(len(rates), 250, p=chances)
            reward = rng.random(250) < np.take(rates, arm)
            wins += np.bincount(arm, reward, len(rates))
            plays += np.bincount(arm, minlength=len(rates))
            batches.append([chances[arm], reward])
        return dict(zip(("propensity", "reward"), np.hstack(batches), strict=True))

    return draw
