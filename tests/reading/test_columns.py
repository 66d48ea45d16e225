"""Types, labels and missing cells, from every kind of source."""

from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from anyreg.errors import DataError
from anyreg.reading.spelling import label
from anyreg.regression.blocks import BlockReader


@pytest.fixture(
    params=[
        "dict",
        "rows",
        "row by row",
        "pandas",
        "nullable",
        "polars",
        "lazy",
        "arrow",
        "batch",
        "csv",
        "parquet",
    ]
)
def batches(request, tmp_path):
    """Give a dict of columns in one of the forms that `read` takes."""

    def convert(data):
        table = pa.table(data)
        rows = table.to_pylist()
        pl.from_arrow(table).write_csv(tmp_path / "data.csv")
        pq.write_table(table, tmp_path / "data.parquet")
        return {
            "dict": [data],
            "rows": [rows],
            "row by row": rows,
            "pandas": [pd.DataFrame(data, dtype=object)],
            "nullable": [table.to_pandas(types_mapper=pd.ArrowDtype)],
            "polars": [pl.from_arrow(table)],
            "lazy": [pl.from_arrow(table).lazy()],
            "arrow": [pa.concat_tables([table[:1], table[1:]])],
            "batch": table.to_batches(),
            "csv": [tmp_path / "data.csv"],
            "parquet": [str(tmp_path / "data.parquet")],
        }[request.param]

    return convert


def test_every_source_gives_the_same(batches, read):
    noon = datetime(1970, 1, 2, 14, tzinfo=timezone(timedelta(hours=2)))
    data = {
        "y": [None, "Yes", "no", "YES", "no"],
        "x": [None, 1.5, 2.0, 3.0, float("nan")],
        "g": [None, "None", "b", "b", "dropped"],
        "id": [None, 2**60 + 1, 2**60, 9, 1],
        "flag": [None, True, False, True, True],
        "day": [None, *[date(1970, 1, 11)] * 4],
        "at": [None, *[noon] * 4],
    }
    reader, matrix, y = read("y ~ x + g + C(id) + flag + day + at", *batches(data))
    assert reader.design.terms[2:6] == [
        "g[T.b]",
        f"C(id)[T.{2**60}]",
        f"C(id)[T.{2**60 + 1}]",
        "flag",
    ]
    expected = [[1.5, 0, 0, 1, 1, 10, 1.5], [2, 1, 1, 0, 0, 10, 1.5], [3, 1, 0, 0, 1, 10, 1.5]]
    assert_allclose(matrix[:, 1:], expected)
    assert y.tolist() == [1, 0, 1]
    assert (reader.intake.counts.left_out, reader.intake.counts.missing) == (
        2,
        dict.fromkeys(data, 1) | {"x": 2},
    )


def test_dates_as_labels_and_booleans_as_outcome(batches, read):
    data = {"y": [True, False], "day": [datetime(2024, 1, 2), datetime(2024, 1, 1)]}
    reader, _, y = read("y ~ C(day)", *batches(data))
    assert (reader.design.terms[1], y.tolist()) == ("C(day)[T.2024-01-02]", [1, 0])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([1.0, 2.0, float("inf")], "'x', row 3: inf"),
        ([1.0, 2.0, -1e61], r"'x', row 3: -1e\+61"),
        (["1.5", "2", "oops"], r"'x', row 3: 'oops' is not a number.*C\(x\)"),
        (["1.5", "2", "yes"], "'x', row 3: 'yes' is not a number"),
        (["1,20.50$", "3-", "4-"], "'x', row 1: .*thousands separator"),
        (["2024-01-01", "2024-01-02", "soon"], "'x', row 3: 'soon' is not an ISO date"),
    ],
)
def test_bad_cells(cells, message, batches, read):
    parts = batches({"y": [1, 2, 3], "x": cells})
    with pytest.raises(DataError, match=message.replace("row 3", f"row {3 // len(parts)}")):
        read("y ~ x", *parts)


@pytest.mark.parametrize("cell", ["1,5", "13/02/2024", "2 Jan 2024"])
def test_formatted_text_in_a_frame_is_not_a_label(cell, read):
    with pytest.raises(DataError, match=r"'x', row 1: .*decimal comma.*dates like"):
        read("y ~ x", {"y": [1], "x": [cell]})


