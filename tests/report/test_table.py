import csv
import dataclasses
import io
import json
import math
import pickle
import sys
from datetime import datetime

import numpy as np
import pytest

from anyreg.errors import AnyregError
from anyreg.report.table import Table


def test_rows_are_plain_python_values(summary):
    rows = summary.to_dicts()
    assert {type(value) for row in rows for value in row.values()} == {str, int, float, type(None)}
    assert list(summary) == rows
    assert summary[-1] == rows[2]
    assert (len(summary), rows[2]["estimate"], rows[2]["upper"]) == (3, None, math.inf)


def test_a_table_is_frozen_and_owns_its_columns():
    source = np.zeros(2)
    table = Table({"estimate": source})
    source[0] = 1
    assert table["estimate"][0] == 0
    with pytest.raises(ValueError, match="read-only"):
        table["estimate"][0] = 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        table.title = "other"


def test_a_table_survives_pickling(summary):
    assert pickle.loads(pickle.dumps(summary)).to_json() == summary.to_json()


@pytest.mark.parametrize("columns", [{}, {"a": np.eye(2)}, {"a": np.ones(1), "b": np.ones(2)}])
def test_ragged_columns_are_refused(columns):
    with pytest.raises(AnyregError, match="1-D columns of one length"):
        Table(columns)


def test_frames_hold_the_same_rows(summary):
    assert summary.to_polars().to_dicts() == summary.to_dicts()
    frame = summary.to_pandas()
    assert list(frame) == list(summary.columns)
    np.testing.assert_array_equal(frame["estimate"], summary["estimate"])


def test_missing_polars_names_the_remedy(summary, monkeypatch):
    monkeypatch.setitem(sys.modules, "polars", None)
    with pytest.raises(AnyregError, match="pip install polars"):
        summary.to_polars()


def test_json_is_strict_with_null_for_unbounded_ends(summary):
    document = json.loads(summary.to_json(), parse_constant=pytest.fail)
    first, _, last = document.pop("rows")
    assert first == summary[0]
    assert (last["estimate"], last["lower"], last["upper"]) == (None, None, None)
    assert document == {
        "alerts": [],
        "title": "spend ~ segment",
        "alpha": 0.05,
        "guarantee": "It holds.",
        "notes": ["A note."],
    }


def test_csv_has_full_precision(summary):
    first, second, last = csv.DictReader(io.StringIO(summary.to_csv()))
    assert float(first["p_value"]) == np.finfo(float).tiny
    assert (second["term"], float(second["estimate"])) == (summary["term"][1], -1 / 3)
    assert (last["estimate"], last["lower"]) == ("", "-inf")


@pytest.mark.parametrize("text", ["=1+1", "+x", "-x", "@x", " =x"])
def test_csv_text_stays_text_in_spreadsheets(text):
    table = Table({text: np.array([text]), "estimate": np.array([-1.5])})
    assert table.to_csv() == f"'{text},estimate\n'{text},-1.5\n"


def test_a_line_break_in_a_name_starts_no_csv_row():
    assert Table({"term": np.array(["a\r=1"])}).to_csv() == "term\na\\r=1\n"


@pytest.mark.parametrize("unit", ["s", "us", "ns"])
def test_times_are_dates_in_every_format(unit):
    table = Table({"time": np.array(["2025-03-01T12:30", "NaT"], dtype=f"datetime64[{unit}]")})
    expected = [{"time": datetime(2025, 3, 1, 12, 30)}, {"time": None}]
    assert table.to_dicts() == table.to_polars().to_dicts() == expected
    assert json.loads(table.to_json())["rows"][0] == {"time": "2025-03-01T12:30:00"}
    assert "2025-03-01 12:30:00" in table.to_csv()
    assert "2025-03-01 12:30:00" in str(table)
