"""The score plot: the rows in the plane of two components."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
lazy from matplotlib import colormaps
lazy from matplotlib.axes import Axes

from ..diagnostics.outliers import compute_t2_ellipse
from ..inputs.alignment import validate_row_alignment
from ..inputs.axis import Axis
from ..utils.arrays import Array
from ..utils.validation import validate_flags, validate_level
from .canvas import MAX_VECTOR_POINTS, draw_colorbar, draw_legend, draw_points, prepare_axes
from .style import GREY, ORANGE, SERIES, SeriesStyle, get_series_symbols, start_series
from .text import escape_legend_label, format_percent, truncate_label

_MAX_LEGEND_ENTRIES = 12  # more distinct numbers get a color bar; more text labels get no legend


def plot_scores(
    result: Any,
    components: tuple[int, int] = (1, 2),
    *,
    by: Any = None,
    cv: bool = False,
    X: Any = None,
    level: float = 0.95,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Plot two components' scores, with the ellipse of Hotelling's T² for those two.

    Parameters
    ----------
    result : Result
        The fit, which ``result.plot`` supplies.
    components : pair of int
        Counted from 1.
    by : array-like or str, optional
        A label or number for each training row, or the name of one of their coordinates, by
        which to color them. `color` may then be a list or a dict by label; numbers take `cmap`.
        For a classifier the default is the class, unless `color` is one color.
    cv : bool
        Show each row's cross-validated scores. Training scores are fitted to y, so they can
        separate classes even if X is unrelated to y.
    X : array-like, optional
        New rows to add. The ellipse is then the one for new rows.
    level : float
        The fraction of Gaussian scores that the ellipse contains.
    ax : Axes, optional
        The axes to draw on. By default a new figure.
    **style
        Keywords of ``Axes.plot``.

    Returns
    -------
    Axes
    """
    validate_level(level)
    validate_flags(cv=cv)
    table = result.held_out_scores if cv else result.scores
    pair = list(components)
    component_count = table.sizes["component"]
    if len(pair) != 2 or len(set(pair) & set(range(1, component_count + 1))) != 2:
        raise ValueError(
            f"components must be two different components, got {components}, and this step has "
            f"{component_count}. result.at(step) gives another step."
        )
    scores = table.sel(component=pair).to_numpy()
    new_scores = None if X is None else result.transform(X).sel(component=pair).to_numpy()
    color_values = None
    palette = None
    if by is not None:
        color_values = _read_color_values(table[by] if isinstance(by, str) else by, result)
        palette = style.pop("color", None)

    ax = prepare_axes(ax, height=3.0)
    series_style = start_series(ax, style)
    if color_values is None:
        draw_points(ax, *scores.T, **series_style.build_options(None if X is None else "training"))
    else:
        _draw_by_color_value(ax, scores, color_values, series_style, palette)
    if new_scores is not None:
        new_color = ORANGE if color_values is None else "black"
        draw_points(ax, *new_scores.T, color=new_color, marker="^", label="new")

    # A row that no cross-validation split holds out has NaN scores.
    scored_indices = np.flatnonzero(np.isfinite(scores).all(axis=1))
    groups = result._first_result.fit.groups
    scored_groups = None if groups is None else groups.subset(scored_indices)
    ellipse = compute_t2_ellipse(scores[scored_indices], level, X is not None, scored_groups)
    ax.plot(*ellipse.T, label=f"{format_percent(level)} T² limit", **series_style.limit_options)

    for axis, component in zip((ax.xaxis, ax.yaxis), pair, strict=True):
        fractions = result.explained_variance.sel(component=component).mean()
        explained = ", ".join(f"{float(value):.1%} of {name}" for name, value in fractions.items())
        name = f"component {component}"
        specific_label = f"{name} ({'held out' if cv else explained})"
        axis.set_label_text(
            series_style.resolve_axis_label(axis, specific_label, name), usetex=False
        )
    draw_legend(ax, max_columns=3)
    return ax


def _read_color_values(by: Any, result: Any) -> pd.Series:
    """Return `by`, the category or number that colors each row, for the rows of the fit.

    If `by` is longer than the fit's data and covers its largest row index, it is taken to have an
    entry for every row that the user passed, and the rows that the fit left out are dropped. Raise
    ValueError if the entries do not then align with the training rows.
    """
    first_result = result._first_result
    color_values = by.to_series() if isinstance(by, xr.DataArray) else pd.Series(by)
    if (
        len(color_values) > first_result.fit.data.n
        and len(color_values) > first_result._row_indices[-1]
    ):
        color_values = color_values.iloc[first_result._row_indices]
    index = color_values.index if isinstance(by, pd.Series) else None
    validate_row_alignment(Axis(len(color_values), index), first_result.labels.samples, "by")
    return color_values


def _draw_by_color_value(
    ax: Axes, scores: Array, color_values: pd.Series, series_style: SeriesStyle, palette: Any
) -> None:
    """Draw the n × 2 `scores` colored by `color_values`: by category, or with a color bar.

    `palette` is the user's `color` option. `series_style` holds the fit's color, legend label and
    line keywords. Rows with a missing value are grey crosses.
    """
    codes, categories = pd.factorize(color_values, sort=True)
    has_legend = len(categories) <= _MAX_LEGEND_ENTRIES
    row_count = len(scores)
    if not has_legend and color_values.dtype.kind in "fiu":
        defaults: dict[str, Any] = {
            "s": 12,
            "linewidth": 0,
            "rasterized": row_count > MAX_VECTOR_POINTS,
        }
        points = ax.scatter(
            scores[:, 0],
            scores[:, 1],
            c=color_values.to_numpy(float),
            **defaults | series_style.options,
        )
        draw_colorbar(ax, points, truncate_label(color_values.name or "", 34))
    else:
        for index, category in enumerate(categories):
            _, marker = get_series_symbols(index)
            color = _choose_category_color(palette, categories, index)
            label = escape_legend_label(truncate_label(category, 16)) if has_legend else None
            options = {"color": color, "marker": marker, "label": label} | series_style.options
            draw_points(ax, *scores[codes == index].T, total_count=row_count, **options)
    missing_scores = scores[codes < 0]
    if len(missing_scores):
        draw_points(
            ax, *missing_scores.T, total_count=row_count, color=GREY, marker="x", label="unknown"
        )


def _choose_category_color(palette: Any, categories: pd.Index, index: int) -> Any:
    """Return the color of ``categories[index]``. `palette` is a dict, a list, a color or None."""
    if isinstance(palette, Mapping):
        return palette.get(categories[index], GREY)
    if isinstance(palette, list):
        return palette[index % len(palette)]
    if palette is not None:
        return palette
    if len(categories) > len(SERIES):
        return colormaps["turbo"](index / len(categories))
    color, _ = get_series_symbols(index)
    return color
