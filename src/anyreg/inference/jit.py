"""How everything here is compiled."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload, register_jitable

from anyreg.inference import numerics

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    """Sums may be reordered, to run in vector registers. NaN and inf keep their meaning."""
    options: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    # numba names the cache after the function, and notices changes only in its own file.
    function.__qualname__ += "_" + _digest(Path(function.__code__.co_filename).parent)
    try:
        found: F = numba.njit(function, cache=True, **options)
    except RuntimeError:  # no folder can be written to, so each process compiles for itself
        found = numba.njit(function, **options)
    return found


def lean(function: F) -> F:
    """Compiled without counting references, which would cost more than a small model's sums.

    Neither it nor anything that it calls can then allocate.
    """
    found: Any = compiled(function)
    if hasattr(found, "targetoptions"):  # unless the compiler is switched off
        found.targetoptions["_nrt"] = False
    return cast(F, found)


@cache
def _digest(folder: Path) -> str:
    """Of all the source that compiled code in this folder may call, or take constants from."""
    package = Path(__file__).parent.parent
    folders = dict.fromkeys([package, package / "online", package / "inference", folder])
    sources = (path.read_bytes() for one in folders for path in sorted(one.glob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:16]


def inlined(function: F) -> F:
    found: F = numba.njit(function, inline="always")
    return found


def share(*functions: Callable[..., Any]) -> None:
    """Let compiled code call these plain functions."""
    for function in functions:
        register_jitable(error_model="numpy", forceinline=True)(function)


def _on_numbers(on_arrays: Callable[..., Any], on_numbers: Callable[..., Any]) -> None:
    overload(on_arrays, strict=False, jit_options={"forceinline": True})(lambda *_: on_numbers)


_on_numbers(numerics.pick, lambda condition, yes, no: yes if condition else no)
_on_numbers(numerics.each, lambda count: range(count))
for _reduction in (numerics.summed, numerics.lowest, numerics.everywhere):
    _on_numbers(_reduction, lambda value: value)
