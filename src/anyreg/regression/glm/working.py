"""The default for logistic and Poisson regression: the linear engine, on working rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from anyreg.arrays import Flags, Floats
from anyreg.inference.evidence import Question
from anyreg.inference.numerics import or_one
from anyreg.inference.schedule import next_scheduled_end
from anyreg.regression import clusters
from anyreg.regression.clusters import Scores
from anyreg.regression.epochs.geometry import Geometry
from anyreg.regression.epochs.intervals import ConfidenceSequence
from anyreg.regression.epochs.ledger import Ledger
from anyreg.regression.epochs.linear import LinearEstimator
from anyreg.regression.epochs.looks import Look, LookReader, Stack, std_error_of
from anyreg.regression.epochs.saved_epochs import restored_frame, saved_frame
from anyreg.regression.epochs.variances import Floored
from anyreg.regression.estimator import DesignRows
from anyreg.regression.glm.fits import Fits
from anyreg.regression.glm.history import History, Samples
from anyreg.regression.glm.projections import Projections
from anyreg.regression.glm.sample import Coefficients, Maximum, Sample
from anyreg.regression.outcomes import FAMILIES
from anyreg.regression.unbounded import Cause

# A row is linearised once the variance of its predictor is below this.
VAGUE = 0.25
# A fit that served every row is renewed only when the rows have grown by this factor.
STALE = 3
# Where the working rows hold less than this share of the information, the exact set helps.
LEAST_SHARE = 0.5
# How much the exact set's surprise exceeds the interval's.
BACKUP_COST = -float(np.log(Floored.share))
# No fit is made before two rows for each coefficient and this many more: it would be mostly prior.
SPARE_ROWS = 10
# Keeps exp(η), and the squares of the weights made from it, from overflowing.
HIGHEST_PREDICTOR = 100.0
# A flatter row is not linearised, since its working outcome divides by the curvature.
LEAST_CURVATURE = 1e-30
# Keeps a separated row's score from being 0/0. It cancels from the score itself.
TINY_CURVATURE = 1e-100
# Rows are linearised so many at a time, which keeps them in the processor's cache.
ROWS_AT_ONCE = 2**13
# A batch is taken in so many rows at a time, which bounds the memory of merging equal ones.
BATCH_ROWS = 2**18


@dataclass(frozen=True)
class Linearisation:
    """The ridge fit to the first `n` rows. `root` is a root of its covariance, with dispersion."""

    n: int
    coefficients: Coefficients
    root: Floats
    weight_scale: float

    def saved(self) -> dict[str, Any]:
        return {
            "rows": self.n,
            "frame": saved_frame(self.coefficients.frame),
            "coefficients": self.coefficients.theta,
            "covariance_root": self.root,
            "weight_scale": self.weight_scale,
        }

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Self:
        coefficients = Coefficients(restored_frame(saved["frame"]), saved["coefficients"])
        return cls(saved["rows"], coefficients, saved["covariance_root"], saved["weight_scale"])

    def working_rows(self, rows: DesignRows, history: History) -> tuple[Floats, Floats]:
        """The working outcome and weight of each row. One that is too vague has weight 0."""
        frame, family = self.coefficients.frame, history.family
        width, whitener = len(frame.basis) - 1, frame.basis[:-1, : frame.rank]
        shifted = rows.X[:, :width] - frame.shift.offset[:-1]
        if frame.shift.constant and not frame.shift.holds(rows.X):
            shifted += np.outer(1 - frame.shift.amounts(rows.X), frame.shift.offset[:-1])
        mapped = (whitener @ np.column_stack([self.coefficients.theta, self.root])).T @ shifted.T
        doubt = np.einsum("ij,ij->j", mapped[1:], mapped[1:])
        sharp = (doubt < VAGUE) & ~rows.X[:, width:].any(axis=1)
        if frame.rank < width:
            sharp &= frame.inside(frame.basis[:-1].T @ shifted.T)
        linear = np.where(sharp, mapped[0], 0.0)
        eta = np.where(sharp, linear + (0.0 if rows.offset is None else rows.offset), 0.0)
        slope, curvature = family.derivatives(np.minimum(eta, HIGHEST_PREDICTOR), rows.y)
        sharp &= curvature > LEAST_CURVATURE
        # The last term removes the mean of the second-order error, which would add up.
        outcome = linear - slope / np.where(sharp, curvature, 1.0) - doubt / 2 * family.skew(eta)
        return np.where(sharp, outcome, 0.0), sharp * curvature * rows.mass / self.weight_scale


class WorkingEstimator(LinearEstimator):
    """Asymptotic, and robust to overdispersion. It reports the maximum-likelihood estimate."""

    defers_evidence = False

    def __init__(
        self,
        history: History,
        sequence: ConfidenceSequence,
        if_fixed: ConfidenceSequence | None,
        *,
        clustered: bool,
    ) -> None:
        ledger = Ledger(history.design.width, history.design.every)
        super().__init__(
            ledger, Floored(history.family is FAMILIES["logistic"]), sequence, if_fixed
        )
        self.history, self.clustered = history, clustered
        self.linearisation: Linearisation | None = None
        self._end, self._passed_over = 1, False
        if clustered:
            self.contrasts_at_once = clusters.CONTRASTS_AT_ONCE

    @property
    def residual_sum(self) -> float:
        return 0.0 if self.clustered else self.history.residual_sum(self.start)

    @property
    def start(self) -> Coefficients | None:
        return None if self.linearisation is None else self.linearisation.coefficients

    def copy(self) -> Self:
        twin = super().copy()
        twin.history = self.history.copy()
        return twin

    def mark(self) -> None:
        super().mark()
        self.history.design.mark()

    def at_last_mark(self) -> Self:
        view = super().at_last_mark()
        view.history, view.linearisation = self.history.at_last_mark(), None
        return view

    def saved(self) -> dict[str, Any]:
        return super().saved() | {
            "kind": "working_glm",
            "history": self.history.saved(),
            "linearisation": self.linearisation and self.linearisation.saved(),
            "next_renewal": self._end,
            "passed_over_rows": self._passed_over,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        self.history.restore(saved["history"])
        self.linearisation = saved["linearisation"] and Linearisation.restored(
            saved["linearisation"]
        )
        self._end, self._passed_over = saved["next_renewal"], saved["passed_over_rows"]
        if not self.history.design.n == self.n < self._end:
            raise ValueError("its working rows are not its kept rows")

    def add(self, rows: DesignRows) -> None:
        for start in range(0, len(rows.y), BATCH_ROWS):
            batch = self.history.add(rows[start : start + BATCH_ROWS])
            self.ledger.add(batch.X, *self._linearised(batch))

    def _linearised(self, rows: DesignRows) -> tuple[Floats, Floats]:
        """Working outcomes and weights of rows just kept. Each fit sees only earlier rows."""
        (outcome, weights), samples = np.zeros((2, len(rows.y))), Samples(self.history)
        first = n = self.n
        while n < first + len(rows.y):
            last = self.linearisation
            renewal = self._end_from(0 if last is None or self._passed_over else STALE * last.n)
            stop = min(renewal, n + ROWS_AT_ONCE, first + len(rows.y))
            if not self.clustered:
                part = slice(n - first, stop - first)
                if last is not None:
                    outcome[part], weights[part] = last.working_rows(rows[part], self.history)
                if not weights[part].all():
                    # Rows beyond this epoch will be linearised again, by the next fit.
                    renewal = self._end_from(n + 1 + int(np.argmin(weights[part] != 0)))
                    stop, self._passed_over = min(stop, renewal), True
            n, self._end = stop, self._end_from(stop + 1)
            if n == renewal and n >= 2 * self.history.design.stage_at(n).frame.rank + SPARE_ROWS:
                self._renew(samples.at(n))
        return outcome, weights

    def _end_from(self, n: int) -> int:
        """The first of the coming epoch ends that is not before row `n`."""
        end = self._end
        while end < n:
            end = next_scheduled_end(end)
        return end

    def _renew(self, sample: Sample) -> None:
        coefficients, root, dispersion = sample.ridge_fit(self.start)
        root *= np.sqrt(dispersion)
        self.linearisation = Linearisation(sample.n, coefficients, root, sample.weight_scale)
        self._passed_over = False

    def look_rows(self, after: int) -> list[int]:
        return self.history.look_rows(after)

    def interval(self, contrast: Floats, question: Question) -> tuple[float, float]:
        found = self.current(contrast[None], question)
        return float(found.lower[0]), float(found.upper[0])

    def joint_log_evidence(self, contrasts: Floats) -> float:
        evidence = super().joint_log_evidence(contrasts)
        geometry = Geometry.join(self._now(contrasts))
        if self._needs_backup(geometry).any() and np.isfinite(geometry.widening).all():
            backup = self._backup(self.n, contrasts, geometry.widening)
            return max(evidence, backup.joint_log_evidence() - BACKUP_COST)
        return evidence

    def _look(self, stack: Stack) -> Look:
        return WorkingLook(stack, self, Fits(self.history, self.start))

    def _looks(self, reader: LookReader) -> Iterator[Look]:
        due, fits = {*self.look_rows(0), self.n}, Fits(self.history)
        for stack in self._stacks(reader):
            if stack.n[0] in due:
                yield WorkingLook(stack, self, fits)

    def _needs_backup(self, geometry: Geometry) -> Flags:
        ready = (geometry.n >= 2 * geometry.rank + SPARE_ROWS) & ~np.isnan(geometry.estimate)
        ready &= np.isfinite(geometry.widening)
        return ready & (~geometry.usable | (geometry.share < LEAST_SHARE)) & (not self.clustered)

    def _backup(self, n: int, contrasts: Floats, widening: Floats) -> Projections:
        sample = self.history.sample(n)
        return Projections(sample, contrasts, sample.ridge_fit(None)[2] * widening.max() ** 2)

    def _answer(
        self, geometry: Geometry, contrasts: Floats, question: Question
    ) -> tuple[Floats, Floats, Floats]:
        """Few events cannot be linearised. There the exact set, on a small share of α, cuts in."""
        lower, upper, log_e = super()._answer(geometry, contrasts, question)
        needy = np.flatnonzero(self._needs_backup(geometry))
        for n, widening in set(zip(geometry.n[needy], geometry.widening[needy], strict=True)):
            at = needy[(geometry.n[needy] == n) & (geometry.widening[needy] == widening)]
            backup = self._backup(int(n), contrasts[at % len(contrasts)], widening)
            low, high, evidence = backup.answer(question, BACKUP_COST)
            lower[at], upper[at] = np.maximum(lower[at], low), np.minimum(upper[at], high)
            log_e[at] = np.maximum(log_e[at], evidence + np.log(question.together))
        return lower, upper, log_e


class WorkingLook(Look):
    """Looks at the working rows, recentred on the maximum-likelihood fit to all the rows."""

    def __init__(self, stack: Stack, source: WorkingEstimator, fits: Fits) -> None:
        super().__init__(stack, source.noise, sorted_rows=source.sorted_rows)
        self._source, self._fits = source, fits

    def geometry(self) -> Geometry:
        looks = super().geometry().by_look(len(self.stack.n))
        return Geometry.join([self._recentred(at, look) for at, look in enumerate(looks)])

    def covariances(self) -> tuple[Floats, Floats]:
        if not self._source.clustered:
            return super().covariances()
        sample, maximum = self._fit(0)
        target, _, estimable = sample.frame.locate(self.stack.scan.contrasts)
        return _scores(sample, maximum, maximum.at(target, estimable)[1]).covariances()

    def _fit(self, look: int) -> tuple[Sample, Maximum]:
        return self._fits.at(int(self.stack.n[look]))

    def _recentred(self, look: int, working: Geometry) -> Geometry:
        sample, maximum = self._fit(look)
        target, _, estimable = sample.frame.locate(self.stack.scan.contrasts)
        estimate, solved = maximum.at(target, estimable)
        model = np.einsum("kq,kq->q", target, solved)
        found = replace(working, estimate=estimate, rank=np.full(len(model), len(target)))
        if self._source.clustered:
            found = replace(
                found, variance=model, usable=model > 0, cause=np.full(len(model), Cause.FEW_EVENTS)
            )
            return _scores(sample, maximum, solved).applied_to(found)
        # The working rows show how far the variance exceeds the model's; all rows give its size.
        usable, share = working.usable & (model > 0), model / or_one(self.direct[look, 0])
        sandwich = np.einsum("kq,kq->q", solved, maximum.score_products @ solved)
        # With few events, or one row in a level, the sandwich can be far too small.
        guarded = np.where(usable & (share >= LEAST_SHARE), sandwich, np.maximum(sandwich, model))
        serial = np.where(usable, working.widening**2, 1.0)
        # A level that is fitted exactly leaves a sandwich of rounding errors.
        shown = np.where(sandwich > clusters.CANCELLED * model, sandwich, 0.0)
        return replace(
            found,
            centre=np.where(usable, working.estimate - np.where(usable, estimate, 0.0), 0.0),
            std_error=std_error_of(shown),
            variance=np.maximum(working.variance * share, guarded * serial),
            cause=np.where(working.cause == Cause.NEIGHBOURS, working.cause, Cause.FEW_EVENTS),
            share=share,
            usable=usable,
        )


def _scores(sample: Sample, maximum: Maximum, solved: Floats) -> Scores:
    eta = sample.predictor(maximum.coefficients.theta)
    slope, curvature = sample.family.derivatives(eta, sample.y)
    scale = np.sqrt(np.maximum(curvature, TINY_CURVATURE) * sample.mass)
    weights = (solved.T @ sample.Z * scale).T
    return Scores.of(sample.cluster, weights, -slope * sample.mass / scale, scale)
