"""A hash table of ids that takes a whole array at a time.

Arrow's tables last for one call and pandas' are private, while this one must last between batches.
"""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Flags, Integers, grown
from anyreg.reading.column_types import ANY_TEXT, Ids
from anyreg.reading.ids import bytes_of

Keys = NDArray[np.uint64]  # (ids, words)

# UTF-8 uses neither byte. One fills a key up, and the other starts the stand-in of a long id.
_PADDING, _STAND_IN = 0xFF, b"\xfe"
_LONGEST = 64  # in bytes. Every key is as wide as the widest, so longer ids get stand-ins.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_STEP = 1 << 16
# Odd, and with no pattern in their bits: powers of 2⁶⁴ over the golden ratio.
_MULTIPLIERS = np.full(_LONGEST // 8 + 1, 0x9E3779B97F4A7C15, np.uint64).cumprod()


class IdTable:
    """Numbers ids from 0 as they first come. An id's key is an integer, or its bytes in words.

    >>> import pyarrow as pa
    >>> table = IdTable(integers=True)
    >>> table.number(Ids(pa.array([7, 3, 7]))).tolist(), table.ids(2).names
    ([0, 1, 0], ['7', '3'])
    """

    def __init__(self, *, integers: bool) -> None:
        self.integers, self.count, self._is_whole = integers, 0, True
        self._keys: Keys = np.zeros((1, 1), np.uint64)  # from row 1 on, with room to spare
        self._slots = np.zeros(2, np.int32)  # rows of the keys, or 0
        self._stand_ins: dict[bytes, bytes] = {}

    def has_just(self, count: int) -> bool:
        """Whether it has so many, and no addition was cut short."""
        return self._is_whole and self.count == count

    def find(self, name: str) -> int | None:
        """One id's number, if it has one."""
        if self.integers:
            if not _INTEGER.fullmatch(name) or not -(2**63) <= int(name) < 2**63:
                return None
            key = np.int64(name).tobytes()
        else:
            key, width = name.encode(errors=ANY_TEXT), 8 * self._keys.shape[1]
            key = self._stand_ins.get(key, key).ljust(width, bytes([_PADDING]))
            if len(key) > width:
                return None
        slot = int(self._first_slots(np.frombuffer(key, np.uint64)[None])[0])
        while (row := int(self._slots[slot])) and self._keys[row].tobytes() != key:
            slot = (slot + 1) % len(self._slots)
        return row - 1 if row else None

    def number(self, ids: Ids) -> Integers:
        """None may be missing, and a table of integers takes no text."""
        cells = (ids if self.integers else ids.spelt()).cells
        numbers, self._is_whole = np.empty(len(cells), np.int64), False
        for start in range(0, len(cells), _STEP):
            part = cells[start : start + _STEP]
            keys = part.to_numpy().view(np.uint64)[:, None] if self.integers else self._words(part)
            numbers[start : start + _STEP] = self._rows(keys) - 1
        self._is_whole = True
        return numbers

    def ids(self, count: int) -> Ids:
        """The first so many."""
        import pyarrow as pa

        keys = self._keys[1 : count + 1]
        if self.integers:
            return Ids(pa.array(keys[:, 0].view(np.int64)))
        letters = keys.view(np.uint8)
        edges = np.append(0, np.count_nonzero(own := letters != _PADDING, axis=1).cumsum())
        buffers = [None, pa.py_buffer(edges), pa.py_buffer(letters[own])]
        text = pa.Array.from_buffers(pa.large_binary(), count, buffers)
        if long := {short: whole for whole, short in self._stand_ins.items()}:
            text = pa.array([long.get(one, one) for one in text.to_pylist()], text.type)
        return Ids(text)

    def _words(self, text: Any) -> Keys:
        data, starts, lengths = bytes_of(text)
        if lengths.max() > _LONGEST:
            data, starts, lengths = bytes_of(self._shortened(text, lengths > _LONGEST))
        if (more := -(-int(lengths.max()) // 8) - self._keys.shape[1]) > 0:
            padding = {"pad_width": ((0, 0), (0, more)), "constant_values": ~np.uint64(0)}
            self._keys = np.pad(self._keys[: self.count + 1], **padding)  # type: ignore[call-overload]
        width = 8 * self._keys.shape[1]
        data = np.append(data, np.zeros(width, np.uint8))
        windows: Any = np.ndarray(len(data) - width + 1, f"V{width}", data, strides=(1,))
        words: Keys = windows[starts].view(np.uint64).reshape(len(starts), -1)
        beyond = np.arange(width) >= np.arange(width + 1)[:, None]
        words |= (beyond * np.uint8(_PADDING)).view(np.uint64).take(lengths, axis=0)
        return words

    def _shortened(self, text: Any, long: Flags) -> Any:
        import pyarrow as pa
        import pyarrow.compute as pc

        known = self._stand_ins
        short = [
            known.get(one) or known.setdefault(one, b"%b%x" % (_STAND_IN, len(known)))
            for one in text.filter(long).to_pylist()
        ]
        return pc.replace_with_mask(text, pa.array(long), pa.array(short, text.type))

    def _rows(self, keys: Keys) -> NDArray[np.int32]:
        """Each key is first given a row of its own, and those that turn out to be new keep one."""
        start = self.count + 1
        self._make_room(start + len(keys))
        self._keys[start : start + len(keys)] = keys
        own = np.arange(start, start + len(keys), dtype=np.int32)
        rows, slots = self._claim(keys, own)
        new, late = np.flatnonzero(rows == own), np.flatnonzero(rows >= start)
        self.count += len(new)
        if len(new) < len(keys):
            self._keys[start : self.count + 1] = keys.take(new, axis=0)
            self._slots[slots[new]] = own[: len(new)]
            rows[late] = self._slots.take(slots[late])
        return rows

    def _claim(self, keys: Keys, own: NDArray[np.int32]) -> tuple[NDArray[np.int32], Integers]:
        """The row and the slot of each key. The first of its kind puts its `own` in a free slot."""
        size = len(self._slots)
        slots = at = self._first_slots(keys)
        rows, waiting = np.empty(len(keys), np.int32), None
        while len(at):
            found = self._slots.take(at)
            if len(free := np.flatnonzero(found == 0)[::-1]):
                self._slots[claimed := at[free]] = own[free]  # the last one written stays
                found[free] = self._slots.take(claimed)
            rows[slice(None) if waiting is None else waiting] = found
            other = np.flatnonzero(_differ(self._keys.take(found, axis=0), keys))
            waiting = other if waiting is None else waiting[other]
            keys, own, at = keys.take(other, axis=0), own[other], (at[other] + 1) & (size - 1)
            slots[waiting] = at
        return rows, slots

    def _first_slots(self, keys: Keys) -> Integers:
        return (_hashes(keys) >> np.uint64(65 - len(self._slots).bit_length())).view(np.int64)

    def _make_room(self, rows: int) -> None:
        if rows > len(self._keys):
            self._keys = grown(self._keys[: self.count + 1], (2 * rows, self._keys.shape[1]))
        if 2 * rows > len(self._slots):
            self._slots = np.zeros(1 << (4 * rows).bit_length(), np.int32)
            for start in range(1, self.count + 1, _STEP):
                keys = self._keys[start : min(start + _STEP, self.count + 1)]
                self._claim(keys, np.arange(start, start + len(keys), dtype=np.int32))


def _hashes(keys: Keys) -> Keys:
    """The high bits are the good ones. Words of padding add nothing, so keys may be widened."""
    total = np.zeros(len(keys), np.uint64)
    for word, multiplier in zip(keys.T, _MULTIPLIERS[1:], strict=False):
        word = ~word
        word ^= word >> np.uint64(32)
        total += word * multiplier
    total ^= total >> np.uint64(32)
    total *= _MULTIPLIERS[0]
    return total


def _differ(one: Keys, other: Keys) -> Flags:
    first, *rest = (one != other).T
    for word in rest:
        first = first | word
    return np.asarray(first)
