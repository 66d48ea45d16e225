"""The bytes of a growing file or a slow pipe as they arrive, and the whole lines among them."""

import codecs
import os
import re
import select
import sys
import time
from collections.abc import Callable, Iterator

from anyreg.errors import DataError
from anyreg.reading.fingerprints import BLOCK_BYTES
from anyreg.reading.magic import binary_format
from anyreg.reading.quotes import TELLING_LINES

# Seconds between looks at a quiet file.
PAUSE = 0.1
# Bytes after which a row is taken to have an open quote, so that memory stays bounded.
_LONGEST_ROW = 1 << 22
# Read again each time, to notice a file that was rewritten.
_TAIL_BYTES = 4096


def arriving(name: str, stopped: Callable[[], bool]) -> Iterator[bytes]:
    """Yield new bytes, and b"" after each quiet pause, until `stopped` or the end of a pipe."""
    if name == "-":
        yield from _from_pipe(sys.stdin.fileno(), stopped)
        return
    try:
        if os.path.isfile(name):
            yield from _from_file(name, stopped)
            return
        # Opening a named pipe would otherwise wait, deaf to Ctrl-C, for its writer.
        pipe = os.open(name, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0))
        try:
            yield from _from_pipe(pipe, stopped)
        finally:
            os.close(pipe)
    except OSError as error:
        raise DataError(
            f"Cannot follow {name!r}: {error.strerror}. --follow takes one file or pipe."
        ) from error


def _from_file(name: str, stopped: Callable[[], bool]) -> Iterator[bytes]:
    with open(name, "rb", buffering=0) as file:
        tail = b""
        while not stopped():
            # Reading the last bytes again also catches a file that was rewritten and is longer.
            file.seek(-len(tail), os.SEEK_CUR)
            data = file.read(len(tail) + BLOCK_BYTES)
            if not data.startswith(tail):
                raise _lost(name, "truncated or rewritten")
            new, tail = data[len(tail) :], data[-_TAIL_BYTES:]
            if not new:
                if not os.path.exists(name) or not os.path.samefile(name, file.fileno()):
                    raise _lost(name, "replaced or removed")
                time.sleep(PAUSE)
            yield new


def _lost(name: str, fate: str) -> DataError:
    return DataError(
        f"{name} was {fate} while it was followed. If it now holds only new rows, "
        "a run with --state can go on with --new-rows."
    )


def _from_pipe(pipe: int, stopped: Callable[[], bool]) -> Iterator[bytes]:
    ended = False
    while not (ended or stopped()):
        data, deadline = bytearray(), time.monotonic() + PAUSE
        while not ended and len(data) < BLOCK_BYTES and (wait := deadline - time.monotonic()) > 0:
            if select.select([pipe], [], [], wait)[0]:
                data += (part := os.read(pipe, 1 << 16))
                ended = not part
        yield bytes(data)


class Lines:
    r"""Cuts bytes after the last whole row. In CSV a line break inside quotes ends no row.

    >>> lines = Lines("rows.csv")
    >>> lines.add(b'a,b\n1,"x\n'), lines.add(b'y"\n2,'), lines.waiting
    (b'a,b\n', b'1,"x\ny"\n', b'2,')
    """

    def __init__(self, name: str) -> None:
        self.waiting = b""
        self.separator: str | None = None
        self._name, self._start = name, b""

    def add(self, block: bytes) -> bytes:
        self._start += block[: 16 - len(self._start)]
        utf_16 = (
            self._start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            or b"\0" in self._start
        )
        if binary_format(self._start) or utf_16:
            raise DataError(
                f"{self._name} cannot be followed: --follow reads uncompressed CSV or JSON Lines "
                "that is not in UTF-16. Run again with --state whenever it has grown."
            )
        data = self.waiting + block
        end = self._end(data) if block else 0
        whole, self.waiting = data[:end], data[end:]
        if len(self.waiting) > _LONGEST_ROW:
            raise DataError(f"{self._name} has a quote or a line that never ends.")
        if block and self._waits_on_rows():
            # The reader then refuses them, and names the quote.
            end = self.waiting.rfind(b"\n") + 1
            whole, self.waiting = whole + self.waiting[:end], self.waiting[end:]
        return whole

    def _waits_on_rows(self) -> bool:
        """Whether an open quote holds back lines that all look like rows."""
        separator = (self.separator or ",").encode()
        cells = [line.count(separator) for line in self.waiting.split(b"\n")[1:-1]]
        return len(cells) >= TELLING_LINES and min(cells) == max(cells) > 0

    def _end(self, data: bytes) -> int:
        if b'"' not in data or self._start.lstrip(codecs.BOM_UTF8 + b" \r\n").startswith(b"{"):
            return data.rfind(b"\n") + 1
        # A quote opens only at the start of a cell: the one in 5" is text.
        separators = re.escape(self.separator or ",;\t|").encode()
        rows = rb'(?:(?:[^"\n]++|(?<=[^\n%b])"|"(?:[^"]++|"")*+")*+\n)*+' % separators
        return next(re.finditer(rows, data)).end()
