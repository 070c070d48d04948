"""The exact eigendecomposition of the centered kernel matrix, and the base of kernel bases."""

from abc import abstractmethod
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Self, cast, override

import numpy as np
from scipy import sparse

from .. import limits
from ..core.data import Data
from ..core.predictor import FeatureExpansion
from ..kernels.features import CenteredKernelFeatures, KernelFeatures
from ..kernels.matrix import KernelMatrix, require_semidefinite
from ..utils.arrays import EPS, Array
from .basis import Basis, Prior, Spectrum
from .functionals import Coordinates

# Numerical tolerances
# The reported eigenvalue error is at least this fraction of the noise floor, the threshold up to
# which eigenvalues are set to zero. A fit on a kernel that was computed in single precision then
# needs four correct digits, not the usual nine.
_NOISE_FLOOR_ERROR_RTOL = 1e-5
_NOISE_FLOOR_MULTIPLE = 8  # an eigenvalue below this multiple of its rounding error is zero

# Cost thresholds
_MIN_VECTOR_BLOCK_ROWS = 512  # the smallest chunk of rows in which the eigenvectors are read


class KernelFeatureMap(Protocol):
    """A map from rows of X to centered features that are derived from a kernel."""

    def __call__(self, X: Array, /) -> Array:
        """Return the features, with one row for each row of X."""

    def compute_variances(
        self, X: Array, C: sparse.csr_array | None = None, diagonal: Array | None = None, /
    ) -> Array:
        """Return the variances of f(X), or of C @ f(X), under the centered kernel.

        f is a Gaussian process with that kernel, and each row of `C` is a contrast of the rows of
        X. `diagonal` supplies the uncentered k(x, x) if it cannot be computed from X.
        """

    def differentiate(self, column: int, p: int, /) -> Self:
        """Return the derivative of the map with respect to X[:, column]. X has `p` columns."""


class KernelFeatureBasis(Basis):
    """A basis whose features are derived from a kernel.

    Parameters
    ----------
    matrix : KernelMatrix
        The centered, weighted kernel matrix of the training rows, as an operator.
    """

    def __init__(self, matrix: KernelMatrix):
        super().__init__(matrix.data)
        self.matrix = matrix
        self.has_local_kernel = matrix.kernel.is_local
        self.has_input_scales = matrix.kernel.gammas is not None

    @property
    @abstractmethod
    @override
    def features(self) -> KernelFeatureMap:
        """The centered kernel features. Subclasses must define this as a `cached_property`."""

    @property
    @abstractmethod
    def kernel_features(self) -> KernelFeatures:
        """The uncentered kernel between new rows and the training rows that `features` uses."""

    @property
    @override
    def prior(self) -> Prior:
        """The Gaussian process prior of the kernel, as an object that a model file can store."""
        return PrecomputedPrior(self) if self.matrix.is_precomputed else self.features

    @override
    def compute_contrast_variances(self, X: Array, C: sparse.csr_array) -> Array:
        """Return the prior variances of C @ f(X), or upper bounds if the kernel is precomputed."""
        if self.matrix.is_precomputed:  # the kernel between two new rows is unknown
            return super().compute_contrast_variances(X, C)
        return self.features.compute_variances(X, C)

    def differentiate(self, order: int, column: int) -> Self:
        """Return the basis of the functions' derivatives in X[:, column]. `order` must be 1."""
        require_first_derivative(order)
        features = self.features.differentiate(column, self.data.p)
        _ = self.spectrum  # decompose before copying, so that both bases share the result
        derivative = copy(self)
        vars(derivative)["features"] = features  # replaces the cached value
        derivative.unpenalized_features = self.unpenalized_features.differentiate(column)
        return derivative


@dataclass(frozen=True, eq=False)
class PrecomputedPrior:
    """The prior of a precomputed kernel, which estimates k(x, x) where new rows omit it."""

    basis: KernelFeatureBasis

    def compute_variances(self, X: Array) -> Array:
        """Return the centered kernel at (x, x). X holds the kernel against the training rows."""
        diagonal = self.basis.matrix.estimate_precomputed_diagonal(self.basis.kernel_features, X)
        return self.basis.features.compute_variances(X, None, diagonal)


