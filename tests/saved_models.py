"""Models of every class and mode, fed in two halves.

`python tests/saved_models.py` writes the fixtures that the installed release's format still lacks:
each model after the first half, and the table that it gives after both.
"""

import json
import shutil
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.gaussian_process.kernels import RBF

import anyreg as ar
from anyreg.cli import main

FIXTURES = Path(__file__).parent / "states"
MODELS = {
    "linear": lambda: ar.Regression("y ~ g + log(w)", weights="w", time="day", every=20),
    "exact": lambda: ar.Regression("y ~ C(g, Sum)", noise=ar.Bounded(-9, 9), stop_at=150),
    "stop_at": lambda: ar.Regression("y ~ x * g", stop_at=180),
    "stopped": lambda: ar.Regression("y ~ x + blank", stop_at=60, design="fixed"),
    "sub_gaussian": lambda: ar.Regression("y ~ x", noise=ar.SubGaussian(1.0), horizon=300),
    "fixed": lambda: ar.Regression("y ~ g + poly(x, 2, raw=True)", design="fixed", every=70),
    "dot": lambda: ar.Regression("y ~ . - day - user - p - blank", weights="w"),
    "clustered": lambda: ar.Regression("y ~ x", cluster="user", horizon=500),
    "poisson": lambda: ar.Regression("k ~ x", family="poisson", offset="log(w)"),
    "logistic": lambda: ar.Regression("I(k > 0) ~ x", family="logistic", noise="model"),
    "clustered_logistic": lambda: ar.Regression("I(k > 0) ~ x", family="logistic", cluster="user"),
    "arrays": lambda: ar.LinearModel(2, noise="gaussian"),
    "experiment": lambda: ar.Experiment(
        "g", ["y", "cap(w, 90%) / k"], covariates="x", time="day", margin="5%"
    ),
    "weighted": lambda: ar.Experiment("g", ["y", "blank"], "b", propensity="p", horizon=400),
    "units": lambda: ar.Experiment("g", "mean(y)", unit="user", split=[1, 1, 1], stop_at=900),
    "unit_sums": lambda: ar.Experiment("g", ["sum(y > 0)", "max(k)", "blank"], "b", unit="user"),
    "bandit": lambda: ar.Bandit([1, "b"], seed=0, formula="x + g", policy="thompson", log=True),
    "pending": lambda: ar.Bandit(3, 2, seed=0, floor=0.05, window=150),
    "policy": lambda: ar.PolicyValue(0.5, reward="y", propensity="p"),
    "bounded_policy": lambda: ar.PolicyValue(
        {"b": 0.5, "c": 0.5},
        arm="g",
        reward="k",
        propensity="p",
        noise=ar.Bounded(0, 2),
        time="day",
    ),
}
# Those that format 1 could not hold.
SINCE_FORMAT_2 = {
    "absorbed": lambda: ar.Regression("y ~ x | user + g:day", time="day", looks="day"),
    "daily": lambda: ar.Regression("y ~ x", time="day", looks="day", noise=ar.Bounded(-9, 9)),
    "segments": lambda: ar.Experiment(
        "g",
        ["coalesce(blank, 0)", "quantile(y, 50%)"],
        "b",
        unit="user",
        by="k",
        time="day",
        looks="day",
    ),
    "kernel": lambda: ar.KernelModel(RBF(1.0), noise=ar.SubGaussian(1.5), norm=5),
    "kernel_bandit": lambda: ar.Bandit(1, 2, seed=0, kernel="rbf", default_reward=0, window=150),
    "compared_policy": lambda: ar.PolicyValue(
        0.5, reward="blank", propensity="p", default_reward=0, compare=True, predictions=["x", "x"]
    ),
}
MODELS |= SINCE_FORMAT_2
# Commands that are given a state and a folder, which gains a file for each half.
COMMANDS = {
    "counted_fit": ["fit", "{}", "y ~ x + g"],
    "counted_experiment": ["experiment", "{}", "--arm", "g", "--control", "b", "--metric", "y"],
}


def rows(half):
    """Made by arithmetic, since a random generator's stream may change between NumPy versions."""
    t = np.arange(100 * half, 100 * half + 100)
    noise, user = np.sin(t * t), t % 70
    g = np.array(["b", "c", "a"])[user % (2 + (user > 60))]
    day = np.datetime64("2026-01-01") + t // 10
    columns = {"x": np.cos(7 * t), "w": 1.0 + t % 3, "k": (t * t // 7) % 3, "p": np.full(100, 0.5)}
    columns["blank"] = np.where(t % 5 < 2, np.nan, 2 + np.sin(t * t * t))
    return {"y": noise + columns["x"] + (g == "c"), "g": g, "user": user, "day": day, **columns}


def fed(model, half):
    data = rows(half)
    X = np.c_[np.ones(100), data["x"]]
    if isinstance(model, ar.LinearModel | ar.KernelModel):
        return model.update(X, data["y"])
    if not isinstance(model, ar.Bandit):
        return model.update(data)
    if model.settings["n_features"]:
        # The last 40 decisions of a half have their rewards only in the next.
        model.choose_many(X)
        due = np.arange(max(100 * half - 40, 0), 100 * half + 60)
        model.learn_many(ids_at(model, due), np.sin(due * due))
        return model
    # Each reward comes three decisions late, so some are pending at a save.
    for t, (x, g) in enumerate(zip(data["x"], data["g"], strict=True), 100 * half):
        model.choose({"x": x, "g": g})
        if t >= 3:
            model.learn(*ids_at(model, t - 3), np.sin(t * t))
    return model


def ids_at(bandit, turns):
    """The ids of these pending decisions, which may have been made before a save."""
    pending = bandit._saved()["policy"]["pending"]
    tickets = dict(zip(pending["ids"].tolist(), pending["tickets"].tolist(), strict=True))
    return [tickets[turn] for turn in np.atleast_1d(turns)]


def commanded(name, state, half):
    """The model in `state` after the command has run on the files up to this half."""
    folder = state.with_name("exports")
    folder.mkdir(exist_ok=True)
    for part in range(half + 1):
        table = pd.DataFrame(rows(part)).round(dict.fromkeys(["y", "x", "blank"], 6))
        table.to_csv(folder / f"{part}.csv", index=False)
    assert main([word.format(folder) for word in COMMANDS[name]] + ["--state", str(state)]) == 0
    return ar.load(state)


def answer(model):
    if isinstance(model, ar.KernelModel):
        return model.predict([[1, -1], [1, 0.5]]).to_dicts()
    table = model.summary() if isinstance(model, ar.Bandit) else model.path()
    if model.settings.get("by"):
        table = model.segments()
    return json.loads(table.to_json())["rows"][-12:]


def write_fixture(name, state):
    if name in MODELS:
        fed(MODELS[name](), 0).save(state)
    else:
        commanded(name, state, 0)
    version = json.loads(zipfile.ZipFile(state).read("state.json"))["version"]
    fixture = FIXTURES / f"version-{version}" / f"{name}.anyreg"
    if not fixture.exists():
        fixture.parent.mkdir(exist_ok=True)
        shutil.copy(state, fixture)
        model = fed(ar.load(state), 1) if name in MODELS else commanded(name, state, 1)
        fixture.with_suffix(".json").write_text(json.dumps(answer(model)))


if __name__ == "__main__":
    for name in [*MODELS, *COMMANDS]:
        with tempfile.TemporaryDirectory() as folder:
            write_fixture(name, Path(folder) / "state")
