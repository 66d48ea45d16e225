"""Turn whatever the user passes as data into a `Source`."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import numpy as np

from anyreg.errors import DataError
from anyreg.pairing import require_same_index
from anyreg.reading.cells import Chunk, RowSample, Source, chunk_rows
from anyreg.reading.file import File
from anyreg.reading.sampling import cells_at, scattered


def open_source(data: object) -> AbstractContextManager[Source]:
    """Open a path, a frame, a dict of columns, one row as a dict, or a list of such rows."""
    if isinstance(data, Source):
        # A folder holds a file open, and puts the names of its files into errors.
        return data if isinstance(data, AbstractContextManager) else nullcontext(data)
    if isinstance(data, Mapping):
        return nullcontext(_Columns(list(data), list(data.values())))
    if isinstance(data, str | os.PathLike | File):
        from anyreg.reading.folders import open_files

        return open_files(data if isinstance(data, File) else File(data))
    if _is(data, "pyarrow", "RecordBatchReader"):
        from anyreg.reading.arrow_ipc import open_batches

        return open_batches(data)
    if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        return nullcontext(_Records(data))
    return nullcontext(_frame(data))


class _Columns(Source):
    """Columns in memory, or the cells of one row."""

    def __init__(self, names: Sequence[object], values: Sequence[Any]) -> None:
        self.names = [str(name) for name in names]
        self._values = list(values)

    def _given(self, names: Sequence[str]) -> dict[str, Any]:
        return {name: self._values[self.names.index(name)] for name in names}

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        given = self._given(names or self.names[:1])
        sizes = {name: _length(name, values) for name, values in given.items()}
        if len(set(sizes.values())) > 1:
            found = ", ".join(
                f"{name!r} has {'a single value' if size is None else f'{size:,} rows'}"
                for name, size in sizes.items()
            )
            raise DataError(f"The columns differ in length: {found}.")
        require_same_index(given)
        size = next(iter(sizes.values()), 1)
        if size is None:
            yield Chunk({name: [cell] for name, cell in given.items()}, 1)
            return
        # Polars' text is copied on its way to Arrow, so it goes a chunk at a time.
        late = {
            n for n, v in given.items() if _is(v, "polars", "Series") and str(v.dtype) == "String"
        }
        columns = {name: one if name in late else _column(one) for name, one in given.items()}
        step = chunk_rows(len(columns))
        for start in range(0, size, step):
            part = {name: values[start : start + step] for name, values in columns.items()}
            part |= {name: _column(part[name]) for name in late}
            yield Chunk(part, min(step, size - start))

    def sample(self, names: Sequence[str], rows: int, seed: int) -> RowSample:
        given = self._given(names)
        size, columns = _length(names[0], given[names[0]]), dict[str, Any]()
        places = (
            scattered(size, rows, np.random.default_rng(seed)) if size and size > rows else None
        )
        for name, values in given.items():
            with suppress(DataError):  # a column of another shape is left out
                if _length(name, values) == size:
                    columns[name] = [values] if size is None else _column_at(values, places)
        if places is None or size is None:
            return RowSample([Chunk(columns, 1 if size is None else size)], 1.0)
        return RowSample([Chunk(columns, rows)], rows / size)


class _Pandas(_Columns):
    """Taking a column out of a frame is slow, so only those that are asked for are taken."""

    def __init__(self, frame: Any) -> None:
        super().__init__(labels := frame.columns.tolist(), [None] * len(labels))
        self._frame, self._labels = frame, labels

    def _given(self, names: Sequence[str]) -> dict[str, Any]:
        frame, values = self._frame, self._values
        for at in map(self.names.index, names):
            if values[at] is None:
                by_name = type(self._labels[at]) is str and frame.columns.is_unique
                values[at] = frame[self._labels[at]] if by_name else frame.iloc[:, at]
        return super()._given(names)


class _Records(Source):
    """A list of rows. A key that a row lacks is a missing cell."""

    def __init__(self, rows: Sequence[Mapping[Any, Any]]) -> None:
        self._rows = rows
        self._keys = {str(key): key for key in dict.fromkeys(key for row in rows for key in row)}
        self.names = list(self._keys)
        self.size = len(rows)

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        step = chunk_rows(len(names))
        for start in range(0, len(self._rows), step):
            rows = self._rows[start : start + step]
            keys = {name: self._keys[self.written(name)] for name in names}
            part = {name: [row.get(key) for row in rows] for name, key in keys.items()}
            yield Chunk(part, len(rows))


class _Narwhals(Source):
    """A frame of any library that narwhals knows. A lazy one computes only the needed columns."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self.names = list(frame.collect_schema().names())
        self._sampled: Source | None = None  # spares a lazy frame a third computation

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        return self._computed(names).chunks(names)

    def scan(self, names: Sequence[str]) -> Iterator[Chunk]:
        return (self._sampled or self._computed(names)).scan(names)

    def sample(self, names: Sequence[str], rows: int, seed: int) -> RowSample:
        self._sampled = self._computed(names)
        return self._sampled.sample(names, rows, seed)

    def _computed(self, names: Sequence[str]) -> Source:
        import narwhals as nw

        if isinstance(self._frame, nw.LazyFrame):
            frame = self._frame.select(*map(self.written, names or self.names[:1])).collect()
        else:
            frame = self._frame
        columns = [frame.get_column(name).to_native() for name in frame.columns]
        known = {self.written(name): name for name in self.names}
        return _Columns([known[name] for name in frame.columns], columns)


