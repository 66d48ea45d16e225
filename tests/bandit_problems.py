"""Bandit problems with known rewards, for the tests and the benchmarks."""

import numpy as np


def on_sphere(rng, n, d):
    points = rng.standard_normal((n, d))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def linear(seed, arms=10, d=10, noise=0.3, rounds=5000):
    """Contexts, mean rewards and rewards (rounds, arms). Each θ is on the unit sphere."""
    rng = np.random.default_rng(seed)
    X = np.c_[np.ones(rounds), on_sphere(rng, rounds, d - 1)] / np.sqrt(2)
    means = X @ on_sphere(rng, arms, d).T
    return X, means, means + noise * rng.standard_normal((rounds, 1))


def clicks(seed, arms=5, d=6, rounds=10_000, level=-2.5):
    rng = np.random.default_rng(seed)
    X = np.c_[np.ones(rounds), rng.standard_normal((rounds, d - 1))]
    means = 1 / (1 + np.exp(-level - X @ on_sphere(rng, arms, d).T))
    return X, means, 1.0 * (rng.random((rounds, 1)) < means)


def waves(seed, arms=4, d=3, noise=0.3, rounds=5000):
    """Each arm's mean is a wave along a direction of its own."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rounds, d))
    means = np.cos(1.5 * X @ on_sphere(rng, arms, d).T + rng.uniform(0, 2 * np.pi, arms))
    return X, means, means + noise * rng.standard_normal((rounds, 1))


def digits(seed):
    """One shuffled pass over scikit-learn's digits, with reward 1 for the right label."""
    from sklearn.datasets import load_digits

    X, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(seed).permutation(len(X))
    rewards = np.eye(10)[labels[order]]
    return X[order] / 16, rewards, rewards


def regret(bandit, X, means, rewards):
    """Play every round, and return the total regret. The arms must be 0, 1, …"""
    return float(losses(bandit, X, means, rewards).sum())


def rates(seed, arms=10, rounds=30_000):
    """No context, and clicks of 2 to 10%."""
    rng = np.random.default_rng(seed)
    means = np.tile(rng.uniform(0.02, 0.1, arms), (rounds, 1))
    return np.ones((rounds, 1)), means, 1.0 * (rng.random((rounds, 1)) < means)


def losses(bandit, X, means, rewards, delay=0):
    """Each round's regret, when every reward comes `delay` rounds late."""
    decisions = []
    for t, x in enumerate(X):
        decisions.append(bandit.choose(x))
        if t >= delay:
            bandit.learn(decisions[t - delay], rewards[t - delay, decisions[t - delay].arm])
    return means.max(axis=1) - means[np.arange(len(X)), [one.arm for one in decisions]]


def batch_regret(bandit, seed, arms=50, batches=20, size=5000):
    """Clicks of 1 to 3%, learnt after each batch. With no bandit, Thompson with Beta priors."""
    rng, total, tally = np.random.default_rng(seed), 0.0, np.ones((2, arms))
    rate = rng.uniform(0.01, 0.03, arms)
    for _ in range(batches):
        if bandit:
            decisions = bandit.choose_many(size)
        chosen = decisions.arms.astype(int) if bandit else rng.beta(*tally, (size, arms)).argmax(1)
        clicked = rng.random(size) < rate[chosen]
        if bandit:
            bandit.learn_many(decisions, clicked)
        np.add.at(tally, (1 - clicked, chosen), 1)
        total += np.sum(rate.max() - rate[chosen])
    return total
