"""Give a column of raw cells its type: numbers, dates or labels."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import LARGEST, Flags, Floats
from anyreg.errors import DataError
from anyreg.reading.durations import DAY
from anyreg.reading.spelling import MISSING, NO_VALUE, WHOLE, label, parse

_DATES = np.dtype("datetime64[us]")
ANY_TEXT = "surrogatepass"  # Python's text may hold halves of characters
_YEAR_ONE = np.datetime64("0001-01-01")  # Arrow would take the year 0
_FEW_DATES = 200  # for which parsing each is quick enough
_FEW_NAMES = 8  # for which a comparison each is quicker than one count of all
_LEADING = 1000  # rows, in which every name has usually occurred
_EXPECTED = {"number": "a number", "flag": "True/False or yes/no", "date": "an ISO date"}


class Cells(NamedTuple):
    """A chunk of one column, with what an error needs to point at a cell."""

    name: str
    values: Any
    start: int = 0
    typed: bool = True
    numbers: Floats | None = None  # the values, if they are text that has been parsed already

    def error(self, at: int, value: object, fault: str) -> DataError:
        shown = repr(str(value)[:60]) if isinstance(value, str) else str(value)[:60]
        return DataError(f"Column {self.name!r}, row {self.start + at + 1:,}: {shown} {fault}")


@dataclass(frozen=True)
class Labels:
    """A label for each row, as a position in `names`. A missing cell has the code -1.

    `orders` holds Arrow's list of categories for each part of the column that declares an order.
    """

    codes: NDArray[np.int32]
    names: list[str]
    orders: tuple[Any, ...] = ()

    def __getitem__(self, rows: Any) -> "Labels":
        return Labels(self.codes[rows], self.names, self.orders)

    def used(self) -> list[str]:
        """The names that occur, in order of first appearance."""
        if len(self.codes) <= _FEW_NAMES:
            return [self.names[code] for code in dict.fromkeys(self.codes.tolist()) if code >= 0]
        return [self.names[code] for code in _as_first_seen(self.codes, len(self.names))]

    def recode(self, positions: dict[str, int]) -> NDArray[np.int32]:
        """Each row's entry in `positions`, or -1."""
        return np.array([*(positions.get(name, -1) for name in self.names), -1], np.int32).take(
            self.codes
        )

    def renamed(self, names: Sequence[str]) -> "Labels":
        """With a new name for each of `names`. Those that become the same are merged."""
        places = {name: place for place, name in enumerate(dict.fromkeys(names))}
        codes = Labels(self.codes, list(names)).recode(places)
        return Labels(codes, list(places), self.orders)

    def counts(self) -> dict[str, int]:
        """How often each name occurs, if it does."""
        if len(self.names) <= _FEW_NAMES:
            counts = [int(np.count_nonzero(self.codes == code)) for code in range(len(self.names))]
        else:
            counts = np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:].tolist()
        return {name: count for name, count in zip(self.names, counts, strict=True) if count}


@dataclass(frozen=True)
class Ids:
    """Labels that seldom repeat, as an Arrow array of int64 or of the bytes of their names."""

    cells: Any

    @classmethod
    def named(cls, names: Sequence[str]) -> "Ids":
        import pyarrow as pa

        return cls(pa.array([one.encode(errors=ANY_TEXT) for one in names], pa.large_binary()))

    @classmethod
    def of(cls, labels: "Labels | Ids") -> "Ids":
        if isinstance(labels, Ids):
            return labels
        import pyarrow as pa

        return cls.named(labels.names)[pa.array(labels.codes, mask=labels.codes < 0)]

    def __getitem__(self, rows: Any) -> "Ids":
        if isinstance(rows, slice):
            return Ids(self.cells[rows])
        is_mask = isinstance(rows, np.ndarray) and rows.dtype.kind == "b"
        return Ids(self.cells.filter(rows) if is_mask else self.cells.take(rows))

    @property
    def are_integers(self) -> bool:
        return bool(self.cells.type.num_buffers == 2)  # text has a third, of offsets

    @property
    def missing(self) -> Flags:
        return np.asarray(self.cells.is_null().to_numpy(zero_copy_only=False))

    @property
    def names(self) -> list[str]:
        """Each row's. None may be missing."""
        return [cell.decode(errors=ANY_TEXT) for cell in self.spelt().cells.to_pylist()]

    def spelt(self) -> "Ids":
        """With integers as text."""
        if not self.are_integers:
            return self
        return Ids(self.cells.cast("large_string").view("large_binary"))


