"""Write a file beside its place and then move it there, so that a failure leaves the old one."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from anyreg.errors import OptionError


@contextmanager
def replaced(path: str | os.PathLike[str], *, tag: str | None = None) -> Iterator[IO[bytes]]:
    """A writer that holds a lock gives a fixed `tag`, and so reuses the draft that a crash left."""
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe has no old content
        with open(path, "wb") as file:
            yield file
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{tag or uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: str | os.PathLike[str], write: Callable[[IO[bytes]], object]) -> None:
    """Write a file that the user has named. A failure, such as a full disk, is bad input."""
    try:
        with replaced(path) as file:
            write(file)
    except OSError as error:
        raise OptionError(f"Cannot write {os.fspath(path)!r}: {error.strerror}.") from error
