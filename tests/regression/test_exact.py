"""The exact noise modes, planned last rows and simultaneous intervals."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    assert_rate_at_most,
    assert_same_table,
    ever_misses,
    greedy_log,
    lagged_panel,
    random_walk,
    split_design,
)

import anyreg as ar

DESIGNS = {
    "greedy": (lambda rng: greedy_log(rng, 400, 6), 0.0),
    "panel": (lambda rng: lagged_panel(rng, 8, 50), 0.5),
    "walk": (lambda rng: random_walk(rng, 400), 1.0),
}


def half_width(table, row=0):
    return (table[row]["upper"] - table[row]["lower"]) / 2 / table[row]["std_error"]


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("noise", [ar.SubGaussian(1), "gaussian"])
@pytest.mark.simulation
def test_exact_modes_hold_under_adaptive_designs(design, noise):
    (draw, truth), rng, misses = DESIGNS[design], np.random.default_rng(31), []
    for _ in range(60):
        X, y = draw(rng)
        path = ar.LinearModel(X.shape[1], noise=noise, every=1, alpha=0.2).update(X, y).path("x0")
        misses.append(ever_misses(path, truth))
        assert np.isfinite(path["upper"][-1])
        assert np.array_equal((path["lower"] > 0) | (path["upper"] < 0), path["p_value"] < 0.2)
    assert_rate_at_most(misses, 0.2)
    assert "exact at every n" in path.guarantee


@pytest.mark.parametrize("noise", [ar.Bounded(0, 1), ar.SubGaussian(0.5), "gaussian"])
@pytest.mark.parametrize("plan", [{}, {"stop_at": 600}])
@pytest.mark.simulation
def test_exact_modes_error_rate_and_power(noise, plan):
    rng, misses, found = np.random.default_rng(32), [], []
    for _ in range(80):
        X = split_design(rng, 600, 2)
        mean = 0.37 + 0.26 * X[:, 0]
        y = rng.normal(mean, 0.5) if noise == "gaussian" else rng.random(600) < mean
        model = ar.LinearModel(2, noise=noise, every=1, **plan).update(X, y)
        misses.append(ever_misses(model.path("x0"), 0.26))
        found.append(model.interval(0)[0] > 0 and model.test(["x0", "x1"])["p_value"][0] < 0.05)
    assert_rate_at_most(misses, 0.05)
    assert np.mean(found) > 0.9


def test_declared_noise_bounds_an_outcome_that_never_varies():
    lower, upper = (
        ar.LinearModel(1, noise=ar.Bounded(0, 1)).update(np.ones(400), np.zeros(400)).interval(0)
    )
    assert -0.1 < lower < 0 < upper < 0.1


def test_gaussian_evidence_inverts_its_interval():
    rng = np.random.default_rng(33)
    X = split_design(rng, 200)
    y = X[:, 0] + rng.standard_normal(200)
    p = ar.LinearModel(3, noise="gaussian").update(X, y).summary()["p_value"][0]
    lower, _ = ar.LinearModel(3, noise="gaussian", alpha=p).update(X, y).interval(0)
    assert lower == pytest.approx(0, abs=1e-8)
    overwhelming = ar.LinearModel(3, noise="gaussian").update(X, y + 1e6 * X[:, 0])
    assert 50 < overwhelming.summary()["log_e_value"][0] < np.inf
    assert 50 < overwhelming.test(["x0", "x2"])["log_e_value"][0] < np.inf


def test_known_sigma_is_three_times_narrower_than_the_projected_ellipsoid():
    rng = np.random.default_rng(34)
    X = split_design(rng, 10_000, 20)
    table = (
        ar.LinearModel(20, noise=ar.SubGaussian(1)).update(X, rng.standard_normal(10_000)).summary()
    )
    radius = np.sqrt(np.linalg.slogdet(np.eye(20) + X.T @ X)[1] + 2 * np.log(20))
    assert 3 * half_width(table) <= radius


@pytest.mark.parametrize(
    ("plan", "most"), [({}, 3.6), ({"horizon": 100_000}, 3.15), ({"stop_at": 100_000}, 2.35)]
)
def test_final_width_in_standard_errors(plan, most):
    rng = np.random.default_rng(35)
    X = split_design(rng, 100_000, 5)
    table = ar.LinearModel(5, **plan).update(X, rng.standard_normal(100_000)).summary()
    assert 1.96 < half_width(table) <= most


@pytest.mark.parametrize("design", ["adaptive", "fixed"])
@pytest.mark.parametrize("stream", ["unequal", "late", "trend"])
@pytest.mark.simulation
def test_planned_last_row_error_rate(design, stream):
    rng, misses, t = np.random.default_rng(36), [], np.arange(2000)
    for _ in range(100):
        arm = (rng.random(2000) < 0.2) & (t > 1500 * (stream == "late"))
        X = np.c_[t / 2000 if stream == "trend" else arm, np.ones(2000)]
        model = ar.LinearModel(2, stop_at=2000, design=design, every=10)
        model.update(X, (1 + 2 * arm) * rng.standard_normal(2000))
        misses.append(ever_misses(model.path("x0"), 0))
    assert_rate_at_most(misses, 0.05)


def test_past_the_last_row_the_result_stands():
    rng = np.random.default_rng(37)
    data = pd.DataFrame({"g": rng.choice(["b", "c"], 900), "y": rng.standard_normal(900)})
    data.loc[600:, "g"] = "a"
    model = ar.fit("y ~ g", data[:450], stop_at=500).update(data[450:700]).update(data[700:])
    assert_same_table(model.path(), ar.fit("y ~ g", data[:500], stop_at=500).path())
    assert model.summary()[1]["log_e_value"] is None
    assert "final. Later rows ignored: 400." in model.summary().notes[0]
    arrays = ar.LinearModel(1, stop_at=500).update(np.ones(499), data["y"][:499])
    for y in data["y"][499:]:
        arrays.update(np.ones(1), y)
    assert (arrays.n, arrays.summary().notes[0]) == (500, model.summary().notes[0])


@pytest.mark.parametrize("options", [{}, {"noise": ar.SubGaussian(1)}, {"design": "fixed"}])
@pytest.mark.simulation
def test_simultaneous_intervals_and_bands(options):
    rng, misses, outside, found = np.random.default_rng(38), [], [], []
    points = np.c_[np.ones(300), 5 * rng.standard_normal((300, 7))]
    for _ in range(40):
        X = np.c_[np.ones(600), rng.standard_normal((600, 7))]
        y, model = (
            0.3 * X.sum(axis=1) + rng.standard_normal(600),
            ar.LinearModel(8, alpha=0.3, **options),
        )
        bands = [
            model.update(X[rows], y[rows]).predict(points, simultaneous=True)
            for rows in np.split(np.arange(600), [50, 150, 300])
        ]
        outside.append(any(ever_misses(band, 0.3 * points.sum(axis=1)) for band in bands))
        misses.append(ever_misses(model.path(simultaneous=True), 0.3))
        found.append(np.mean(model.summary(simultaneous=True)["p_value"] < 0.3))
    assert_rate_at_most(misses, 0.3)
    assert_rate_at_most(outside, 0.3)
    assert np.mean(found) > 0.9
    assert np.all(model.predict(points)["upper"] < bands[-1]["upper"])
    assert np.all(bands[-1]["upper"] - bands[-1]["estimate"] < 9 * bands[-1]["std_error"])
    assert "all 8 intervals" in model.summary(simultaneous=True).guarantee


def test_an_outcome_outside_its_bounds_is_refused():
    model = ar.fit("y ~ 1", {"y": [0.0, 1.0]}, noise=ar.Bounded(0, 1))
    with pytest.raises(ar.DataError, match=r"'y' is 1\.5 in row 3"):
        model.update({"y": [1.0, None, 1.5]})
    arrays = ar.LinearModel(1, noise=ar.Bounded(0, 1)).update(np.ones(2), [0.0, 1.0])
    with pytest.raises(ar.DataError, match="-1 in row 1"):
        arrays.update(np.ones(1), -1.0)
    assert model.n == arrays.n == 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ar.SubGaussian(0), "positive"),
        (lambda: ar.Bounded(1, 1), "low < high"),
        (lambda: ar.Regression("y ~ x", noise="normal"), "noise must be"),
        (lambda: ar.Regression("y ~ x", design="fix"), "Did you mean 'fixed'"),
        (lambda: ar.Regression("y ~ x", horizon=5, stop_at=5), "not both"),
        (lambda: ar.Regression("y ~ x", cluster="c", noise="gaussian"), "cluster needs"),
        (lambda: ar.Regression("y ~ x", weights="w", noise=ar.Bounded(0, 1)), "no weights"),
    ],
)
def test_unsupported_options_are_refused(make, message):
    with pytest.raises(ar.OptionError, match=message):
        make()
