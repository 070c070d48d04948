"""Fitted transformers as array operations. They read no column labels, so they can be saved."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..inputs.axis import format_labels
from ..utils.arrays import CANCELLATION_RTOL, TIE_RTOL, Array, divide_or_zero, sum_row_squares
from .rounding import remove_cancellation_error

#: A map from an (n, p) array of rows to their transformed values.
type Operation = Callable[[Array], Array]

# Cost thresholds
_FILTER_BLOCK_WIDTH = 32  # output columns in each matrix product of a banded filter


@dataclass(frozen=True, eq=False)
class ArrayStep:
    """An operation, and the columns to which it is applied.

    Attributes
    ----------
    name : str
        The class name of the transformer that `operation` replaces, for messages.
    operation : callable
        One of the operations in this module.
    column_indices : ndarray of int or None
        The columns to transform; None for all.
    """

    name: str
    operation: Operation
    column_indices: Array | None = None

    @property
    def requires_finite(self) -> bool:
        """Whether the operation combines columns, so that it cannot accept NaN or infinity."""
        return isinstance(self.operation, StandardNormalVariate | ScatterCorrection | BandedFilter)

    def transform(self, X: Array) -> Array:
        """Return the transformed rows. Columns outside `column_indices` are unchanged."""
        if self.column_indices is None:
            return self.operation(X)
        transformed = X.copy()
        transformed[:, self.column_indices] = self.operation(X[:, self.column_indices])
        return transformed


@dataclass(frozen=True)
class StandardNormalVariate:
    """Center each row, and divide it by its standard deviation."""

    def __call__(self, X: Array) -> Array:
        """Return the standardized rows of X."""
        centered = X - X.mean(axis=1, keepdims=True)
        standard_deviations = np.sqrt(sum_row_squares(centered) / (X.shape[1] - 1))
        return _divide_rows(centered, standard_deviations, X, "SNV")


@dataclass(frozen=True, eq=False)
class ScatterCorrection:
    """Map each row x to (x − a) / b, where a + b · `reference` is its least-squares fit."""

    reference: Array

    def __call__(self, X: Array) -> Array:
        """Return the corrected rows of X."""
        reference_mean = self.reference.mean()
        centered_reference = self.reference - reference_mean
        reference_sd = np.sqrt(np.mean(centered_reference**2))
        centered = X - X.mean(axis=1, keepdims=True)
        # b · reference_sd has the units of X, as the test for a flat row requires.
        scaled_slopes = centered @ centered_reference / (reference_sd * len(self.reference))
        corrected = _divide_rows(centered, scaled_slopes, X, "MSC")
        corrected *= reference_sd
        corrected += reference_mean
        return corrected


class _FilterBlock(NamedTuple):
    """A dense submatrix of a filter: ``filtered[:, outputs] = X[:, inputs] @ matrix``."""

    inputs: slice
    outputs: slice
    matrix: Array


@dataclass(frozen=True, eq=False)
class BandedFilter:
    """A linear filter along each row, with separate weights for each output column.

    Output column j is ``X[:, starts[j] : starts[j] + window_length] @ weights[j]``. An output
    that is only the rounding error of that sum is set to zero.

    Attributes
    ----------
    starts : ndarray of shape (p,)
        The first input column of each window.
    weights : ndarray of shape (p, window_length)
        The filter coefficients of each window.
    """

    starts: Array
    weights: Array

    @cached_property
    def _blocks(self) -> list[_FilterBlock]:
        """The banded filter matrix as dense submatrices, which BLAS multiplies efficiently."""
        blocks = []
        offsets = np.arange(self.weights.shape[1])
        for first in range(0, len(self.starts), _FILTER_BLOCK_WIDTH):
            outputs = slice(first, first + _FILTER_BLOCK_WIDTH)
            starts = self.starts[outputs]
            inputs = slice(starts.min(), starts.max() + len(offsets))
            matrix = np.zeros((len(starts), inputs.stop - inputs.start))
            indices = starts[:, None] - inputs.start + offsets
            np.put_along_axis(matrix, indices, self.weights[outputs], axis=1)
            blocks.append(_FilterBlock(inputs, outputs, matrix.T))
        return blocks

    def __call__(self, X: Array) -> Array:
        """Return the filtered rows of X."""
        filtered = np.empty(X.shape)
        for inputs, outputs, matrix in self._blocks:
            np.matmul(X[:, inputs], matrix, out=filtered[:, outputs])
        remove_cancellation_error(X, filtered, self._compute_magnitudes)
        return filtered

    def _compute_magnitudes(self, X: Array) -> Array:
        """Return each output's sum of absolute terms, inflated by the error of its weights."""
        sums = [np.abs(X[:, inputs]) @ np.abs(matrix) for inputs, _, matrix in self._blocks]
        # The exact weights of a derivative sum to zero, so a tiny sum measures their error.
        relative_sums = divide_or_zero(
            np.abs(self.weights.sum(axis=1)), np.abs(self.weights).sum(axis=1)
        )
        weight_errors = np.where(relative_sums <= TIE_RTOL, relative_sums, 0)
        return np.hstack(sums) * (1 + weight_errors / CANCELLATION_RTOL)


@dataclass(frozen=True, eq=False)
class ColumnSelection:
    """Keep the columns at `indices`, as a feature selector does."""

    indices: Array

    def __call__(self, X: Array) -> Array:
        """Return the selected columns of X."""
        return X[:, self.indices]


@dataclass(frozen=True, eq=False)
class Rescaling:
    """Subtract `shift` and divide by `divisor`, each of shape (p,), as a StandardScaler does."""

    shift: Array
    divisor: Array

    def __call__(self, X: Array) -> Array:
        """Return the rescaled columns of X."""
        return (X - self.shift) / self.divisor


@dataclass(frozen=True, eq=False)
class Imputation:
    """Replace missing entries by a constant for each column, as a SimpleImputer does.

    Attributes
    ----------
    missing_value : float
        The value that marks a missing entry; usually NaN.
    fill : ndarray of shape (p,)
        The replacement for each column. A column whose replacement is NaN is dropped.
    indicator_indices : ndarray of int
        The columns for which a 0/1 indicator of missingness is appended.
    """

    missing_value: float
    fill: Array
    indicator_indices: Array

    def __call__(self, X: Array) -> Array:
        """Return the imputed columns of X, followed by the indicators."""
        if np.isnan(self.missing_value):
            is_missing = np.isnan(X)
        else:
            is_missing = np.equal(X, self.missing_value)
        filled = np.where(is_missing, self.fill, X)[:, ~np.isnan(self.fill)]
        return np.hstack([filled, is_missing[:, self.indicator_indices]])


def _divide_rows(centered: Array, divisors: Array, X: Array, correction_name: str) -> Array:
    """Divide each row of `centered`, the row-centered X, by its divisor in place, and return it.

    Raise ValueError, naming `correction_name`, if a divisor is only rounding error in its row.
    """
    is_flat = np.abs(divisors) <= CANCELLATION_RTOL * np.abs(X[:, 0])
    if is_flat.any():
        raise ValueError(
            f"{correction_name} cannot correct a flat spectrum, as in the rows at positions "
            f"{format_labels(np.flatnonzero(is_flat))}. Drop those rows."
        )
    centered /= divisors[:, None]
    return centered
