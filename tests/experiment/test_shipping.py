"""The verdict on an arm, secondary metrics, and plans that count units or follow a schedule."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_rate_at_most, ever_misses
from numpy.testing import assert_allclose
from scipy.stats import norm

import anyreg as ar
from anyreg.experiment.shipping import rule

START = np.datetime64("2026-03-01")


def trial(rng, days=10, daily=400, **effects):
    n = days * daily
    treated = rng.random(n) < 0.5
    effects = dict.fromkeys(("sales", "visits", "latency", "clicks"), 0.0) | effects
    metrics = {name: rng.normal(10 + size * treated) for name, size in effects.items()}
    return pd.DataFrame(
        {"arm": np.where(treated, "b", "a"), "day": START + np.arange(n) // daily, **metrics}
    )


def experiment(**options):
    standard = {"guardrails": "latency", "lower_is_better": "latency", "margin": {"latency": 0.2}}
    standard |= {"metrics": ["sales", "visits"], "time": "day", "looks": "day"}
    return ar.Experiment("arm", **standard | options)


@pytest.mark.parametrize(
    ("effects", "options", "verdict", "reason"),
    [
        ({"sales": 0.3}, {}, "ship", "better on sales. Harm beyond the margin is ruled out"),
        ({"sales": 0.3}, {"margin": None}, "ship", "with no margin none is ruled out"),
        (
            {"sales": 0.3},
            {"margin": {"latency": 0.01}},
            "continue",
            "not yet ruled out for latency",
        ),
        ({"sales": 0.3, "visits": -0.3}, {}, "stop", "worse on visits"),
        ({"sales": 0.3, "latency": 0.4}, {}, "stop", "worse on latency"),
        ({"sales": 0.3, "clicks": -1}, {"secondary": "clicks"}, "ship", "better on sales"),
        ({"clicks": 1}, {"secondary": "clicks"}, "continue", "No gain is shown yet"),
        ({}, {"margin": 0.3}, "stop", "within the margin"),
        ({}, {"stop_at": "10d"}, "stop", "planned end"),
        ({}, {"metrics": []}, "ship", "ruled out for latency"),
        ({"sales": 0.3}, {"split": [2, 1]}, "withheld", "Sample ratio mismatch"),
        ({"sales": 0.3, "latency": 0.4}, {"lower_is_better": []}, "withheld", "alert on latency"),
    ],
)
def test_verdicts(effects, options, verdict, reason):
    (row,) = experiment(**options).update(trial(np.random.default_rng(0), **effects)).verdict()
    assert (row["arm"], row["verdict"]) == ("b", verdict)
    assert reason in row["reason"]
    assert (row["days_left"] is not None) == (verdict == "continue")


def test_secondary_metrics_take_no_alpha():
    data = trial(np.random.default_rng(1), sales=0.1, clicks=0.3)
    plain, more = (experiment(secondary=names).update(data).path() for names in ([], ["clicks"]))
    own = more["metric"] != "clicks"
    assert list(more["decision"][own]) == list(plain["decision"])
    assert more.threshold == plain.threshold
    assert more["decision"][-1] == "better"
    with pytest.raises(ar.OptionError, match="secondary"):
        experiment(secondary="sales")


def first_verdict(data):
    test = experiment().update(data)
    daily = rule(test.path()["decision"].reshape(-1, 3).T, list(test.protocol.goals.values()))
    return next((verdict for verdict in daily if verdict != "continue"), "continue")


@pytest.mark.simulation
@pytest.mark.parametrize(
    ("effects", "wrong", "right"),
    [
        ({}, {"ship", "stop"}, "continue"),
        ({"sales": 0.15}, {"stop"}, "ship"),
        ({"sales": 0.3, "latency": 0.2}, {"ship"}, "stop"),
    ],
    ids=["nothing", "a win", "harm at the margin"],
)
def test_wrong_verdicts_and_power(effects, wrong, right):
    rng = np.random.default_rng(2)
    found = [first_verdict(trial(rng, 20, **effects)) for _ in range(300)]
    assert_rate_at_most([verdict in wrong for verdict in found], 0.05)
    assert np.mean([verdict == right for verdict in found]) > 0.85


@pytest.mark.simulation
def test_the_days_left_mostly_fall_in_their_range():
    rng, inside, options = (
        np.random.default_rng(3),
        [],
        {"metrics": "sales", "guardrails": [], "lower_is_better": [], "margin": None},
    )
    while len(inside) < 80:
        data = trial(rng, 300, 100, sales=rng.normal(0, 0.15))
        row = experiment(**options).update(data[:700]).verdict()[0]
        later = experiment(**options).update(data).path()["decision"][7:] != "continue"
        if row["verdict"] == "continue":
            days = later.argmax() + 1 if later.any() else np.inf
            inside.append(row["days_left_lower"] <= days <= row["days_left_upper"])
    assert np.mean(inside) > 0.7


def returning(rng, users=600, days=20, entry=20):
    day, user = np.nonzero(np.arange(days)[:, None] >= rng.integers(entry, size=users))
    y = rng.standard_normal(users)[user] + 3 * rng.standard_normal(len(user))
    return pd.DataFrame(
        {"arm": rng.choice(["a", "b"], users)[user], "user": user, "day": day, "y": y}
    )


def test_stop_at_counts_units(tmp_path):
    data = returning(np.random.default_rng(4))
    last = np.flatnonzero(~data["user"].duplicated())[400]
    ar.Experiment("arm", "mean(y)", unit="user", stop_at=400).update(data[:900]).save(
        tmp_path / "state"
    )
    test = ar.load(tmp_path / "state").update(data[900:]).update(data)
    table, users = test.summary(), data[:last].groupby(["arm", "user"])["y"].mean().groupby("arm")
    assert (table[0]["n"], test.n) == (400, last)
    assert "planned last unit, 400," in table.notes[0]
    assert table[0]["estimate"] == pytest.approx(users.mean().diff().iloc[-1])
    half = norm.isf(0.05 / 4) * np.sqrt(np.sum(users.var() / users.size()))
    assert_allclose(table["upper"] - table["estimate"], half, rtol=0.05)  # for the guard


@pytest.mark.simulation
@pytest.mark.parametrize(
    "options",
    [
        {"stop_at": 610},
        {"stop_at": 600},
        {"horizon": 600},
        {"stop_at": 600, "time": "day", "looks": "day"},
    ],
    ids=str,
)
def test_units_that_stop_coming_before_their_planned_number(options):
    rng, test = (
        np.random.default_rng(5),
        lambda: ar.Experiment("arm", "mean(y)", unit="user", **options),
    )
    assert_rate_at_most(
        [
            ever_misses(test().update(returning(rng, days=40, entry=3)).path(), 0)
            for _ in range(200)
        ],
        0.05,
    )


def ramped(rng, lost=0.0):
    """The split changes at noon on the fifth day."""
    at = START + np.sort(rng.integers(10 * 86_400, size=20_000)).astype("timedelta64[s]")
    treated = rng.random(20_000) < np.where(at < np.datetime64("2026-03-05T12"), 0.05, 0.5)
    data = pd.DataFrame({"arm": np.where(treated, "b", "a"), "at": at, "y": rng.random(20_000)})
    return data[~treated | (rng.random(20_000) >= lost)].reset_index(names="user")


@pytest.mark.parametrize("unit", [None, "user"])
def test_a_schedule_of_splits(unit, tmp_path):
    schedule = {"2026-03-05": [1, 1], pd.Timestamp("2026-03-01"): {"a": 95, "b": 5}}
    rng, test = (
        np.random.default_rng(6),
        lambda split: ar.Experiment("arm", "y", time="at", unit=unit, split=split),
    )
    test(schedule).update(data := ramped(rng)).save(tmp_path / "state")
    table, unchecked = ar.load(tmp_path / "state").summary(), test(None).update(data)
    assert not table.alerts
    assert table.to_dicts() == unchecked.summary().to_dicts()
    assert "went unchecked" in " ".join(unchecked.summary().notes)
    assert "fit the schedule" in unchecked.declare(split=schedule).checks()[0]["finding"]
    assert "from 2026-03-05" in test(schedule).update(ramped(rng, 0.15)).summary().alerts[0]
    with pytest.raises(ar.OptionError, match="by date"):
        test({"March": [1, 1]})


def test_a_rates_lift_is_never_below_minus_one():
    treated, first = np.arange(600) % 2 == 1, np.arange(600) < 100
    data = {"arm": np.where(treated, "b", "a"), "y": np.where(treated, np.arange(600) < 2, first)}
    assert ar.Experiment("arm", "y", pooled=True).update(data).summary()[0]["lift_lower"] == -1
