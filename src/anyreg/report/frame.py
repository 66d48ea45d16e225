"""What the HTML pages share: filling a template, and pictures that lie within it."""

import io
import re
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from anyreg.report.escape import visible
from anyreg.report.plots import DRAWING

SVG_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "anyreg", "font.size": 9}
# Inches at which text is still legible when a picture fills a phone's screen.
PICTURE_SIZE = (4.0, 2.3)


def rendered(template: str, alpha: float, **values: object) -> str:
    """All text is escaped."""
    environment = Environment(
        loader=PackageLoader("anyreg.report", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else visible(str(value)),
    )
    return environment.get_template(template).render(
        confidence=f"{100 * (1 - alpha):.10g}%", **values
    )


def svg(draw: Callable[[Axes], object]) -> Markup:
    with DRAWING, matplotlib.rc_context(SVG_STYLE), warnings.catch_warnings():
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure, output = Figure(PICTURE_SIZE, layout="constrained"), io.StringIO()
        draw(figure.add_subplot())
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(output, format="svg", metadata=metadata)
    text = output.getvalue()
    # Matplotlib has escaped the text. Its group ids would repeat from one picture to the next.
    return Markup(re.sub(r'<g id="[^"]*"', "<g", text[text.index("<svg") :]))
