"""Jacobians as linear operators, so that inference need not store them as matrices."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from .. import limits
from ..utils.arrays import Array, factor_covariance, scale_rows, sum_row_squares

type DenseOrSparse = Array | sparse.sparray
type JacobianLike = Jacobian | DenseOrSparse

# Cost thresholds
_MAX_EIGENPROBLEM_SIZE = 5000  # a symmetric eigendecomposition of this order takes about 15 s


class Jacobian(ABC):
    """The derivative J of m outputs (rows) with respect to n response values (columns).

    A subclass sets `shape` and implements `apply` and `apply_transposed`. The other methods have
    defaults built on those; override one if the structure of J gives a faster algorithm.
    ``J @ v`` is ``J.apply(v)``.

    Attributes
    ----------
    shape : tuple of int
        The pair (m, n).

    Examples
    --------
    >>> import kpls
    >>> J = kpls.OLS().fit(*kpls.datasets.load("ozone")).result_.jacobian()
    >>> J.shape, round(J.trace(), 6)
    ((203, 203), 13.0)
    """

    # Public interface: what the author of a method implements, overrides or calls.

    shape: tuple[int, int]

    @abstractmethod
    def apply(self, v: Array) -> Array:
        """Compute the product J v.

        Parameters
        ----------
        v : ndarray of shape (n,) or (n, k)
            One perturbation of the response, or one in each column.

        Returns
        -------
        ndarray of shape (m,) or (m, k)
            The first-order change in the outputs.
        """

    @abstractmethod
    def apply_transposed(self, u: Array) -> Array:
        """Compute the product Jᵀ u.

        Parameters
        ----------
        u : ndarray of shape (m,) or (m, k)
            The weights of one linear combination of the outputs, or of one in each column.

        Returns
        -------
        ndarray of shape (n,) or (n, k)
            The gradient of each combination with respect to the response.
        """

    def __matmul__(self, v: ArrayLike) -> Array:
        return self.apply(np.asarray(v, dtype=float))

    def row_norms(self) -> Array:
        """Compute the Euclidean norm of each row.

        Returns
        -------
        ndarray of shape (m,)
            The standard error of each output under independent noise of unit variance.
        """
        squared_norms = [sum_row_squares(block) for _, block in self.iter_row_blocks()]
        return np.sqrt(np.concatenate(squared_norms))

    def diagonal(self) -> Array:
        """Compute the diagonal of a square Jacobian.

        Returns
        -------
        ndarray of shape (n,)
            For the Jacobian of the fitted values, the leverages.
        """
        return np.concatenate([block[:, rows].diagonal() for rows, block in self.iter_row_blocks()])

    def trace(self) -> float:
        """Compute the trace of a square Jacobian.

        Returns
        -------
        float
            For the Jacobian of the fitted values, the degrees of freedom.
        """
        return float(self.diagonal().sum())

    def factor(self) -> Array:
        """Compute a factor of J Jᵀ, from which simultaneous (max-t) intervals are simulated.

        Returns
        -------
        ndarray of shape (m, k)
            Any matrix F with F Fᵀ = J Jᵀ. The default is J itself; fewer columns are faster.
        """
        return self.to_dense()

    def to_dense(self) -> Array:
        """Form the full matrix.

        Returns
        -------
        ndarray of shape (m, n)
            A new array.

        Raises
        ------
        MemoryError
            If it would take more than `kpls.limits.MAX_BYTES`.
        """
        self._require_dense_memory()
        dense = np.empty(self.shape)
        for rows, block in self.iter_row_blocks():
            dense[rows] = block
        return dense

    # Internal hooks: the defaults are correct for any Jacobian, and built-in ones override them.

    # Whether only products with J are affordable, so that traces are estimated from products with
    # random vectors (probes).
    is_probed = False

    def iter_row_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield the matrix in consecutive chunks of rows, as (row slice, dense chunk)."""
        row_count = self.shape[0]
        row_slices = limits.split_rows(row_count, max(self.shape))
        for rows in limits.show_progress(row_slices, "Jacobian"):
            unit_vectors = np.eye(row_count, rows.stop - rows.start, k=-rows.start)
            yield rows, self.apply_transposed(unit_vectors).T

    def compute_residual_variances(self) -> Array:
        """Return the diagonal of (I − J)(I − J)ᵀ: the residuals' variances for unit noise."""
        return 1 - 2 * self.diagonal() + self.row_norms() ** 2

    def sum_fourth_powers(self, weights: Array) -> Array:
        """Return Σⱼ weights[j] · Jᵢⱼ⁴ for each row i. `weights` has shape (n,)."""
        return np.concatenate([(block**2) ** 2 @ weights for _, block in self.iter_row_blocks()])

    def scale_axes(self, rows: Array | None = None, columns: Array | None = None) -> Jacobian:
        """Return diag(rows) J diag(columns), for multipliers `rows`, (m,), and `columns`, (n,).

        None leaves that axis unscaled.
        """
        return ScaledJacobian(self, rows, columns)

    def select_rows(self, indices: Array) -> Jacobian:
        """Return the Jacobian of the rows `indices`, which should be few: it is stored densely."""
        unit_vectors = np.arange(self.shape[0])[:, None] == indices
        return MatrixJacobian(self.apply_transposed(unit_vectors.astype(float)).T)

    def multiply_right(self, right_factor: sparse.csr_array) -> Jacobian:
        """Return ``J @ right_factor``, for a sparse matrix of shape (n, k)."""
        return ProductJacobian(self, right_factor)

    def _require_dense_memory(self) -> None:
        """Raise `TooLargeError` if the full matrix would exceed the memory limit."""
        row_count, column_count = self.shape
        limits.require_memory(
            row_count * column_count,
            f"A dense {row_count:,} × {column_count:,} Jacobian",
            "Use its apply, diagonal, trace or row_norms, or ask for fewer points.",
        )


