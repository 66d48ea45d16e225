"""Checks on the arguments that users pass."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from anyreg.data.cells import suggest
from anyreg.errors import OptionError


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def count(name: str, value: Any) -> int:
    """`value` as a positive whole number; 1e5 is one."""
    if not (is_number(value) and (isinstance(value, Integral) or value % 1 == 0) and value >= 1):
        raise OptionError(f"{name} must be a whole number of at least 1, not {value!r}.")
    return int(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise OptionError(f"There is no {name} {value!r}. {suggest(str(value), choices)}")
