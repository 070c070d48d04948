"""Figures of one number for each column of X: loadings, VIP and the selectivity ratio."""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from ..utils.arrays import Array
from .canvas import MAX_VECTOR_POINTS, draw_legend, prepare_axes
from .column_axes import configure_spectral_axis, is_spectrum, prepare_dot_plot
from .style import REFERENCE_LINE, get_series_symbols, start_series

_LINE_STYLES = "-", "--", ":", "-."


def plot_loadings(
    result: Any,
    components: int | Sequence[int] | None = None,
    *,
    ordered: bool | str = "auto",
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Plot the X loadings of some components.

    Parameters
    ----------
    result : Result
        The fit, which ``result.plot`` supplies.
    components : int or list of int, optional
        Counted from 1. By default the first two.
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
    loadings = result.loadings
    available = loadings["component"].to_numpy().tolist()
    requested = available[:2] if components is None else np.ravel(components).tolist()
    if not requested or not set(requested) <= set(available):
        raise ValueError(
            f"Got components={components!r}, but this step has {len(available)} components, "
            "counted from 1. result.at(step) gives another step."
        )
    profiles = {
        f"component {component}": loadings.sel(component=component).to_numpy()
        for component in requested
    }
    return _plot_profiles(result, profiles, "loading", 0, ordered, ax, style)


def plot_vip(
    result: Any, *, ordered: bool | str = "auto", ax: Axes | None = None, **style: Any
) -> Axes:
    """Plot the variable importance in projection, with a line at its root mean square of 1.

    Parameters
    ----------
    result : Result
        The fit, which ``result.plot`` supplies.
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
    return _plot_profiles(result, {"": result.vip.to_numpy()}, "VIP", 1, ordered, ax, style)


def plot_selectivity_ratio(
    result: Any, *, ordered: bool | str = "auto", ax: Axes | None = None, **style: Any
) -> Axes:
    """Plot each column's ratio of variance explained by the fitted values to residual variance.

    Parameters
    ----------
    result : Result
        The fit, which ``result.plot`` supplies.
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
    profiles = {"": result.selectivity_ratio.to_numpy()}
    return _plot_profiles(result, profiles, "selectivity ratio", 0, ordered, ax, style)


def _plot_profiles(
    result: Any,
    profiles: dict[str, Array],
    value_label: str,
    reference_value: float,
    ordered: bool | str,
    ax: Axes | None,
    style: dict[str, Any],
) -> Axes:
    """Draw lines along a spectrum, or a dot plot of unordered variables.

    `profiles` maps each legend entry to its value at every column. `value_label` names the axis
    of those values, and a dashed line marks `reference_value` on it. `ordered` says whether the
    columns form a spectrum, or is "auto". `style` goes to ``Axes.plot``.
    """
    features = result.labels.features
    draws_lines = is_spectrum(result._first_result, ordered)
    if draws_lines:
        ax = prepare_axes(ax)
        coordinates, column_indices = configure_spectral_axis(ax, features, value_label)
        ax.axhline(reference_value, **REFERENCE_LINE)
    else:
        magnitudes = np.abs(list(profiles.values())).max(axis=0)
        ax, coordinates, column_indices = prepare_dot_plot(
            ax, features.names, -magnitudes, value_label
        )
        ax.axvline(reference_value, **REFERENCE_LINE)

    series_style = start_series(ax, style)
    for index, (name, values) in enumerate(profiles.items()):
        palette_color, marker = get_series_symbols(index)
        color = series_style.resolve_color(palette_color)
        label = series_style.prefix_label(name)
        if draws_lines:
            options = series_style.build_part_options(
                color,
                label,
                linestyle=_LINE_STYLES[index % len(_LINE_STYLES)],
                linewidth=0.9,
                rasterized=len(coordinates) > MAX_VECTOR_POINTS,
            )
            ax.plot(coordinates, values[column_indices], **options)
        else:
            options = series_style.build_part_options(color, label, marker=marker, ls="", ms=3.5)
            ax.plot(values[column_indices], coordinates, **options)
    draw_legend(ax, max_columns=3)
    return ax
