"""Regression metrics, with jackknife standard errors.

The jackknife deletes one independent unit at a time: a row, or a group of rows. The predictions
stay fixed. RMSEC, RMSECV and RMSEP are the root mean squared errors of calibration (on the
training rows), of cross-validation, and of prediction (on test rows).
"""

from typing import NamedTuple

import numpy as np

from ..inference.baseline import predict_baseline
from ..inference.fit import Fit
from ..model_selection.cross_validation import CrossValidationResult
from ..utils.arrays import CANCELLATION_RTOL, Array

#: Each metric by name, and its standard error under that name with the suffix "_se".
Metrics = dict[str, float]


class _Metric(NamedTuple):
    value: float
    se: float


def compute_training_metrics(fit: Fit, step: int) -> Metrics:
    """Return "rmsec" and "r2" for the fitted values at `step`."""
    fitted = fit.path.fitted(step)
    metrics = _jackknife_metrics(
        fit.y, fitted, fit.data.weights, fit.declared_dependence.blocks.codes
    )
    return _flatten_metrics(rmsec=metrics["rmse"], r2=metrics["r2"])


def compute_held_out_metrics(fit: Fit, step: int, held_out: CrossValidationResult) -> Metrics:
    """Return "rmsecv" and "q2", the cross-validated R², for the predictions at `step`."""
    metrics = _jackknife_held_out(fit, held_out.rows, held_out.get_predictions(step))
    return _flatten_metrics(rmsecv=metrics["rmse"], q2=metrics["r2"])


def compute_baseline_metrics(fit: Fit, held_out: CrossValidationResult) -> Metrics:
    """Return the RMSECV and Q² of the intercept and covariates alone, on `held_out`'s folds."""
    metrics = _jackknife_held_out(fit, held_out.rows, predict_baseline(fit, held_out))
    return _flatten_metrics(baseline_rmsecv=metrics["rmse"], baseline_q2=metrics["r2"])


def compute_test_metrics(
    y: Array, predictions: Array, is_covered: Array, weights: Array, unit_codes: Array
) -> Metrics:
    """Compute the metrics of predictions for test rows.

    Parameters
    ----------
    y, predictions : ndarray of shape (row_count,)
        The observed and predicted responses.
    is_covered : ndarray of shape (row_count,)
        Whether each observation is within its prediction interval.
    weights : ndarray of shape (row_count,)
        The precision weights.
    unit_codes : ndarray of shape (row_count,)
        The index of each row's independent unit.

    Returns
    -------
    dict
        "rmsep"; "r2p"; "bias", the mean of predictions − y; "sep", the standard deviation of those
        errors; "slope", of the predictions on y; "rpd", the standard deviation of y over the
        RMSEP; and "coverage". Each has a standard error.
    """
    metrics = _jackknife_metrics(y, predictions, weights, unit_codes, is_covered)
    # If every row is covered the jackknife gives zero, so Agresti and Coull's error is the minimum.
    coverage = metrics["coverage"]
    unit_count = len(np.unique(unit_codes))
    adjusted_coverage = (coverage.value * unit_count + 2) / (unit_count + 4)
    min_se = np.sqrt(adjusted_coverage * (1 - adjusted_coverage) / (unit_count + 4))
    return _flatten_metrics(
        rmsep=metrics["rmse"],
        r2p=metrics["r2"],
        bias=metrics["bias"],
        sep=metrics["sep"],
        slope=metrics["slope"],
        rpd=metrics["rpd"],
        coverage=_Metric(coverage.value, float(np.fmax(coverage.se, min_se))),
    )


def _flatten_metrics(**metrics: _Metric) -> Metrics:
    """Return each metric's value under its name, and its standard error under name + "_se"."""
    flattened = {}
    for name, metric in metrics.items():
        flattened[name] = metric.value
        flattened[f"{name}_se"] = metric.se
    return flattened


def _jackknife_held_out(fit: Fit, rows: Array, predictions: Array) -> dict[str, _Metric]:
    """Return every metric for `predictions` of the training rows with the indices `rows`."""
    unit_codes = fit.declared_dependence.blocks.codes[rows]
    return _jackknife_metrics(fit.y[rows], predictions, fit.data.weights[rows], unit_codes)


def _jackknife_metrics(
    y: Array, predictions: Array, weights: Array, unit_codes: Array, is_covered: Array | float = 0.0
) -> dict[str, _Metric]:
    """Return every metric of `predictions` of `y`, with its standard error.

    For each row, `weights` has the precision weight, `unit_codes` the index of its independent
    unit, and `is_covered` whether y is within its prediction interval.

    Each metric is a function of a few sums over the rows, so deleting a unit is one subtraction.
    """
    errors = predictions - y
    y = y - y[0]  # makes the centering exact for a constant y
    y = y - np.average(y, weights=weights)
    ones = np.ones(len(y))
    moment_terms = weights * np.array([y, y * y, errors, errors * errors, errors * y])
    terms = [ones, is_covered * ones, weights, *moment_terms]
    unit_sums = np.array([np.bincount(unit_codes, weights=term) for term in terms])
    unit_sums = unit_sums[:, unit_sums[0] > 0]  # drop the codes that have no row
    unit_count = unit_sums.shape[1]
    totals = unit_sums.sum(axis=1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):  # one row or a constant y gives NaN
        values = _compute_metrics_from_sums(*totals)
        deleted_values = _compute_metrics_from_sums(*(totals - unit_sums))
        return {
            name: _Metric(
                value.item(), float(np.sqrt((unit_count - 1) * deleted_values[name].var()))
            )
            for name, value in values.items()
        }


def _compute_metrics_from_sums(
    row_count: Array, covered_count: Array, total_weight: Array, *moment_sums: Array
) -> dict[str, Array]:
    """Return every metric for several sets of rows. Each array has one entry for each set.

    `covered_count` counts the rows within their prediction intervals, and `total_weight` sums the
    precision weights. `moment_sums` are the weighted sums of y, y², e, e² and e·y, where
    e = prediction − y.
    """
    mean_y, mean_y_squared, bias, mse, mean_error_times_y = np.divide(moment_sums, total_weight)
    mse = mse.clip(0)
    y_variance = mean_y_squared - mean_y * mean_y
    y_variance = np.where(y_variance > CANCELLATION_RTOL * mean_y_squared, y_variance, np.nan)
    bessel_factor = row_count / (row_count - 1)
    return {
        "rmse": np.sqrt(mse),
        "r2": 1 - mse / y_variance,
        "bias": bias,
        "sep": np.sqrt((mse - bias**2).clip(0) * bessel_factor),
        "slope": 1 + (mean_error_times_y - bias * mean_y) / y_variance,
        "rpd": np.sqrt(y_variance * bessel_factor / mse),
        "coverage": covered_count / row_count,
    }
