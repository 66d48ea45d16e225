"""Dask frames, on Dask's threads and on a loopback cluster, against one process."""

import os
import pickle
from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from helpers import assert_same_table

import anyreg as ar

FORMULA = "y ~ g + x + rare"
CUTS = [0, 0, 3, 700, 701, 701, 5000, 9000, 9500, 15_000, 21_000, 26_000, 30_000]


@pytest.fixture(scope="module")
def data():
    """The reference level and a column's first non-zero value come only in late partitions."""
    rng, n = np.random.default_rng(0), CUTS[-1]
    g = np.r_[rng.choice(["b", "c"], 22_000), rng.choice(["a", "b", "c"], n - 22_000)]
    x, rare = rng.standard_normal(n), (np.arange(n) > 9200) * rng.random(n)
    x[[100, 12_000]], x[16_000] = np.nan, 1e4
    y = (g == "b") + rng.standard_t(5, n)
    return pd.DataFrame(
        {"g": g, "x": x, "rare": rare, "y": y, "w": rng.integers(4, size=n), "t": np.arange(n) // 7}
    )


def spread(data, wrap=lambda part: part):
    parts = [dask.delayed(wrap)(data[start:end]) for start, end in pairwise(CUTS)]
    return dd.from_delayed(parts, meta=data[:0], verify_meta=False)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w", "time": "t"},
        {"every": 900, "time": "t", "offset": "rare"},
        {"stop_at": 12_345, "noise": "gaussian"},
    ],
)
def test_partitions_equal_one_process(data, options):
    found, expected = (ar.fit(FORMULA, rows, **options).path() for rows in (spread(data), data))
    assert_same_table(found, expected)
    assert found.notes == expected.notes
    assert "time" not in options or np.array_equal(found["time"], expected["time"])


def test_partitions_keep_what_bounded_outcomes_need(data):
    rare = data.assign(y=1.0 * (data["y"] > 4))
    paths = (ar.fit(FORMULA, rows, noise=ar.Bounded(0, 1)).path() for rows in (spread(rare), rare))
    assert_same_table(*paths)


class Local:
    """Partitions with no Dask, which record what comes back from the workers."""

    def __init__(self, parts):
        self.parts, self.relays, self.returned = parts, 0, 0

    def __len__(self):
        return len(self.parts)

    def each(self, first, calls):
        results = [call(part) for call, part in zip(calls, self.parts[first:], strict=False)]
        self.returned += len(pickle.dumps(results))
        return results

    def held(self, first):
        return self, min(16, len(self) - first)

    def relay(self, first, steps, state):
        self.relays += len(steps)
        for step, part in zip(steps, self.parts[first:], strict=False):
            state = step(state, part)
        return state


def test_steady_partitions_run_in_parallel_and_return_no_rows(data):
    rows = pd.concat([data[22_000:]] * 100)
    parts = Local([rows[start : start + 20_000] for start in range(0, len(rows), 20_000)])
    assert_same_table(ar.fit(FORMULA, parts).summary(), ar.fit(FORMULA, rows).summary())
    assert parts.relays == 1
    assert parts.returned < 0.02 * 8 * rows.size


@pytest.mark.parametrize("options", [{"family": "logistic"}, {"cluster": "t"}, {"every": 1}])
def test_options_that_keep_rows_are_refused(data, options):
    with pytest.raises(ar.OptionError, match="travel to the client"):
        ar.fit(FORMULA, spread(data), **options)


@pytest.mark.parametrize(
    ("column", "value", "message"), [("y", np.inf, "row 501"), ("t", 0, "before")]
)
def test_an_error_names_its_partition_and_changes_nothing(data, column, value, message):
    spoilt, model = data.copy(), ar.Regression(FORMULA, time="t")
    spoilt.loc[26_500, column] = value
    with pytest.raises(ar.DataError, match=f"Partition 11: .*{message}"):
        model.update(spread(spoilt))
    assert model.n == 0


def test_a_cluster_that_loses_a_worker(data, tmp_path):
    def dying(name):
        def read(part):
            if 15_000 in part.index and not (tmp_path / name).exists():
                (tmp_path / name).touch()
                os._exit(1)
            return part

        return spread(data, read)

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster):
        model = ar.fit(FORMULA, dying("regression"))
        experiment = ar.Experiment("g", "y", covariates="x").update(dying("experiment"))
    assert len(list(tmp_path.iterdir())) == 2
    assert_same_table(model.path(), ar.fit(FORMULA, data).path())
    expected = ar.Experiment("g", "y", covariates="x").update(data).path()
    np.testing.assert_allclose(experiment.path()["upper"], expected["upper"], rtol=1e-8)


def joined(rows, users):
    return rows.merge(users, on="user")


def dealt_anew(rows, users):
    """Rows that come in another order each time that they are computed."""
    return rows.assign(z=rows.user % 7).map_partitions(lambda part: part.sample(frac=1))


def joined_and_split(rows, users):
    return joined(rows, users).repartition(npartitions=21)


@pytest.mark.parametrize("lazily", [joined, dealt_anew, joined_and_split])
def test_a_lazy_frame_gives_the_single_process_estimates(lazily):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"user": rng.integers(1000, size=4000), "x": rng.normal(size=4000)})
    rows["y"] = rows.x + 3 * (rows.index > 2000) + rng.normal(size=4000)
    users = pd.DataFrame({"user": range(1000), "z": np.arange(1000) % 7})
    lazy = lazily(dd.from_pandas(rows, npartitions=4), dd.from_pandas(users, npartitions=4))
    found, right = (ar.fit("y ~ x + z", data).summary() for data in (lazy, joined(rows, users)))
    assert_same_table(found, right, columns=("n", "estimate"))


def test_partitions_that_share_no_work_are_not_all_held(tmp_path, monkeypatch):
    pd.DataFrame({"x": np.arange(400.0), "y": np.sin(np.arange(400))}).to_csv(tmp_path / "rows.csv")
    frame = dd.read_csv(tmp_path / "rows.csv", blocksize=2000)
    monkeypatch.setattr(type(frame), "persist", None)
    assert ar.fit("y ~ x", frame.assign(x=frame.x * 2 + frame.y)).n == 400
