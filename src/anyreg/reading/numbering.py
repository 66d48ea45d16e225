"""Number labels, such as cluster ids, in the order in which they first arrive."""

from dataclasses import dataclass, field

import numpy as np

from anyreg.arrays import Flags, Integers
from anyreg.reading.column_types import Ids, Labels
from anyreg.reading.id_table import IdTable

# So few names are quicker to look up one by one.
_FEW_NAMES = 8


@dataclass
class Numbering:
    """The first `tabled` names are in a `table`, which takes many at once, and the rest in `ids`.

    Shallow copies share both, which may hold millions, and only one copy may go on adding.
    """

    ids: dict[str, int] = field(default_factory=dict)
    count: int = 0
    table: IdTable | None = None
    tabled: int = 0

    @classmethod
    def of(cls, names: list[str]) -> "Numbering":
        return cls({name: number for number, name in enumerate(names)}, len(names))

    @property
    def names(self) -> list[str]:
        return (self.table.ids(self.tabled).names if self.table else []) + self._latest

    @property
    def _latest(self) -> list[str]:
        return list(self.ids)[: self.count - self.tabled]

    def number(self, labels: Labels | Ids) -> Integers:
        """Each row's number, or -1 where it has no label."""
        table = self.table
        if isinstance(labels, Ids) or (
            table and (len(labels.names) > _FEW_NAMES or not table.has_just(self.tabled))
        ):
            return self._by_table(Ids.of(labels))
        while self.tabled + len(self.ids) > self.count:  # left by a copy whose update failed
            self.ids.popitem()
        known = self.ids
        if table:
            found = ((name, known.get(name) or table.find(name)) for name in labels.names)
            known = {name: number for name, number in found if number is not None}
        if not all(map(known.__contains__, labels.names)):
            for name in labels.used():
                if name not in known:
                    known[name] = self.ids[name] = self.tabled + len(self.ids)
        self.count = self.tabled + len(self.ids)
        return labels.recode(known).astype(np.int64)

    def lookalikes(self, known: Flags) -> int:
        """How many other ids are a `known` one but for case, spaces or leading zeros."""
        import pyarrow.compute as pc

        ids = self.table.ids(len(known)) if self.table else Ids.named(self.names[: len(known)])
        if ids.are_integers or known.all():
            return 0
        text = pc.ascii_lower(ids.cells.view("large_string"))
        plain = pc.ascii_ltrim(pc.ascii_trim_whitespace(text), "0")
        return int(pc.sum(pc.is_in(plain.filter(~known), plain.filter(known))).as_py())

    def _by_table(self, ids: Ids) -> Integers:
        table, earlier = self.table, [Ids.named(self._latest)] * (self.count > self.tabled)
        integers = all(part.are_integers for part in (*earlier, ids))
        if table is None or not table.has_just(self.tabled) or (table.integers and not integers):
            earlier = [table.ids(self.tabled), *earlier] if table else earlier
            table = IdTable(integers=all(part.are_integers for part in (*earlier, ids)))
        for part in earlier:
            table.number(part)
        if ids.cells.null_count:
            numbers, present = np.full(len(ids.cells), -1), ~ids.missing
            numbers[present] = table.number(ids[present])
        else:
            numbers = table.number(ids)
        self.ids, self.table = {}, table
        self.count = self.tabled = table.count
        return numbers