@pytest.mark.parametrize(
    "column",
    [
        np.array([100, 120], np.int8),
        np.array([100, 120], np.float32),
        pd.array([100, 120], "Int64"),
        pl.Series([100, 120], dtype=pl.UInt8),
        pa.array([Decimal("100.0"), Decimal("120.0")]),
    ],
)
def test_number_types_do_not_overflow(column, read):
    reader, matrix, _ = read("y ~ 0 + a:b + C(a)", {"y": [1, 2], "a": column, "b": column})
    assert reader.design.terms == ["C(a)[100]", "C(a)[120]", "a:b"]
    assert matrix[:, 2].tolist() == [10_000, 14_400]


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(pd.Categorical(["b", None, "a"], categories=["unused", "b", "a"])),
        pd.array(["b", None, "a"], "string"),
        pl.Series(["b", None, "a"], dtype=pl.Categorical),
        pl.Series(["b", None, "a"], dtype=pl.Enum(["unused", "a", "b"])),
        pa.array(["b", None, "a"], pa.string_view()),
        np.array(["b", "", "a"]),
        ["b", float("nan"), "a"],
        ["b", pd.NA, "a"],
    ],
)
def test_text_types_are_plain_text(column, read):
    reader, matrix, _ = read("y ~ g", {"y": [1, 2, 3], "g": column})
    assert (reader.design.terms[1:], matrix[:, 1].tolist(), reader.intake.counts.left_out) == (
        ["g[T.b]"],
        [1, 0],
        1,
    )


def test_labels_are_the_same_whatever_their_type(read):
    parts = ({"y": [1, 2], "g": cells} for cells in (["10", "3"], [3, 10], [3.0, 10.0]))
    reader, matrix, _ = read("y ~ g", *parts)
    assert (reader.design.terms[1:], matrix[:, 1].tolist()) == (["g[T.10]"], [1, 0, 0, 1, 0, 1])


@settings(derandomize=True, database=None)
@given(st.integers(-(2**52), 2**52))
def test_a_whole_number_has_one_label(number):
    assert {label(c) for c in (number, float(number), f"{number}", f"{number}.0")} == {f"{number}"}


def test_labels_that_look_alike(read):
    reader, *_ = read("y ~ g", {"y": [1, 2, 3], "g": ["caf\u00e9", "cafe\u0301", "Caf\u00e9"]})
    assert reader.design.width == 2
    assert reader.notes == ["'Café' and 'café' are counted as different levels of g."]


def test_bins_from_pandas_are_labels(read):
    reader, *_ = read("y ~ g", pd.DataFrame({"y": [1, 2, 3], "g": pd.cut([1, 3, 9], [0, 2, 4])}))
    assert (reader.design.terms[1:], reader.intake.counts.left_out) == (["g[T.(2, 4]]"], 1)


def test_ids_that_floats_have_rounded_are_refused(read):
    with pytest.raises(DataError, match=r"row 2: .* exact label"):
        read("y ~ C(id)", {"y": [1, 2], "id": [1.0, 2.0**60]})


def test_numbers_after_a_first_word_do_not_stay_a_category(read):
    with pytest.raises(DataError, match=r"such as 'oops'.*C\(x\)"):
        read("y ~ x", {"y": 1, "x": "oops"}, *({"y": 1, "x": i / 7} for i in range(30)))


def test_repeated_names_matter_only_when_used(read):
    frame = pd.DataFrame([[1, 2, 3, 4]], columns=["y", "x", "a", "a"])
    assert read("y ~ x", frame)[1].tolist() == [[1, 2]]
    with pytest.raises(DataError, match="2 columns are named 'a'"):
        read("y ~ a", frame)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.ones((2, 2)), "type ndarray"),
        (None, "type NoneType"),
        ({"y": [1, 2], "x": [1]}, "differ in length"),
        ({"y": [1, 2], "x": 1}, "a single value"),
        ({"y": [1, 2], "x": np.ones((2, 2))}, "one-dimensional"),
        ({"y": [1], "x": pd.period_range("2024-01", periods=1, freq="M")}, "not a number"),
        ({"y": [1], "x": [[1]]}, "not a number, a date or text"),
        (pd.DataFrame({"y": [1], "x": [timedelta(1)]}), "not a number, a date or text"),
    ],
)
def test_data_of_the_wrong_shape(data, message, read):
    with pytest.raises(DataError, match=message):
        read("y ~ x", data)


@pytest.mark.parametrize("data", [[], {"y": [], "x": []}, {"y": None, "x": None}])
def test_a_batch_with_no_usable_row(data):
    reader = BlockReader("y ~ center(x)", time="x")
    assert list(reader.read(data)) == []
    assert (reader.design.terms, reader.design.contrasts.tolist()) == (["Intercept"], [[1]])
