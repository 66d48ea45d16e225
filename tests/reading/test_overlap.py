"""Pairs and sequences of exports: each row counts once, or the run is refused."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from reading.test_resuming import Daily, write

import anyreg


def table(seed, n=3000):
    rng = np.random.default_rng(seed)
    seconds = rng.integers(1, 60, n).cumsum()
    return pd.DataFrame(
        {
            "id": np.arange(n),
            "token": [f"{it:016x}" for it in rng.integers(2**62, size=n)],
            "user": rng.integers(n // 3, size=n),
            "at": np.datetime64("2026-03-01", "s") + seconds,
            "arm": rng.choice(["a", "b"], n),
            "y": rng.normal(size=n).round(3),
            "x": rng.normal(size=n).round(3),
        }
    )


def only(names, rows):
    return rows[["arm", "y", *names.split()]]


def rare(rows):
    return rows.assign(y=(rows.y > 1.5).astype(int))


def mix(rows, seed=0):
    return rows.sample(frac=1, random_state=seed)


def pairs(seed):
    """Two exports that share rows, and two that do not."""
    rows, other = table(seed), table(seed + 1)
    first, later, edited = rows[:2000], rows[2000:], mix(rows.assign(y=other.y))
    same_users = rows.assign(y=other.y)
    repeats = {
        "shuffled": (only("", first), only("", mix(rows))),
        "export date": (first.assign(exported="1 March"), mix(rows).assign(exported="2 March")),
        "unnamed export date": (
            only("id", rare(first)).assign(date="2026-04-01"),
            only("id", rare(mix(rows))).assign(date="2026-04-02"),
        ),
        "unnamed export date, no id": (
            only("x", first).assign(d="2026-04-01"),
            only("x", mix(rows)).assign(d="2026-04-02"),
        ),
        "renumbered": (
            only("x", first).assign(k=range(2000)),
            only("x", mix(rows)).assign(k=range(3000)),
        ),
        "numbered on": (
            only("x", first).assign(k=range(2000)),
            only("x", mix(rows)).assign(k=range(2000, 5000)),
        ),
        "edited, by counter": (only("id", first), only("id", edited)),
        "edited, by token": (only("token", first), only("token", edited.assign(arm=other.arm))),
        "edited, by user and time": (only("user at", first), only("user at", edited)),
        "boundary id": (only("id", rare(first)), only("id", rare(rows[1999:]))),
        "boundary time": (only("at", first), only("at", rows[1999:])),
        "boundary time, yes or no": (only("at", rare(first)), only("at", rare(rows[1999:]))),
        "a day in a month": (only("x", rows), only("x", rows[1000:1100])),
        "other columns": (first.drop(columns="id"), mix(rows).rename(columns={"token": "TOKEN"})),
        "yes or no, in sequence": (only("", rare(first)), only("", rare(rows[1000:]))),
        "yes or no, shuffled": (only("", rare(rows)), only("", rare(mix(rows)))),
    }
    fresh = {
        **{f"with {it}": (only(it, first), only(it, later)) for it in ("", "id", "at", "user")},
        **{
            f"yes or no, with {it}": (only(it, rare(first)), only(it, rare(later)))
            for it in ("", "id", "token", "at", "user", "user at")
        },
        "ids restart": (only("id", rare(rows)), only("id", rare(other))),
        "interleaved": (only("at", rare(rows[::2])), only("at", rare(rows[1::2]))),
        "sorted": (only("", rows.sort_values("y")), only("", other.sort_values("y"))),
        "the same users later": (
            only("id x", rare(rows)).assign(date="2026-04-01"),
            only("id x", rare(same_users)).assign(date="2026-04-02"),
        ),
        "the same users later, unnamed": (
            only("x", rare(rows)).assign(day=1),
            only("x", rare(same_users)).assign(day=2),
        ),
        "the same users, no sales": (
            only("token", rows).assign(y=0, date="2026-04-01"),
            only("token", rows).assign(y=0, date="2026-04-02"),
        ),
    }
    return repeats, fresh


REPEATS, FRESH = pairs(0)


@pytest.mark.parametrize("name", REPEATS)
def test_rows_that_recur_are_refused(tmp_path, name):
    first, second = REPEATS[name]
    write(first, tmp_path / "1.csv"), write(second, tmp_path / "2.parquet")
    with pytest.raises(anyreg.DataError, match=r"2.parquet.*1.csv.*new_rows=True"):
        anyreg.fit("y ~ arm", tmp_path)
    assert anyreg.fit("y ~ arm", anyreg.File(tmp_path, new_rows=True)).n == len(first) + len(second)


@pytest.mark.parametrize("name", FRESH)
def test_new_rows_add_up(tmp_path, name):
    first, second = FRESH[name]
    write(first, tmp_path / "1.csv"), write(second, tmp_path / "2.parquet")
    assert anyreg.fit("y ~ arm", tmp_path).n == len(first) + len(second)


def test_cells_are_compared_as_they_are_meant(tmp_path):
    rows = only("at x", table(0, 300))
    rows.to_csv(tmp_path / "1.csv", index=False, sep=";", decimal=",", date_format="%d %b %Y %X")
    write(rows.astype({"x": "float32"}), tmp_path / "2.parquet")
    assert anyreg.fit("y ~ arm", tmp_path).n == 300


def export(rows, rng, folder):
    """In some order and format, perhaps with the columns moved or one that dates the export."""
    rows = mix(rows, rng) if rng.random() < 0.5 else rows
    rows = rows[rng.permutation(rows.columns)]
    if rng.random() < 0.3:
        rows = rows.assign(exported_at=rng.integers(10**9))
    format = rng.choice(["csv", "csv.gz", "parquet"])
    return write(rows, folder / f"{rng.integers(3)}.{format}")


@pytest.mark.parametrize("seed", range(25))
def test_any_sequence_of_exports_counts_each_row_once(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows = only(rng.choice(["id", "token", "at", "user at", "id at x"]), table(seed, 1200))
    rows = rare(rows) if rng.random() < 0.5 else rows
    daily, counted = Daily(), set()
    for _ in range(6):
        start = 0 if rng.random() < 0.3 else 100 * rng.integers(12)
        part = rows[start : start + 100 * rng.integers(1, 6)]
        before, refused = daily.model.sources[:], True
        with suppress(anyreg.DataError):
            daily.add(export(part, rng, tmp_path))
            counted, refused = counted | set(part.index), False
        assert daily.model.n == len(counted)
        if refused:
            assert counted & set(part.index)
            assert list(map(id, daily.model.sources)) == list(map(id, before))


def conversions(seed, days):
    """Rows that nothing tells apart within a day."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "day": np.datetime64("2026-03-01") + np.repeat(np.arange(days), 1000),
            "arm": rng.choice(["a", "b"], 1000 * days),
            "y": (rng.random(1000 * days) < 0.1).astype(int),
        }
    )


