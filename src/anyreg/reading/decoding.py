"""Bytes to UTF-8 text."""

import codecs
import re
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from anyreg.reading.file import File

BLOCK_BYTES = 1 << 20  # pyarrow reads up to 32 blocks ahead
# UTF-32 comes first, since one of its byte-order marks starts with UTF-16's.
_MARKS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
}
# Bytes that do not decode are carried along. They matter only in a column that is used.
CARRY = "surrogateescape"


class DecodedText:
    """A file as UTF-8 at `path`, copied there if need be. `head` is its start, after any mark."""

    def __init__(
        self, file: File, path: Path, scratch: Callable[[], Path], *, packed: bool
    ) -> None:
        self._packed = packed
        with path.open("rb") as stream:
            self._bytes = stream.read(BLOCK_BYTES)
        marked = (name for marks, name in _MARKS.items() if self._bytes.startswith(marks))
        self._encoding = codecs.lookup(file.encoding or next(marked, "utf-8")).name
        self.file, self.path = replace(file, encoding=self._encoding), path
        if self._encoding != "utf-8":
            self.path = scratch()
            with (
                path.open(encoding=self._encoding, errors=CARRY, newline="") as given,
                self.path.open("w", encoding="utf-8", errors=CARRY, newline="") as copy,
            ):
                shutil.copyfileobj(given, copy)
        with self.path.open(encoding="utf-8", errors=CARRY, newline="") as text:
            head = text.read(BLOCK_BYTES)
        self.head = head.removeprefix("\ufeff")
        self._mark = head[: len(head) - len(self.head)]

    def offset(self, end: int, encoding: str = "utf-8") -> int:
        """Where in `path` the first `end` characters of `head` stop."""
        return len((self._mark + self.head[:end]).encode(encoding, CARRY))

    def original(self, end: int) -> bytes | None:
        """The file's own bytes, through `end` characters of `head`, unless it is compressed."""
        return None if self._packed else self._bytes[: self.offset(end, self._encoding)]


def legible(name: str) -> str:
    """With a replacement character for what did not decode, so that it can be shown and saved."""
    return name if name.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", name)
