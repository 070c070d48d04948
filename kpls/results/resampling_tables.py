"""Tables of intervals from the bootstrap or the jackknife."""

from collections.abc import Callable
from typing import Any

import xarray as xr

from ..core.data import Data
from ..inference.estimates import Estimates
from ..inference.fit import Fit
from ..utils.validation import validate_level
from .interval_tables import COVERAGE_DESCRIPTIONS, build_interval_table
lazy from .result import Result

# Takes a fit, a step and new rows. Returns the predictions at those rows, or (intercept, slopes)
# if they are None, with their resampled covariance.
type Resampler = Callable[[Fit, int, Data | None], Estimates]


def build_resampling_table(
    result: Result, resample: Resampler, level: float, adjust: str, X: Any
) -> xr.Dataset:
    """Tabulate resampling intervals for the predictions at `X`, or for the slopes if it is None.

    `level` is the confidence level, and `adjust` the multiplicity adjustment.
    """
    validate_level(level)
    attrs = {"level": level, "adjust": adjust, "covers": COVERAGE_DESCRIPTIONS["resampling"]}
    if X is None:
        coefficients = resample(result.fit, result.step, None)
        slopes = coefficients.exclude_covariates_from_tests(result.fit.data).take(slice(1, None))
        return build_interval_table(slopes, result.labels.features, "feature", attrs)
    data, samples = result.labels.read_new_rows(X)
    return build_interval_table(resample(result.fit, result.step, data), samples, "sample", attrs)
