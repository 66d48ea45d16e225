"""Checks and simulated streams that several test files share."""

import numpy as np
from scipy.stats import binom

NUMBERS = ("n", "estimate", "std_error", "lower", "upper", "p_value", "log_e_value")


def assert_same_table(left, right, tolerance=1e-8, columns=NUMBERS):
    assert list(left["term"]) == list(right["term"])
    for name in columns:
        np.testing.assert_allclose(left[name], right[name], rtol=tolerance, atol=tolerance / 100)


def assert_rate_at_most(events, rate):
    """Fails only if so many events would have a chance below 0.1% at that rate."""
    assert np.sum(events) <= binom.isf(1e-3, len(events), rate), f"rate {np.mean(events):.3f}"


def ever_misses(path, truth):
    return bool(np.any((truth < path["lower"]) | (path["upper"] < truth)))


def split_design(rng, n, d=3, share=0.5):
    """A treatment, an intercept and normal covariates."""
    return np.c_[rng.random(n) < share, np.ones(n), rng.standard_normal((n, d - 2))]


def greedy_log(rng, n, arms, noise=None):
    """Equal arms, mostly played by their running means. x0 is the average of the arms' means."""
    y = rng.standard_normal(n) if noise is None else noise
    jitter = 0.3 * rng.standard_normal((n, arms))
    pulls, totals, chosen = np.zeros(arms), np.zeros(arms), np.zeros(n, int)
    for t in range(n):
        arm = t % arms if t < 2 * arms else np.argmax((totals + jitter[t] * pulls**0.5) / pulls)
        chosen[t] = arm
        pulls[arm] += 1
        totals[arm] += y[t]
    coding = np.vstack([np.full(arms, 1 / arms), np.eye(arms)[1:]])
    return np.linalg.inv(coding)[chosen], y


def random_walk(rng, n):
    """A walk on its last value, an intercept and a trend. x0 is 1."""
    walk = np.cumsum(rng.standard_normal(n + 1))
    return np.c_[walk[:-1], np.ones(n), np.arange(n)], walk[1:]


def lagged_panel(rng, stores, days):
    """Sales on the day before's, with an intercept for each store. x0 is 0.5."""
    level = rng.standard_normal(stores)
    sales = [2 * level + rng.standard_normal(stores)]
    for _ in range(days):
        sales.append(level + 0.5 * sales[-1] + rng.standard_normal(stores))
    X = np.c_[np.concatenate(sales[:-1]), np.tile(np.eye(stores), (days, 1))]
    return X, np.concatenate(sales[1:])
