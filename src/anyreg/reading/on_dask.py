"""Partitions on Dask, which is the extra `anyreg[dask]`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from anyreg.errors import OptionError

T = TypeVar("T")
# A wrong address should fail soon.
CONNECT_SECONDS = 10


class DaskPartitions:
    """Delayed frames or files, computed by the current client or else Dask's own threads."""

    def __init__(self, parts: Sequence[Any]) -> None:
        self._parts = parts

    def __len__(self) -> int:
        return len(self._parts)

    def each(self, first: int, calls: Sequence[Callable[[Any], T]]) -> list[T]:
        import dask

        tasks = [_task(call, self._parts[at]) for at, call in enumerate(calls, first)]
        return list(dask.compute(*tasks))

    def relay(self, first: int, steps: Sequence[Callable[[T, Any], T]], state: T) -> T:
        task = _task(partial(_itself, state))
        for at, step in enumerate(steps, first):
            task = _task(step, task, self._parts[at])
        result: T = task.compute()
        return result


def _task(call: Callable[..., Any], *arguments: Any) -> Any:
    import dask

    return dask.delayed(call, pure=False)(*arguments)


def _itself(value: T) -> T:
    """Behind a function, a value is safe from Dask's search for collections inside it."""
    return value


@contextmanager
def files_on(address: str, parts: Sequence[object]) -> Iterator[DaskPartitions]:
    """Files that the workers of this scheduler read, one partition each, at the same paths."""
    try:
        from distributed import Client
    except ImportError as error:
        raise OptionError(
            "A scheduler needs Dask: install anyreg with its extra [dask]."
        ) from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise OptionError(f"Cannot reach the Dask scheduler {address!r}: {error}") from error
    with client:
        yield DaskPartitions([_task(partial(_itself, part)) for part in parts])
