"""Centering and scaling of the columns of X, and their adjustment for covariates."""

from dataclasses import dataclass, replace

import numpy as np

from .. import limits
from ..utils.arrays import EPS, Array, divide_or_zero, sum_row_squares, validate_magnitude
from .data import Data
from .predictor import Predictor
from .unpenalized import AffineMap

# Numerical tolerances
# If the covariates leave less than this fraction of a column's sum of squares, it is set to zero.
_RESIDUAL_SS_RTOL = 1e-14
# Past this ratio of a column's mean to its standard deviation, the rounding error of the mean
# matters, and a second pass corrects it.
_MAX_ONE_PASS_MEAN_RATIO = 100


@dataclass(frozen=True)
class ColumnScaler:
    """The map X ↦ (X − mean) · multiplier − covariate_effects(X).

    Attributes
    ----------
    mean : ndarray of shape (p,)
        The value subtracted from each column, usually its weighted mean.
    multiplier : ndarray of shape (p,)
        The reciprocal of each column's scale. It is zero for a covariate, for a constant column
        and for a column that the covariates explain exactly.
    sd : ndarray of shape (p,) or float
        The weighted standard deviations of the training columns, or 1 if they are not recorded.
    covariate_effects : AffineMap or None
        The least-squares fit of the scaled columns on the covariates, if there are any.
    """

    mean: Array
    multiplier: Array
    sd: Array | float = 1.0
    covariate_effects: AffineMap | None = None

    @classmethod
    def from_sums_of_squares(
        cls, mean: Array, sums_of_squares: Array, data: Data, scale_power: float
    ) -> ColumnScaler:
        """Build the scaler that divides each centered column of `data` by ``sd**scale_power``.

        `mean` holds the weighted column means, and `sums_of_squares` the weighted sums of squares
        about them. Both have shape (p,).
        """
        sd = np.sqrt(sums_of_squares * (data.compute_bessel_factor(data.n) / data.weights.sum()))
        magnitudes = np.maximum(sd, np.abs(mean))
        # Without scaling, a tiny column is negligible, so only the largest needs to be in range.
        validate_magnitude(magnitudes if scale_power else magnitudes.max(keepdims=True), "X")
        is_varying = sd > (16 * EPS + 2 * data.precision) * np.abs(mean)
        return cls(mean, divide_or_zero(is_varying, sd**scale_power), sd)

    def __call__(self, X: Array) -> Array:
        """Return a scaled copy of X, of shape (m, p)."""
        Z = (X - self.mean) * self.multiplier
        return Z if self.covariate_effects is None else Z - self.covariate_effects(X)

    def compute_fold_multiplier(self, fold_sd: Array, scale_power: float) -> Array:
        """Return the factors that convert the scaled columns to the scaling of one fold.

        `fold_sd` holds the standard deviations of the scaled columns in the fold's training rows,
        with the columns on its last axis. The fold divides each raw column by its standard
        deviation to the power `scale_power`.
        """
        overall_sd = self.sd * self.multiplier
        return divide_or_zero(1, divide_or_zero(fold_sd, overall_sd) ** scale_power)

    def compute_variances(self, X: Array) -> Array:
        """Return the squared norm of each scaled row: the linear kernel k(x, x)."""
        row_slices = limits.split_rows(*X.shape)
        return np.concatenate([sum_row_squares(self(X[rows])) for rows in row_slices])

    def transform_differences(self, differences: Array) -> Array:
        """Scale differences between rows of X, of shape (m, p), in which the mean cancels."""
        Z = differences * self.multiplier
        effects = self.covariate_effects
        return Z if effects is None else Z - differences[:, effects.columns] @ effects.slopes

    def compute_raw_coefficients(self, predictor: Predictor) -> Array:
        """Convert fits on the scaled columns to coefficients in the units of the data.

        ``predictor.penalized.features`` must be this scaler. The result has shape
        (p + 1, fits), with the intercepts in its first row.
        """
        scaled_slopes = predictor.penalized.weights
        slopes = scaled_slopes * self.multiplier[:, None]
        effects = self.covariate_effects
        if effects is not None:
            slopes[effects.columns] = -effects.slopes @ scaled_slopes
        penalized = np.vstack([-self.mean @ slopes, slopes])

        unpenalized_features = predictor.unpenalized.features
        assert isinstance(unpenalized_features, AffineMap)
        feature_coefficients = unpenalized_features.expand_coefficients(len(slopes))
        return feature_coefficients @ predictor.unpenalized.weights + penalized


def standardize(data: Data, scale_power: float) -> tuple[ColumnScaler, Array]:
    """Center the columns, divide them by ``sd**scale_power`` and regress out any covariates.

    sd is a column's weighted standard deviation. Return the fitted scaler and the transformed copy
    of X, of shape (n, p).
    """
    X = data.X
    weights = data.weights
    total_weight = weights.sum()
    mean = weights @ X / total_weight
    Z = X - mean
    sums_of_squares = _sum_column_squares(Z, data)
    if (np.abs(mean) > _MAX_ONE_PASS_MEAN_RATIO * np.sqrt(sums_of_squares / total_weight)).any():
        correction = weights @ Z / total_weight
        Z -= correction
        mean = mean + correction
        sums_of_squares = _sum_column_squares(Z, data)
    scaler = ColumnScaler.from_sums_of_squares(mean, sums_of_squares, data, scale_power)
    Z *= scaler.multiplier
    if data.covariates:
        scaler = _regress_out_covariates(scaler, Z, data)
    return scaler, Z


def _sum_column_squares(Z: Array, data: Data) -> Array:
    """Return the sum of squares of each column of Z, with the weights of `data`."""
    weighted = Z * data.weights[:, None] if data.is_weighted else Z
    return np.einsum("ij,ij->j", weighted, Z)


def _regress_out_covariates(scaler: ColumnScaler, Z: Array, data: Data) -> ColumnScaler:
    """Replace Z = ``scaler(data.X)``, in place, by its residuals on the covariates.

    Return the scaler that includes this adjustment.
    """
    block = data.unpenalized
    block_values = block.values
    row_slices = limits.split_rows(data.n, 8 * data.p)
    total_ss = _sum_column_squares(Z, data)
    coefficients = np.zeros((block.size, data.p))
    for _ in range(2):  # the second pass removes the rounding error of the first
        update = block.projection.T @ Z
        coefficients += update
        for rows in row_slices:
            Z[rows] -= block_values[rows] @ update
    has_residual = _sum_column_squares(Z, data) > _RESIDUAL_SS_RTOL * total_ss
    has_residual[data.covariates] = False
    Z *= has_residual
    slopes = (block.features.slopes @ coefficients) * has_residual
    effects = replace(block.features, slopes=slopes, offsets=np.zeros(data.p))
    return replace(scaler, multiplier=scaler.multiplier * has_residual, covariate_effects=effects)
