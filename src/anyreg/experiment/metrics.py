"""An experiment's columns: arm, propensity, covariates, and metrics as users write them."""

import ast
import itertools
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from anyreg.arrays import Flags, Floats
from anyreg.errors import FormulaError
from anyreg.formula import expressions, parsing
from anyreg.formula.design import Block, Design
from anyreg.formula.syntax import Expression, Names, column_expression, parse_expression
from anyreg.reading.cells import Source
from anyreg.reading.column_types import Cells, Labels, is_missing
from anyreg.reading.intake import Use, quote

_PERCENT = re.compile(r",\s*(?:p(\d+\.?\d*)|(\d+\.?\d*)\s*%)\s*\)")


@dataclass(frozen=True)
class Quantity:
    """A number for each row, how a unit's rows are combined, and a fixed or a quantile cap."""

    expression: Expression
    combine: str = "sum"
    cap: float | None = None
    quantile: float | None = None


def parse_metric(text: str, columns: Collection[str]) -> tuple[Quantity, ...]:
    """One quantity, or a ratio's numerator and denominator. A column's exact name comes first."""
    if text in columns:
        return (Quantity(column_expression(text, "number")),)
    names = Names()
    hidden = _PERCENT.sub(lambda m: f", percent={m[1] or m[2]})", names.hide(text)).strip()
    try:
        tree = ast.parse(hidden, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        # Not an expression, so a name: the reader suggests the nearest column.
        return (Quantity(column_expression(text, "number")),)
    if isinstance(tree, ast.BinOp) and _is_ratio(tree):
        return _quantity(tree.left, text, names), _quantity(tree.right, text, names)
    return (_quantity(tree, text, names),)


def _is_ratio(tree: ast.AST) -> bool:
    if not (isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Div)):
        return False
    return any(isinstance(node, ast.Name) for node in ast.walk(tree.right))


def _quantity(tree: ast.expr, text: str, names: Names) -> Quantity:
    called = ast.unparse(tree.func) if isinstance(tree, ast.Call) else ""
    if isinstance(tree, ast.Call) and called == "cap":
        try:
            inner, limit = *tree.args, *(keyword.value for keyword in tree.keywords)
            number = float(ast.literal_eval(limit))
        except (TypeError, ValueError) as error:
            raise FormulaError(f"In {text!r}, write cap(x, 500) or cap(x, 99%).") from error
        if not tree.keywords:
            return replace(_quantity(inner, text, names), cap=number)
        if tree.keywords[0].arg != "percent" or not 50 <= number < 100:
            raise FormulaError(
                f"In {text!r}, a cap is a number or a percentile from 50% to below 100%."
            )
        return replace(_quantity(inner, text, names), quantile=number / 100)
    if isinstance(tree, ast.Call) and called in ("sum", "mean", "max") and len(tree.args) == 1:
        inner_quantity = _quantity(tree.args[0], text, names)
        if inner_quantity != Quantity(inner_quantity.expression):
            raise FormulaError(
                f"In {text!r}, put cap(...) outside {called}(...), and use one of each."
            )
        return replace(inner_quantity, combine=called)
    if called != "I" and any(map(_is_ratio, ast.walk(tree))):
        raise FormulaError(
            f"{text!r} could mean a ratio of totals or a mean of ratios. For the first, end with "
            "the denominator, as in 100 * a / b. For the second, wrap it in I(...)."
        )
    expression = parse_expression(ast.unparse(tree), names=names)
    if expressions.learners(expression) or not list(expression.uses()):
        raise FormulaError(f"The metric {text!r} must use a column, and learn no constants.")
    return Quantity(expression)


class MetricDesign(Design):
    """A design of an intercept and the covariates, whose rows also carry arms and metrics.

    A row that lacks only some metrics is kept for the others.
    """

    reads_arm = True

    def __init__(
        self,
        arm: str,
        metrics: Sequence[str],
        covariates: Sequence[str],
        *,
        control: str | None,
        propensity: str | None,
        unit: str | None,
        time: str | None,
        stop_at: int | None,
    ) -> None:
        super().__init__("I(0) ~ 1", time=time, cluster=unit, stop_at=stop_at)
        self._arm, self._propensity = Use(arm, "label"), propensity
        self._texts, self._covariates, self._control = metrics, covariates, control
        self.metrics: tuple[tuple[Quantity, ...], ...] = ()

    def _prepare(self, source: Source) -> None:
        if self.metrics:
            return
        if self.reads_arm:
            source.require([self._arm.column])  # which also finds the header below any titles
        terms = [c if "(" in c and c not in source.names else quote(c) for c in self._covariates]
        self._adopt(parsing.parse_formula(" + ".join(["I(0) ~ 1", *terms])))
        self.metrics = tuple(parse_metric(text, source.names) for text in self._texts)
        needed = dict(self._uses)
        if self.reads_arm:
            needed[self._arm] = (self._control,) if self._control else ()
        if self._propensity:
            needed[Use(self._propensity, "number")] = ()
        measured = dict(
            use for metric in self.metrics for part in metric for use in part.expression.uses()
        )
        adjusting = {use.column for use in self._uses}
        if clash := sorted(adjusting & {self._arm.column, *(use.column for use in measured)}):
            raise FormulaError(
                f"{clash[0]!r} cannot be a covariate, which is known before the arm is chosen."
            )
        self._uses = measured | needed
        self._intake.options = tuple(
            frozenset(use for part in metric for use, _ in part.expression.uses())
            for metric in self.metrics
        )
        self._intake.optional = frozenset(measured) - set(needed)

    @property
    def columns(self) -> list[list[int]]:
        """Each metric's places among all the quantities."""
        places = itertools.count()
        return [[next(places) for _ in metric] for metric in self.metrics]

    def arms(self, block: Block) -> Labels:
        labels: Labels = block.rows.values[self._arm]
        return labels

    def propensities(self, block: Block) -> Floats | None:
        if not self._propensity:
            return None
        values: Floats = block.rows.numbers(self._propensity)
        wrong = (
            np.ones(len(values), bool)
            if values.dtype.kind == "M"
            else (values < 1e-12) | (values > 1)
        )
        if wrong.any():
            at = int(wrong.argmax())
            fault = (
                "is not a propensity. Give the chance of the row's own arm, above 0 and at most 1."
            )
            raise Cells(self._propensity, values).error(int(block.index[at]), values[at], fault)
        return values

    def measures(self, block: Block) -> tuple[Floats, Flags]:
        """The values (quantities, rows), 0 where a metric is missing, and where it is not."""
        rows, count = block.rows, sum(map(len, self.metrics))
        values, present = np.zeros((count, len(rows))), np.ones((count, len(rows)), dtype=bool)
        at = 0
        for metric in self.metrics:
            for use, _ in (use for part in metric for use in part.expression.uses()):
                present[at : at + len(metric)] &= ~is_missing(rows.values[use])
            where = slice(None) if present[at].all() else present[at]
            for part in metric:
                values[at, where] = np.asarray(
                    expressions.evaluate(part.expression, rows[where], {})
                )
                at += 1
        return values, present
