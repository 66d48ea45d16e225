"""The linear engine's front: a ledger, a noise model and a confidence sequence."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Self

import numpy as np

from anyreg.arrays import Flags, Floats
from anyreg.inference.bets import without_bets
from anyreg.inference.boundary import MixtureBoundary
from anyreg.inference.evidence import Question
from anyreg.regression.epochs.geometry import Geometry
from anyreg.regression.epochs.intervals import Adaptive, ConfidenceSequence
from anyreg.regression.epochs.ledger import Ledger
from anyreg.regression.epochs.looks import Look, LookReader, Stack
from anyreg.regression.epochs.variances import Betting, Known, Noise, Robust
from anyreg.regression.estimator import DesignRows, Estimates

# Bounds the memory of a path's root searches.
INTERVALS_AT_ONCE = 4096
# Bounds the memory of a caller who asks for ever new contrasts.
READERS_KEPT = 64
# An interval this many times a fixed design's is worth a note.
MUCH_WIDER = 1.5
# Shares of an average may be off by this much, from rounding alone.
SHARE_ROUNDING = 1e-9
# Compiling takes seconds once, and loading the result a fraction of one.
CALLS_BEFORE_COMPILING, LOOKS_WORTH_COMPILING = 8, 20_000


@dataclass
class Watch:
    """A contrast whose interval is asked for again and again."""

    reader: LookReader
    calls: int = 0
    quick: Callable[[], tuple[float, float] | None] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Watch, (self.reader,)


class LinearEstimator:
    """Least squares on a stream. `if_fixed` is the sequence that a fixed design would allow."""

    # Bounds the memory of one look at many contrasts, as in a prediction.
    contrasts_at_once = 2048
    # A summary's p-values are worked out when first read, if its geometry is all that they need.
    defers_evidence = True

    def __init__(
        self,
        ledger: Ledger,
        noise: Noise,
        sequence: ConfidenceSequence,
        if_fixed: ConfidenceSequence | None = None,
    ) -> None:
        self.ledger, self.noise, self.sequence = ledger, noise, sequence
        self.if_fixed = if_fixed
        self.sorted_rows = False
        self._readers: dict[bytes, Watch] = {}

    @property
    def n(self) -> int:
        return self.ledger.n

    @property
    def residual_sum(self) -> float:
        last = self.ledger.latest().base
        return last.residual_sum if last.noisy else 0.0

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.ledger, twin._readers = self.ledger.copy(), {}
        return twin

    def as_sorted(self) -> Self:
        view = copy.copy(self)
        view.sorted_rows, view._readers = True, {}
        return view

    def mark(self) -> None:
        self.ledger.mark()

    def at_last_mark(self) -> Self:
        view = copy.copy(self)
        view.ledger, view._readers = self.ledger.at_last_mark(), {}
        return view

    def saved(self) -> dict[str, Any]:
        return {"kind": "linear", "ledger": self.ledger.saved()}

    def restore(self, saved: dict[str, Any]) -> None:
        self.ledger.restore(saved["ledger"])

    def add(self, rows: DesignRows) -> None:
        self.ledger.add(rows.X, rows.y, rows.weights)

    def look_rows(self, after: int) -> list[int]:
        return self.ledger.look_rows(after)

    def interval(self, contrast: Floats, question: Question) -> tuple[float, float]:
        """The present interval of one contrast. Asking again costs only the rows since."""
        if len(self._readers) > READERS_KEPT:
            self._readers.clear()
        if (key := contrast.tobytes()) not in self._readers:
            self._readers[key] = Watch(LookReader(contrast[None].copy(), self.noise))
        watch = self._readers[key]
        if watch.quick and (ends := watch.quick()):
            return ends
        watch.calls += 1
        if watch.calls > CALLS_BEFORE_COMPILING and self.n and (sequence := self._compilable()):
            from anyreg.regression.epochs.quick import watcher

            watch.quick = watcher(self.ledger, watch.reader, sequence, question.surprise)
            if ends := watch.quick():
                return ends
        lower, upper = _ends(self.sequence, self._latest(watch.reader).geometry(), question)
        return float(lower[0]), float(upper[0])

    def averages_rows(self, contrasts: Floats) -> Flags:
        """Which contrasts are averages of the rows that raised the rank, as a cell's mean is."""
        last = self.ledger.latest().base
        rank, (target, _, estimable) = last.frame.rank, last.frame.locate(contrasts)
        root = last.prior.root @ last.frame.basis[:, :rank]
        shares = np.linalg.solve(root.T, target) / np.sqrt(np.arange(1, rank + 1))[:, None]
        whole = np.abs(shares.sum(axis=0) - 1) < SHARE_ROUNDING
        return np.asarray(estimable & whole & (shares > -SHARE_ROUNDING).all(axis=0))

    def _compilable(self) -> Adaptive | None:
        """The sequence, if its looks are among those that `quick` has compiled."""
        sequence = self.sequence
        plain = type(self) is LinearEstimator and type(self.noise) in (Robust, Known, Betting)
        if (
            plain
            and not self.sorted_rows
            and isinstance(sequence, Adaptive)
            and isinstance(without_bets(sequence.boundary), MixtureBoundary)
        ):
            return sequence
        return None

    def _long_path(self, contrast: Floats, sequence: Adaptive, question: Question) -> Estimates:
        """One contrast's path in compiled code. Its evidence is worked out when first read."""
        from anyreg.regression.epochs.quick import CompiledPath

        follow = partial(CompiledPath.of, self.ledger.copy(), contrast, sequence, question.surprise)
        path, last = follow(ends_only=True), self.current(contrast[None], question)
        n, estimate, std_error, lower, upper = (
            np.append(column, final)
            for column, final in zip((path.n, *path.fields.T), vars(last).values(), strict=False)
        )

        @cache
        def evidence() -> tuple[Floats, Floats]:
            own, usable = np.zeros(len(path.n)), np.flatnonzero(np.isfinite(upper[:-1]))
            whole = follow(ends_only=False)
            for looks in np.array_split(usable, len(usable) // INTERVALS_AT_ONCE + 1):
                own[looks] = sequence.log_evidence(whole.known(looks), question.value or 0.0)
            p, log_e = question.evidence(own, lower[:-1], upper[:-1])
            return np.append(p, last.p_value), np.append(log_e, last.log_e_value)

        later: Any = lambda: evidence()[0], lambda: evidence()[1]
        # Only the last look is explained.
        explained = (np.broadcast_to(part, len(n)) for part in (last.widening, last.cause))
        return Estimates(n, estimate, std_error, lower, upper, *later, *explained)

    def current(self, contrasts: Floats, question: Question) -> Estimates:
        return self.estimates(Geometry.join(self._now(contrasts)), contrasts, question)

    def summary(self, contrasts: Floats, question: Question) -> tuple[Estimates, Flags]:
        geometry = Geometry.join(self._now(contrasts))
        if self.defers_evidence:
            found = self.estimates(geometry, contrasts, replace(question, value=None))
            whole = cache(partial(self.estimates, geometry, contrasts, question))
            later: Any = {
                "p_value": lambda: whole().p_value,
                "log_e_value": lambda: whole().log_e_value,
            }
            found = replace(found, **later)
        else:
            found = self.estimates(geometry, contrasts, question)
        lower, upper = _ends(self.if_fixed or self.sequence, geometry, question)
        return found, found.upper - found.lower > MUCH_WIDER * (upper - lower)

    def path(self, contrasts: Floats, question: Question) -> Estimates:
        long = self.ledger.dense and self.n >= LOOKS_WORTH_COMPILING * (self.ledger.every or 1)
        if long and len(contrasts) == 1 and (sequence := self._compilable()):
            return self._long_path(contrasts[0], sequence, question)
        pending: list[Geometry] = []
        parts, size = [], 0
        for look in self._looks(self._path_reader(contrasts)):
            if size >= INTERVALS_AT_ONCE:
                parts.append(self.estimates(Geometry.join(pending), contrasts, question))
                pending, size = [], 0
            pending.append(look.geometry())
            size += len(pending[-1].n)
        parts.append(self.estimates(Geometry.join(pending), contrasts, question))
        return Estimates.join(parts)

    def all_looks(self, contrasts: Floats) -> Geometry:
        return Geometry.join(look.geometry() for look in self._looks(self._path_reader(contrasts)))

    def joint_log_evidence(self, contrasts: Floats) -> float:
        look = self._latest(LookReader(contrasts, self.noise))
        geometry = look.geometry()
        usable = np.flatnonzero(geometry.usable)
        if not len(usable):
            return 0.0
        covariance, priors = (part[..., usable[:, None], usable] for part in look.covariances())
        return self.sequence.joint_log_evidence(geometry[usable], covariance, priors)

    def covariance(self, contrasts: Floats) -> Floats:
        return self._latest(LookReader(contrasts, self.noise)).covariances()[0]

    def _path_reader(self, contrasts: Floats) -> LookReader:
        each_epoch = self.ledger.dense or not self.ledger.every
        return LookReader(contrasts, self.noise, each_epoch=each_epoch)

    def _look(self, stack: Stack) -> Look:
        return Look(stack, self.noise, sorted_rows=self.sorted_rows)

    def _latest(self, reader: LookReader) -> Look:
        return self._look(next(reader.stacks(self.ledger, self.ledger.latest())))

    def _now(self, contrasts: Floats) -> Iterator[Geometry]:
        for start in range(0, max(len(contrasts), 1), self.contrasts_at_once):
            part = contrasts[start : start + self.contrasts_at_once]
            yield self._latest(LookReader(part, self.noise)).geometry()

    def _looks(self, reader: LookReader) -> Iterator[Look]:
        return map(self._look, self._stacks(reader))

    def _stacks(self, reader: LookReader) -> Iterator[Stack]:
        last = -1
        for run in self.ledger.looks():
            for stack in reader.stacks(self.ledger, run):
                due = stack.every(self.ledger.every or 1) if self.ledger.dense else stack
                if len(due.n):
                    last = due.n[-1]
                    yield due
        if last != self.n:
            yield next(reader.stacks(self.ledger, self.ledger.latest()))

    def _answer(
        self, geometry: Geometry, contrasts: Floats, question: Question
    ) -> tuple[Floats, Floats, Floats]:
        """Lower and upper ends and each interval's own log e-value, for whole looks."""
        log_e = np.zeros(len(geometry.n))
        if question.value is not None:
            log_e[geometry.usable] = self.sequence.log_evidence(geometry.known, question.value)
        return *_ends(self.sequence, geometry, question), log_e

    def estimates(self, geometry: Geometry, contrasts: Floats, question: Question) -> Estimates:
        lower, upper, own = self._answer(geometry, contrasts, question)
        p, log_e = question.evidence(own, lower, upper)
        numbers = geometry.n, geometry.estimate, geometry.std_error, lower, upper, p, log_e
        return Estimates(*numbers, geometry.widening, geometry.cause)


def _ends(
    sequence: ConfidenceSequence, geometry: Geometry, question: Question
) -> tuple[Floats, Floats]:
    """Lower and upper ends, infinite where the look is not usable."""
    known = geometry.known
    if question.band:
        below = above = sequence.band(known, question.surprise)
    else:
        below, above = sequence.reach(known, question.surprise)
    lower, upper = np.full((2, len(geometry.n)), [[-np.inf], [np.inf]])
    lower[geometry.usable], upper[geometry.usable] = known.estimate - below, known.estimate + above
    return lower, upper
