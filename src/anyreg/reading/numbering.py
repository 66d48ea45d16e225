"""Number labels, such as cluster ids, in the order in which they first arrive."""

from dataclasses import dataclass, field

import numpy as np

from anyreg.arrays import Integers
from anyreg.reading.column_types import Labels


@dataclass
class Numbering:
    """Shallow copies share `ids`, which may hold millions, and only one copy may go on adding."""

    ids: dict[str, int] = field(default_factory=dict)
    count: int = 0

    @classmethod
    def of(cls, names: list[str]) -> "Numbering":
        return cls({name: number for number, name in enumerate(names)}, len(names))

    @property
    def names(self) -> list[str]:
        return list(self.ids)[: self.count]

    def number(self, labels: Labels) -> Integers:
        """Each row's number, or -1 where it has no label."""
        while len(self.ids) > self.count:  # left by a copy whose update failed
            self.ids.popitem()
        if not all(map(self.ids.__contains__, labels.names)):
            for name in labels.used():
                self.ids.setdefault(name, len(self.ids))
        self.count = len(self.ids)
        return labels.recode(self.ids).astype(np.int64)
