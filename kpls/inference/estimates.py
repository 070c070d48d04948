"""A vector of estimates with its covariance, and the delta method that computes one for a fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

import numpy as np

from ..core.data import Data
from ..core.jacobians import Jacobian, MatrixJacobian
from ..covariance.joint_responses import get_joint_parameter_factor
from ..covariance.structures import CovarianceStructure
from ..solvers.spectral_jacobians import SpectralJacobian
from ..utils.arrays import CANCELLATION_RTOL, Array, sum_row_squares
from .fit import Fit

# Numerical tolerances
# A contrast's standard error is rounding error below this fraction of the sum of its terms' errors.
_CONTRAST_SE_RTOL = 10 * CANCELLATION_RTOL


@dataclass(frozen=True)
class Estimates:
    """A vector of m estimates with the covariance F Fᵀ + diag(independent_variance).

    The last three attributes may each be one scalar for all estimates.

    Attributes
    ----------
    value, se : ndarray of shape (m,)
        The estimates and their standard errors.
    build_factor : callable
        Returns F, which has m rows. It may be large, and only joint inference needs it.
    df_source : float or callable
        The degrees of freedom of Student's t for all estimates, or a function that computes them,
        as one number or one for each estimate. Read them from `df`.
    is_tested : ndarray of bool, shape (m,)
        Whether each estimate gets limits and, unless it is a covariate, a p-value. A coefficient
        with zero variance does not, and is not counted in multiplicity adjustments.
    independent_variance : ndarray of shape (m,)
        The part of each variance that is uncorrelated with the other estimates.
    allowance : ndarray of shape (m,)
        A bound on bias or rounding error. It is added to the half-width of the interval, and
        subtracted from the absolute estimate in the test.
    is_covariate : ndarray of bool, shape (m,)
        Covariates get limits at the critical value of the other estimates, but are not counted in
        the multiplicity adjustment.
    """

    value: Array
    se: Array
    build_factor: Callable[[], Array]
    df_source: float | Callable[[], Array | float]
    is_tested: Array
    independent_variance: Array | float = 0.0
    allowance: Array | float = 0.0
    is_covariate: Array | bool = False

    @classmethod
    def from_factor(cls, value: Array, factor: Array, df: float) -> Estimates:
        """Build estimates with the covariance factor @ factor.T and `df` degrees of freedom."""
        se = np.sqrt(sum_row_squares(factor))
        return cls(value, se, lambda: factor, df, is_tested=se > 0)

    @cached_property
    def df(self) -> Array | float:
        """The degrees of freedom of Student's t: one number, or one for each estimate."""
        return self.df_source() if callable(self.df_source) else self.df_source

    def take(self, rows: Array | slice) -> Estimates:
        """Return the estimates that `rows` selects, as indices, a mask or a slice."""

        def select_rows[Scalar](values: Array | Scalar) -> Array | Scalar:
            array = cast(Array, values)
            return array[rows] if np.ndim(array) else values

        return Estimates(
            value=self.value[rows],
            se=self.se[rows],
            build_factor=lambda: self.build_factor()[rows],
            df_source=lambda: select_rows(self.df),
            is_tested=self.is_tested[rows],
            independent_variance=select_rows(self.independent_variance),
            allowance=select_rows(self.allowance),
            is_covariate=select_rows(self.is_covariate),
        )

    def with_factor(self, factor: Array) -> Estimates:
        """Return a copy with F replaced by `factor`, and its row norms as the standard errors."""
        return replace(self, se=np.sqrt(sum_row_squares(factor)), build_factor=lambda: factor)

    def mask_unidentified(self, is_unidentified: Array) -> Estimates:
        """Return a copy in which the estimates with `is_unidentified` are NaN and get no limits."""
        value, se = np.where(is_unidentified, np.nan, [self.value, self.se])
        return replace(self, value=value, se=se, is_tested=self.is_tested & ~is_unidentified)

    def exclude_covariates_from_tests(self, data: Data) -> Estimates:
        """Set `is_covariate`, for estimates of the intercept and the coefficients of `data`."""
        is_covariate = np.zeros(data.p + 1, bool)
        is_covariate[1:][data.covariates] = True
        return replace(self, is_covariate=is_covariate)

    def add_variance(
        self, factor: Array | None = None, independent: Array | float = 0.0
    ) -> Estimates:
        """Return a copy with factor @ factor.T + diag(independent) added to the covariance."""
        added_factor = np.empty((len(self.value), 0)) if factor is None else factor
        se = np.sqrt(self.se**2 + sum_row_squares(added_factor) + independent)
        return replace(
            self,
            se=se,
            build_factor=lambda: np.hstack([self.build_factor(), added_factor]),
            is_tested=self.is_tested | (se > 0),
            independent_variance=self.independent_variance + independent,
        )


