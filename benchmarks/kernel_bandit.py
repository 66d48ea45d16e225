"""The kernel bandit's mean reward on labelled rows, beside the default, LinUCB and Vowpal Wabbit.

Give it files of numeric features with the label first (with a header) or last (with none), such as
the UCI Letter Recognition and Statlog Shuttle sets. A reward is 1 for the right label.
"""

import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import vowpalwabbit

import anyreg as ar

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from bandit_problems import digits, linear, regret, waves

SEEDS = range(5)


def labelled(path, seed):
    if ".csv" in path:
        labels, X = (frame := pd.read_csv(path)).iloc[:, 0], frame.iloc[:, 1:].to_numpy(float)
    else:
        labels, X = (table := np.loadtxt(path))[:, -1], table[:, :-1]
    order, codes = np.random.default_rng(seed).permutation(len(X)), pd.factorize(labels)[0]
    rewards = np.eye(codes.max() + 1)[codes[order]]
    return X[order], rewards, rewards


def ours(X, means, rewards, seed, kernel):
    return regret(ar.Bandit(means.shape[1], X.shape[1], seed, kernel=kernel), X, means, rewards)


def standardised(X):
    """The peers get the whole set's means and deviations in advance."""
    return (X - X.mean(axis=0)) / np.where(X.std(axis=0) > 1e-9, X.std(axis=0), 1)


def lin_ucb(X, means, rewards, _seed, bonus):
    Z = np.c_[np.ones(len(X)), standardised(X)]
    inverses = np.tile(np.eye(Z.shape[1]), (means.shape[1], 1, 1))
    sums, lost = np.zeros(inverses.shape[:2]), 0.0
    for z, mean, reward in zip(Z, means, rewards, strict=True):
        pulled = inverses @ z
        arm = np.argmax(np.vecdot(pulled, sums) + bonus * np.sqrt(pulled @ z))
        inverses[arm] -= np.outer(pulled[arm], pulled[arm]) / (1 + pulled[arm] @ z)
        sums[arm] += reward[arm] * z
        lost += mean.max() - mean[arm]
    return lost


def square_cb(X, means, rewards, seed):
    arms, rng, lost = means.shape[1], np.random.default_rng(seed), 0.0
    workspace = vowpalwabbit.Workspace("--cb_explore_adf --squarecb -q sa --quiet")
    for z, mean, reward in zip(standardised(X), means, rewards, strict=True):
        lines = [f"|a arm{arm}" for arm in range(arms)]
        shared = "shared |s " + " ".join(f"f{j}:{value:.4f}" for j, value in enumerate(z))
        chances = np.array(workspace.predict([shared, *lines]))
        arm = rng.choice(arms, p=chances / chances.sum())
        lines[arm] = f"0:{-reward[arm]}:{chances[arm]} {lines[arm]}"
        workspace.learn([shared, *lines])
        lost += mean.max() - mean[arm]
    return lost


def row(name, problem, as_reward):
    problems = [(*problem(seed), seed) for seed in SEEDS]

    def mean(play, **options):
        return np.mean([play(*one, **options) for one in problems])

    start, lost = time.perf_counter(), [mean(ours, kernel="rbf")]
    rounds = len(problems[0][0])
    each = (time.perf_counter() - start) / len(SEEDS) / rounds
    tuned = min(mean(lin_ucb, bonus=bonus) for bonus in (0.1, 0.2, 0.4, 0.8, 1.6))
    lost += [mean(ours, kernel=None), tuned, mean(square_cb)]
    cells = [f"{1 - one / rounds:.3f}" if as_reward else f"{one:.0f}" for one in lost]
    print(f"| {name} | {' | '.join(cells)} | {each * 1e6:.0f} µs |", flush=True)


if __name__ == "__main__":
    print("| Problem | Kernel | Default | Tuned LinUCB | Vowpal Wabbit | A kernel round |")
    print("|---|---|---|---|---|---|")
    for path in sys.argv[1:]:
        row(f"{Path(path).name}, reward", partial(labelled, path), as_reward=True)
    row("Digits, reward", digits, as_reward=True)
    row("Waves, regret", waves, as_reward=False)
    row("Linear, regret", linear, as_reward=False)
