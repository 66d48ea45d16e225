"""Row-by-row work, beside statsmodels' recursive least squares and savvi."""

import numpy as np
import statsmodels.api as sm
from savvi.linear_regression import LinearRegression
from timing import compare

import anyreg as ar


def simulate(n, d):
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(n), rng.standard_normal((n, d - 1))]
    return X, X.sum(axis=1) + rng.standard_normal(n)


def every_row(n, d):
    X, y = simulate(n, d)
    compare(
        f"One term's interval after each of {n:,} × {d}; `RecursiveLS.filter`",
        lambda: ar.LinearModel(d, every=1).update(X, y).path("x1")["upper"],
        lambda: sm.RecursiveLS(y, X).filter(return_ssm=True),
        repeats=2,
    )


def single_rows(n, d=5):
    X, y = simulate(n, d)
    rows, joined = list(zip(X, y.tolist(), strict=True)), list(np.c_[y, X])
    dicts = [
        {"y": t, "a": x[1], "b": x[2], "g": "pqr"[at % 3]}
        for at, (x, t) in enumerate(zip(X.tolist(), y.tolist(), strict=True))
    ]

    def ours(look):
        model = ar.LinearModel(d)
        for x, outcome in rows:
            model.update(x, outcome)
            if look:
                model.interval(1)

    def from_dicts():
        model = ar.Regression("y ~ a + b + g")
        for row in dicts:
            model.update(row)

    def theirs(look):
        model = LinearRegression(alpha=0.05, p=d, phi=1)
        for row in joined:
            model.update(row)
            if look:
                model.infer()

    compare(f"{n:,} single rows; savvi", lambda: ours(False), lambda: theirs(False), 2)
    compare("The same, each with an interval", lambda: ours(True), lambda: theirs(True), 2)
    compare("The same as dicts; savvi with intervals", from_dicts, lambda: theirs(True), 2)


if __name__ == "__main__":
    np.seterr(divide="ignore")  # savvi's first intervals
    print("| Work; peer | anyreg | Peer | Ratio |\n|---|---|---|---|")
    for n, d in [(20_000, 5), (20_000, 20), (100_000, 5), (100_000, 20), (1_000_000, 5)]:
        every_row(n, d)
    single_rows(50_000)
    single_rows(2000)
