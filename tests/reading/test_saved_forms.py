"""One table, saved in every ordinary way, gives the clean file's numbers or names the cause."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import zipfile
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import anyreg as ar
from anyreg.errors import DataError, OptionError
from anyreg.reading.file import File
from anyreg.reading.opening import open_file
from anyreg.reading.sources import open_source

FORMULA = "y ~ x + day + g"
ROWS = [["y", "x", "day", "g"], [1, 1234.5, "2024-02-01", "São"], [3, -0.25, "2024-02-13", "b"]]
CLEAN = "".join(",".join(map(str, row)) + "\n" for row in ROWS)
RECORDS = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]
GERMAN = "y;x;day;g\r\n1;1.234,5;01.02.2024;São\r\n3;-0,25;13.02.2024;b\r\n"
FIRST = (date(2024, 2, 1) - date(1970, 1, 1)).days


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def xlsx(**sheets):
    """The least that makes a workbook. A date is a serial number in a date's style."""

    def cell(value):
        if isinstance(value, date):
            return f'<c s="1"><v>{(value - date(1899, 12, 30)).days}</v></c>'
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        return f"<c><v>{value}</v></c>"

    parts = {
        "[Content_Types].xml": "<Types/>",
        "_rels/.rels": '<Relationships><Relationship Id="r" Target="xl/workbook.xml" Type="'
        'http://schemas.openxmlformats.org/officeDocument/2006/relationships/officeDocument"/>'
        "</Relationships>",
        "xl/styles.xml": '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs>'
        "</styleSheet>",
    }
    listed = links = ""
    for name, rows in sheets.items():
        body = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
        parts[f"xl/worksheets/{name}.xml"] = f"<worksheet><sheetData>{body}</sheetData></worksheet>"
        listed += f'<sheet name="{name}" r:id="{name}"/>'
        links += (
            f'<Relationship Id="{name}" Target="worksheets/{name}.xml" Type="http://schemas.'
            'openxmlformats.org/officeDocument/2006/relationships/worksheet"/>'
        )
    parts["xl/workbook.xml"] = f"<workbook><sheets>{listed}</sheets></workbook>"
    parts["xl/_rels/workbook.xml.rels"] = f"<Relationships>{links}</Relationships>"
    return zipped(parts)


def dated(first, second):
    return CLEAN.replace("2024-02-01", first).replace("2024-02-13", second)


