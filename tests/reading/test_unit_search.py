import pickle
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest
from reading.unit_tables import HIDDEN, START, clean_table, hidden_unit_table

from anyreg.reading import unit_search
from anyreg.reading.feeding import Feeder
from anyreg.reading.file import File
from anyreg.reading.sources import open_source
from anyreg.reading.unit_search import UnitSearch

FORMS = ["frame", "arrays", "records", "lazy", "csv", "csv.gz", "parquet", "jsonl", "folder"]


def searched(*batches, search=None, **options):
    search = search or UnitSearch()
    for batch in batches:
        with open_source(batch) as source:
            search = search.after(source, arm="arm", ignore={"y"}, **options)
    return search


def users(ids, seed=0):
    arms = np.random.default_rng(seed).choice(["a", "b"], ids.max() + 1)
    return pd.DataFrame({"user": ids, "arm": arms[ids]})


def stored(table, form, folder):
    path = folder / f"rows.{form}"
    if form == "folder":
        for at, part in table.groupby(np.arange(len(table)) * 12 // len(table)):
            part.sample(frac=1, random_state=at).to_csv(folder / f"{at}.csv", index=False)
        return File(folder, new_rows=True)  # the same users come again
    if form == "parquet":
        table.to_parquet(path, row_group_size=len(table) // 9)
    elif form == "jsonl":
        table.to_json(path, orient="records", lines=True, date_format="iso")
    elif "csv" in form:
        table.to_csv(path, index=False)
    elif form == "arrays":
        return {name: table[name].to_numpy() for name in table}
    elif form == "records":
        return table.to_dict("records")
    else:
        return pl.from_pandas(table).lazy() if form == "lazy" else table
    return path


@pytest.fixture
def small_samples(monkeypatch):
    monkeypatch.setattr(unit_search, "_SAMPLE_ROWS", 2048)


def test_clean_tables_raise_no_alarm():
    assert not any(searched(clean_table(np.random.default_rng(seed))).found for seed in range(60))


@pytest.mark.parametrize("kind", HIDDEN)
def test_hidden_units_are_found(kind):
    for seed in range(3):
        table, expected = hidden_unit_table(np.random.default_rng(seed), kind)
        assert searched(table).found[:2] == expected


@pytest.mark.usefixtures("small_samples")
@pytest.mark.parametrize("form", FORMS)
def test_users_who_come_once_a_day_are_found_from_a_sample(form, tmp_path):
    found = searched(stored(users(np.arange(30_000) % 10_000), form, tmp_path)).found
    assert found == ("user", None, pytest.approx(3))


@pytest.mark.usefixtures("small_samples")
@pytest.mark.parametrize("form", FORMS)
def test_a_sample_of_rows_sorted_by_day_and_arm_does_not_mislead(form, tmp_path):
    at = np.arange(30_000)
    table = pd.DataFrame({"day": START + pd.to_timedelta(at // 1000, "D"), "arm": at // 500 % 2})
    assert searched(stored(table, form, tmp_path)).found is None


@pytest.mark.parametrize(
    "spell",
    [
        lambda at: at.tz_localize("Asia/Kolkata"),
        lambda at: at.strftime("%Y-%m-%dT%H:%M:%S+05:30"),
        lambda at: at.strftime("%Y-%m-%d %H:%M:%S UTC"),
        lambda at: at.as_unit("ms").asi8,
    ],
)
def test_a_switchback_follows_the_local_clock(spell):
    seconds = np.arange(0, 200_000, 47)
    table = {"at": spell(START + pd.to_timedelta(seconds, "s")), "arm": seconds // 3600 % 2}
    assert searched(table, time="at").found[:2] == ("at", "hour")


def test_users_are_known_again_across_batches_spellings_and_saving():
    day = users(np.arange(20_000))
    search = searched(day)
    assert search.found is None
    for kind in (str, float):
        search = UnitSearch.restored(pickle.loads(pickle.dumps(search.saved())))
        search = searched(day.astype({"user": kind}), search=search)
    assert search.found == ("user", None, 3)
    assert len(pickle.dumps(search)) < 110_000


def test_single_rows_add_up():
    rows = users(np.arange(700) % 350).to_dict("records")
    rows = [row | {"user": uuid.UUID(int=row["user"])} for row in rows]
    before = searched(*rows[:350])
    assert searched(*rows[350:], search=UnitSearch.restored(before.saved())).found.rows_each == 2
    assert before.found is None


def test_a_named_unit_counts_once_however_often_it_comes():
    table = users(np.arange(4000) // 8).assign(session=np.arange(4000) // 2)
    assert searched(table, table, unit="session").found == ("user", None, 4)
    table["email"] = table["user"].map("{}@example.com".format)
    assert searched(table, table, unit="user").found is None


def test_a_few_duplicates_pass_but_two_heavy_users_do_not():
    once = np.arange(3000)
    assert searched(users(np.r_[once, once[:60]])).found is None
    assert searched(users(np.r_[once, np.repeat([1, 2], 100)])).found.column == "user"


def test_faults_in_unused_columns_hide_nothing(tmp_path):
    table = users(np.arange(300) % 100)
    odd = {"nested": [{"a": [1]}] * 300, "short": [1, 2], "huge": [10**30] * 300, "flat": np.eye(3)}
    assert searched({**odd, **table}).found.column == "user"
    (path := tmp_path / "rows.csv").write_bytes(
        table.assign(note="?").to_csv(index=False).encode().replace(b"?", b"\xff")
    )
    assert searched(File(path, encoding="utf-8")).found.column == "user"


def test_rows_that_a_state_has_counted_are_not_seen_twice(tmp_path):
    class Model:
        def __init__(self):
            self.sources, self.search, self.rows = [], UnitSearch(), 0

        def update(self, data, progress=None):
            self.search = searched(data, search=self.search)
            self.rows += sum(chunk.size for chunk in data.chunks(["arm"]))

    model, path = Model(), tmp_path / "rows.csv"
    table = users(np.arange(3000) % 2000)
    for rows in (1000, 2000, 3000):
        table[:rows].to_csv(path, index=False)
        Feeder(model, lambda _: None).add(File(path))
        assert (model.rows, model.search.rows) == (rows, rows)
        assert bool(model.search.found) == (rows == 3000)


@pytest.mark.usefixtures("small_samples")
def test_serial_ids_that_a_sample_never_meets_twice_are_still_read(tmp_path):
    path = tmp_path / "rows.parquet"
    users(np.arange(40_000) % 17_000).to_parquet(path, row_group_size=10_000)
    assert searched(path).found.column == "user"
