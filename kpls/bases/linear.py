"""The basis of linear models: the singular value decomposition of the centered, scaled X.

A fit is an unpenalized part plus Φ(x) c, for the basis functions Φ and the coordinates c. A
contrast is a linear combination, and a functional is a linear map from a fit to a number.
"""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, override

import numpy as np
from scipy import sparse

from .. import limits
from ..core.data import Data
from ..core.predictor import FeatureExpansion
from ..core.scaling import ColumnScaler, standardize
from ..linalg.svd import FactoredVectors, compute_svd
from ..utils.arrays import EPS, Array, sum_row_squares
from .basis import Basis, Spectrum
from .functionals import Coordinates, LinearFunctionals


class LinearBasis(Basis):
    """The SVD √w scaling(X) = U diag(s) Vᵀ, with λ = s² and Φ(x) = scaling(x) V diag(s).

    Parameters
    ----------
    data : Data
        The training rows and their weights.
    scale_power : float
        Each centered column is divided by its standard deviation to this power.
    """

    def __init__(self, data: Data, scale_power: float):
        super().__init__(data)
        self.scale_power = scale_power

    @property
    @abstractmethod
    def scaling(self) -> ColumnScaler:
        """The map that centers and scales rows of X, and regresses out the covariates."""

    @property
    @abstractmethod
    def right_factors(self) -> tuple[Array, FactoredVectors]:
        """The singular values s, of shape (rank,), and the right vectors V, (p, rank)."""

    @cached_property
    @override
    def spectrum(self) -> Spectrum:
        """The eigenvalues λ. The first access computes the decomposition."""
        s, _ = self.right_factors
        return Spectrum(s**2)

    @property
    @override
    def features(self) -> ColumnScaler:
        """The map from rows of X to the features of which Φ is a linear combination."""
        return self.scaling

    @property
    @override
    def prior(self) -> ColumnScaler:
        """The Gaussian process prior of the kernel, as an object that a model file can store."""
        return self.scaling

    @property
    def unpenalized_indices(self) -> Array:
        """The indices of the intercept and the covariates in (intercept, coefficients).

        These entries depend on the coefficients of all the penalized columns.
        """
        return np.array([-1, *self.data.covariates]) + 1

    @property
    def unpenalized_contrasts(self) -> Array:
        """The rows of the (p + 1) × (p + 1) identity matrix at `unpenalized_indices`."""
        return (self.unpenalized_indices[:, None] == np.arange(self.data.p + 1)).astype(float)

    @override
    def rebuild(self, data: Data) -> LinearBasis:
        """Return a basis of the same kind and settings on other rows."""
        return type(self)(data, self.scale_power)

    @override
    def build_functions(self, coordinates: Coordinates) -> FeatureExpansion:
        """Return x ↦ Φ(x) @ coordinates, with one function for each column of `coordinates`."""
        s, V = self.right_factors
        return FeatureExpansion(self.scaling, V.matrix, (V.rotation * s) @ coordinates)

    @override
    def compute_contrast_variances(self, X: Array, C: sparse.csr_array) -> Array:
        """Return the variances of C @ f(X), if f has independent N(0, 1) scaled coefficients."""
        return sum_row_squares(C @ self.scaling(X))

    def build_coefficient_functionals(self, contrasts: Array | None = None) -> LinearFunctionals:
        """Return the functionals that give the intercept and then the p coefficients.

        With `contrasts`, of shape (contrast_count, p + 1), return instead one functional for each
        row: its linear combination of the intercept and coefficients.
        """
        unpenalized = self.unpenalized_features.expand_coefficients(self.data.p)
        if contrasts is None:
            variances = np.r_[0, self.scaling.multiplier**2]
            scaled_contrasts = self.scale_contrasts(self.unpenalized_contrasts)
            variances[self.unpenalized_indices] = sum_row_squares(scaled_contrasts)
            return LinearFunctionals(unpenalized, self._iter_coefficient_blocks, lambda: variances)
        s, V = self.right_factors
        scaled_contrasts = self.scale_contrasts(contrasts)
        coordinate_contrasts = scaled_contrasts @ V.matrix @ (V.rotation * s)
        return LinearFunctionals(
            unpenalized=contrasts @ unpenalized,
            iter_blocks=lambda coordinates: [coordinate_contrasts @ coordinates],
            compute_prior_variances=lambda: sum_row_squares(scaled_contrasts),
        )

    def scale_contrasts(self, contrasts: Array) -> Array:
        """Convert contrasts of (intercept, coefficients) to ones of the scaled coefficients.

        `contrasts` has shape (contrast_count, p + 1), and the result (contrast_count, p).
        """
        centered_contrasts = contrasts[:, 1:] - contrasts[:, :1] * self.scaling.mean
        return self.scaling.transform_differences(centered_contrasts)

    def estimate_rounding_errors(self, largest_singular_value: float) -> tuple[float, Array]:
        """Estimate the absolute error of a singular value, from two sources.

        `largest_singular_value` is that of the weighted, scaled X, or an upper bound on it.

        Returns
        -------
        arithmetic_error : float
            The error of the decomposition itself.
        column_errors : ndarray of shape (p,)
            The norm of each scaled column's error, from subtracting a large mean and from the
            precision in which the column was supplied.
        """
        data = self.data
        scaled_means = np.abs(self.scaling.mean) * self.scaling.multiplier
        scaled_sds = self.scaling.sd * self.scaling.multiplier
        arithmetic_error = EPS * (16 + 2 * np.sqrt(max(data.n, data.p))) * largest_singular_value
        entry_errors = 4 * EPS * scaled_means + data.precision / 2 * (scaled_means + scaled_sds)
        return float(arithmetic_error), np.sqrt(data.weights.sum()) * entry_errors

    def _iter_coefficient_blocks(self, coordinates: Coordinates) -> Iterator[Array]:
        """Yield the intercept and then the coefficients of Φ @ coordinates, in chunks of rows.

        The intercept is that of the penalized part, so it excludes the mean of y.
        """
        s, V = self.right_factors
        rotated_coordinates = (V.rotation * s) @ coordinates
        scaled_contrasts = self.scale_contrasts(self.unpenalized_contrasts)
        unpenalized_rows = scaled_contrasts @ V.matrix @ rotated_coordinates
        column_indices = self.unpenalized_indices - 1  # −1 for the intercept
        yield unpenalized_rows[:1]
        for rows in limits.split_rows(self.data.p, V.matrix.shape[1]):
            block = V.matrix[rows] @ rotated_coordinates
            block *= self.scaling.multiplier[rows, None]
            is_in_block = (rows.start <= column_indices) & (column_indices < rows.stop)
            block[column_indices[is_in_block] - rows.start] = unpenalized_rows[is_in_block]
            yield block

    def _find_resolved_directions(self, s: Array, V: FactoredVectors) -> Array:
        """Return a mask of the singular values `s` that exceed their rounding error.

        Each is first compared with an error bound for all directions. A value below that bound is
        then compared with the error along its own right singular vector in `V`.
        """
        arithmetic_error, column_errors = self.estimate_rounding_errors(s.max(initial=0))
        is_resolved = s > arithmetic_error + np.linalg.norm(column_errors)
        borderline_indices = np.flatnonzero(~is_resolved & (s > arithmetic_error))
        if borderline_indices.size:
            vectors = V.matrix @ V.rotation[:, borderline_indices]
            direction_errors = np.sqrt(column_errors**2 @ vectors**2)
            is_resolved[borderline_indices] = (
                s[borderline_indices] > arithmetic_error + direction_errors
            )
        return is_resolved


