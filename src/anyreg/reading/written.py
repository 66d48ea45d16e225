"""What CSV files, workbooks and JSON share: cells as people write them, and a header to find."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from anyreg.errors import DataError
from anyreg.reading.cells import Chunk, Source, chunk_rows
from anyreg.reading.column_types import cast_text
from anyreg.reading.file import File
from anyreg.reading.notation import Notation
from anyreg.reading.totals import TotalsWatch

T = TypeVar("T")
# How far down the header is looked for, below titles and notes.
HEADER_LINES = 200
_TOTAL = re.compile(
    r"(grand |sub)?tota+l[es]?|sum|summe|gesamt(ergebnis)?|average|итого|合计|合計", re.IGNORECASE
)


class Line(NamedTuple):
    """A line that may be the header, under one separator or on one sheet: its `reading`."""

    cells: list[str]
    reading: str
    end: int  # where the rows start, if it is the header


class Written(Source):
    """Cells are yielded as text, since types guessed from the first rows can be wrong later."""

    typed = False
    is_file = True
    points = False  # whether 1.234 is taken to have a decimal point

    def __init__(self, file: File, shown: str) -> None:
        self.settled, self.shown = file, shown
        self._decimal_given = file.decimal is not None

    def raw(self, names: Sequence[str]) -> Iterator[Chunk]:
        """Yield Arrow text as written, or lists of cells of any type."""
        raise NotImplementedError

    def require(self, names: Sequence[str]) -> None:
        folded = {name.casefold() for name in self.names}
        # A name that is not there may be one of those that did not decode.
        lacking = any(not name.isascii() and name.casefold() not in folded for name in names)
        if "\ufffd" in "".join(self.names if lacking else names):
            raise not_text(self.shown, self.settled.encoding)
        super().require(names)

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        values = [name for name in names if name not in self.labels]

        def texts(chunk: Chunk) -> dict[str, Any]:
            return {name: self._text(chunk.columns[name]) for name in values}

        points = self.points and not self._decimal_given
        notation = Notation(self.settled, lambda: map(texts, self.raw(values)), points=points)
        start, totals = self.first_row, TotalsWatch()
        # A few more lines of a followed file are no table to have totals.
        numeric = [] if start else values
        with reading(self.shown, encoding=self.settled.encoding):
            for chunk in ahead(self.raw(names)):
                columns = notation.respell(texts(chunk), start)
                for name, cells in chunk.columns.items():
                    if name not in columns:
                        columns[name] = self._text(cells)
                    if isinstance(cells, list):
                        stored = self._blanked(pa.array(map(_stored, cells), pa.string()))
                        columns[name] = pc.coalesce(columns[name], stored)
                self.settled = notation.file
                start += chunk.size
                cast = ((name, cast_text(columns[name], "number")) for name in numeric)
                numbers = {name: found for name, found in cast if found is not None}
                numeric = list(numbers)
                totals.add(numbers, chunk.size)
                parsed = tuple((columns[name], found) for name, found in numbers.items())
                yield chunk._replace(columns=columns, parsed=parsed)
        if (row := totals.found()) is not None:
            raise DataError(
                f"{self.shown} has a row of totals: row {row + 1:,} is the sum of other rows. "
                "Remove totals and subtotals. If it is an ordinary row, pass a frame or Parquet."
            )

    def _text(self, cells: Any) -> Any:
        """Only the cells that are text. A stored number has no spelling to be in doubt about."""
        if isinstance(cells, list):
            cells = pa.array(
                [c or None if isinstance(c, str) else None for c in cells], pa.string()
            )
        return self._blanked(cells)

    def _blanked(self, cells: Any) -> Any:
        if not (words := self.settled.missing):
            return cells
        bare = pc.replace_substring_regex(pc.utf8_trim_whitespace(cells), r"^(-?\d+)[.,]0+$", r"\1")
        listed = (
            pc.is_in(text, pa.array(words)) for text in (bare, pc.utf8_trim_whitespace(cells))
        )
        return pc.if_else(pc.or_(*listed), None, cells)


class Headed(Written):
    """The header is the first line that holds the required names. Until then it is a guess."""

    header: Line
    _required: frozenset[str] = frozenset()

    def lines(self) -> Iterable[Line]:
        """The first lines under each reading, the likeliest reading first."""
        raise NotImplementedError

    def adopt(self, header: Line) -> None:
        """Take this line as the header."""
        self.header, self.names, self._written = header, header.cells, {}

    def require(self, names: Sequence[str]) -> None:
        self._required = wanted = self._required.union(names)
        if not wanted.issubset(self.names):
            folded = {name.casefold() for name in wanted}

            def held(line: Line) -> tuple[int, int]:
                alike = folded.intersection(map(str.casefold, line.cells))
                return len(alike), len(wanted.intersection(line.cells))

            # Short of all the names, the nearest line gives the best suggestion.
            self.adopt(max([self.header, *self.lines()], key=held))
        super().require([*names, *sorted(wanted.difference(names))])

    def refuse_totals(self, rows: Iterable[Sequence[Any]]) -> None:
        """Given the last rows, refuse one labelled as totals. It may hold means, and no sum."""
        firsts = [next(filter(None, (str(cell).strip() for cell in row)), "") for row in rows]
        *others, last = ["", *filter(None, firsts)]
        if _TOTAL.fullmatch(last.rstrip(":")) and last not in (*others, *self.names):
            raise DataError(
                f"{self.shown} ends with a row of totals, which starts with {last!r}. Remove it."
            )


def likely_header(lines: Sequence[Line]) -> Line:
    """The first line that is nearly as full as most. Titles and notes are emptier."""
    filled = [sum(map(bool, line.cells)) for line in lines]
    usual, width = commonest(filled), commonest(len(line.cells) for line in lines)
    full = (
        line
        for line, count in zip(lines, filled, strict=True)
        if 2 * count > usual and len(line.cells) >= width - 1
    )
    return next(full, lines[0])


def commonest(counts: Iterable[int]) -> int:
    """The most frequent count, and the largest of those that tie."""
    tally = Counter(counts)
    return max(tally, key=lambda count: (tally[count], count), default=0)


def in_chunks(rows: Iterable[Sequence[Any]], places: dict[str, int]) -> Iterator[Chunk]:
    """Rows as columns of lists."""
    picked = ([row[place] for place in places.values()] for row in rows)
    while part := list(islice(picked, chunk_rows(8 * len(places)))):
        yield Chunk(dict(zip(places, map(list, zip(*part, strict=True)), strict=True)), len(part))


def _stored(cell: Any) -> str | None:
    if cell is None or isinstance(cell, str):
        return None
    return cell.isoformat() if isinstance(cell, date) else str(cell)


def ahead(items: Iterator[T]) -> Iterator[T]:
    """Decode the next item, which in Arrow needs no GIL, while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def not_text(shown: str, encoding: str | None) -> DataError:
    """The error for bytes that the encoding does not explain."""
    return DataError(
        f"{shown} is not text encoded as {(encoding or 'utf-8').upper()}. If it is text, give its "
        "encoding, such as --encoding cp1252; in Python, File(path, encoding='cp1252')."
    )


@contextmanager
def reading(shown: str, *errors: type[Exception], encoding: str | None = None) -> Iterator[None]:
    """Put the readers' own errors, and `errors`, in the user's terms."""
    try:
        yield
    except UnicodeError as error:
        raise not_text(shown, encoding or getattr(error, "encoding", None)) from error
    except (OSError, EOFError, RuntimeError, csv.Error, pa.ArrowException, *errors) as error:
        text = str(error)
        if "invalid UTF8" in text:
            raise not_text(shown, encoding) from error
        if "straddl" in text:
            cause = "has a row of more than 1 MB."
        elif isinstance(error, OSError) and error.strerror:
            cause = f"cannot be read: {error.strerror}."
        else:
            cause = f"is damaged or cut short: {text}"
        raise DataError(f"{shown} {cause}") from error
