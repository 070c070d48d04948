"""Figures of a regularization path: its degrees of freedom, its selection scores, its filter."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy import xarray as xr
lazy from matplotlib import colormaps
lazy from matplotlib.axes import Axes
lazy from matplotlib.typing import ColorType

from ..core.capabilities import SupportsComponents, supports
from ..core.path import Path
from ..diagnostics.components import compute_first_step_dof_bound
from ..model_selection.criteria import StepSelection
from ..utils.arrays import Array, divide_or_zero
from ..utils.validation import validate_flags
from .canvas import draw_band, draw_legend, prepare_axes, set_integer_ticks
from .style import GREEN, GREY, REFERENCE_LINE, SeriesStyle, get_series_symbols, start_series
lazy from ..results.result import Result

_LOG_SCALE_RULES = "gmdl", "reml"  # scores are logarithms; other rules estimate an MSE
_X_LABEL_BY_PARAMETER = {"n_components": "components", "n_neighbors": "neighbours"}
_PATH_X_LABELS = {*_X_LABEL_BY_PARAMETER.values(), "alpha", "span", "bandwidth", "step"}
_MIN_LOG_AXIS_RATIO = 20  # positive values that span a larger ratio get a logarithmic axis


def plot_dof(
    result: Result, *, surface: bool = False, ax: Axes | None = None, **style: Any
) -> Axes:
    """Plot the degrees of freedom along the path, with a circle at this step.

    Methods with m components get the naive line m + 1. PLS also gets the theoretical lower bound on
    the DoF of its first component, if the largest eigenvalue is at most half the sum of all.

    Parameters
    ----------
    result : Result
        The fit, which ``result.plot`` supplies.
    surface : bool
        Draw a curve for each value in the list of gamma or sparsity.
    ax : Axes, optional
        The axes to draw on. By default a new figure.
    **style
        Keywords of ``Axes.plot``.

    Returns
    -------
    Axes
    """
    validate_flags(surface=surface)
    path = result.fit.path
    if surface:
        table = result.surface  # raises before a figure is created, if there is no list
        ax = prepare_axes(ax, height=3.1)
        series_style = start_series(ax, style)
        _draw_grid_curves(ax, path, table, "dof", series_style)
        x = path.values
    else:
        ax = prepare_axes(ax)
        series_style = start_series(ax, style)
        x = _configure_parameter_axis(ax, path)
        _draw_curve(ax, x, path.dof, **series_style.build_options("DoF"))
        if (dof_se := result.fit.approximation_errors.get("dof_se")) is not None:
            _draw_error_band(ax, x, path.dof, dof_se, series_style)
        is_invalid = ~result.fit.is_valid
        if is_invalid.any():
            ax.plot(
                x[is_invalid], path.dof[is_invalid], "x", color="black", ms=5, label="not valid"
            )
        if not np.isnan(bound := compute_first_step_dof_bound(path)):
            ax.plot(1, bound, "_", color=GREEN, ms=12, mew=1.5, label="lower bound at m = 1")
    if supports(path, SupportsComponents):
        ax.plot(x, x + 1, label="naive: m + 1", **REFERENCE_LINE)
    label = f"{series_style.label or 'this fit'}: {result.dof:.1f}"
    _draw_circle(ax, x[result.step], result.dof, label, series_style.highlight_color)
    ax.set_ylabel("degrees of freedom")
    draw_legend(ax, max_columns=3 if surface else 2)
    return ax


def plot_selection(
    result: Any,
    rules: str | Sequence[str] = (),
    *,
    surface: bool = False,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Plot the scores that selection rules minimize, with a circle at each rule's choice.

    Held-out errors are drawn as RMSECV with its standard error, or as squared errors if an
    information criterion is drawn beside them.

    Parameters
    ----------
    result : Result
        The fit, which ``result.plot`` supplies.
    rules : str or list of str
        Names of selection rules, such as "cv", "cv-1se", "loo" or "bic". By default the rule that
        chose this step or, if none did, "cv".
    surface : bool
        Draw the score of the fit's rule for each value in the list of gamma or sparsity.
    ax : Axes, optional
        The axes to draw on. By default a new figure.
    **style
        Keywords of ``Axes.plot``.

    Returns
    -------
    Axes
    """
    validate_flags(surface=surface)
    rules = [rules] if isinstance(rules, str) else list(rules)
    if surface and rules:
        raise ValueError(f"surface=True draws only the rule of the fit, but got rules={rules!r}.")
    score_scales = {rule[:4] if rule.startswith(_LOG_SCALE_RULES) else "mse" for rule in rules}
    if len(score_scales) > 1:
        raise ValueError(
            f"rules={rules!r} are not on one scale. Plot gMDL and REML each on their own axes."
        )
    if surface:
        table = result.surface
        scores = table["score"]
        ax = prepare_axes(ax, height=3.1)
        series_style = start_series(ax, style)
        _draw_grid_curves(ax, result.fit.path, table, "score", series_style)
        chosen = {dim: result.settings[str(dim)] for dim in scores.dims if dim != "step"}
        chosen_score = float(scores.sel(chosen)[result.step])
        _draw_circle(ax, result.parameter, chosen_score, "this fit", series_style.highlight_color)
        ax.set(ylabel="selection score", yscale=_choose_axis_scale(scores.to_numpy()))
    else:
        if not rules and result._first_result.selection.scores is not None:
            selections = [result._first_result.selection]
        else:
            selections = [result.select(rule)._first_result.selection for rule in rules or ["cv"]]
        ax = prepare_axes(ax)
        _draw_selection_scores(ax, result, selections, start_series(ax, style))
    draw_legend(ax, max_columns=3)
    return ax


