"""The imputation error: what imputing a row's missing inputs adds to its prediction error.

It is estimated by *masking* complete training rows, which gives them the new row's pattern of
missing entries, and measuring the change in their predictions. *Raw* rows are rows before
preprocessing. *Hot-deck* imputation copies a missing entry from the nearest row that has it.
A *multivariate* imputer predicts an entry from the other entries of its row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from .. import limits
from ..core.data import Data
from ..covariance.groups import Groups
from ..inference.intervals import compute_per_comparison_alpha
from ..inference.max_t import compute_t_quantile
from ..model_selection.cross_validation import CrossValidationResult, HeldOutErrors
from ..utils.arrays import CANCELLATION_RTOL, Array, divide_or_zero
from ..utils.validation import validate_level
from .chain import PreprocessingChain
from .missing_values import find_missing, has_multivariate_imputer, refit_imputers

# Cost thresholds
# Each distinct pattern of missing columns costs one prediction for each sampled row. The sample
# has about _SAMPLE_ENTRIES entries, within these limits. A mean square of 64 or 256 normal values
# has a relative standard error of 18% or 9%.
_SAMPLE_ENTRIES = 2**16
_MIN_SAMPLE_ROWS = 64
_MAX_SAMPLE_ROWS = 256
_FOLD_COUNT = 5  # folds in which a multivariate imputer is refitted
_MAX_NOISE_ROWS = 2000  # rows at which the fitted noise is compared with held-out errors


@dataclass(frozen=True, eq=False)
class ImputationErrorModel:
    """The data from which intervals are adjusted for rows with and without missing inputs.

    Attributes
    ----------
    chain : PreprocessingChain
        The fitted preprocessing, which includes an imputer.
    complete_rows : ndarray of shape (m, p)
        A sample of raw training rows, with missing entries filled by hot-deck imputation.
    residuals : ndarray of shape (m,)
        The training residuals of `complete_rows`.
    noise_fraction : float
        The fraction of the fitted noise variance that is not imputation error.
    complete_errors : HeldOutErrors or None
        The held-out errors of the training rows that have no missing input.
    cross_fitting : CrossFitting or None
        The refitted chains, if the imputer is multivariate.
    """

    chain: PreprocessingChain
    complete_rows: Array
    residuals: Array
    noise_fraction: float = 1.0
    complete_errors: HeldOutErrors | None = None
    cross_fitting: CrossFitting | None = None

    def compute_variance(self, X: Array, predict: Callable[[Data], Array]) -> Array:
        """Return the mean squared error that imputation adds at each raw row of `X`.

        `predict` maps preprocessed rows to the model's predictions.
        """
        is_missing = find_missing(self.chain, X)
        variance = np.zeros(len(X))
        incomplete = np.flatnonzero(is_missing.any(axis=1))
        if not incomplete.size:
            return variance
        # A pattern includes the raw values that mark its entries as missing.
        is_sentinel = is_missing[incomplete] & ~pd.isna(X[incomplete])
        keys = np.packbits(np.hstack([is_missing[incomplete], is_sentinel]), axis=1)
        _, first_indices, pattern_codes = np.unique(
            keys, axis=0, return_index=True, return_inverse=True
        )
        pattern_rows = incomplete[first_indices]
        changes = self._compute_changes(X[pattern_rows], is_missing[pattern_rows], predict)
        mean_squares = np.mean(changes**2, axis=1)
        # Shrinkage understates the effect of the masked inputs. The remainder of that effect is
        # in the residuals, and is estimated by regressing them on the change.
        cross_products = np.mean(changes * self.residuals, axis=1)
        slopes = divide_or_zero(cross_products, mean_squares).clip(min=0)
        variance[incomplete] = ((1 + slopes) ** 2 * mean_squares)[pattern_codes]
        return variance * _compute_t_variance(len(self.residuals))

    def select_errors(
        self, pooled: HeldOutErrors, level: float, adjust: str, row_count: int
    ) -> HeldOutErrors:
        """Return `complete_errors` if they suffice for the intervals' quantile, else `pooled`.

        `pooled` are the held-out errors of all training rows. The intervals are for `row_count`
        new rows at confidence `level`. `adjust` is their multiplicity adjustment: "none",
        "bonferroni", "sidak", "max-t", "holm" or "bh".
        """
        validate_level(level)
        errors = self.complete_errors
        error_rate = compute_per_comparison_alpha(1 - level, adjust, np.ones(row_count))
        return errors if errors and error_rate * (errors.row_count + 1) >= 1 else pooled

    def _compute_changes(
        self, X: Array, is_missing: Array, predict: Callable[[Data], Array]
    ) -> Array:
        """Return the prediction of each of `complete_rows` minus its prediction after masking.

        Each raw row of `X` gives one pattern: its entries where `is_missing` is true replace the
        same entries of the complete rows. `predict` maps preprocessed rows to predictions. The
        result has shape (len(X), len(complete_rows)).
        """
        changes = np.empty((len(X), len(self.complete_rows)))
        if self.cross_fitting:
            folds = self.cross_fitting.folds
        else:
            folds = [(np.arange(len(self.complete_rows)), self.chain)]
        for indices, chain in folds:
            rows = self.complete_rows[indices]
            baseline = predict(chain(rows))
            for chunk in limits.split_rows(len(X), rows.size, 1):
                masked = np.where(is_missing[chunk, None], X[chunk, None], rows)
                predictions = predict(chain(masked.reshape(-1, rows.shape[1])))
                change = baseline - predictions.reshape(-1, len(rows))
                is_rounding = np.abs(change) <= CANCELLATION_RTOL * np.abs(baseline).max()
                changes[chunk, indices] = np.where(is_rounding, 0.0, change)
        return changes


@dataclass(frozen=True, eq=False)
class CrossFitting:
    """Imputers refitted without the masked rows, each of which would be its own nearest neighbor.

    Attributes
    ----------
    chain : PreprocessingChain
        The preprocessing, fitted to all training rows.
    training_rows : ndarray of shape (n, p)
        The raw training rows.
    group_codes : ndarray of shape (n,)
        The group of each training row. A fold holds out whole groups.
    sample_indices : ndarray of int
        The indices of the sampled training rows, which will be masked.
    """

    chain: PreprocessingChain
    training_rows: Array
    group_codes: Array
    sample_indices: Array

    @cached_property
    def folds(self) -> list[tuple[Array, PreprocessingChain]]:
        """For each fold, its indices in the sample and the chain fitted without their groups."""
        codes = self.group_codes[self.sample_indices]
        fold_indices = np.unique(codes, return_inverse=True)[1] % _FOLD_COUNT
        folds = []
        for fold_index in np.unique(fold_indices):
            indices = np.flatnonzero(fold_indices == fold_index)
            rows = self.training_rows[~np.isin(self.group_codes, codes[indices])]
            folds.append((indices, refit_imputers(self.chain, rows) if len(rows) else self.chain))
        return folds


def build_imputation_error_model(
    chain: PreprocessingChain, X: Array, residuals: Array, groups: Groups | None
) -> ImputationErrorModel:
    """Build the model from a sample of the raw training rows `X`, on which `chain` was fitted.

    `residuals` are their unweighted residuals, and `groups` their groups of dependent rows.
    """
    indices, rows = sample_complete_rows(chain, X)
    cross_fitting = None
    if has_multivariate_imputer(chain):
        group_codes = np.arange(len(X)) if groups is None else groups.codes
        cross_fitting = CrossFitting(chain, X, group_codes, indices)
    return ImputationErrorModel(chain, rows, residuals[indices], cross_fitting=cross_fitting)


def sample_complete_rows(chain: PreprocessingChain, X: Array) -> tuple[Array, Array]:
    """Return the indices and values of a sample of raw X, completed by hot-deck imputation.

    An entry is missing if it is NaN, or if an imputer in `chain` replaces it.
    """
    count = int(np.clip(_SAMPLE_ENTRIES // X.shape[1], _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS))
    indices = np.sort(np.random.default_rng(0).permutation(len(X))[:count])
    rows = X[indices]
    is_missing = find_missing(chain, X)
    incomplete = np.flatnonzero(is_missing[indices].any(axis=1))
    if not incomplete.size:
        return indices, rows
    standardized = _standardize_observed(X, is_missing)
    is_observed = 1.0 * ~is_missing
    squares = standardized**2
    for index in incomplete:
        row = standardized[indices[index]]
        is_observed_in_row = is_observed[indices[index]]
        # The distance to each row is the mean squared difference over the columns that both have.
        square_sums = squares @ is_observed_in_row - 2 * standardized @ row + is_observed @ row**2
        shared_counts = is_observed @ is_observed_in_row
        distances = np.where(shared_counts > 0, divide_or_zero(square_sums, shared_counts), np.inf)
        order = np.argsort(distances)
        # Each entry comes from the nearest row that has it, so it keeps its column's variance.
        missing_indices = np.flatnonzero(is_missing[indices[index]])
        donor_indices = order[is_missing[np.ix_(order, missing_indices)].argmin(axis=0)]
        rows[index, missing_indices] = X[donor_indices, missing_indices]
    return indices, rows


def estimate_complete_noise(
    held_out: CrossValidationResult,
    step: int,
    is_complete: Array,
    compute_noise_variances: Callable[[Array], Array],
    groups: Groups | None,
) -> tuple[float, HeldOutErrors | None]:
    """Estimate the noise of the training rows that have no missing input.

    The fitted noise overstates it, by including the imputation error of the incomplete rows.

    Parameters
    ----------
    held_out : CrossValidationResult
        The held-out predictions of the training rows.
    step : int
        The index of the selected step of the path.
    is_complete : ndarray of bool, shape (n,)
        Whether each training row has no missing input.
    compute_noise_variances : callable
        Maps row indices to the fitted noise variance of those rows at unit weight.
    groups : Groups or None
        The groups of dependent rows.

    Returns
    -------
    noise_fraction : float
        The noise variance of complete rows over the fitted noise variance, in (0, 1].
    complete_errors : HeldOutErrors or None
        The held-out errors of complete rows. None if at most 2 rows, or groups, are complete.
    """
    losses = held_out.compute_losses(step)
    is_selected = is_complete[held_out.rows]
    row_indices = np.unique(held_out.rows[is_selected])
    unit_count = len(row_indices if groups is None else np.unique(groups.codes[row_indices]))
    if unit_count <= 2:
        return 1.0, None
    errors = HeldOutErrors(
        np.sqrt(losses[is_selected]), len(row_indices), float(held_out.weights[row_indices].mean())
    )
    sample = np.random.default_rng(0).permutation(np.flatnonzero(is_selected))[:_MAX_NOISE_ROWS]
    pearson_ratio = divide_or_zero(
        losses[sample], compute_noise_variances(held_out.rows[sample])
    ).mean()
    # The noise shrinks only as far as complete rows have smaller errors than all rows.
    loss_ratio = divide_or_zero(losses[is_selected].mean(), losses.mean())
    fraction = max(pearson_ratio, loss_ratio) * _compute_t_variance(unit_count)
    return (float(fraction) if 0 < fraction < 1 else 1.0), errors


def widen_cv_limits(
    columns: dict[str, Array], variance: Array, level: float, adjust: str
) -> dict[str, Array]:
    """Return cross-validated limits with a normal error of `variance` added in quadrature.

    `columns` has the arrays "estimate", "se", "lower" and "upper" of intervals at confidence
    `level`. `adjust` is their multiplicity adjustment: "none", "bonferroni", "sidak", "max-t",
    "holm" or "bh". `variance` has one entry per interval.
    """
    error_rate = compute_per_comparison_alpha(1 - level, adjust, np.ones(len(variance)))
    critical_value = compute_t_quantile(error_rate, np.inf)
    estimate = columns["estimate"]
    half_width = np.hypot(columns["upper"] - estimate, critical_value * np.sqrt(variance))
    se = np.sqrt(columns["se"] ** 2 + variance)
    return columns | {"se": se, "lower": estimate - half_width, "upper": estimate + half_width}


def _compute_t_variance(df: int) -> float:
    """Return the variance of Student's t: the inflation for a variance estimated with `df`."""
    return df / (df - 2)


def _standardize_observed(X: Array, is_missing: Array) -> Array:
    """Return standardized columns, with 0 for missing entries and for text."""
    table = pd.DataFrame(X).mask(is_missing)
    if X.dtype == object:
        table = table.apply(pd.to_numeric, errors="coerce").astype(float)
    standardized = ((table - table.mean()) / table.std()).to_numpy()
    return np.where(np.isfinite(standardized), standardized, 0.0)
