"""The flags that say how and where FILE is read."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from anyreg.reading.file import File


@Parameter(name="*", group="Reading")
@dataclass(frozen=True, kw_only=True)
class ReadingFlags:
    """How the file is read. What is not given is detected.

    Parameters
    ----------
    separator
        The character between cells, or tab.
    decimal
        The decimal mark: . or ,
    day_first
        Whether 01/02/2024 is the first of February.
    encoding
        The text's encoding, such as cp1252.
    sheet
        A workbook's sheet, by name or by number from 1.
    missing
        Another spelling of a missing cell, such as -999. May be repeated.
    new_rows
        Declare that a file's rows are new, although it was overwritten or looks like another.
        An unchanged or grown file still counts once.
    scheduler
        The address of a Dask scheduler whose workers read the files, one each.
    """

    separator: str | None = None
    decimal: str | None = None
    day_first: Annotated[bool | None, Parameter(negative="--month-first")] = None
    encoding: str | None = None
    sheet: str | None = None
    missing: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    new_rows: Annotated[bool, Parameter(alias="--overwritten")] = False
    scheduler: str | None = None

    def file(self, path: str) -> File:
        return File(
            path,
            separator=self.separator,
            decimal=self.decimal,
            day_first=self.day_first,
            encoding=self.encoding,
            sheet=self.sheet,
            missing=tuple(self.missing or ()),
            new_rows=self.new_rows,
        )
