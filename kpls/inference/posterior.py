"""The posterior of the true function under a Gaussian process prior.

The function is an unpenalized part (intercept and covariates) with a flat prior, plus a combination
of basis functions whose coefficients are u ~ N(0, τ² I). The noise has the variance σ². In a
`DiagonalizedMixedModel` with eigenvalues λ, the entries of u are independent given τ² / σ². That
model is *rotated* if its rows were whitened, so that u mixes the functions of the basis.
`functionals` are linear functionals of the function, such as its values or its coefficients.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..bases.basis import ScaledBasis
from ..bases.functionals import DiagonalPlusLowRank, LinearFunctionals
from ..core.predictor import FeatureExpansion, FunctionSum
from ..utils.arrays import TINY, Array, sum_row_squares
from .estimates import Estimates
from .mixed_model import DiagonalizedMixedModel
from .process import CovarianceFactor, GaussianProcess, require_band_memory, subtract_variances

# Numerical tolerances
_WEIGHT_RTOL = 1e-4  # a variance ratio with less posterior weight, relative to the mode, is dropped
# A direction of `Posterior.mixture_factor` is dropped below this many posterior standard
# deviations. That changes a variance by the square of this fraction.
_MIXTURE_FACTOR_RTOL = 1e-7

# Statistical constants
# Heuristics for confidence bands: τ² is inflated so that a spline's degrees of freedom d would
# become `_DOF_INFLATION` · d + 1, but by at most `_MAX_PRIOR_INFLATION`.
_DOF_INFLATION = 1.35
_MAX_PRIOR_INFLATION = 8


@dataclass(frozen=True, eq=False)
class Posterior:
    """The posterior u ~ N(mean, diag(variances) + mixture_factor @ mixture_factor.T).

    In directions that the basis does not span, the function keeps its prior.

    Attributes
    ----------
    mixed_model : DiagonalizedMixedModel
        The data, in the coordinates of u.
    mean, variances : ndarray of shape (rank,)
        The conditional means and variances of u, averaged over the ratio τ² / σ².
    mixture_factor : ndarray of shape (rank, ratio_count)
        A factor of the covariance of the conditional means across the ratios. It has no columns if
        the ratio is fixed.
    noise_variance, prior_variance : float
        The estimates of σ² and τ².
    """

    mixed_model: DiagonalizedMixedModel
    mean: Array
    variances: Array
    mixture_factor: Array
    noise_variance: float
    prior_variance: float

    @classmethod
    def from_mixed_model(
        cls, mixed_model: DiagonalizedMixedModel, known_sigma: float | None, min_sigma: float
    ) -> Posterior:
        """Average over a grid of τ² / σ², weighted by restricted likelihood and Jeffreys's prior.

        σ is `known_sigma`, or is estimated if `known_sigma` is None. σ is at least `min_sigma`.
        """
        eigenvalues = mixed_model.eigenvalues
        deviances, noise_variances = mixed_model.compute_deviances(known_sigma)
        # The Fisher information of the log ratio. It vanishes where the likelihood is flat.
        filter_factors = 1 - 1 / (1 + np.outer(mixed_model.variance_ratios, eigenvalues))
        information = sum_row_squares(filter_factors)
        if not known_sigma:
            information -= filter_factors.sum(axis=1) ** 2 / mixed_model.contrast_count
        weights = np.exp((deviances.min() - deviances) / 2) * np.sqrt(information.clip(TINY))

        is_retained = weights > _WEIGHT_RTOL * weights.max()
        weights = weights[is_retained] / weights[is_retained].sum()
        ratios = mixed_model.variance_ratios[is_retained]
        noise_variances = noise_variances[is_retained].clip(min_sigma**2)
        penalties = 1 / ratios[:, None]
        conditional_means = mixed_model.compute_posterior_mean(penalties)
        mean = weights @ conditional_means
        return cls(
            mixed_model=mixed_model,
            mean=mean,
            variances=weights * noise_variances @ (1 / (eigenvalues + penalties)),
            mixture_factor=(conditional_means - mean).T * np.sqrt(weights),
            noise_variance=weights @ noise_variances,
            prior_variance=weights @ (noise_variances * ratios),
        )

    @property
    def dof(self) -> float:
        """The effective degrees of freedom of the penalized part, Σ λ / (λ + σ² / τ²)."""
        eigenvalues = self.mixed_model.eigenvalues
        return float(np.sum(eigenvalues / (eigenvalues + self._penalty)))

    def inflate_prior_variance(self, min_factor: float) -> Posterior:
        """Return the posterior for confidence bands, with τ² multiplied by at least `min_factor`.

        The maximum-likelihood prior oversmooths wherever the function is rougher than on average.
        """
        # A spline's degrees of freedom grow as the fourth root of the prior variance.
        dof_ratio = _DOF_INFLATION + 1 / max(self.dof, 1)
        factor = max(min(dof_ratio**4, _MAX_PRIOR_INFLATION), min_factor)
        return self.condition_on(self.mixed_model, factor)

    def condition_on(self, mixed_model: DiagonalizedMixedModel, factor: float) -> Posterior:
        """Return the posterior for `mixed_model`, at this σ² and the scalar `factor` × this τ²."""
        prior_variance = factor * self.prior_variance
        penalty = self.noise_variance / prior_variance
        return Posterior(
            mixed_model=mixed_model,
            mean=mixed_model.compute_posterior_mean(penalty),
            variances=self.noise_variance / (mixed_model.eigenvalues + penalty),
            mixture_factor=np.empty((len(mixed_model.z), 0)),
            noise_variance=self.noise_variance,
            prior_variance=prior_variance,
        )

    @cached_property
    def process(self) -> GaussianProcess:
        """The posterior as a distribution over the function's values at new rows."""
        model = self.mixed_model
        basis = model.basis
        sd = np.sqrt(self.variances)
        unpenalized_factor = np.sqrt(self.noise_variance) * model.unpenalized_factor
        factors: list[CovarianceFactor] = [
            FeatureExpansion(basis.unpenalized_features, unpenalized_factor)
        ]
        if model.rotation is None:
            spanned = ScaledBasis(basis, self._map_diagonal_to_basis(np.ones(len(sd))))
            factors.append(ScaledBasis(basis, self._map_diagonal_to_basis(sd)))
        else:
            spanned = ScaledBasis(model.rotated_basis, np.ones(len(sd)))
            coupled = FeatureExpansion(basis.unpenalized_features, -model.coupling * sd)
            factors.append(FunctionSum((coupled, ScaledBasis(model.rotated_basis, sd))))
        if self.mixture_factor.size:
            factors.append(self._build_mixture_functions(sd))
        mean = model.build_predictor(self.mean[:, None])
        return GaussianProcess(mean, tuple(factors), basis.prior, spanned, self.prior_variance)

    def __call__(self, functionals: LinearFunctionals, df: float) -> Estimates:
        """Return the posterior of linear `functionals`, with `df` degrees of freedom."""
        model = self.mixed_model
        sigma = np.sqrt(self.noise_variance)
        unpenalized_factor = sigma * functionals.unpenalized @ model.unpenalized_factor
        value = (
            functionals.unpenalized @ model.unpenalized_coef
            + self._apply_functionals(functionals, self.mean[:, None])[:, 0]
        )
        unspanned_variances = self.prior_variance * self.compute_unspanned_variances(functionals)
        variances = (
            sum_row_squares(unpenalized_factor)
            + self._compute_spanned_variances(functionals)
            + unspanned_variances
        )

        def build_factor() -> Array:
            require_band_memory(len(value), len(model.z))
            penalized_factor = self._apply_functionals(functionals, self._build_dense_factor())
            return np.column_stack([unpenalized_factor, penalized_factor])

        return Estimates(
            value=value,
            se=np.sqrt(variances),
            build_factor=build_factor,
            df_source=df,
            is_tested=variances > 0,
            independent_variance=unspanned_variances,
        )

    def compute_leverages(self, X: Array, weights: Array) -> Array:
        """Return the leverages of the posterior mean at training rows X with precision `weights`.

        If the rows were whitened, every row gets the average leverage.
        """
        model = self.mixed_model
        if model.rotation is not None:
            return np.full(len(X), self.dof / model.contrast_count)
        functionals = model.basis.build_value_functionals(X)
        relative_sd = (model.eigenvalues + self._penalty) ** -0.5
        penalized = self._compute_diagonal_variances(functionals, relative_sd)
        unpenalized = sum_row_squares(functionals.unpenalized @ model.unpenalized_factor)
        return weights * (penalized + unpenalized)

    def compute_unspanned_variances(self, functionals: LinearFunctionals) -> Array:
        """Return the prior variances of `functionals` outside the span of the basis, for τ = 1."""
        model = self.mixed_model
        rank = len(model.z)
        assert functionals.compute_prior_variances is not None
        if model.rotation is None:
            spanned = self._compute_diagonal_variances(functionals, np.ones(rank))
        else:
            _, coordinates = model.map_to_basis(np.eye(rank))
            chunks = functionals.iter_blocks(coordinates)
            spanned = np.concatenate([sum_row_squares(chunk) for chunk in chunks])
        return subtract_variances(functionals.compute_prior_variances(), spanned)

    @property
    def _penalty(self) -> float:
        """The equivalent ridge penalty, σ² / τ²."""
        return self.noise_variance / self.prior_variance

    def _build_dense_factor(self) -> Array:
        """Return F such that F Fᵀ is the posterior covariance of u."""
        return np.column_stack([np.diag(np.sqrt(self.variances)), self.mixture_factor])

    def _build_mixture_functions(self, sd: Array) -> FunctionSum:
        """Return `mixture_factor` as functions of X, without its negligible directions.

        Negligible is relative to `sd`, the posterior standard deviations of u. The columns of
        `mixture_factor` vary smoothly with the variance ratio, so its numerical rank is low.
        """
        basis = self.mixed_model.basis
        standardized = self.mixture_factor / sd.clip(TINY)[:, None]
        _, singular_values, Vt = np.linalg.svd(standardized, full_matrices=False)
        truncated = self.mixture_factor @ Vt[singular_values > _MIXTURE_FACTOR_RTOL].T
        unpenalized_change, coordinates = self.mixed_model.map_to_basis(truncated)
        unpenalized = FeatureExpansion(basis.unpenalized_features, unpenalized_change)
        return FunctionSum((unpenalized, basis.build_functions(coordinates)))

    def _map_diagonal_to_basis(self, diagonal: Array) -> Array:
        """Convert `diagonal`, a scale for each entry of u, to basis coordinates, if unrotated."""
        _, coordinates = self.mixed_model.map_to_basis(diagonal[:, None])
        return coordinates[:, 0]

    def _apply_functionals(self, functionals: LinearFunctionals, u: Array) -> Array:
        """Return the contribution of each column of `u` to each of the `functionals`."""
        unpenalized_change, coordinates = self.mixed_model.map_to_basis(u)
        return functionals(coordinates) + functionals.unpenalized @ unpenalized_change

    def _compute_spanned_variances(self, functionals: LinearFunctionals) -> Array:
        """Return the variances of `functionals` that are due to the posterior covariance of u."""
        if self.mixed_model.rotation is not None:
            return self._compute_factor_variances(functionals, self._build_dense_factor())
        variances = self._compute_diagonal_variances(functionals, np.sqrt(self.variances))
        if self.mixture_factor.size:
            return variances + self._compute_factor_variances(functionals, self.mixture_factor)
        return variances

    def _compute_diagonal_variances(self, functionals: LinearFunctionals, sd: Array) -> Array:
        """Return the variances of `functionals` if cov(u) = diag(sd²), for an unrotated model."""
        factor = DiagonalPlusLowRank.from_diagonal(self._map_diagonal_to_basis(sd))
        return functionals.sum_squares(factor)

    def _compute_factor_variances(self, functionals: LinearFunctionals, factor: Array) -> Array:
        """Return the variances of `functionals` if cov(u) = factor @ factor.T, in chunks."""
        unpenalized_change, coordinates = self.mixed_model.map_to_basis(factor)
        variances = []
        start = 0
        for chunk in functionals.iter_blocks(coordinates):
            unpenalized = functionals.unpenalized[start : start + len(chunk)]
            variances.append(sum_row_squares(chunk + unpenalized @ unpenalized_change))
            start += len(chunk)
        return np.concatenate(variances)
