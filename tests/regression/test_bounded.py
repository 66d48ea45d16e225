"""Bounded outcomes: exact intervals that follow the variance."""

import numpy as np
import pandas as pd
import pytest
from guards.written_out import replay
from helpers import assert_rate_at_most, assert_same_table, ever_misses, greedy_log, split_design
from saved_models import FIXTURES, fed

import anyreg as ar
from anyreg.regression.epochs import linear

UNIT, HOEFFDING = ar.Bounded(0, 1), ar.SubGaussian(0.5)


def coins(rng, rate, n):
    return 1.0 * (rng.random(n) < rate)


def lagged(rng, n, rate):
    """A yes raises the next row's chance by 0.3."""
    y, draws = np.zeros(n + 1), rng.random(n)
    for t in range(n):
        y[t + 1] = draws[t] < rate + 0.3 * y[t]
    return np.c_[y[:-1], np.ones(n)], y[1:], 0.3


def late(rng, n, rate):
    X = np.c_[coins(rng, 0.4, n) * (np.arange(n) > n // 2), np.ones(n)]
    return X, coins(rng, rate, n), 0.0


def far_out(rng, n, rate):
    """High leverages, at which early fits predict outside the bounds."""
    return np.c_[rng.lognormal(0, 1.5, n), np.ones(n)], coins(rng, rate, n), 0.0


def chasing(rng, n, rate):
    """The arm is mostly 1 while the outcomes so far are above their mean."""
    y = coins(rng, rate, n)
    ahead = np.cumsum(y - rate) - (y - rate) > 0
    return np.c_[rng.random(n) < 0.2 + 0.6 * ahead, np.ones(n)], y, 0.0


DESIGNS = {
    "split": lambda rng, n, rate: (split_design(rng, n), coins(rng, rate, n), 0.0),
    "skewed": lambda rng, n, rate: (split_design(rng, n), rng.beta(rate, 1 - rate, n) ** 2, 0.0),
    "greedy": lambda rng, n, rate: (*greedy_log(rng, n, 3, coins(rng, rate, n)), rate),
    "lagged": lagged,
    "late": late,
    "far out": far_out,
    "chasing": chasing,
}


def fitted(X, y, noise=UNIT, **options):
    return ar.LinearModel(X.shape[1], noise=noise, **options).update(X, y)


def widths(model):
    path = model.path("x0")
    return path["upper"] - path["lower"]


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("rate", [0.03, 0.5])
def test_the_charges_cover_what_each_row_owes(design, rate):
    """The proof's supermartingale, row by row, at every look."""
    X, y, _ = DESIGNS[design](np.random.default_rng(1), 2500, rate)
    first, engine = np.eye(X.shape[1])[0], fitted(X, y, every=1)._estimator
    rows, bets = replay(X, y, first), engine.noise.bets.sizes[:, None]
    stakes, errors = bets * np.abs(rows.weight), y - np.clip(y - rows.error, 0, 1)
    small = np.minimum(stakes, 0.873)
    owed = np.where(stakes <= 0.873, (-np.log1p(-small) - small) * errors**2, stakes**2 / 8)
    assert np.all(engine.all_looks(first[None]).charges >= owed.cumsum(axis=1) * (1 - 1e-7) - 1e-12)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("plan", [{}, {"horizon": 1500}, {"stop_at": 1500}])
def test_no_look_is_much_wider_than_hoeffdings(design, plan):
    for rate in (0.02, 0.5):
        X, y, _ = DESIGNS[design](np.random.default_rng(2), 1500, rate)
        assert np.all(
            widths(fitted(X, y, **plan)) <= 1.06 * widths(fitted(X, y, HOEFFDING, **plan))
        )


def test_rare_events_cost_about_four_standard_errors():
    rng = np.random.default_rng(3)
    model = fitted(split_design(rng, 100_000, 4), coins(rng, 0.01, 100_000))
    row, true_error = model.summary()[0], np.sqrt(4 * 0.01 * 0.99 / 100_000)
    assert row["std_error"] == pytest.approx(true_error, rel=0.05)
    assert 3.4 < (row["upper"] - row["lower"]) / 2 / true_error < 4.3


def test_the_units_and_the_side_of_the_outcome_do_not_matter():
    X, y, _ = DESIGNS["split"](np.random.default_rng(4), 3000, 0.03)
    moved = fitted(X, 1005 - 10 * y, ar.Bounded(995, 1005)).interval(0)
    assert moved[::-1] == pytest.approx(-10 * np.array(fitted(X, y).interval(0)))


@pytest.mark.parametrize("design", ["split", "late", "far out"])
def test_every_way_in_and_out_gives_one_answer(design, tmp_path, monkeypatch):
    X, y, _ = DESIGNS[design](np.random.default_rng(5), 1500, 0.01)
    expected, single, ends = fitted(X, y, every=1).path("x0"), fitted(X[:0], y[:0]), []
    for t in range(len(y)):
        ends.append(single.update(X[t], y[t]).interval(0))
        if t == 1000:
            single = ar.load(single.save(tmp_path / "state") and tmp_path / "state")
    np.testing.assert_allclose(ends, np.c_[expected["lower"], expected["upper"]], atol=1e-8)
    spaced = fitted(X, y, every=100).path("x0")
    np.testing.assert_allclose(spaced["upper"], expected["upper"][99::100], atol=1e-8)
    monkeypatch.setattr(linear, "LOOKS_WORTH_COMPILING", 1)
    # The compiled path's log determinant is an upper bound.
    assert_same_table(fitted(X, y, every=1).path("x0"), expected, 0.02)


@pytest.mark.parametrize("plan", [{}, {"horizon": 4000}, {"stop_at": 4000}])
@pytest.mark.parametrize("rate", [0.01, 0.5])
def test_the_p_value_is_the_level_at_which_an_end_touches_zero(plan, rate):
    rng = np.random.default_rng(6)
    X = split_design(rng, 4000)
    model = fitted(X, coins(rng, rate + 0.3 * np.sqrt(rate) * X[:, 0], 4000), **plan)
    p = model.summary()["p_value"][0]
    ends = model._estimator.interval(np.eye(3)[0], linear.Question(p))
    assert p < 0.05
    assert ends[0] == pytest.approx(0, abs=1e-8)


def test_predictions_and_joint_tests_gain_too():
    rng = np.random.default_rng(7)
    rows = pd.DataFrame({"g": rng.choice(["a", "b", "c"], 20_000)})
    rows["y"] = coins(rng, 0.01 + 0.02 * (rows["g"] == "c"), 20_000)
    ours, hoeffding = (ar.fit("y ~ g", rows, noise=noise) for noise in (UNIT, HOEFFDING))
    names = ours.terms[1:]
    assert ours.test(names)["p_value"][0] < 0.01 < 0.5 < hoeffding.test(names)["p_value"][0]
    mean, band = (ours.predict({"g": ["c"]}, simultaneous=each)[0] for each in (False, True))
    assert band["lower"] < 0.015 < mean["lower"] < 0.03 < mean["upper"] < 0.045 < band["upper"]


def test_a_released_state_keeps_hoeffdings_boundary(tmp_path):
    fed(ar.load(FIXTURES / "version-1" / "exact.anyreg"), 1).save(tmp_path / "state")
    assert ar.load(tmp_path / "state")._boundaries.bets is None


def test_a_bandit_names_the_best_of_rare_rewards():
    rng, arms = np.random.default_rng(8), np.arange(30_000) % 3
    log = {"arm": arms, "reward": coins(rng, np.array([0.01, 0.01, 0.035])[arms], len(arms))}
    ours, hoeffding = (ar.Bandit(3, noise=noise).warm_start(log) for noise in (UNIT, HOEFFDING))
    gap = ours.difference(2, 0)[0]
    assert 0 < gap["lower"] < 0.025 < gap["upper"]
    assert (ours.best(), hoeffding.best()) == (2, None)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("rate", [0.02, 0.5])
@pytest.mark.simulation
def test_error_rate_with_a_look_at_every_row(design, rate):
    rng, misses = np.random.default_rng(9), []
    for _ in range(30):
        X, y, truth = DESIGNS[design](rng, 1500, rate)
        misses.append(ever_misses(fitted(X, y, every=1, alpha=0.2).path("x0"), truth))
    assert_rate_at_most(misses, 0.2)
