"""Reproducible, group-aware folds for the internal cross-fitting of a TargetEncoder.

In cross-fitting, each training row is encoded by an encoder fitted to the folds without that row.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
lazy from sklearn.model_selection import GroupKFold, check_cv
lazy from sklearn.preprocessing import TargetEncoder

from ..utils.arrays import Array


@dataclass(frozen=True, eq=False)
class CrossFitSplitter:
    """Seeded folds that keep the rows of one group, or the copies of a resampled row, together.

    Attributes
    ----------
    split_count : int
        The number of folds.
    groups : ndarray of int
        The group code of each training row.
    is_stratified : bool
        Whether folds without groups are stratified by y, if y holds classes.
    """

    split_count: int
    groups: Array
    is_stratified: bool

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return `split_count`. The arguments are scikit-learn's, and are ignored."""
        return self.split_count

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        """Iterate over training and test indices. The `groups` argument is ignored.

        ``self.groups`` is used if it has a code for each row of X, and has at least two groups but
        fewer groups than rows. Otherwise rows are assigned to folds individually.
        """
        group_count = len(np.unique(self.groups))
        if len(X) == len(self.groups) and 1 < group_count < len(X):
            splitter = GroupKFold(min(self.split_count, group_count), shuffle=True, random_state=0)
            return splitter.split(X, y, self.groups)
        splitter = check_cv(
            self.split_count, y, classifier=self.is_stratified, shuffle=True, random_state=0
        )
        return splitter.split(X, y)


@contextmanager
def seed_cross_fitting(transformer: Any, groups: Array) -> Iterator[None]:
    """Temporarily give each TargetEncoder nested in `transformer` a `CrossFitSplitter`.

    This replaces only an integer ``cv``, which shuffles without a seed and ignores `groups`, the
    group code of each training row.
    """
    fold_counts = [
        (component, component.cv)
        for component in [transformer, *transformer.get_params().values()]
        if isinstance(component, TargetEncoder) and isinstance(component.cv, Integral)
    ]
    for encoder, fold_count in fold_counts:
        is_stratified = encoder.target_type != "continuous"
        encoder.cv = CrossFitSplitter(int(fold_count), groups, is_stratified)
    try:
        yield
    finally:
        for encoder, fold_count in fold_counts:
            encoder.cv = fold_count
