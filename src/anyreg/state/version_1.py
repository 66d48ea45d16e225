"""Objects of listed classes as JSON plus arrays, and back. Loading runs none of their code."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from datetime import datetime
from functools import cached_property
from importlib import import_module
from typing import IO, Any

import numpy as np

COLLECTIONS = {"tuple": tuple, "frozenset": frozenset}
MAPPINGS: dict[str, type] = {"dict": dict, "Counter": Counter}
# Caches, which start empty again.
UNSAVED: dict[str, type] = {"_readers": dict, "_revisions": dict, "_latest": type(None)}


class Encoder:
    """`homes` gives the module of each class or function that may be saved, by its name.

    An object or array is listed once, after all that it holds, and is referred to by position.
    """

    def __init__(self, homes: Mapping[str, str], blob: IO[bytes]) -> None:
        self._homes, self._blob = homes, blob
        self.objects: list[dict[str, Any]] = []
        self._seen: dict[int, tuple[int, object]] = {}

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return [self.encode(item) for item in value]
        if kind is float:
            return {"float": str(value)}
        if kind is datetime:
            return {"datetime": value.isoformat()}
        if kind in COLLECTIONS.values():
            return {kind.__name__: self.encode(list(value))}
        if kind in MAPPINGS.values():
            return {kind.__name__: self.encode([list(value), list(value.values())])}
        if isinstance(value, str):
            return str.__str__(value)
        if isinstance(value, np.generic):
            return {"scalar": self.encode(np.array([value]))}
        if callable(value):
            return {"function": self._name(value)}
        if id(value) not in self._seen:
            self.objects.append(self._array(value) if kind is np.ndarray else self._object(value))
            self._seen[id(value)] = len(self.objects) - 1, value
        return {"ref": self._seen[id(value)][0]}

    def _name(self, thing: Any) -> str:
        if self._homes.get(thing.__name__) != thing.__module__:
            raise TypeError(f"{thing.__module__}.{thing.__name__} is not part of the format")
        return str(thing.__name__)

    def _array(self, array: Any) -> dict[str, Any]:
        little = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).ravel().view(np.uint8)
        # Buffers that are mostly unused end in zeros, which are not written.
        used = len(little.tobytes().rstrip(b"\0"))
        self._blob.write(little[:used].data)
        return {"dtype": array.dtype.newbyteorder("<").str, "shape": array.shape, "bytes": used}

    def _object(self, value: Any) -> dict[str, Any]:
        kind = type(value)
        state = value._asdict() if hasattr(value, "_asdict") else vars(value)
        saved = {
            name: None if name in UNSAVED else self.encode(part)
            for name, part in state.items()
            if not isinstance(getattr(kind, name, None), cached_property)
        }
        return {"class": self._name(kind), "fields": saved}


class Decoder:
    """Reads `objects` in order, and their arrays from `blob`."""

    def __init__(self, homes: Mapping[str, str], objects: list[Any], blob: IO[bytes]) -> None:
        self._homes = homes
        self.objects: list[Any] = []
        for entry in objects:
            self.objects.append(self._object(entry) if "class" in entry else _array(entry, blob))

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        if kind in COLLECTIONS:
            return COLLECTIONS[kind](self.decode(content))
        if kind in MAPPINGS:
            return MAPPINGS[kind](dict(zip(*self.decode(content), strict=True)))
        readers: dict[str, Callable[[Any], Any]] = {
            "ref": self.objects.__getitem__,
            "float": float,
            "datetime": datetime.fromisoformat,
            "scalar": lambda array: self.decode(array)[0],
            "function": self._named,
        }
        return readers[kind](content)

    def _named(self, name: str) -> Any:
        return getattr(import_module(self._homes[name]), name)

    def _object(self, entry: dict[str, Any]) -> Any:
        kind = self._named(entry["class"])
        state = {
            name: UNSAVED[name]() if name in UNSAVED else self.decode(part)
            for name, part in entry["fields"].items()
        }
        if issubclass(kind, tuple):
            return kind(**state)
        if is_dataclass(kind) and set(state) != {field.name for field in fields(kind)}:
            raise ValueError(f"the fields of {entry['class']} are not the format's")
        thing = object.__new__(kind)
        vars(thing).update(state)
        return thing


def _array(entry: dict[str, Any], blob: IO[bytes]) -> Any:
    dtype = np.dtype(entry["dtype"])
    if dtype.kind not in "biufM":
        raise ValueError(f"arrays of {dtype} are not part of the format")
    array = np.zeros(entry["shape"], dtype)
    array.reshape(-1).view(np.uint8)[: entry["bytes"]] = np.frombuffer(
        blob.read(entry["bytes"]), np.uint8
    )
    return array.astype(dtype.newbyteorder("="), copy=False)
