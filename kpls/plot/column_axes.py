"""Two layouts for the columns of X: along a spectral x axis, or as the rows of a dot plot."""

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.typing import ColorType

from ..inputs.axis import Axis
from ..utils.arrays import Array, normalize_columns
from ..utils.validation import validate_choice
from ..variable_selection.candidates import is_ordered
from .canvas import prepare_axes
from .text import set_axis_labels, set_tick_labels, truncate_label
lazy from ..results.result import Result
lazy from .axes_state import get_axes_state

MAX_ROW_COUNT = 40  # up to this many variables, each gets a row of a dot plot
_TOP_ROW_COUNT = 25  # the number of rows if there are more than MAX_ROW_COUNT variables


def is_spectrum(result: Result, ordered: bool | str) -> bool:
    """Return whether the columns of the fit may be joined by a line.

    `ordered` is True or False, or "auto" to decide from the correlation of adjacent columns.
    """
    validate_choice("ordered", ordered, ("auto", True, False))
    if ordered != "auto":
        return bool(ordered)
    data = result.fit.data
    order = result.labels.features.spectral_order
    _, X = data.sample
    X = X[:, order[~np.isin(order, data.covariates)]]
    X = X[:, np.ptp(X, axis=0) > 0]
    return is_ordered(normalize_columns(X - X.mean(0)))


def configure_spectral_axis(ax: Axes, columns: Axis, y_label: str) -> tuple[Array, Array]:
    """Label `ax` for a curve over `columns`.

    Columns that are not part of the spectrum, such as a covariate, are named under the axis.

    Returns
    -------
    x : ndarray
        Increasing x coordinates: the wavelengths if they are distinct numbers, else 0, 1, ...
    column_indices : ndarray
        The column at each x.
    """
    column_indices = columns.spectral_order[~columns.is_non_spectral[columns.spectral_order]]
    labels = columns.names
    x_label = truncate_label(columns.name or labels.name or "variable", 44)
    omitted = labels[columns.is_non_spectral]
    if len(omitted):
        suffix = f" and {len(omitted) - 1} more" if len(omitted) > 1 else ""
        x_label += f"\n(without {truncate_label(omitted[0], 16)}{suffix})"
    set_axis_labels(ax, x_label, y_label)

    wavelengths = columns.wavelengths[column_indices]
    if (np.diff(wavelengths) > 0).all() and np.isfinite(wavelengths[0]):
        return wavelengths, column_indices
    ticks = np.linspace(0, len(column_indices) - 1, 4).round().astype(int)
    set_tick_labels(ax.xaxis, ticks, labels[column_indices[ticks]], max_width=10)
    return np.arange(len(column_indices)), column_indices


def shade_columns(
    ax: Axes, x: Array, mask: Array, color: ColorType, label: str | None, hatch: str = ""
) -> None:
    """Shade the full height of `ax` over each run of the coordinates `x` where `mask` is true."""
    cell_edges = np.r_[x[0], (x[1:] + x[:-1]) / 2, x[-1]]
    transitions = np.flatnonzero(np.diff(np.r_[False, mask, False]))
    spans = [(start, stop - start) for start, stop in cell_edges[transitions].reshape(-1, 2)]
    ax.broken_barh(
        spans,
        (0, 1),
        transform=ax.get_xaxis_transform(),
        label=label,
        hatch=hatch,
        color=color,
        alpha=0.25,
        linewidth=0.6,  # the outline keeps a span visible when it is narrower than a pixel
        zorder=0,
    )


def prepare_dot_plot(
    ax: Axes | None, labels: pd.Index, sort_keys: Array, x_label: str
) -> tuple[Axes, Array, Array]:
    """Set up axes with a row for each variable in `labels`.

    Of more than 40 variables, the 25 with the smallest `sort_keys` are shown. The rows are recorded
    on the axes, and a later fit reuses them, because new rows would lack the first fit's values.

    Returns
    -------
    ax : Axes
        The given axes, or new ones whose height suits the number of rows.
    y : ndarray
        The y coordinate of each variable shown.
    column_indices : ndarray
        The index in `labels` of each variable shown.
    """
    shows_all = len(labels) <= MAX_ROW_COUNT
    if shows_all:
        top_indices = np.arange(len(labels))
    else:
        top_indices = np.argsort(sort_keys, kind="stable")[:_TOP_ROW_COUNT]
    ax = prepare_axes(ax, height=max(1.6, 0.8 + 0.16 * len(top_indices)))

    label_codes, _ = labels.factorize()
    occurrences = labels.to_series().groupby(label_codes).cumcount()
    keys = list(zip(labels, occurrences, strict=True))
    row_keys = get_axes_state(ax).row_keys
    if shows_all or set(row_keys).isdisjoint(keys):
        row_keys += [keys[index] for index in top_indices if keys[index] not in row_keys]
    row_by_key = {key: row for row, key in enumerate(row_keys)}
    column_indices = np.array([index for index, key in enumerate(keys) if key in row_by_key])

    set_tick_labels(ax.yaxis, np.arange(len(row_keys)), [label for label, _ in row_keys])
    ax.set_ylim(len(row_keys) - 0.5, -0.5)
    ax.grid(axis="y", linewidth=0.3)
    if len(column_indices) < len(labels):
        x_label += f"\n({len(column_indices)} of {len(labels)} variables)"
    ax.set_xlabel(x_label)
    return ax, np.array([row_by_key[keys[index]] for index in column_indices]), column_indices