def require_first_derivative(order: int) -> None:
    """Raise a ValueError unless the `order` of a requested derivative is 1."""
    if order != 1:
        raise ValueError(
            f"derivative={order!r} is not supported: this model has first derivatives only. "
            "Use SmoothingSpline for second derivatives."
        )


class KernelBasis(KernelFeatureBasis):
    """All eigenpairs of the centered kernel matrix, apart from the unpenalized block.

    The eigenvectors with eigenvalue zero are retained, because a filter g(λ) is far from zero
    there: that of ridge is 1/α.
    """

    def __init__(self, matrix: KernelMatrix):
        super().__init__(matrix)
        n = matrix.data.n
        limits.require_memory(
            5 * n**2,
            f"The exact kernel solver at n = {n:,}",
            'Use solver="nystrom" or, for KernelPLS, solver="iterative".',
        )

    @cached_property
    def _eigenpairs(self) -> tuple[Spectrum, Array]:
        """The spectrum and U, of shape (n, n − unpenalized_count)."""
        rounding_error = self.matrix.eigenvalue_error
        matrix_scale = rounding_error / EPS
        # Give the unpenalized block an eigenvalue below all of K's, or its eigenvectors would mix
        # with those of the null space.
        K = self.matrix.to_dense(-(matrix_scale or 1))
        # Decomposing −K puts K's largest eigenvalues first, which avoids a reversed copy of U.
        negated_eigenvalues, U = np.linalg.eigh(np.negative(K, out=K))
        vector_count = len(K) - self.data.unpenalized.size
        eigenvalues = -negated_eigenvalues[:vector_count]
        noise_floor = max(_NOISE_FLOOR_MULTIPLE * rounding_error, -eigenvalues.min(initial=0))
        if eigenvalues.size:
            require_semidefinite(eigenvalues, matrix_scale)
        eigenvalues[eigenvalues <= noise_floor] = 0
        eigenvalue_error = max(rounding_error, _NOISE_FLOOR_ERROR_RTOL * noise_floor)
        return Spectrum(eigenvalues, eigenvalue_error), U[:, :vector_count]

    @property
    def _U(self) -> Array:
        return self._eigenpairs[1]

    @property
    @override
    def spectrum(self) -> Spectrum:
        """The eigenvalues λ. The first access computes the decomposition."""
        return self._eigenpairs[0]

    @cached_property
    @override
    def features(self) -> CenteredKernelFeatures:
        """The map from rows of X to the features of which Φ is a linear combination."""
        return self.matrix.features

    @property
    @override
    def kernel_features(self) -> KernelFeatures:
        return self.features.kernel_features

    @property
    @override
    def settings(self) -> dict[str, Any]:
        """The settings that a result reports, such as the kernel or the number of knots."""
        return self.matrix.settings | {"solver": "exact"}

    @override
    def rebuild(self, data: Data) -> KernelBasis:
        """Return a basis of the same kind and settings on other rows."""
        return KernelBasis(self.matrix.rebuild(data))

    @override
    def multiply_vectors(self, coordinates: Array) -> Array:
        """Return U @ coordinates, for a vector or a matrix."""
        return self._U @ coordinates

    @override
    def compute_coordinates(self, v: Array) -> Array:
        """Return Uᵀ v, for a vector or a matrix with n rows."""
        return self._U.T @ v

    @override
    def iter_vector_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield consecutive slices of the training rows, each with those rows of U."""
        U = self._U
        blocks = limits.split_rows(len(U), len(U), _MIN_VECTOR_BLOCK_ROWS)
        return ((rows, U[rows]) for rows in blocks)

    @override
    def build_functions(self, coordinates: Coordinates) -> FeatureExpansion:
        """Return x ↦ features(x) @ U @ coordinates: one function for each column."""
        return FeatureExpansion(self.features, self.multiply_vectors(cast(Array, coordinates)))
