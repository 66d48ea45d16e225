"""What every output format needs to know about a result's columns."""

from collections import defaultdict
from collections.abc import Collection, Mapping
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
    names = (name for name in columns if name not in ("time", "decision"))
    return list(takewhile(lambda name: is_text(columns[name]), names))


def row_labels(columns: Columns) -> list[str]:
    """What each row is about, in one string."""
    names = [map(str, columns[name].tolist()) for name in label_names(columns)]
    length = len(next(iter(columns.values())))
    return list(map(", ".join, zip(*names, strict=True))) or [""] * length


def rows_by_label(columns: Columns) -> dict[str, list[int]]:
    """The positions of each label's rows: in a path, its looks."""
    groups = defaultdict(list)
    for row, label in enumerate(row_labels(columns)):
        groups[label].append(row)
    return dict(groups)


def intervals(names: Collection[str]) -> dict[str, tuple[str, str]]:
    """The columns that hold the two ends of each estimate.

    >>> intervals(["lower", "upper", "lift_lower", "lift_upper"])
    {'estimate': ('lower', 'upper'), 'lift': ('lift_lower', 'lift_upper')}
    """
    prefixes = (name.removesuffix("lower") for name in names if name.endswith("lower"))
    return {
        prefix.rstrip("_") or "estimate": (f"{prefix}lower", f"{prefix}upper")
        for prefix in prefixes
        if f"{prefix}upper" in names
    }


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
