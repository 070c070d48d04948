"""The weighted, centered kernel matrix of the training rows, as a linear operator."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .. import limits
from ..core.data import Data
from ..core.scaling import ColumnScaler, standardize
from ..utils import parallel
from ..utils.arrays import EPS, Array
from .features import CenteredKernelFeatures, KernelFeatures
from .functions import Kernel, select_representative_rows

# Numerical tolerances
# These allow for a user's kernel matrix that was computed in single precision.
_ENTRY_RTOL = 1e-6  # the error of an entry, relative to the largest entry
_NEGATIVE_EIGENVALUE_RTOL = 1e-5  # the most negative eigenvalue, relative to the largest

# Cost thresholds
_MAX_VALIDATION_ROWS = 1000  # a user's kernel is tested for definiteness on this many rows


class KernelMatrix:
    """The n × n operator diag(√w) Kc diag(√w), where Kc is the centered kernel matrix.

    Centering projects the unpenalized functions (the intercept and any covariates) out of the rows
    and columns of the kernel matrix K. K is cached if it fits in memory; otherwise each product
    recomputes it in chunks.

    Parameters
    ----------
    data : Data
        The training rows, with precision weights w.
    kernel : Kernel
        The kernel. If its `gamma` is unset, the median heuristic chooses it.
    scale_power : float
        Each input is divided by this power of its standard deviation.

    Attributes
    ----------
    requested_kernel, kernel : Kernel
        The kernel as passed, and with its `gamma` set.
    points : ndarray of shape (n, d)
        The scaled training rows without the covariates or, for a precomputed kernel, X itself.
    kernel_features : KernelFeatures
        The map from new rows to their uncentered kernel values against the training rows.
    """

    def __init__(self, data: Data, kernel: Kernel, scale_power: float):
        self.data = data
        self.requested_kernel = kernel
        self.scale_power = scale_power
        self.is_precomputed = kernel.name == "precomputed"

        input_columns: Array | slice = slice(None)
        inputs = data
        if data.covariates:
            input_columns = np.delete(np.arange(data.p), data.covariates)
            inputs = data.select_columns(input_columns)
        if self.is_precomputed:
            scaler = None
            self.points = data.X
        else:
            scaler, self.points = _scale_inputs(inputs, kernel, scale_power)
        self.kernel = kernel.with_median_gamma(self.points)
        training_points = data.index if self.is_precomputed else self.points
        self.kernel_features = KernelFeatures(self.kernel, scaler, training_points, input_columns)

    def rebuild(self, data: Data) -> KernelMatrix:
        """Return the matrix of other rows, with the scaling and any unset γ estimated from them."""
        return KernelMatrix(data, self.requested_kernel, self.scale_power)

    @property
    def settings(self) -> dict[str, Any]:
        """The kernel's name and, if it has one, its γ: a number, or a dict by input."""
        is_user_function = callable(self.kernel.name) or self.kernel.has_diagonal_column
        settings: dict[str, Any] = {"kernel": "callable" if is_user_function else self.kernel.name}
        if not self.kernel.has_width:
            return settings
        if self.kernel.gammas is None:
            return settings | {"gamma": self.kernel.gamma}
        names = self.data.names or range(self.data.p)
        input_names = [name for j, name in enumerate(names) if j not in self.data.covariates]
        return settings | {"gamma": dict(zip(input_names, self.kernel.gammas, strict=True))}

    def compute_diagonal(self) -> Array:
        """Return the uncentered k(x, x) at each training row."""
        if self.is_precomputed:
            return self.points[np.arange(self.data.n), self.data.index]
        return self.kernel.compute_diagonal(self.points)

    @cached_property
    def _uncentered(self) -> Array:
        """The kernel matrix K, of shape (n, n), without centering or weights."""
        n = self.data.n
        K = np.empty((n, n))

        def fill_rows(rows: slice) -> None:
            K[rows] = self.kernel_features.evaluate_points(self.points[rows])

        # A user's kernel may not be thread-safe.
        map_blocks = parallel.map_in_threads if self.kernel.is_built_in else map
        list(map_blocks(fill_rows, limits.split_rows(n, n)))
        return K

    def _iter_uncentered_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield (row slice, those rows of K): all of K if it fits in memory, or else chunks."""
        n = self.data.n
        if limits.fits_in_memory(n**2):
            yield slice(None), self._uncentered
            return
        for rows in limits.split_rows(n, n):
            yield rows, self.kernel_features.evaluate_points(self.points[rows])

    @cached_property
    def _coefficients_and_error(self) -> tuple[Array, float]:
        """The regression of K's columns on the k unpenalized functions, and `eigenvalue_error`.

        The coefficients have shape (k, n). One pass over K gives both results.
        """
        w = self.data.weights
        projection = self.data.unpenalized.projection
        coefficients = np.empty(projection.shape[::-1])
        squared_norm = 0.0  # the squared Frobenius norm of diag(√w) K diag(√w)
        for rows, K in self._iter_uncentered_blocks():
            coefficients[:, rows] = (K @ projection).T
            if self.data.is_weighted:
                squared_norm += w[rows] @ np.einsum("ij,ij,j->i", K, K, w)
            else:
                squared_norm += np.vdot(K, K)
        means = coefficients[0]
        centered_squared_norm = squared_norm - 2 * w.sum() * (w @ means**2) + (w @ means) ** 2
        centered_norm = np.sqrt(max(centered_squared_norm, 0))
        typical_row_norm = np.sqrt(squared_norm / self.data.n)
        return coefficients, EPS * float(centered_norm + typical_row_norm)

    @property
    def eigenvalue_error(self) -> float:
        """An estimate of the absolute rounding error of this operator's eigenvalues."""
        return self._coefficients_and_error[1]

    @cached_property
    def features(self) -> CenteredKernelFeatures:
        """The map from new rows to their centered, weighted kernel values."""
        block = self.data.unpenalized
        return CenteredKernelFeatures(
            kernel_features=self.kernel_features,
            unpenalized=block.features,
            kernel_coefficients=self._coefficients_and_error[0],
            projection=block.projection,
            training_values=block.values,
            sqrt_weights=self.data.sqrt_weights if self.data.is_weighted else None,
        )

    def remove_unpenalized(self, vectors: Array) -> Array:
        """Project the weighted unpenalized functions out of each row of `vectors`, (count, n)."""
        Q = self.data.unpenalized.vectors
        return vectors - np.dot(vectors @ Q, Q.T)

    def multiply_rows(self, vectors: Array) -> Array:
        """Apply the operator to each row of `vectors`, of shape (count, n)."""
        weighted = self.remove_unpenalized(vectors) * self.data.sqrt_weights
        product = np.zeros_like(weighted)
        for rows, K in self._iter_uncentered_blocks():
            product += weighted[:, rows] @ K
        return self.remove_unpenalized(product * self.data.sqrt_weights)

    def to_dense(self, unpenalized_eigenvalue: float = 0.0) -> Array:
        """Return the operator as an array of shape (n, n).

        The unpenalized functions lie in its null space. Their eigenvalue is set to
        `unpenalized_eigenvalue`; a negative one separates them from the other eigenvectors.
        """
        n = self.data.n
        # Cached properties are evaluated here, before the threads start.
        features = self.features
        uncentered = self._uncentered
        Q = self.data.unpenalized.vectors
        unpenalized_values = self.data.unpenalized.values
        dense = np.empty_like(uncentered)

        def fill_rows(rows: slice) -> None:
            dense[rows] = features.center_rows(uncentered[rows], unpenalized_values[rows])
            if self.data.is_weighted:
                dense[rows] *= self.data.sqrt_weights[rows, None]
            if unpenalized_eigenvalue:
                dense[rows] += np.dot(unpenalized_eigenvalue * Q[rows], Q.T)

        list(parallel.map_in_threads(fill_rows, limits.split_rows(n, 4 * n)))
        return dense

    def estimate_precomputed_diagonal(self, kernel_features: KernelFeatures, X: Array) -> Array:
        """Return k(x, x) for new rows X of a precomputed kernel, estimating it if X lacks it.

        `kernel_features` selects the columns of X that belong to the training rows.
        """
        if self.kernel.has_diagonal_column:
            return X[:, -1].copy()
        training_diagonal = self.compute_diagonal()
        if np.ptp(training_diagonal) <= _ENTRY_RTOL * training_diagonal.max():
            return np.full(len(X), training_diagonal.max())
        # The training rows explain the variance k K⁺ kᵀ. For the remainder, take the mean variance
        # of a training row given the others, which is 1/(K⁻¹)ᵢᵢ, or zero if K is singular.
        K = self._uncentered
        inverse = np.linalg.pinv(K, _NEGATIVE_EIGENVALUE_RTOL**2, hermitian=True)
        rank = np.vdot(inverse, K)  # the trace of the projection K⁺ K
        is_singular = rank < len(K) - 0.5
        conditional_variance = 0 if is_singular else np.mean(1 / inverse.diagonal())
        kernel_rows = kernel_features.evaluate_points(X)
        return np.vecdot(kernel_rows @ inverse, kernel_rows) + conditional_variance

    def validate(self) -> None:
        """Raise ValueError if a user's kernel is not symmetric and positive semi-definite.

        Both checks use a subsample of the rows, but a precomputed matrix's symmetry uses all rows.
        """
        if self.kernel.is_built_in:
            return
        row_indices = select_representative_rows(self.points, _MAX_VALIDATION_ROWS)
        submatrix = self.kernel_features.evaluate_points(self.points[row_indices], row_indices)
        K = self.points[:, self.data.index] if self.is_precomputed else submatrix
        asymmetry = np.abs(K - K.T).max()
        if asymmetry > _ENTRY_RTOL * np.abs(K).max():
            raise ValueError(
                f"The kernel matrix is not symmetric: K and K.T differ by up to {asymmetry:.3g}. "
                "Use (K + K.T) / 2 if it is meant to be."
            )
        require_semidefinite(np.linalg.eigvalsh(submatrix))