def _draw_selection_scores(
    ax: Axes, result: Any, selections: list[StepSelection], series_style: SeriesStyle
) -> None:
    """Draw the score at every step for each of `selections`, and circle its selected step.

    If `result` has several responses, their held-out errors are pooled. `series_style` holds the
    fit's color, legend label and line keywords.
    """
    x = _configure_parameter_axis(ax, result._first_result.fit.path)
    is_joint = result._first_result is not result
    is_single_rule = len(selections) == 1
    shows_rmse = all(selection.held_out is not None for selection in selections)

    curves = []
    for index, selection in enumerate(selections):
        cv_result = selection.pooled if is_joint else selection.held_out
        scores = np.asarray(cv_result.error if cv_result else selection.scores)
        if shows_rmse:
            scores = np.sqrt(scores)
        curves.append(scores)

        color, marker = get_series_symbols(series_style.index + index)
        if is_single_rule:
            _draw_curve(ax, x, scores, **series_style.build_options(selection.rule, marker=marker))
            if cv_result:
                rmse_se = divide_or_zero(cv_result.error_se, 2 * scores)  # delta method
                _draw_error_band(ax, x, scores, rmse_se, series_style)
            circle_label = "chosen"
            circle_color = series_style.highlight_color
        else:
            circle_label = None
            circle_color = color if index else series_style.color
            label = series_style.prefix_label(selection.rule)
            options = series_style.build_part_options(circle_color, label, marker=marker)
            _draw_curve(ax, x, scores, **options)
        _draw_circle(ax, x[selection.step], scores[selection.step], circle_label, circle_color)

    if shows_rmse:
        y_label = "RMSECV / standard deviation" if is_joint else "RMSECV"
    elif selections[0].rule.startswith((*_LOG_SCALE_RULES, "custom")):
        y_label = "selection score"
    else:
        y_label = "estimated squared error"
    ax.set(ylabel=y_label, yscale=_choose_axis_scale(np.array(curves)))


