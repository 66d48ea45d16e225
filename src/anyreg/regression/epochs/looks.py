"""From the ledger's sums to each look's geometry."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.inference.guard import LEAST_SPREAD, NORMAL_KURTOSIS
from anyreg.inference.numerics import jitable, or_one, pick
from anyreg.online.theorem import determinant_penalty
from anyreg.regression.epochs.charges import epoch_charges, no_extremes, row_extremes
from anyreg.regression.epochs.epoch import Epoch, is_noisy
from anyreg.regression.epochs.geometry import PRIOR_SCALES, Geometry
from anyreg.regression.epochs.ledger import Ledger, LookRun
from anyreg.regression.epochs.records import Gathered
from anyreg.regression.epochs.replay import Replay
from anyreg.regression.epochs.row_terms import tally_terms, variance_terms
from anyreg.regression.epochs.scan import Scan, judge_together, split_along
from anyreg.regression.epochs.variances import MIXED, Betting, Noise, Residuals
from anyreg.regression.unbounded import Cause

# Looks are stacked up to this many numbers, which keeps the work in the processor's cache.
STACK_SIZE = 2**17


@dataclass(frozen=True)
class Stack:
    """The sums at L looks, in the frame of `base`. The arrays are `Scan`'s, with L in front.

    `moments` is (L, KINDS, k+1, k+1) here: it also holds the residual, since the fit has moved.
    `closed` is the scan of the closed epochs alone, which judges serial correlation.
    `extremes` are those of the rows that came after it, if the outcome is bounded.
    """

    base: Epoch
    scan: Scan
    closed: Scan
    n: Integers
    moments: Floats
    weighted_rows: Floats
    weight_squares: Floats
    tallies: Floats
    extremes: Floats | None

    @classmethod
    def at(cls, base: Epoch, scan: Scan, closed: Scan) -> "Stack":
        """The single look at the end of `base`."""
        rank = base.frame.rank
        moments = np.zeros((1, len(scan.moments), rank + 1, rank + 1))
        moments[0, :, :rank, :rank] = scan.moments
        moments[0, 0, rank, rank] = base.residual_sum
        n, extremes = np.array([base.end]), base.extremes
        if extremes is not None:
            extremes = (no_extremes(rank) if scan is closed else extremes)[None]
        return cls(
            base,
            scan,
            closed,
            n,
            moments,
            scan.weighted_rows[None],
            scan.weight_squares[None],
            base.tallies[None],
            extremes,
        )

    def then(self, rows: Floats, a: Floats) -> "Stack":
        """A look after each of `rows`, the ordinary rows [z, e] that follow the last look."""
        z, residual = rows[:, :-1], rows[:, -1]
        start, n = self.base.start, self.n[-1] + 1 + np.arange(len(z))
        leverage = np.einsum("ij,ij->i", z, z)
        shrunken, borrowed = variance_terms(leverage, residual, start, n - 1 - start)
        kinds = np.array([np.ones(len(z)), shrunken**2, borrowed, borrowed * start]).T
        u, w = rows @ self.base.transport, z @ a
        steps = (
            kinds[:, :, None, None] * (u[:, :, None] * u[:, None, :])[:, None],
            u[:, :, None] * w[:, None, :],
            kinds[:, :, None] * w[:, None, :] ** 2,
            np.array(tally_terms(leverage, residual, shrunken)).T,
        )
        for step, sums in zip(
            steps,
            (self.moments, self.weighted_rows, self.weight_squares, self.tallies),
            strict=True,
        ):
            step[0] += sums[-1]
            np.cumsum(step, axis=0, out=step)
        extremes = self.extremes
        if extremes is not None:
            extremes = np.maximum.accumulate(
                np.maximum(row_extremes(z.T, leverage).T, extremes[-1])
            )
        return Stack(self.base, self.scan, self.closed, n, *steps, extremes)

    def every(self, step: int) -> "Stack":
        """Only the looks whose row count is a multiple of `step`."""
        keep = slice(-int(self.n[0]) % step, None, step)
        arrays = {name: part for name, part in vars(self).items() if isinstance(part, np.ndarray)}
        kept: dict[str, Any] = {name: part[keep] for name, part in arrays.items()}
        return replace(self, **kept)

    def charges(self) -> Floats:
        """What the bets have paid, (bets, L, q)."""
        closed = self.closed
        if closed.betting is None or self.extremes is None:
            return np.zeros((0, len(self.n), len(closed.contrasts)))
        since = self.weight_squares - closed.weight_squares
        latest = epoch_charges(closed.betting, self.extremes, closed.weights(), since)
        return closed.charges[:, None] + latest


class Look:
    """A stack solved: the fit at each look, and the variances that `noise` gives its rows."""

    def __init__(self, stack: Stack, noise: Noise, *, sorted_rows: bool = False) -> None:
        base, scan, rank = stack.base, stack.scan, stack.base.frame.rank
        self.stack, self.noise, self.sorted_rows = stack, noise, sorted_rows
        moments, cross = stack.moments[:, :, :rank, :rank], stack.moments[:, 0, :rank, rank:]
        self.along, off_target = split_along(stack.weighted_rows[:, :rank], scan.target)
        target = np.broadcast_to(scan.target, off_target.shape)
        solved = np.linalg.solve(moments[:, 0], np.concatenate([cross, target, off_target], axis=2))
        self.step, self.solved = solved[:, :, 0], solved[:, :, 1:]
        self.estimate = scan.estimate + self.step @ scan.target
        left = stack.moments[:, 0, rank, rank] - np.einsum("lk,lk->l", self.step, cross[:, :, 0])
        self.residuals = Residuals(
            n=np.maximum(stack.n, 1.0),
            rank=rank,
            sum_of_squares=np.maximum(left, 0.0),
            tallies=stack.tallies.T,
            noisy=is_noisy(left, base.frame.slack[0]),
            best_spread=scan.best_spread,
            noisy_since=scan.noisy_since,
        )
        # Σ w² by term, for the weights w = zᵀV⁻¹c that least squares itself gives the rows.
        fitted = self.solved[..., : scan.target.shape[1]]
        self.direct = np.einsum("lkq,lckq->lcq", fitted, moments @ fitted[:, None])
        self.variance = noise.variance(self.residuals)
        self.omega = np.einsum("lc,lcij->lij", self.variance.mix, moments[:, :MIXED])
        self.prior_root = base.prior.root @ base.frame.basis[:, :rank]
        self.prior = self.prior_root.T @ self.prior_root
        self.prior_scales = PRIOR_SCALES[:, None] * np.where(
            self.variance.usable, self.variance.scale, 1.0
        )

    def penalty(self) -> Floats:
        """log det(I + U⁻¹Ω) for each prior and look."""
        base, scales = self.stack.base, self.prior_scales
        log_det = base.prior.log_det + 2 * base.log_det_whitener + base.frame.rank * np.log(scales)
        penalty = determinant_penalty(self.omega + scales[..., None, None] * self.prior, log_det)
        return np.maximum(penalty, 0.0)

    def geometry(self) -> Geometry:
        stack, scan = self.stack, self.stack.scan
        looks, q = self.estimate.shape
        n = np.repeat(stack.n, q)
        spread = _forms(self.omega, self.solved)
        direct, variance = self.direct, self.variance
        plain = np.einsum("lc,lcq->lq", variance.plain_mix, direct[:, :MIXED])
        raised = np.maximum(variance.floor * direct[:, 0] / or_one(spread[0]), 1.0)
        called_for = self._serial_factor()
        enough = np.isfinite(called_for)
        serial = np.where(enough & self.noise.serial, called_for, 1.0)
        cc, cp, pp = (
            serial * (raised * data + self.prior_scales[..., None] * prior)
            for data, prior in zip(spread, _forms(self.prior, self.solved), strict=True)
        )
        weight_squares = np.array([direct, stack.weight_squares])
        mixed = np.maximum(
            np.einsum("lc,slcq->slq", variance.mix, weight_squares[:, :, :MIXED]),
            variance.floor * weight_squares[:, :, 0],
        )
        (inflation, slab_inflation), (freedom, slab_freedom) = self.noise.guard(
            self.residuals, lambda: stack.closed.carriers, weight_squares, mixed
        )
        slab_variance = slab_variance_of(mixed[1], serial * slab_inflation)
        anchored = self.prior_root @ self.solved[..., :q]
        lone = np.arange(1, len(self.prior_root) + 1) @ anchored**2
        usable = is_usable(
            variance.usable[:, None], spread[0], inflation, lone, variance.lone_share, direct[:, 0]
        )
        cause = self._cause(usable, lone / variance.lone_share > direct[:, 0])
        least, charges = spread[0] * raised * serial, stack.charges()
        if len(charges):
            plain = least = np.minimum(plain, least)
        moved = np.einsum("lk,lkq->lq", self.step, stack.weighted_rows[:, :-1])
        return Geometry(
            n=n,
            rank=np.full(len(n), self.residuals.rank),
            waited=np.tile(scan.waited, looks),
            units=n,
            freedom=freedom.ravel(),
            slab_freedom=slab_freedom.ravel(),
            estimate=np.where(scan.estimable, self.estimate, np.nan).ravel(),
            centre=np.zeros(len(n)),
            share=np.ones(len(n)),
            std_error=std_error_of(plain).ravel(),
            usable=(usable & enough).ravel(),
            cause=np.where(usable & ~enough, Cause.NEIGHBOURS, cause).ravel(),
            widening=np.tile(np.sqrt(called_for), looks),
            variance=least.ravel(),
            inflation=inflation.ravel(),
            middle=(stack.weighted_rows[:, -1] - moved).ravel(),
            weight_squares=stack.weight_squares[:, 0].ravel(),
            slab_variance=slab_variance.ravel(),
            along=self.along.ravel(),
            cc=cc.reshape(len(PRIOR_SCALES), looks * q),
            cp=cp.reshape(len(PRIOR_SCALES), looks * q),
            pp=pp.reshape(len(PRIOR_SCALES), looks * q),
            penalty=np.repeat(self.penalty(), q, axis=1),
            charges=charges.reshape(len(charges), looks * q),
        )

    def _serial_factor(self) -> Floats:
        """A sort by the outcome relates neighbours too, but leaves the last look right."""
        closed = self.stack.closed
        if self.sorted_rows:
            return np.ones(len(closed.contrasts))
        return closed.serial_factor if self.noise.serial else closed.refuted_ratio

    def _cause(self, usable: Flags, lone: Flags) -> Integers:
        residuals = self.residuals
        spare = (residuals.n - residuals.rank)[:, None]
        cause = np.where(lone, Cause.LONE_ROW, Cause.RARE_TERM)
        cause = np.where(self.variance.usable[:, None] | lone, cause, Cause.FEW_RESIDUALS)
        # Even normal errors need about this many rows to show their variance.
        cause = np.where(
            usable | (spare < 2 * NORMAL_KURTOSIS * LEAST_SPREAD), Cause.FEW_ROWS, cause
        )
        return np.where(~residuals.noisy[:, None] & (spare > 0), Cause.EXACT_FIT, cause)

    def covariances(self) -> tuple[Floats, Floats]:
        """At a single look: the contrasts' covariance, and what each prior adds to it."""
        fitted = self.solved[0, :, : self.estimate.shape[1]]
        prior = self.prior_scales[..., None] * (fitted.T @ self.prior @ fitted)
        return fitted.T @ self.omega[0] @ fitted, prior


