"""A table or a SELECT, its columns' types, and each column as a number, a time or a label."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import sqlglot
from sqlglot import TokenType
from sqlglot.errors import SqlglotError

from anyreg.arrays import LARGEST
from anyreg.errors import DataError, OptionError
from anyreg.experiment.sql.dialects import Writer, double, every, negated, only, some
from anyreg.experiment.sql.engines import Engine
from anyreg.reading.cells import ColumnError
from anyreg.reading.durations import DAY
from anyreg.reading.intake import Use
from anyreg.reading.spelling import NO_VALUE, WORDS, parse
from anyreg.wording import suggest

DATED = ("naive", "zoned", "written")
_SELECT = re.compile(r"(?is)\s*(\(|--|/\*|(select|with|from|values)[\s(*])")
_WRITES = re.compile(r"(?i)\s*(insert|update|delete|drop|create|alter|copy|merge|truncate)\s.*\s")
_PART = r'"(?:[^"]|"")+"|`[^`]+`|[^."`]+'
_ANSWERS = {word: value for word, (_, value) in WORDS.items()} | {"1": 1.0, "0": 0.0}
_CAST_OR_COMPARE = (
    "Cast it in a SELECT or, if it holds labels, compare it with one, as in plan == 'pro'."
)
# Of a column with no value.
_TYPELESS = ("", "void", '"null"')
# The first that fits the engine's name for a type. Any other is read as text.
_KINDS = {
    "nested": r".*(\[|<|struct|map\(|union\(|json|blob|bytea|binary|interval)",
    "text": r"enum",
    "flag": r"bool",
    "zoned": r"timestamp.* with time zone|timestamptz",
    "naive": r"timestamp|date",
    "written": r"written",
    "whole": r"u?(tiny|small|big|huge)?int(eger|\d*)$",
    "real": r"double|float|real|decimal|(big)?numeric",
}


class Fault(NamedTuple):
    finding: str
    remedy: str = "Correct them, or leave them out with a SELECT."


class Relation:
    """Until it is `described`, a column is presumed to have the type that its use suggests.

    `complete` has the columns that are known to have no blank.
    """

    def __init__(self, table: str, writer: Writer) -> None:
        self._writer, self._table = writer, table
        self.source = f"{writer.verbatim(_source(table, writer))} AS given"
        self.names: list[str] | None = None
        self.complete: Collection[str] = ()
        self.joins_as_text = False
        self._types: dict[str, str] = {}
        self._kinds: dict[str, str] = {}

    def describe(self, engine: Engine) -> None:
        self.names = engine.names(f"SELECT * FROM {self.source} WHERE 1 = 0")
        names = [name for name in self.names if self.names.count(name) == 1]
        if not (template := self._writer.dialect.type_of):
            return
        types = [self._writer.verbatim(template.format(self._native(name))) for name in names]
        rows = (
            f"FROM (SELECT 1 AS one) AS one LEFT JOIN (SELECT * FROM {self.source} WHERE 1 = 0) "
            "AS given ON 1 = 1"
        )
        if self._writer.dialect.name == "sqlite":  # whose cells have types, and columns none
            types, rows = list(map(self._first_type, names, types)), ""
        listed = ", ".join(f"{one} AS type_{at}" for at, one in enumerate(types))
        found = engine.answer(f"SELECT {listed} {rows}", len(types)).labels.values()
        self._types = {name: (own[0] or "").lower() for name, own in zip(names, found, strict=True)}
        self._kinds = {name: self._kind(own) for name, own in self._types.items()}

    def selected(self) -> list[str] | None:
        """The columns that a SELECT names, with no database to ask."""
        try:
            parsed: Any = sqlglot.parse_one(self._table, self._writer.dialect.name)
            return None if parsed.is_star else parsed.named_selects or None
        except (SqlglotError, AttributeError):
            return None

    def spelt(self, column: str) -> str:
        """As the table spells it. SQLite would read a misspelt name as text."""
        if self.names is None:
            return column
        alike = [name for name in self.names if name == column] or [
            name for name in self.names if name.casefold() == column.casefold()
        ]
        if not alike:
            raise ColumnError(f"There is no column {column!r}. {suggest(column, self.names)}")
        if len(alike) > 1:
            raise DataError(f"{len(alike)} columns are named {column!r}. Rename all but one.")
        return alike[0]

    def kind(self, column: str, presumed: str = "real") -> str:
        return self._kinds.get(self.spelt(column), presumed)

    def is_typeless(self, column: str) -> bool:
        return self._types.get(self.spelt(column)) in _TYPELESS

    def time_kind(self, column: str) -> str:
        usual = "zoned" if self._writer.dialect.name in ("spark", "databricks") else "naive"
        kind = self.kind(column, usual)
        return "written" if kind == "text" and self._writer.dialect.written else kind

    def is_categorical(self, use: Use) -> bool:
        return use.role == "label" or (use.role == "either" and self.kind(use.column) == "text")

    def is_flag(self, use: Use) -> bool:
        """Text that stands for a number must be yes or no."""
        kind = self.kind(use.column)
        return kind == "flag" or (kind == "text" and use.role == "number")

    def time(self, column: str) -> str:
        """Microseconds since 1970, or the column's own numbers."""
        if (kind := self.time_kind(column)) not in DATED:
            return self.number(Use(column, "number"))
        native = self._native(column)
        native = f"NULLIF({native}, '')" if kind == "written" else native
        return self._writer.verbatim(getattr(self._writer.dialect, kind).format(native))

    def zones(self, column: str) -> tuple[str, str]:
        """Whether a time states a zone, and whether that may be any but UTC.

        A type with a zone keeps only the instant.
        """
        if (kind := self.time_kind(column)) != "written":
            return ("TRUE", "TRUE") if kind == "zoned" else ("FALSE", "FALSE")
        offset, utc = (
            some(*(f"{self._cell(column)} LIKE '%:%{ending}'" for ending in endings))
            for endings in (("+%", "-%"), ("Z", "UTC", "GMT", "+00", "+0000", "+00:00"))
        )
        return some(offset, utc), every(offset, negated(utc))

    def number(self, use: Use) -> str:
        """A double, since whole numbers overflow and decimals round. Dates are days."""
        column, writer = use.column, self._writer
        kind, cell = self.kind(column), self._cell(column)
        if kind in DATED:
            return f"(CAST({self.time(column)} AS DOUBLE) / {double(DAY)})"
        if kind == "flag":
            return f"CAST(CASE WHEN {cell} THEN 1 WHEN NOT {cell} THEN 0 END AS DOUBLE)"
        if self.is_flag(use):
            word = f"LOWER(TRIM({self.label(column)}))"
            cases = " ".join(f"WHEN '{one}' THEN {value:g}" for one, value in _ANSWERS.items())
            return f"CAST(CASE {word} {cases} END AS DOUBLE)"
        if kind not in ("whole", "real"):
            raise DataError(f"Column {column!r} does not hold numbers. {_CAST_OR_COMPARE}")
        if column in self.complete:
            return f"CAST({cell} AS DOUBLE)"
        if writer.dialect.name == "sqlite":  # which would cast any text to 0
            return f"CAST(NULLIF({cell}, '') AS DOUBLE)"
        name = writer.type_name("DOUBLE")
        cast = f"CAST({self._native(column)} AS {name})"
        exact = kind == "whole"
        return writer.verbatim(
            cast if exact else writer.dialect.without_nan.format(cast, double=name)
        )

    def label(self, column: str) -> str:
        """Text or a number, which `spelling.label` spells."""
        kind, cell = self.kind(column, "text"), self._cell(column)
        if kind == "nested":
            raise DataError(f"Column {column!r} holds neither numbers, dates nor text.")
        if kind == "flag":
            return f"CASE WHEN {cell} THEN 'True' WHEN NOT {cell} THEN 'False' END"
        if kind == "real":
            return self.number(Use(column, "number"))
        if kind == "whole" and self._writer.dialect.name != "sqlite":
            return cell
        return f"NULLIF(CAST({cell} AS TEXT), '')"

    def identity(self, column: str) -> str:
        """A unit's id, which another table's can be joined to. 7, 7.0 and '7.0' are one."""
        kind = self.kind(column, "presumed")
        if kind == "text":
            return f"CAST({_without_point(self.label(column))} AS TEXT)"
        if not self.joins_as_text:
            if kind == "whole" and self._writer.dialect.name == "sqlite":
                return f"NULLIF({self._cell(column)}, '')"
            return self._cell(column) if kind == "presumed" else self.label(column)
        own = self.label(column)
        if kind == "real":
            whole = only(f"{own} = FLOOR({own})", f"CAST(CAST({own} AS BIGINT) AS TEXT)")
            own = f"COALESCE({whole}, CAST({own} AS TEXT))"
        return f"CAST({own} AS TEXT)"

    def has(self, use: Use) -> str:
        if use.column in self.complete:
            return "TRUE"
        if self.is_categorical(use) and self.kind(use.column, "text") != "real":
            return f"{self.label(use.column)} IS NOT NULL"
        if use.role == "either" and self.kind(use.column, "nested") == "nested":
            return f"{self._cell(use.column)} IS NOT NULL"
        return f"{self.number(use)} IS NOT NULL"

    def among(self, use: Use, labels: Sequence[str]) -> str:
        """Whether a cell is one of these, as `spelling.label` spells them."""
        parsed = list(map(parse, labels))
        kind = self.kind(use.column, "real" if parsed[0][0] == "number" else "text")
        if kind == "text":
            cell = self.label(use.column)
            if all(found == "flag" for found, _ in parsed):
                cell, labels = f"LOWER({cell})", [one.lower() for one in labels]
            values = list(map(self._writer.text, labels))
        elif kind in DATED:
            cell = self.time(use.column)
            values = [str(one.view(np.int64)) for found, one in parsed if found == "date"]
        else:
            cell = self._cell(use.column) if kind == "whole" else self.number(use)
            values = [
                text if kind == "whole" and found == "number" else double(one)
                for text, (found, one) in zip(labels, parsed, strict=True)
                if found in ("number", "flag") and np.isfinite(one)
            ]
        return f"{cell} IN ({', '.join(values)})" if values else "1 = 0"

    def faults(self, use: Use, *, is_time: bool = False) -> dict[Fault, str]:
        """What a cell may be that is not allowed, with the condition for it."""
        column, cell = use.column, self._cell(use.column)
        kind = self.time_kind(column) if is_time else self.kind(column)
        if kind == "written":
            unread = every(f"{cell} <> ''", f"{self.time(column)} IS NULL")
            return {Fault(f"Column {column!r} is no date such as 2027-02-01 14:30:00"): unread}
        if kind == "text" and self.is_flag(use):
            blanks = ", ".join(map(self._writer.text, sorted(NO_VALUE)))
            unread = f"{self.number(use)} IS NULL AND TRIM({self.label(column)}) NOT IN ({blanks})"
            finding = f"Column {column!r} does not hold numbers, and is neither yes nor no"
            return {Fault(finding, _CAST_OR_COMPARE): unread}
        if kind not in ("whole", "real"):
            return {}
        if use.role == "label":
            fault = Fault(
                f"Column {column!r} is too large a float or decimal to be an exact label",
                "Store ids as integers or text.",
            )
            return {fault: self._is_rounded(column)}
        found = {}
        if self._writer.dialect.name == "sqlite":
            found[Fault(f"Column {column!r} holds numbers, but text")] = every(
                f"TYPEOF({cell}) IN ('text', 'blob')", f"{cell} <> ''"
            )
        if kind == "real":
            beyond = f"ABS({self.number(use)}) > {double(LARGEST)}"
            found[Fault(f"Column {column!r} is infinite or beyond ±{LARGEST:g}")] = beyond
        return found

    def _is_rounded(self, column: str) -> str:
        """Whether a number is so large that its neighbours would be read as the same."""
        if self._writer.dialect.name == "sqlite":
            is_float, digits = f"TYPEOF({self._cell(column)}) = 'real'", 53
        else:
            is_float = "TRUE" if self.kind(column) == "real" else "FALSE"
            digits = 24 if self._types.get(self.spelt(column)) in ("float", "real") else 53
        return every(is_float, f"ABS({self.number(Use(column, 'number'))}) >= {double(2**digits)}")

    def _native(self, column: str) -> str:
        # A name that the database has not spelt is left for it to fold, where it can be.
        plain = self.names is None and _folds(column, self._writer)
        return f"given.{self._writer.name(self.spelt(column), quoted=not plain)}"

    def _cell(self, column: str) -> str:
        return self._writer.verbatim(self._native(column))

    def _first_type(self, name: str, type_of: str) -> str:
        time = self._writer.verbatim(self._writer.dialect.naive.format(self._native(name)))
        return (
            f"(SELECT CASE WHEN {time} IS NOT NULL THEN 'written' ELSE {type_of} END "
            f"FROM {self.source} WHERE {self._cell(name)} <> '' LIMIT 1)"
        )

    def _kind(self, name: str) -> str:
        if name == "timestamp" and self._writer.dialect.name in ("spark", "databricks"):
            return "zoned"
        if name in _TYPELESS:
            return "real"
        return next((kind for kind, form in _KINDS.items() if re.match(form, name)), "text")


