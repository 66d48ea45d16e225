"""Estimates against exact arithmetic and statsmodels, on designs that strain them."""

from fractions import Fraction

import numpy as np
import pytest
import statsmodels.api as sm
from helpers import assert_same_table, split_design

import anyreg as ar


def exact_least_squares(X, y):
    rows = np.array([[Fraction(value) for value in row] for row in np.c_[X, y]])
    system = rows[:, :-1].T @ rows
    for j in range(len(system)):
        pivot = system[j] / system[j, j]
        system = system - np.outer(system[:, j], pivot)
        system[j] = pivot
    return system[:, -1].astype(float)


def summary(X, y, **options):
    return ar.LinearModel(X.shape[1], **options).update(X, y).summary()


def test_longley_matches_the_certified_values():
    data = sm.datasets.longley.load_pandas()
    certified = [
        -3482258.63459582, 15.0618722713733, -0.0358191792925910, -2.02022980381683,
        -1.03322686717359, -0.0511041056535807, 1829.15146461355,
    ]  # fmt: skip
    found = summary(sm.add_constant(data.exog).to_numpy(), data.endog)
    np.testing.assert_allclose(found["estimate"], certified, rtol=1e-11)


@pytest.mark.parametrize("seed", range(4))
def test_a_tenth_degree_polynomial_keeps_five_digits(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-9, -3, 90)
    X, y = np.vander(x, 11, increasing=True), np.tanh(3 * x + 18) + 0.003 * rng.standard_normal(90)
    np.testing.assert_allclose(summary(X, y)["estimate"], exact_least_squares(X, y), rtol=1e-5)


def test_year_and_its_square_are_not_taken_for_collinear():
    rng = np.random.default_rng(0)
    year = rng.integers(2015, 2025, 400).astype(float)
    X, y = np.vander(year, 3, increasing=True), rng.standard_normal(400)
    np.testing.assert_allclose(summary(X, y)["estimate"], exact_least_squares(X, y), rtol=1e-8)


def test_weighted_fit_and_errors_match_statsmodels():
    rng = np.random.default_rng(1)
    X, weights = split_design(rng, 30_000, 4, 0.2), rng.uniform(0.2, 3, 30_000)
    y = X.sum(axis=1) + (1 + 3 * X[:, 0]) * rng.standard_normal(30_000)
    found = ar.LinearModel(4).update(X, y, weights).summary()
    expected = sm.WLS(y, X, weights).fit(cov_type="HC1")
    np.testing.assert_allclose(found["estimate"], expected.params, rtol=1e-11)
    np.testing.assert_allclose(found["std_error"], expected.bse, rtol=0.01)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("scale", "offset"), [(1e-8, 0), (1e8, 0), (1, 1.7e12), (1000, -1.7e12)])
def test_units_change_no_evidence(seed, scale, offset):
    rng = np.random.default_rng(seed)
    X = split_design(rng, 1500)
    X[:, 2] = rng.integers(0, 40, 1500)
    y = np.round(8 * (0.3 * X[:, 0] + 0.01 * X[:, 2] + rng.standard_normal(1500)))
    before = summary(X, y)
    moved = summary(X * [1, 1, scale] + [0, 0, offset], y)
    rescaled = summary(X, y * scale + offset)
    for after, factor in ((moved, [1, 1 / scale]), (rescaled, scale)):
        np.testing.assert_allclose(after["log_e_value"][::2], before["log_e_value"][::2], atol=1e-7)
        np.testing.assert_allclose(after["upper"][::2], before["upper"][::2] * factor, rtol=1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_dependent_columns_leave_the_others_as_they_were(seed):
    rng = np.random.default_rng(seed)
    X = np.c_[split_design(rng, 20_000, 4), np.arange(20_000.0)]
    y = X[:, 0] + rng.standard_normal(20_000)
    extra = np.c_[0.3 * X[:, 2] - 0.7 * X[:, 3] + 0.1, np.zeros(20_000)]
    full, plain = summary(np.c_[X, extra], y), summary(X, y)
    assert np.isnan(full["estimate"]).tolist() == [0, 1, 1, 1, 0, 1, 1]
    for name in ("estimate", "lower", "upper"):
        np.testing.assert_allclose(full[name][[0, 4]], plain[name][[0, 4]], rtol=1e-7)
    assert "x1, x2, x3, x5, x6" in full.notes[0]


def test_a_timestamp_does_not_hide_that_dummies_are_collinear():
    rng = np.random.default_rng(2)
    X = split_design(rng, 3000)
    X = np.c_[X + np.array([0, 0, 1.7e12]), 1 - X[:, 0]]
    model = ar.LinearModel(4).update(X, rng.standard_normal(3000))
    assert np.isnan(model.summary()["estimate"]).tolist() == [True, True, False, True]
    assert np.isfinite(model.interval([1, 0, 0, -1])).all()
    assert np.isfinite(model.predict(X[:50])["upper"]).all()


def test_a_column_that_stops_being_constant_is_fitted_the_same_in_any_batches():
    rng = np.random.default_rng(3)
    X = np.c_[np.arange(900) < 500, 2.0 * (np.arange(900) < 700), 5 + rng.standard_normal(900)]
    y = X.sum(axis=1) + rng.standard_normal(900)
    model = ar.LinearModel(3)
    for x, outcome in zip(X, y, strict=True):
        model.update(x, outcome)
    assert_same_table(model.path(), ar.LinearModel(3).update(X, y).path())
    np.testing.assert_allclose(model.summary()["estimate"], exact_least_squares(X, y), rtol=1e-11)
