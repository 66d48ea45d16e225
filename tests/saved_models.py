"""One model of each class and mode, fed in two halves.

`python tests/saved_models.py` writes the fixtures of a new format version, once: each model after
the first half, and the table that it gives after both.
"""

import json
from pathlib import Path

import numpy as np

import anyreg as ar
from anyreg.data.state_file import VERSION

FIXTURES = Path(__file__).parent / "states"
MODELS = {
    "linear": lambda: ar.Regression("y ~ g + log(w)", weights="w", time="day", every=20),
    "exact": lambda: ar.Regression("y ~ C(g, Sum)", noise=ar.Bounded(-9, 9), stop_at=150),
    "clustered": lambda: ar.Regression("y ~ x", cluster="user", horizon=500),
    "poisson": lambda: ar.Regression("k ~ x", family="poisson", offset="log(w)"),
    "logistic": lambda: ar.Regression("I(k > 0) ~ x", family="logistic", noise="model"),
    "arrays": lambda: ar.LinearModel(2, noise="gaussian"),
    "experiment": lambda: ar.Experiment(
        "g", ["y", "cap(w, 90%) / k"], covariates="x", time="day", margin="5%"
    ),
    "units": lambda: ar.Experiment("g", "mean(y)", unit="user", split=[1, 1, 1], stop_at=900),
    "bandit": lambda: ar.Bandit([1, "b"], formula="x + g", policy="thompson", log=True),
    "policy": lambda: ar.PolicyValue(0.5, reward="y", propensity="p"),
}


def rows(half):
    """Made by arithmetic, since a random generator's stream may change between NumPy versions."""
    t = np.arange(100 * half, 100 * half + 100)
    noise, user = np.sin(t * t), t % 70
    g = np.array(["b", "c", "a"])[user % (2 + (user > 60))]
    day = np.datetime64("2026-01-01") + t // 10
    columns = {"x": np.cos(7 * t), "w": 1.0 + t % 3, "k": (t * t // 7) % 3, "p": np.full(100, 0.5)}
    return {"y": noise + columns["x"] + (g == "c"), "g": g, "user": user, "day": day, **columns}


def fed(model, half):
    data = rows(half)
    if isinstance(model, ar.LinearModel):
        return model.update(np.c_[np.ones(100), data["x"]], data["y"])
    if not isinstance(model, ar.Bandit):
        return model.update(data)
    # Each reward comes three decisions late, so some are pending at a save.
    for t, (x, g) in enumerate(zip(data["x"], data["g"], strict=True), 100 * half):
        if model.choose({"x": x, "g": g}).id >= 3:
            model.learn(t - 3, np.sin(t * t))
    return model


def answer(model):
    table = model.summary() if isinstance(model, ar.Bandit) else model.path()
    return json.loads(table.to_json())["rows"][-12:]


if __name__ == "__main__":
    (folder := FIXTURES / f"version-{VERSION}").mkdir()
    for name, make in MODELS.items():
        model = fed(make(), 0).save(folder / f"{name}.anyreg")
        (folder / f"{name}.json").write_text(json.dumps(answer(fed(model, 1))))
    for lock in folder.glob(".*.lock"):
        lock.unlink()
