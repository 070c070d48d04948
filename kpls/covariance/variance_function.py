"""Heteroskedasticity: Koenker's test for it, and a smooth estimate of the variance function.

Throughout, `X` has shape (n, p), and `fitted` and `residuals` are the n fitted values and weighted
residuals of a model of the mean.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..bases.basis import Basis
from ..bases.linear import DenseBasis
from ..bases.spline import SplineBasis
from ..core.data import Data
from ..core.predictor import FeatureMap
from ..core.scaling import ColumnScaler, standardize
from ..utils.arrays import TINY, Array, divide_or_zero, sum_row_squares
lazy from ..inference.mixed_model import diagonalize

# Numerical tolerances
# A combination of standardized columns with a smaller standard deviation counts as constant.
_COLLINEARITY_RTOL = 1e-6

# Statistical constants
_SIGNIFICANCE_LEVEL = 0.05  # of the test for heteroskedasticity
_MIN_TEST_ROWS = 10  # with fewer rows the variance is taken to be constant
# All columns of X are regressors only up to this number, and with this many rows for each.
_MAX_REGRESSOR_COLUMNS = 30
_MIN_ROWS_PER_COLUMN = 5
_QUANTILE_COUNT = 40  # the quantiles of a regressor between which its rank is interpolated
_SCORING_ITERATIONS = 12  # of Fisher scoring
# The cap on a squared residual over its fitted variance, which bounds the influence of an outlier.
_MAX_SQUARED_RESIDUAL = 16
_MAX_LOG_VARIANCE = 7  # the bound on the absolute log of a variance relative to the mean variance


def is_univariate(X: Array) -> bool:
    """Return whether `X` is one column with enough distinct values to fit a spline."""
    return X.shape[1] == 1 and len(np.unique(X)) > 3


@dataclass(frozen=True, eq=False)
class VarianceRegressors:
    """The regressors of the variance.

    They are the standardized fitted value, its square, the mean square of the standardized row of
    X, and some standardized columns of X.

    Attributes
    ----------
    scaling : ColumnScaler
        The standardization of X.
    fit_center, fit_multiplier : float
        The mean of the fitted values, and the reciprocal of their standard deviation.
    columns : ndarray
        The indices of the columns of X that are regressors.
    """

    scaling: ColumnScaler
    fit_center: float
    fit_multiplier: float
    columns: Array

    @classmethod
    def fit(cls, X: Array, fitted: Array, residuals: Array | None = None) -> VarianceRegressors:
        """Standardize the regressors, and choose the columns of `X` among them.

        If there are too many columns to use all, use the one that is most correlated with the
        absolute `residuals`, or none if `residuals` is None.
        """
        scaling, _ = standardize(Data(X), scale_power=1)
        row_count, column_count = X.shape
        if column_count <= min(_MAX_REGRESSOR_COLUMNS, row_count / _MIN_ROWS_PER_COLUMN):
            column_indices = np.arange(column_count)
        elif residuals is not None:
            column_indices = np.abs(np.abs(residuals) @ scaling(X)).argmax(keepdims=True)
        else:
            column_indices = np.arange(0)
        return cls(scaling, fitted.mean(), float(divide_or_zero(1, fitted.std())), column_indices)

    def __call__(self, X: Array, fitted: Array) -> Array:
        """Return the regressors, of shape (n, 3 + len(columns))."""
        Z = self.scaling(X)
        standardized_fit = (fitted - self.fit_center) * self.fit_multiplier
        mean_square = sum_row_squares(Z) / Z.shape[1]
        return np.column_stack(
            [standardized_fit, standardized_fit**2, mean_square, Z[:, self.columns]]
        )


def _orthogonalize_fitted(fitted: Array, residuals: Array) -> Array:
    """Return `fitted` minus its regression on `residuals`; zeros if the remainder is constant.

    A shrunken fitted value is correlated with its own residual, which would otherwise be mistaken
    for heteroskedasticity.
    """
    centered = residuals - residuals.mean()
    orthogonal = fitted - centered * divide_or_zero(centered @ fitted, centered @ centered)
    is_varying = orthogonal.std() > _COLLINEARITY_RTOL * (fitted.std() + centered.std())
    return orthogonal if is_varying else np.zeros_like(orthogonal)


def compute_koenker_p_value(regressors: Array, residuals: Array) -> float:
    """Return the χ² p-value of n R² in the regression of squared `residuals` on `regressors`.

    `regressors` has shape (n, k), is of order 1, and may be collinear.
    """
    regressors = regressors - regressors.mean(axis=0)
    squares = residuals**2 - np.mean(residuals**2)
    eigenvalues, eigenvectors = np.linalg.eigh(regressors.T @ regressors)
    is_nonzero = eigenvalues > _COLLINEARITY_RTOL**2 * len(regressors)
    projections = squares @ regressors @ eigenvectors[:, is_nonzero]
    explained_ss = np.sum(projections**2 / eigenvalues[is_nonzero])
    statistic = divide_or_zero(explained_ss, np.mean(squares**2))
    return float(special.chdtrc(max(is_nonzero.sum(), 1), statistic))


def detect_heteroskedasticity(X: Array, fitted: Array, residuals: Array) -> bool:
    """Return whether Koenker's test on the `VarianceRegressors` rejects a constant variance."""
    if len(X) < _MIN_TEST_ROWS or not np.ptp(np.abs(residuals)):
        return False
    fitted = _orthogonalize_fitted(fitted, residuals)
    regressors = VarianceRegressors.fit(X, fitted)
    residuals = residuals / residuals.std()
    p_value = compute_koenker_p_value(regressors(X, fitted), residuals)
    if regressors.columns.size:
        return p_value < _SIGNIFICANCE_LEVEL
    # There are too many columns for one regression. Test the most correlated one alone, with
    # Bonferroni's correction over the columns and then over the two tests.
    Z = regressors.scaling(X)
    column_index = np.argmax(np.abs(residuals**2 @ Z))
    column_p_value = X.shape[1] * compute_koenker_p_value(Z[:, [column_index]], residuals)
    return min(p_value, column_p_value) < _SIGNIFICANCE_LEVEL / 2


