"""The working rows of logistic and Poisson regression, and the exact set that backs them."""

from itertools import pairwise

import numpy as np
import pytest
from guards.written_out import (
    ALPHA,
    Fit,
    around,
    assert_same_ends,
    ends_of,
    first_prior,
    fixed_z,
    rank_raising_rows,
    scheduled_ends,
    widened,
)
from helpers import split_design
from scipy.optimize import brentq, minimize_scalar
from scipy.special import expit, logsumexp
from scipy.stats import multivariate_normal

import anyreg as ar
from anyreg.regression.epochs.variances import Floored, Residuals

FIRST = np.array([1.0, 0.0])
# The product stops its ridge fits at steps of 0.05, and bounds the exact set's integral from above.
APPROXIMATE = 4e-3


def moments(family, eta):
    """The mean, the variance, and the third cumulant over the variance."""
    if family == "poisson":
        return np.exp(eta), np.exp(eta), 1.0
    return expit(eta), expit(eta) * expit(-eta), 1 - 2 * expit(eta)


def newton(family, X, y, ridge):
    """θ, the inverse information, and the dispersion."""
    theta, penalty = np.zeros(2), ridge * first_prior(X)
    for _ in range(40):
        mean, variance, _ = moments(family, X @ theta)
        inverse = np.linalg.inv((X.T * variance) @ X + penalty)
        theta += np.clip(inverse @ ((y - mean) @ X - penalty @ theta), -1, 1)
    return theta, inverse, max(np.sum((y - mean) ** 2) / variance.sum() / (1 - 2 / len(y)), 1)


def working_rows(family, X, y):
    outcome, weight = np.zeros((2, len(y)))
    fitted_at, passed_over = 0, True
    for start, end in pairwise(scheduled_ends(len(y))):
        if start < 2 * 2 + 10:
            continue
        if passed_over or start >= 3 * fitted_at:
            fitted_at, (theta, inverse, dispersion) = (
                start,
                newton(family, X[:start], y[:start], 0.05),
            )
        x = X[start:end]
        doubt, (mean, variance, skew) = (
            dispersion * np.sum(x @ inverse * x, axis=1),
            moments(family, x @ theta),
        )
        outcome[start:end] = x @ theta + (y[start:end] - mean) / variance - doubt * skew / 2
        weight[start:end], passed_over = variance * (doubt < 0.25), (doubt >= 0.25).any()
    return X * np.sqrt(weight)[:, None], outcome * np.sqrt(weight)


def working_interval(family, X, y):
    """The interval, and the share of the information that the working rows hold."""
    fit = Fit(*working_rows(family, X, y), FIRST, floored=True, yes_no=family == "logistic")
    theta, inverse, _ = newton(family, X, y, 0)
    sandwich = np.sum(((y - moments(family, X @ theta)[0]) * (X @ inverse[0])) ** 2)
    share = inverse[0, 0] / fit.inverse[0, 0]
    return widened(fit.cut(0.98 * ALPHA), theta[0], max(fit.variance * share, sandwich)), share


def exact_interval(family, X, y, level, dispersion=1.0):
    """Theorem 2's set for two arms, with the mixture's integral on a grid."""
    cumulant = np.exp if family == "poisson" else lambda eta: np.logaddexp(0, eta)
    arms = [y[X[:, 0] == arm] for arm in (0, 1)]

    def loss(*etas):
        parts = (
            len(own) * cumulant(eta) - own.sum() * eta for own, eta in zip(arms, etas, strict=True)
        )
        return sum(parts) / dispersion

    assert len({X[t, 0] for t in rank_raising_rows(X)}) == 2  # so the prior is on the arms' etas
    axis, step = np.linspace(-8, 6, 281, retstep=True)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1)
    prior = sum(multivariate_normal(cov=tau**2 * np.eye(2) + 9).pdf(grid) for tau in (0.25, 1, 4))
    most = -logsumexp(-loss(*grid.T), b=prior / 3 * step**2) - np.log(level)

    def surplus(effect):
        return minimize_scalar(lambda eta: loss(eta, eta + effect), bounds=(-20, 10)).fun - most

    middle = newton(family, X, y, 0)[0][0]
    return brentq(surplus, middle - 15, middle), brentq(surplus, middle, middle + 15)


