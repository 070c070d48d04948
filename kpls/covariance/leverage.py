"""Bias reduction and degrees of freedom of sandwich covariances, after Bell and McCaffrey (2002).

Let J be the (n, n) Jacobian of the fitted values. Under independent errors of unit variance, the
residuals have the covariance R = (I − J)(I − J)ᵀ. A sandwich covariance is unbiased for such errors
if the residuals of each row (HC2) or group (CR2) are multiplied by the inverse square root of their
diagonal block of R. Its degrees of freedom are Satterthwaite's, under the same errors.

An argument `jacobian` is the (k, n) Jacobian of k estimates, whose variances are of interest. A row
or direction is *fitted exactly* if its residual has zero variance under R. The *Satterthwaite
denominator* of an estimate is half the variance of its sandwich variance.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..core.capabilities import SupportsResidualFactorization, supports
from ..core.jacobians import Jacobian
from ..utils.arrays import TINY, Array, divide_or_zero, sum_row_squares
from .groups import Groups

# Numerical tolerances
# A direction whose variance under R is at most this is fitted exactly.
_EXACT_FIT_ATOL = 1e-10

# Cost thresholds
# The largest n for which R is formed as a dense matrix.
_MAX_DENSE_ROWS = 1000
# The operation count above which clustered degrees of freedom are replaced by a lower bound.
_MAX_EXACT_DF_OPERATIONS = 2e10

type Leverage = RowLeverage | GroupLeverage


class RowLeverage:
    """The adjustment of each residual by its diagonal entry of R.

    Parameters
    ----------
    residual_variances : ndarray of shape (n,)
        The diagonal of R.
    fitted_jacobian : Jacobian or None
        J. It is kept for exact degrees of freedom if n is small and there are no groups.
    groups : Groups, optional
        The clusters, if the errors are clustered but the blocks of R are too costly.

    Attributes
    ----------
    is_exact : ndarray of shape (n,)
        Whether each row is fitted exactly.
    inverse_residual_variances : ndarray of shape (n,)
        The reciprocal of the diagonal of R, and zero for rows that are fitted exactly.
    """

    def __init__(
        self,
        residual_variances: Array,
        fitted_jacobian: Jacobian | None,
        groups: Groups | None = None,
    ):
        self.groups = groups
        self.is_exact = residual_variances <= _EXACT_FIT_ATOL
        self.inverse_residual_variances = ~self.is_exact / residual_variances.clip(_EXACT_FIT_ATOL)
        has_exact_df = len(residual_variances) <= _MAX_DENSE_ROWS and groups is None
        self.fitted_jacobian = fitted_jacobian if has_exact_df else None

    def adjust_residuals(self, residuals: Array) -> Array:
        """Divide `residuals`, of shape (n,) or (k, n), by the square root of the diagonal of R."""
        return residuals * np.sqrt(self.inverse_residual_variances)

    def build_exact_directions(self) -> sparse.csr_array:
        """Return a matrix of n rows with a unit column for each row that is fitted exactly."""
        return sparse.eye_array(len(self.is_exact), format="csc")[:, self.is_exact].tocsr()

    def compute_satterthwaite_denominator(self, jacobian: Jacobian) -> Array:
        """Return half the variance of each sandwich variance; an upper bound if J is not kept."""
        if self.groups is not None:
            return _bound_satterthwaite_denominator(self, self.groups, jacobian)
        inverse_variances = self.inverse_residual_variances
        if self.fitted_jacobian is None:
            return jacobian.sum_fourth_powers(inverse_variances)
        residual_maker = np.eye(len(inverse_variances)) - self.fitted_jacobian.to_dense()
        squared_covariances = (residual_maker @ residual_maker.T) ** 2
        # A sandwich variance is a weighted sum of the squared residuals.
        weight_chunks = (A**2 * inverse_variances for _, A in jacobian.iter_row_blocks())
        return np.concatenate([np.vecdot(W @ squared_covariances, W) for W in weight_chunks])


def supports_group_leverage(fitted_jacobian: Jacobian) -> bool:
    """Return whether the diagonal blocks of R take time linear in n, or n is small."""
    return (
        supports(fitted_jacobian, SupportsResidualFactorization)
        or fitted_jacobian.shape[0] <= _MAX_DENSE_ROWS
    )


class _BlockEigenpairs(NamedTuple):
    """The eigenpairs of the blocks of R for all groups of one size. Omitted eigenvalues are 1."""

    rows: Array  # (groups, size): the row indices of each group
    vectors: Array  # (groups, size, directions)
    values: Array  # (groups, directions)


class GroupLeverage:
    """The adjustment of each group's residuals by its diagonal block of R = I − B N Bᵀ.

    Parameters
    ----------
    B : ndarray of shape (n, rank)
        The outer matrix of I − R = B N Bᵀ.
    N : ndarray of shape (rank, rank)
        The symmetric inner matrix.
    groups : Groups
        The clusters.
    """

    def __init__(self, B: Array, N: Array, groups: Groups):
        self.B = B
        self.N = N
        self.groups = groups
        self._eigenpairs: list[_BlockEigenpairs] = []
        for rows in groups.iter_rows_by_size():
            Q, T = np.linalg.qr(B[rows])
            leverages, vectors = np.linalg.eigh(T @ N @ T.mT)
            self._eigenpairs.append(_BlockEigenpairs(rows, Q @ vectors, 1 - leverages))

    @classmethod
    def from_jacobian(cls, fitted_jacobian: Jacobian, groups: Groups) -> GroupLeverage:
        """Build the adjustment from J, which is made dense unless it can factor R."""
        if supports(fitted_jacobian, SupportsResidualFactorization):
            B, N = fitted_jacobian.factor_residual_covariance()
            return cls(B, N, groups)
        J = fitted_jacobian.to_dense()
        return cls(np.eye(len(J)), J + J.T - J @ J.T, groups)

    def adjust_residuals(self, residuals: Array) -> Array:
        """Multiply `residuals`, of shape (n,) or (k, n), by the inverse square roots of the blocks.

        Directions that are fitted exactly become zero.
        """
        adjusted = np.array(residuals, ndmin=2).T
        for rows, vectors, eigenvalues in self._eigenpairs:
            gains = (eigenvalues > _EXACT_FIT_ATOL) / np.sqrt(eigenvalues.clip(_EXACT_FIT_ATOL)) - 1
            adjusted[rows] += vectors @ (gains[..., None] * (vectors.mT @ adjusted[rows]))
        return adjusted.T.reshape(residuals.shape)

    def build_exact_directions(self) -> sparse.csr_array:
        """Return a matrix of n rows whose columns are the null vectors of the blocks of R."""
        matrices = []
        for rows, vectors, eigenvalues in self._eigenpairs:
            group_indices, direction_indices = np.nonzero(eigenvalues <= _EXACT_FIT_ATOL)
            column_count = len(group_indices)
            entries = vectors[group_indices, :, direction_indices].ravel()
            row_indices = rows[group_indices].ravel()
            column_starts = np.arange(column_count + 1) * rows.shape[1]
            shape = len(self.B), column_count
            matrices.append(sparse.csc_array((entries, row_indices, column_starts), shape=shape))
        return sparse.hstack(matrices, format="csr")

    def compute_satterthwaite_denominator(self, jacobian: Jacobian) -> Array:
        """Return half the variance of each sandwich variance; an upper bound if that is costly."""
        operation_count = jacobian.shape[0] * (self.groups.count * self.N.size + 20 * self.B.size)
        if operation_count > _MAX_EXACT_DF_OPERATIONS:
            return _bound_satterthwaite_denominator(self, self.groups, jacobian)
        return np.array(
            [
                self._compute_half_variance(adjusted_row)
                for _, A in jacobian.iter_row_blocks()
                for adjusted_row in self.adjust_residuals(A)
            ]
        )

    def _compute_half_variance(self, adjusted_row: Array) -> float:
        """Return ‖Gᵀ R G‖², in Frobenius norm, where G splits `adjusted_row` (n,) by group.

        With T = GᵀB, Gᵀ R G is diag(GᵀG) − T N Tᵀ, which need not be formed.
        """
        T = self.groups.build_indicator_matrix(adjusted_row).T @ self.B
        TN = T @ self.N
        diagonal = self.groups.sum_by_group(adjusted_row**2)
        # The squares of both products have the same trace, so form the smaller product.
        product = TN @ T.T if len(T) < len(self.N) else T.T @ TN
        return diagonal @ (diagonal - 2 * np.vecdot(TN, T)) + np.vdot(product, product.T)


def _bound_satterthwaite_denominator(
    leverage: Leverage, groups: Groups, jacobian: Jacobian
) -> Array:
    """Return an upper bound on the Satterthwaite denominators that needs no products with R."""
    indicators = groups.build_indicator_matrix()
    bounds = [
        np.vecdot(A**2 @ indicators, leverage.adjust_residuals(A) ** 2 @ indicators)
        for _, A in jacobian.iter_row_blocks()
    ]
    return np.concatenate(bounds)


def compute_satterthwaite_df(leverage: Leverage, jacobian: Jacobian) -> Array:
    """Return the degrees of freedom of the sandwich variance of each row of `jacobian`."""
    norms = jacobian.row_norms()
    denominators = leverage.compute_satterthwaite_denominator(jacobian)
    return 1 / divide_or_zero(denominators, norms**4).clip(TINY)


def compute_effective_group_df(groups: Groups, residuals: Array, jacobian: Jacobian) -> Array:
    """Return (Σ v)² / Σ v² for each estimate, where v is each group's part of its variance.

    The parts follow a random-intercept model that is fitted to the n `residuals` by moments. The
    shared error's part grows with the square of a group's size, so a few large groups may dominate
    (Imbens and Kolesár, 2016).
    """
    indicators = groups.build_indicator_matrix()
    within_df = max(len(residuals) - groups.count, 1)
    within_variance = np.sum(groups.center_within_groups(residuals) ** 2) / within_df
    total_variance = np.mean(groups.sum_by_group(residuals**2) / groups.sizes)
    between_variance = max(total_variance - within_variance, 0)
    inverse_df = []
    for _, A in jacobian.iter_row_blocks():
        variances = within_variance * A**2 @ indicators + between_variance * (A @ indicators) ** 2
        fractions = divide_or_zero(variances, variances.sum(axis=1, keepdims=True))
        inverse_df.append(sum_row_squares(fractions))
    return 1 / np.concatenate(inverse_df).clip(TINY)
