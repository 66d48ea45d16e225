"""The intervals of one look, one above another."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from anyreg.report.columns import Columns, intervals, records, row_labels
from anyreg.report.plots import BLUE, DECISION_COLOURS, GUIDE, LITERAL, describe, limits, wrap


def draw_forest(figure: Figure, columns: Columns) -> None:
    """A bar for each row."""
    rows, name = records(columns), _scale(columns)
    labels = [wrap(label or f"row {row}", 52) for row, label in enumerate(row_labels(columns))]
    lines = max(label.count("\n") + 1 for label in labels)
    figure.set_size_inches(10, 1.3 + len(rows) * (0.17 + 0.17 * lines))
    axes = figure.add_subplot()
    estimate, lower, upper = (columns[column] for column in (name, *intervals(columns)[name]))
    low, high = limits(estimate, lower, upper, np.zeros(1))
    places = np.arange(len(rows))
    decisions = [row.get("decision", "") for row in rows]
    colours = np.array([DECISION_COLOURS.get(decision, BLUE) for decision in decisions])
    axes.axvline(0, **GUIDE)
    axes.hlines(
        places, np.clip(lower, low, high), np.clip(upper, low, high), colors=colours.tolist()
    )
    for values, marker, drawn in (
        (estimate, "o", np.isfinite(estimate)),
        (lower, "<", np.isinf(lower)),
        (upper, ">", np.isinf(upper)),
    ):
        if drawn.any():
            at = np.clip(values[drawn], low, high)
            axes.scatter(at, places[drawn], 25, colours[drawn], marker=marker, clip_on=False)
    axes.set(xlim=(low, high), ylim=(len(rows) - 0.5, -0.5), xlabel=name)
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    if name == "lift":
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_yticks(places, labels, fontsize=9, **LITERAL)
    # Terms in different units share the axis, so the small ones need their numbers beside them.
    numbers = [describe(row, name) for row in rows]
    margin = axes.secondary_yaxis("right")
    words = [f"{a}  {b}".strip() for a, b in zip(numbers, decisions, strict=True)]
    margin.set_yticks(places, words, fontsize=9)
    for text, colour in zip(margin.get_yticklabels(), colours, strict=True):
        text.set_color(colour if "decision" in columns else "black")
    for side in (axes, margin):
        side.tick_params(axis="y", length=0, pad=8)
        side.spines[["top", "left", "right"]].set_visible(False)


def _scale(columns: Columns) -> str:
    """Lifts, which compare across metrics, unless a lone metric has no bounded one."""
    if "lift" not in intervals(columns):
        return "estimate"
    bounded = np.isfinite(columns["lift_lower"]) & np.isfinite(columns["lift_upper"])
    return "lift" if bounded.any() or len(set(columns.get("metric", ()))) > 1 else "estimate"