def found(family, X, y, **options):
    return ends_of(ar.LinearModel(2, family=family, **options).update(X, y).summary()[0])


def sample(kind, n, seed=0):
    rng = np.random.default_rng(seed)
    X = split_design(rng, n, 2)
    if kind == "overdispersed":
        return "poisson", X, 1.0 * rng.negative_binomial(2, 1 / (3 + X[:, 0]))
    if kind == "quiet control":  # the rows' mean variance is below the model's, but not the arm's
        small = X[:, 0] * (np.arange(n) % 3 == 0)
        return "poisson", np.c_[small, X[:, 1]], np.where(small, rng.choice([1.0, 7.0], n), 4.0)
    if kind == "early burst":  # in rows that come before the first linearisation
        return "poisson", X, rng.poisson(4, n) + 20.0 * (np.arange(n) == 5)
    if kind == "underdispersed":
        return "poisson", X, 1.0 * rng.binomial(3, 0.4 + 0.2 * X[:, 0])
    return "logistic", X, 1.0 * (rng.random(n) < {"common": 0.2, "rare": 0.03}[kind])


@pytest.mark.parametrize("kind", ["common", "overdispersed", "underdispersed"])
def test_default_is_the_linear_method_on_working_rows(kind):
    data = sample(kind, 400)
    expected, share = working_interval(*data)
    assert share > 0.5
    assert_same_ends(found(*data), expected, APPROXIMATE)


@pytest.mark.parametrize("kind", ["common", "underdispersed"])
def test_exact_mode_is_the_mixture_set(kind):
    data = sample(kind, 200)
    assert_same_ends(found(*data, noise="model"), exact_interval(*data, ALPHA), APPROXIMATE)


def test_exact_set_stands_in_at_a_fiftieth_of_alpha_tempered_by_the_dispersion():
    data = sample("overdispersed", 15)
    dispersion = newton(*data, 0.05)[2]
    assert dispersion > 1.5
    assert_same_ends(found(*data), exact_interval(*data, ALPHA / 50, dispersion), APPROXIMATE)


def test_exact_set_cuts_in_while_working_rows_hold_under_half_the_information():
    data = sample("rare", 400)
    (lower, upper), share = working_interval(*data)
    exact = exact_interval(*data, ALPHA / 50, newton(*data, 0.05)[2])
    assert share < 0.5
    assert exact[1] - exact[0] < upper - lower < np.inf
    assert_same_ends(found(*data), (max(lower, exact[0]), min(upper, exact[1])), APPROXIMATE)


@pytest.mark.parametrize("kind", ["overdispersed", "quiet control", "early burst"])
def test_fixed_design_keeps_the_floors_and_the_exact_sets_share(kind, monkeypatch):
    monkeypatch.setattr("anyreg.regression.glm.sample.ROUGH", 1e-9)
    family, X, y = sample(kind, 400)
    fit = Fit(*working_rows(family, X, y), FIRST, floored=True)
    theta, inverse, _ = newton(family, X, y, 0)
    sandwich = np.sum(((y - np.exp(X @ theta)) * (X @ inverse[0])) ** 2)
    variance = max(fit.variance * inverse[0, 0] / fit.inverse[0, 0], sandwich)
    factor, freedom = fit.guard(fit.direct)
    half = fixed_z(400, freedom, level=0.98 * ALPHA) * np.sqrt(variance * factor)
    # The share moves an end by 8e-4 of the width.
    assert_same_ends(found(family, X, y, design="fixed"), around(theta[0], half), 2e-4)


def test_working_rows_have_at_least_the_models_variance():
    one = np.ones(1)
    tallies = np.array([[10.0], [0.0], [3.0], [100.0]])
    quiet = Residuals(100 * one, 2, 10 * one, tallies, one > 0, 30.0, 1.0)
    assert Floored().variance(quiet).scale == pytest.approx(1)
