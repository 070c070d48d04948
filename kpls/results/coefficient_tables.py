"""The covariance and the confidence intervals of a linear model's coefficients."""

from typing import Any

import numpy as np
import xarray as xr

from .. import limits
from ..inference.estimates import Estimates, estimate_coefficients
from ..inputs.axis import Axis
from ..inputs.xarray_output import build_coordinates
from ..utils.arrays import Array
from ..utils.validation import validate_flags
from .interval_tables import (
    SUPERVISED_PREPROCESSING_ERROR,
    build_interval_table,
    describe_coverage,
    describe_inference,
)
lazy from .result import Result


def build_covariance_table(result: Result, intercept: bool) -> xr.DataArray:
    """Return the coefficients' covariance matrix, with the intercept first if `intercept`."""
    validate_flags(intercept=intercept)
    axis = result.labels.build_coefficient_axis(intercept)
    remedy = "conf_int() gives standard errors, contrasts and intervals without it."
    limits.require_memory(axis.size**2, f"The covariance of {axis.size:,} coefficients", remedy)
    factor = estimate_coefficients(result.fit, result.step).build_factor()
    factor = factor[_slice_coefficients(intercept)]
    column_axis = Axis(axis.size, axis.index)  # without the extra coordinates of `axis`
    coords = build_coordinates(axis, "feature") | build_coordinates(column_axis, "feature_2")
    return xr.DataArray(factor @ factor.T, coords, ("feature", "feature_2"), "cov")


def build_coefficient_table(
    result: Result,
    *,
    level: float,
    adjust: str,
    intercept: bool,
    contrasts: Any,
    target: str,
    assume: str,
) -> xr.Dataset:
    """Return estimates, standard errors, confidence limits and p-values of the coefficients.

    `level` is the confidence level, and `adjust` the multiplicity adjustment, such as "max-t" or
    "none". `target` is "truth" or "estimate". `intercept` includes the intercept as the first
    entry. Any `contrasts` are linear combinations of the coefficients, one in each row, to tabulate
    instead. `assume` is the assumption about the true coefficients: "nothing" (least squares),
    "sparse" (few are nonzero), "dense" (a normal prior), or "auto" to choose from the data.
    """
    covers = describe_coverage(target, result.fit.path.conditional)
    attrs = {"level": level, "adjust": adjust, "covers": covers}
    validate_flags(intercept=intercept)
    if contrasts is None:
        contrast_matrix = None
        axis = result.labels.build_coefficient_axis(intercept)
        dim = "feature"
        entry_slice = _slice_coefficients(intercept)
    else:
        contrast_matrix, axis = result.labels.read_contrasts(contrasts, intercept)
        dim = "contrast"
        entry_slice = slice(0, None)
    model_estimates = estimate_coefficients(result.fit, result.step, contrast_matrix).take(
        entry_slice
    )

    if target == "estimate":
        if assume != "auto":
            raise ValueError(f'assume={assume!r} has no effect unless target is "truth".')
        return build_interval_table(model_estimates, axis, dim, {"noise": result.noise} | attrs)
    if not result.inference.uses_model_columns:
        if result._candidate_indices is None or contrasts is not None:
            raise ValueError(SUPERVISED_PREPROCESSING_ERROR)
        return _build_post_selection_table(
            result, result._candidate_indices, model_estimates, intercept, assume, attrs
        )
    if contrast_matrix is None:
        corrected = result.inference.estimate_coefficients(assume)
    else:
        corrected = result.inference.estimate_contrasts(result.step, assume, contrast_matrix)
    attrs |= describe_inference(corrected)
    estimates = corrected.estimates.take(entry_slice)
    return build_interval_table(estimates, axis, dim, attrs, model_estimates)


def find_candidate_indices(result: Result) -> Array | None:
    """Return the index of each model column among the candidate columns.

    Candidates are the columns before any supervised preprocessing stage (one that uses y), and
    model columns are those after all stages. Return None if supervised preprocessing changed the
    values, and did not merely select columns.
    """
    if result.inference.uses_model_columns:
        return np.arange(result.fit.data.p)
    candidate_labels = result.labels.before_selection.features.labels
    indices = candidate_labels.get_indexer_for(result.labels.features.labels)
    is_subset = np.array_equal(result.inference.fit.data.X[:, indices], result.fit.data.X)
    return indices if is_subset else None


def _slice_coefficients(intercept: bool) -> slice:
    """Return the slice of (intercept, slopes) that includes the intercept only if `intercept`."""
    return slice(0 if intercept else 1, None)


def _build_post_selection_table(
    result: Result,
    candidate_indices: Array,
    model_estimates: Estimates,
    intercept: bool,
    assume: str,
    attrs: dict[str, Any],
) -> xr.Dataset:
    """Return intervals for columns that a preprocessing stage selected by their relation to y.

    To avoid selection bias, the limits are computed and adjusted over all the candidate columns.
    The table keeps the selected columns, at `candidate_indices`, with the shrunken
    `model_estimates`. `attrs` holds "level", "adjust" and "covers". `assume` is the assumption
    about the true coefficients: "nothing" (least squares),
    "sparse" (few are nonzero), "dense" (a normal prior), or "auto" to choose from the data.
    """
    corrected = result.inference.estimate_coefficients(assume)
    entry_slice = _slice_coefficients(intercept)
    candidate_axis = result.labels.before_selection.build_coefficient_axis(intercept)
    attrs = attrs | describe_inference(corrected)
    table = build_interval_table(
        corrected.estimates.take(entry_slice), candidate_axis, "feature", attrs
    )
    table_indices = np.r_[0, candidate_indices + 1] if intercept else candidate_indices
    table = table.isel(feature=table_indices)
    table = table.assign(
        corrected=table.estimate,
        estimate=("feature", model_estimates.value.copy()),
        se=("feature", model_estimates.se.copy()),
    )
    return table[["estimate", "se", "corrected", "lower", "upper", "p_value"]]
