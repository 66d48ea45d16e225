"""Checks on the arguments that users pass."""

import math
import sys
from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any

from anyreg.arrays import LARGEST_COUNT, Flags, Floats, Integers
from anyreg.errors import DataError, OptionError
from anyreg.wording import suggest


def is_number(value: Any) -> bool:
    """Whether it is real and finite. `math.isfinite` overflows on a huge whole number."""
    real = isinstance(value, Real) and not isinstance(value, bool)
    return real and bool(
        abs(value if isinstance(value, int) else float(value)) <= sys.float_info.max
    )


def amount(value: Any) -> tuple[Any, bool]:
    """A number or its text, NaN if that is none, and whether it is a percentage such as "2%"."""
    if not isinstance(value, str):
        return value, False
    try:
        return float(value.rstrip("% ")), value.rstrip().endswith("%")
    except ValueError:
        return math.nan, False


def count(name: str, value: Any) -> int:
    """`value` as a positive whole number; 1e5 is one."""
    if not (is_number(value) and (isinstance(value, Integral) or value % 1 == 0) and value >= 1):
        raise OptionError(f"{name} must be a whole number of at least 1, not {value!r}.")
    if value > LARGEST_COUNT:
        raise OptionError(f"{name} must be at most {LARGEST_COUNT:.0e}.")
    return int(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise OptionError(f"There is no {name} {value!r}. {suggest(str(value), choices)}")


def check_column_names(**options: object) -> None:
    """Refuse an option that is given and is not a column's name."""
    for option, name in options.items():
        if name is not None and not (isinstance(name, str) and name):
            raise OptionError(f"{option} must be the name of a column.")


def refuse(
    wrong: Flags, subject: str, values: Floats, index: Integers | Sequence[int], rule: str
) -> None:
    """Raise for the first wrong row. `index` is each row's place in its batch."""
    if wrong.any():
        at = int(wrong.argmax())
        raise DataError(f"{subject} is {values[at]:.15g} in row {index[at] + 1:,}, {rule}.")
