"""Prepares the docstrings for the API page."""

import re

import griffe


class Examples(griffe.Extension):
    """Heads a docstring's doctest, which would otherwise be read as more parameters."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:
            obj.docstring.value = re.sub(
                r"^>>>", "Examples\n--------\n>>>", obj.docstring.value, count=1, flags=re.MULTILINE
            )
