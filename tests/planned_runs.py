"""Plans, and real experiments that follow them, for the tests and the benchmark."""

import numpy as np

import anyreg as ar

# Each draws the columns of rows whose true effects are `effect`, in the metric's own units.


def rate(baseline):
    return lambda rng, effect: {"y": rng.random(len(effect)) < baseline + effect}


def normal(rng, effect):
    return {"y": rng.normal(10 + effect)}


def adjusted(rng, effect):
    x = rng.normal(size=len(effect))
    return {"x": x, "y": 5 + x + rng.exponential(size=len(effect)) + effect}


def shifted(rng, effect):
    return {"y": rng.lognormal(size=len(effect)) + effect}


def revenue(sigma, buyers=1.0):
    """Lognormal for the share of `buyers`, with a mean of 1 that the effect multiplies."""

    def draw(rng, effect):
        spent = rng.lognormal(-(sigma**2) / 2, sigma, len(effect)) / buyers
        return {"y": spent * (rng.random(len(effect)) < buyers) * (1 + effect)}

    return draw


def visits(rng, effect):
    """One to five rows for each user, who has a level of their own."""
    user = np.repeat(np.arange(len(effect)), rng.integers(1, 6, len(effect)))
    level = rng.lognormal(-0.5, 1, len(effect)) * (1 + effect) / 3
    return {"user": user, "y": rng.exponential(level[user])}


def pilot(draw, **options):
    """A large one, so that its own sampling error hides little of the method's."""
    return draw, {"pilot": 200_000 if "unit" in options else 1_000_000, "metric": "y", **options}


def declared(baseline, **options):
    return rate(baseline), {"baseline": baseline, **options}


UNEVEN, RISE = {"split": [9, 1]}, {"lower_is_better": True}
CASES = {
    "Rate 10%, lift 30%": declared(0.1, effect="30%"),
    "Rate 0.5%, lift 100%": declared(0.005, effect="100%"),
    "Rate 1%, lift 150%, 90/10": declared(0.01, effect="150%", **UNEVEN),
    "Rate 5%, lift -60%, 90/10": declared(0.05, effect="-60%", **UNEVEN),
    "Normal, three arms": (normal, {"sd": 1, "effect": 0.3, "split": [1, 1, 1]}),
    "Normal, 1.2 sd": (normal, {"sd": 1, "effect": 1.2}),
    "Normal, 1 sd, 90/10": (normal, {"sd": 1, "effect": 1, **UNEVEN}),
    "Skewed, a covariate": pilot(adjusted, covariates=["x"], effect=0.2),
    "Lognormal(1), shifted": pilot(shifted, effect=0.5),
    "Lognormal(1), lift 30%, 90/10": pilot(revenue(1), effect="30%", **UNEVEN),
    "Lognormal(2), lift 50%": pilot(revenue(2), effect="50%"),
    "1% buy, lift 100%": pilot(revenue(0.8, 0.01), effect="100%"),
    "5% buy, lift -50%, 90/10": pilot(revenue(1, 0.05), effect="-50%", **UNEVEN),
    "Units, lift 30%, 7d window": pilot(
        visits, unit="user", effect="30%", per_day=400, window="7d"
    ),
    "Daily, rate 10%": declared(0.1, effect="25%", per_day=500, looks="day"),
    "Daily, 5% buy": pilot(revenue(1, 0.05), effect="60%", per_day=600, looks="day"),
    "Daily, units, 7d window": pilot(
        visits, unit="user", effect="30%", per_day=200, looks="day", window="7d"
    ),
    "Hourly, normal": (normal, {"sd": 1, "effect": 0.15, "per_day": 600, "looks": "hour"}),
    "Weekly, effect in 30 days": declared(0.1, days=30, per_day=200, looks="week"),
    "Margin 20%, rate 10%, daily": declared(0.1, margin="20%", per_day=600, looks="day"),
    "Margin 0.005, rate 0.1%": declared(0.001, margin=0.005, **RISE),
    "Margin 50%, rate 2%, lift 10%": declared(0.02, margin="50%", effect="10%", **RISE),
    "Margin 2%, normal": (normal, {"sd": 1, "baseline": 10, "margin": "2%"}),
    "Margin 25%, lognormal(1.5)": pilot(revenue(1.5), margin="25%", **RISE),
}


def case(name):
    """Its draw and the plan's options, with the pilot's rows in place of their number."""
    draw, options = CASES[name]
    if "pilot" in options:
        options = options | {"pilot": draw(np.random.default_rng(0), np.zeros(options["pilot"]))}
    return draw, options


def experiment(options, row):
    """The one that this line of the plan describes."""
    settings = {name: options.get(name) for name in ("covariates", "unit", "window", "looks")}
    if row["monitoring"] != "open-ended":
        end = f"{round(24 * row['days'])}h" if "looks" in options else row["rows"]
        settings[row["monitoring"]] = end
    if "per_day" in options:
        settings["time"] = "at"
    if "margin" not in options:
        return ar.Experiment("arm", "y", 0, **settings)
    direction = {"lower_is_better" if "lower_is_better" in options else "higher_is_better": "y"}
    return ar.Experiment(
        "arm", [], 0, guardrails="y", margin=options["margin"], **direction, **settings
    )


def data(draw, options, row, rng):
    """With a window, units keep coming while the last ones that count wait for theirs to close."""
    split, count = np.array(options.get("split", [1, 1])), row["rows"]
    if "window" in options:
        count += 7 * options["per_day"]
    arm = rng.choice(len(split), count, p=split / split.sum())
    columns = draw(rng, row["effect"] * (arm == 1))
    member = columns.get("user", np.arange(count))
    if "per_day" in options:
        seconds = (member + 0.5) * 86_400 // options["per_day"]
        columns["at"] = np.datetime64("2025-01-06") + seconds.astype("timedelta64[s]")
    return {"arm": arm[member], **columns}


def simulate(draw, options, row, runs, rng):
    """The shares of runs that decide rightly at some look, and at the last."""
    wanted = "equivalent" if "margin" in options else "better" if row["effect"] > 0 else "worse"
    right = []
    for _ in range(runs):
        path = experiment(options, row).update(data(draw, options, row, rng)).path()
        found = path["decision"][path["arm"] == "1"] == wanted
        right.append((found.any(), found[-1]))
    return np.mean(right, axis=0)
