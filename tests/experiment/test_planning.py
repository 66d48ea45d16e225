import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm

import anyreg as ar
from anyreg.experiment.planning import plan
from anyreg.experiment.power import crossing


def rate(rng, shift):
    return {"y": rng.random(len(shift)) < 0.1 + shift}


def normal(rng, shift):
    return {"y": rng.normal(shift)}


def skewed(rng, shift):
    x = rng.normal(size=len(shift))
    return {"x": x, "y": 5 + x + rng.exponential(size=len(shift)) + shift}


PILOT = skewed(np.random.default_rng(0), np.zeros(50_000))


def test_crossing_matches_the_multivariate_normal():
    n, barrier = np.array([100, 110, 121, 122]), np.array([2.0, 1.0, 0.5, 0.45])
    correlation = np.sqrt(np.minimum.outer(n, n) / np.maximum.outer(n, n))
    staying = multivariate_normal(cov=correlation, seed=0).cdf(barrier)
    assert crossing(n, barrier) == pytest.approx(1 - staying, abs=1e-3)


@pytest.mark.parametrize(("options", "level"), [({}, 0.05), ({"metrics": 5}, 0.01)])
def test_stop_at_matches_brownian_motion(options, level):
    row = plan(sd=2, effect=0.01, rows=1_000_000, **options)[2]
    drift, z = 2.5, norm.isf(level / 4)
    assert row["power_at_end"] == pytest.approx(norm.cdf(drift - z), abs=1e-3)
    # Siegmund's correction for looks a tenth apart, of which the last is shorter.
    shifts = np.array([0.583 * np.sqrt(0.1), 0.0])
    low, high = norm.cdf(drift - z - shifts) + np.exp(2 * drift * (z + shifts)) * norm.cdf(
        -drift - z - shifts
    )
    assert low < row["power"] < high - 0.02


def test_horizon_matches_the_normal_mixture_at_its_best_prior():
    ratio = np.linspace(1, 30, 10_000)
    z = np.sqrt(np.min((1 + 1 / ratio) * np.log((1 + ratio) / 0.05**2)))
    row = plan(sd=2, effect=0.012, rows=1_000_000)[1]
    assert row["power_at_end"] == pytest.approx(norm.cdf(3 - z), abs=1e-3)


@pytest.mark.parametrize(
    ("draw", "options"),
    [
        (rate, {"baseline": 0.1, "effect": "100%"}),
        (normal, {"sd": 1, "effect": 0.6}),
        (skewed, {"pilot": PILOT, "metric": "y", "covariates": "x", "effect": 0.6}),
    ],
    ids=["rate", "sd", "pilot"],
)
@pytest.mark.simulation
def test_planned_power_is_within_five_points_of_simulated_power(draw, options):
    rng, runs, errors = np.random.default_rng(1), 120, []
    for row in plan(**options):
        monitoring = {} if row["monitoring"] == "open-ended" else {row["monitoring"]: row["rows"]}
        right = 0
        for _ in range(runs):
            arm = rng.integers(2, size=row["rows"])
            test = ar.Experiment("arm", "y", covariates=options.get("covariates"), **monitoring)
            test.update({"arm": arm, **draw(rng, row["effect"] * arm)})
            right += "better" in test.path()["decision"]
        errors.append(right / runs - row["power"])
    standard_error = np.sqrt(0.8 * 0.2 / runs)
    assert np.max(np.abs(errors)) < 0.05 + 2 * standard_error
    assert abs(np.mean(errors)) < 0.05 + 2 * standard_error / np.sqrt(3)


