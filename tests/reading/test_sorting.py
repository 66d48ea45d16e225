"""Rows that are sorted on disk, against NumPy's stable sort."""

import pickle

import numpy as np
import pyarrow as pa
import pytest

from anyreg.arrays import stable_order
from anyreg.errors import DataError
from anyreg.reading import sorting
from anyreg.reading.column_types import Ids, Labels
from anyreg.reading.intake import Rows, Use, gather

TIMES = {
    "ties": lambda rng, n: rng.integers(4, size=n).astype(float),
    "fractions": lambda rng, n: rng.normal(size=n).round(2),
    "falling": lambda rng, n: -(np.arange(n) // 7.0),
    "days": lambda rng, n: rng.integers(10**12, size=n).view("datetime64[us]"),
    "millennia": lambda rng, n: (rng.integers(-50, 50, n) * 10**15).view("datetime64[us]"),
}


def chunks_of(times, step):
    index = np.arange(len(times))
    columns = {
        Use("t", "number"): times,
        Use("user", "id"): Ids(pa.array(index)),
        Use("shop", "label"): Labels((index % 90).astype(np.int32), list(map(str, range(90)))),
    }
    return (Rows(columns, index)[start : start + step] for start in range(0, len(times), step))


@pytest.mark.parametrize("kind", TIMES)
@pytest.mark.parametrize("run_rows", [40, 1500, 3000, 10**6])
def test_rows_come_in_time_order_with_ties_as_given(kind, run_rows, monkeypatch):
    monkeypatch.setattr(sorting, "RUN_CELLS", 3 * run_rows)
    times = TIMES[kind](np.random.default_rng(0), 3000)
    rows = gather(sorting.in_time_order(chunks_of(times, 50), "t"))
    order = np.argsort(times, kind="stable").tolist()
    assert rows.index.tolist() == rows.ids("user").cells.to_pylist() == order
    assert stable_order(times).tolist() == order
    shops = rows.labels("shop")
    assert [int(shops.names[code]) for code in shops.codes] == [row % 90 for row in order]
    np.testing.assert_array_equal(rows.numbers("t"), times[order])


def test_a_full_disk_is_named(monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(sorting, "RUN_CELLS", 30)
    monkeypatch.setattr(pickle, "dump", full)
    with pytest.raises(DataError, match=r"No space left.*TMPDIR"):
        list(sorting.in_time_order(chunks_of(-np.arange(100.0), 10), "t"))
