"""The first bytes of each format that is not plain text."""

import re

_STARTS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh\d(1AY|\x17rE)",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # or a frame to skip
    "xz": rb"\xfd7zXZ",
    "zip": rb"PK\x03\x04",
    "parquet": rb"PAR1",
    "feather": rb"ARROW1\x00\x00",
    "arrow stream": rb"\xff\xff\xff\xff",
    "xls": rb"\xd0\xcf\x11\xe0",
}
MAGIC_BYTES = 8


def binary_format(start: bytes) -> str | None:
    return next((name for name, magic in _STARTS.items() if re.match(magic, start)), None)
