"""Respell a file's numbers and dates as 1234.5 and 2024-12-31.

A file keeps to one of two conventions for each: a decimal point or comma, and the day or the month
first. A cell that fits only one settles it for the cells that fit both.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from anyreg.reading.amounts import ColumnUnit, unsigned
from anyreg.reading.column_types import Cells
from anyreg.reading.file import File
from anyreg.reading.grouping import PointWatch
from anyreg.reading.spelling import NO_VALUE, parse

# The first cells, which say what a column holds without a pass over it.
_SAMPLE = 200
_GAPS = " '’\u00a0\u202f\u2009"
_STAMP = re.compile(
    r"(\w{1,9})[-/. ]+(\w{1,9})[-/., ]+(\d{1,4})"
    r"(?:(?:T|,? +)(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([AP]M)? ?(.*))?",
    re.ASCII | re.IGNORECASE,
)
_UNMISTAKABLE = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")


def _numbers(cells: Any, decimal: str) -> Any:
    marks = "[" + _GAPS + ("," if decimal == "." else ".") + "]"
    # The second way of grouping is the Indian one.
    whole = rf"(\d+|[1-9]\d?\d?({marks}\d\d\d)+|[1-9]\d?({marks}\d\d)+{marks}\d\d\d)"
    number = rf"^[-+−]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?$"
    cells = unsigned(cells)
    cells = pc.if_else(pc.match_substring_regex(cells, number), cells, None)
    cells = pc.replace_substring_regex(cells, marks, "")
    return pc.replace_substring(pc.replace_substring(cells, ",", "."), "−", "-")


def _dates(cells: Any, day_first: bool) -> Any:
    coded = cells.dictionary_encode()
    stamps = [_stamp(text, day_first) for text in coded.dictionary.to_pylist()]
    return pa.array(stamps, pa.string()).take(coded.indices)


def _stamp(text: str, day_first: bool) -> str | None:
    found = _STAMP.fullmatch(text)
    if not found or not (day := _day(" ".join(found.groups()[:3]), day_first)):
        return None
    hour, minutes, half, zone = found.groups()[3:]
    if hour is None:
        return day
    hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
    return f"{day} {hours:02}{minutes}{zone.removeprefix('UTC')}"


@lru_cache(1 << 14)
def _day(text: str, day_first: bool) -> str | None:
    order = "%d %m" if day_first else "%m %d"
    for form in (*_UNMISTAKABLE, f"{order} %Y", f"{order} %y"):
        with suppress(ValueError):
            return datetime.strptime(text, form).date().isoformat()
    return None


@dataclass(frozen=True)
class _Convention:
    """A `File` option. `read` respells the cells that fit a choice, and makes the others null."""

    option: str
    read: Callable[[Any, Any], Any]
    flags: Mapping[Any, str]
    unsure: str  # cells that settle nothing, whichever choice they fit

    @property
    def remedy(self) -> str:
        flags = " or ".join(self.flags.values())
        options = " or ".join(f"File(path, {self.option}={choice!r})" for choice in self.flags)
        return f"Give {flags}; in Python, {options}."


_DECIMAL = _Convention("decimal", _numbers, {".": "--decimal '.'", ",": "--decimal ','"}, "^$")
# In 24/01/31 the year could come first too.
_ORDER = _Convention(
    "day_first",
    _dates,
    {True: "--day-first", False: "--month-first"},
    r"^\d\d?[-/. ]+\d\d?[-/. ]+\d\d(\D|$)",
)


class Notation:
    """One pass over a file. `file` gains each option as the cells settle it.

    `scan` reads the same columns from the start, for evidence further on. With `points`, as in
    comma-separated text, 1.234 has a decimal point unless the first rows show otherwise, or it
    stands beside whole numbers as 1.050 does beside 950.
    """

    def __init__(
        self, file: File, scan: Callable[[], Iterable[Mapping[str, Any]]], *, points: bool
    ) -> None:
        self.file, self._scan, self._points = file, scan, points
        self._conventions: dict[str, _Convention | None] = {}
        self._units: dict[str, ColumnUnit] = defaultdict(ColumnUnit)
        self._watches: dict[str, PointWatch] = {}

    def respell(self, columns: Mapping[str, Any], start: int) -> dict[str, Any]:
        """The columns of a chunk whose first row is `start`. Other cells stay as they are."""
        given = [Cells(name, cells, start) for name, cells in columns.items()]
        respelt = {cells.name: self._respell(cells, columns) for cells in given}
        if self._points and self.file.decimal != ",":
            for cells in given:
                if self._conventions.get(cells.name) is _DECIMAL:
                    self._doubt_points(cells)
        return respelt

    def _doubt_points(self, cells: Cells) -> None:
        """Other columns settle nothing here: one with grouped thousands was formatted apart."""
        name, scan = cells.name, self._scan
        watch = self._watches.setdefault(name, PointWatch(lambda: (one[name] for one in scan())))
        if first := watch.doubtful(cells):
            fault = "stands beside whole numbers, so its point may group thousands."
            raise first.error(0, first.values, f"{fault} {_DECIMAL.remedy}")

    def _respell(self, cells: Cells, columns: Mapping[str, Any]) -> Any:
        convention = self._convention(cells.name, cells.values)
        if convention is None:
            return cells.values
        plain = self._is_plain(convention, cells.values)
        if convention is _DECIMAL:
            self._units[cells.name].check(cells, plain=plain)
        if plain:
            return cells.values
        text = pc.utf8_trim_whitespace(cells.values)
        if self._choice(convention) is None:
            self._settle(convention, [columns])
            if self._is_plain(convention, text):
                return text
        if self._choice(convention) is None:
            first, second = (convention.read(text, choice) for choice in convention.flags)
            differ = pc.not_equal(first.fill_null(""), second.fill_null(""))
            if (at := pc.index(differ, True).as_py()) < 0:
                return pc.coalesce(first, text)
            if convention is _DECIMAL and self._points and "." in text[at].as_py():
                self.file = replace(self.file, decimal=".")
            elif not self._settle(convention, self._scan()):
                one, other = (both[at].as_py() or "another day" for both in (first, second))
                fault = f"could be {one} or {other}. {convention.remedy}"
                raise cells.error(at, text[at].as_py(), fault)
        choice = self._choice(convention)
        (other,) = set(convention.flags) - {choice}
        read = convention.read(text, choice)
        rest = pc.if_else(read.is_null(), text, None)
        if (at := pc.index(convention.read(rest, other).is_valid(), True).as_py()) >= 0:
            fault = (
                f"needs {convention.flags[other]}, but the file is being read with "
                f"{convention.flags[choice]}. Write all its cells one way. {convention.remedy}"
            )
            raise cells.error(at, text[at].as_py(), fault)
        return pc.coalesce(read, text)

    def _choice(self, convention: _Convention) -> Any:
        return getattr(self.file, convention.option)

    def _convention(self, name: str, cells: Any) -> _Convention | None:
        """What most of the column's first cells follow. Words and ISO dates follow none."""
        if name not in self._conventions:
            text = pc.utf8_trim_whitespace(cells.drop_null())
            sample = text.filter(pc.invert(pc.is_in(text, pa.array(NO_VALUE))))[:_SAMPLE]
            if not len(sample):
                return None
            self._conventions[name] = None
            if all(parse(cell)[0] == "date" for cell in sample.to_pylist()):
                return None
            for convention in (_DECIMAL, _ORDER):
                fits = pc.coalesce(*(convention.read(sample, one) for one in convention.flags))
                if 2 * fits.null_count < len(sample):
                    self._conventions[name] = convention
                    break
        return self._conventions[name]

    def _is_plain(self, convention: _Convention, cells: Any) -> bool:
        """Whether these are numbers with nothing to respell, by a glance at their bytes."""
        if convention is not _DECIMAL:
            return False
        data = np.frombuffer(cells.buffers()[2] or b"", np.int8)
        # Commas, spaces, apostrophes and, as int8, all bytes beyond ASCII come before "-".
        if data.min(initial=127) < ord("-"):
            return False
        return self.file.decimal == "." or not (data == ord(".")).any()

    def _settle(self, convention: _Convention, chunks: Iterable[Mapping[str, Any]]) -> bool:
        """Take the choice that more cells fit, in the first rows where the two differ."""
        for columns in chunks:
            for rows in (_SAMPLE, None):
                votes = dict.fromkeys(convention.flags, 0)
                for name, cells in columns.items():
                    if self._convention(name, cells) is not convention:
                        continue
                    if self._is_plain(convention, cells):
                        continue
                    text = pc.utf8_trim_whitespace(cells[:rows])
                    text = text.filter(pc.invert(pc.match_substring_regex(text, convention.unsure)))
                    for choice in votes:
                        votes[choice] += pc.count(convention.read(text, choice)).as_py()
                if len(set(votes.values())) > 1:
                    chosen: dict[str, Any] = {convention.option: max(votes, key=votes.__getitem__)}
                    self.file = replace(self.file, **chosen)
                    return True
        return False
