"""What has one reading is read, and what has two is refused."""

import json
import uuid
from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import anyreg as ar
from anyreg.errors import DataError, FormulaError


def column(cells):
    return "y,x\n" + "".join(f'"{cell}",{at}\n' for at, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1,200.50", "-$3", "$-4", "($5)", "$ (6)", "7"], [1200.5, -3, -4, -5, -6, 7]),
        (["1.200,50\u00a0€", "(3 €)", "-4€"], [1200.5, -3, -4]),
        (["USD 5", "6.5 USD"], [5, 6.5]),
        (["12.3%", "-7 %", "(1%)", "0"], [0.123, -0.07, -0.01, 0]),
        (["(12.5)", "3"], [-12.5, 3]),
        (["1.050", "2.125"], [1.05, 2.125]),
        (["1.050", "0.950", "950"], [1.05, 0.95, 950]),
        (["1.05", "1.125", "2"], [1.05, 1.125, 2]),
        (["1.125", "2"], [1.125, 2]),
        (["1.050", "0"], [1.05, 0]),
    ],
)
def test_numbers_as_written(cells, values, saved, read):
    assert read("y ~ 1", saved(column(cells)))[2].tolist() == values


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["$3", "4", "€5"], r"row 3: '€5' is not in the unit of '\$3'"),
        (["3%", "0.04"], "row 2: '0.04' is not in the unit"),
        (["4"] * 100_000 + ["3%"], "row 100,001: '3%' is not in the unit"),
        (["950", "1.050"], "row 2: '1.050' .*--decimal"),
        (["$1.234", "$950"], "row 1: .*--decimal"),
        (["1.050"] * 100_000 + ["950"], "row 1: '1.050' .*--decimal"),
        (["950"] * 100_000 + ["1.050"], "row 100,001: '1.050' .*--decimal"),
    ],
)
def test_numbers_of_two_readings(cells, message, saved, read):
    with pytest.raises(DataError, match=message):
        read("y ~ 1", saved(column(cells)))


@pytest.mark.parametrize(("decimal", "value"), [(".", 1.05), (",", 1050)])
def test_the_decimal_option_settles_points(decimal, value, saved, read):
    file = ar.File(saved(column(["1.050", "950"])), decimal=decimal)
    assert read("y ~ 1", file)[2].tolist() == [value, 950]


def test_decimals_in_another_column_settle_no_grouped_points(saved, read):
    with pytest.raises(DataError, match=r"'y', row 2: .*--decimal"):
        read("y ~ x", saved("y,x\n950,0.5\n1.050,0.75\n"), time="x")


def test_the_year_9999(saved, tmp_path, read):
    last, path = datetime(9999, 12, 31), tmp_path / "spark.parquet"
    pq.write_table(pa.table({"y": [last]}), path, use_deprecated_int96_timestamps=True)
    texts = ["9999-12-31", "9999-12-31T00:00:00.000000001", "9999-12-31 00:00:00Z", "31/12/9999"]
    days = (last.date() - date(1970, 1, 1)).days
    for data in (path, *(saved(column([text]), f"{at}") for at, text in enumerate(texts))):
        assert read("y ~ 1", data, time="y")[2].tolist() == [days]
    late = last.replace(hour=19, tzinfo=timezone(timedelta(hours=-5)))
    assert read("y ~ 1", {"y": late})[2].tolist() == [days + 1]


def stored(write):
    def save(table, path):
        write(table, path)
        return path

    return save


def streamed(table, path):
    with pa.ipc.new_stream(str(path), table.schema) as stream:
        stream.write_table(table, 2)


SOURCES = {
    "pandas": lambda table, _: table.to_pandas(),
    "lazy": lambda table, _: pl.from_arrow(table).lazy(),
    "rows": lambda table, _: table.to_pylist(),
    "batches": lambda table, _: table.to_reader(2),
    "csv": stored(lambda table, path: pl.from_arrow(table).write_csv(path)),
    "json": stored(lambda table, path: pl.from_arrow(table).write_ndjson(path)),
    "parquet": stored(pq.write_table),
    "feather": stored(lambda table, path: table.to_pandas().to_feather(path)),
    "arrow stream": stored(streamed),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_names_in_another_case(kind, tmp_path, read):
    def data(**more):
        table = pa.table({"AT": [3, 1, 2], "G": ["a", "b", "a"], "Y": [1, 2, 4], **more})
        return SOURCES[kind](table, tmp_path / "data")

    reader, _, y = read("y ~ .", data(), time="at")
    assert (reader.design.terms, y.tolist()) == (["Intercept", "G[T.b]"], [2, 4, 1])
    assert ar.Experiment("g", ["y"], time="at").update(data(user=[7, 8, 9])).n == 3
    assert read("y ~ g", data(y=[7, 8, 9]))[2].tolist() == [7, 8, 9]
    with pytest.raises(DataError, match="'at' could be 'AT' or 'At'"):
        read("y ~ at", data(At=[1, 2, 3]))


def test_uuids_are_one_label_however_they_are_stored(tmp_path, read):
    ids = [uuid.UUID(int=number) for number in (1, 2**127)]
    raw = pa.array([one.bytes for one in ids], pa.binary(16))
    typed = pa.ExtensionArray.from_storage(pa.uuid(), raw)
    pq.write_table(pa.table({"y": [1, 2], "id": typed}), path := tmp_path / "ids.parquet")
    forms = (ids, pd.Series(ids), raw, pa.chunked_array([typed]), list(map(str, ids)))
    reader, *_ = read("y ~ id", path, *({"y": [1, 2], "id": cells} for cells in forms))
    assert reader.design.terms == ["Intercept", f"id[T.{ids[1]}]"]


@pytest.mark.parametrize(
    "text",
    [
        "y,x,город\n1,2,тест\n3,4,б\n",
        "y x город\n1 2 тест\n3 4 б\n",
        "\n".join(
            json.dumps({"y": y, "x": 2, "город": "тест"}, ensure_ascii=False) for y in (1, 3)
        ),
    ],
)
def test_bytes_that_do_not_decode_matter_only_where_used(text, saved, read):
    path = saved(text.encode("cp1251"))
    assert read("y ~ x", path)[2].tolist() == [1, 3]
    assert "тест" in read("y ~ город", ar.File(path, encoding="cp1251"))[0].design.seen[0]
    plain_header = saved(text.replace("город", "g").encode("cp1251"), "other")
    for formula, data in (("y ~ город", path), ("y ~ .", path), ("y ~ g", plain_header)):
        with pytest.raises(DataError, match="--encoding cp1252"):
            read(formula, data)


def test_poly_refuses_an_id():
    with pytest.raises(FormulaError, match="Poly takes 40"):
        ar.fit("y ~ C(id, Poly)", {"y": np.ones(300), "id": np.arange(300)})
