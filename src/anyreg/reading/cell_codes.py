"""Hash cells by value, alike in every format: 3, 3.0 and "3" agree, and so do dates."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from anyreg.arrays import Floats, Integers
from anyreg.reading.id_hashes import as_arrow, mixed
from anyreg.reading.spelling import NO_VALUE

# A cast that fails on every cell is slow, so it is tried on so many first.
_GLANCE = 32
# From here on a float loses the last digits of an id, which is hashed as text instead.
_EXACT = 2.0**53
# Smaller fractions are compared in single precision, since formats keep different digits.
_ROUNDED = 1e5
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d:|$)"
_FLAGS = ["false", "true", "False", "True", "FALSE", "TRUE"]
BLANK_CODE = int(mixed(np.array([np.nan]).view(np.int64))[0])


class Coded(NamedTuple):
    """`numbers` is NaN for text and blanks, and counts microseconds for dates."""

    codes: Integers
    numbers: Floats
    dated: bool = False


def coded(cells: Any) -> Coded:
    """A cell's code does not depend on its neighbours, and so not on where chunks are cut.

    >>> (coded(["3.0", "x"]).codes == coded([3, 4]).codes).tolist()
    [True, False]
    """
    cells = as_arrow(cells)
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return _of_numbers(_micros(cells), dated=True)
    numbers = None if pa.types.is_temporal(cells.type) else _numbers(cells)
    if numbers is not None and not (np.abs(numbers) >= _EXACT).any():
        return _of_numbers(numbers)
    text = cells.cast(pa.large_string())
    if text.null_count < len(text) and (moments := _plain_moments(text)) is not None:
        return _of_numbers(moments, dated=True)
    encoded = text.fill_null("").dictionary_encode()
    distinct, places = _of_text(encoded.dictionary), encoded.indices.to_numpy()
    return Coded(distinct.codes[places], distinct.numbers[places], distinct.dated)


def _of_numbers(numbers: Floats, dated: bool = False) -> Coded:
    with np.errstate(over="ignore"):
        rounded = np.where(np.abs(numbers) < _ROUNDED, numbers.astype(np.float32), numbers)
    plain = np.where(np.isnan(rounded), np.nan, rounded + 0.0)  # one NaN, and no -0
    return Coded(mixed(plain.view(np.int64)), numbers, dated)


def _of_text(text: Any) -> Coded:
    text = pc.ascii_trim_whitespace(text)
    numbers = np.full(len(text), np.nan)
    dates = _where(pc.match_substring_regex(text, _DATE))
    if dates.any():
        numbers[dates] = _moments(text.filter(dates))
    if not dates.all():
        numeric = _where(pc.match_substring_regex(text, _NUMBER))
        numbers[numeric] = _floats(text.filter(numeric))
        flags = _floats(pc.index_in(text, pa.array(_FLAGS, text.type))) % 2
        numbers = np.where(np.abs(numbers) < _EXACT, numbers, flags)
    codes = _of_numbers(numbers).codes
    words = np.isnan(numbers) & ~_where(pc.is_in(text, pa.array(NO_VALUE, text.type)))
    codes[words] = mixed(text.filter(words).cast(pa.large_binary()).to_numpy(zero_copy_only=False))
    return Coded(codes, numbers, bool(2 * dates.sum() >= max(len(text), 1)))


def _numbers(cells: Any) -> Floats | None:
    with suppress(pa.ArrowException):
        _floats(cells[:_GLANCE])
        return _floats(cells)
    return None


def _plain_moments(text: Any) -> Floats | None:
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            text[:_GLANCE].cast(pa.timestamp("us", zone))
            return _micros(text.cast(pa.timestamp("us", zone)))
    return None


def _moments(text: Any) -> Floats:
    if (moments := _plain_moments(text)) is not None:
        return moments
    spelt = pc.replace_substring(text, " UTC", "").to_pandas()
    return _micros(pa.array(pd.to_datetime(spelt, errors="coerce", utc=True, format="ISO8601")))


def _micros(times: Any) -> Floats:
    unit = pa.timestamp("us", getattr(times.type, "tz", None))
    return _floats(times.cast(unit, safe=False).cast(pa.int64()))


def _floats(cells: Any) -> Floats:
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _where(mask: Any) -> Any:
    return mask.to_numpy(zero_copy_only=False)
