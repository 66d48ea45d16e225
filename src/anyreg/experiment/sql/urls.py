"""Open the database that a URL names. No message shows the URL, which may hold a password."""

import os
import re
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from anyreg.errors import DataError, OptionError
from anyreg.experiment.sql.dialects import known_dialect
from anyreg.experiment.sql.engines import explained

_URL = re.compile(r"([a-z]\w*)(?:\+\w+)?://(.*)", re.IGNORECASE | re.DOTALL)
_SUFFIXES = {".duckdb": "duckdb", ".ddb": "duckdb", ".sqlite": "sqlite", ".sqlite3": "sqlite"}
_DRIVERS = {
    "duckdb": ("duckdb", "duckdb"),
    "sqlite": ("sqlite3", "a Python with SQLite"),
    "postgres": ("psycopg", "'psycopg[binary]'"),
    "spark": ("pyspark.sql", "pyspark"),
}


def split_url(url: str) -> tuple[str, str]:
    """The dialect, and what follows its scheme.

    >>> split_url("postgresql+psycopg://db/shop"), split_url("shop.duckdb")
    (('postgres', 'db/shop'), ('duckdb', '/shop.duckdb'))
    """
    found = _URL.fullmatch(url)
    scheme, rest = found.groups() if found else (_SUFFIXES.get(Path(url).suffix, url), f"/{url}")
    if (dialect := known_dialect(scheme)) is None:
        raise OptionError(
            "Write --database as postgresql://user@host/name, duckdb:///file, sqlite:///file or "
            "spark://host:port."
        )
    return dialect.name, "" if scheme == url else rest


def connect(url: str) -> tuple[Any, Any]:
    """The connection, and the function that closes it. Files are opened read-only."""
    dialect, rest = split_url(url)
    if dialect not in _DRIVERS:
        raise OptionError(
            f"--database cannot connect to {dialect}. Print its query with --show-sql, or give its "
            "connection to anyreg.Query in Python."
        )
    module, package = _DRIVERS[dialect]
    try:
        driver = import_module(module)
    except ImportError:
        raise OptionError(
            f"A {dialect} database needs its driver: pip install {package}."
        ) from None
    path = _file(rest) if dialect in ("duckdb", "sqlite") else ""
    if dialect == "sqlite" and not path:
        raise OptionError("Name the database's file, as in sqlite:///shop.sqlite.")
    with explained("Cannot open the database", _secrets(rest)):
        if dialect == "spark":
            master = rest if rest.startswith("local") else f"spark://{rest}"
            builder = driver.SparkSession.builder
            session = (builder.master(master) if rest else builder).getOrCreate()
            return session, session.stop
        if dialect == "postgres":
            connection = driver.connect(f"postgresql://{rest}")
        elif dialect == "sqlite":
            connection = driver.connect(f"{Path(path).absolute().as_uri()}?mode=ro", uri=True)
        else:
            connection = driver.connect(path, read_only=True) if path else driver.connect()
        return connection, connection.close


def _file(rest: str) -> str:
    """After three slashes the path is relative, as SQLAlchemy has it, unless only / holds it."""
    if (path := rest.removeprefix("/")) in ("", ":memory:"):
        return ""
    found = next((one for one in (path, rest, unquote(path)) if os.path.isfile(one)), None)
    if found is None:
        raise DataError(
            f"There is no database file {re.split('[?]', path.rpartition('@')[2])[0]!r}."
        )
    return found


def _secrets(rest: str) -> list[str]:
    """Also its parts, since a driver may take an unescaped / or @ in it for the password's end."""
    found = re.findall(r"(?i)password=([^&]*)", rest)
    found.append(rest.rpartition("@")[0].partition(":")[2])
    found += [part for one in found for part in re.split(r"[/@?:#&=]", one) if len(part) > 2]
    return [*found, *map(unquote, found)]
