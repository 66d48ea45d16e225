"""Updates from rows that stay where they are, in ordered partitions. Nothing here knows of Dask."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol, Self, TypeVar, runtime_checkable

from anyreg.errors import DataError, OptionError
from anyreg.reading.counts import RowCounts
from anyreg.reading.file import File
from anyreg.reading.intake import Progress
from anyreg.state.saveable import Saveable

T = TypeVar("T")


@runtime_checkable
class Partitions(Protocol):
    """Runs picklable functions where the partitions lie. Each is given its partition's data."""

    def __len__(self) -> int: ...

    def held(self, first: int) -> tuple["Partitions", int]:
        """These, with some from the `first` on kept as they are for several passes, and how
        many."""

    def each(self, first: int, calls: Sequence[Callable[[Any], T]]) -> list[T]:
        """Each call on its own partition, from the `first` on, in parallel."""

    def relay(self, first: int, steps: Sequence[Callable[[T, Any], T]], state: T) -> T:
        """Pass `state` through the steps, each on its own partition, from the `first` on."""


class Updatable(Saveable):
    """A model that takes files and frames, also those on a cluster."""

    def update(self, data: object, *, progress: Progress | None = None) -> Self:
        """Add the rows of a file, a frame, a dict of columns, or one dict.

        `progress(rows_read, fraction)` is called as a file is read. After an error the model is as
        it was.
        """
        with self._lock:
            if type(data) is dict or (parts := _partitions_of(data)) is None:
                self._update(data, progress)
                return self
            if option := self._keeps_rows():
                raise OptionError(
                    f"{option} keeps rows in the model, so they would have to travel to the "
                    "client. Leave it out, or give a file or a frame in memory."
                )
            vars(self).update(vars(self._spread(parts)), _lock=self._lock)
            return self

    @property
    @abstractmethod
    def n(self) -> int: ...

    @property
    def replaces_rows(self) -> bool:
        """Whether data that is given again replaces what was, so that nothing can count twice."""
        return False

    @abstractmethod
    def _counts(self) -> RowCounts: ...

    @abstractmethod
    def _update(self, data: object, progress: Progress | None) -> None: ...

    def _keeps_rows(self) -> str | None:
        """An option for which the model holds its rows, if there is one."""
        return None

    def _spread(self, parts: Partitions) -> Self:
        """A copy that has had every partition. By default the sums visit them in turn."""
        return relayed(self, parts, range(len(parts)))


Model = TypeVar("Model", bound=Updatable)


def relayed(model: Model, parts: Partitions, which: range) -> Model:
    # Other threads will copy it, which they could not while this one holds its lock.
    return parts.relay(which.start, [partial(_updated, at) for at in which], copy.deepcopy(model))


def spread(
    model: Model, parts: Partitions, add_steady: Callable[[Model, Partitions, int, int], int]
) -> Model:
    """A copy of `model` that has had every partition.

    `add_steady` adds some from a first one on in parallel, and returns how many. The next, which
    changes how rows are read, is visited by the model itself.
    """
    done, steady = 0, False
    while done < len(parts):
        held, count = parts.held(done)
        end = done + count
        while done < end:
            if not steady:
                model, done = relayed(model, held, range(done, done + 1)), done + 1
            done += add_steady(model, held, done, end - done) if model.n and done < end else 0
            steady = done == end
    return model


def _updated(at: int, model: Model, data: object) -> Model:
    try:
        return copy.deepcopy(model).update(data)
    except DataError as error:
        if not isinstance(data, File):
            raise type(error)(f"Partition {at}: {error}") from None
        data.blame(error)
        raise


def _partitions_of(data: object) -> Partitions | None:
    if type(data).__module__.startswith("dask") and hasattr(data, "columns"):
        from anyreg.reading.on_dask import DaskPartitions

        return DaskPartitions.of_frame(data)
    return data if hasattr(type(data), "relay") and isinstance(data, Partitions) else None
