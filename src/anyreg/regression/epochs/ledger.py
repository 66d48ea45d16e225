"""The stream's state: it cuts rows into epochs and keeps what each look will need."""

import copy
import sys
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from anyreg.arrays import Floats
from anyreg.inference.schedule import next_scheduled_end
from anyreg.regression.epochs.epoch import Epoch, OpenEpoch
from anyreg.regression.epochs.least_squares import LeastSquares
from anyreg.regression.epochs.records import MOST_CELLS, ClosedEpochs, places
from anyreg.regression.epochs.saved_epochs import (
    restored_epoch,
    restored_open_epoch,
    saved_epoch,
    saved_open_epoch,
)
from anyreg.regression.epochs.shift import Shift
from anyreg.regression.epochs.sweep import Sweep, new_directions

BLOCK_CELLS = 160_000
BLOCK_ROWS = (1024, 16384)
# A direction that is new gets extra epoch ends 4, 16, 64, … rows on, so that its rows soon speak
# for their own variance. Wide designs go without: there the extra epochs cost too much memory.
EXTRA_ENDS_UP_TO_RANK = 128
# For looks closer than this, whitened rows are smaller and quicker than a set of sums for each.
DENSE_LOOKS = 64
# Epochs are swept together if there are so many, and each has under so many rows × columns².
FEWEST_SWEPT, SHORT_EPOCH = 4, 150_000
# As `every`, this leaves only the looks that `mark` asks for.
WHEN_MARKED = sys.maxsize


@dataclass(frozen=True)
class LookRun:
    """Looks inside one epoch: `base` is the epoch had it ended earlier, and `rows` followed it.

    `index` counts the epochs closed before it. `rows` are blocks of ordinary rows [z, e].
    """

    index: int
    base: Epoch
    rows: tuple[Floats, ...] = ()

    def followed_by(self, block: Floats) -> "LookRun":
        # Rows that come one at a time are packed now and then.
        rows = self.rows if len(self.rows) < 256 else (np.concatenate(self.rows),)
        return LookRun(self.index, self.base, (*rows, block))


