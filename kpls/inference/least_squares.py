"""Least-squares inference, which needs no assumption on the size or sparsity of the coefficients.

A *contrast* is a linear combination of the intercept and the p coefficients. Several are the rows
of an array of shape (m, p + 1).
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import special

from ..bases.functionals import DiagonalPlusLowRank, LinearFunctionals
from ..bases.tall import get_linear_basis
from ..core.data import Data
from ..core.scaling import ColumnScaler
from ..covariance.groups import Groups, split_group_folds
from ..filters.ridge import LEAST_SQUARES
from ..solvers.dispatch import SpectralDesign
from ..solvers.spectral_jacobians import SpectralJacobian
from ..solvers.spectral_path import SpectralPath
from ..utils.arrays import TIE_RTOL, Array, sum_row_squares
from .estimates import Estimates, apply_delta_method, estimate_coefficients
from .fit import Fit
from .max_t import compute_t_tail

# Numerical tolerances
_MAX_DF = 1e9  # replaces infinite degrees of freedom, which Hotelling's formula cannot take


@dataclass(frozen=True, eq=False)
class RowSpan:
    """The row space of X after `scaling`, with the orthonormal basis `V` of shape (p, rank)."""

    scaling: ColumnScaler
    V: Array

    def contains(self, scaled_rows: Array) -> Array:
        """Return whether each of the `scaled_rows` (m, p) is in the span, up to rounding."""
        projected_ss = sum_row_squares(scaled_rows @ self.V)
        return projected_ss >= (1 - TIE_RTOL) * sum_row_squares(scaled_rows)

    def __call__(self, X: Array) -> bool:
        """Return whether the predictions at all rows of the unscaled `X` are estimable."""
        scaled_rows = self.scaling.transform_differences(X - self.scaling.mean)
        return bool(self.contains(scaled_rows).all())


class LeastSquares:
    """The minimum-norm least-squares fit on standardized columns, with replicates averaged.

    Parameters
    ----------
    fit : Fit
        The source of the data, the response, the noise setting and the dependence between rows.

    Attributes
    ----------
    basis : LinearBasis
        The singular value decomposition U diag(s) Vᵀ of the standardized X.
    path : SpectralPath
        The least-squares path, whose only step is 0.
    fit : Fit
        That path with its noise estimates.
    is_varying : ndarray of shape (p,)
        Whether each column is in the decomposition. A covariate is not, nor is a column that is
        constant or that the covariates explain exactly.
    """

    def __init__(self, fit: Fit):
        data = fit.data
        y = fit.y
        splits = fit.splits
        dependence = fit.declared_dependence
        if fit.dependence.has_replicates:
            data, y = _average_units(fit.dependence.units, data, y)
            dependence = fit.dependence.merge_replicates()
            splits = partial(split_group_folds, dependence.blocks)
        self.basis = get_linear_basis(data, scale=True)
        self.path = SpectralPath(self.basis, LEAST_SQUARES, y)
        design = SpectralDesign(data, LEAST_SQUARES, self.basis)
        self.fit = Fit(design, self.path, fit.noise_spec, splits, dependence)
        self.is_varying = self.basis.scaling.multiplier > 0

    @cached_property
    def V(self) -> Array:
        """The right singular vectors of the standardized X, of shape (p, rank)."""
        _, vectors = self.basis.right_factors
        return vectors.matrix @ vectors.rotation

    @property
    def is_feasible(self) -> bool:
        """Whether σ is known or estimable, and there are enough rows for the columns."""
        contrast_count = self.fit.data.n - self.fit.data.unpenalized.size
        rank = self.basis.spectrum.rank
        column_count = int(self.is_varying.sum())
        if rank >= contrast_count:
            return bool(self.fit.noise_spec.known_sigma) and rank == column_count
        if column_count < contrast_count:
            return True
        # A repeated row leaves a residual even if p ≫ n, although nothing is estimable then. So
        # require that at least half the coefficients are estimable.
        estimable_count = int(self.check_estimable(None)[1:][self.is_varying].sum())
        return 2 * estimable_count >= column_count

    @cached_property
    def variance_inflation(self) -> Array:
        """The variance inflation factor of each column; infinite if it is not estimable."""
        eigenvalues = self.basis.spectrum.values
        squared_vectors = self.V**2
        factors = squared_vectors @ (1 / eigenvalues) * (squared_vectors @ eigenvalues)
        return np.where(self.check_estimable(None)[1:], factors, np.inf)

    def check_estimable(self, contrasts: Array | None) -> Array:
        """Return whether each contrast is estimable; for None, the intercept and coefficients."""
        if contrasts is not None:
            span = RowSpan(self.basis.scaling, self.V)
            return span.contains(self.basis.scale_contrasts(contrasts))
        is_estimable = np.r_[False, sum_row_squares(self.V) > 1 - TIE_RTOL]
        is_estimable[self.basis.unpenalized_indices] = self.check_estimable(
            self.basis.unpenalized_contrasts
        )
        return is_estimable

    @property
    def span(self) -> RowSpan | None:
        """The row space of X, or None if the varying columns have full rank."""
        has_full_rank = self.basis.spectrum.rank == self.is_varying.sum()
        return None if has_full_rank else RowSpan(self.basis.scaling, self.V)

    def estimate_coefficients(self, contrasts: Array | None = None) -> Estimates:
        """Estimate `contrasts`, or the intercept and the coefficients; NaN if not estimable.

        A constant column that is not a covariate keeps its coefficient of zero.
        """
        estimates = estimate_coefficients(self.fit, 0, contrasts)
        is_unidentified = ~self.check_estimable(contrasts)
        if contrasts is None:
            is_covariate = np.isin(np.arange(len(self.V)), self.fit.data.covariates)
            is_unidentified[1:] &= self.is_varying | is_covariate
        return estimates.mask_unidentified(is_unidentified)

    def compute_f_tests(self, column_sets: list[Array]) -> Array:
        """Return the p-value for dropping each array of column indices in `column_sets`.

        It is NaN if dropping those columns does not reduce the rank of X.
        """
        singular_values, _ = self.basis.right_factors
        p_values = np.full(len(column_sets), np.nan)
        for index, column_indices in enumerate(column_sets):
            # Find the estimable contrasts that involve only these columns.
            _, cosines, directions = np.linalg.svd(self.V[column_indices], full_matrices=False)
            estimable_directions = directions[cosines**2 > 1 - TIE_RTOL]
            if len(estimable_directions):
                hypothesis = np.linalg.qr((estimable_directions / singular_values).T).Q.T
                p_values[index] = self._compute_wald_p_value(hypothesis)
        return p_values

    def _compute_wald_p_value(self, hypothesis: Array) -> float:
        """Test that ``hypothesis @ z`` has mean zero, where z = Uᵀy, by an F or χ² test.

        `hypothesis` has shape (k, rank) and orthonormal rows.
        """
        covariance = self.fit.get_covariance(0)
        values = hypothesis @ self.path.response.z
        if not covariance.is_iid:
            return self._compute_robust_p_value(hypothesis, values)
        k = len(hypothesis)
        statistic = values @ values / max(covariance.sigma, self.fit.exact_fit_tolerance) ** 2
        if np.isinf(covariance.df):
            return special.chdtrc(k, statistic)
        return special.fdtrc(k, covariance.df, statistic / k)

    def _compute_robust_p_value(self, hypothesis: Array, values: Array) -> float:
        """Test that `values`, which are ``hypothesis @ z``, have mean zero, by Hotelling's T².

        Its df is the harmonic mean of the df of the k `values`. If that mean is below 2k, the
        result is instead the smallest Bonferroni-adjusted p-value of their t tests.
        """
        k, rank = hypothesis.shape
        functionals = LinearFunctionals(
            np.zeros((k, self.fit.data.unpenalized.size)),
            lambda coordinates: [hypothesis @ coordinates],
        )
        identity = DiagonalPlusLowRank.from_diagonal(np.ones(rank))
        jacobian = SpectralJacobian(self.basis, identity, functionals)
        estimates = apply_delta_method(self.fit, 0, values, jacobian)
        df = 1 / np.mean(1 / np.minimum(estimates.df, _MAX_DF))
        if df < 2 * k:
            # The covariance is too imprecise to invert. Combine t tests by Bonferroni's rule.
            t_statistics = values / (estimates.se + self.fit.sigma_floor)
            return min(k * float(compute_t_tail(t_statistics, estimates.df).min()), 1.0)
        factor = estimates.build_factor()
        covariance = factor @ factor.T + self.fit.exact_fit_tolerance**2 * np.eye(k)
        denominator_df = df - k + 1
        statistic = values @ np.linalg.solve(covariance, values) * denominator_df / df
        return special.fdtrc(k, denominator_df, statistic / k)


def _average_units(units: Groups, data: Data, y: Array) -> tuple[Data, Array]:
    """Return the weighted means of X and y over each set in `units`, with its mean weight."""
    total_weights = units.sum_by_group(data.weights)
    averaging = units.build_indicator_matrix(data.weights / total_weights[units.codes]).T
    X_means = sum(averaging[:, rows] @ X for rows, X in data.iter_blocks())
    mean_weights = total_weights / units.sizes if data.is_weighted else None
    averaged = Data(X_means, mean_weights, precision=data.precision)
    return averaged.with_covariates(data.covariates), averaging @ y
