"""A basis extended by vectors with eigenvalue zero, for fits of several responses together."""

from collections.abc import Iterator
from functools import cached_property
from typing import cast, override

import numpy as np

from ..core.data import Data
from ..core.predictor import FeatureExpansion, FeatureMap
from ..utils.arrays import Array
from .basis import Basis, Prior, Spectrum
from .functionals import Coordinates, LinearFunctionals
from .linear import LinearBasis


class AugmentedBasis(Basis):
    """A basis whose vectors are [U, extra_vectors], with eigenvalue zero for the extra ones.

    A fit may depend on the components of y along the extra vectors, so its Jacobian needs them.
    The fitted function has no component along them: the functions that extend them to new rows
    are zero. Coordinates have one row for each vector, with the extra vectors last.

    Parameters
    ----------
    inner : Basis
        The basis that is extended, with the vectors U.
    extra_vectors : ndarray of shape (n, extra_count)
        Orthonormal columns that are orthogonal to U.
    """

    def __init__(self, inner: Basis, extra_vectors: Array):
        super().__init__(inner.data)
        self.unpenalized_features = inner.unpenalized_features
        self.inner = inner
        self.inner_vector_count = len(inner.spectrum.values)
        self.extra_vectors = extra_vectors

    @cached_property
    @override
    def spectrum(self) -> Spectrum:
        """The eigenvalues λ. The first access computes the decomposition."""
        return Spectrum(np.pad(self.inner.spectrum.values, (0, self.extra_vectors.shape[1])))

    @property
    @override
    def features(self) -> FeatureMap:
        """The map from rows of X to the features of which Φ is a linear combination."""
        return self.inner.features

    @property
    @override
    def prior(self) -> Prior:
        """The Gaussian process prior of the kernel, as an object that a model file can store."""
        return self.inner.prior

    @override
    def rebuild(self, data: Data) -> Basis:
        """Rebuild the inner basis alone, since the extra vectors belong to the training rows."""
        return self.inner.rebuild(data)

    @override
    def multiply_vectors(self, coordinates: Array) -> Array:
        """Return U @ coordinates, for a vector or a matrix."""
        inner_part = self.inner.multiply_vectors(coordinates[: self.inner_vector_count])
        return inner_part + self.extra_vectors @ coordinates[self.inner_vector_count :]

    @override
    def compute_coordinates(self, v: Array) -> Array:
        """Return Uᵀ v, for a vector or a matrix with n rows."""
        return np.concatenate([self.inner.compute_coordinates(v), self.extra_vectors.T @ v])

    @override
    def iter_vector_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield consecutive slices of the training rows, each with those rows of U."""
        for rows, U in self.inner.iter_vector_blocks():
            yield rows, np.hstack([U, self.extra_vectors[rows]])

    @override
    def build_functions(self, coordinates: Coordinates) -> FeatureExpansion:
        """Return x ↦ Φ(x) @ coordinates, with one function for each column of `coordinates`."""
        return self.inner.build_functions(self._drop_extra_coordinates(coordinates))

    def build_coefficient_functionals(self) -> LinearFunctionals:
        """Return the intercept and the coefficients as functionals. `inner` must be linear."""
        functionals = cast(LinearBasis, self.inner).build_coefficient_functionals()
        return LinearFunctionals(
            functionals.unpenalized,
            lambda coordinates: functionals.iter_blocks(self._drop_extra_coordinates(coordinates)),
        )

    def _drop_extra_coordinates(self, coordinates: Coordinates) -> Array:
        """Return the rows of `coordinates` for U, by a product since it may not be sliceable."""
        return np.eye(self.inner_vector_count, len(self.spectrum.values)) @ coordinates
