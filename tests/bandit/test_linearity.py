"""Answers at one context, when a feature is wild or the rewards are not linear."""

import numpy as np
import pytest

import anyreg as ar


def played(gain, seed, rounds=2000, wild=None, batch=20, ask=False, clicks=False):
    """Arm 0 earns `gain(x, z)` more than arm 1."""
    rng, bandit = np.random.default_rng(seed), ar.Bandit(2, 3, seed, floor=0.05)
    X = np.c_[np.ones(rounds), rng.normal(size=(rounds, 2))]
    gains, shown = gain(X[:, 1], X[:, 2]), X.copy()
    if wild is not None:
        shown[wild, 1] = 9999
    for rows in np.split(np.arange(rounds), rounds // batch):
        decisions = bandit.choose_many(shown[rows])
        means = gains[rows] * (decisions.arms == 0)
        bandit.learn_many(
            decisions, rng.random(batch) < 0.05 + means if clicks else rng.normal(means)
        )
        if ask:
            bandit.difference(0, 1, [1, 0, 0])
    return bandit


@pytest.mark.parametrize("wild", [0, 31, 32, 300, [5, 700, 1999]])
def test_a_wild_feature_does_not_flatten_the_answers(wild):
    bandit = played(lambda x, z: x + 0.5, 1, wild=wild)
    table = bandit.difference(0, 1, [1, -2, 0])
    assert table["lower"][0] < -1.5 < table["upper"][0] < 0
    assert (bandit.best(0, [1, -2, 0]), bandit.best(0, [1, 2, 0])) == (1, 0)
    assert f"leave out {np.size(wild)} of the rounds: those with a wild feature" in str(table)


@pytest.mark.parametrize("step", [3, 5, 7, 9, 12])
def test_a_common_code_for_missing_values_gives_no_wrong_answer(step):
    row = played(lambda x, z: x, 0, wild=slice(0, None, step)).difference(0, 1, [1, 1.5, 0])[0]
    assert row["lower"] < 1.5 < row["upper"]


def test_asking_changes_no_answer(tmp_path):
    one, other = (played(lambda x, z: x, 2, 600, [3, 40, 400], 10, ask) for ask in (False, True))
    other.save(tmp_path / "state")
    for twin in (other, ar.load(tmp_path / "state")):
        assert twin.summary()["upper"] == pytest.approx(one.summary()["upper"], rel=1e-9)


def test_a_lasting_change_of_scale_is_believed():
    rng, X = np.random.default_rng(0), np.random.default_rng(1).normal(size=(3000, 1))
    X[1000:] *= 1000
    bandit = ar.Bandit(2, 1, 0).warm_start(X, np.arange(3000) % 2, X[:, 0] + rng.normal(size=3000))
    assert list(bandit.summary().columns)[-1] == "log_e_value"
    assert 3000 - 24 <= bandit.summary()["n"].sum() < 3000


@pytest.mark.parametrize(
    "gain", [lambda x, z: x**2 - 1, lambda x, z: x * z, lambda x, z: np.sin(2 * x) * 1.5]
)
def test_no_answer_at_one_context_once_linearity_is_refuted(gain, tmp_path):
    played(gain, 0).save(tmp_path / "state")
    bandit = ar.load(tmp_path / "state")
    table = bandit.difference(0, 1, [1, 2, 2])
    assert np.isinf([table["lower"], table["upper"]]).all()
    assert "not linear" in table.alerts[0] in bandit.summary().alerts
    assert np.isfinite(bandit.difference(0, 1)["lower"][0])
    with pytest.warns(UserWarning, match="not linear"):
        assert bandit.best(10.0, [1, 0, 0]) is None


@pytest.mark.simulation
@pytest.mark.parametrize("clicks", [False, True])
def test_linear_rewards_are_seldom_refuted(clicks):
    def alarms(seed):
        gain = (lambda x, z: 0.1 + 0.02 * x) if clicks else (lambda x, z: x - z)
        return any(
            played(gain, seed, rounds, batch=100, clicks=clicks).summary().alerts
            for rounds in (200, 1000, 4000)
        )

    assert sum(map(alarms, range(200))) <= 2


@pytest.mark.simulation
@pytest.mark.parametrize("bend", [0.05, 0.1, 0.2, 0.4, 0.8])
def test_bent_rewards_seldom_give_a_wrong_interval(bend):
    def missed(seed):
        bandit = played(lambda x, z: bend * x**2, seed, batch=100)
        tables = {x: bandit.difference(0, 1, [1, x, 0])[0] for x in (-2, 0, 1, 2)}
        return [not row["lower"] <= bend * x**2 <= row["upper"] for x, row in tables.items()]

    assert np.sum(list(map(missed, range(100))), axis=0).max() <= 5
