"""The reference Gaussian process: a model of the true regression function.

It is fitted to X and y alone, so intervals that rest on it do not depend on the selected step.
"""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from ..bases.basis import Basis
from ..bases.functionals import LinearFunctionals
from ..bases.kernel import KernelFeatureBasis
from ..bases.nystrom import build_linear_time_basis
from ..bases.spline import SplineBasis
from ..core.data import Data
from ..core.predictor import Predictor
from ..covariance.variance_function import VarianceFunction, is_univariate
from ..kernels.functions import Kernel, select_representative_rows
from ..kernels.matrix import KernelMatrix
from ..model_selection.kernel_scales import MAX_SCALED_INPUTS, learn_sparse_scales
from ..model_selection.kernel_widths import WidthSearch
from ..utils.arrays import Array
from .estimates import Estimates
from .fit import Fit
from .functionals import Functional, estimate_jump_allowance
from .mixed_model import DiagonalizedMixedModel, diagonalize, diagonalize_whitened
from .posterior import Posterior
from .prediction_limits import (
    ProcessLimits,
    ProcessObservationLimits,
    RelativeVariance,
    TrendVariance,
)

# Numerical tolerances
_RESIDUAL_VARIANCE_ATOL = 1e-6  # the floor of 1 − leverage, so that rounding is not amplified

# Cost thresholds
_MAX_MATERN_ROWS = 20_000  # the Matérn process is fitted to at most this many rows
_WIDTH_SEARCH_ROWS = 400  # the rows that choose its width, to which it is not sensitive

# Statistical constants, all heuristic
# The least factor on the prior variance in a band, if length scales were learned from the same y.
_LEARNED_SCALES_PRIOR_INFLATION = 6
# For a partial effect, the gamma of its input is multiplied by a factor and raised to at least a
# fraction of the largest gamma, and the prior variance is inflated.
_EFFECT_GAMMA_FACTOR = 3
_EFFECT_MIN_GAMMA_FRACTION = 0.3
_EFFECT_PRIOR_INFLATION = 2
# Small-sample correction for model misspecification: the predictive variance is multiplied by
# 1 + correction / contrast_count. The second correction is added if length scales were learned.
_SMALL_SAMPLE_CORRECTION = 6
_LEARNED_SCALES_CORRECTION = 3
# A posterior variance above this quantile of the leave-one-out variances indicates extrapolation.
_EXTRAPOLATION_QUANTILE = 0.9


