"""Bandits: regret, guarantees, and what production does to them."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from bandit_problems import clicks, digits, linear, on_sphere, regret
from helpers import assert_rate_at_most, assert_same_table
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.stats import norm

import anyreg as ar

GUARANTEED = {"noise": ar.SubGaussian(0.3), "norm": 1}


def played(rounds=600, seed=0, **options):
    bandit = ar.Bandit(3, 4, seed, **options)
    regret(bandit, *linear(seed, 3, 4, rounds=rounds))
    return bandit


def test_default_regret_and_digits():
    assert np.mean([regret(ar.Bandit(10, 10, seed), *linear(seed)) for seed in range(8)]) < 130
    assert (
        np.mean([regret(ar.Bandit(10, 64, seed), *digits(seed)) for seed in range(3)]) < 0.18 * 1797
    )


@pytest.mark.parametrize("policy", ["ucb", "thompson"])
@pytest.mark.parametrize(("scale", "shift"), [(100, 0), (0.01, 0), (1, 1e4)])
def test_units_change_no_choice(policy, scale, shift):
    X, means, rewards = linear(1, 4, 5, rounds=1000)
    plain = regret(ar.Bandit(4, 5, 0, policy=policy), X, means, rewards)
    moved = X * [1, 1e-6, 1e6, scale, 1] + shift
    assert regret(
        ar.Bandit(4, 5, 0, policy=policy), moved, means, rewards * scale + shift
    ) == pytest.approx(plain)


@pytest.mark.parametrize(
    "options", [{}, {"family": "logistic"}, {"family": "logistic", "policy": "thompson"}]
)
def test_clicks_are_learnt(options):
    X, means, rewards = clicks(2)
    bandit = ar.Bandit(5, 6, 0, **options)
    assert regret(bandit, X, means, rewards) < 0.25 * np.sum(means.max(axis=1) - means.mean(axis=1))
    assert len(bandit.summary()) == 30


@pytest.mark.parametrize(
    "options", [{}, {"policy": "thompson"}, {"policy": "mixture", **GUARANTEED}]
)
def test_a_shared_model_learns_from_every_arm(options):
    rng = np.random.default_rng(3)
    theta, bandit, lost = (
        on_sphere(rng, 1, 5)[0],
        ar.Bandit(list("abcdef"), 5, 0, shared=True, **options),
        [],
    )
    for _ in range(1500):
        offered = dict(
            zip(rng.permutation(list("abcdef"))[:4].tolist(), on_sphere(rng, 4, 5), strict=True)
        )
        decision = bandit.choose(offered)
        bandit.learn(decision, offered[decision.arm] @ theta + rng.normal(0, 0.3))
        lost.append(max(x @ theta for x in offered.values()) - offered[decision.arm] @ theta)
    assert np.mean(lost[750:]) < 0.01
    table = bandit.summary()
    assert np.all((table["lower"] < theta) & (theta < table["upper"]))
    pair = {"a": theta, "b": -theta}
    assert 1.8 < bandit.difference("a", "b", pair)[0]["lower"] < 2
    assert bandit.best(x=np.outer([0, 0, 1, 0, 0, 0], theta)) == "c"


def test_oful_is_the_textbook_bound_and_the_mixture_is_inside_it():
    bandit = played(policy="oful", log=True, **GUARANTEED)
    own, x = bandit.log().query("arm == 1"), np.array([0.7, 0.1, -0.5, 0.4])
    X = own[["x0", "x1", "x2", "x3"]].to_numpy()
    V = X.T @ X + 0.09 * np.eye(4)
    radius = 0.3 * np.sqrt(np.linalg.slogdet(V / 0.09)[1] + 2 * np.log(3 / 0.05)) + 0.3
    expected = x @ np.linalg.solve(V, X.T @ own["reward"]) + radius * np.sqrt(
        x @ np.linalg.solve(V, x)
    )
    assert bandit.scores(x)[1]["upper"] == pytest.approx(expected)
    mixture = ar.Bandit(3, 4, policy="mixture", **GUARANTEED).warm_start(bandit.log()).scores(x)
    assert mixture[1]["estimate"] < mixture[1]["upper"] < expected


@pytest.mark.parametrize("policy", ["oful", "mixture"])
def test_guaranteed_bounds_hold(policy):
    misses = []
    for seed in range(40):
        (X, means, rewards), missed = linear(seed, 3, 3, rounds=200), False
        bandit = ar.Bandit(3, 3, seed, policy=policy, **GUARANTEED)
        for t in range(0, 200, 10):
            scores = bandit.scores(X[t])
            missed |= np.any((means[t] < scores["lower"]) | (scores["upper"] < means[t]))
            regret(bandit, X[t : t + 10], means[t : t + 10], rewards[t : t + 10])
        misses.append(missed)
    assert_rate_at_most(misses, 0.05)


def test_thompson_chances_are_those_of_the_largest_normal():
    scores = played(12, policy="thompson").scores([0.7, 0.1, -0.5, 0.4])
    arms = [norm(row["estimate"], row["upper"] - row["estimate"]) for row in scores]
    for arm, found in zip(arms, scores["probability"], strict=True):
        expected = quad(
            lambda v, arm=arm: arm.pdf(v) * np.prod([o.cdf(v) for o in arms if o is not arm]), -5, 5
        )
        assert found == pytest.approx(expected[0], abs=0.005)


@pytest.mark.parametrize("options", [{"policy": "thompson"}, {"floor": 0.1}, {}])
@pytest.mark.parametrize("rounds", [0, 15])
def test_propensities_are_the_frequencies_of_choices(options, rounds):
    bandit, x = played(rounds, **options), np.array([0.7, 0.1, -0.5, 0.4])
    excess, variance = np.zeros((2, 3))
    for _ in range(1500):
        chances, decision = bandit.scores(x)["probability"], bandit.choose(x)
        assert decision.propensity == chances[decision.arm]
        assert chances.sum() == pytest.approx(1)
        assert chances.min() >= options.get("floor", 0)
        excess += np.eye(3)[decision.arm] - chances
        variance += chances * (1 - chances)
    assert np.all(np.abs(excess) <= 3.5 * np.sqrt(variance))


@pytest.mark.parametrize(("gaps", "margin"), [([0, 0.101, 0.101], 0.1), ([0, 0.6, 0.8], 0.1)])
@pytest.mark.simulation
def test_the_stopping_rule(gaps, margin):
    rng, named = np.random.default_rng(4), []
    for seed in range(30):
        bandit, found = ar.Bandit(3, seed=seed, floor=0.15), None
        while found is None and bandit.n < 2400:
            decisions = bandit.choose_many(200)
            bandit.learn_many(decisions, rng.normal([-gaps[one.arm] for one in decisions]))
            found = bandit.best(margin)
        named.append(found)
    assert_rate_at_most([arm not in (0, None) for arm in named], 0.05)
    assert gaps[1] < 0.5 or named.count(0) >= 27


def test_answers_are_those_of_the_log():
    bandit = played(3000, floor=0.1, log=True)
    log, table = bandit.log(), bandit.summary().to_pandas()
    for arm, rows in log.groupby("arm"):
        assert_same_table(
            table[table["arm"] == str(arm)],
            ar.fit("reward ~ 0 + x0 + x1 + x2 + x3", rows).summary(),
        )
    means = linear(0, 3, 4, rounds=3000)[1].mean(axis=0)
    effect = ar.Experiment("arm", "reward", 0, propensity="propensity").update(log).summary()[0]
    for row in (effect, bandit.difference(1, 0)[0]):
        assert row["lower"] < means[1] - means[0] < row["upper"] < row["lower"] + 0.5
    assert len(bandit.log(clear=True)) == 3000
    assert len(bandit.log()) == 0


@settings(derandomize=True, deadline=None, max_examples=8, phases=[Phase.generate])
@given(
    st.integers(0, 99),
    st.integers(1, 40),
    st.sampled_from([{}, {"floor": 0.1}, {"policy": "thompson", "half_life": 30}]),
)
def test_batches_copies_and_questions_change_nothing(seed, size, options):
    X, _, rewards = linear(seed, 3, 4, rounds=5 * size)
    one, many = ar.Bandit(3, 4, seed, **options), ar.Bandit(3, 4, seed, **options)
    for rows in np.split(np.arange(5 * size), 5):
        decisions = [one.choose(X[t]) for t in rows]
        assert list(many.choose_many(X[rows])) == decisions
        earned = rewards[rows, [decision.arm for decision in decisions]]
        for decision, reward in zip(decisions[::-1], earned[::-1], strict=True):
            one.learn(decision, reward)
        many = pickle.loads(pickle.dumps(copy.deepcopy(many)))
        many.learn_many([decision.id for decision in decisions[::-1]], earned[::-1])
        many.summary()


def test_rewards_that_never_come_take_bounded_memory():
    bandit = ar.Bandit(2, 1, 0, window=100)
    first, *_, last = [bandit.choose([1.0]) for _ in range(100)]
    bandit.learn(first, 1.0)
    size = len(pickle.dumps(bandit))
    bandit.choose_many(np.ones(5000))
    assert len(pickle.dumps(bandit)) == size
    with pytest.raises(ar.DataError, match="window=100"):
        bandit.learn(last, 1.0)


def test_arms_come_and_go():
    bandit = played()
    waiting = bandit.choose(np.ones(4), eligible=[2])
    assert (waiting.arm, waiting.propensity) == (2, 1.0)
    bandit.retire_arm(2)
    bandit.add_arm("new")
    bandit.learn(waiting, 0.5)
    chosen = {decision.arm for decision in bandit.choose_many(linear(1, 3, 4, rounds=300)[0])}
    assert (bandit.arms, bandit.n) == ([0, 1, "new"], 601)
    assert "new" in chosen
    assert 2 not in chosen


def test_forgetting_follows_a_change_and_says_what_it_voids():
    X, means, rewards = linear(5, 4, 4, rounds=6000)
    for table in (means, rewards):
        table[3000:] = table[3000:, ::-1]
    X = np.c_[X, np.arange(6000) < 50]  # a feature that falls silent must not wind up
    forgetful = ar.Bandit(4, 5, 0, half_life=200)
    assert regret(forgetful, X, means, rewards) < 0.6 * regret(
        ar.Bandit(4, 5, 0), X, means, rewards
    )
    assert "half_life" in forgetful.summary().alerts[0]
    with pytest.raises(ar.OptionError, match="half_life"):
        forgetful.best()


def test_formulas_take_dicts_frames_and_new_levels():
    rng, bandit = (
        np.random.default_rng(6),
        ar.Bandit(["a", "b"], seed=0, formula="age + device", log=True, floor=0.25),
    )
    for t in range(500):
        context = {
            "age": int(rng.integers(18, 80)),
            "device": rng.choice(["pc", "phone", "TV"][: 2 + (t > 200)]),
        }
        decision = bandit.choose(context)
        bandit.learn(
            decision,
            (decision.arm == "b") * (1 - 2 * (context["device"] == "pc")) + rng.normal(0, 0.3),
        )
    people = pd.DataFrame({"age": 40, "device": ["pc", "phone", "TV"]})
    assert [bandit.best(x=people[at : at + 1]) for at in range(3)] == ["a", "b", "b"]
    log = bandit.log()
    assert_same_table(
        bandit.summary().to_pandas()[4:],
        ar.fit("reward ~ age + device", log[log["arm"] == "b"]).summary(),
    )
    heir = ar.Bandit(["a", "b"], seed=0, formula="age + device").warm_start(log)
    assert [decision.arm for decision in heir.choose_many(people)] == ["a", "b", "b"]
    with pytest.raises(ar.DataError, match="age"):
        bandit.choose({"age": "old", "device": "watch"})
    assert len(bandit.summary()) == 8


def test_long_runs_match_a_fresh_fit_in_steady_memory():
    rng, n = np.random.default_rng(7), 300_000
    X = np.c_[np.ones(n), np.eye(3)[rng.integers(3, size=n)], 1.7e12 + 1000 * np.arange(n)]
    y = X[:, 1] + 1e-9 * (X[:, 4] - 1.7e12) + rng.standard_normal(n)
    bandit, sizes = ar.Bandit(1, 5), []
    for rows in np.split(np.arange(n), 3):
        bandit.learn_many(bandit.choose_many(X[rows]), y[rows])
        sizes.append(len(pickle.dumps(bandit)))
    fresh = ar.LinearModel(5).update(X, y)
    assert_same_table(bandit.summary(), fresh.summary())
    assert bandit.scores(X[-1])[0]["estimate"] == pytest.approx(
        fresh.predict(X[-1])[0]["estimate"], abs=1e-3
    )
    assert sizes[2] < 1.01 * sizes[0]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda bandit, _: bandit.choose(np.array([1, 2, np.inf, 4])), "Feature 2 .* is inf"),
        (lambda bandit, _: bandit.choose(np.ones(3)), "4 columns"),
        (lambda bandit, _: bandit.choose(np.ones((2, 4))), "choose_many"),
        (lambda bandit, _: bandit.choose_many([[1, 2, 3, 4], [1, 2, 3, np.inf]]), "context 2"),
        (lambda bandit, _: bandit.choose(np.ones(4), eligible=[7]), "no arm 7"),
        (lambda bandit, _: bandit.choose(np.ones(4), eligible=[]), "No eligible"),
        (lambda bandit, open_one: bandit.learn(open_one, np.nan), "not nan"),
        (lambda bandit, open_one: bandit.learn(open_one, np.inf), "not inf"),
        (lambda bandit, open_one: bandit.learn(open_one, "good"), "good"),
        (lambda bandit, _: bandit.learn(5, 1.0), "already"),
        (lambda bandit, _: bandit.learn(10**30, 1.0), "No decision"),
        (lambda bandit, open_one: bandit.learn_many([open_one, open_one], [1, 1]), "already"),
        (lambda bandit, open_one: bandit.learn_many([open_one, -1], [1, 1]), "No decision"),
        (lambda bandit, _: bandit.warm_start(np.ones((2, 4)), [0, 9], [1, 1]), "no arm 9"),
    ],
)
def test_a_mistake_changes_nothing(mistake, message):
    bandit = played(20)
    open_one = bandit.choose(np.ones(4))
    before = pickle.dumps(bandit._player)
    with pytest.raises(ar.DataError, match=message):
        mistake(bandit, open_one)
    assert pickle.dumps(bandit._player) == before


@pytest.mark.parametrize(
    "options",
    [
        {"arms": ["a", "a"]},
        {"arms": "ab"},
        {"policy": "oful"},
        {"policy": "greedy"},
        {"floor": 2},
        {"seed": -1},
        {"default_reward": "none"},
        {"default_reward": 0.5, "family": "logistic"},
        {"default_reward": 2, "noise": ar.Bounded(0, 1)},
        {"family": "poisson"},
        {"formula": "x"},
        {"policy": "oful", "half_life": 9, **GUARANTEED},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(ar.OptionError):
        ar.Bandit(**{"arms": 2, "n_features": 3} | options)


def test_an_arm_that_pays_seldom_but_well_is_found():
    rng, shares = np.random.default_rng(8), []
    for seed in range(100):
        rewards = np.c_[2.0 * (rng.random(8000) < 0.5), 40.0 * (rng.random(8000) < 0.05)]
        lost = regret(
            ar.Bandit(2, 1, seed), np.ones((8000, 1)), np.tile([1.0, 2.0], (8000, 1)), rewards
        )
        shares.append(lost / 8000)
    assert np.mean(shares) < 0.35


def test_one_outlying_reward_does_not_write_an_arm_off():
    rng, bandit, means = (
        np.random.default_rng(9),
        ar.Bandit(3, 1, 0),
        np.tile([0, 0.5, 1], (20_000, 1)),
    )
    bandit.learn(bandit.choose([1.0], eligible=[2]), -1000.0)
    assert (
        regret(bandit, np.ones((20_000, 1)), means, means + rng.standard_normal((20_000, 1))) < 6000
    )
