"""How many rows were read, and how many of them were not used."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from anyreg.wording import listed

# Blanks in more than this share of the rows are many, and may be a left join's zeros,
MANY_BLANKS = 0.1
# unless there are this many real zeros for each blank. Fewer may be free orders.
REAL_ZEROS = 0.02


def may_be_zeros(share: float, blanks: int, zeros: int) -> bool:
    return share > MANY_BLANKS and zeros <= REAL_ZEROS * blanks


@dataclass(frozen=True)
class RowCounts:
    """`left_out` rows lacked a cell, and `missing` counts such cells by column. `zero_weight`
    rows were complete but counted for nothing, and `past_stop` came after the planned last row.
    `left_out_by` counts by group, such as an arm, the rows that lacked a required cell."""

    read: int = 0
    left_out: int = 0
    zero_weight: int = 0
    past_stop: int = 0
    missing: Mapping[str, int] = field(default_factory=dict)
    left_out_by: Mapping[str, int] = field(default_factory=dict)

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(
            self.read + other.read,
            self.left_out + other.left_out,
            self.zero_weight + other.zero_weight,
            self.past_stop + other.past_stop,
            added(self.missing, other.missing),
            added(self.left_out_by, other.left_out_by),
        )

    @property
    def used(self) -> int:
        return self.read - self.left_out - self.zero_weight - self.past_stop

    @property
    def notes(self) -> list[str]:
        """How many rows were left out, and why."""
        cells = listed([f"{column}: {count:,}" for column, count in self.missing.items()])
        reasons = {
            f"for missing values ({cells})": self.left_out,
            "for a weight, trials or exposure of 0": self.zero_weight,
        }
        return [
            f"{count:,} {'row was' if count == 1 else 'rows were'} left out {reason}."
            for reason, count in reasons.items()
            if count
        ]

    def saved(self) -> dict[str, Any]:
        return {
            "read": self.read,
            "left_out": self.left_out,
            "zero_weight": self.zero_weight,
            "past_stop": self.past_stop,
            "missing": dict(self.missing),
            "left_out_by": dict(self.left_out_by),
        }

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Self:
        names = ("read", "left_out", "zero_weight", "past_stop", "missing", "left_out_by")
        return cls(*(saved[name] for name in names))


def added(counts: Mapping[str, int], more: Mapping[str, int]) -> Mapping[str, int]:
    return dict(Counter(counts) + Counter(more)) if more else counts
