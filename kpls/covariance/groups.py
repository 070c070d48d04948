"""Partitions of the rows into groups, and the detection of replicates and copies within them.

*Replicates* are rows of one group that share a single measurement of y, such as repeated scans of
one sample. *Copies* are replicates that are also equal in X and in weight.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from ..core.data import Data
from ..core.design import ComplementSplit, Split
from ..utils.arrays import EPS, TIE_RTOL, Array, divide_or_zero

# Statistical constants
# Whole groups are replicates if at most this fraction of the variance of y lies within them.
_MAX_WITHIN_VARIANCE_FRACTION = 1e-4
# Heuristic: ties in y are replicates, and not coincidences, only if a pair of rows in one group is
# more than this many times as likely to be tied as a pair of rows from different groups.
_MIN_TIE_RATE_RATIO = 4


class Groups:
    """A partition of n rows.

    Parameters
    ----------
    labels : ndarray of shape (n,)
        The group label of each row. Groups are numbered in the sorted order of their labels.

    Attributes
    ----------
    codes : ndarray of shape (n,)
        The group number of each row, from 0 to ``count - 1``.
    count : int
        The number of groups.
    first_rows : ndarray of shape (count,)
        The index of the first row of each group.
    sizes : ndarray of shape (count,)
        The number of rows in each group.
    """

    def __init__(self, labels: Array):
        _, self.first_rows, self.codes = np.unique(labels, return_index=True, return_inverse=True)
        self.count = len(self.first_rows)
        self.sizes = np.bincount(self.codes)

    @cached_property
    def members(self) -> list[Array]:
        """The ascending row indices of each group."""
        return np.split(np.argsort(self.codes, kind="stable"), np.cumsum(self.sizes)[:-1])

    @property
    def effective_count(self) -> float:
        """The effective number of groups, n² / Σ size².

        The mean over all rows of an error shared within groups has the same variance as with this
        many groups of equal size.
        """
        return len(self.codes) ** 2 / float(self.sizes @ self.sizes)

    def subset(self, rows: Array) -> Groups:
        """Return the partition of the rows with these indices, with its groups renumbered."""
        return Groups(self.codes[rows])

    def iter_rows_by_size(self) -> Iterator[Array]:
        """Yield a (group_count, size) array of row indices for each group size, ascending."""
        order = np.argsort(self.codes, kind="stable")
        starts = np.cumsum(self.sizes) - self.sizes
        for size in np.unique(self.sizes):
            yield order[starts[self.sizes == size, None] + np.arange(size)]

    def build_indicator_matrix(self, values: Array | float = 1.0) -> sparse.csr_array:
        """Return the (n, count) matrix with each row's entry of `values` in its group's column."""
        row_count = len(self.codes)
        entries = values * np.ones(row_count)
        row_starts = np.arange(row_count + 1)
        return sparse.csr_array((entries, self.codes, row_starts), shape=(row_count, self.count))

    def sum_by_group(self, values: Array) -> Array:
        """Return the sum of `values`, of shape (n,), over the rows of each group."""
        return np.bincount(self.codes, weights=values, minlength=self.count)

    def compute_means(self, values: Array) -> Array:
        """Return the mean of `values`, of shape (n,) or (n, k), over the rows of each group."""
        return self.build_indicator_matrix(1 / self.sizes[self.codes]).T @ values

    def center_within_groups(self, values: Array) -> Array:
        """Return `values`, of shape (n,), minus the mean of each row's group."""
        return values - (self.sum_by_group(values) / self.sizes)[self.codes]

    def split_by(self, codes: Array) -> Groups:
        """Return the sets of rows that share both their group and their entry of `codes`.

        `codes` has a non-negative integer for each row. Sets are numbered by first appearance.
        """
        sets = Groups(self.codes * (int(codes.max()) + 1) + codes)
        return Groups(sets.first_rows[sets.codes])

    def find_replicates(self, y: Array) -> Groups | None:
        """Return the sets of rows that repeat one measurement of `y`, or None if there are none.

        If y is almost constant within groups, the result is this object itself. Otherwise it is
        the sets of tied values within groups, provided that at least half the rows are tied and
        that ties are much more frequent within groups than between them.
        """
        row_count = len(y)
        shifted = y - y[0]
        if self.count == row_count or not shifted.any():
            return None
        within_variance = self.center_within_groups(shifted).var()
        if within_variance <= _MAX_WITHIN_VARIANCE_FRACTION * shifted.var():
            return self

        order = np.argsort(y)
        tolerance = TIE_RTOL * y.std() + 8 * EPS * np.abs(y).max()
        value_codes = _number_runs(order, np.diff(y[order]) > tolerance)
        ties = Groups(self.codes * row_count + value_codes)
        if 2 * ties.sizes[ties.sizes > 1].sum() < row_count:
            return None

        pairs_within = _count_ordered_pairs(self.sizes)
        pairs_between = row_count * (row_count - 1.0) - pairs_within
        ties_within = _count_ordered_pairs(ties.sizes)
        ties_between = _count_ordered_pairs(np.bincount(value_codes)) - ties_within
        is_by_design = (
            ties_within * pairs_between > _MIN_TIE_RATE_RATIO * ties_between * pairs_within
        )
        return ties if is_by_design else None

    def collapse_replicates(self, replicates: Groups | None) -> Groups | None:
        """Return the groups once each set in `replicates` is reduced to one row.

        With `replicates=None` every row is kept. Return None if no two rows then share a group.
        """
        groups = self if replicates is None else self.subset(replicates.first_rows)
        return groups if groups.count < len(groups.codes) else None


