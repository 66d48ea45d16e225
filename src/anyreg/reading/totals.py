"""Find a row that is the sum of others, whatever its label.

A total or a first subtotal is the sum of all the rows above it, or below it, or both. Ordinary
rows are that now and then, as in 1, 2, 3, so each match is weighed by the chance of a coincidence.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from anyreg.arrays import LARGEST, Floats, Integers

# A match that is likelier than this to be a coincidence is taken for one.
_CHANCE = 2e-3
# Rows kept at each end of a file. Between them only each chunk's largest are.
_END_ROWS = 1024
# Columns that are watched, which bounds the cost for a wide file.
_COLUMNS = 8
# No rounding moves a total by more than this share.
_NEAR = 0.02
# Matches that are weighed in one search, subtotals that are followed, and rows in a summary block.
_MOST_TRIED = 8
# Two equal purchases, or two that add up to a third, are common.
_FEWEST_TERMS = 3
# A row that is not so many times any other may be the next in a series, so it must match exactly.
_STANDS_OUT = 4
# A lone subtotal could be in many places, which is about so many more tries at a coincidence.
_PLACES = 50
# Relative error of float arithmetic, in the sums here and in the program that wrote the file.
_EXACT = 1e-11


class _Entries(NamedTuple):
    """Rows, and stretches of rows that have been added up."""

    values: Floats  # (columns, entries)
    rows: Integers  # each entry's first row
    sizes: Integers

    def at(self, places: slice | Integers) -> "_Entries":
        return _Entries(self.values[:, places], self.rows[places], self.sizes[places])


class TotalsWatch:
    """Takes a file's numbers chunk by chunk, and keeps little of them.

    >>> watch = TotalsWatch()
    >>> watch.add({"y": np.array([12.5, 7.25, 30.1, 9.4, 59.25])}, 5)
    >>> watch.found()
    4
    """

    def __init__(self) -> None:
        self._names: list[str] = []
        self._parts: list[_Entries] = []
        self._last: list[Floats] = []  # the latest rows, which may prove to be the file's end
        self._done = 0

    def add(self, numbers: Mapping[str, Floats], size: int) -> None:
        self._names = self._names or list(numbers)[:_COLUMNS]
        if not self._names:
            self._done += size
            return
        columns = [numbers[name] if name in numbers else np.zeros(size) for name in self._names]
        if self._last and size < _END_ROWS:
            columns = [np.concatenate(pair) for pair in zip(self._last, columns, strict=True)]
            self._last = []
        if self._last:
            self._keep(keep_end=False)
        self._last = columns

    def found(self) -> int | None:
        """The place, from 0, of a row of totals."""
        if not self._last:
            return None
        self._keep(keep_end=True)
        entries = _Entries(*(np.concatenate(each, -1) for each in zip(*self._parts, strict=True)))
        if len(entries.rows) <= _FEWEST_TERMS:
            return None
        chance, row = min(_matches(entries), default=(1.0, 0))
        return row if chance * len(self._names) < _CHANCE else None

    @np.errstate(all="ignore")
    def _keep(self, *, keep_end: bool) -> None:
        columns, size = [], len(self._last[0])
        kept = [np.arange(min(size, 0 if self._parts else _END_ROWS))]
        if keep_end:
            kept.append(np.arange(max(size - _END_ROWS, 0), size))
        for column in self._last:
            if not (sizes := np.abs(column))[at := sizes.argmax()] <= LARGEST:
                column = np.where(sizes <= LARGEST, column, 0.0)
                at = np.abs(column).argmax()
            columns.append(column)
            kept.append(np.array([at]))
        places = np.concatenate(kept)
        edges = np.unique(np.concatenate([[0, size], places, places + 1]))
        values = np.array([np.add.reduceat(column, edges[:-1]) for column in columns])
        self._parts.append(_Entries(values, self._done + edges[:-1], np.diff(edges)))
        self._done, self._last = self._done + size, []


def _matches(entries: _Entries) -> Iterator[tuple[float, int]]:
    """Rows that match a sum, each after the chance that it is a coincidence."""
    places = np.arange(len(entries.rows))
    for at in _near(entries, entries.values.sum(1, keepdims=True) - entries.values):
        others = entries.at(np.delete(places, at))
        yield _chance(entries.values[:, at], others), int(entries.rows[at])
    for ordered in (entries, entries.at(slice(None, None, -1))):
        yield from _subtotals(ordered)
        if (np.abs(ordered.values).argmax(1) == 0).any():  # which may be a grand total
            yield from _subtotals(ordered.at(slice(1, None)))
        yield from _summary(ordered)


def _subtotals(entries: _Entries) -> Iterator[tuple[float, int]]:
    """Rows that each sum the rows since the last. A run of them is stronger than any one."""
    chance = 1.0
    for _ in range(_MOST_TRIED):
        near = _near(entries, entries.values.cumsum(1) - entries.values)
        tried = [(_chance(entries.values[:, at], entries.at(slice(at))), at) for at in near]
        if not tried:
            return
        own, at = min(tried)
        if own == 1 and at > _MOST_TRIED:
            return
        chance *= own
        is_last = len(entries.rows) - at <= _FEWEST_TERMS < at
        yield chance * (1 if is_last else _PLACES), int(entries.rows[at])
        entries = entries.at(slice(at + 1, None))


def _summary(entries: _Entries) -> Iterator[tuple[float, int]]:
    """First rows that sum the others between them, such as a total for each arm."""
    sums, whole = entries.values[:, :_MOST_TRIED].cumsum(1), entries.values.sum(1, keepdims=True)
    for at in np.flatnonzero((np.abs(whole - 2 * sums) < _NEAR * np.abs(sums)).any(0)).tolist():
        others = entries.at(slice(at + 1, None))
        if not at or len(others.rows) < _FEWEST_TERMS * at:
            continue
        largest = np.abs(others.values[:, others.sizes == 1]).max(1, initial=0)
        if (np.abs(entries.values[:, : at + 1]).min(1) > largest).any():
            yield _chance(sums[:, at], others) * (at + 1), int(entries.rows[at])


def _near(entries: _Entries, sums: Floats) -> list[int]:
    """The rows that come nearest to their `sums`, in the most columns."""
    with np.errstate(all="ignore"):
        gaps = np.abs(sums / entries.values - 1)
    gaps = np.where((gaps < _NEAR) & (entries.sizes == 1), np.maximum(gaps, _EXACT), 1).prod(0)
    near = np.flatnonzero(gaps < 1)
    return list(near[np.argsort(gaps[near], kind="stable")[:_MOST_TRIED]].tolist())


def _chance(totals: Floats, terms: _Entries) -> float:
    """About how often some row would be this large, and this near to the sums, by accident."""
    nearness, rarity = 1.0, np.inf
    count, single = int(terms.sizes.sum()), terms.sizes == 1
    for total, values in zip(totals.tolist(), terms.values, strict=True):
        size, gap, cells = abs(total), abs(total - values.sum()), np.abs(values[single])
        if gap >= _NEAR * size or np.count_nonzero(cells) < _FEWEST_TERMS:
            continue
        unit, largest = _last_digit(cells), cells.max()
        rounding = _last_digit(np.array([size]), max(1, size / 100)) / 2 + unit * count**0.5
        allowed = _EXACT * size + (rounding if size > _STANDS_OUT * largest else 0)
        if gap > allowed or size == 2 * largest:
            continue
        # Multiples of one price can only add up to another multiple.
        step = unit * np.gcd.reduce(np.round(cells / unit).astype(np.int64))
        if len(prices := np.unique(cells[cells > 0])) <= _FEWEST_TERMS:
            step = prices[0]
        nearness *= min(1.0, max(2 * gap, step) / size)
        rivals = np.count_nonzero(cells >= size / 2) * count / len(cells)
        rarity = min(rarity, rivals or largest / size)
    return float(min(1.0, nearness * rarity))


def _last_digit(sizes: Floats, most: float = np.inf) -> float:
    """The largest power of ten, up to `most`, of which all are multiples."""
    top = int(np.floor(np.log10(min(sizes.max(), most))))
    for power in range(top, top - 10, -1):
        unit = 10.0 ** max(power, -300)
        if np.abs(np.round(sizes / unit) * unit - sizes).max() <= _EXACT * sizes.max():
            break
    return unit
