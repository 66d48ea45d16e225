"""Pictures of the objects in `anyreg.online`."""

from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from anyreg.errors import OptionError
from anyreg.online import ConfidenceSet, SelfNormalisedProcess, checks
from anyreg.online.region import Region
from anyreg.report.plots import BLUE, GREY, InlineFigure

RED = "#b3362b"


def plot_sets(sets: Mapping[str, ConfidenceSet], *, truth: ArrayLike | None = None) -> Figure:
    """Draw labelled two-dimensional sets, light to dark. Empty and unbounded ones are only listed.

    >>> from anyreg.online import Ellipsoid
    >>> figure = plot_sets({f"n = {n}": Ellipsoid(np.eye(2), [0, 0], 1 / n) for n in (1, 10)})
    """
    if not sets:
        raise OptionError("There are no sets to draw.")
    figure, axes = _canvas("Confidence sets", "θ₁", "θ₂")
    colours = colormaps["Blues"](np.linspace(1, 0.45, len(sets))[::-1])
    for (label, region), colour in zip(sets.items(), colours, strict=True):
        if not isinstance(region, Region) or region.n_features != 2:
            raise OptionError(f"The set {label!r} has no outline in two dimensions.")
        if region.is_empty or not region.is_bounded:
            state = "empty" if region.is_empty else "unbounded"
            axes.plot([], [], " ", label=f"{label} ({state})")
        else:
            axes.fill(*region.outline().T, fc=(*colour[:3], 0.15), ec=colour, label=str(label))
    if truth is not None:
        axes.plot(*checks.vector(truth, "truth", 2), "+", color=RED, markersize=9, label="truth")
    for text in figure.legend(loc="outside right center", frameon=False).get_texts():
        text.set_parse_math(False)
    return figure


def plot_process(process: SelfNormalisedProcess, delta: float = 0.05) -> Figure:
    """Draw Theorem 1's statistic against its threshold, and mark the first crossing.

    >>> figure = plot_process(SelfNormalisedProcess(1).update([[1], [1]], [0.3, -1.2]))
    """
    if not process.n:
        raise OptionError("The process has no rows to draw.")
    figure, axes = _canvas("The self-normalised statistic", "rows", "Sᵀ(V+U)⁻¹S")
    rows, statistic = np.arange(1, process.n + 1), process.statistic_path
    axes.plot(rows, statistic, color=BLUE, linewidth=1, label="statistic")
    axes.plot(rows, process.threshold_path(delta), "--", c=GREY, label=f"threshold, δ = {delta:g}")
    if row := process.first_crossing(delta):
        axes.plot(row, statistic[row - 1], "o", color=RED, label=f"first crossing, row {row:,}")
    axes.set(xscale="log", ylim=(0, None))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def _canvas(title: str, across: str, up: str) -> tuple[Figure, Axes]:
    figure = InlineFigure(figsize=(7, 4.5), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes
