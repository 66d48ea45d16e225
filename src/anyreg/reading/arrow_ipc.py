"""Read Feather and Arrow IPC files, and streams of record batches."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from anyreg.reading.cells import Chunk, Source, chunk_rows
from anyreg.reading.written import reading


class ArrowFile(Source):
    """`indexed` is Arrow's file format, which Feather is. The other is its stream format."""

    def __init__(self, path: Path, shown: str, *, indexed: bool) -> None:
        self._path, self._shown, self._indexed = path, shown, indexed
        with self._open([]) as (schema, _):
            self.names = schema.names

    @contextmanager
    def _open(self, places: list[int]) -> Iterator[tuple[Any, Iterator[Any]]]:
        options = pa.ipc.IpcReadOptions(included_fields=places, use_threads=False)
        with reading(self._shown), pa.OSFile(str(self._path)) as file:
            if self._indexed:
                reader = pa.ipc.open_file(file, options=options)
                yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
            else:
                reader = pa.ipc.open_stream(file, options=options)
                yield reader.schema, reader

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        step = chunk_rows(len(names))
        with self._open(sorted(map(self.names.index, names))) as (_, batches):
            for batch in batches:
                batch.validate(full=True)  # the format has no checksum
                for start in range(0, batch.num_rows, step):
                    part = batch.slice(start, step)
                    yield Chunk({name: part[self.written(name)] for name in names}, part.num_rows)


@contextmanager
def open_batches(reader: Any) -> Iterator[Source]:
    """A `RecordBatchReader` gives its rows once, so they wait on disk for the later passes."""
    shown = "The RecordBatchReader"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "batches"
        with reading(shown), pa.ipc.new_stream(str(path), reader.schema) as copy:
            for batch in reader:
                copy.write_batch(batch)
        yield ArrowFile(path, shown, indexed=False)
