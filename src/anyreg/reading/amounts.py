"""Numbers with a currency sign, a percent sign or an accountant's brackets."""

import re
from typing import Any

import pyarrow.compute as pc

from anyreg.reading.column_types import Cells

_CODES = "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|kr|zł|Kč"
_CURRENCY = rf"(?:[A-Z]{{0,2}}\p{{Sc}}|{_CODES})"
_GAP = r"[\s\p{Zs}]*"
_UNIT = rf"(?P<unit>{_CURRENCY}|%)"
_DIGITS = r"([\d.,](?:[\d.,'’\p{Zs}]*\d)?)"
# Zero is the same in every unit.
_NOT_ZERO = r"^[-+−]?[\d.,'’\p{Zs}]*[1-9][\d.,'’\p{Zs}]*(e-2)?$"
# In this order, so that the sign of -$3, $(3) and (3 €) is found.
_RESPELLINGS = (
    (rf"^([-+−(]?){_GAP}{_CURRENCY}{_GAP}([-+−(]?{_DIGITS}\)?)$", r"\1\2"),
    (rf"^([-+−(]?{_DIGITS}\)?){_GAP}{_CURRENCY}(\)?)$", r"\1\3"),
    (rf"^([-+−(]?{_DIGITS})(\)?){_GAP}%(\)?)$", r"\1e-2\3\4"),
    (r"^\(([\d.,][^()]*)\)$", r"-\1"),
)


def unsigned(cells: Any) -> Any:
    """The cells without those signs.

    >>> import pyarrow as pa
    >>> unsigned(pa.array(["-$3", "(1,5 €)", "12%", "5% off"])).to_pylist()
    ['-3', '-1,5', '12e-2', '5% off']
    """
    if _has_signs(cells):
        for pattern, replacement in _RESPELLINGS:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def _has_signs(cells: Any) -> bool:
    """A glance at the bytes spares most columns the search."""
    unusual = bytes(cells.buffers()[2] or b"").translate(None, b"0123456789.,-+ 'eE")
    return bool(unusual) and any_match(cells, rf"\(|{_UNIT}")


def any_match(cells: Any, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


class ColumnUnit:
    """Keeps a column to one unit. A bare number may stand beside money, but not beside 12%."""

    def __init__(self) -> None:
        self._firsts: dict[str, str] = {}  # by unit, which is "" for a bare number

    def check(self, cells: Cells, *, plain: bool) -> None:
        """`plain` cells are known to have no unit."""
        if not plain and _has_signs(cells.values):
            texts = cells.values.unique()
            texts = texts.filter(
                pc.match_substring_regex(unsigned(pc.utf8_trim_whitespace(texts)), _NOT_ZERO)
            )
            units = pc.struct_field(pc.extract_regex(texts, _UNIT), "unit").fill_null("")
            for unit in units.unique().to_pylist():
                self._admit(unit, cells, texts[pc.index(units, unit).as_py()].as_py())
        elif "" not in self._firsts:
            texts = (
                text for text in cells.values.unique() if re.search("[1-9]", text.as_py() or "")
            )
            if (first := next(texts, None)) is not None:
                self._admit("", cells, first.as_py())

    def _admit(self, unit: str, cells: Cells, text: str) -> None:
        for other, first in self._firsts.items():
            if unit != other and ((unit and other) or "%" in (unit, other)):
                fault = f"is not in the unit of {first[:60]!r}. Convert the column to one unit."
                raise cells.error(pc.index(cells.values, text).as_py(), text, fault)
        self._firsts.setdefault(unit, text)
