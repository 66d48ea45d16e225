"""Logistic and Poisson regression, against statsmodels and by simulation."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import assert_rate_at_most, assert_same_table, ever_misses, split_design
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.special import expit

import anyreg as ar
from anyreg.regression.glm.design_span import DesignSpan
from anyreg.regression.glm.sample import Sample

FAMILIES = {"logistic": sm.families.Binomial(), "poisson": sm.families.Poisson()}
MODES = [(family, noise) for family in FAMILIES for noise in ("robust", "model")]
FORMULA = "y ~ arm + x"


def outcomes(rng, family, eta):
    return 1.0 * (
        rng.random(len(eta)) < expit(eta) if family == "logistic" else rng.poisson(np.exp(eta))
    )


def stream(family, n=600, seed=0):
    """Arm a, the reference, arrives late."""
    rng = np.random.default_rng(seed)
    arm = np.r_[rng.choice(["b", "c"], n // 3), rng.choice(["a", "b", "c"], n - n // 3)]
    data = pd.DataFrame({"arm": arm, "x": rng.integers(-3, 4, n), "days": rng.integers(1, 4, n)})
    data["y"] = outcomes(rng, family, 0.8 * (arm == "b") + 0.2 * data["x"].to_numpy() - 0.3)
    return data.assign(w=rng.uniform(1, 3, n), user=rng.integers(n // 5, size=n))


def test_rand_health_insurance_matches_statsmodels_and_shows_its_overdispersion():
    data = sm.datasets.randhie.load_pandas().data
    formula = "mdvis ~ " + " + ".join(data.columns[1:])
    table, model = ar.fit(formula, data, family="poisson").summary(), smf.poisson(formula, data)
    plain, robust = model.fit(disp=0), model.fit(disp=0, cov_type="HC0")
    assert table[1]["estimate"] == pytest.approx(-0.052535, abs=1e-6)
    np.testing.assert_allclose(table["estimate"], plain.params, atol=1e-9)
    np.testing.assert_allclose(table["std_error"], robust.bse, rtol=1e-6)
    assert np.all(table["upper"] - table["lower"] > 2 * 3 * 2 * plain.bse)
    np.testing.assert_allclose(table["rate_ratio_upper"], np.exp(table["upper"]))


@pytest.mark.parametrize("family", FAMILIES)
def test_weights_offsets_and_clusters_match_statsmodels(family):
    data = stream(family, 20_000)
    options = {"family": family, "offset": "log(days)"}
    peer = {"family": FAMILIES[family], "offset": np.log(data["days"])}
    weighted = ar.fit(FORMULA, data, weights="w", **options).summary()
    expected = smf.glm(FORMULA, data, var_weights=data["w"], **peer).fit(cov_type="HC0", tol=1e-12)
    np.testing.assert_allclose(weighted["estimate"], expected.params, atol=1e-9)
    np.testing.assert_allclose(weighted["std_error"], expected.bse, rtol=1e-6)
    rescaled = ar.fit(FORMULA, data.assign(w=data["w"] * 1e-6), weights="w", **options)
    assert_same_table(rescaled.summary(), weighted, 1e-7)

    model = ar.fit(FORMULA, data, cluster="user", **options)
    expected = smf.glm(FORMULA, data, **peer).fit(
        cov_type="cluster", cov_kwds={"groups": data["user"]}
    )
    np.testing.assert_allclose(model.summary()["std_error"], expected.bse, rtol=1e-6)
    assert model.test("arm")["p_value"] < 1e-6
    means = model.predict(data[:20])
    np.testing.assert_allclose(means["estimate"], expected.fittedvalues[:20], rtol=1e-6)
    assert np.all((means["lower"] > 0) & (means["lower"] < means["estimate"]))


def test_successes_out_of_trials_equal_the_rows_they_count():
    data = stream("logistic", 3000)
    counts = data.groupby(["arm", "x"], as_index=False).agg(y=("y", "sum"), t=("y", "size"))
    counts.loc[len(counts)] = ["z", 0, 0, 0]
    table = ar.fit(FORMULA, counts, family="logistic", trials="t", noise="model").summary()
    rows = ar.fit(FORMULA, data, family="logistic", noise="model").summary()
    assert_same_table(table, rows, columns=("estimate", "std_error", "odds_ratio"))
    np.testing.assert_allclose(
        table["upper"] - table["lower"], rows["upper"] - rows["lower"], rtol=0.2
    )


@pytest.mark.parametrize(("family", "noise"), MODES)
@settings(derandomize=True, deadline=None, max_examples=3, phases=[Phase.generate])
@given(
    st.integers(0, 99),
    st.lists(st.integers(0, 600), min_size=2, max_size=5),
    st.sampled_from([None, 45]),
)
def test_batches_change_nothing(family, noise, seed, cuts, every):
    data, options = stream(family, seed=seed), {"family": family, "noise": noise, "every": every}
    model = ar.Regression(FORMULA, **options)
    for rows in np.split(np.arange(600), sorted(cuts)):
        model.update(data.iloc[rows]).summary()
    path = model.path(["arm[T.b]", "x"])
    assert_same_table(path, ar.fit(FORMULA, data, **options).path(["arm[T.b]", "x"]), 1e-6)
    assert_same_table(model.summary(), ar.fit(FORMULA, data, **options).summary())
    assert np.array_equal((path["lower"] > 0) | (path["upper"] < 0), path["p_value"] < 0.05)
    look = path[-7]
    earlier = ar.fit(FORMULA, data[: look["n"]], **options).contrast({"x": 1})
    assert_same_table(pd.DataFrame([look]), earlier, 1e-6)


@pytest.mark.parametrize(("family", "noise"), MODES)
@pytest.mark.parametrize("x", ["I(x * 1e-8)", "I(x * 1e8)", "I(x + 1.7e12)"])
def test_units_change_no_p_value(family, noise, x):
    data, options = stream(family), {"family": family, "noise": noise}
    before = ar.fit(FORMULA, data, offset="log(days)", **options).summary()
    after = ar.fit(f"y ~ arm + {x}", data, offset="log(days * 86400)", **options).summary()
    np.testing.assert_allclose(after["log_e_value"][1:], before["log_e_value"][1:], atol=1e-6)


@pytest.mark.parametrize(("family", "noise"), MODES)
def test_an_arm_with_no_events_is_unbounded_on_one_side(family, noise):
    data = stream(family, 2000)
    data.loc[data["arm"] == "c", "y"] = 0.0
    model = ar.fit(FORMULA, data, family=family, noise=noise)
    table = model.summary()
    assert table[2]["estimate"] == table[2]["lower"] == -np.inf
    assert -8 < table[2]["upper"] < 0
    assert table[2]["p_value"] < 1e-6
    assert model.test("arm")["p_value"] < 1e-6
    assert "Separation" in table.notes[0]
    rest = smf.glm(FORMULA, data[data["arm"] != "c"], family=FAMILIES[family]).fit(tol=1e-12)
    np.testing.assert_allclose(np.delete(table["estimate"], 2), rest.params, atol=1e-8)
    assert model.predict({"arm": "c", "x": 0})[0]["estimate"] == 0


@pytest.mark.parametrize("noise", ["robust", "model"])
@pytest.mark.parametrize("rule", ["x > 0.3", "x > 100", "x > -100"])
def test_complete_separation_never_gives_a_huge_number(noise, rule):
    data = pd.DataFrame({"x": np.random.default_rng(1).standard_normal(400)})
    path = ar.fit("y ~ x", data.assign(y=data.eval(rule)), family="logistic", noise=noise).path()
    assert not np.isfinite(path["estimate"][-2:]).any()
    assert np.isinf(path["upper"] - path["lower"]).all()
    assert np.isfinite(path["log_e_value"]).all()


@pytest.mark.parametrize(("family", "noise"), MODES)
@pytest.mark.parametrize("n", [0, 1, 3])
def test_hardly_any_rows(family, noise, n):
    model = ar.fit("y ~ x + I(2 * x)", stream(family)[:n], family=family, noise=noise)
    assert np.all(model.path()["p_value"] > 0.05)
    assert model.summary()[-1]["upper"] == np.inf


@pytest.mark.parametrize(
    ("options", "value", "message"),
    [
        ({"family": "logistic"}, 2, "'y' is 2 in row 5, but a logistic outcome is 0 or 1"),
        ({"family": "logistic", "trials": "days"}, 9, "'y' is 9 in row 5.*trials"),
        ({"family": "poisson"}, -1, "'y' is -1 in row 5"),
        ({"family": "poisson", "noise": "model"}, 0.5, r"'y' is 0\.5 in row 5"),
    ],
)
def test_an_outcome_outside_the_family_is_refused(options, value, message):
    data = stream("logistic")
    model = ar.fit(FORMULA, data, **options)
    data.loc[1, "x"], data.loc[4, "y"] = np.nan, value
    with pytest.raises(ar.DataError, match=message):
        model.update(data)
    assert model.n == 600


@pytest.mark.parametrize(
    "options",
    [
        {"noise": "model"},
        {"family": "binomial"},
        {"family": "poisson", "noise": "gaussian"},
        {"family": "poisson", "trials": "t"},
        {"family": "poisson", "noise": "model", "weights": "w"},
        {"family": "poisson", "noise": "model", "cluster": "c"},
    ],
)
def test_unsupported_options_are_refused(options):
    with pytest.raises(ar.OptionError):
        ar.Regression(FORMULA, **options)


def test_a_linear_offset_is_subtracted_and_added_back():
    data = stream("poisson")
    model, moved = ar.fit(FORMULA, data, offset="w"), ar.fit("I(y - w) ~ arm + x", data)
    assert_same_table(model.summary(), moved.summary())
    np.testing.assert_allclose(
        model.predict(data)["upper"], moved.predict(data)["upper"] + data["w"]
    )


def test_repeated_rows_are_kept_as_counts():
    data = stream("logistic", 400_000)
    model = ar.fit(FORMULA, data, family="logistic")
    assert len(pickle.dumps(model)) < 2e6  # the rows alone would take 35 MB
    look = model.path("x")[-9]
    expected = smf.logit(FORMULA, data[: look["n"]]).fit(disp=0).params["x"]
    assert look["estimate"] == pytest.approx(expected, abs=1e-9)


def test_small_updates_revisit_each_row_only_a_few_times(monkeypatch):
    visited, fit = [], Sample.ridge_fit
    monkeypatch.setattr(
        Sample, "ridge_fit", lambda self, start: visited.append(self.n) or fit(self, start)
    )
    rng, model = np.random.default_rng(2), ar.LinearModel(3, family="poisson")
    for _ in range(1000):
        model.update(split_design(rng, 10), rng.poisson(1, 10))
    assert 10_000 / 3 < sum(visited) < 11 * 10_000


def greedy(rng, family, level, n=600, arms=3):
    """Equal arms, played mostly by their running means. x0 is the first less the second."""
    y, luck = outcomes(rng, family, np.full(n, level)), rng.random((n, 2))
    pulls, totals, chosen = np.ones(arms), np.zeros(arms), np.zeros(n, int)
    for t in range(n):
        chosen[t] = luck[t, 0] * arms if luck[t, 1] < 0.3 else np.argmax(totals / pulls)
        pulls[chosen[t]] += 1
        totals[chosen[t]] += y[t]
    return np.c_[chosen == 0, np.ones(n), chosen == 2], y


@pytest.mark.parametrize(
    ("family", "noise", "level"),
    [
        ("logistic", "model", 0),
        ("logistic", "model", -4.6),
        ("logistic", "robust", -2),
        ("poisson", "robust", 1),
    ],
)
@pytest.mark.simulation
def test_error_rate_under_a_greedy_design(family, noise, level):
    rng = np.random.default_rng(41)
    models = (ar.LinearModel(3, family=family, noise=noise, every=60) for _ in range(40))
    paths = (model.update(*greedy(rng, family, level)).path(["x0", "x1"]) for model in models)
    assert_rate_at_most(
        [ever_misses(path, np.resize([0, level], len(path))) for path in paths], 0.05
    )


@pytest.mark.parametrize(
    "options", [{"noise": "model"}, {}, {"design": "fixed"}, {"stop_at": 1500}, {"horizon": 1500}]
)
@pytest.mark.simulation
def test_error_rate_and_power(options):
    rng, misses, found = np.random.default_rng(42), [], []
    for _ in range(30):
        X = split_design(rng, 1500)
        frailty = 1 if "noise" in options else rng.gamma(1, 1, 1500)
        y = rng.poisson(np.exp(X @ [0.45, 1, 0.3]) * frailty)
        path = ar.LinearModel(3, family="poisson", every=100, **options).update(X, y).path("x0")
        misses.append(ever_misses(path, 0.45))
        found.append(path["lower"][-1] > 0)
    assert_rate_at_most(misses, 0.05)
    assert np.mean(found) > 0.9


@pytest.mark.parametrize("noise", ["robust", "model"])
@pytest.mark.parametrize("extreme", [1e4, 1e8])
def test_one_extreme_covariate_is_not_separation(noise, extreme):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.standard_normal(300)})
    data["y"] = outcomes(rng, "logistic", data["x"].to_numpy())
    expected = smf.logit("y ~ x", data.drop(200)).fit(disp=0).params
    data.loc[200] = extreme, 1.0
    table = ar.fit("y ~ x", data, family="logistic", noise=noise).summary()
    np.testing.assert_allclose(table["estimate"], expected, rtol=1e-5)


@pytest.mark.parametrize(("family", "noise"), MODES)
def test_no_events_at_all_point_neither_way(family, noise):
    table = ar.fit(
        "y ~ a", {"y": [0] * 100, "a": ["a", "b"] * 50}, family=family, noise=noise
    ).summary()
    assert [row["estimate"] for row in table] == [-np.inf, None]
    assert (table[1]["lower"], table[1]["upper"]) == (-np.inf, np.inf)


@pytest.mark.parametrize("noise", ["robust", "model"])
def test_an_exposure_without_its_log_and_successes_in_no_trials_are_refused(noise):
    rows = {"y": [1, 2, 3], "t": [30, 365, 0]}
    with pytest.raises(ar.DataError, match=r"365 in row 2.*log\(column\)"):
        ar.fit("y ~ 1", rows, family="poisson", offset="t", noise=noise)
    with pytest.raises(ar.DataError, match="3 in row 3"):
        ar.fit("y ~ 1", rows, family="logistic", trials="t", noise=noise)
    data = stream("poisson").assign(t=lambda frame: 24 * frame["days"] - 24)
    assert np.isfinite(
        ar.fit(FORMULA, data, family="poisson", offset="t", noise=noise).summary()["estimate"]
    ).all()


@pytest.mark.parametrize("family", FAMILIES)
def test_close_looks_are_within_a_thousandth_of_a_standard_error_without_refits(
    family, monkeypatch
):
    rng, n = np.random.default_rng(3), 30_000
    X, offset = split_design(rng, n), rng.uniform(-1, 1, n)
    X[25_050, 2] = 40  # too far out for the expansion before it
    y = outcomes(rng, family, X @ [0.4, -0.5, 0.05] + offset)
    weights = rng.uniform(1, 3, n) * np.linspace(1, 2, n)
    model = ar.LinearModel(3, family=family, every=100).update(X, y, weights, offset=offset)
    refitted, fit = [], Sample.maximum
    monkeypatch.setattr(
        Sample, "maximum", lambda self, start: refitted.append(self.n) or fit(self, start)
    )
    path = model.path()
    looks = np.unique(path["n"])
    assert sum(refitted) < looks.sum() / 4
    # The last look that an expansion served is the furthest from its fit.
    for look in np.setdiff1d(np.subtract(refitted, 100), [0, *refitted])[-6:]:
        rows, found = slice(look), path["n"] == look
        expected = sm.GLM(
            y[rows], X[rows], FAMILIES[family], offset[rows], var_weights=weights[rows]
        ).fit(cov_type="HC0", tol=1e-12)
        assert np.abs((path["estimate"][found] - expected.params) / expected.bse).max() < 1e-3
        np.testing.assert_allclose(path["std_error"][found], expected.bse, rtol=1e-3)
    assert_same_table(pd.DataFrame([path[-1]]), model.contrast({"x2": 1}), 1e-7)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 999), st.lists(st.integers(1, 199), max_size=4, unique=True))
def test_the_span_holds_the_rows_that_raised_the_rank(seed, cuts):
    rng, span = np.random.default_rng(seed), DesignSpan(5, 7)
    X = rng.integers(-3, 4, (200, 5)) * 1.0
    X[:, 4] = X[:, 2] - X[:, 3]
    for column, constant in enumerate([1, 2, 0]):  # each is constant at first, or throughout
        X[: rng.integers(250), column] = constant
    for rows in np.split(X, sorted(cuts)):
        span.add(rows)
    ranks = np.array([0, *(np.linalg.matrix_rank(X[: n + 1]) for n in range(200))])
    for n in [*span.fitted_rows(0), 200]:
        stage = span.stage_at(n)
        frame, raising = stage.frame, X[np.flatnonzero(np.diff(ranks[: n + 1]))]
        np.testing.assert_allclose((stage.anchors + frame.shift.offset)[:, :-1], raising, atol=1e-9)
        Z = frame.locate(X[:n])[0]
        assert np.linalg.eigvalsh(Z @ Z.T).min() > 1 - 1e-9
        assert np.sum(Z**2, axis=0).max() < 100


def test_rows_one_at_a_time_and_a_saved_state_equal_one_batch(tmp_path):
    rng = np.random.default_rng(4)
    X = split_design(rng, 400)
    X[:150, 2] = 0
    y, model = outcomes(rng, "poisson", X @ [0.3, 0.5, 0.2]), ar.LinearModel(3, family="poisson")
    for at, row in enumerate(zip(X, y, strict=True)):
        model.update(*row)
        if at in (1, 149, 300):
            model.save(tmp_path / "state")
            model = ar.load(tmp_path / "state")
    assert_same_table(model.path(), ar.LinearModel(3, family="poisson").update(X, y).path(), 1e-6)