@dataclass(frozen=True)
class InferenceResult:
    """Estimates of true values, with the descriptions of their model that tables report."""

    estimates: Estimates
    assumption: str  # about the true function or coefficients
    noise_name: str  # of the noise model, such as "robust"


def apply_delta_method(fit: Fit, step: int, value: Array, jacobian: Jacobian) -> Estimates:
    """Return the estimates `value` with the delta-method covariance J Σ Jᵀ.

    J is their `jacobian` with respect to √w·y, and Σ the error covariance of `fit` at `step`.
    """
    noise = fit.get_covariance(step)
    return propagate_errors(noise, fit.get_rounding_error_bound(step), value, jacobian)


def propagate_errors(
    noise: CovarianceStructure, rounding_allowance: float, value: Array, jacobian: Jacobian
) -> Estimates:
    """Return estimates with the delta-method covariance J Σ Jᵀ.

    Parameters
    ----------
    noise : CovarianceStructure
        Σ, the covariance of the noise in y.
    rounding_allowance : float
        A bound on the rounding error of y, which widens the limits; 0 unless σ is negligible.
    value : ndarray of shape (m,)
        The estimates.
    jacobian : Jacobian of shape (m, n)
        J, their derivatives with respect to the weighted y.
    """
    covariance_factor, scale = noise.compute_covariance_factor(jacobian)
    factor_norms = covariance_factor.row_norms()
    jacobian_norms = factor_norms if covariance_factor is jacobian else jacobian.row_norms()
    return Estimates(
        value=value,
        se=scale * factor_norms,
        build_factor=lambda: scale * covariance_factor.factor(),
        df_source=partial(noise.compute_df, jacobian),
        is_tested=jacobian_norms > 0,
        allowance=rounding_allowance * jacobian_norms if rounding_allowance else 0.0,
    )


def compute_joint_covariance_factor(fit: Fit, step: int, jacobian: Jacobian) -> Array | None:
    """Return a covariance factor that includes the noise of jointly fitted responses, as in PLS2.

    It has a row for each row of `jacobian`, a Jacobian of `fit` at `step`. The result is None if
    no other response contributes noise.
    """
    parameter_factor = get_joint_parameter_factor(fit, step)
    if parameter_factor is None:
        return None
    return cast(SpectralJacobian, jacobian).functionals.apply_to_parameters(parameter_factor)


def estimate_coefficients(fit: Fit, step: int, contrasts: Array | None = None) -> Estimates:
    """Return the intercept and coefficients of `fit` at `step`, with delta-method covariance.

    With `contrasts`, of shape (contrast_count, 1 + p), return these linear combinations instead.
    """
    value = fit.path.coefficients(step)
    jacobian = fit.get_coefficient_jacobian(step)
    coefficients = apply_delta_method(fit, step, value, jacobian)
    joint_factor = compute_joint_covariance_factor(fit, step, jacobian)
    if joint_factor is not None:
        coefficients = coefficients.with_factor(joint_factor)
    if contrasts is None:
        return coefficients.exclude_covariates_from_tests(fit.data)

    noise = fit.get_covariance(step)

    def compute_contrast_df() -> Array | float:
        return noise.compute_df(MatrixJacobian(jacobian.apply_transposed(contrasts.T).T))

    factor = contrasts @ coefficients.build_factor()
    estimates = Estimates.from_factor(contrasts @ value, factor, noise.df)
    absolute_contrasts = np.abs(contrasts)
    return replace(
        estimates,
        df_source=noise.df if noise.is_iid else compute_contrast_df,
        # Errors that cancel exactly, as between duplicate columns, leave only rounding error.
        is_tested=estimates.se > _CONTRAST_SE_RTOL * (absolute_contrasts @ coefficients.se),
        allowance=absolute_contrasts @ np.full(len(value), coefficients.allowance),
    )
