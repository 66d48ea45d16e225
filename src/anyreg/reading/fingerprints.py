"""Know a file, or the start of one, by its bytes."""

import hashlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO, Any

Record = dict[str, Any]
BLOCK_BYTES = 1 << 22
# Where a pipe is checked, so that it is held back no longer than it could be a replay.
_MARKS = frozenset(1 << power for power in range(5, 60))


def blocks_of(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(stream.read, BLOCK_BYTES), b"")


class Fingerprint:
    """Digests of a stream's prefixes: at each record's size, and at powers of two."""

    def __init__(self, records: Sequence[Record] = ()) -> None:
        self.size = 0
        self._records = records
        self._marks = sorted(_MARKS.union(record["size"] for record in records))
        self._hash = hashlib.sha256()
        self._digests: dict[str, str] = {}

    def add(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            mark = self._marks[bisect_right(self._marks, self.size)]
            part, rest = rest[: mark - self.size], rest[mark - self.size :]
            self._hash.update(part)
            self.size += len(part)
            if self.size == mark:
                self._digests[str(mark)] = self._digest()

    def saved(self) -> Record:
        marks = {size: digest for size, digest in self._digests.items() if int(size) in _MARKS}
        return {"size": self.size, "bytes": marks | {str(self.size): self._digest()}}

    def match(self) -> Record | None:
        """The longest recorded file that these bytes start with."""
        found = [one for one in self._records if one["size"] <= self.size and self._agrees(one)]
        return max(found[::-1], key=lambda record: record["size"], default=None)

    def may_match_more(self) -> bool:
        """Whether the bytes so far could be the start of a longer recorded file."""
        return any(one["size"] > self.size and self._agrees(one) for one in self._records)

    def _agrees(self, record: Record) -> bool:
        return all(self._digests.get(size, it) == it for size, it in record["bytes"].items())

    def _digest(self) -> str:
        return self._hash.hexdigest()[:32]
