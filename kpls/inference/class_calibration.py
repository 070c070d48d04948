"""Probability calibration of a classifier on held-out rows, and its nested cross-validation.

The classifier regresses 0/1 class indicators on X: one indicator for two classes, and otherwise
one for each class. Its predictions are averaged over the steps of the path, and a softmax maps the
average to probabilities. The *steepness* of that map is the scalar that multiplies its slopes.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
lazy from scipy import special

from ..core.design import Split
from ..covariance.groups import Groups
from ..diagnostics.class_metrics import compute_log_odds
from ..model_selection.criteria import (
    CROSS_VALIDATION_RULES,
    StepSelection,
    get_min_class_step,
    pool_errors,
    select_step_by_error,
)
from ..model_selection.cross_validation import CrossValidationResult, CrossValidator
from ..utils.arrays import Array, divide_or_zero
from .baseline import iter_splits
from .class_probabilities import SoftmaxCalibrator, compute_base_rates, compute_step_weights
from .fit import Fit

# Numerical tolerances
_LIMIT_STEEPNESS = 1e-4  # approximates the limit steepness → 0, where the softmax is linear
_SCORE_DECIMALS = 9  # ranking scores that differ by rounding error alone must tie
_FRACTION_DECIMALS = 12  # the same for the class fractions that assign a group to a stratum

# Statistical constants
_INNER_FOLD_COUNT = 5  # scikit-learn's default, as in CalibratedClassifierCV


class CalibratedPredictions(NamedTuple):
    """Predictions for held-out rows. Both arrays have shape (row_count, class_count)."""

    log_probabilities: Array
    ranking_scores: Array  # for the AUC


@dataclass(frozen=True, eq=False)
class ClassCalibration:
    """The step weights and the probability map for regressions on class indicators.

    In the methods, `held_outs` and `inner_results` are lists with the cross-validation result of
    each indicator, and `step_weights` has shape (step_count,) and sums to 1.

    Attributes
    ----------
    fits : list of Fit
        The regression of each indicator.
    selections : list of StepSelection
        The step selected for each of `fits`. All have the same step and rule.
    class_codes : ndarray of shape (n,)
        The class index of each training row.
    class_count : int
        The number of classes.
    priors : ndarray of shape (class_count,) or None
        The class probabilities in the population to predict; None for the training fractions.
    """

    fits: list[Fit]
    selections: list[StepSelection]
    class_codes: Array
    class_count: int
    priors: Array | None

    @cached_property
    def prior_ratios(self) -> Array:
        """The priors divided by the class fractions in training, up to a common factor."""
        if self.priors is None:
            return np.ones(self.class_count)
        return self.priors / self._class_sizes

    def calibrate(self) -> tuple[Array, SoftmaxCalibrator]:
        """Return the step weights and the probability map to apply to new rows."""
        step_weights = self._compute_step_weights(self._held_outs, self.selections[0].step)
        calibrator = self._fit_calibrator(self._held_outs, step_weights)
        return step_weights, calibrator.adjust_priors(self.prior_ratios)

    def cross_validate(self) -> tuple[CalibratedPredictions, CalibratedPredictions | None]:
        """Return the held-out predictions of the model and of any covariates-only model.

        Each outer fold selects its step, weights the steps and fits the probability map on inner
        folds of its training rows, so no choice depends on the classes of its test rows.
        """
        fit = self.fits[0]
        outer_result = self._held_outs[0]
        predictions = np.stack([held_out.predictions for held_out in self._held_outs], axis=1)
        predictions_by_fold = np.split(predictions, np.cumsum(outer_result.fold_sizes)[:-1])
        baseline_weights = np.eye(len(fit.path))[0]  # step 0 has the intercept and covariates only
        model_folds = []
        baseline_folds = []
        splits = iter_splits(fit, outer_result)
        for split, indicators in zip(splits, predictions_by_fold, strict=True):
            inner_results = self._cross_validate_inner(split[0])
            step_weights = baseline_weights
            if inner_results:
                step = self._select_inner_step(inner_results)
                step_weights = self._compute_step_weights(inner_results, step)
            model_folds.append(self._predict_fold(inner_results, step_weights, indicators))
            if fit.data.covariates:
                baseline_fold = self._predict_fold(inner_results, baseline_weights, indicators)
                baseline_folds.append(baseline_fold)
        baseline = _concatenate_folds(baseline_folds) if baseline_folds else None
        return _concatenate_folds(model_folds), baseline

    @property
    def _held_outs(self) -> list[CrossValidationResult]:
        """The cross-validation that selected the step, or else the default one."""
        pairs = zip(self.fits, self.selections, strict=True)
        return [selection.held_out or fit.cv for fit, selection in pairs]

    @cached_property
    def _replicates(self) -> Groups:
        """The sets of replicate rows.

        These are the groups if each has one class, or else the identical rows of a group. Without
        groups, each row is its own set.
        """
        groups = self.fits[0].groups
        if groups is None:
            return Groups(np.arange(len(self.class_codes)))
        group_class_codes = self.class_codes[groups.first_rows]
        if np.array_equal(group_class_codes[groups.codes], self.class_codes):
            return groups
        chunks = self.fits[0].data.iter_blocks()
        digests = [blake2b(row.tobytes()).hexdigest() for _, X in chunks for row in X]
        keys = np.column_stack([groups.codes, self.class_codes, Groups(np.array(digests)).codes])
        _, key_codes = np.unique(keys, axis=0, return_inverse=True)
        return Groups(key_codes)

    @cached_property
    def _row_weights(self) -> Array:
        """A weight for each training row, summing to 1 over each set of replicates."""
        return 1 / self._replicates.sizes[self._replicates.codes]

    @property
    def _class_sizes(self) -> Array:
        """The number of training rows of each class, with replicates counted once."""
        return np.bincount(self.class_codes, weights=self._row_weights)

    def _pool_errors(
        self, held_outs: list[CrossValidationResult], rows: Array
    ) -> CrossValidationResult:
        """Pool the indicators' errors, each relative to its step-0 residual variance on `rows`."""
        if len(self.fits) == 1:
            return held_outs[0]
        regressors = self.fits[0].data.unpenalized.values[rows]
        indicators = np.column_stack([fit.y[rows] for fit in self.fits])
        residuals = indicators - regressors @ np.linalg.lstsq(regressors, indicators)[0]
        is_constant = np.ptp(indicators, axis=0) == 0
        variances = np.where(is_constant, 0, residuals.var(axis=0))
        return pool_errors(held_outs, divide_or_zero(1 / len(self.fits), variances))

    def _compute_step_weights(self, held_outs: list[CrossValidationResult], step: int) -> Array:
        """Return the model-averaging weights of the steps, given the selected `step`.

        `step` has all the weight if it is 0, or if a rule other than "cv" or "loo" selected it.
        """
        fit = self.fits[0]
        if step == 0 or self.selections[0].rule not in ("cv", "loo"):
            return np.eye(len(fit.path))[step]
        distinct_row_indices = np.flatnonzero(np.bincount(held_outs[0].rows))
        if self._replicates.count < fit.data.n:
            held_outs = [_reweight_errors(held_out, self._row_weights) for held_out in held_outs]
        errors = self._pool_errors(held_outs, distinct_row_indices).error
        sample_count = self._row_weights[distinct_row_indices].sum()
        return compute_step_weights(errors, get_min_class_step(fit), sample_count)

    def _fit_calibrator(
        self, held_outs: list[CrossValidationResult], step_weights: Array
    ) -> SoftmaxCalibrator:
        """Fit the probability map to the held-out predictions, averaged over the steps."""
        rows = held_outs[0].rows
        averages = [held_out.average_steps(step_weights) for held_out in held_outs]
        # A row that several folds hold out divides its weight among them.
        weights = self._row_weights[rows] / np.bincount(rows)[rows]
        return SoftmaxCalibrator.fit(
            np.column_stack(averages), self.class_codes[rows], self.class_count, weights
        )

    def _cross_validate_inner(self, train: Array) -> list[CrossValidationResult]:
        """Cross-validate each indicator within the row indices `train`; empty if too few."""
        splits = self._build_inner_splits(np.unique(train))
        if not splits:
            return []
        assert self.fits[0].shared_folds is not None
        outer_validator, _ = self.fits[0].shared_folds
        Y = np.column_stack([fit.y for fit in self.fits])
        step_count = len(self.fits[0].path)
        validator = CrossValidator(outer_validator.design, Y, partial(iter, splits), step_count)
        return [validator.get_result(column, step_count) for column in range(len(self.fits))]

    def _build_inner_splits(self, rows: Array) -> list[Split]:
        """Return stratified splits of the row indices `rows` that never divide a group.

        If `rows` are all in one group, the splits divide it but not its sets of replicates.
        """
        units = (self.fits[0].groups or self._replicates).subset(rows)
        if units.count < 2:
            units = self._replicates.subset(rows)
        class_masks = self.class_codes[rows] == np.arange(self.class_count)[:, None]
        counts = np.column_stack(  # units × classes
            [units.sum_by_group(mask * self._row_weights[rows]) for mask in class_masks]
        )
        # The stratum of a unit is the class of which it holds the largest fraction.
        fractions = divide_or_zero(counts, counts.sum(axis=0))
        strata = fractions.round(_FRACTION_DECIMALS).argmax(axis=1)
        unit_ranks = np.argsort(np.lexsort([units.first_rows, strata]))
        fold_indices = unit_ranks[units.codes] % _INNER_FOLD_COUNT
        test_masks = (fold_indices == index for index in np.unique(fold_indices))
        return [(rows[~mask], rows[mask]) for mask in test_masks if np.count_nonzero(~mask) >= 2]

    def _select_inner_step(self, inner_results: list[CrossValidationResult]) -> int:
        """Repeat the selection of the step on inner folds, if cross-validation selected it."""
        fit = self.fits[0]
        selection = self.selections[0]
        if selection.rule not in CROSS_VALIDATION_RULES:
            return selection.step
        pooled = self._pool_errors(inner_results, inner_results[0].rows)
        is_allowed = np.arange(len(fit.path)) >= get_min_class_step(fit)
        rule = selection.rule if len(pooled.fold_sizes) > 1 else "cv"  # "cv-1se" needs two folds
        return select_step_by_error(pooled, rule, is_allowed, fit.sigma_floor**2)

    def _predict_fold(
        self, inner_results: list[CrossValidationResult], step_weights: Array, indicators: Array
    ) -> CalibratedPredictions:
        """Calibrate on `inner_results`, and apply the map to the test rows of one outer fold.

        `indicators` has their predictions, of shape (row_count, indicator_count, step_count).

        Pooling the folds would be pessimistic in two ways. A class that is over-represented in a
        test fold is under-represented in its training rows, so the base rates (smoothed class
        fractions) of all rows replace the fold's. The map is also steepest in the folds whose test
        rows are hardest to classify, so the AUC scores are changes in log odds per unit steepness.
        """
        log_rates = np.log(compute_base_rates(self._class_sizes))
        log_ratios = np.zeros((len(indicators), self.class_count))
        scores = np.zeros_like(log_ratios)
        if inner_results:
            rows = inner_results[0].rows
            fold_class_sizes = np.bincount(
                self.class_codes[rows], weights=self._row_weights[rows], minlength=self.class_count
            )
            fold_log_rates = np.log(compute_base_rates(fold_class_sizes))
            calibrator = self._fit_calibrator(inner_results, step_weights)
            is_constant = not calibrator.slopes.any()
            if is_constant:
                calibrator = self._build_limit_calibrator(rows, fold_log_rates)
            changes = calibrator(indicators @ step_weights) - fold_log_rates
            scores = compute_log_odds(log_rates + changes) - compute_log_odds(log_rates[None])
            scores = (scores / np.linalg.norm(calibrator.slopes)).round(_SCORE_DECIMALS)
            if not is_constant:
                log_ratios = changes
        logits = log_ratios + log_rates + np.log(self.prior_ratios)
        return CalibratedPredictions(special.log_softmax(logits, axis=1), scores)

    def _build_limit_calibrator(self, rows: Array, log_rates: Array) -> SoftmaxCalibrator:
        """Return a map of almost zero steepness, which unlike a constant one still ranks rows.

        It maps the mean indicators at the row indices `rows` to `log_rates`, their log base rates.
        """
        slopes = _LIMIT_STEEPNESS * np.diag(np.exp(-log_rates))
        class_counts = np.bincount(self.class_codes[rows], minlength=self.class_count)
        mean_indicators = class_counts / len(rows)
        return SoftmaxCalibrator(slopes, log_rates - mean_indicators @ slopes)


def _concatenate_folds(folds: list[CalibratedPredictions]) -> CalibratedPredictions:
    log_probabilities, scores = zip(*folds, strict=True)
    return CalibratedPredictions(np.concatenate(log_probabilities), np.concatenate(scores))


def _reweight_errors(held_out: CrossValidationResult, weights: Array) -> CrossValidationResult:
    """Return `held_out` with its errors summed under `weights`, one for each training row."""
    rows = held_out.rows
    squared_errors = weights[rows, None] * (held_out.predictions - held_out.y[rows, None]) ** 2
    fold_starts = np.cumsum(held_out.fold_sizes) - held_out.fold_sizes
    inverse_mean_weight = len(rows) / weights[rows].sum()
    fold_sse = inverse_mean_weight * np.add.reduceat(squared_errors, fold_starts)
    return replace(held_out, weights=weights, fold_sse=fold_sse)
