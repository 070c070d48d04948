"""The path of fits that a filter family gives on a basis.

The basis has eigenvalues λ and orthonormal eigenvectors U, and z = Uᵀ √w y are the coordinates of
the centered response. At each step the filter g gives the fitted values U diag(λ) (g z), beside
the unpenalized terms (the intercept and covariates), and q = 1 − λg are the residual factors.
A direction is a column of U, and the remainder is the part of the centered response outside U.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import Any, Protocol, cast, override

import numpy as np
from sklearn.utils.metaestimators import available_if

from .. import limits
from ..bases.basis import Basis, ProjectedResponse
from ..bases.functionals import LinearFunctionals
from ..core.capabilities import supports
from ..core.jacobians import Jacobian
from ..core.path import Path
from ..core.predictor import FeatureExpansion, Predictor
from ..core.scaling import ColumnScaler
from ..filters.families import ComponentFamily, Filter, FilterFamily
from ..utils.arrays import CANCELLATION_RTOL, TINY, Array, sum_row_squares
from .matrix_free_pls import MatrixFreeFit
from .spectral_jacobians import FittedJacobian, Sensitivity, SpectralJacobian

# Cost thresholds
# Minimum number of rows in a chunk of leave-one-out predictions.
_MIN_BLOCK_ROWS = 512


class _CoefficientBasis(Protocol):
    """A basis whose fits are linear in the columns of X, and so have coefficients."""

    def build_coefficient_functionals(self) -> LinearFunctionals: ...


class _DifferentiableBasis(Protocol):
    """A basis whose features have derivatives with respect to a column of X."""

    def differentiate(self, order: int, column: int) -> Basis: ...


class _ApproximateBasis(Protocol):
    """A basis that estimates its approximation error under the filter `g`."""

    def estimate_approximation_errors(self, g: Array) -> dict[str, Array]: ...


class PredictorPath(Path):
    """A path whose fits are the unpenalized terms plus a linear combination of features.

    Attributes
    ----------
    features : callable
        Maps rows of X to the penalized features: standardized columns, or kernel values.
    matrix_free_fit : MatrixFreeFit or None
        The coefficients of `features`. It may be None if `build_predictor` is overridden.
    """

    features: Any
    matrix_free_fit: MatrixFreeFit | None

    def build_predictor(self, steps: Sequence[int]) -> Predictor:
        """Return the map from X to the predictions at `steps`, holding neither data nor path."""
        assert self.matrix_free_fit is not None
        return self.matrix_free_fit.build_predictor(self.features, steps)

    @override
    def predict(self, X: Array, steps: Sequence[int]) -> Array:
        """Predict the response at new rows."""
        return self.build_predictor(steps)(X)

    @available_if(lambda self: isinstance(self.features, ColumnScaler))
    def coefficients(self, step: int) -> Array:
        """Return the intercept and then the coefficients at `step`, in the units of the data."""
        return self.features.compute_raw_coefficients(self.build_predictor([step]))[:, 0]


class SpectralPath(PredictorPath):
    """The fits of one response, with the coordinates g z at each step.

    Jacobians are with respect to √w y. A method marked `available_if` exists only if the basis or
    the family supports it.

    Parameters
    ----------
    basis : Basis
        The decomposition of X or of a kernel matrix.
    family : FilterFamily
        The filters to apply.
    y : ndarray of shape (rows,)
        The response.
    matrix_free_fit : MatrixFreeFit, optional
        The same fits, computed without the spectrum. They then give the predictions, and the
        basis is decomposed only when another quantity is requested.
    response : ProjectedResponse, optional
        The projection of `y` on the basis, if it was computed along with other responses.
    filter_ : Filter, optional
        The filter of `y`, if it was computed along with other responses.
    """

    def __init__(
        self,
        basis: Basis,
        family: FilterFamily,
        y: Array,
        *,
        matrix_free_fit: MatrixFreeFit | None = None,
        response: ProjectedResponse | None = None,
        filter_: Filter | None = None,
    ):
        super().__init__(basis.data, y)
        self.basis = basis
        self.family = family
        self.matrix_free_fit = matrix_free_fit
        self.parameter = family.parameter_name
        self.linear = family.is_linear
        self.guarded = family.is_dof_guarded
        if response is not None:
            self.response = response
        if filter_ is not None:
            self.filter = filter_
        if matrix_free_fit is None:
            self.values = self.filter.parameter_values
            self.notes = self.filter.notes
        else:
            self.values = np.arange(matrix_free_fit.component_count + 1)
        self.features = basis.features
        self.settings = basis.settings

    @cached_property
    def response(self) -> ProjectedResponse:
        """The projection of y: its unpenalized coefficients, coordinates z and remainder."""
        return self.basis.project_response(self.y)

    @cached_property
    def filter(self) -> Filter:
        """The arrays g and q, with one row for each step."""
        return self.family.build_filter(self.basis.spectrum, self.response)

    @property
    def is_filter_truncated(self) -> bool:
        """Whether rounding error ended the path early. Reading this decomposes nothing."""
        return self.matrix_free_fit is None and self.filter.is_truncated

    @property
    def _jacobian_basis(self) -> Basis:
        """A basis that spans all the directions of y on which the penalized fit depends."""
        return self.basis

    def _compute_solutions(self, steps: list[int]) -> Array:
        """Return the coordinates of the fits at `steps`, of shape (steps, directions)."""
        return self.filter.g[steps] * self.response.z

    def _compute_unpenalized_fitted(self) -> Array:
        """Return the part of the fitted values that comes from the intercept and covariates."""
        block = self.data.unpenalized
        coef = self.response.unpenalized_coef
        weighted_covariate_part = np.dot(block.vectors[:, 1:], coef[1:] * block.norm)
        return coef[0] + weighted_covariate_part / self.data.sqrt_weights

    @override
    def build_predictor(self, steps: Sequence[int]) -> Predictor:
        """Return the map from X to the predictions at `steps`, from `matrix_free_fit` if set."""
        if self.matrix_free_fit is not None:
            return super().build_predictor(steps)
        unpenalized_coef = self.response.unpenalized_coef[:, None]
        return self.basis.build_predictor(unpenalized_coef, self._compute_solutions(list(steps)).T)

    @override
    def fitted(self, step: int) -> Array:
        """Return the fitted values ŷ at `step`."""
        fitted_z = self.basis.spectrum.values * self._compute_solutions([step])[0]
        penalized_part = self.basis.multiply_vectors(fitted_z) / self.data.sqrt_weights
        return self._compute_unpenalized_fitted() + penalized_part

    @cached_property
    @override
    def dof(self) -> Array:
        """The degrees of freedom, the trace of `jacobian`, as an array of shape (steps,)."""
        return self.data.unpenalized.size + self.filter.compute_traces(self.basis.spectrum.values)

    @cached_property
    @override
    def rss(self) -> Array:
        """The weighted residual sum of squares, as an array of shape (steps,)."""
        return self.response.remainder_ss + sum_row_squares(self.filter.q * self.response.z)

    @override
    def compute_residual_traces(self) -> Array:
        """Return trace((I − J)(I − J)ᵀ) for the Jacobian J of each step's fitted values."""
        remainder_dimension = self.data.n - self.data.unpenalized.size - len(self.response.z)
        return remainder_dimension + sum_row_squares(self.filter.q)

    @override
    def jacobian(self, step: int) -> Jacobian:
        """Return the Jacobian of the weighted fitted values at `step`."""
        return FittedJacobian(self._jacobian_basis, self.filter.compute_derivative(step))

    @override
    def prediction_jacobian(self, step: int, X: Array) -> Jacobian:
        """Return the Jacobian of the predictions at the rows of `X`, for the fit at `step`."""
        basis = self._jacobian_basis
        derivative = self.filter.compute_derivative(step)
        return SpectralJacobian(basis, derivative, basis.build_value_functionals(X))

    def build_sensitivity(self, step: int) -> Sensitivity:
        """Return a serializable map from X to the Jacobian of its predictions at `step`."""
        basis = self._jacobian_basis
        return Sensitivity(basis, self.filter.compute_derivative(step), self.data.unpenalized.norm)

    @available_if(lambda self: supports(self.basis, _CoefficientBasis))
    def coefficient_jacobian(self, step: int) -> SpectralJacobian:
        """Return the Jacobian of the intercept and the coefficients at `step`."""
        basis = self._jacobian_basis
        derivative = self.filter.compute_derivative(step)
        functionals = cast(_CoefficientBasis, basis).build_coefficient_functionals()
        return SpectralJacobian(basis, derivative, functionals)

    @available_if(lambda self: isinstance(self.family, ComponentFamily))
    def components(self, step: int) -> FeatureExpansion:
        """Return the map from X to the first `step` scores, each up to its sign and norm."""
        return self.basis.build_functions(self.filter.get_component_directions(step))

    @available_if(lambda self: supports(self.basis, _DifferentiableBasis))
    def differentiated(self, order: int, column: int) -> Path:
        """Return a path that predicts the derivative of this `order` in X[:, column]."""
        derivative_path = copy(self)
        derivative_path.basis = cast(_DifferentiableBasis, self.basis).differentiate(order, column)
        derivative_path.matrix_free_fit = None
        return derivative_path

    @available_if(lambda self: supports(self.basis, _ApproximateBasis))
    def approximation_errors(self) -> dict[str, Array]:
        """Return the DoF that a low-rank basis omits at each step, under "dof_left_out"."""
        return cast(_ApproximateBasis, self.basis).estimate_approximation_errors(self.filter.g)

    def filter_factors(self, step: int) -> tuple[Array, Array]:
        """Return the nonzero eigenvalues λ, and their filter factors λg at `step`."""
        spectrum = self.basis.spectrum
        return spectrum.values[: spectrum.rank].copy(), 1 - self.filter.q[step, : spectrum.rank]

    def get_prior_basis(self) -> Basis:
        """Return the basis whose kernel can serve as a prior covariance of the true function."""
        return self.basis

    @available_if(lambda self: self.family.is_ridge)
    def restricted_deviance(self, sigma: float | None) -> Array:
        """Return −2 log restricted likelihood (REML) at each step, up to a constant.

        `sigma` is the known noise standard deviation, or None to profile it out.
        """
        # Ridge is the posterior mean under the marginal distribution z ~ N(0, σ²/q).
        q = self.filter.q
        contrast_count = self.data.n - self.data.unpenalized.size
        penalized_ss = self.response.remainder_ss + q @ self.response.z**2
        if sigma:
            quadratic_term = penalized_ss / sigma**2
        else:
            quadratic_term = contrast_count * np.log(penalized_ss.clip(TINY) / contrast_count)
        return quadratic_term - np.log(q.clip(TINY)).sum(1)

    @available_if(lambda self: self.family.is_ridge)
    def leave_one_out(self) -> Iterator[Array]:
        """Yield the leave-one-out predictions y − e/(1 − h), in chunks of shape (rows, steps).

        Here e are the residuals and h the leverages.
        """
        data = self.data
        q = self.filter.q.T
        z = self.response.z
        centered_y = data.sqrt_weights * (self.y - self._compute_unpenalized_fitted())
        available_leverages = 1 - sum_row_squares(data.unpenalized.vectors)
        for block_rows, block in self.basis.iter_vector_blocks():
            for subblock in limits.split_rows(len(block), 2 * len(self), _MIN_BLOCK_ROWS):
                U = block[subblock]
                rows = slice(block_rows.start + subblock.start, block_rows.start + subblock.stop)
                # Building e and 1 − h from q keeps both accurate as the fit nears interpolation.
                squared_U = U * U
                residuals = U @ (q * z[:, None])
                denominators = squared_U @ q

                # Add the part of each row outside the basis, unless it is rounding error.
                remainder_leverages = available_leverages[rows] - squared_U.sum(1)
                has_remainder = remainder_leverages > CANCELLATION_RTOL
                residuals += ((centered_y[rows] - U @ z) * has_remainder)[:, None]
                denominators += (remainder_leverages * has_remainder)[:, None]

                denominators[denominators <= 0] = np.nan  # no other row can predict this one
                denominators *= data.sqrt_weights[rows, None]
                yield self.y[rows, None] - residuals / denominators
