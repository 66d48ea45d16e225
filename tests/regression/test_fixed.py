"""Fixed designs and clusters, against avlm, statsmodels and simulation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from avlm_figures import CASES as AVLM
from helpers import assert_rate_at_most, assert_same_table, ever_misses, split_design

import anyreg as ar


@pytest.mark.parametrize("case", AVLM, ids=lambda case: f"{case['dataset']}-{case['horizon']}")
def test_the_r_package_avlm_is_reproduced(case):
    data = getattr(sm.datasets, case["dataset"]).load_pandas().data
    options = {"design": "fixed", "noise": "gaussian", "horizon": case["horizon"]}
    table = ar.fit(case["formula"], data, **options).summary()
    for name in ("estimate", "std_error", "p_value", "lower", "upper"):
        np.testing.assert_allclose(table[name], case[name], rtol=1e-3, atol=1e-300)


def test_joint_test_and_band_follow_the_f_statistic():
    data = sm.datasets.stackloss.load_pandas().data
    formula, g = AVLM[0]["formula"], AVLM[0]["g"]
    model = ar.fit(formula, data, design="fixed", noise="gaussian", horizon=21)

    def e_value(wald, q):
        r = g / (g + 21)
        return r ** (q / 2) * ((17 + wald) / (17 + r * wald)) ** ((17 + q) / 2)

    f = smf.ols(formula, data).fit().f_test("WATERTEMP = 0, ACIDCONC = 0").fvalue
    found = model.test(["WATERTEMP", "ACIDCONC"])["log_e_value"][0]
    assert found == pytest.approx(np.log(e_value(2 * f, 2)), abs=1e-3)
    band = model.predict(data[:1], simultaneous=True)[0]
    wald = ((band["upper"] - band["estimate"]) / band["std_error"]) ** 2
    assert e_value(wald, 4) == pytest.approx(20, rel=1e-3)


@pytest.mark.parametrize("noise", ["robust", "gaussian"])
@pytest.mark.parametrize("plan", [{}, {"horizon": 300}, {"stop_at": 300}])
@pytest.mark.simulation
def test_fixed_design_error_rate_and_power(noise, plan):
    rng, misses, found = np.random.default_rng(21), [], []
    for _ in range(150):
        X = split_design(rng, 300, 4)
        model = ar.LinearModel(4, design="fixed", noise=noise, every=1, **plan)
        path = model.update(X, 0.7 * X[:, 0] + rng.standard_normal(300)).path("x0")
        assert np.array_equal((path["lower"] > 0) | (path["upper"] < 0), path["p_value"] < 0.05)
        misses.append(ever_misses(path, 0.7))
        found.append(path["lower"][-1] > 0)
    assert_rate_at_most(misses, 0.05)
    assert np.mean(found) > 0.9


def test_the_default_says_when_a_fixed_design_would_be_much_narrower():
    rng = np.random.default_rng(22)
    X, y = split_design(rng, 5000, 8), rng.standard_normal(5000)
    small, fixed = (
        ar.LinearModel(8, design=design).update(X[:70], y[:70]).summary()
        for design in ("adaptive", "fixed")
    )
    assert "design='fixed'" in small.notes[-1]
    assert np.all(fixed["upper"] < small["upper"])
    assert "design='fixed'" not in " ".join(ar.LinearModel(8).update(X, y).summary().notes)


def classrooms(rng, clusters, n, share=0.5):
    room = rng.integers(clusters, size=n)
    arm = (rng.random(clusters) < share)[room]
    y = rng.standard_normal(clusters)[room] + rng.standard_normal(n)
    return pd.DataFrame({"room": room, "arm": arm, "x": rng.standard_normal(n), "y": y})


@pytest.mark.parametrize(("clusters", "n"), [(40, 900), (300, 300_000)])
def test_cluster_errors_match_statsmodels_at_every_look(clusters, n):
    rng = np.random.default_rng(23)
    data = classrooms(rng, clusters, n).assign(w=rng.uniform(1, 2, n), g=np.arange(n) * 3 // n)
    data["x"] = np.round(100 * data["x"])
    model = ar.Regression("y ~ arm + I(x + 1.7e12) + C(g)", cluster="room", weights="w")
    for rows in np.array_split(np.arange(n), 7):
        model.update(data.iloc[rows])
    path = model.path("arm")
    for look in (path[-12], path[-3], path[-1]):
        rows = data[: look["n"]].astype({"arm": float})
        fit = smf.wls("y ~ arm + x + C(g)", rows, weights=rows["w"])
        expected = fit.fit(cov_type="cluster", cov_kwds={"groups": rows["room"]}).bse["arm"]
        assert look["std_error"] == pytest.approx(expected, rel=1e-9)
    assert "Clusters imply design='fixed'." in model.summary().notes
    assert f"{clusters} clusters" in model.summary().title


def test_a_failed_update_adds_no_cluster():
    data = classrooms(np.random.default_rng(24), 60, 600)
    model = ar.fit("y ~ arm", data[:40], cluster="room")
    spoilt = pd.concat([data.assign(room=-data["room"])] * 120, ignore_index=True)
    spoilt.loc[71_000, "y"] = np.inf
    with pytest.raises(ar.DataError):
        model.update(spoilt)
    assert_same_table(
        model.update(data[40:]).path(), ar.fit("y ~ arm", data, cluster="room").path()
    )


@pytest.mark.parametrize("clusters", [2, 12])
def test_an_arm_of_one_cluster_is_unbounded(clusters):
    data = classrooms(np.random.default_rng(25), clusters, 400)
    table = ar.fit("y ~ I(room == 0)", data, cluster="room", horizon=400).summary()
    assert table[1]["upper"] == np.inf


@pytest.mark.parametrize("kind", ["arriving", "spread", "rare"])
@pytest.mark.simulation
def test_cluster_error_rate_and_power(kind):
    rng, misses, found = np.random.default_rng(26), [], []
    for _ in range(60):
        if kind == "rare":
            data, effect = classrooms(rng, 3000, 6000, 0.1), 0.0
            data["y"] = data["y"] > 3.3
        else:
            data, effect = classrooms(rng, 150, 1200), 1.1
            data["y"] += effect * data["arm"]
        data = data.sort_values("room", kind="stable") if kind == "arriving" else data
        path = ar.fit("y ~ arm + x", data, cluster="room").path("arm")
        misses.append(ever_misses(path, effect))
        found.append(path["lower"][-1] > (0 if effect else -0.1))
    assert_rate_at_most(misses, 0.05)
    assert np.mean(found) > 0.9
