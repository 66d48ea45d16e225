"""The state file: a zip archive of `state.json` and `arrays.bin`, replaced atomically."""

import json
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from anyreg.errors import AnyregError, StateError
from anyreg.state.version_1 import Decoder, Encoder

FORMAT, VERSION = "anyreg", 1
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


def write(path: StrPath, model: object, homes: Mapping[str, str], expected: str | None) -> str:
    """Save `model` unless the file has moved on from the `expected` revision; give the new one."""
    target, revision = resolved(path), uuid.uuid4().hex
    draft = target.with_name(f".{target.name}.new")
    with locked(path):
        if target.exists() and target.stat().st_size:
            _check_unchanged(path, expected)
        try:
            with draft.open("wb") as file:
                with zipfile.ZipFile(file, "w") as archive:
                    with archive.open("arrays.bin", "w", force_zip64=True) as blob:
                        encoder = Encoder(homes, blob)
                        root = encoder.encode(model)
                    state = {
                        "format": FORMAT,
                        "version": VERSION,
                        "model": root,
                        "objects": encoder.objects,
                    }
                    archive.writestr(
                        "state.json", json.dumps(state, allow_nan=False), zipfile.ZIP_DEFLATED, 1
                    )
                    archive.writestr("revision", revision)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        except OSError as error:
            raise StateError(f"Cannot write {os.fspath(path)!r}: {error.strerror}.") from error
        finally:
            draft.unlink(missing_ok=True)
    return revision


def read(path: StrPath, homes: Mapping[str, str]) -> tuple[Any, list[Any], str]:
    """The model, every object that it holds, and the file's revision."""
    with _opened(path) as archive, archive.open("arrays.bin") as blob:
        state = json.loads(archive.read("state.json"))
        if state["format"] != FORMAT or state["version"] < 1:
            raise ValueError("it is of another format")
        if state["version"] > VERSION:
            raise StateError(
                f"{os.fspath(path)!r} has format version {state['version']}, from a newer anyreg. "
                f"This one reads up to version {VERSION}: upgrade it."
            )
        decoder = Decoder(homes, state["objects"], blob)
        if blob.read():  # reading to the end also checks the checksum
            raise ValueError("it holds more arrays than it lists")
        return decoder.decode(state["model"]), decoder.objects, archive.read("revision").decode()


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
    except AnyregError:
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
    ) as error:
        raise StateError(
            f"{os.fspath(path)!r} is damaged, or is not an anyreg state ({error}). {remedy}"
        ) from error
