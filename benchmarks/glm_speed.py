"""Logistic and Poisson regression to all intervals, beside statsmodels' GLM with robust errors."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from timing import compare

import anyreg as ar

FAMILIES = {"logistic": sm.families.Binomial(), "poisson": sm.families.Poisson()}


def run(rng, family, n, d, noise="robust", frame=False):
    X = np.c_[np.ones(n), rng.standard_normal((n, d - 1))]
    mean = FAMILIES[family].fitted(X @ rng.standard_normal(d) / np.sqrt(d))
    y = 1.0 * (rng.random(n) < mean if family == "logistic" else rng.poisson(mean))
    data = pd.DataFrame(X[:, 1:]).add_prefix("x").assign(y=y)

    def ours():
        if frame:
            return ar.fit("y ~ .", data, family=family, noise=noise).summary()
        return ar.LinearModel(d, family=family, noise=noise).update(X, y).summary()

    compare(
        f"{family}, `{noise}`, {'pandas' if frame else 'arrays'}, {n:,} × {d}",
        ours,
        lambda: sm.GLM(y, X, FAMILIES[family]).fit(cov_type="HC0").conf_int(),
        repeats=2,
    )


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    print("| Work | anyreg | statsmodels, on arrays | Ratio |\n|---|---|---|---|")
    run(rng, "logistic", 1_000_000, 20)
    run(rng, "logistic", 1_000_000, 20, frame=True)
    run(rng, "poisson", 1_000_000, 5)
    run(rng, "logistic", 2000, 5)
    for family in FAMILIES:
        run(rng, family, 20_000, 20, "model")
