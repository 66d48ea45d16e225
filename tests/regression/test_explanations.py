"""Standard errors, bounds and the causes of unbounded intervals are what the manual says."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import anyreg as ar


@pytest.mark.parametrize("n", [12, 40, 600])
@pytest.mark.parametrize("kind", ["overdispersed", "underdispersed", "logistic"])
def test_a_glm_has_the_hc0_error(kind, n):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.resize(["a", "b"], n), "days": rng.uniform(1, 2, n)})
    data.loc[n - 3 :, "g"] = "rare"
    data["y"] = {
        "overdispersed": 1 + rng.negative_binomial(1, 0.2, n),
        "underdispersed": rng.binomial(6, 0.7, n),
        "logistic": np.resize([0, 0, 1, 1, 1, 0], n),
    }[kind]
    family, peer = ("poisson", sm.families.Poisson())
    if kind == "logistic":
        family, peer = "logistic", sm.families.Binomial()
    table = ar.fit("y ~ g", data, family=family, offset="log(days)").summary()
    fit = smf.glm("y ~ g", data, family=peer, offset=np.log(data["days"])).fit(cov_type="HC0")
    np.testing.assert_allclose(table["std_error"], fit.bse, rtol=1e-4)


def coins(n=60):
    rng = np.random.default_rng(1)
    return {"y": 1.0 * (rng.random(n) < 0.1), "g": np.resize(["a", "b"], n), "x": rng.random(n) + 9}


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ 0 + g"])
def test_a_bounded_mean_stays_within_its_bounds(formula):
    model = ar.fit(formula, coins(), noise=ar.Bounded(0, 1))
    zero = coins() | {"zero": np.zeros(60)}  # with an offset nothing is cut
    unclipped = ar.fit(formula, zero, noise=ar.Bounded(0, 1), offset="zero").summary()
    assert np.all(unclipped["lower"] < 0)
    np.testing.assert_allclose(model.summary()["upper"], np.minimum(unclipped["upper"], 1))
    for table in (model.summary(), model.predict(coins()), model.path(model.terms[0])):
        assert (table["lower"].min(), table["upper"].max() <= 1) == (0, True)


def test_differences_extrapolations_and_offsets_are_not_cut():
    def lower(formula, **options):
        return ar.fit(formula, coins(), noise=ar.Bounded(0, 1), **options).summary()["lower"]

    assert lower("y ~ g")[0] == 0 > lower("y ~ g")[1]
    assert lower("y ~ x")[0] < 0
    assert lower("y ~ 1", offset="x")[0] < -9


def test_a_value_outside_the_bounds_is_refuted():
    row = ar.fit("y ~ 1", {"y": [1.0, 2.0]}, noise=ar.Bounded(1, 5)).summary()[0]
    assert (row["lower"], row["upper"]) == (1, 5)
    assert row["p_value"] < 0.05


ROW, NOISE = np.arange(300), np.random.default_rng(2).standard_normal(300)
CAUSES = {
    "too few rows": ({"x": ROW[:6] % 2, "y": NOISE[:6]}, {}),
    "fits every row exactly": ({"x": ROW % 2, "y": 2.0 * (ROW % 2)}, {}),
    "a level with one row": ({"x": ROW == 100, "y": NOISE}, {}),
    "only a few of the rows": ({"x": np.isin(ROW, [220, 270]), "y": NOISE}, {}),
    "a few large residuals": ({"x": ROW % 2, "y": 1.0 * (ROW % 100 == 50)}, {}),
    "follow their neighbours": ({"x": ROW, "y": NOISE.cumsum()}, {}),
    "too few clusters": ({"x": NOISE[::-1], "y": NOISE, "c": 0 * ROW}, {"cluster": "c"}),
    "singles out whole clusters": ({"x": ROW % 2, "y": NOISE, "c": ROW % 2}, {"cluster": "c"}),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_an_unbounded_interval_has_one_cause(cause):
    data, options = CAUSES[cause]
    table = ar.fit("y ~ x", data | {"x": 1.0 * data["x"]}, **options).contrast({"x": 1})
    (note,) = [note for note in table.notes if note.startswith("Unbounded")]
    assert cause in note
