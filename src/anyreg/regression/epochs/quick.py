"""Hands one contrast's looks to compiled code, where that is the same and much faster."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np

from anyreg.arrays import Floats, Integers
from anyreg.inference.bets import without_bets
from anyreg.inference.boundary import MixtureBoundary
from anyreg.regression.epochs import compiled_looks as kernel
from anyreg.regression.epochs.geometry import Geometry
from anyreg.regression.epochs.intervals import SLAB_SHARE, Adaptive, slab_cost
from anyreg.regression.epochs.ledger import Ledger
from anyreg.regression.epochs.looks import LookReader, Stack
from anyreg.regression.epochs.variances import Betting, Known


@dataclass(frozen=True)
class Base:
    """The kernel's arguments for the rows that follow a look."""

    moments: Floats
    vectors: Floats
    fixed: Floats
    setup: Floats
    bets: Floats | None

    @classmethod
    def of(cls, stack: Stack, a: Floats, start: int, sequence: Adaptive, surprise: float) -> "Base":
        """`a` weighs the rows of the epoch that started after `start` rows."""
        epoch, scan, noise = stack.base, stack.scan, sequence.noise
        boundary = cast(MixtureBoundary, without_bets(sequence.boundary))
        rank = epoch.frame.rank
        root = epoch.prior.root @ epoch.frame.basis[:, :rank]
        anchors = root * np.sqrt(np.arange(1, rank + 1))[:, None]
        vectors = np.zeros((3, max(rank + 1, len(scan.weight_squares))))
        for row, vector in zip(vectors, (scan.weighted_rows, scan.weight_squares, a), strict=True):
            row[: len(vector)] = vector[:, 0]
        closed, bets, cost = stack.closed, None, 0.0
        if isinstance(noise, Betting):
            bets = np.array([noise.bets.sizes, noise.bets.handicaps, closed.charges[:, 0]])
            cost = noise.bets.cost
        setup = [
            start, scan.estimate[0], epoch.frame.slack[0], scan.best_spread, scan.noisy_since,
            epoch.prior.log_det + 2 * epoch.log_det_whitener,
            noise.value if isinstance(noise, Known) else 0.0,
            surprise + slab_cost(noise), surprise + sequence.ellipsoid_cost(1 - SLAB_SHARE),
            sequence.least_square(surprise), closed.serial_factor[0] if noise.serial else 1.0,
            cost, surprise, *(part[0] for part in closed.carriers),
            *closed.weight_squares[:3, 0], *boundary.priors, *boundary.shares,
        ]  # fmt: skip
        fixed = np.ascontiguousarray(np.concatenate([scan.target.T, root.T @ root, anchors]))
        return cls(stack.moments[0], vectors, fixed, np.array(setup), bets)


def watcher(
    ledger: Ledger, reader: LookReader, sequence: Adaptive, surprise: float
) -> Callable[[], tuple[float, float] | None]:
    """A function that gives the interval at the last row, or None once it no longer can."""
    epoch, scan = ledger.open, reader.scan_to(ledger, len(ledger.epochs))
    stack = Stack.at(ledger.epochs[-1], scan, scan)
    base = Base.of(stack, stack.scan.weights(), epoch.start, sequence, surprise)
    arguments = (
        epoch.sums,
        epoch.tallies,
        base.moments,
        base.vectors,
        base.fixed,
        base.setup,
        base.bets,
        epoch.extremes,
    )
    ends_now, sums, able = kernel.ends_now, epoch.sums, stack.scan.target.any()

    def interval() -> tuple[float, float] | None:
        current = ledger.open
        if able and current.sums is sums and not len(current.novel):
            return ends_now(ledger.n, *arguments)
        return None

    return interval


@dataclass(frozen=True)
class CompiledPath:
    """One contrast's looks, as the kernel's `fields` (looks, FIELDS + bets)."""

    n: Integers
    fields: Floats

    @classmethod
    def of(
        cls,
        ledger: Ledger,
        contrast: Floats,
        sequence: Adaptive,
        surprise: float,
        *,
        ends_only: bool,
    ) -> "CompiledPath":
        """The looks that `every` asks for, before the last row."""
        step = ledger.every or 1
        reader = LookReader(contrast[None], sequence.noise, each_epoch=True)
        width = kernel.FIELDS + len(reader.scan_to(ledger, 0).charges)
        fields = np.empty((ledger.n // step, kernel.VARIANCE if ends_only else width))
        for run in ledger.runs:
            stack, first = next(reader.stacks(ledger, run)), run.base.end
            rows = np.concatenate([np.zeros((0, len(run.base.transport))), *run.rows])
            out = fields[(first - 1) // step : (first + len(rows)) // step]
            if not stack.scan.target.any():
                out[:, : kernel.VARIANCE] = (
                    0.0 if stack.scan.estimable[0] else np.nan,
                    np.inf,
                    -np.inf,
                    np.inf,
                )
                continue
            a = reader.scan_to(ledger, run.index).weights()
            base = Base.of(stack, a, run.base.start, sequence, surprise)
            moved, tallies = rows @ run.base.transport, run.base.tallies.copy()
            kernel.follow(
                first,
                step,
                rows,
                moved,
                tallies,
                base.moments,
                base.vectors,
                base.fixed,
                base.setup,
                base.bets,
                copy.copy(run.base.extremes),
                out,
            )
        n = np.arange(step, ledger.n, step)
        return cls(n, fields[: len(n)])

    def known(self, looks: Integers) -> Geometry:
        """The geometry of these looks, which must be usable."""
        fields, n, zero = self.fields[looks].T, self.n[looks], np.zeros(len(looks))
        cc, cp, pp, penalty = np.split(fields[kernel.CC : kernel.FIELDS], 4)
        return Geometry(
            n=n, rank=0 * n, waited=0 * n, units=n, centre=zero,
            freedom=fields[kernel.FREEDOM], slab_freedom=fields[kernel.SLAB_FREEDOM],
            share=zero + 1, usable=zero == 0, cause=0 * n, widening=zero + 1,
            estimate=fields[kernel.ESTIMATE],
            std_error=fields[kernel.STD_ERROR], variance=fields[kernel.VARIANCE],
            inflation=fields[kernel.INFLATION], middle=fields[kernel.MIDDLE],
            weight_squares=fields[kernel.WEIGHT_SQUARES], slab_variance=fields[kernel.SLAB],
            along=fields[kernel.ALONG], cc=cc, cp=cp, pp=pp, penalty=penalty,
            charges=fields[kernel.FIELDS :],
        )  # fmt: skip
