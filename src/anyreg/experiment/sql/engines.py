"""Runs SELECTs on the caller's connection, and leaves it as it was."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Floats
from anyreg.errors import DataError, OptionError
from anyreg.experiment.sql.dialects import DIALECTS, Dialect, Writer, dialect_named, known_dialect
from anyreg.experiment.sql.query import Query

_DRIVERS = {"psycopg": "postgres", "psycopg2": "postgres", "pg8000": "postgres"}
_SECRET = re.compile(
    r"(?i)((?:password|pwd|secret|token)\w*\s*[= ]\s*(?=')|password=)('[^']*'|\S+)"
)
_USER_INFO = re.compile(r"(://[^/:\s]*:)\S*@")
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Fetched:
    """A statement's columns by name: `labels` as they came, and the rest as numbers or NaN."""

    labels: dict[str, NDArray[np.object_]]
    numbers: dict[str, Floats]
    size: int

    def __getitem__(self, name: str) -> Floats:
        """A sum that was not asked for, or had no terms, is 0."""
        found = self.numbers.get(name, np.zeros(self.size))
        return np.where(np.isnan(found), 0.0, found)

    def total(self, name: str) -> int:
        return round(float(self[name].sum()))

    @property
    def kept(self) -> "Fetched":
        """The cells of the members that count."""
        return self.where(self["kept"] == 1)

    def where(self, rows: Any) -> "Fetched":
        return Fetched(
            {name: column[rows] for name, column in self.labels.items()},
            {name: column[rows] for name, column in self.numbers.items()},
            len(np.arange(self.size)[rows]),
        )


class Engine:
    def __init__(self, query: Query) -> None:
        # SQLAlchemy's pool wraps the driver's connection.
        self._connection = getattr(query.connection, "dbapi_connection", query.connection)
        self._is_spark = hasattr(self._connection, "createDataFrame")
        self.dialect = dialect_named(query.dialect) if query.dialect else self._driver_dialect()
        self.writer = Writer(self.dialect)

    @contextmanager
    def reading(self) -> Iterator[None]:
        with ExitStack() as undo:
            with explained("The connection cannot be used"):
                if self._is_spark:
                    settings, name = self._connection.conf, "spark.sql.variable.substitute"
                    undo.callback(settings.set, name, settings.get(name, "true"))
                    settings.set(name, "false")
                elif self.dialect.name == "postgres":
                    self._begin_read_only(undo)
            yield

    def names(self, statement: str) -> list[str]:
        with self._result(statement) as (names, _):
            return names

    def answer(self, statement: str, labels: int = 0) -> Fetched:
        """The first so many columns are labels."""
        texts, numbers = [], []
        with self._result(statement) as (names, batches):
            names = [name.lower() for name in names]
            for batch in batches:
                rows = [tuple(row.values() if isinstance(row, Mapping) else row) for row in batch]
                texts.append(np.array([row[:labels] for row in rows], object))
                numbers.append(np.array([row[labels:] for row in rows], np.float64))
        own = np.vstack([np.zeros((0, labels), object), *texts])
        rest = np.vstack([np.zeros((0, len(names) - labels)), *numbers])
        return Fetched(
            dict(zip(names[:labels], own.T, strict=True)),
            dict(zip(names[labels:], rest.T, strict=True)),
            len(rest),
        )

    @contextmanager
    def _result(self, statement: str) -> Iterator[tuple[list[str], Iterator[Sequence[Any]]]]:
        text, connection = self.writer.rendered(statement), self._connection
        with explained("The database could not run the query"), ExitStack() as stack:
            if self._is_spark:
                frame = connection.sql(text)
                yield frame.columns, filter(None, (frame.collect() for _ in range(1)))
                return
            # DuckDB's cursor is another connection, which would not see temporary tables.
            native = hasattr(connection, "fetchnumpy")
            cursor = connection if native else stack.enter_context(closing(connection.cursor()))
            cursor.execute(text)  # with no parameters, so that % and ? mean nothing
            batches = iter(lambda: list(cursor.fetchmany(_ROWS_AT_ONCE)), [])
            yield [column[0] for column in cursor.description], batches

    def _command(self, *texts: str) -> None:
        with closing(self._connection.cursor()) as cursor:
            for text in texts:
                cursor.execute(text)

    def _begin_read_only(self, undo: ExitStack) -> None:
        """In PostgreSQL a SELECT opens a transaction, and an error spoils an open one."""
        connection, mode = self._connection, "ISOLATION LEVEL REPEATABLE READ READ ONLY"

        def quietly(*texts: str) -> None:
            with suppress(Exception):  # a lost connection has been reported already
                self._command(*texts)

        status = getattr(getattr(connection, "info", None), "transaction_status", None)
        if status != 0:  # in a transaction, or the driver does not say
            try:
                self._command("SAVEPOINT anyreg")
            except Exception:
                if status is not None:
                    raise
            else:
                undo.callback(quietly, "ROLLBACK TO SAVEPOINT anyreg", "RELEASE SAVEPOINT anyreg")
                self._command("SET LOCAL transaction_read_only = on")
                return
        if status is None or connection.autocommit:
            self._command(f"BEGIN {mode}")
            undo.callback(quietly, "ROLLBACK")
        else:
            self._command(f"SET TRANSACTION {mode}")
            undo.callback(lambda: connection.closed or connection.rollback())

    def _driver_dialect(self) -> Dialect:
        if self._is_spark:
            return DIALECTS["spark"]
        modules = " ".join(kind.__module__ for kind in type(self._connection).__mro__)
        if hasattr(self._connection, "adbc_get_info"):
            with explained("The connection cannot be used"):
                modules = str(self._connection.adbc_get_info().get("vendor_name"))
        for word in re.findall(r"[a-z\d]+", modules.lower()):
            if found := known_dialect(_DRIVERS.get(word, word)):
                return found
        raise OptionError(
            f"The SQL of a {type(self._connection).__name__} is not known. Give Query a dialect: "
            f"{', '.join(DIALECTS)}."
        )


@contextmanager
def explained(what: str, secrets: Sequence[str] = ()) -> Iterator[None]:
    """A driver's error as one of ours, with no password and no traceback that could show one."""
    try:
        yield
        return
    except Exception as error:  # drivers share no base class
        said = re.split(r"\n\s*(?:LINE \d|JVM stack|== SQL|'?Project|'?\w+Limit)", str(error))[0]
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        said = said.replace(secret, "***")
    said = _USER_INFO.sub(r"\1***@", _SECRET.sub(r"\1***", said))
    raise DataError(f"{what}: {' '.join(said.split())[:400].rstrip('.')}.") from None
