"""Inference on sparse coefficients by the bias-corrected ridge projection of Bühlmann (2013).

Let U diag(s) Vᵀ be the singular value decomposition of the whitened, scaled X. The minimum-norm
least-squares estimate has the expectation V Vᵀ β. Its bias is evaluated at a scaled-lasso estimate
of β, the pilot, and subtracted. Each interval is then widened by a bound on the remaining bias.

An argument `mixed_model` holds the whitened data (s² as `eigenvalues`, and z = Uᵀy), and `basis`
holds the scaling of the columns and the unpenalized block.
"""

import warnings
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
lazy from sklearn.linear_model import lars_path

from .. import limits
from ..bases.linear import LinearBasis
from ..utils.arrays import TIE_RTOL, TINY, Array, divide_or_zero, sum_row_squares
from .estimates import Estimates
from .mixed_model import DiagonalizedMixedModel
from .posterior import Posterior

# Numerical tolerances
_DUPLICATE_ATOL = 1e-6  # unit-norm columns this close are equal up to single precision
_FINGERPRINT_SIZE = 8  # random projections by which columns are compared
_INTERPOLATION_POINT_COUNT = 257  # penalties tried between two knots of the lasso path

# Cost thresholds
_MAX_PROJECTION_FLOPS = 2e11  # a few seconds; above it, the entries of V Vᵀ are bounded instead
_INITIAL_LARS_ITERATIONS = 16  # of the first attempt at the lasso path
_LARS_ITERATION_GROWTH = 4  # factor by which each further attempt is longer

# Statistical constants
# Heuristic: the number of noise standard deviations by which the lasso may prefer the wrong one of
# two similar columns.
_MISSELECTION_Z_SCORE = 3.5
_PILOT_ERROR_EXPONENT = 0.45  # the pilot's error is taken to be σ (log p / n) to this power


@dataclass(frozen=True, eq=False)
class _Pilot:
    """The scaled-lasso estimate at which the bias is evaluated."""

    coefficients: Array  # (p,), of the scaled columns
    sigma: float  # the noise standard deviation
    scaled_sigma: float  # `sigma` divided by the largest standard deviation of a whitened column
    error_bound: float  # the assumed size of the error of `coefficients`
    Z: Array  # (rank + 1, p), the standardized design that the lasso was fitted to
    has_duplicate: Array  # (p,), whether each column equals another up to sign


class _DebiasedValues(NamedTuple):
    """Debiased estimates and their error terms, with one entry or row for each estimate."""

    value: Array
    factor: Array  # F such that the covariance is σ² F Fᵀ
    bias_bound: Array
    unspanned_ss: Array  # squared norm of the contrast's part outside the row space of X


def compute_right_vectors(mixed_model: DiagonalizedMixedModel) -> Array:
    """Return V, the right singular vectors of the whitened, scaled X, of shape (p, rank)."""
    assert isinstance(mixed_model.basis, LinearBasis)
    _, V = mixed_model.basis.right_factors
    if mixed_model.rotation is None:
        return V.matrix @ V.rotation
    return V.matrix @ (V.rotation @ mixed_model.rotation)


def estimate_debiased(
    posterior: Posterior,
    contrasts: Array | None,
    known_sigma: float | None,
    min_sigma: float,
    df: float,
) -> Estimates:
    """Estimate the intercept and the coefficients, or contrasts of them, assuming sparsity.

    Parameters
    ----------
    posterior : Posterior
        The posterior under a normal prior on the scaled coefficients. It supplies the whitened
        data, and the variance of any part of a contrast that X does not span.
    contrasts : ndarray of shape (contrast_count, 1 + p) or None
        Linear combinations of the intercept and the coefficients. With None, each is estimated
        individually, and the coefficients of duplicated columns are NaN.
    known_sigma : float or None
        The noise standard deviation, or None to take the scaled lasso's estimate.
    min_sigma : float
        A lower bound on the scaled lasso's estimate of σ.
    df : float
        The degrees of freedom of the t statistics.
    """
    mixed_model = posterior.mixed_model
    basis = mixed_model.basis
    assert isinstance(basis, LinearBasis)
    V = compute_right_vectors(mixed_model)
    pilot = _fit_pilot(mixed_model, V, known_sigma, min_sigma)
    if contrasts is None:
        debiased = _debias_coefficients(mixed_model, basis, V, pilot)
    else:
        debiased = _debias_contrasts(mixed_model, basis, V, pilot, contrasts)
    estimates = Estimates.from_factor(debiased.value, pilot.sigma * debiased.factor, df)
    estimates = estimates.add_variance(independent=posterior.prior_variance * debiased.unspanned_ss)
    estimates = replace(estimates, allowance=debiased.bias_bound)
    if contrasts is None:
        return estimates.mask_unidentified(np.r_[False, pilot.has_duplicate])
    return estimates


