"""Linear regression to all intervals, beside statsmodels' OLS with HC1 errors.

The columns include the intercept. A category, or columns that go unused, come on top of them.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from timing import best_times

import anyreg as ar

SIZES = [(1000, 5), (10_000, 10), (100_000, 10), (1_000_000, 20)]
LEVELS = 5
PEER_SCRIPT = """
import sys, pandas, statsmodels.formula.api as smf
print(smf.ols(sys.argv[2], pandas.read_csv(sys.argv[1])).fit(cov_type="HC1").conf_int())
"""


def table(rng, n, d, *, category):
    frame = pd.DataFrame({f"x{j}": rng.standard_normal(n).round(4) for j in range(1, d)})
    y = frame.to_numpy() @ rng.standard_normal(d - 1) + rng.standard_normal(n)
    if category:
        frame["g"] = rng.choice([f"level {j}" for j in range(LEVELS)], n)
    return frame.assign(y=y.round(4)), "y ~ " + " + ".join(frame.columns)


def arrays(rng, n, d):
    X = np.c_[np.ones(n), rng.standard_normal((n, d - 1))]
    y = X @ rng.standard_normal(d) + rng.standard_normal(n)
    return best_times(
        lambda: ar.LinearModel(d).update(X, y).summary(),
        lambda: sm.OLS(y, X).fit(cov_type="HC1").conf_int(),
        repeats=repeats(n),
    )


def from_frame(frame, formula):
    return best_times(
        lambda: ar.fit(formula, frame).summary(),
        lambda: smf.ols(formula, frame).fit(cov_type="HC1").conf_int(),
        repeats=repeats(len(frame)),
    )


def numbers(rng, n, d):
    return from_frame(*table(rng, n, d, category=False))


def with_category(rng, n, d):
    return from_frame(*table(rng, n, d, category=True))


def with_unused_columns(rng, n, d):
    """Which anyreg searches for hidden groups of rows."""
    frame, formula = table(rng, n, d, category=True)
    unused = {"id": rng.permutation(n), "town": rng.choice([f"town {j}" for j in range(50)], n)}
    return from_frame(frame.assign(**unused), formula)


def command_line(rng, n, d):
    frame, formula = table(rng, n, d, category=True)
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(file := Path(folder, "rows.csv"), index=False)

        def run(*arguments):
            subprocess.run(
                [sys.executable, *arguments, file, formula], check=True, capture_output=True
            )

        return best_times(
            lambda: run("-m", "anyreg", "fit"), lambda: run("-c", PEER_SCRIPT), repeats=2
        )


def repeats(n):
    return int(np.clip(200_000 // n, 2, 20))


WAYS = {
    "Arrays": arrays,
    "Formula": numbers,
    f"Formula, and a {LEVELS}-level category": with_category,
    "The same, beside an unused id and town": with_unused_columns,
    "Command line, CSV, with the category": command_line,
}

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    print("| Speed over statsmodels (our time) |", *(f"{n:,} × {d} |" for n, d in SIZES))
    print("|---" * (len(SIZES) + 1) + "|")
    for name, way in WAYS.items():
        times = (way(rng, n, d) for n, d in SIZES)
        cells = [f"{theirs / ours:.2f}x ({ours * 1e3:,.1f} ms) |" for ours, theirs in times]
        print(f"| {name} |", *cells, flush=True)
