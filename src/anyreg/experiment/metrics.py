"""The metric language: text to one tree, in which every reading is spelt out.

With units, each column of the tree stands under exactly one aggregate. Without, there is none.
"""

import ast
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from anyreg.errors import FormulaError
from anyreg.formula import expressions
from anyreg.formula.syntax import Expression, Names, Node, Translator
from anyreg.reading.intake import Use, quote

AGGREGATES = ("sum", "mean", "min", "max", "any", "count")
# What a logarithm's difference is multiplied by, to be one of natural logarithms.
_LOGARITHMS = {"log": 1.0, "log1p": 1.0, "log2": math.log(2), "log10": math.log(10)}
_PERCENT = re.compile(r"""('[^']*'|"[^"]*")|,\s*(?:p(\d++\.?\d*)|(\d++\.?\d*)\s*%)\s*\)""")


@dataclass(frozen=True)
class Quantity:
    """A number for each row or unit, with a fixed or a quantile cap."""

    expression: Expression
    cap: float | None = None
    quantile: float | None = None


@dataclass(frozen=True)
class Metric:
    """One quantity, or a ratio's numerator and denominator. `summed` lists its bare columns.

    A `quantile` takes the place of the mean. If it is `of_rows` although there are units,
    the quantity is each unit's mean of them.
    """

    quantities: tuple[Quantity, ...]
    summed: tuple[str, ...] = ()
    quantile: float | None = None
    of_rows: bool = False

    @property
    def expressions(self) -> list[Expression]:
        return [quantity.expression for quantity in self.quantities]

    @property
    def log_scale(self) -> float | None:
        """If the metric is a logarithm, the natural logarithm of its base."""
        node = self.quantities[0].expression.root
        while node.kind in ("identity", "observed") or _aggregate_name(node) == "mean":
            node = node.arguments[0]
        is_log = len(self.quantities) == 1 and not self.quantile and node.kind == "function"
        return _LOGARITHMS.get(node.value) if is_log else None

    def is_condition(self, kinds: Mapping[Use, str]) -> bool:
        """Whether it is yes or no by its form, or by its column's type."""
        node = self.quantities[0].expression.root
        while node.arguments and node.kind in ("identity", "observed", "coalesce", "aggregate"):
            if _aggregate_name(node) == "any":
                return True
            node = node.arguments[0]
        return node.kind in ("logic", "member") or (
            node.kind == "column" and kinds.get(node.value) == "flag"
        )


def parse_metric(text: str, *, units: bool) -> Metric:
    names = Names()
    translator = _MetricTranslator(text, names)
    hidden = _PERCENT.sub(lambda m: m[1] or f", percent={m[2] or m[3]})", names.hide(text))
    try:
        root = translator.node(translator.parsed(hidden))
    except FormulaError:
        raise
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        # Not an expression, so a name: the reader suggests the nearest column.
        root = Node("column", Use(text, "number"))
    speller = _Speller(text, units)
    share, of_rows = None, False
    if root.kind == "quantile":
        share, root = root.value, root.arguments[0]
        if of_rows := units and not any(map(_is_aggregate, root.walk())):
            root = _observed(Node("aggregate", ("mean", text), (root,)))
        elif _is_ratio(root):
            root = Node("identity", None, (root,))
    if any(
        node.kind == "quantile" or (share and node.kind == "cap" and node.value[1])
        for node in root.walk()
    ):
        raise FormulaError(
            f"In {text!r}, put quantile(...) outermost, with no percentile inside it."
        )
    quantities = tuple(map(speller.quantity, (root,) if share else _sides(root)))
    return Metric(quantities, tuple(dict.fromkeys(speller.summed)), share, of_rows)