def _fit_pilot(
    mixed_model: DiagonalizedMixedModel, V: Array, known_sigma: float | None, min_sigma: float
) -> _Pilot:
    """Fit the scaled lasso to the whitened data, whose right singular vectors are V.

    σ is `known_sigma`, or if that is None the lasso's estimate, but at least `min_sigma`.
    """
    p = len(V)
    # `contrast_count` is the number of error contrasts: rows less unpenalized coefficients.
    n = mixed_model.contrast_count + 1
    singular_values = np.sqrt(mixed_model.eigenvalues)
    # These rank + 1 rows have the same cross-products as the whitened data.
    Z = np.vstack([singular_values[:, None] * V.T, np.zeros(p)])
    response = np.r_[mixed_model.z, np.sqrt(mixed_model.remainder_ss)]
    column_sd = np.linalg.norm(Z, axis=0) / np.sqrt(mixed_model.contrast_count)
    Z *= divide_or_zero(1, column_sd)
    is_redundant, has_duplicate = _find_duplicate_columns(Z)
    Z[:, is_redundant] = 0  # with duplicate columns, least angle regression leaves the lasso path
    coefficients, lasso_sigma = fit_scaled_lasso(Z, response, n)
    sigma = known_sigma or max(lasso_sigma, min_sigma)
    scaled_sigma = sigma / column_sd.max(initial=TIE_RTOL)
    return _Pilot(
        coefficients=divide_or_zero(coefficients, column_sd),
        sigma=sigma,
        scaled_sigma=scaled_sigma,
        error_bound=scaled_sigma * (np.log(max(p, 2)) / n) ** _PILOT_ERROR_EXPONENT,
        Z=Z,
        has_duplicate=has_duplicate,
    )


def _debias_contrasts(
    mixed_model: DiagonalizedMixedModel,
    basis: LinearBasis,
    V: Array,
    pilot: _Pilot,
    contrasts: Array,
) -> _DebiasedValues:
    """Estimate each contrast's part in the span of V by least squares, and the rest by `pilot`."""
    singular_values = np.sqrt(mixed_model.eigenvalues)
    scaled = basis.scale_contrasts(contrasts)
    unpenalized = contrasts @ basis.unpenalized_features.expand_coefficients(len(V))
    coordinates = scaled @ V - unpenalized @ mixed_model.coupling
    unspanned = scaled - scaled @ V @ V.T
    value = (
        unpenalized @ mixed_model.unpenalized_coef
        + coordinates @ (mixed_model.z / singular_values)
        + unspanned @ pilot.coefficients
    )
    unpenalized_factor = unpenalized @ mixed_model.unpenalized_factor
    return _DebiasedValues(
        value=value,
        factor=np.hstack([unpenalized_factor, coordinates / singular_values]),
        bias_bound=pilot.error_bound * np.abs(unspanned).max(axis=1),
        unspanned_ss=sum_row_squares(unspanned),
    )


def _debias_coefficients(
    mixed_model: DiagonalizedMixedModel, basis: LinearBasis, V: Array, pilot: _Pilot
) -> _DebiasedValues:
    """Estimate the intercept and each coefficient, in the units of the data."""
    p = len(V)
    singular_values = np.sqrt(mixed_model.eigenvalues)
    # The intercept and the covariates depend on all penalized coefficients, so they are contrasts.
    unpenalized = _debias_contrasts(mixed_model, basis, V, pilot, basis.unpenalized_contrasts)
    unpenalized_count = len(unpenalized.value)

    # Dividing by the diagonal of V Vᵀ leaves only the bias that is due to the other coefficients.
    multiplier = basis.scaling.multiplier
    correction_scale = divide_or_zero(multiplier, sum_row_squares(V))
    correction = V @ (mixed_model.z / singular_values - pilot.coefficients @ V)
    value = pilot.coefficients * multiplier + correction_scale * correction
    padding = [(0, 0), (unpenalized.factor.shape[1] - len(singular_values), 0)]
    factor = np.pad(correction_scale[:, None] * V / singular_values, padding)
    bias_bound = correction_scale * np.maximum(
        pilot.error_bound * _compute_max_off_diagonal(V), _bound_misselection_bias(pilot, V)
    )

    # Indices into the stacked (unpenalized, penalized) estimates, in the order of the columns.
    order = np.r_[0, unpenalized_count + np.arange(p)]
    order[basis.unpenalized_indices] = np.arange(unpenalized_count)
    return _DebiasedValues(
        value=np.r_[unpenalized.value, value][order],
        factor=np.vstack([unpenalized.factor, factor])[order],
        bias_bound=np.r_[unpenalized.bias_bound, bias_bound][order],
        unspanned_ss=np.r_[unpenalized.unspanned_ss, np.zeros(p)][order],
    )


