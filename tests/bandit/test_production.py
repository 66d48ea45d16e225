"""Late, wild and missing values, silence, and several workers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from bandit_problems import batch_regret, clicks, linear, losses, regret

import anyreg as ar
from anyreg.bandit import rounds

RATES = np.array([0.05, 0.1, 0.3])


def reloaded(bandit, tmp_path):
    return ar.load(bandit.save(tmp_path / "state") and tmp_path / "state")


def test_batches_lose_less_than_thompson_sampling():
    ours = sum(batch_regret(ar.Bandit(50, seed=seed), seed) for seed in range(3))
    assert ours < 0.9 * sum(batch_regret(None, seed) for seed in range(3))


@pytest.mark.parametrize("shared", [False, True])
def test_a_batch_is_spread_over_the_arms_in_doubt(shared):
    rng, arms = np.random.default_rng(0), np.arange(400) % 4
    bandit = ar.Bandit(4, 4 if shared else 1, 0, shared=shared)
    rewards = rng.normal(size=100)[np.arange(400) // 4] + np.array([0.03, 0.02, 0, -2])[arms]
    bandit.warm_start(np.eye(4)[arms] if shared else np.ones(400), arms, rewards)
    chosen = bandit.choose_many([np.eye(4) if shared else [1.0]] * 3000).arms.astype(int)
    counts = np.bincount(chosen, minlength=4)
    assert counts[0] > counts[1] > counts[2] > 200 > 20 * counts[3]


def test_wide_batches_are_the_decisions_made_one_by_one():
    X, _, rewards = linear(0, 3, 70, rounds=1500)
    X[::7, 3] = np.nan
    one, many = (
        ar.Bandit(3, 70, 0).warm_start(X[:300], np.arange(300) % 3, rewards[:300, 0]) for _ in "ab"
    )
    assert list(many.choose_many(X, eligible=[0, 2])) == [one.choose(x, eligible=[0, 2]) for x in X]


def test_rewards_that_are_lost_stop_counting_as_awaited(tmp_path):
    rng, bandit, queue = np.random.default_rng(1), ar.Bandit(3, seed=1, window=400), []
    for _ in range(3000):
        queue.append(bandit.choose())
        if len(queue) > 20 and (decision := queue.pop(0)) and rng.random() < 0.2:
            bandit.learn(decision, rng.normal())
    counts = rounds.waiting(bandit._player.state)
    assert 20 <= counts.sum() < 80
    assert counts.tolist() == rounds.waiting(reloaded(bandit, tmp_path)._player.state).tolist()


@pytest.mark.parametrize("when", [0, 3, 500, [100, 700, 1500]])
@pytest.mark.parametrize("value", [1e9, -1e4])
@pytest.mark.parametrize("where", ["reward", "feature"])
def test_wild_values_cost_little(when, value, where):
    X, means, rewards = linear(0, 5, 5, rounds=3000)
    (rewards if where == "reward" else X[:, 1])[when] = value
    assert losses(ar.Bandit(5, 5, 0), X, means, rewards)[1000:].sum() < 25


def test_a_wild_reward_among_the_first_clicks_is_taken_back():
    X, means, rewards = clicks(0)
    clean = regret(ar.Bandit(5, 6, 0), X, means, rewards)
    rewards[5] = 1e4
    assert regret(ar.Bandit(5, 6, 0), X, means, rewards) < 2 * clean


@pytest.mark.parametrize("where", ["reward", "feature"])
def test_a_lasting_change_of_scale_is_believed(where):
    X, means, rewards = linear(2, 4, 4, rounds=6000)
    for table in (means, rewards):
        table[2000:] = table[2000:, ::-1]
    (rewards if where == "reward" else X[:, 1:])[2000:] *= 1000
    lost = losses(ar.Bandit(4, 4, 0, half_life=300), X, means, rewards)[4000:]
    assert lost.mean() < 0.2 * np.mean(means.max(axis=1) - means.mean(axis=1))


def test_missing_features_count_as_their_mean(tmp_path):
    X, means, rewards = linear(3, 3, 4, rounds=3000)
    X += 1e6 * np.array([0, 1, 0, 0])
    complete, whole = (
        losses(ar.Bandit(3, 4, 0, floor=0.02), X, means, rewards),
        np.arange(3000) % 10 > 0,
    )
    X[~whole, 1] = np.nan
    bandit = ar.Bandit(3, 4, 0, floor=0.02, log=True)
    lost = losses(bandit, X, means, rewards)
    assert lost[whole].sum() < 1.25 * complete[whole].sum()
    log, table = reloaded(bandit, tmp_path).log(), bandit.summary()
    assert (len(log), log["x1"].isna().sum()) == (3000, 300)
    assert "300 of the rounds: those that lack a feature" in str(table)
    own = ar.fit("reward ~ 0 + x0 + x1 + x2 + x3", log[log["arm"] == 0]).summary()
    assert table["estimate"][:4] == pytest.approx(own["estimate"], rel=1e-4)


def test_a_guaranteed_policy_learns_nothing_from_a_gap():
    bandit = ar.Bandit(2, 2, 0, policy="oful", noise=ar.SubGaussian(1), norm=1)
    bandit.learn(bandit.choose([1.0, None]), 5.0)
    assert bandit.scores([1, 1])["estimate"].tolist() == [0, 0]


def test_a_formula_takes_gaps_from_the_first_round_on(tmp_path):
    rng, bandit = (
        np.random.default_rng(4),
        ar.Bandit(["a", "b"], seed=0, formula="age + device", log=True, floor=0.1),
    )
    people = pd.DataFrame({"age": rng.uniform(20, 80, 600), "device": ["pc", "tv", None] * 200})
    people.loc[::5, "age"] = np.nan
    bandit.learn(bandit.choose({"age": None, "device": None}), 0.0)
    for rows in np.split(np.arange(600), 12):
        decisions = bandit.choose_many(people.iloc[rows])
        gain = np.nan_to_num(people["age"].to_numpy()[rows] - 50) * (decisions.arms == "b")
        bandit = reloaded(bandit, tmp_path)
        bandit.learn_many(decisions, gain + rng.normal(size=50))
    asked = [{"age": 75, "device": None}, {"age": 25, "device": np.nan}]
    assert [bandit.scores(one | {"device": "pc"})["probability"][1] for one in asked] == [0.9, 0.1]
    assert pd.Series([bandit.choose(asked[0]).arm for _ in range(20)]).mode()[0] == "b"
    log = bandit.log()
    assert log[["age", "device"]].isna().sum().tolist() == [121, 201]
    assert ar.Bandit(["a", "b"], formula="age + device").warm_start(log).n == 601


def only_clicks(bandit, count, seed=0, delay=0):
    rng, due, chosen = np.random.default_rng(seed), {}, []
    for t in range(count):
        chosen.append((decision := bandit.choose()).arm)
        if rng.random() < RATES[decision.arm]:
            due.setdefault(t + int(rng.integers(delay + 1)), []).append(decision)
        for decision in due.pop(t, []):
            bandit.learn(decision, 1)
    return np.array(chosen)


@pytest.mark.parametrize("delay", [0, 200])
def test_silence_is_the_default_reward(delay):
    bandit = ar.Bandit(3, seed=0, default_reward=0, window=300, floor=0.05, log=True)
    chosen, log, table = only_clicks(bandit, 6000, delay=delay), bandit.log(), bandit.summary()
    assert log["arm"].tolist() == chosen[:5700].tolist()
    assert table["estimate"] == pytest.approx(log.groupby("arm")["reward"].mean())
    assert np.all((table["lower"] < RATES) & (table["upper"] > RATES))
    assert (bandit.best(), np.mean(chosen == 2) > 0.8) == (2, True)
    assert len(bandit._player.pending) < 1500


def test_the_policy_does_not_wait_for_a_long_window():
    bandit = ar.Bandit(3, seed=0, default_reward=0)
    assert np.mean(only_clicks(bandit, 4000, delay=30) == 2) > 0.85
    assert "last 4,000 decisions" in str(bandit.summary())


def test_a_default_reward_survives_questions_and_restarts(tmp_path):
    one, other = (ar.Bandit(3, seed=5, default_reward=0, window=70) for _ in "ab")
    for seed in range(6):
        assert only_clicks(one, 90, seed, 9).tolist() == only_clicks(other, 90, seed, 9).tolist()
        other.summary()
        other = reloaded(other, tmp_path)
    assert one.summary()["estimate"] == pytest.approx(other.summary()["estimate"])
    first, second = one.choose(), one.choose()
    one.learn(second, 1)
    with pytest.raises(ar.DataError, match="already"):
        one.learn(second, 1)
    one.choose_many(69)
    with pytest.raises(ar.DataError, match="window=70"):
        one.learn(first, 1)


def test_only_clicks_without_a_default_reward_are_an_error():
    only_clicks(bandit := ar.Bandit(3, seed=0), 500)
    for ask in (bandit.summary, bandit.best, lambda: bandit.difference(0, 1)):
        with pytest.raises(ar.DataError, match="default_reward"):
            ask()
    with pytest.raises(ar.DataError, match="default_reward"):
        only_clicks(bandit := ar.Bandit(3, seed=0, window=50), 500)
    bandit.learn(bandit.choose(), 0)
    assert len(bandit.summary()) == 3


def test_the_first_rewards_of_a_batch_may_be_alike():
    bandit = ar.Bandit(3, seed=0)
    bandit.learn_many(bandit.choose_many(5000)[::50], np.zeros(100))
    assert bandit.best() is None


def test_each_bandit_has_its_own_seed_and_decisions(tmp_path):
    one, other = ar.Bandit(4, floor=0.25), ar.Bandit(4, floor=0.25)
    twins = reloaded(one, tmp_path), ar.Bandit(**one.settings)
    own, foreign = one.choose_many(100), other.choose_many(100)
    assert own.arms.tolist() != foreign.arms.tolist()
    assert all(list(twin.choose_many(100)) == list(own) for twin in twins)
    before = pickle.dumps(one)
    for decision in (foreign[0], foreign[0].id, own[0]._replace(arm=(own[0].arm + 1) % 4)):
        with pytest.raises(ar.DataError, match="nother bandit"):
            one.learn(decision, 1.0)
    with pytest.raises(ar.DataError, match="nother bandit"):
        one.learn_many(foreign, np.ones(100))
    assert pickle.dumps(one) == before


def test_a_reward_from_before_a_crash_goes_to_no_other_decision(tmp_path):
    rng, bandit = np.random.default_rng(0), ar.Bandit(2, 2, log=True, seed=3)
    kept = bandit.choose_many(rng.normal(size=(50, 2)))
    restarted = reloaded(bandit, tmp_path)
    lost, new = (one.choose_many(rng.normal(size=(200, 2))) for one in (bandit, restarted))
    for decision in (*lost, *lost.ids):
        with pytest.raises(ar.DataError, match="after the save"):
            restarted.learn(decision, 1.0)
    ids = [*kept.ids, *new.ids]
    restarted.learn_many(ids, rng.normal(size=250))
    assert restarted.log()["id"].tolist() == ids == sorted(ids)
    assert max(ids) < 1e15


def test_a_batch_past_the_window_is_refused_before_any_default_reward_counts():
    bandit = ar.Bandit(["a", "b"], window=50, default_reward=0, seed=0)
    with pytest.raises(ar.OptionError, match="batch of 51 is longer than window=50"):
        bandit.choose_many(51)
    assert bandit.n == 0
    bandit.learn_many(bandit.choose_many(50), np.ones(50))
    assert bandit.n == 50


def test_answers_at_one_context_name_their_linear_model():
    bandit = ar.Bandit(["a", "b"], n_features=2, seed=0)
    contexts = np.c_[np.ones(20), np.arange(20.0)]
    bandit.learn_many(bandit.choose_many(contexts), np.arange(20.0))
    notes = bandit.difference("a", "b", [1.0, 3.0]).notes
    assert any("linear in the features" in note for note in notes)
