"""Partitions that are summed in parallel give what one process gives."""

from itertools import pairwise

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import anyreg as ar
from anyreg.experiment import spreading


def log(n=6000):
    rng, t = np.random.default_rng(0), np.arange(n)
    share = np.where(t < 2500, 0.1, 0.5)
    treated, y = rng.random(n) < share, rng.exponential(size=n) + t / 2000
    at = pd.Timestamp("2026-03-01") + pd.to_timedelta(t * 200, "s")
    columns = {
        "y": y,
        "gaps": np.where((t > 900) & (rng.random(n) < 0.05), np.nan, y**2),
        "t": t // 3,
    }
    columns |= {"at": at, "day": at.floor("D"), "p": np.where(treated, share, 1 - share)}
    columns |= {"g": np.where(t > 4000, rng.choice(["u", "v", "w"], n), rng.choice(["u", "v"], n))}
    return pd.DataFrame({"arm": np.where(treated, "b", "a"), **columns})


def partitioned(data, cuts):
    edges = [0, *cuts, len(data)]
    parts = [data[start:end] for start, end in pairwise(edges)]
    return dd.from_map(lambda part: part, parts, meta=data[:0])


OPTIONS = [
    {},
    {"time": "t"},
    {"time": "at", "covariates": "g"},
    {"time": "day"},
    {"time": "at", "looks": "day", "stop_at": "12d"},
    {"time": "t", "every": 700, "propensity": "p"},
    {"every": 500, "stop_at": 5000},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_partitions_give_the_whole(options, monkeypatch, tmp_path):
    data, absorbed, absorb = log(), [], spreading._absorb
    monkeypatch.setattr(spreading, "_absorb", lambda *both: absorbed.append(absorb(*both)))
    cuts = np.sort([*np.random.default_rng(1).integers(5500, size=16), 432, 864, 864, 865, 1000])
    test, whole = (ar.Experiment("arm", ["y", "cap(gaps, 9)"], **options) for _ in range(2))
    test.update(partitioned(data[:5500], cuts)).save(tmp_path / "state")
    found, expected = (
        ar.load(tmp_path / "state").update(data[5500:]).path(),
        whole.update(data).path(),
    )
    for name in ("n", "estimate", "lower", "upper"):
        assert_allclose(found[name], expected[name], rtol=1e-8)
    assert (found.notes, found.alerts) == (expected.notes, expected.alerts)
    assert len(absorbed) > 12


def test_segments_and_quantiles():
    data = log()
    test, whole = (ar.Experiment("arm", ["y", "median(y)"], time="at", by="g") for _ in range(2))
    test.update(partitioned(data, range(500, 6000, 500)))
    whole.update(data)
    for found, expected in [(test.path(), whole.path()), (test.segments(), whole.segments())]:
        assert_allclose(found["upper"], expected["upper"], rtol=1e-8)


def test_users_who_recur_only_in_other_partitions_are_found():
    rng, user = np.random.default_rng(2), np.tile(np.arange(500), 6)
    data = pd.DataFrame(
        {"arm": rng.choice(["a", "b"], 500)[user], "user": user, "y": rng.random(3000)}
    )
    parts = partitioned(data, range(500, 3000, 500))
    assert "user" in ar.Experiment("arm", "y").update(parts).summary().alerts[0]
    found, expected = (ar.Experiment("arm", "y", unit="user").update(one) for one in (parts, data))
    assert_allclose(found.path()["upper"], expected.path()["upper"])


def test_an_error_in_a_partition_leaves_the_experiment_as_it_was():
    data = log().assign(y=lambda it: np.where(it.index == 4100, 2.0, 0.5))
    test = ar.Experiment("arm", "y", noise=ar.Bounded(0, 1)).update(data[:1000])
    with pytest.raises(ar.DataError, match=r"Partition 3: .* row 101"):
        test.update(partitioned(data[1000:], [1000, 2000, 3000, 4000]))
    assert test.n == 1000
