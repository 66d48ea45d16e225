"""What the engines spell differently, and one statement rendered for any of them by sqlglot.

Queries are written once, in sqlglot's own SQL. Users' names, labels and SELECTs never enter that
text: a token stands for each until the statement has been rendered.
"""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

import sqlglot
from sqlglot import exp

from anyreg.arguments import one_of

_TOKEN = re.compile(r"\banyreg_verbatim_(\d+)\b")
_SPELLINGS = {"postgresql": "postgres", "pyspark": "spark", "sqlite3": "sqlite"}


@dataclass(frozen=True)
class Dialect:
    """Templates in the engine's own SQL, since sqlglot also emits functions that do not exist.

    `zoned`, `naive` and `written` give microseconds since 1970, whatever the connection's zone.
    `place` rises along the table's rows, and `first` picks a value by the least of a key.
    """

    name: str
    zoned: str
    naive: str
    written: str | None = None
    type_of: str | None = "TYPEOF({0})"
    without_nan: str = "NULLIF({0}, CAST('NaN' AS {double}))"
    place: str = "ROW_NUMBER() OVER ()"
    hashed: str | None = None
    first: str | None = None


def _by_offset(micros: str, zoned: str, naive: str, naive_micros: str | None = None) -> str:
    """A cast to the wrong one of the two types would drop the offset, or add the connection's."""
    return (
        "CASE WHEN {0} LIKE '%:%+%' OR {0} LIKE '%:%-%' OR {0} LIKE '%Z' "
        f"THEN {micros.format(f'CAST({{0}} AS {zoned})')} "
        f"ELSE {(naive_micros or micros).format(f'CAST({{0}} AS {naive})')} END"
    )


_EXTRACTED = "CAST(EXTRACT(EPOCH FROM {0}) * 1000000 AS BIGINT)"
# SQLite's own functions round to milliseconds, so the fraction is read apart.
_SQLITE_MICROS = (
    "CASE WHEN {0} NOT LIKE '____-__-__%' THEN NULL WHEN SUBSTR({0}, 20, 1) = '.' "
    "THEN 1000000 * STRFTIME('%s', SUBSTR({0}, 1, 19) || LTRIM(SUBSTR({0}, 21), '0123456789')) "
    "+ CAST(ROUND(1e6 * CAST(SUBSTR({0}, 20, 7) AS REAL)) AS INTEGER) "
    "ELSE 1000000 * STRFTIME('%s', {0}) END"
)
# They take a zone only as Z or +01:00.
_SQLITE_RESPELT = (
    "CASE WHEN {0} LIKE '% UTC' THEN SUBSTR({0}, 1, LENGTH({0}) - 4) "
    "WHEN {0} GLOB '*:*[+-][0-9][0-9]' THEN {0} || ':00' "
    "WHEN {0} GLOB '*:*[+-][0-9][0-9][0-9][0-9]' "
    "THEN SUBSTR({0}, 1, LENGTH({0}) - 2) || ':' || SUBSTR({0}, -2) END"
)
_SQLITE_TIME = f"COALESCE({_SQLITE_MICROS}, {_SQLITE_MICROS.format(_SQLITE_RESPELT)})"
# TIMESTAMPDIFF would move a time that the session's zone skips in spring.
_SPARK_NAIVE = (
    "CAST(1000000 * CAST(CAST({0} AS TIMESTAMP_NTZ) - TIMESTAMP_NTZ '1970-01-01 00:00:00' "
    "AS DECIMAL(20, 6)) AS BIGINT)"
)
_SPARK = Dialect(
    "spark",
    "UNIX_MICROS({0})",
    _SPARK_NAIVE,
    _by_offset("UNIX_MICROS({0})", "TIMESTAMP", "TIMESTAMP_NTZ", _SPARK_NAIVE),
    place="MONOTONICALLY_INCREASING_ID()",
    hashed="HASH({0})",
)
_BIGQUERY_TIME = "UNIX_MICROS(CAST({0} AS TIMESTAMP))"
_SNOWFLAKE_TIME = "DATE_PART(EPOCH_MICROSECOND, {0})"
_TRINO_TIME = "CAST(TO_UNIXTIME({0}) * 1e6 AS BIGINT)"
_REDSHIFT_TIME = "DATEDIFF(MICROSECOND, TIMESTAMP '1970-01-01', CAST({0} AS TIMESTAMP))"
_IF_NAN = "IF(IS_NAN({0}), NULL, {0})"
DIALECTS = {
    one.name: one
    for one in (
        Dialect(
            "duckdb",
            "EPOCH_US(CAST({0} AS TIMESTAMPTZ))",  # it takes no zoned nanoseconds
            "EPOCH_US({0})",
            _by_offset("EPOCH_US({0})", "TIMESTAMPTZ", "TIMESTAMP"),
            hashed="HASH({0})",
            first="ARG_MIN_NULL",
        ),
        Dialect("sqlite", _SQLITE_TIME, _SQLITE_TIME, _SQLITE_TIME, without_nan="{0}"),
        Dialect(
            "postgres",
            _EXTRACTED,
            _EXTRACTED,
            _by_offset(_EXTRACTED, "TIMESTAMPTZ", "TIMESTAMP"),
            type_of="CAST(PG_TYPEOF({0}) AS TEXT)",
            hashed="HASHTEXT(CAST({0} AS TEXT))",
        ),
        _SPARK,
        replace(_SPARK, name="databricks"),
        Dialect(
            "bigquery",
            _BIGQUERY_TIME,
            _BIGQUERY_TIME,
            without_nan=_IF_NAN,
            place="FARM_FINGERPRINT(TO_JSON_STRING(given))",
        ),
        Dialect("snowflake", _SNOWFLAKE_TIME, _SNOWFLAKE_TIME, type_of=None, place="SEQ8()"),
        Dialect(
            "trino",
            _TRINO_TIME,
            _TRINO_TIME.format("WITH_TIMEZONE(CAST({0} AS TIMESTAMP(6)), 'UTC')"),
            without_nan=_IF_NAN,
        ),
        Dialect("redshift", _REDSHIFT_TIME, _REDSHIFT_TIME, type_of=None),
    )
}


