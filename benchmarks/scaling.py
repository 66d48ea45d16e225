"""How time and peak memory grow: long streams, a wide design, and a long-running bandit."""

import resource
import subprocess
import sys
import time

import numpy as np

import anyreg as ar

CHUNK = 100_000


def linear(rng, n, d):
    model, rows = ar.LinearModel(d), min(CHUNK, 4_000_000 // d)
    for _ in range(n // rows):
        model.update(rng.standard_normal((rows, d)), rng.standard_normal(rows))
    model.summary()


def experiment(rng, n, d):
    test = ar.Experiment("arm", ["x0", "x1", "x2"], covariates=[f"x{j}" for j in range(3, d)])
    for _ in range(n // CHUNK):
        columns = {f"x{j}": rng.standard_normal(CHUNK) for j in range(d)}
        test.update({"arm": rng.integers(3, size=CHUNK), **columns})
    test.summary()


def bandit(rng, n, d):
    """An intercept, one-hot columns and a raw timestamp, checked against a fresh fit."""
    player, fresh = ar.Bandit(2, d, floor=0.1), [ar.LinearModel(d), ar.LinearModel(d)]
    for start in range(0, n, 1000):
        hot = np.eye(d - 2)[rng.integers(d - 2, size=1000)]
        X = np.c_[np.ones(1000), hot, 1.7e12 + 1000 * (start + np.arange(1000))]
        decisions = player.choose_many(X)
        y = (decisions.arms == 1) * (hot[:, 0] - 0.3) + rng.standard_normal(1000)
        player.learn_many(decisions, y)
        for arm, model in enumerate(fresh):
            model.update(X[decisions.arms == arm], y[decisions.arms == arm])
    expected = [model.predict(X[-1])[0]["estimate"] for model in fresh]
    np.testing.assert_allclose(player.scores(X[-1])["estimate"], expected, atol=1e-4)
    difference = player.difference(1, 0, X[-1])[0]["estimate"]
    np.testing.assert_allclose(difference, expected[1] - expected[0], atol=1e-9)


if __name__ == "__main__":
    if sys.argv[1:]:
        work, n, d = sys.argv[1], *map(int, sys.argv[2:])
        began = time.process_time()
        globals()[work](np.random.default_rng(0), n, d)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"| {work}, {n:,} × {d} | {time.process_time() - began:.1f} s | {peak:.0f} MB |")
    else:
        print(
            "| Work, making the rows included | CPU time | Peak memory |\n|---|---|---|", flush=True
        )
        sizes = {"linear": 20, "experiment": 6, "bandit": 5}
        jobs = [(work, n, d) for work, d in sizes.items() for n in (10**6, 10**7)]
        for job in [*jobs, ("linear", 10**6, 500)]:
            subprocess.run([sys.executable, __file__, *map(str, job)], check=True)
