"""Cross-validation of the covariates-only model, on the same folds as a fitted model."""

from collections.abc import Iterator

import numpy as np

from ..core.data import Data
from ..core.design import ComplementSplit, Split
from ..model_selection.cross_validation import CrossValidationResult
from ..utils.arrays import Array, sum_row_squares
from .fit import Fit

# Numerical tolerances
# Above this leverage h, a row is refitted: the leave-one-out formula divides by 1 − h, which may
# be zero or suffer cancellation.
_MAX_CLOSED_FORM_LEVERAGE = 0.5


def iter_splits(fit: Fit, held_out: CrossValidationResult) -> Iterator[Split]:
    """Yield the (training indices, test indices) of each fold of `held_out`.

    These are the splits of `fit` if their test rows match. Otherwise `held_out` is a leave-one-out
    result, and each fold trains on the complement of its test rows.
    """
    test_index_sets = [split[1] for split in fit.splits()]
    has_same_sizes = np.array_equal([len(test) for test in test_index_sets], held_out.fold_sizes)
    if has_same_sizes and np.array_equal(np.concatenate(test_index_sets), held_out.rows):
        yield from fit.splits()
        return
    for test in np.split(held_out.rows, np.cumsum(held_out.fold_sizes)[:-1]):
        yield ComplementSplit(test, fit.data.n)


def predict_baseline(fit: Fit, held_out: CrossValidationResult) -> Array:
    """Return the held-out predictions of least squares on the intercept and covariates of `fit`.

    The folds are those of `held_out`, and the result has one entry for each index in its `rows`.
    """
    data = fit.data.select_columns(np.array(fit.data.covariates))
    leverages = sum_row_squares(data.unpenalized.vectors)
    _, weighted_residuals = data.unpenalized.regress_out(fit.y)
    residuals = weighted_residuals / data.sqrt_weights
    predictions = []
    for split in iter_splits(fit, held_out):
        test = split[1]
        is_leave_one_out = isinstance(split, ComplementSplit) and len(test) == 1
        if is_leave_one_out and leverages[test[0]] <= _MAX_CLOSED_FORM_LEVERAGE:
            predictions.append(fit.y[test] - residuals[test] / (1 - leverages[test]))
        else:
            predictions.append(_predict_fold(data, fit.y, split))
    return np.concatenate(predictions)


def _predict_fold(data: Data, y: Array, split: Split) -> Array:
    """Regress `y` on the covariates in the training rows of `split`, and predict its test rows."""
    train, test = split
    unpenalized = data.subset(train).unpenalized
    coefficients, _ = unpenalized.regress_out(y[train])
    return unpenalized.features(data.X[test]) @ coefficients
