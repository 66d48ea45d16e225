"""Seeded simulations of the default intervals: how often they ever miss, and their power."""

import numpy as np
import pytest
from helpers import (
    assert_rate_at_most,
    ever_misses,
    greedy_log,
    lagged_panel,
    random_walk,
    split_design,
)

import anyreg as ar

RUNS = 100


def noisy_small_arm(rng):
    X = split_design(rng, 1500, share=0.1)
    return X, (1 + 4 * X[:, 0]) * rng.standard_normal(1500)


def rare_events(rng):
    return split_design(rng, 6000, 2, 0.1), 1.0 * (rng.random(6000) < 0.01)


def skewed(rng):
    return split_design(rng, 2000, share=0.1), rng.lognormal(0, 1.5, 2000)


def skewed_small_arm(rng):
    X = split_design(rng, 1500, 2, 0.1)
    return X, (1 + 3 * X[:, 0]) * (rng.lognormal(0, 1, 1500) - np.exp(0.5))


def late_noisy_arm(rng):
    late = np.arange(2000) >= 1900
    return np.c_[late, np.ones(2000)], (1 + 9 * late) * rng.standard_normal(2000)


STREAMS = {
    "noisy small arm": (noisy_small_arm, 0.0),
    "rare events": (rare_events, 0.0),
    "skewed": (skewed, 0.0),
    "skewed small arm": (skewed_small_arm, 0.0),
    "late noisy arm": (late_noisy_arm, 0.0),
    "greedy": (lambda rng: greedy_log(rng, 600, 8), 0.0),
    "random walk": (lambda rng: random_walk(rng, 800), 1.0),
    "lagged panel": (lambda rng: lagged_panel(rng, 12, 50), 0.5),
}


@pytest.mark.parametrize("name", STREAMS)
def test_a_look_at_every_row_misses_at_most_alpha(name):
    draw, truth = STREAMS[name]
    rng, misses, bounded = np.random.default_rng(11), [], []
    for _ in range(RUNS):
        X, y = draw(rng)
        path = ar.LinearModel(X.shape[1], every=1).update(X, y).path("x0")
        misses.append(ever_misses(path, truth))
        bounded.append(np.isfinite(path["upper"][-1]))
    assert_rate_at_most(misses, 0.05)
    assert np.mean(bounded) > 0.95


@pytest.mark.parametrize("options", [{}, {"horizon": 1000}, {"alpha": 0.3}])
def test_error_rate_and_power_of_a_plain_split(options):
    rng, misses, found = np.random.default_rng(12), [], []
    for _ in range(RUNS):
        X = split_design(rng, 1000)
        model = ar.LinearModel(3, **options).update(X, 0.33 * X[:, 0] + rng.standard_normal(1000))
        path = model.path("x0")
        misses.append(ever_misses(path, 0.33))
        found.append(path["lower"][-1] > 0)
    assert_rate_at_most(misses, options.get("alpha", 0.05))
    assert np.mean(found) > 0.85  # the effect is 5.2 standard errors, the boundary about 3.5


def test_joint_test_error_rate_and_power():
    rng, alarms, found = np.random.default_rng(13), [], []
    terms = ["x0", "x2", "x3", "x4"]
    for _ in range(RUNS // 2):
        X, noise = split_design(rng, 1200, 5, 0.2), rng.standard_t(5, 1200)
        model = ar.LinearModel(5)
        parts = np.split(np.arange(1200), [40, 100, 200, 400, 800])
        alarms.append(
            min(model.update(X[i], noise[i]).test(terms)["p_value"][0] for i in parts) < 0.05
        )
        model = ar.LinearModel(5).update(X, noise + 0.15 * X[:, 2:].sum(axis=1))
        found.append(model.test(terms)["p_value"][0] < 0.05)
    assert_rate_at_most(alarms, 0.05)
    assert np.mean(found) > 0.8


@pytest.mark.parametrize("outcome", ["normal", "binary", "skewed"])
def test_a_file_sorted_by_outcome_ends_right_and_is_noticed(outcome):
    rng, misses = np.random.default_rng(14), []
    for _ in range(RUNS // 2):
        X, y = split_design(rng, 1500), rng.standard_normal(1500)
        y += 0.5 * X[:, 2]
        y = {"normal": y, "binary": 1.0 * (y > 1.5), "skewed": np.exp(y)}[outcome]
        order = np.argsort(y, kind="stable")[:: rng.choice([1, -1])]
        table = ar.LinearModel(3).update(X[order], y[order]).summary()
        misses.append(not table["lower"][0] <= 0 <= table["upper"][0])
        assert "sorted by the outcome" in table.alerts[0]
    assert_rate_at_most(misses, 0.05)
    table = ar.LinearModel(3).update(X, y).summary()
    assert not table.notes + table.alerts
