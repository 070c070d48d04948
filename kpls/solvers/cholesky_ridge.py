"""Kernel ridge regression at a single penalty α, from a Cholesky factorization of K + αI.

K is the centered, weighted kernel matrix. Its eigendecomposition is deferred until a request,
such as a derivative, needs the spectrum.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import override

import numpy as np
from scipy.linalg import blas

from ..bases.basis import FIT_RTOL
from ..bases.kernel import KernelBasis
from ..core.jacobians import Jacobian, MatrixJacobian
from ..core.path import Path
from ..filters.ridge import RidgeFamily
from ..linalg.lapack import call_lapack
from ..utils.arrays import Array, sum_row_squares
from ..utils.parallel import limit_blas_threads
from .base import SpectralSolver
from .matrix_free_pls import MatrixFreeFit, fit_unpenalized
from .spectral_jacobians import FittedJacobian
from .spectral_path import SpectralPath


@dataclass(eq=False)
class CholeskyRidgeSolver(SpectralSolver):
    """Fit all the responses from one factorization, for a family whose only penalty is `alpha`.

    It falls back to the eigendecomposition if `alpha` is too small for the relative error of a
    solve to be within FIT_RTOL.
    """

    basis: KernelBasis
    family: RidgeFamily
    alpha: float

    @override
    def fit_paths(self, Y: Array) -> list[Path]:
        """Return the one-step path of each column of `Y`, which has shape (rows, responses)."""
        matrix = self.basis.matrix
        # NumPy's BLAS threads would busy-wait while those of SciPy do the factorization.
        with limit_blas_threads():
            is_well_conditioned = self.alpha * FIT_RTOL > matrix.eigenvalue_error
            K = matrix.to_dense() if is_well_conditioned else None
        if K is None:
            return super().fit_paths(Y)
        cholesky = RidgeCholesky(K, self.alpha)
        return [
            CholeskyRidgePath(self.basis, self.family, y, cholesky)
            for y in np.ascontiguousarray(Y.T)
        ]


class RidgeCholesky:
    """The factorization L Lᵀ = K + αI. The constructor overwrites the n × n array `K`.

    Attributes
    ----------
    inverse_factor : ndarray of shape (n, n)
        The lower triangular L⁻¹, which gives the trace of (K + αI)⁻¹ as well as every solve.
    """

    def __init__(self, K: Array, alpha: float):
        self.alpha = alpha
        K.flat[:: len(K) + 1] += alpha
        L = call_lapack("dpotrf", K.T, lower=1, overwrite_a=1)[0]
        self.inverse_factor = call_lapack("dtrtri", L, lower=1, overwrite_c=1)[0]

    def solve_system(self, B: Array) -> Array:
        """Return (K + αI)⁻¹ B, for `B` of shape (n, right-hand sides)."""
        half_solved = blas.dtrmm(1.0, self.inverse_factor, B, lower=1)
        return blas.dtrmm(1.0, self.inverse_factor, half_solved, lower=1, trans_a=1, overwrite_b=1)

    @cached_property
    def residual_matrix(self) -> Array:
        """α (K + αI)⁻¹, which maps the centered response to its residuals."""
        lower_triangle = call_lapack("dlauum", self.inverse_factor, lower=1)[0]
        lower_triangle *= self.alpha
        return lower_triangle + np.tril(lower_triangle, -1).T

    @cached_property
    def penalized_dof(self) -> float:
        """Σ λ/(λ + α) over the eigenvalues of K, computed as n − α ‖L⁻¹‖²."""
        inverse_trace = float(np.einsum("ij,ij", self.inverse_factor, self.inverse_factor))
        return len(self.inverse_factor) - self.alpha * inverse_trace


class CholeskyRidgePath(SpectralPath):
    """The one-step path of kernel ridge for the response `y`, computed from `cholesky`."""

    def __init__(self, basis: KernelBasis, family: RidgeFamily, y: Array, cholesky: RidgeCholesky):
        unpenalized, centered_y = fit_unpenalized(y, basis.data)
        dual_coef = cholesky.solve_system(centered_y[:, None])
        super().__init__(basis, family, y, matrix_free_fit=MatrixFreeFit(unpenalized, dual_coef))
        self.cholesky = cholesky
        self.values = np.array([cholesky.alpha])
        self._weighted_residuals = cholesky.alpha * dual_coef[:, 0]

    @override
    def predict(self, X: Array, steps: Sequence[int]) -> Array:
        """Predict the response at new rows."""
        with limit_blas_threads():
            return super().predict(X, steps)

    @override
    def fitted(self, step: int) -> Array:
        """Return the fitted values ŷ at `step`."""
        return self.y - self._weighted_residuals / self.data.sqrt_weights

    @cached_property
    @override
    def dof(self) -> Array:
        """The degrees of freedom, the trace of `jacobian`, as an array of shape (steps,)."""
        return np.array([self.data.unpenalized.size + self.cholesky.penalized_dof])

    @cached_property
    @override
    def rss(self) -> Array:
        """The weighted residual sum of squares, as an array of shape (steps,)."""
        return np.array([self._weighted_residuals @ self._weighted_residuals])

    @override
    def jacobian(self, step: int) -> Jacobian:
        """Return the derivative of the weighted fitted values √w·ŷ with respect to √w·y."""
        return _CholeskyHatMatrix(self)

    @override
    def prediction_jacobian(self, step: int, X: Array) -> Jacobian:
        """Return the Jacobian of the predictions at the rows of `X` with respect to √w y.

        It comes from `cholesky`, unless the path predicts a derivative or `X` has more rows than
        the training data. In both cases the eigendecomposition is used.
        """
        is_derivative = self.matrix_free_fit is None  # `differentiated` sets it to None
        if is_derivative or len(X) > self.data.n:
            return super().prediction_jacobian(step, X)
        block = self.data.unpenalized
        with limit_blas_threads():
            unpenalized_part = self.basis.unpenalized_features(X) / block.norm @ block.vectors.T
            kernel_rows = self.features(X)
        return MatrixJacobian(unpenalized_part + self.cholesky.solve_system(kernel_rows.T).T)


class _CholeskyHatMatrix(Jacobian):
    """The symmetric hat matrix J = I − α (K + αI)⁻¹ + Q Qᵀ of `path`.

    Q is an orthonormal basis of the unpenalized terms, which K maps to zero.
    """

    def __init__(self, path: CholeskyRidgePath):
        self.path = path
        self.Q = path.data.unpenalized.vectors
        self.shape = (path.data.n, path.data.n)

    @override
    def apply(self, v: Array) -> Array:
        """Compute the product J v."""
        return v - self.path.cholesky.residual_matrix @ v + self.Q @ (self.Q.T @ v)

    @override
    def apply_transposed(self, u: Array) -> Array:
        """Compute the product Jᵀ u."""
        return self.apply(u)

    @override
    def diagonal(self) -> Array:
        """Compute the diagonal of a square Jacobian."""
        return 1 - self.path.cholesky.residual_matrix.diagonal() + sum_row_squares(self.Q)

    @override
    def compute_residual_variances(self) -> Array:
        """Return the diagonal of (I − J)(I − J)ᵀ: the residuals' variances for unit noise."""
        return sum_row_squares(self.path.cholesky.residual_matrix - self.Q @ self.Q.T)

    def factor_residual_covariance(self) -> tuple[Array, Array]:
        """Return B and N such that (I − J)(I − J)ᵀ = I − B N Bᵀ. This decomposes K."""
        jacobian = FittedJacobian(self.path.basis, self.path.filter.compute_derivative(0))
        return jacobian.factor_residual_covariance()
