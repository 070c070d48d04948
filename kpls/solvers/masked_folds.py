"""Cross-validation of linear PLS with all folds in one batched recursion.

A fold is the full X with zero weight on its test rows, so its products with X are matrix products
that all folds share. Its column variances are differences of moments about the full mean. Where
that difference cancels, because the test rows carry nearly all of a column's variance, the fold
is refitted.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import override

import numpy as np

from .. import limits
from ..bases.linear import DenseBasis
from ..core.design import Split
from ..linalg.krylov import run_pls_on_operator
from ..utils.arrays import Array
from .matrix_free_solvers import PerResponseFoldSolver

# Numerical tolerances
# Minimum ratio of a sum of squares obtained by subtraction to its value on all the rows.
MIN_DOWNDATE_RATIO = 1e-4

# Cost thresholds
# Minimum number of folds in a batch, however large the data are.
_MIN_BATCH_SIZE = 10


@dataclass(eq=False)
class MaskedFoldSolver(PerResponseFoldSolver):
    """Cross-validate PLS on the standardized X of `basis`, with no covariates."""

    basis: DenseBasis

    @override
    def predict_response_folds(
        self, y: Array, splits: Iterable[Split], step_count: int
    ) -> Iterator[Array]:
        """Yield the predictions of `y` for each split, of shape (test rows, step_count).

        A split is a pair of training and test row indices. The steps have 0, 1, ... components.
        """
        data = self.basis.data
        entries_per_fold = step_count * (data.n + data.p)
        batch_size = max(limits.BLOCK_SIZE // entries_per_fold, _MIN_BATCH_SIZE)
        _, Z = self.basis.standardized
        squared_Z = Z**2
        for batch in itertools.batched(splits, batch_size, strict=False):
            yield from self._predict_batch(squared_Z, y, batch, step_count)

    def _predict_batch(
        self, squared_Z: Array, y: Array, splits: tuple[Split, ...], step_count: int
    ) -> Iterator[Array]:
        """Yield each split's predictions of `y`, (test rows, step_count), from one recursion.

        `squared_Z` is the elementwise square of Z, the X standardized on all the rows.
        """
        basis = self.basis
        data = basis.data
        _, Z = basis.standardized

        # From here on, arrays have one row for each fold. A repeated training row counts twice.
        row_counts = np.array([np.bincount(train, minlength=data.n) for train, _ in splits])
        weights = row_counts * data.weights
        sqrt_weights = np.sqrt(weights)
        total_weights = weights.sum(1, keepdims=True)
        column_means = weights @ Z / total_weights
        variances = weights @ squared_Z / total_weights - column_means**2
        min_variances = MIN_DOWNDATE_RATIO * (data.weights @ squared_Z) / data.weights.sum()
        is_accurate = (variances >= min_variances).all(1)
        multipliers = basis.scaling.compute_fold_multiplier(
            np.sqrt(variances.clip(0)), basis.scale_power
        )
        y_mean, _ = data.unpenalized.center_response(y)
        y_offsets = weights @ (y - y_mean) / total_weights[:, 0]

        def multiply_X(coef: Array) -> Array:
            """Multiply each fold's weighted, centered and rescaled X by its row of `coef`."""
            scaled_coef = coef * multipliers
            offsets = np.vecdot(scaled_coef, column_means)
            return sqrt_weights * (scaled_coef @ Z.T - offsets[:, None])

        def multiply_X_transposed(residuals: Array) -> Array:
            """Multiply the transpose of each fold's X by its row of `residuals`."""
            weighted = residuals * sqrt_weights
            return multipliers * (weighted @ Z - weighted.sum(1, keepdims=True) * column_means)

        centered_y = sqrt_weights * (y - y_mean - y_offsets[:, None])
        krylov = run_pls_on_operator(
            centered_y,
            multiply_X,
            multiply_X_transposed,
            step_count - 1,
            basis.singular_value_error,
        )
        solutions = krylov.compute_solutions()  # (folds, steps, columns)
        for fold, split in enumerate(splits):
            if is_accurate[fold]:
                test_Z = (Z[split[1]] - column_means[fold]) * multipliers[fold]
                yield y_mean + y_offsets[fold] + test_Z @ solutions[fold].T
            else:
                yield self.refit_fold(y[:, None], step_count, split)[0]
