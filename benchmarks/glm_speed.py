"""Logistic and Poisson regression to all intervals, beside statsmodels' GLM with robust errors.

A path is set beside a statsmodels fit at each of its looks.
"""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from timing import compare

import anyreg as ar

FAMILIES = {"logistic": sm.families.Binomial(), "poisson": sm.families.Poisson()}


def sample(rng, family, n, d):
    X = np.c_[np.ones(n), rng.standard_normal((n, d - 1))]
    mean = FAMILIES[family].fitted(X @ rng.standard_normal(d) / np.sqrt(d))
    return X, 1.0 * (rng.random(n) < mean if family == "logistic" else rng.poisson(mean))


def peer(family, X, y):
    return sm.GLM(y, X, FAMILIES[family]).fit(cov_type="HC0").conf_int()


def run(rng, family, n, d, noise="robust", frame=False):
    X, y = sample(rng, family, n, d)
    data = pd.DataFrame(X[:, 1:]).add_prefix("x").assign(y=y)

    def ours():
        if frame:
            return ar.fit("y ~ .", data, family=family, noise=noise).summary()
        return ar.LinearModel(d, family=family, noise=noise).update(X, y).summary()

    compare(
        f"{family}, `{noise}`, {'pandas' if frame else 'arrays'}, {n:,} × {d}",
        ours,
        lambda: peer(family, X, y),
        repeats=2 if n > 100_000 else 8,
    )


def run_path(rng, family, n, d, every):
    X, y = sample(rng, family, n, d)
    compare(
        f"{family}, a path of {n // every} looks, {n:,} × {d}",
        lambda: ar.LinearModel(d, family=family, every=every).update(X, y).path(),
        lambda: [peer(family, X[:end], y[:end]) for end in range(every, n + 1, every)],
        repeats=0,
    )


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    print("| Work | anyreg | statsmodels, on arrays | Ratio |\n|---|---|---|---|")
    run(rng, "logistic", 2000, 5)
    for family in FAMILIES:
        for d in (5, 10, 20):
            run(rng, family, 100_000, d)
    run(rng, "logistic", 1_000_000, 20)
    run(rng, "logistic", 1_000_000, 20, frame=True)
    run(rng, "poisson", 1_000_000, 5)
    run_path(rng, "logistic", 100_000, 5, 500)
    for family in FAMILIES:
        run(rng, family, 20_000, 20, "model")