class MatrixJacobian(Jacobian):
    """A Jacobian stored as `matrix`, a NumPy array or a sparse CSR array."""

    def __init__(self, matrix: DenseOrSparse):
        self.matrix: Any = (
            sparse.csr_array(matrix) if sparse.issparse(matrix) else np.asarray(matrix)
        )
        self.shape = self.matrix.shape

    @override
    def apply(self, v: Array) -> Array:
        return self.matrix @ v

    @override
    def apply_transposed(self, u: Array) -> Array:
        return self.matrix.T @ u

    @override
    def row_norms(self) -> Array:
        return np.sqrt((self.matrix * self.matrix).sum(axis=1))

    @override
    def diagonal(self) -> Array:
        return self.matrix.diagonal().copy()

    @override
    def factor(self) -> Array:
        row_count, column_count = self.shape
        if sparse.issparse(self.matrix) and 2 * row_count < column_count:
            # J Jᵀ is much smaller than the dense form of a wide J.
            require_decomposable(row_count)
            return factor_covariance((self.matrix @ self.matrix.T).toarray())
        require_decomposable(min(self.shape))
        return self.to_dense()

    @override
    def to_dense(self) -> Array:
        self._require_dense_memory()
        return self.matrix.toarray() if sparse.issparse(self.matrix) else self.matrix.copy()

    @override
    def scale_axes(self, rows: Array | None = None, columns: Array | None = None) -> Jacobian:
        matrix = self.matrix if rows is None else self.matrix * rows[:, None]
        return MatrixJacobian(matrix if columns is None else matrix * columns)

    @override
    def multiply_right(self, right_factor: sparse.csr_array) -> Jacobian:
        return MatrixJacobian(self.matrix @ right_factor)


class ScaledJacobian(Jacobian):
    """The Jacobian diag(row_factors) · inner · diag(column_factors). None stands for ones."""

    def __init__(self, inner: Jacobian, row_factors: Array | None, column_factors: Array | None):
        self.inner = inner
        self.shape = inner.shape
        self.row_factors = np.ones(inner.shape[0]) if row_factors is None else row_factors
        self.column_factors = np.ones(inner.shape[1]) if column_factors is None else column_factors

    @override
    def apply(self, v: Array) -> Array:
        return scale_rows(self.row_factors, self.inner.apply(scale_rows(self.column_factors, v)))

    @override
    def apply_transposed(self, u: Array) -> Array:
        return scale_rows(
            self.column_factors, self.inner.apply_transposed(scale_rows(self.row_factors, u))
        )

    @override
    def diagonal(self) -> Array:
        return self.row_factors * self.inner.diagonal() * self.column_factors

    @override
    def iter_row_blocks(self) -> Iterator[tuple[slice, Array]]:
        for rows, block in self.inner.iter_row_blocks():
            yield rows, self.row_factors[rows, None] * block * self.column_factors


class ProductJacobian(Jacobian):
    """The product ``inner @ right_factor`` of a Jacobian and a sparse matrix."""

    def __init__(self, inner: Jacobian, right_factor: sparse.csr_array):
        self.inner = inner
        self.right_factor = right_factor
        self.shape = (inner.shape[0], right_factor.shape[1])

    @override
    def apply(self, v: Array) -> Array:
        return self.inner.apply(self.right_factor @ v)

    @override
    def apply_transposed(self, u: Array) -> Array:
        return self.right_factor.T @ self.inner.apply_transposed(u)

    @override
    def iter_row_blocks(self) -> Iterator[tuple[slice, Array]]:
        for rows, block in self.inner.iter_row_blocks():
            yield rows, block @ self.right_factor


class BlockJacobian(Jacobian):
    """A square grid of Jacobians that all have the same shape.

    ``blocks[i][j]`` is the derivative of the outputs of response i with respect to response j.
    """

    def __init__(self, blocks: list[list[Jacobian]]):
        self.blocks = blocks
        block_height, block_width = blocks[0][0].shape
        self.shape = (block_height * len(blocks), block_width * len(blocks))

    @override
    def apply(self, v: Array) -> Array:
        segments = np.split(v, len(self.blocks))
        outputs = []
        for block_row in self.blocks:
            products = [J.apply(segment) for J, segment in zip(block_row, segments, strict=True)]
            outputs.append(np.sum(products, axis=0))
        return np.concatenate(outputs)

    @override
    def apply_transposed(self, u: Array) -> Array:
        segments = np.split(u, len(self.blocks))
        total = np.zeros(1)
        for block_row, segment in zip(self.blocks, segments, strict=True):
            total = total + np.concatenate([J.apply_transposed(segment) for J in block_row])
        return total

    @override
    def diagonal(self) -> Array:
        diagonal_blocks = (block_row[index] for index, block_row in enumerate(self.blocks))
        return np.concatenate([J.diagonal() for J in diagonal_blocks])


def as_jacobian(value: JacobianLike) -> Jacobian:
    """Wrap a dense or sparse matrix as a `Jacobian`. Return a `Jacobian` unchanged."""
    return value if isinstance(value, Jacobian) else MatrixJacobian(value)


def require_decomposable(size: int) -> None:
    """Raise `TooLargeError` if a covariance of order `size` is too large to decompose.

    Simultaneous (max-t) intervals need that eigendecomposition.
    """
    if size > _MAX_EIGENPROBLEM_SIZE:
        raise limits.TooLargeError(
            f'adjust="max-t" supports a covariance of rank at most {_MAX_EIGENPROBLEM_SIZE:,}, but '
            f'these estimates vary in {size:,} directions. Use adjust="sidak", or fewer points.'
        )