def plot_filter_factors(result: Result, *, ax: Axes | None = None, **style: Any) -> Axes:
    """Plot the shrinkage factor of each eigenvector against its eigenvalue.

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
    factors = result.filter_factors
    eigenvalues = factors["eigenvalue"].to_numpy()
    ax = prepare_axes(ax)
    ax.axhline(1, label="least squares", **REFERENCE_LINE)
    ax.axhline(0, color=GREY, linewidth=0.5)
    options = start_series(ax, style).build_options("this fit", marker="o", ms=2.5, linewidth=0.6)
    ax.plot(eigenvalues, factors, **options)
    ax.set(xscale=_choose_axis_scale(eigenvalues), xlabel="eigenvalue", ylabel="filter factor")
    draw_legend(ax, max_columns=2)
    return ax


def _configure_parameter_axis(ax: Axes, path: Path) -> Array:
    """Set up the x axis for the parameter of `path`, and return the x coordinate of each step."""
    name = path.parameter
    x = path.values
    allows_log_scale = not supports(path, SupportsComponents)
    if name == "parameter" or (allows_log_scale and not (np.isfinite(x) & (x > 0)).all()):
        name = "step"  # the parameter is unnamed, or has a 0 or ∞ that a log scale cannot show
        x = np.arange(len(path))
    x_label = _X_LABEL_BY_PARAMETER.get(name, name)
    if ax.lines and ax.get_xlabel() in _PATH_X_LABELS - {x_label}:
        raise ValueError(f"These axes show {ax.get_xlabel()}, but this path runs over {name}.")
    if allows_log_scale and _choose_axis_scale(x) == "log":
        ax.set_xscale("log")
    elif x.dtype.kind in "iu":
        set_integer_ticks(ax.xaxis)
    ax.set_xlabel(x_label)
    return x


def _choose_axis_scale(values: Array) -> str:
    """Return "log" if the finite `values` are positive and span a wide range, else "linear"."""
    finite = values[np.isfinite(values)]
    is_wide = finite.size and 0 < _MIN_LOG_AXIS_RATIO * finite.min() < finite.max()
    return "log" if is_wide else "linear"


def _draw_grid_curves(
    ax: Axes, path: Path, table: xr.Dataset, name: str, series_style: SeriesStyle
) -> None:
    """Draw variable `name` of a (hyperparameter, step) `table` as a curve for each grid value."""
    grid_name = next(dim for dim in table[name].dims if dim != "step")
    _configure_parameter_axis(ax, path)
    colors = colormaps["viridis"](np.linspace(0, 0.85, table.sizes[grid_name]))
    for index, grid_value in enumerate(table[grid_name].to_numpy()):
        curve = table.isel({grid_name: index})
        _, marker = get_series_symbols(index)
        label = f"{grid_name} {grid_value:.3g}"
        defaults: dict[str, Any] = {"color": colors[index], "marker": marker, "label": label}
        _draw_curve(ax, curve[path.parameter], curve[name], **defaults | series_style.options)


def _draw_curve(ax: Axes, x: ArrayLike, y: ArrayLike, **options: Any) -> None:
    """Draw a line with a marker at each step or, on a long path, at about 15 of them."""
    step_count = np.size(x)
    marker_stride = 1 if step_count <= 70 else step_count // 15
    defaults: dict[str, Any] = {
        "marker": "o",
        "markevery": marker_stride,
        "markersize": 2.5,
        "linewidth": 1.2,
    }
    ax.plot(x, y, **defaults | options)


def _draw_error_band(ax: Axes, x: Array, y: Array, se: Array, series_style: SeriesStyle) -> None:
    """Shade `y` ± `se` along `x`, in the fit's color."""
    draw_band(
        ax, x, y - se, y + se, alpha=0.2, label="± 1 standard error", color=series_style.color
    )


def _draw_circle(ax: Axes, x: float, y: float, label: str | None, color: ColorType) -> None:
    """Circle the point (`x`, `y`), with the legend entry `label`."""
    ax.plot(x, y, "o", ms=8, markerfacecolor="none", color=color, mew=1.3, label=label)
