"""The outlier map: Q against Hotelling's T², or the novelty of each row.

Q is the squared residual of a row of X outside the components, and T² its squared Mahalanobis
distance within them. Novelty is the corresponding outlier statistic of a model without linear
components.
"""

from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from ..utils.arrays import Array, divide_or_zero
from ..utils.validation import validate_integer, validate_level
from .canvas import draw_legend, draw_points, get_note_font_size, prepare_axes
from .style import ORANGE, PINK, start_series
from .text import build_plain_text_properties, format_percent, truncate_label

_ANNOTATION_SIZE = 0.2, 0.05  # width and height of a row's label, as fractions of the data range


def plot_outliers(
    result: Any,
    X: Any,
    level: float,
    *,
    marks_y_outliers: bool,
    max_label_count: int,
    ax: Axes | None,
    style: dict[str, Any],
) -> Axes:
    """Plot the training rows, or the new rows `X`, with the outlier limits at `level`.

    `result` has one response, or several that share their components. `level` is the fraction of
    inliers within the limits.

    The T² and Q limits are the "strict" ones, which hold `level` jointly. A method without
    components shows novelty instead: the posterior variance at a row over the noise variance.

    `marks_y_outliers` says whether y is a measurement whose outliers should be marked too; a class
    is not. At most `max_label_count` flagged rows are labelled. `style` goes to ``Axes.plot``.
    """
    validate_integer("named", max_label_count, 0)
    first_result = result._first_result
    data, row_axis = (
        (None, first_result.labels.samples) if X is None else first_result.labels.read_new_rows(X)
    )
    validate_level(level)
    table = first_result._flag_inputs(data, level)
    shows_novelty = "novelty" in table
    if shows_novelty:
        x = np.arange(row_axis.size, dtype=float)
        y = np.log10(table["novelty"])
        y_limit = np.log10(table["novelty_limit"])
        input_ratios = 10 ** (y - y_limit)
    elif "t2" in table:
        x = table["t2"]
        y = table["q"]
        x_limit = table["t2_strict_limit"]
        y_limit = table["q_strict_limit"]
        input_ratios = np.maximum(x / (x_limit or 1), y / (y_limit or 1))
    else:
        raise ValueError(
            "plot.outliers requires T² or novelty, and this method has neither. "
            "Use plot.predicted(cv=True)."
        )

    residual_ratios = np.zeros(row_axis.size)
    if marks_y_outliers and X is None:
        residual_ratios = _compute_residual_ratios(result, level)
    is_y_outlier = residual_ratios > 0
    is_flagged = table["outlier"] | is_y_outlier

    ax = prepare_axes(ax)
    series_style = start_series(ax, style)
    draw_points(ax, x[~is_flagged], y[~is_flagged], **series_style.build_options())
    for mask, semantic_color, marker, label in [
        (is_flagged & ~is_y_outlier, ORANGE, "D", "unusual X"),
        (is_y_outlier, PINK, "s", "unusual y"),
    ]:
        if mask.any():
            color = series_style.resolve_color(semantic_color)
            draw_points(
                ax, x[mask], y[mask], color=color, marker=marker, ms=5, alpha=1, label=label
            )
    if shows_novelty:
        ax.axhline(y_limit, label=f"{format_percent(level)} limit", **series_style.limit_options)
        ax.set(xlabel="row", ylabel="log₁₀ novelty")
    else:
        ax.axhline(y_limit, label=f"{format_percent(level)} limits", **series_style.limit_options)
        ax.axvline(x_limit, **series_style.limit_options)
        ax.set(xlabel="Hotelling's T²", ylabel="Q residual")

    # The largest y outlier is labelled first, then other flagged rows by their ratio to a limit.
    severity = np.maximum(input_ratios, residual_ratios)
    severity[is_y_outlier & (residual_ratios == residual_ratios.max())] = np.inf
    ranked_indices = np.lexsort([-severity, ~is_flagged])[: is_flagged.sum()]
    _annotate_rows(ax, x, y, row_axis.labels, ranked_indices, max_label_count)
    ax.margins(0.05, 0.08)
    draw_legend(ax, max_columns=3)
    return ax


def _compute_residual_ratios(result: Any, level: float) -> Array:
    """Return each row's largest |residual| / limit over the responses, or 0 if it is no outlier."""
    table = result.outliers(level=level)
    ratios = abs(table["y_residual"] / table["y_limit"]).where(table["y_outlier"], 0)
    return np.atleast_2d(ratios).max(axis=0)


def _annotate_rows(
    ax: Axes, x: Array, y: Array, labels: pd.Index, ranked_indices: Array, max_count: int
) -> None:
    """Label up to `max_count` rows in the order of `ranked_indices`, skipping overlaps."""
    x_center = np.mean(ax.get_xlim())
    relative_positions = np.column_stack(
        [divide_or_zero(values - values.min(), np.ptp(values)) for values in (x, y)]
    )
    annotated_indices: list[int] = []
    for row in ranked_indices:
        if len(annotated_indices) == max_count:
            break
        distances = np.abs(relative_positions[annotated_indices] - relative_positions[row])
        if (distances < _ANNOTATION_SIZE).all(axis=1).any():
            continue
        annotated_indices.append(row)
        text = truncate_label(labels[row], 16)
        is_right_of_center = x[row] > x_center  # labels extend towards the center
        ax.annotate(
            text,
            xy=(x[row], y[row]),
            xytext=(-3 if is_right_of_center else 3, 2),
            textcoords="offset points",
            horizontalalignment="right" if is_right_of_center else "left",
            fontsize=get_note_font_size(ax),
            **build_plain_text_properties(text),
        )
