"""What every output format needs to know about a result's columns."""

from collections.abc import Mapping
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

Column = NDArray[Any]
Columns = Mapping[str, Column]


def is_text(column: Column) -> bool:
    """Whether a column holds names or other objects, as opposed to numbers or dates."""
    return column.dtype.kind in "OUT"


def label_names(columns: Columns) -> list[str]:
    """The leading text columns, which say what a row is about: `term`, or `metric` and `arm`."""
    names = (name for name in columns if name != "time")
    return list(takewhile(lambda name: is_text(columns[name]), names))


def take(columns: Columns, rows: slice | Column | list[int]) -> Columns:
    """The given rows of every column."""
    return {name: column[rows] for name, column in columns.items()}


def plain(column: Column, *, finite: bool = False) -> list[Any]:
    """Python values, with None for NaN and, if `finite`, for infinities too.

    >>> plain(np.array([1.5, np.nan, np.inf]))
    [1.5, None, inf]
    """
    if column.dtype.kind == "f":
        absent = ~np.isfinite(column) if finite else np.isnan(column)
        column = column.astype(object)
        column[absent] = None
    elif column.dtype.kind == "M" and not np.can_cast(column.dtype, "datetime64[us]"):
        column = column.astype("datetime64[us]")  # Finer units would come out as integers.
    values: list[Any] = column.tolist()
    return values


def records(columns: Columns, *, finite: bool = False) -> list[dict[str, Any]]:
    """A dict of Python values for each row."""
    names = list(columns)
    values = [plain(column, finite=finite) for column in columns.values()]
    return [dict(zip(names, row, strict=False)) for row in zip(*values, strict=True)]
