"""Jacobians of a filter on a basis, held in factored form.

The columns of Q are an orthonormal basis of the unpenalized terms (the intercept and covariates),
and those of U are the eigenvectors of the basis. A fit depends on the weighted response only
through its full coordinates [Q, U]ᵀ √w y. So the Jacobian of any linear functionals of the fit,
such as predictions or coefficients, is J = F [Q, U]ᵀ, where the factor F has few columns.

The coordinates of a fit are g z, for the filter g and z = Uᵀ √w y, and G = ∂(g z)/∂z. A sensitivity
is a serializable map from new rows X to the F of their predictions.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, override

import numpy as np
from scipy import sparse

from .. import limits
from ..bases.basis import Basis
from ..bases.functionals import DiagonalPlusLowRank, LinearFunctionals
from ..core.jacobians import Jacobian, MatrixJacobian, ProductJacobian, ScaledJacobian
from ..utils.arrays import Array, factor_covariance, scale_rows, sum_row_squares


class SpectralJacobian(Jacobian):
    """The Jacobian F [Q, U]ᵀ. As [Q, U] is orthonormal, row norms and covariances need only F.

    Attributes
    ----------
    basis : Basis
        The source of U and, through its data, of Q.
    derivative : DiagonalPlusLowRank of shape (directions, directions)
        G = ∂(g z)/∂z, the derivative of the fit's coordinates with respect to z = Uᵀ √w y.
    functionals : LinearFunctionals
        The outputs that are differentiated. Applied to G, they give the columns of F for U.
    unpenalized_factor : ndarray of shape (outputs, unpenalized_count)
        The columns of F for Q.
    """

    def __init__(
        self, basis: Basis, derivative: DiagonalPlusLowRank, functionals: LinearFunctionals
    ):
        self.basis = basis
        self.derivative = derivative
        self.functionals = functionals
        self.unpenalized_block = basis.data.unpenalized
        self.unpenalized_count = self.unpenalized_block.size
        self.unpenalized_factor = functionals.unpenalized / self.unpenalized_block.norm
        self.shape = (len(self.unpenalized_factor), basis.data.n)

    @property
    def coordinate_count(self) -> int:
        """The number of columns of F and of [Q, U]."""
        return self.unpenalized_count + len(self.derivative.diagonal)

    def compute_full_coordinates(self, v: Array) -> Array:
        """Return [Q, U]ᵀ v."""
        Q = self.unpenalized_block.vectors
        return np.concatenate([Q.T @ v, self.basis.compute_coordinates(v)])

    def multiply_full_vectors(self, coordinates: Array) -> Array:
        """Return [Q, U] @ coordinates."""
        count = self.unpenalized_count
        unpenalized_part = np.dot(self.unpenalized_block.vectors, coordinates[:count])
        return unpenalized_part + self.basis.multiply_vectors(coordinates[count:])

    def iter_factor_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield ``rows, F[rows]`` for consecutive chunks of rows."""
        start = 0
        for block in self.functionals.iter_blocks(self.derivative):
            rows = slice(start, start + len(block))
            yield rows, np.column_stack([self.unpenalized_factor[rows], block])
            start = rows.stop

    @override
    def apply(self, v: Array) -> Array:
        """Return J v, for perturbations `v` of √w y: a vector, or one in each column."""
        count = self.unpenalized_count
        coordinates = self.compute_full_coordinates(v.reshape(len(v), -1))
        penalized_part = self.functionals(self.derivative @ coordinates[count:])
        product = penalized_part + self.unpenalized_factor @ coordinates[:count]
        return product.reshape(-1, *v.shape[1:])

    @override
    def apply_transposed(self, u: Array) -> Array:
        """Return Jᵀ u, for weights `u` of the outputs: a vector, or one in each column."""
        coordinates = sum((F.T @ u[rows] for rows, F in self.iter_factor_blocks()), np.zeros(1))
        return self.multiply_full_vectors(coordinates)

    @override
    def row_norms(self) -> Array:
        """Compute the Euclidean norm of each row."""
        penalized_ss = self.functionals.sum_squares(self.derivative)
        return np.sqrt(sum_row_squares(self.unpenalized_factor) + penalized_ss)

    @override
    def select_rows(self, indices: Array) -> Jacobian:
        """Return the Jacobian of the outputs at `indices`, with its F stored densely."""
        F = np.empty((len(indices), self.coordinate_count))
        for rows, block in self.iter_factor_blocks():
            is_in_block = (rows.start <= indices) & (indices < rows.stop)
            F[is_in_block] = block[indices[is_in_block] - rows.start]
        return _build_from_factor(self.basis, F, self.unpenalized_block.norm)

    @override
    def sum_fourth_powers(self, weights: Array) -> Array:
        """Return Σⱼ weights[j] · Jᵢⱼ⁴ for each output i, where j runs over the training rows."""
        F = self.factor()
        sums = np.zeros(self.shape[0])
        for training_rows, vectors in self.basis.iter_full_vector_blocks():
            for rows in limits.split_rows(len(F), len(vectors)):
                sums[rows] += ((F[rows] @ vectors.T) ** 2) ** 2 @ weights[training_rows]
        return sums

    @override
    def factor(self) -> Array:
        """Return the dense F, for which F Fᵀ = J Jᵀ. Raise if it exceeds the memory limit."""
        limits.require_memory(
            self.shape[0] * self.coordinate_count,
            f"The covariance factor of {self.shape[0]:,} estimates",
            'Use adjust="sidak" or fewer points.',
        )
        F = np.empty((self.shape[0], self.coordinate_count))
        for rows, block in self.iter_factor_blocks():
            F[rows] = block
        return F

    @override
    def scale_axes(self, rows: Array | None = None, columns: Array | None = None) -> Jacobian:
        """Return diag(rows) J diag(columns). None leaves that axis unscaled."""
        return ScaledSpectralJacobian(self, rows, columns)

    @override
    def multiply_right(self, right_factor: sparse.csr_array) -> Jacobian:
        """Return ``J @ right_factor``, for a sparse matrix of shape (n, k)."""
        return ProductSpectralJacobian(self, right_factor)

    @override
    def iter_row_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield ``rows, J[rows]`` for consecutive chunks of the outputs."""
        for block_rows, F in self.iter_factor_blocks():
            for subblock in limits.split_rows(len(F), self.shape[1], min_rows=8):
                rows = slice(block_rows.start + subblock.start, block_rows.start + subblock.stop)
                yield rows, self.multiply_full_vectors(F[subblock].T).T


def _build_from_factor(basis: Basis, F: Array, unpenalized_norm: float) -> SpectralJacobian:
    """Return F [Q, U]ᵀ for a dense F. `unpenalized_norm` is √(Σw), the intercept's norm."""
    count = basis.data.unpenalized.size
    functionals = LinearFunctionals(
        F[:, :count] * unpenalized_norm, lambda coordinates: [F[:, count:] @ coordinates]
    )
    identity = DiagonalPlusLowRank.from_diagonal(np.ones(F.shape[1] - count))
    return SpectralJacobian(basis, identity, functionals)