def folder_of(path, exports):
    for name, rows in exports.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        rows.to_csv(path / name, index=False)
    return path


@pytest.mark.parametrize("seed", range(5))
def test_days_that_recur_whole_are_refused_and_other_rows_of_those_days_are_added(tmp_path, seed):
    rows = conversions(seed, 4)
    for at, (first, second) in enumerate([(rows[:3000], rows), (rows[:2000], rows[1000:3000])]):
        both = folder_of(tmp_path / str(at), {"1.csv": mix(first), "2.csv": mix(second, 1)})
        with pytest.raises(anyreg.DataError, match="for the same 'day'"):
            anyreg.fit("y ~ arm", both)
        with pytest.raises(anyreg.DataError, match="for the same 'day'"):
            anyreg.Experiment("arm", "y").update(both)
    parts = {f"{part}.csv": mix(conversions(10 * seed + part, 4)) for part in range(6)}
    assert anyreg.fit("y ~ arm", folder_of(tmp_path / "parts", parts)).n == 24_000


@pytest.mark.parametrize("seed", range(3))
def test_an_experiment_refuses_the_folders_that_a_regression_refuses(tmp_path, seed):
    rows = only("token at x", table(seed))
    both = folder_of(tmp_path, {"1.csv": mix(rows[:2000], seed), "2.csv": mix(rows[1000:], seed)})
    with pytest.raises(anyreg.DataError, match=r"1\.csv \(2,000 rows\)"):
        anyreg.Experiment("arm", "y").update(both)


def test_snapshots_in_partitions_are_refused(tmp_path):
    rows = only("token at", table(0))
    snapshots = {"dt=2026-03-02/0.csv": rows[:1500], "dt=2026-03-03/0.csv": rows}
    with pytest.raises(anyreg.DataError, match="would count twice"):
        anyreg.fit("y ~ arm", folder_of(tmp_path / "snapshots", snapshots))
    days = snapshots | {"dt=2026-03-03/0.csv": rows[1500:]}
    assert anyreg.fit("y ~ arm", folder_of(tmp_path / "days", days)).n == 3000
