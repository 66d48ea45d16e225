"""Read JSON Lines, or one JSON array of objects."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from anyreg.errors import DataError
from anyreg.reading.cells import Chunk, RowSample
from anyreg.reading.decoding import CARRY, DecodedText, legible
from anyreg.reading.sampling import scattered_lines
from anyreg.reading.written import HEADER_LINES, Written, in_chunks, reading


class JsonLines(Written):
    """A key that a row lacks is a missing cell. pyarrow would fix each type on the first block."""

    points = True
    _errors = CARRY

    def __init__(self, text: DecodedText, shown: str) -> None:
        super().__init__(text.file, shown)
        self._path, self._is_array = text.path, text.head.lstrip().startswith("[")
        self.preamble = None if self._is_array else text.original(0)
        first = islice(self._records(), HEADER_LINES)
        self.names = list(dict.fromkeys(legible(key) for record in first for key in record))

    def require(self, names: Sequence[str]) -> None:
        with reading(self.shown):
            records = self._records()
            known = set(map(self.written, self.names))
            lacking = set(names).difference(self.names)
            while lacking - known and (record := next(records, None)) is not None:
                if not known.issuperset(record):
                    self.names += [key for key in map(legible, record) if key not in known]
                    known.update(record, map(legible, record))
        super().require(names)

    def raw(self, names: Sequence[str]) -> Iterator[Chunk]:
        keys = list(map(self.written, names))
        rows = ([record.get(key) for key in keys] for record in self._records())
        return in_chunks(rows, {name: place for place, name in enumerate(names)})

    def scan(self, names: Sequence[str]) -> Iterator[Chunk]:
        self._errors = "replace"  # one column's bad bytes must not hide the others
        try:
            yield from super().scan(names)
        finally:
            self._errors = CARRY

    def sample(self, names: Sequence[str], rows: int, seed: int) -> RowSample:
        rng = np.random.default_rng(seed)
        if self._is_array or not (found := scattered_lines(self._path, 0, rows, rng)):
            return super().sample(names, rows, seed)
        records = [json.loads(line.decode(errors="replace")) for line in found[0] if line.strip()]
        columns = {name: [record.get(self.written(name)) for record in records] for name in names}
        return RowSample([Chunk(columns, len(records))], found[1])

    def _records(self) -> Iterator[dict[str, Any]]:
        row = self.first_row + 1
        with self._path.open(encoding="utf-8-sig", errors=self._errors) as file:
            try:
                lines = map(json.loads, filter(str.strip, file))
                for record in json.load(file) if self._is_array else lines:
                    if not isinstance(record, dict):
                        raise json.JSONDecodeError("Expecting an object", "", 0)
                    yield record
                    row += 1
            except json.JSONDecodeError as error:
                place = f"line {error.lineno:,}" if self._is_array else f"row {row:,}"
                raise DataError(
                    f"{self.shown} has invalid JSON in {place}: {error.msg}. "
                    "Write one object on each line, or one array of objects."
                ) from error
            except ValueError as error:  # Python's limit on the digits of an integer
                place = "" if self._is_array else f" in row {row:,}"
                raise DataError(
                    f"{self.shown} has a number of thousands of digits{place}. Correct or quote it."
                ) from error
