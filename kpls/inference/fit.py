"""The fit of one response: its path of models, with noise estimates and cross-validation.

A *step* is an index into the path, whose models run from the simplest to the most complex.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..core.capabilities import SupportsApproximationErrors, SupportsLeaveOneOut, supports
from ..core.data import Data
from ..core.design import Design, Split
from ..core.jacobians import Jacobian, as_jacobian
from ..core.path import Path
from ..covariance.dependence import RowDependence
from ..covariance.groups import Groups
from ..covariance.structures import CovarianceStructure, NoiseSpec
from ..model_selection.cross_validation import (
    CrossValidationResult,
    CrossValidator,
    cross_validate_loo,
)
from ..utils.arrays import EPS, TINY, Array, sum_row_squares
from .satterthwaite_table import SatterthwaiteTable

# Numerical tolerances
_DOF_ATOL = 1e-8  # the rounding error of a DoF, which must not decide whether a step is valid
_EXACT_FIT_RTOL = 1e-11  # the residual of an exact fit, relative to the standard deviation of y


class ResponseFolds(NamedTuple):
    """The cross-validation of several responses, and the column of one response among them."""

    validator: CrossValidator
    column: int


@dataclass(frozen=True, eq=False)
class Fit:
    """A path fitted to one response. Derived quantities are computed on first use and cached.

    Attributes
    ----------
    design : Design
        The method and its training data, from which folds and resamples are refitted.
    path : Path
        The fitted models.
    noise_spec : NoiseSpec
        The user's `noise` parameter: how to estimate the error variance, or a known σ.
    splits : callable
        Returns the cross-validation splits, each a pair of training and test indices.
    declared_dependence : RowDependence
        The dependence between rows that the user declared with `groups`. The property `dependence`
        adds the replicates, which are detected from ties in y within each group.
    shared_folds : ResponseFolds, optional
        A cross-validation that is shared with other responses. By default the fit runs its own.
    """

    design: Design
    path: Path
    noise_spec: NoiseSpec
    splits: Callable[[], Iterable[Split]]
    declared_dependence: RowDependence
    shared_folds: ResponseFolds | None = None

    @property
    def data(self) -> Data:
        """The training inputs and weights."""
        return self.design.data

    @property
    def y(self) -> Array:
        """The response, of shape (n,)."""
        return self.path.y

    @cached_property
    def tss(self) -> float:
        """The weighted total sum of squares of y, about the intercept and covariates."""
        _, centered = self.data.unpenalized.center_response(self.y)
        return float(sum_row_squares(centered))

    # Dependence between rows

    @cached_property
    def dependence(self) -> RowDependence:
        """`declared_dependence`, plus replicates: rows of a group that share one measured y."""
        if self.declared_dependence.is_independent or not self.tss:
            return self.declared_dependence
        return self.declared_dependence.identify_replicates(self.y)

    @cached_property
    def distinct_row_indices(self) -> Array | None:
        """The indices of one row of each set of replicates if they are exact copies, else None."""
        return self.dependence.find_distinct_rows(self.data, self.y[:, None])

    @property
    def has_copies(self) -> bool:
        """Whether there are replicates, and the rows of each set are equal in X, y and weight."""
        return self.distinct_row_indices is not None

    @property
    def groups(self) -> Groups | None:
        """The groups of dependent rows that the user declared, if any."""
        return self.declared_dependence.groups

    @property
    def replicates(self) -> Groups | None:
        """The sets of rows that share one measurement of y, if any do."""
        return self.dependence.units if self.dependence.has_replicates else None

    @property
    def duplicate_row_groups(self) -> Groups | None:
        """The sets of replicates if the rows of each are equal in X, y and weight, or else None."""
        return self.replicates if self.has_copies else None

    # Noise

    @cached_property
    def is_valid(self) -> Array:
        """Whether the DoF of each step permit an estimate of the noise."""
        return self.is_valid_dof(self.path.dof)

    def is_valid_dof(self, dof: Array) -> Array:
        """Return whether each entry of `dof` leaves at least 1 residual DoF.

        Copies of a row count once. The DoF of a method that is nonlinear in y must be at least 1.
        """
        row_count = (
            self.data.n if self.distinct_row_indices is None else len(self.distinct_row_indices)
        )
        has_residual_dof = row_count - dof >= 1 - _DOF_ATOL
        return has_residual_dof & (self.path.linear | (dof >= 1 - _DOF_ATOL))

    @cached_property
    def sigma(self) -> Array:
        """The noise standard deviation at each step; NaN where it cannot be estimated."""
        return self.noise_spec.estimate_sigmas(self)

    def require_sigma(self, step: int) -> float:
        """Return σ at `step`, and raise a ValueError if it cannot be estimated."""
        if np.isnan(self.sigma[step]):
            raise ValueError(
                f"Step {step} has DoF {self.path.dof[step]:.4g} on {self.data.n} rows, so the "
                "noise cannot be estimated. Choose a step where result.path.valid is true, with "
                "result.at(step) or result.select(rule), or pass a known σ as noise=."
            )
        return float(self.sigma[step])

    def get_covariance(self, step: int) -> CovarianceStructure:
        """Return the covariance of the errors, as estimated at `step`."""
        if step not in self._covariances:
            self._covariances[step] = self.dependence.estimate_covariance(self, step)
        return self._covariances[step]

    @cached_property
    def _covariances(self) -> dict[int, CovarianceStructure]:
        return {}

    @cached_property
    def joint_parameter_factors(self) -> dict[int, Array]:
        """The cache, by step, of the covariance factor of a jointly fitted response, as in PLS2.

        The factor is that of the unpenalized coefficients and basis coordinates, under the errors
        of all the responses. `get_joint_parameter_factor` fills the cache.
        """
        return {}

    @cached_property
    def df_tables(self) -> dict[int, SatterthwaiteTable]:
        """The cache, by step, of the interpolated degrees of freedom of predictions."""
        return {}

    def compute_residuals(self, step: int) -> Array:
        """Return the weighted residuals √w (y − ŷ) at `step`."""
        return self.data.sqrt_weights * (self.y - self.path.fitted(step))

    # Rounding error

    @cached_property
    def sigma_floor(self) -> float:
        """The σ that rounding error alone can produce, given the variance and magnitude of y."""
        standard_deviation = np.sqrt(self.tss / self.data.n)
        root_mean_square = np.sqrt(sum_row_squares(self.data.sqrt_weights * self.y) / self.data.n)
        return float(_EXACT_FIT_RTOL * standard_deviation + 4 * EPS * root_mean_square + TINY**0.5)

    @property
    def exact_fit_tolerance(self) -> float:
        """The size below which a residual counts as zero: `sigma_floor` with a safety margin."""
        return 10 * self.sigma_floor

    @property
    def is_exact(self) -> Array:
        """Whether the residuals at each step are rounding error."""
        return self.path.rss < self.data.n * self.exact_fit_tolerance**2

    def get_rounding_error_bound(self, step: int) -> float:
        """Return `exact_fit_tolerance` if σ at `step` is below that tolerance, and otherwise 0.

        The result bounds the rounding error of y. It widens the intervals of a noise-free fit, so
        that rounding error is not reported as significant.
        """
        tolerance = self.exact_fit_tolerance
        return tolerance if self.sigma[step] < tolerance else 0.0

    @property
    def approximation_errors(self) -> dict[str, Array]:
        """The errors of an approximate solver at each step, by name; empty for other solvers."""
        if supports(self.path, SupportsApproximationErrors):
            return self.path.approximation_errors()
        return {}

    # Jacobians with respect to √w·y

    def get_jacobian(self, step: int) -> Jacobian:
        """Return the (n, n) Jacobian of the weighted fitted values."""
        return self._validate_jacobian("jacobian", self.path.jacobian(step), self.data.n)

    def get_prediction_jacobian(self, step: int, X: Array, path: Path | None = None) -> Jacobian:
        """Return the (m, n) Jacobian of the predictions at the m rows of `X`.

        `path` replaces the fit's path by one that is derived from it, such as its derivative.
        """
        jacobian = (path or self.path).prediction_jacobian(step, X)
        return self._validate_jacobian("prediction_jacobian", jacobian, len(X))

    def get_coefficient_jacobian(self, step: int) -> Jacobian:
        """Return the (p + 1, n) Jacobian of the intercept and the coefficients."""
        jacobian = self.path.coefficient_jacobian(step)
        return self._validate_jacobian("coefficient_jacobian", jacobian, self.data.p + 1)

    def _validate_jacobian(
        self, method_name: str, value: Jacobian | Array | sparse.sparray, output_count: int
    ) -> Jacobian:
        """Convert `value`, returned by the path's `method_name`, to an (output_count, n) Jacobian.

        Raise a ValueError if it has another shape.
        """
        jacobian = as_jacobian(value)
        expected_shape = output_count, self.data.n
        if jacobian.shape != expected_shape:
            raise ValueError(
                f"{type(self.path).__name__}.{method_name} must have shape {expected_shape}, with "
                "a row for each output (including any intercept) and a column for each training "
                f"row, got shape {jacobian.shape}."
            )
        return jacobian

    # Cross-validation

    @cached_property
    def cv(self) -> CrossValidationResult:
        """The cross-validation over `splits`."""
        return self._get_held_out_result(self._folds.validator)

    @cached_property
    def loo(self) -> CrossValidationResult:
        """The cross-validation that leaves out one row, or one group, at a time."""
        # The closed form leaves out single rows, and does not refit the preprocessing stages.
        allows_closed_form = self.groups is None and self.data.raw is None
        if allows_closed_form and supports(self.path, SupportsLeaveOneOut):
            return cross_validate_loo(self.path)
        return self._get_held_out_result(self._folds.validator.leave_one_out)

    @cached_property
    def _folds(self) -> ResponseFolds:
        """`shared_folds` if it is set, or else a new cross-validation of this response alone."""
        if self.shared_folds is not None:
            return self.shared_folds
        Y = self.y[:, None]
        validator = CrossValidator(self.design, Y, self.splits, len(self.path), self.groups)
        return ResponseFolds(validator, column=0)

    def _get_held_out_result(self, validator: CrossValidator) -> CrossValidationResult:
        """Return the part of `validator` that concerns this response, with its replicates."""
        result = validator.get_result(self._folds.column, len(self.path))
        return replace(result, replicates=self.replicates) if self.replicates else result


@dataclass(frozen=True)
class FitConfig:
    """The user's settings that all fits to one data set share."""

    noise_spec: NoiseSpec  # how to estimate the error variance, or a known σ
    splits: Callable[[], Iterable[Split]]  # returns the (training, test) indices of each fold
    dependence: RowDependence  # between rows, as declared with `groups`

    def fit_responses(self, design: Design, Y: Array) -> list[Fit]:
        """Fit `design` to each column of `Y` (n, responses), with one shared cross-validation."""
        paths = design.fit_all(Y)
        step_count = max(map(len, paths))
        validator = CrossValidator(design, Y, self.splits, step_count, self.dependence.groups)
        fits = []
        for column, path in enumerate(paths):
            folds = ResponseFolds(validator, column)
            fits.append(Fit(design, path, self.noise_spec, self.splits, self.dependence, folds))
        return fits