def _count_ordered_pairs(sizes: Array) -> float:
    """Return the number of ordered pairs of distinct rows within sets of these sizes."""
    return float(sizes @ (sizes - 1.0))


def _number_runs(order: Array, starts_new_run: Array) -> Array:
    """Return a code for each row that is constant within runs of the sorted rows.

    `order` sorts the n rows. `starts_new_run`, of shape (n − 1,), is true where a sorted row
    differs from its predecessor.
    """
    return np.r_[0, np.cumsum(starts_new_run)][np.argsort(order)]


def find_identical_rows(groups: Groups, data: Data) -> Groups:
    """Return the sets of rows that share their group and, up to rounding, their X.

    Rows are compared by one fixed random projection of the standardized columns.
    """
    direction = divide_or_zero(
        np.random.default_rng(0).normal(size=data.p), data.compute_standard_deviations()
    )
    _, first_chunk = next(data.iter_blocks())
    origin = first_chunk[0]
    projections = np.concatenate([(X - origin) @ direction for _, X in data.iter_blocks()])
    order = np.lexsort([projections, groups.codes])
    is_distinct = np.abs(np.diff(projections[order])) > TIE_RTOL * projections.std()
    return groups.split_by(_number_runs(order, is_distinct))


def detect_copies(replicates: Groups, data: Data, Y: Array) -> bool:
    """Return whether each set in `replicates` is constant in X, weight and `Y` (n, responses)."""
    Y_and_weights = np.column_stack([Y, data.weights])
    differences = np.abs(Y_and_weights - Y_and_weights[replicates.first_rows[replicates.codes]])
    if (differences > TIE_RTOL * Y_and_weights.std(axis=0)).any():
        return False
    return find_identical_rows(replicates, data).count == replicates.count


def find_copies(groups: Groups | None, data: Data, Y: Array) -> Groups | None:
    """Return the replicates of the first column of `Y` if they are all copies, or else None."""
    replicates = groups and groups.find_replicates(Y[:, 0])
    return replicates if replicates and detect_copies(replicates, data, Y) else None


def split_group_folds(groups: Groups, fold_count: int = 10) -> Iterator[Split]:
    """Yield up to `fold_count` splits. Group g is in the test rows of fold g mod `fold_count`."""
    fold_indices = groups.codes % fold_count
    for fold in range(min(fold_count, groups.count)):
        yield ComplementSplit(np.flatnonzero(fold_indices == fold), len(fold_indices))
