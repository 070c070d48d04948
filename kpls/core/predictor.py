"""Fitted functions of X that hold only arrays, not the data or the fit, and so can be stored."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.linalg import multi_dot

from .. import limits
from ..utils.arrays import Array, sum_row_squares
from .capabilities import SupportsSquaredCombinations, supports

# A function from m rows of X to a dense or sparse matrix of shape (m, features).
FeatureMap = Callable[[Array], Any]

# Cost thresholds
_MIN_BLOCK_ROWS = 256  # the fewest rows of X that are evaluated at once


@dataclass(frozen=True, eq=False)
class FeatureExpansion:
    """Linear combinations of features: the functions X ↦ features(X) @ matrix @ rotation.

    Attributes
    ----------
    features : callable
        The map from m rows of X to a matrix of shape (m, feature_count).
    matrix : ndarray of shape (feature_count, k)
        The features' weights, or their first factor.
    rotation : ndarray of shape (k, function_count), optional
        A second factor, not multiplied out because `matrix` is large. None is the identity.
    nonzeros_per_row : int
        The number of nonzero features in each row if they are sparse, or 0 if they are dense. It
        only sets the size of the chunks.
    """

    features: FeatureMap
    matrix: Array
    rotation: Array | None = None
    nonzeros_per_row: int = 0

    @property
    def weights(self) -> Array:
        """The weight of each feature in each function, of shape (feature_count, function_count)."""
        return self.matrix if self.rotation is None else self.matrix @ self.rotation

    def combine(self, coordinates: Any) -> FeatureExpansion:
        """Return the functions X ↦ ``self(X) @ coordinates``.

        `coordinates` is a matrix, or an operator that supports ``@``, with function_count rows.
        """
        if self.rotation is None:
            return replace(self, matrix=self.matrix @ coordinates)
        return replace(self, rotation=self.rotation @ coordinates)

    def iter_blocks(self, X: Array) -> Iterator[Array]:
        """Yield ``self(X)`` in consecutive chunks of rows."""
        stored_feature_count = self.nonzeros_per_row or len(self.matrix)
        column_count = max(stored_feature_count, self.matrix.shape[1])
        for rows in limits.split_rows(len(X), column_count, min_rows=_MIN_BLOCK_ROWS):
            feature_values = self.features(X[rows])
            if self.rotation is None:
                yield feature_values @ self.matrix
            else:
                yield multi_dot([feature_values, self.matrix, self.rotation])

    def sum_squares(self, X: Array) -> Array:
        """Return the sum of squares of each row of ``self(X)``."""
        if supports(self.features, SupportsSquaredCombinations):
            return self.features.sum_squared_combinations(self.weights, X)
        return np.concatenate([sum_row_squares(block) for block in self.iter_blocks(X)])

    def __call__(self, X: Array) -> Array:
        """Evaluate the functions at the rows of X, as an array of shape (m, function_count)."""
        return np.concatenate(list(self.iter_blocks(X)))


@dataclass(frozen=True, eq=False)
class Predictor:
    """One or more fitted regression functions, each the sum of two parts.

    Attributes
    ----------
    unpenalized : FeatureExpansion
        The part that is fitted without shrinkage: the intercept and the covariates.
    penalized : FeatureExpansion
        The part that is fitted with shrinkage.
    """

    unpenalized: FeatureExpansion
    penalized: FeatureExpansion

    def __call__(self, X: Array) -> Array:
        """Return the predictions, with a row for each row of X and a column for each function."""
        return self.unpenalized(X) + self.penalized(X)


@dataclass(frozen=True, eq=False)
class FunctionSum:
    """The sum of `terms`: functions of X that return matrices of the same shape."""

    terms: tuple[FeatureMap, ...]

    def __call__(self, X: Array) -> Array:
        """Evaluate the sum, with a row for each row of X."""
        return sum((term(X) for term in self.terms), start=np.zeros(1))

    def sum_squares(self, X: Array) -> Array:
        """Return the sum of squares of each row of ``self(X)``."""
        column_count = self(X[:1]).shape[1]
        row_slices = limits.split_rows(len(X), column_count, min_rows=_MIN_BLOCK_ROWS)
        return np.concatenate([sum_row_squares(self(X[rows])) for rows in row_slices])
