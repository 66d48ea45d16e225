"""What a column can say about whether two rows are the same row.

A "time" tells when a row happened. An "id" is unique in its file, and a "counter" is an id that
runs from 0 or 1, as a restarted one does too. A "member", such as a user, has several rows. Any
other column is a "constant" or a "value".
"""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np

from anyreg.arrays import Floats, Integers
from anyreg.reading.cell_codes import BLANK_CODE

# Columns beside the model's that are compared. Each costs about as much as a used one.
_MOST_UNUSED = 8
# With fewer rows, a column may be unique by chance, unless it is named as the rows' own id.
_FEWEST_UNIQUE = 20
_INDEX = re.compile(r"|unnamed \d+|(row )?(index|idx)( level)?( \d)?|row ?(id|no|num|number)?|rn")
_EXPORT = re.compile(
    r"\b(export|extract|snapshot|download|ingest|sync|pulled|fetched|loaded|generated|refresh"
    r"|updated|modified|dump|(etl|as ?of|last|(load|run|pull|batch) (date|time|ts|id))\b)"
)
_ID = re.compile(
    r"(.* )?(u?u?id|guid|key|email)|id .*"
    r"|(user|visitor|customer|account|session|order|event|transaction|unit)(id| no| number)?"
)
_PERSON = re.compile(r"user|visitor|customer|account|session|unit|device|store")
_TIME = re.compile(r"(.* )?(date|day|at|ts|timestamp|datetime|dt|ds)|t|time|hour|week|month|year")


@lru_cache(1024)
def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def key_of(name: str) -> str:
    """The name under which a column is known in every file, whatever its case."""
    return name.strip().casefold()


def describes_export(name: str) -> bool:
    """Whether a column's name says that it differs between two exports of one row.

    >>> [describes_export(name) for name in ("exportedAt", "Unnamed: 0", "date")]
    [True, True, False]
    """
    return bool(_INDEX.fullmatch(_words(name)) or _EXPORT.search(_words(name)))


def is_named_id(name: str) -> bool:
    return bool(_ID.fullmatch(_words(name)))


def worth_comparing(names: Sequence[str], used: Sequence[str], known: Collection[str]) -> list[str]:
    """Unused columns: first ids and times, then those that earlier files had."""
    keys, taken = [key_of(name) for name in names], set(map(key_of, used))
    others = [
        name
        for name, key in zip(names, keys, strict=True)
        if key not in taken and keys.count(key) == 1 and not describes_export(name)
    ]

    def rank(name: str) -> tuple[bool, bool]:
        named = is_named_id(name) or _TIME.fullmatch(_words(name))
        return not named, key_of(name) not in known

    return sorted(others, key=rank)[:_MOST_UNUSED]


def kind_of(cells: Sequence[object], numbers: Floats, dated: bool) -> str:
    """By the first cells: "date", "whole", "fraction", "token" such as u17, or "text"."""
    if dated:
        return "date"
    if len(present := numbers[~np.isnan(numbers)]) * 2 > len(numbers):
        return "fraction" if (present % 1).any() else "whole"
    tokens = all(re.fullmatch(r"(?=.*\d)[\w-]{1,80}", str(cell)[:81]) for cell in cells)
    return "token" if tokens else "text"


def is_time(name: str, kind: str) -> bool:
    return kind == "date" or bool(_TIME.fullmatch(_words(name)))


def role_of(name: str, kind: str, head: Integers, rows: int, ends: tuple[float, float]) -> str:
    """`head` holds the codes of the first of the `rows`, and `ends` the least and greatest."""
    if is_time(name, kind):
        return "time"
    named, distinct = is_named_id(name), len(np.unique(head))
    if distinct == len(head) and kind != "fraction" and BLANK_CODE not in head:
        span = ends[1] - ends[0] + 1
        if kind == "whole" and ends[0] in (0, 1) and span == rows and (named or rows > 2):
            return "counter"
        serial = kind == "whole" and span == rows
        if rows >= _FEWEST_UNIQUE and (named or serial or kind == "token"):
            return "id"
        if named and not _PERSON.match(_words(name)):
            return "id"
    if distinct == 1 and not ends[0] < ends[1]:
        return "constant"
    return "member" if named else "value"
