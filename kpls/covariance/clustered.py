"""Clustered errors: groups are independent, and the rows of a group may be correlated.

A block (rows that are held out or resampled together) is a group. A unit (rows that share one
measurement of y) is a row or a set of replicates. An argument `rows` is an array of row indices.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import override

import numpy as np

from ..core.data import Data
from ..solvers.spectral_jacobians import multiply_blocks_transposed
from ..utils.arrays import TIE_RTOL, TINY, Array, divide_or_zero
from .dependence import IndependentRows, MatrixChunks, RowDependence, WhitenedGram, build_dependence
from .estimation import (
    compute_mean_squared_residuals,
    estimate_clustered_covariance,
    estimate_independent_covariance,
)
from .exchangeability import (
    FreePermutation,
    NestedPermutation,
    PermutationScheme,
    find_units_within_groups,
)
from .groups import Groups, detect_copies
from .structures import CovarianceStructure
lazy from ..inference.fit import Fit

# Statistical constants
# The candidate correlations between the errors of two units in one group.
_CORRELATION_GRID = 0, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99, 0.999


@dataclass(frozen=True, eq=False)
class ClusteredRows(RowDependence):
    """Errors that are independent between groups.

    Attributes
    ----------
    clusters : Groups
        The groups of dependent rows that the user declared.
    replicates : Groups or None
        The sets of rows, each within a group, that share one measurement of y.
    """

    clusters: Groups
    replicates: Groups | None = None

    @cached_property
    def _unit_groups(self) -> Groups | None:
        """The group of each unit, or None if no two units share a group."""
        return self.clusters.collapse_replicates(self.replicates)

    @property
    def _row_count(self) -> int:
        return len(self.clusters.codes)

    @property
    @override
    def groups(self) -> Groups:
        """The groups of dependent rows that the user declared, if any."""
        return self.clusters

    @property
    @override
    def has_replicates(self) -> bool:
        """Whether `identify_replicates` found rows that share a measurement of y."""
        return self.replicates is not None

    @property
    @override
    def has_correlated_units(self) -> bool:
        """Whether the errors of different units may be correlated."""
        return self._unit_groups is not None

    @property
    @override
    def units(self) -> Groups:
        """The partition of the rows into units."""
        return self.replicates or Groups(np.arange(self._row_count))

    @property
    @override
    def unit_count(self) -> int:
        """The number of units."""
        return self.replicates.count if self.replicates else self._row_count

    @property
    @override
    def blocks(self) -> Groups:
        """The partition of the rows into blocks."""
        return self.clusters

    @override
    def count_effective_rows(self, values: Array) -> float:
        """Return n over Kish's design effect 1 + (m − 1) r; m is the mean size of a row's group.

        This many independent rows estimate the covariance of `values` (n, k) equally precisely.
        Squares of Gaussian values with intraclass correlation ρ have r = ρ², which is averaged over
        the principal directions of `values`. Identical replicates in equal numbers count once.
        """
        groups = self.clusters
        row_count = len(values)
        if groups.count in (1, row_count) or not values.size:
            return row_count
        centered = values - values.mean(axis=0)
        directions, singular_values, _ = np.linalg.svd(centered, full_matrices=False)
        directions = directions[:, singular_values > TIE_RTOL * singular_values[0]]
        if not directions.size:
            return row_count
        deviations = directions - groups.compute_means(directions)[groups.codes]
        within_covariance = deviations.T @ deviations * (row_count - 1) / (row_count - groups.count)
        correlations = (1 - np.linalg.eigvalsh(within_covariance)).clip(0, 1)
        mean_size = row_count / groups.effective_count
        return row_count / (1 + (mean_size - 1) * float(np.mean(correlations**2)))

    @override
    def subset(self, rows: Array) -> RowDependence:
        """Return the model of the rows with these indices."""
        clusters = self.clusters.subset(rows)
        if self.replicates is self.clusters:
            return ClusteredRows(clusters, clusters)
        return ClusteredRows(clusters, self.replicates and self.replicates.subset(rows))

    @override
    def simplify(self) -> RowDependence:
        """Drop the groups if each is one row, or else the replicates if each set is one row."""
        if self.clusters.count == self._row_count:
            return IndependentRows(self._row_count)
        return ClusteredRows(self.clusters) if self.unit_count == self._row_count else self

    @override
    def identify_replicates(self, y: Array) -> RowDependence:
        """Return the same groups, with the replicates that ties in `y` within them indicate."""
        return ClusteredRows(self.clusters, self.clusters.find_replicates(y))

    @override
    def merge_replicates(self) -> RowDependence:
        """Return the dependence of a data set that has one row for each unit."""
        return build_dependence(self._unit_groups, self.unit_count)

    @override
    def ignore_correlation(self) -> RowDependence:
        """Return the dependence with the same units, taken to be independent."""
        if self.replicates is None:
            return IndependentRows(self._row_count)
        return ClusteredRows(self.replicates, self.replicates)

    @override
    def find_unit_rows(self, rows: Array) -> Array | slice:
        """Return the ascending indices into `rows` of the first row of each unit."""
        if self.replicates is None:
            return slice(None)
        return np.sort(self.replicates.subset(rows).first_rows)

    @override
    def find_distinct_rows(self, data: Data, Y: Array) -> Array | None:
        """Return one row index per unit if replicates are equal in X, weight and `Y`, else None."""
        if self.replicates and detect_copies(self.replicates, data, Y):
            return np.sort(self.replicates.first_rows)
        return None

    @override
    def estimate_variances(self, fit: Fit, residual_dof: Array) -> Array:
        """Return σ² at each step of `fit`, or NaN where it cannot be estimated.

        `residual_dof` has each step's residual DoF for independent rows.
        """
        if self.replicates is None:
            return compute_mean_squared_residuals(fit, residual_dof)
        # Replicates share one error, so each DoF removes the RSS of a whole set of them.
        row_count = self._row_count
        mean_size = row_count / self.replicates.count
        residual_dof = row_count - mean_size * (row_count - residual_dof)
        variances = compute_mean_squared_residuals(fit, residual_dof)
        if fit.has_copies or self.clusters.count == 1:
            return variances
        # DoF that are spent on differences between replicates remove none of their error, so
        # `variances` is an upper bound on σ². The held-out error is another upper bound.
        return np.where(fit.is_valid, np.fmin(variances, fit.cv.error), np.nan)

    @override
    def estimate_covariance(self, fit: Fit, step: int) -> CovarianceStructure:
        """Estimate the error covariance at `step`: clustered, unless all rows are independent."""
        if self.is_independent:
            return estimate_independent_covariance(fit, step)
        groups_are_replicates = self.replicates is self.clusters
        return estimate_clustered_covariance(fit, step, self.clusters, groups_are_replicates)

    @override
    def limit_df(self, df: float, shared_fraction: float) -> float:
        """Return the smaller of `df` and (group count − 1) / `shared_fraction`².

        `df` is that of a variance estimate for independent units, and `shared_fraction` is the
        fraction of the variance that is due to errors shared within groups.
        """
        if self._unit_groups is None:
            return df
        between_df = max(self._unit_groups.count - 1, 1)
        return 1 / max(shared_fraction**2 / between_df, 1 / df, TINY)

    @override
    def whiten_gram(self, chunks: MatrixChunks, data: Data) -> Iterator[WhitenedGram]:
        """Yield Bᵀ C⁻¹ B for each within-group correlation of C in `_CORRELATION_GRID`.

        `chunks` holds B as (row slice, values), with each row multiplied by the square root of its
        weight in `data`. Replicates are averaged first. If no two units share a group, only C = I
        is yielded. The cost is linear in the number of rows.
        """
        if self.replicates is not None:
            chunks = [(slice(None), _average_replicates(self.replicates, chunks, data))]
        groups = self._unit_groups
        if groups is None:
            yield from IndependentRows(self.unit_count).whiten_gram(chunks, data)
            return

        # The correlation matrix of a group has the eigenvalue 1 + (size − 1) ρ for the group's
        # mean, and 1 − ρ for the deviations from it.
        B = np.vstack([chunk for _, chunk in chunks])
        means = groups.build_indicator_matrix().T @ B / groups.sizes[:, None]
        B -= means[groups.codes]
        within_gram = B.T @ B
        within_rank = len(B) - groups.count
        for correlation in _CORRELATION_GRID:
            mean_eigenvalues = 1 + (groups.sizes - 1) * correlation
            between_gram = means.T * (groups.sizes / mean_eigenvalues) @ means
            gram = within_gram / (1 - correlation) + between_gram
            log_det = np.log(mean_eigenvalues).sum() + within_rank * np.log1p(-correlation)
            yield WhitenedGram(gram, correlation, log_det)

    @override
    def remove_shared_errors(self, rows: Array, residuals: Array) -> tuple[Array | slice, Array]:
        """Center the `residuals` of `rows` within groups, with Bessel's correction.

        A group with only one of `rows` is dropped. Return the indices into `rows` that are kept,
        and their centered residuals.
        """
        if not self.has_correlated_units:
            return slice(None), residuals
        groups = self.clusters.subset(rows)
        sizes = groups.sizes[groups.codes]
        bessel_factors = divide_or_zero(sizes, sizes - 1)
        centered = groups.center_within_groups(residuals) * np.sqrt(bessel_factors)
        kept_indices = np.flatnonzero(sizes > 1)
        return kept_indices, centered[kept_indices]

    @override
    def build_shared_error_covariance(self) -> Array:
        """Return 1 for each pair of rows in one group, or all zeros if no rows share a group."""
        codes = self.clusters.codes
        has_pairs = self.clusters.count < len(codes)
        return (codes[:, None] == codes) * float(has_pairs)

    @override
    def find_exchangeable_units(self, data: Data, Y: Array, permutes_labels: bool) -> Groups:
        """Return the sets of rows that move together when `Y` (n, responses) is permuted.

        `permutes_labels` is true if the rows of `Y` are class labels.
        """
        if self.clusters.count == data.n:
            return Groups(np.arange(data.n))
        return find_units_within_groups(self.clusters, data, Y, permutes_labels)

    @override
    def build_permutation_scheme(
        self, units: Groups, values: Array, class_count: int | None
    ) -> PermutationScheme:
        """Return the scheme that permutes whole groups, and the `units` within each group.

        `values` has a row for each unit: labels of `class_count` classes, or residuals if
        `class_count` is None. If no two units share a group, all permutations are valid.
        """
        unit_groups = self.clusters.collapse_replicates(units)
        if unit_groups is None:
            return FreePermutation(units, values)
        return NestedPermutation(units, values, unit_groups, class_count)


def _average_replicates(replicates: Groups, chunks: MatrixChunks, data: Data) -> Array:
    """Return the matrix in `chunks` with one row for each set in `replicates`.

    A set is replaced by its weighted mean, whose weight is the mean weight of its rows in `data`.
    Rows are multiplied by the square roots of their weights in both the input and the result.
    """
    squared_divisors = (replicates.sizes * replicates.sum_by_group(data.weights))[replicates.codes]
    averaging = replicates.build_indicator_matrix(data.sqrt_weights / np.sqrt(squared_divisors))
    return multiply_blocks_transposed(chunks, averaging)
