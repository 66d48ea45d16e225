"""The result that every model returns."""

import math
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal, overload

from anyreg.errors import AnyregError
from anyreg.report import export, html, text
from anyreg.report.columns import Column, Columns, plain, records, take
from anyreg.report.lazy import LazyColumns

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    from matplotlib.figure import Figure
    from rich.console import Console, ConsoleOptions, RenderResult


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Named columns of equal length, and a statement of what they guarantee.

    NaN in a float column means "no value", such as the estimate of a term that is not identified.
    `alerts` are reasons to distrust the rows, and are shown first. `threshold` is the log e-value
    at which a decision is made, by default log(1/alpha).

    >>> import numpy as np
    >>> table = Table({"term": np.array(["x", "z"]), "estimate": np.array([0.25, np.nan])})
    >>> table
    term  estimate
    x       0.2500
    z            -
    >>> table[1]
    {'term': 'z', 'estimate': None}
    >>> table["estimate"]
    array([0.25,  nan])
    """

    columns: Columns
    _: KW_ONLY
    title: str = ""
    guarantee: str = ""
    alerts: Sequence[str] = ()
    notes: Sequence[str] = ()
    alpha: float = 0.05
    threshold: float | None = None

    def __post_init__(self) -> None:
        columns = LazyColumns(self.columns)
        if [len(shape) for shape in columns.shapes] != [1]:
            raise AnyregError(f"A table needs 1-D columns of one length, not {columns.shapes}.")
        object.__setattr__(self, "columns", columns)
        object.__setattr__(self, "alerts", tuple(self.alerts))
        object.__setattr__(self, "notes", tuple(self.notes))

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.to_dicts())

    @overload
    def __getitem__(self, key: str) -> Column: ...
    @overload
    def __getitem__(self, key: int) -> dict[str, Any]: ...
    def __getitem__(self, key: str | int) -> Column | dict[str, Any]:
        """A column by name, or a row by position."""
        if isinstance(key, str):
            return self.columns[key]
        (row,) = records(take(self.columns, [key]))
        return row

    def to_dicts(self) -> list[dict[str, Any]]:
        """A dict of plain Python values for each row, with None for no value."""
        return records(self.columns)

    def to_pandas(self) -> "pd.DataFrame":
        """A pandas frame, with NaN for no value."""
        import pandas as pd

        return pd.DataFrame(dict(self.columns))

    def to_polars(self) -> "pl.DataFrame":
        """A Polars frame, with null for no value."""
        try:
            import polars as pl
        except ImportError as error:
            raise AnyregError("to_polars() needs Polars: run `pip install polars`.") from error

        data = {
            name: column if column.dtype.kind in "biuf" else plain(column)
            for name, column in self.columns.items()
        }
        return pl.DataFrame(data, nan_to_null=True)

    def to_json(self) -> str:
        """One JSON object of `alerts`, `title`, `alpha`, `guarantee`, `notes` and `rows`.

        An unbounded end is null, as is no value.
        """
        return export.to_json(self)

    def to_csv(self) -> str:
        """The rows as CSV. Text that a spreadsheet would run gets a leading apostrophe."""
        return export.to_csv(self.columns)

    def plot(self, kind: Literal["path", "evidence", "forest"] | None = None) -> "Figure":
        """Draw the intervals at every look, the evidence against its threshold, or the last look.

        The default is "path" if the table has several looks, and otherwise "forest".
        The figure shows itself in a notebook; elsewhere, call its `savefig`.
        """
        from anyreg.report.pictures import plot
        from anyreg.report.plots import DRAWING

        with DRAWING:
            return plot(self, kind)

    def __repr__(self) -> str:
        """Plain text: fitted to the terminal if there is one, and otherwise a line to a row."""
        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else math.inf
        return text.to_text(self, width).plain

    def __rich_console__(self, console: "Console", options: "ConsoleOptions") -> "RenderResult":
        yield text.to_text(self, options.max_width)

    def _repr_html_(self) -> str:
        return html.to_html(self)
