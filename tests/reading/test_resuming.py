import gzip
import io
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import saved_models
from reading.test_saved_forms import xlsx
from saved_models import FIXTURES

import anyreg
from anyreg.reading.feeding import Feeder
from anyreg.reading.file import File

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {"t": range(300), "arm": RNG.choice(["a", "b"], 300), "y": RNG.normal(size=300).round(3)}
)
FORMATS = ["csv", "csv.gz", "parquet", "jsonl", "xlsx"]


def cells(frame):
    return [list(frame), *frame.astype(object).fillna("").to_numpy().tolist()]


def write(frame, path):
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    elif path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    elif path.suffix == ".xlsx":
        path.write_bytes(xlsx(rows=cells(frame)))
    else:
        frame.to_csv(path, index=False)
    return path


class Daily:
    def __init__(self, **options):
        self.model, self.notices = anyreg.Regression("y ~ arm", **options), []

    def add(self, path, new_rows=False, **options):
        Feeder(self.model, self.notices.append).add(File(path, new_rows=new_rows, **options))
        return self.model.n


@pytest.mark.parametrize("time", [None, "t"])
@pytest.mark.parametrize("format", FORMATS)
def test_a_growing_file_adds_each_row_once(tmp_path, format, time):
    daily, path = Daily(time=time), tmp_path / f"rows.{format}"
    for n in (100, 100, 101, 300):
        assert daily.add(write(ROWS[:n], path)) == daily.add(path) == n
    whole = anyreg.fit("y ~ arm", ROWS).summary()
    np.testing.assert_allclose(daily.model.summary()["upper"], whole["upper"], rtol=1e-9)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("later", [ROWS.assign(y=ROWS.y.where(ROWS.t != 7)), ROWS[1:], ROWS[:150]])
def test_changed_rows_are_refused(tmp_path, format, later):
    daily, path = Daily(), tmp_path / f"rows.{format}"
    daily.add(write(ROWS[:100], path))
    daily.add(write(ROWS[:200], path))
    with pytest.raises(anyreg.DataError, match=r"its earlier version.*without --state.*--new-rows"):
        daily.add(write(later, path))
    assert daily.model.n == 200


def test_digests_do_not_depend_on_chunks(tmp_path):
    daily, path = Daily(), tmp_path / "rows.csv"
    many = ROWS.sample(150_000, replace=True, random_state=0)
    daily.add(write(many[:140_000], path))
    assert daily.add(write(many.assign(unused="moves the blocks"), path)) == 150_000


def test_whole_numbers_may_become_decimals(tmp_path):
    daily, path = Daily(), tmp_path / "rows.parquet"
    daily.add(write(pd.DataFrame({"arm": ["a", "b"], "y": [1, 2]}), path))
    assert daily.add(write(pd.DataFrame({"arm": ["a", "b", "a"], "y": [1, 2, 2.5]}), path)) == 3


def test_copies_are_recognised(tmp_path, monkeypatch):
    daily, first = Daily(), write(ROWS[:100], tmp_path / "first.csv")
    daily.add(first)
    assert daily.add(shutil.copy(first, tmp_path / "copy.csv")) == 100
    assert "100 rows were already counted from" in daily.notices[-1]
    assert daily.add(write(ROWS[:200], tmp_path / "grown.csv")) == 200
    assert daily.add(first) == 200
    assert daily.add(write(ROWS[:250], first)) == 250
    for _ in range(2):
        monkeypatch.setattr(
            sys, "stdin", io.TextIOWrapper(io.BytesIO(ROWS.to_csv(index=False).encode()))
        )
        assert daily.add("-") == 300


def test_an_overwritten_file_counts_once_for_each_content(tmp_path):
    daily, path = Daily(), tmp_path / "today.csv"
    parts = [ROWS[:100], ROWS[100:150], ROWS[100:150], ROWS[100:], ROWS[:100]]
    counts = [daily.add(write(part, path), new_rows=True) for part in parts]
    assert counts == [100, 150, 150, 300, 300]


def test_each_sheet_counts_once(tmp_path):
    daily, path = Daily(), tmp_path / "book.xlsx"
    path.write_bytes(xlsx(may=cells(ROWS[:100])))
    daily.add(path)
    path.write_bytes(xlsx(may=cells(ROWS[:110]), june=cells(ROWS[110:])))
    counts = [daily.add(path, sheet=sheet) for sheet in ("may", "june", "may", 2)]
    assert counts == [110, 300, 300, 300]


def test_errors_give_the_row_in_the_file(tmp_path):
    daily, path = Daily(), write(ROWS, tmp_path / "rows.csv")
    daily.add(path)
    path.write_text(path.read_text() + "300,a,oops\n")
    with pytest.raises(anyreg.DataError, match="row 301"):
        daily.add(path)


