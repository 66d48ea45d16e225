"""Regression's answers, on real and on awkward data."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import assert_same_table

import anyreg as ar


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    arm, x = rng.choice(["a", "b", "c"], 3000), rng.standard_normal(3000)
    return pd.DataFrame({"arm": arm, "x": x, "y": 0.5 * (arm == "b") + x + rng.normal(size=3000)})


def test_rand_health_insurance_matches_statsmodels():
    rows = sm.datasets.randhie.load_pandas().data
    formula = "mdvis ~ lncoins + idp + physlm + disea"
    table, expected = ar.fit(formula, rows).summary(), smf.ols(formula, rows).fit(cov_type="HC1")
    np.testing.assert_allclose(table["estimate"], expected.params, rtol=1e-10)
    np.testing.assert_allclose(table["std_error"], expected.bse, rtol=0.05)
    assert "asymptotic" in table.guarantee


def test_a_contrast_is_the_term_of_another_coding(data):
    contrast = ar.fit("y ~ arm + x", data).contrast({"arm[T.b]": 1, "arm[T.c]": -1})[0]
    term = ar.fit("y ~ C(arm, Treatment('c')) + x", data).summary()[2]
    assert contrast.pop("term") == "arm[T.b] - arm[T.c]"
    assert contrast == pytest.approx({name: term[name] for name in contrast})


def test_joint_test_takes_terms_or_a_category(data):
    model = ar.fit("y ~ arm + x", data)
    assert model.test("arm")[0] == model.test(["arm[T.b]", "arm[T.c]"])[0]
    assert model.test("arm")["p_value"] < 1e-10
    assert model.test(["x"])[0] == pytest.approx(model.summary()[3])


def test_prediction_is_the_contrast_of_its_row(data):
    model = ar.fit("y ~ arm + x", data)
    found = model.predict(pd.DataFrame({"arm": ["b", "a"], "x": [2.0, np.nan]}))
    expected = model.contrast({"Intercept": 1, "arm[T.b]": 1, "x": 2})[0]
    assert found[0] == pytest.approx({name: expected[name] for name in found[0]})
    assert set(found[1].values()) == {None}
    fitted = smf.ols("y ~ arm + x", data).fit().fittedvalues
    np.testing.assert_allclose(model.predict(data)["estimate"], fitted, atol=1e-11)


def test_time_orders_a_batch_and_labels_the_looks(data):
    data["day"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(3000), unit="h")
    model = ar.fit("y ~ x", data[:2000].sample(frac=1, random_state=0), time="day")
    path = model.update(data[2000:]).path("x")
    assert_same_table(path, ar.fit("y ~ x", data).path("x"))
    assert np.array_equal(path["time"], data["day"].to_numpy()[path["n"] - 1])
    with pytest.raises(ar.DataError, match="day"):
        model.update(data[:5])


def test_a_file_sorted_by_arm_is_unbounded_and_then_finite(data):
    path = ar.fit("y ~ arm", data.sort_values("arm", kind="stable")).path("arm[T.b]")
    assert np.isinf(path["upper"][path["n"] <= (data["arm"] == "a").sum()]).all()
    assert 0 < path["lower"][-1] < 0.5 < path["upper"][-1] < 1


def test_an_early_outlier_leaves_a_finite_interval(data):
    data.loc[7, "y"] = 1000.0
    assert np.isfinite(ar.fit("y ~ arm + x", data).summary()["upper"]).all()


@pytest.mark.parametrize(
    "outcome", ["0 * x", "0 * x + 0.1", "0.3 * x + 1e6", "x / 3 + (arm == 'b')"]
)
def test_an_exact_fit_bounds_nothing(data, outcome):
    data["y"] = data.eval(outcome, engine="python")
    model = ar.fit("y ~ arm + x", data, every=10)
    path = model.path()
    assert np.isneginf(path["lower"]).all()
    assert (path["p_value"] == 1).all()
    assert np.isfinite(model.summary()["estimate"]).all()
    assert "fits every row exactly" in model.summary().notes[0]


def test_a_level_with_one_row_changes_no_other_estimate(data):
    before = ar.fit("y ~ arm + x", data).summary()
    after = ar.fit("y ~ arm + x", data).update({"arm": "z", "x": 0.0, "y": 9.0}).summary()
    np.testing.assert_allclose(np.delete(after["estimate"], 3), before["estimate"])
    widths = np.delete(after["upper"] - after["lower"], 3)
    np.testing.assert_allclose(widths, before["upper"] - before["lower"], rtol=0.01)
    assert after[3]["upper"] == np.inf


def test_one_early_row_of_a_level_is_no_evidence(data):
    data.loc[9, ["arm", "y"]] = "solo", 1000.0
    table = ar.fit("y ~ arm + x", data).summary()
    assert np.isfinite(table["upper"]).tolist() == [True, True, True, False, True]


def test_numbers_stored_as_text_never_pass_silently_for_labels():
    model = ar.fit("y ~ x", {"y": 1.0, "x": "2"})
    assert "only the level '2'" in model.summary().notes[0]
    assert "read as labels" in model.summary().notes[1]
    with pytest.raises(ar.DataError, match=r"1\.5 is a decimal.*I\(x\)"):
        model.update({"y": 1.0, "x": "1.5"})
    assert model.update({"y": 1.0, "x": "b"}).update({"y": 1.0, "x": "1.5"}).n == 3


def test_overwhelming_evidence_stays_finite_in_every_format(data):
    data["y"] = 100.0 * (data["arm"] == "b") + data["x"]
    table = ar.fit("y ~ arm", data).summary()
    assert 1e3 < table[1]["log_e_value"] < np.inf
    assert 0 < json.loads(table.to_json())["rows"][1]["p_value"] < 1e-300
    assert "<1e-300" in str(table)


def test_left_out_rows_are_counted(data):
    data["w"] = 1.0
    data.loc[:2, "x"], data.loc[5, "w"], data.loc[6, "w"] = np.nan, np.nan, 0.0
    table = ar.fit("y ~ x", data, weights="w").summary()
    assert table["n"][0] == 2995
    assert table.notes == (
        "4 rows were left out for missing values (w: 1, x: 3).",
        "1 row was left out for a weight, trials or exposure of 0.",
    )


@pytest.mark.parametrize("formula", ["y ~ arm + x", "y ~ 0 + arm"])
@pytest.mark.parametrize("rows", [0, 1, 2])
def test_hardly_any_rows_give_unbounded_intervals(data, formula, rows):
    model = ar.fit(formula, data[:rows])
    for table in (model.summary(), model.path()):
        assert np.isinf(table["upper"]).all()
        assert formula in str(table)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda model: model.contrast({"arm[T.bb]": 1}), r"Did you mean 'arm\[T.b\]'"),
        (lambda model: model.contrast({"x": np.nan}), "finite numbers"),
        (lambda model: model.contrast({"x": 0}), "not zero"),
        (lambda model: model.contrast({"x": 1}, value="1"), "value must be"),
        (lambda model: model.test([]), "at least one"),
        (lambda model: model.path(["X"]), "Did you mean 'x'"),
        (lambda _: ar.Regression("y ~ x", alpha=5), "between 0 and 1"),
        (lambda _: ar.Regression("y ~ x", every=0.5), "whole number"),
        (lambda _: ar.Regression("y ~ x", horizont=10), "Did you mean 'horizon'"),
    ],
)
def test_a_bad_request_names_its_cause(data, ask, message):
    with pytest.raises(ar.OptionError, match=message):
        ask(ar.fit("y ~ arm + x", data[:50]))
