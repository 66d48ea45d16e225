"""The exact logistic and Poisson sets: radius beside OFUGLB's, error rates, and speed."""

import math
import time

import numpy as np

from anyreg.online.exact import ExactSets, GlmLoss
from anyreg.online.families import Logistic, Poisson
from anyreg.online.newton import descend

DELTA = 0.05
SURPRISE = -math.log(DELTA)
LOGISTIC, POISSON = FAMILIES = Logistic(), Poisson()


def draw(rng, family, mean, count=1):
    """The sum of `count` outcomes."""
    return 1.0 * (rng.binomial(count, mean) if family == LOGISTIC else rng.poisson(count * mean))


def sample(rng, family, n, d):
    """An intercept of 0, and slopes of norm 1 on uniform covariates of variance 1."""
    X = np.column_stack([np.ones(n), rng.uniform(-(3**0.5), 3**0.5, (n, d - 1))])
    slopes = rng.standard_normal(d - 1)
    theta = np.r_[0, slopes / np.linalg.norm(slopes)]
    return X, draw(rng, family, family.mean(X @ theta)), theta


def ofuglb_radii(family, X, y, norm_bound):
    """Lee, Yun and Jun (2024): log(1/δ) + d log max(e, 2eSΛ/d), with Λ a Lipschitz constant of L.

    First with the usual Λ, then with the sum of each row's largest gradient on the ball ‖θ‖ ≤ S.
    """
    (n, d), sizes = X.shape, np.linalg.norm(X, axis=1)
    means = family.mean(np.outer([-1, 1], norm_bound * sizes))
    if family == LOGISTIC:
        usual = n * sizes.max() * (1 + norm_bound * sizes.max() / 2)
    else:
        usual = sizes @ np.maximum(means[1], y)
    lipschitz = np.array([usual, sizes @ np.abs(means - y).max(axis=0)])
    return SURPRISE + d * (1 + np.log(np.maximum(1, 2 * norm_bound * lipschitz / d)))


def radii(rng, family):
    X, y, theta = sample(rng, family, 2000, 5)
    total = GlmLoss(family, X, y)
    ours = ExactSets(total, X[:5]).log_loss + SURPRISE - descend(total, np.zeros(5)).value
    theirs = ofuglb_radii(family, X, y, np.linalg.norm(theta) + 1)
    return ours, *theirs, *ours / theirs


def ever_misses(rng, family, rate, batch, arms=5, looks=60):
    """Whether a set loses the truth, when each batch goes to the arm with the best mean so far."""
    truth = np.full(arms, math.log(rate / (1 - rate) if family == LOGISTIC else rate))
    mass, events = np.zeros(arms), np.zeros(arms)
    for look in range(looks):
        arm = look if look < arms else np.argmax(events / mass)
        mass[arm] += batch
        events[arm] += draw(rng, family, rate, batch)
        k = min(look + 1, arms)
        total = GlmLoss(family, np.eye(k), events[:k] / mass[:k], mass[:k])
        if total(truth[:k]) > ExactSets(total, np.eye(k)).log_loss + SURPRISE:
            return True
    return False


def seconds(rng, family, n, d, terms):
    X, y, _ = sample(rng, family, n, d)
    start = time.process_time()
    exact = ExactSets(GlmLoss(family, X, y), X[:d])
    exact.intervals(np.eye(d)[-terms:], SURPRISE)
    exact.log_evidences(np.eye(d)[-terms:], 0.0)
    return time.process_time() - start


if __name__ == "__main__":
    rng, runs = np.random.default_rng(0), 300
    for family in FAMILIES:
        medians = np.median([radii(rng, family) for _ in range(101)], axis=0)
        line = "{}: radius {:.1f}; OFUGLB's {:.1f}, or {:.1f} sharpened; ratios {:.2f} and {:.2f}"
        print(line.format(family.name, *medians))
        for n, d, terms in ((20_000, 20, 20), (500, 5, 1)):
            taken = np.median([seconds(rng, family, n, d, terms) for _ in range(5)])
            print(f"  {n:,} × {d}, {terms} of the terms: {1000 * taken:.0f} ms")
        for rate, batch in ((0.3, 10), (0.01, 200)):
            misses = sum(ever_misses(rng, family, rate, batch) for _ in range(runs))
            print(f"  mean {rate}: {misses} of {runs} greedy runs ever miss", flush=True)
