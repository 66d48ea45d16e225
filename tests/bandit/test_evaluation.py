import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.stats import binom

from anyreg import Bounded
from anyreg.bandit.evaluation import PolicyValue, evaluate
from anyreg.bandit.policy_value import BETS, least_mean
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


def test_the_exact_bound_solves_fans_inequality_and_rests_on_real_wealth():
    x = np.random.default_rng(0).lognormal(size=2000)
    least = least_mean(*np.array([[len(x)], [x.sum()], [x @ x]]), 3.0)[0]

    def margin(mean):
        xi = x / mean - 1
        return np.max(BETS * xi.sum() + (np.log1p(-BETS) + BETS) * (xi @ xi)) - 3 - np.log(16)

    assert least == pytest.approx(brentq(margin, x.mean() / 2, x.mean()))
    assert np.log1p(BETS * (x / least - 1)).sum(axis=1).max() >= 3 + np.log(16)


@pytest.mark.parametrize(
    "case",
    [
        {"floor": 0.05},
        {"floor": 0.002},
        {"floor": 0.3, "decay": 0.5},
        {"floor": 0.02, "scale": 0.02},
    ],
)
def test_every_look_covers(case):
    for missed, _ in BENCHMARK["simulate"](80, 4000, **case).values():
        assert 80 * missed <= binom.ppf(0.99, 80, 0.05)


@pytest.mark.parametrize(("n", "scale", "logged"), [(5000, 1, 0.25), (40_000, 0.02, 0.004)])
def test_a_better_policy_is_found_to_be_better(n, scale, logged):
    for _, last in BENCHMARK["simulate"](15, n, floor=0.1, scale=scale).values():
        assert np.mean(last[:, 0] > logged) >= 0.8
        assert last[:, 1].max() < scale * 0.44 + 0.15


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
    ("noise", "moved"), [("robust",) * 2, (Bounded(0, 1), Bounded(1e9, 1e9 + 8))]
)
def test_intervals_follow_the_rewards_units(noise, moved):
    log = log_of(2000)
    other = evaluate(log.assign(reward=1e9 + 8 * log.reward), 1 / 3, noise=moved).summary()
    plain = evaluate(log, 1 / 3, noise=noise).summary()
    np.testing.assert_allclose((ends(other) - 1e9) / 8, ends(plain), atol=1e-6)


@MODES
@pytest.mark.parametrize("target", [1 / 3, {0: 1}, {"absent": 1}])
def test_a_deterministic_log_is_wide_and_says_why(noise, target):
    table = evaluate(log_of(5000, floor=0), target, noise=noise).summary()
    assert table["upper"][0] - table["lower"][0] > 0.5
    assert "has not covered" in table.alerts[0]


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
        {"target": 0.5, "noise": "gaussian"},
        {"target": 0.5, "noise": Bounded(0, 1), "horizon": 100},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(OptionError):
        PolicyValue(**options)