def _scale_inputs(inputs: Data, kernel: Kernel, scale_power: float) -> tuple[ColumnScaler, Array]:
    """Return the scaler of the kernel's inputs, including any per-input γ, and the scaled rows.

    Each column of `inputs` is divided by its standard deviation to the power `scale_power`.
    """
    if scale_power:
        scaler, points = standardize(inputs, scale_power)
    else:
        # Centering protects distances from large offsets, but would change the other kernels.
        mean = (inputs.weights / inputs.weights.sum()) @ inputs.X
        shift = mean if kernel.is_shift_invariant else np.zeros(inputs.p)
        scaler = ColumnScaler(shift, multiplier=np.ones(inputs.p))
        points = scaler(inputs.X)
    if kernel.gammas is not None:
        scaler = replace(scaler, multiplier=scaler.multiplier * kernel.input_multipliers)
        points *= kernel.input_multipliers
    return scaler, points


def require_semidefinite(eigenvalues: Array, matrix_norm: float = 0.0) -> None:
    """Raise ValueError if an eigenvalue is more negative than single precision can explain.

    The tolerance is relative to the largest eigenvalue plus `matrix_norm`, a norm of the matrix
    before centering, which accounts for the rounding error that centering leaves.
    """
    if eigenvalues.min() < -_NEGATIVE_EIGENVALUE_RTOL * (eigenvalues.max() + matrix_norm):
        raise ValueError(
            "The kernel matrix is not positive semi-definite: its eigenvalues run from "
            f"{eigenvalues.min():.3g} to {eigenvalues.max():.3g}. Pass similarities, not distances."
        )