@jitable
def is_usable(
    settled: Any, variance: Any, inflation: Any, lone: Any, lone_share: float, weight_squares: Any
) -> Any:
    """Whether the interval is finite. The rows that raised the rank carry `lone` of
    `weight_squares`."""
    return settled & (variance > 0) & (inflation < np.inf) & (lone / lone_share <= weight_squares)


@jitable
def slab_variance_of(mixed: Any, inflation: Any) -> Any:
    """Σw²v with its guards. It is infinite until a row has had weight."""
    return pick(mixed > 0, mixed, np.inf) * inflation


@jitable
def std_error_of(variance: Any) -> Any:
    """A variance of zero means that no noise has shown yet, not that there is none."""
    return np.sqrt(pick(variance > 0, variance, np.inf))


def _forms(matrix: Floats, pairs: Floats) -> tuple[Floats, Floats, Floats]:
    """cᵀAc, cᵀAp and pᵀAp, for `pairs` (L, k, 2q) that hold each c and then each p."""
    q = pairs.shape[2] // 2
    mapped = matrix @ pairs
    squares = np.einsum("lkq,lkq->lq", pairs, mapped)
    return squares[:, :q], np.einsum("lkq,lkq->lq", pairs[..., :q], mapped[..., q:]), squares[:, q:]


