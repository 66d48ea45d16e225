"""Bytes to UTF-8 text."""

import codecs
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from anyreg.reading.file import File

BLOCK_BYTES = 1 << 20  # pyarrow reads up to 32 blocks ahead


class DecodedText:
    """A file as UTF-8 at `path`, copied there if need be. `head` is its start, after any mark."""

    def __init__(
        self, file: File, path: Path, scratch: Callable[[], Path], *, packed: bool
    ) -> None:
        self._packed = packed
        with path.open("rb") as stream:
            self._bytes = stream.read(BLOCK_BYTES)
        self._encoding = codecs.lookup(file.encoding or _encoding(self._bytes)).name
        self.file, self.path = replace(file, encoding=self._encoding), path
        if self._encoding != "utf-8":
            self.path = scratch()
            with (
                path.open(encoding=self._encoding, newline="") as given,
                self.path.open("w", encoding="utf-8", newline="") as copy,
            ):
                shutil.copyfileobj(given, copy)
        with self.path.open(encoding="utf-8", errors="surrogateescape", newline="") as text:
            head = text.read(BLOCK_BYTES)
        self.head = head.removeprefix("\ufeff")
        self._mark = head[: len(head) - len(self.head)]

    def offset(self, end: int, encoding: str = "utf-8") -> int:
        """Where in `path` the first `end` characters of `head` stop."""
        return len((self._mark + self.head[:end]).encode(encoding, "surrogateescape"))

    def original(self, end: int) -> bytes | None:
        """The file's own bytes, through `end` characters of `head`, unless it is compressed."""
        return None if self._packed else self._bytes[: self.offset(end, self._encoding)]


def _encoding(start: bytes) -> str:
    from charset_normalizer import from_bytes

    end = len(start)
    while len(start) == BLOCK_BYTES and end and start[end - 1] > 127:  # a character may be cut
        end -= 2
    # With one character to score, the first encoding that decodes wins. Scores for language are
    # no use on a table of numbers: they take a UTF-8 minus sign for Windows-1252.
    known = ["utf_8", "utf_16", "utf_32", "cp1252"]
    best = from_bytes(start[:end], steps=1, chunk_size=1, cp_isolation=known).best()
    return best.encoding if best else "utf-8"
