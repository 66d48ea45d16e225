"""Checks on rows that come as plain arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from anyreg.arrays import LARGEST, Flags, Floats, Integers
from anyreg.errors import DataError
from anyreg.pairing import require_same_index
from anyreg.reading.counts import RowCounts
from anyreg.reading.exposure import exposed


@dataclass(frozen=True)
class Batch:
    """The usable rows of one update, their places in it, and counts of the others."""

    X: Floats
    columns: dict[str, Floats]
    index: Integers | range
    counts: RowCounts


def as_matrix(X: ArrayLike, width: int) -> Floats:
    """X as (rows, width). One dimension is one row or, in a model of one column, that column."""
    matrix = as_numbers("X", X)
    if matrix.ndim < 2 and (width == 1 or matrix.size in (0, width)):
        matrix = matrix.reshape(-1, width)
    if matrix.ndim != 2 or matrix.shape[1] != width:
        raise DataError(f"X must have {width} columns, but its shape is {matrix.shape}.")
    return matrix


def as_numbers(name: str, values: ArrayLike) -> Floats:
    """`values` as float64, with NaN for masked cells and None."""
    try:
        if np.iscomplexobj(values):
            raise DataError(f"{name} holds complex numbers.")
        if isinstance(values, np.ma.MaskedArray):
            return np.ma.filled(values.astype(np.float64), np.nan)
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"{name} must be a rectangular array of numbers: {error}") from error


def read_batch(
    X: ArrayLike, width: int, y: ArrayLike, *, counts_events: bool = False, **more: ArrayLike | None
) -> Batch:
    """Check an update whole, and leave out rows that hold NaN, or whose weight or trials are 0.

    If y `counts_events`, so are rows of no exposure.
    """
    matrix = as_matrix(X, width)
    given = {"y": y} | {name: values for name, values in more.items() if values is not None}
    columns = {name: as_column(name, values, len(matrix)) for name, values in given.items()}
    require_same_index({"X": X, **given})
    multipliers = {name: columns[name] for name in ("weights", "trials") if name in columns}
    # Successes in no trials stay, to be refused as outside the family's range.
    positive = [
        (column > 0) | ((columns["y"] != 0) & (name == "trials"))
        for name, column in multipliers.items()
    ]
    if all(map(_clean, (matrix, *columns.values()))) and all(
        (column > 0).all() for column in multipliers.values()
    ):
        return Batch(matrix, columns, range(len(matrix)), RowCounts(len(matrix)))
    for name, column in multipliers.items():
        _refuse(name, column, column < 0, "it cannot be negative")
    cells = {f"x{j}": column for j, column in enumerate(matrix.T)} | columns
    offset = columns.get("offset") if counts_events else None
    if offset is not None:
        cells["offset"] = np.where(offset == -np.inf, 0.0, offset)
    gaps = {name: gaps_in(name, column) for name, column in cells.items()}
    complete = ~np.any(list(gaps.values()), axis=0)
    keep = np.all([complete, *positive], axis=0)
    if offset is not None:
        keep[keep] = exposed(offset[keep], "y", columns["y"][keep], np.flatnonzero(keep))
    return Batch(
        matrix[keep],
        {name: column[keep] for name, column in columns.items()},
        np.flatnonzero(keep),
        RowCounts(
            read=len(matrix),
            left_out=int(np.sum(~complete)),
            zero_weight=int(np.sum(complete & ~keep)),
            missing={name: int(gap.sum()) for name, gap in gaps.items() if gap.any()},
        ),
    )


def gaps_in(name: str, column: Floats) -> Flags:
    """Where a column is NaN. An infinite or enormous value is an error."""
    _refuse(name, column, np.abs(column) > LARGEST, f"values must lie within ±{LARGEST:g}")
    return np.isnan(column)


def as_column(name: str, values: ArrayLike, rows: int) -> Floats:
    column = as_numbers(name, values)
    if column.shape not in ((rows,), (rows, 1)) and not (rows == 1 and column.ndim == 0):
        raise DataError(f"X has {rows:,} rows, but {name} has the shape {column.shape}.")
    return column.reshape(rows)


@np.errstate(all="ignore")
def _clean(values: Floats) -> bool:
    # One dot product is the quickest pass that NaN, inf and overflow cannot hide from.
    flat = values.ravel(order="K")
    return bool(flat @ flat <= LARGEST**2)


def _refuse(name: str, column: Floats, wrong: Flags, rule: str) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        raise DataError(f"Column {name!r}, row {row + 1:,}, is {column[row]:g}: {rule}.")