def _frame(data: Any) -> Source:
    # narwhals refuses a frame with any repeated name, even one that is never used.
    if _is(data, "pandas", "DataFrame"):
        return _Pandas(data)
    if _is(data, "pyarrow", "Table") or _is(data, "pyarrow", "RecordBatch"):
        return _Columns(data.column_names, data.columns)
    import narwhals as nw

    frame = nw.from_native(data, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        raise DataError(
            f"Cannot read data of type {type(data).__name__}. Pass a path, a data frame, "
            "a dict of columns, a dict that is one row, or a list of such dicts."
        )
    return _Narwhals(frame)


def _is(value: object, module: str, name: str) -> bool:
    """isinstance, without importing a library that the caller has not imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _length(name: str, values: Any) -> int | None:
    """The number of rows in a column, or None for a single cell."""
    if isinstance(values, str | bytes) or not hasattr(values, "__len__"):
        return None
    if isinstance(values, Mapping | set) or getattr(values, "ndim", 1) != 1:
        raise DataError(f"Column {name!r} must be a list or a one-dimensional array.")
    return len(values)


def _column_at(values: Any, places: Any) -> Any:
    """As `_column`, but only the cells at `places`, if there are any, are converted."""
    if places is None:
        return _column(values)
    if _is(values, "polars", "Series"):
        return _column(values.gather(places))
    if _is(values, "pandas", "Series") and getattr(values.dtype, "storage", "") != "pyarrow":
        return _column(values.take(places))
    return _column(cells_at(values if isinstance(values, np.ndarray) else _column(values), places))


def _column(values: Any) -> Any:
    """A NumPy array of numbers or dates, an Arrow array, or else a list."""
    if isinstance(values, list | tuple | range | np.ma.MaskedArray):
        return values.tolist() if isinstance(values, np.ndarray) else list(values)
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biufM":
        # NumPy would first ask a Series for attributes that it lacks, which takes far longer.
        return np.asarray(values.values if _is(values, "pandas", "Series") else values)
    import pyarrow as pa

    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    try:
        if _is(values, "polars", "Series"):
            return list(values) if str(dtype) in ("Object", "Int128") else values.to_arrow()
        held = getattr(getattr(dtype, "categories", None), "inferred_type", None)
        if held in ("interval", "mixed-integer"):
            values = values.map(str, na_action="ignore")  # the bins of pandas.cut, or 1, 2, "3+"
        array = pa.array(values, from_pandas=True)
        # Arrow would pass off a pandas period as the integer that stores it.
        return list(values) if isinstance(array.type, pa.BaseExtensionType) else array
    except (pa.ArrowException, OverflowError, TypeError):
        return list(values)  # mixed types: `columns` finds the cell at fault
