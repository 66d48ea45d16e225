"""Average differences and the stopping rule, when rewards are not linear."""

import numpy as np
import pytest
from helpers import assert_rate_at_most

import anyreg as ar

UNIT = ar.Bounded(0, 1)
# Each arm's chance of a reward at x, which is uniform on [0, 1]. Arms 0 and 1 both average 0.3.
SHAPES = {
    "steps": lambda x: np.c_[0.98 * (x > 0.7) + 0.006, 0.3 + 0 * x, 0.5 * (x < 0.2)],
    "curves": lambda x: np.c_[0.9 * x**2, 0.9 * (1 - x) ** 2, 0.1 + 0 * x],
}


def play(bandit, rng, size, shape="steps", gain=0.0, **options):
    x = rng.random(size)
    decisions = bandit.choose_many(np.c_[np.ones(size), x], **options)
    chances = (SHAPES[shape](x) + np.array([0, gain, 0]))[
        np.arange(size), decisions.arms.astype(int)
    ]
    bandit.learn_many(decisions, rng.random(size) < chances)


def played(batches=20, gain=0.0, **options):
    bandit, rng = ar.Bandit(3, 2, 0, **options), np.random.default_rng(0)
    for _ in range(batches):
        play(bandit, rng, 500, gain=gain)
    return bandit


@pytest.mark.parametrize("options", [{}, {"noise": UNIT}, {"family": "logistic"}])
def test_the_average_is_that_of_the_weighted_log(options, tmp_path):
    bandit = played(gain=0.25, floor=0.1, log=True, **options)
    means = (
        bandit.log()
        .groupby("arm")[["reward", "propensity"]]
        .apply(lambda own: np.average(own["reward"], weights=1 / own["propensity"]))
    )
    row = ar.load(bandit.save(tmp_path / "state") and tmp_path / "state").difference(1, 0)[0]
    assert row["estimate"] == pytest.approx(means[1] - means[0])
    assert 0.1 < row["lower"] < 0.25 < row["upper"] < 0.4
    assert bandit.best() == 1


@pytest.mark.parametrize("options", [{}, {"n_features": 2}, {"formula": "x"}, {"noise": UNIT}])
def test_no_arm_is_best_before_any_evidence(options):
    bandit = ar.Bandit(["a", "b", "c"], floor=0.05, **options)
    assert bandit.best() is None
    assert bandit.difference("a", "b")[0]["lower"] <= -1


def test_contexts_of_zeros_name_no_arm():
    bandit = ar.Bandit(2, 1, 0, floor=0.1)
    bandit.learn_many(bandit.choose_many(np.zeros(6)), np.arange(6))
    assert bandit.best() is None


def test_rewards_without_noise_name_an_arm():
    bandit, named = ar.Bandit(2, 1, 0, floor=0.1), []
    for x in np.linspace(1, 2, 1000).reshape(20, -1):
        decisions = bandit.choose_many(x)
        bandit.learn_many(decisions, decisions.arms == 1)
        named.append(bandit.best())
    assert (named[0], named[-1]) == (None, 1)


def test_without_a_floor_there_is_no_average():
    bandit = played(gain=0.25)
    with pytest.warns(UserWarning, match="floor"):
        assert bandit.best() is None
    table = bandit.difference(1, 0)
    assert (table[0]["lower"], table[0]["upper"]) == (-np.inf, np.inf)
    assert "floor" in table.alerts[0]


@pytest.mark.parametrize("noise", ["robust", UNIT])
def test_rounds_that_an_arm_was_barred_from_may_hold_anything(noise):
    bandit, rng = ar.Bandit(2, 1, 0, floor=0.2, noise=noise), np.random.default_rng(1)
    for x, eligible, chances in [(0, [0, 1], [0.2, 0.5]), (1, [1], [0.9, 0.1])] * 5:
        decisions = bandit.choose_many(np.full(500, x), eligible=eligible)
        bandit.learn_many(decisions, rng.random(500) < np.take(chances, decisions.arms.astype(int)))
    table = bandit.difference(0, 1)
    assert table[0]["lower"] < 0.55 - 0.3 < table[0]["upper"]
    assert "not eligible in 50%" in table.alerts[0]
    assert bandit.best() is None


@pytest.mark.parametrize("noise", ["robust", UNIT])
def test_a_late_arm_is_judged_on_its_own_rounds(noise):
    bandit, rng = ar.Bandit(2, 2, 0, floor=0.1, noise=noise), np.random.default_rng(2)
    for batch in range(20):
        if batch == 10:
            bandit.add_arm(2)
        play(bandit, rng, 500)
    row = bandit.difference(1, 2)[0]
    assert 0 < row["lower"] < 0.2 < row["upper"] < 0.4


@pytest.mark.simulation
@pytest.mark.parametrize("noise", ["robust", UNIT])
@pytest.mark.parametrize(("shape", "floor"), [("steps", 0.01), ("curves", 0.1)])
def test_error_rates_and_power(shape, floor, noise):
    rng, missed, wrong, found = np.random.default_rng(3), [], [], []
    for seed in range(60):
        bandit, ends, named = ar.Bandit(3, 2, seed, floor=floor, noise=noise), [], set()
        for size in np.geomspace(20, 4000, 10).astype(int):
            play(bandit, rng, size, shape, gain=0.001)
            row = bandit.difference(1, 0)[0]
            ends.append(row["lower"] <= 0.001 <= row["upper"])
            named.add(bandit.best())
        missed.append(not all(ends))
        wrong.append(bool(named - {None, 1}))
        found.append(bandit.difference(1, 2)[0]["lower"] > 0)
    assert_rate_at_most(missed, 0.05)
    assert_rate_at_most(wrong, 0.05)
    assert floor < 0.1 or np.mean(found) > 0.9
