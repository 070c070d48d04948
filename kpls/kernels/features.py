"""Kernel feature maps: from new rows of X to their kernel values against the training rows.

A *point* is a row of X after the covariates are removed and the other columns are scaled.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .. import limits
from ..core.scaling import ColumnScaler
from ..core.unpenalized import AffineMap
from ..utils.arrays import Array
from .functions import Kernel, evaluate_diagonal


@dataclass(frozen=True, eq=False)
class KernelFeatures:
    """The map x ↦ [k(x, x₁), …, k(x, xₙ)] for training rows xᵢ, or a partial derivative of it.

    Attributes
    ----------
    kernel : Kernel
        The kernel function k.
    scaling : ColumnScaler or None
        The scaling of the input columns. None means that X is a precomputed kernel matrix.
    training_points : ndarray of shape (n, d) or (n,)
        The scaled training rows or, for a precomputed kernel, the index of each one's column in X.
    input_columns : ndarray of int, or slice
        The indices of the d columns of X that are not covariates.
    point_derivative : ndarray of shape (d,), or None
        If set, the features are derivatives with respect to one column of X, and this is the
        derivative of a point with respect to that column. At most one entry is nonzero.
    """

    kernel: Kernel
    scaling: ColumnScaler | None
    training_points: Array
    input_columns: Array | slice
    point_derivative: Array | None = None

    def __call__(self, X: Array) -> Array:
        """Evaluate the features at the m rows of X, as an array of shape (m, n)."""
        return self.evaluate_points(self.transform(X))

    def transform(self, X: Array) -> Array:
        """Convert rows of X to points. Rows of a precomputed kernel are returned unchanged."""
        return X if self.scaling is None else self.scaling(X[:, self.input_columns])

    def evaluate_points(self, points: Array, training_rows: Array | slice = slice(None)) -> Array:
        """Evaluate the features at `points`, against the training rows of index `training_rows`."""
        training_points = self.training_points[training_rows]
        if self.point_derivative is not None:
            column = int(self.point_derivative.argmax())
            chain_factor = self.point_derivative.sum()
            return chain_factor * self.kernel.compute_gradient(points, training_points, column)
        if self.scaling is None:
            return points[:, training_points]
        return self.kernel(points, training_points)

    def compute_covariance(self, A: Array, B: Array) -> Array:
        """Return the prior covariance of the function, or its derivative, at the points A and B."""
        if self.point_derivative is None:
            return self.kernel(A, B)
        column = int(self.point_derivative.argmax())
        chain_factor = self.point_derivative.sum()
        return chain_factor**2 * self.kernel.compute_cross_hessian(A, B, column)

    def differentiate(self, column: int, p: int) -> KernelFeatures:
        """Return the features' derivatives with respect to `column`, one of the p columns of X."""
        self.kernel.require_differentiable()
        assert self.scaling is not None
        unit_vector = np.eye(1, p, k=column)[:, self.input_columns]
        return replace(self, point_derivative=self.scaling.transform_differences(unit_vector)[0])

    def compute_variances(self, X: Array, C: sparse.csr_array | None = None) -> Array:
        """Return the prior variance k(x, x) at each of the m rows of X.

        With a contrast matrix C of shape (contrasts, m), return the diagonal of C K Cᵀ instead,
        where K is the prior covariance of those rows.
        """
        points = self.transform(X)
        if C is not None:
            return self._compute_contrast_variances(points, C)
        if self.point_derivative is None:
            return self.kernel.compute_diagonal(points)
        return evaluate_diagonal(self.compute_covariance, points)

    def _compute_contrast_variances(self, points: Array, C: sparse.csr_array) -> Array:
        """Return the diagonal of C K Cᵀ, where K is the prior covariance of `points`.

        Only the submatrices of K that the rows of C use are evaluated.
        """
        variances = np.zeros(C.shape[0])
        C_by_column = C.tocsc()
        for chunk in limits.split_rows(len(points), len(points)):
            chunk_weights = C_by_column[:, chunk]
            contrast_indices = np.unique(chunk_weights.indices)  # contrasts that use this chunk
            if not contrast_indices.size:
                continue
            contrasts = C[contrast_indices]
            point_indices = np.unique(contrasts.indices)  # all the points that they use
            covariance = self.compute_covariance(points[chunk], points[point_indices])
            products = chunk_weights[contrast_indices] @ covariance
            variances[contrast_indices] += (contrasts[:, point_indices] * products).sum(axis=1)
        return variances


