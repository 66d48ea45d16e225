"""Number labels, such as cluster ids, in the order in which they first arrive."""

from dataclasses import dataclass, field

import numpy as np

from anyreg.arrays import Integers
from anyreg.reading.column_types import Ids, Labels
from anyreg.reading.id_table import IdTable


@dataclass
class Numbering:
    """Names are kept in `ids` until many come at once, and from then on in a `table`.

    Shallow copies share both, which may hold millions, and only one copy may go on adding.
    """

    ids: dict[str, int] = field(default_factory=dict)
    count: int = 0
    table: IdTable | None = None

    @classmethod
    def of(cls, names: list[str]) -> "Numbering":
        return cls({name: number for number, name in enumerate(names)}, len(names))

    @property
    def names(self) -> list[str]:
        return self.table.ids(self.count).names if self.table else list(self.ids)[: self.count]

    def number(self, labels: Labels | Ids) -> Integers:
        """Each row's number, or -1 where it has no label."""
        if isinstance(labels, Ids) or self.table:
            return self._by_table(Ids.of(labels))
        while len(self.ids) > self.count:  # left by a copy whose update failed
            self.ids.popitem()
        if not all(map(self.ids.__contains__, labels.names)):
            for name in labels.used():
                self.ids.setdefault(name, len(self.ids))
        self.count = len(self.ids)
        return labels.recode(self.ids).astype(np.int64)

    def _by_table(self, ids: Ids) -> Integers:
        table = self.table
        if table is None or not table.holds(self.count, ids):
            known = table.ids(self.count) if table else Ids.named(self.names)
            as_given = ids.are_integers and (known.are_integers or not self.count)
            table = IdTable(integers=as_given)
            table.number((known if as_given else known.spelt()).cells)
        cells = (ids if table.integers else ids.spelt()).cells
        if cells.null_count:
            numbers = np.full(len(cells), -1)
            numbers[~ids.missing] = table.number(cells.drop_null())
        else:
            numbers = table.number(cells)
        self.ids, self.count, self.table = {}, table.count, table
        return numbers
