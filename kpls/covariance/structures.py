"""Estimated covariances of the errors, and the `noise` parameter that chooses among them.

Each turns the Jacobian of some estimates into a factor of their covariance, gives their degrees of
freedom, and draws errors for the bootstrap. Errors are those of √w·y for precision weights w, and
a Jacobian has a row for each estimate and a column for each of the n training rows.
`groups` are groups of dependent rows.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Any, override

import numpy as np
from scipy import sparse

from ..core.jacobians import Jacobian
from ..utils.arrays import Array, divide_or_zero
from ..utils.validation import validate_choice
from .groups import Groups
from .leverage import Leverage, compute_effective_group_df, compute_satterthwaite_df
from .variance_function import detect_heteroskedasticity
lazy from ..inference.fit import Fit


@dataclass(frozen=True, eq=False)
class CovarianceStructure:
    """Independent errors with a common variance. Subclasses model other covariances.

    Attributes
    ----------
    name : str
        The name that results report as `noise`.
    sigma : float
        The standard deviation of an error; an average if the errors are heteroskedastic.
    df : float
        The degrees of freedom of Student's t; an upper bound if they differ between estimates.
    """

    name: str
    sigma: float
    df: float

    def compute_covariance_factor(self, jacobian: Jacobian) -> tuple[Jacobian, float]:
        """Return F and c such that the estimates with this `jacobian` have covariance c² F Fᵀ."""
        return jacobian, self.sigma

    def compute_df(self, jacobian: Jacobian) -> Array | float:
        """Return the degrees of freedom of each row of `jacobian`, or one number for them all."""
        return self.df

    def draw_errors(self, residuals: Array, count: int, rng: np.random.Generator) -> Array:
        """Return bootstrap errors of shape (count, n), given the fit's n weighted `residuals`.

        This class resamples the residuals, centered and rescaled to the standard deviation `sigma`.
        """
        centered = residuals - residuals.mean()
        rescaled = centered * self.sigma / (centered.std() or 1.0)
        return rng.choice(rescaled, size=(count, len(residuals)))

    @property
    def is_iid(self) -> bool:
        """Whether the covariance is σ²I."""
        return type(self) is CovarianceStructure

    @property
    def has_common_df(self) -> bool:
        """Whether all estimates have the same degrees of freedom."""
        return self.is_iid


@dataclass(frozen=True, eq=False)
class SandwichCovariance(CovarianceStructure):
    """Errors of arbitrary variance that are independent between rows (HC2) or groups (CR2).

    Attributes
    ----------
    adjusted_residuals : ndarray of shape (n,)
        The weighted residuals, inflated to correct for their leverage.
    leverage : RowLeverage or GroupLeverage
        The bias adjustment, which also holds the groups, if any.
    """

    adjusted_residuals: Array
    leverage: Leverage

    def build_row_factor(self) -> Array | sparse.csr_array:
        """Return M such that the errors have covariance M Mᵀ; its diagonal if without groups."""
        if self.leverage.groups is not None:
            return self._build_sparse_factor()
        is_exact = self.leverage.build_exact_directions().sum(axis=1)
        return self.adjusted_residuals + self.sigma * is_exact

    def _build_sparse_factor(self) -> sparse.csr_array:
        """Return M with a column for each group (or row) and each exactly fitted direction.

        The errors have covariance M Mᵀ. An exactly fitted direction is one with leverage 1.
        """
        groups = self.leverage.groups or Groups(np.arange(len(self.adjusted_residuals)))
        residual_columns = groups.build_indicator_matrix(self.adjusted_residuals)
        # An exactly fitted direction has no residual to estimate its variance from, so it gets σ².
        exact_columns = self.sigma * self.leverage.build_exact_directions()
        return sparse.hstack([residual_columns, exact_columns], format="csr")

    @override
    def compute_covariance_factor(self, jacobian: Jacobian) -> tuple[Jacobian, float]:
        return _multiply_by_factor(jacobian, self.build_row_factor()), 1.0

    @override
    def compute_df(self, jacobian: Jacobian) -> Array:
        """Return Satterthwaite's degrees of freedom, at most the effective number of groups."""
        df = compute_satterthwaite_df(self.leverage, jacobian)
        groups = self.leverage.groups
        if groups is not None:
            group_df = compute_effective_group_df(groups, self.adjusted_residuals, jacobian)
            df = np.minimum(df, group_df)
        return df.clip(1, self.df)

    @override
    def draw_errors(self, residuals: Array, count: int, rng: np.random.Generator) -> Array:
        """Return wild bootstrap errors, with a random sign for each group or row."""
        factor = self._build_sparse_factor()
        return rng.choice([-1.0, 1.0], size=(count, factor.shape[1])) @ factor.T


