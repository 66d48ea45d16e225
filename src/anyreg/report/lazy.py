"""Columns that are worked out only when somebody asks for them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from anyreg.report.columns import Column


class LazyColumns(Mapping[str, Column]):
    """Read-only copies, so that a model which goes on learning cannot change an earlier result."""

    def __init__(self, columns: Mapping[str, Column | Callable[[], Column]]) -> None:
        self._columns = {name: _held(column) for name, column in columns.items()}

    @property
    def shapes(self) -> set[tuple[int, ...]]:
        return {column.shape for column in self._columns.values() if not callable(column)}

    def __getitem__(self, name: str) -> Column:
        if callable(column := self._columns[name]):
            self._columns[name] = column = _held(column())
        return np.asarray(column)

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __reduce__(self) -> tuple[Any, ...]:
        return LazyColumns, (dict(self),)


def _held(column: Any) -> Any:
    if not callable(column):
        column = np.array(column)
        column.flags.writeable = False
    return column