class ReferenceGaussianProcess:
    """A Gaussian process regression with the noise setting and row dependence of a fit.

    Parameters
    ----------
    fit : Fit
        The source of the data. Exact copies of rows are dropped.
    basis : Basis or None
        The basis of the prior's kernel. For None it is a cubic spline if there is one input, and
        otherwise a Matérn 3/2 kernel, which assumes little smoothness.
    splines : bool
        If false, the Matérn kernel is also used for one input.

    Attributes
    ----------
    y, dependence, basis
        The response, the `RowDependence` and the basis of the rows that are used.
    posterior : Posterior
        The posterior distribution of the function.
    relative_variance : RelativeVariance or None
        The variance function of the errors, if they are heteroskedastic.
    is_saturated : bool
        Whether the process uses over half the degrees of freedom. Its residuals then say too little
        about the variance at each row, and no variance function is fitted to them.
    """

    def __init__(self, fit: Fit, basis: Basis | None, splines: bool = True):
        self.fit = fit
        self.y = fit.y
        self.dependence = fit.dependence
        self.relative_variance: RelativeVariance | None = None
        data = fit.data
        if (rows := fit.distinct_row_indices) is not None:
            data = data.subset(rows).with_copy_count(1)
            if basis is not None:
                basis = basis.rebuild(basis.data.subset(rows).with_copy_count(1))
            self.y = self.y[rows]
            self.dependence = self.dependence.subset(rows).simplify()
        if basis is None:
            uses_spline = splines and is_univariate(data.sample[1])
            basis = (
                SplineBasis(data, is_scaled=True) if uses_spline else self._build_matern_basis(data)
            )
        self.basis = basis.refine_basis(self._compute_filter_factors)
        self.posterior = self._fit_posterior()
        self.is_saturated = 2 * self.posterior.dof > self.posterior.mixed_model.contrast_count
        if fit.noise_spec.allows_heteroskedasticity and not self.is_saturated:
            self._fit_variance_function(self.posterior.mean, self.posterior.dof)

    def reestimate_variance_function(self, u: Array, dof: float) -> ReferenceGaussianProcess:
        """Return a copy whose variance function is fitted to the residuals of another model.

        That model has the random effects `u` in `posterior.mixed_model`, and `dof` DoF.
        """
        reweighted = copy(self)
        if self.fit.noise_spec.allows_heteroskedasticity:
            reweighted._fit_variance_function(u, dof)
        return reweighted

    def _build_matern_basis(self, data: Data) -> Basis:
        """Tune a Matérn kernel by REML. Large data, with `y` and `dependence`, are subsampled."""
        if len(data.covariates) == data.p:  # a spline's unpenalized linear term is no covariate
            data = data.with_covariates([])
        if data.n > _MAX_MATERN_ROWS:
            rows = np.sort(select_representative_rows(data.X, _MAX_MATERN_ROWS))
            data = data.subset(rows)
            self.y = self.y[rows]
            self.dependence = self.dependence.subset(rows)
        kernel = Kernel("matern", nu=1.5)
        search = WidthSearch(
            data, kernel, scale=True, dependence=self.dependence, max_rows=_WIDTH_SEARCH_ROWS
        )
        if 1 < data.p - len(data.covariates) <= MAX_SCALED_INPUTS:
            kernel = learn_sparse_scales(search, self.y)
        else:
            kernel = replace(kernel, gamma=search.maximize_reml(self.y))
        return build_linear_time_basis(KernelMatrix(data, kernel, scale_power=True))

    def _compute_filter_factors(self, basis: Basis) -> Array:
        """Return the ridge filter factors λ / (λ + α) of `basis` at the REML penalty α."""
        eigenvalues = basis.spectrum.values
        variance_ratio, _ = diagonalize(basis, self.y).maximize_reml()
        return eigenvalues / (eigenvalues + 1 / variance_ratio)

    def _build_mixed_model(self, basis: Basis) -> DiagonalizedMixedModel:
        return diagonalize_whitened(basis, self.y, self.dependence, self.fit.noise_spec.known_sigma)

    def _fit_posterior(self) -> Posterior:
        model = self._build_mixed_model(self.basis)
        known_sigma = self.fit.noise_spec.known_sigma
        return Posterior.from_mixed_model(model, known_sigma, self.fit.sigma_floor)

    def _fit_variance_function(self, u: Array, dof: float) -> None:
        """Reweight the rows and refit, if the residuals of a model are heteroskedastic.

        That model has the random effects `u` and `dof` DoF.
        """
        predictor = self.posterior.mixed_model.build_predictor(u[:, None])
        X, fitted, residuals = self._sample_residuals(predictor)
        if not residuals.size or residuals.std() < self.fit.exact_fit_tolerance:
            return
        if not self.fit.noise_spec.detect_heteroskedasticity(X, fitted, residuals):
            return
        # For counts or classes, a run of equal y does not show that the variance is zero.
        data = self.basis.data
        y_spacing = np.diff(np.unique(self.y)).min()
        floor = y_spacing**2 * data.weights.mean() * min(2 * (dof + 2) / data.n, 0.25)
        function = VarianceFunction.fit(X, fitted, residuals, floor)
        self.relative_variance = RelativeVariance(function, predictor)
        variances = np.concatenate([self.relative_variance(X) for _, X in data.iter_blocks()])
        self.basis = self.basis.rebuild(data.with_weights(data.weights / variances))
        self.posterior = self._fit_posterior()

    def _sample_residuals(self, predictor: Predictor) -> tuple[Array, Array, Array]:
        """Return X, the fitted values and the leverage-adjusted residuals of a sample of units."""
        data = self.basis.data
        rows, X = data.sample
        unit_rows = self.dependence.find_unit_rows(rows)
        rows = rows[unit_rows]
        X = X[unit_rows]
        residuals = self.y[rows] - predictor(X)[:, 0]
        fitted = self.y[rows] - residuals
        variances = 1 if self.is_saturated else self._compute_residual_variances(rows, X)
        residuals *= data.sqrt_weights[rows] / np.sqrt(variances)
        # An error that rows share would be mistaken for a larger variance of those rows.
        positions, residuals = self.dependence.remove_shared_errors(rows, residuals)
        return X[positions], fitted[positions], residuals

    def _compute_residual_variances(self, rows: Array, X: Array) -> Array:
        """Return 1 − leverage for the training rows with the indices `rows` and the values `X`."""
        leverages = self.posterior.compute_leverages(X, self.basis.data.weights[rows])
        return (1 - leverages).clip(_RESIDUAL_VARIANCE_ATOL)

    @property
    def noise_name(self) -> str:
        """The name of the error model, as results report it."""
        features = {
            "varying": self.relative_variance is not None,
            "replicates": self.fit.dependence.has_replicates,
            "correlated": self.dependence.has_correlated_units,
        }
        default_name = "known" if self.fit.noise_spec.known_sigma else "constant"
        return ", ".join(name for name, applies in features.items() if applies) or default_name

    def compute_df(self, shared_fraction: float = 1.0) -> float:
        """Return the t degrees of freedom of a variance, `shared_fraction` of it from groups."""
        contrast_count = self.posterior.mixed_model.contrast_count
        if self.fit.noise_spec.known_sigma:
            df = np.inf
        else:
            df = max(contrast_count - self.posterior.dof, contrast_count / 2)
        return self.dependence.limit_df(df, shared_fraction)

    def estimate_functionals(self, functionals: LinearFunctionals) -> Estimates:
        """Return the posterior of linear `functionals` of the basis, under the inflated prior."""
        return self._inflated_posterior(functionals, self.compute_df())

    def estimate_derived(self, functional: Functional) -> Estimates:
        """Return a partial effect, derivatives or contrasts. `mean_limits` gives plain values."""
        if functional.points is not None:
            return self._estimate_partial_effect(functional, functional.points)
        X = functional.X
        contrasts = functional.contrasts
        if not functional.order:
            assert contrasts is not None
            functionals = self.basis.build_contrast_functionals(X, contrasts)
            estimates = self.estimate_functionals(functionals)
            trend_variance = self.mean_limits.trend_variance
            if trend_variance is None:
                return estimates
            trend_deviations = abs(contrasts) @ np.sqrt(trend_variance(X))
            return estimates.add_variance(independent=trend_deviations**2)
        # The derivatives of the prior are rough enough without inflating its variance.
        basis = cast(Any, self.basis).differentiate(functional.order, functional.column)
        if contrasts is None:
            functionals = basis.build_value_functionals(X)
        else:
            functionals = basis.build_contrast_functionals(X, contrasts)
        return self.posterior(functionals, self.compute_df())

    def _estimate_partial_effect(self, functional: Functional, points: Array) -> Estimates:
        """Return the effect of the input `functional.column` at its values `points`.

        The REML length scale of an input says little about the shape of its effect, so it is
        shortened.
        """
        posterior = self._inflated_posterior
        data = self.basis.data
        if self.basis.has_input_scales and functional.column not in data.covariates:
            kernel = cast(KernelFeatureBasis, self.basis).matrix.kernel
            gammas = list(kernel.gammas or ())
            preceding_count = sum(covariate < functional.column for covariate in data.covariates)
            index = functional.column - preceding_count
            gammas[index] = max(
                _EFFECT_GAMMA_FACTOR * gammas[index], _EFFECT_MIN_GAMMA_FRACTION * max(gammas)
            )
            matrix = KernelMatrix(data, replace(kernel, gammas=tuple(gammas)), scale_power=True)
            model = self._build_mixed_model(build_linear_time_basis(matrix))
            posterior = self.posterior.condition_on(model, _EFFECT_PRIOR_INFLATION)
        basis = posterior.mixed_model.basis
        functionals = basis.build_contrast_functionals(functional.X, functional.contrasts)
        estimates = posterior(functionals, self.compute_df())
        return replace(estimates, allowance=estimate_jump_allowance(points, estimates.value))

    @cached_property
    def mean_limits(self) -> ProcessLimits:
        """The confidence limits of the true function at new rows."""
        trend_variance = None
        if self.basis.has_local_kernel:
            trend_variance = TrendVariance.fit(self.basis.data.X, self.y)
        process = self._inflated_posterior.process
        return ProcessLimits(process, self.compute_df(), trend_variance, self.noise_name)

    @cached_property
    def observation_limits(self) -> ProcessObservationLimits:
        """The prediction limits of new observations."""
        posterior = self.posterior
        rows, X = self.basis.data.sample
        posterior_variances = posterior.process.estimate(X, np.inf).se ** 2
        held_out_variances = posterior_variances / self._compute_residual_variances(rows, X)
        excess_threshold = float(np.quantile(held_out_variances, _EXTRAPOLATION_QUANTILE))
        excess_multiplier = self._inflated_posterior.prior_variance / posterior.prior_variance - 1
        noise_variance = posterior.noise_variance + self._compute_replicate_variance()
        if self.relative_variance:
            noise_variance *= self.relative_variance.function.prediction_inflation
        correction = _SMALL_SAMPLE_CORRECTION
        if self.basis.has_input_scales:
            correction += _LEARNED_SCALES_CORRECTION
        return ProcessObservationLimits(
            posterior.process,
            self.compute_df(posterior.mixed_model.correlation),
            self.mean_limits.trend_variance,
            self.noise_name,
            noise_variance,
            self.relative_variance,
            excess_threshold,
            excess_multiplier,
            correction / posterior.mixed_model.contrast_count,
        )

    @cached_property
    def _inflated_posterior(self) -> Posterior:
        """The posterior under the larger prior variance that confidence bands use."""
        min_factor = _LEARNED_SCALES_PRIOR_INFLATION if self.basis.has_input_scales else 1
        return self.posterior.inflate_prior_variance(min_factor)

    def _compute_replicate_variance(self) -> float:
        """Return the residual variance within sets of replicates, which their means do not have."""
        if not self.dependence.has_replicates:
            return 0.0
        data = self.basis.data
        predictor = self.posterior.mixed_model.build_predictor(self.posterior.mean[:, None])
        residuals = self.y - np.concatenate([predictor(X)[:, 0] for _, X in data.iter_blocks()])
        deviations = self.dependence.units.center_within_groups(residuals)
        return float(np.mean(data.weights * deviations**2))
