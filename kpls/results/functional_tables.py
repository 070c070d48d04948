"""Tables of linear functionals of the fitted function: derivatives, contrasts and effects.

An effect is the change in the function along one or two inputs. Model columns are the columns of X
after preprocessing. These tables need the fit itself, so loaded models do not offer them.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from ..bases.kernel import require_first_derivative
from ..core.capabilities import SupportsCoefficients, supports
from ..core.data import Data
from ..inference.delta_method import estimate_predictions
from ..inference.functionals import (
    Functional,
    build_accumulated_local_effect,
    build_partial_dependence,
    is_in_dummy_set,
)
from ..inputs.alignment import read_row_contrasts
from ..inputs.axis import Axis
from ..utils.arrays import Array
from ..utils.validation import validate_integer
from .interval_tables import describe_coverage
from .model_parts import get_inference_inputs
from .prediction_model import add_independent_variance
lazy from .result import Result


def validate_functional_arguments(
    derivative: int, feature: Any, contrasts: Any, interval: str, sample_weight: Any
) -> None:
    """Raise ValueError if these arguments of `Result.predict` contradict each other.

    A `derivative` order above 0, or any `contrasts`, requires ``interval="mean"`` and no
    `sample_weight`. `feature`, the column to differentiate by, requires a derivative.
    """
    is_functional = validate_integer("derivative", derivative, 0) > 0 or contrasts is not None
    if is_functional and (interval != "mean" or sample_weight is not None):
        conflict = "sample_weight" if interval == "mean" else f"interval={interval!r}"
        raise ValueError(
            f"A derivative or contrast is never observed, so {conflict} does not apply. "
            'Use interval="mean", with no sample_weight.'
        )
    if feature is not None and not derivative:
        raise ValueError(
            f"feature is for a derivative, got feature={feature!r} with derivative=0. "
            "Pass derivative=1, or use effects()."
        )


def build_functional_table(
    result: Result,
    data: Data,
    samples: Axis,
    *,
    derivative: int,
    feature: Any,
    contrasts: Any,
    level: float,
    adjust: str,
    target: str,
) -> xr.Dataset:
    """Tabulate derivatives of the predictions, contrasts of them, or contrasts of derivatives.

    `data` holds the preprocessed rows, and `samples` labels them. `derivative` is the order of the
    derivative along the column labelled `feature`, or 0. Any `contrasts` are linear combinations of
    the rows. `level` is the confidence level, and `adjust` the multiplicity adjustment, such as
    "max-t" or "none". `target` is "truth" or "estimate".
    """
    attrs = _build_attributes(result, level, adjust, target)
    if contrasts is None:
        contrast_matrix = None
        axis = samples
        dim = "sample"
    else:
        contrast_matrix, axis = read_row_contrasts(contrasts, samples)
        dim = "contrast"
    if derivative:
        functional = _build_derivative(result, data, contrast_matrix, derivative, feature)
        return _tabulate_functional(result, functional, axis, dim, target, attrs)
    functional = Functional(data.X, contrast_matrix)
    return _tabulate_functional(result, functional, axis, dim, target, attrs, data)


def build_effect_table(
    result: Result, feature: Any, level: float, adjust: str, target: str
) -> xr.Dataset:
    """Return the accumulated local effect of one input, or the partial dependence on two.

    `feature` holds their labels, and may be None if there is only one column. `level` is the
    confidence level, and `adjust` the multiplicity adjustment, such as "max-t" or "none". `target`
    is "truth" or "estimate".
    """
    column_indices = result._input_mapping.find_model_columns(feature, max_count=2)
    names = [result._input_mapping.describe_feature(column) for column in column_indices]
    attrs = _build_attributes(result, level, adjust, target)
    attrs |= dict(zip(["feature", "feature_2"], names, strict=False))
    for column in column_indices:
        if is_in_dummy_set(result.fit.data, column):
            raise ValueError(
                f"feature {result.labels.features.names[column]!r} is one of a full set of "
                "dummies, so cannot change alone. Leave one out of X, or use "
                "predict(contrasts=...)."
            )
    if len(column_indices) == 1:
        return _tabulate_local_effect(result, column_indices[0], target, attrs)
    return _tabulate_partial_dependence(result, column_indices, target, attrs)


def _build_attributes(result: Result, level: float, adjust: str, target: str) -> dict[str, Any]:
    """Validate `target`, and return the table attributes "level", "adjust" and "covers"."""
    covers = describe_coverage(target, result.fit.path.conditional)
    return {"level": level, "adjust": adjust, "covers": covers}


def _tabulate_local_effect(
    result: Result, column: int, target: str, attrs: Mapping[str, Any]
) -> xr.Dataset:
    """Tabulate the accumulated local effect of one model column over `point`."""
    functional = build_accumulated_local_effect(result.fit.data, column)
    points = result._input_mapping.convert_points(column, cast(Array, functional.points))
    point_labels = np.ravel(result.labels.decode_rows(points[:, None]))
    axis = Axis(len(points), pd.Index(point_labels))
    table = _tabulate_functional(result, functional, axis, "point", target, attrs)
    return table.sortby("point")  # a negative scale reverses the points


def _tabulate_partial_dependence(
    result: Result, column_indices: list[int], target: str, attrs: Mapping[str, Any]
) -> xr.Dataset:
    """Tabulate the partial dependence on two model columns over `point` and `point_2`.

    Only grid cells near training rows are estimated. All other cells are NaN.
    """
    functional, grid_points, has_data = build_partial_dependence(result.fit.data, column_indices)
    cell_axis = Axis(int(has_data.sum()))
    cell_table = _tabulate_functional(result, functional, cell_axis, "point", target, attrs)
    grids = np.full((len(cell_table), *has_data.shape), np.nan)
    grids[:, has_data] = cell_table.to_dataarray()
    dims = ("point", "point_2")
    variables = {name: (dims, grid) for name, grid in zip(cell_table, grids, strict=True)}
    coords = {
        dim: result._input_mapping.convert_points(column, points)
        for dim, column, points in zip(dims, column_indices, grid_points, strict=True)
    }
    return xr.Dataset(variables, coords, cell_table.attrs).sortby(list(dims))


def _build_derivative(
    result: Result, data: Data, contrast_matrix: sparse.csr_array | None, order: int, feature: Any
) -> Functional:
    """Return the derivative of this `order` with respect to `feature` at the rows of `data`.

    Any `contrast_matrix`, of shape (contrasts, rows), combines the derivatives.
    """
    direction = result._input_mapping.find_direction(feature)
    if supports(result.fit.path, SupportsCoefficients):
        require_first_derivative(order)
        return _build_finite_difference(result.fit.data, data.X, contrast_matrix, direction)
    column_indices = np.flatnonzero(direction)
    if len(column_indices) != 1:
        raise ValueError(
            f"preprocess maps feature={feature!r} to {len(column_indices)} columns, but the "
            "derivative of a model without coefficients requires 1. Use contrasts= instead."
        )
    if result._model.compute_imputation_variance(data).any():
        raise ValueError(
            "preprocess imputes inputs of some rows of X, and the derivative of a model "
            "without coefficients depends on them. Pass complete rows."
        )
    chain_rule_factor = direction[column_indices[0]] ** order
    if chain_rule_factor != 1:
        if contrast_matrix is None:
            contrast_matrix = sparse.eye_array(data.n, format="csr")
        contrast_matrix = chain_rule_factor * contrast_matrix
    return Functional(data.X, contrast_matrix, order, int(column_indices[0]))


def _build_finite_difference(
    training_data: Data, X: Array, contrast_matrix: sparse.csr_array | None, direction: Array
) -> Functional:
    """Return the derivative of a linear model along `direction`, as an exact finite difference.

    `direction` has shape (columns,). The increment spans the training range of the column that
    changes most. The derivative is taken at the rows of `X`, and any `contrast_matrix`, of shape
    (contrasts, rows), combines them.
    """
    column = int(np.abs(direction).argmax())
    _, sampled_X = training_data.sample
    step_size = np.ptp(sampled_X[:, column]) or 1.0
    difference = Functional(X, contrast_matrix, 1, column).build_difference_quotient(step_size)
    start, end = difference.X
    slope = direction[column]  # 0 if preprocess drops the input
    end = start + (end - start)[column] * direction / (slope or 1.0)
    return Functional(np.array([start, end]), slope * cast(sparse.csr_array, difference.contrasts))


def _tabulate_functional(
    result: Result,
    functional: Functional,
    axis: Axis,
    dim: str,
    target: str,
    attrs: Mapping[str, Any],
    data: Data | None = None,
) -> xr.Dataset:
    """Estimate `functional`, and tabulate it over `dim` with limits for `target`.

    `data` holds the user's rows if the functional combines the predictions at those rows. It
    is None for derivatives and effects, which evaluate the function at synthetic rows.
    """
    model = result._model
    labels = result.labels
    model_estimates = estimate_predictions(result.fit, result.step, functional)
    if target == "estimate":
        return model.build_limits_table(model_estimates, None, axis, dim, attrs)
    if labels.before_selection is not labels:  # a preprocessing stage used y
        functional = replace(functional, X=get_inference_inputs(labels, data))
    corrected = result.inference.estimate_functional(result.step, functional)
    if data is not None and functional.contrasts is not None:
        variance = functional.contrasts.power(2) @ model.compute_imputation_variance(data)
        corrected = add_independent_variance(corrected, variance)
    return model.build_limits_table(model_estimates, corrected, axis, dim, attrs)
