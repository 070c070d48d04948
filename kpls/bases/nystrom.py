"""The Nyström approximation of a kernel matrix by randomly pivoted Cholesky, and its basis."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any, override

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from .. import limits
from ..core.data import Data
from ..core.predictor import FeatureExpansion
from ..core.scaling import ColumnScaler
from ..kernels.features import KernelFeatures
from ..kernels.matrix import KernelMatrix
from ..utils.arrays import EPS, Array, sum_row_squares
from ..utils.parallel import limit_blas_threads
from .basis import FIT_RTOL, MIN_FEATURE_BLOCK_ROWS, Basis, ProjectedResponse, Spectrum
from .functionals import Coordinates
from .kernel import KernelBasis, KernelFeatureBasis
from .linear import LinearBasis
from .tall import get_linear_basis

# Numerical tolerances
# A smaller fraction of the trace or of a diagonal entry is rounding error.
MIN_TRACE_FRACTION = 1e-13
# A residual variance below minus this fraction of the largest variance is not rounding error,
# even in single precision.
_NEGATIVE_VARIANCE_RTOL = 1e-3

# Cost thresholds
_PROPOSAL_COUNT = 96  # pivots are proposed in batches, so that the work is matrix products
# The largest n for which `build_linear_time_basis` decomposes the full kernel, in about a second.
_MAX_EXACT_ROW_COUNT = 2000
_MAX_LINEAR_TIME_RANK = 600  # the maximum rank of its Nyström approximation for larger n


@dataclass(frozen=True)
class NystromFactor:
    """The approximation K ≈ F Fᵀ of the uncentered kernel, exact on the pivots' rows and columns.

    Attributes
    ----------
    F : ndarray of shape (n, rank)
        The partial Cholesky factor.
    pivots : ndarray of shape (rank,)
        The indices of the pivot rows, in the order of the columns of F.
    omitted_trace : float
        The trace of K − F Fᵀ, weighted by the rows' precision weights.
    omitted_fraction : float
        `omitted_trace` divided by the weighted trace of K.
    """

    F: Array
    pivots: Array
    omitted_trace: float
    omitted_fraction: float


def compute_pivoted_cholesky(
    matrix: KernelMatrix, max_rank: int, tolerance: float
) -> NystromFactor:
    """Factor the kernel matrix by randomly pivoted Cholesky, with a fixed seed.

    Pivots are drawn in proportion to the weighted diagonal of K − F Fᵀ, until there are
    `max_rank` of them or the omitted fraction of the weighted trace is at most `tolerance`.
    """
    n = matrix.data.n
    weights = matrix.data.weights
    evaluate_kernel = matrix.kernel_features.evaluate_points
    rng = np.random.default_rng(0)
    max_rank = min(max_rank, n)
    limits.require_memory(n * max_rank, f"A Nyström factor of rank {max_rank:,}", "Lower rank.")

    F = np.empty((n, max_rank), order="F")
    pivots = np.empty(0, dtype=int)
    diagonal = matrix.compute_diagonal()
    trace = weights @ diagonal
    residual_diagonal = diagonal.copy()
    for _ in limits.show_progress(count(), "Nyström factor"):
        rank = len(pivots)
        residual_trace = weights @ residual_diagonal
        if rank == max_rank or residual_trace <= max(tolerance, MIN_TRACE_FRACTION) * trace:
            break
        proposal_indices = rng.choice(
            n, _PROPOSAL_COUNT, p=weights * residual_diagonal / residual_trace
        )
        proposal_rows = F[proposal_indices, :rank]
        proposal_kernel = evaluate_kernel(matrix.points[proposal_indices], proposal_indices)
        is_accepted, L = _accept_proposals(
            residual_kernel=proposal_kernel - proposal_rows @ proposal_rows.T,
            uniforms=rng.random(_PROPOSAL_COUNT),
            min_variances=MIN_TRACE_FRACTION * diagonal[proposal_indices],
            max_count=max_rank - rank,
        )
        new_pivot_indices = proposal_indices[is_accepted]
        if not new_pivot_indices.size:
            break
        pivot_rows = proposal_rows[is_accepted]
        L_inverse = np.linalg.inv(L)
        for rows in limits.split_rows(n, _PROPOSAL_COUNT):
            kernel_columns = evaluate_kernel(matrix.points[rows], new_pivot_indices)
            residuals = kernel_columns - F[rows, :rank] @ pivot_rows.T
            new_columns = residuals @ L_inverse.T
            # One step of iterative refinement makes the explicit inverse as stable as a solve.
            new_columns += (residuals - new_columns @ L.T) @ L_inverse.T
            F[rows, rank : rank + len(new_pivot_indices)] = new_columns
            residual_diagonal[rows] -= sum_row_squares(new_columns)
        _require_nonnegative_variances(residual_diagonal, diagonal)
        residual_diagonal[residual_diagonal < MIN_TRACE_FRACTION * diagonal] = 0
        pivots = np.append(pivots, new_pivot_indices)

    omitted_trace = float(weights @ residual_diagonal)
    omitted_fraction = omitted_trace / float(trace or 1)
    return NystromFactor(F[:, : len(pivots)], pivots, omitted_trace, omitted_fraction)


def _accept_proposals(
    residual_kernel: Array, uniforms: Array, min_variances: Array, max_count: int
) -> tuple[Array, Array]:
    """Thin a batch of pivots by rejection sampling, to the distribution of sequential draws.

    Parameters
    ----------
    residual_kernel : ndarray of shape (proposal_count, proposal_count)
        K − F Fᵀ among the proposed rows.
    uniforms : ndarray of shape (proposal_count,)
        Uniform random numbers on [0, 1).
    min_variances : ndarray of shape (proposal_count,)
        A proposal is rejected unless its residual variance exceeds this.
    max_count : int
        The maximum number of proposals to accept.

    Returns
    -------
    is_accepted : ndarray of bool, of shape (proposal_count,)
        Whether each proposed row becomes a pivot.
    L : ndarray
        The lower Cholesky factor of `residual_kernel` among the accepted rows.
    """
    thresholds = np.maximum(uniforms * residual_kernel.diagonal(), min_variances)
    L = np.zeros_like(residual_kernel)
    is_accepted = np.zeros(len(residual_kernel), dtype=bool)
    for i in range(len(residual_kernel)):
        column = residual_kernel[i:, i] - L[i:, :i] @ L[i, :i]
        variance = column[0]
        if variance > thresholds[i] and is_accepted.sum() < max_count:
            L[i:, i] = column / np.sqrt(variance)
            is_accepted[i] = True
    return is_accepted, L[np.ix_(is_accepted, is_accepted)]


def _require_nonnegative_variances(residual_diagonal: Array, diagonal: Array) -> None:
    """Raise a ValueError if the diagonal of K − F Fᵀ is more negative than rounding allows."""
    if (residual_diagonal < -_NEGATIVE_VARIANCE_RTOL * diagonal.max()).any():
        raise ValueError(
            "The kernel matrix is not positive semi-definite: its Cholesky factorization has a "
            f"residual variance of {residual_diagonal.min():.3g}, where the largest diagonal "
            f"entry is {diagonal.max():.3g}. Check that kernel returns similarities, not distances."
        )


@dataclass(frozen=True, eq=False)
class NystromFeatures:
    """The map from rows of X to their rows of the Nyström factor F, centered.

    Attributes
    ----------
    pivot_features : KernelFeatures
        The map from rows of X to the kernel against the pivots.
    cholesky : ndarray of shape (rank, rank)
        The pivots' rows of F: the lower Cholesky factor of the kernel among them.
    scaling : ColumnScaler
        Centers the columns [F, covariates], and regresses the covariates out of F.
    covariates : list of int
        The indices in X of the unpenalized columns.
    covariate_derivatives : ndarray of shape (covariate_count,), optional
        Set only if the map is a derivative: 1 for the differentiated column, and otherwise 0.
    """

    pivot_features: KernelFeatures
    cholesky: Array
    scaling: ColumnScaler
    covariates: list[int]
    covariate_derivatives: Array | None = None

    def __call__(self, X: Array) -> Array:
        """Return the centered features, with one row for each row of X."""
        return self._center_factor_rows(self._compute_factor_rows(X), X)

    def compute_variances(
        self, X: Array, C: sparse.csr_array | None = None, diagonal: Array | None = None
    ) -> Array:
        """Return the variances of f(X), or of C @ f(X), under the centered kernel.

        f is a Gaussian process with that kernel, and each row of `C` is a contrast of the rows of
        X. Only the centering uses the approximation. `diagonal` supplies the uncentered variances
        if they cannot be computed from X, and is then overwritten.
        """
        variances = self.pivot_features.compute_variances(X, C) if diagonal is None else diagonal
        if C is None:
            blocks = limits.split_rows(len(X), len(self.cholesky), MIN_FEATURE_BLOCK_ROWS)
        else:
            blocks = [slice(None)]  # a contrast may involve any rows
        for rows in blocks:
            F = self._compute_factor_rows(X[rows])
            centered = self._center_factor_rows(F, X[rows])
            if C is not None:
                F = C @ F
                centered = C @ centered
            variances[rows] += sum_row_squares(centered) - sum_row_squares(F)
        return variances

    def differentiate(self, column: int, p: int) -> NystromFeatures:
        """Return the derivative of the map with respect to X[:, column]. X has `p` columns."""
        return replace(
            self,
            pivot_features=self.pivot_features.differentiate(column, p),
            covariate_derivatives=np.equal(self.covariates, column),
        )

    def _compute_factor_rows(self, X: Array) -> Array:
        """Return the uncentered rows of F for X, or one zero column if there are no pivots."""
        if not self.cholesky.size:
            return np.zeros((len(X), 1))
        K = self.pivot_features(X).T
        # Otherwise the threads of SciPy's BLAS would busy-wait during NumPy's next products.
        with limit_blas_threads():
            return solve_triangular(self.cholesky, K, lower=True, check_finite=False).T

    def _center_factor_rows(self, F: Array, X: Array) -> Array:
        """Apply `scaling` to the rows F of the factor, joined with the covariates in X."""
        if self.covariate_derivatives is not None:
            derivatives = np.tile(self.covariate_derivatives, (len(F), 1))
            return self.scaling.transform_differences(np.hstack([F, derivatives]))
        columns = np.hstack([F, X[:, self.covariates]]) if self.covariates else F
        return self.scaling(columns)


class NystromBasis(KernelFeatureBasis):
    """The approximate eigenpairs of a kernel: the linear basis of its Nyström factor's columns.

    Parameters
    ----------
    matrix : KernelMatrix
        The kernel matrix of the training rows, as an operator.
    rank : int
        The maximum rank of the factor.
    tolerance : float
        The factor stops growing once it omits at most this fraction of the kernel's trace.
    """

    def __init__(self, matrix: KernelMatrix, rank: int, tolerance: float):
        super().__init__(matrix)
        self.rank = rank
        self.tolerance = tolerance

    @cached_property
    def factor(self) -> NystromFactor:
        """The pivoted Cholesky factor of the kernel matrix."""
        return compute_pivoted_cholesky(self.matrix, self.rank, self.tolerance)

    @cached_property
    def inner(self) -> LinearBasis:
        """The unscaled linear basis of the factor's columns, with the same covariates."""
        F = self.factor.F if self.factor.pivots.size else np.zeros((self.data.n, 1))
        weights = self.data.weights if self.data.is_weighted else None
        covariates = self.data.covariates
        columns = np.hstack([F, self.data.X[:, covariates]]) if covariates else F
        covariate_indices = list(range(F.shape[1], columns.shape[1]))
        factor_data = Data(columns, weights).with_covariates(covariate_indices)
        return get_linear_basis(factor_data, scale=False)

    @cached_property
    @override
    def spectrum(self) -> Spectrum:
        """The eigenvalues of the centered, weighted F Fᵀ."""
        # However accurate its SVD, the factor has the absolute error of the kernel matrix.
        eigenvalues = self.inner.spectrum.values
        return Spectrum(eigenvalues, EPS * float(np.linalg.norm(eigenvalues)))

    @cached_property
    @override
    def features(self) -> NystromFeatures:
        """The map from rows of X to their centered rows of the factor F."""
        pivots = self.factor.pivots
        all_features = self.matrix.kernel_features
        pivot_features = replace(all_features, training_points=all_features.training_points[pivots])
        return NystromFeatures(
            pivot_features, self.factor.F[pivots], self.inner.scaling, self.data.covariates
        )

    @property
    @override
    def kernel_features(self) -> KernelFeatures:
        """The uncentered kernel between new rows and the training rows that `features` uses."""
        return self.features.pivot_features

    @property
    @override
    def settings(self) -> dict[str, Any]:
        """The settings that a result reports, such as the kernel or the number of knots."""
        return self.matrix.settings | {
            "solver": "nystrom",
            "rank": len(self.factor.pivots),
            "trace_left_out": self.factor.omitted_fraction,
        }

    @override
    def rebuild(self, data: Data) -> NystromBasis:
        """Return a basis of the same kind and settings on other rows."""
        return NystromBasis(self.matrix.rebuild(data), self.rank, self.tolerance)

    @override
    def project_response(self, y: Array) -> ProjectedResponse:
        """Project y, of shape (n,) or (n, response_count), onto the unpenalized block and U."""
        return self.inner.project_response(y)

    @override
    def multiply_vectors(self, coordinates: Array) -> Array:
        """Return U @ coordinates, for a vector or a matrix."""
        return self.inner.multiply_vectors(coordinates)

    @override
    def compute_coordinates(self, v: Array) -> Array:
        """Return Uᵀ v, for a vector or a matrix with n rows."""
        return self.inner.compute_coordinates(v)

    @override
    def iter_vector_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield consecutive slices of the training rows, each with those rows of U."""
        return self.inner.iter_vector_blocks()

    @override
    def build_functions(self, coordinates: Coordinates) -> FeatureExpansion:
        """Return x ↦ Φ(x) @ coordinates, with one function for each column of `coordinates`."""
        return replace(self.inner.build_functions(coordinates), features=self.features)

    def estimate_approximation_errors(self, g: Array) -> dict[str, Array]:
        """Estimate the degrees of freedom that the approximation omits at each step.

        `g` holds the filter g(λ), of shape (step_count, rank). An omitted eigenvalue λ would
        have added about λ g to the degrees of freedom.
        """
        return {"dof_left_out": self.factor.omitted_trace * np.abs(g).max(axis=1, initial=0)}


def build_linear_time_basis(matrix: KernelMatrix) -> Basis:
    """Return the full eigenbasis for small n, or else a Nyström basis of cost linear in n."""
    if matrix.data.n <= _MAX_EXACT_ROW_COUNT:
        return KernelBasis(matrix)
    return NystromBasis(matrix, _MAX_LINEAR_TIME_RANK, tolerance=FIT_RTOL)
