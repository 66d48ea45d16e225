"""What all pictures share."""

import io
import textwrap
import threading
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from anyreg.arrays import Floats
from anyreg.report.columns import intervals
from anyreg.report.escape import visible
from anyreg.report.formatting import format_row

BLUE, GREY = "#1f5fa8", "#666666"
DECISION_COLOURS = {
    "better": "#14774a",
    "worse": "#bd3220",
    "continue": GREY,
    "withheld": "#946200",
}
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": "--"}
# Without this, matplotlib reads whatever lies between two dollar signs as mathematics.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
# matplotlib's settings, fonts and text layout are global.
DRAWING = threading.RLock()


class InlineFigure(Figure):
    """A figure that notebooks show although pyplot, with its global state, never saw it."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with DRAWING:
            super().savefig(*arguments, **options)


def limits(*values: Floats) -> tuple[float, float]:
    """A range with a margin around the finite values."""
    joined = np.concatenate(values)
    finite = joined[np.isfinite(joined)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    margin = 0.08 * ((high - low) or abs(high) or 1)
    return low - margin, high + margin


def describe(row: dict[str, Any], name: str = "estimate") -> str:
    """An estimate and its interval."""
    if row["estimate"] is None:
        return "not identified"
    cells, (lower, upper) = format_row(row), intervals(row)[name]
    return f"{cells[name]}  [{cells[lower]}, {cells[upper]}]"


def wrap(text: str, width: int) -> str:
    return textwrap.fill(visible(text), width, break_on_hyphens=False, max_lines=4)
