"""Figures of one fit: its curve, its predictions, its residuals and its Jacobian."""

from collections.abc import Mapping
from typing import Any

import numpy as np
lazy import xarray as xr
lazy from matplotlib.axes import Axes

from .. import limits
from ..core.data import Data
from ..diagnostics.metrics import compute_test_metrics, compute_training_metrics
from ..inputs.alignment import read_aligned
from ..utils.validation import validate_flags
from .canvas import (
    configure_time_axis,
    draw_band,
    draw_colorbar,
    draw_legend,
    draw_points,
    get_note_font_size,
    prepare_axes,
)
from .style import GREY, REFERENCE_LINE, start_series
from .text import build_plain_text_properties, format_percent, set_axis_labels, truncate_label
lazy from ..results.result import Result

_CURVE_POINT_COUNT = 200
_MAX_IMAGE_SIZE = 250  # rows and columns in the image of a Jacobian
# The names of the root mean squared error and of R² for each kind of prediction.
_METRIC_NAMES = {
    "fitted": ("rmsec", "r2"),
    "held-out": ("rmsecv", "q2"),
    "predicted": ("rmsep", "r2p"),
}


def plot_smoother(
    result: Result,
    level: float = 0.95,
    *,
    target: str = "truth",
    observation: bool = False,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Plot a fit to one input, with the data and its pointwise and simultaneous bands.

    Parameters
    ----------
    result : Result
        The fit, which ``result.plot`` supplies.
    level : float
        The confidence level.
    target : {"truth", "estimate"}
        Whether the bands cover the true value, or the mean of the shrunken estimate.
    observation : bool
        Add the prediction limits for a new observation.
    ax : Axes, optional
        The axes to draw on. By default a new figure.
    **style
        Keywords of ``Axes.plot``.

    Returns
    -------
    Axes
    """
    validate_flags(observation=observation)
    data = result.fit.data
    if data.p != 1:
        raise ValueError(
            f"plot.smoother() requires one input, but X has {data.p}. Use plot.predicted()."
        )
    x = data.X[:, 0]
    grid = np.linspace(x.min(), x.max(), _CURVE_POINT_COUNT)
    curve_rows = Data(grid[:, None])
    order = np.arange(_CURVE_POINT_COUNT)
    try:
        result.values(curve_rows)
    except ValueError:  # a smoother given as a matrix is defined at its training rows only
        curve_rows = data
        order = np.argsort(x)
        grid = x[order]

    def predict_curve(interval: str, adjust: str) -> xr.Dataset:
        return result.predict(curve_rows, interval, level, adjust, target=target).isel(sample=order)

    pointwise = predict_curve("mean", "none")
    simultaneous = predict_curve("mean", "max-t")
    ax = prepare_axes(ax)
    series_style = start_series(ax, style)

    raw_x = result._find_raw_values(0, x)  # in the user's units, if `preprocess` allows
    if raw_x is not None:
        x = raw_x
        grid = result._convert_points(0, grid)
    if time_encoder := result.labels.time_encoder:
        x = configure_time_axis(ax, time_encoder.decode(x))
        grid = configure_time_axis(ax, time_encoder.decode(grid))

    draw_points(ax, x, result.fit.y, color=GREY, zorder=0.5)
    for band, alpha, label in [
        (pointwise, 0.4, f"{format_percent(level)} pointwise"),
        (simultaneous, 0.18, "simultaneous"),
    ]:
        draw_band(
            ax, grid, band.lower, band.upper, alpha=alpha, label=label, color=series_style.color
        )
    ax.plot(grid, pointwise.estimate, **series_style.build_options(linewidth=1.3))
    if observation:
        prediction_limits = predict_curve("observation", "none")
        ax.plot(grid, prediction_limits.lower, label="new observation", **REFERENCE_LINE)
        ax.plot(grid, prediction_limits.upper, **REFERENCE_LINE)

    features = result.labels.features
    x_label = "x" if features.index is None else truncate_label(features.labels[0], 44)
    if time_encoder is not None and x.dtype.kind == "f":
        x_label += " (days)"
    if raw_x is None:
        x_label += " (after preprocess)"
    set_axis_labels(ax, x_label, _format_response_name(result, 34))
    draw_legend(ax, max_columns=2)
    return ax


def plot_predicted(
    result: Result,
    X: Any = None,
    y: Any = None,
    *,
    cv: bool = False,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Plot predicted against observed values, with their metrics; by default for the training rows.

    Parameters
    ----------
    result : Result
        The fit, which ``result.plot`` supplies.
    X, y : array-like, optional
        Test rows and their responses.
    cv : bool
        Predict each training row from the folds that leave it out.
    ax : Axes, optional
        The axes to draw on. By default a new figure.
    **style
        Keywords of ``Axes.plot``.

    Returns
    -------
    Axes
    """
    validate_flags(cv=cv)
    if (X is None) != (y is None) or (cv and X is not None):
        raise ValueError(
            "Pass X and y together, or cv=True, or neither. Got "
            f"X={'None' if X is None else '...'}, y={'None' if y is None else '...'} and cv={cv}."
        )
    if X is not None:
        kind = "predicted"
        _, row_axis = result.labels.read_new_rows(X)
        responses = read_aligned(y, row_axis, "y").values
        if responses.shape[1] != 1:
            raise ValueError(f"y must be one response, got {responses.shape[1]} columns.")
        observed = responses[:, 0]
        predictions = result.values(X)
        row_count = len(predictions)
        metrics = compute_test_metrics(  # unweighted, with each row as its own group
            observed, predictions, np.zeros(row_count), np.ones(row_count), np.arange(row_count)
        )
    elif cv:
        kind = "held-out"
        observed = result.fit.y[result.held_out.rows]
        predictions = result.held_out.get_predictions(result.step)
        metrics = result._training_metrics
    else:
        kind = "fitted"
        observed = result.fit.y
        predictions = result.fitted.to_numpy()
        metrics = compute_training_metrics(result.fit, result.step)

    ax = prepare_axes(ax, height=3.2)
    series_style = start_series(ax, style)
    draw_points(ax, observed, predictions, **series_style.build_options())
    text = _format_metrics(metrics, *_METRIC_NAMES[kind])
    ax.annotate(
        text,
        xy=(0, 1),
        xytext=(0.5, -0.5 - 1.3 * series_style.index),  # one line for each fit
        xycoords="axes fraction",
        textcoords="offset fontsize",
        color=series_style.color,
        fontsize=get_note_font_size(ax),
        va="top",
        **build_plain_text_properties(text),
    )
    value_range = [np.nanmin([observed, predictions]), np.nanmax([observed, predictions])]
    ax.plot(value_range, value_range, **REFERENCE_LINE)
    response_name = _format_response_name(result, 32)
    set_axis_labels(
        ax,
        series_style.resolve_axis_label(ax.xaxis, f"observed {response_name}", "observed"),
        series_style.resolve_axis_label(ax.yaxis, f"{kind} {response_name}", "predicted"),
    )
    draw_legend(ax, max_columns=3)
    return ax


def plot_residuals(result: Result, *, ax: Axes | None = None, **style: Any) -> Axes:
    """Plot the residuals, times √w if there are weights, against the fitted values.

    Parameters
    ----------
    result : Result
        The fit, which ``result.plot`` supplies.
    ax : Axes, optional
        The axes to draw on. By default a new figure.
    **style
        Keywords of ``Axes.plot``.

    Returns
    -------
    Axes
    """
    ax = prepare_axes(ax)
    residuals = result.fit.compute_residuals(result.step)
    draw_points(ax, result.fitted.to_numpy(), residuals, **start_series(ax, style).build_options())
    ax.axhline(0, **REFERENCE_LINE)
    y_label = "weighted residual" if result.fit.data.is_weighted else "residual"
    set_axis_labels(ax, f"fitted {_format_response_name(result, 34)}", y_label)
    draw_legend(ax, max_columns=3)
    return ax


def plot_jacobian(result: Result, *, ax: Axes | None = None, **style: Any) -> Axes:
    """Show ∂ŷ/∂y as an image, in the order of x if there is one input.

    Of more than 250 rows, 250 evenly spaced rows and columns are shown, without averaging.

    Parameters
    ----------
    result : Result
        The fit, which ``result.plot`` supplies.
    ax : Axes, optional
        The axes to draw on. By default a new figure.
    **style
        Keywords of ``Axes.imshow``.

    Returns
    -------
    Axes
    """
    data = result.fit.data
    jacobian = result.jacobian()
    order = np.argsort(data.X[:, 0], kind="stable") if data.p == 1 else np.arange(data.n)
    image_size = min(data.n, _MAX_IMAGE_SIZE)
    row_indices = order[np.linspace(0, data.n - 1, image_size).round().astype(int)]
    column_chunks = []
    for chunk in limits.split_rows(image_size, data.n):
        unit_vectors = np.equal.outer(np.arange(data.n), row_indices[chunk])
        column_chunks.append((jacobian @ unit_vectors)[row_indices])
    matrix = np.hstack(column_chunks)

    ax = prepare_axes(ax)
    color_limit = np.abs(matrix).max() or 1.0
    defaults: dict[str, Any] = {
        "cmap": "RdBu_r",
        "vmin": -color_limit,
        "vmax": color_limit,
        "aspect": "auto",
    }
    edge = data.n - 0.5
    image = ax.imshow(matrix, extent=(-0.5, edge, edge, -0.5), **defaults | style)
    colorbar_axes = ax.inset_axes((1.04, 0, 0.05, 1))
    draw_colorbar(ax, image, "∂ŷ/∂y", colorbar_axes)
    colorbar_axes.yaxis.get_offset_text().set_fontsize(get_note_font_size(ax))

    x_label = "row of y, by x" if data.p == 1 else "row of y"
    if image_size < data.n:
        x_label += f" ({image_size} shown)"
    ax.set(xlabel=x_label, ylabel="row of ŷ")
    ax.locator_params(nbins=4, integer=True)
    return ax


def _format_metrics(metrics: Mapping[str, Any], rmse_name: str, r2_name: str) -> str:
    """Format the named entries of `metrics`, such as "RMSECV 0.24 ± 0.02, Q² 0.975"."""
    text = f"{rmse_name.upper()} {metrics[rmse_name]:.3g} ± {metrics[f'{rmse_name}_se']:.2g}"
    text += f", {r2_name[0].upper()}² {metrics[r2_name]:.3f}"
    if "bias" in metrics:
        text += f", bias {metrics['bias']:.2g}"
    return text


def _format_response_name(result: Result, max_width: int) -> str:
    response = result.labels.response
    return "y" if response is None else truncate_label(response, max_width)
