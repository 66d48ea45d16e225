"""One lock for each model, so that threads may share it."""

import threading
from collections.abc import Callable
from functools import wraps
from types import FunctionType
from typing import TYPE_CHECKING, Any, TypeVar

C = TypeVar("C", bound=type)
F = TypeVar("F", bound=Callable[..., Any])

if TYPE_CHECKING:
    _RLock = threading.RLock
else:
    _RLock = type(threading.RLock())


class ModelLock(_RLock):  # type: ignore[misc]
    """Re-entrant. A deep copy or a pickle of its model gets a new one."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return ModelLock, ()


def thread_safe(cls: C) -> C:
    """Have the public methods and properties that a class defines hold the object's `_lock`."""
    for name, member in list(vars(cls).items()):
        if name.startswith("_") or getattr(member, "locks_itself", False):
            continue
        if isinstance(member, property) and member.fget:
            setattr(cls, name, property(_locked(member.fget)))
        elif isinstance(member, FunctionType):
            setattr(cls, name, _locked(member))
    return cls


def locks_itself(method: F) -> F:
    """Marks a method that is called for every row, where a wrapper would cost a tenth."""
    vars(method)["locks_itself"] = True
    return method


def _locked(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def holding(self: Any, *arguments: Any, **options: Any) -> Any:
        with self._lock:
            return method(self, *arguments, **options)

    return holding
