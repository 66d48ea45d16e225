"""Check a file against a record of format version 1, which has digests of text and no rows."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from anyreg.reading.cells import Source
from anyreg.reading.fingerprints import Record

# Leading zeros and more digits than a float holds mark an id, which is compared as text.
_NUMBER = r"^[-+]?((0|[1-9]\d{0,14})|((0|[1-9]\d*)?\.\d+|\d+\.)([eE][-+]?\d+)?|\d+[eE][-+]\d+)$"
# No record's opening is longer.
_HEAD_ROWS = 1024


def opening_alike(source: Source, records: Sequence[Record]) -> list[Record]:
    """The records whose first rows, too varied to recur by chance, are the source's too."""
    varied = [one for one in records if one["opening"] and one["opening"]["varied"]]
    if not varied:
        return []
    head: dict[str, list[str]] = {name: [] for name in sorted(varied[0]["cells"])}
    for chunk in source.scan(list(head)):
        for name, cells in head.items():
            cells += _spelt(chunk.columns[name][:_HEAD_ROWS]).to_pylist()
        if len(cells) >= _HEAD_ROWS:
            break

    def digest(rows: int) -> str:
        text = json.dumps([cells[:rows] for cells in head.values()])
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    return [one for one in varied if digest(one["opening"]["rows"]) == one["opening"]["used"]]


def starts_with(source: Source, record: Record) -> bool:
    """Whether the source's first rows are the record's, in the columns that the model uses."""
    hashes = {name: (hashlib.sha256(), hashlib.sha256()) for name in record["cells"]}
    left = record["rows"]
    for chunk in source.chunks(list(hashes)):
        for name, (lengths, contents) in hashes.items():
            text = _spelt(chunk.columns[name][:left])
            lengths.update(pc.binary_length(text).to_numpy().astype("<i8"))
            contents.update("".join(text.to_pylist()).encode())
        if (left := left - chunk.size) <= 0:
            break
    return all(
        hashlib.sha256(lengths.digest() + contents.digest()).hexdigest()[:32]
        == record["cells"][name]
        for name, (lengths, contents) in hashes.items()
    )


def _spelt(cells: Any) -> Any:
    """Text with one spelling for each number, since a later export may write 3 as 3.0."""
    text = pc.utf8_trim_whitespace(pc.fill_null(_as_text(cells), ""))
    numbers = pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None)
    return pc.coalesce(numbers.cast(pa.float64()).cast(text.type), text)


def _as_text(cells: Any) -> Any:
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    if isinstance(cells, pa.Array):
        try:
            return cells.cast(pa.large_string())
        except pa.ArrowException:
            cells = cells.to_pylist()
    spelt = [None if cell is None else str(cell) for cell in cells]
    return pa.array(spelt, pa.large_string())
