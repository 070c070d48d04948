"""The error covariance between responses that are fitted jointly, as by PLS2.

The estimates for one such response also depend on the errors of the other responses.
"""

from dataclasses import replace

import numpy as np

from ..core.capabilities import SupportsJointResponses, supports
from ..inference.fit import Fit, ResponseFolds
from ..utils.arrays import Array, factor_covariance, normalize_columns


def _build_response_fits(fit: Fit) -> list[Fit]:
    """Return a `Fit` for each response of the joint model, with that response's held-out errors."""
    paths = fit.path.get_joint_paths()
    assert fit.shared_folds is not None  # joint responses are adjacent columns of one validator
    validator, column = fit.shared_folds
    first_column = column - paths.index(fit.path)
    return [
        replace(fit, path=path, shared_folds=ResponseFolds(validator, first_column + index))
        for index, path in enumerate(paths)
    ]


def estimate_noise_correlation(fit: Fit, step: int) -> tuple[Array, Array]:
    """Return σ of the q responses fitted jointly with `fit`, and their residual correlations.

    The shapes are (q,) and (q, q), and the response of `fit` is included.
    """
    fits = _build_response_fits(fit)
    residuals = np.column_stack([response_fit.compute_residuals(step) for response_fit in fits])
    normalized = normalize_columns(residuals)
    correlation = normalized.T @ normalized
    np.fill_diagonal(correlation, 1)
    sigmas = np.array([response_fit.require_sigma(step) for response_fit in fits])
    return sigmas, correlation


def get_joint_parameter_factor(fit: Fit, step: int) -> Array | None:
    """Return F such that the parameters of `fit` have covariance F Fᵀ under all responses' errors.

    The parameters are the unpenalized coefficients and the basis coordinates at `step`, and F has a
    row for each. All responses are assumed to share the heteroskedasticity and clustering of `fit`.
    Return None if `fit` is not joint, or if σ or its residuals are zero. F is cached on `fit`.
    """
    if not supports(fit.path, SupportsJointResponses):
        return None
    covariance = fit.get_covariance(step)
    if not covariance.sigma or fit.is_exact[step]:
        return None
    if step not in fit.joint_parameter_factors:
        sigmas, correlation = estimate_noise_correlation(fit, step)
        coordinate_jacobian = fit.path.build_sensitivity(step).build_coordinate_jacobian()
        coordinate_factor, scale = covariance.compute_covariance_factor(coordinate_jacobian)
        # Divide by this response's σ, because `response_factor` has the σ of each response.
        standardized_factor = coordinate_factor.factor() * scale / fit.sigma[step]
        response_factor = sigmas[:, None] * factor_covariance(correlation)
        # Each matrix maps the coordinates of one independent source of noise to the parameters.
        noise_maps = fit.path.build_noise_maps(step, response_factor)
        wide_factor = np.hstack([noise_map @ standardized_factor for noise_map in noise_maps])
        fit.joint_parameter_factors[step] = np.linalg.qr(wide_factor.T).R.T
    return fit.joint_parameter_factors[step]
