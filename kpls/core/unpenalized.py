"""The terms that are fitted without shrinkage: the intercept, then any covariates."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..utils.arrays import EPS, Array, center_columns, scale_rows, sum_row_squares

# Numerical tolerances
# A covariate is collinear if the earlier ones leave less than this fraction of its norm.
_COLLINEARITY_RTOL = 1e-7


@dataclass(frozen=True, eq=False)
class AffineMap:
    """The affine functions X ↦ (X[:, columns] − center) @ slopes + offsets.

    Attributes
    ----------
    columns : list of int
        The indices of the c columns of X that the functions use.
    center : ndarray of shape (c,)
        The training means of those columns.
    slopes : ndarray of shape (c, function_count)
        The slope of each function in each of those columns.
    offsets : ndarray of shape (function_count,)
        The value of each function at `center`.
    """

    columns: list[int]
    center: Array
    slopes: Array
    offsets: Array

    def __call__(self, X: Array) -> Array:
        """Evaluate the functions at the rows of X, as an array of shape (m, function_count)."""
        return np.dot(X[:, self.columns] - self.center, self.slopes) + self.offsets

    def expand_coefficients(self, p: int) -> Array:
        """Return the intercepts, then the slopes on all p columns of X: (p + 1, function_count)."""
        slopes = np.zeros((p, len(self.offsets)))
        slopes[self.columns] = self.slopes
        intercepts = self.offsets - self.center @ self.slopes
        return np.vstack([intercepts, slopes])

    def differentiate(self, column: int) -> AffineMap:
        """Return the functions' derivatives, which are constant, with respect to X[:, column]."""
        derivatives = np.equal(self.columns, column) @ self.slopes
        return AffineMap(self.columns, self.center, slopes=0 * self.slopes, offsets=derivatives)


class UnpenalizedBlock:
    """An orthogonal basis of the intercept and the covariates, by a weighted QR decomposition.

    Each basis function has a weighted mean square of 1, and the first is the constant 1. A
    covariate that is collinear with earlier ones, such as the last dummy of a full set, is dropped.

    Parameters
    ----------
    covariate_values : ndarray of shape (n, c)
        The covariates at the training rows. c may be 0.
    columns : list of int
        Their indices among the columns of X.
    weights, sqrt_weights : ndarray of shape (n,)
        The precision weights w and their square roots.

    Attributes
    ----------
    features : AffineMap
        The basis functions, as a map of X.
    size : int
        The number of basis functions.
    norm : float
        √Σw, the weighted Euclidean norm of each basis function over the training rows.
    """

    def __init__(
        self, covariate_values: Array, columns: list[int], weights: Array, sqrt_weights: Array
    ):
        self.weights = weights
        self.sqrt_weights = sqrt_weights
        self.norm = float(np.sqrt(weights.sum()))
        if columns:
            mean, self._centered_covariates = center_columns(covariate_values, weights)
            slopes = self._compute_orthonormalizing_slopes(mean)
        else:
            mean = np.zeros(0)
            self._centered_covariates = covariate_values
            slopes = np.zeros((0, 1))
        self.size = slopes.shape[1]
        self.features = AffineMap(columns, mean, slopes, offsets=np.eye(self.size)[0])

    def _compute_orthonormalizing_slopes(self, mean: Array) -> Array:
        """Return the basis functions' slopes in the covariates, of shape (c, size).

        `mean` holds the covariates' means, which determine the rounding error of centering.
        """
        weighted = scale_rows(self.sqrt_weights, self._centered_covariates)
        R = np.asarray(np.linalg.qr(weighted, mode="r")) / self.norm
        independent_indices = _find_independent_columns(R, atol=16 * EPS * np.abs(mean))
        R = np.linalg.qr(R[:, independent_indices]).R
        slopes = np.zeros((len(mean), 1 + len(independent_indices)))
        slopes[independent_indices, 1:] = np.linalg.inv(R) * np.sign(R.diagonal())
        return slopes

    @property
    def values(self) -> Array:
        """The basis functions at the training rows, of shape (n, size)."""
        return np.dot(self._centered_covariates, self.features.slopes) + self.features.offsets

    @cached_property
    def vectors(self) -> Array:
        """√w times `values`, scaled to orthonormal columns, of shape (n, size)."""
        return self.values * (self.sqrt_weights / self.norm)[:, None]

    @cached_property
    def projection(self) -> Array:
        """The matrix P of shape (n, size) such that Pᵀ y is y's least-squares coefficients."""
        return self.values * (self.weights / self.weights.sum())[:, None]

    def center_response(self, y: Array) -> tuple[Any, Array]:
        """Return the weighted mean of y, and √w (y − mean).

        y has shape (n,) or (n, responses). A response that is constant up to rounding error is
        centered to exactly zero.
        """
        mean, centered = center_columns(y, self.weights)
        is_varying = sum_row_squares(centered.T) > len(y) * (4 * EPS * mean) ** 2
        if not is_varying.all():
            centered = centered * is_varying
        return mean, scale_rows(self.sqrt_weights, centered)

    def regress_out(self, y: Array) -> tuple[Array, Array]:
        """Regress y, of shape (n,) or (n, responses), on the basis functions.

        Return the coefficients, of shape (size,) or (size, responses), and √w times the residuals.
        """
        mean, centered = self.center_response(y)
        if self.size == 1:
            return np.array([mean]), centered
        covariate_vectors = self.vectors[:, 1:]
        coordinates = covariate_vectors.T @ centered
        coefficients = np.concatenate([[mean], coordinates / self.norm])
        return coefficients, centered - np.dot(covariate_vectors, coordinates)


def _find_independent_columns(R: Array, atol: Array) -> list[int]:
    """Return the indices of the columns of R that are not linear combinations of earlier ones.

    This is modified Gram–Schmidt. `atol` holds each column's absolute rounding error.
    """
    independent_indices = []
    residuals = R.copy()
    min_norms = _COLLINEARITY_RTOL * np.linalg.norm(R, axis=0) + atol
    for index, min_norm in enumerate(min_norms):
        residual = residuals[:, index]
        norm = np.linalg.norm(residual)
        if norm > min_norm:
            independent_indices.append(index)
            residuals -= np.outer(residual, residual @ residuals) / norm**2
    return independent_indices
