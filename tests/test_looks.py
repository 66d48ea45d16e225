"""Looks at the end of each period, in experiments and regressions alike."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

import anyreg as ar
from anyreg.cli import main
from anyreg.reading import periods

START = np.datetime64("2026-03-01", "s")
MODELS = {
    "experiment": lambda **options: ar.Experiment("arm", "y", "a", **options),
    "units": lambda **options: ar.Experiment("arm", "y", "a", unit="id", **options),
    "linear": lambda **options: ar.Regression("y ~ arm", **options),
    "fixed": lambda **options: ar.Regression("y ~ arm", design="fixed", **options),
    "clusters": lambda **options: ar.Regression("y ~ arm", cluster="id", **options),
    "logistic": lambda **options: ar.Regression("y ~ arm", family="logistic", **options),
    "bounded": lambda **options: ar.Regression("y ~ arm", noise=ar.Bounded(0, 1), **options),
    "exact": lambda **options: ar.Regression(
        "y ~ arm", family="logistic", noise="model", **options
    ),
}
each_model = pytest.mark.parametrize("name", MODELS)


def rows(days=6, per_day=300):
    rng, n = np.random.default_rng(0), days * per_day
    seconds = np.arange(n) // per_day * 86_400 + np.arange(n) % per_day
    return pd.DataFrame(
        {
            "at": START + seconds,
            "id": np.arange(n),
            "arm": rng.choice(["a", "b"], n),
            "y": 1.0 * (rng.random(n) < 0.4),
        }
    )


def daily(name, **options):
    return MODELS[name](**{"time": "at", "looks": "day"} | options)


def ends(model):
    last = model.summary()[-1]
    return pytest.approx((last["n"], last["lower"], last["upper"], last["p_value"]), rel=1e-6)


def z(model):
    last = model.summary()[-1]
    std_error = last.get("std_error") or np.sqrt(4 * 0.4 * 0.6 / last["n"])
    return (last["upper"] - last["lower"]) / 2 / std_error


def set_today(monkeypatch, day):
    monkeypatch.setattr(periods, "now", lambda: datetime(2026, 3, day, 12, tzinfo=UTC))


@pytest.mark.parametrize("name", ["experiment", "units", "linear", "fixed", "logistic"])
def test_the_width_is_near_the_boundary_for_equal_days(name):
    data = rows(14, 3000)
    assert 2.68 < z(daily(name).update(data)) < 2.87
    assert 2.1 < z(daily(name, stop_at="14d").update(data)) < 2.3


def test_clusters_pay_as_if_looks_were_independent():
    assert z(daily("clusters").update(rows(14))) == pytest.approx(3.2, abs=0.05)


def test_exact_modes_keep_their_own_boundary():
    found = daily("bounded").update(rows())
    assert ends(found).expected == ends(MODELS["bounded"]().update(rows()))
    assert "exact at every n" in found.summary().guarantee


@each_model
def test_an_unfinished_day_waits(name, monkeypatch):
    data = rows()
    data.loc[1600, "arm"] = "c" if name != "units" else "a"
    five_days = daily(name).update(data[:1500]).summary()[-1]
    set_today(monkeypatch, 6)
    table = daily(name).update(data[:1700]).summary()
    found = next(row for row in table if row.get("term", row.get("arm")) in ("b", "arm[T.b]"))
    for column in ("n", "lower", "upper"):
        assert found[column] == pytest.approx(five_days[column], rel=1e-6)
    assert "Rows that wait for the end of their day: 200." in table.notes


@each_model
def test_nothing_is_known_before_the_first_day_ends(name, monkeypatch):
    set_today(monkeypatch, 1)
    model = daily(name).update(rows(1))
    assert model.summary()[-1]["upper"] == np.inf
    assert model.report()


@each_model
def test_batches_and_saving_change_nothing(name, tmp_path):
    data, model = rows(), daily(name, stop_at="2026-03-09")
    for part in np.split(np.arange(len(data)), [100, 300, 750, 1500]):
        model.update(data.iloc[part]).save(tmp_path / "state")
        model = ar.load(tmp_path / "state")
    whole = daily(name, stop_at="2026-03-09").update(data)
    assert ends(model).expected == ends(whole)
    assert len(set(model.path()["time"])) == 6
    assert list(model.path()["time"]) == list(whole.path()["time"])


@each_model
def test_rows_after_the_planned_end_are_ignored(name):
    model = daily(name, stop_at="4d").update(rows())
    assert ends(model).expected == ends(daily(name, stop_at="2026-03-04").update(rows()[:1200]))
    assert any("final. Later rows ignored: 600" in note for note in model.summary().notes)


@pytest.mark.parametrize("name", ["experiment", "linear"])
def test_days_without_rows_are_no_looks(name):
    data = rows()
    gaps = data.assign(at=data["at"] + pd.to_timedelta(9 * (data.index >= 900), "D"))
    assert ends(daily(name).update(gaps)).expected == ends(daily(name).update(data))


@pytest.mark.parametrize("name", ["experiment", "linear"])
def test_weeks_and_hours(name):
    data = rows(21, 50)
    assert len(set(daily(name, looks="week").update(data).path()["time"])) == 3
    hours = data.assign(at=START + (data.index // 50) * np.timedelta64(1, "h"))
    assert ends(daily(name, looks="hour").update(hours)).expected == ends(daily(name).update(data))


@pytest.mark.parametrize("name", ["experiment", "linear"])
def test_whole_days_bring_one_hint(name):
    data = rows().assign(day=lambda data: data["at"].dt.floor("D"))
    for time, hints in (("day", 1), ("at", 0)):
        notes = MODELS[name](time=time).update(data).summary().notes
        assert sum("looks='day'" in note for note in notes) == hints


def test_the_other_questions_of_a_regression():
    model = daily("linear").update(rows())
    term, mean = model.summary()[1], model.predict({"arm": ["a", None]})
    assert model.contrast({"arm[T.b]": 2})[0]["upper"] == pytest.approx(2 * term["upper"])
    assert mean["upper"][0] == pytest.approx(model.summary()[0]["upper"])
    assert model.predict({"arm": ["a"]}, simultaneous=True)["upper"][0] > mean["upper"][0]
    assert model.test(["Intercept", "arm"])[0]["p_value"] < 1e-9
    assert term["log_e_value"] is None


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"looks": "day"}, "needs time"),
        ({"time": "at", "looks": "month"}, "looks"),
        ({"time": "at", "stop_at": "28d"}, "needs looks"),
        ({"time": "at", "looks": "day", "stop_at": "36h"}, "whole number of days"),
        ({"time": "at", "looks": "day", "stop_at": "2026-02-30"}, "a date such as"),
        ({"time": "at", "looks": "day", "stop_at": 14}, "would count rows"),
        ({"time": "at", "looks": "day", "stop_at": "20260310"}, "would count rows"),
        ({"time": "at", "looks": "day", "every": 5}, "leave out"),
    ],
)
@pytest.mark.parametrize("name", ["experiment", "linear"])
def test_plans_that_make_no_sense_are_refused(name, options, cause):
    with pytest.raises(ar.OptionError, match=cause):
        MODELS[name](**options)


def test_the_command_line_continues_a_planned_test(tmp_path):
    data, state = rows(), tmp_path / "state"
    for day in range(6):
        data[300 * day : 300 * (day + 1)].to_csv(file := tmp_path / f"{day}.csv", index=False)
        flags = ["--time", "at", "--looks", "day", "--stop-at", "4w", "--state", str(state)]
        assert main(["fit", str(file), "y ~ arm", *flags]) == 0
    assert ends(ar.load(state)).expected == ends(daily("linear", stop_at="28d").update(data))


@pytest.mark.parametrize("design", ["adaptive", "fixed"])
def test_overwhelming_evidence_has_a_p_value(design):
    data = rows(7, 1200).assign(y=lambda data: data["y"] + 1e4)
    table = daily("linear", design=design).update(data).summary()
    assert table[0]["p_value"] < 1e-100 < 0.01 < table[1]["p_value"]


def test_outcomes_still_to_come_today_withhold_nothing(monkeypatch, tmp_path):
    set_today(monkeypatch, 6)
    data = rows()
    today = data.index >= 1500
    for later in (
        data.assign(y=data["y"].mask(today & (data["arm"] == "b"))),
        data.assign(arm=data["arm"].mask(today, "a")),
    ):
        daily("experiment", split=[1, 1]).update(later).save(tmp_path / "state")
        model = ar.load(tmp_path / "state")
        assert not model.summary().alerts
        assert model.update(data[-1:].assign(at=START + 6 * 86_400)).summary().alerts


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (20260301 + np.arange(1800) // 300, "Write the times as dates"),
        (1.77e9 + 60 * np.arange(1800), "Write the times as dates"),
        (np.append(np.datetime64("1970-01-01", "s"), rows()["at"][1:]), "stray time"),
    ],
)
def test_times_that_would_end_a_test_at_once_are_refused(times, cause):
    with pytest.raises(ar.DataError, match=cause):
        daily("experiment", stop_at="28d").update(rows().assign(at=times))
