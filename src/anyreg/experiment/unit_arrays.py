"""Arrays with an entry for each unit, which an update can change without copying them all."""

from typing import Any, Self

from anyreg.arrays import Integers, grown

# Saving the entries of one small batch costs about as much as copying so many units.
_BATCH_UNITS = 256


class UnitArrays:
    """Arrays by name. Units are on their last axes, which have room to spare beyond `size`.

    Copies share the arrays, and a log of the entries that were overwritten. A copy that finds that
    another has written takes arrays of its own, and undoes those writes there.

    >>> import numpy as np
    >>> first = UnitArrays(totals=np.zeros(1000))
    >>> second = first.copy()
    >>> second.prepare(1000, np.array([7]))
    >>> second["totals"][7] = 5
    >>> first["totals"][7].item(), second["totals"][7].item()
    (0.0, 5.0)
    """

    def __init__(self, **arrays: Any) -> None:
        self._arrays = arrays
        self.size: int = next(iter(arrays.values())).shape[-1]
        self._log: list[tuple[Integers, dict[str, Any]]] = []
        self._logged = self._cost = 0  # of the writes that this copy has
        self._is_shared = False

    def copy(self) -> Self:
        self._is_shared = True
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getitem__(self, name: str) -> Any:
        if len(self._log) > self._logged:
            self._move(self.size)
        return self._arrays[name]

    def __getstate__(self) -> dict[str, Any]:
        return vars(UnitArrays(**self.used()))

    def used(self) -> dict[str, Any]:
        return {name: self[name][..., : self.size] for name in list(self._arrays)}

    def prepare(self, size: int, changing: Integers | None = None) -> None:
        """Before writing to the `changing` units, or to any, of so many."""
        if changing is not None and self._is_shared:
            self._cost += len(changing) + _BATCH_UNITS
        room = next(iter(self._arrays.values())).shape[-1]
        outgrown = size > room or len(self._log) > self._logged
        if outgrown or (self._is_shared and (changing is None or self._cost > self.size)):
            self._move(size)
        elif changing is not None and self._is_shared:
            before = {name: array.take(changing, -1) for name, array in self._arrays.items()}
            self._log.append((changing, before))
            self._logged += 1
        self.size = size

    def widen(self, name: str, rows: int) -> None:
        """Give a matrix at least so many rows."""
        if rows > len(self[name]):
            self._move(self.size)
            array = self._arrays[name]
            self._arrays[name] = grown(array[:, : self.size], (rows, array.shape[1]))

    def _move(self, size: int) -> None:
        """To arrays of its own. Spare room takes no memory until it is written to."""
        own = dict(self._arrays)
        if not self._is_shared:
            self._arrays = own  # so that each array is freed as soon as it has been copied
        for name in own:
            own[name] = grown(own[name][..., : self.size], (*own[name].shape[:-1], 3 * size))
            for units, before in reversed(self._log[self._logged :]):
                known = units < self.size
                own[name][..., units[known]] = before[name][..., known]
        self._arrays, self._log, self._logged, self._cost = own, [], 0, 0
        self._is_shared = False
