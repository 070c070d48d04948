"""Figures of the tables that `compare`, `calibrate` and `Result.permutation_test` return."""

from typing import Any

import numpy as np
import xarray as xr
lazy from matplotlib.axes import Axes

from ..utils.validation import validate_choice
from .canvas import draw_legend, draw_points, prepare_axes
from .style import GREY, REFERENCE_LINE, get_series_symbols, start_series
from .text import set_axis_labels, set_tick_labels

_MEASURE_LABELS = {
    "test_error": "test error (mean squared)",
    "train_error": "training error (mean squared)",
    "dof": "degrees of freedom",
    "time": "seconds to fit",
}
_RATE_LABELS = {"coverage": "coverage", "false_selection": "false selection", "power": "power"}


def comparison(
    dataset: xr.Dataset, measure: str = "test_error", *, ax: Axes | None = None, **style: Any
) -> Axes:
    """Plot one measure from `kpls.compare`: a box for each method, and a dot for each split.

    Parameters
    ----------
    dataset : Dataset
        The output of `kpls.compare`. ``dataset.drop_sel(model="mean")`` leaves out the baseline.
    measure : {"test_error", "train_error", "parameter", "dof", "time"}
        The variable to draw. Methods that lack it are left out.
    ax : Axes, optional
        The axes to draw on. By default a new figure.
    **style
        Keywords of ``Axes.plot``.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import kpls
    >>> table = kpls.compare([kpls.PLS(2), kpls.OLS()], *kpls.datasets.load("ozone"), n_repeats=3)
    >>> comparison(table, "dof").get_xlabel()
    'degrees of freedom'
    """
    validate_choice("measure", measure, list(dataset.data_vars))
    table = dataset[measure].transpose(..., "repeat")
    model_dim = table.dims[0]
    table = table.dropna(model_dim, how="all")
    model_count = len(table)
    ax = prepare_axes(ax, height=0.8 + 0.35 * model_count)
    series_style = start_series(ax, style)
    for row, measurements in enumerate(table.to_numpy()):
        jitter = np.linspace(-0.18, 0.18, len(measurements))
        draw_points(
            ax, measurements, row + jitter, **series_style.build_options(alpha=0.45, markersize=3)
        )
        lower_quartile, median, upper_quartile = np.nanquantile(measurements, [0.25, 0.5, 0.75])
        ax.barh(
            row,
            width=upper_quartile - lower_quartile,
            height=0.6,
            left=lower_quartile,
            fill=False,
            edgecolor=series_style.color,
            linewidth=0.9,
        )
        ax.vlines(median, row - 0.3, row + 0.3, color="black", linewidth=1.5)
    ax.use_sticky_edges = False
    set_tick_labels(ax.yaxis, np.arange(model_count), table[model_dim].to_numpy())
    ax.set_ylim(model_count - 0.5, -0.5)
    set_axis_labels(ax, _MEASURE_LABELS.get(measure, measure), "")
    draw_legend(ax, max_columns=3)
    return ax


def calibration(dataset: xr.Dataset, *, ax: Axes | None = None, **style: Any) -> Axes:
    """Plot the rates from `kpls.calibrate`, ± 2 Monte Carlo errors, against the nominal ones.

    Parameters
    ----------
    dataset : Dataset
        The output of `kpls.calibrate`.
    ax : Axes, optional
        The axes to draw on. By default a new figure.
    **style
        Keywords of ``Axes.plot``.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import kpls
    >>> table = kpls.calibrate(kpls.PLS(2), *kpls.datasets.load("ozone"), n_runs=3)
    >>> calibration(table).get_xlabel()
    'rate (dashed: nominal)'
    """
    rows = np.arange(dataset.sizes["interval"])
    level = dataset.attrs["level"]
    rate_names = [name for name in _RATE_LABELS if dataset[name].notnull().any()]
    ax = prepare_axes(ax, height=1.0 + 0.35 * len(rows))
    series_style = start_series(ax, style)
    for index, name in enumerate(rate_names):
        palette_color, marker = get_series_symbols(list(_RATE_LABELS).index(name))
        color = series_style.resolve_color(palette_color)
        rates = dataset[name].to_numpy()
        margins = 2 * dataset[f"{name}_se"].to_numpy()
        y = rows + 0.24 * (index - (len(rate_names) - 1) / 2)
        ax.hlines(y, (rates - margins).clip(0), (rates + margins).clip(0, 1), color, linewidth=1)
        label = series_style.prefix_label(_RATE_LABELS[name])
        ax.plot(
            rates, y, **series_style.build_part_options(color, label, marker=marker, ls="", ms=4)
        )
    ax.axvline(level, **REFERENCE_LINE)
    if "false_selection" in rate_names:
        ax.axvline(1 - level, **REFERENCE_LINE)
    ax.hlines(rows[1:] - 0.5, -1, 2, GREY, linewidth=0.3, alpha=0.5)  # separators between rows
    set_tick_labels(ax.yaxis, rows, dataset["interval"].to_numpy())
    ax.set(xlim=(-0.04, 1.04), ylim=(len(rows) - 0.5, -0.5), xlabel="rate (dashed: nominal)")
    draw_legend(ax, max_columns=3, handletextpad=0.1)
    return ax


def permutation_test(dataset: xr.Dataset, *, ax: Axes | None = None, **style: Any) -> Axes:
    """Plot the null distribution from `Result.permutation_test`, and the observed statistic.

    Parameters
    ----------
    dataset : Dataset
        The output of `Result.permutation_test`, for one response.
    ax : Axes, optional
        The axes to draw on. By default a new figure.
    **style
        Keywords of ``Axes.plot``.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import kpls
    >>> table = kpls.PLS().fit(*kpls.datasets.load("ozone")).result_.permutation_test(19)
    >>> permutation_test(table).get_ylabel()
    'permutations'
    """
    if "response" in dataset.dims:
        raise ValueError(
            f"dataset must hold one response, got {dataset.sizes['response']}. "
            "Use dataset.sel(response=name)."
        )
    observed = float(dataset["statistic"])
    permuted = dataset["permuted"].to_numpy()
    ax = prepare_axes(ax)
    series_style = start_series(ax, style)
    bin_edges = np.histogram_bin_edges(np.r_[permuted, observed], 40).tolist()
    ax.hist(permuted, bin_edges, color=series_style.color, alpha=0.5, label="shuffled y")
    label = f"{series_style.label or 'real y'}: p = {float(dataset['p_value']):.2g}"
    ax.axvline(
        observed,
        **series_style.build_part_options(series_style.highlight_color, label, linewidth=1.5),
    )
    ax.set(xlabel="share of held-out error removed", ylabel="permutations")
    draw_legend(ax, max_columns=2)
    return ax
