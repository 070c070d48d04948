"""The interface of a spectral basis, and the projection of a response onto one.

The notation is that of docs/formulas.md: X has n rows and p columns, w holds the precision
weights, and U and λ are the eigenvectors and eigenvalues of the centered Gram or kernel matrix.
The unpenalized block is the intercept and any covariates, which are fitted without shrinkage.
The centered kernel is the kernel with that block regressed out. A functional is a linear map from
a fitted function f to a number, such as a prediction f(x).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from .. import limits
from ..core.data import Data
from ..core.predictor import FeatureExpansion, FeatureMap, Predictor
from ..core.unpenalized import AffineMap
from ..utils.arrays import Array, divide_or_zero, sum_row_squares
from .functionals import Coordinates, DiagonalPlusLowRank, LinearFunctionals

# Numerical tolerances
FIT_RTOL = 1e-9  # the relative error allowed in a fit; a path ends before a step that exceeds it

# Cost thresholds
MIN_FEATURE_BLOCK_ROWS = 256  # the smallest chunk of rows in which features are evaluated


@dataclass(frozen=True)
class Spectrum:
    """The eigenvalues of a basis.

    Attributes
    ----------
    values : ndarray of shape (vector_count,)
        The eigenvalues λ in decreasing order. The last ones may be exactly zero.
    eigenvalue_error : float
        Their absolute rounding error, or 0 if the error of each is relative to its own size.
    """

    values: Array
    eigenvalue_error: float = 0.0

    @property
    def rank(self) -> int:
        """The number of nonzero eigenvalues."""
        return int(np.count_nonzero(self.values))


@dataclass(frozen=True)
class ProjectedResponse:
    """A response in a basis: √w (y − its unpenalized part) = U z + a remainder.

    For several responses, each attribute has one more axis at the end.

    Attributes
    ----------
    unpenalized_coef : ndarray of shape (unpenalized_count,)
        The coefficients of the unpenalized block. The first is the weighted mean of y.
    z : ndarray of shape (vector_count,)
        The coordinates on U.
    remainder_ss : float
        The sum of squares of the remainder, which is orthogonal to U.
    """

    unpenalized_coef: Array
    z: Array
    remainder_ss: Any

    @property
    def total_ss(self) -> Any:
        """The weighted sum of squares of y about its unpenalized part."""
        return sum_row_squares(self.z.T) + self.remainder_ss

    def split_responses(self) -> list[ProjectedResponse]:
        """Split a projection of several responses into one projection for each."""
        columns = zip(
            self.unpenalized_coef.T,
            np.ascontiguousarray(self.z.T),
            self.remainder_ss,
            strict=False,
        )
        return [ProjectedResponse(coef, z, remainder_ss) for coef, z, remainder_ss in columns]


class Prior(Protocol):
    """The Gaussian process prior whose covariance is the kernel of a basis."""

    def compute_variances(self, X: Array, /) -> Array:
        """Return the centered kernel at (x, x) for each row x of X."""


class Basis(ABC):
    """Orthonormal vectors U, orthogonal to the unpenalized block, with eigenvalues λ.

    The penalized functions Φ(x) extend the vectors to new rows: √w Φ(X) = U diag(λ) on the
    training rows. A fit is an unpenalized part plus Φ(x) c, and c is called its coordinates.

    Attributes
    ----------
    data : Data
        The training rows and their weights.
    unpenalized_features : AffineMap
        The map from rows of X to the functions of the unpenalized block.
    has_local_kernel : bool
        Whether the kernel assumes only that nearby rows have similar responses.
    has_input_scales : bool
        Whether the kernel has a length scale for each input, which may have been fitted to y.
    """

    has_local_kernel = False
    has_input_scales = False

    def __init__(self, data: Data):
        self.data = data
        self.unpenalized_features = data.unpenalized.features

    @property
    @abstractmethod
    def spectrum(self) -> Spectrum:
        """The eigenvalues λ. The first access computes the decomposition."""

    @property
    @abstractmethod
    def features(self) -> FeatureMap:
        """The map from rows of X to the features of which Φ is a linear combination."""

    @property
    @abstractmethod
    def prior(self) -> Prior:
        """The Gaussian process prior of the kernel, as an object that a model file can store."""

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that a result reports, such as the kernel or the number of knots."""
        return {}

    @property
    def orthogonality_error(self) -> float:
        """A bound on the error of UᵀU = I.

        The default of 1 means unknown, so a projection computes its remainder as a vector, and not
        by subtracting sums of squares.
        """
        return 1.0

    @abstractmethod
    def rebuild(self, data: Data) -> Basis:
        """Return a basis of the same kind and settings on other rows."""

    @abstractmethod
    def multiply_vectors(self, coordinates: Array) -> Array:
        """Return U @ coordinates, for a vector or a matrix."""

    @abstractmethod
    def compute_coordinates(self, v: Array) -> Array:
        """Return Uᵀ v, for a vector or a matrix with n rows."""

    @abstractmethod
    def iter_vector_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield consecutive slices of the training rows, each with those rows of U."""

    @abstractmethod
    def build_functions(self, coordinates: Coordinates) -> FeatureExpansion:
        """Return x ↦ Φ(x) @ coordinates, with one function for each column of `coordinates`."""

    def iter_full_vector_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield row chunks of [Q, U], where Q is the orthonormalized unpenalized block."""
        Q = self.data.unpenalized.vectors
        return ((rows, np.column_stack([Q[rows], U])) for rows, U in self.iter_vector_blocks())

    def build_predictor(self, unpenalized_coef: Array, coordinates: Array) -> Predictor:
        """Return the map from X to the predictions of several fits.

        `unpenalized_coef` holds the coefficients of the unpenalized block, and `coordinates` the
        coefficients of Φ. Both have one column for each fit.
        """
        unpenalized = FeatureExpansion(self.unpenalized_features, unpenalized_coef)
        return Predictor(unpenalized, self.build_functions(coordinates))

    def build_value_functionals(self, X: Array) -> LinearFunctionals:
        """Return the functionals f ↦ f(x), one for each row x of X."""
        return _build_value_functionals(self, X, partial(self.compute_prior_variances, X))

    def build_contrast_functionals(self, X: Array, C: sparse.csr_array) -> LinearFunctionals:
        """Return the functionals f ↦ C @ f(X). C has one column for each row of X."""
        entries_per_row = self.data.p + len(self.spectrum.values)
        C_by_column = C.tocsc()
        blocks = limits.split_rows(len(X), entries_per_row, MIN_FEATURE_BLOCK_ROWS)
        contrasted_features = sum(
            (C_by_column[:, rows] @ self.features(X[rows]) for rows in blocks), np.zeros(1)
        )

        def iter_blocks(coordinates: Coordinates) -> Iterable[Array]:
            # The features are evaluated already, so the feature map becomes the identity.
            functions = replace(self.build_functions(coordinates), features=np.asarray)
            return functions.iter_blocks(contrasted_features)

        return LinearFunctionals(
            unpenalized=C @ self.unpenalized_features(X),
            iter_blocks=iter_blocks,
            compute_prior_variances=partial(self.compute_contrast_variances, X, C),
        )

    def compute_prior_variances(self, X: Array) -> Array:
        """Return the prior variance of f(x), the centered kernel at (x, x), for each row of X."""
        return self.prior.compute_variances(X)

    def compute_contrast_variances(self, X: Array, C: sparse.csr_array) -> Array:
        """Return the prior variance of each entry of C @ f(X), or an upper bound on it.

        This default is exact for the part of the prior that the basis spans. For the unspanned
        part, standard deviations are added, as if it were perfectly correlated between rows.
        """
        prior_factor = DiagonalPlusLowRank.from_diagonal(
            divide_or_zero(1, np.sqrt(self.spectrum.values))
        )
        total_variances = self.compute_prior_variances(X)
        spanned_variances = self.build_value_functionals(X).sum_squares(prior_factor)
        unspanned_sd = np.sqrt((total_variances - spanned_variances).clip(0))
        spanned_part = self.build_contrast_functionals(X, C).sum_squares(prior_factor)
        return spanned_part + (abs(C) @ unspanned_sd) ** 2

    def refine_basis(self, compute_filter_factors: Callable[[Basis], Array]) -> Basis:
        """Return a basis with enough resolution for a fit. By default it is this one.

        `compute_filter_factors` takes a trial basis, and returns the fraction of each of its
        coordinates z that the fit retains.
        """
        return self

    def project_response(self, y: Array) -> ProjectedResponse:
        """Project y, of shape (n,) or (n, response_count), onto the unpenalized block and U."""
        return self._complete_projection(y, z=None)

    def _complete_projection(self, y: Array, z: Array | None) -> ProjectedResponse:
        """Project y onto the unpenalized block and U. `z` holds its coordinates, or is None."""
        unpenalized_coef, residuals = self.data.unpenalized.regress_out(y)
        if z is None:
            z = self.compute_coordinates(residuals)
        total_ss = sum_row_squares(residuals.T)
        remainder_ss = total_ss - sum_row_squares(z.T)
        if len(z) == self.data.n - len(unpenalized_coef):  # the basis spans every direction
            remainder_ss = 0 * total_ss
        elif (remainder_ss * FIT_RTOL < self.orthogonality_error * total_ss).any():
            # The subtraction may have cancelled, so form the remainder and reorthogonalize once.
            remainder = residuals - self.multiply_vectors(z)
            correction = self.compute_coordinates(remainder)
            z = z + correction
            remainder_ss = sum_row_squares(remainder.T) - sum_row_squares(correction.T)
        return ProjectedResponse(unpenalized_coef, z, np.maximum(remainder_ss, 0.0))


