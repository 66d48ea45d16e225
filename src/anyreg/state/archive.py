"""The state file: a zip archive of `state.json` and `arrays.bin`, replaced atomically."""

import hashlib
import json
import math
import os
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from anyreg.errors import StateError
from anyreg.replacing import replaced
from anyreg.state import schema, shapes

FORMAT, VERSION = "anyreg", 2
ARRAY_TYPES = ("<f8", "<i8", "|b1", "<M8[us]")
# Deflated JSON has never come near this ratio. A file that exceeds it would only fill the memory.
MOST_INFLATION = 400
T = TypeVar("T")
StrPath = str | os.PathLike[str]


def resolved(path: StrPath) -> Path:
    return Path(path).expanduser().resolve()


@contextmanager
def locked(path: StrPath, *, wait: bool = True) -> Iterator[None]:
    """Hold the state's lock. It is re-entrant, and the system frees it if its holder dies."""
    from filelock import FileLock, Timeout

    target = resolved(path)
    if target.is_dir() or not target.parent.is_dir():
        raise StateError(
            f"Cannot keep a state in {os.fspath(path)!r}: name a file in a folder that exists."
        )
    lock = FileLock(target.with_name(f".{target.name}.lock"), is_singleton=True)
    try:
        lock.acquire(blocking=wait)
    except Timeout as error:
        raise StateError(f"Another process is using {os.fspath(path)!r}.") from error
    except OSError as error:
        raise StateError(f"Cannot write beside {os.fspath(path)!r}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


def write(path: StrPath, model: Mapping[str, Any], expected: str | None) -> str:
    """Save `model` unless the file has moved on from the `expected` revision; give the new one."""
    target, digest = resolved(path), hashlib.sha256()
    with locked(path):
        if target.exists() and target.stat().st_size:
            _check_unchanged(path, expected)
        try:
            with replaced(target, tag="new") as file, zipfile.ZipFile(file, "w") as archive:
                with archive.open("arrays.bin", "w", force_zip64=True) as blob:
                    state = {"format": FORMAT, "version": VERSION, "model": model}
                    text = json.dumps(state, default=partial(_encoded, blob, digest)).encode()
                digest.update(text)
                archive.writestr("state.json", text, zipfile.ZIP_DEFLATED, 1)
                archive.writestr("revision", digest.hexdigest())
        except OSError as error:
            raise StateError(f"Cannot write {os.fspath(path)!r}: {error.strerror}.") from error
    return digest.hexdigest()


def read(path: StrPath, build: Callable[[dict[str, Any], bool], T]) -> tuple[T, str]:
    """What `build` makes of the model's document, in today's schema, and the file's revision.

    `build` is also told whether a digest will vouch for the numbers.
    """
    with _opened(path) as archive, archive.open("arrays.bin") as blob:
        size = resolved(path).stat().st_size
        if sum(part.file_size for part in archive.infolist()) > MOST_INFLATION * size:
            raise ValueError("it unpacks to far more than any state does")
        text, digest = archive.read("state.json"), hashlib.sha256()
        state = json.loads(text, object_hook=partial(_decoded, blob, digest))
        if state["format"] != FORMAT or state["version"] < 1:
            raise ValueError("it is of another format")
        if state["version"] > VERSION:
            raise StateError(
                f"{os.fspath(path)!r} has format version {state['version']}, from a newer anyreg. "
                f"This one reads up to version {VERSION}: upgrade it."
            )
        model = state["model"]
        if state["version"] == 1:
            from anyreg.state.version_1 import upgraded

            model = upgraded(state, blob, archive.getinfo("arrays.bin").file_size)
        if blob.read(1):  # reading to the end also checks the checksum
            raise ValueError("it holds more arrays than it lists")
        shapes.check(model, schema.MODEL, {})
        digest.update(text)
        revision, signed = archive.read("revision").decode(), state["version"] > 1
        built = build(model, signed)
        if signed and revision != digest.hexdigest():
            raise ValueError("it has been changed since it was saved")
        return built, revision


def _encoded(blob: IO[bytes], digest: Any, value: Any) -> Any:
    """What JSON holds for a NumPy value. An array's bytes go to `blob`."""
    if isinstance(value, np.ndarray):
        little = np.ascontiguousarray(value, value.dtype.newbyteorder("<"))
        blob.write(data := little.ravel().view(np.uint8).data)
        digest.update(data)
        return {"array": [little.dtype.str, value.shape]}
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    raise TypeError(f"a {type(value).__name__} is not part of the format")


def _decoded(blob: IO[bytes], digest: Any, entry: dict[str, Any]) -> Any:
    """The inverse. No array is made larger than the bytes that are there for it."""
    match entry:
        case {"array": [str(dtype), list(shape)]} if len(entry) == 1:
            if dtype not in ARRAY_TYPES or min(shape, default=0) < 0:
                raise ValueError(f"an array of {dtype} and shape {shape} is not part of the format")
            wanted = math.prod(shape) * np.dtype(dtype).itemsize
            if len(data := blob.read(min(wanted, sys.maxsize))) < wanted:
                raise ValueError(f"it claims an array of shape {shape}, but lacks the bytes")
            digest.update(data)
            return (
                np.frombuffer(data, dtype).astype(np.dtype(dtype).newbyteorder("=")).reshape(shape)
            )
    return entry


def _check_unchanged(path: StrPath, expected: str | None) -> None:
    # This also keeps a mistyped path from overwriting somebody's data.
    with _opened(path, "Delete it, or save under another name.") as archive:
        found = archive.read("revision").decode()
    if expected not in (None, found):
        raise StateError(
            f"{os.fspath(path)!r} was saved by another writer after this model read it, and saving "
            "would lose their rows. Load it again and add your rows to that."
        )


@contextmanager
def _opened(
    path: StrPath, remedy: str = "Restore a copy, or start again."
) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(resolved(path)) as archive:
            yield archive
    except StateError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise StateError(f"Cannot read {os.fspath(path)!r}: {error.strerror}.") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        OSError,
        EOFError,
        RuntimeError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        ArithmeticError,
        MemoryError,
    ) as error:
        raise StateError(
            f"{os.fspath(path)!r} is damaged, or is not an anyreg state ({error}). {remedy}"
        ) from error
