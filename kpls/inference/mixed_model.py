"""A penalized basis as a linear mixed model, diagonalized for restricted maximum likelihood (REML).

The model is y = F a + Φ u/√λ + ε. F holds the unpenalized functions, with fixed effects a. Φ holds
the penalized functions of the basis, with eigenvalues λ and random effects u ~ N(0, τ²I). The
errors ε have variance σ². After diagonalization the data are independent coordinates
z ~ N(0, σ² + τ²λ). A basis gives these directly for independent rows. Dependent rows are
whitened first. An *error contrast* is a linear combination of y that does not depend on a.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..bases.basis import Basis, ExplicitBasis
from ..core.predictor import Predictor
from ..covariance.dependence import RowDependence, WhitenedGram
from ..utils.arrays import CANCELLATION_RTOL, TINY, Array, scale_rows

# Numerical tolerances
_GRAM_EIGENVALUE_RTOL = 1e-11  # an eigenvalue below this fraction of the trace counts as zero
# A remainder below this fraction of z·z is the rounding error between duplicate rows.
_DUPLICATE_REMAINDER_RTOL = 1e-10

# Cost thresholds
# Higher correlations are not tried once the deviance exceeds its minimum by this much.
_MAX_DEVIANCE_INCREASE = 10

# Statistical constants
# The grid of τ²/σ² starts where τ²λ/σ² equals this minimum for the largest λ (no signal), and
# ends where it equals this maximum for the smallest λ (no noise).
_MIN_SIGNAL_TO_NOISE = 1e-3
_MAX_SIGNAL_TO_NOISE = 1e4
_GRID_POINTS_PER_DECADE = 10


@dataclass(frozen=True, eq=False)
class DiagonalizedMixedModel:
    """The sufficient statistics of the model, for k unpenalized functions and r random effects.

    Attributes
    ----------
    basis : Basis
        The functions F and Φ.
    eigenvalues : ndarray of shape (r,)
        λ, positive and descending.
    z : ndarray of shape (r,)
        The coordinates of y.
    remainder_ss : float
        The sum of squares of y in the directions that contain only noise.
    contrast_count : int
        The number of REML error contrasts: the r coordinates and the noise-only directions.
    unpenalized_coef : ndarray of shape (k,)
        The estimate of a for u = 0.
    unpenalized_factor : ndarray of shape (k, k)
        A factor of the covariance of `unpenalized_coef`, for σ = 1.
    coupling : ndarray of shape (k, r)
        For other u, the estimate of a is ``unpenalized_coef - coupling @ u``.
    rotation : ndarray of shape (basis rank, r), optional
        The map from u to the random effects of the basis, if rows were whitened.
    correlation : float
        The correlation within groups by which rows were whitened.
    log_det : float
        The log-determinants that whitening adds to the deviance.
    """

    basis: Basis
    eigenvalues: Array
    z: Array
    remainder_ss: float
    contrast_count: int
    unpenalized_coef: Array
    unpenalized_factor: Array
    coupling: Array
    rotation: Array | None = None
    correlation: float = 0.0
    log_det: float = 0.0

    def map_to_basis(self, u: Array) -> tuple[Array, Array]:
        """Return the change in a and the coefficients of Φ for each column of `u` (r, m)."""
        basis_eigenvalues = self.basis.spectrum.values
        random_effects = u if self.rotation is None else self.rotation @ u
        rank = len(random_effects)
        coordinates = np.zeros((len(basis_eigenvalues), u.shape[1]))
        coordinates[:rank] = scale_rows(basis_eigenvalues[:rank] ** -0.5, random_effects)
        return -self.coupling @ u, coordinates

    @cached_property
    def rotated_basis(self) -> ExplicitBasis:
        """The basis whose penalized functions have the coefficients u."""
        _, coordinates = self.map_to_basis(np.eye(len(self.z)))
        functions = self.basis.build_functions(coordinates)
        return ExplicitBasis(self.basis.unpenalized_features, functions)

    def build_predictor(self, u: Array) -> Predictor:
        """Return the fitted function for each column of the random effects `u` (r, m)."""
        coef_change, coordinates = self.map_to_basis(u)
        return self.basis.build_predictor(self.unpenalized_coef[:, None] + coef_change, coordinates)

    def compute_posterior_mean(self, alpha: Array | float) -> Array:
        """Return the posterior mean of u for `alpha` = σ²/τ²: a number, or of shape (m, 1)."""
        return np.sqrt(self.eigenvalues) * self.z / (self.eigenvalues + alpha)

    @cached_property
    def variance_ratios(self) -> Array:
        """The logarithmic grid of τ²/σ² on which the likelihood is evaluated."""
        if not self.eigenvalues.size:
            return np.ones(1)
        # The largest ratio must not turn the error of an eigenvalue into signal.
        resolution = _MAX_SIGNAL_TO_NOISE**2 * self.basis.spectrum.eigenvalue_error
        min_ratio = _MIN_SIGNAL_TO_NOISE / self.eigenvalues[0]
        max_ratio = _MAX_SIGNAL_TO_NOISE / max(self.eigenvalues[-1], resolution)
        log_min, log_max = np.log10([min_ratio, max_ratio])
        point_count = max(int(_GRID_POINTS_PER_DECADE * (log_max - log_min)), 2)
        return np.logspace(log_min, log_max, point_count)

    def compute_deviances(self, sigma: float | None = None) -> tuple[Array, Array]:
        """Return −2 log restricted likelihood, up to a constant, and σ² at each `variance_ratios`.

        σ² is profiled out unless the known `sigma` is passed.
        """
        relative_variances = 1 + np.outer(self.variance_ratios, self.eigenvalues)
        weighted_ss = (self.z**2 / relative_variances).sum(axis=1) + self.remainder_ss
        noise_variances = weighted_ss.clip(TINY) / self.contrast_count
        if sigma:
            misfit = self.contrast_count * (noise_variances / sigma**2)
            noise_variances = np.full_like(noise_variances, sigma**2)
        else:
            misfit = self.contrast_count * np.log(noise_variances)
        deviances = misfit + np.log(relative_variances).sum(axis=1) + self.log_det
        return deviances, noise_variances

    def maximize_reml(self, sigma: float | None = None) -> tuple[float, float]:
        """Return the grid's REML estimate of τ²/σ², and its deviance. `sigma` is σ, if known."""
        deviances, _ = self.compute_deviances(sigma)
        return float(self.variance_ratios[deviances.argmin()]), float(deviances.min())


