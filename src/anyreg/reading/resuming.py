"""Which rows of a file are new: those after a verified start, unless counted rows recur in them.

There is a record for each version of each file that has been read. `state/schema.py` lists its
fields. Records are replaced and never changed, so a copy of the list is independent.
"""

import os
import re
import tempfile
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from anyreg.errors import DataError
from anyreg.reading import released_records
from anyreg.reading.cells import Chunk, Source
from anyreg.reading.column_roles import describes_export, key_of, worth_comparing
from anyreg.reading.file import File
from anyreg.reading.fingerprints import Fingerprint, Record, blocks_of
from anyreg.reading.id_hashes import as_arrow, is_measured
from anyreg.reading.opening import UNPACKING_ERRORS, unpacking
from anyreg.reading.overlap import find_overlap
from anyreg.reading.spelling import parse
from anyreg.reading.survey import WITNESSES, CodeSpool, FileSurvey
from anyreg.reading.written import reading

# Bounds the state: the witnesses of all files together, and the least that each file keeps.
_ALL_WITNESSES, _FEWEST_WITNESSES = 16 * WITNESSES, 16
# Codes beyond this go to a temporary file.
_SPOOL_BYTES = 1 << 23
# Cells that show whether a column's numbers or dates need respelling.
_GLANCE = 32
# Unused columns of fractions that are compared. More would only slow the reading.
_MOST_MEASURED = 2
# A file that still has this share of its counted rows was edited, whatever is declared.
_STILL_THERE = 0.5
_NEW_ROWS = "If all its rows are new, add --new-rows; in Python, File(path, new_rows=True)."
_WHOLE = (
    "If it is a full export, run on it alone, without --state. "
    "Otherwise leave it out, or export only the rows that are new."
)


