"""The data files of a folder or glob, and the columns that Hive writes into their paths."""

import glob
import os
import re
from pathlib import Path
from urllib.parse import unquote

from anyreg.errors import DataError

# What Spark, Office and Windows leave beside the data. glob itself skips hidden files.
_LITTER = re.compile(r"_[^=]*$|~\$|Thumbs\.db|desktop\.ini")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# Such tables keep replaced and deleted rows in their folder. Each has its mark, and its reader.
_LOGGED_TABLES = {
    "a Delta": ("_delta_log", "deltalake.DeltaTable(path).to_pyarrow_table()"),
    "an Iceberg": ("metadata/*.metadata.json*", "pyiceberg's table.scan().to_arrow()"),
    "a Hudi": (".hoodie", "Spark or the hudi package"),
}


def data_files(pattern: str) -> list[str]:
    """The files that match, in natural order."""
    from natsort import natsorted, ns

    parts = Path(re.sub(r"\[([*?[])]", "x", pattern)).parts  # an escaped name is no pattern
    depth = next((at for at, part in enumerate(parts) if glob.escape(part) != part), 0)
    matches = [Path(path) for path in glob.glob(pattern, recursive=True) if os.path.isfile(path)]
    for folder in sorted({parent for path in matches for parent in path.absolute().parents}):
        _refuse_logged_table(folder)
    found = [
        str(path)
        for path in matches
        if "_temporary" not in path.parts and not any(map(_LITTER.match, path.parts[depth:]))
    ]
    return natsorted(found, alg=ns.PATH)


def partition_of(path: str) -> dict[str, str | None]:
    """The columns in the names of a file's folders.

    >>> partition_of("/sales/region=north%20east/day=__HIVE_DEFAULT_PARTITION__/0.parquet")
    {'region': 'north east', 'day': None}
    """
    folders = Path(os.path.abspath(os.path.expanduser(path))).parts[:-1]
    pairs = (map(unquote, name.split("=", 1)) for name in folders if "=" in name[1:])
    return {name: None if value in (_HIVE_NULL, "") else value for name, value in pairs}


def _refuse_logged_table(folder: Path) -> None:
    for kind, (mark, reader) in _LOGGED_TABLES.items():
        if glob.glob(mark, root_dir=folder):
            raise DataError(
                f"{str(folder)!r} is {kind} table, whose files also hold replaced and deleted "
                f"rows. Read it with {reader} and pass the frame, or export it to Parquet."
            )
