"""Whether rows that were kept of counted files recur among a new file's, beyond chance.

Rows are matched on a key, which is a set of columns. How often a key matches by chance is measured
on decoys: rows of the new file itself, which are looked for among its other rows.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from pandas import Index, factorize
from scipy.special import bdtrc

from anyreg.arrays import Flags, Floats, Integers
from anyreg.reading.column_roles import is_named_id
from anyreg.reading.fingerprints import Record
from anyreg.reading.survey import RUN_ROWS, FileSurvey, joined, run_codes, sums_by_time

# The chance of a false refusal, for each key and counted file.
_LEVEL = 1e-6
# The same where only one test is possible: a boundary row, or files of equal length.
_SINGLE_LEVEL = 1e-3
# Measure the rate of chance matches to about 0.2%.
_DECOYS = 4096
# Two days are never quite as alike as two halves of one file, so the rate is given this margin.
_RATE_MARGIN = 1.5
# How far from chance towards always a column must agree to be a copy. Leaves room for edits.
_COPIED = 0.8
# In a shorter file any column may be unique, so an id alone shows nothing.
_FEWEST_IDS = 10


class Overlap(NamedTuple):
    """`share` is of the counted file's witnesses. `how` completes "It ... of that file"."""

    record: Record
    how: str
    share: float = 0.0


def find_overlap(
    survey: FileSurvey,
    blocks: Callable[[], Iterator[Integers]],
    rows: int,
    records: Iterable[Record],
) -> Overlap | None:
    """`blocks` gives the codes of the `rows` that would be added."""
    alike = defaultdict(list)
    for record in records:
        alike[tuple(record["content"]["roles"].items())].append(record)
    searches = (_Search(survey, blocks, rows, group) for group in alike.values())
    return next(filter(None, (search.overlap() for search in searches)), None)


class _Matches(NamedTuple):
    """For each witness, the new rows with its key. For each decoy, the other ones."""

    keys: Integers
    found: Integers
    twins: Integers