class _MetricTranslator(Translator):
    own_calls = ("I", "cap", "quantile", "median", "coalesce", "observed", *AGGREGATES)

    def call(self, tree: ast.Call, wide: bool) -> Node:
        name = ast.unparse(tree.func).lower() if isinstance(tree.func, ast.Name) else ""
        if name == "cap":
            return self._cap(tree)
        if name in ("quantile", "median"):
            return self._quantile(tree, [ast.Constant(0.5)] * (name == "median"))
        if name not in ("i", *self.own_calls):
            return super().call(tree, wide)
        allowed = {"coalesce": range(2, 100), "count": range(2)}.get(name, range(1, 2))
        if tree.keywords or len(tree.args) not in allowed:
            example = "coalesce(revenue, 0)" if name == "coalesce" else f"{name}(revenue)"
            hint = f". For the larger or smaller of two, write {name}imum" * (
                name in ("min", "max")
            )
            raise self.refuse(f"write {name} as in {example}{hint}")
        arguments = tuple(map(self.node, tree.args))
        if name not in AGGREGATES:
            return Node("identity" if name == "i" else name, None, arguments)
        if name == "count" and arguments and arguments[0].kind in ("logic", "member"):
            condition = self.written(tree.args[0])
            raise self.refuse(f"to count the rows where it holds, write sum({condition})")
        if name == "count" and arguments and arguments[0].kind == "column":
            arguments = (Node("column", Use(arguments[0].value.column, "either")),)
        return Node("aggregate", (name, self.written(tree)), arguments)

    def _quantile(self, tree: ast.Call, implied: list[ast.Constant]) -> Node:
        problem = self.refuse("write quantile(latency, 95%), with a share between 0% and 100%")
        try:
            arguments = [*tree.args, *(keyword.value for keyword in tree.keywords), *implied]
            inner, given = arguments
            percent = [keyword.arg for keyword in tree.keywords] == ["percent"]
            share = float(ast.literal_eval(given)) / (100 if percent else 1)
        except (TypeError, ValueError, OverflowError) as error:
            raise problem from error
        if not 0 < share < 1:
            raise problem
        return Node("quantile", share, (self.node(inner),))

    def _cap(self, tree: ast.Call) -> Node:
        try:
            inner, limit = *tree.args, *(keyword.value for keyword in tree.keywords)
            number = float(ast.literal_eval(limit))
        except (TypeError, ValueError, OverflowError) as error:
            raise self.refuse("write cap(x, 500) or cap(x, 99%)") from error
        if not tree.keywords:
            return Node("cap", (number, None), (self.node(inner),))
        if tree.keywords[0].arg != "percent" or not 50 <= number < 100:
            raise self.refuse("a cap is a number or a percentile from 50% to below 100%")
        return Node("cap", (None, number / 100), (self.node(inner),))


def _sides(root: Node) -> tuple[Node, ...]:
    """A ratio of totals as its two sides, and anything else alone."""
    if root.kind == "observed":
        return tuple(map(_observed, _sides(root.arguments[0])))
    return root.arguments if _is_ratio(root) else (root,)


def _observed(node: Node) -> Node:
    """A cap stays outermost."""
    if node.kind == "cap":
        return node._replace(arguments=(_observed(node.arguments[0]),))
    return Node("observed", None, (node,))


