"""Tables over the steps of a path, and the selection of one step."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import xarray as xr

from ..inference.fit import Fit
from ..inputs.axis import Axis
from ..inputs.xarray_output import build_coordinates, build_dataset
from ..model_selection.criteria import (
    StepSelection,
    compute_criteria,
    select_custom_step,
    select_step,
)
from ..model_selection.cross_validation import CrossValidationResult
from ..utils.arrays import Array

# The name of a rule, or a function from `Result.path` to a score for each step or to one step.
SelectionRule = str | Callable[[xr.Dataset], Any]


def apply_rule(fit: Fit, rule: SelectionRule) -> StepSelection:
    """Select a step by a named rule, or by a function that scores the path or returns a step."""
    if callable(rule):
        return select_custom_step(fit, np.asarray(rule(build_path_dataset(fit))))
    return select_step(fit, rule)


def validate_step(fit: Fit, step: Any) -> int:
    """Return `step` as a Python integer, or raise ValueError unless it is a step of the path."""
    step = np.asarray(step).tolist()  # converts NumPy scalars and 0-d DataArrays
    if type(step) is not int or not 0 <= step < len(fit.path):
        message = f"step must be an integer from 0 to {len(fit.path) - 1}, not {step!r}."
        raise ValueError(
            " ".join([message, *fit.path.notes])
        )  # the notes say why a path ends early
    return step


def get_cross_validation(fit: Fit, selection: StepSelection) -> CrossValidationResult:
    """Return the cross-validation that selected the step or, if none did, the fit's default."""
    return selection.held_out or fit.cv


def build_step_coordinates(fit: Fit) -> dict[Hashable, Any]:
    """Return the coordinate `step`, and the complexity parameter along it."""
    coords: dict[Hashable, Any] = {"step": np.arange(len(fit.path))}
    for name, values in _get_parameters(fit).items():
        coords[name] = ("step", values.copy())
    return coords


def build_path_dataset(fit: Fit, **attrs: Any) -> xr.Dataset:
    """Return the DoF, RSS, sigma, validity and criteria of each step, with attributes `attrs`."""
    path = fit.path
    columns = {"dof": path.dof, "rss": path.rss, "sigma": fit.sigma, "valid": fit.is_valid}
    columns |= compute_criteria(fit, path.dof, fit.is_valid)
    columns |= fit.approximation_errors
    if path.parameter in columns:
        raise ValueError(
            f"The path's parameter is named {path.parameter!r}, as is a variable of result.path. "
            "Rename its parameter."
        )
    parameters = _get_parameters(fit)
    attrs = {"parameter": path.parameter} | attrs
    dataset = build_dataset(columns | parameters, Axis(len(path)), "step", attrs)
    return dataset.set_coords(list(parameters))


def build_cv_dataset(fit: Fit, held_out: CrossValidationResult, samples: Axis) -> xr.Dataset:
    """Tabulate the errors and predictions of `held_out`. `samples` labels the training rows."""
    row_order = np.argsort(held_out.rows, kind="stable")  # `held_out` is in the order of the folds
    fold_indices = np.arange(len(held_out.fold_sizes))
    variables = {
        "error": ("step", held_out.error.copy()),
        "error_se": ("step", held_out.error_se.copy()),
        "fold_error": (("fold", "step"), held_out.fold_errors.copy()),
        "prediction": (("sample", "step"), held_out.predictions[row_order]),
        "held_out_in": ("sample", np.repeat(fold_indices, held_out.fold_sizes)[row_order]),
    }
    coords = build_coordinates(samples.take(held_out.rows[row_order]), "sample")
    coords |= build_step_coordinates(fit)
    coords["fold"] = fold_indices
    return xr.Dataset(variables, coords)


def label_step_scores(fit: Fit, selection: StepSelection) -> xr.DataArray:
    """Return the scores that the rule of `selection` minimised, over `step`."""
    if selection.scores is None:
        raise ValueError(
            f"No rule scored this step (rule={selection.rule!r}). Call result.select(rule) first."
        )
    coords = build_step_coordinates(fit)
    return xr.DataArray(selection.scores.copy(), coords, "step", selection.rule)


def _get_parameters(fit: Fit) -> dict[str, Array]:
    """Return the complexity parameter's values by its name; empty if the method has none."""
    path = fit.path
    has_no_parameter = path.parameter == "parameter" and len(path) == 1
    return {} if has_no_parameter else {path.parameter: path.values}
