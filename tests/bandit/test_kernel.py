"""Bandits with a kernel."""

import pickle

import numpy as np
import pandas as pd
import pytest
from bandit_problems import linear, losses, regret, waves
from sklearn.metrics.pairwise import rbf_kernel

import anyreg as ar
from anyreg.bandit import player
from anyreg.bandit.landmarks import Landmarks


def kernel_bandit(arms=4, width=3, seed=0, **options):
    return ar.Bandit(arms, width, seed, kernel="rbf", **options)


@pytest.mark.parametrize(("rows", "tolerance"), [(50, 1e-5), (3000, 0.02)])
def test_the_features_multiply_to_the_kernel(rows, tolerance):
    contexts = np.random.default_rng(0).uniform(size=(rows, 3)) * [1, 1e6, 1e-6]
    landmarks = Landmarks.among(contexts)
    features = landmarks.features(contexts[:50])
    expected = rbf_kernel(contexts[:50] * landmarks.scales, gamma=1)
    assert features @ features.T == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("options", [{}, {"policy": "thompson"}, {"half_life": 2000}])
def test_it_learns_rewards_that_are_not_linear(options):
    X, means, rewards = waves(0, rounds=3000)
    bent = regret(kernel_bandit(**options), X, means, rewards)
    assert bent < 0.3 * regret(ar.Bandit(4, 3, 0, **options), X, means, rewards)


def test_it_loses_little_where_rewards_are_linear():
    problem = linear(0, 5, 5, rounds=3000)
    assert regret(kernel_bandit(5, 5), *problem) < 2 * regret(ar.Bandit(5, 5, 0), *problem)


def test_units_change_no_choice():
    X, means, rewards = waves(1, rounds=600)
    plain = losses(kernel_bandit(), X, means, rewards)
    scaled = losses(kernel_bandit(), X * [1e-4, 1, 1e5] + [0, 1e3, 0], means, 50 * rewards - 7)
    assert scaled == pytest.approx(plain)


def test_late_wild_and_missing_values_cost_little():
    X, means, rewards = waves(2, rounds=4000)
    clean = losses(kernel_bandit(), X, means, rewards)[2000:].sum()
    X[[3, 500], 0], X[::50, 1], rewards[700] = 1e9, np.nan, 1e6
    assert losses(kernel_bandit(), X, means, rewards, delay=200)[2000:].sum() < 2.5 * clean


@pytest.mark.parametrize("share", [0.02, 0.06])
def test_a_code_for_missing_values_does_not_set_the_scale(share):
    X, means, rewards = waves(2, rounds=3000)
    clean = losses(kernel_bandit(), X, means, rewards)
    X[coded := np.random.default_rng(0).random(3000) < share, 0] = -9999
    assert losses(kernel_bandit(), X, means, rewards)[~coded].sum() < 1.5 * clean.sum()


def test_clicks_on_the_log_odds_scale():
    X, means, _ = waves(3, rounds=4000)
    means = 0.5 + 0.4 * means
    clicks = 1.0 * (np.random.default_rng(0).random((4000, 1)) < means)
    bent = regret(kernel_bandit(family="logistic"), X, means, clicks)
    assert bent < 0.6 * regret(ar.Bandit(4, 3, 0, family="logistic"), X, means, clicks)


def test_landmarks_follow_contexts_that_move_and_memory_is_steady(monkeypatch):
    monkeypatch.setattr(player, "BUFFER_ROWS", 2000)
    X, means, rewards = waves(4, rounds=16_000)
    X[6000:, 0] += 6
    bandit, sizes, lost = kernel_bandit(), [], []
    for rows in np.split(np.arange(16_000), 160):
        decisions = bandit.choose_many(X[rows])
        bandit.learn_many(decisions, rewards[rows, arms := decisions.arms.astype(int)])
        lost.append(np.mean(means[rows].max(axis=1) - means[rows, arms]))
        sizes.append(len(pickle.dumps(bandit._player)) if len(lost) % 80 == 0 else 0)
    assert np.mean(lost[-30:]) < 0.05 * np.mean(means.max(axis=1) - means.mean(axis=1))
    assert sizes[159] < 1.01 * sizes[79]


def test_a_restart_changes_no_choice_and_the_answers_see_the_contexts(tmp_path):
    X, _, rewards = waves(5, rounds=600)
    frame = pd.DataFrame(X, columns=list("abc")).assign(g=np.repeat(["u", "v", "w"], 200))
    one, other = (
        ar.Bandit(4, None, 0, formula="a + b + c + g", kernel="rbf", log=True, floor=0.05)
        for _ in "ab"
    )
    for rows in np.split(np.arange(600), 12):
        made = [bandit.choose_many(frame.iloc[rows]) for bandit in (one, other)]
        assert list(made[0]) == list(made[1])
        other = ar.load(other.save(tmp_path / "state") and tmp_path / "state")
        for bandit in (one, other):
            bandit.learn_many(made[0], rewards[rows, made[0].arms.astype(int)])
    assert other.log()[list(frame)].equals(one.log()[list(frame)])
    assert set(other.summary()["term"]) == {"Intercept", "a", "b", "c", "g[T.v]", "g[T.w]"}
    assert other.scores(frame.iloc[:1])["probability"].sum() == pytest.approx(1)


def test_a_warm_start_silence_and_a_shared_model():
    rng = np.random.default_rng(6)
    x, options = rng.uniform(-2, 2, (1500, 1)), {"default_reward": 0, "window": 20}
    bandit = kernel_bandit(3, 1, shared=True, log=True, **options)
    bandit.warm_start(x, np.zeros(1500, int), 1.0 * (rng.random(1500) < np.exp(-4 * x[:, 0] ** 2)))
    for _ in range(60):
        decision = bandit.choose([[-1.5], [0.0], [1.5]])
        assert decision.arm == 1
        bandit.learn(decision, 1.0)
    assert bandit.log()["x0"].tolist() == [0.0] * 40


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "poly", "n_features": 2}, "rbf"),
        ({"kernel": "rbf"}, "need some"),
        (
            {
                "kernel": "rbf",
                "n_features": 2,
                "policy": "oful",
                "norm": 1,
                "noise": ar.Bounded(0, 1),
            },
            "kernel would void",
        ),
    ],
)
def test_what_a_kernel_cannot_do_is_refused(options, message):
    with pytest.raises(ar.OptionError, match=message):
        ar.Bandit(2, **options)
