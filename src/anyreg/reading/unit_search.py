"""Find the unit of randomisation: a column whose repeated values fix the arm.

A sample of each batch clears most columns. One that it leaves under suspicion is read in full,
since a sample of sorted rows can miss a value's other arms.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from anyreg.arrays import Integers
from anyreg.errors import DataError
from anyreg.reading import id_hashes as hashing
from anyreg.reading.cells import Chunk, RowSample, Source
from anyreg.reading.column_types import Cells, read_labels
from anyreg.reading.ramps import is_ramped
from anyreg.reading.recurrences import Recurrences
from anyreg.reading.spelling import MISSING, label

# Of 1e7 shuffled rows, two for each user, a sample of this size holds about 50 pairs.
_SAMPLE_ROWS = 1 << 15
# Smaller batches wait until there are so many rows, which spreads the fixed cost of a look.
_WAITING_ROWS, _SMALL_BATCH = 512, 16
# Columns within these ratios of the best agreement, and then of the most rows each, are tied.
_NEAR_AGREEMENT, _NEAR_ROWS = 0.95, 0.8
# Serial ids must recur if there is room for only this share of the estimated rows.
_CROWDED = 0.6
_SAVED_AS = ("entries", "of_times", "value_share", "member_share", "rows_read", "rows_passed")

Candidate = tuple[str, str | None]  # a column, and a period of its times
_Hashes = dict[str | None, Integers]  # of a column's cells and, for times, of their periods


class FoundUnit(NamedTuple):
    """`rows_each` estimates how many rows, or named units, share the value of a typical one."""

    column: str
    period: str | None
    rows_each: float

    def finding(self, option: str, fixed: str, members: str = "rows") -> str:
        """What was found, and what to write for each reading. `option` takes such a column."""
        value = (
            f"The {self.period} of {self.column}" if self.period else f"The column {self.column}"
        )
        name = f"a column of those {self.period}s" if self.period else self.column
        return (
            f"{value} repeats over several {members} and fixes their {fixed}, so they may not be "
            f"independent. If that is what was assigned, give {name} as {option}, and if they are "
            "unrelated, declare independent."
        )


class _Roles(NamedTuple):
    arm: str
    unit: str | None
    time: str | None
    seeks_ramp: bool

    @property
    def keys(self) -> list[str]:
        return [self.arm, self.unit] if self.unit else [self.arm]


@dataclass(frozen=True, eq=False)
class UnitSearch:
    """What the batches so far say about the unit.

    >>> from anyreg.reading.sources import open_source
    >>> user = np.arange(300) % 100
    >>> with open_source({"user": user, "arm": user % 2}) as source:
    ...     UnitSearch().after(source, arm="arm").found
    FoundUnit(column='user', period=None, rows_each=3.0)
    """

    rows: int = 0  # numbers the rows that are looked at, so that each is a member of its own
    candidates: Mapping[Candidate, Recurrences] = field(default_factory=dict)
    cleared: frozenset[Candidate] = frozenset()
    waiting: tuple[dict[str, str | None], ...] = ()
    roles: _Roles | None = None  # of the waiting rows' columns
    ramped_along: str | None = None  # a column of times whose days differ in their split

    def after(
        self,
        source: Source,
        *,
        arm: str,
        ignore: Collection[str] = (),
        unit: str | None = None,
        time: str | None = None,
    ) -> Self:
        """The search with one more batch. Faults are left for the model's own read to report."""
        roles = _Roles(arm, unit, time, seeks_ramp=not (unit or time))
        return self._after_one_sample({roles: self}, source, ignore)[arm]

    @classmethod
    def each_after(
        cls, searches: Mapping[str, Self], source: Source, ignore: Collection[str], time: str | None
    ) -> dict[str, Self]:
        """`after` for the search of each of several arms. None looks for a ramp."""
        by_roles = {_Roles(arm, None, time, seeks_ramp=False): one for arm, one in searches.items()}
        return cls._after_one_sample(by_roles, source, ignore)

    @classmethod
    def _after_one_sample(
        cls, searches: Mapping[_Roles, Self], source: Source, ignore: Collection[str]
    ) -> dict[str, Self]:
        """The searches, by arm. They share a sample, whose columns are hashed once."""
        result = {roles.arm: search for roles, search in searches.items()}
        wanted = {
            roles: names
            for roles, search in searches.items()
            if (names := search._wanted(source, roles, ignore))
        }
        if not wanted or source.size == 0:
            return result
        names = list(dict.fromkeys(name for own in wanted.values() for name in own))
        # An unused column can fail in any way that its library likes, as when it is computed.
        try:
            whole = source.sample(names, _SAMPLE_ROWS, max(one.rows for one in result.values()))
        except Exception:
            return result
        hasher = _Hasher()
        is_small = whole.share == 1 and sum(chunk.size for chunk in whole.chunks) <= _SMALL_BATCH
        for roles, own in wanted.items():
            search, sample = searches[roles], whole.of(own)
            with suppress(Exception):
                result[roles.arm] = (
                    search._with_waiting(sample.chunks, roles)
                    if is_small
                    else search._settled._with_sample(sample, roles, source, hasher)
                )
        return result

    def _wanted(self, source: Source, roles: _Roles, ignore: Collection[str]) -> list[str]:
        """The keys and the columns that are still in question, if there are any."""
        try:
            source.require(roles.keys)
        except DataError:
            return []
        skipped = {*roles.keys, *ignore}
        others = [
            name
            for name, count in Counter(source.names).items()
            if count == 1 and name not in skipped and (name, None) not in self.cleared
        ]
        return others and [*roles.keys, *others]

    def blank(self) -> Self:
        """With no rows, for another process to go on with."""
        search = self._settled
        return type(self)(search.rows, cleared=search.cleared)

    def __add__(self, later: Self) -> Self:
        own, later = self._settled, later._settled
        candidates = dict(own.candidates)
        for key, one in later.candidates.items():
            candidates[key] = candidates[key] + one if key in candidates else one
        cleared, ramped = own.cleared | later.cleared, own.ramped_along or later.ramped_along
        return type(self)(later.rows, candidates, cleared, ramped_along=ramped)._pruned()

    @cached_property
    def found(self) -> FoundUnit | None:
        """The coarsest of the columns that fix the arm best. Later rows can clear it again."""
        fixing = {
            key: one.loyalty for key, one in self._settled.candidates.items() if one.fixes_arm
        }
        if not fixing:
            return None
        best = max(one.agreement for one in fixing.values())
        near = {key: one for key, one in fixing.items() if one.agreement >= _NEAR_AGREEMENT * best}
        most = max(one.rows_each for one in near.values())
        tied = [key for key, one in near.items() if one.rows_each >= _NEAR_ROWS * most]
        key = max(tied, key=lambda key: (key[1] is None, near[key].agreement))
        return FoundUnit(*key, near[key].rows_each)

    def saved(self) -> dict[str, Any]:
        search = self._settled
        return {
            "rows": search.rows,
            "ramped_along": search.ramped_along,
            "candidates": [
                {
                    "column": column,
                    "period": period,
                    **dict(zip(_SAVED_AS, astuple(one), strict=True)),
                }
                for (column, period), one in search.candidates.items()
            ],
            "cleared": [
                {"column": column, "period": period}
                for column, period in sorted(search.cleared, key=str)
            ],
        }

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Self:
        candidates = {
            (one["column"], one["period"]): Recurrences(*(one[name] for name in _SAVED_AS))
            for one in saved["candidates"]
        }
        cleared = frozenset((one["column"], one["period"]) for one in saved["cleared"])
        return cls(saved["rows"], candidates, cleared, ramped_along=saved["ramped_along"])

    def _with_waiting(self, chunks: Iterable[Chunk], roles: _Roles) -> Self:
        rows = list(self.waiting)
        for chunk in chunks:
            columns = (
                cells if isinstance(cells, list) else hashing.as_arrow(cells).to_pylist()
                for cells in chunk.columns.values()
            )
            for row in zip(*columns, strict=True):
                rows.append(dict(zip(chunk.columns, map(label, row), strict=True)))
        search = replace(self, waiting=tuple(rows), roles=roles)
        return search if len(rows) < _WAITING_ROWS else search._settled

    @property
    def _settled(self) -> Self:
        """With no rows waiting."""
        if self.roles is None:
            return self
        names = dict.fromkeys(name for row in self.waiting for name in row)
        chunk = Chunk(
            {name: [row.get(name) for row in self.waiting] for name in names}, len(self.waiting)
        )
        search = replace(self, waiting=(), roles=None)
        return search._plus([chunk], 1.0, self.roles, _Hasher())._pruned() if chunk.size else search

    def _with_sample(
        self, sample: RowSample, roles: _Roles, source: Source, hasher: "_Hasher"
    ) -> Self:
        search = self._plus(sample.chunks, sample.share, roles, hasher)
        if sample.share == 1:
            return search._pruned()
        suspects = self._suspects(search, sample, roles)
        search = search._pruned()
        with suppress(DataError):  # then the sample is all that there is
            full = self._read_in_full(source, suspects, roles, search.rows)
            kept = {key: one for key, one in search.candidates.items() if key not in suspects}
            cleared = search.cleared | (suspects - full.candidates.keys())
            search = replace(
                search, rows=full.rows, candidates=kept | dict(full.candidates), cleared=cleared
            )
        return search

    def _suspects(self, search: Self, sample: RowSample, roles: _Roles) -> set[Candidate]:
        """The candidates that `search`, which has had the sample, cannot judge from it."""
        largest = max(sample.chunks, key=lambda chunk: chunk.size)
        batch_rows = sum(chunk.size for chunk in sample.chunks) / sample.share
        suspects = set()
        for key, one in search.candidates.items():
            if key[0] not in largest.columns:
                continue
            # Too few ids for the rows: they recur, though the sample may have missed it.
            crowded = (
                not roles.unit
                and len(sample.chunks) == 1
                and one.is_untried
                and hashing.serial_span(hashing.as_arrow(largest.columns[key[0]]))
                < batch_rows * _CROWDED
            )
            if crowded or one.may_fix_arm:
                suspects.add(key)
        return suspects

    def _read_in_full(
        self, source: Source, suspects: set[Candidate], roles: _Roles, rows: int
    ) -> Self:
        """A search of the suspects alone. It stops as soon as all are cleared."""
        earlier = {key: one for key, one in self.candidates.items() if key in suspects}
        search = type(self)(rows, earlier)
        names = [name for name in source.names if any(name == key[0] for key in suspects)]
        for chunk in source.scan([*roles.keys, *names]) if suspects else ():
            search = search._plus(
                [chunk], 1.0, roles, _Hasher(), suspects - search.cleared
            )._pruned()
            if suspects <= search.cleared:
                break
        return search

    def _plus(
        self,
        chunks: Sequence[Chunk],
        share: float,
        roles: _Roles,
        hasher: "_Hasher",
        only: Collection[Candidate] | None = None,
    ) -> Self:
        rows, cleared = self.rows, set(self.cleared)
        parts: dict[Candidate, list[Integers]] = {}
        of_times = set()
        for chunk in chunks:
            arms = _arm_hashes(chunk.columns[roles.arm])
            if roles.unit:
                members = hashing.id_hashes(hashing.as_arrow(chunk.columns[roles.unit]))
            else:
                members = hashing.mixed(np.arange(rows, rows + chunk.size))
            rows += chunk.size
            for name, given in chunk.columns.items():
                if name in roles.keys or (name, None) in cleared:
                    continue
                with suppress(Exception):  # one odd column must not hide the others
                    if (hashes := hasher(given, is_time=name == roles.time)) is None:
                        cleared.add((name, None))
                        continue
                    if len(hashes) > 1:
                        of_times.add(name)
                    for period, values in hashes.items():
                        if (key := (name, period)) not in cleared and (only is None or key in only):
                            parts.setdefault(key, []).append(np.stack([values, members, arms]))
        candidates = dict(self.candidates)
        for key, entries in parts.items():
            before = candidates.get(key) or Recurrences(entries[0][:, :0], key[0] in of_times)
            joined = np.hstack(entries) if len(entries) > 1 else entries[0]
            candidates[key] = before.plus(joined, share, members_recur=bool(roles.unit))
        # The sample has answered this already when suspects are read in full.
        seeks_ramp = only is None and roles.seeks_ramp
        days = (key for key in parts if seeks_ramp and key[1] == "day")
        ramped = self.ramped_along or next((key[0] for key in days if is_ramped(parts[key])), None)
        return type(self)(rows, candidates, frozenset(cleared), ramped_along=ramped)

    def _pruned(self) -> Self:
        cleared = self.cleared | {
            key for key, one in self.candidates.items() if one.loyalty.hopeless
        }
        kept = {
            key: one.thinned()
            for key, one in self.candidates.items()
            if key not in cleared and (key[0], None) not in cleared
        }
        return replace(self, candidates=kept, cleared=cleared)


def _arm_hashes(cells: Any) -> Integers:
    arms, _ = read_labels(Cells("arm", hashing.as_arrow(cells)))
    hashes = hashing.mixed(np.array([name.strip().casefold() for name in arms.names], object))
    hashes[[name.strip() in MISSING for name in arms.names]] = hashing.BLANK
    return np.append(hashes, hashing.BLANK).take(arms.codes)


class _Hasher:
    """Hashes each array of cells once, however many searches ask."""

    def __init__(self) -> None:
        # The cells are kept, so that no others get their id.
        self._known: dict[tuple[int, bool], tuple[Any, _Hashes | None]] = {}

    def __call__(self, given: Any, *, is_time: bool) -> _Hashes | None:
        """None for measurements, which name nobody."""
        if (key := (id(given), is_time)) not in self._known:
            cells = hashing.as_arrow(given)
            found = hashing.time_hashes(cells, is_time=is_time)
            if not (found or hashing.is_measured(cells)):
                found = {None: hashing.id_hashes(cells)}
            self._known[key] = given, found
        return self._known[key][1]
