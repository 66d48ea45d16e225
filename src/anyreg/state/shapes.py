"""The words in which the schema is written, and the check of a document against it.

A schema is `bool`, `int`, `float`, `str`, a dict of fields, or one of the classes below. A size,
such as "rank+1", is a sum of names and numbers. The first length to meet a name gives it its value,
which holds up to the end of the enclosing list item.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from anyreg.arrays import LARGEST_COUNT

Sizes = dict[str, int]
_PLAIN: dict[type, set[type]] = {bool: {bool}, int: {int}, float: {int, float}, str: {str}}


class MismatchError(ValueError):
    """A part of a document is not what the schema says. `place` gains each enclosing name."""

    def __init__(self, fault: str) -> None:
        self.fault = fault
        self.place: list[str] = []

    def __str__(self) -> str:
        return f"{'.'.join(reversed(self.place)) or 'it'} {self.fault}"


def check(value: Any, schema: Any, sizes: Sizes) -> None:
    """Raise `MismatchError` unless `value` has every field of the schema, and no other."""
    if isinstance(schema, dict):
        _require(isinstance(value, dict), "is not an object")
        if odd := sorted(schema.keys() ^ value.keys()):
            raise MismatchError(
                f"{'lacks the' if odd[0] in schema else 'has a stray'} field {odd[0]!r}"
            )
        for name, part in schema.items():
            _check_part(name, value[name], part, sizes)
    elif isinstance(schema, type):
        _require(type(value) in _PLAIN[schema], f"is not of the type {schema.__name__}")
        _require(schema is not int or 0 <= value <= LARGEST_COUNT, "is not a count")
    else:
        schema.check(value, sizes)


@dataclass(frozen=True)
class Size:
    """A count that gives `name` a new value."""

    name: str

    def check(self, value: Any, sizes: Sizes) -> None:
        check(value, int, sizes)
        sizes[self.name] = value


@dataclass(frozen=True)
class Index:
    """A position, from 0, below `size`."""

    size: str

    def check(self, value: Any, sizes: Sizes) -> None:
        check(value, int, sizes)
        _require(value < _value(self.size, sizes), f"is beyond the {self.size}")


@dataclass(frozen=True)
class Array:
    """Of one of NumPy's `kinds`. A size of "*" is free. With `below`, it holds positions."""

    kinds: str
    shape: tuple[str, ...]
    below: str | None = None

    def check(self, value: Any, sizes: Sizes) -> None:
        fits = isinstance(value, np.ndarray) and value.dtype.kind in self.kinds
        _require(fits and value.ndim == len(self.shape), "is not the array that it should be")
        for size, length in zip(self.shape, value.shape, strict=True):
            _match(size, length, sizes)
        if self.below and value.size:
            inside = value.min() >= 0 and value.max() < _value(self.below, sizes)
            _require(inside, f"is beyond the {self.below}")


@dataclass(frozen=True)
class ListOf:
    item: Any
    size: str = "*"

    def check(self, value: Any, sizes: Sizes) -> None:
        _require(isinstance(value, list), "is not a list")
        _match(self.size, len(value), sizes)
        if self.item is str:  # there may be millions of ids
            _require(set(map(type, value)) <= {str}, "is not a list of text")
            return
        for at, item in enumerate(value):
            _check_part(str(at), item, self.item, dict(sizes))


@dataclass(frozen=True)
class ByName:
    """An object whose keys are the user's own names."""

    item: Any

    def check(self, value: Any, sizes: Sizes) -> None:
        _require(isinstance(value, dict), "is not an object")
        for name, item in value.items():
            _check_part(name, item, self.item, dict(sizes))


@dataclass(frozen=True)
class Own:
    """A part whose sizes are its own, as a list item's are."""

    schema: Any

    def check(self, value: Any, sizes: Sizes) -> None:
        check(value, self.schema, dict(sizes))


@dataclass(frozen=True)
class Maybe:
    schema: Any

    def check(self, value: Any, sizes: Sizes) -> None:
        if value is not None:
            check(value, self.schema, sizes)


@dataclass(frozen=True)
class Kinds:
    """An object whose field `kind` says which other fields it has."""

    cases: Mapping[str, dict[str, Any]]

    def check(self, value: Any, sizes: Sizes) -> None:
        kind = value.get("kind") if isinstance(value, dict) else None
        _require(isinstance(kind, str) and kind in self.cases, "is of no known kind")
        check(value, {"kind": str, **self.cases[str(kind)]}, sizes)


class Either:
    """The first of these that fits. Text stands for itself."""

    def __init__(self, *choices: Any) -> None:
        self.choices = choices

    def check(self, value: Any, sizes: Sizes) -> None:
        for choice in self.choices:
            if isinstance(choice, str):
                if isinstance(value, str) and value == choice:
                    return None
                continue
            try:
                return check(value, choice, sizes)
            except MismatchError:
                continue
        raise MismatchError("is none of the values that it may be")


class Number:
    """Of either sign, whole or not."""

    def check(self, value: Any, sizes: Sizes) -> None:
        _require(type(value) in (int, float, bool), "is not a number")


def floats(*shape: str) -> Array:
    return Array("f", shape)


def integers(*shape: str, below: str | None = None) -> Array:
    return Array("i", shape, below)


def times(*shape: str) -> Array:
    """Numbers or dates."""
    return Array("fM", shape)


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise MismatchError(fault)


def _check_part(name: str, value: Any, schema: Any, sizes: Sizes) -> None:
    try:
        check(value, schema, sizes)
    except MismatchError as error:
        error.place.append(name)
        raise


@cache
def _parts(size: str) -> list[tuple[int, str]]:
    return [(-1 if sign == "-" else 1, word) for sign, word in re.findall(r"([-+]?)(\w+)", size)]


def _value(size: str, sizes: Sizes) -> int:
    return sum(
        sign * (int(word) if word.isdigit() else sizes.get(word, 0)) for sign, word in _parts(size)
    )


def _match(size: str, length: int, sizes: Sizes) -> None:
    if size == "*":
        return
    first, expected = _parts(size)[0][1], _value(size, sizes)
    if not first.isdigit() and first not in sizes and length >= expected:
        sizes[first] = length - expected
    elif length != expected:
        raise MismatchError(f"has the size {length:,}, where {size} is {expected:,}")
