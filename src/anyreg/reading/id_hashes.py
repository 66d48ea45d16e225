"""Hash cells that may be ids, alike in every process and however an id is stored."""

import string
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

from anyreg.arrays import Integers
from anyreg.reading.durations import DAY, HOUR, SECOND
from anyreg.reading.spelling import MISSING, label

# Hashes are never negative, which leaves this for a cell with no value.
BLANK = -1
# In microseconds. A switchback on any other period also holds its arm for one of these.
PERIODS = {"minute": 60 * SECOND, "hour": HOUR, "day": DAY}
# So many cells tell what a column holds, before the rest are looked at.
_GLANCE = 32
# Seconds since 1970 in the years 2001 to 2096, which no count of days or rows passes for.
_EPOCH_SECONDS = (1e9, 4e9)
_WHOLE = r"^-?(0|[1-9]\d{0,18})(\.0*)?$"
_FRACTION = r"^-?\d*[.,]\d*[1-9]\d*([eE][-+]?\d+)?$"
_DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d:|$)"
_ZONE = r"(:\d\d(?:\.\d{1,6})?)\d* ?(Z|UTC|[-+][\d:]+)?$"


def mixed(values: Any) -> Integers:
    """A hash of each integer or text."""
    return (hash_array(values, categorize=False) >> np.uint64(1)).view(np.int64)  # type: ignore[no-any-return]


def as_arrow(cells: Any) -> Any:
    """One plain Arrow array of numbers, times or text."""
    if isinstance(cells, list):
        with suppress(pa.ArrowException, OverflowError, TypeError):
            if len(kinds := set(map(type, cells))) == 1 and kinds <= {int, float, str}:
                return pa.array(cells, from_pandas=True)
        return pa.array(map(label, cells), pa.string())
    if isinstance(cells, np.ndarray):
        if cells.dtype.kind in "biufM":
            return pa.array(cells, from_pandas=True)
        return as_arrow(cells.tolist())
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    plain = pa.types.is_primitive(cells.type) or _is_text(cells)
    return cells if plain else as_arrow(cells.to_pylist())


def is_measured(cells: Any) -> bool:
    """Whether the cells are mostly numbers with fractions, which name nobody."""
    if pa.types.is_floating(cells.type):
        cells = _first(cells).cast(pa.string())
    return _mostly(cells, _FRACTION)


def id_hashes(cells: Any) -> Integers:
    """A hash of each cell of an Arrow array, or `BLANK`. 7, 7.0 and "7" are one id."""
    if pa.types.is_floating(cells.type):
        numbers = cells.to_numpy(zero_copy_only=False).astype(np.float64)
        whole = np.abs(numbers) < 2.0**63
        whole &= numbers == np.floor(numbers)
        return np.where(whole, mixed(np.where(whole, numbers, 0).astype(np.int64)), BLANK)
    if pa.types.is_integer(cells.type):
        return _blanked(mixed(cells.fill_null(0).to_numpy().astype(np.int64)), cells)
    encoded = cells.cast(pa.large_string()).fill_null("").dictionary_encode()
    text = pc.ascii_trim_whitespace(encoded.dictionary)
    hashes = np.full(len(text), BLANK)
    whole = pc.match_substring_regex(text, _WHOLE).to_numpy(zero_copy_only=False)
    if whole.any():
        digits = pc.list_element(pc.split_pattern(text.filter(whole), "."), 0)
        integers = digits.cast(pa.decimal128(20)).cast(pa.int64(), safe=False)
        hashes[whole] = mixed(integers.to_numpy())
    words = ~whole & ~pc.is_in(text, pa.array(MISSING, text.type)).to_numpy(zero_copy_only=False)
    hashes[words] = mixed(text.filter(words).cast(pa.large_binary()).to_numpy(zero_copy_only=False))
    return np.asarray(hashes.take(encoded.indices.to_numpy()))


def time_hashes(cells: Any, *, is_time: bool) -> dict[str | None, Integers] | None:
    """Hashes of the moments, under None, and of each period. None unless the cells are times."""
    moments = _local_times(cells, is_time)
    if moments is None:
        return None
    micros = moments.cast(pa.int64()).fill_null(0).to_numpy()
    lengths: dict[str | None, int] = {None: 1}
    lengths.update(PERIODS.items())
    return {name: _blanked(mixed(micros // length), moments) for name, length in lengths.items()}


def serial_span(cells: Any) -> float:
    """How many ids such as 17 or "u17" fit between the least and the greatest of these."""
    with suppress(pa.ArrowException, TypeError):
        if _is_text(cells) and _mostly(cells, r"^[A-Za-z_-]*\d+$"):
            cells = pc.ascii_ltrim(cells, string.ascii_letters + "_-").cast(pa.int64())
        if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
            ends = pc.min_max(cells).as_py()
            return float(ends["max"] - ends["min"] + 1)
    return np.inf


def _local_times(cells: Any, is_time: bool) -> Any:
    """As the clock on the wall showed them, since that is where a day starts."""
    micros = pa.timestamp("us")
    if pa.types.is_timestamp(cells.type) and cells.type.tz:
        cells = pc.local_timestamp(cells)
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return cells.cast(micros, safe=False)
    with suppress(pa.ArrowException):
        if _mostly(cells, _DATE):
            with suppress(pa.ArrowInvalid):
                cells[:_GLANCE].cast(micros)  # a cast that fails on every cell is slow
                return cells.cast(micros)
            dates = pc.if_else(pc.match_substring_regex(cells, _DATE), cells, None)
            return pc.replace_substring_regex(dates, _ZONE, r"\1").cast(micros)
        if is_time and len(first := _first(cells).cast(pa.float64(), safe=False)):
            for per_second in (1, 1e3, 1e6, 1e9):
                if _EPOCH_SECONDS[0] <= first[0].as_py() / per_second < _EPOCH_SECONDS[1]:
                    scaled = pc.multiply(cells.cast(pa.float64(), safe=False), 1e6 / per_second)
                    return scaled.cast(pa.int64(), safe=False)
    return None


def _is_text(cells: Any) -> bool:
    return bool(pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))


def _first(cells: Any) -> Any:
    return (cells.drop_null() if cells.null_count else cells)[:_GLANCE]


def _mostly(cells: Any, pattern: str) -> bool:
    if not _is_text(cells):
        return False
    first = _first(cells)
    return bool(2 * pc.match_substring_regex(first, pattern).true_count > len(first))


def _blanked(hashes: Integers, cells: Any) -> Integers:
    if cells.null_count:
        hashes[cells.is_null().to_numpy(zero_copy_only=False)] = BLANK
    return hashes