class FileCount:
    """The rows read from one file, and how many of them were counted before.

    `records` is the list that `note` adds to. A pipe's `file` is its copy, shown as `pipe`.
    """

    def __init__(
        self, records: list[Record], file: File, pipe: str | None = None, table: str = ""
    ) -> None:
        self._table = table
        self.file, self.name = file, pipe or str(file.path)
        self.known: Record | None = None  # the counted version that the file starts with
        self.rows, self.remarks = 0, list[str]()
        self._records, self._noted = records, False
        self._path = None if pipe else os.path.realpath(os.path.expanduser(file.path))
        self._partition = {
            key_of(name): value
            for name, value in file.partition.items()
            if not describes_export(name)
        }
        self._missing, self._sheet = sorted(set(file.missing)), file.sheet
        self._survey: FileSurvey | None = None
        self._origin: int | None = None
        self._respelt: list[str] = []
        self.seen = Fingerprint()

    @property
    def counted(self) -> int:
        return self.known["rows"] if self.known else 0

    def peers(self) -> list[Record]:
        """The records that may hold the same rows: not those of another partition."""
        apart = self._partition.items()
        return [
            one
            for one in self._records
            if not (apart and any(one["partition"].get(name, it) != it for name, it in apart))
        ]

    def is_unchanged(self) -> bool:
        """Whether this path was counted with these very bytes, which spares reading its rows."""
        own = [one for one in self._records if self._is_own(one)]
        same = self.hashed(own).match() if own else None
        whole = same and same["content"] and same["size"] == self.seen.size
        if same and whole and same["missing"] == self._missing and self._is_own(same):
            self.known, self.rows = same, same["rows"]
        return bool(self.known)

    def hashed(self, records: Sequence[Record] | None = None) -> Fingerprint:
        """Of the unpacked bytes, so that compressing a counted file does not make it new."""
        if not self.seen.size:
            self.seen = Fingerprint(records or self.peers())
            path = Path(self.file.path).expanduser()
            with (
                reading(self.name, *UNPACKING_ERRORS),
                unpacking(path, self.name) or path.open("rb") as stream,
            ):
                for block in blocks_of(stream):
                    self.seen.add(block)
        return self.seen

    def admit(self, source: Source, used: Sequence[str]) -> range:
        """The new rows of a source that goes on where the last one ended. Raises if in doubt."""
        before, self._sheet = self.rows, source.settled.sheet
        with tempfile.SpooledTemporaryFile(_SPOOL_BYTES) as scratch:
            spool = CodeSpool(scratch)
            if survey := self._survey if before else None:
                readable = _readable(source, survey.names)
                self._scan(source, survey, spool, readable)
            else:
                survey = self._first_scan(source, used, spool)
            self._survey, self.rows = survey, survey.rows
            doubt = self._recognise(source, survey) if self.rows and not before else None
            skip = max(self.counted - before, 0)
            if (new := self.rows - before - skip) > 0:
                self._require_new(survey, spool, skip, new, doubt)
        return range(skip, self.rows - before)

    def note(self, read: Fingerprint) -> None:
        """Record how far the file has been counted, in place of this count's earlier note."""
        if not self._survey or self.rows < max(self.counted, 1):
            return
        records = self._records
        if self._noted:
            records.pop()
        if self._origin is None:
            self._origin = 1 + max((one["origin"] for one in records), default=-1)
        kin = [at for at, one in enumerate(records) if one["origin"] == self._origin]
        fullest = all(records[at]["rows"] <= self.rows for at in kin)
        record = {
            "path": self._path,
            "table": self._table,
            "sheet": self._sheet,
            "partition": self._partition,
            "missing": self._missing,
            "origin": self._origin,
            "rows": self.rows,
            "content": self._survey.saved(),
            "released": None,
        } | read.saved()
        if any(all(records[at][name] == it for name, it in record.items()) for at in kin):
            self._noted = False
            return
        for at in kin if fullest else ():
            records[at] = records[at] | {"witnesses": None}
        records.append(record | {"witnesses": self._survey.witnesses() if fullest else None})
        self._noted = True
        _thin(records)

    def notice(self) -> str | None:
        """A sentence on the rows that were skipped."""
        if not self.known:
            return None
        skipped, new = min(self.counted, self.rows), max(self.rows - self.counted, 0)
        where = "" if self._is_own(self.known) else f" from {_shown(self.known)}"
        return f"{self.name}: {skipped:,} rows were already counted{where}; {new:,} are new."

    def _first_scan(self, source: Source, used: Sequence[str], spool: CodeSpool) -> FileSurvey:
        """A fault in an unused column must not stop the run, so that column is left out."""
        last = self._records[-1]["content"] if self._records else None
        others = worth_comparing(source.names, used, last["roles"] if last else ())
        used = list(used) or [others.pop(0) if others else source.names[0]]
        marks = {one["rows"] for one in self._records}
        with suppress(DataError):
            first = next(source.scan([*used, *others]), Chunk({}, 0)).columns
            cells = {name: as_arrow(it[:_GLANCE]) for name, it in first.items()}
            # Cells as written are quicker to read, and will do unless some are such as 1,5.
            self._respelt = [name for name in cells if _is_formatted(cells[name])]
            measured = [name for name in others if name in cells and is_measured(cells[name])]
            others = [name for name in others if name not in measured[_MOST_MEASURED:]]
            return self._scan(source, FileSurvey(used, others, marks), spool, [*used, *others])
        spool.clear()
        self._respelt, others = [], _readable(source, others)
        return self._scan(source, FileSurvey(used, others, marks), spool, [*used, *others])

    def _scan(
        self, source: Source, survey: FileSurvey, spool: CodeSpool, names: list[str]
    ) -> FileSurvey:
        source.labels = set(survey.names).difference(self._respelt)
        for chunk in source.chunks(names or survey.names):
            blank = dict.fromkeys(survey.names, pa.nulls(chunk.size, pa.string()))
            if chunk.size:
                codes = survey.add(chunk._replace(columns=blank | chunk.columns))
                if self._records:
                    spool.add(codes)
        return survey

    def _recognise(self, source: Source, survey: FileSurvey) -> Record | None:
        """Find the longest counted version that the file starts with. Returns one in doubt."""
        peers, by_bytes = self.peers(), self.seen.match()
        starts = [one for one in peers if self._starts_with(one, survey)]
        verified = any(one is by_bytes for one in starts)
        released = [one | one["released"] for one in peers if one["released"]]
        alike = released_records.opening_alike(source, released)
        source.labels = set(survey.names).difference(self._respelt)
        suspects = [one for one in released if one in alike or self._is_own(one)]
        by_bytes = by_bytes if by_bytes and by_bytes["sheet"] == self._sheet else None
        if by_bytes and by_bytes["missing"] == self._missing:
            if by_bytes["content"] and by_bytes["rows"] <= self.rows and not verified:
                self.remarks.append(
                    f"{self.name}: row {by_bytes['rows']:,} was counted before its line was "
                    "finished, and stays as it was read. --follow waits for whole lines."
                )
            starts.append(by_bytes)
        longest = max((one["rows"] for one in starts), default=0)
        for one in sorted(suspects, key=lambda one: -one["rows"]):
            if longest < one["rows"] <= self.rows and released_records.starts_with(source, one):
                starts.append(one)
                break
        sure = [one for one in starts if self._is_own(one) or _is_telling(one)]
        self.known = max(sure, key=lambda one: (one["rows"], self._is_own(one)), default=None)
        if self.known:
            kin = (one for one in peers if one["origin"] == self.known["origin"])
            fullest = max(kin, key=lambda one: one["rows"])
            if self.rows > self.counted < fullest["rows"]:
                return fullest  # it parts ways with a later version
            self._origin = self.known["origin"]
            return None
        if by_bytes and by_bytes["missing"] != self._missing:
            raise DataError(
                f"{self.name} reads differently with {_flags(self._missing)}. Counted rows cannot "
                f"be taken back: give {_flags(by_bytes['missing'])} as when they were counted, "
                "or start again with a new --state file."
            )
        if peers and (earlier := peers[-1]["missing"]) != self._missing:
            self.remarks.append(
                f"{self.name} is read with {_flags(self._missing)}. "
                f"Rows that were counted with {_flags(earlier)} stay as they are."
            )
        twins = [one for one in starts if one["rows"] == self.rows]
        overwritten = [one for one in peers if self._is_own(one) and not _can_differ(one, survey)]
        return next(iter([*twins, *alike, *overwritten[::-1]]), None)

    def _starts_with(self, record: Record, survey: FileSurvey) -> bool:
        """An unused column may have been edited, unless it says which rows these are."""
        content, now = record["content"], survey.prefixes.get(record["rows"])
        if not content or not now:
            return False
        changed = {name for name, it in content["digests"].items() if now.get(name, it) != it}
        if not all(content["roles"].get(name) in ("value", "counter") for name in changed):
            return False
        marked = any(content["roles"].get(name) in ("id", "time") for name in now)
        unused = changed <= set(survey.compared).difference(survey.used)
        return not changed or (unused and (self._is_own(record) or marked))

    def _require_new(
        self, survey: FileSurvey, spool: CodeSpool, skip: int, new: int, doubt: Record | None
    ) -> None:
        # An id at a time of its own is one row, whichever partition it is filed under.
        rivals = self._records if survey.dates_its_ids else self.peers()
        others = [one for one in rivals if one["witnesses"] and one["origin"] != self._origin]
        if self.file.new_rows:
            others = [one for one in others if self._is_own(one)]
        found = find_overlap(survey, partial(spool.blocks, skip), new, others)
        if found and (not self.file.new_rows or found.share > _STILL_THERE):
            fault = f"{found.how} of {self._counted(found.record)}, so some would count twice"
        elif doubt and not self.file.new_rows:
            own = self._is_own(doubt)
            fault = "has changed from" if own else "cannot be told from, or starts like,"
            fault += f" {self._counted(doubt)}, and nothing shows that its rows are new"
        else:
            return
        remedy = "If its rows are new all the same, rename it." if self.file.new_rows else _NEW_ROWS
        raise DataError(f"{self.name} {fault}. {_WHOLE} {remedy}")

    def _counted(self, record: Record) -> str:
        which = "its earlier version" if self._is_own(record) else _shown(record)
        return f"{which} ({record['rows']:,} rows)"

    def _is_own(self, record: Record) -> bool:
        if record["path"] != self._path or not self._path or record["partition"] != self._partition:
            return False
        return self.file.sheet is None or record["sheet"] in (None, self._sheet)


