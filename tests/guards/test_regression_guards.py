"""Each guard of the robust variance, on the general path and on both compiled ones."""

import numpy as np
import pytest
from guards.written_out import UNBOUNDED, Fit, assert_same_ends, ends_of
from helpers import lagged_panel, random_walk, split_design

import anyreg as ar


def in_one_batch(X, y):
    return ends_of(ar.LinearModel(X.shape[1]).update(X, y).summary()[0])


def compiled_row_by_row(X, y):
    """Asking for one interval again and again moves it to compiled code."""
    model = ar.LinearModel(X.shape[1]).update(X[:-12], y[:-12])
    for x, outcome in zip(X[-12:], y[-12:], strict=True):
        ends = model.update(x, float(outcome)).interval(0)
    return ends


PATHS = pytest.mark.parametrize("interval", [in_one_batch, compiled_row_by_row])


def first_term(X, y):
    return Fit(X, y, np.eye(X.shape[1])[0])


def few_rows(rng):
    return split_design(rng, 45, 4), rng.standard_normal(45)


def rare_conversions(rng):
    return split_design(rng, 900, 2, 0.1), 1.0 * (rng.random(900) < 0.02)


def mild_skew(rng):
    return split_design(rng, 300, 2, 0.3), rng.gamma(4, size=300)


def long_tail(rng):
    return split_design(rng, 700, 2, 0.2), rng.lognormal(0, 1, 700)


def late_arm(rng):
    late = (np.arange(500) > 330) & (rng.random(500) < 0.5)
    return np.c_[late, np.ones(500)], (1 + late) * rng.standard_normal(500)


def sorted_arms(rng):
    return np.c_[np.arange(450) < 180, np.ones(450), rng.normal(size=450)], rng.gamma(1, size=450)


def like_arms(rng):
    return split_design(rng, 600, 3), rng.lognormal(0, 1, 600)


def opposite_skews(rng):
    X = split_design(rng, 400, 2)
    return X, (2 * X[:, 0] - 1) * (rng.lognormal(0, 1, 400) - np.exp(0.5))


def many_levels(rng):
    return np.c_[np.eye(8)[rng.integers(8, size=400), 1:], np.ones(400)], rng.gamma(2, size=400)


def too_few_to_show_a_tail(rng):
    return np.c_[np.arange(19) % 2, np.ones(19)], rng.uniform(size=19)


def far_row(rng):
    X = np.c_[rng.standard_normal(200), np.ones(200)]
    X[100, 0] = 150
    return X[:, ::-1].copy(), rng.standard_normal(200)


def low_leverages(rng):
    return split_design(rng, 4000, 2, 0.4), rng.standard_t(5, 4000)


def trending_walk(rng):
    return random_walk(rng, 300)


def panel(rng):
    return lagged_panel(rng, 6, 40)


STREAMS = [
    few_rows, rare_conversions, mild_skew, long_tail, late_arm, far_row, low_leverages,
    trending_walk, panel, sorted_arms, like_arms, opposite_skews, many_levels,
    too_few_to_show_a_tail,
]  # fmt: skip


@PATHS
@pytest.mark.parametrize("stream", STREAMS)
def test_interval_is_the_method_written_out(interval, stream):
    X, y = stream(np.random.default_rng(1))
    assert_same_ends(interval(X, y), first_term(X, y).interval())


def test_skew_is_charged_for_only_where_it_does_not_cancel():
    arm, errors = np.arange(400) % 2, np.random.default_rng(6).lognormal(size=400) - np.exp(0.5)

    def in_standard_errors(y):
        row = ar.LinearModel(2, design="fixed").update(np.c_[arm, np.ones(400)], y).summary()[0]
        return np.ptp(ends_of(row)) / 2 / row["std_error"]

    assert in_standard_errors(errors) < 4.5
    assert in_standard_errors((1 + 3 * arm) * errors) > 5
    assert in_standard_errors((2 * arm - 1) * errors) > 5


@PATHS
def test_unbounded_until_five_rows_have_shown_the_noise(interval):
    def with_conversions(count):
        y = np.zeros(400)
        y[100 : 100 + 40 * count : 40] = 1
        return interval(np.ones((400, 1)), y)

    assert with_conversions(4) == UNBOUNDED
    assert np.isfinite(with_conversions(5)).all()


@PATHS
def test_an_early_outlier_holds_the_interval_open_for_1000_rows(interval):
    X, y = np.ones((1010, 1)), np.resize([-1.0, 1.0], 1010)
    y[3] = 300  # the first noise is at row 2
    assert interval(X[:1001], y[:1001]) == UNBOUNDED
    assert np.isfinite(interval(X[:1002], y[:1002])).all()


@PATHS
def test_a_late_outlier_does_not_reopen_the_interval(interval):
    X, y = np.ones((300, 1)), np.resize([-1.0, 1.0], 300)
    y[200] = 300
    assert_same_ends(interval(X, y), first_term(X, y).interval())


@PATHS
def test_a_level_with_one_row_is_unbounded(interval):
    X, y = np.c_[np.arange(200) == 0, np.ones(200)], np.random.default_rng(2).normal(size=200)
    assert interval(X, y) == UNBOUNDED
    X[2, 0] = 1
    assert np.isfinite(interval(X, y)).all()


@PATHS
def test_a_contrast_on_too_few_rows_is_unbounded(interval):
    X, y = np.c_[np.zeros(200), np.ones(200)], np.random.default_rng(3).normal(size=200)
    X[[150, 170], 0] = 1
    fit = first_term(X, y)
    assert fit.guard(fit.direct)[1] < 2
    assert interval(X, y) == UNBOUNDED


@PATHS
def test_rounding_error_is_no_noise(interval):
    X = split_design(np.random.default_rng(4), 200)
    assert interval(X, X @ [0.1, 0.2, 0.3]) == UNBOUNDED


def test_compiled_long_path_is_the_method_written_out():
    rng = np.random.default_rng(5)
    X, y = split_design(rng, 20_000, 2, 0.2), rng.lognormal(0, 1, 20_000)
    path = ar.LinearModel(2, every=1).update(X, y).path("x0")
    assert (path["lower"][4], path["upper"][4]) == UNBOUNDED
    for n in (150, 700, 6000):
        found = path["lower"][n - 1], path["upper"][n - 1]
        # The log determinant's tangent is off by the square of 2% at most.
        assert_same_ends(found, first_term(X[:n], y[:n]).interval(), 1e-4)
