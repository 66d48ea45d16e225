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


def digits(seed):
    """One shuffled pass over scikit-learn's digits, with reward 1 for the right label."""
    from sklearn.datasets import load_digits

    X, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(seed).permutation(len(X))
    rewards = np.eye(10)[labels[order]]
    return X[order] / 16, rewards, rewards


def regret(bandit, X, means, rewards):
    """Play every round, and return the total regret. The arms must be 0, 1, …"""
    chosen = np.empty(len(X), int)
    for t, x in enumerate(X):
        decision = bandit.choose(x)
        bandit.learn(decision, rewards[t, decision.arm])
        chosen[t] = decision.arm
    return float(np.sum(means.max(axis=1) - means[np.arange(len(X)), chosen]))