class Ledger:
    """Per-epoch sums of a stream of rows, from which any contrast can be answered later.

    Memory is O(width² log n). With `every=k` it also keeps one record for each look. For a
    `bounded` outcome each epoch keeps its extremes too.
    """

    def __init__(self, width: int, every: int | None = None, *, bounded: bool = False) -> None:
        self.width, self.every = width, every
        self.n = 0
        self.epochs = ClosedEpochs()
        self.runs: list[LookRun] = []
        self.open = OpenEpoch.first(width, Shift(np.zeros(width + 1)), bounded=bounded)
        self._scheduled_end = self._end = 1
        self._extra_ends_from: int | None = None
        self.dense = every is not None and every < DENSE_LOOKS
        self._latest: Epoch | None = None

    @classmethod
    def within(cls, epoch: OpenEpoch, n: int) -> "Ledger":
        """A ledger that adds the rows after row `n` to this epoch, and never ends it."""
        ledger = cls(len(epoch.frozen.order) - 1)
        ledger.open, ledger.n = epoch, n
        ledger._end = ledger._scheduled_end = sys.maxsize
        return ledger

    def absorb(self, part: OpenEpoch, n: int) -> None:
        """Take rows up to row `n` that were summed elsewhere. No epoch may end before it."""
        self.open.absorb(part)
        self.n = n
        self._after_rows()

    def coming_ends(self, last: int) -> Iterator[int]:
        """The epoch ends up to row `last`, unless the rank rises."""
        return (plan[0] for plan in self._plans(last, []))

    def coming_looks(self, last: int) -> set[int]:
        """The looks that `every` asks for, up to row `last`."""
        return (
            set(range(self._next_look(self.every), last + 1, self.every)) if self.every else set()
        )

    def _next_look(self, every: int) -> int:
        return self.n + every - self.n % every

    def copy(self) -> "Ledger":
        """An independent ledger, which shares the records that never change."""
        twin = copy.copy(self)
        twin.open, twin.epochs, twin.runs = self.open.copy(), self.epochs[:], self.runs[:]
        return twin

    def saved(self) -> dict[str, Any]:
        looks = [
            {
                "epoch": run.index,
                "base": None if self.ends_epoch(run) else saved_epoch(run.base),
                "rows": run.rows,
            }
            for run in self.runs
        ]
        return {
            "rows": self.n,
            "epochs": list(map(saved_epoch, self.epochs)),
            "open_epoch": saved_open_epoch(self.open),
            "looks": looks,
            "next_scheduled_end": self._scheduled_end,
            "next_end": self._end,
            "last_new_direction": self._extra_ends_from,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        bounded = self.open.bounded
        self.n, self.epochs = saved["rows"], ClosedEpochs(map(restored_epoch, saved["epochs"]))
        self.open = restored_open_epoch(saved["open_epoch"])
        self.width = len(self.open.frozen.order) - 1
        self.runs = [
            LookRun(
                look["epoch"],
                restored_epoch(look["base"]) if look["base"] else self.epochs[look["epoch"]],
                tuple(look["rows"]),
            )
            for look in saved["looks"]
        ]
        records: list[Epoch | OpenEpoch] = [
            self.open,
            *self.epochs,
            *(run.base for run in self.runs),
        ]
        if any((record.extremes is not None) != bounded for record in records):
            raise ValueError("its epochs do not fit its boundary")
        self._scheduled_end, self._end = saved["next_scheduled_end"], saved["next_end"]
        self._extra_ends_from = saved["last_new_direction"]
        if (
            not self.open.start
            <= self.n
            < self._end
            <= self._scheduled_end
            <= next_scheduled_end(self.n)
        ):
            raise ValueError("its rows do not fit its epochs")

    def ends_epoch(self, run: LookRun) -> bool:
        """Whether the run starts from a closed epoch."""
        return run.index < len(self.epochs) and run.base is self.epochs[run.index]

    @np.errstate(over="ignore", invalid="ignore")  # such leverages mark a row as novel
    def add(self, X: Floats, y: Floats, weights: Floats | None = None) -> None:
        """Add finite rows: X (n, width or more), y (n,), and precision weights of 0 or more."""
        if X.shape[1] > self.width:
            self.width = X.shape[1]
            self.open.widen(self.width)
        if not self.n:
            shift = Shift.from_row(np.append(X[0], y[0]), np.ones(self.width, dtype=bool))
            self.open = OpenEpoch.first(self.width, shift, bounded=self.open.bounded)
        done, size = 0, min(max(BLOCK_CELLS // (self.width + 1), BLOCK_ROWS[0]), BLOCK_ROWS[1])
        sweep_from, offsets = 0, X[:0]
        while done < len(y):
            swept = self._short_epochs(len(y) - done) if self.n >= sweep_from else 0
            count = swept or min(len(y) - done, size, self._next_stop() - self.n)
            block, shift = slice(done, done + count), self.open.frozen.frame.shift
            if not shift.holds(X[block]):
                shift, offsets = self.open.reanchor(X[block]), X[:0]
            if len(offsets) < count:
                # An offset laid out like X makes the subtraction one long loop.
                offsets = np.full_like(X[: max(count, size)], shift.offset[:-1])
            rows, outcomes = X[block] - offsets[:count], y[block] - shift.offset[-1]
            if weights is not None:
                scale = np.sqrt(weights[block])
                rows *= scale[:, None]
                outcomes *= scale
            if swept:
                taken = self._sweep(np.vstack([rows.T, outcomes]).T)
                sweep_from = 2 * self.n + 1 if taken < swept else 0
            done += taken if swept else self._add_block(rows, outcomes)

    def add_row(self, x: Floats, y: float) -> bool:
        """Add one ordinary row in compiled code. If this gives False, the row is for `add`."""
        if self.dense:
            return False
        epoch, frame = self.open, self.open.frozen.frame
        shift = frame.shift
        if not self.n or not _kernel()(
            x, y, epoch.start, self.n, shift.offset, shift.anchor, shift.constant,
            frame.basis, frame.slack, epoch.sums, epoch.blocks, epoch.tallies, epoch.extremes,
        ):  # fmt: skip
            return False
        self.n += 1
        if self.n == self._end or self.every:
            self._after_rows()
        return True

    def mark(self) -> None:
        """Take a look at the last row."""
        self.runs.append(self.latest())

    def at_last_mark(self) -> "Ledger":
        """A view that answers as this ledger did at its last look. It takes no rows."""
        view, last = copy.copy(self), self.runs[-1].base
        view.n, view._latest = last.end, last
        view.epochs = self.epochs[: bisect_right(self.epochs.ends, last.end)]
        return view

    def latest(self) -> LookRun:
        """The look at the last row."""
        if self.epochs and self.open.start == self.n:
            return LookRun(len(self.epochs) - 1, self.epochs[-1])
        if self._latest is None or self._latest.end != self.n:
            self._latest = self.open.close(self.n)[0]
        return LookRun(len(self.epochs), self._latest)

    def looks(self) -> Iterator[LookRun]:
        """Runs that hold every scheduled look, in order."""
        if self.every:
            return iter(self.runs)
        return (LookRun(index, epoch) for index, epoch in enumerate(self.epochs))

    def look_rows(self, after: int) -> list[int]:
        """The row counts above `after` at which a look is scheduled."""
        if self.every == WHEN_MARKED:
            return [run.base.end for run in self.runs if run.base.end > after]
        if self.every:
            return list(range(after + self.every - after % self.every, self.n + 1, self.every))
        return [end for end in self.epochs.ends if end > after]

    def _next_stop(self) -> int:
        if self.every is None or self.dense:
            return self._end
        return min(self._end, self._next_look(self.every))

    def _short_epochs(self, coming: int) -> int:
        """How many of the coming rows make up short epochs that are worth a sweep."""
        if self.open.start != self.n or coming < FEWEST_SWEPT:
            return 0
        last, cells, ends = self.n + coming, (self.width + 1) ** 2, [self.n]
        if self.every and not self.dense:
            last = min(last, self._next_look(self.every))
        end = self._scheduled_end
        while (
            end <= last
            and (end - ends[-1]) * cells <= SHORT_EPOCH
            and len(ends) * cells <= MOST_CELLS
        ):
            ends.append(end)
            end = next_scheduled_end(end)
        return ends[-1] - self.n if len(ends) > FEWEST_SWEPT else 0

    def _sweep(self, rows: Floats) -> int:
        """Close the epochs of these shifted rows [x, y] at once. Return how many rows that took."""
        start, rises = self.n, new_directions(self.open.frozen, rows)
        plans = self._plans(start + len(rows), [start + row + 1 for row, _ in rises])
        edges = [0, *(plan[0] - start for plan in plans)]
        while len(edges) > 1:
            sweep = Sweep(self.open, rows, edges, rises)
            if (sound := sweep.sound(ending_at_novel=self.dense)) == len(edges) - 1:
                break
            edges = edges[: sound + 1]
        else:
            return 0
        swept, fit = sweep.close()
        self.epochs.extend(swept)
        if self.dense:
            for index, (first, last) in enumerate(pairwise(edges), len(self.epochs) - len(swept)):
                epoch = self.epochs[index]
                own = places(len(epoch.transport) - 1, fit.frame.rank)
                self._follow_last_run(sweep.mapped[own, first : last - 1])
                self.runs.append(LookRun(index + 1, epoch.followed_by_nothing()))
        self.n, self._scheduled_end, self._end, self._extra_ends_from = plans[len(swept) - 1]
        self._open_after(self.epochs[-1], fit)
        self._after_rows()
        return edges[-1]

    def _plans(self, last: int, rises: list[int]) -> list[tuple[int, int, int, int | None]]:
        """Each epoch end up to row `last`, and the plan after it, if these rows raise the rank."""
        future, rank, plans = copy.copy(self), self.open.span.frame.rank, []
        rises = [sys.maxsize, *rises[::-1]]
        while future._end <= last or rises[-1] <= last:
            if rises[-1] <= future._end:
                future._plan_for_rank(rank := rank + 1, rises.pop())
            else:
                future._plan_after(end := future._end)
                plans.append((end, future._scheduled_end, future._end, future._extra_ends_from))
        return plans

    def _plan_for_rank(self, rank: int, n: int) -> None:
        if rank <= EXTRA_ENDS_UP_TO_RANK:
            self._extra_ends_from, self._end = n, min(self._end, n + 3)

    def _follow_last_run(self, columns: Floats) -> None:
        if self.runs:
            self.runs[-1] = self.runs[-1].followed_by(columns.T.copy())

    def _add_block(self, X: Floats, y: Floats) -> int:
        rank = self.open.span.frame.rank
        mapped, ends_novel = self.open.add(X, y, self.n, stop_at_novel=self.dense)
        self.n += mapped.shape[1]
        if rank < self.open.span.frame.rank:
            self._plan_for_rank(rank + 1, self.n)
        new_run = ends_novel or self.n == self._end
        if self.dense:
            self._follow_last_run(mapped[:, : -1 if new_run else None])
        self._after_rows()
        if self.dense and new_run:
            self.runs.append(LookRun(len(self.epochs), self.open.close(self.n)[0]))
        return int(mapped.shape[1])

    def _after_rows(self) -> None:
        if self.n == self._end:
            self._close_epoch()
        if self.every and not self.dense and self.n % self.every == 0:
            self.mark()

    def _close_epoch(self) -> None:
        epoch, fit = self.open.close(self.n)
        self.epochs.append(epoch)
        self._open_after(epoch, fit)
        self._plan_after(self.n)

    def _open_after(self, epoch: Epoch, fit: LeastSquares) -> None:
        bounded = self.open.bounded
        self.open = OpenEpoch.after(epoch.end, fit, epoch.prior, epoch.tallies, bounded=bounded)

    def _plan_after(self, n: int) -> None:
        if n == self._scheduled_end:
            self._scheduled_end = next_scheduled_end(n)
        self._end = self._scheduled_end
        if self._extra_ends_from is not None:
            self._end = min(self._end, n + 3 * (n - self._extra_ends_from + 1))


@cache
def _kernel() -> Callable[..., bool]:
    from anyreg.regression.epochs.compiled_row import add_row

    return add_row
