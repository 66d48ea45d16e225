"""Check an expression against the allow-list, and translate it to a tree of plain tuples.

Nothing is ever passed to `eval`: what has no translation here cannot run.
"""

import ast
import keyword
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from anyreg.errors import FormulaError
from anyreg.formula import lacking
from anyreg.reading.column_types import as_numbers
from anyreg.reading.intake import Use
from anyreg.reading.spelling import label, parse
from anyreg.wording import suggest

# Keeps the recursion of translating and evaluating an expression within its limit.
_MAX_NODES = 600
_UNARY = (
    "abs sqrt cbrt square exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan "
    "sinh cosh tanh arcsinh floor ceil round sign"
)
FUNCTIONS = dict.fromkeys(_UNARY.split(), 1) | {
    "power": 2,
    "minimum": 2,
    "maximum": 2,
    "clip": 3,
    "where": 3,
}
_ARITHMETIC = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "mod",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.UAdd: "positive",
}
_LOGIC = {
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.And: "logical_and",
    ast.BitAnd: "logical_and",
    ast.Or: "logical_or",
    ast.BitOr: "logical_or",
    ast.Not: "logical_not",
    ast.Invert: "logical_not",
}
# Each transform's options, in positional order, with their defaults.
TRANSFORMS: dict[str, dict[str, Any]] = {
    "center": {},
    "scale": {"center": True, "scale": True, "ddof": 1},
    "standardize": {"center": True, "rescale": True, "ddof": 0},
    "poly": {"degree": 1, "raw": False, "alpha": None, "norms2": None},
    "bs": {
        "df": None,
        "knots": None,
        "degree": 3,
        "include_intercept": False,
        "lower_bound": None,
        "upper_bound": None,
        "extrapolation": "raise",
    },
}
_CODINGS: dict[str, dict[str, Any]] = {
    "treatment": {"base": None},
    "sas": {"base": None},
    "sum": {},
    "helmert": {"reverse": True, "scale": False},
    "diff": {"backward": True},
    "poly": {},
}


class Node(NamedTuple):
    """One step of a computation.

    `kind` is constant, column (`value` is a Use), member (a Use and labels), function or logic
    (a NumPy name), or transform (its name, options and text, and its argument's text). Metrics
    add coalesce, observed, identity, aggregate (its name and text), cap and quantile.
    """

    kind: str
    value: Any
    arguments: tuple["Node", ...] = ()

    def walk(self) -> Iterator["Node"]:
        """Every node, arguments first."""
        for argument in self.arguments:
            yield from argument.walk()
        yield self


@dataclass(frozen=True)
class Expression:
    """An outcome, a metric, or one factor of a term. The last three fields come from C(...)."""

    text: str
    root: Node
    coding: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    levels: tuple[str, ...] | None = None

    @property
    def declared(self) -> tuple[str, ...]:
        """The levels that the expression names."""
        return self.levels or ((self.options["base"],) if "base" in self.options else ())

    @property
    def is_column(self) -> bool:
        """Whether `text` is a column's own name, and no expression."""
        return self.root.kind == "column" and self.root.value.column == self.text

    def uses(self) -> Iterator[tuple[Use, tuple[str, ...]]]:
        """Each column that is read, with the labels named for it."""
        for node in self.root.walk():
            if node.kind == "column":
                yield node.value, self.declared
            elif node.kind == "member":
                yield node.value


class Names:
    """Stands plain identifiers in for names in backticks, so that parsers never see those."""

    def __init__(self) -> None:
        self._aliases: dict[str, str] = {}
        self._columns: dict[str, str] = {}

    def alias(self, name: str) -> str:
        if name.isascii() and name.isidentifier() and not keyword.iskeyword(name):
            return name
        alias = self._aliases.setdefault(name, f"_quoted_{len(self._aliases)}_")
        self._columns[alias] = name
        return alias

    def column(self, alias: str) -> str:
        return self._columns.get(alias, alias)

    def hide(self, text: str) -> str:
        return lacking.QUOTED.sub(lambda m: m[0] if m[1] is None else self.alias(m[1]), text)

    def show(self, text: str) -> str:
        return re.sub(r"_quoted_\d+_", lambda m: f"`{self.column(m[0])}`", text)


def column_expression(name: str, role: str) -> Expression:
    """A column on its own."""
    return Expression(name, Node("column", Use(name, role)))


def uses_of(parts: Iterable[Expression]) -> dict[Use, tuple[str, ...]]:
    uses: dict[Use, tuple[str, ...]] = {}
    for part in parts:
        for use, declared in part.uses():
            uses[use] = uses.get(use, ()) + declared
    return uses


