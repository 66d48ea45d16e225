"""Bandits: regret with the defaults, and speed beside gittins, Vowpal Wabbit and mabwiser."""

import sys
from functools import partial
from pathlib import Path

import gittins
import numpy as np
import vowpalwabbit
from mabwiser.mab import MAB, LearningPolicy
from timing import best_times, compare

import anyreg as ar

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from bandit_problems import batch_regret, clicks, digits, linear, losses, rates, regret


def quality(seeds=range(20)):
    def mean_regret(problem, reward=1.0, features=1.0, **options):
        total = 0.0
        for seed in seeds:
            X, means, rewards = problem(seed)
            bandit = ar.Bandit(means.shape[1], X.shape[1], seed=seed, **options)
            total += regret(bandit, X * np.resize(features, X.shape[1]), means, rewards * reward)
        return total / len(seeds)

    print("| Rewards and features | Regret | Digits reward |\n|---|---|---|")
    for name, scales in {
        "As given": {},
        "Rewards × 100": {"reward": 100},
        "Rewards × 0.01": {"reward": 0.01},
        "Features × 1e-3, 1 and 1e4 in turn": {"features": [1e-3, 1, 1e4]},
        "Thompson sampling": {"policy": "thompson"},
    }.items():
        right = 1 - mean_regret(digits, **scales) / 1797
        print(f"| {name} | {mean_regret(linear, **scales):.0f} | {right:.3f} |")
    for policy in ("oful", "mixture"):
        found = mean_regret(linear, policy=policy, noise=ar.SubGaussian(0.3), norm=1)
        print(f"| `{policy}`, told σ and the norm | {found:.0f} | |")
    print("\n| Problem | Regret | Of choosing at random |\n|---|---|---|")
    for name, problem in {
        "Noise 0.03": lambda seed: linear(seed, noise=0.03),
        "Noise 1": lambda seed: linear(seed, noise=1),
        "5 arms, 30 features": lambda seed: linear(seed, 5, 30),
        "40 arms, 4 features": lambda seed: linear(seed, 40, 4),
        "Clicks": clicks,
    }.items():
        blind = np.mean([np.sum(m.max(axis=1) - m.mean(axis=1)) for _, m, _ in map(problem, seeds)])
        print(f"| {name} | {mean_regret(problem):.0f} | {blind:.0f} |")


def production(seeds=range(10)):
    def mean_regret(problem, delay=0, wild=None):
        """In all, and in the rounds from 2,000 on."""
        found = []
        for seed in seeds:
            X, means, rewards = problem(seed)
            if wild:
                (rewards if wild == "reward" else X[:, 1])[500] = 1e6
            lost = losses(ar.Bandit(means.shape[1], X.shape[1], seed), X, means, rewards, delay)
            found.append([lost.sum(), lost[2000:].sum()])
        return np.mean(found, axis=0)

    print("\n| 30,000 rounds | At once | 2,000 late | Of which after the first reward |")
    print("|---|---|---|---|")
    for name, problem in {"No context": rates, "Clicks": clicks, "Linear": linear}.items():
        long = partial(problem, rounds=30_000)
        late, informed = mean_regret(long, 2000)
        print(f"| {name} | {mean_regret(long)[0]:.0f} | {late:.0f} | {informed:.0f} |")
    for wild in (None, "reward", "feature"):
        print(f"Wild value: {wild}; regret {mean_regret(linear, wild=wild)[0]:.0f}")
    ours = np.mean([batch_regret(ar.Bandit(50, seed=seed), seed) for seed in seeds])
    theirs = np.mean([batch_regret(None, seed) for seed in seeds])
    print(f"Batches: {ours:.0f}, and {theirs:.0f} for Thompson sampling with Beta priors")


def rounds(d, arms, n):
    X, _, rewards = linear(0, arms, d, rounds=min(n, 20_000))
    repeats, contexts, rewards = n // len(X), list(X), rewards.tolist()
    dicts = [{f"f{j}": value for j, value in enumerate(x)} for x in X.tolist()]
    lines = ["|s " + " ".join(f"{name}:{value:.4f}" for name, value in x.items()) for x in dicts]
    candidates = [(str(arm), {}) for arm in range(arms)]

    def ours():
        bandit = ar.Bandit(arms, d)
        for x, reward in zip(contexts * repeats, rewards * repeats, strict=True):
            decision = bandit.choose(x)
            bandit.learn(decision, reward[decision.arm])

    def with_gittins():
        state = gittins.create(bits=10, horizon=3600.0)
        for t, (x, reward) in enumerate(zip(dicts, rewards, strict=True)):
            decision = gittins.decide(state, x, candidates, float(t), "salt")
            gittins.learn(state, decision.decision_id, reward[decision.chosen], float(t))

    def with_vw():
        workspace = vowpalwabbit.Workspace(f"--cb_explore {arms} --quiet")
        for line, reward in zip(lines, rewards, strict=True):
            chances = workspace.predict(line)
            arm = chances.index(max(chances))
            workspace.learn(f"{arm + 1}:{-reward[arm]}:{chances[arm]} {line}")

    speeds = np.array([n, len(X), len(X)]) / best_times(ours, with_gittins, with_vw, repeats=2)
    cells = " | ".join(f"{speed:,.0f}" for speed in speeds)
    ratio = speeds[0] / speeds[1:].max()
    print(f"| {d} features, {arms} arms, {n:,} rounds | {cells} | {ratio:.1f}x |")


def batch(d, arms, n=20_000):
    X, _, rewards = linear(0, arms, d, rounds=n)
    played = np.arange(n) % arms
    earned = rewards[np.arange(n), played]
    ours = ar.Bandit(arms, d).warm_start(X, played, earned)
    theirs = MAB(list(range(arms)), LearningPolicy.LinUCB())
    theirs.fit(played, earned, X)
    compare(
        f"{n:,} contexts, {d} features, {arms} arms",
        lambda: ours.choose_many(X),
        lambda: theirs.predict(X),
    )


if __name__ == "__main__":
    print("| Rounds a second | anyreg | gittins | Vowpal Wabbit | Ratio |\n|---|---|---|---|---|")
    for size in ((10, 10), (50, 20)):
        rounds(*size, 20_000)
        rounds(*size, 1_000_000)
    print("\n| Batch | anyreg | mabwiser | Ratio |\n|---|---|---|---|")
    for size in ((2, 2), (10, 2), (5, 3), (10, 10), (50, 20), (200, 10)):
        batch(*size)
    for n in (10, 1000, 300_000):
        batch(10, 2, n)
    print()
    quality()
    production()
