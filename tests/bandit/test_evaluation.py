import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from anyreg import Bounded, load
from anyreg.bandit.evaluation import PolicyValue, evaluate
from anyreg.errors import DataError, OptionError
from anyreg.inference.boundary import MixtureBoundary

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "off_policy.py"))
MODES = pytest.mark.parametrize("noise", ["robust", Bounded(0, 1)], ids=["robust", "exact"])


def log_of(n, floor=0.1):
    return pd.DataFrame(BENCHMARK["hostile_log"](np.random.default_rng(1), n, floor)[0])


def ends(table):
    return np.array([table["estimate"], table["lower"], table["upper"]])


def test_a_long_log_gives_the_delta_method_interval():
    rng, n = np.random.default_rng(0), 400_000
    b = rng.random(n) < 0.2
    p, r = np.where(b, 0.2, 0.8), rng.normal(b)
    row = evaluate({"propensity": p, "reward": r}, 0.5).summary()[0]
    mean = np.average(r, weights=1 / p)
    error = np.linalg.norm((r - mean) / p) / np.sum(1 / p)
    z = MixtureBoundary.open_ended().square(-np.log(0.05), np.array([n]))[0] ** 0.5
    shortfall = max(1 - np.mean(0.5 / p), 0)
    assert row["estimate"] == pytest.approx(mean)
    # The other guards are of order 100/n.
    assert row["upper"] - mean == pytest.approx(z * np.hypot(error, shortfall * r.std()), rel=2e-3)


@pytest.mark.parametrize(
    ("runs", "n"), [(12, 2000), pytest.param(80, 4000, marks=pytest.mark.simulation)]
)
@pytest.mark.parametrize("case", BENCHMARK["CASES"])
def test_every_look_covers(case, runs, n):
    for missed, _ in BENCHMARK["simulate"](runs, n, **BENCHMARK["CASES"][case]).values():
        assert np.all(runs * missed <= binom.ppf(0.999, runs, 0.05))


@pytest.mark.parametrize(("n", "scale", "logged"), [(5000, 1, 0.25), (40_000, 0.02, 0.004)])
def test_a_better_policy_is_found_to_be_better(n, scale, logged):
    for _, last in BENCHMARK["simulate"](10, n, floor=0.1, scale=scale).values():
        assert np.mean(last[:, 0, 0] > logged) >= 0.8
        assert np.mean(last[:, 1, 0] > 0) >= 0.8
        assert last[:, 0, 1].max() < scale * 0.44 + 0.15


@MODES
@pytest.mark.parametrize("reward", [0, 1])
@pytest.mark.parametrize("row", [0, 7000])
@pytest.mark.parametrize(("floor", "propensity"), [(0.1, 1e-12), (0.1, 1e-4), (0.002, 1e-6)])
def test_one_tiny_propensity_changes_little(floor, propensity, row, reward, noise):
    log = log_of(20_000, floor)
    before = ends(evaluate(log, 1 / 3, noise=noise, compare=True).summary())
    log.loc[row, ["propensity", "reward"]] = propensity, reward
    after = evaluate(log, 1 / 3, noise=noise, compare=True).summary()
    assert np.all(abs(ends(after) - before) < 0.05 * (before[2] - before[1]))
    assert "set aside" in after.notes[0]


def test_one_tiny_propensity_changes_little_for_unbounded_rewards():
    log = log_of(10_000).assign(reward=np.random.default_rng(0).normal(size=10_000))
    before = ends(evaluate(log, 1 / 3).summary())
    log.loc[7000, "propensity"] = 1e-6
    np.testing.assert_allclose(ends(evaluate(log, 1 / 3).summary()), before, atol=2e-3)