class _Search:
    """Among counted files whose columns have the same roles. Flags have an entry for each file."""

    def __init__(
        self,
        survey: FileSurvey,
        blocks: Callable[[], Iterator[Integers]],
        rows: int,
        records: Sequence[Record],
    ) -> None:
        self._survey, self._blocks, self._rows, self._records = survey, blocks, rows, records
        self._kept = [record["witnesses"] for record in records]
        self._codes = np.hstack([one["codes"] for one in self._kept])
        self._sizes = np.array([len(one["times"]) for one in self._kept])
        self._owners = np.repeat(np.arange(len(records)), self._sizes)
        step = -(-rows // _DECOYS)
        self._decoys = np.hstack([block[:, ::step].copy() for block in blocks()])
        self._cache: dict[frozenset[str], _Matches] = {}
        before, now = records[0]["content"]["roles"], survey.roles
        roles = {name: {before[name], now[name]} for name in now if name in before}

        def having(test: Callable[[set[str]], object]) -> frozenset[str]:
            return frozenset(name for name, both in roles.items() if test(both))

        self._times = having(lambda both: "time" in both)
        # What sets a whole file apart, such as its day or its region.
        self._setting = self._times | having(lambda both: both == {"constant"})
        self._counters = having(lambda both: both == {"counter"})
        self._ids = having(lambda both: "id" in both and both <= {"id", "counter"})
        self._members = having(lambda both: "member" in both)
        self._values = frozenset(roles) - self._setting - self._counters - self._ids
        self._used = self._values.intersection(survey.used)

    def overlap(self) -> Overlap | None:
        named = frozenset(filter(is_named_id, self._ids))
        if named and not self._matches(named).found.any():
            return None
        for key, shown in self._tests():
            if shown.any():
                at = int(shown.argmax())
                share = self._hits(key)[at] / self._sizes[at]
                if self._values <= key or self._used <= key:
                    return Overlap(self._records[at], "repeats rows", share)
                columns = ", ".join(map(repr, sorted(key)))
                return Overlap(self._records[at], f"repeats, by {columns}, edited rows")
        return None if named else self._in_sequence() or self._reordered() or self._same_days()

    def _tests(self) -> Iterator[tuple[frozenset[str], Flags]]:
        named = self._ids | self._setting
        whole = named | self._values
        keys = [whole, named | self._used | self._members]
        # Without an id or a time, rows that differ in a used column are simply other rows.
        edited = self._values if self._times else self._values - self._used
        keys += [whole - {name} for name in edited - self._members if self._values - {name}]
        if not any(map(is_named_id, self._ids)):  # they may only number the export's rows
            keys.append(whole - self._ids)
        if self._members and self._times:
            keys.append(named | self._members)
        for key in keys:
            yield key, self._recurs(key)
        if self._ids:
            long = np.array([record["rows"] for record in self._records]) >= _FEWEST_IDS
            yield named, (self._hits(named) > 0) & long & (self._survey.rows >= _FEWEST_IDS)
        elif self._counters:
            for name in sorted(self._values):
                key = named | self._counters
                yield key | {name}, self._copied(name, key)
        if self._setting and self._used:
            rest = self._ids | self._members | self._used
            for key in dict.fromkeys([rest, rest | self._counters]):
                yield key, self._only_redated(key)

    def _only_redated(self, key: frozenset[str]) -> Flags:
        """Under another date, the same users are new unless all their used values are copies."""
        shown = self._recurs(key)
        for name in self._survey.used:
            if name in self._used - self._members and shown.any() and len(key) > 1:
                shown &= self._copied(name, key - {name}) | ~self._recurs(key - {name})
            elif self._survey.roles[name] == "constant" and self._survey.kinds[name] == "whole":
                shown[:] = False  # such as no sale on either day
        return shown

    def _recurs(self, key: frozenset[str]) -> Flags:
        """Whether more witnesses have exactly one match than chance explains."""
        if not key or key & (self._ids | self._counters):
            return self._hits(key) > 0 if key else np.zeros(len(self._records), bool)
        keys, found, twins = self._matches(key)
        if not (found == 1).any():
            return np.zeros(len(self._records), bool)
        distinct = ~Index(keys + self._owners).duplicated()
        hits = self._by_file(distinct & (found == 1))
        within, touching = self._in_time(key)
        tried = np.maximum(self._by_file(distinct & within), hits)
        paired = np.count_nonzero(twins == 1)
        rate = _RATE_MARGIN * (paired + 4 * np.sqrt(2 * paired) + 8) / len(twins)
        if not twins.any():
            rate = min(rate, self._rows * np.prod([self._agreement(name) for name in key]))
        level = np.where(touching & (hits == tried) & ~twins.any(), _SINGLE_LEVEL, _LEVEL)
        return np.asarray(_tail(hits, tried, min(rate, 1.0)) < level)

    def _copied(self, name: str, key: frozenset[str]) -> Flags:
        """Whether the rows that match on a key agree in one more column, as copies do."""
        matched = self._matches(key).found > 0
        pairs, agreeing = self._by_file(matched), self._hits(key | {name})
        cells = self._codes[self._kept[0]["columns"].index(name)]
        groups = factorize(cells[matched] + self._owners[matched])[0]
        alike = np.bincount(self._owners[matched], np.bincount(groups)[groups], len(pairs))
        chance = np.maximum(alike / np.maximum(pairs, 1) ** 2, self._agreement(name))
        often = agreeing >= pairs * (chance + _COPIED * (1 - chance))
        return np.asarray(often & (_tail(agreeing, pairs, chance) < _LEVEL))

    def _in_sequence(self) -> Overlap | None:
        """The first or last rows of a counted file, in their order."""
        wanted, width = np.concatenate([one["runs"] for one in self._kept]), len(self._survey.used)
        rows = np.zeros((width, 0), np.int64)
        for block in self._blocks() if len(wanted) else ():
            rows = np.hstack([rows[:, 1 - RUN_ROWS :], block[:width]])
            if len(met := wanted[Index(wanted).isin(run_codes(rows))]):
                at = next(at for at, one in enumerate(self._kept) if met[0] in one["runs"])
                return Overlap(self._records[at], f"repeats {RUN_ROWS} rows in sequence")
        return None

    def _reordered(self) -> Overlap | None:
        """As many rows of each kind as a counted file, where two days would hardly agree."""
        survey = self._survey
        same = [one for one in self._records if one["witnesses"]["bag"] == survey.bag]
        key = self._setting | self._values
        if not (same and key) or self._times or not self._hits(key).any():
            return None
        chance = _chance_of_equal_counts(joined(survey.head[: len(survey.used)]), survey.rows)
        rivals = sum(one["rows"] == survey.rows for one in self._records)
        if rivals * chance > _SINGLE_LEVEL / len(self._records):
            return None
        return Overlap(same[0], "holds, in another order, the rows", 1.0)

    def _same_days(self) -> Overlap | None:
        """`_reordered` for each time that the files share, where the rows have little else."""
        clock, width = self._kept[0]["clock"], len(self._survey.used)
        if clock not in self._times or not any(one["by_time"].size for one in self._kept):
            return None
        alike = np.flatnonzero(self._hits(self._setting | self._values))
        at, now = self._survey.compared.index(clock), np.zeros((2, 0), np.int64)
        for block in self._blocks() if len(alike) else ():
            now = sums_by_time(np.hstack([now, [block[at], joined(block[:width])]]))
        for owner in alike.tolist():
            before = self._kept[owner]["by_time"]
            equal = np.isin(joined(now), joined(before))
            shared, chance = np.isin(now[0], before[0]).sum(), 1.0
            if 2 * equal.sum() < shared:
                continue
            decoys = self._decoys[:, np.isin(self._decoys[at], now[0, equal])]
            for time in np.unique(decoys[at]):
                rows = joined(decoys[:width, decoys[at] == time])
                chance *= _chance_of_equal_counts(
                    rows, len(rows) * self._rows / self._decoys.shape[1]
                )
            if chance * len(alike) < _SINGLE_LEVEL:
                return Overlap(self._records[owner], f"repeats, for the same {clock!r}, the rows")
        return None

    def _in_time(self, key: frozenset[str]) -> tuple[Flags, Flags]:
        """The witnesses that the new file's times leave room for, and the files that it abuts."""
        if (clock := self._kept[0]["clock"]) not in key:
            return np.ones(len(self._owners), bool), np.zeros(len(self._records), bool)
        times = np.concatenate([one["times"] for one in self._kept])
        first, last = self._survey.ends[self._survey.compared.index(clock)]
        abuts = (self._by_file(times > first) == 0) | (self._by_file(times < last) == 0)
        return ~((times < first) | (times > last)), abuts & ~np.isnan(first)

    def _agreement(self, name: str) -> float:
        """The chance that two cells of a column agree, counting one agreement more than seen."""
        head = self._survey.head[self._survey.compared.index(name)]
        counts = np.bincount(factorize(head)[0])
        return float((counts @ (counts - 1) + 2) / (len(head) * (len(head) - 1) + 2))

    def _hits(self, key: frozenset[str]) -> Integers:
        return self._by_file(self._matches(key).found > 0)

    def _by_file(self, witnesses: Flags) -> Integers:
        return np.bincount(self._owners[witnesses], minlength=len(self._records))

    def _matches(self, key: frozenset[str]) -> _Matches:
        if key not in self._cache:
            old = [self._kept[0]["columns"].index(name) for name in key]
            new = [self._survey.compared.index(name) for name in key]
            keys = joined(self._codes[old])
            places, sought = factorize(np.r_[keys, joined(self._decoys[new])])
            table, counts = Index(sought), np.zeros(len(sought) + 1, np.int64)
            for block in self._blocks():
                found = table.get_indexer(joined(block[new]))
                counts += np.bincount(found + 1, minlength=len(counts))
            counts = counts[places + 1]
            self._cache[key] = _Matches(keys, counts[: len(keys)], counts[len(keys) :] - 1)
        return self._cache[key]


def _chance_of_equal_counts(sample: Integers, rows: float) -> float:
    """That another draw of so many rows has as many of each kind, judged by a sample's codes."""
    kinds = np.sort(np.bincount(factorize(sample)[0]))
    return float(np.exp(-np.log(2 * np.pi * kinds[:-1] * rows / kinds.sum()).sum() / 2))


def _tail(hits: Integers, tried: Integers, chance: float | Floats) -> Floats:
    """The chance of so many hits or more."""
    return np.where(hits > 0, bdtrc(np.maximum(hits - 1, 0), tried, chance), 1.0)
