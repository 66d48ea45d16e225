"""What a single cell means: a number, a flag, a date, a label or nothing."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

MISSING = frozenset({"", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "null", "NULL", "#N/A", "<NA>"})
# Among numbers and dates these are missing too. Among labels they are levels.
NO_VALUE = MISSING | {"None", "none", "Null", "na", "n.a.", "#NA", "NaT", "\\N", ".", "?"}
WHOLE = re.compile(r"[-+]?\d+(\.0*)?", re.ASCII)
_NUMBER = re.compile(
    r"[-+]?((\d++\.?\d*+|\.\d++)(e[-+]?\d++)?|inf|infinity)", re.ASCII | re.IGNORECASE
)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d.*)?", re.ASCII)
# Numbers and dates as people format them, which must not pass for labels.
_FORMATTED = re.compile(
    r"[-+−('$€£¥\s]*+[.,]?\d[\d,.'’\s]*+([eE][-+]?\d++)?[-%$€£¥)\s]*+"
    r"|\d{1,4}[-/.]\w{1,3}[-/.]\d{2,4}([T ]\d\d?:.*)?"
    r"|(\d\d? [A-Za-z]{3,9}|[A-Za-z]{3,9} \d\d?,) \d{4}"
)
WORDS = {
    "true": ("flag", 1.0),
    "false": ("flag", 0.0),
    **dict.fromkeys(("yes", "y", "t", "wahr", "vrai", "verdadero"), ("answer", 1.0)),
    **dict.fromkeys(("no", "n", "f", "falsch", "faux", "falso"), ("answer", 0.0)),
}


def parse(cell: Any) -> tuple[str, Any]:
    """The cell's kind and value.

    The kinds are missing, number, flag (True or False), answer (yes or no), date, formatted
    (such as "1,5"), text, and other (such as a list).
    """
    if isinstance(cell, str):
        return _parse_text(cell.strip())
    if isinstance(cell, bool | np.bool_):
        return "flag", float(cell)
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return "missing", None
    if isinstance(cell, int):
        return "number", float(Decimal(cell))  # too large is inf, not an OverflowError
    if isinstance(cell, float | np.number | Decimal) and np.asarray(cell).dtype.kind not in "cm":
        return ("number", float(cell)) if cell == cell else ("missing", None)
    if isinstance(cell, datetime) and cell.tzinfo is not None:
        # In NumPy, since the last hours of 9999 may be in the year 10000 in UTC.
        cell = np.datetime64(cell.replace(tzinfo=None), "us") - np.timedelta64(
            cell.utcoffset() or 0, "us"
        )
    if isinstance(cell, date | np.datetime64):
        return ("date", np.array(cell, "datetime64[us]")[()]) if cell == cell else ("missing", None)
    return "text" if _is_uuid(cell) else "other", None


def _is_uuid(cell: Any) -> bool:
    """Parquet and Arrow store one as 16 bytes."""
    return isinstance(cell, UUID) or (isinstance(cell, bytes) and len(cell) == 16)


def _parse_text(text: str) -> tuple[str, Any]:
    if text in MISSING:
        return "missing", None
    if _NUMBER.fullmatch(text):
        return "number", float(text)
    if _ISO_DATE.fullmatch(text):
        try:
            return parse(datetime.fromisoformat(text.removesuffix(" UTC")))
        except (ValueError, OverflowError):
            return "formatted", None
    return WORDS.get(text.lower(), ("formatted" if _FORMATTED.fullmatch(text) else "text", None))


def label(cell: Any) -> str | None:
    """The one spelling of a cell as a level, or None if it is missing.

    >>> label(3), label(3.0), label("3.0"), label("003"), label("TRUE")
    ('3', '3', '3', '003', 'True')
    """
    kind, value = parse(cell)
    if kind == "flag":
        return str(bool(value))
    if kind == "date":
        return str(value).removesuffix(".000000").removesuffix("T00:00:00").replace("T", " ")
    if kind == "missing" and not isinstance(cell, str):
        return None
    if kind == "text" and isinstance(cell, bytes):
        return str(UUID(bytes=cell))
    # Python refuses to write an int of thousands of digits, but writes such a Decimal.
    text = unicodedata.normalize("NFC", str(Decimal(cell) if type(cell) is int else cell))
    if kind == "number" and not isinstance(cell, str) and value.is_integer():
        return str(int(cell))
    return text.partition(".")[0] if WHOLE.fullmatch(text) else text or None


def spelt_as(known: Collection[str], names: Iterable[str]) -> list[str]:
    """Each name as it is known, or else as it first came, if the two differ only in case.

    >>> spelt_as(["old", "OLD"], ["OLD", "Old", "New", "new"])
    ['OLD', 'old', 'New', 'New']
    """
    exact, firsts = set(known), {name.casefold(): name for name in reversed(list(known))}
    return [name if name in exact else firsts.setdefault(name.casefold(), name) for name in names]


def lookalikes(labels: Iterable[str]) -> list[str]:
    """The first labels, if any, that differ only in case, width, outer spaces or a full stop."""
    groups: dict[str, list[str]] = {}
    for name in sorted(labels):
        key = unicodedata.normalize("NFKC", name).casefold().strip().rstrip(".\0")
        groups.setdefault(key, []).append(name)
    return next((group for group in groups.values() if len(group) > 1), [])


def sort_labels(labels: Iterable[str]) -> list[str]:
    """Sort as numbers if all are numbers, and otherwise as text."""
    ordered = sorted(labels)
    if all(_NUMBER.fullmatch(name) for name in ordered):
        # Whole numbers are compared exactly, since ids can be too long for a float.
        ordered.sort(key=lambda name: Decimal(name) if WHOLE.fullmatch(name) else float(name))
    return ordered
