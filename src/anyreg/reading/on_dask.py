"""Partitions on Dask, which is the extra `anyreg[dask]`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from anyreg.errors import OptionError

T = TypeVar("T")
# A wrong address should fail soon.
CONNECT_SECONDS = 10
# Partitions in memory at a time: enough to keep the workers busy, but not the whole frame.
LEAST_HELD = 16


class DaskPartitions:
    """Delayed frames or files, computed by the current client or else Dask's own threads."""

    def __init__(self, parts: Sequence[Any]) -> None:
        self._parts = parts

    @classmethod
    def of_frame(cls, frame: Any) -> "DaskPartitions":
        """Partitions that share work, as after a join, are computed once and all together.

        Otherwise each pass would repeat that work, and might deal the rows out differently.
        """
        from dask.core import get_deps

        parts = frame.to_delayed()
        dependents = get_deps(dict(parts[0].__dask_graph__()))[1] if parts else {}
        shared = any(len(tasks) > 1 for tasks in dependents.values())
        return cls(frame.persist().to_delayed() if shared else parts)

    def __len__(self) -> int:
        return len(self._parts)

    def held(self, first: int) -> tuple["DaskPartitions", int]:
        import dask

        end = min(first + max(LEAST_HELD, 2 * _threads()), len(self._parts))
        kept = dask.persist(*self._parts[first:end])
        return DaskPartitions([*self._parts[:first], *kept, *self._parts[end:]]), end - first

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


def _threads() -> int:
    """Those of the current client, if there is one."""
    import dask.base

    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return sum(client.nthreads().values()) if client is not None else 0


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
