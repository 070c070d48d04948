"""Piecewise cubic polynomials in one input, and natural cubic splines in that representation.

With k knots there are k + 1 pieces: one between each pair of knots, and one beyond each end. On
each piece a function is given by its coefficients on 1, t, t² and t³, for t = (x − start) / width.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..utils.arrays import Array

MONOMIAL_COUNT = 4  # 1, t, t² and t³
# Entry (i, j) is the power of t in the product tⁱ tʲ.
PRODUCT_POWERS = np.add.outer(np.arange(MONOMIAL_COUNT), np.arange(MONOMIAL_COUNT))
MAX_PRODUCT_POWER = 2 * (MONOMIAL_COUNT - 1)


@dataclass(frozen=True, eq=False)
class PiecewiseCubicFeatures:
    """The sparse map from x to 1, t, t² and t³ in the four columns of the piece that holds x.

    Attributes
    ----------
    starts : ndarray of shape (piece_count,)
        The x at which t = 0. The first two are both the first knot, so t < 0 on the first piece.
    widths : ndarray of shape (piece_count,)
        The change in x for a unit change in t. Between two knots, t runs from 0 to 1.
    """

    starts: Array
    widths: Array

    def __call__(self, X: Array) -> sparse.csr_array:
        """Return the features, of shape (row_count, 4 × piece_count). X has one column."""
        return self.build_monomials(*self.locate_pieces(X))

    def locate_pieces(self, X: Array) -> tuple[Array, Array]:
        """Return the index of the piece that holds each row of X, and its local coordinate t."""
        x = X[:, 0]
        piece_indices = np.searchsorted(self.starts[1:], x, side="right")
        return piece_indices, (x - self.starts[piece_indices]) / self.widths[piece_indices]

    def build_monomials(self, piece_indices: Array, t: Array) -> sparse.csr_array:
        """Return the features of the rows with these pieces and local coordinates."""
        row_count = len(t)
        monomials = np.column_stack([np.ones(row_count), t, t * t, t * t * t])
        first_column_indices = MONOMIAL_COUNT * piece_indices.astype(np.int32)
        column_indices = first_column_indices[:, None] + np.arange(MONOMIAL_COUNT, dtype=np.int32)
        row_pointers = np.arange(0, MONOMIAL_COUNT * row_count + 1, MONOMIAL_COUNT)
        shape = (row_count, MONOMIAL_COUNT * len(self.widths))
        return sparse.csr_array((monomials.ravel(), column_indices.ravel(), row_pointers), shape)

    def split_pieces(self, coefficients: Array) -> Array:
        """Reshape (4 × piece_count, function_count) to (piece_count, 4, function_count)."""
        return coefficients.reshape(len(self.widths), MONOMIAL_COUNT, coefficients.shape[1])

    def sum_squared_combinations(self, coefficients: Array, X: Array) -> Array:
        """Return the sum of squares of each row of ``self(X) @ coefficients``, without forming it.

        On each piece that sum is one polynomial of degree 6, evaluated by Horner's rule.
        """
        pieces = self.split_pieces(coefficients)
        products = pieces @ pieces.mT
        piece_indices, t = self.locate_pieces(X)
        sums = np.zeros(len(X))
        for power in range(MAX_PRODUCT_POWER, -1, -1):
            sums *= t
            sums += products[:, power == PRODUCT_POWERS].sum(1)[piece_indices]
        return sums.clip(0)


def build_natural_splines(widths: Array) -> Array:
    """Return a basis of the natural cubic splines in which the penalty ∫ f''² is diagonal.

    A spline is built by integrating its second derivative, which is piecewise linear and zero at
    the end knots. Integration is stable where differencing is not, so knots that nearly coincide
    lose no accuracy.

    Parameters
    ----------
    widths : ndarray of shape (piece_count,)
        The widths of the pieces, including the two beyond the end knots.

    Returns
    -------
    ndarray of shape (piece_count, 4, knot_count)
        The coefficients of each function on each piece. The functions are the constant, the line,
        and knot_count − 2 splines whose second derivatives are orthonormal.
    """
    h = widths[1:-1, None]  # the distances between knots
    knot_count = len(h) + 1
    interior_count = knot_count - 2

    # ∫ f''² is a tridiagonal quadratic form in the second derivatives at the interior knots.
    # The Cholesky factorization reads only its lower triangle.
    penalty = np.diag((h[:-1, 0] + h[1:, 0]) / 3)
    penalty[np.arange(1, interior_count), np.arange(interior_count - 1)] = h[1:-1, 0] / 6

    # These arrays have a row for each knot or interval, and a column for each function.
    second_derivatives = np.zeros((knot_count, knot_count))
    second_derivatives[1:-1, 2:] = np.linalg.inv(np.linalg.cholesky(penalty)).T
    at_start = second_derivatives[:-1]
    at_end = second_derivatives[1:]
    initial_slopes = np.eye(1, knot_count, k=1)
    slopes = np.cumsum(np.vstack([initial_slopes, h * (at_start + at_end) / 2]), axis=0)
    initial_values = np.eye(1, knot_count)
    increments = h * slopes[:-1] + h**2 * (2 * at_start + at_end) / 6
    values = np.cumsum(np.vstack([initial_values, increments]), axis=0)

    pieces = np.zeros((len(widths), MONOMIAL_COUNT, knot_count))
    pieces[:, 0] = np.vstack([values[0], values])
    pieces[:, 1] = np.vstack([slopes[0], slopes]) * widths[:, None]
    pieces[1:-1, 2] = h**2 * at_start / 2
    pieces[1:-1, 3] = h**2 * (at_end - at_start) / 6
    return pieces
