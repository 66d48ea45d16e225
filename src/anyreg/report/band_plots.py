"""Pictures of a band for a function of one or two features."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.figure import Figure

from anyreg.arrays import Floats
from anyreg.errors import OptionError
from anyreg.report.escape import visible
from anyreg.report.plots import (
    BLUE,
    DECISION_COLOURS,
    DRAWING,
    GREY,
    LITERAL,
    InlineFigure,
    limits,
    wrap,
)
from anyreg.report.table import Table

_STEPS = {1: 400, 2: 60}


def plot_band(
    predict: Callable[[Floats], Table], span: Floats, X: Floats, y: Floats, names: Sequence[str]
) -> Figure:
    """The band over the box of `span` (m, d), with the rows X (n, d) and y (n,)."""
    if len(names) not in _STEPS:
        raise OptionError(
            f"A band is drawn in one or two dimensions, not {len(names)}. "
            "Call predict along a line, and draw that."
        )
    span = span[~np.isnan(span).any(axis=1)]
    if not len(span):
        raise OptionError("There are no points to draw the band over.")
    ends = [(side.min(), side.max()) if np.ptp(side) else limits(side) for side in span.T]
    ticks = [np.linspace(low, high, _STEPS[len(names)]) for low, high in ends]
    band = predict(np.column_stack([side.ravel() for side in np.meshgrid(*ticks)]))
    with DRAWING:
        figure = InlineFigure(figsize=(7 if len(names) == 1 else 10, 4.5), layout="constrained")
        if len(names) == 1:
            _curve(figure, ticks[0], band, X[:, 0], y, names[0])
        else:
            _maps(figure, ticks, band, X, names)
        if band.alerts:
            figure.suptitle(wrap(band.alerts[0], 90), color=DECISION_COLOURS["worse"], size=10)
        else:
            figure.suptitle(f"{band.title}, with its {100 - 100 * band.alpha:.10g}% band")
    return figure


def _curve(figure: Figure, x: Floats, band: Table, seen: Floats, y: Floats, name: str) -> None:
    axes = figure.add_subplot(xlim=(x[0], x[-1]), ylabel="y")
    axes.set_xlabel(visible(name), **LITERAL)
    axes.spines[["top", "right"]].set_visible(False)
    if not band.alerts:
        label = "band, at all points and times"
        axes.fill_between(x, band["lower"], band["upper"], color=BLUE, alpha=0.2, lw=0, label=label)
    axes.plot(x, band["estimate"], color=BLUE, label="estimate", zorder=3)
    shown = (x[0] <= seen) & (seen <= x[-1])
    axes.plot(seen[shown], y[shown], ".", color=GREY, markersize=4, alpha=0.6, label="rows")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)


def _maps(
    figure: Figure, ticks: list[Floats], band: Table, X: Floats, names: Sequence[str]
) -> None:
    panels = [("Estimate", band["estimate"], "viridis")]
    if not band.alerts:
        panels.append(("Width of the band", band["upper"] - band["lower"], "Blues"))
    for place, (title, values, colours) in enumerate(panels, 1):
        axes = figure.add_subplot(1, len(panels), place, title=title)
        mesh = axes.pcolormesh(*ticks, values.reshape(len(ticks[1]), -1), cmap=colours)
        if place == 2:
            mesh.set_clim(vmin=0)
        figure.colorbar(mesh, ax=axes)
        axes.plot(*X.T, "o", markersize=3, mfc="white", mec="black", mew=0.5)
        axes.set(xlim=ticks[0][[0, -1]], ylim=ticks[1][[0, -1]])
        axes.set_xlabel(visible(names[0]), **LITERAL)
        axes.set_ylabel(visible(names[1]), **LITERAL)
