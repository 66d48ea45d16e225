"""Linear regression to all intervals, beside statsmodels' OLS with HC1 errors."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from timing import compare

import anyreg as ar

PEER_SCRIPT = """
import sys, pandas, statsmodels.formula.api as smf
print(smf.ols(sys.argv[2], pandas.read_csv(sys.argv[1])).fit(cov_type="HC1").conf_int())
"""


def arrays(rng, n, d):
    X = np.c_[np.ones(n), rng.standard_normal((n, d - 1))]
    y = X @ rng.standard_normal(d) + rng.standard_normal(n)
    compare(
        f"Arrays, {n:,} × {d}",
        lambda: ar.LinearModel(d).update(X, y).summary(),
        lambda: sm.OLS(y, X).fit(cov_type="HC1").conf_int(),
    )


def table(rng, n, d):
    frame = pd.DataFrame(rng.standard_normal((n, d)).round(4), columns=[f"x{j}" for j in range(d)])
    frame["g"] = rng.choice([f"level {j}" for j in range(20)], n)
    formula = "y ~ " + " + ".join(frame.columns)
    return frame.assign(y=rng.standard_normal(n).round(4)), formula


def frames(rng, n, d):
    frame, formula = table(rng, n, d)
    compare(
        f"pandas, {n:,} × {d} and a 20-level category",
        lambda: ar.fit(formula, frame).summary(),
        lambda: smf.ols(formula, frame).fit(cov_type="HC1").conf_int(),
        repeats=2,
    )


def command_line(rng, n, d):
    frame, formula = table(rng, n, d)
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(file := Path(folder, "rows.csv"), index=False)

        def run(*arguments):
            subprocess.run(
                [sys.executable, *arguments, file, formula], check=True, capture_output=True
            )

        compare(
            f"Command line, CSV, {n:,} × {d} and a 20-level category",
            lambda: run("-m", "anyreg", "fit"),
            lambda: run("-c", PEER_SCRIPT),
            repeats=2,
        )


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    print("| Work | anyreg | statsmodels | Ratio |\n|---|---|---|---|")
    for n, d in [(1_000_000, 20), (1_000_000, 5), (200_000, 100), (1000, 5)]:
        arrays(rng, n, d)
    for interface in (frames, command_line):
        interface(rng, 1_000_000, 19)
        interface(rng, 1000, 3)
