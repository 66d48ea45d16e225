"""Average marginal effects, against statsmodels and against counterfactual predictions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import assert_same_table
from hypothesis import given, settings
from hypothesis import strategies as st
from mixed_rows import OUTCOMES, ROWS, fitted, simulated
from saved_models import FIXTURES, MODELS, fed
from scipy.special import expit

import anyreg as ar
from anyreg.formula.syntax import FUNCTIONS

FAMILIES = {"logistic": sm.Logit, "poisson": sm.Poisson}


def counterfactual(model, rows, effect, weights=None):
    """The change in the mean prediction when one column is set or nudged."""

    def mean(**changed):
        return np.average(model.predict(rows.assign(**changed))["estimate"], weights=weights)

    name = next((it for it in ("arm", "device") if it in effect["term"]), effect["term"])
    if effect["change"] == "slope":
        return (mean(**{name: rows[name] + 1e-5}) - mean(**{name: rows[name] - 1e-5})) / 2e-5
    after, before = (int(it) if it.isdigit() else it for it in effect["change"].split(" - "))
    return mean(**{name: after}) - mean(**{name: before})


def assert_counterfactual(model, table, rows=ROWS, weights=None):
    expected = [counterfactual(model, rows, effect, weights) for effect in table]
    np.testing.assert_allclose(table["estimate"], expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("noise", "cov_type"), [("robust", "HC0"), ("model", "nonrobust")])
def test_plain_terms_match_statsmodels(family, noise, cov_type):
    X, y = (
        np.c_[np.ones(len(ROWS)), ROWS.device == "phone", ROWS[["x", "z", "d"]]],
        OUTCOMES[family],
    )
    peer = FAMILIES[family](ROWS[y].to_numpy(), X).fit(disp=0, cov_type=cov_type, tol=1e-12)
    expected = peer.get_margeff(at="overall", dummy=True)
    arrays = ar.LinearModel(5, family=family, noise=noise).update(X, ROWS[y])
    formula = fitted("device + x + z + d", family, noise=noise)
    for table in (formula.margins(), formula.margins(ROWS), arrays.margins(), arrays.margins(X)):
        np.testing.assert_allclose(table["estimate"], expected.margeff, rtol=1e-8)
        np.testing.assert_allclose(table["std_error"], expected.margeff_se, rtol=1e-6)
    assert list(formula.margins()["change"]) == ["phone - desk", "slope", "slope", "1 - 0"]
    assert list(arrays.margins()["term"]) == ["x1", "x2", "x3", "x4"]


@pytest.mark.parametrize("noise", ["robust", "gaussian", ar.SubGaussian(1)])
def test_plain_linear_effects_are_the_coefficients(noise):
    model = fitted("arm + x", noise=noise, weights="w")
    table, summary = model.margins(), model.summary()
    assert table.guarantee == summary.guarantee
    pd.testing.assert_frame_equal(
        table.to_pandas().drop(columns="change"), summary.to_pandas()[1:].reset_index(drop=True)
    )
    arrays = ar.LinearModel(2, noise=noise).update(ROWS[["x", "z"]], ROWS.y)
    assert_same_table(arrays.margins(), arrays.summary())


KEPT = [
    "x + I(x**2)",
    "arm * device",
    "arm * x",
    "0 + arm * x",
    "arm + arm:x",
    "arm * device * z",
    "x * z + d",
    "x + z + I(x * z)",
    "poly(x, 2) * device",
    "scale(x) * C(arm, Treatment('b'))",
    "center(x) + I(center(x)**2) + C(arm, Sum)",
]
UNDONE = ["log(x) * arm", "sqrt(x) + z", "poly(x, 3)", "poly(x, 3, raw=True)", "x + sin(x)"]
NOT_KEPT = ["bs(x, df=4, extrapolation='extend')", "x:z", "I(z**2)", "I(z / x)"]


@pytest.mark.parametrize("family", OUTCOMES)
@pytest.mark.parametrize("right", KEPT + UNDONE + NOT_KEPT)
def test_effects_are_by_variable(right, family):
    model = fitted(right, family)
    table = model.margins(ROWS)
    assert_counterfactual(model, table)
    if right in KEPT + UNDONE * (family != "linear"):
        assert_same_table(model.margins(), table, 1e-6)
    else:
        with pytest.raises(ar.OptionError, match=r"margins\(data\)"):
            model.margins()


@pytest.mark.parametrize("name", sorted(FUNCTIONS.keys() - {"floor", "ceil", "round", "sign"}))
def test_every_function_has_its_slope(name):
    arguments = {1: "x / 4", 2: "x, days", 3: "x, 1, days"}[FUNCTIONS[name]]
    model = fitted("where(z > 0, x, 2 * z) + z" if name == "where" else f"{name}({arguments})")
    table = model.margins(ROWS)
    assert_counterfactual(model, table)


def test_errors_with_an_interaction_follow_the_delta_method():
    peer = smf.logit("hit ~ device * x", ROWS).fit(disp=0, cov_type="HC0")

    def effect(theta):
        phone = expit(theta[0] + theta[1] + (theta[2] + theta[3]) * ROWS.x)
        return np.mean(phone - expit(theta[0] + theta[2] * ROWS.x))

    theta = peer.params.to_numpy()
    gradient = np.array([effect(theta + h) - effect(theta - h) for h in 1e-6 * np.eye(4)]) / 2e-6
    found = fitted("device * x", "logistic").margins()[0]
    assert found["std_error"] == pytest.approx(np.sqrt(gradient @ peer.cov_params() @ gradient))


def test_a_few_rows_are_averaged_as_they_are():
    model, rows = fitted("device * x"), {"device": ["desk"] * 2, "x": [1.0, 5.0]}
    table = model.margins(rows)
    expected = model.contrast({"device[T.phone]": 1, "device[T.phone]:x": 3})[0]
    for name in ("estimate", "lower", "upper", "log_e_value"):
        assert table[0][name] == pytest.approx(expected[name], rel=1e-6)
    assert "the 2 rows given, and not over their population" in table.guarantee


def test_the_interval_allows_for_the_mix_of_rows():
    rows = ROWS.assign(y=ROWS.y + 3 * ROWS.d * ROWS.z)
    model = fitted("d * z", rows=rows)
    found, at_mean = model.margins()[0], model.contrast({"d": 1, "d:z": rows.z.mean()})[0]
    mix = np.var(model.params["d:z"] * rows.z) / len(rows)
    stretch = np.sqrt(1 + mix / at_mean["std_error"] ** 2)
    assert stretch > 1.5
    assert found["std_error"] == pytest.approx(at_mean["std_error"])
    width = at_mean["upper"] - at_mean["lower"]
    assert found["upper"] - found["lower"] == pytest.approx(stretch * width)


@pytest.mark.parametrize(("family", "noise"), [("linear", "gaussian"), ("logistic", "model")])
def test_an_average_is_never_called_exact(family, noise):
    guarantee = fitted("device * x", family, noise=noise).margins().guarantee
    assert "asymptotic" in guarantee
    assert "exact" not in guarantee


def test_precision_weights_do_not_weigh_the_average():
    model = fitted("arm * x", weights="w", rows=ROWS.assign(w=ROWS.w / ROWS.w.mean()))
    with pytest.raises(ar.OptionError, match="weighted sums"):
        model.margins()
    assert_counterfactual(model, model.margins(ROWS))


def test_importance_weights_and_offsets_count():
    rows = ROWS.copy()
    rows.loc[0, ["days", "count"]] = 0
    model = fitted("arm + x", "poisson", rows, weights="w", offset="log(days)")
    assert_counterfactual(model, model.margins(), rows[1:], rows.w[1:])
    assert_same_table(model.margins(), model.margins(rows), 1e-6)


def test_trials_count_as_rows():
    cells = ROWS.groupby(["arm", "device"], as_index=False).hit.agg(hit="sum", shown="size")
    model = fitted("arm + device", "logistic", cells, trials="shown", noise="model")
    expected = fitted("arm + device", "logistic", noise="model").margins()
    for table in (model.margins(), model.margins(cells)):
        assert_same_table(table, expected, 1e-6, ["estimate", "std_error"])


@pytest.mark.parametrize("family", OUTCOMES)
def test_clusters_average_over_their_own_rows(family):
    model = fitted("arm * x", family, cluster="user")
    assert_counterfactual(model, model.margins())
    assert "not over their population" in model.margins().guarantee


@pytest.mark.parametrize("family", OUTCOMES)
def test_rows_that_wait_for_their_look_are_not_averaged(family):
    rows = ROWS.assign(at=pd.date_range("2027-01-01 00:01", periods=len(ROWS), freq="5min"))
    rows.loc[len(rows) - 1, "arm"] = "late"
    table = fitted("arm * x", family, rows, time="at", looks="day").margins()
    seen = fitted("arm * x", family, rows[:1440]).margins()
    assert set(table["n"]) == {1440}
    assert table[2]["estimate"] is None
    np.testing.assert_allclose(table["estimate"][[0, 1, 3]], seen["estimate"], rtol=1e-6)


def test_few_events_bend_the_interval_as_a_search_over_the_ellipse_does():
    events, exposure = np.array([40, 9]), np.array([4000, 300])
    d, y = np.repeat([0.0, 1.0], exposure), np.zeros(exposure.sum())
    y[np.linspace(50, 3999, 40, dtype=int)], y[4000:4009] = 1, 1
    order = np.random.default_rng(0).permutation(len(y))
    model = ar.fit("y ~ d", {"y": y[order], "d": d[order]}, family="poisson")
    rates, found = events / exposure, model.margins()[0]
    tangent = model.contrast({"Intercept": rates[1] - rates[0], "d": rates[1]})[0]
    angles = np.linspace(0, 2 * np.pi, 2000)
    for end, extreme in (("lower", np.min), ("upper", np.max)):
        radius = abs(tangent[end] - tangent["estimate"]) / np.sqrt(np.sum(rates**2 / events))
        logs = radius * np.array([np.cos(angles), np.sin(angles)]).T / np.sqrt(events)
        assert found[end] == pytest.approx(extreme(rates * np.exp(logs) @ [-1, 1]), abs=2e-4)


def test_separation_bounds_only_the_other_effects():
    rows = ROWS.assign(hit=ROWS.hit * (ROWS.arm != "c"))
    table = fitted("arm + x", "logistic", rows).margins()
    live, dead, slope = table
    assert (dead["lower"], dead["upper"], dead["p_value"]) == (-1, 1, 1)
    assert dead["estimate"] == pytest.approx(-rows.hit[rows.arm == "a"].mean(), abs=0.02)
    assert 0 < live["lower"] < live["upper"] < 0.4
    assert 0 < slope["lower"] < slope["upper"] < 0.4
    assert any("Separation" in note and "arm[T.c]" in note for note in table.notes)


@pytest.mark.parametrize("family", OUTCOMES)
def test_an_empty_cell_or_a_copied_column_has_no_effect(family):
    rows = ROWS[(ROWS.arm != "c") | (ROWS.device != "phone")].assign(twice=2 * ROWS.z)
    table = fitted("arm * device + x + z + twice", family, rows).margins()
    assert list(table["term"][np.isfinite(table["estimate"])]) == ["arm[T.b]", "x"]
    assert np.isinf(table["upper"][-1])
    assert any("Not identified" in note for note in table.notes)


def test_steps():
    model = fitted("I(z > 0) + C(w) + x + I(x > 2) + floor(days)")
    table = model.margins()
    assert list(table["term"]) == ["I(z > 0)", "C(w)[T.2]", "C(w)[T.3]", "x"]
    np.testing.assert_allclose(table["estimate"], model.params[table["term"]])
    assert any("jumps" in note and note.endswith(": x.") for note in table.notes)
    assert any("No effect" in note and note.endswith(": days.") for note in table.notes)


def test_an_infinite_slope_is_explained():
    rows = ROWS.assign(x=ROWS.w - 1)
    table = fitted("sqrt(x) + z", rows=rows).margins(rows)
    assert [effect["estimate"] is None for effect in table] == [True, False]
    assert any("no finite slope" in note for note in table.notes)


@pytest.mark.parametrize("name", ["stop_at", "fixed", "logistic", "poisson", "clustered", "arrays"])
def test_states_of_the_first_format_answer_as_new_models_do(name):
    old = ar.load(FIXTURES / "version-1" / f"{name}.anyreg")
    new = fed(MODELS[name](), 0)
    assert_same_table(old.margins(), new.margins(), 1e-6, ["n", "estimate"])
    np.testing.assert_allclose(np.diag(old.cov_params()), old.summary()["std_error"] ** 2)


def test_refusals():
    model = fitted("arm * x")
    with pytest.raises(ar.DataError, match="complete row"):
        ar.Regression("y ~ x").margins()
    with pytest.raises(ar.OptionError, match="no variable"):
        fitted("1").margins()
    with pytest.raises(ar.OptionError, match="no variable"):
        fitted("1", "logistic").margins()
    with pytest.raises(ar.DataError, match="no complete row"):
        model.margins(ROWS.assign(x=np.nan))
    with pytest.raises(ar.DataError, match="not one of the model's levels"):
        model.margins(ROWS.assign(arm="q"))
    with pytest.raises(ar.AnyregError, match="'x'"):
        model.margins(ROWS[["arm"]])
    with pytest.raises(ar.OptionError, match="offset"):
        ar.LinearModel(1).update(ROWS.x, ROWS.y).margins(offset=ROWS.z)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from(list(OUTCOMES)), st.integers(1, 399), st.booleans())
def test_batches_units_and_evidence(seed, family, cut, simultaneous):
    rows = simulated(400, seed)
    table = fitted("arm * x + z", family, rows).margins(simultaneous=simultaneous)
    rows = rows.assign(z=1e6 + 1000 * rows.z)
    model = fitted("arm * x + z", family, rows[:cut]).update(rows[cut:])
    rescaled = model.margins(simultaneous=simultaneous)
    for name in ("estimate", "std_error", "lower", "upper"):
        np.testing.assert_allclose(rescaled[name] * [1, 1, 1, 1000], table[name], rtol=1e-4)
    left_out = (table["lower"] > 0) | (table["upper"] < 0)
    np.testing.assert_array_equal(table["log_e_value"] > np.log(20), left_out)
