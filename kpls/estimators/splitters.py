"""Conversion of the `cv` parameter to reproducible splits of the training rows."""

from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import RandomState

from ..core.design import ComplementSplit, Split
from ..covariance.groups import Groups, split_group_folds
from ..utils.arrays import Array
from .problem import Problem

# Statistical constants
_DEFAULT_FOLD_COUNT = 10  # the conventional number of folds
# Up to this many rows or groups the default is leave-one-out, so their order cannot matter.
_MAX_LEAVE_ONE_OUT_COUNT = 30


def build_splitter(cv: Any, problem: Problem) -> Callable[[], Iterator[Split]]:
    """Return a function that yields the same splits of ``problem.data`` at every call.

    `cv` is None, a number of folds, a scikit-learn splitter, or an iterable of (training, test)
    indices into all the user's rows.
    """
    if cv is None or isinstance(cv, Integral):
        return _build_k_fold_splitter(None if cv is None else int(cv), problem)
    if hasattr(cv, "get_n_splits"):
        splitter = deepcopy(cv)  # splitting would advance the user's random state
        if getattr(splitter, "random_state", 0) is None and getattr(splitter, "shuffle", True):
            splitter.random_state = 0
        user_splits = splitter.split(*problem.get_splitter_arguments())
    elif isinstance(cv, Iterable) and not isinstance(cv, str):
        user_splits = cv
    else:
        raise ValueError(
            f"cv must be a number of folds, a splitter or a list of splits, got cv={cv!r}."
        )
    splits = list(_convert_user_splits(user_splits, problem))
    if not splits:
        raise ValueError(
            f"cv={cv!r} gave no split with test rows. A generator is exhausted by one fit: "
            "pass a list."
        )
    return partial(iter, splits)


def _build_k_fold_splitter(
    fold_count: int | None, problem: Problem
) -> Callable[[], Iterator[Split]]:
    """Return a function that yields `fold_count` seeded folds, stratified for classes.

    None gives up to 10 folds or, for a regression on at most 30 rows or groups, leave-one-out.
    """
    group_codes = None
    if problem.groups is not None:
        group_codes, _ = pd.factorize(problem.select_training_rows(problem.groups))
    splitter: Callable[[], Iterator[Split]]
    if problem.is_classification:
        splitter = partial(_split_stratified, fold_count, problem.target, group_codes)
    else:
        splitter = _ShuffledKFold(fold_count, problem.data.n, group_codes)
    if fold_count is not None:
        splitter()  # validates `fold_count` now, even if the fit never cross-validates
    return splitter


@dataclass(frozen=True, eq=False)
class _ShuffledKFold:
    """The folds of scikit-learn's shuffled `KFold` or `GroupKFold` with seed 0, built lazily.

    `KFold` itself is not used because on tall data it takes longer than the fit.

    Attributes
    ----------
    fold_count : int or None
        The number of folds; None for the default.
    row_count : int
        The number of training rows.
    group_codes : ndarray of shape (row_count,) or None
        The group of each row, numbered consecutively from 0.
    """

    fold_count: int | None
    row_count: int
    group_codes: Array | None

    def __call__(self) -> Iterator[Split]:
        return (ComplementSplit(test_rows, self.row_count) for test_rows in self._test_rows)

    @cached_property
    def _test_rows(self) -> list[Array]:
        """The sorted test indices of each fold. A unit is a group or, without groups, a row."""
        codes = self.group_codes
        unit_count = self.row_count if codes is None else int(codes.max()) + 1
        if self.fold_count is None and 2 <= unit_count <= _MAX_LEAVE_ONE_OUT_COUNT:
            fold_units = list(np.arange(unit_count)[:, None])
        else:
            has_groups = codes is not None
            fold_count = _resolve_fold_count(self.fold_count, unit_count, has_groups)
            fold_units = np.array_split(RandomState(0).permutation(unit_count), fold_count)
        if codes is None:
            return [np.sort(units) for units in fold_units]
        return [np.flatnonzero(np.isin(codes, units)) for units in fold_units]


