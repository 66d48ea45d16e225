import gzip
import os
import sys

import numpy as np
import pytest

import anyreg
from anyreg.reading import following
from anyreg.reading.feeding import Feeder
from anyreg.reading.file import File

TEXT = b"y,note\n" + b"".join(b"%d,row %d\n" % (y % 7, y) for y in range(40))


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(following, "PAUSE", 0.002)


class Follower:
    """Steps the reader by hand, so that nothing depends on timing."""

    def __init__(self, path, model=None):
        self.path, self.model = path, model or anyreg.Regression("y ~ 1")
        self.steps = Feeder(self.model, lambda notice: None).follow(File(path), lambda: False)

    def after(self, data=b""):
        with self.path.open("ab") as file:
            file.write(data)
        next(self.steps), next(self.steps)
        return self.model.n


@pytest.fixture
def pipe(monkeypatch):
    """Follow standard input that holds some bytes and then ends."""

    def follow(data, model=None):
        reader, writer = os.pipe()
        os.write(writer, data)
        os.close(writer)
        with open(reader) as stdin:
            monkeypatch.setattr(sys, "stdin", stdin)
            follower = Follower("-", model)
            list(follower.steps)
        return follower.model

    return follow


@pytest.mark.parametrize(
    "text",
    [
        b'y,note\n1.5,"two\nlines, ""quoted"""\n2,5" nail\n\n4,x\n',
        b'\xef\xbb\xbf"y";"note"\r\n1,5;"a\r\nb"\r\n2;\r\n4;x\r\n',
        b"Sales\n\nnote,y\na,1.5\nb,2\nc,4\n",
        b'{"y": 1.5, "note": "\\""}\n{"y": 2}\n{"note": "no y"}\n{"y": null}\n{"y": 4}\n',
    ],
)
def test_a_file_written_byte_by_byte_is_read_as_a_whole(tmp_path, text):
    follower = Follower(tmp_path / "rows")
    counts = [follower.after(bytes([byte])) for byte in text]
    assert counts[-2:] == [2, 3]
    np.testing.assert_allclose(follower.model.summary()["estimate"], 2.5)


def test_an_open_quote_does_not_hold_back_the_later_rows_in_silence(tmp_path):
    follower = Follower(tmp_path / "rows.csv")
    assert follower.after(TEXT + b'1,"best\n') == 40
    with pytest.raises(anyreg.DataError, match="quote"):
        follower.after(b"2,fine\n" * 8)


def test_following_and_whole_reads_resume_each_other(tmp_path):
    first = Follower(path := tmp_path / "rows.csv")
    assert first.after(TEXT + b"1,ha") == 40
    second = Follower(path, first.model)
    assert (second.after(), second.after(b"lf\n")) == (40, 41)
    path.write_bytes(path.read_bytes() + b"2,unended")
    Feeder(first.model, print).add(File(path))
    third = Follower(path, first.model)
    assert (third.after(), third.after(b"\n3,x\n")) == (42, 43)


@pytest.mark.parametrize("text", [TEXT[:16], TEXT.replace(b"3,", b"4,") + b"1,x\n"])
def test_a_file_that_changed_is_refused_then_and_later(tmp_path, text):
    follower = Follower(tmp_path / "rows.csv")
    follower.after(TEXT)
    follower.path.write_bytes(text)
    with pytest.raises(anyreg.DataError, match="truncated or rewritten"):
        follower.after()
    with pytest.raises(anyreg.DataError, match=r"earlier version \(40 rows"):
        Follower(follower.path, follower.model).after()


def test_a_replaced_file_is_refused(tmp_path):
    follower = Follower(tmp_path / "rows.csv")
    follower.after(TEXT)
    follower.path.rename(tmp_path / "rows.csv.1")
    with pytest.raises(anyreg.DataError, match="replaced"):
        follower.after(TEXT)


@pytest.mark.parametrize("data", [gzip.compress(TEXT), TEXT.decode().encode("utf-16"), b"PAR1"])
def test_other_formats_are_refused(tmp_path, data):
    with pytest.raises(anyreg.DataError, match="cannot be followed"):
        Follower(tmp_path / "rows").after(data)


def test_the_last_line_of_a_pipe_counts(pipe):
    assert pipe(b"y\n1\n2").n == 2


def test_a_pipe_that_replays_is_not_counted_twice(pipe):
    model = pipe(TEXT)
    assert pipe(TEXT, model).n == 40
    assert pipe(TEXT + b"1,new\n", model).n == 41
    assert pipe(TEXT.replace(b"row", b"day"), model).n == 81


def test_a_misspelt_column_is_an_error(pipe):
    for text in (b"yy\n1\n", b"y" + TEXT):
        with pytest.raises(anyreg.DataError, match="no column 'y'"):
            pipe(text)


def test_a_pipe_that_replays_only_the_start_is_refused(pipe):
    start = b"y\n" + b"".join(b"%d\n" % (y * y) for y in range(30))
    model = pipe(start + b"1\n" * 50)
    with pytest.raises(anyreg.DataError, match="repeats rows"):
        pipe(start, model)
    assert model.n == 80


def test_a_followed_file_that_overlaps_a_counted_one_is_refused(tmp_path):
    lines = [b"%d,%d\n" % (at, at % 3) for at in range(100, 300)]
    first = Follower(tmp_path / "monday.csv")
    first.after(b"id,y\n" + b"".join(lines[:100]))
    second = Follower(tmp_path / "tuesday.csv", first.model)
    assert second.after(b"id,y\n" + b"".join(lines[100:])) == 200
    with pytest.raises(anyreg.DataError, match="repeats rows"):
        second.after(b"".join(lines[:50]))
    assert first.model.n == 200


def test_a_bad_byte_in_an_unused_column_stops_nothing(tmp_path):
    follower = Follower(tmp_path / "rows.csv")
    assert (follower.after(TEXT), follower.after(b"1,caf\x81\n")) == (40, 41)
    assert Follower(follower.path, follower.model).after(b"2,more\n") == 42
