"""A formula applied to a stream of batches."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import LARGEST, Floats, Integers
from anyreg.errors import DataError, FormulaError
from anyreg.formula import expressions, parsing
from anyreg.formula.coding import Layout, too_wide
from anyreg.formula.one_row import RowReader
from anyreg.formula.syntax import Expression
from anyreg.reading.cells import Source, check_column_names, chunk_rows, suggest
from anyreg.reading.column_types import Labels
from anyreg.reading.intake import Intake, Progress, Rows, Use, gather, quote
from anyreg.reading.sources import open_source
from anyreg.reading.spelling import WHOLE, lookalikes, parse

T = TypeVar("T")
_MANY_NUMBERS = 20


@dataclass(frozen=True)
class Block:
    """One or more rows, all finite: X is (rows, width), and the others are (rows,)."""

    X: Floats
    y: Floats
    weights: Floats | None
    time: NDArray[Any] | None
    cluster: Labels | None
    offset: Floats | None
    trials: Floats | None
    rows: Rows

    @property
    def index(self) -> Integers:
        """Each row's place in its batch, from 0."""
        return self.rows.index


class Design:
    """Turns batches of data into blocks whose columns keep their meaning as levels arrive.

    Attributes are replaced and never changed in place, which is what makes `copy` cheap.

    >>> design = Design("y ~ arm")
    >>> [block.X.tolist() for block in design.read({"y": [1, 2], "arm": ["b", "a"]})]
    [[[1.0, 0.0], [1.0, 1.0]]]
    >>> design.terms, design.contrasts.tolist()
    (['Intercept', 'arm[T.b]'], [[1.0, 1.0], [0.0, -1.0]])
    """

    def __init__(
        self,
        formula: str,
        weights: str | None = None,
        time: str | None = None,
        cluster: str | None = None,
        offset: str | None = None,
        trials: str | None = None,
        stop_at: int | None = None,
    ) -> None:
        check_column_names(
            weights=weights, time=time, cluster=cluster, trials=trials, offset=offset
        )
        self.formula = formula
        self._intake = Intake(weights, time, cluster, trials)
        self._offset = () if offset is None else (_offset_expression(offset),)
        self._room = stop_at
        self.past_stop = 0  # complete rows that came after row `stop_at`
        self._learnt: expressions.Learnt = {}
        self._seen: tuple[frozenset[str], ...] = ()
        self._adopt(parsing.parse_formula(formula))

    @property
    def width(self) -> int:
        """The number of internal columns. Until a row is kept there is at most the intercept."""
        return len(self._layout.columns)

    @property
    def groups(self) -> dict[str, list[str]]:
        """The names in `terms`, by the formula term that gives them."""
        return {term: list(names) for term, names in self._layout.groups.items()}

    @property
    def terms(self) -> list[str]:
        """The coefficients' names, as formulaic would give them on all the rows so far."""
        return [name for names in self._layout.groups.values() for name in names]

    @property
    def contrasts(self) -> Floats:
        """(terms, width), read-only: a term's coefficient is its row @ the internal ones."""
        return self._layout.contrasts

    @property
    def outcome(self) -> str:
        """The outcome as written."""
        return self._layout.formula.outcome.text

    @property
    def left_out(self) -> int:
        """The number of rows left out for a missing cell."""
        return self._intake.left_out

    @property
    def missing(self) -> dict[str, int]:
        """The number of missing cells in each column that has any."""
        return dict(self._intake.missing)

    @property
    def zero_weight(self) -> int:
        """The number of complete rows left out for a weight of 0."""
        return self._intake.zero_weight

    @property
    def unseen(self) -> list[str]:
        """A sentence for each level that the formula names and no row has had."""
        return [
            f"No row has had the level {level!r} of {factor.text}. {suggest(level, sorted(seen))}"
            for factor, seen in zip(self._layout.formula.factors, self._seen, strict=False)
            for level in factor.declared
            if level not in seen
        ]

    @property
    def notes(self) -> list[str]:
        """`unseen`, and sentences on labels that may not have been read as they were meant."""
        alike = [
            f"{' and '.join(map(repr, group))} are counted as different levels of {factor.text}."
            for factor, seen in zip(self._layout.formula.factors, self._seen, strict=False)
            if (group := lookalikes(seen))
        ]
        dropped = [
            f"{word!r} in column {name!r} was read as missing. If it is a level, write "
            f"C({quote(name)}, Treatment({word!r})) or list it in levels=[...]."
            for name, word in self._intake.missing_words.items()
        ]
        coded = [
            f"Column {use.column!r} holds whole numbers stored as text, so it was read as labels. "
            f"Write I({quote(use.column)}) for a slope, or C({quote(use.column)}) to confirm it."
            for use, kind in self._intake.kinds.items()
            if kind == "codes"
        ]
        lone = [
            f"{factor.text} has had only the level {min(seen)!r}, so there is nothing to compare."
            for factor, seen in zip(self._layout.formula.factors, self._seen, strict=False)
            if len(seen) == 1
        ]
        return self.unseen + lone + alike + dropped + coded

    def copy(self) -> Self:
        """An independent design in the same state."""
        other = _shallow(self)
        other._intake = _shallow(self._intake)
        vars(other).pop("row_reader", None)
        return other

    @cached_property
    def row_reader(self) -> RowReader | None:
        """The quick reader of single dicts, if the formula and the options allow one."""
        intake = self._intake
        roles = (intake.weights, intake.time, intake.cluster, intake.trials, *self._offset)
        if any(roles) or self._room is not None:
            return None
        return RowReader.of(self._layout, intake.kinds, self._seen)

    def blank(self) -> Self:
        """A copy that reads as this one does, but has counted nothing yet."""
        other = self.copy()
        other.past_stop = 0
        other._intake = replace(
            self._intake, missing={}, rows_read=0, left_out=0, zero_weight=0, last_time=None
        )
        return other

    def reads_like(self, other: "Design") -> bool:
        """Whether both know the same types and levels."""
        return (self._intake.kinds, self._seen) == (other._intake.kinds, other._seen)

    def admits(self, rows: int, first_time: Any) -> bool:
        """Whether so many rows fit before `stop_at`, and start late enough."""
        last = self._intake.last_time
        in_time = (
            first_time is None or last is None or first_time >= np.array(last, first_time.dtype)
        )
        return bool(in_time) and (self._room is None or rows <= self._room)

    def absorb(self, later: "Design") -> None:
        """Count what a blank copy has read."""
        own, other = self._intake, later._intake
        if self._room is not None:
            self._room -= other.rows_read - other.left_out - other.zero_weight
        self._intake = replace(
            own,
            missing=dict(Counter(own.missing) + Counter(other.missing)),
            missing_words={**other.missing_words, **own.missing_words},
            rows_read=own.rows_read + other.rows_read,
            left_out=own.left_out + other.left_out,
            zero_weight=own.zero_weight + other.zero_weight,
            last_time=own.last_time if other.last_time is None else other.last_time,
        )

    def read(self, data: object, progress: Progress | None = None) -> Iterator[Block]:
        """Yield one batch as blocks. After an error, the design is fit only to be thrown away."""
        with open_source(data) as source:
            if source.size == 0:
                return
            self._prepare(source)
            intake, outcome = self._intake, self._layout.formula.outcome
            for chunk in self._ordered(source, progress):
                intake.advance(chunk)
                for rows in _cut(self._before_stop(self._tried(chunk)), self._numeric_width):
                    values = self._evaluate(rows)
                    self._admit(values, rows)
                    for part, matrix in self._matrices(values, rows):
                        y: Any = expressions.evaluate(outcome, part, self._learnt)
                        weights, time = part.numbers(intake.weights), part.numbers(intake.time)
                        cluster = part.values.get(Use(intake.cluster or "", "label"))
                        offset, trials = self._offsets(part), part.numbers(intake.trials)
                        yield Block(matrix, y, weights, time, cluster, offset, trials, part)

    def points(self, data: object) -> tuple[Floats, Floats]:
        """The internal columns and offsets of new data. A row with a missing cell is all NaN."""
        if not self._seen and self._layout.formula.factors:
            raise DataError("Cannot predict before the model has had a complete row.")
        intake = Intake(kinds=self._intake.kinds)
        parts: list[tuple[Rows, Floats]] = []
        with open_source(data) as source:
            uses = _uses((*self._layout.formula.factors, *self._offset))
            for rows in intake.read(source, uses) if source.size != 0 else ():
                values = self._evaluate(rows)
                for position, value in enumerate(values):
                    if isinstance(value, Labels):
                        self._require_levels(position, value, self._seen[position], rows)
                parts += self._matrices(values, rows)
        result, offsets = (
            np.full((intake.rows_read, self.width), np.nan),
            np.zeros(intake.rows_read),
        )
        for rows, matrix in parts:
            result[rows.index] = matrix
            offsets[rows.index] = self._offsets(rows) if self._offset else 0.0
        return result, offsets

    def _offsets(self, rows: Rows) -> Any:
        return expressions.evaluate(self._offset[0], rows, self._learnt) if self._offset else None

    def _tried(self, rows: Rows) -> Rows:
        """A row of no trials is left out, unless it claims successes: that is refused later."""
        if not self._intake.trials:
            return rows
        successes = expressions.evaluate(self._layout.formula.outcome, rows, self._learnt)
        return self._intake.only(rows, (rows.numbers(self._intake.trials) > 0) | (successes != 0))

    def _before_stop(self, rows: Rows) -> Rows:
        """Later rows are only counted, so that their levels add no terms."""
        if self._room is None:
            return rows
        kept = rows[: self._room]
        self._room -= len(kept)
        self.past_stop += len(rows) - len(kept)
        return kept

    def _adopt(self, formula: parsing.Formula) -> None:
        everything = (formula.outcome, *formula.factors, *self._offset)
        self._uses = _uses(everything)
        self._learners = [node for part in everything for node in expressions.learners(part)]
        # A transform may give over a hundred columns.
        self._numeric_width = sum(120 if f.root.kind == "transform" else 1 for f in everything)
        intercept = [[()]] if () in formula.terms else []
        self._layout = Layout(formula, intercept).grow(())

    def _prepare(self, source: Source) -> None:
        """Fix the meaning of `.` as the columns of the first batch that have no other role."""
        if not self._layout.formula.has_dot:
            return
        source.require([use.column for use in self._uses])
        intake, offsets = self._intake, [use.column for use in _uses(self._offset)]
        taken = ("", intake.weights, intake.time, intake.cluster, intake.trials, *offsets)
        columns = [name for name in source.names if name not in taken]
        self._adopt(replace(parsing.parse_formula(self.formula, columns), has_dot=False))

    def _ordered(self, source: Source, progress: Progress | None) -> Iterable[Rows]:
        """The batch's usable rows: streamed, unless they must be sorted or learnt from."""
        chunks = self._intake.read(source, self._uses, progress)
        if not self._learners and self._intake.in_order(source):
            return chunks
        rows = gather(map(self._gatherable, chunks))
        if rows is None:
            return ()
        for node in self._learners:
            constants = expressions.learn(node, rows, self._learnt)
            self._learnt = {**self._learnt, node.value[2]: constants}
        return self._intake.sort(rows)

    def _gatherable(self, rows: Rows) -> Rows:
        """Refuse a batch on its first chunks, if it would be refused once all were gathered."""
        if self._learnt:
            changes = dict.fromkeys(
                f"{node.value[2]} as {expressions.replacement(node, self._learnt)}"
                for node in self._learners
            )
            raise FormulaError(
                "The formula learnt constants from the first batch, and more rows would change "
                f"them. To keep them fixed, start again and write {', and '.join(changes)}."
            )
        for factor in self._layout.formula.factors:
            value = rows.values.get(factor.root.value) if factor.root.kind == "column" else None
            if isinstance(value, Labels) and (count := len(value.used())) > parsing.MAX_COLUMNS:
                raise too_wide(factor.text, count, count)
        return rows

    def _evaluate(self, rows: Rows) -> list[Any]:
        return [expressions.evaluate(f, rows, self._learnt) for f in self._layout.formula.factors]

    def _admit(self, values: list[Any], rows: Rows) -> None:
        """Give columns to the levels that these rows bring."""
        layout, factors = self._layout, self._layout.formula.factors
        if not self._seen and factors:
            categorical = tuple(isinstance(value, Labels) for value in values)
            products = parsing.products(layout.formula, categorical)
            fields = tuple(map(_suffixes, factors, values))
            layout = Layout(layout.formula, products, categorical, fields, layout.columns)
            self._seen = (frozenset(),) * len(factors)
        fields, seen = layout.fields, self._seen
        for at, value in enumerate(values):
            if not isinstance(value, Labels) or seen[at].issuperset(value.names):
                continue
            factor, used = factors[at], value.used()
            if factor.levels:
                self._require_levels(at, value, frozenset(factor.levels), rows)
            levels = tuple(dict.fromkeys((*fields[at], *used, *factor.declared)))
            if factor.coding is None:
                _check_not_numbers(factor.text, levels, value, rows)
            fields = (*fields[:at], levels, *fields[at + 1 :])
            seen = (*seen[:at], seen[at].union(used), *seen[at + 1 :])
        if layout is not self._layout or fields != layout.fields:
            self._layout = layout.grow(fields)
        self._seen = seen

    def _require_levels(self, at: int, labels: Labels, known: frozenset[str], rows: Rows) -> None:
        unknown = labels.recode(dict.fromkeys(known, 0)) < 0
        if unknown.any():
            row = int(unknown.argmax())
            level = labels.names[labels.codes[row]]
            raise DataError(
                f"{self._layout.formula.factors[at].text}, row {rows.index[row] + 1:,}: {level!r} "
                f"is not one of the model's levels. {suggest(level, sorted(known))}"
            )

    def _matrices(self, values: list[Any], rows: Rows) -> Iterator[tuple[Rows, Floats]]:
        layout = self._layout
        coded = [
            value.recode(positions) if isinstance(value, Labels) else value
            for value, positions in zip(values, layout.positions, strict=True)
        ]
        step = chunk_rows(self.width)
        for start, part in zip(range(0, len(rows), step), _cut(rows, self.width), strict=True):
            cut = [value[start : start + step] for value in coded]
            if not layout.multiplies:
                yield part, layout.fill(cut, len(part))
                continue
            with np.errstate(all="ignore"):
                matrix = layout.fill(cut, len(part))
            if not (usable := np.abs(matrix) <= LARGEST).all():
                row, column = np.argwhere(~usable)[0]
                term = ":".join(
                    layout.formula.factors[f].text for f, _ in layout.columns[column][0]
                )
                raise DataError(
                    f"{term} is {matrix[row, column]:g} in row {part.index[row] + 1:,}, "
                    f"beyond ±{LARGEST:g}. Rescale its columns."
                )
            yield part, matrix