@dataclass(frozen=True, eq=False)
class ExplicitBasis:
    """The functions of a basis without its training rows, as a stored model holds them.

    Attributes
    ----------
    unpenalized_features : AffineMap
        The map from rows of X to the functions of the unpenalized block.
    penalized : FeatureExpansion
        The map from rows of X to Φ.
    """

    unpenalized_features: AffineMap
    penalized: FeatureExpansion

    def build_functions(self, coordinates: Coordinates) -> FeatureExpansion:
        """Return x ↦ Φ(x) @ coordinates."""
        return self.penalized.combine(coordinates)

    def build_value_functionals(self, X: Array) -> LinearFunctionals:
        """Return the functionals f ↦ f(x) for the rows of X. They have no prior variances."""
        return _build_value_functionals(self, X, compute_prior_variances=None)


@dataclass(frozen=True, eq=False)
class ScaledBasis:
    """X ↦ Φ(X) diag(scale), for the functions Φ of `basis`, with one `scale` entry for each.

    The scaled functions are built on each call, since their weights may be n × n.
    """

    basis: Basis | ExplicitBasis
    scale: Array

    def __call__(self, X: Array) -> Array:
        """Return the scaled functions (columns) at the rows of X."""
        return self._build_scaled_functions()(X)

    def sum_squares(self, X: Array) -> Array:
        """Return the sum of squares of each row of ``self(X)``."""
        return self._build_scaled_functions().sum_squares(X)

    def _build_scaled_functions(self) -> FeatureExpansion:
        return self.basis.build_functions(DiagonalPlusLowRank.from_diagonal(self.scale))


def _build_value_functionals(
    basis: Basis | ExplicitBasis, X: Array, compute_prior_variances: Callable[[], Array] | None
) -> LinearFunctionals:
    """Return the functionals that evaluate a function of `basis` at the rows of X."""
    return LinearFunctionals(
        unpenalized=basis.unpenalized_features(X),
        iter_blocks=lambda coordinates: basis.build_functions(coordinates).iter_blocks(X),
        compute_prior_variances=compute_prior_variances,
        fast_sum_squares=lambda coordinates: basis.build_functions(coordinates).sum_squares(X),
    )
