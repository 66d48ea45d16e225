"""Notice a column whose points may group thousands, as in 1.050 beside 950."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow.compute as pc

from anyreg.reading.amounts import any_match, unsigned
from anyreg.reading.column_types import Cells

# A point that cannot group thousands, or thousands that are not grouped.
_DECIMAL = r"(^|\D)0?\.\d|\.(\d\d?|\d{4,})(\D|$)|\d{4}"
_SMALL, _HUNDREDS, _PADDED = r"^[-+−]?[1-9]\d?$", r"^[-+−]?[1-9]\d\d$", r"\.\d\d0$"
# The first cells of a chunk, which clear nearly every column of decimals.
_GLANCE = 200


class PointWatch:
    """Takes one column chunk by chunk. `scan` reads it from the start, which is seldom needed."""

    def __init__(self, scan: Callable[[], Iterable[Any]]) -> None:
        self._scan = scan
        self._dotted: Cells | None = None  # the first cell that has a point
        self._undotted = self._cleared = False

    def doubtful(self, cells: Cells) -> Cells | None:
        """The first cell with a point, once it is known to have two readings."""
        values = cells.values
        if self._cleared or any_match(values[:_GLANCE], _DECIMAL):
            self._cleared = True
            return None
        points = np.count_nonzero(np.frombuffer(values.buffers()[2] or b"", np.int8) == ord("."))
        self._undotted |= bool(points < len(values) - values.null_count)
        if points and self._dotted is None:
            at = pc.index(pc.match_substring_regex(values, r"\.\d"), True).as_py()
            self._dotted = (
                None if at < 0 else Cells(cells.name, values[at].as_py(), cells.start + at)
            )
        if self._dotted is None or not self._undotted:
            return None
        self._cleared = True
        return self._dotted if self._looks_grouped() else None

    def _looks_grouped(self) -> bool:
        """A program that writes 2 for 2.000 writes 1.05 for 1.050, and 950 is far from 1.234."""
        found: set[str] = set()
        for cells in self._scan():
            text = unsigned(pc.utf8_trim_whitespace(cells.unique()))
            if any_match(text, _DECIMAL):
                return False
            found.update(one for one in (_SMALL, _HUNDREDS, _PADDED) if any_match(text, one))
        return _HUNDREDS in found or {_SMALL, _PADDED} <= found