def diagonalize(basis: Basis, y: Array) -> DiagonalizedMixedModel:
    """Return the mixed model of the response `y` on `basis`, for independent rows."""
    projection = basis.project_response(y)
    rank = basis.spectrum.rank
    unpenalized = basis.data.unpenalized
    model = DiagonalizedMixedModel(
        basis,
        eigenvalues=basis.spectrum.values[:rank],
        z=projection.z[:rank],
        remainder_ss=projection.remainder_ss + float(projection.z[rank:] @ projection.z[rank:]),
        contrast_count=len(y) - unpenalized.size,
        unpenalized_coef=projection.unpenalized_coef,
        unpenalized_factor=np.eye(unpenalized.size) / unpenalized.norm,
        coupling=np.zeros((unpenalized.size, rank)),
    )
    return _drop_duplicate_contrasts(model)


def diagonalize_whitened(
    basis: Basis, y: Array, dependence: RowDependence, sigma: float | None = None
) -> DiagonalizedMixedModel:
    """Return the mixed model of the response `y` on `basis`, for rows with this `dependence`.

    Replicates count once, and the correlation between the remaining rows is estimated by REML.
    `sigma` is σ, if known.
    """
    if dependence.is_independent:
        return diagonalize(basis, y)
    unpenalized = basis.data.unpenalized
    initial_coef, residuals = unpenalized.regress_out(y)
    # Scale the orthonormal vectors of the basis to [F, Φ/√λ], and append the residuals.
    singular_values = np.sqrt(basis.spectrum.values[: basis.spectrum.rank])
    norms = np.r_[np.full(unpenalized.size, unpenalized.norm), singular_values]
    chunks = (
        (rows, np.column_stack([vectors[:, : len(norms)] * norms, residuals[rows]]))
        for rows, vectors in basis.iter_full_vector_blocks()
    )
    contrast_count = dependence.unit_count - unpenalized.size

    best_model = None
    min_deviance = np.inf
    for whitened in dependence.whiten_gram(chunks, basis.data):
        model = _diagonalize_gram(basis, whitened, initial_coef, contrast_count)
        if not dependence.has_correlated_units:
            return model  # the only candidate
        _, deviance = model.maximize_reml(sigma)
        if deviance < min_deviance:
            best_model = model
            min_deviance = deviance
        elif deviance > min_deviance + _MAX_DEVIANCE_INCREASE:
            break
    return best_model or model


def _diagonalize_gram(
    basis: Basis, whitened: WhitenedGram, initial_coef: Array, contrast_count: int
) -> DiagonalizedMixedModel:
    """Return the model from the `whitened` cross-product of [F, Φ/√λ, y − F `initial_coef`].

    `initial_coef` is the unwhitened estimate of a, and `contrast_count` the number of units minus
    the number of columns of F.
    """
    gram = whitened.gram
    k = len(initial_coef)

    # Regress the other columns on F. The Schur complement is the cross-product of the residuals.
    inverse_factor = np.linalg.inv(np.linalg.cholesky(gram[:k, :k]))
    projections = inverse_factor @ gram[:k, k:]
    slopes = inverse_factor.T @ projections
    schur_complement = gram[k:, k:] - projections.T @ projections

    eigenvalues, rotation = np.linalg.eigh(schur_complement[:-1, :-1])
    is_nonzero = eigenvalues > _GRAM_EIGENVALUE_RTOL * np.trace(gram[k:-1, k:-1])
    leading_indices = np.flatnonzero(is_nonzero)[::-1][:contrast_count]
    eigenvalues = eigenvalues[leading_indices]
    rotation = rotation[:, leading_indices]

    z = schur_complement[-1, :-1] @ rotation / np.sqrt(eigenvalues)
    total_ss = schur_complement[-1, -1]
    has_remainder = len(z) < contrast_count
    remainder_ss = max(total_ss - z @ z, CANCELLATION_RTOL * total_ss) if has_remainder else 0.0
    model = DiagonalizedMixedModel(
        basis,
        eigenvalues,
        z,
        remainder_ss,
        contrast_count,
        unpenalized_coef=initial_coef + slopes[:, -1],
        unpenalized_factor=inverse_factor.T,
        coupling=slopes[:, :-1] @ rotation,
        rotation=rotation,
        correlation=whitened.correlation,
        log_det=-2 * np.log(inverse_factor.diagonal()).sum() + whitened.log_det,
    )
    return _drop_duplicate_contrasts(model)


def _drop_duplicate_contrasts(model: DiagonalizedMixedModel) -> DiagonalizedMixedModel:
    """Drop the noise-only contrasts if they are all zero and fewer than the coordinates z.

    They then come from rows that duplicate others in X and y, and are no evidence that σ is zero.
    """
    rank = len(model.z)
    remainder_count = model.contrast_count - rank
    is_zero = model.remainder_ss < _DUPLICATE_REMAINDER_RTOL * (model.z @ model.z)
    if 0 < remainder_count < rank and is_zero:
        return replace(model, contrast_count=rank, remainder_ss=0.0)
    return model