def detect_variance_trend(fitted: Array, residuals: Array) -> bool:
    """Return whether Koenker's test on the fitted values alone rejects a constant variance.

    The test is at twice `_SIGNIFICANCE_LEVEL`. A variance that rises or falls with the mean is the
    most common form of heteroskedasticity.
    """
    fitted = _orthogonalize_fitted(fitted, residuals)
    regressor = divide_or_zero(fitted, fitted.std())
    return compute_koenker_p_value(regressor[:, None], residuals) < 2 * _SIGNIFICANCE_LEVEL


@dataclass(frozen=True, eq=False)
class VarianceFunction:
    """The error variance relative to its mean, by penalized gamma regression of squared residuals.

    Its logarithm is a spline in the rank of a single input, and otherwise linear in the ranks of
    the `VarianceRegressors`. It is therefore constant beyond the range of the training data.

    Attributes
    ----------
    regressors : VarianceRegressors or None
        None if the single column of X is the only regressor.
    knots : list of ndarray
        For each regressor, the values that have the ranks 0, 1, 2, …
    log_variance : FeatureMap
        The map from ranks to the log variance.
    scale : float
        The multiplier that gives the variance a mean of 1 over the training rows.
    max_log : float
        The bound on the absolute value of `log_variance`.
    prediction_inflation : float
        1 + DoF/n of this regression. It allows, at new rows, for the estimation error of the
        function, which its training rows do not show.
    """

    regressors: VarianceRegressors | None
    knots: list[Array]
    log_variance: FeatureMap
    scale: float
    max_log: float
    prediction_inflation: float = 1.0

    @classmethod
    def fit(cls, X: Array, fitted: Array, residuals: Array, floor: float) -> VarianceFunction:
        """Fit the function to the squared `residuals`, with `floor` added to each square."""
        fitted = _orthogonalize_fitted(fitted, residuals)
        regressors = None if is_univariate(X) else VarianceRegressors.fit(X, fitted, residuals)
        regressor_values = regressors(X, fitted) if regressors else X
        quantiles = np.quantile(regressor_values, np.linspace(0, 1, _QUANTILE_COUNT), axis=0)
        knots = [np.unique(column) for column in quantiles.T]
        ranks = _interpolate_ranks(regressor_values, knots)
        basis: Basis
        if regressors:
            basis = DenseBasis(Data(ranks), scale_power=1)
        else:
            basis = SplineBasis(Data(ranks.round()), is_scaled=True)  # rounding leaves few knots

        # Fisher scoring, whose weights are constant for a gamma model with a log link. Each
        # iteration chooses the penalty by REML.
        squares = (residuals**2 + floor) / (np.mean(residuals**2) + floor + TINY)
        log_variances = np.zeros(len(X))
        for _ in range(_SCORING_ITERATIONS):
            ratios = (squares * np.exp(-log_variances)).clip(max=_MAX_SQUARED_RESIDUAL)
            model = diagonalize(basis, log_variances + ratios - 1)
            variance_ratio, _ = model.maximize_reml()
            penalty = 1 / variance_ratio
            log_variance = model.build_predictor(model.compute_posterior_mean(penalty)[:, None])
            log_variances = log_variance(ranks)[:, 0].clip(-_MAX_LOG_VARIANCE, _MAX_LOG_VARIANCE)

        penalized_dof = np.sum(model.eigenvalues / (model.eigenvalues + penalty))
        dof = len(model.unpenalized_coef) + penalized_dof
        return cls(
            regressors,
            knots,
            log_variance,
            scale=1 / np.exp(log_variances).mean(),
            max_log=_MAX_LOG_VARIANCE,
            prediction_inflation=1 + dof / len(X),
        )

    def __call__(self, X: Array, fitted: Array) -> Array:
        """Return the relative variance at each row of `X`, whose predicted mean is `fitted`."""
        regressor_values = self.regressors(X, fitted) if self.regressors else X
        log_variances = self.log_variance(_interpolate_ranks(regressor_values, self.knots))[:, 0]
        return self.scale * np.exp(log_variances.clip(-self.max_log, self.max_log))


def _interpolate_ranks(columns: Array, knots: list[Array]) -> Array:
    """Return the fractional index of each entry of `columns` (n, k) among its column's `knots`."""
    ranks = [
        np.interp(column, column_knots, np.arange(len(column_knots)))
        for column, column_knots in zip(columns.T, knots, strict=True)
    ]
    return np.column_stack(ranks)