@pytest.mark.parametrize("new_rows", [False, True])
@pytest.mark.parametrize("n", [5, 100])
def test_numbers_are_compared_by_value(tmp_path, n, new_rows):
    daily, path = Daily(), tmp_path / "rows.csv"
    daily.add(write(ROWS.assign(y=ROWS.t % 23)[:n], path))
    later = ROWS.assign(y=(ROWS.t % 23).where(ROWS.t != 200))
    assert daily.add(write(later, path), new_rows) == 299


def test_overwritten_does_not_recount_a_cumulative_file(tmp_path):
    daily, path = Daily(), tmp_path / "rows.csv"
    daily.add(write(ROWS[:100].assign(exported=1), path))
    assert daily.add(write(ROWS[:200].assign(exported=2), path), new_rows=True) == 200
    with pytest.raises(anyreg.DataError, match="rename it"):
        daily.add(write(ROWS.assign(y=ROWS.y.where(ROWS.t != 70)), path), new_rows=True)
    assert daily.add(write(ROWS[200:], path)) == 300


def test_a_compressed_copy_is_not_new(tmp_path):
    daily, path = Daily(), write(ROWS[:3], tmp_path / "log.csv")
    daily.add(path)
    (packed := tmp_path / "log.1.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert daily.add(packed) == 3


@pytest.mark.parametrize("format", FORMATS)
def test_a_grown_export_is_recognised_under_a_new_name(tmp_path, format):
    daily = Daily()
    daily.add(write(ROWS[:100], tmp_path / "first.parquet"))
    for n in (200, 300):
        assert daily.add(write(ROWS[:n], tmp_path / f"{n}.{format}")) == n


def test_uniform_days_that_start_alike_both_count(tmp_path):
    daily, day = Daily(), pd.DataFrame({"arm": ["a", "b"] * 50, "y": 0})
    daily.add(write(day, tmp_path / "1.parquet"))
    assert daily.add(write(pd.concat([day, day]), tmp_path / "2.parquet")) == 300


def test_a_changed_missing_is_named(tmp_path):
    daily, path = Daily(), write(ROWS.assign(y=ROWS.t)[:100], tmp_path / "rows.csv")
    daily.add(path)
    with pytest.raises(anyreg.DataError, match=r"with --missing 7.*give no --missing"):
        daily.add(path, missing="7")
    assert daily.add(write(ROWS.assign(y=ROWS.t), path), missing="200") == 299
    daily.add(write(ROWS.assign(t=ROWS.t + 300, y=-ROWS.y), tmp_path / "other.csv"))
    assert "counted with --missing 200 stay" in daily.notices[-1]


@pytest.mark.parametrize("cut", [1, 2])
def test_a_last_line_may_be_finished_later(tmp_path, cut):
    daily, path = Daily(), tmp_path / "rows.csv"
    path.write_text(ROWS[:100].to_csv(index=False)[:-cut])
    assert daily.add(path) == 100
    assert daily.add(write(ROWS, path)) == daily.add(write(ROWS, tmp_path / "a.parquet")) == 300
    assert any("before its line was finished" in notice for notice in daily.notices) == (cut == 2)


def test_unchanged_files_give_one_notice(tmp_path):
    daily = Daily()
    for at in range(30):
        write(ROWS[10 * at : 10 * at + 10], tmp_path / f"{at}.csv")
    assert daily.add(tmp_path) == daily.add(tmp_path) == 300
    assert daily.notices == ["30 files hold only rows that were already counted."]


def test_the_records_are_bounded_in_the_rows(tmp_path):
    daily, rng = Daily(), np.random.default_rng(1)
    for at in range(40):
        rows = {"id": np.arange(1500) + 1500 * at, "arm": "a", "y": rng.normal(size=1500)}
        daily.add(write(pd.DataFrame(rows), tmp_path / f"{at}.parquet"))
    assert sum(len(one["witnesses"]["times"]) for one in daily.model.sources) <= 17 * 1024


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_released_record_is_continued_and_then_knows_its_rows(tmp_path, format):
    model = anyreg.load(FIXTURES / "version-1" / "counted_fit.anyreg")
    both = pd.concat(map(pd.DataFrame, map(saved_models.rows, (0, 1))))
    both = both.round(dict.fromkeys(["y", "x", "blank"], 6))
    with pytest.raises(anyreg.DataError, match="starts like"):
        Feeder(model, print).add(File(write(both[:60], tmp_path / f"short.{format}")))
    Feeder(model, print).add(File(write(both, tmp_path / f"grown.{format}")))
    with pytest.raises(anyreg.DataError, match="repeats rows"):
        Feeder(model, print).add(File(write(both[::-1], tmp_path / f"turned.{format}")))
    assert model.n == 200
