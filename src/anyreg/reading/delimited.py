"""Stream CSV and its relatives with pyarrow."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from anyreg.errors import DataError
from anyreg.reading.cells import Chunk, RowSample
from anyreg.reading.decoding import BLOCK_BYTES, CARRY, DecodedText, legible
from anyreg.reading.quotes import Quoting, may_span_lines
from anyreg.reading.sampling import scattered_lines
from anyreg.reading.written import HEADER_LINES, Headed, Line, commonest, in_chunks, likely_header

_SEPARATORS = "\t;|, "  # of two that fit as well, the later is likelier to be inside cells
# The end of a file that is searched for a row of totals.
_TAIL_BYTES = 1 << 14
# The start of a file that is always searched for a stray quote, before its cells can mislead.
_CHECKED_BYTES = 1 << 16


class Delimited(Headed):
    """Text with a separator between cells."""

    def __init__(self, text: DecodedText, shown: str) -> None:
        super().__init__(text.file, shown)
        self._source = text
        self._lines = {one: list(self._split(one)) for one in text.file.separator or _SEPARATORS}
        self._separators = sorted(filter(self._lines.get, self._lines), key=self._fit, reverse=True)
        if not self._separators:
            raise DataError(f"{shown} is empty.")
        self.adopt(likely_header(self._lines[self._separators[0]]))

    def lines(self) -> Iterator[Line]:
        # Words in a title or in a longer name are not columns.
        spaced = self._separators[0] == " "
        return (x for one in self._separators if spaced or one != " " for x in self._lines[one])

    def adopt(self, header: Line) -> None:
        super().adopt(header)
        self.settled = replace(self.settled, separator=header.reading)
        self.preamble = self._source.original(header.end)
        self.points = header.reading == ","

    def raw(self, names: Sequence[str]) -> Iterator[Chunk]:
        separator, path = self.header.reading, self._source.path
        start = self._source.offset(self.header.end)
        with path.open("rb") as file:
            file.seek(max(start, path.stat().st_size - _TAIL_BYTES))
            tail = file.read(_TAIL_BYTES).decode(errors="replace").replace('"', "")
        self.refuse_totals(line.split(separator) for line in tail.splitlines())
        places = {name: self.names.index(name) for name in names}
        # Further on, `_blocks` needs to look only if the rows and the lines differ in number.
        self._refuse_stray_quote(None if self._is_padded() else max(start, _CHECKED_BYTES))
        if start >= path.stat().st_size:
            return iter(())
        if self._is_padded():
            return in_chunks(self._padded_rows(path, start), places)
        return self._blocks(path, start, places)

    def sample(self, names: Sequence[str], rows: int, seed: int) -> RowSample:
        start, rng = self._source.offset(self.header.end), np.random.default_rng(seed)
        found = None if self._is_padded() else scattered_lines(self._source.path, start, rows, rng)
        if found is None:
            with suppress(DataError):
                return super().sample(names, rows, seed)
            # Read leniently, so that one column's bad bytes do not hide the others.
            with self._source.path.open("rb") as file:
                file.seek(start)
                found = [line.rstrip(b"\r\n") for line in islice(file, 2 * rows)], 1.0
        # A line with an odd quote is a piece of a row, and would swallow its neighbours.
        lines = [line for line in found[0] if not line.count(b'"') % 2]
        places = {name: str(self.names.index(name)) for name in names}
        table = pyarrow.csv.read_csv(
            io.BytesIO(b"\n".join(lines).decode(errors="replace").encode()),
            pyarrow.csv.ReadOptions(
                use_threads=False, column_names=list(map(str, range(self._width())))
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.header.reading, invalid_row_handler=lambda _: "skip"
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(places.values(), pa.string()),
                include_columns=list(places.values()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        columns = {name: self._blanked(table[place]) for name, place in places.items()}
        return RowSample([Chunk(columns, table.num_rows)], found[1])

    def _is_padded(self) -> bool:
        """pyarrow takes neither runs of spaces as one, nor a quote after a space as a quote."""
        separator = self.header.reading
        return separator == " " or f'{separator} "' in self._source.head

    def _split(self, separator: str) -> Iterator[Line]:
        head = io.StringIO(self._source.head, newline="")
        with suppress(csv.Error):  # a cell that runs on is for `raw` to report
            for cells in islice(_rows(head, separator), HEADER_LINES):
                if any(cells := [legible(cell.strip()) for cell in cells]):
                    yield Line(cells, separator, head.tell())

    def _fit(self, separator: str) -> tuple[bool, float]:
        """Whether the separator splits most lines, and the share of lines that it splits alike."""
        lines = self._lines[separator]
        widths = [len(line.cells) for line in lines]
        width = commonest(widths)
        header = likely_header(lines).cells
        # A line that starts with a number is data that has been split at a decimal comma.
        named = len(header) > 1 and not re.fullmatch(r"[-+\d.,/: ]+", "".join(header))
        if separator == " ":
            return named and not re.search("[\t;|,]", "".join(header)) and len(set(widths)) == 1, 0
        return named, widths.count(width) / len(widths) if named else separator == ","

    def _width(self) -> int:
        """The cells in a row. Only the header, or only the rows, may end with a separator."""
        lines = self._lines[self.header.reading]
        rows = [line.cells for line in lines if line.end > self.header.end]
        width = commonest(map(len, rows))
        shared = min(width, len(self.names))
        spare = any(any(cells[shared:]) for cells in (self.names, *rows))
        return len(self.names) if spare or not rows else width

    def _padded_rows(self, path: Path, start: int) -> Iterator[list[str]]:
        width = len(self.names)
        with path.open("rb") as file:
            file.seek(start)
            text = io.TextIOWrapper(file, "utf-8", CARRY, newline="")
            rows = (row for row in _rows(text, self.header.reading) if "".join(row).strip())
            for number, row in enumerate(rows, 1):
                if any(self.names[len(row) :]) or "".join(row[width:]).strip():
                    raise self._ragged(number, len(row), self.header.reading.join(row))
                yield row

    def _blocks(self, path: Path, start: int, places: dict[str, int]) -> Iterator[Chunk]:
        total, rows = path.stat().st_size - start, 0
        blank = f" \t{self.header.reading}\x1a"
        # pyarrow prints a traceback if it must hand a handler a row that does not decode, so there
        # is none until a row of only spaces and separators calls for it.
        for handler in (None, lambda row: "error" if row.text.strip(blank) else "skip"):
            try:
                read = 0
                for blocks, batch in enumerate(self._batches(path, start, places, handler), 1):
                    if (new := (read := read + batch.num_rows) - rows) > 0:
                        columns = {name: batch[str(at)][-new:] for name, at in places.items()}
                        rows = read
                        yield Chunk(columns, new, min(1.0, blocks * BLOCK_BYTES / total))
                break
            except pa.ArrowInvalid as error:
                found = re.search(r"Row #(\d+): Expected \d+ columns, got (\d+): (.*)", str(error))
                if found and not handler and not found[3].removesuffix("...").strip(blank):
                    continue
                self._refuse_stray_quote()
                if found:
                    raise self._ragged(int(found[1]), int(found[2]), found[3]) from error
                raise
        if start + total > _CHECKED_BYTES and may_span_lines(path, start, rows):
            self._refuse_stray_quote()

    def _batches(self, path: Path, start: int, places: dict[str, int], handler: Any) -> Any:
        types = {str(place): pa.string() for place in places.values()} or {"0": pa.binary()}
        stream = pa.OSFile(str(path))
        stream.seek(start)
        return pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(
                block_size=BLOCK_BYTES,
                use_threads=False,
                column_names=list(map(str, range(self._width()))),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.header.reading, newlines_in_values=True, invalid_row_handler=handler
            ),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def _refuse_stray_quote(self, stop: int | None = None) -> None:
        """Both parsers let an open quote swallow the rows up to the next quote, or the end."""
        path, separator = self._source.path, self.header.reading
        quoting = Quoting(separator, padded=self._is_padded())
        stray = quoting.stray(path, self._source.offset(0), stop or path.stat().st_size)
        if stray is None:
            return
        place, start = "its header", self._source.offset(self.header.end)
        if stray.start >= start:
            place = f"row {self.first_row + quoting.rows(path, start, stray.start) + 1:,}"
        raise DataError(
            f"{self.shown} has a quote in {place} ({stray.line!r}) that {stray.fault}. Remove it, "
            'or put the cell in quotes and double those inside it, as in "27"" screen".'
        )

    def _ragged(self, row: int, cells: int, text: str) -> DataError:
        return DataError(
            f"{self.shown} has {cells} cells in row {self.first_row + row:,} ({text[:80]!r}), but "
            f"{len(self.names)} in its header. Quote cells that hold {self.header.reading!r}, and "
            "remove notes and cut-off lines. If that is not the separator, give --separator."
        )


def _rows(text: Any, separator: str) -> Iterator[list[str]]:
    return csv.reader(text, delimiter=separator, skipinitialspace=True)