@dataclass(frozen=True, eq=False)
class CenteredKernelFeatures:
    """Kernel features centered in feature space, and multiplied by √w.

    Centering subtracts, from both arguments of the kernel, its weighted least-squares fit on the k
    unpenalized functions. With the intercept alone, this is the double centering of kernel PCA.

    Attributes
    ----------
    kernel_features : KernelFeatures
        The uncentered features, for n training rows.
    unpenalized : AffineMap
        The unpenalized functions: the intercept, then the orthogonalized covariates.
    kernel_coefficients : ndarray of shape (k, n)
        The coefficients of each column of the training kernel matrix on those functions. The
        first row holds the columns' weighted means.
    projection : ndarray of shape (n, k)
        The matrix P such that Pᵀ v is the coefficients of a vector v over the training rows.
    training_values : ndarray of shape (n, k)
        The unpenalized functions at the training rows.
    sqrt_weights : ndarray of shape (n,), or None
        √w, or None without weights.
    """

    kernel_features: KernelFeatures
    unpenalized: AffineMap
    kernel_coefficients: Array
    projection: Array
    training_values: Array
    sqrt_weights: Array | None

    def __call__(self, X: Array) -> Array:
        """Evaluate the features at the m rows of X, as an array of shape (m, n)."""
        return self.center_rows(self.kernel_features(X), self.unpenalized(X))

    def center_rows(self, kernel_rows: Array, unpenalized_values: Array) -> Array:
        """Center and weight `kernel_rows`, the uncentered features of m rows, of shape (m, n).

        `unpenalized_values`, of shape (m, k), holds the unpenalized functions at the same rows.
        """
        intercept = self.unpenalized.offsets[0]  # 1, or 0 for a derivative
        centered = kernel_rows - intercept * self.kernel_coefficients[0]
        centered -= centered @ self.projection[:, :1]
        has_covariates = len(self.kernel_coefficients) > 1
        if has_covariates:
            centered -= unpenalized_values[:, 1:] @ self.kernel_coefficients[1:]
            centered -= centered @ self.projection @ self.training_values.T
        return centered if self.sqrt_weights is None else centered * self.sqrt_weights

    def differentiate(self, column: int, p: int) -> CenteredKernelFeatures:
        """Return the features' derivatives with respect to `column`, one of the p columns of X."""
        return replace(
            self,
            kernel_features=self.kernel_features.differentiate(column, p),
            unpenalized=self.unpenalized.differentiate(column),
        )

    def compute_variances(
        self, X: Array, C: sparse.csr_array | None = None, uncentered_variances: Array | None = None
    ) -> Array:
        """Return the prior variances under the centered kernel.

        Parameters
        ----------
        X : ndarray of shape (m, p)
            The rows.
        C : sparse array of shape (contrasts, m), optional
            Linear combinations of the rows, whose variances are returned instead of the rows'.
        uncentered_variances : ndarray, optional
            The same variances under the uncentered kernel. A precomputed kernel must supply them,
            since its rows do not contain k(x, x).

        Returns
        -------
        ndarray of shape (m,) or (contrasts,)
            The variances.
        """
        row_slices = limits.split_rows(len(X), len(self.projection))
        unpenalized_values = self.unpenalized(X)
        row_coefficients = np.vstack(
            [self.kernel_features(X[rows]) @ self.projection for rows in row_slices]
        )
        if C is not None:
            unpenalized_values = C @ unpenalized_values
            row_coefficients = C @ row_coefficients
        if uncentered_variances is None:
            uncentered_variances = self.kernel_features.compute_variances(X, C)
        # For unpenalized values u and kernel row k, the variance changes by uᵀPᵀKPu − 2 uᵀPᵀk.
        coefficient_covariance = self.kernel_coefficients @ self.projection
        correction = unpenalized_values @ coefficient_covariance - 2 * row_coefficients
        return uncentered_variances + np.vecdot(unpenalized_values, correction)
