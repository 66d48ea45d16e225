"""Put a batch's rows in time order, with ties as given, without holding them all."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from anyreg.arrays import stable_order
from anyreg.errors import DataError
from anyreg.reading.column_types import Column, Ids, Labels, concatenate
from anyreg.reading.intake import Rows, gather

# A *run* is sorted in memory, and waits on disk in *pieces*, of which some are merged at a time.
RUN_CELLS = 1 << 23
_RUN_PIECES, _MERGED_PIECES = 128, 32


class _Run(NamedTuple):
    """These sort as their first rows do."""

    first_time: Any
    run: int
    position: int


def sorted_whole(rows: Rows, time: str | None) -> Iterator[Rows]:
    """In chunks. The `rows` are used up, as by `gather`."""
    rows = _sorted(rows, time)
    return iter(rows.cut(len(rows.values)))


def in_time_order(chunks: Iterable[Rows], time: str | None) -> Iterator[Rows]:
    """In chunks, of which the first comes once all have been read."""
    chunks = iter(chunks)
    if (run := _next_run(chunks)) is None:
        return
    if not _is_full(len(run), run):
        yield from sorted_whole(run, time)
        return
    pieces: list[_Run] = []
    with tempfile.TemporaryFile() as file:
        while run is not None:
            pieces += _spilled(run, time, len(pieces), file)
            del run
            run = _next_run(chunks)
        yield from _merged(sorted(pieces), time, file)


def _sorted(rows: Rows, time: str | None) -> Rows:
    """A column at a time, which stays in the processor's cache and is then freed."""
    order = stable_order(rows.numbers(time) if time else rows.index)
    return Rows({use: rows.values.pop(use)[order] for use in list(rows.values)}, rows.index[order])


def _is_full(count: int, like: Rows) -> bool:
    return count * len(like.values) >= RUN_CELLS


def _next_run(chunks: Iterator[Rows]) -> Rows | None:
    held, count = [], 0
    for chunk in chunks:
        held.append(chunk)
        if _is_full(count := count + len(chunk), chunk):
            break
    return gather(held)


def _spilled(run: Rows, time: str | None, number: int, file: IO[bytes]) -> Iterator[_Run]:
    """The file has no name, so nothing else can write what is unpickled."""
    run, step = _sorted(run, time), -(-len(run) // _RUN_PIECES)
    for start in range(0, len(run), step):
        rows = run[start : start + step]
        rows.values.update({use: _compact(column) for use, column in rows.values.items()})
        yield _Run(rows.numbers(time)[0], number, file.tell())
        try:
            pickle.dump(rows, file, pickle.HIGHEST_PROTOCOL)
            file.flush()
        except OSError as error:
            raise DataError(
                f"The rows are not in the order of {time!r}, and sorting them in "
                f"{tempfile.gettempdir()} failed: {error}. Set TMPDIR to a folder with room."
            ) from error


def _compact(column: Column) -> Column:
    """Without the other rows' ids or names, which a slice would take along into the file."""
    if isinstance(column, Labels) and len(column.names) > len(column.codes):
        names = column.used()
        codes = column.recode({name: code for code, name in enumerate(names)})
        return Labels(codes, names, column.orders)
    return concatenate([column]) if isinstance(column, Ids) else column


def _merged(pieces: list[_Run], time: str | None, file: IO[bytes]) -> Iterator[Rows]:
    """Each step takes the rows that come before the first piece that it leaves on disk."""
    step = max(_MERGED_PIECES, len({piece.run for piece in pieces}))
    held: list[tuple[_Run, Rows]] = []
    for start in range(0, len(pieces), step):
        for piece in pieces[start : start + step]:
            file.seek(piece.position)
            held.append((piece, pickle.load(file)))
        held.sort(key=lambda pair: pair[0].position)
        due, later = [], []
        for piece, rows in held:
            cut = len(rows)
            for limit in pieces[start + step : start + step + 1]:
                side: Any = "right" if piece.run <= limit.run else "left"
                cut = int(np.searchsorted(rows.numbers(time), limit.first_time, side))
            due += [rows[:cut]] if cut else []
            later += [(piece, rows[cut:])] if cut < len(rows) else []
        held = later
        if (joined := gather(due)) is not None:
            yield from sorted_whole(joined, time)
