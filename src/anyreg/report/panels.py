"""One term or comparison as the rows arrived: its interval, or its evidence."""

import math
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import EngFormatter, MaxNLocator

from anyreg.arrays import Floats
from anyreg.report.columns import Column, Columns, is_text, records, take
from anyreg.report.plots import BLUE, GREY, GUIDE, describe, limits

if TYPE_CHECKING:
    from anyreg.report.table import Table

# More than a picture has pixels for.
MOST_LOOKS = 2000
# Evidence grows with the rows without end; far above the threshold its size no longer matters.
MOST_THRESHOLDS = 8


def look_axis(path: Columns) -> str | None:
    """The column that tells one label's looks apart, if it has several."""
    for name in ("time", "n"):
        if name in path and not isinstance(path[name][0], str) and any(path[name] != path[name][0]):
            return name
    return None


def draw_band(axes: Axes, table: "Table", rows: list[int], axis: str) -> str:
    """Draw the estimate and interval of some rows, and return the last of them in words."""
    path = _looks(table, rows, axis)
    estimate, lower, upper = path["estimate"], path["lower"], path["upper"]
    # Early intervals are huge: frame the looks that are within a few times the last width.
    bounded = np.isfinite(lower) & np.isfinite(upper)
    widths = np.subtract(upper, lower, where=bounded, out=np.full(len(lower), np.inf))
    settled = widths <= 4 * widths[bounded][-1] if bounded.any() else ~bounded
    # An experiment is judged against zero, whereas an intercept may lie far from it.
    zero = np.zeros(int("decision" in path))
    low, high = limits(estimate[settled], lower[settled], upper[settled], estimate[-1:], zero)
    ends = np.clip([lower, upper], low, high)
    axes.fill_between(path[axis], ends[0], ends[1], color=BLUE, alpha=0.2, linewidth=0)
    _draw_line(axes, path[axis], estimate, axis)
    axes.axhline(0, **GUIDE)
    axes.set_ylim(low, high)
    return describe(records(take(path, [-1]))[0])


def draw_evidence(axes: Axes, table: "Table", rows: list[int], axis: str) -> str:
    """Draw the evidence of some rows against its threshold, and return the last in words."""
    path = _looks(table, rows, axis)
    if "log_e_value" in path and not np.isnan(path["log_e_value"]).all():
        name, evidence = "log e-value", path["log_e_value"]
    else:
        name, evidence = "−log p", 0.0 - np.log(np.maximum(path["p_value"], np.finfo(float).tiny))
    threshold = -math.log(table.alpha) if table.threshold is None else table.threshold
    ceiling = MOST_THRESHOLDS * threshold
    low, high = limits(np.clip(evidence, -ceiling, ceiling), np.array([0, 1.3 * threshold]))
    _draw_line(axes, path[axis], evidence, axis)
    axes.axhline(threshold, **GUIDE)
    place = axes.get_yaxis_transform()
    axes.text(1, threshold, "threshold", transform=place, ha="right", va="bottom", color=GREY)
    axes.set(ylim=(low, high), ylabel=name)
    return (
        "no evidence" if np.isnan(evidence[-1]) else f"{evidence[-1]:.4g} against {threshold:.3g}"
    )


def _looks(table: "Table", rows: list[int], axis: str) -> Columns:
    """Looks that share a time, such as a day, are drawn as the last of them."""
    places = table[axis][rows]
    looks = np.array(rows)[np.append(places[1:] != places[:-1], True)]
    return take(table.columns, looks[:: -math.ceil(len(looks) / MOST_LOOKS)][::-1])


def _draw_line(axes: Axes, places: Column, values: Floats, axis: str) -> None:
    axes.plot(places, values, color=BLUE, marker="o", markersize=4, markevery=[-1])
    axes.set_xlabel("observations" if axis == "n" else axis)
    axes.margins(x=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    if axis == "n":
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    elif places.dtype.kind == "M" or is_text(places):
        if zone := getattr(places[-1], "tzinfo", None):
            axes.set_xlabel(f"{axis} ({zone})")
        locator = AutoDateLocator(zone, minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, zone))  # type: ignore[no-untyped-call]
