"""A log's rows, each weighted by how much likelier the target policy was to choose its arm."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from anyreg.arguments import is_number, refuse
from anyreg.arrays import Floats
from anyreg.errors import DataError, OptionError
from anyreg.reading.column_types import as_numbers
from anyreg.reading.intake import Intake, Progress, Rows, Use, Uses
from anyreg.reading.propensities import read_propensities
from anyreg.reading.sorting import in_time_order
from anyreg.reading.sources import open_source

Target = str | float | Mapping[Any, float]
Predictions = Mapping[Any, str] | Sequence[str]
# Fewer rewards may be alike by chance.
LEAST_ALIKE = 20


def check_default_reward(reward: Any, ends: tuple[float, float], *, binary: bool = False) -> None:
    if reward is not None and not (
        is_number(reward) and (reward in ends if binary else ends[0] <= reward <= ends[1])
    ):
        raise OptionError(f"default_reward must be a possible reward, not {reward!r}.")


class Predicted(NamedTuple):
    """Each row's predicted reward for its logged arm, and on average under the target policy."""

    logged: Floats
    target: Floats


@dataclass(frozen=True)
class LoggedRows:
    """A log's columns. A row that lacks any that are needed is left out."""

    target: Target | None
    choice: str | None
    arm: str
    reward: str
    propensity: str
    predictions: Predictions | None
    default_reward: float | None

    def read(
        self, intake: Intake, data: object, progress: Progress | None
    ) -> Iterator[tuple[Rows, Floats, Floats, Predicted | None]]:
        """Each chunk, with its weights and rewards."""
        if self.default_reward is not None:
            intake.required = frozenset(use.column for use in self._uses()) - {self.reward}
        with open_source(data) as source:
            if source.size == 0:
                return
            chunks: Iterable[Rows] = intake.read(source, self._uses(), progress)
            if not intake.in_order(source):
                chunks = in_time_order(chunks, intake.time)
            for rows in chunks:
                intake.advance(rows)
                weights = self._target_chances(rows) / read_propensities(rows, self.propensity)
                rewards = as_numbers(rows.numbers(self.reward))
                if self.default_reward is not None:
                    rewards = np.where(np.isnan(rewards), self.default_reward, rewards)
                yield rows, weights, rewards, self._predicted(rows)

    def _uses(self) -> Uses:
        uses: dict[Use, tuple[str, ...]]
        uses = {Use(name, "number"): () for name in (self.reward, self.propensity)}
        if self.choice:
            uses |= {Use(self.arm, "label"): (), Use(self.choice, "label"): ()}
        elif isinstance(self.target, Mapping):
            uses[Use(self.arm, "label")] = tuple(self.target)
        elif isinstance(self.target, str):
            uses[Use(self.target, "number")] = ()
        columns = self.predictions or ()
        if isinstance(columns, Mapping):
            uses[Use(self.arm, "label")] = tuple(columns)
            if self.choice:
                uses[Use(self.choice, "label")] = tuple(columns)
            columns = list(columns.values())
        return uses | {Use(name, "number"): () for name in columns}

    def _predicted(self, rows: Rows) -> Predicted | None:
        if self.predictions is None:
            return None
        if not isinstance(self.predictions, Mapping):
            return Predicted(*(as_numbers(rows.numbers(name)) for name in self.predictions))
        by_arm = np.array([as_numbers(rows.numbers(name)) for name in self.predictions.values()])
        places = {arm: at for at, arm in enumerate(self.predictions)}

        def of_arms_in(column: str, needed: Any, otherwise: Any) -> Floats:
            arms = rows.labels(column)
            found = arms.recode(places)
            if (lacking := (found < 0) & needed).any():
                at = int(lacking.argmax())
                raise DataError(
                    f"{column!r} is {arms.names[arms.codes[at]]!r} in row {rows.index[at] + 1:,}, "
                    "but predictions names no column for that arm."
                )
            return np.asarray(np.where(found < 0, otherwise, by_arm[found, np.arange(len(found))]))

        if self.choice:
            target = of_arms_in(self.choice, True, np.nan)
        elif isinstance(self.target, Mapping):
            target = np.array([self.target.get(arm, 0.0) for arm in places]) @ by_arm
        else:
            target = by_arm.mean(axis=0)
        # An arm that the target never plays has no weight, and needs no prediction of its own.
        return Predicted(of_arms_in(self.arm, self._target_chances(rows) > 0, target), target)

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
