"""LinearModel's handling of arrays."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_table, split_design

import anyreg as ar


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    X = split_design(rng, 600)
    return X, X[:, 0] + rng.standard_normal(600)


def test_arrays_equal_a_formula(rows):
    X, y = rows
    model = ar.LinearModel(3).update(X.tolist(), pd.Series(y))
    frame = pd.DataFrame(X, columns=model.terms).assign(y=y)
    expected = ar.fit("y ~ 0 + x0 + x1 + x2", frame).summary()
    assert_same_table(model.summary(), expected)
    assert model.interval(-1) == pytest.approx((expected[2]["lower"], expected[2]["upper"]))


def test_an_empty_model_is_unbounded():
    assert ar.LinearModel(2).update([], []).interval(0) == (-np.inf, np.inf)


def test_missing_rows_are_left_out_and_counted(rows):
    X, y = rows
    model = ar.LinearModel(3).update(X, y)
    model.update(np.array([1, 1, np.nan]), 0.5).update(X[0], np.nan)
    model.update(np.ma.masked_all((1, 3)), [1.0]).update(X[0], 1.0, weights=0)
    assert_same_table(model.summary(), ar.LinearModel(3).update(X, y).summary())
    assert [note[:6] for note in model.summary().notes] == ["3 rows", "1 row "]


@pytest.mark.parametrize(
    ("update", "message"),
    [
        ((np.array([0, 1, np.inf]), 1.0), "'x2', row 1, is inf"),
        (([[0, 1, 2], [0, 1, 2]], [1, 1e200]), "'y', row 2, is 1e\\+200"),
        ((np.ones(4), 1.0), "3 columns"),
        ((np.ones((2, 3)), 1.0), "X has 2 rows"),
        (([0, 1, "two"], 1.0), "two"),
        (([0, 1, 2j], 1.0), "complex"),
        ((np.ones(3), 1.0, -2), "'weights', row 1, is -2"),
    ],
)
def test_a_bad_update_is_refused_whole(rows, update, message):
    model = ar.LinearModel(3).update(*rows)
    with pytest.raises(ar.DataError, match=message):
        model.update(*update)
    assert_same_table(model.summary(), ar.LinearModel(3).update(*rows).summary())


@pytest.mark.parametrize("j", [3, [1, 0], [1, 0, np.nan], 0.5])
def test_a_bad_contrast_is_refused(j):
    with pytest.raises(ar.OptionError):
        ar.LinearModel(3).interval(j)
