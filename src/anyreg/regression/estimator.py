"""What a model asks of the engine, and the form of the answers."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.inference.evidence import Question


@dataclass(frozen=True)
class DesignRows:
    """Finite rows: X (n, width or more), the others (n,). Clusters count from 0 as they come.

    With `trials`, y is the share of them that succeeded. `effects` (n, factors) numbers the levels
    of absorbed factors, as clusters are numbered.
    """

    X: Floats
    y: Floats
    weights: Floats | None = None
    cluster: Integers | None = None
    offset: Floats | None = None
    trials: Floats | None = None
    effects: Integers | None = field(default=None, kw_only=True)

    @property
    def mass(self) -> Floats:
        """Weight times trials."""
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        return weights if self.trials is None else weights * self.trials

    @property
    def clusters(self) -> Integers:
        return np.zeros(len(self.y), dtype=np.int64) if self.cluster is None else self.cluster

    def __getitem__(self, index: Any) -> "DesignRows":
        parts = {name: part[index] for name, part in vars(self).items() if part is not None}
        return DesignRows(**parts)


@dataclass(frozen=True)
class Estimates:
    """One entry for each look and contrast. The estimate is NaN where it is not identified,
    and infinite under separation. In a summary and on a long path, the evidence may be
    functions that give it. `widening` and `cause` are `Geometry`'s."""

    n: Integers
    estimate: Floats
    std_error: Floats
    lower: Floats
    upper: Floats
    p_value: Floats
    log_e_value: Floats
    widening: Floats
    cause: Integers

    @property
    def columns(self) -> dict[str, Any]:
        """What a table shows."""
        return {
            name: part for name, part in vars(self).items() if name not in ("widening", "cause")
        }

    @classmethod
    def join(cls, parts: Iterable["Estimates"]) -> "Estimates":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))


class Answers(Protocol):
    """For contrasts (q, width) of the coefficients."""

    def current(self, contrasts: Floats, question: Question) -> Estimates:
        """Each contrast at the last row."""

    def summary(self, contrasts: Floats, question: Question) -> tuple[Estimates, Flags]:
        """`current`, and which intervals would be much narrower for a fixed design."""

    def path(self, contrasts: Floats, question: Question) -> Estimates:
        """Each contrast at every look and at the last row, look by look."""

    def joint_log_evidence(self, contrasts: Floats) -> float:
        """Evidence that the estimable contrasts are not all zero."""


class Estimator(Answers, Protocol):
    """A stream of rows, and its answers."""

    @property
    def n(self) -> int: ...

    @property
    def residual_sum(self) -> float:
        """The weighted squared residuals, if neighbouring rows should not share them; else 0."""

    def copy(self) -> Self:
        """An independent estimator, cheaply."""

    def as_sorted(self) -> Self:
        """A view that answers for rows which were sorted by their outcome."""

    def mark(self) -> None:
        """Take a look at the last row."""

    def at_last_mark(self) -> Self:
        """A view that answers as at the last look."""

    def saved(self) -> dict[str, Any]:
        """All that the rows have added, in the fields of a saved state."""

    def restore(self, saved: dict[str, Any]) -> None:
        """Bring a new estimator to that state."""

    def add(self, rows: DesignRows) -> None: ...

    def look_rows(self, after: int) -> list[int]:
        """The row counts above `after` at which a look is scheduled."""

    def interval(self, contrast: Floats, question: Question) -> tuple[float, float]:
        """The ends alone, for one contrast at the last row."""
