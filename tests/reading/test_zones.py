"""Times show in the zone that they came in. The oracle is pandas' own clock."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import anyreg as ar


def log(zone="America/New_York", freq="h"):
    """Hourly, it passes the hour that comes twice when summer time ends."""
    rng, at = np.random.default_rng(0), pd.date_range("2024-10-28", periods=400, freq=freq, tz=zone)
    arm = rng.integers(2, size=400)
    return pd.DataFrame({"at": at, "arm": arm, "reward": arm + rng.random(400), "propensity": 0.5})


def assert_local(table, data):
    rows = json.loads(table.to_json())["rows"]
    assert [row["time"] for row in rows] == [data["at"][row["n"] - 1].isoformat() for row in rows]
    for text in (table.to_csv(), repr(table), table._repr_html_()):
        assert str(data["at"].iloc[-1]) in text


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/London", "+05:30"])
@pytest.mark.parametrize("form", ["pandas", "parquet", "csv", "text", "dicts", "dask"])
def test_every_source(zone, form, tmp_path):
    data = log(zone)
    data["at"] -= pd.Timedelta(days=3)
    given, path = data.sample(frac=1, random_state=0), tmp_path / "log"
    if form in ("csv", "parquet"):
        getattr(given, f"to_{form}")(path, index=False)
        given = path
    elif form == "text":
        given["at"] = given["at"].dt.strftime("%Y-%m-%dT%H:%M:%S%z")
    elif form == "dicts":
        given = given.to_dict("records")
    elif form == "dask":
        given = pytest.importorskip("dask.dataframe").from_pandas(data.astype({"at": str}), 8)
    assert_local(ar.fit("reward ~ arm", given, time="at").path(), data)


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    "start",
    [
        lambda: ar.Regression("reward ~ arm", time="at"),
        lambda: ar.Experiment("arm", ["reward"], time="at"),
        lambda: ar.PolicyValue({1: 1.0}, time="at"),
    ],
)
def test_every_model_after_loading(start, as_text, tmp_path):
    data = log()
    given = data.astype({"at": str}) if as_text else pl.from_pandas(data)
    start().update(given[:100]).save(tmp_path / "s")
    model = ar.load(tmp_path / "s").update(given[100:])
    assert_local(model.path(), data)
    assert len(model.path().to_polars()) == len(model.path().to_pandas())
    with pytest.raises(ar.DataError, match=f"{data['at'][0]} is before {data['at'][399]}"):
        model.update(given)


def test_local_midnight_is_that_date():
    data = log("Asia/Tokyo", "D")
    test = ar.Experiment("arm", ["reward"], time="at").update(data)
    row = test.summary()[0]
    day = data["at"][row["decided_at"] - 1]
    assert row["decided_on"] == day
    for text in (repr(test.summary()), test.report()):
        assert str(day.date()) in text
    assert "00:00:00" not in repr(test.summary())


def test_plots_tick_at_local_times():
    figure = ar.fit("reward ~ 1", log("Asia/Tokyo"), time="at").path().plot()
    (axes,) = figure.axes
    assert axes.get_xlabel() == "time (Asia/Tokyo)"
    np.testing.assert_allclose(axes.get_xticks() % 1, 15 / 24)


def test_offsets_from_many_places_show_in_utc():
    data = log("UTC")
    places = ["Asia/Tokyo", "Europe/Paris"] * 200
    texts = [str(time.tz_convert(place)) for time, place in zip(data["at"], places, strict=True)]
    assert_local(ar.fit("reward ~ 1", data.assign(at=texts), time="at").path(), data)