class _TruncatedSVD(NamedTuple):
    """U diag(s) Vᵀ, without the singular values that are rounding error."""

    U: FactoredVectors
    s: Array
    V: FactoredVectors


class DenseBasis(LinearBasis):
    """The linear basis, computed from a scaled copy of X in memory."""

    @cached_property
    def standardized(self) -> tuple[ColumnScaler, Array]:
        """The scaling, and the scaled copy of X without the weights."""
        return standardize(self.data, self.scale_power)

    @cached_property
    def singular_value_error(self) -> float:
        """An estimate of the absolute error of a singular value that needs no decomposition."""
        _, Z = self.standardized
        weights = self.data.weights
        # The Frobenius norm bounds the largest singular value.
        if self.scale_power == 1:
            squared_norm = weights.sum() * self.data.p
        else:
            squared_norm = weights @ sum_row_squares(Z)
        arithmetic_error, column_errors = self.estimate_rounding_errors(np.sqrt(squared_norm))
        return arithmetic_error + float(column_errors.max())

    @cached_property
    def _svd(self) -> _TruncatedSVD:
        """The SVD of the weighted, scaled X, truncated to its numerical rank."""
        scaling, Z = self.standardized
        varying_count = int(np.count_nonzero(scaling.multiplier))
        max_rank = min(self.data.n - self.data.unpenalized.size, varying_count)
        if self.data.is_weighted:
            Z = Z * self.data.sqrt_weights[:, None]
        U, s, V = compute_svd(Z, max_rank)
        is_resolved = self._find_resolved_directions(s, V)
        return _TruncatedSVD(
            U.select_columns(is_resolved), s[is_resolved], V.select_columns(is_resolved)
        )

    @property
    @override
    def scaling(self) -> ColumnScaler:
        return self.standardized[0]

    @property
    @override
    def right_factors(self) -> tuple[Array, FactoredVectors]:
        return self._svd.s, self._svd.V

    @override
    def multiply_vectors(self, coordinates: Array) -> Array:
        """Return U @ coordinates, for a vector or a matrix."""
        return self._svd.U.multiply(coordinates)

    @override
    def compute_coordinates(self, v: Array) -> Array:
        """Return Uᵀ v, for a vector or a matrix with n rows."""
        return self._svd.U.multiply_transposed(v)

    @override
    def iter_vector_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield consecutive slices of the training rows, each with those rows of U."""
        U = self._svd.U
        for rows in limits.split_rows(*U.matrix.shape):
            yield rows, U.matrix[rows] @ U.rotation
