"""Absorbed effects to all intervals, beside pyfixest with the same clustered errors."""

import os

os.environ["RAYON_NUM_THREADS"] = "1"  # pyfixest's own pool

import warnings

import numpy as np
import pandas as pd
import pyfixest as pf
from timing import compare

import anyreg as ar


def panel(rng, rows, users):
    user, year = rng.integers(users, size=rows), rng.integers(10, size=rows)
    firm = (user // 10 + (rng.random(rows) < 0.2) * rng.integers(users, size=rows)) % (users // 10)
    data = pd.DataFrame({"user": user, "year": year, "firm": firm})
    level = rng.standard_normal(users)[user] + year / 5
    for name in ("x", "x2", "x3", "x4", "x5"):
        data[name] = level + rng.standard_normal(rows)
    return data.assign(y=data.x + level + rng.standard_normal(rows))


def run(formula, data, about):
    def ours():
        return ar.fit(formula, data).summary()

    def theirs():
        return pf.feols(formula, data, vcov={"CRV1": "user"}).tidy()

    found, expected = ours(), theirs()
    gap = max(
        np.abs(found["estimate"] - expected["Estimate"]).max(),
        np.abs(found["std_error"] / expected["Std. Error"] - 1).max(),
    )
    shown = formula.replace("|", r"\|")
    compare(f"`{shown}`, {about} | {gap:.0e}", ours, theirs, repeats=2)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", message=".*singleton")
    rng = np.random.default_rng(0)
    print("| Work | Largest gap | anyreg | pyfixest | Ratio |\n|---|---|---|---|---|")
    data, about = panel(rng, 1_000_000, 100_000), "1e6 rows, 1e5 users"
    run("y ~ x | user", data, about)
    run("y ~ x | user + year", data, about)
    run("y ~ x + x2 + x3 + x4 + x5 | user + year", data, about)
    run("y ~ x | user + year", data.assign(user="u" + data.user.astype(str)), f"{about} as text")
    run("y ~ x | user + firm", data, f"{about}, 1e4 firms")
    run("y ~ x | user + year", panel(rng, 3_000_000, 1_000_000), "3e6 rows, 1e6 users")
