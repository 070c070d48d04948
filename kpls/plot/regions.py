"""Regions, shaded over the mean spectrum or listed by variable.

A region is a set of columns that contains a nonzero true coefficient. The table `regions` has each
region's `sign`, and the flag `member` over `region` and `feature`. `series_style` holds the fit's
color, legend label and line keywords.
"""

from typing import Any, NamedTuple

import numpy as np
lazy import xarray as xr
lazy from matplotlib.axes import Axes

from ..inputs.axis import Axis
from .canvas import MAX_VECTOR_POINTS, draw_legend, get_note_font_size, prepare_axes
from .column_axes import MAX_ROW_COUNT, configure_spectral_axis, shade_columns
from .style import BLUE, GREY, ORANGE, SeriesStyle, start_series
from .text import format_percent, set_tick_labels, truncate_label
lazy from ..results.result import Result


class _SignStyle(NamedTuple):
    """The style of regions of one sign. The hatch and the marker distinguish it in greyscale."""

    color: Any
    hatch: str
    marker: str
    label: str


_STYLE_BY_SIGN = {
    1: _SignStyle(ORANGE, "////", "^", "raises {response}"),
    -1: _SignStyle(BLUE, "\\\\\\\\", "v", "lowers {response}"),
    0: _SignStyle(GREY, "", "o", "sign unknown"),
}


def plot_regions(
    result: Result,
    level: float = 0.95,
    *,
    ordered: bool | str = "auto",
    random_state: Any = 0,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Plot the regions over the mean spectrum or, for unordered columns, a row for each member.

    Parameters
    ----------
    result : Result
        The fit, which ``result.plot`` supplies.
    level : float
        The probability that every region has a column whose true coefficient is not zero.
    ordered : "auto" or bool
        Whether the columns form a spectrum. "auto" decides from the correlation of neighbors.
    random_state : int or Generator
        The seed of the posterior sampler, used unless least squares separates the columns.
    ax : Axes, optional
        The axes to draw on. By default a new figure.
    **style
        Keywords of ``Axes.plot``.

    Returns
    -------
    Axes
    """
    regions = result.regions(level, ordered=ordered, random_state=random_state)
    if regions.columns == "ordered":
        ax = prepare_axes(ax)
        _draw_over_spectrum(ax, result, regions, start_series(ax, style))
    else:
        row_count = min(int(regions.member.sum()), MAX_ROW_COUNT)
        ax = prepare_axes(ax, height=max(1.6, 0.9 + 0.16 * row_count))
        _draw_member_rows(ax, result, regions, start_series(ax, style))
    if regions.sizes["region"]:
        draw_legend(ax, max_columns=3, title=f"{format_percent(level)} regions", alignment="right")
    else:
        text = f"no {format_percent(level)} region"
        ax.text(0.5, 0.9, text, size=get_note_font_size(ax), ha="center", transform=ax.transAxes)
    return ax


def _get_sign_style(result: Result, sign: int, series_style: SeriesStyle) -> _SignStyle:
    """Return the style of regions whose effect has `sign`, with the response in its label."""
    template = _STYLE_BY_SIGN[sign]
    response = result.labels.response
    response_name = truncate_label(response, 16) if isinstance(response, str) else "y"
    return template._replace(
        color=series_style.resolve_color(template.color),
        label=template.label.format(response=response_name),
    )


def _draw_over_spectrum(
    ax: Axes, result: Result, regions: xr.Dataset, series_style: SeriesStyle
) -> None:
    """Draw the mean spectrum without the covariates, and shade and bracket each region."""
    data = result.inference.fit.data
    features = result.labels.before_selection.features
    spectrum_indices = np.delete(np.arange(data.p), data.covariates)
    spectrum_axis = Axis(len(spectrum_indices), features.names[spectrum_indices], features.name)
    x, order = configure_spectral_axis(ax, spectrum_axis, "mean of X")
    column_indices = spectrum_indices[order]

    column_means = sum(X.sum(0) for _, X in data.iter_blocks()) / data.n
    defaults: dict[str, Any] = {
        "color": "black",
        "linewidth": 0.9,
        "rasterized": len(x) > MAX_VECTOR_POINTS,
    }
    ax.plot(x, column_means[column_indices], **defaults | series_style.options)

    bracket_height = 0.98 - 0.04 * series_style.index  # as a fraction of the axes
    for is_member, sign in zip(regions.member.data, regions["sign"].data, strict=True):
        sign_style = _get_sign_style(result, sign, series_style)
        is_shaded = is_member[column_indices]
        if not is_shaded.any():  # its columns are not on the spectral axis: name it in the legend
            column_name = truncate_label(features.names[is_member][0], 16)
            label = series_style.prefix_label(f"also {column_name} ({sign_style.label})")
            ax.plot([], [], ls="", label=label)
            continue
        # The sampler's regions are ranges. A constant column is no member, but does not split one.
        if regions.method == "search":
            first_index, last_index = np.flatnonzero(is_shaded)[[0, -1]]
            is_shaded[first_index:last_index] = True
        label = series_style.prefix_label(sign_style.label)
        shade_columns(ax, x, is_shaded, sign_style.color, label, sign_style.hatch)
        ax.plot(
            x[is_shaded][[0, -1]],
            [bracket_height, bracket_height],
            "|-",
            color=sign_style.color,
            linewidth=1,
            ms=4,
            transform=ax.get_xaxis_transform(),
        )


def _draw_member_rows(
    ax: Axes, result: Result, regions: xr.Dataset, series_style: SeriesStyle
) -> None:
    """Draw a row for each member of a region, with a marker at the region's index."""
    region_indices, column_indices = np.nonzero(regions.member.data)
    omitted_count = len(column_indices) - MAX_ROW_COUNT
    region_indices = region_indices[:MAX_ROW_COUNT]
    column_indices = column_indices[:MAX_ROW_COUNT]

    row_signs = regions["sign"].data[region_indices]
    for sign in np.unique(row_signs):
        color, _, marker, label = _get_sign_style(result, sign, series_style)
        rows = np.flatnonzero(row_signs == sign)
        options = series_style.build_part_options(
            color, series_style.prefix_label(label), marker=marker, ls="", ms=4.5
        )
        ax.plot(region_indices[rows] + 0.15 * series_style.index, rows, **options)

    shown_regions, first_rows, sizes = np.unique(
        region_indices, return_index=True, return_counts=True
    )
    last_rows = first_rows + sizes - 1
    ax.vlines(shown_regions, first_rows, last_rows, color=GREY, linewidth=0.8, zorder=1)

    row_count = len(column_indices)
    names = result.labels.before_selection.features.names
    set_tick_labels(ax.yaxis, np.arange(row_count), names[column_indices])
    ax.set_xticks(shown_regions[:: len(shown_regions) // 10 + 1])
    ax.set_xlim(-0.5, max(len(shown_regions), 1) - 0.5)
    ax.set_ylim(max(row_count, 1) - 0.5, -0.5)
    ax.grid(axis="y", linewidth=0.3)
    suffix = f" ({omitted_count} more variables are not shown)" if omitted_count > 0 else ""
    ax.set_xlabel(f"region{suffix}")
