"""Singular value decompositions from Gram matrices, as accurate as the data allow.

The Gram matrix AᵀA has the squared condition number of A, so its eigenvalues are used only if A is
well conditioned. Otherwise A is rotated onto the eigenvectors, and the Gram matrix is formed again.
The rotated columns are graded: nearly orthogonal, with norms of very different sizes. Their Gram
matrix is accurate relative to each column's norm, so the small singular values are as accurate as
those of LAPACK's SVD, at a fraction of its cost.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..utils.arrays import Array, divide_or_zero
from ..utils.parallel import limit_blas_threads

# Numerical tolerances
_MAX_GRAM_CONDITION = 1e6  # leaves ten correct digits in the Gram matrix's smallest eigenvalue
_RANK_RTOL = 1e-14  # an eigenvalue or singular value below this fraction of the largest is zero
# The vector of a singular value below this fraction of the largest is lost to cancellation if it
# is formed as a product.
_SINGULAR_VECTOR_RTOL = 1e-9

# Cost thresholds
_MIN_GRAM_ELEMENTS = 4000  # a smaller matrix goes to LAPACK's SVD
# A matrix within both of these bounds also goes to LAPACK's SVD, on one thread, which is faster.
_MAX_SERIAL_COLUMNS = 128
_MAX_SERIAL_ASPECT_RATIO = 4


@dataclass(frozen=True)
class FactoredVectors:
    """The columns of ``matrix @ rotation``, left as factors because the product is costly.

    Attributes
    ----------
    matrix : ndarray of shape (length, k)
        The large factor.
    rotation : ndarray of shape (k, vector_count)
        The small factor. It need not be orthogonal.
    """

    matrix: Array
    rotation: Array

    @classmethod
    def from_matrix(cls, matrix: Array) -> FactoredVectors:
        """Represent the columns of `matrix` itself."""
        return cls(matrix, np.eye(matrix.shape[1]))

    def select_columns(self, columns: Array) -> FactoredVectors:
        """Return the vectors selected by the indices or mask `columns`."""
        return FactoredVectors(self.matrix, self.rotation[:, columns])

    def multiply(self, coordinates: Array) -> Array:
        """Return the linear combinations of the vectors with `coordinates`, (vector_count, ...)."""
        return self.matrix @ (self.rotation @ coordinates)

    def multiply_transposed(self, v: Array) -> Array:
        """Return the inner products of the vectors with `v`, of shape (length, ...)."""
        return self.rotation.T @ (self.matrix.T @ v)


class FactoredSVD(NamedTuple):
    """The decomposition A = U diag(s) Vᵀ, with the singular values s in decreasing order."""

    U: FactoredVectors
    s: Array
    V: FactoredVectors


class GradedSVD(NamedTuple):
    """The decomposition B = U diag(s) Vᵀ of a matrix B, where U = B @ left_rotation."""

    left_rotation: Array
    s: Array
    V: Array


def decompose_gram(gram: Array, rank: int) -> tuple[Array | None, Array]:
    """Compute singular values and right singular vectors of A from ``gram`` = AᵀA.

    Return the `rank` largest singular values, or None if they are too ill-conditioned to be
    accurate, and all the right singular vectors as columns, in the same order.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    leading = eigenvalues[::-1][:rank]
    right_vectors = np.ascontiguousarray(eigenvectors[:, ::-1])
    is_accurate = rank == 0 or leading[-1] * _MAX_GRAM_CONDITION > leading[0]
    singular_values = np.sqrt(leading) if is_accurate else None
    return singular_values, right_vectors


def decompose_graded_gram(gram: Array) -> GradedSVD:
    """Compute the SVD of a matrix B with graded columns from ``gram`` = BᵀB.

    The columns are scaled to unit norm, which makes their Gram matrix well conditioned. Its square
    root, with the norms restored, is a small matrix with the singular values of B.
    """
    norms = np.sqrt(gram.diagonal().clip(0))
    inverse_norms = divide_or_zero(1, norms)
    eigenvalues, eigenvectors = np.linalg.eigh(gram * np.outer(inverse_norms, inverse_norms))
    is_nonzero = eigenvalues > _RANK_RTOL * eigenvalues[-1]
    sqrt_eigenvalues = np.sqrt(eigenvalues[is_nonzero])
    eigenvectors = eigenvectors[:, is_nonzero]
    gram_factor = (eigenvectors * sqrt_eigenvalues).T * norms
    U, s, Vt = np.linalg.svd(gram_factor, full_matrices=False)
    orthonormalizer = inverse_norms[:, None] * eigenvectors / sqrt_eigenvalues
    return GradedSVD(orthonormalizer @ U, s, Vt.T)


def compute_svd(A: Array, rank: int) -> FactoredSVD:
    """Compute the thin SVD of a matrix A whose rank is at most `rank`, truncated to that rank."""
    row_count, column_count = A.shape
    if row_count < column_count:
        V, s, U = compute_svd(A.T, rank)
        return FactoredSVD(U, s, V)
    if A.size < _MIN_GRAM_ELEMENTS:
        return _compute_lapack_svd(A, rank)
    if column_count <= _MAX_SERIAL_COLUMNS and row_count < _MAX_SERIAL_ASPECT_RATIO * column_count:
        with limit_blas_threads():
            return _compute_lapack_svd(A, rank)

    singular_values, right_vectors = decompose_gram(A.T @ A, rank)
    if singular_values is not None:
        U = FactoredVectors(A, right_vectors[:, :rank] / singular_values)
        V = FactoredVectors.from_matrix(right_vectors[:, :rank])
        return FactoredSVD(U, singular_values, V)

    graded = A @ right_vectors
    left_rotation, s, right_rotation = decompose_graded_gram(graded.T @ graded)
    is_nonzero = s > _RANK_RTOL * s[:1]
    if (is_nonzero & (s < _SINGULAR_VECTOR_RTOL * s[:1])).any():
        return _compute_lapack_svd(A, rank)
    U = FactoredVectors(graded, left_rotation[:, :rank])
    V = FactoredVectors.from_matrix(right_vectors @ right_rotation[:, :rank])
    return FactoredSVD(U, s[:rank], V)


def _compute_lapack_svd(A: Array, rank: int) -> FactoredSVD:
    """Compute the thin SVD of A directly, and keep its first `rank` components."""
    U, s, Vt = np.linalg.svd(A, full_matrices=False)
    return FactoredSVD(
        FactoredVectors.from_matrix(U[:, :rank]), s[:rank], FactoredVectors.from_matrix(Vt[:rank].T)
    )
