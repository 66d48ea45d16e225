"""Users' text, made harmless to display. Free of NumPy, so error messages can use it."""

import re

# Control codes, line separators, direction overrides and lone surrogates.
_HIDDEN = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    r"""Spell out the characters that a display would obey instead of showing.

    >>> print(visible("größe\x1b[2J\n"))
    größe\x1b[2J\n
    """
    return _HIDDEN.sub(lambda match: ascii(match[0])[1:-1], text)


def spreadsheet_text(text: str) -> str:
    """Mark text that a spreadsheet would run as a formula.

    >>> print(spreadsheet_text("=1+1"))
    '=1+1
    """
    text = visible(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