Column = NDArray[Any] | Labels | Ids


def is_missing(column: Column) -> Flags:
    """Which rows have no value."""
    if isinstance(column, Ids):
        return column.missing
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)


def is_plain(column: Column) -> bool:
    """Whether one quick pass shows numbers of which none is missing or anywhere near too large."""
    if not isinstance(column, np.ndarray) or column.dtype != np.float64:
        return False
    return bool(np.vdot(column, column) < LARGEST)  # unlike @, it never warns of an overflow


def concatenate(parts: Sequence[Any]) -> Column:
    """Join chunks of one column. Those that came before its type was known are all missing."""
    if any(isinstance(part, Ids) for part in parts):
        import pyarrow as pa

        ids = list(map(Ids.of, parts))
        alike = len({part.are_integers for part in ids}) == 1
        return Ids(pa.concat_arrays([(part if alike else part.spelt()).cells for part in ids]))
    if not any(isinstance(part, Labels) for part in parts):
        dtype = next((part.dtype for part in parts if part.dtype.kind == "M"), parts[-1].dtype)
        return np.concatenate([part.astype(dtype, copy=False) for part in parts])
    names = list(dict.fromkeys(name for part in parts for name in getattr(part, "names", ())))
    positions = {name: code for code, name in enumerate(names)}
    codes = [
        part.recode(positions) if isinstance(part, Labels) else np.full(len(part), -1, np.int32)
        for part in parts
    ]
    orders: list[Any] = []
    for order in (order for part in parts for order in getattr(part, "orders", ())):
        if not orders or not order.equals(orders[-1]):
            orders.append(order)
    return Labels(np.concatenate(codes), names, tuple(orders))


def as_numbers(values: NDArray[Any]) -> Floats:
    """Dates become days since 1970-01-01 UTC. No cell may be missing."""
    return values.view(np.int64) / DAY if values.dtype.kind == "M" else values


def guess_kind(cells: Cells, *, allow_text: bool) -> str | None:
    """One of number, flag, date, text and codes, or None while every cell is missing.

    Codes are labels that later decimals would show to have been numbers.
    """
    if allow_text and hasattr(getattr(cells.values, "type", None), "index_type"):
        return "text" if cells.values.null_count < len(cells.values) else None
    cast = cells.numbers
    if cast is None and not cells.typed:
        cast = cast_text(cells.values, "number")
    if cast is not None and _has_value(cast):
        return "number"
    if (array := _native(cells.values)) is not None:
        kind = {"M": "date", "b": "flag"}.get(array.dtype.kind, "number")
        return kind if _has_value(array) else None
    dates = cast_text(cells.values, "date") if len(cells.values) > _FEW_DATES else None
    if dates is not None and 2 * np.count_nonzero(dates >= _YEAR_ONE) > len(dates):
        return "date"
    codes, distinct = distinct_cells(cells.values)
    tally: Counter[str] = Counter()
    for cell, count in zip(distinct, np.bincount(codes, minlength=len(distinct)), strict=True):
        tally[_parse_value(cell)[0]] += int(count)
    present = tally.total() - tally["missing"] - tally["no value"]
    if allow_text and cells.typed:
        # In a frame, codes such as "02134" or "NA" were made text on purpose.
        given = [cell for cell in distinct if label(cell) is not None]
        coded = (isinstance(c, str) and (c in MISSING or WHOLE.fullmatch(c)) for c in given)
        if given and all(coded):
            return "codes"
    if not present:
        return "text" if allow_text and tally["no value"] else None
    if 2 * tally["date"] > present:
        return "date"
    if not allow_text:
        return "flag" if 2 * (tally["flag"] + tally["answer"]) > present else "number"
    if tally["flag"] == present:
        return "flag"
    return "number" if 2 * (tally["number"] + tally["formatted"]) > present else "text"


