"""The flags that say how and where FILE is read."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from anyreg.cli.progress import reading_progress
from anyreg.reading.file import File

if TYPE_CHECKING:
    from anyreg import Experiment, Regression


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
    scheduler
        The address of a Dask scheduler whose workers read the files, one each.
    """

    separator: str | None = None
    decimal: str | None = None
    day_first: Annotated[bool | None, Parameter(negative="--month-first")] = None
    encoding: str | None = None
    sheet: str | None = None
    missing: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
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
        )

    def read(self, model: "Regression | Experiment", file: File) -> None:
        """Add all the rows of a file, folder or glob."""
        if self.scheduler:
            from anyreg.reading.on_dask import files_on

            with files_on(self.scheduler, file.expand()) as partitions:
                model.update(partitions)
        else:
            with reading_progress() as progress:
                model.update(file, progress=progress)