def spelt_column(name: str) -> str:
    """A name as an expression that can mean nothing but that column."""
    return f"Q({name!r})" if "`" in name else f"`{name}`"


def parse_expression(text: str, *, factor: bool = False, names: Names | None = None) -> Expression:
    """Translate `text`. Only a factor may be C(...) or give several columns."""
    names = names or Names()
    translator = Translator(names.show(text), names)
    try:
        tree = translator.parsed(names.hide(text))
        if factor and isinstance(tree, ast.Call) and _called(tree) == "C":
            return translator.categorical(tree)
        if factor and (name := translator.column(tree)) is not None:
            return Expression(translator.text, Node("column", Use(name, "either")))
        return Expression(translator.text, translator.node(tree, wide=factor))
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise translator.refuse("it is not a valid expression") from error


def _called(tree: ast.expr) -> str:
    return ast.unparse(tree.func if isinstance(tree, ast.Call) else tree)


def _is_label(tree: ast.expr) -> bool:
    value = tree.value if isinstance(tree, ast.Constant) else None
    return isinstance(value, str) and parse(value)[0] != "date"


@dataclass
class Translator:
    """From Python's syntax tree to nodes."""

    text: str
    names: Names
    own_calls: ClassVar[tuple[str, ...]] = ("I", "C")

    def parsed(self, hidden: str) -> ast.expr:
        tree = ast.parse(hidden.strip(), mode="eval").body
        if sum(1 for _ in ast.walk(tree)) > _MAX_NODES:
            raise self.refuse(f"it has more than {_MAX_NODES} parts")
        return tree

    def refuse(self, reason: str) -> FormulaError:
        return FormulaError(f"Cannot use {self.text[:200]}: {reason.removesuffix('.')}.")

    def written(self, tree: ast.expr) -> str:
        return self.names.show(ast.unparse(tree))

    def column(self, tree: ast.expr) -> str | None:
        match tree:
            case ast.Name(alias):
                return self.names.column(alias)
            case ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
                return name
        return None

    def node(self, tree: ast.expr, *, wide: bool = False) -> Node:
        if (name := self.column(tree)) is not None:
            return Node("column", Use(name, "number"))
        match tree:
            case ast.Constant(value) if (found := parse(value))[0] == "date":
                return Node("constant", float(as_numbers(np.array([found[1]]))[0]))
            case ast.Constant(int(value) | float(value)):
                return Node("constant", parse(value)[1])
            case ast.Attribute(ast.Name("np" | "numpy"), "pi" | "e" as constant):
                return Node("constant", getattr(np, constant))
            case ast.BinOp(_, ast.BitXor()):
                raise self.refuse("write ** for a power, as in I(x**2), and not ^")
            case ast.BinOp(left, operator, right):
                return self.operate(operator, self.node(left), self.node(right))
            case ast.UnaryOp(unary, operand):
                return self.operate(unary, self.node(operand))
            case ast.BoolOp(connective, [first, *others]):
                result = self.node(first)
                for other in others:
                    result = self.operate(connective, result, self.node(other))
                return result
            case ast.Compare(left, [comparison], [right]):
                return self.compare(left, comparison, right)
            case ast.Compare():
                raise self.refuse("put each comparison in brackets, as in (x > 0) & (x < 1)")
            case ast.Call():
                return self.call(tree, wide)
        raise self.refuse(
            f"{self.written(tree)} is not allowed. If it is a column, put its name in backticks"
        )

    def operate(self, operator: ast.AST, *arguments: Node) -> Node:
        for kind, table in (("function", _ARITHMETIC), ("logic", _LOGIC)):
            if type(operator) in table:
                return Node(kind, table[type(operator)], arguments)
        raise self.refuse(f"the operator {type(operator).__name__} is not allowed")

    def compare(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Node:
        if any(isinstance(getattr(s, "op", None), ast.BitAnd | ast.BitOr) for s in (left, right)):
            raise self.refuse("put each comparison in brackets, as in (x > 0) & flag")
        equality = isinstance(operator, ast.Eq | ast.NotEq)
        if equality and isinstance(left, ast.Constant):
            left, right = right, left
        if isinstance(operator, ast.In | ast.NotIn):
            labels = self.labels(self.literal(right))
        elif equality and isinstance(right, ast.Constant) and isinstance(right.value, str):
            labels = self.labels([right.value])
        elif any(map(_is_label, (left, right))):
            raise self.refuse(
                "labels cannot be compared by their order. List those that you mean, as in "
                "I(dose in ['medium', 'high'])"
            )
        else:
            return self.operate(operator, self.node(left), self.node(right))
        if (name := self.column(left)) is None:
            raise self.refuse("only a column can be compared with labels")
        member = Node("member", (Use(name, "label"), labels))
        return member if isinstance(operator, ast.Eq | ast.In) else self.operate(ast.Not(), member)

    def call(self, tree: ast.Call, wide: bool) -> Node:
        name = re.sub(r"^(np|numpy)\.", "", _called(tree))
        if name in FUNCTIONS or name == "I":
            count = FUNCTIONS.get(name, 1)
            if len(tree.args) != count or tree.keywords:
                raise self.refuse(f"{name} takes {count} unnamed argument{'s' * (count > 1)}")
            arguments = tuple(self.node(argument) for argument in tree.args)
            return arguments[0] if name == "I" else Node("function", name, arguments)
        if name == "C" or (name in ("poly", "bs") and not wide):
            raise self.refuse(f"{name}(...) must stand on its own, to the right of ~")
        if advice := lacking.advice_on(name):
            raise self.refuse(advice)
        if name not in TRANSFORMS:
            hint = suggest(name, [*self.own_calls, *TRANSFORMS, *FUNCTIONS]).rstrip("?")
            raise self.refuse(f"{self.names.show(name)} is not a known transform. {hint}")
        given = self.bind(tree, TRANSFORMS[name], skip=1)
        options = TRANSFORMS[name] | {key: self.literal(value) for key, value in given.items()}
        for key, value in options.items():
            if value is not TRANSFORMS[name][key] and not _valid_option(key, value):
                raise self.refuse(f"{key}={value!r} is not supported")
        value = (name, options, self.written(tree), self.written(tree.args[0]))
        return Node("transform", value, (self.node(tree.args[0]),))

    def categorical(self, tree: ast.Call) -> Expression:
        given = self.bind(tree, {"contrasts": None, "levels": None}, skip=1)
        name = self.column(tree.args[0])
        root = self.node(tree.args[0]) if name is None else Node("column", Use(name, "label"))
        levels = self.labels(self.literal(given["levels"])) if "levels" in given else None
        spec = given.get("contrasts", ast.Name("Treatment"))
        coding = _called(spec).removeprefix("contr.").lower()
        if coding not in _CODINGS:
            raise self.refuse(
                f"{self.written(spec)} is not a known coding. Use Treatment('level'), Sum, "
                "Helmert, Diff or Poly"
            )
        bound = self.bind(spec, _CODINGS[coding]) if isinstance(spec, ast.Call) else {}
        options = {key: self.literal(value) for key, value in bound.items()}
        if "base" in options:
            (options["base"],) = self.labels([options["base"]])
            if levels and options["base"] not in levels:
                raise self.refuse(f"the reference {options['base']!r} is not among its levels")
        return Expression(self.text, root, coding, options, levels)

    def bind(self, tree: ast.Call, known: dict[str, Any], skip: int = 0) -> dict[str, ast.expr]:
        """The arguments after the first `skip`, by name."""
        given = dict(zip(known, tree.args[skip:], strict=False))
        for item in tree.keywords:
            given["base" if item.arg == "reference" else str(item.arg)] = item.value
        if len(given) + skip != len(tree.args) + len(tree.keywords) or given.keys() - known.keys():
            takes = ", ".join(["a column"] * skip + list(known)) or "no arguments"
            raise self.refuse(f"{_called(tree)} takes {takes}")
        return given

    def literal(self, tree: ast.expr) -> Any:
        try:
            return ast.literal_eval(tree)
        except (ValueError, TypeError) as error:
            reason = f"{self.written(tree)} must be a number, True, False, quoted text or a list"
            raise self.refuse(reason) from error

    def labels(self, values: Any) -> tuple[str, ...]:
        names = [label(value) for value in values] if isinstance(values, list | tuple) else []
        if not names or None in names or len(set(names)) < len(names):
            raise self.refuse(f"{values!r} is not a list of different labels")
        return tuple(map(str, names))


def _valid_option(key: str, value: Any) -> bool:
    if key in ("degree", "df"):
        return type(value) is int and 1 <= value <= (20 if key == "degree" else 100)
    if key == "extrapolation":
        return value in ("raise", "clip", "zero", "extend")
    if key == "include_intercept":
        return False
    numbers = value if key in ("knots", "alpha", "norms2") else [value]
    return (
        isinstance(numbers, list | tuple)
        and len(numbers) <= 100
        and all(isinstance(number, int | float) and abs(number) < 1e300 for number in numbers)
    )