def _has_value(array: NDArray[Any]) -> bool:
    return bool(len(array) and array[0] == array[0]) or not np.isnan(array).all()


def read_values(cells: Cells, kind: str, remedy: str = "", *, is_log: bool = False) -> NDArray[Any]:
    """float64 with NaN where missing or, for dates, datetime64[us] with NaT. A log may be -inf."""
    array = cells.numbers if kind == "number" else None
    if array is None:
        array = _native(cells.values)
    if array is None:
        array = cast_text(cells.values, kind)
    if array is None or (array.dtype.kind == "M") != (kind == "date"):
        array = _parse_each(cells, kind, remedy)
    if kind == "date":
        return array.astype(_DATES, copy=False)
    array = np.ascontiguousarray(array, np.float64)
    if is_plain(array):
        return array
    wild = np.abs(array) > LARGEST
    if is_log:
        wild &= array != -np.inf
    if np.count_nonzero(wild):
        at = int(wild.argmax())
        fault = f"is beyond ±{LARGEST:g}. Correct or rescale it, or leave the cell empty."
        raise cells.error(at, array[at], fault)
    return array


def read_labels(cells: Cells, declared: Collection[str] = ()) -> tuple[Labels, list[str]]:
    """The labels, and the words, such as NA in a CSV file, that were taken for missing cells."""
    codes, distinct = distinct_cells(cells.values)
    positions: dict[str, int] = {}
    merged, dropped = [], []
    for code, cell in enumerate(distinct):
        if not isinstance(cell, str):
            _check_label(cells, cell, codes, code)
        name = label(cell if cells.typed or cell is None else cell.strip())
        if not cells.typed and name in MISSING and name not in declared:
            dropped.append(name)
            name = None
        merged.append(-1 if name is None else positions.setdefault(name, len(positions)))
    if len(positions) < len(merged):
        codes = np.array(merged, np.int32).take(codes)
    return Labels(
        codes.astype(np.int32, copy=False), list(positions), _orders(cells.values)
    ), dropped


def _orders(values: Any) -> tuple[Any, ...]:
    if not getattr(getattr(values, "type", None), "ordered", False):
        return ()
    return tuple(part.dictionary for part in getattr(values, "chunks", [values]))


def _check_label(cells: Cells, cell: Any, codes: NDArray[Any], code: int) -> None:
    if parse(cell)[0] == "other":
        fault = "is not a number, a date or text."
    elif isinstance(cell, float | np.floating) and abs(float(cell)) >= 2 ** (
        np.finfo(type(cell)).nmant + 1
    ):
        fault = "is too large a float to be an exact label. Store ids as integers or text."
    else:
        return
    raise cells.error(int((codes == code).argmax()), cell, fault)


def _parse_value(cell: Any) -> tuple[str, Any]:
    found = parse(cell)
    return ("no value", None) if found[0] != "missing" and str(cell).strip() in NO_VALUE else found


def _parse_each(cells: Cells, kind: str, remedy: str) -> NDArray[Any]:
    codes, distinct = distinct_cells(cells.values)
    values = []
    for code, cell in enumerate(distinct):
        found, value = _parse_value(cell)
        if found in ("number", "flag") and kind != "date" and not isinstance(cell, str):
            found = kind
        elif kind == "flag" and (found == "answer" or (found == "number" and value in (0, 1))):
            found = "flag"
        if found not in (kind, "missing", "no value"):
            advice = "Correct it, or leave the cell empty."
            if found == "formatted":
                advice = (
                    "Write numbers like -1234.5, with no decimal comma, thousands separator or "
                    "unit, and dates like 2024-12-31."
                )
            at = int((codes == code).argmax())
            raise cells.error(at, cell, f"is not {_EXPECTED[kind]}. {advice}{remedy}")
        values.append(value)
    return np.array(values, _DATES if kind == "date" else np.float64).take(codes)


def _native(values: Any) -> NDArray[Any] | None:
    """The column as an array, if it is stored as numbers, booleans or dates."""
    if isinstance(values, np.ndarray):
        return values
    if isinstance(values, list):
        if {*map(type, values)} <= {float, int}:
            with suppress(OverflowError):
                return np.array(values, np.float64)
        return None
    from pyarrow import types

    numeric = types.is_floating(values.type) or types.is_integer(values.type)
    if numeric or types.is_timestamp(values.type) or types.is_date(values.type):
        return np.asarray(values.to_numpy(zero_copy_only=False))
    return None


