"""Separable priors: the bound's gap, the sparse prior's width and error rate, and its speed."""

import math

import numpy as np
from scipy.special import expit, logsumexp
from timing import best_times

from anyreg.online import (
    EWA,
    Game,
    GaussianPrior,
    LogisticLoss,
    PoissonLoss,
    SeparablePrior,
    SquaredLoss,
)

DELTA = 0.05
LOSSES = {"squared": SquaredLoss(), "logistic": LogisticLoss(), "poisson": PoissonLoss()}


def sample(seed, name, n, d, effects):
    rng = np.random.default_rng(seed)
    X, theta = rng.standard_normal((n, d)), np.r_[effects, np.zeros(d - len(effects))]
    eta = X @ theta
    if name == "squared":
        return X, eta + rng.standard_normal(n), theta
    return X, rng.random(n) < expit(eta) if name == "logistic" else rng.poisson(np.exp(eta)), theta


def play(prior, name, X, y):
    return Game(EWA(prior), loss=LOSSES[name]).play(X, y)


def normal(d):
    return GaussianPrior(np.zeros(d), 1)


def laplace_gap(name, X, y):
    game = play(SeparablePrior(abs, 2), name, X, y)
    nodes, weights = np.polynomial.legendre.leggauss(300)
    # One rule on each side of the kink, out to 40.
    axis, shares = 20 * np.r_[nodes - 1, nodes + 1], 10 * np.r_[weights, weights]
    points = np.stack(np.meshgrid(axis, axis), axis=-1)
    heights = game.total_loss(points) + np.abs(points).sum(axis=-1)
    return game.log_loss + logsumexp(-heights, b=np.outer(shares, shares))


def quadratic_gap(X, y):
    priors = SeparablePrior(lambda t: t * t / 2, 12), normal(12)
    ours, exact = (play(prior, "squared", X, y).log_loss for prior in priors)
    return ours - exact


def gaps():
    cases = [(seed, n, size) for seed in range(3) for n in (5, 30, 200) for size in (0, 0.3, 1)]
    for name in LOSSES:
        found = [laplace_gap(name, *sample(s, name, n, 2, [size])[:2]) for s, n, size in cases]
        print(f"Laplace, d = 2, {name}: {min(found):.4f} to {max(found):.4f} above quadrature")
    X = sample(0, "logistic", 200, 2, [])[0]
    print(f"The same, logistic and separated: {laplace_gap('logistic', X, X[:, 0] > 0):.4f}")
    found = [quadratic_gap(*sample(s, "squared", n, 12, [size] * 12)[:2]) for s, n, size in cases]
    print(f"Quadratic, d = 12: {min(found):.4f} to {max(found):.4f} above the closed form")


def width_ratio(prior, name, X, y):
    sets = (play(each, name, X, y).confidence_set(DELTA) for each in (prior, normal(100)))
    ours, theirs = (np.ptp(each.interval(np.eye(100)[0])) for each in sets)
    return ours / theirs


def ever_misses(prior, name, X, y, theta):
    game = Game(EWA(prior), loss=LOSSES[name])
    looks = (game.play(X[game.n : n], y[game.n : n]) for n in (10, 100, 500, 2000))
    return any(look.regret(theta) < math.log(DELTA) for look in looks)


def widths(runs=10):
    print("| Loss | Effects | Width over N(0, I)'s: mean | Worst | Runs that miss |")
    prior = SeparablePrior.sparse(100)
    for name in LOSSES:
        for size in (0.03, 0.1, 0.3, 1, 3):
            data = [sample(seed, name, 2000, 100, [size, -size, size]) for seed in range(runs)]
            ratios = [width_ratio(prior, name, X, y) for X, y, _ in data]
            misses = sum(ever_misses(prior, name, *each) for each in data)
            print(
                f"| {name} | ±{size} | {np.mean(ratios):.2f} | {max(ratios):.2f} "
                f"| {misses} of {runs} |",
                flush=True,
            )


def speed(name, d):
    X, y, _ = sample(0, name, 2000, d, [0.5, -0.5, 0.5])
    priors = SeparablePrior.sparse(d), SeparablePrior(abs, d), normal(d)
    jobs = (lambda prior=prior: play(prior, name, X, y) for prior in priors)
    times = " | ".join(f"{each:.3f} s" for each in best_times(*jobs, repeats=3 * (d < 1000)))
    print(f"| {name} | {d:,} | {times} |", flush=True)


if __name__ == "__main__":
    gaps()
    widths()
    print("| Loss, 2,000 rows | d | Sparse | Laplace | GaussianPrior |")
    for d in (100, 1000):
        for name in LOSSES:
            speed(name, d)