def _iter_vector_products(
    basis: Basis, coordinates: Array | DiagonalPlusLowRank
) -> Iterator[Array]:
    """Yield U @ coordinates in row chunks. Unlike a closure, it can be pickled with a fit."""
    return (U @ coordinates for _, U in basis.iter_vector_blocks())


class FittedJacobian(SpectralJacobian):
    """The Jacobian Q Qᵀ + U diag(λ) G Uᵀ of the weighted fitted values.

    The constructor takes G, and stores diag(λ) G as `derivative`.
    """

    def __init__(self, basis: Basis, derivative: DiagonalPlusLowRank):
        eigenvalues = basis.spectrum.values
        fitted_derivative = DiagonalPlusLowRank(
            eigenvalues * derivative.diagonal,
            scale_rows(eigenvalues, derivative.left),
            derivative.right,
        )
        block = basis.data.unpenalized
        functionals = LinearFunctionals(
            block.vectors * block.norm, partial(_iter_vector_products, basis)
        )
        super().__init__(basis, fitted_derivative, functionals)

    def _apply_in_basis(self, matrix: DiagonalPlusLowRank, v: Array) -> Array:
        """Return (Q Qᵀ + U matrix Uᵀ) v."""
        count = self.unpenalized_count
        coordinates = self.compute_full_coordinates(v)
        transformed = np.concatenate([coordinates[:count], matrix @ coordinates[count:]])
        return self.multiply_full_vectors(transformed)

    @override
    def apply(self, v: Array) -> Array:
        """Compute the product J v."""
        return self._apply_in_basis(self.derivative, v)

    @override
    def apply_transposed(self, u: Array) -> Array:
        """Compute the product Jᵀ u."""
        derivative = self.derivative
        transposed = DiagonalPlusLowRank(derivative.diagonal, derivative.right, derivative.left)
        return self._apply_in_basis(transposed, u)

    @override
    def diagonal(self) -> Array:
        """Compute the diagonal of a square Jacobian."""
        blocks = [np.vecdot(U @ self.derivative, U) for _, U in self.basis.iter_vector_blocks()]
        return sum_row_squares(self.unpenalized_factor) + np.concatenate(blocks)

    @override
    def trace(self) -> float:
        """Compute the trace of a square Jacobian."""
        low_rank_trace = np.vdot(self.derivative.left, self.derivative.right)
        return float(self.unpenalized_count + self.derivative.diagonal.sum() + low_rank_trace)

    def _compute_variance_reduction(self) -> Array:
        """Return N = C + Cᵀ − C Cᵀ, where J = B C Bᵀ and B = [Q, U]."""
        count = self.unpenalized_count
        C = np.eye(self.coordinate_count)
        C[count:, count:] = C[count:, count:] @ self.derivative
        return C + C.T - C @ C.T

    def factor_residual_covariance(self) -> tuple[Array, Array]:
        """Return B = [Q, U] and N such that (I − J)(I − J)ᵀ = I − B N Bᵀ."""
        limits.require_memory(
            3 * self.shape[0] * self.coordinate_count,
            f"The residual covariance for groups on {self.shape[0]:,} rows",
            "Use fewer rows.",
        )
        B = np.vstack([block for _, block in self.basis.iter_full_vector_blocks()])
        return B, self._compute_variance_reduction()

    @override
    def compute_residual_variances(self) -> Array:
        """Return the diagonal of (I − J)(I − J)ᵀ: the residuals' variances for unit noise."""
        N = self._compute_variance_reduction()
        reductions = [np.vecdot(B @ N, B) for _, B in self.basis.iter_full_vector_blocks()]
        return 1 - np.concatenate(reductions)


