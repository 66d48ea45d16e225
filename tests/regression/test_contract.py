"""What must not matter: batches, libraries, looks, copies and failed updates."""

import copy
import io
import json
import pickle
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import NUMBERS, assert_same_table, split_design
from hypothesis import given, settings
from hypothesis import strategies as st

import anyreg as ar
from anyreg.cli import main

FORMULA = "y ~ arm * x + region"
MODES = [{}, {"horizon": 500, "weights": "w"}, {"every": 7, "time": "day"}, {"every": 100}]
MODES += [
    {"noise": "gaussian", "stop_at": 333},
    {"cluster": "day", "every": 50},
    {"design": "fixed"},
]


def stream(seed=0, n=400):
    """Arm a, the reference, arrives late, and arm d later still."""
    rng = np.random.default_rng(seed)
    arm = np.r_[
        rng.choice(["b", "c"], n // 2),
        rng.choice(["a", "b", "c"], n // 4),
        rng.choice(["a", "d"], n // 4),
    ]
    x = rng.normal(50, 3, n)
    return pd.DataFrame(
        {
            "arm": arm,
            "x": x,
            "region": rng.choice(["north", "south"], n),
            "w": rng.uniform(0.5, 2, n),
            "day": np.arange(n) // 10,
            "y": 2.0 * (arm == "b") + 0.3 * x + rng.standard_normal(n),
        }
    )


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 1000), st.lists(st.integers(0, 400), max_size=6), st.sampled_from(MODES))
def test_any_batches_give_the_same_path(seed, cuts, options):
    data, model = stream(seed), ar.Regression(FORMULA, **options)
    for rows in np.split(np.arange(len(data)), sorted(cuts)):
        model.update(data.iloc[rows]).summary()
    whole = ar.fit(FORMULA, data, **options)
    assert_same_table(model.path(), whole.path())
    assert_same_table(model.summary(), whole.summary())


@pytest.mark.parametrize("options", MODES)
def test_rows_one_at_a_time_give_the_same_path(options):
    data, model = stream(), ar.Regression(FORMULA, **options)
    for row in data.to_dict("records"):
        model.update(row)
    assert_same_table(model.path(), ar.fit(FORMULA, data, **options).path())


@pytest.mark.parametrize("every", [None, 1, 500])
def test_compiled_rows_equal_a_batch(every):
    rng = np.random.default_rng(1)
    X = split_design(rng, 5000, 4, 0.05)
    X[3000, 3] = 1e4
    y = X[:, 0] + rng.standard_t(4, 5000)
    model = ar.LinearModel(4, every=every)
    for t in range(5000):
        model.update(X[t], y[t])
        if t % 500 == 0:
            model.interval(0)
    whole = ar.LinearModel(4, every=every).update(np.asfortranarray(X), y)
    assert_same_table(model.path(), whole.path())
    assert model.interval(0) == pytest.approx(whole.interval(0), rel=1e-8)


@pytest.mark.parametrize("every", [1, 3, 64])
def test_a_look_is_the_summary_of_the_rows_until_then(every):
    data = stream()
    path = ar.fit(FORMULA, data, every=every).path("x")
    assert path["n"].tolist() == sorted({*range(every, 401, every), 400})
    for look in path.to_dicts()[:: max(1, 17 // every)]:
        if look["n"] > 260:  # by now every reference level has arrived
            row = ar.fit(FORMULA, data[: look["n"]]).contrast({"x": 1})
            assert_same_table(pd.DataFrame([look]), row)


@pytest.mark.parametrize("options", [{}, {"noise": ar.SubGaussian(2), "horizon": 100}])
def test_compiled_intervals_equal_the_path(options):
    rng = np.random.default_rng(3)
    X = split_design(rng, 700, 4, 0.1)
    X[:300, 3], X[500, 2] = 0, 1e3
    y = X[:, 0] + rng.exponential(size=700)
    model, path = (
        ar.LinearModel(4, **options),
        ar.LinearModel(4, every=1, **options).update(X, y).path(),
    )
    found = [
        [model.interval(j) for j in range(4)]
        for x, t in zip(X, y, strict=True)
        if model.update(x, t)
    ]
    np.testing.assert_allclose(
        np.reshape(found, (-1, 2)), np.c_[path["lower"], path["upper"]], rtol=1e-8
    )
    assert pickle.loads(pickle.dumps(model)).interval(0) == pytest.approx(found[-1][0])


@pytest.mark.parametrize("every", [1, 3])
def test_a_long_compiled_path_is_the_plain_one_or_a_little_wider(every):
    rng, n = np.random.default_rng(4), 20_000 * every + 1
    X = split_design(rng, n, 4, 0.1)
    X[:300, 0], X[5000, 2] = 0, 1e3
    model = ar.LinearModel(4, every=every).update(X, 0.1 * X[:, 0] + rng.standard_t(4, n))
    long, plain = model.path("x0"), model.path(["x0", "x1"]).to_pandas()[::2]
    model.update(X, X[:, 0])
    assert_same_table(long, plain, columns=("n", "estimate", "std_error"))
    assert_same_table(pickle.loads(pickle.dumps(long)), plain, 0.01)
    assert np.all(long["upper"] >= plain["upper"] - 1e-9)
    assert np.array_equal(long["lower"] > 0, long["p_value"] < 0.05)


def test_default_looks_are_at_most_a_tenth_apart_and_end_at_the_last_row():
    n = ar.fit(FORMULA, stream(n=3000)).path("x")["n"]
    assert (n[0], n[-1]) == (1, 3000)
    assert np.all((np.diff(n) >= 1) & (np.diff(n) <= np.maximum(1, n[:-1] / 10)))


def test_libraries_files_and_the_command_line_agree(tmp_path):
    data = stream()
    expected = ar.fit(FORMULA, data).summary()
    data.to_csv(tmp_path / "rows.csv.gz", index=False)
    data.to_parquet(tmp_path / "rows.parquet")
    for source in (pl.from_pandas(data), pa.Table.from_pandas(data), *tmp_path.iterdir()):
        assert_same_table(ar.fit(FORMULA, source).summary(), expected)
    with redirect_stdout(io.TextIOWrapper(printed := io.BytesIO(), write_through=True)) as _:
        main(["fit", str(tmp_path / "rows.csv.gz"), FORMULA, "--format", "json"])
        rows = json.loads(printed.getvalue())["rows"]
    assert_same_table(pd.DataFrame(rows).astype(dict.fromkeys(NUMBERS, float)), expected)


@pytest.mark.parametrize("options", MODES)
def test_a_failed_update_and_a_copy_leave_the_model_alone(options):
    data = stream()
    model = ar.fit(FORMULA, data[:150], **options)
    spoilt = pd.concat([data[150:].assign(day=20)] * 400, ignore_index=True)
    spoilt.loc[99_000, "x"] = np.inf
    with pytest.raises(ar.DataError, match=r"'x'.*99,001"):
        model.update(spoilt)
    expected = ar.fit(FORMULA, data, **options).path()
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model):
        assert_same_table(twin.update(data[150:]).path(), expected)


def test_memory_grows_with_the_log_of_the_rows():
    rng, model, sizes = np.random.default_rng(2), ar.LinearModel(4), []
    for n in (5000, 495_000):
        sizes.append(len(pickle.dumps(model.update(split_design(rng, n, 4), rng.random(n)))))
    assert sizes[1] < 2 * sizes[0]


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 1000), st.sampled_from([0.001, 0.05, 0.5, 0.9]), st.floats(0, 1))
def test_zero_is_left_out_exactly_when_p_is_below_alpha(seed, alpha, effect):
    rng = np.random.default_rng(seed)
    X = split_design(rng, 500, share=0.2)
    y = effect * X[:, 0] + rng.standard_t(3, 500)
    model = ar.LinearModel(3, alpha=alpha, every=5).update(X, y)
    path = model.path()
    left_out = (path["lower"] > 0) | (path["upper"] < 0)
    assert np.array_equal(left_out, path["p_value"] < alpha)
    assert np.array_equal(left_out, path["log_e_value"] > -np.log(alpha))
    upper = model.interval(0)[1]
    if np.isfinite(upper):
        assert model.contrast({"x0": 1}, value=upper + 1e-9)["p_value"] < alpha
        assert model.contrast({"x0": 1}, value=upper - 1e-9)["p_value"] >= alpha
