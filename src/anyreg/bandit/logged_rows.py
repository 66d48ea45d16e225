"""A log's rows, each weighted by how much likelier the target policy was to choose its arm."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from anyreg.arguments import refuse
from anyreg.arrays import Floats
from anyreg.reading.column_types import as_numbers
from anyreg.reading.intake import Intake, Progress, Rows, Use, Uses
from anyreg.reading.propensities import read_propensities
from anyreg.reading.sorting import in_time_order
from anyreg.reading.sources import open_source

Target = str | float | Mapping[Any, float]


@dataclass(frozen=True)
class LoggedRows:
    """A log's columns. A row that lacks any that are needed is left out."""

    target: Target | None
    choice: str | None
    arm: str
    reward: str
    propensity: str

    def read(
        self, intake: Intake, data: object, progress: Progress | None
    ) -> Iterator[tuple[Rows, Floats]]:
        with open_source(data) as source:
            if source.size == 0:
                return
            chunks: Iterable[Rows] = intake.read(source, self._uses(), progress)
            if not intake.in_order(source):
                chunks = in_time_order(chunks, intake.time)
            for rows in chunks:
                intake.advance(rows)
                yield rows, self._target_chances(rows) / read_propensities(rows, self.propensity)

    def _uses(self) -> Uses:
        uses: dict[Use, tuple[str, ...]]
        uses = {Use(name, "number"): () for name in (self.reward, self.propensity)}
        if self.choice:
            uses |= {Use(self.arm, "label"): (), Use(self.choice, "label"): ()}
        elif isinstance(self.target, Mapping):
            uses[Use(self.arm, "label")] = tuple(self.target)
        elif isinstance(self.target, str):
            uses[Use(self.target, "number")] = ()
        return uses

    def _target_chances(self, rows: Rows) -> Any:
        if self.choice:
            chosen = rows.labels(self.choice)
            codes = {name: code for code, name in enumerate(chosen.names)}
            return rows.labels(self.arm).recode(codes) == chosen.codes
        if isinstance(self.target, Mapping):
            arms = rows.labels(self.arm)
            return np.array([self.target.get(name, 0.0) for name in arms.names])[arms.codes]
        if not isinstance(self.target, str):
            return self.target
        subject, chances = f"The target {self.target!r}", as_numbers(rows.numbers(self.target))
        rule = "but must be a probability, from 0 to 1"
        refuse((chances < 0) | (chances > 1), subject, chances, rows.index, rule)
        return chances
