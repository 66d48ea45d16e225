"""What every model that can be saved has in common."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from anyreg.inference.declared import Bounded, SubGaussian
from anyreg.locking import ModelLock, thread_safe
from anyreg.state import archive
from anyreg.state.archive import StrPath

S = TypeVar("S", bound="Saveable")


@thread_safe
class Saveable(ABC):
    """`settings` are the constructor's arguments. `sources` lists the files that `--state` read."""

    _saved_kind: ClassVar[str]

    def __init__(self, **settings: Any) -> None:
        self.settings = settings
        self.sources: list[dict[str, Any]] = []
        self._revisions: dict[str, str] = {}
        self._lock = ModelLock()

    def __copy__(self) -> Self:
        """A draft of this model, which shares its parts and its lock."""
        return _with_attributes(type(self), vars(self))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled at once, since another thread may be about to change the arrays in place."""
        with self._lock:
            return _unpickled, (type(self), pickle.dumps(vars(self), pickle.HIGHEST_PROTOCOL))

    def save(self, path: StrPath) -> Self:
        """Write the whole state, atomically. `anyreg.load` continues from it.

        If this model has loaded or saved the file before and another writer has saved it since,
        that is a `StateError`.
        """
        document = {
            "kind": self._saved_kind,
            "settings": {name: _saved_setting(value) for name, value in self.settings.items()},
            "sources": self.sources,
            "state": self._saved(),
        }
        expected = self._revisions.get(str(archive.resolved(path)))
        return self._at_revision(path, archive.write(path, document, expected))

    @abstractmethod
    def _saved(self) -> dict[str, Any]:
        """All that the rows have added to a new model, in the schema's fields."""

    @abstractmethod
    def _restore(self, saved: dict[str, Any]) -> None:
        """Bring a new model to that state."""

    @classmethod
    def _from_document(cls, document: dict[str, Any]) -> Self:
        settings = dict(document["settings"])
        if isinstance(noise := settings.get("noise"), dict):
            bounded = noise["kind"] == "bounded"
            settings["noise"] = (
                Bounded(noise["low"], noise["high"]) if bounded else SubGaussian(noise["sigma"])
            )
        model = cls(**settings)
        model.sources = document["sources"]
        model._restore(document["state"])
        return model

    def _at_revision(self, path: StrPath, revision: str) -> Self:
        self._revisions = {**self._revisions, str(archive.resolved(path)): revision}
        return self


def _with_attributes(kind: type[S], attributes: dict[str, Any]) -> S:
    model = object.__new__(kind)
    vars(model).update(attributes)
    return model


def _unpickled(kind: type[S], attributes: bytes) -> S:
    return _with_attributes(kind, pickle.loads(attributes))


def distinct(parts: Iterable[Any]) -> tuple[list[Any], list[int]]:
    """Each object once, and the position among those of each part."""
    places: dict[int, tuple[int, Any]] = {}
    positions = [places.setdefault(id(part), (len(places), part))[0] for part in parts]
    return [part for _, part in places.values()], positions


def _saved_setting(value: Any) -> Any:
    if isinstance(value, Bounded):
        return {"kind": "bounded", "low": value.low, "high": value.high}
    if isinstance(value, SubGaussian):
        return {"kind": "sub_gaussian", "sigma": value.sigma}
    if isinstance(value, np.ndarray):
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else value
