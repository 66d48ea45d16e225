"""Put a batch's rows in time order, with ties as given, without holding them all."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from anyreg.arrays import Integers, stable_order
from anyreg.errors import DataError
from anyreg.reading.cells import chunk_rows
from anyreg.reading.column_types import Labels
from anyreg.reading.intake import Rows, gather

# A *run* is sorted in memory, and waits on disk in *pieces*, of which some are merged at a time.
RUN_CELLS = 1 << 23
_RUN_PIECES, _MERGED_PIECES = 128, 48


class _Piece(NamedTuple):
    """These sort as their first rows do."""

    first_time: Any
    run: int
    position: int


def sorted_whole(rows: Rows, time: str | None) -> Iterator[Rows]:
    """In chunks."""
    order, step = _order(rows, time), chunk_rows(len(rows.values))
    return (rows[order[start : start + step]] for start in range(0, len(rows), step))


def in_time_order(chunks: Iterable[Rows], time: str | None) -> Iterator[Rows]:
    """In chunks, of which the first comes once all have been read."""
    chunks = iter(chunks)
    if (run := _next_run(chunks)) is None:
        return
    if not _is_full(len(run), run):
        yield from sorted_whole(run, time)
        return
    pieces: list[_Piece] = []
    with tempfile.TemporaryFile() as file:
        while run is not None:
            pieces += _spilled(run, time, len(pieces), file)
            del run
            run = _next_run(chunks)
        yield from _merged(sorted(pieces), time, file)


def _order(rows: Rows, time: str | None) -> Integers:
    return stable_order(rows.numbers(time) if time else rows.index)


def _is_full(count: int, like: Rows) -> bool:
    return count * len(like.values) >= RUN_CELLS


def _next_run(chunks: Iterator[Rows]) -> Rows | None:
    held, count = [], 0
    for chunk in chunks:
        held.append(chunk)
        if _is_full(count := count + len(chunk), chunk):
            break
    return gather(held)


def _spilled(run: Rows, time: str | None, number: int, file: IO[bytes]) -> Iterator[_Piece]:
    """The file has no name, so nothing else can write what is unpickled."""
    for places in np.array_split(_order(run, time), min(_RUN_PIECES, len(run))):
        rows = run[places]
        for use, column in rows.values.items():
            if isinstance(column, Labels) and len(column.names) > len(rows):
                names = column.used()
                codes = column.recode({name: code for code, name in enumerate(names)})
                rows.values[use] = Labels(codes, names, column.orders)
        yield _Piece(rows.numbers(time)[0], number, file.tell())
        try:
            pickle.dump(rows, file, pickle.HIGHEST_PROTOCOL)
            file.flush()
        except OSError as error:
            raise DataError(
                f"The rows are not in the order of {time!r}, and sorting them in "
                f"{tempfile.gettempdir()} failed: {error}. Set TMPDIR to a folder with room."
            ) from error


def _merged(pieces: list[_Piece], time: str | None, file: IO[bytes]) -> Iterator[Rows]:
    """Each step takes the rows that come before the first piece that it leaves on disk."""
    step = max(_MERGED_PIECES, len({piece.run for piece in pieces}))
    held: list[tuple[_Piece, Rows]] = []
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