def known_dialect(name: str) -> Dialect | None:
    return DIALECTS.get(_SPELLINGS.get(name.lower(), name.lower()))


def dialect_named(name: str) -> Dialect:
    if (found := known_dialect(str(name))) is None:
        one_of("dialect", name, list(DIALECTS))
    return found or DIALECTS[name]


class Writer:
    """Holds the pieces that are in the engine's SQL already."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._pieces: dict[str, int] = {}

    def verbatim(self, text: str) -> str:
        return f"anyreg_verbatim_{self._pieces.setdefault(text, len(self._pieces))}"

    def name(self, name: str, *, quoted: bool = True) -> str:
        """In the engine's SQL."""
        return exp.Identifier(this=name, quoted=quoted).sql(self.dialect.name)

    def type_name(self, name: str) -> str:
        return _rendered(f"CAST(x AS {name})", self.dialect.name, False)[len("CAST(x AS ") : -1]

    def text(self, value: str) -> str:
        literal = exp.Literal.string(value).sql(self.dialect.name)
        if self.dialect.name in ("spark", "databricks"):  # which would substitute ${a}
            literal = literal.replace("${", r"$\u007B")
        return self.verbatim(literal)

    def rendered(self, statement: str, *, pretty: bool = False) -> str:
        pieces = list(self._pieces)
        text = _rendered(statement, self.dialect.name, pretty)
        return _TOKEN.sub(lambda found: pieces[int(found[1])], text)


@lru_cache(maxsize=64)
def _rendered(statement: str, dialect: str, pretty: bool) -> str:
    tree = sqlglot.parse_one(statement)
    if dialect == "sqlite":  # which would compute a column anew wherever it is used
        for part in tree.find_all(exp.CTE):
            part.set("materialized", True)
    return tree.sql(dialect, copy=False, pretty=pretty)


class Chain:
    """A statement's named parts. Each reads the one before unless it says otherwise."""

    def __init__(self) -> None:
        self._parts: dict[str, str] = {}
        self.last = ""

    def add(self, name: str, select: str) -> str:
        self.last = f"anyreg_{name}"  # so that it hides none of the user's tables
        self._parts[self.last] = select
        return self.last

    def extend(self, name: str, columns: dict[str, str]) -> str:
        return self.add(name, f"SELECT *, {aliased(columns)} FROM {self.last}")

    def ending(self, select: str) -> str:
        parts = ", ".join(f"{name} AS ({part})" for name, part in self._parts.items())
        return f"WITH {parts} {select}"


def aliased(columns: dict[str, str]) -> str:
    return ", ".join(
        name if name == text else f"{text} AS {name}" for name, text in columns.items()
    )


def double(value: float) -> str:
    """A plain 0.01 would be a decimal, whose powers Spark rounds."""
    text = repr(float(value))
    return f"CAST({text}{'e0' * ('e' not in text)} AS DOUBLE)"


def floor(value: str) -> str:
    return f"CAST(FLOOR({value}) AS DOUBLE)"


def rounded(value: str, rounder: float) -> str:
    """As `timeline.rounded`."""
    scaled = f"{value} * {double(rounder)}"
    return f"{scaled} - ({scaled} - {value})"


def flag(condition: str) -> str:
    return {"TRUE": "1", "FALSE": "0"}.get(condition, f"CASE WHEN {condition} THEN 1 ELSE 0 END")


def only(condition: str, value: str) -> str:
    """NULL where the condition fails."""
    return value if condition == "TRUE" else f"CASE WHEN {condition} THEN {value} END"


def every(*conditions: str) -> str:
    return _joined(conditions, " AND ", "TRUE", "FALSE")


def some(*conditions: str) -> str:
    return _joined(conditions, " OR ", "FALSE", "TRUE")


def negated(condition: str) -> str:
    return {"TRUE": "FALSE", "FALSE": "TRUE"}.get(condition, f"(NOT ({condition}))")


def _joined(conditions: tuple[str, ...], word: str, neutral: str, decisive: str) -> str:
    left = [one for one in dict.fromkeys(conditions) if one != neutral]
    if decisive in left or not left:
        return decisive if left else neutral
    return left[0] if len(left) == 1 else f"({word.join(left)})"
