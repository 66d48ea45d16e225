"""The engine's front: intervals and evidence for contrasts of a ledger's coefficients."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from anyreg.arrays import Floats, Integers
from anyreg.engine.intervals import Sequence
from anyreg.engine.ledger import Ledger
from anyreg.engine.looks import Geometry, Look, Reader
from anyreg.engine.noise import Noise

# How many contrasts are scanned, and how many intervals solved, at a time.
CONTRASTS_AT_ONCE = 2048
INTERVALS_AT_ONCE = 4096
READERS_KEPT = 64


@dataclass(frozen=True)
class Estimates:
    """One entry for each look and contrast. The estimate is NaN where it is not identified."""

    n: Integers
    estimate: Floats
    std_error: Floats
    lower: Floats
    upper: Floats
    p_value: Floats
    log_e_value: Floats

    @classmethod
    def join(cls, parts: Iterable["Estimates"]) -> "Estimates":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))


def p_value(log_e_value: Floats) -> Floats:
    """min(1, 1/e), kept above zero so that strong evidence never prints as impossible."""
    p: Floats = np.maximum(np.exp(-np.maximum(log_e_value, 0.0)), np.finfo(float).tiny)
    return p


class Inference:
    """Answers for one growing ledger. Contrasts are arrays of shape (q, width)."""

    def __init__(self, noise: Noise, sequence: Sequence, alpha: float) -> None:
        self.noise, self.sequence, self.alpha = noise, sequence, alpha
        self.surprise = -float(np.log(alpha))
        self._readers: dict[bytes, Reader] = {}

    def interval(self, ledger: Ledger, contrast: Floats) -> tuple[float, float]:
        """The present interval of one contrast. Asking again costs only the epochs since."""
        if len(self._readers) > READERS_KEPT:
            self._readers.clear()
        key = contrast.tobytes()
        if key not in self._readers:
            self._readers[key] = Reader(contrast[None].copy())
        geometry = self._latest(ledger, self._readers[key]).geometry()
        lower, upper = self.sequence.ends(geometry, self.surprise)
        return float(lower[0]), float(upper[0])

    def current(self, ledger: Ledger, contrasts: Floats, value: float | None = 0.0) -> Estimates:
        """Each contrast at the last row, tested against `value` unless that is None."""
        parts = np.array_split(contrasts, len(contrasts) // CONTRASTS_AT_ONCE + 1)
        return Estimates.join(
            self._estimates(self._latest(ledger, Reader(part)).geometry(), value) for part in parts
        )

    def path(self, ledger: Ledger, contrasts: Floats) -> Estimates:
        """Each contrast at every look and at the last row, look by look."""
        pending: list[Geometry] = []
        parts, size = [], 0
        for look in self._looks(ledger, Reader(contrasts)):
            if size >= INTERVALS_AT_ONCE:
                parts.append(self._estimates(Geometry.join(pending), 0.0))
                pending, size = [], 0
            pending.append(look.geometry())
            size += len(pending[-1].n)
        return Estimates.join([*parts, self._estimates(Geometry.join(pending), 0.0)])

    def joint_log_evidence(self, ledger: Ledger, contrasts: Floats) -> float:
        """Evidence that the estimable contrasts are not all zero.

        A mean of e-values is an e-value. Half goes to the contrasts one by one, which finds a
        few large effects, and half to the ellipsoids, which find many small ones.
        """
        look = self._latest(ledger, Reader(contrasts))
        geometry = look.geometry()
        if not geometry.usable.any():
            return 0.0
        singly = _log_mean(self.sequence.log_evidence(geometry[geometry.usable], 0.0))
        jointly = _log_mean(look.joint_log_martingales(geometry))
        return _log_mean(np.array([singly, jointly]))

    def _latest(self, ledger: Ledger, reader: Reader) -> Look:
        return Look(next(reader.stacks(ledger, ledger.latest())), self.noise)

    def _looks(self, ledger: Ledger, reader: Reader) -> Iterator[Look]:
        last = -1
        for run in ledger.looks():
            for stack in reader.stacks(ledger, run):
                due = stack.every(ledger.every or 1)
                if len(due.n):
                    last = due.n[-1]
                    yield Look(due, self.noise)
        if last != ledger.n:
            yield self._latest(ledger, reader)

    def _estimates(self, geometry: Geometry, value: float | None) -> Estimates:
        lower, upper = self.sequence.ends(geometry, self.surprise)
        if value is None:
            log_e = p = np.full(len(lower), np.nan)
        else:
            log_e = self.sequence.log_evidence(geometry, value)
            # The two are inverses; this settles the last digit when an end touches the value.
            p = np.where(
                (value < lower) | (upper < value),
                np.minimum(p_value(log_e), np.nextafter(self.alpha, 0)),
                np.maximum(p_value(log_e), self.alpha),
            )
        return Estimates(geometry.n, geometry.estimate, geometry.std_error, lower, upper, p, log_e)


def _log_mean(logs: Floats) -> float:
    return float(np.logaddexp.reduce(logs) - np.log(len(logs)))
