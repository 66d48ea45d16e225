import pickle
import shutil

import pytest
from reading.test_resuming import ROWS, Daily, write

import anyreg
from anyreg.reading.feeding import Feeder
from anyreg.reading.file import File


def put(rows, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write(rows, path)


def test_copies_links_and_cumulative_exports_count_once(tmp_path):
    first = write(ROWS[:100], tmp_path / "a.csv")
    shutil.copy(first, tmp_path / "a (1).csv")
    (tmp_path / "latest.csv").symlink_to(first)
    write(ROWS, tmp_path / "b.parquet")
    assert anyreg.fit("y ~ arm", tmp_path).n == 300
    assert anyreg.Experiment("arm", "y", time="t").update(tmp_path).n == 300
    model = anyreg.Regression("y ~ arm", time="t")
    parts = Feeder(model, print).divide(File(tmp_path))
    assert [model.update(pickle.loads(pickle.dumps(part))).n for part in parts] == [100, 300]


def test_tiny_files_that_may_agree_by_chance_are_asked_about(tmp_path):
    for name in "12":
        (tmp_path / f"{name}.csv").write_text("arm,y\na,0\nb,0\n")
    with pytest.raises(anyreg.DataError, match="cannot be told from"):
        anyreg.fit("y ~ arm", tmp_path)
    assert anyreg.fit("y ~ arm", File(tmp_path, new_rows=True)).n == 4


@pytest.mark.parametrize("format", ["csv", "parquet"])
@pytest.mark.parametrize("pattern", ["", "*/*", "**/part.*"])
def test_hive_partitions_are_columns_and_differ(tmp_path, format, pattern):
    model = anyreg.Regression("y ~ region")
    for day, region in enumerate(["east", "north%2Fwest", "__HIVE_DEFAULT_PARTITION__"], 1):
        put(ROWS, tmp_path / f"region={region}" / f"part.{format}")
        put(ROWS, tmp_path / "_temporary" / f"part.{format}")
        Feeder(model, print).add(File(tmp_path / pattern))
        assert model.n == 300 * min(day, 2)
    whole = anyreg.fit("y ~ region", tmp_path / pattern)
    assert whole.terms == model.terms == ["Intercept", "region[T.north/west]"]
    assert "region[T.north/west]" in anyreg.fit("y ~ .", tmp_path / pattern).terms


def test_a_repartitioned_table_is_not_new(tmp_path):
    daily = Daily()
    ROWS.to_parquet(tmp_path / "by arm", partition_cols=["arm"])
    assert daily.add(tmp_path / "by arm") == 300
    ROWS.assign(k=ROWS.t % 3).to_parquet(tmp_path / "by k", partition_cols=["k"])
    with pytest.raises(anyreg.DataError, match="repeats rows"):
        daily.add(tmp_path / "by k")


@pytest.mark.parametrize("pattern", ["", "t", "t/data", "*/data/*.parquet"])
@pytest.mark.parametrize(
    ("mark", "kind"),
    [
        ("_delta_log/0.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/a", "Hudi"),
    ],
)
def test_tables_with_a_log_are_refused_by_name(tmp_path, pattern, mark, kind):
    put(ROWS, tmp_path / "t/data/0.parquet"), put(ROWS, tmp_path / "t" / mark)
    with pytest.raises(anyreg.DataError, match=f"{kind} table.*pass the frame"):
        anyreg.fit("y ~ arm", tmp_path / pattern)
