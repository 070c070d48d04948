"""Removal of the rounding error that scaling would otherwise amplify into a signal.

The magnitude of an output is the size of the terms that were summed to compute it. Its rounding
error is proportional to that magnitude, however small the output itself is.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ..utils.arrays import CANCELLATION_RTOL, EPS, TIE_RTOL, Array

# Numerical tolerances
# The relative range of a constant column: twice the relative standard deviation below which
# `ColumnScaler` treats a column as constant.
_CONSTANT_RTOL = 32 * EPS
# Relative increments of two finite differences, which agree only where a derivative exists.
_COARSE_STEP = 1e-6
_FINE_STEP = 1e-9

# Cost thresholds
# Random directions of the finite differences; one alone can be nearly orthogonal to a gradient.
_DIRECTION_COUNT = 3


def remove_cancellation_error(
    X: Array, transformed: Array, compute_magnitudes: Callable[[Array], Array]
) -> None:
    """Zero the outputs that are rounding error, and make constant the rows that vary only by it.

    Parameters
    ----------
    X : ndarray of shape (n, p)
        The input rows.
    transformed : ndarray of shape (n, q)
        Their outputs. It is modified in place.
    compute_magnitudes : callable
        Maps m rows of X to the (m, q) magnitudes of their outputs. It is called only on the rows
        that have a small output or a small range.
    """
    abs_outputs = np.abs(transformed)
    abs_inputs = np.abs(X[:, find_float_columns(X)].astype(float, copy=False))
    row_maxima = np.fmax(
        np.fmax.reduce(abs_inputs, axis=1, initial=0), np.fmax.reduce(abs_outputs, axis=1)
    )
    with np.errstate(invalid="ignore"):
        ranges = np.ptp(transformed, axis=1)
    min_nonzero = np.min(abs_outputs, axis=1, where=abs_outputs > 0, initial=np.inf)
    min_nonzero = np.minimum(min_nonzero, np.where(ranges > 0, ranges, np.inf))
    row_indices = np.flatnonzero((min_nonzero <= TIE_RTOL * row_maxima) & np.isfinite(row_maxima))
    if not row_indices.size:
        return
    tolerances = CANCELLATION_RTOL * compute_magnitudes(X[row_indices])
    cleaned = np.where(abs_outputs[row_indices] <= tolerances, 0.0, transformed[row_indices])
    is_flat = ranges[row_indices] <= tolerances.min(axis=1)
    cleaned[is_flat] = cleaned[is_flat, :1]
    transformed[row_indices] = cleaned


def flatten_constant_columns(
    values: Array, compute_magnitudes: Callable[[], Array] | None = None
) -> Array:
    """Return (n, q) `values` with each column that varies by rounding alone made exactly constant.

    `compute_magnitudes` returns the (n, q) magnitudes, and is called only if a column is nearly
    constant. Without it, the values are their own magnitudes.
    """
    if values.dtype.kind != "f":
        return values
    largest = values.max(axis=0)
    magnitudes = np.abs(largest)
    with np.errstate(invalid="ignore"):
        ranges = largest - values.min(axis=0)
    is_constant = (ranges > 0) & (ranges <= TIE_RTOL * magnitudes) & np.isfinite(ranges)
    if not is_constant.any():
        return values
    if compute_magnitudes is not None:
        magnitudes = np.maximum(magnitudes, compute_magnitudes().max(axis=0))
    is_constant &= ranges <= _CONSTANT_RTOL * magnitudes
    return np.where(is_constant, values[0], values)


def estimate_magnitudes(transform: Callable[[Array], Array], X: Array, output_count: int) -> Array:
    """Estimate the magnitudes of ``transform(X)``, of shape (n, output_count).

    A magnitude is the largest absolute change in the output per relative change in the inputs, by
    finite differences in random directions. It is zero where `transform` has no derivative, as at
    a category or a missing-value code.
    """
    magnitudes = np.zeros((len(X), output_count))
    is_float = find_float_columns(X)
    directions = np.random.default_rng(0).normal(size=(_DIRECTION_COUNT, is_float.sum()))

    def differentiate(direction: Array, increment: float) -> Array:
        perturbed = X.copy()
        perturbed[:, is_float] *= 1 + increment * direction
        return (transform(perturbed) - baseline) / increment

    try:
        with np.errstate(all="ignore"):
            baseline = transform(X)
            for direction in directions:
                coarse = differentiate(direction, _COARSE_STEP)
                fine = differentiate(direction, _FINE_STEP)
                is_smooth = np.abs(fine - coarse) < np.abs(coarse) / 2
                magnitudes = np.maximum(magnitudes, np.where(is_smooth, np.abs(coarse), 0))
    except Exception:  # a transformer may reject perturbed values with any exception
        return np.zeros((len(X), output_count))
    return magnitudes


def find_float_columns(X: Array) -> Array:
    """Return a mask of the columns that hold floats, and not text or integers."""
    if X.dtype != object:
        return np.full(X.shape[1], X.dtype.kind == "f")
    return np.array([dtype.kind == "f" for dtype in pd.DataFrame(X).infer_objects().dtypes])
