"""The array type, the shared numerical tolerances, and small array operations."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Numerical tolerances
EPS = float(np.finfo(float).eps)  # machine epsilon of float64
TINY = 1e-300  # replaces zero in a denominator or a logarithm
CANCELLATION_RTOL = 1e-12  # a difference below this fraction of its terms is rounding error
TIE_RTOL = 1e-9  # results of long computations that agree to this tolerance are treated as equal
MAX_MAGNITUDE = 1e40  # PLS forms up to the seventh power of the data, which must not overflow


def sum_row_squares(matrix: Array) -> Array:
    """Return the sums of squares along the last axis, without allocating ``matrix**2``."""
    return np.einsum("...i,...i->...", matrix, matrix)


def scale_rows(factors: Array, values: Array) -> Array:
    """Return ``diag(factors) @ values``, where `values` is a vector or a matrix."""
    return (values.T * factors).T


def divide_or_zero(numerator: Array | float, denominator: Array | float) -> Array:
    """Return the elementwise quotient, with zero where `denominator` is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


def normalize_columns(matrix: Array) -> Array:
    """Scale each column to unit Euclidean norm. A zero column stays zero."""
    return matrix * divide_or_zero(1, np.linalg.norm(matrix, axis=0))


def center_columns(values: Array, weights: Array) -> tuple[Array, Array]:
    """Return the weighted column means of `values`, and a centered copy of it.

    `values` has shape (n,) or (n, k), and `weights` has shape (n,).
    """
    # Subtracting the first row is exact for a constant column, and removes large offsets before
    # they can cost precision in the sum.
    centered = values - values[0]
    shifted_mean = weights @ centered / weights.sum()
    centered -= shifted_mean
    return values[0] + shifted_mean, centered


def merge_near_ties(x: Array, resolution: float) -> Array:
    """Return the sorted vector `x` with values that differ only by rounding made equal.

    Consecutive values at most `resolution` apart form a run, and take its first value.
    """
    is_run_start = np.r_[True, np.diff(x) > resolution]
    run_starts = x[is_run_start][np.cumsum(is_run_start) - 1]
    # A long run is a fine grid, not rounding error, so values far from its start are unchanged.
    return np.where(x - run_starts <= 2 * resolution, run_starts, x)


def factor_covariance(covariance: Array) -> Array:
    """Return F such that F Fᵀ = `covariance`, by eigendecomposition.

    `covariance` is a positive semi-definite matrix or a stack of them, of shape (..., k, k), and F
    has the same shape. Eigenvalues as small as rounding error are set to zero.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    eigenvalues[eigenvalues < 4 * EPS * eigenvalues[..., -1:]] = 0
    return eigenvectors * np.sqrt(eigenvalues)[..., None, :]


def validate_magnitude(magnitudes: Array, argument_name: str) -> None:
    """Raise ValueError if powers of a nonzero entry of `magnitudes` would overflow or underflow.

    `magnitudes` holds the absolute sizes of the columns of the argument `argument_name`.
    """
    is_in_range = (magnitudes > 1 / MAX_MAGNITUDE) & (magnitudes < MAX_MAGNITUDE)
    is_valid = is_in_range | (magnitudes == 0)
    if not is_valid.all():
        invalid_magnitude = np.extract(~is_valid, magnitudes)[0]
        raise ValueError(
            f"{argument_name} has a scale outside 1e-40 to 1e40, got {invalid_magnitude:.3g}. "
            "Change its units."
        )
