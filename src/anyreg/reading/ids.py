"""Read ids, of which there may be millions, without making a Python string of each."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Flags, Integers
from anyreg.reading.column_types import Cells, Ids, Labels, read_labels
from anyreg.reading.spelling import MISSING

# So few cells are quicker one by one.
FEW_CELLS = 128
_RESPELT = sorted({"true", "false", *map(str.lower, MISSING)})
_UUID_BYTES, _UUID_DASHES = 16, [8, 12, 16, 20]


def read_ids(cells: Cells, declared: Collection[str] = ()) -> tuple[Ids | Labels, list[str]]:
    """What `read_labels` gives, which is left only the cells that may need another spelling."""
    if len(cells.values) <= FEW_CELLS:
        return read_labels(cells, declared)
    import pyarrow as pa
    import pyarrow.compute as pc

    if (plain := _integers_or_text(cells.values)) is None:
        labels, words = read_labels(cells, declared)
        return Ids.of(labels), words
    if pa.types.is_integer(plain.type):
        return Ids(plain), []
    odd, words = _may_be_respelt(plain), []
    if not cells.typed and plain.null_count:
        odd &= plain.is_valid().to_numpy(zero_copy_only=False)
    spelt = plain.view(pa.large_binary())
    if odd.any():
        labels, words = read_labels(cells._replace(values=plain.filter(odd)), declared)
        spelt = pc.replace_with_mask(spelt, pa.array(odd), Ids.of(labels).cells)
    return Ids(spelt), words


def bytes_of(text: Any) -> tuple[NDArray[np.uint8], Integers, Integers]:
    """The bytes of an Arrow array of large text, and each cell's start and length in them."""
    _, offsets, data = text.buffers()
    edges = np.frombuffer(offsets, np.int64, len(text) + 1, 8 * text.offset)
    own = np.frombuffer(data or b"", np.uint8)[edges[0] : edges[-1]]
    return own, edges[:-1] - edges[0], np.diff(edges)


def _integers_or_text(values: Any) -> Any:
    """One Arrow array of int64 or of large strings, or None if the cells are of another kind."""
    import pyarrow as pa
    from pyarrow import types

    if isinstance(values, list) and {*map(type, values)} - {type(None)} not in ({int}, {str}):
        return None
    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        if isinstance(values, pa.ChunkedArray):
            values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
        elif not isinstance(values, pa.Array):
            values = pa.array(values)
        if types.is_dictionary(values.type):
            values = values.dictionary_decode()
        if isinstance(values.type, pa.UuidType):
            values = values.storage
        kind = values.type
        if types.is_floating(kind):
            return _whole(values.to_numpy(zero_copy_only=False))
        if types.is_integer(kind) and not types.is_uint64(kind):
            return values.cast(pa.int64())
        if types.is_uint64(kind) or "string" in str(kind)[:12]:
            return values.cast(pa.large_string())
        if kind == pa.binary(_UUID_BYTES):
            return _uuids(values)
    return None


def _whole(numbers: NDArray[Any]) -> Any:
    """pandas stores integers as floats once one is missing."""
    import pyarrow as pa

    numbers = np.where(missing := np.isnan(numbers), 0, numbers)
    exact = np.abs(numbers) < 2 ** (np.finfo(numbers.dtype).nmant + 1)
    if exact.all() and (numbers == np.floor(numbers)).all():
        return pa.array(numbers.astype(np.int64), mask=missing)
    return None


def _uuids(values: Any) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    raw = values.buffers()[1].slice(_UUID_BYTES * values.offset, _UUID_BYTES * len(values))
    digits = np.frombuffer(memoryview(raw).hex().encode(), np.uint8).reshape(len(values), -1)
    spelt = np.ascontiguousarray(np.insert(digits, _UUID_DASHES, ord("-"), axis=1))
    text = pa.Array.from_buffers(pa.binary(36), len(values), [None, pa.py_buffer(spelt)])
    return pc.if_else(values.is_valid(), text.cast(pa.large_string()), None)


def _may_be_respelt(text: Any) -> Flags:
    """Every cell that `label` might change or take for missing, and few others."""
    import pyarrow as pa
    import pyarrow.compute as pc

    data, starts, lengths = bytes_of(text)
    if not len(data):
        return np.ones(len(text), bool)

    def byte(places: Integers) -> Any:
        return data.take(places, mode="clip")

    def holds(answers: Any) -> Any:
        return answers.fill_null(False).to_numpy(zero_copy_only=False)

    first, last = byte(starts), byte(starts + lengths - 1)
    odd: Flags = (first <= ord(" ")) | (last <= ord(" "))
    if data.max() > 127:
        odd |= ~holds(pc.string_is_ascii(text))
    if lengths.min() <= max(map(len, _RESPELT)):
        odd |= holds(pc.is_in(pc.ascii_lower(text), pa.array(_RESPELT, text.type)))
    if (numeric := first <= ord("9")).any():
        odd |= numeric & (byte(starts + 4) == ord("-")) & (byte(starts + 7) == ord("-"))  # a date
        if (data == ord(".")).any():
            odd |= numeric & holds(pc.match_substring_regex(text, r"^[-+]?\d+\.0*$"))
    return odd
