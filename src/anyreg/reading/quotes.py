"""Tell a quoted cell of several lines from a stray quote that swallows the rows after it."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from anyreg.reading.decoding import BLOCK_BYTES
from anyreg.reading.spelling import NO_VALUE

# So many lines with exactly a row's cells are rows, whatever the cells hold.
TELLING_LINES = 5
_BREAK = re.compile(rb"[\r\n]")
_NUMERIC = re.compile(rb"[-+($]*[.,]?\d[-+\d.,:/%)eETZ ]*")
_BLANKS = frozenset(word.encode() for word in NO_VALUE)


class StrayQuote(NamedTuple):
    start: int  # of its row, in bytes
    line: str
    fault: str


class Quoting:
    r"""A quote opens only at the start of a cell or, in `padded` text, after spaces there.

    >>> Quoting(",", padded=False).fault(b'1,"two\nlines"\n')
    >>> Quoting(",", padded=False).fault(b'1,"best\n2,27"\n')
    'takes in the rows after it'
    """

    def __init__(self, separator: str, *, padded: bool) -> None:
        self._separator = separator.encode()
        mark, pad = re.escape(self._separator), b" *+" if padded else b""
        rest = rb"[^%b\r\n]*+" % mark

        def cell(barred: bytes, after: bytes) -> bytes:
            quoted = rb'"(?:[^"%b]++|"")*+"%b' % (barred, after)
            return rb'%b(?:%b|(?!")%b)' % (pad, quoted, rest)

        def row(cell: bytes) -> bytes:
            return rb"%b(?:%b%b)*+(?:\r\n?|\n|\Z)" % (cell, mark, cell)

        short = cell(rb"\r\n", rest)
        closed = rb"(?:%b|%b)" % (short, cell(b"", b"" if separator == " " else b" *+"))
        self._short_rows = re.compile(rb'(?:[^"]*[\r\n]|%b)*+' % row(short))
        self._row = re.compile(row(closed))
        self._cells = re.compile(rb"(%b)(?:%b|[\r\n]*\Z)" % (closed, mark))

    def stray(self, path: Path, start: int, stop: int) -> StrayQuote | None:
        """The first stray quote in the rows that start between these bytes."""
        with path.open("rb") as file:
            while start < stop:
                # Two blocks hold the whole of any row that starts in the first.
                file.seek(start)
                data, at = file.read(2 * BLOCK_BYTES), 0
                line_end = _BREAK.search(data, min(BLOCK_BYTES, stop - start - 1))
                end = line_end.end() if line_end else len(data)
                while at < end and (at := self._after_short_rows(data, at, end)) < end:
                    found = self._row.match(data, at)
                    text = found[0] if found else data[at:]
                    if fault := self.fault(text):
                        line = text.splitlines()[0][:80].decode(errors="replace")
                        return StrayQuote(start + at, line, fault)
                    at += len(text)
                start += at or stop
        return None

    def _after_short_rows(self, data: bytes, start: int, end: int) -> int:
        return next(self._short_rows.finditer(data, start, end)).end()

    def rows(self, path: Path, start: int, stop: int) -> int:
        """How many rows lie between these bytes, where no quote is stray."""
        count = 0
        with path.open("rb") as file:
            while start < stop:
                file.seek(start)
                data, at = file.read(min(2 * BLOCK_BYTES, stop - start)), 0
                while at < min(BLOCK_BYTES, len(data)) and (row := self._row.match(data, at)):
                    count, at = count + bool(row[0].strip()), row.end()
                start += at or stop
        return count

    def fault(self, text: bytes) -> str | None:
        """What is wrong with a row whose first line leaves a quote open, if it costs any row."""
        if len(text.strip().splitlines()) < 2:
            return None
        if not self._row.fullmatch(text):
            return "is never closed"
        cells = self._cells.findall(text.rstrip(b"\r\n") + b"\n")
        return "takes in the rows after it" if self._holds_rows(cells[:-1]) else None

    def _holds_rows(self, cells: list[bytes]) -> bool:
        """Whether most of a row's lines would be rows like it, if its quotes were only text."""
        mark = self._separator
        numeric = [at for at, cell in enumerate(cells) if _NUMERIC.fullmatch(cell.strip(b' "'))]
        opened = next((at for at, cell in enumerate(cells) if _BREAK.search(cell)), 0)
        whole = mark.join(
            cell if _BREAK.search(cell) else cell.replace(mark, b"") or b"?" for cell in cells
        )

        def is_row(own: list[bytes]) -> bool:
            if not numeric or len(own) < len(cells):
                return len(own) == len(cells)
            # Cells beyond the row's number are pieces of the quoted one.
            spare = len(own) - len(cells)
            given = [own[at + spare * (at > opened)].strip(b' "') for at in numeric]
            fitting = sum(cell in _BLANKS or bool(_NUMERIC.fullmatch(cell)) for cell in given)
            return fitting >= len(numeric) / (1 if spare else 2)

        between = None if mark == b" " else mark
        lines = [line.split(between) for line in whole.splitlines() if line.strip()]
        if len(lines) >= TELLING_LINES and {*map(len, lines)} == {len(cells)}:
            return True
        return min(len(lines), len(cells)) > 1 and 2 * sum(map(is_row, lines)) > len(lines)


def may_span_lines(path: Path, start: int, rows: int) -> bool:
    """False if the text has no quote, or as many lines as `rows`. Both are quick to see."""
    with path.open("rb") as file:
        if not any(b'"' in block for block in _blocks(file, start)):
            return False
        breaks, block = 0, b""
        for block in _blocks(file, start):
            codes = np.frombuffer(block, np.uint8)
            breaks += int(np.count_nonzero(feeds := codes == ord("\n")))
            if b"\r" in block:
                breaks += int(np.count_nonzero((codes[:-1] == ord("\r")) > feeds[1:]))
    return breaks - block[len(block.rstrip()) :].count(b"\n") + 1 != rows


def _blocks(file: IO[bytes], start: int) -> Iterator[bytes]:
    """Small enough to stay in the cache. None splits a Windows line end."""
    file.seek(start)
    for block in iter(partial(file.read, BLOCK_BYTES // 4), b""):
        yield block + file.read(1) if block.endswith(b"\r") else block
