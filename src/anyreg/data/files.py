"""Stream CSV, gzipped CSV and Parquet files with pyarrow."""

import csv
import io
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from anyreg.data.cells import Chunk, Source, chunk_rows
from anyreg.data.file import File
from anyreg.errors import DataError

_BLOCK_BYTES = 1 << 20  # pyarrow reads up to 32 blocks ahead
_REMEDY = "Save it as comma-separated UTF-8 text with the header first, or as Parquet."
_OTHER_FORMATS = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "is a spreadsheet or a zip archive",
    (b"\xff\xfe", b"\xfe\xff"): "is encoded as UTF-16",
    (b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "is compressed, but not with gzip",
    (b'{"', b"[{", b"[\n", b"{\n"): "is JSON",
}


@contextmanager
def open_file(options: File, data: bytes | None = None) -> Iterator[Source]:
    """Open a local file, or standard input for "-". Its first bytes give its format."""
    name = str(options.path)
    shown = "Standard input" if name == "-" else f"The file {name!r}"
    with ExitStack() as stack:
        with _reading(shown):
            path = Path(name).expanduser()
            if name != "-" and path.is_dir():
                raise DataError(f"{name!r} is a folder. Name one CSV or Parquet file.")
            if name != "-" and not path.exists():
                hint = " Only local files are read: download it first." if "://" in name else ""
                raise DataError(f"{shown} does not exist.{hint}")
            if data is not None or name == "-" or not path.is_file():
                # A pipe can be read only once, and Parquet and `time` need more.
                stream = sys.stdin.buffer if name == "-" else stack.enter_context(path.open("rb"))
                stream = stream if data is None else io.BytesIO(data)
                path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "input"
                with path.open("wb") as copy:
                    shutil.copyfileobj(stream, copy)
            with path.open("rb") as file:
                magic = file.read(8)
            for starts, cause in _OTHER_FORMATS.items():
                if magic.startswith(starts):
                    raise DataError(f"{shown} {cause}. {_REMEDY}")
            source = (
                _Parquet(path, shown)
                if magic.startswith(b"PAR1")
                else _Csv(path, shown, gzipped=magic.startswith(b"\x1f\x8b"))
            )
            source.settled = options
            if isinstance(source, _Csv) and not source._gzipped:
                with path.open("rb") as file:
                    source.preamble = file.readline()
        yield source


@contextmanager
def _reading(shown: str) -> Iterator[None]:
    """Put the readers' own errors in the user's terms."""
    try:
        yield
    except (OSError, RuntimeError, csv.Error, pa.ArrowException) as error:
        text = str(error)
        if ragged := re.search(r"Row #(\d+): Expected (\d+) columns, got (\d+): (.{0,80})", text):
            line, expected, found, cells = ragged.groups()
            cause = (
                f"has {found} cells in row {int(line) - 1:,} ({cells!r}), but {expected} in its "
                "header. Quote cells that hold commas, and remove notes and cut-off lines."
            )
        elif "invalid UTF8" in text:
            cause = f"is not encoded as UTF-8. {_REMEDY}"
        elif "straddl" in text:
            cause = "has a quote that is never closed, or a row of more than 1 MB."
        elif isinstance(error, OSError) and error.strerror:
            cause = f"cannot be read: {error.strerror}."
        else:
            cause = f"is damaged or cut short: {text}"
        raise DataError(f"{shown} {cause}") from error


def _ahead(batches: Iterator[Any]) -> Iterator[Any]:
    """Decode the next batch, which needs no GIL, while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


class _Parquet(Source):
    is_file = True

    def __init__(self, path: Path, shown: str) -> None:
        self._path, self._shown = path, shown
        self.names = self._open(()).schema_arrow.names

    def _open(self, labels: Collection[str]) -> Any:
        from pyarrow.parquet import ParquetFile

        # Without the last two options a whole row group is held at once.
        file = pa.OSFile(str(self._path))
        return ParquetFile(
            file, read_dictionary=list(labels), pre_buffer=False, buffer_size=1 << 16
        )

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        with _reading(self._shown):
            text = [
                field.name
                for field in self._open(()).schema_arrow
                if "string" in str(field.type)[:12]
            ]
            file = self._open(set(text) & set(self.labels))
            done, total = 0, file.metadata.num_rows
            batches = file.iter_batches(
                chunk_rows(len(names)), columns=list(names), use_threads=False
            )
            for batch in _ahead(batches):
                done += batch.num_rows
                yield Chunk({name: batch[name] for name in names}, batch.num_rows, done / total)


class _Csv(Source):
    """Cells are read as text, since types guessed from the first block can be wrong later."""

    typed = False
    is_file = True

    def __init__(self, path: Path, shown: str, *, gzipped: bool) -> None:
        self._path, self._shown, self._gzipped = path, shown, gzipped
        head = self._open().read(_BLOCK_BYTES).decode("utf-8-sig", errors="replace")
        self._lines = list(islice(filter(None, csv.reader(io.StringIO(head, newline=""))), 20))
        if not self._lines or not head.strip():
            raise DataError(f"{shown} is empty.")
        self.names = [name.strip() for name in self._lines[0]]
        if re.search("[\0\ufffd]", "".join(self.names)):
            raise DataError(f"{shown} is not text encoded as UTF-8. {_REMEDY}")

    def require(self, names: Sequence[str]) -> None:
        for name in (name for name in names if name not in self.names):
            for separator in ";\t| ":
                parts = re.split(f"[{separator}]", ",".join(self.names))
                alone = separator != " " or len(self.names) == 1
                if alone and name in (part.strip(' "') for part in parts):
                    raise DataError(f"{self._shown} is separated by {separator!r}. {_REMEDY}")
            later = (line for line in self._lines[1:] if len(line) >= len(names))
            if any(set(names) <= {cell.strip() for cell in line} for line in later):
                raise DataError(f"{self._shown} has title rows above its header. {_REMEDY}")
        super().require(names)

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        header = self._lines[0]
        written = {name: header[self.names.index(name)] for name in names}
        types = {header[-1]: pa.binary()} | dict.fromkeys(written.values(), pa.string())
        with _reading(self._shown):
            total, last = self._text_bytes(), b""
            reader = pyarrow.csv.open_csv(
                self._open(),
                pyarrow.csv.ReadOptions(block_size=_BLOCK_BYTES, use_threads=False),
                pyarrow.csv.ParseOptions(newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
            for blocks, batch in enumerate(_ahead(iter(reader))):
                done = blocks * _BLOCK_BYTES
                fraction = min(1.0, (done + _BLOCK_BYTES) / total) if done < total else None
                if batch.num_rows:
                    last = batch[header[-1]][-1:].cast(pa.binary())[0].as_py() or b""
                    columns = {name: batch[written[name]] for name in names}
                    yield Chunk(columns, batch.num_rows, fraction)
        # pyarrow lets an open quote in the last column swallow the rest of the file.
        if last.count(b"\n") > 1 and last.count(b",") >= len(header) - 1 and last.endswith(b"\n"):
            start = last[:40].decode(errors="replace")
            raise DataError(f"{self._shown} has a quote that is never closed, before {start!r}.")

    def _open(self) -> Any:
        return pa.input_stream(str(self._path), compression="gzip" if self._gzipped else None)

    def _text_bytes(self) -> int:
        """The length of the text. A gzip file ends with it, modulo 4 GB."""
        if not self._gzipped:
            return self._path.stat().st_size
        with self._path.open("rb") as file:
            file.seek(-4, io.SEEK_END)
            return int.from_bytes(file.read(), "little")