def _without_point(text: str) -> str:
    """A whole number loses its decimal point and the zeros after it, as in `spelling.label`."""
    short = f"RTRIM({text}, '0')"
    is_whole = f"{text} LIKE '%_.%' AND LTRIM({short}, '+-0123456789') = '.'"
    return f"CASE WHEN {is_whole} THEN RTRIM({short}, '.') ELSE {text} END"


def _folds(name: str, writer: Writer) -> bool:
    return writer.dialect.name == "snowflake" and name.isascii() and name.isidentifier()


def _source(table: str, writer: Writer) -> str:
    """In the engine's SQL. As a subquery a SELECT cannot write, if it cannot break out."""
    if _WRITES.match(table):
        raise OptionError("Query only reads. Give the name of a table, or one SELECT.")
    if not _SELECT.match(table):
        dotted = re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART}))*", table := table.strip())
        return ".".join(
            writer.name(part[1:-1].replace('""', '"'))
            if dotted and part[0] in '"`'
            else writer.name(part, quoted=not _folds(part, writer))
            for part in (re.findall(_PART, table) if dotted else [table])
        )
    try:
        tokens = sqlglot.tokenize(table, writer.dialect.name)
    except SqlglotError:
        raise OptionError("The SELECT has a quote or a comment that never ends.") from None
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        table = table[: tokens.pop().start]
    kinds = [token.token_type for token in tokens]
    depth = np.cumsum([(kind == TokenType.L_PAREN) - (kind == TokenType.R_PAREN) for kind in kinds])
    if not kinds or TokenType.SEMICOLON in kinds or depth.min() < 0 or depth[-1]:
        raise OptionError("Query takes one SELECT, whose brackets match.")
    return f"(\n{table.strip()}\n)"
