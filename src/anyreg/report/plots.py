"""Pictures of a table: intervals as the rows arrived, or a forest plot of one look."""

import io
import math
import textwrap
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from anyreg.arrays import Floats
from anyreg.errors import OptionError
from anyreg.report.cells import format_row
from anyreg.report.columns import Column, Columns, is_text, label_names, records, take
from anyreg.report.escape import visible

if TYPE_CHECKING:
    from anyreg.report.table import Table

BLUE, GREY = "#1f5fa8", "#666666"
MOST_PANELS, MOST_BARS, MOST_LOOKS = 24, 200, 2000
INTERVAL = ("estimate", "lower", "upper")
# Without this, matplotlib reads whatever lies between two dollar signs as mathematics.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


class InlineFigure(Figure):
    """A figure that notebooks show although pyplot, with its global state, never saw it."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def plot(table: "Table") -> Figure:
    """Draw a path if the table has several looks, and otherwise a forest plot."""
    columns = table.columns
    if not len(table) or not set(INTERVAL) <= set(columns):
        raise OptionError("A plot needs at least one row with an estimate, a lower and an upper.")
    names = [map(str, columns[name].tolist()) for name in label_names(columns)]
    labels = list(map(", ".join, zip(*names, strict=True))) or [""] * len(table)
    groups = defaultdict(list)
    for row, label in enumerate(labels):
        groups[label].append(row)

    axis = next((name for name in ("time", "n") if _is_axis(columns.get(name))), None)
    figure = InlineFigure(layout="constrained")
    if axis and len(groups) < len(table):
        total, most = len(groups), MOST_PANELS
        paths = {label: take(columns, groups[label]) for label in list(groups)[:most]}
        _draw_paths(figure, paths, axis)
    else:
        total, most = len(table), MOST_BARS
        _draw_forest(figure, take(columns, slice(most)), labels[:most])

    caption = f"Estimates and {100 * (1 - table.alpha):.10g}% anytime-valid intervals"
    if total > most:
        caption += f" (the first {most} of {total:,})"
    title = _wrap(table.title, int(10 * figure.get_figwidth()))
    figure.suptitle(f"{title}\n{caption}".strip(), fontsize=11, **LITERAL)
    return figure


def _is_axis(column: Column | None) -> bool:
    return column is not None and not isinstance(column[0], str) and any(column != column[0])


def _draw_paths(figure: Figure, paths: dict[str, Columns], axis: str) -> None:
    across = min(math.ceil(math.sqrt(len(paths))), 3)
    down = math.ceil(len(paths) / across)
    figure.set_size_inches(max(7, 4.6 * across), max(4, 2.7 * down + 0.7))
    first = None
    for place, (label, path) in enumerate(paths.items(), start=1):
        axes = figure.add_subplot(down, across, place, sharex=first)
        first = first or axes
        _draw_band(axes, path, axis)
        (last,) = records(take(path, [-1]))
        axes.set_title(f"{_wrap(label, 52)}\n{_describe(last)}", loc="left", fontsize=9, **LITERAL)


def _draw_band(axes: Axes, path: Columns, axis: str) -> None:
    # Looks that share a time, such as a day, are drawn as the last of them.
    looks = np.flatnonzero(np.append(path[axis][1:] != path[axis][:-1], True))
    path = take(path, looks[:: -math.ceil(len(looks) / MOST_LOOKS)][::-1])
    estimate, lower, upper = (path[name] for name in INTERVAL)
    # Early intervals are huge: frame the looks that are within a few times the last width.
    widths = upper - lower
    bounded = np.isfinite(widths)
    settled = widths <= 4 * widths[bounded][-1] if bounded.any() else ~bounded
    low, high = _limits(estimate[settled], lower[settled], upper[settled], estimate[-1:])
    ends = np.clip([lower, upper], low, high)
    axes.fill_between(path[axis], ends[0], ends[1], color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(path[axis], estimate, color=BLUE, marker="o", markersize=4, markevery=[-1])
    axes.axhline(0, color=GREY, linewidth=0.8, linestyle="--")
    axes.set(ylim=(low, high), xlabel="rows" if axis == "n" else axis)
    axes.margins(x=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    if axis == "n":
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    elif path[axis].dtype.kind == "M" or is_text(path[axis]):
        locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def _draw_forest(figure: Figure, columns: Columns, labels: list[str]) -> None:
    labels = [_wrap(label or f"row {row}", 52) for row, label in enumerate(labels)]
    lines = max(label.count("\n") + 1 for label in labels)
    figure.set_size_inches(10, 1.3 + len(labels) * (0.17 + 0.17 * lines))
    axes = figure.add_subplot()
    estimate, lower, upper = (columns[name] for name in INTERVAL)
    low, high = _limits(estimate, lower, upper, np.zeros(1))
    places = np.arange(len(labels))
    axes.axvline(0, color=GREY, linewidth=0.8, linestyle="--")
    axes.hlines(places, np.clip(lower, low, high), np.clip(upper, low, high), color=BLUE)
    axes.plot(estimate, places, "o", color=BLUE, markersize=5)
    for ends, edge, arrow in ((lower, low, "<"), (upper, high, ">")):
        unbounded = places[np.isinf(ends)]
        axes.scatter(np.full(len(unbounded), edge), unbounded, marker=arrow, c=BLUE, clip_on=False)
    axes.set(xlim=(low, high), ylim=(len(labels) - 0.5, -0.5))
    axes.set_yticks(places, labels, fontsize=9, **LITERAL)
    # Terms in different units share the axis, so the small ones need their numbers beside them.
    numbers = axes.secondary_yaxis("right")
    numbers.set_yticks(places, [_describe(row) for row in records(columns)], fontsize=9)
    for side in (axes, numbers):
        side.tick_params(axis="y", length=0, pad=8)
        side.spines[["top", "left", "right"]].set_visible(False)


def _limits(*values: Floats) -> tuple[float, float]:
    """A range with a margin around the finite values."""
    joined = np.concatenate(values)
    finite = joined[np.isfinite(joined)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    margin = 0.08 * ((high - low) or abs(high) or 1)
    return low - margin, high + margin


def _describe(row: dict[str, Any]) -> str:
    if row["estimate"] is None:
        return "not identified"
    return "{estimate}  [{lower}, {upper}]".format_map(format_row(row))


def _wrap(text: str, width: int) -> str:
    return textwrap.fill(visible(text), width, break_on_hyphens=False)