@pytest.mark.parametrize("case", BENCHMARK["CASES"].values())
def test_yes_or_no_stays_in_range_and_near_the_exact_width(case):
    log, _ = BENCHMARK["hostile_log"](np.random.default_rng(2), 4000, **case)
    default, exact = (evaluate(log, 1 / 3, noise=it).path() for it in ("robust", Bounded(0, 1)))
    assert np.all((default["lower"] >= 0) & (default["upper"] <= 1))
    assert np.all(default["upper"] - default["lower"] <= 1.25 * (exact["upper"] - exact["lower"]))


def test_rewards_are_not_taken_for_yes_or_no_too_soon_or_too_long():
    def upper(*batches):
        model = PolicyValue(1)
        for rewards in batches:
            model.update({"propensity": [1] * len(rewards), "reward": rewards})
        return model.summary()["upper"][0]

    assert upper([0] * 100) == upper([1] * 100) == upper([0, 1]) == np.inf
    assert upper([False] * 100) < 0.15
    assert upper([0, 1] * 50) < 1 < upper([0, 1] * 50, [5, 9] * 50)


def predicted_log(n):
    """Rewards that the context mostly explains, with each arm's true mean as its prediction."""
    rng = np.random.default_rng(3)
    x, b = 3 * rng.normal(size=n), rng.permutation(n) < n / 5
    log = {"arm": np.where(b, "b", "a"), "propensity": np.where(b, 0.2, 0.8), "qa": x, "qb": x + 1}
    return pd.DataFrame(log).assign(reward=x + b + rng.normal(size=n), q=x + b, v=x + 0.5)


@pytest.mark.parametrize("predictions", [None, ("q", "v"), ("qa", "qb")])
def test_doubly_robust_values_and_differences_follow_their_influence(predictions):
    log = predicted_log(200_000)
    q, v = (log[name] for name in predictions) if predictions else (0, 0 * log.v)
    w, e = 0.5 / log.propensity, log.reward - q
    mean = np.average(e, weights=w)
    z = MixtureBoundary.open_ended().square(-np.log(0.05), np.array([len(log)]))[0] ** 0.5
    table = evaluate(log, 0.5, predictions=predictions, compare=True).summary()
    for row, offset in zip(table, (v, v - log.reward), strict=True):
        error = np.std(w * (e - mean) / w.mean() + offset) / len(log) ** 0.5
        assert row["estimate"] == pytest.approx(mean + offset.mean())
        assert row["upper"] - row["estimate"] == pytest.approx(z * error, rel=0.01)


def test_the_ways_to_give_predictions_agree():
    log, by_arm = predicted_log(2000).assign(pick="b"), {"a": "qa", "b": "qb"}
    uniform = ends(evaluate(log, 0.5, predictions=["q", "v"]).summary())
    for target in (0.5, {"b": 0.5, "a": 0.5}):
        np.testing.assert_allclose(
            ends(evaluate(log, target, predictions=by_arm).summary()), uniform
        )
    always = ends(evaluate(log, {"b": 1}, predictions=["qb", "qb"]).summary())
    for policy in ({"choice": "pick"}, {"target": {"b": 1}}):
        found = evaluate(log, **policy, predictions={"b": "qb"}).summary()
        np.testing.assert_allclose(ends(found), always)
    with pytest.raises(DataError, match=r"is 'b' in row .* no column"):
        evaluate(log, choice="pick", predictions={"a": "qa"})


def test_the_logging_policy_does_not_differ_from_itself():
    difference = evaluate(predicted_log(5000), "propensity", compare=True).summary()[1]
    assert -0.02 < difference["lower"] < 0 < difference["upper"] < 0.02


@MODES
def test_predictions_and_a_comparison_are_saved(noise, tmp_path):
    log = log_of(600)
    options = {"predictions": ("logged_guess", "target_guess"), "compare": True, "noise": noise}
    evaluate(log[:250], 1 / 3, **options).save(tmp_path / "state")
    resumed = load(tmp_path / "state").update(log[250:])
    np.testing.assert_allclose(ends(resumed.path()), ends(evaluate(log, 1 / 3, **options).path()))
    halved = evaluate(log, 1 / 3, **options, alpha=0.025).summary()
    np.testing.assert_allclose(ends(resumed.summary(simultaneous=True)), ends(halved))


