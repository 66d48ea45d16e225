"""A linear regression over partitions, in three parallel passes.

The first pass counts each partition's rows and checks that it brings no new level. The other two
are the engine's. A partition that does change the model's columns or rank is visited by the model
itself, and the passes go on after it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, chain, pairwise, takewhile
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Floats
from anyreg.errors import AnyregError
from anyreg.inference.order import OrderCheck
from anyreg.reading.intake import Intake
from anyreg.regression.base import checked_rows
from anyreg.regression.blocks import Block, BlockReader
from anyreg.regression.epochs import partitioned as engine
from anyreg.regression.epochs.epoch import OpenEpoch
from anyreg.regression.epochs.ledger import Ledger
from anyreg.regression.epochs.shift import Shift
from anyreg.regression.estimator import DesignRows
from anyreg.regression.options import Options
from anyreg.updatable import Partitions

if TYPE_CHECKING:
    from anyreg.regression.formula_model import Regression


@dataclass(frozen=True)
class Survey:
    """One partition, counted on its own."""

    intake: Intake
    order: OrderCheck
    first_time: Any
    last_time: NDArray[Any] | None


@dataclass(frozen=True)
class WorkerSteps:
    """The steps that run on the workers."""

    reader: BlockReader
    options: Options
    shift: Shift

    def survey(self, data: object) -> Survey | None:
        """None for a partition that brings something new, an error included."""
        reader, known, order, times = self._blank(), self.reader, OrderCheck(), []
        try:
            for block in reader.read(data):
                rows = self._rows(block)
                if reader.design.width != known.design.width or not self.shift.holds(rows.X):
                    return None
                order.add(rows.y, rows.weights)
                times += [] if block.time is None else [block.time[[0, -1]]]
        except AnyregError:
            return None
        alike = (reader.intake.kinds, reader.design.seen) == (known.intake.kinds, known.design.seen)
        if reader.intake.counts.past_stop or not alike:
            return None
        return Survey(
            reader.intake, order, *((times[0][0], times[-1][1:]) if times else (None, None))
        )

    def roots(self, edges: list[int], data: object) -> list[Floats]:
        return engine.roots(map(self._rows, self._blank().read(data)), edges, self.shift)

    def sums(
        self, edges: list[int], epochs: list[OpenEpoch], data: object
    ) -> tuple[list[OpenEpoch] | None, list[Any]]:
        """The pieces' sums, and the time at each one's end."""
        times: list[Any] = []

        def blocks() -> Iterator[DesignRows]:
            n = edges[0]
            for block in self._blank().read(data):
                if block.time is not None:
                    times.extend(
                        block.time[end - n - 1] for end in edges if n < end <= n + len(block.y)
                    )
                n += len(block.y)
                yield self._rows(block)

        return engine.sums(blocks(), edges, epochs), times

    def _blank(self) -> BlockReader:
        reader = self.reader.copy()
        reader.intake, reader.groups = reader.intake.blank(), None
        return reader

    def _rows(self, block: Block) -> DesignRows:
        rows = DesignRows(block.X, block.y, block.weights, offset=block.offset)
        return checked_rows(rows, self.options, self.reader.outcome.text, block.index)


def add_steady(model: "Regression", parts: Partitions, first: int, count: int) -> int:
    """Add partitions in parallel, up to the first that changes anything. Returns how many."""
    ledger: Ledger = model._estimator.ledger  # type: ignore[attr-defined]
    reading = WorkerSteps(model._reader, model.options, ledger.open.frozen.frame.shift)
    surveys = _in_sequence(model._reader.intake, parts.each(first, [reading.survey] * count))
    starts = list(accumulate((survey.order.rows for survey in surveys), initial=ledger.n))
    stops = ledger.coming_looks(starts[-1]) | {*ledger.coming_ends(starts[-1]), *starts}
    edges = [
        sorted(stop for stop in stops if start <= stop <= end) for start, end in pairwise(starts)
    ]
    ends = [end for own in edges for end in own[1:]]
    roots = parts.each(first, [partial(reading.roots, own) for own in edges])
    epochs = iter(engine.empty_epochs(ledger, ends, list(chain(*roots))) if ends else ())
    calls = [partial(reading.sums, own, [next(epochs) for _ in own[1:]]) for own in edges]
    summed = list(takewhile(lambda found: found[0] is not None, parts.each(first, calls)))
    for survey, own, (pieces, times) in zip(surveys, edges, summed, strict=False):
        for end, piece in zip(own[1:], pieces or (), strict=True):
            ledger.absorb(piece, end)
        model._reader.intake.absorb(survey.intake)
        model._order.absorb(survey.order)
        if times:
            looks = np.isin(own[1:], ledger.look_rows(after=own[0]))
            model._look_times.append(np.array(times)[looks])
            model._last_time = survey.last_time
    return len(summed)


def _in_sequence(intake: Intake, surveys: list[Survey | None]) -> list[Survey]:
    """The leading surveys that neither go back in time nor pass the planned last row."""
    intake, kept = replace(intake), []
    for survey in surveys:
        if survey is None or not intake.admits(survey.order.rows, survey.first_time):
            break
        intake.absorb(survey.intake)
        kept.append(survey)
    return kept
