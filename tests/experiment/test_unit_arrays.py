"""Copies that share their units' arrays, and units that are worked on in parts."""

import pickle

import numpy as np
import pandas as pd
import pytest

import anyreg as ar
from anyreg.experiment import units
from anyreg.experiment.unit_arrays import UnitArrays
from anyreg.reading import sorting

METRICS = ["spend", "mean(rating)", "max(spend)", "cap(spend, 90%)", "sum(spend) / count()"]


@pytest.mark.parametrize("seed", range(5))
def test_every_copy_keeps_its_own_entries(seed):
    rng, start = np.random.default_rng(seed), np.zeros((2, 5000))
    versions = [(UnitArrays(x=start.copy()), start)]
    for _ in range(150):
        arrays, expected = versions[-1 if rng.random() < 0.7 else rng.integers(len(versions))]
        if rng.random() < 0.8:
            versions.append((arrays := arrays.copy(), expected))
        size = arrays.size + rng.choice([0, 0, 3, 700])
        changing = np.append(rng.integers(size, size=rng.choice([1, 20, 2000])), size - 1)
        arrays.prepare(size, changing)
        expected = np.pad(expected, ((0, 0), (0, size - expected.shape[1])))
        for array in (arrays["x"], expected):
            array[:, changing] += 1
        versions = [pair for pair in versions if pair[0] is not arrays] + [(arrays, expected)]
    for arrays, expected in versions:
        np.testing.assert_array_equal(arrays.used()["x"], expected)
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(arrays))["x"], expected)


def log(size=12_000):
    rng = np.random.default_rng(0)
    user = rng.integers(size // 2, size=size)
    return pd.DataFrame(
        {
            "user": user,
            "arm": user % 2,
            "time": np.sort(rng.uniform(0, 6, size)),
            "before": np.sin(user),
            "spend": rng.exponential(size=size),
            "rating": np.where(rng.random(size) < 0.5, np.nan, rng.integers(5, size=size)),
        }
    )


def experiment(**options):
    return ar.Experiment(
        "arm", METRICS, 0, covariates="before", unit="user", time="time", **options
    )


def assert_same(one, other):
    pd.testing.assert_frame_equal(one.path().to_pandas(), other.path().to_pandas(), rtol=1e-8)
    assert list(one.checks()) == list(other.checks())


@pytest.mark.parametrize("options", [{}, {"looks": "day"}, {"window": "2d"}])
def test_neither_parts_nor_sorting_on_disk_change_the_results(options, monkeypatch):
    rows = log()
    whole = experiment(**options).update(rows)
    monkeypatch.setattr(units, "PART", 700)
    monkeypatch.setattr(sorting, "RUN_CELLS", 1000)
    parts = experiment(**options).update(rows.sample(frac=1, random_state=0))
    found = parts.path().to_pandas()
    monkeypatch.undo()
    pd.testing.assert_frame_equal(found, whole.path().to_pandas(), rtol=1e-8)


@pytest.mark.parametrize("size", [2, 3000])
def test_an_update_that_fails_after_writing_leaves_the_units_alone(size):
    rows = log()
    tried, plain = (experiment(looks="day").update(rows[:8500]) for _ in range(2))

    def fail(_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("anyreg.experiment.rows.ExperimentReader.finish", fail)
        with pytest.raises(KeyboardInterrupt):
            tried.update(rows[8500 : 8500 + size].assign(user=lambda f: f.user + 2 * f.arm * 9999))
    assert_same(tried, plain)
    assert_same(tried.update(rows[8500:]), plain.update(rows[8500:]))


def test_events_follow_the_exposures_of_their_time_across_chunks(monkeypatch):
    users = np.arange(1000)
    exposures = {"user": users, "arm": users % 2, "time": 0 * users}
    events = {"user": users[::-1], "time": 0 * users, "spend": 1.0 * users}
    monkeypatch.setattr("anyreg.reading.sources.chunk_rows", lambda _: 300)
    test = ar.Experiment("arm", "spend", 0, unit="user", time="time")
    assert "exposure: 1,000 of 1,000" in str(test.update(exposures, events=events).summary())
