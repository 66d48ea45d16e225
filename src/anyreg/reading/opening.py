"""Open a file or standard input. A file's first bytes give its format."""

import io
import lzma
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from anyreg.errors import DataError, OptionError
from anyreg.reading.arrow_ipc import ArrowFile
from anyreg.reading.cells import Chunk, RowSample, Source, chunk_rows
from anyreg.reading.decoding import DecodedText
from anyreg.reading.delimited import Delimited
from anyreg.reading.file import File
from anyreg.reading.jsonlines import JsonLines
from anyreg.reading.magic import MAGIC_BYTES, binary_format
from anyreg.reading.sampling import scattered
from anyreg.reading.written import ahead, not_text, reading
from anyreg.reading.xz import XzStreams

UNPACKING_ERRORS = (lzma.LZMAError, zipfile.BadZipFile, zlib.error)
_WORKBOOK_PARTS = {"[Content_Types].xml", "META-INF/manifest.xml"}
# A sample opens so many row groups of a Parquet file, each with a dictionary for every column.
_SAMPLED_GROUPS = 4
# A column of Parquet that takes more for each row is not just codes into a short dictionary.
_CODE_BYTES = 2


@contextmanager
def open_file(file: File, data: bytes | None = None) -> Iterator[Source]:
    """Open a local file, standard input for "-", or `data` under the file's name."""
    name = str(file.path)
    shown = "Standard input" if name == "-" else f"The file {name!r}"
    with ExitStack() as stack:
        with reading(shown, *UNPACKING_ERRORS):
            path = on_disk(name, stack) if data is None else spooled(io.BytesIO(data), stack)
            if not path.exists():
                hint = " Only local files are read: download it first." if "://" in name else ""
                raise DataError(f"{shown} does not exist.{hint}")
            if (packed := unpacking(path, shown)) is not None:
                with packed:
                    path = spooled(packed, stack)
            source = _reader(file, path, shown, partial(_scratch, stack), packed=packed is not None)
        yield source


def spooled(stream: Any, stack: ExitStack) -> Path:
    """A copy on disk, until the stack closes. A pipe can be read only once."""
    with (path := _scratch(stack)).open("wb") as copy:
        shutil.copyfileobj(stream, copy, 1 << 20)
    return path


def on_disk(name: str, stack: ExitStack) -> Path:
    """The file itself, or a copy of a pipe or, for "-", of standard input."""
    path = Path(name).expanduser()
    if name == "-":
        return spooled(sys.stdin.buffer, stack)
    if path.exists() and not path.is_file():
        return spooled(stack.enter_context(path.open("rb")), stack)
    return path


def _scratch(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory())) / "input"


def _format(path: Path) -> str | None:
    with path.open("rb") as stream:
        return binary_format(stream.read(MAGIC_BYTES))


def unpacking(path: Path, shown: str) -> Any:
    """A stream of what a compressed file holds, or None if it is not compressed."""
    kind = _format(path)
    if kind in ("gzip", "bz2", "zstd"):
        return pa.input_stream(str(path), compression=kind)
    if kind == "xz":
        return io.BufferedReader(XzStreams(path))
    if kind != "zip":
        return None
    with zipfile.ZipFile(path) as archive:
        if _WORKBOOK_PARTS.intersection(archive.namelist()):
            return None
        if min((member.header_offset for member in archive.infolist()), default=0):
            raise DataError(f"{shown} is several zip archives joined into one. Unpack each.")
        names = [name for name in archive.namelist() if not re.search(r"(^|/)\.|/$", name)]
        if len(names) != 1:
            raise DataError(
                f"{shown} is a zip archive of {len(names)} files. "
                "Unpack it, and name a file or the folder."
            )
        return archive.open(names[0])


def _reader(
    file: File, path: Path, shown: str, scratch: Callable[[], Path], *, packed: bool
) -> Source:
    kind = _format(path)
    if kind in ("parquet", "feather", "arrow stream"):
        if file.missing:
            raise OptionError(f"{shown} has types, so `missing` does not apply. Store nulls.")
        if kind == "parquet":
            return _Parquet(file, path, shown)
        source = ArrowFile(path, shown, indexed=kind == "feather")
        source.settled, source.is_file = file, True
        return source
    if kind in ("zip", "xls"):
        from anyreg.reading.workbooks import Workbook

        return Workbook(file, path, shown)
    text = DecodedText(file, path, scratch, packed=packed)
    if re.match("[^\r\n]*\0", text.head):
        raise not_text(shown, text.file.encoding)
    # JSON under a comment or a code fence is still JSON, and gets JSON's errors.
    if re.match(r'((//|`).*\n)*\s*(\[\s*)?\{\s*["}]', text.head):
        return JsonLines(text, shown)
    return Delimited(text, shown)


class _Parquet(Source):
    is_file = True

    def __init__(self, file: File, path: Path, shown: str) -> None:
        self.settled, self._path, self._shown = file, path, shown
        self.names = self._open(()).schema_arrow.names

    def _open(self, labels: Collection[str]) -> Any:
        from pyarrow.parquet import ParquetFile

        return ParquetFile(
            pa.OSFile(str(self._path)),
            read_dictionary=list(labels),
            coerce_int96_timestamp_unit="us",  # nanoseconds wrap round after the year 2262
            # Without these two a whole row group is held at once.
            pre_buffer=False,
            buffer_size=1 << 16,
        )

    def _repeating(self, names: Collection[str]) -> set[str]:
        """Those with few different texts. Arrow would hash the others to make a dictionary."""
        file = self._open(())
        text = {field.name for field in file.schema_arrow if "string" in str(field.type)[:12]}
        first = [file.metadata.row_group(0)] if file.num_row_groups else []
        varied = {
            column.path_in_schema
            for group in first
            for column in map(group.column, range(group.num_columns))
            if column.total_uncompressed_size > _CODE_BYTES * group.num_rows
        }
        return text.intersection(map(self.written, names)) - varied

    def _columns(self, rows: Any, names: Sequence[str]) -> dict[str, Any]:
        return {name: rows[self.written(name)] for name in names}

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        with reading(self._shown):
            file = self._open(self._repeating(self.labels))
            done, total = 0, file.metadata.num_rows
            batches = file.iter_batches(
                chunk_rows(len(names)), columns=list(map(self.written, names)), use_threads=False
            )
            for batch in ahead(batches):
                done += batch.num_rows
                yield Chunk(self._columns(batch, names), batch.num_rows, done / total)

    def scan(self, names: Sequence[str]) -> Iterator[Chunk]:
        with reading(self._shown):
            file, own = self._open(self._repeating(names)), list(map(self.written, names))
            for batch in file.iter_batches(chunk_rows(len(names)), None, own, use_threads=False):
                yield Chunk(self._columns(batch, names), batch.num_rows)

    def sample(self, names: Sequence[str], rows: int, seed: int) -> RowSample:
        """Only the start of a row group can be read cheaply, so fewer groups are read through."""
        file = self._open(())
        groups, total = file.num_row_groups, file.metadata.num_rows
        if groups < _SAMPLED_GROUPS or total <= 2 * rows:
            return super().sample(names, rows, seed)
        count, batches, own = _SAMPLED_GROUPS, list[Any](), list(map(self.written, names))
        for group in scattered(groups, count, np.random.default_rng(seed)):
            batches += islice(file.iter_batches(rows // count, [group], own, use_threads=False), 1)
        table = pa.Table.from_batches(batches)
        return RowSample([Chunk(self._columns(table, names), len(table))], len(table) / total)