class LookReader:
    """Reads looks of one ledger for fixed contrasts, resuming its scan as the ledger grows.

    One that will be asked about `each_epoch` works ahead, on many at once.
    """

    def __init__(self, contrasts: Floats, noise: Noise, *, each_epoch: bool = False) -> None:
        betting = noise if isinstance(noise, Betting) else None
        self._scan, self._scanned = Scan.start(contrasts, betting), 0
        self._each_epoch, self._replay = each_epoch, cast(Replay | None, None)
        self._ahead: list[Scan] = []

    def scan_to(self, ledger: Ledger, epochs: int) -> Scan:
        """The scan after so many closed epochs, which must be no fewer than last time."""
        while self._scanned < epochs:
            if self._ahead:
                self._scan, self._scanned = self._ahead.pop(), self._scanned + 1
            elif (replay := self._replay) and (left := len(replay.epochs) - replay.done):
                step = min(epochs - self._scanned, left)
                self._scan, self._scanned = replay.to(replay.done + step), self._scanned + step
            else:
                coming = ledger.epochs[self._scanned :].side_by_side(len(self._scan.contrasts))
                self._replay = replay = Replay(self._scan, next(coming))
                if self._each_epoch:
                    self._ahead = [replay.to(at + 1) for at in range(len(replay.epochs))][::-1]
                    judge_together(self._ahead)
        return self._scan

    def _through(self, ledger: Ledger, run: LookRun) -> Scan:
        if ledger.ends_epoch(run):
            return self.scan_to(ledger, run.index + 1)
        closed = self.scan_to(ledger, run.index)
        if run.base.start == run.base.end and closed.n:
            return closed
        return Replay(closed, Gathered.of([run.base])).to(1)

    def stacks(self, ledger: Ledger, run: LookRun) -> Iterator[Stack]:
        """The looks of `run`. Runs must be asked for in their order."""
        stack = Stack.at(run.base, self._through(ledger, run), self._scan)
        yield stack
        if run.rows:
            rows, a = np.concatenate(run.rows), self._scan.weights()
            size = max(1, STACK_SIZE // (stack.moments.size + 4 * stack.weighted_rows.size))
            for start in range(0, len(rows), size):
                stack = stack.then(rows[start : start + size], a)
                yield stack
