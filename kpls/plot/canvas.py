"""Axes, legends and marks that all figures share. matplotlib's global style is never changed."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from matplotlib import dates, pyplot, rc_context
lazy from matplotlib.axes import Axes
lazy from matplotlib.axis import Axis
lazy from matplotlib.backends.backend_pdf import PdfPages
lazy from matplotlib.cm import ScalarMappable
lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import MaxNLocator
lazy from matplotlib.typing import ColorType

from ..utils.arrays import Array
from .style import BLUE, expand_aliases
from .text import build_plain_text_properties

MAX_VECTOR_POINTS = 2000  # an artist with more points is rasterized in vector formats
_FIGURE_WIDTH = 3.5  # inches: one column of a journal
_FONT_SIZE = 8
_MAX_LEGEND_WIDTH = 1.2  # relative to the axes, so that it may extend over the y tick labels
_FULL_SIZE_POINT_COUNT = 300  # in a larger scatter the markers shrink and fade
_ENVELOPE_EDGE_COUNT = 400


def prepare_axes(ax: Axes | None, height: float = 2.7) -> Axes:
    """Return `ax` or, if it is None, the axes of a new figure that is `height` inches high.

    The figure's ``savefig`` is wrapped so that it embeds TrueType fonts.
    """
    if ax is None:
        _, ax = pyplot.subplots(figsize=(_FIGURE_WIDTH, height), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(which="both", labelsize=_FONT_SIZE)
        for axis in (ax.xaxis, ax.yaxis):
            axis.label.set_fontsize(_FONT_SIZE)
            axis.get_offset_text().set_fontsize(_FONT_SIZE)
    root_figure: Any = ax.figure.figure  # `ax.figure` may be a subfigure
    root_figure.savefig = partial(_save_with_truetype, root_figure)
    return ax


def _save_with_truetype(figure: Figure, fname: Any, **kwargs: Any) -> None:
    """Save `figure` without Type 3 fonts, which journals refuse.

    matplotlib has no per-figure setting for the font type, so the global one is changed for the
    duration of the call. The pages of a `PdfPages` file share fonts that are written when it
    closes, so there the user's setting must apply to every page.
    """
    settings: Any = {} if isinstance(fname, PdfPages) else {"pdf.fonttype": 42, "ps.fonttype": 42}
    with rc_context(settings):
        type(figure).savefig(figure, fname, **kwargs)


def get_note_font_size(ax: Axes) -> float:
    """Return the font size of legends and annotations, a little below that of the axis labels."""
    return 0.9 * float(ax.xaxis.label.get_fontsize())


def draw_legend(ax: Axes, max_columns: int, **options: Any) -> None:
    """Draw the legend above `ax` in as many of `max_columns` columns as fit its width.

    A repeated label is listed once. `options` go to ``Axes.legend``.
    """
    handles, labels = ax.get_legend_handles_labels()
    entries = dict(zip(labels, handles, strict=True))
    if not entries:
        return
    options |= {
        "loc": "lower right",
        "bbox_to_anchor": (1, 1),
        "borderaxespad": 0,
        "columnspacing": 1,
        "handlelength": 1.5,
        "frameon": False,
        "fontsize": get_note_font_size(ax),
        "title_fontsize": get_note_font_size(ax),
    }
    for column_count in range(min(max_columns, len(entries)), 0, -1):
        legend = ax.legend(entries.values(), entries, ncols=column_count, **options)
        for text in [*legend.get_texts(), legend.get_title()]:
            text.set(**build_plain_text_properties(text.get_text()))
        if legend.get_window_extent().width < _MAX_LEGEND_WIDTH * ax.bbox.width:
            break


def draw_colorbar(ax: Axes, mappable: ScalarMappable, title: str, cax: Axes | None = None) -> None:
    """Draw the color bar of `mappable` in the font sizes of `ax`: beside `ax`, or in `cax`."""
    colorbar = ax.figure.colorbar(mappable, ax=ax, cax=cax)
    font_size = ax.xaxis.label.get_fontsize()
    colorbar.set_label(title, fontsize=font_size, **build_plain_text_properties(title))
    colorbar.ax.tick_params(labelsize=get_note_font_size(ax))


def draw_points(
    ax: Axes, x: ArrayLike, y: ArrayLike, *, total_count: int = 0, **options: Any
) -> None:
    """Draw a scatter whose markers shrink and fade as the number of points grows.

    If the points are one of several categories, `total_count` is the size of all together.
    `options` go to ``Axes.plot``.
    """
    point_count = max(np.size(x), total_count)
    density = np.clip(point_count / _FULL_SIZE_POINT_COUNT, 1, 300)
    is_unfilled_marker = options.get("marker") in ("x", "+", "|", "_")
    defaults: dict[str, Any] = {
        "color": BLUE,
        "marker": "o",
        "linestyle": "",
        "markersize": 3.5 / density**0.2,
        "alpha": 0.75 / density**0.25,
        "markeredgewidth": 0.8 if is_unfilled_marker else 0,
        "rasterized": point_count > MAX_VECTOR_POINTS,
    }
    ax.plot(x, y, **defaults | expand_aliases(options))


def draw_band(
    ax: Axes,
    x: Array,
    lower: ArrayLike,
    upper: ArrayLike,
    *,
    alpha: float,
    label: str,
    color: ColorType,
) -> None:
    """Fill between `lower` and `upper` along the increasing `x`.

    Oscillations narrower than a pixel would be antialiased away, so a long band is replaced by
    its envelope over bins of adjacent points.
    """
    if len(x) > MAX_VECTOR_POINTS:
        edges = np.linspace(0, len(x), _ENVELOPE_EDGE_COUNT).astype(int)
        first_indices = edges[:-1]
        last_indices = edges[1:] - 1
        lower = np.fmin.reduceat(np.asarray(lower), first_indices).repeat(2)
        upper = np.fmax.reduceat(np.asarray(upper), first_indices).repeat(2)
        x = x[np.column_stack([first_indices, last_indices]).ravel()]
    ax.fill_between(x, lower, upper, color=color, alpha=alpha, linewidth=0, label=label)


def configure_time_axis(ax: Axes, times: pd.DatetimeIndex | pd.TimedeltaIndex) -> Array:
    """Give the x axis date ticks, and return the x coordinates of `times`: days for durations."""
    if times.dtype.kind == "m":
        return times.to_numpy() / np.timedelta64(1, "D")
    locator = dates.AutoDateLocator(times.tz, minticks=3, maxticks=7)
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, times.tz))
    return (times if times.tz is None else times.tz_convert(None)).to_numpy()


def set_integer_ticks(axis: Axis) -> None:
    """Restrict the major ticks of `axis` to integers."""
    axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