@MODES
@pytest.mark.parametrize("every", [None, 50])
def test_batches_and_files_equal_the_whole(noise, every, tmp_path):
    log = log_of(1000).assign(day=np.arange(1000) // 7)
    options = {"noise": noise, "every": every, "time": "day"}
    whole, parts = evaluate(log, 1 / 3, **options).path(), PolicyValue(1 / 3, **options)
    log[500:].to_csv(tmp_path / "log.csv")
    for batch in (log[:0], log.iloc[0].to_dict(), log[1:50], log[50:500], tmp_path / "log.csv"):
        parts.update(batch)
    np.testing.assert_allclose(ends(parts.path()), ends(whole))
    assert parts.path()["time"].tolist() == ((whole["n"] - 1) // 7).tolist()
    assert parts.summary()[0] == parts.path()[-1]
    assert len(whole) == 20 if every else len(whole) < 70


def test_the_ways_to_give_a_target_agree():
    log = log_of(2000).assign(pick=2, chance=lambda d: 1.0 * (d.arm == 2))
    expected = ends(evaluate(log, "chance").summary())
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(ends(evaluate(log, {2: 1}).summary()), expected)
    np.testing.assert_allclose(ends(evaluate(log, choice="pick").summary()), expected)


@pytest.mark.parametrize(
    ("noise", "moved"), [("robust",) * 2, (Bounded(0, 2), Bounded(1e9, 1e9 + 16))]
)
def test_intervals_follow_the_rewards_units(noise, moved):
    log = log_of(2000).assign(reward=lambda rows: 2 * rows.reward)
    other = evaluate(log.assign(reward=1e9 + 8 * log.reward), 1 / 3, noise=moved).summary()
    plain = evaluate(log, 1 / 3, noise=noise).summary()
    np.testing.assert_allclose((ends(other) - 1e9) / 8, ends(plain), atol=1e-6)


@MODES
@pytest.mark.parametrize("target", [1 / 3, {0: 1}, {"absent": 1}])
def test_a_deterministic_log_is_wide_and_says_why(noise, target):
    table = evaluate(log_of(5000, floor=0), target, noise=noise).summary()
    assert table["upper"][0] - table["lower"][0] > 0.5
    assert "has not covered" in table.alerts[0]


def test_a_target_that_names_no_logged_arm_is_told_to_check_its_spelling():
    alerts = evaluate(log_of(5000, floor=0), {"absent": 1}).summary().alerts
    assert "spelt as in the log" in alerts[-1]
    assert len(evaluate(log_of(5000, floor=0), 1 / 3).summary().alerts) == 1


@pytest.mark.parametrize("by_context", [False, True])
def test_a_small_gap_that_hides_high_rewards_is_not_silent(by_context):
    rng, missed, n = np.random.default_rng(0), 0, 3000
    for _ in range(60):
        chance = 1.0 * (rng.random(n) < 0.98) if by_context else np.full(n, 0.98)
        log = {"chance": chance, "propensity": np.ones(n), "reward": rng.random(n) < 0.01}
        path = evaluate(log, "chance").path()
        missed += np.any(path["upper"] < 0.98 * 0.01 + 0.02 * 0.9)
        assert "has not covered" in path.alerts[0]
    assert missed <= binom.ppf(0.99, 60, 0.05)


def test_impossible_weights_are_named_and_rounded_ones_are_not():
    assert "above 1" in evaluate(log_of(5000), 1).summary().alerts[0]
    table = evaluate(log_of(100_000).assign(propensity=0.3334), 1 / 3).summary()
    assert not table.alerts
    assert np.isfinite(ends(table)).all()


@MODES
def test_no_information_gives_no_narrow_interval(noise):
    empty = PolicyValue(0.5, noise=noise)
    assert len(empty.path()) == 0
    assert empty.summary()[0]["estimate"] is None
    table = empty.update({"propensity": [0.5] * 100, "reward": [0] * 100}).summary()
    assert table["upper"][0] > 0.05
    assert ("exact" in table.guarantee) == (noise != "robust")


@pytest.mark.parametrize(
    ("column", "value"), [("propensity", 0), ("propensity", 1.5), ("chance", -0.5), ("reward", 2)]
)
def test_a_bad_cell_is_named_and_changes_nothing(column, value):
    log = log_of(100).assign(chance=1 / 3)
    model = evaluate(log, "chance", noise=Bounded(0, 1))
    before = model.path().to_json()
    log.loc[3, "reward"], log.loc[41, column] = np.nan, value
    with pytest.raises(DataError) as error:
        model.update(log)
    assert all(part in str(error.value) for part in (column, "row 42", str(value)))
    assert model.path().to_json() == before


def test_missing_cells_are_left_out_and_counted():
    log = log_of(100).assign(chance=1 / 3)
    log.loc[0, "reward"] = log.loc[1, "propensity"] = log.loc[2, "chance"] = np.nan
    table = evaluate(log, "chance").summary()
    assert table["n"][0] == 97
    assert "3 rows were left out" in table.notes[0]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"target": 0.5, "choice": "pick"},
        {"target": 34},
        {"target": {"a": 0.5, "b": 0.6}},
        {"target": {"a": 1.5, "b": -0.5}},
        {"target": 0.5, "reward": None},
        {"target": 0.5, "compare": "no"},
        {"target": 0.5, "predictions": "qv"},
        {"target": 0.5, "predictions": {"a": "qa"}},
        {"target": "chance", "predictions": {"a": "qa"}},
        {"target": {"b": 1}, "predictions": {"a": "qa"}},
        {"target": 0.5, "noise": "gaussian"},
        {"target": 0.5, "noise": Bounded(0, 1), "horizon": 100},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(OptionError):
        PolicyValue(**options)


def joined_log():
    rng = np.random.default_rng(0)
    b = rng.random(4000) < 0.2
    clicks = 1.0 * (rng.random(4000) < 0.1 + 0.2 * b)
    return {"arm": 1 * b, "propensity": 0.8 - 0.6 * b, "reward": clicks}


@pytest.mark.parametrize("options", [{}, {"compare": True}, {"noise": Bounded(0, 1)}])
def test_blanks_in_place_of_zeros_are_withheld_until_declared(options, tmp_path):
    log = joined_log()
    blank = log | {"reward": np.where(log["reward"], 1.0, np.nan)}
    model = evaluate(blank, {1: 1}, **options)
    (alert,), path = model.summary().alerts, model.path()
    assert "default_reward=0" in alert
    assert np.all((path["lower"] <= 0) & (path["upper"] >= 1))
    evaluate(blank, {1: 1}, default_reward=0, **options).save(tmp_path / "state")
    declared, clean = load(tmp_path / "state"), evaluate(log, {1: 1}, **options)
    assert list(declared.update(blank).summary()) == list(clean.update(log).summary())


def test_a_log_of_the_clicks_alone_is_told_so():
    log = joined_log()
    clicked = {name: column[log["reward"] == 1] for name, column in log.items()}
    for target in ({1: 1}, "propensity"):
        assert "only the successes" in evaluate(clicked, target).summary().alerts[0]
    exact = evaluate(clicked, "propensity", noise=Bounded(0, 1)).summary()[0]
    assert (exact["lower"], exact["upper"]) == (0, 1)
    whole = evaluate(clicked, "propensity", noise=Bounded(0, 1), default_reward=0).summary()
    assert (whole["lower"][0] > 0.9, whole.alerts) == (True, ())


def test_a_rare_target_is_not_called_misspelt():
    alerts = evaluate(joined_log(), {1: 1e-4, 2: 1 - 1e-4}).summary().alerts
    assert len(alerts) == 1
    assert "not covered" in alerts[0]
