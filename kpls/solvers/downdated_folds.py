"""Cross-validation of any filter family on tall data (n ≫ p), by downdating cross-products.

One pass over X gives the cross-products of every fold's held-out rows. Subtracting them from the
cross-products of all the rows (downdating) gives the sufficient statistics of the training rows. A
fold for which the subtraction would cancel is refitted. The cross-products are taken in the basis's
`frame`: a set F of linearly independent, centered and weighted combinations of the columns of X.

A split is a pair of training and test row indices. Its held-out rows are all the rows absent from
the training rows. In a `ComplementSplit` they equal the test rows.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import override

import numpy as np
from scipy.linalg import solve_triangular

from .. import limits
from ..bases.basis import ProjectedResponse, Spectrum
from ..bases.tall import TallBasis
from ..core.design import ComplementSplit, Split, sum_squared_errors
from ..filters.families import FilterFamily
from ..filters.pls import PLSFamily
from ..linalg.krylov import run_pls_on_operator
from ..linalg.svd import compute_svd
from ..utils import parallel
from ..utils.arrays import Array
from .base import FoldSolver
from .masked_folds import MIN_DOWNDATE_RATIO

# Cost thresholds
# Number of mask and cross-product entries that the folds of one pass over X may hold.
_MAX_BATCH_ENTRIES = 2**22
# Minimum number of folds that share a pass, however large the data are.
_MIN_BATCH_SIZE = 20


@dataclass(eq=False)
class DowndatedFoldSolver(FoldSolver):
    """Cross-validate on a tall `basis`, in batches of folds that share their passes over X."""

    basis: TallBasis

    @override
    def predict_folds(self, Y: Array, splits: Iterable[Split], step_count: int) -> Iterator[Array]:
        """Yield the predictions of each split, of shape (responses, test rows, step_count)."""
        batches = self._iter_batches(Y, splits, step_count)
        return chain.from_iterable(map(DowndatedFolds.iter_predictions, batches))

    @override
    def sum_squared_errors(
        self, Y: Array, splits: Iterable[Split], step_count: int
    ) -> Iterator[Array]:
        """Yield the weighted test sums of squares of each split, (responses, step_count)."""
        batches = self._iter_batches(Y, splits, step_count)
        return chain.from_iterable(map(DowndatedFolds.compute_error_sums, batches))

    def _iter_batches(
        self, Y: Array, splits: Iterable[Split], step_count: int
    ) -> Iterator[DowndatedFolds]:
        """Yield `splits` in batches, each to fit the columns of `Y` at `step_count` steps."""
        data = self.design.data
        batch_size = max(_MIN_BATCH_SIZE, _MAX_BATCH_ENTRIES // (data.n + data.p**2))
        for batch in itertools.batched(splits, batch_size, strict=False):
            yield DowndatedFolds(
                basis=self.basis,
                family=self.design.fixed_grid_family,
                Y=Y,
                step_count=step_count,
                refit_fold=partial(self.refit_fold, Y, step_count),
                splits=batch,
                held_out_masks=_build_held_out_masks(batch, data.n),
            )


def _build_held_out_masks(splits: tuple[Split, ...], row_count: int) -> Array:
    """Return whether each row is absent from each split's training rows, (splits, row_count)."""
    masks = np.zeros((len(splits), row_count), dtype=bool)
    for mask, split in zip(masks, splits, strict=True):
        if isinstance(split, ComplementSplit):
            mask[split.test] = True
        else:
            mask[:] = True
            mask[split[0]] = False
    return masks


@dataclass(frozen=True, eq=False)
class FoldSufficientStatistics:
    """A regression problem of `rank` rows with the cross-products of a fold's training rows.

    Attributes
    ----------
    X : ndarray of shape (rank, columns)
        XᵀX equals the Gram matrix of the training rows, centered and scaled within the fold.
    Y : ndarray of shape (rank, responses)
        XᵀY equals the cross-product of the training rows, centered within the fold.
    total_ss : ndarray of shape (responses,)
        The centered sums of squares of the responses on the training rows.
    multipliers : ndarray of shape (columns,)
        The factors that convert columns scaled on all the rows to the fold's scaling.
    x_offsets : ndarray of shape (columns,)
        The training means of the columns, as standardized on all the rows.
    y_offsets : ndarray of shape (responses,)
        The training means of the responses, minus their means on all the rows.
    """

    X: Array
    Y: Array
    total_ss: Array
    multipliers: Array
    x_offsets: Array
    y_offsets: Array

    def convert_slopes(self, slopes: Array) -> Array:
        """Convert `slopes` (responses, steps, columns) to the standardization of all the rows.

        The result has shape (1 + columns, responses × steps), with the intercepts first.
        """
        rescaled_slopes = (np.concatenate(slopes) * self.multipliers).T
        intercepts = self.y_offsets.repeat(slopes.shape[1]) - self.x_offsets @ rescaled_slopes
        return np.vstack([intercepts, rescaled_slopes])


