"""Coefficients with their intervals: a band along a spectrum, and otherwise a forest plot."""

from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from ..utils.arrays import Array, divide_or_zero
from ..utils.validation import validate_flags
from .canvas import MAX_VECTOR_POINTS, draw_band, draw_legend, prepare_axes
from .column_axes import (
    MAX_ROW_COUNT,
    configure_spectral_axis,
    is_spectrum,
    prepare_dot_plot,
    shade_columns,
)
from .style import REFERENCE_LINE, SeriesStyle, start_series
from .text import format_percent
lazy from ..results.result import Result

# If the median half-width exceeds this multiple of the largest coefficient, the band is clipped.
_MAX_HALF_WIDTH_RATIO = 5
_FIT_ROW_OFFSET = 0.18  # vertical distance between two fits in one row of a forest plot


def plot_coefficients(
    result: Result,
    level: float = 0.95,
    adjust: str = "max-t",
    *,
    target: str = "truth",
    groups: Any = None,
    assume: str = "auto",
    select: bool = True,
    per_sd: bool = False,
    ordered: bool | str = "auto",
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Plot the coefficients: a row for each of up to 40 variables, or a band along a spectrum.

    Of more variables that form no spectrum, the 25 with the most evidence get a row.
    The points are the model's estimates. The highlights come from `select_variables`.

    Parameters
    ----------
    result : Result
        The fit, which ``result.plot`` supplies.
    level : float
        The confidence level.
    adjust : {"max-t", "sidak", "bonferroni", "holm", "bh", "none"}
        The multiplicity adjustment.
    target : {"truth", "estimate"}
        Whether the intervals cover the true value, or the mean of the shrunken estimate.
    groups : int or dict, optional
        Column groups that are tested together: a number of contiguous bands, or named sets of
        columns. All columns of a selected group are highlighted.
    assume : {"auto", "nothing", "sparse", "dense"}
        The assumption about the true coefficients: "nothing" (least squares), "sparse" (few are
            nonzero) or "dense" (a normal prior). "auto" chooses by what X can identify.
    select : bool
        Highlight the selected variables.
    per_sd : bool
        Show the effect of one standard deviation of each column, not of one unit.
    ordered : "auto" or bool
        Whether the columns form a spectrum. "auto" decides from the correlation of neighbors.
    ax : Axes, optional
        The axes to draw on. By default a new figure.
    **style
        Keywords of ``Axes.plot``.

    Returns
    -------
    Axes
    """
    validate_flags(select=select, per_sd=per_sd)
    if not select and (groups is not None or (assume != "auto" and target == "estimate")):
        raise ValueError(
            f"groups={groups!r} and assume={assume!r} apply to the selection of variables, which "
            "select=False turns off."
        )
    interval_assumption = assume if target == "truth" else "auto"
    table = result.conf_int(level, adjust, target=target, assume=interval_assumption)
    intervals = np.array([table[name] for name in ("estimate", "lower", "upper")])
    value_label = "coefficient"
    if per_sd:
        intervals *= result.fit.data.compute_standard_deviations()
        value_label += " per standard deviation"

    labels = result.labels.features.names
    is_selected = np.zeros(len(labels), dtype=bool)
    if select:
        is_selected = _find_selected_columns(result, level, groups, assume)
    coverage_kind = {"none": "pointwise", "bh": "FCR"}.get(adjust, "simultaneous")
    interval_label = f"{format_percent(level)} {coverage_kind}"
    if target == "truth":
        interval_label += ", true value"

    if is_spectrum(result, ordered) and len(labels) > MAX_ROW_COUNT:
        ax = prepare_axes(ax)
        coordinates, column_indices = configure_spectral_axis(
            ax, result.labels.features, value_label
        )
        draw = _draw_spectral_band
    else:
        ranks = _rank_by_evidence(intervals, is_selected)
        ax, coordinates, column_indices = prepare_dot_plot(ax, labels, ranks, value_label)
        draw = _draw_forest
    series_style = start_series(ax, style)
    draw(
        ax,
        coordinates,
        intervals[:, column_indices],
        is_selected[column_indices],
        interval_label,
        series_style,
    )
    draw_legend(ax, max_columns=2)
    return ax


def _find_selected_columns(result: Result, level: float, groups: Any, assume: str) -> Array:
    """Return a mask of the fit's columns that `select_variables` selects, alone or in a group."""
    is_selected = result.select_variables(level, groups, assume)["selected"].to_numpy()
    if groups is not None:
        data = result.inference.fit.data
        indices_by_group, _ = result.labels.before_selection.read_column_groups(
            groups, data.covariates
        )
        assert indices_by_group is not None
        is_group_selected = is_selected
        is_selected = np.zeros(data.p, dtype=bool)
        for member_indices, is_significant in zip(indices_by_group, is_group_selected, strict=True):
            is_selected[member_indices] = is_significant
        is_selected[data.covariates] = False
    # The tests are of the columns before any preprocessing stage that uses y.
    # `_candidate_indices` locates the fit's columns among them, and is None if values changed.
    if result._candidate_indices is None:
        return np.zeros(result.fit.data.p, dtype=bool)
    return is_selected[result._candidate_indices]


def _rank_by_evidence(intervals: Array, is_selected: Array) -> Array:
    """Rank the columns: selected ones first, then by |midpoint| / half-width of the interval."""
    _, lower, upper = intervals
    evidence = np.nan_to_num(divide_or_zero(np.abs(lower + upper), upper - lower))
    return np.argsort(np.lexsort([-evidence, ~is_selected]))


def _draw_forest(
    ax: Axes,
    coordinates: Array,
    intervals: Array,
    is_selected: Array,
    interval_label: str,
    series_style: SeriesStyle,
) -> None:
    """Draw each estimate and its interval horizontally, at the y `coordinates`.

    `intervals` has the rows estimate, lower and upper, and the legend entry `interval_label`.
    Columns where `is_selected` is true are highlighted. `series_style` holds the fit's color,
    legend label and line keywords.
    """
    estimate, lower, upper = intervals
    y = coordinates + _FIT_ROW_OFFSET * (series_style.index % 4)
    ax.axvline(0, **REFERENCE_LINE)
    ax.hlines(y, lower, upper, color=series_style.color, linewidth=1.2, label=interval_label)
    options = series_style.build_options("this fit", marker="o", ls="", ms=3.5)
    ax.plot(estimate[~is_selected], y[~is_selected], **options)
    if is_selected.any():
        color = series_style.highlight_color
        ax.plot(estimate[is_selected], y[is_selected], "D", color=color, ms=4.5, label="selected")


def _draw_spectral_band(
    ax: Axes,
    coordinates: Array,
    intervals: Array,
    is_selected: Array,
    interval_label: str,
    series_style: SeriesStyle,
) -> None:
    """Draw the estimates as a line, and their intervals as a band, over the x `coordinates`.

    `intervals` has the rows estimate, lower and upper, and the legend entry `interval_label`.
    Columns where `is_selected` is true are highlighted. `series_style` holds the fit's color,
    legend label and line keywords. A band much wider than the estimates is clipped by the y limits.
    """
    estimate, lower, upper = intervals
    ax.axhline(0, **REFERENCE_LINE)
    median_half_width = np.median(np.nan_to_num(upper - lower)) / 2
    is_clipped = median_half_width > _MAX_HALF_WIDTH_RATIO * np.abs(estimate).max() > 0
    if is_clipped:
        rounded_half_width = float(f"{median_half_width:.2g}")
        interval_label += f"\n(off the scale: about ±{rounded_half_width:,g})"
    alpha = 0.1 if is_clipped else 0.3
    draw_band(
        ax, coordinates, lower, upper, alpha=alpha, label=interval_label, color=series_style.color
    )
    options = series_style.build_options(
        linewidth=0.8, rasterized=len(coordinates) > MAX_VECTOR_POINTS
    )
    ax.plot(coordinates, estimate, **options)
    if is_clipped:  # on the scale of the band, the coefficients would be a flat line
        line_values = np.concatenate([line.get_ydata() for line in ax.lines])
        margin = np.ptp(line_values) / 20
        ax.set_ylim(line_values.min() - margin, line_values.max() + margin)
    if is_selected.any():
        shade_columns(ax, coordinates, is_selected, series_style.highlight_color, "selected")
