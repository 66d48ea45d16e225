"""Stray quotes, archives of several streams and totals: each row counts, or the file is refused."""

import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from anyreg.errors import DataError
from anyreg.reading.totals import TotalsWatch


def noted(notes, separator=",", rows=600, place=2, usual="ok", end="\n"):
    def line(cells, note):
        return separator.join([*cells[:place], note, *cells[place:]]) + end

    body = (line([f"{at % 7}", f"{at % 5}.5"], notes.get(at + 1, usual)) for at in range(rows))
    return line(["x", "y"], notes.get(0, "note")) + "".join(body)


@pytest.mark.parametrize("separator", [",", "\t", " ", ", "])
@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize(
    "notes", [{300: '"cut'}, {300: '"best', 301: '27"'}, {300: '"a', 500: '27"x'}, {599: '"a'}]
)
def test_a_stray_quote_is_refused_by_its_row(separator, place, notes, saved, read):
    path = saved(noted({1: '"ok"'} | notes, separator, place=place))
    with pytest.raises(DataError, match=f"quote in row {min(notes)} .*double those"):
        read("y ~ x", path)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "notes", [{9000: '"cut'}, {130_000: '"a', 130_001: '27"'}, {139_999: '"cut'}]
)
def test_a_stray_quote_far_into_a_file(notes, end, saved, read):
    text = noted({8000: '"two\nlines"'} | notes, rows=140_000, usual="." * 20, end=end)
    with pytest.raises(DataError, match=f"quote in row {min(notes):,} "):
        read("y ~ x", saved(text))


def test_a_stray_quote_in_the_header_or_among_quoted_cells(saved, read):
    with pytest.raises(DataError, match="quote in its header"):
        read("y ~ x", saved(noted({0: '"note', 300: '27"'})))
    with pytest.raises(DataError, match="quote in row 9 "):
        read("y ~ x", saved(gzip.compress(noted({9: '"cut'}, usual='"ok"').encode())))


@pytest.mark.parametrize("separator", [",", "\t", " ", ", "])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_cells_of_several_lines_are_read(separator, place, saved, read):
    notes = {
        1: '"12 Main St\nSpringfield, IL, 62701"',
        50: '27"',
        300: '"He said ""no"",\n\nand left, at 5, or so\n"',
        600: '"a\r\nb"',
    }
    path = saved(noted(notes, separator, place=place))
    assert len(read("y ~ x", path)[2]) == 600


def test_a_late_line_of_spaces_repeats_no_row(saved, read):
    text = noted({120_000: "ok\n  "}, rows=140_000, usual="." * 20)
    assert len(read("y ~ x", saved(text))[2]) == 140_000


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_footer_that_does_not_decode_is_only_a_ragged_row(saved, read):
    with pytest.raises(DataError, match="1 cells in row 601"):
        read("y ~ x", saved(noted({}).encode() + b"\xa9 2024\n"))


PACKERS = {
    "xz": lzma.compress,
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize("kind", PACKERS)
def test_every_stream_is_read_or_the_archive_is_refused(kind, saved, read):
    first, second = map(PACKERS[kind], (b"y,x\n1,2\n", b"3,4\n"))
    padded = [first + bytes(4) + second, first + bytes(1 << 17) + second + bytes(8)]
    damaged = [first + b"?" + second[1:], first + second[:-5], first + second[:2]]
    for content in [first + second, *(padded if kind == "xz" else ())]:
        assert read("y ~ x", saved(content))[2].tolist() == [1, 3]
    for content in [*damaged, *(() if kind == "xz" else padded)]:
        with pytest.raises(DataError, match="damaged or cut short"):
            read("y ~ x", saved(content))


def test_joined_zip_archives_are_refused(saved, read):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", "y,x\n1,2\n")
    with pytest.raises(DataError, match="several zip archives"):
        read("y ~ x", saved(2 * buffer.getvalue()))


def summed(rows):
    return rows.sum().to_frame().T


def groups(rows):
    return [rows[:4], rows[4:100], rows[100:]]


LAYOUTS = {
    "last": lambda rows: [rows, summed(rows)],
    "first": lambda rows: [summed(rows), rows],
    "middle": lambda rows: [rows[: len(rows) // 2], summed(rows), rows[len(rows) // 2 :]],
    "rounded": lambda rows: [rows, summed(rows).round()],
    "rounded rows": lambda rows: [rows.round(), summed(rows).round()],
    "then means": lambda rows: [rows, summed(rows), summed(rows) / len(rows)],
    "subtotals": lambda rows: [one for part in groups(rows) for one in (part, summed(part))],
    "pivot": lambda rows: (
        [one for part in groups(rows) for one in (summed(part), part)] + [summed(rows)]
    ),
    "summary": lambda rows: [rows, *map(summed, groups(rows))],
    "one column": lambda rows: [rows, summed(rows).assign(x=50)],
}


@pytest.mark.parametrize(
    ("layout", "size"), [*((layout, 300) for layout in LAYOUTS), ("middle", 200_000)]
)
def test_a_row_that_sums_others_is_refused(layout, size, saved, read):
    rows = pd.DataFrame(np.random.default_rng(0).normal(50, 9, (size, 2)), columns=["x", "y"])
    text = pd.concat(LAYOUTS[layout](rows.round(2))).round(2).to_csv(index=False)
    place = {"last": 301, "first": 1, "middle": f"{size // 2 + 1:,}"}.get(layout, r"\d+")
    with pytest.raises(DataError, match=f"row of totals: row {place} "):
        read("y ~ x", saved(text))


CLEAN = {
    "rare events": lambda rng, n: rng.random(n) < 3 / n,
    "counts": lambda rng, n: rng.poisson(2, n),
    "centred": lambda rng, n: ((x := rng.normal(size=n)) - x.mean()).round(3),
    "normal": lambda rng, n: rng.normal(size=n).round(2),
    "outlier": lambda rng, n: np.append(rng.exponential(size=n - 1), n * rng.lognormal()).round(2),
    "prices": lambda rng, n: rng.choice([9.99, 19.98, 29.97, 5], n) * (rng.random(n) < 4 / n),
    "heavy": lambda rng, n: rng.pareto(0.8, n).round(),
    "doubling": lambda rng, n: 2.0 ** np.arange(n).clip(max=30),
}


@pytest.mark.parametrize("kind", CLEAN)
def test_clean_columns_seldom_seem_to_have_totals(kind):
    rng, alarms = np.random.default_rng(0), 0
    for size in [4, 6, 10, 30, 300] * 20:
        watch = TotalsWatch()
        watch.add({name: CLEAN[kind](rng, size).astype(float) for name in "xy"}, size)
        alarms += watch.found() is not None
    assert alarms <= 1
