"""Approximation of logistic regression by weighted least squares, for tests on a binary response.

A probability is nonlinear in the inputs, and a linear model of it would attribute the curvature to
columns that have no effect. So the tests use the working response of iteratively reweighted least
squares, on the scale of the log odds.
"""

import numpy as np
from scipy import special

from .. import limits
from ..bases.tall import get_linear_basis
from ..covariance.structures import NoiseSpec
from ..filters.ridge import LEAST_SQUARES
from ..solvers.dispatch import SpectralDesign
from ..utils.arrays import TINY, Array
from .fit import Fit

# Numerical tolerances
_LOG_ODDS_ATOL = 1e-3  # Newton's method has converged when no row's log odds changes by more
_MAX_LOG_ODDS_STEP = 5.0  # a longer Newton step is scaled down to this change in log odds
_MIN_WEIGHT = 1e-8  # of a row whose probability is nearly 0 or 1
_MIN_PENALTY = 1e-8  # the ridge penalty stays between this and its reciprocal

# Cost thresholds
_MAX_ITERATIONS = 60  # of Newton's method

# Statistical constants
# A weak ridge penalty that keeps the intercept and the covariates finite under separation.
_COVARIATE_PENALTY = 0.01


def linearize_logistic(fit: Fit) -> Fit:
    """Return the least-squares fit, with σ = 1, that approximates the logistic likelihood.

    The larger of the two values of `fit.y` is the positive class. The expansion is to second order
    about the ridge fit whose penalty maximizes the marginal likelihood. The probability of a class
    determines its variance, so any precision weights of `fit` are ignored.
    """
    data = fit.data.with_weights(np.ones(fit.data.n)) if fit.data.is_weighted else fit.data
    basis = get_linear_basis(data, scale=True)
    y = (fit.y == fit.y.max()).astype(float)
    penalty_factors = np.r_[np.zeros(data.unpenalized.size), 1 / basis.spectrum.values]
    limits.require_memory(
        3 * data.n * len(penalty_factors), "Logistic regression on a binary y", "Use fewer rows."
    )
    vectors = np.vstack([chunk for _, chunk in basis.iter_full_vector_blocks()])
    log_odds = _fit_ridge_log_odds(vectors, penalty_factors, y)
    residuals, weights = _compute_residuals_and_weights(log_odds, y)
    weighted_data = data.with_weights(weights)
    weighted_basis = get_linear_basis(weighted_data, scale=True)
    design = SpectralDesign(weighted_data, LEAST_SQUARES, weighted_basis)
    path = design.fit(log_odds + residuals / weights)
    return Fit(design, path, NoiseSpec(1.0), fit.splits, fit.declared_dependence)


def _compute_residuals_and_weights(log_odds: Array, y: Array) -> tuple[Array, Array]:
    """Return y − p and the Bernoulli variances p (1 − p), where p = expit(log_odds)."""
    probabilities = special.expit(log_odds)
    return y - probabilities, (probabilities * (1 - probabilities)).clip(_MIN_WEIGHT)


def _fit_ridge_log_odds(vectors: Array, penalty_factors: Array, y: Array) -> Array:
    """Fit a ridge logistic regression by Newton's method, and return the log odds of each row.

    After each iteration, the evidence update of MacKay (1992) re-estimates the penalty.

    Parameters
    ----------
    vectors : ndarray of shape (n, k)
        Orthonormal regressors.
    penalty_factors : ndarray of shape (k,)
        The relative penalty on each coefficient; 0 for the intercept and the covariates.
    y : ndarray of shape (n,)
        The 0/1 response.
    """
    coefficients = np.zeros(len(penalty_factors))
    penalty = float(len(penalty_factors))
    is_unpenalized = penalty_factors == 0
    for _ in range(_MAX_ITERATIONS):
        residuals, weights = _compute_residuals_and_weights(vectors @ coefficients, y)
        penalties = penalty * penalty_factors + is_unpenalized * _COVARIATE_PENALTY / len(y)
        covariance = np.linalg.inv(vectors.T * weights @ vectors + np.diag(penalties))
        newton_step = covariance @ (residuals @ vectors - penalties * coefficients)
        max_change = np.abs(vectors @ newton_step).max()
        if max_change < _LOG_ODDS_ATOL:
            break
        coefficients += newton_step * min(1, _MAX_LOG_ODDS_STEP / max_change)
        effective_dof = np.sum(~is_unpenalized * (1 - penalties * covariance.diagonal()))
        squared_norm = coefficients**2 @ penalty_factors + TINY
        penalty = float(np.clip(effective_dof / squared_norm, _MIN_PENALTY, 1 / _MIN_PENALTY))
    return vectors @ coefficients