class SandwichMixin:
    """Row norms and covariance factor of J M, where `inner` is J = F [Q, U]ᵀ.

    The covariance is the sandwich F S Fᵀ. Its small middle matrix S = [Q, U]ᵀ M Mᵀ [Q, U] is the
    `coordinate_covariance`, which a subclass computes for its M.
    """

    inner: Any  # a SpectralJacobian, which the other base class declares as a Jacobian
    coordinate_covariance: Any  # a cached property

    def row_norms(self) -> Array:
        """Return the Euclidean norm of each row of J M."""
        variances = [
            np.vecdot(F @ self.coordinate_covariance, F) for _, F in self.inner.iter_factor_blocks()
        ]
        return np.sqrt(np.concatenate(variances).clip(0))

    def factor(self) -> Array:
        """Return a matrix whose product with its transpose is F S Fᵀ."""
        return self.inner.factor() @ factor_covariance(self.coordinate_covariance)


class ScaledSpectralJacobian(SandwichMixin, ScaledJacobian):
    """diag(rows) J diag(columns), for a `SpectralJacobian` J."""

    @cached_property
    def coordinate_covariance(self) -> Array:
        """[Q, U]ᵀ diag(columns)² [Q, U]."""
        blocks = self.inner.basis.iter_full_vector_blocks()
        scaled_blocks = (B * self.column_factors[rows, None] for rows, B in blocks)
        return sum((B.T @ B for B in scaled_blocks), np.zeros(1))

    @override
    def row_norms(self) -> Array:
        """Compute the Euclidean norm of each row."""
        return np.abs(self.row_factors) * super().row_norms()

    @override
    def factor(self) -> Array:
        """Compute a factor of J Jᵀ, from which simultaneous (max-t) intervals are simulated."""
        return scale_rows(self.row_factors, super().factor())