@dataclass(frozen=True, eq=False)
class DowndatedFolds:
    """The fits of a batch of folds.

    Attributes
    ----------
    basis : TallBasis
        The basis of all the rows.
    family : FilterFamily
        The filters, with their grid resolved on all the rows.
    Y : ndarray of shape (rows, responses)
        The responses.
    step_count : int
        The number of leading steps of the path to evaluate.
    refit_fold : callable
        Returns the predictions of a split that cannot be downdated.
    splits : tuple of Split
        The training and test row indices of each fold.
    held_out_masks : ndarray of bool, of shape (folds, rows)
        Whether a row is absent from a fold's training rows.
    """

    basis: TallBasis
    family: FilterFamily
    Y: Array
    step_count: int
    refit_fold: Callable[[Split], Array]
    splits: tuple[Split, ...]
    held_out_masks: Array

    def iter_predictions(self) -> Iterator[Array]:
        """Yield each fold's predictions, (responses, test rows, steps), from one pass over X."""
        y_means = self.basis.project_response(self.Y).unpenalized_coef[0]
        multipliers = np.r_[1, self.basis.scaling.multiplier][:, None]
        unscaled_coef = [None if coef is None else multipliers * coef for coef in self._fold_coef]
        fold_predictions = self.basis.predict_held_out_rows(unscaled_coef, self.held_out_masks.T)
        for split, mask, predictions in zip(
            self.splits, self.held_out_masks, fold_predictions, strict=True
        ):
            if predictions is None:
                yield self.refit_fold(split)
                continue
            held_out_indices = np.flatnonzero(mask)
            if not np.array_equal(held_out_indices, split[1]):
                predictions = predictions[np.searchsorted(held_out_indices, split[1])]
            predictions = predictions.reshape(len(predictions), len(y_means), self.step_count)
            predictions += y_means[:, None]
            yield predictions.transpose(1, 0, 2)

    def compute_error_sums(self) -> list[Array]:
        """Return each fold's weighted sums of squared test errors, (responses, steps).

        They come from the cross-products, with no pass over X, if `_expand_error_sums` succeeds
        for every fold. Otherwise all the sums come from the predictions.
        """
        candidates = [self._expand_error_sums(fold) for fold in range(len(self.splits))]
        error_sums = [sums for sums in candidates if sums is not None]
        if len(error_sums) == len(self.splits):
            return error_sums
        return [
            sum_squared_errors(predictions, self.Y, self.basis.data, split[1])
            for predictions, split in zip(self.iter_predictions(), self.splits, strict=True)
        ]

    def _expand_error_sums(self, fold: int) -> Array | None:
        """Return ‖y − Fb‖² on the held-out rows as yᵀy + bᵀ(FᵀF b − 2 Fᵀy), (responses, steps).

        `fold` is an index into `splits`, and b holds the fold's coefficients on F and the
        intercept. Return None if the fold must be refitted, if its test rows may differ from its
        held-out rows, or if the errors are so small that the terms cancel.
        """
        coef = self._fold_coef[fold]
        if coef is None or not isinstance(self.splits[fold], ComplementSplit):
            return None
        moments = self._held_out_moments[fold]
        frame = self.basis.frame
        frame_coef = np.vstack([frame.to_columns @ coef[1:], coef[:1]])  # the intercept is last
        coef_count = len(frame_coef)
        gram = moments[:coef_count, :coef_count]
        cross_products = moments[:coef_count, coef_count:].repeat(self.step_count, axis=1)
        response_ss = moments.diagonal()[coef_count:, None]
        terms = frame_coef * (gram @ frame_coef - 2 * cross_products)
        error_sums = response_ss + terms.sum(0).reshape(-1, self.step_count)
        return error_sums if (error_sums >= MIN_DOWNDATE_RATIO * response_ss).all() else None

    @cached_property
    def _held_out_moments(self) -> Array:
        """For each fold, the Gram matrix of [F, √w, √w (Y − mean)] on its held-out rows."""
        return self.basis.compute_held_out_moments(self.Y, self.held_out_masks.T)

    @cached_property
    def _fold_coef(self) -> list[Array | None]:
        """Each fold's intercepts and slopes, (1 + columns, responses × steps), or None to refit."""
        responses = self.basis.project_response(self.Y)
        downdate_fold = partial(self._downdate_fold, responses, self._held_out_moments)
        folds = list(self.basis.map_folds(downdate_fold, range(len(self.splits))))
        downdated_folds = [fold for fold in folds if fold is not None]

        # An ill-conditioned X, which the basis has rotated, needs the SVD of each fold.
        is_matrix_free = isinstance(self.family, PLSFamily) and not self.basis.is_rotated
        slopes: Iterator[Array]
        if is_matrix_free and downdated_folds and len(responses.z):
            batch_size = max(2 * limits.BLOCK_SIZE // downdated_folds[0].X.size, 1)
            batches = list(itertools.batched(downdated_folds, batch_size, strict=False))
            slopes = chain(*parallel.map_in_threads(self._fit_matrix_free_pls, batches))
        else:
            fit_fold = partial(self._fit_by_svd, responses.unpenalized_coef)
            slopes = parallel.map_in_threads(fit_fold, downdated_folds)
        return [None if fold is None else fold.convert_slopes(next(slopes)) for fold in folds]

    def _fit_matrix_free_pls(self, folds: tuple[FoldSufficientStatistics, ...]) -> Array:
        """Return PLS slopes, (folds, responses, steps, columns), from one batched recursion."""
        X = np.array([fold.X for fold in folds])
        responses = np.concatenate([fold.Y.T for fold in folds])  # (folds × responses, rank)

        def multiply_by_fold(matrices: Array, rows: Array) -> Array:
            """Multiply `rows`, stacked by fold, by the matrix of their fold in `matrices`."""
            return np.concatenate(rows.reshape(len(folds), -1, rows.shape[1]) @ matrices)

        singular_values, _ = self.basis.right_factors
        arithmetic_error, _ = self.basis.estimate_rounding_errors(singular_values[0])
        krylov = run_pls_on_operator(
            responses,
            partial(multiply_by_fold, X.mT),
            partial(multiply_by_fold, X),
            self.step_count - 1,
            arithmetic_error,
        )
        return krylov.compute_solutions().reshape(len(folds), -1, self.step_count, X.shape[2])

    def _fit_by_svd(self, unpenalized_coef: Array, fold: FoldSufficientStatistics) -> Array:
        """Return one fold's slopes, (responses, steps, columns), by filtering its spectrum.

        `unpenalized_coef` holds the intercepts fitted on all the rows: a family reads only its
        shape.
        """
        U, singular_values, V = compute_svd(fold.X, len(fold.X))
        z = U.multiply_transposed(fold.Y)
        remainder_ss = (fold.total_ss - (z**2).sum(0)).clip(0)
        responses = ProjectedResponse(unpenalized_coef, z, remainder_ss)
        spectrum = Spectrum(singular_values**2)
        solutions = self.family.compute_solutions(spectrum, responses, self.step_count)
        return singular_values * solutions @ (V.matrix @ V.rotation).T

    def _downdate_fold(
        self, responses: ProjectedResponse, held_out_moments: Array, fold: int
    ) -> FoldSufficientStatistics | None:
        """Subtract ``held_out_moments[fold]`` from the cross-products of all the rows.

        `responses` is the projection of Y on the basis. Return None if the split repeats a
        training row or tests on one, or if a sum of squares of F or Y falls below the fraction
        MIN_DOWNDATE_RATIO of its value on all the rows.
        """
        basis = self.basis
        data = basis.data
        frame = basis.frame
        split = self.splits[fold]
        is_held_out = self.held_out_masks[fold]
        train_count = data.n - np.count_nonzero(is_held_out)
        if not isinstance(split, ComplementSplit) and (
            len(split[0]) != train_count or not is_held_out[split[1]].all()
        ):
            return None

        # Each axis of `moments` holds F (indices below `rank`), √w (at `rank`) and then Y.
        moments = held_out_moments[fold]
        rank = len(responses.z)
        train_weight = data.weights.sum() - moments[rank, rank]
        # F and Y sum to zero on all the rows, so a training sum is minus the held-out sum.
        frame_means = -moments[:rank, rank] / train_weight
        y_offsets = -moments[rank, rank + 1 :] / train_weight

        gram = frame.gram - moments[:rank, :rank]
        gram -= train_weight * np.outer(frame_means, frame_means)
        try:  # Every direction must retain MIN_DOWNDATE_RATIO of its sum of squares.
            np.linalg.cholesky(gram - MIN_DOWNDATE_RATIO * frame.gram)
        except np.linalg.LinAlgError:
            return None
        L = np.linalg.cholesky(gram)
        cross_products = frame.from_basis.T @ responses.z - moments[:rank, rank + 1 :]
        cross_products -= train_weight * np.outer(frame_means, y_offsets)
        reduced_Y = solve_triangular(L, cross_products, lower=True)
        total_ss = responses.total_ss - moments.diagonal()[rank + 1 :] - train_weight * y_offsets**2
        if (total_ss < MIN_DOWNDATE_RATIO * responses.total_ss).any():
            return None

        reduced_X = L.T @ frame.to_columns
        variance_factor = data.compute_bessel_factor(train_count) / train_weight
        column_sd = np.linalg.norm(reduced_X, axis=0) * np.sqrt(variance_factor)
        is_varying = basis.scaling.multiplier > 0
        multipliers = is_varying * basis.scaling.compute_fold_multiplier(
            column_sd, basis.scale_power
        )
        return FoldSufficientStatistics(
            X=reduced_X * multipliers,
            Y=reduced_Y,
            total_ss=total_ss,
            multipliers=multipliers,
            x_offsets=frame_means @ frame.to_columns,
            y_offsets=y_offsets,
        )