def _offset_expression(text: str) -> Expression:
    """A column's name, or else an expression that starts with log( or I(."""
    written = text if text.startswith(("log(", "np.log(", "I(")) else quote(text)
    return parsing.parse_formula(f"{written} ~ 1").outcome


def _shallow(original: T) -> T:
    """copy.copy, at a fifth of the cost."""
    other = object.__new__(type(original))
    other.__dict__.update(original.__dict__)
    return other


def _cut(rows: Rows, width: int) -> Iterable[Rows]:
    step = chunk_rows(width)
    if 0 < len(rows) <= step:
        return (rows,)
    return (rows[start : start + step] for start in range(0, len(rows), step))


def _uses(parts: Iterable[Expression]) -> dict[Use, tuple[str, ...]]:
    uses: dict[Use, tuple[str, ...]] = {}
    for part in parts:
        for use, declared in part.uses():
            uses[use] = uses.get(use, ()) + declared
    return uses


def _suffixes(factor: Expression, value: Any) -> tuple[str, ...]:
    """What follows a numeric factor's text in the names of its columns."""
    if isinstance(value, Labels):
        return ()
    if value.ndim == 1:
        return ("",)
    first = 0 if factor.root.value[1].get("raw") else 1  # as formulaic counts them
    return tuple(f"[{first + column}]" for column in range(value.shape[1]))


def _check_not_numbers(name: str, levels: tuple[str, ...], labels: Labels, rows: Rows) -> None:
    """Catch a column of numbers that passed for text, say because a word came first."""
    numbers = {level for level in levels if parse(level)[0] in ("number", "formatted")}
    if len(numbers) > max(_MANY_NUMBERS, len(levels) / 2) and not all(map(WHOLE.fullmatch, levels)):
        row = int(labels.recode(dict.fromkeys(numbers, 0)).argmax())
        word = next((level for level in levels if level not in numbers), levels[0])
        raise DataError(
            f"Column {name!r} is read as text, for cells such as {word!r}, but most of its values "
            f"are numbers, such as {labels.names[labels.codes[row]]!r} in row "
            f"{rows.index[row] + 1:,}. Correct the text or, for labels, write C({quote(name)})."
        )