def test_rows_effect_and_power_agree():
    table = plan(baseline=0.2, effect="10%", power=0.9)
    assert list(table["rows"]) == sorted(table["rows"], reverse=True)
    assert table["power"] == pytest.approx(0.901, abs=1e-3)
    for at, rows in enumerate(table["rows"]):
        assert plan(baseline=0.2, rows=rows, power=0.9)[at]["lift"] == pytest.approx(0.1, rel=0.01)
        assert plan(baseline=0.2, rows=0.98 * rows // 1, effect=0.02)[at]["power"] < 0.9


def test_units_of_measure_and_signs_do_not_matter():
    rows = plan(sd=1, effect=0.1)["rows"]
    scaled = plan(sd=1e9, baseline=-2e9, effect="-5%")
    assert scaled["rows"] == pytest.approx(rows, rel=2e-3)
    assert (scaled[0]["effect"], scaled[0]["lift"]) == pytest.approx((-1e8, -0.05))
    mirrored = plan(baseline=0.9, effect=-0.05)["rows"]
    assert plan(baseline=0.1, effect=0.05)["rows"] == pytest.approx(mirrored, rel=2e-3)


def test_the_smallest_arm_is_compared_with_the_control():
    listed = plan(sd=1, effect=0.1, split=[6, 3, 1])
    named = plan(sd=1, effect=0.1, split={"a": 1, "b": 3, "old": 6}, control="old")
    assert named.to_dicts() == listed.to_dicts()
    assert listed["smallest_arm"] == pytest.approx(listed["rows"] / 10, abs=1)
    three, two = plan(sd=1, effect=0.1, arms=3)[2], plan(sd=1, effect=0.1, metrics=2)[2]
    assert three["smallest_arm"] == pytest.approx(two["smallest_arm"], rel=0.01)


def test_a_yes_or_no_pilot_is_a_rate():
    pilot = {"bought": ["yes"] * 100 + ["no"] * 1900}
    found = plan(pilot=pilot, metric="bought", effect="100%")["rows"]
    assert found == pytest.approx(plan(baseline=0.05, effect="100%")["rows"], rel=2e-3)


def test_a_pilot_is_adjusted_and_counts_units():
    plain = plan(pilot=PILOT, metric="y", effect=0.01)["rows"]
    adjusted = plan(pilot=PILOT, metric="y", covariates=["x"], effect=0.01)["rows"]
    assert adjusted == pytest.approx(plain / 2, rel=0.03)
    halves = {"user": np.tile(np.arange(50_000), 2), "y": np.tile(PILOT["y"] / 2, 2)}
    by_user = plan(pilot=halves, metric="y", unit="user", effect=0.01)
    assert by_user["rows"] == pytest.approx(plain, rel=2e-3)
    assert "count units" in by_user.notes[-1]


def test_a_ratio_has_the_delta_method_sd():
    orders = np.random.default_rng(0).poisson(3, 50_000) + 1.0
    revenue = orders * PILOT["y"]
    ratio = revenue.sum() / orders.sum()
    sd = np.std(revenue - ratio * orders) / orders.mean()
    found = plan(pilot={"r": revenue, "o": orders}, metric="r / o", effect="0.2%")["rows"]
    assert found == pytest.approx(plan(sd=sd, baseline=ratio, effect="0.2%")["rows"], rel=0.01)


@pytest.mark.parametrize("noise", [{"baseline": 0.5}, {"sd": 1}])
def test_too_few_rows_detect_nothing(noise):
    table = plan(rows=3, **noise)
    assert [row["effect"] for row in table] == [None] * 3
    assert "too few" in table.notes[-1]
    assert not plan(rows=1, effect=0.1, **noise)["power"].any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"effect": None}, "Give effect"),
        ({"rows": 100, "power": 0.9}, "leave out one"),
        ({"power": 80}, "power must be"),
        ({"alpha": 5}, "alpha must be"),
        ({"rows": 10.5}, "rows must be"),
        ({"effect": 0}, "other than 0"),
        ({"effect": "big"}, "a lift like"),
        ({"effect": 1e-300}, "needs over"),
        ({"effect": 1e300}, "Check the units"),
        ({"effect": "5%"}, "needs a baseline"),
        ({"sd": -1}, "sd must be"),
        ({"sd": None}, "how noisy"),
        ({"sd": None, "baseline": 12}, "give sd too"),
        ({"sd": None, "baseline": 0.95}, "not between 0 and 1"),
        ({"metric": "y"}, "give pilot"),
        ({"pilot": PILOT, "metric": "y"}, "its own baseline"),
        ({"sd": None, "pilot": PILOT}, "one metric"),
        ({"arms": 1}, "control too"),
        ({"arms": 3, "split": [1, 1]}, "2 shares"),
        ({"split": [1, 0]}, "positive share"),
        ({"split": {"a": 1, "b": 1}, "control": "c"}, "no control 'c'"),
        ({"control": "a"}, "names an arm"),
        ({"metrics": 0}, "metrics must be"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises(ar.OptionError, match=cause):
        plan(**{"sd": 1, "effect": 0.1} | options)


@pytest.mark.parametrize(
    ("pilot", "cause"),
    [
        ({"spend": []}, "no usable rows"),
        ({"spend": [1.5]}, "no noise"),
        ({"spend": [0] * 50}, "no noise"),
        ({"spent": [1, 2]}, "spent"),
    ],
)
def test_a_useless_pilot_is_refused(pilot, cause):
    with pytest.raises(ar.DataError, match=cause):
        plan(pilot=pilot, metric="spend", effect=1)