def _split_stratified(
    fold_count: int | None, class_codes: Array, group_codes: Array | None
) -> Iterator[Split]:
    """Sort the rows or groups by class, and assign them to the folds in rotation.

    A small class is thereby spread over as many folds as possible. A group counts towards the
    class of which it holds the largest fraction. Both code arrays have shape (n,).
    """
    units = Groups(np.arange(len(class_codes)) if group_codes is None else group_codes)
    class_counts = np.column_stack(
        [units.sum_by_group(class_codes == code) for code in range(class_codes.max() + 1)]
    )
    unit_class_codes = (class_counts / class_counts.sum(axis=0)).argmax(axis=1)
    tie_breakers = np.random.default_rng(0).random(units.count)
    unit_ranks = np.argsort(np.lexsort([tie_breakers, unit_class_codes]))
    has_groups = group_codes is not None
    fold_count = _resolve_fold_count(fold_count, units.count, has_groups)
    return split_group_folds(Groups(unit_ranks[units.codes]), fold_count)


def _resolve_fold_count(fold_count: int | None, unit_count: int, has_groups: bool) -> int:
    """Return `fold_count`, or its default, validated for `unit_count` rows or groups."""
    if unit_count < 2:
        raise ValueError(
            "Cross-validation requires at least 2 groups, but all rows are in one group. "
            "Omit groups."
        )
    if fold_count is None:
        return min(_DEFAULT_FOLD_COUNT, unit_count)
    if not 2 <= fold_count <= unit_count:
        unit_name = "groups" if has_groups else "rows"
        raise ValueError(
            f"Cannot make cv={fold_count} folds of {unit_count} {unit_name}: cv must be "
            f"from 2 to {unit_count}."
        )
    return fold_count


def _convert_user_splits(splits: Iterable[Any], problem: Problem) -> Iterator[Split]:
    """Validate splits of the user's rows, and yield them as indices into ``problem.data``.

    Rows that are not in the training data are dropped, and so are splits left without test rows.
    """
    row_count = problem.data.n
    user_indices = np.arange(problem.table.rows.size)
    training_indices = np.full(len(user_indices), -1)  # -1 marks a dropped row
    training_indices[problem.data.index] = np.arange(row_count)
    for split_index, split in enumerate(splits):
        user_train, user_test = _parse_split(split, split_index, user_indices)
        _validate_disjoint(user_train, user_test, split_index, problem.groups)
        train = training_indices[user_train]
        train = train[train >= 0]
        test = training_indices[user_test]
        test = test[test >= 0]
        if len(train) < 2:
            raise ValueError(
                f"cv split {split_index} has {len(train)} training rows of positive weight, but "
                "at least 2 are required."
            )
        if len(test) == 0:
            continue
        is_partition = (
            len(train) + len(test) == row_count and np.bincount(np.r_[train, test]).max() == 1
        )
        yield ComplementSplit(test, row_count) if is_partition else (train, test)


def _parse_split(split: Any, split_index: int, row_indices: Array) -> tuple[Array, Array]:
    """Return the training and test entries of `row_indices` that `split` selects.

    `split` is a pair of index lists or masks. `split_index` identifies it in the error message.
    """
    try:
        train, test = (
            row_indices[np.asarray(side)] if len(side) else row_indices[:0] for side in split
        )
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(
            f"cv split {split_index} must be two lists of row indices below {len(row_indices)}, "
            f"got {split!r}."
        ) from error
    return train, test


def _validate_disjoint(
    train: Array, test: Array, split_index: int, group_codes: Array | None
) -> None:
    """Raise if a row, or a group, is among both the indices `train` and the indices `test`.

    `group_codes` has the group of every row. `split_index` identifies the split in the message.
    """
    overlap = test[np.isin(test, train, kind="table")]
    if len(overlap):
        raise ValueError(
            f"cv split {split_index} has {len(overlap)} rows in both its training and test "
            f"indices (first: {overlap[:5].tolist()}); the two must be disjoint."
        )
    if group_codes is not None and np.isin(group_codes[test], group_codes[train]).any():
        raise ValueError(
            f"cv split {split_index} has rows of one group on both sides, in its training and "
            "test indices. Pass a number of folds, or a group splitter such as GroupKFold."
        )
