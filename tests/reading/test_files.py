"""CSV and Parquet files, clean and otherwise."""

import gzip
import io
import sys

import numpy as np
import pytest

from anyreg.errors import DataError
from anyreg.regression.blocks import BlockReader

CLEAN = b"y,x,g\n1,2.5,a\n3,4,b\n"
LONG = b"y,x,g\n" + b"1,2,a\n" * 200_000


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(CLEAN),
        b"\xef\xbb\xbf" + CLEAN.replace(b"\n", b"\r\n"),
        b"\n" + CLEAN.replace(b"\n", b"\n\n"),
        CLEAN.replace(b",", b" , ").rstrip(),
        b'"y","x","g",n,n\n"1","2.5","a","two\nlines",\n+3,4e0,b,caf\xe9,\n',
    ],
    ids=["gzip", "windows", "blank lines", "spaces", "quotes and unused columns"],
)
def test_ways_of_saving_one_table(content, saved, read):
    reader, matrix, y = read("y ~ x + g", saved(content))
    assert reader.design.terms == ["Intercept", "x", "g[T.b]"]
    assert (matrix.tolist(), y.tolist()) == ([[1, 2.5, 0], [1, 4, 1]], [1, 3])


REFUSED = {
    "is empty": b"",
    "not text encoded as UTF-8.*--encoding cp1252": LONG + b"1,2,caf\xe9\n",
    "If it is text, give its encoding": CLEAN.decode().encode("utf-16-le"),
    "cut short: File is not a zip": b"PK\x03\x04...",
    "invalid JSON in row 2": b'{"y": 1, "x": 2, "g": "a"}\n{"y": 1,',
    "invalid JSON in row 1": b'// note\n{"y": 1, "x": 2, "g": "a"}\n',
    "row of totals": CLEAN + b"Total,6.5,\n\n",
    "Did you mean 'xx'": b"Report\ny;xx;g\n1;2;a\n",
    "2 cells in row 3 ": CLEAN + b"5,6",
    "4 cells in row 200,001 ": LONG + b"5,6,7,a\n",
    "row 200,001: 'oops'": LONG + b"5,oops,a\n",
    "never closed": CLEAN + b'5,6,"a\n7,8,b\n',
    "cut short: Truncated": gzip.compress(LONG)[:-30],
    "cut short: Parquet": b"PAR1" + b"\0" * 40,
    "2 columns are named 'x'": b"y,x,g, x\n1,2,a,3\n",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_file_that_cannot_be_read_names_the_cause(cause, saved, read):
    with pytest.raises(DataError, match=cause):
        read("y ~ x + g", saved(REFUSED[cause]))


def test_paths_that_are_not_files(tmp_path, saved, read):
    with pytest.raises(DataError, match="does not exist"):
        read("y ~ x", tmp_path / "absent.csv")
    with pytest.raises(DataError, match="no files in"):
        read("y ~ x", tmp_path)
    with pytest.raises(DataError, match="Only local files"):
        read("y ~ x", saved(CLEAN).as_uri())


def test_standard_input(monkeypatch, read):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN))))
    assert read("y ~ x", "-", time="x")[2].tolist() == [1, 3]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_late_decimals_and_progress(pack, saved):
    calls = []
    path = saved(pack(LONG + b"1,2.7,a\n"))
    blocks = list(BlockReader("y ~ x").read(path, lambda *call: calls.append(call)))
    assert blocks[-1].X[-1, 1] == 2.7
    assert 0 < calls[0][1] < 1
    assert calls[-1] == (200_001, 1.0)


def test_spellings_of_missing_numbers(saved, read):
    cells = ["", "NA", " N/A", "NaN", "null", "#N/A", "7"]
    reader, matrix, _ = read("y ~ x", saved(("y,x\n1," + "\n1,".join(cells)).encode()))
    assert (matrix.tolist(), reader.intake.counts.missing) == ([[1, 7]], {"x": 6})


def test_na_among_labels_is_missing_with_a_note_unless_it_is_named(saved, read):
    path = saved(b"y,g\n1,EU\n2,NA\n3,None\n")
    reader, *_ = read("y ~ g", path)
    assert (reader.design.terms[1:], reader.intake.counts.left_out) == (["g[T.None]"], 1)
    assert "C(g, Treatment('NA'))" in reader.notes[1]
    reader, *_ = read("y ~ C(g, Treatment('NA'))", path)
    assert (reader.design.width, reader.intake.counts.left_out, reader.notes) == (3, 0, [])


def test_a_file_is_one_batch_for_sorting_and_learning(saved, read):
    path = saved(LONG + b"9,1,b\n")
    _, matrix, y = read("y ~ g", path, time="x")
    assert (y[0], matrix[0, 1], matrix[1:, 1].sum()) == (9, 1, 0)
    assert np.mean(read("y ~ center(x)", path)[1][:, 1]) == pytest.approx(0, abs=1e-12)


def test_a_file_in_time_order_is_streamed(saved):
    calls = []
    first = next(BlockReader("y ~ g", time="x").read(saved(LONG), lambda *call: calls.append(call)))
    assert (first.time[0], calls) == (2, [])
