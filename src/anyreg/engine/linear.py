"""The linear engine's front: a ledger, a noise model and a confidence sequence."""

import copy
from collections.abc import Iterator
from typing import Self

import numpy as np

from anyreg.arrays import Flags, Floats
from anyreg.engine.clusters import ClusteredLook, ClusterRows
from anyreg.engine.estimator import Estimates, Question, Rows
from anyreg.engine.geometry import Geometry
from anyreg.engine.intervals import Sequence
from anyreg.engine.ledger import Ledger
from anyreg.engine.looks import Look, Reader, Stack
from anyreg.engine.noise import Noise

# How many contrasts are scanned, and how many intervals solved, at a time.
CONTRASTS_AT_ONCE = 2048
CLUSTERED_CONTRASTS_AT_ONCE = 64
INTERVALS_AT_ONCE = 4096
READERS_KEPT = 64
MUCH_WIDER = 1.5


class LinearEstimator:
    """Least squares on a stream. `if_fixed` is the sequence that a fixed design would allow."""

    def __init__(
        self,
        ledger: Ledger,
        noise: Noise,
        sequence: Sequence,
        if_fixed: Sequence | None = None,
        clusters: ClusterRows | None = None,
    ) -> None:
        self.ledger, self.noise, self.sequence = ledger, noise, sequence
        self.if_fixed, self.clusters = if_fixed, clusters
        self._readers: dict[bytes, Reader] = {}

    @property
    def n(self) -> int:
        return self.ledger.n

    @property
    def residual_sum(self) -> float:
        last = self.ledger.latest().base
        return last.residual_sum if last.noisy and self.clusters is None else 0.0

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.ledger, twin._readers = self.ledger.copy(), {}
        twin.clusters = copy.copy(self.clusters)
        return twin

    def add(self, rows: Rows) -> None:
        before = self.n
        self.ledger.add(rows.X, rows.y, rows.weights)
        if self.clusters is not None and rows.cluster is not None:
            self.clusters.add(rows.X, rows.y, rows.weights, rows.cluster, before)
            if (start := self.clusters.due) is not None:
                self.clusters.pack(self.look_rows(start))

    def look_rows(self, after: int) -> list[int]:
        return self.ledger.look_rows(after)

    def interval(self, contrast: Floats, question: Question) -> tuple[float, float]:
        """The present interval of one contrast. Asking again costs only the epochs since."""
        if len(self._readers) > READERS_KEPT:
            self._readers.clear()
        key = contrast.tobytes()
        if key not in self._readers:
            self._readers[key] = Reader(contrast[None].copy())
        lower, upper = _ends(self.sequence, self._latest(self._readers[key]).geometry(), question)
        return float(lower[0]), float(upper[0])

    def current(self, contrasts: Floats, question: Question) -> Estimates:
        return Estimates.join(self._estimates(part, question) for part in self._now(contrasts))

    def summary(self, contrasts: Floats, question: Question) -> tuple[Estimates, Flags]:
        geometry = Geometry.join(self._now(contrasts))
        found = self._estimates(geometry, question)
        lower, upper = _ends(self.if_fixed or self.sequence, geometry, question)
        return found, found.upper - found.lower > MUCH_WIDER * (upper - lower)

    def path(self, contrasts: Floats, question: Question) -> Estimates:
        pending: list[Geometry] = []
        parts, size = [], 0
        for look in self._looks(Reader(contrasts)):
            if size >= INTERVALS_AT_ONCE:
                parts.append(self._estimates(Geometry.join(pending), question))
                pending, size = [], 0
            pending.append(look.geometry())
            size += len(pending[-1].n)
        return Estimates.join([*parts, self._estimates(Geometry.join(pending), question)])

    def joint_log_evidence(self, contrasts: Floats) -> float:
        look = self._latest(Reader(contrasts))
        geometry = look.geometry()
        usable = np.flatnonzero(geometry.usable)
        if not len(usable):
            return 0.0
        covariance, priors = (part[..., usable[:, None], usable] for part in look.covariances())
        return self.sequence.joint_log_evidence(geometry[usable], covariance, priors)

    def _look(self, stack: Stack) -> Look:
        return (
            Look(stack, self.noise)
            if self.clusters is None
            else ClusteredLook(stack, self.clusters)
        )

    def _latest(self, reader: Reader) -> Look:
        return self._look(next(reader.stacks(self.ledger, self.ledger.latest())))

    def _now(self, contrasts: Floats) -> Iterator[Geometry]:
        size = CONTRASTS_AT_ONCE if self.clusters is None else CLUSTERED_CONTRASTS_AT_ONCE
        for part in np.array_split(contrasts, len(contrasts) // size + 1):
            yield self._latest(Reader(part)).geometry()

    def _looks(self, reader: Reader) -> Iterator[Look]:
        last = -1
        for run in self.ledger.looks():
            for stack in reader.stacks(self.ledger, run):
                due = stack.every(self.ledger.every or 1)
                if len(due.n):
                    last = due.n[-1]
                    yield self._look(due)
        if last != self.n:
            yield self._latest(reader)

    def _estimates(self, geometry: Geometry, question: Question) -> Estimates:
        lower, upper = _ends(self.sequence, geometry, question)
        p = log_e = np.full(len(lower), np.nan)
        if question.value is not None:
            own = np.zeros(len(lower))
            own[geometry.usable] = self.sequence.log_evidence(geometry.known, question.value)
            p, log_e = question.evidence(own, (question.value < lower) | (upper < question.value))
        return Estimates(geometry.n, geometry.estimate, geometry.std_error, lower, upper, p, log_e)


def _ends(sequence: Sequence, geometry: Geometry, question: Question) -> tuple[Floats, Floats]:
    """Lower and upper ends, infinite where the look is not usable."""
    known = geometry.known
    if question.band:
        below = above = sequence.band(known, question.surprise)
    else:
        below, above = sequence.reach(known, question.surprise)
    lower, upper = np.full((2, len(geometry.n)), [[-np.inf], [np.inf]])
    lower[geometry.usable], upper[geometry.usable] = known.estimate - below, known.estimate + above
    return lower, upper
