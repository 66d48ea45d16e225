"""A path, and how to read it."""

import codecs
import glob
import os
from dataclasses import KW_ONLY, dataclass, replace

from anyreg.errors import DataError, OptionError
from anyreg.reading.listing import data_files, partition_of

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}


@dataclass(frozen=True)
class File:
    """A file, folder or glob, or "-" for standard input. An option left as None is detected.

    Parameters
    ----------
    separator
        The character between cells, or "tab".
    decimal
        "." or ",". The other one may then group thousands.
    day_first
        Whether 01/02/2024 is the first of February.
    encoding
        Any that Python knows, such as "cp1252".
    sheet
        A workbook's sheet, by name or by number from 1.
    missing
        More spellings of a missing cell, such as "-999".
    new_rows
        Declare that the files of a folder or glob hold different rows, although they look alike.
        A copy of a file, or its start in a grown one, still counts once.

    >>> File("sales.csv", separator="tab", decimal=",").separator
    '\\t'
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    missing: tuple[str, ...] = ()
    new_rows: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | os.PathLike):
            raise OptionError(f"File takes a path, not a {type(self.path).__name__}.")
        separator = _SEPARATORS.get(str(self.separator), self.separator)
        if separator is not None and separator not in {*map(chr, range(1, 128))} - {*'"\r\n'}:
            raise OptionError(f"separator must be one ASCII character or 'tab', not {separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise OptionError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.day_first not in (None, True, False):
            raise OptionError(f"day_first must be True or False, not {self.day_first!r}.")
        if self.new_rows not in (True, False):
            raise OptionError(f"new_rows must be True or False, not {self.new_rows!r}.")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except (LookupError, TypeError) as error:
            raise OptionError(f"There is no encoding {self.encoding!r}. Try 'cp1252'.") from error
        words = self.missing or ()
        words = (words,) if isinstance(words, str | int | float) else words
        object.__setattr__(self, "path", os.fsdecode(self.path))
        object.__setattr__(self, "separator", separator)
        object.__setattr__(self, "missing", tuple(str(word).strip() for word in words))

    @property
    def partition(self) -> dict[str, str | None]:
        """The columns that folders such as `region=east/` give every row of the file."""
        return {} if self.path == "-" else partition_of(str(self.path))

    def expand(self) -> list["File"]:
        """The files of a folder or glob, in natural order (2 before 10), or else this one."""
        name = os.path.expanduser(self.path)
        if os.path.isdir(name):
            pattern = os.path.join(glob.escape(name), "**")
        elif name == "-" or os.path.exists(name) or "://" in name or glob.escape(name) == name:
            return [self]
        else:
            pattern = name
        if not (found := data_files(pattern)):
            raise DataError(f"There are no files in {name!r}.")
        return [replace(self, path=path) for path in found]

    def blame(self, error: DataError) -> None:
        """Make an error from one file of several say which it is."""
        if str(self.path) not in str(error):
            error.args = (f"In {self.path!r}: {error}",)