def cast_text(values: Any, kind: str) -> NDArray[Any] | None:
    """Parse Arrow text at Arrow's speed, or give None to have each cell looked at."""
    if str(getattr(values, "type", "")) not in ("string", "large_string") or kind == "flag":
        return None
    if len(values) and _is_word(values[0].as_py()):
        return None
    import pyarrow as pa
    import pyarrow.compute as pc

    targets = [pa.timestamp("us"), pa.timestamp("us", "UTC")] if kind == "date" else [pa.float64()]
    for tidy in (False, True):
        if tidy:
            values = pc.ascii_trim_whitespace(values)
            values = pc.if_else(pc.is_in(values, pa.array(NO_VALUE)), None, values)
        if tidy and kind == "date":  # nanoseconds would not hold the year 9999
            values = pc.replace_substring_regex(values, r"(\.\d{6})\d+", r"\1")
        for target in targets:
            with suppress(pa.ArrowInvalid):
                values[:16].cast(target)  # a cast that fails on every cell is slow
                return np.asarray(values.cast(target).to_numpy(zero_copy_only=False))
    return None


def _is_word(cell: str | None) -> bool:
    """Whether the cell alone rules out a cast to numbers or dates."""
    return bool(cell and cell[0].isalpha()) and _parse_value(cell)[0] == "text"


def distinct_cells(values: Any) -> tuple[NDArray[Any], list[Any]]:
    """Each row's position in a list of the cells that occur, in order of first appearance."""
    if isinstance(values, np.ndarray):
        if values.dtype.kind in "biu" and len(values) > _LEADING:
            least, most = int(values.min()), int(values.max())
            if max(-least, most) < len(values):
                codes, used = _distinct_codes(values.astype(np.int64) - least, most - least + 1)
                return codes, list(np.add(used, least).astype(values.dtype))
        cells, first, codes = np.unique(values, return_index=True, return_inverse=True)
        order = np.argsort(first)
        return np.argsort(order)[codes], list(cells[order])
    if isinstance(values, list):
        # Keyed by repr, since True equals 1 and a cell may be unhashable. A huge int has none.
        values = [Decimal(c) if type(c) is int and abs(c) > LARGEST else c for c in values]
        seen: dict[str, tuple[int, Any]] = {}
        positions = [seen.setdefault(repr(cell), (len(seen), cell))[0] for cell in values]
        return np.array(positions), [cell for _, cell in seen.values()]
    import pyarrow as pa

    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if pa.types.is_dictionary(values.type):
        if len(values.dictionary) <= len(values) and not values.null_count:
            codes, used = _distinct_codes(values.indices.to_numpy(), len(values.dictionary))
        else:
            codes, used = distinct_cells(values.indices)
        return codes, values.dictionary.take(pa.array(used, pa.int64())).to_pylist()
    if not pa.types.is_integer(values.type) and (array := _native(values)) is not None:
        return distinct_cells(array)
    try:
        encoded = values.dictionary_encode(null_encoding="encode")
        return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
    except pa.ArrowException:
        return distinct_cells(values.to_pylist())


def _distinct_codes(codes: NDArray[Any], count: int) -> tuple[NDArray[Any], list[Any]]:
    """As `distinct_cells`, with no hashing, for codes below `count`."""
    codes = codes.astype(np.intp, copy=False)
    used, places = _as_first_seen(codes, count), np.zeros(count, np.int32)
    places[used] = np.arange(len(used))
    return places.take(codes), used


def _as_first_seen(codes: NDArray[Any], count: int) -> list[int]:
    """The codes from 0 to below `count` that occur, in order of first appearance."""
    for leading in (codes[:_LEADING], codes):
        first = np.full(count + 1, len(codes))  # the last is for the code -1
        np.minimum.at(first, leading, np.arange(len(leading)))
        if len(found := np.flatnonzero(first[:-1] < len(codes))) == count:
            break
    return list(found[np.argsort(first[found])].tolist())
