"""Partial effects: a curve for one input, and a surface for two."""

from typing import Any

import numpy as np
lazy import xarray as xr
lazy from matplotlib.axes import Axes

from ..utils.arrays import Array
from .canvas import (
    configure_time_axis,
    draw_band,
    draw_colorbar,
    draw_legend,
    get_note_font_size,
    prepare_axes,
)
from .style import GREY, REFERENCE_LINE, start_series
from .text import format_percent, set_axis_labels, truncate_label
lazy from ..results.result import Result

_MAX_RUG_ROWS = 500
_MAX_FACTOR_LEVELS = 3  # an input with at most this many values is drawn as separate points


def plot_effects(
    result: Result,
    feature: Any = None,
    level: float = 0.95,
    *,
    target: str = "truth",
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Plot an input's partial effect with its simultaneous band, or the surface of two inputs.

    The curve is the accumulated local effect, and the surface the partial dependence. On a surface,
    color shows the effect and contour lines the half-width of the band, and `style` goes
    to ``Axes.pcolormesh``.

    Parameters
    ----------
    result : Result
        The fit, which ``result.plot`` supplies.
    feature : label, index or a pair of them, optional
        The input or inputs. A model with one or two inputs needs none.
    level : float
        The confidence level.
    target : {"truth", "estimate"}
        Whether the band covers the true value, or the mean of the shrunken estimate.
    ax : Axes, optional
        The axes to draw on. By default a new figure.
    **style
        Keywords of ``Axes.plot``.

    Returns
    -------
    Axes
    """
    if feature is None and result.labels.features.size == 2:
        feature = result.labels.features.names
    table = result.effects(feature, level, target=target)
    ax = prepare_axes(ax)

    _, X = result.fit.data.sample
    X = X[:: len(X) // _MAX_RUG_ROWS + 1]
    observed_inputs = np.column_stack(
        [
            result._convert_points(column, X[:, column])
            for column in result._find_model_columns(feature, 2)
        ]
    )
    response = result.labels.response
    effect_label = "effect" if response is None else f"effect on {truncate_label(response, 24)}"
    if "point_2" in table.dims:
        _draw_surface(ax, table, observed_inputs, effect_label, style)
        return ax

    x = table["point"].to_numpy()
    rug_x = observed_inputs[:, 0]
    if time_encoder := result.labels.time_encoder:
        x = configure_time_axis(ax, table.indexes["point"])
        rug_x = configure_time_axis(ax, time_encoder.decode(rug_x))
    series_style = start_series(ax, style)
    ax.axhline(0, **REFERENCE_LINE)
    band_label = f"{format_percent(level)} simultaneous"
    if len(x) <= _MAX_FACTOR_LEVELS:
        ax.vlines(
            x, table.lower, table.upper, color=series_style.color, linewidth=1.2, label=band_label
        )
        ax.plot(
            x, table.estimate, **series_style.build_options("this fit", marker="o", ls="", ms=3.5)
        )
        ax.set_xticks(x)
        ax.margins(x=0.3)
    else:
        draw_band(
            ax, x, table.lower, table.upper, alpha=0.25, label=band_label, color=series_style.color
        )
        ax.plot(x, table.estimate, **series_style.build_options("this fit", linewidth=1.3))
    rug_y = np.full(len(rug_x), 0.02)  # as a fraction of the axes
    ax.plot(rug_x, rug_y, "|", color=GREY, ms=4, transform=ax.get_xaxis_transform())
    set_axis_labels(ax, truncate_label(table.feature, 44), effect_label)
    draw_legend(ax, max_columns=2)
    return ax


def _draw_surface(
    ax: Axes, table: xr.Dataset, observed_inputs: Array, effect_label: str, style: dict[str, Any]
) -> None:
    """Draw the `estimate` of `table` over `point` and `point_2`, with contours of its half-width.

    Dots mark the n × 2 `observed_inputs`. `effect_label` titles the color bar, and `style` goes to
    ``Axes.pcolormesh``.
    """
    x = table["point"]
    y = table["point_2"]
    color_limit = float(abs(table.estimate).max()) or 1
    defaults: dict[str, Any] = {
        "cmap": "RdBu_r",
        "vmin": -color_limit,
        "vmax": color_limit,
        "shading": "nearest",
    }
    mesh = ax.pcolormesh(x, y, table.estimate.T, **defaults | style)
    draw_colorbar(ax, mesh, effect_label)

    half_widths = (table.upper - table.lower).T / 2
    contours = ax.contour(x, y, half_widths, levels=3, colors="black", linewidths=0.6)
    ax.clabel(contours, fmt="±%.2g", fontsize=get_note_font_size(ax))
    ax.plot(*observed_inputs.T, ".", color=GREY, ms=1.5, alpha=0.5)
    band_label = f"{format_percent(table.level)} simultaneous band"
    ax.plot([], [], color="black", linewidth=0.6, label=band_label)  # legend entry of the contours
    set_axis_labels(ax, truncate_label(table.feature, 36), truncate_label(table.feature_2, 34))
    draw_legend(ax, max_columns=1)
