"""Linear maps from the coordinates of a basis to predictions, coefficients and contrasts.

A basis has an unpenalized block (the intercept and any covariates) and `rank` penalized
functions Φ. The coordinates of a fit are its coefficients on Φ.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ..utils.arrays import Array, scale_rows, sum_row_squares


@dataclass(frozen=True)
class DiagonalPlusLowRank:
    """The square matrix diag(diagonal) + left rightᵀ, which supports ``@`` on either side.

    Attributes
    ----------
    diagonal : ndarray of shape (size,)
        The diagonal term.
    left, right : ndarray of shape (size, term_count)
        The factors of the low-rank term.
    """

    diagonal: Array
    left: Array
    right: Array

    __array_ufunc__ = None  # makes `array @ self` defer to __rmatmul__

    @classmethod
    def from_diagonal(cls, diagonal: Array) -> DiagonalPlusLowRank:
        """Return diag(diagonal), with no low-rank term."""
        empty_factor = np.empty((len(diagonal), 0))
        return cls(diagonal, empty_factor, empty_factor)

    @classmethod
    def from_dense(cls, matrix: Array) -> DiagonalPlusLowRank:
        """Return a square `matrix` as a term of full rank, with a zero diagonal term."""
        return cls(np.zeros(len(matrix)), matrix, np.eye(len(matrix)))

    def __matmul__(self, columns: Array) -> Array:
        return scale_rows(self.diagonal, columns) + self.left @ (self.right.T @ columns)

    def __rmatmul__(self, rows: Array) -> Array:
        product = rows * self.diagonal
        if self.left.size:
            product += rows @ self.left @ self.right.T
        return product


# Coefficients on Φ, of shape (rank, function_count): each column defines one function.
type Coordinates = Array | DiagonalPlusLowRank


@dataclass(frozen=True, eq=False)
class LinearFunctionals:
    """Linear functionals of a fitted function, such as its predictions or its coefficients.

    Calling it with coordinates of shape (rank, function_count) applies each functional to each
    function Φ @ coordinates, and returns an array of shape (functional_count, function_count).

    Attributes
    ----------
    unpenalized : ndarray of shape (functional_count, unpenalized_count)
        Each functional, applied to each function of the unpenalized block.
    iter_blocks : callable
        Takes coordinates, and yields the result of the call in chunks of rows.
    compute_prior_variances : callable, optional
        Returns each functional's variance under the Gaussian process with the basis's kernel.
    fast_sum_squares : callable, optional
        A faster implementation of `sum_squares`.
    """

    unpenalized: Array
    iter_blocks: Callable[[Coordinates], Iterable[Array]]
    compute_prior_variances: Callable[[], Array] | None = None
    fast_sum_squares: Callable[[DiagonalPlusLowRank], Array] | None = None

    def __call__(self, coordinates: Coordinates) -> Array:
        """Apply the functionals to the functions Φ @ coordinates."""
        return np.concatenate(list(self.iter_blocks(coordinates)))

    def apply_to_parameters(self, parameters: Array) -> Array:
        """Apply the functionals to functions that also have an unpenalized part.

        Each column of `parameters` holds the unpenalized coefficients and then the coordinates.
        """
        unpenalized_count = self.unpenalized.shape[1]
        unpenalized_part = self.unpenalized @ parameters[:unpenalized_count]
        return unpenalized_part + self(parameters[unpenalized_count:])

    def sum_squares(self, coordinates: DiagonalPlusLowRank) -> Array:
        """Return the sum of squares of each row of ``self(coordinates)``, without storing it."""
        if self.fast_sum_squares is not None:
            return self.fast_sum_squares(coordinates)
        return np.concatenate([sum_row_squares(block) for block in self.iter_blocks(coordinates)])
