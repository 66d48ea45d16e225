"""Rows with numbers, categories and an outcome for each family."""

import numpy as np
import pandas as pd
from scipy.special import expit

import anyreg as ar

OUTCOMES = {"linear": "y", "logistic": "hit", "poisson": "count"}


def simulated(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "x": rng.uniform(0.5, 3, n),
            "z": rng.normal(size=n),
            "d": rng.integers(0, 2, n),
            "arm": rng.choice(["c", "a", "b"], n),
            "device": rng.choice(["phone", "desk"], n),
            "w": rng.integers(1, 4, n),
            "days": rng.uniform(1, 3, n),
            "user": rng.integers(0, 200, n),
        }
    )
    eta = 0.4 * rows.x - 0.3 * rows.z + 0.3 * rows.d + 0.3 * (rows.arm == "b") * rows.x - 1
    return rows.assign(
        y=eta + rng.normal(size=n), hit=rng.binomial(1, expit(eta)), count=rng.poisson(np.exp(eta))
    )


ROWS = simulated()


def fitted(right, family="linear", rows=ROWS, **options):
    return ar.fit(f"{OUTCOMES[family]} ~ {right}", rows, family=family, **options)
