"""Choose rows from all over a batch. Regular steps could fall in with a cycle in the rows."""

from pathlib import Path
from typing import Any

import numpy as np

from anyreg.arrays import Integers

# Many short runs let a text file that lists the same users every day show one of them twice.
_RUNS = 1024
# The start of a text file that gives the usual length of a line.
_MEASURED_BYTES = 1 << 16


def scattered(size: int, count: int, rng: np.random.Generator, run: int = 1) -> Integers:
    """The start of one `run` in each of `count` equal stretches of `size` places."""
    edges = np.arange(count + 1) * size // count
    return rng.integers(edges[:-1], edges[1:] - run + 1)


def cells_at(cells: Any, places: Integers) -> Any:
    """Some cells of a list, a NumPy array or an Arrow array. `places` ascend."""
    if isinstance(cells, list):
        return [cells[place] for place in places]
    if getattr(cells, "num_chunks", 0) < 2:
        return cells.take(places)
    import pyarrow as pa

    # Arrow's own `take` would first join the chunks, copying the whole column.
    starts = np.cumsum([0, *map(len, cells.chunks)])
    parts = zip(
        cells.chunks, starts, np.split(places, places.searchsorted(starts[1:-1])), strict=False
    )
    return pa.chunked_array([chunk.take(inside - start) for chunk, start, inside in parts])


def scattered_lines(
    path: Path, start: int, count: int, rng: np.random.Generator
) -> tuple[list[bytes], float] | None:
    """About `count` lines after the byte `start`, and their share, unless the file is short."""
    size, lines = path.stat().st_size - start, []
    with path.open("rb") as file:
        file.seek(start)
        line_bytes = _MEASURED_BYTES / max(file.read(_MEASURED_BYTES).count(b"\n"), 1)
        run = int(line_bytes * count / _RUNS) + 1
        if 2 * run * _RUNS > size or line_bytes == _MEASURED_BYTES:
            return None
        for place in scattered(size, _RUNS, rng, run):
            file.seek(start + place)
            # A run owns the lines that start in it, so no line is taken twice.
            lines += (file.read(run) + file.readline()).split(b"\n")[1:-1]
    return lines, run * _RUNS / size
