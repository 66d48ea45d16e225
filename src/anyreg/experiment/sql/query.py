"""A table that stays in its database."""

from dataclasses import KW_ONLY, dataclass, field
from importlib.util import find_spec
from typing import Any

from anyreg.errors import OptionError


@dataclass(frozen=True, eq=False)
class Query:
    """A table that the database sums itself. It is only read, and only sums come back.

    It needs the extra `anyreg[sql]`.

    Parameters
    ----------
    connection
        An open DB-API, ADBC or DuckDB connection, or a SparkSession. It stays open.
    table
        The name of a table or a view, or one SELECT in the database's own SQL.
    dialect
        Such as "postgres", if the driver does not show it.

    >>> import sqlite3
    >>> from anyreg import Experiment
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE visits (arm, paid)")
    >>> rows = [(arm, at % k == 0) for arm, k in [("a", 10), ("b", 3)] for at in range(900)]
    >>> _ = database.executemany("INSERT INTO visits VALUES (?, ?)", rows)
    >>> Experiment("arm", "paid").update(Query(database, "visits")).summary()[0]["decision"]
    'better'
    """

    # Either may hold a password.
    connection: Any = field(repr=False)
    table: str = field(repr=False)
    _: KW_ONLY
    dialect: str | None = None

    def __post_init__(self) -> None:
        require_extra()
        if not any(hasattr(self.connection, name) for name in ("cursor", "createDataFrame")):
            wrapped = hasattr(self.connection, "dialect")
            raise OptionError(
                "Query needs an open DB-API, ADBC or DuckDB connection, or a SparkSession, not a "
                f"{type(self.connection).__name__}."
                + " With SQLAlchemy, give engine.raw_connection()."
                * wrapped
            )
        if not (isinstance(self.table, str) and self.table.strip()):
            raise OptionError("Query needs the name of a table, or a SELECT, as text.")


def require_extra() -> None:
    if find_spec("sqlglot") is None:
        raise OptionError("Databases need the extra sql: pip install 'anyreg[sql]'.")
