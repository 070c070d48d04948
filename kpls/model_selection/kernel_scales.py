"""A kernel scale for each input (automatic relevance determination), by REML.

The *scale* of an input is its inverse length scale: the factor by which it is multiplied before the
kernel is applied. A vector `parameters` has the logs of the p scales, followed by the logs of two
variance ratios: that of the function and that of the error shared by a group, each over σ².
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import minimize
lazy from scipy.spatial.distance import cdist

from ..kernels.functions import Kernel
from ..kernels.matrix import KernelMatrix
from ..linalg.lapack import call_lapack
from ..utils.arrays import TINY, Array, normalize_columns
from ..utils.parallel import limit_blas_threads
from .kernel_widths import WidthSearch

# Numerical tolerances
_GRADIENT_ATOL = 0.05  # of the deviance, at which L-BFGS stops
_RANK_ATOL = 0.05**4  # on the singular values of some rows of an orthonormal matrix

# Cost thresholds
MAX_SCALED_INPUTS = 40  # the most inputs for which scales are learned by default
_MAX_ITERATIONS = 40  # of L-BFGS
_MAX_STEPWISE_PASSES = 2

# Statistical constants, all heuristic
_LOG_SCALE_PRIOR_SD = 2.0  # of a log scale about the mean of them all
_LOG_SCALE_BOUNDS = np.log([1e-3, 1e2])  # relative to the scale of the median heuristic
_LOG_RATIO_BOUNDS = np.log([1e-3, 1e7])
_INITIAL_LOG_RATIOS = 1.0, 0.0
# An active input costs this much deviance, plus the 2 log p that the best of p null inputs gains.
_INPUT_DEVIANCE_PENALTY = 6
# For an inactive input: n times the prior variance of its slope, over 3σ².
_INACTIVE_SLOPE_VARIANCE = 0.5
# An inactive input gets the scale of an active one times their correlation to this power.
_CORRELATION_EXPONENT = 16
_RESTART_INPUT_COUNT = 5  # with more active inputs, the search is repeated from this many


def learn_scales(search: WidthSearch, y: Array) -> Kernel:
    """Return the kernel with the REML gamma for each input, on the subsample of `search`.

    `y` is the response at all rows. The log scales are shrunk towards their mean.
    """
    deviance = _RestrictedDeviance(search, y)
    parameters = deviance.optimize_parameters(deviance.initial_parameters)
    return deviance.build_kernel(np.exp(parameters[:-2]))


def learn_sparse_scales(search: WidthSearch, y: Array) -> Kernel:
    """Return the kernel of `learn_scales` after stepwise selection of the inputs.

    Selection keeps overfitted scales from biasing σ downwards. Inactive inputs keep a scale that is
    large enough for the data, and not the prior, to determine their linear trends.
    """
    deviance = _RestrictedDeviance(search, y)
    parameters = deviance.optimize_parameters(deviance.initial_parameters)
    selection = _select_inputs(deviance, parameters, np.ones(deviance.input_count, dtype=bool))
    if selection.is_active.sum() > _RESTART_INPUT_COUNT:
        # Many small scales can jointly fit the noise, so that no single one can be dropped.
        log_scales = selection.parameters[:-2]
        is_leading = log_scales >= np.sort(log_scales)[-_RESTART_INPUT_COUNT]
        min_log_scale = deviance.median_log_scale + _LOG_SCALE_BOUNDS[0]
        start = np.r_[np.where(is_leading, log_scales, min_log_scale), _INITIAL_LOG_RATIOS]
        parameters = deviance.optimize_parameters(start, is_fixed=~is_leading)
        restarted = _select_inputs(deviance, parameters, is_leading)
        if restarted.penalized_deviance < selection.penalized_deviance:
            selection = restarted

    _, parameters, is_active = selection
    log_scales = parameters[:-2]
    # An input that was dropped in favor of a near copy may be the one that has the effect.
    Z = normalize_columns(deviance.points - deviance.points.mean(axis=0))
    similarities = (Z.T @ Z) ** _CORRELATION_EXPONENT
    inherited_scales = (similarities * is_active * np.exp(log_scales)).max(axis=1) * ~is_active
    scales = np.exp(np.maximum(log_scales, deviance.compute_inactive_log_scale(parameters)))
    return deviance.build_kernel(np.maximum(scales, inherited_scales))


class _InputSelection(NamedTuple):
    """The result of a stepwise selection of inputs."""

    penalized_deviance: float
    parameters: Array
    is_active: Array  # for each input


def _select_inputs(
    deviance: _RestrictedDeviance, parameters: Array, is_active: Array
) -> _InputSelection:
    """Drop or add one input at a time, from this start. `is_active` is updated in place."""
    penalty = _INPUT_DEVIANCE_PENALTY + 2 * np.log(deviance.input_count)
    for _ in range(_MAX_STEPWISE_PASSES):
        was_active = is_active.copy()
        value = deviance.factorize_covariance(parameters).deviance
        for index in np.argsort(parameters[:-2]):
            if is_active[index]:
                candidates = [deviance.compute_inactive_log_scale(parameters)]
                max_increase = penalty
            else:  # try the largest scale, and about a seventh of it
                max_log_scale = parameters[:-2].max()
                candidates = [max_log_scale, max_log_scale - 2]
                max_increase = -penalty
            for log_scale in candidates:
                trial = parameters.copy()
                trial[index] = log_scale
                trial_value = deviance.factorize_covariance(trial).deviance
                if trial_value - value < max_increase:
                    parameters = trial
                    value = trial_value
                    is_active[index] = not is_active[index]
                    break
        if (is_active == was_active).all():
            break
        parameters = deviance.optimize_parameters(parameters, is_fixed=~is_active)
    value = deviance.factorize_covariance(parameters).deviance
    return _InputSelection(value + penalty * is_active.sum(), parameters, is_active)


class _CovarianceFactorization(NamedTuple):
    """The Gaussian process at one vector of parameters. The arrays have shape (n, n)."""

    deviance: float
    cholesky: Array  # the lower factor of the covariance of y over σ²
    kernel_matrix: Array
    kernel_slopes: Array  # −2 ∂k/∂(squared distance); for "laplacian", −∂k/∂(L1 distance)


class _RestrictedDeviance:
    """−2 log restricted likelihood of a Gaussian process, with σ² profiled out.

    It uses n rows of the subsample of `search`: one from each set of replicates of `y`.

    Attributes
    ----------
    points : ndarray of shape (n, input_count)
        The inputs, without covariates, before they are multiplied by their scales.
    Q : ndarray of shape (n, k)
        An orthonormal basis of the unpenalized functions.
    residuals : ndarray of shape (n,)
        The weighted residuals of y on those functions, with unit norm.
    median_log_scale : float
        The log of the common scale under the median heuristic.
    """

    def __init__(self, search: WidthSearch, y: Array):
        data = search.data
        dependence = search.dependence.identify_replicates(y)
        rows = np.arange(data.n)[dependence.find_unit_rows(search.rows)]
        self.points = KernelMatrix(data, search.kernel, search.scale).points[rows]
        self.input_count = self.points.shape[1]
        self.kernel = replace(search.kernel, gamma=1.0)
        sqrt_weights = data.sqrt_weights[rows] / np.sqrt(data.weights.mean())
        self.weight_products = np.outer(sqrt_weights, sqrt_weights)
        unit_dependence = search.dependence.subset(search.rows[rows])
        self.shared_covariance = unit_dependence.build_shared_error_covariance()

        # The unpenalized functions may lose rank on these rows.
        Q, singular_values, _ = np.linalg.svd(data.unpenalized.vectors[rows], full_matrices=False)
        self.Q = Q[:, singular_values > _RANK_ATOL]
        residuals = data.unpenalized.regress_out(y[search.rows])[1][rows]
        self.residuals = residuals / (np.linalg.norm(residuals) or 1)

        self.median_log_scale = np.log(search.compute_gamma(0)) / self.kernel.distance_power
        log_scales = np.full(self.input_count, self.median_log_scale)
        self.initial_parameters = np.r_[log_scales, _INITIAL_LOG_RATIOS]

    def compute_inactive_log_scale(self, parameters: Array) -> float:
        """Return the log scale at which a slope's prior variance is near its sampling variance."""
        log_scale = float(np.log(_INACTIVE_SLOPE_VARIANCE / len(self.points)) - parameters[-2]) / 2
        # Without signal that would be so large that the kernel could fit the noise.
        return min(log_scale, self.median_log_scale - 1)

    def build_kernel(self, scales: Array) -> Kernel:
        """Return the kernel whose gammas correspond to the `scales` of the inputs."""
        gammas = scales**self.kernel.distance_power
        return replace(self.kernel, gammas=tuple(gammas.tolist()), is_learned=True)

    def optimize_parameters(self, start: Array, is_fixed: Array | None = None) -> Array:
        """Minimize the deviance by L-BFGS-B from the parameters `start`.

        The scales marked by `is_fixed` keep their values. Without it, a Gaussian prior shrinks the
        log scales towards their mean.
        """
        scale_bounds = [self.median_log_scale + _LOG_SCALE_BOUNDS] * self.input_count
        bounds = np.array(scale_bounds + [_LOG_RATIO_BOUNDS] * 2)
        if is_fixed is not None:
            bounds[:-2][is_fixed] = start[:-2][is_fixed, None]

        def compute_objective(parameters: Array) -> tuple[float, Array]:
            value, gradient = self(parameters)
            if is_fixed is not None:
                return value, gradient
            log_scales = parameters[:-2]
            z_scores = np.r_[log_scales - log_scales.mean(), 0, 0] / _LOG_SCALE_PRIOR_SD
            return value + z_scores @ z_scores, gradient + 2 * z_scores / _LOG_SCALE_PRIOR_SD

        options = {
            "maxiter": _MAX_ITERATIONS,
            "gtol": _GRADIENT_ATOL,
            "ftol": _GRADIENT_ATOL / 10 / len(self.points),
        }
        # The BLAS thread pools of NumPy and SciPy would alternate, and spin while they wait.
        with limit_blas_threads():
            return minimize(compute_objective, start, jac=True, bounds=bounds, options=options).x

    def factorize_covariance(self, parameters: Array) -> _CovarianceFactorization:
        """Return the deviance at `parameters`, with the matrices that its gradient needs."""
        n, k = self.Q.shape
        Z = self.points * np.exp(parameters[:-2])
        signal_ratio, shared_ratio = np.exp(parameters[-2:])
        if self.kernel.name == "laplacian":
            K = np.exp(-cdist(Z, Z, "cityblock"))
            slopes = K
        else:
            K, slopes = self.kernel.evaluate_radial(cdist(Z, Z, "sqeuclidean"))
        V = signal_ratio * K * self.weight_products + shared_ratio * self.shared_covariance
        V.flat[:: n + 1] += 1
        L = call_lapack("dpotrf", V.T, lower=True, overwrite_a=True)[0]
        columns = np.column_stack([self.Q, self.residuals])
        whitened = call_lapack("dtrtrs", L, columns, lower=True)[0]
        # R's diagonal gives det(QᵀV⁻¹Q) and, last, the norm of the generalized residuals.
        log_norms = np.log(np.abs(np.linalg.qr(whitened).R.diagonal()).clip(TINY))
        half_deviance = np.log(L.diagonal()).sum() + log_norms[:-1].sum() + (n - k) * log_norms[-1]
        return _CovarianceFactorization(2 * float(half_deviance), L, K, slopes)

    def __call__(self, parameters: Array) -> tuple[float, Array]:
        """Return the deviance and its gradient at `parameters`."""
        n, k = self.Q.shape
        Z = self.points * np.exp(parameters[:-2])
        signal_ratio, shared_ratio = np.exp(parameters[-2:])
        value, L, K, slopes = self.factorize_covariance(parameters)

        # P is updated in place: V⁻¹, then the REML projection, then the gradient with respect to V.
        P = call_lapack("dpotri", L, lower=True, overwrite_c=True)[0].T
        P += np.triu(P, 1).T
        PQ = P @ self.Q
        P -= PQ @ np.linalg.solve(self.Q.T @ PQ, PQ.T)
        Py = P @ self.residuals
        P -= np.outer((n - k) / max(Py @ self.residuals, TINY) * Py, Py)

        shared_gradient = shared_ratio * np.vdot(P, self.shared_covariance)
        P *= self.weight_products
        signal_gradient = signal_ratio * np.vdot(P, K)
        P *= slopes
        if self.kernel.name == "laplacian":
            distance_sums = np.array([np.vdot(P, np.abs(z[:, None] - z)) for z in Z.T])
        else:  # Σᵢₖ Pᵢₖ (zᵢ − zₖ)² for each input, without an array of all the differences
            distance_sums = 2 * (P.sum(axis=0) @ Z**2 - (P @ Z * Z).sum(axis=0))
        return value, np.r_[-signal_ratio * distance_sums, signal_gradient, shared_gradient]