@dataclass(frozen=True, eq=False)
class EquicorrelatedCovariance(CovarianceStructure):
    """Errors with a common variance, and one `correlation` between any two rows of a group.

    The correlation is 1 if the `groups` are sets of replicates.
    """

    groups: Groups
    correlation: float

    def build_row_factor(self) -> sparse.csr_array:
        """Return M such that the errors have covariance M Mᵀ."""
        return self.sigma * self._build_correlation_factor()

    def _build_correlation_factor(self) -> sparse.csr_array:
        """Return a factor of the correlation matrix, with columns for groups and then for rows."""
        group_columns = self.groups.build_indicator_matrix(np.sqrt(self.correlation))
        if self.correlation < 1:
            row_columns = np.sqrt(1 - self.correlation) * sparse.eye_array(group_columns.shape[0])
            return sparse.hstack([group_columns, row_columns], format="csr")
        return group_columns

    @override
    def compute_covariance_factor(self, jacobian: Jacobian) -> tuple[Jacobian, float]:
        return jacobian.multiply_right(self._build_correlation_factor()), self.sigma

    @property
    @override
    def has_common_df(self) -> bool:
        return self.correlation == 1

    @override
    def compute_df(self, jacobian: Jacobian) -> Array | float:
        """Combine the within-group and between-group degrees of freedom after Satterthwaite."""
        if self.has_common_df:
            return self.df
        groups = self.groups
        # The part of a Jacobian row that is constant within groups has the variance of group means.
        mean_directions = groups.build_indicator_matrix(groups.sizes[groups.codes] ** -0.5)
        between_ss = jacobian.multiply_right(mean_directions).row_norms() ** 2
        within_variances = (1 - self.correlation) * (jacobian.row_norms() ** 2 - between_ss)
        factor, _ = self.compute_covariance_factor(jacobian)
        within_fractions = divide_or_zero(within_variances, factor.row_norms() ** 2).clip(0, 1)
        between_df = max(groups.effective_count - 1, 1)
        inverse_df = within_fractions**2 / self.df + (1 - within_fractions) ** 2 / between_df
        return 1 / inverse_df.clip(1 / self.df)

    @override
    def draw_errors(self, residuals: Array, count: int, rng: np.random.Generator) -> Array:
        """Return Gaussian errors with this covariance."""
        factor = self._build_correlation_factor()
        return self.sigma * rng.standard_normal((count, factor.shape[1])) @ factor.T


@dataclass(frozen=True, eq=False)
class FactorCovariance(CovarianceStructure):
    """Errors with the covariance ``factor @ factor.T``. A one-dimensional factor is a diagonal."""

    factor: Array | sparse.csr_array

    @override
    def compute_covariance_factor(self, jacobian: Jacobian) -> tuple[Jacobian, float]:
        return _multiply_by_factor(jacobian, self.factor), 1.0

    @property
    @override
    def has_common_df(self) -> bool:
        return True


def _multiply_by_factor(jacobian: Jacobian, factor: Array | sparse.csr_array) -> Jacobian:
    """Return ``jacobian @ factor``, where a one-dimensional `factor` is a diagonal matrix."""
    return (
        jacobian.scale_axes(columns=factor) if factor.ndim == 1 else jacobian.multiply_right(factor)
    )


class NoiseSpec:
    """The validated `noise` parameter of an estimator, which no other code interprets.

    Parameters
    ----------
    noise : {"auto", "dof", "residual", "robust"} or float
        How to estimate the error variance, or the known positive standard deviation σ. "dof"
        divides the RSS by n − DoF, and "residual" by trace((I − J)(I − J)ᵀ) for the Jacobian J of
        the fitted values. "robust" uses a sandwich covariance. "auto" is "dof", but may use a
        sandwich covariance if the rows are heteroskedastic or in groups.

    Attributes
    ----------
    known_sigma : float or None
        σ, if `noise` is a number.
    is_robust : bool
        Whether a sandwich covariance is always used.
    allows_heteroskedasticity : bool
        Whether the variance may differ between rows, always or if a test detects it.
    uses_residual_trace : bool
        Whether σ² divides the RSS by trace((I − J)(I − J)ᵀ), and not by n − DoF.
    """

    def __init__(self, noise: Any):
        is_number = isinstance(noise, Real) and not isinstance(noise, bool)
        self.known_sigma = float(noise) if is_number and 0 < noise < np.inf else None
        if self.known_sigma is None:
            choices = "auto", "dof", "residual", "robust"
            validate_choice("noise", noise, choices, ", or pass a positive σ")
        self.is_robust = noise == "robust"
        self.allows_heteroskedasticity = noise in ("auto", "robust")
        self.uses_residual_trace = noise == "residual"

    def estimate_sigmas(self, fit: Fit) -> Array:
        """Return the known or estimated σ at each step of `fit`; NaN if it cannot be estimated."""
        path = fit.path
        if self.known_sigma:
            return np.full(len(path), self.known_sigma)
        if self.uses_residual_trace:
            residual_dof = path.compute_residual_traces()
        else:
            residual_dof = fit.data.n - path.dof
        return np.sqrt(fit.dependence.estimate_variances(fit, residual_dof))

    def detect_heteroskedasticity(self, X: Array, fitted: Array, residuals: Array) -> bool:
        """Return true for "robust", and for "auto" if Koenker's test rejects a constant variance.

        `X` has shape (m, p). `fitted` and the weighted `residuals` have shape (m,).
        """
        if self.is_robust:
            return True
        return self.allows_heteroskedasticity and detect_heteroskedasticity(X, fitted, residuals)