def _bound_misselection_bias(pilot: _Pilot, V: Array) -> Array:
    """Return the bias of each coefficient if the lasso selected a correlated column instead.

    The closer two columns are, the more of an effect the noise can transfer between them.
    """
    Z = pilot.Z
    column_ss = sum_row_squares(Z.T)
    bias = np.zeros(len(V))
    for selected_index in np.flatnonzero(pilot.coefficients):
        squared_distances = (
            column_ss + column_ss[selected_index] - 2 * np.abs(Z[:, selected_index] @ Z)
        )
        distances = np.sqrt(squared_distances.clip(TINY))  # up to the sign of a column
        max_transfer = np.minimum(
            abs(pilot.coefficients[selected_index]),
            _MISSELECTION_Z_SCORE * pilot.scaled_sigma / distances,
        )
        transfer_bias = max_transfer * np.abs(V @ V[selected_index])
        # The selected column gets the largest bias of any other column.
        transfer_bias[selected_index] = 0
        transfer_bias[selected_index] = transfer_bias.max()
        bias = np.maximum(bias, transfer_bias)
    return bias


def _find_duplicate_columns(Z: Array) -> tuple[Array, Array]:
    """Find the nonzero columns of the standardized Z that are equal up to sign.

    Return two masks: all but one column of each set of duplicates, and all columns of those sets.
    """
    fingerprints = np.random.default_rng(0).normal(size=(_FINGERPRINT_SIZE, len(Z))) @ Z
    fingerprints *= np.sign(fingerprints[0]) * divide_or_zero(1, np.linalg.norm(Z, axis=0))
    order = np.argsort(fingerprints[0])  # makes duplicates adjacent
    neighbor_distances = np.abs(np.diff(fingerprints[:, order])).max(axis=0, initial=0)
    is_duplicate_pair = (neighbor_distances < _DUPLICATE_ATOL) & fingerprints[:, order[1:]].any(
        axis=0
    )
    equals_previous = np.r_[False, is_duplicate_pair]
    equals_next = np.r_[is_duplicate_pair, False]
    ranks = np.argsort(order)
    return equals_previous[ranks], (equals_previous | equals_next)[ranks]


def _compute_max_off_diagonal(V: Array) -> Array:
    """Return the largest absolute off-diagonal entry in each row of V Vᵀ.

    Above `_MAX_PROJECTION_FLOPS` operations, return the Cauchy–Schwarz bound on each instead.
    """
    p = len(V)
    if V.size * p > _MAX_PROJECTION_FLOPS:
        norms = np.sqrt(sum_row_squares(V))
        return norms * norms.max()
    V = V.astype(np.float32)
    maxima = np.zeros(p)
    for rows in limits.split_rows(p, p, 128):
        chunk = V[rows] @ V[rows.start :].T  # by symmetry, the upper triangle is enough
        np.abs(chunk, out=chunk)
        np.fill_diagonal(chunk, 0)
        maxima[rows] = np.maximum(maxima[rows], chunk.max(axis=1))
        maxima[rows.start :] = np.maximum(maxima[rows.start :], chunk.max(axis=0))
    return maxima


def fit_scaled_lasso(Z: Array, response: Array, n: int) -> tuple[Array, float]:
    """Return the coefficients and the residual σ of the lasso with penalty σ √(2 log p / n).

    Z has p standardized columns. Z and `response` need not have n rows, only the cross-products of
    the n observations.
    """
    p = Z.shape[1]
    response_rms = float(np.sqrt(response @ response / n))
    if response_rms == 0:
        return np.zeros(p), 0.0
    response = response / response_rms
    penalty_per_sigma = np.sqrt(2 * np.log(max(p, 2)) / n)
    # The solution is usually early on the path, so the path is extended only as required.
    max_iter = _INITIAL_LARS_ITERATIONS
    while True:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # a dependent column was skipped
            penalties, _, path = lars_path(Z, response, method="lasso", max_iter=max_iter)
        penalties = penalties * len(response) / n
        residuals = response[:, None] - Z @ path
        required_penalties = penalty_per_sigma * np.linalg.norm(residuals, axis=0) / np.sqrt(n)
        is_past_solution = penalties <= required_penalties
        is_path_complete = len(penalties) <= max_iter
        if is_past_solution.any() or is_path_complete or max_iter > 2 * n:
            break
        max_iter *= _LARS_ITERATION_GROWTH

    # The path is linear between its knots, so interpolate between the two around the solution.
    last_knot = int(is_past_solution.argmax()) if is_past_solution.any() else len(penalties) - 1
    knots = [max(last_knot - 1, 0), last_knot]
    fractions = np.linspace(0, 1, _INTERPOLATION_POINT_COUNT)
    knot_weights = np.vstack([1 - fractions, fractions])
    sigmas = np.linalg.norm(residuals[:, knots] @ knot_weights, axis=0) / np.sqrt(n)
    best_index = np.argmin(np.abs(penalties[knots] @ knot_weights - penalty_per_sigma * sigmas))
    coefficients = response_rms * path[:, knots] @ knot_weights[:, best_index]
    return coefficients, response_rms * float(sigmas[best_index])