class ProductSpectralJacobian(SandwichMixin, ProductJacobian):
    """J M, for a `SpectralJacobian` J and the sparse matrix M = `right_factor`."""

    @cached_property
    def coordinate_covariance(self) -> Array:
        """[Q, U]ᵀ M Mᵀ [Q, U]."""
        blocks = self.inner.basis.iter_full_vector_blocks()
        product = multiply_blocks_transposed(blocks, self.right_factor)
        return product.T @ product


def multiply_blocks_transposed(blocks: Iterable[tuple[slice, Array]], M: sparse.csr_array) -> Array:
    """Return Mᵀ B, where `blocks` yields at least one chunk, as ``rows, B[rows]``."""
    product = None
    for rows, B in blocks:
        if product is None:
            limits.require_memory(
                M.shape[1] * B.shape[1],
                f"A {M.shape[1]:,} × {B.shape[1]:,} covariance factor for groups",
                "Use fewer rows.",
            )
            product = np.zeros((M.shape[1], B.shape[1]))
        M_rows = M[rows]
        nonzero_column_indices = np.unique(M_rows.indices)
        product[nonzero_column_indices] += M_rows[:, nonzero_column_indices].T @ B
    assert product is not None
    return product


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """The map from X to F, the Jacobian of its predictions with respect to [Q, U]ᵀ √w y.

    Attributes
    ----------
    basis : Basis or ExplicitBasis
        An `ExplicitBasis` has no training rows, and does not support `build_coordinate_jacobian`.
    derivative : DiagonalPlusLowRank
        G = ∂(g z)/∂z, the derivative of the fit's coordinates.
    unpenalized_norm : float
        The norm √(Σw) of each unpenalized function on the training rows.
    column_indices : ndarray or None
        The columns of X that the basis takes, or None for all.
    """

    basis: Any
    derivative: DiagonalPlusLowRank
    unpenalized_norm: float
    column_indices: Array | None = None

    def __call__(self, X: Array) -> Jacobian:
        """Return the Jacobian F of the predictions at the rows of `X`."""
        functionals = self.build_functionals(X)
        unpenalized_factor = functionals.unpenalized / self.unpenalized_norm
        return MatrixJacobian(np.column_stack([unpenalized_factor, functionals(self.derivative)]))

    def build_functionals(self, X: Array) -> LinearFunctionals:
        """Return the linear functionals that evaluate a fit at the rows of `X`."""
        if self.column_indices is not None:
            X = X[:, self.column_indices]
        return self.basis.build_value_functionals(X)

    def build_coordinate_jacobian(self) -> Jacobian:
        """Return [Q, U]ᵀ, the Jacobian of the full coordinates with respect to √w y."""
        identity = np.eye(self.basis.data.unpenalized.size + len(self.derivative.diagonal))
        return _build_from_factor(self.basis, identity, self.unpenalized_norm)


@dataclass(frozen=True, eq=False)
class RowSpaceSensitivity:
    """A `Sensitivity` whose G is diag(diagonal) + (Uᵀ left)(Uᵀ right)ᵀ, for U of `basis`.

    `left` and `right` have one row for each training row. So they do not depend on the signs of
    the eigenvectors U, which a loaded model recomputes on first use.
    """

    basis: Basis
    diagonal: Array
    left: Array
    right: Array

    @cached_property
    def _sensitivity(self) -> Sensitivity:
        """The equivalent `Sensitivity`. The first access may decompose the basis."""
        derivative = DiagonalPlusLowRank(
            self.diagonal,
            self.basis.compute_coordinates(self.left),
            self.basis.compute_coordinates(self.right),
        )
        return Sensitivity(self.basis, derivative, self.basis.data.unpenalized.norm)

    def __call__(self, X: Array) -> Jacobian:
        """Return the Jacobian F of the predictions at the rows of `X`."""
        return self._sensitivity(X)

    def build_coordinate_jacobian(self) -> Jacobian:
        """Return [Q, U]ᵀ, the Jacobian of the full coordinates with respect to √w y."""
        return self._sensitivity.build_coordinate_jacobian()
