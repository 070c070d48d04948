"""Cross-validation of every step of a path: held-out predictions, errors and standard errors."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from .. import limits
from ..core.design import ComplementSplit, Design, Split, sum_squared_errors
from ..core.path import Path
from ..covariance.groups import Groups
from ..utils.arrays import CANCELLATION_RTOL, TIE_RTOL, Array, divide_or_zero


@dataclass(frozen=True, eq=False)
class CrossValidationResult:
    """The cross-validation of one response, at every step of a path.

    Attributes
    ----------
    rows : ndarray of shape (test_count,)
        The test indices of all folds, concatenated. A row may occur in several folds, or in none.
    fold_sizes : ndarray of shape (fold_count,)
        The number of test rows in each fold.
    iter_blocks : callable
        Yields the predictions for `rows` in consecutive chunks of shape (chunk_size, step_count).
    y, weights : ndarray of shape (n,)
        The response and the precision weight of every row of the data.
    fold_sse : ndarray of shape (fold_count, step_count) or None
        The weighted sums of squared errors. If None, each fold is one row, and the errors are
        computed from the predictions.
    replicates : Groups or None
        The sets of rows that share one measurement of y.
    """

    rows: Array
    fold_sizes: Array
    iter_blocks: Callable[[], Iterable[Array]]
    y: Array
    weights: Array
    fold_sse: Array | None = None
    replicates: Groups | None = None

    @property
    def predictions(self) -> Array:
        """The held-out predictions, of shape (test_count, step_count)."""
        limits.require_memory(
            3 * len(self.rows) * len(self.error),
            "Keeping held-out predictions",
            "Use scores_by_step for the errors alone, or fit fewer steps.",
        )
        return np.concatenate(list(self.iter_blocks()))

    def get_predictions(self, step: int) -> Array:
        """Return the predictions for `rows` at one step."""
        # A view would keep each whole chunk in memory.
        return np.concatenate([chunk[:, step].copy() for chunk in self.iter_blocks()])

    def average_steps(self, weights: Array) -> Array:
        """Return the predictions for `rows`, averaged over steps with `weights` (step_count,)."""
        return np.concatenate([chunk @ weights for chunk in self.iter_blocks()])

    def compute_losses(self, step: int) -> Array:
        """Return the weighted squared errors for `rows` at one step."""
        return self.weights[self.rows] * self._compute_residuals(step) ** 2

    @property
    def fold_errors(self) -> Array:
        """The weighted mean squared error of each fold, of shape (fold_count, step_count)."""
        fold_sse = self.fold_sse
        if fold_sse is None:
            fold_sse = np.concatenate(list(self._iter_loss_chunks()))
        return fold_sse / self.fold_sizes[:, None]

    @cached_property
    def error(self) -> Array:
        """The weighted mean squared error over all folds, of shape (step_count,)."""
        chunks = self._iter_loss_chunks() if self.fold_sse is None else [self.fold_sse]
        return sum((chunk.sum(axis=0) for chunk in chunks), np.zeros(1)) / len(self.rows)

    @cached_property
    def error_se(self) -> Array:
        """The standard error of `error`, from the variance between folds; NaN for one fold."""
        test_count = len(self.rows)
        # Repeated cross-validation tests the same rows again, which adds no independent folds.
        effective_fold_count = len(self.fold_sizes) * _count_distinct(self.rows) / test_count
        if effective_fold_count <= 1:
            return np.full_like(self.error, np.nan)
        if self.fold_sse is None:
            chunks = self._iter_loss_chunks()
            between_ss = sum(((chunk - self.error) ** 2).sum(axis=0) for chunk in chunks)
        else:
            between_ss = self.fold_sizes @ (self.fold_errors - self.error) ** 2
        return np.sqrt(np.asarray(between_ss) / test_count / (effective_fold_count - 1))

    def estimate_group_correlation(self, step: int, groups: Groups) -> float:
        """Return the correlation of two held-out residuals at `step` in one of the `groups`."""
        residuals = np.sqrt(self.weights[self.rows]) * self._compute_residuals(step)
        fold_indices = np.repeat(np.arange(len(self.fold_sizes)), self.fold_sizes)
        # A group that is tested in several folds counts as a separate group in each.
        fold_groups = Groups(fold_indices * groups.count + groups.codes[self.rows])
        within_ss = np.sum(fold_groups.center_within_groups(residuals) ** 2)
        within_variance = within_ss / max(len(residuals) - fold_groups.count, 1)
        return float(1 - divide_or_zero(within_variance, self.error[step]).clip(TIE_RTOL, 1))

    def compute_errors(self, step: int) -> HeldOutErrors:
        """Return the absolute residuals at `step`, from which prediction intervals are computed."""
        unit_codes = self.replicates.codes[self.rows] if self.replicates else self.rows
        return HeldOutErrors(
            absolute_errors=np.sqrt(self.compute_losses(step)),
            row_count=_count_distinct(unit_codes),
            mean_weight=float(self.weights.mean()),
        )

    def _compute_residuals(self, step: int) -> Array:
        return self.y[self.rows] - self.get_predictions(step)

    def _iter_loss_chunks(self) -> Iterator[Array]:
        """Yield the weighted squared errors for `rows` at all steps, in cache-sized chunks."""
        offset = 0
        for predictions in self.iter_blocks():
            chunk_row_indices = self.rows[offset : offset + len(predictions)]
            offset += len(predictions)
            for part in limits.split_rows(len(predictions), 8 * predictions.shape[1]):
                rows = chunk_row_indices[part]
                losses = predictions[part] - self.y[rows, None]
                losses *= losses
                losses *= self.weights[rows, None]
                yield losses


@dataclass(frozen=True, eq=False)
class HeldOutErrors:
    """The empirical distribution of the held-out errors at one step."""

    absolute_errors: Array  # √weight · |residual|, for each test row of each fold
    row_count: int  # of distinct test rows, with each set of replicates counted once
    mean_weight: float  # the mean precision weight of the training rows

    def compute_quantile(self, level: float) -> float:
        """Return the bound that a new row's absolute error stays within, with probability `level`.

        It is the empirical quantile at ⌈level (row_count + 1)⌉ / row_count, as in conformal
        prediction.
        """
        probability = np.ceil(level * (self.row_count + 1) - TIE_RTOL) / self.row_count
        if probability > 1:
            raise ValueError(
                f'{self.row_count} held-out rows are too few for interval="cv" at a level of '
                f"{level:g} for each interval (replicates count once). "
                'Lower level, or use interval="observation".'
            )
        probability -= CANCELLATION_RTOL  # rounding error must not select the next order statistic
        return float(np.quantile(self.absolute_errors, probability, method="inverted_cdf"))


class _FoldErrors(NamedTuple):
    """The errors of all responses on all folds."""

    rows: Array  # the test indices, concatenated
    fold_sizes: Array
    fold_sse: Array  # sums of squared errors, (fold_count, response_count, step_count)


class _FoldPredictions(NamedTuple):
    """The predictions of all responses on all folds."""

    chunks: list[Array]  # each (response_count, chunk_size, step_count)
    errors: _FoldErrors


@dataclass(frozen=True, eq=False)
class CrossValidator:
    """Lazy cross-validation of several responses, which share each fold's work on X.

    If the design can compute errors without predictions, the predictions are computed on first use.

    Attributes
    ----------
    design : Design
        The method and X.
    Y : ndarray of shape (n, response_count)
        The responses.
    splits : callable
        Yields the (training indices, test indices) of the same folds on every call.
    step_count : int
        The number of steps of the path to evaluate.
    groups : Groups or None
        The groups of dependent rows, for `leave_one_out`.
    """

    design: Design
    Y: Array
    splits: Callable[[], Iterable[Split]]
    step_count: int
    groups: Groups | None = None

    @cached_property
    def leave_one_out(self) -> CrossValidator:
        """A copy that has one fold for each group, or for each row if there are no groups."""
        blocks = self.groups or Groups(np.arange(len(self.Y)))
        return replace(self, splits=partial(_iter_leave_one_out_splits, blocks))

    def get_result(self, column: int, step_count: int) -> CrossValidationResult:
        """Return the result for the response Y[:, column], at the first `step_count` steps."""
        return CrossValidationResult(
            rows=self._errors.rows,
            fold_sizes=self._errors.fold_sizes,
            iter_blocks=partial(self._iter_prediction_chunks, column, step_count),
            y=self.Y[:, column],
            weights=self.design.data.weights,
            fold_sse=self._errors.fold_sse[:, column, :step_count],
        )

    def _iter_prediction_chunks(self, column: int, step_count: int) -> Iterator[Array]:
        return (chunk[column, :, :step_count] for chunk in self._predictions.chunks)

    @cached_property
    def _errors(self) -> _FoldErrors:
        """The errors of each fold, computed without predictions if the design supports that."""
        test_sets: list[Array] = []
        splits = _record_test_sets(self.splits(), test_sets)
        sse_by_fold = self.design.sum_held_out_squares(self.Y, splits, self.step_count)
        if sse_by_fold is None:  # the design has no shortcut
            return self._predictions.errors
        fold_sse = list(limits.show_progress(sse_by_fold, "Folds"))
        return _stack_fold_errors(test_sets, fold_sse)

    @cached_property
    def _predictions(self) -> _FoldPredictions:
        """The predictions and errors of each fold; `TooLargeError` above the memory limit."""
        test_sets: list[Array] = []
        splits = _record_test_sets(self.splits(), test_sets)
        predictions_by_fold = self.design.predict_all_held_out(self.Y, splits, self.step_count)
        chunks = []
        fold_sse = []
        total_size = 0
        for fold, chunk in enumerate(limits.show_progress(predictions_by_fold, "Folds")):
            total_size += chunk.size
            limits.require_memory(
                total_size, "Cross-validation", "Use fewer splits, steps or responses."
            )
            chunks.append(chunk)
            fold_sse.append(sum_squared_errors(chunk, self.Y, self.design.data, test_sets[fold]))
        if total_size <= limits.BLOCK_SIZE:  # many small folds are faster to read as one chunk
            chunks = [np.hstack(chunks)]
        return _FoldPredictions(chunks, _stack_fold_errors(test_sets, fold_sse))


def cross_validate(
    design: Design, y: Array, splits: Callable[[], Iterable[Split]], step_count: int
) -> CrossValidationResult:
    """Cross-validate the first `step_count` steps of `design` for one response `y`.

    `splits` yields the (training indices, test indices) of the same folds on every call.
    """
    validator = CrossValidator(design, y[:, None], splits, step_count)
    return validator.get_result(column=0, step_count=step_count)


def cross_validate_loo(path: Path) -> CrossValidationResult:
    """Return the leave-one-out cross-validation of a `path` that has a closed form for it."""
    rows = np.arange(path.data.n)
    return CrossValidationResult(
        rows=rows,
        fold_sizes=np.ones_like(rows),
        iter_blocks=partial(_compute_leave_one_out_chunks, path),
        y=path.y,
        weights=path.data.weights,
    )


def _compute_leave_one_out_chunks(path: Path) -> Iterable[Array]:
    """Return the closed-form leave-one-out predictions of `path`, in chunks of rows."""
    predictions = path.leave_one_out()
    return [predictions] if isinstance(predictions, np.ndarray) else predictions


def _iter_leave_one_out_splits(groups: Groups) -> Iterator[Split]:
    return (ComplementSplit(test, len(groups.codes)) for test in groups.members)


def _record_test_sets(splits: Iterable[Split], test_sets: list[Array]) -> Iterator[Split]:
    """Yield `splits`, and append the test indices of each to `test_sets` as it is consumed."""
    for split in splits:
        test_sets.append(split[1])
        yield split


def _stack_fold_errors(test_sets: list[Array], fold_sse: list[Array]) -> _FoldErrors:
    fold_sizes = np.array([len(test) for test in test_sets])
    return _FoldErrors(np.concatenate(test_sets), fold_sizes, np.array(fold_sse))


def _count_distinct(indices: Array) -> int:
    return int(np.count_nonzero(np.bincount(indices)))
