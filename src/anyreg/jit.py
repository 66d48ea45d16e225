"""How everything here is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    """Sums may be reordered, to run in vector registers. NaN and inf keep their meaning."""
    options: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    try:
        found: F = numba.njit(function, cache=True, **options)
    except RuntimeError:  # no folder can be written to, so each process compiles for itself
        found = numba.njit(function, **options)
    return found


def inlined(function: F) -> F:
    found: F = numba.njit(function, inline="always")
    return found