class _Speller:
    """Makes each reading explicit, or refuses the metric if it has two."""

    def __init__(self, text: str, units: bool) -> None:
        self._text, self._units = text, units
        self.summed: list[str] = []

    def quantity(self, node: Node) -> Quantity:
        cap = quantile = None
        if node.kind == "cap":
            (cap, quantile), (node,) = node.value, node.arguments
        if any(map(_is_ratio, _outside(node, "identity", "aggregate"))):
            raise FormulaError(
                f"{self._text!r} could mean a ratio of totals or a mean of ratios. For the first, "
                "end with the denominator, as in 100 * a / b. For the second, wrap it in I(...)."
            )
        for part in node.walk():
            if part.kind == "aggregate" and sum(map(_is_aggregate, part.walk())) > 1:
                raise FormulaError(f"In {self._text!r}, one aggregate stands inside another.")
        node = self._with_fixed_caps(node)
        node = (
            self._over_units(node, linear=True)
            if self._units
            else self._over_rows(node, linear=True)
        )
        expression = Expression(self._text, node)
        if expressions.learners(expression) or not _varies(node):
            raise FormulaError(
                f"The metric {self._text!r} must use a column, and learn no constants."
            )
        return Quantity(expression, cap, quantile)

    def _with_fixed_caps(self, node: Node) -> Node:
        arguments = tuple(map(self._with_fixed_caps, node.arguments))
        if node.kind != "cap":
            return node._replace(arguments=arguments)
        if node.value[0] is None:
            raise FormulaError(f"In {self._text!r}, put the percentile's cap(...) outermost.")
        return Node("function", "minimum", (*arguments, Node("constant", node.value[0])))

    def _over_rows(self, node: Node, *, linear: bool) -> Node:
        """Each row is a unit, so its sum and its mean are the row itself."""
        if name := _aggregate_name(node):
            if name not in ("sum", "mean") or not linear:
                raise FormulaError(f"{node.value[1]} combines a unit's rows, so it needs unit.")
            return node.arguments[0]
        linear = linear and _is_linear(node)
        return node._replace(
            arguments=tuple(self._over_rows(part, linear=linear) for part in node.arguments)
        )

    def _over_units(self, node: Node, *, linear: bool) -> Node:
        """A bare column is summed, as long as summing before or after makes no difference."""
        if _is_aggregate(node) or not _varies(node):
            return node
        if node.kind == "column" and linear:
            self.summed.append(node.value.column)
            return Node("aggregate", ("sum", f"sum({quote(node.value.column)})"), (node,))
        if node.kind in ("column", "member"):
            raise FormulaError(
                self._two_readings(node.value if node.kind == "column" else node.value[0])
            )
        if node.kind == "coalesce" and not any(map(_is_aggregate, node.walk())):
            *columns, last = node.arguments
            if linear and len(columns) == 1 and last == Node("constant", 0.0):
                return self._over_units(columns[0], linear=True)  # a blank adds nothing to a sum
        linear = linear and _is_linear(node)
        return node._replace(
            arguments=tuple(self._over_units(part, linear=linear) for part in node.arguments)
        )

    def _two_readings(self, use: Use) -> str:
        text, column = self._text, quote(use.column)
        start = f"With unit, {text!r} must say how a unit's rows of {column} are combined."
        if re.search(rf"\b({'|'.join(AGGREGATES)})\(", text):
            return f"{start} Put {column} inside an aggregate too, such as sum(...) or max(...)."
        totals = re.sub(rf"(?<![\w`]){re.escape(column)}(?![\w`(])", lambda m: f"sum({m[0]})", text)
        on_totals = f", or {totals} to apply it to the unit's total" * (use.role != "label")
        return (
            f"{start} Write any({text}) for whether it holds in any row, sum({text}) or "
            f"mean({text}) to combine it over the rows{on_totals}."
        )


def _aggregate_name(node: Node) -> str | None:
    return node.value[0] if node.kind == "aggregate" else None


def _is_aggregate(node: Node) -> bool:
    return node.kind == "aggregate"


def _varies(node: Node) -> bool:
    return any(part.kind in ("column", "member", "aggregate") for part in node.walk())


def _is_ratio(node: Node) -> bool:
    return (node.kind, node.value) == ("function", "divide") and _varies(node.arguments[1])


def _is_linear(node: Node) -> bool:
    """Whether this step gives the same before a sum over rows as after it."""
    if node.kind in ("identity", "observed"):
        return True
    varying = [_varies(part) or part == Node("constant", 0.0) for part in node.arguments]
    match node.kind, node.value:
        case "function", "add" | "subtract" | "negative" | "positive":
            return all(varying)
        case "function", "multiply":
            return sum(map(_varies, node.arguments)) == 1
        case "function", "divide":
            return not _is_ratio(node)
    return False


def _outside(node: Node, *kinds: str) -> Iterator[Node]:
    """The nodes that stand under none of these kinds."""
    if node.kind not in kinds:
        yield node
        for argument in node.arguments:
            yield from _outside(argument, *kinds)
