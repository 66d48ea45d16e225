"""Read Excel and OpenDocument workbooks with calamine."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from anyreg.errors import DataError
from anyreg.reading.cells import Chunk
from anyreg.reading.file import File
from anyreg.reading.spelling import label
from anyreg.reading.written import HEADER_LINES, Headed, Line, in_chunks, likely_header, reading
from anyreg.wording import suggest


class Workbook(Headed):
    """The table is on the one sheet that holds the required names."""

    def __init__(self, file: File, path: Path, shown: str) -> None:
        super().__init__(file, shown)
        with reading(shown, CalamineError), path.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
            titles = book.sheet_names
            if file.sheet is not None:
                known = {str(at): title for at, title in enumerate(titles, 1)}
                known |= {title: title for title in titles}
                if (sheet := str(file.sheet)) not in known:
                    raise DataError(f"{shown} has no sheet {sheet!r}. {suggest(sheet, titles)}")
                titles = [known[sheet]]
            self._sheets = {
                title: book.get_sheet_by_name(title, load_merged_cells=False) for title in titles
            }
        self._lines = {
            title: [
                Line([(label(cell) or "").strip() for cell in row], title, at)
                for at, row in enumerate(islice(self._rows(title), HEADER_LINES), 1)
            ]
            for title in titles
        }
        if not any(self._lines.values()):
            raise DataError(f"{shown} is empty.")
        self.adopt(likely_header(max(self._lines.values(), key=len)))

    def lines(self) -> Iterator[Line]:
        return (line for lines in self._lines.values() for line in lines)

    def require(self, names: Sequence[str]) -> None:
        super().require(names)
        folded = {name.casefold() for name in self._required}
        holding = [line.reading for line in self.lines() if self._required.issubset(line.cells)]
        holding = holding or [
            line.reading for line in self.lines() if folded.issubset(map(str.casefold, line.cells))
        ]
        if len(titles := list(dict.fromkeys(holding))) > 1:
            raise DataError(
                f"{self.shown} has these columns on the sheets {', '.join(map(repr, titles))}. "
                f"Choose one with --sheet; in Python, File(path, sheet={titles[0]!r})."
            )
        self.settled = replace(self.settled, sheet=self.header.reading)

    def raw(self, names: Sequence[str]) -> Iterator[Chunk]:
        title, end = self.header.reading, self.header.end
        self.refuse_totals(islice(self._rows(title), end, None))
        places = {name: self.names.index(name) for name in names}
        return in_chunks(islice(self._rows(title), end, None), places)

    def _rows(self, title: str) -> Iterator[list[Any]]:
        sheet = self._sheets[title]
        rows = sheet.iter_rows() if sheet.start else ()
        return (row for row in rows if any(cell != "" for cell in row))
