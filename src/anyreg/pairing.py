"""Rows are paired by position, so pandas objects that meet must agree on their index."""

import sys
from collections.abc import Mapping
from typing import Any

from anyreg.errors import DataError


def require_same_index(given: Mapping[str, Any]) -> None:
    """Refuse Series and frames of one length whose indexes differ.

    Aligning them would be a guess: after `reset_index`, the same labels name other rows.
    """
    if (pandas := sys.modules.get("pandas")) is None:
        return
    labelled = (pandas.Series, pandas.DataFrame)
    indexes = [(name, one.index) for name, one in given.items() if isinstance(one, labelled)]
    for name, index in indexes[1:]:
        first, expected = indexes[0]
        if len(index) == len(expected) and not index.equals(expected):
            raise DataError(
                f"{first!r} and {name!r} have different pandas indexes, so their rows may not "
                "belong together. To pair them by label, give both one index with .reindex(...); "
                "to pair them by position, pass .to_numpy()."
            )