def rows_on_record(records: Sequence[Record]) -> int:
    """The rows of the fullest version of each file."""
    ordered = sorted(records, key=lambda record: record["rows"])
    return sum({(one["table"], one["origin"]): one["rows"] for one in ordered}.values())


def _thin(records: list[Record]) -> None:
    """Halving keeps this rare. The last file, which the next is likeliest to overlap, is spared."""
    keeping = [at for at, one in enumerate(records[:-1]) if one["witnesses"]]
    most = max(_ALL_WITNESSES >> len(keeping).bit_length(), _FEWEST_WITNESSES)
    for at in keeping:
        if len((kept := records[at]["witnesses"])["times"]) > most:
            fewer = {"codes": kept["codes"][:, :most].copy(), "times": kept["times"][:most].copy()}
            records[at] = records[at] | {"witnesses": kept | fewer}


def _is_telling(record: Record) -> bool:
    """Whether another file would hardly start with the record's rows by chance."""
    return not record["content"] or bool(record["content"]["telling"])


def _can_differ(record: Record, survey: FileSurvey) -> bool:
    """Whether an id or a time would show it, if the record's rows were still there."""
    before = record["content"]["roles"] if record["content"] else {}
    pairs = ({before[name], role} for name, role in survey.roles.items() if name in before)
    return any("time" in both or ("id" in both and both <= {"id", "counter"}) for both in pairs)


def _is_formatted(cells: Any) -> bool:
    days = (re.sub(r",? +\d\d?:.*", "", it) for it in cells.to_pylist() if isinstance(it, str))
    return any(parse(cell)[0] == "formatted" for cell in days)


def _readable(source: Source, names: Sequence[str]) -> list[str]:
    """Those columns that can be read to the end."""
    try:
        deque(source.scan(names) if names else (), maxlen=0)
    except DataError:
        return [name for name in names if len(names) > 1 and _readable(source, [name])]
    return list(names)


def _shown(record: Record) -> str:
    return str(record["path"] or "standard input")


def _flags(missing: Sequence[str]) -> str:
    return " ".join(f"--missing {word}" for word in missing) or "no --missing"
