"""The guards of a policy's value, and the constants of its exact bound."""

import numpy as np
import pytest
from guards.written_out import (
    ALPHA,
    UNBOUNDED,
    around,
    assert_same_ends,
    ends_of,
    guard_of_sides,
    mixture_z,
    shape_of,
    wallace,
)
from scipy.optimize import brentq

import anyreg as ar


def value(weights, rewards, **options):
    log = {"target": weights / weights.max(), "propensity": 0 * weights + 1 / weights.max()}
    return ar.evaluate(log | {"reward": rewards}, "target", every=len(weights), **options).summary()


@pytest.mark.parametrize("mean_weight", [1.02, 0.97, 0.9], ids=["excess", "short", "very short"])
def test_default_interval_allows_for_weight_that_has_not_shown(mean_weight):
    n, rng = 800, np.random.default_rng(0)
    w, r = np.resize([0.4, 0.4, 0.4, 2.8], n) * mean_weight, rng.gamma(2, size=n)
    estimate, share, (_, kurtosis) = w @ r / w.sum(), w / w.sum(), shape_of(r - r.mean())
    shortfall, weight_error = max(1 - w.mean(), 0), w.std() / np.sqrt(n)
    unshown = shortfall**2 + kurtosis * max(shortfall - 2 * weight_error, 0) ** 2
    factor, freedom = guard_of_sides([(w, r - r.mean())], variances=[r.var()])
    variance = share**2 @ (r - estimate) ** 2 + unshown * r.var()
    square = factor * mixture_z(n) ** 2 * wallace(mixture_z(n) ** 2, freedom)
    half = np.sqrt(square * variance) / (1 - square * (weight_error / w.mean()) ** 2)
    assert_same_ends(ends_of(value(w, r)[0]), around(estimate, half))


@pytest.mark.parametrize("side", [-1, 1])
def test_a_mean_weight_clearly_off_one_leaves_the_value_unbounded(side):
    n, z = 4000, mixture_z(4000)
    shape, r = np.resize([0.5, 1.5], n), np.random.default_rng(1).standard_normal(n)

    def beyond_chance(mean):
        w = mean * shape
        one_large_weight = z**2 * (w @ w) / w.sum() / n if side > 0 else 0
        return abs(mean - 1) - z * w.std() / np.sqrt(n) - one_large_weight - 0.001

    edge = brentq(beyond_chance, 1, 1 + side / 2)
    within, beyond = (value((edge + side * step) * shape, r) for step in (-1e-5, 1e-5))
    assert np.isfinite(ends_of(within[0])).all()
    assert not within.alerts
    assert ends_of(beyond[0]) == UNBOUNDED
    assert beyond.alerts


def test_unbounded_until_five_rewards_have_shown_the_noise():
    w = np.resize([0.5, 1.5], 400)
    assert ends_of(value(w, 1.0 * (np.arange(400) < 4))[0]) == UNBOUNDED
    assert np.isfinite(ends_of(value(w, 1.0 * (np.arange(400) < 6))[0])).all()


@pytest.mark.parametrize("n", [60, 5000])
def test_exact_ends_are_where_the_best_of_sixteen_bets_wins(n):
    w, r = np.resize([0.5, 1.5], n), np.random.default_rng(2).uniform(2, 5, n)

    def least_mean(x):
        def surplus(mean):
            gains = x / mean - 1
            bets = 0.8 / 2 ** np.arange(16)
            wealth = bets * gains.sum() + (np.log(1 - bets) + bets) * (gains @ gains)
            return wealth.max() - np.log(16 / (ALPHA / 2))

        return brentq(surplus, x.mean() / 4, x.mean(), xtol=1e-13)

    expected = 2 + least_mean(w * (r - 2)), 5 - least_mean(w * (5 - r))
    assert_same_ends(ends_of(value(w, r, noise=ar.Bounded(2, 5))[0]), expected)
