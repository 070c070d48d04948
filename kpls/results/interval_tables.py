"""Conversion of estimates and their covariance to labelled tables of confidence intervals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from ..inference.estimates import Estimates, InferenceResult
from ..inference.intervals import compute_intervals
from ..inputs.axis import Axis
from ..inputs.xarray_output import build_dataset
from ..utils.validation import validate_choice

# The values of a table's attribute "covers", by the quantity that its intervals are for.
COVERAGE_DESCRIPTIONS = {
    "estimate": "the mean of the shrunken estimate over repeated samples, not the true value",
    "truth": "the true value",
    "observation": "a new observation",
    "resampling": "the estimator's own spread at this step, not the true value: bias is left out",
}
SUPERVISED_PREPROCESSING_ERROR = (
    'target="truth" is not available: preprocess used y to make these columns, so limits for their '
    'true effects would be too narrow. Fit without that stage, or pass target="estimate" for '
    "conditional limits."
)
# A test of zero has no meaning for a prediction, so tables over these dimensions omit p-values.
_DIMS_WITHOUT_P_VALUES = ("sample", "point")


def describe_coverage(target: str, is_conditional: bool) -> str:
    """Validate `target`, and return the attribute "covers" of a table of intervals for it.

    `is_conditional` is true if the model's standard errors treat a structure that depends on y,
    such as a set of selected variables, as fixed.
    """
    validate_choice("target", target, ("estimate", "truth"))
    description = COVERAGE_DESCRIPTIONS[target]
    if is_conditional and target == "estimate":
        description += ", conditional on the structure found"
    return description


def describe_inference(inference: InferenceResult) -> dict[str, str]:
    """Return the table attributes that state the assumptions of bias-corrected limits."""
    return {"assumption": inference.assumption, "noise": inference.noise_name}


def build_interval_table(
    estimates: Estimates,
    axis: Axis,
    dim: str,
    attrs: Mapping[str, Any],
    model_estimates: Estimates | None = None,
) -> xr.Dataset:
    """Compute confidence limits and p-values, adjusted for multiplicity, and label them.

    Parameters
    ----------
    estimates : Estimates
        The centres of the intervals, with their covariance. The attribute "note" counts the entries
        that get no interval, whose `is_tested` is false.
    axis : Axis
        One label for each estimate.
    dim : str
        The name of the table's dimension.
    attrs : mapping
        The table's attributes. Its entries "level" and "adjust" also set the confidence level and
        the multiplicity adjustment.
    model_estimates : Estimates, optional
        The fitted model's shrunken estimates. If passed, they supply the variables `estimate`
        and `se`, and the values of `estimates` become the variable `corrected`.
    """
    has_p_values = dim not in _DIMS_WITHOUT_P_VALUES
    columns, critical_value = compute_intervals(
        estimates, attrs["level"], attrs["adjust"], has_p_values
    )
    if model_estimates is not None:
        centers = {
            "estimate": model_estimates.value,
            "se": model_estimates.se,
            "corrected": estimates.value,
        }
        columns = centers | {name: columns[name] for name in columns if name not in centers}
    table_attrs = {**attrs, "critical_value": critical_value, "df": float(np.min(estimates.df))}
    untested_count = np.count_nonzero(~estimates.is_tested)
    if untested_count:
        table_attrs["note"] = (
            f"{untested_count} entries have no interval: they do not depend on y (a constant or "
            "dropped column, or step 0) or are not identifiable."
        )
    return build_dataset(columns, axis, dim, table_attrs)
