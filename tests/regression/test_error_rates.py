"""Seeded simulations of joint tests and of sorted files."""

import numpy as np
import pytest
from helpers import (
    assert_rate_at_most,
    split_design,
)

import anyreg as ar

RUNS = 50


@pytest.mark.simulation
def test_joint_test_error_rate_and_power():
    rng, alarms, found = np.random.default_rng(13), [], []
    terms = ["x0", "x2", "x3", "x4"]
    for _ in range(RUNS):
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
    for _ in range(RUNS):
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