FORMS = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",", "   "),
    "German Excel": GERMAN.encode("utf-8-sig"),
    "Unicode text": GERMAN.replace(";", "\t").encode("utf-16"),
    "big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "titles": "Sales, by day\n# from: y\n,,,\n\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "blank rows": CLEAN.replace("\n", "\n  \n,,,\n,\n"),
    "rows end with a separator": CLEAN.replace("o\n", "o,\n").replace("b\n", "b,\n"),
    "quotes after spaces": CLEAN.replace(",", ", ").replace("São", '"São"'),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "typeset": GERMAN.replace("1.234", "1\u00a0234").replace("-", "−"),
    "month first": dated("2/1/2024 12:00 AM", "2/13/2024 0:00"),
    "year first": dated("2024/02/01", "2024/2/13"),
    "month names": dated("1-Feb-24", '"February 13, 2024"'),
    "JSON Lines": "\n\n".join(map(json.dumps, RECORDS)),
    "JSON array": json.dumps(RECORDS, indent=1),
    "bz2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(GERMAN.encode("utf-16")),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped({"a/t.csv": CLEAN, "__MACOSX/a/._t.csv": "x"}),
    "xlsx": xlsx(
        notes=[["Read me"]],
        empty=[],
        data=[["Title"], ROWS[0], [1, 1234.5, date(2024, 2, 1), "São"], [3, "-0,25", *ROWS[2][2:]]],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(form, saved, read):
    reader, matrix, y = read(FORMULA, saved(FORMS[form]), time="day")
    assert reader.design.terms == ["Intercept", "x", "day", "g[T.b]"]
    assert matrix.tolist() == [[1, 1234.5, FIRST, 0], [1, -0.25, FIRST + 12, 1]]
    assert y.tolist() == [1, 3]


def test_dot_and_metrics_see_the_header_under_titles(saved, read):
    path = saved("Report;;;\n\n" + GERMAN.replace("x", "a-b"))
    assert read("y ~ .", path)[0].design.terms == ["Intercept", "a-b", "day", "g[T.b]"]
    assert ar.Experiment("g", ["a-b"]).update(path).n == 2


@pytest.mark.parametrize(
    ("cell", "option", "values", "message"),
    [
        ("1,234", {"decimal": ","}, 1.234, r"row 2: '1,234'.*--decimal.*File\(path, decimal="),
        ("1.234", {"decimal": ","}, 1234, "could be 1.234 or 1234"),
        ("01/02/2024", {"day_first": True}, FIRST, "row 2.*--day-first or --month-first.*day_f"),
        ("13/02/24", {"day_first": True}, FIRST + 12, "--day-first"),
    ],
)
def test_an_ambiguous_cell_needs_its_option(cell, option, values, message, saved, read):
    path = saved(f"y;x\n1;\n2;{cell}\n")
    with pytest.raises(DataError, match=message):
        read("y ~ x", path)
    assert read("y ~ x", File(path, **option))[1][0, 1] == values


@pytest.mark.parametrize(
    ("early", "late", "first", "last"),
    [
        ("1.234", "2,5", 1234, 2.5),
        ("1,234", "2.5", 1234, 2.5),
        ("7", "2,5", 7, 2.5),
        ("01/02/2024", "13/02/2024", FIRST, FIRST + 12),
        ("02/01/2024", "02/13/2024", FIRST, FIRST + 12),
    ],
)
def test_late_evidence_settles_early_cells(early, late, first, last, saved, read):
    path = saved("y;x;note\n" + f"1;{early};{'.' * 20}\n" * 50_000 + f"1;{late};\n")
    assert read("y ~ x", path)[1][[0, -1], 1].tolist() == [first, last]


@pytest.mark.parametrize(("early", "late"), [("1.234", '"2,5"'), ("13/02/2024", "02/13/2024")])
def test_late_contradictions_are_refused(early, late, saved, read):
    path = saved("y,x,note\n" + f"1,{early},{'.' * 20}\n" * 50_000 + f"1,{late},\n")
    with pytest.raises(DataError, match=r"row 50,001: .* needs --"):
        read("y ~ x", path)


def test_stored_numbers_and_labels_are_not_respelled(saved, read):
    book = saved(xlsx(data=[["y", "g"], [1.234, "1,234"], ["1.234", "1.234"]]))
    reader, _, y = read("y ~ C(g)", File(book, decimal=","))
    assert (y.tolist(), reader.design.terms[1:]) == ([1.234, 1234], ["C(g)[T.1.234]"])


def test_missing_values_and_booleans(saved, read):
    path = saved("y,x\nt,.\nf,None\nY,\\N\nN,-999.0\nWAHR,4\nf,5\n")
    reader, matrix, y = read("y ~ x", File(path, missing=["-999"]))
    assert (y.tolist(), matrix[:, 1].tolist(), reader.intake.counts.left_out) == ([1, 0], [4, 5], 4)


def test_sheets_that_both_fit_need_a_choice(saved, read):
    path = saved(xlsx(old=ROWS[:2], new=ROWS))
    with pytest.raises(DataError, match=r"'old', 'new'\. Choose one with --sheet"):
        read(FORMULA, path)
    with pytest.raises(DataError, match="Did you mean 'new'"):
        read(FORMULA, File(path, sheet="neww"))
    assert [len(read(FORMULA, File(path, sheet=sheet))[2]) for sheet in (1, "new")] == [1, 2]


def test_json_keys_and_decimals_may_come_late(saved, read):
    path = saved('{"y": 1}\n' * 300 + '{"y": 2.5, "x": 3}\n')
    reader, _, y = read("y ~ x", path)
    assert (y.tolist(), reader.intake.counts.left_out) == ([2.5], 300)


def test_a_folder_is_one_batch_in_natural_order(saved, tmp_path, read):
    saved("x;y\n3,5;3\n", "part-10.csv")
    saved(gzip.compress(b"y,x\n1,1\n"), "part-1.csv.gz")
    pq.write_table(pa.table({"x": [1.5], "y": [2]}), tmp_path / "part-2.parquet")
    saved("", "part-3.csv")
    for litter in ("_SUCCESS", ".part-1.crc"):
        saved("junk", litter)
    for path in (tmp_path, tmp_path / "part-*"):
        _, matrix, y = read("y ~ center(x)", path)
        assert (y.tolist(), matrix[:, 1].tolist()) == ([1, 2, 3], [-1, -0.5, 1.5])


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("y,x\n1,2\n1,oops\n", r"row 2 of '\S+b.csv': 'oops'"),
        ("y,z\n1,2\n", r"In '\S+b.csv': There is no column 'x'"),
        ("y,x\n1,2\n1,2\n1\n", r"b.csv' has 1 cells in row 3 \("),
    ],
)
def test_errors_in_a_folder_name_the_file(second, message, saved, tmp_path, read):
    saved("y,x\n1,2\n", "a.csv")
    saved(second, "b.csv")
    with pytest.raises(DataError, match=message):
        read("y ~ x", tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_new_lines_are_read_as_the_file_was(encoding, saved, read):
    start = ("Umsätze\r\n" + GERMAN).encode(encoding)
    grown = ("Umsätze\r\n" + GERMAN + "5;1.234;01.02.2024;São\r\n").encode(encoding)
    with open_source(
        File(saved(start), encoding=encoding if encoding == "cp1252" else None)
    ) as source:
        read(FORMULA, source)
    settled = pickle.loads(pickle.dumps(source.settled))
    with open_file(settled, source.preamble + grown[len(start) :]) as more:
        more.first_row = 2
        assert read("y ~ x + day", more)[1].tolist() == [[1, 1234, FIRST]]
        with pytest.raises(DataError, match="row 3: 'São'"):
            read("g ~ x", more)


@pytest.mark.parametrize("option", [{"separator": ";;"}, {"decimal": ";"}, {"encoding": "ansii"}])
def test_bad_options(option):
    with pytest.raises(OptionError, match=next(iter(option))):
        File("data.csv", **option)


def test_an_id_used_as_a_category_is_refused_by_name():
    ids = pa.array(np.arange(1_000_000)).cast(pa.string())
    frame = pa.table({"y": np.zeros(len(ids)), "arm": np.arange(len(ids)) % 2, "user": ids})
    for run in (
        lambda: ar.fit("y ~ user", frame),
        lambda: ar.Experiment("arm", ["y"], covariates=["user"]).update(frame),
        lambda: ar.Experiment("user", ["y"]).update(frame),
    ):
        with pytest.raises(DataError, match=r"'user' has .* an id"):
            run()
